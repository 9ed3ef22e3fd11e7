//! Runs the validate policies that can neither deny nor warn. The reply need not wait for them.

use std::time::{Duration, Instant};

use lintel_engine::eval::{Evaluation, Request};
use lintel_engine::model::{Phase, Policy};
use lintel_expr::{Budget, EvalContext};

use super::Admission;
use crate::events::FindingSource;
use crate::lookups::deadline;
use crate::telemetry::RequestScope;

impl Admission {
    pub(super) fn has_audit_policies(&self, request: &Request) -> bool {
        self.set
            .candidates(Phase::Validate, request.kind.kind)
            .any(|(policy, _)| self.is_on_route(policy) && only_audits(policy))
    }

    /// Starts the audit in the background, with a new deadline.
    ///
    /// If the request is slow or too many audits are running, this waits for the audit instead.
    /// Delaying the reply keeps such work from arriving faster than it is done.
    pub(super) async fn start_audit(self, mut cx: EvalContext, timeout: Duration) {
        cx.deadline = Some(deadline(Instant::now(), timeout));
        if cx.budget == Budget::Inline
            && let Ok(permit) = self.webhook.deferred_audits.clone().try_acquire_owned()
        {
            tokio::spawn(RequestScope::current().run(async move {
                self.audit(cx).await;
                drop(permit);
            }));
        } else {
            self.audit(cx).await;
        }
    }

    async fn audit(self, mut cx: EvalContext) {
        let Ok(request) = self.request() else {
            return;
        };
        let result = self
            .evaluate(Phase::Validate, &request, &mut cx, only_audits)
            .await;
        let Ok(Evaluation { findings, .. }) = result else {
            let drops = &self.webhook.metrics.drops;
            drops.with_label_values(&["audit"]).inc();
            return;
        };
        self.record_events(&findings, &request, FindingSource::Admitted);
        self.report(Phase::Validate, &request, &findings, only_audits);
    }
}

fn only_audits(policy: &Policy) -> bool {
    !policy.affects_response()
}
