//! What the mutating webhook writes into an object: digests, and the annotations in which Kyverno's
//! tools look for the result of each image.

use std::collections::BTreeMap;

use lintel_expr::Error;
use lintel_object::Fields;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::extract::FoundImage;
use crate::eval::scope::Scope;
use crate::eval::validate;
use crate::model::{Operation, Policy, Rule};

const ANNOTATION: &str = "kyverno.io/verify-images";
const SCOPED_ANNOTATION: &str = "kyverno.io/verify-images-scoped";

/// Where rules disagree about an image, the greatest status counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ImageStatus {
    Skip,
    Pass,
    Fail,
}

type Statuses = BTreeMap<String, ImageStatus>;

/// The value of [`SCOPED_ANNOTATION`]: statuses by policy and rule.
#[derive(Default, Deserialize)]
struct Scoped {
    policies: BTreeMap<String, BTreeMap<String, Statuses>>,
}

/// The changes that one rule asks for.
#[derive(Default)]
pub struct ImageChanges {
    /// The new text of each image field, by its JSON Pointer.
    pins: BTreeMap<String, String>,
    statuses: Statuses,
}

impl ImageChanges {
    pub(super) fn pin(&mut self, pointer: &str, text: String) {
        self.pins.insert(pointer.into(), text);
    }

    pub(super) fn record(&mut self, image: String, status: ImageStatus) {
        add_status(&mut self.statuses, image, status);
    }

    pub fn is_empty(&self) -> bool {
        self.pins.is_empty() && self.statuses.is_empty()
    }

    pub fn apply(self, policy: &Policy, rule: &Rule, object: &mut Value) {
        for (pointer, text) in self.pins {
            if let Some(field) = object.pointer_mut(&pointer) {
                *field = text.into();
            }
        }
        if self.statuses.is_empty() {
            return;
        }

        // The entries of other rules stay, because other webhooks may have written them.
        let mut policies = Scoped::from_object(object).policies;
        let rules = policies.entry(policy_key(policy)).or_default();
        rules.insert(rule.name.clone(), self.statuses);
        let mut overall = Statuses::new();
        for (image, status) in policies.values().flat_map(BTreeMap::values).flatten() {
            add_status(&mut overall, image.clone(), *status);
        }

        let scoped = format!(r#"{{"version":1,"policies":{}}}"#, json!(policies));
        let annotations = object.map_mut(&["metadata", "annotations"]);
        annotations.insert(ANNOTATION.into(), json!(overall).to_string().into());
        annotations.insert(SCOPED_ANNOTATION.into(), scoped.into());
    }
}

impl Scoped {
    fn from_object(object: &Value) -> Self {
        let text = object.text(&["metadata", "annotations", SCOPED_ANNOTATION]);
        serde_json::from_str(text).unwrap_or_default()
    }
}

fn add_status(statuses: &mut Statuses, image: String, status: ImageStatus) {
    let recorded = statuses.entry(image).or_insert(status);
    *recorded = status.max(*recorded);
}

/// A cluster policy's key starts with the slash.
fn policy_key(policy: &Policy) -> String {
    let namespace = policy.id.namespace().unwrap_or_default();
    format!("{namespace}/{}", policy.id.name())
}

/// The status with which the stored object was admitted, if an UPDATE leaves this image as it is.
/// Without this, no Pod could lose a finalizer while its registry is down.
///
/// The stored annotation counts only if the rule matches the stored object, because only then has
/// the rule overwritten what the user wrote there.
pub(super) fn status_if_unchanged(
    found: &FoundImage,
    name: &str,
    scope: &Scope,
) -> Result<Option<ImageStatus>, Error> {
    let request = &scope.request;
    let pointer = &found.pointer;
    if request.operation != Operation::Update
        || request.old_object.pointer(pointer) != request.object.pointer(pointer)
    {
        return Ok(None);
    }

    let text = ["metadata", "annotations", SCOPED_ANNOTATION];
    scope
        .runtime()
        .spend_on_text(request.old_object.text(&text).len())?;
    let stored = Scoped::from_object(request.old_object).policies;
    let status = stored
        .get(&policy_key(scope.policy()))
        .and_then(|rules| rules.get(&scope.rule().name)?.get(name).copied())
        .filter(|status| *status != ImageStatus::Fail);
    if status.is_none() {
        return Ok(None);
    }
    let was_matched = validate::applies_to_old_object(scope)?;
    Ok(status.filter(|_| was_matched))
}
