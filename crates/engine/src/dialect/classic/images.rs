//! `verifyImages`, as far as it needs no registry: an entry with no attestors, which does not add
//! digests.

use lintel_expr::variables::Text;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::Value;

use super::spec::PolicySpec;
use crate::dialect::{each, refuse_if, unsupported};
use crate::model::{Check, FailureAction, ImageVerification, Validation};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    image_references: Vec<String>,
    skip_image_references: Vec<String>,
    required: Option<bool>,
    verify_digest: Option<bool>,
    failure_action: Option<FailureAction>,
    #[serde(rename = "mutateDigest")]
    _adds_digest: bool,
    #[serde(rename = "useCache")]
    _uses_cache: bool,
}

pub fn validation(
    written: &[Value],
    policy: &PolicySpec,
    at: &FieldPath,
) -> Result<Validation, FieldError> {
    let entries = each(written, at, |entry, at| {
        let signs = [
            "attestors",
            "attestations",
            "key",
            "roots",
            "subject",
            "issuer",
            "repository",
            "type",
        ];
        if entry.at(&["mutateDigest"]) != false
            || signs.iter().any(|field| entry.get(field).is_some())
        {
            return Err(unsupported(
                at,
                "image verification (`verifyImages`) that needs a registry",
            ));
        }
        let entry: Entry = decode(entry, at)?;
        refuse_if(
            entry.image_references.is_empty(),
            at,
            "`imageReferences` is required",
        )?;
        let mut patterns = entry
            .image_references
            .iter()
            .chain(&entry.skip_image_references);
        refuse_if(
            patterns.any(|it| it.contains("{{")),
            at,
            "an image reference cannot hold variables",
        )?;
        Ok(entry)
    })?;
    let own_action = entries.iter().find_map(|entry| entry.failure_action);
    let demand = |entry: Entry| ImageVerification {
        references: entry.image_references,
        skipped: entry.skip_image_references,
        needs_digest: entry.verify_digest != Some(false),
        needs_signature: entry.required != Some(false),
    };
    Ok(Validation {
        check: Check::Images(entries.into_iter().map(demand).collect()),
        message: Text::default(),
        action: own_action.unwrap_or(policy.validation_failure_action),
        overrides: policy
            .validation_failure_action_overrides
            .iter()
            .filter(|_| own_action.is_none())
            .cloned()
            .collect(),
        allows_existing_violations: false,
    })
}
