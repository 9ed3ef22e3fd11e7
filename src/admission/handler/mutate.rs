//! The mutating webhook: runs mutate rules, verifies and pins images, and replies with the changes as
//! a JSON patch.

use json_patch::Patch;
use lintel_compare::{diff, to_json_patch};
use lintel_engine::eval::{Evaluation, Request};
use lintel_engine::model::{Operation, Phase};
use lintel_expr::EvalContext;
use serde_json::Value;

use super::Admission;
use super::evaluate::all_policies;
use crate::admission::denial;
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
        let mut images = Evaluation::default();
        if !denial::is_denied(&findings, &self.settings) {
            let request = request.with_object(patched.as_ref().unwrap_or(request.object));
            images = self
                .evaluate(Phase::VerifyImages, &request, cx, all_policies)
                .await?;
        }

        let patched = images.patched.or(patched);
        let patch = patched.and_then(|patched| patch_between(request.object, &patched));
        // The validating webhook evaluates these rules again, and has the events, warnings and
        // reports for an object that gets that far.
        let mut image_findings = images.findings;
        let warnings = image_findings.iter().flat_map(|finding| &finding.warnings);
        let warnings: Vec<_> = warnings.cloned().collect();
        if !denial::is_denied(&image_findings, &self.settings) {
            image_findings.clear();
        }

        let mut reply = if image_findings.is_empty() {
            self.decide(&findings, request, patch)
        } else {
            self.decide(&image_findings, request, None)
        };
        reply.warnings.extend(warnings);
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
