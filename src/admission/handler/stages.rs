//! Evaluates the cluster's policies apart from a tenant's own.
//!
//! In one pass, a tenant's rules could use up the deadline or the lookups that the cluster's rules
//! still need, and so turn those into errors that `failurePolicy: Ignore` admits.

use std::collections::HashSet;

use lintel_engine::eval::{Engine, Evaluation, Finding, Mode, Request};
use lintel_engine::model::{FailurePolicy, Phase, Policy};
use lintel_expr::{Budget, EvalContext};

use super::Admission;
use crate::lookups::{Authors, Busy};

impl Admission {
    pub(super) async fn evaluate(
        &self,
        phase: Phase,
        request: &Request<'_>,
        cx: &mut EvalContext,
        is_wanted: impl Fn(&Policy) -> bool,
    ) -> Result<Evaluation<'_>, Busy> {
        let resolver = &self.webhook.resolver;
        let namespace = request.namespace();
        let is_wanted =
            |it: &Policy| it.namespace.as_ref().is_none_or(|own| own == namespace) && is_wanted(it);
        let candidates = || {
            self.set
                .candidates(phase, request.kind.kind)
                .map(|(policy, _)| policy)
        };
        let run = |cx: &EvalContext, request: &Request, is_in_stage: &dyn Fn(&Policy) -> bool| {
            Engine {
                set: &self.set,
                cx,
                mode: Mode::Trigger,
            }
            .run(phase, request, is_in_stage)
        };
        // A slow request would wait for another turn, only to do nothing.
        if cx.budget == Budget::Full && !candidates().any(is_wanted) {
            return Ok(Evaluation::default());
        }
        let exception_authors = Authors::of_exceptions(&self.set, namespace);
        if !candidates().any(|policy| policy.namespace.is_some() && is_wanted(policy)) {
            return resolver
                .try_resolve(exception_authors, cx, |cx| run(cx, request, &is_wanted))
                .await;
        }

        let mut policies: Vec<_> = candidates().filter(|policy| is_wanted(policy)).collect();
        if phase != Phase::Mutate {
            policies.sort_by_key(|policy| policy.namespace.is_some());
        }
        let mut outcome = Evaluation::default();
        for (number, stage) in policies
            .chunk_by(|left, right| Authors::of(left) == Authors::of(right))
            .enumerate()
        {
            let authors = stage
                .first()
                .map_or(Authors::Cluster, |policy| Authors::of(policy));
            if authors == Authors::Tenant && outcome.findings.iter().any(would_be_lost_in_a_timeout)
            {
                break;
            }
            let authors = authors.max(exception_authors);
            let members: HashSet<usize> = stage.iter().map(|policy| address(policy)).collect();
            let request = outcome
                .patched
                .as_ref()
                .map_or(*request, |object| request.with_object(object));
            let evaluate =
                |cx: &EvalContext| run(cx, &request, &|policy| members.contains(&address(policy)));
            // A refusal would lose the results of the earlier stages.
            let Evaluation { findings, patched } = match number {
                0 => resolver.try_resolve(authors, cx, evaluate).await?,
                _ => resolver.resolve_for(authors, cx, evaluate).await,
            };
            outcome.findings.extend(findings);
            outcome.patched = patched.or(outcome.patched);
        }
        Ok(outcome)
    }
}

fn address(policy: &Policy) -> usize {
    std::ptr::from_ref(policy).addr()
}

fn would_be_lost_in_a_timeout(finding: &Finding) -> bool {
    finding.denies() && finding.policy.webhook.failure_policy == FailurePolicy::Ignore
}
