//! `verifyImages` entries that have no attestors.

use lintel_expr::secrets::HIDDEN;
use lintel_object::{Fields, glob};
use serde_json::Value;

use super::fail;
use crate::eval::scope::Scope;
use crate::eval::{Passed, RuleResult, Verdict, images};
use crate::model::ImageVerification;

/// Returns no verdict if the object has no image that the rule names.
pub fn evaluate(verifications: &[ImageVerification], scope: &Scope) -> RuleResult {
    let object = scope.request.object;
    let Some(groups) = images::extract(object, scope.rule(), scope.runtime())? else {
        return Ok(None);
    };

    let mut verdict = None;
    for (_, image) in groups
        .entries(&[])
        .flat_map(|(_, group)| group.entries(&[]))
    {
        let reference = image.text(&["reference"]);
        for verification in verifications {
            if !glob::any_matches(&verification.references, reference)
                || glob::any_matches(&verification.skipped, reference)
            {
                continue;
            }
            if let Some(violation) = violation(verification, image) {
                let shown = if object.is_secret() {
                    HIDDEN
                } else {
                    reference
                };
                return Ok(Some(fail(
                    format!("{violation} {shown}"),
                    Vec::new(),
                    scope,
                )));
            }
            verdict = Some(Verdict::Pass(Passed::WithMessage("image verified")));
        }
    }
    Ok(verdict)
}

/// The start of the failure message, or `None` if the image complies.
fn violation(verification: &ImageVerification, image: &Value) -> Option<&'static str> {
    if verification.needs_digest && image.get("digest").is_none() {
        Some("missing digest for")
    } else if verification.needs_signature {
        Some("unverified image")
    } else {
        None
    }
}
