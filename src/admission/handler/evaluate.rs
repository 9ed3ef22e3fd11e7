//! Runs a route's policies on one request, and tells their findings as a reply, events, reports and
//! logs.

use lintel_compare::{diff, to_patch};
use lintel_engine::eval::{Evaluation, Finding, Request, Verdict};
use lintel_engine::model::{Dialect, Operation, Phase, Policy};
use lintel_expr::EvalContext;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::{Admission, Handler};
use crate::admission::denial;
use crate::admission::review::Reply;
use crate::events::Occasion;
use crate::lookups::Busy;
use crate::webhook_config::{cel, names_version};

impl Admission {
    pub(super) fn request(&self) -> Option<Request<'_>> {
        let mut request = Request::new(&self.written)?;
        if let Some(kind) = &self.parent {
            request.kind = Gvk {
                group: self.written.text(&["resource", "group"]),
                version: self.written.text(&["resource", "version"]),
                kind,
            };
        }
        request.is_own = self
            .webhook
            .home
            .as_ref()
            .is_some_and(|home| home.cluster.is_own_write(&self.written));
        Some(request)
    }

    fn runs(&self, policy: &Policy) -> bool {
        policy.admission
            && match (&self.route.only, self.route.duty) {
                (Some(names), Handler::JudgeNamed(_, kind)) => {
                    policy.kind == kind && cel::names(names, policy)
                }
                (Some(key), _) => policy.key == *key,
                // In a cluster it has a webhook of its own.
                (None, Handler::Judge(_, Some(_)))
                    if policy.dialect == Dialect::Cel && self.webhook.home.is_some() =>
                {
                    false
                }
                (None, Handler::Judge(_, Some(wanted))) => {
                    self.moves.answers_on(policy, wanted, self.arrived)
                }
                (None, Handler::JudgeConverted(phase, wanted)) => {
                    policy.dialect != Dialect::Cel
                        && self.moves.answers_on(policy, wanted, self.arrived)
                        && !self.names_version_as_sent(policy, phase)
                }
                (None, _) => true,
            }
    }

    /// Such a policy has had the request, unconverted, from another webhook.
    fn names_version_as_sent(&self, policy: &Policy, phase: Phase) -> bool {
        let Some(request) = self.request() else {
            return false;
        };
        let [group, version] =
            ["group", "version"].map(|part| self.written.text(&["requestResource", part]));
        let sent = Gvk {
            group,
            version,
            ..request.kind
        };
        names_version(policy, phase, sent, request.subresource, request.operation)
    }

    /// Whether the settings keep this object or this user from all policies. If roles cannot be
    /// read, none counts.
    pub(super) async fn is_left_alone(&self, request: &Request<'_>, cx: &mut EvalContext) -> bool {
        let is_tidying = || {
            self.webhook
                .home
                .as_ref()
                .is_some_and(|home| home.cluster.is_policy_bypass(&self.written))
        };
        if self.settings.filters_out(request) || is_tidying() {
            return true;
        }
        let roles = if self.settings.excludes_by_role() {
            self.webhook
                .resolver
                .resolve(cx, |cx| cx.lookups.get(request.roles_lookup()).cloned())
                .await
                .ok()
        } else {
            None
        };
        self.settings
            .excludes_user(request, roles.as_deref().unwrap_or(&Value::Null))
    }

    pub(super) fn unless_paused(&self, reply: Reply) -> Reply {
        if self.settings.pause.is_some() {
            reply.paused()
        } else {
            reply
        }
    }

    /// The reply that findings call for, which is also told as events.
    fn reply(&self, findings: &[Finding], request: &Request, patch: Option<Value>) -> Reply {
        let reply = self.unless_paused(Reply {
            patch,
            ..denial::reply(findings, request, &self.settings)
        });
        if let Some(home) = &self.webhook.home {
            home.events.record(
                findings,
                request,
                if reply.denial.is_some() {
                    Occasion::Denied
                } else {
                    Occasion::Admitted
                },
                &self.settings,
            );
        }
        reply
    }

    pub(super) fn report(
        &self,
        phase: Phase,
        request: &Request,
        findings: &[Finding],
        has_run: fn(&Policy) -> bool,
    ) {
        if let Some(reporter) = self
            .webhook
            .home
            .as_ref()
            .and_then(|home| home.reporter.as_ref())
        {
            let ran = self
                .set
                .candidates(phase, request.kind.kind)
                .filter(|(it, _)| self.runs(it) && has_run(it));
            reporter.note_request(
                request,
                findings,
                ran.flat_map(|(policy, rules)| rules.map(move |rule| (policy, rule))),
            );
        }
    }

    pub(super) async fn run(
        &self,
        phase: Phase,
        request: &Request<'_>,
        cx: &mut EvalContext,
        is_wanted: impl Fn(&Policy) -> bool,
    ) -> Result<Evaluation<'_>, Busy> {
        let outcome = self
            .evaluate(phase, request, cx, |policy| {
                self.runs(policy) && is_wanted(policy)
            })
            .await?;
        self.webhook
            .metrics
            .count_findings(&outcome.findings, request, "admission_request");
        for finding in outcome.findings.iter() {
            log(finding, request);
        }
        Ok(outcome)
    }

    pub(super) async fn mutate(
        &self,
        request: &Request<'_>,
        cx: &mut EvalContext,
    ) -> Result<Reply, Busy> {
        if request.operation == Operation::Delete {
            return Ok(Reply::default());
        }
        let Evaluation { findings, patched } =
            self.run(Phase::Mutate, request, cx, |_| true).await?;
        let differences = patched
            .map(|patched| diff(request.object, &patched))
            .unwrap_or_default();
        let reply = self.reply(
            &findings,
            request,
            (!differences.is_empty()).then(|| to_patch(&differences)),
        );
        if reply.denial.is_none() && self.settings.pause.is_none() {
            self.report(Phase::Mutate, request, &findings, |_| true);
        }
        Ok(reply)
    }

    pub(super) async fn validate(
        &self,
        request: &Request<'_>,
        cx: &mut EvalContext,
    ) -> Result<Reply, Busy> {
        let findings = self
            .run(Phase::Validate, request, cx, Policy::shapes_reply)
            .await?
            .findings;
        let mut reply = self.reply(&findings, request, None);
        if reply.denial.is_some() || request.is_dry_run() {
            return Ok(reply);
        }
        self.report(Phase::Validate, request, &findings, Policy::shapes_reply);
        self.queue_work(request, cx, &mut reply).await?;
        Ok(reply)
    }

    pub(super) fn has_audits(&self, request: &Request) -> bool {
        let mut candidates = self.set.candidates(Phase::Validate, request.kind.kind);
        candidates.any(|(policy, _)| self.runs(policy) && !policy.shapes_reply())
    }

    pub(super) async fn audit(self, mut cx: EvalContext) {
        if let Some(request) = self.request() {
            let Ok(Evaluation { findings, .. }) = self
                .run(Phase::Validate, &request, &mut cx, |it| !it.shapes_reply())
                .await
            else {
                return self
                    .webhook
                    .metrics
                    .drops
                    .with_label_values(&["audit"])
                    .inc();
            };
            for home in self.webhook.home.iter() {
                home.events
                    .record(&findings, &request, Occasion::Admitted, &self.settings)
            }
            self.report(Phase::Validate, &request, &findings, |policy| {
                !policy.shapes_reply()
            });
        }
    }
}

pub(super) fn log(finding: &Finding, request: &Request) {
    let policy = &finding.policy.key;
    let rule = &finding.rule.name;
    let operation = request.operation.name();
    let object = || ObjectId::new("", request.kind.kind, request.namespace(), request.name());
    match &finding.verdict {
        Verdict::Error(error) => {
            tracing::error!(policy, rule, operation, object = %object(), error, "a rule could not be evaluated")
        }
        Verdict::Fail(_) => {
            tracing::info!(policy, rule, operation, object = %object(), enforced = finding.enforces, reason = finding.message(), "a rule failed");
        }
        _ => {
            tracing::debug!(policy, rule, operation, object = %object(), result = finding.status().name(), "a rule ran")
        }
    }
}
