//! The mutating webhook: runs mutate rules, and replies with their changes as a JSON patch.

use json_patch::Patch;
use lintel_compare::{diff, to_json_patch};
use lintel_engine::eval::{Evaluation, Request};
use lintel_engine::model::{Operation, Phase};
use lintel_expr::EvalContext;
use serde_json::Value;

use super::Admission;
use super::evaluate::all_policies;
use crate::admission::review::Reply;
use crate::lookups::Busy;

impl Admission {
    pub(super) async fn mutate(
        &self,
        request: &Request<'_>,
        cx: &mut EvalContext,
    ) -> Result<Reply, Busy> {
        if request.operation == Operation::Delete {
            return Ok(Reply::default());
        }
        let Evaluation { findings, patched } = self
            .evaluate(Phase::Mutate, request, cx, all_policies)
            .await?;

        let patch = patched.and_then(|patched| patch_between(request.object, &patched));
        let reply = self.decide(&findings, request, patch);
        if reply.denial.is_none() && self.settings.pause.is_none() {
            self.report(Phase::Mutate, request, &findings, all_policies);
        }
        Ok(reply)
    }
}

/// Returns `None` if the objects are equal.
fn patch_between(original: &Value, patched: &Value) -> Option<Patch> {
    let differences = diff(original, patched);
    if differences.is_empty() {
        return None;
    }
    Some(to_json_patch(&differences))
}
