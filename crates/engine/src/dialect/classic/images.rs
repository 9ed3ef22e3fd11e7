//! The part of `verifyImages` that needs no registry: entries that have no attestors and set
//! `mutateDigest: false`.

use lintel_expr::variables::Text;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::Value;

use super::spec::PolicySpec;
use crate::dialect::{each, refuse_if, unsupported};
use crate::model::{Check, FailureAction, ImageVerification, Validation};

/// An entry with any of these fields verifies signatures.
const SIGNATURE_FIELDS: [&str; 8] = [
    "attestors",
    "attestations",
    "key",
    "roots",
    "subject",
    "issuer",
    "repository",
    "type",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    image_references: Vec<String>,
    skip_image_references: Vec<String>,
    required: Option<bool>,
    verify_digest: Option<bool>,
    failure_action: Option<FailureAction>,
    #[serde(rename = "mutateDigest")]
    _mutate_digest: bool,
    #[serde(rename = "useCache")]
    _use_cache: bool,
}

pub fn validation(
    raw_entries: &[Value],
    policy: &PolicySpec,
    at: &FieldPath,
) -> Result<Validation, FieldError> {
    let entries = each(raw_entries, at, decode_entry)?;
    let (action, overrides) = match entries.iter().find_map(|entry| entry.failure_action) {
        Some(action) => (action, Vec::new()),
        None => (
            policy.validation_failure_action,
            policy.validation_failure_action_overrides.clone(),
        ),
    };
    let verifications = entries.into_iter().map(|entry| ImageVerification {
        references: entry.image_references,
        skipped: entry.skip_image_references,
        needs_digest: entry.verify_digest != Some(false),
        needs_signature: entry.required != Some(false),
    });
    Ok(Validation {
        check: Check::Images(verifications.collect()),
        message: Text::default(),
        action,
        overrides,
        allows_existing_violations: false,
    })
}

fn decode_entry(raw: &Value, at: &FieldPath) -> Result<Entry, FieldError> {
    let verifies_signatures = SIGNATURE_FIELDS
        .iter()
        .any(|field| raw.get(field).is_some());
    if verifies_signatures || raw.at(&["mutateDigest"]) != false {
        let feature = "image verification (`verifyImages`) that needs a registry";
        return Err(unsupported(at, feature));
    }

    let entry: Entry = decode(raw, at)?;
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
        patterns.any(|pattern| pattern.contains("{{")),
        at,
        "an image reference cannot hold variables",
    )?;
    Ok(entry)
}
