//! The validating webhook: runs the policies that can deny or warn. The others run in `audit.rs`.

use lintel_engine::eval::{Evaluation, Request};
use lintel_engine::model::{Phase, Policy};
use lintel_expr::EvalContext;

use super::Admission;
use crate::admission::review::Reply;
use crate::lookups::Busy;

impl Admission {
    pub(super) async fn validate(
        &self,
        request: &Request<'_>,
        cx: &mut EvalContext,
    ) -> Result<Reply, Busy> {
        let Evaluation { findings, .. } = self
            .evaluate(Phase::Validate, request, cx, Policy::affects_response)
            .await?;

        let mut reply = self.decide(&findings, request, None);
        if reply.denial.is_some() || request.is_dry_run() {
            return Ok(reply);
        }

        self.report(
            Phase::Validate,
            request,
            &findings,
            Policy::affects_response,
        );
        self.store_update_requests(request, cx, &mut reply).await?;
        Ok(reply)
    }
}
