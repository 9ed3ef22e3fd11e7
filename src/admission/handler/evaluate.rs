//! The steps that all phases share: evaluating the route's policies, and recording the findings in
//! metrics, spans, logs, events and reports.

use std::cell::LazyCell;

use json_patch::Patch;
use lintel_engine::eval::{Evaluation, Finding, Request, Verdict};
use lintel_engine::model::{Phase, Policy};
use lintel_expr::EvalContext;

use super::{Admission, object_for_logs};
use crate::admission::denial;
use crate::admission::review::Reply;
use crate::events::FindingSource;
use crate::lookups::Busy;
use crate::telemetry::spans;

/// The filter that selects every policy of the route.
pub(super) fn all_policies(_: &Policy) -> bool {
    true
}

impl Admission {
    /// Evaluates the route's policies that pass `filter`, and counts and logs the findings.
    pub(super) async fn evaluate(
        &self,
        phase: Phase,
        request: &Request<'_>,
        cx: &mut EvalContext,
        filter: impl Fn(&Policy) -> bool,
    ) -> Result<Evaluation<'_>, Busy> {
        let kind = request.kind.kind;
        if self.set.candidates(phase, kind).next().is_none() {
            return Ok(Evaluation::default());
        }
        let is_selected = |policy: &Policy| self.is_on_route(policy) && filter(policy);
        let evaluation = self
            .evaluate_in_stages(phase, request, cx, is_selected)
            .await?;

        let metrics = &self.webhook.metrics;
        metrics.count_findings(&evaluation.findings, request, "admission_request");
        spans::record_rules(&evaluation.findings);
        log_findings(&evaluation.findings, request);
        Ok(evaluation)
    }

    /// Builds the reply for the findings, and records them as Kubernetes Events.
    pub(super) fn decide(
        &self,
        findings: &[Finding],
        request: &Request,
        patch: Option<Patch>,
    ) -> Reply {
        let mut reply = denial::reply(findings, request, &self.settings);
        reply.patch = patch;
        let reply = self.apply_pause(reply);

        let occasion = match reply.denial {
            Some(_) => FindingSource::Denied,
            None => FindingSource::Admitted,
        };
        self.record_events(findings, request, occasion);
        reply
    }

    pub(super) fn record_events(
        &self,
        findings: &[Finding],
        request: &Request,
        occasion: FindingSource,
    ) {
        if let Some(services) = &self.webhook.services {
            services
                .events
                .record(findings, request, occasion, &self.settings);
        }
    }

    /// Queues the findings for the object's PolicyReport. `filter` must be the one that they were
    /// evaluated with.
    pub(super) fn report(
        &self,
        phase: Phase,
        request: &Request,
        findings: &[Finding],
        filter: fn(&Policy) -> bool,
    ) {
        let Some(services) = &self.webhook.services else {
            return;
        };
        let Some(reporter) = &services.reporter else {
            return;
        };
        let evaluated_rules = self
            .set
            .candidates(phase, request.kind.kind)
            .filter(|(policy, _)| self.is_on_route(policy) && filter(policy))
            .flat_map(|(policy, rules)| rules.map(move |rule| (policy, rule)));
        reporter.queue_admission_results(request, findings, evaluated_rules);
    }
}

pub(super) fn log_findings(findings: &[Finding], request: &Request) {
    let operation = request.operation.name();
    // The object's name is formatted once for all lines, and not at all if nothing is logged.
    let object = LazyCell::new(|| object_for_logs(request).to_string());
    for finding in findings {
        let policy = finding.policy.id.storage_key();
        let rule = &finding.rule.name;
        match &finding.verdict {
            Verdict::Error(error) => tracing::error!(
                policy,
                rule,
                operation,
                object = object.as_str(),
                error,
                "a rule could not be evaluated"
            ),
            Verdict::Fail(_) => tracing::info!(
                policy,
                rule,
                operation,
                object = object.as_str(),
                enforced = finding.enforces,
                reason = finding.message(),
                "a rule failed"
            ),
            Verdict::Pass(_) | Verdict::Skip(_) => tracing::debug!(
                policy,
                rule,
                operation,
                object = object.as_str(),
                result = finding.status().name(),
                "a rule ran"
            ),
        }
    }
}
