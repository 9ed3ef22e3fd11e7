//! Compares objects with the object templates of an Open Cluster Management ConfigurationPolicy:
//! `musthave`, `mustonlyhave` and `mustnothave`.
//!
//! [`Template::compare`] follows the upstream controller. It merges the template into the live
//! object (`merge.rs`), and then checks whether the result is equivalent to the live object
//! (`equivalence.rs`). `unified.rs` prints the change as a diff. For admission, `repair.rs` lists
//! and applies the individual changes that a `musthave` template needs.

mod equivalence;
mod merge;
mod repair;
#[cfg(test)]
mod tests;
mod unified;

use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::{FieldPath, Fields, NULL, json};
use serde::Deserialize;
use serde_json::{Map, Value};

use self::equivalence::Equivalence;
pub use self::repair::repair;
pub use self::unified::unified_diff;
use crate::{Difference, Expected, diff};

/// The annotation that holds the UID of the policy that created an object, and may therefore prune
/// it.
pub const CREATED_BY: &str = "lintel.dev/created-by";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The `complianceType` of an object template.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Compliance {
    #[serde(rename = "musthave", alias = "Musthave", alias = "MustHave")]
    MustHave,
    #[serde(
        rename = "mustonlyhave",
        alias = "Mustonlyhave",
        alias = "MustOnlyHave"
    )]
    MustOnlyHave,
    #[serde(rename = "mustnothave", alias = "Mustnothave", alias = "MustNotHave")]
    MustNotHave,
}

/// An object template: a partial object, and how live objects must relate to it.
#[derive(Clone, Debug)]
pub struct Template {
    /// The `objectDefinition`.
    pub definition: Value,
    pub compliance: Compliance,
    /// The `metadataComplianceType`, which applies to labels and annotations.
    pub metadata_compliance: Compliance,
}

/// The result of comparing an object with a template locally, before any dry run on the API server.
#[derive(Debug, Default)]
pub struct Comparison {
    /// The object with the template merged in.
    pub candidate: Value,
    /// Whether a field other than `status` differs.
    pub differs: bool,
    pub status_differs: bool,
    /// Whether the template has a key that the object lacks. The API server may drop such a key on
    /// update, so only a dry run shows whether it is a real difference.
    pub has_absent_key: bool,
}

/// The result of comparing one top-level field.
struct FieldComparison {
    /// The live value with the template's value merged in.
    merged: Value,
    /// Whether the live value is already equivalent to `merged`.
    is_same: bool,
}

/// The labels and annotations to compare, each as a map with those two keys.
struct Metadata {
    desired: Value,
    live: Value,
}

impl Template {
    /// Compares an object that the template identifies by name.
    pub fn compare(&self, object: &Value) -> Result<Comparison, String> {
        self.validate_labels_and_annotations()?;
        let mut comparison = Comparison {
            candidate: object.clone(),
            ..Comparison::default()
        };

        for (key, _) in self.compared_fields() {
            let compliance = if key == "metadata" {
                self.metadata_compliance
            } else {
                self.compliance
            };
            let mut equivalence = Equivalence::strict();
            let field = self.compare_field(key, object, compliance, &mut equivalence)?;
            if key == "status" {
                comparison.status_differs = !field.is_same;
            } else {
                comparison.differs |= !field.is_same;
                comparison.has_absent_key |= equivalence.absent_key;
            }
            match (key.as_str(), field.merged) {
                // The merged metadata has only labels and annotations, so keep the other fields.
                ("metadata", Value::Object(maps)) => {
                    comparison.candidate.map_mut(&["metadata"]).extend(maps)
                }
                (_, merged) => {
                    comparison
                        .candidate
                        .map_mut(&[])
                        .insert(key.clone(), merged);
                }
            }
        }

        if self.compliance == Compliance::MustOnlyHave {
            let candidate = comparison.candidate.map_mut(&[]);
            let field_count = candidate.len();
            candidate.retain(|key, _| {
                self.definition.get(key).is_some() || is_server_managed(object, key)
            });
            comparison.differs |= candidate.len() < field_count;
        }
        Ok(comparison)
    }

    /// Whether an object matches the template, by the lenient rules that upstream uses for a
    /// template without a name.
    pub fn matches(&self, object: &Value) -> bool {
        self.compared_fields().all(|(key, _)| {
            self.compare_field(key, object, self.compliance, &mut Equivalence::lenient())
                .is_ok_and(|field| field.is_same)
        })
    }

    /// Returns the differences that make an object non-compliant. `status` is ignored, because
    /// creating or updating the object cannot set it.
    pub fn differences(&self, object: &Value) -> Result<Vec<Difference>, String> {
        if self.compliance == Compliance::MustNotHave {
            // A template with a name forbids the object whatever its content is.
            if self.definition.name().is_empty() && !self.matches(object) {
                return Ok(Vec::new());
            }
            let kind = Value::from(object.kind());
            return Ok(vec![Difference::new(
                FieldPath::ROOT,
                Expected::Absent,
                Some(&kind),
            )]);
        }
        if self.is_additive() {
            self.validate_labels_and_annotations()?;
            return Ok(repair::musthave_differences(self, object));
        }

        let comparison = self.compare(object)?;
        if !comparison.differs {
            return Ok(Vec::new());
        }
        let mut differences = diff(object, &comparison.candidate);
        differences.retain(|difference| !difference.path.pointer().starts_with("/status"));
        Ok(differences)
    }

    /// Whether the template is `musthave` for both its body and its metadata. [`repair`] can apply
    /// the differences of such a template.
    pub fn is_additive(&self) -> bool {
        self.compliance == Compliance::MustHave && self.metadata_compliance == Compliance::MustHave
    }

    /// Rejects values that are not strings, with upstream's error message.
    fn validate_labels_and_annotations(&self) -> Result<(), String> {
        for (field, noun) in [("annotations", "annotation"), ("labels", "label")] {
            for (key, value) in self.definition.entries(&["metadata", field]) {
                let go_type = match value {
                    Value::Null | Value::String(_) => continue,
                    Value::Bool(_) => "bool",
                    Value::Number(number) if number.is_f64() => "float64",
                    Value::Number(_) => "int64",
                    Value::Array(_) => "[]interface {}",
                    Value::Object(_) => "map[string]interface {}",
                };
                return Err(format!(
                    "invalid {noun}, error: contains non-string value in the map under key \
                     {key:?}: {} is of the type {go_type}, expected string",
                    json::format_like_go(value)
                ));
            }
        }
        Ok(())
    }

    fn compared_fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.definition
            .entries(&[])
            .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind"))
    }

    fn compare_field(
        &self,
        key: &str,
        object: &Value,
        compliance: Compliance,
        equivalence: &mut Equivalence,
    ) -> Result<FieldComparison, String> {
        let metadata;
        let (desired, live) = if key == "metadata" {
            metadata = self.comparable_metadata(object);
            (&metadata.desired, &metadata.live)
        } else {
            (self.definition.at(&[key]), object.at(&[key]))
        };
        equivalence.absent_key |= object.get(key).is_none();

        let is_collection = desired.is_object() || desired.is_array();
        if is_collection && !live.is_null() && json::type_name(desired) != json::type_name(live) {
            return Err(format!(
                "Error merging changes into key \"{key}\": object type of template and existing \
                 do not match"
            ));
        }

        let merged = if is_collection && compliance != Compliance::MustOnlyHave {
            merge::merge(desired, live, equivalence)
        } else {
            desired.clone()
        };
        // The API server stores a Secret's `stringData` in `data`.
        let is_same = if key == "stringData" && object.is_secret() {
            equivalence.values_match(&merged, &decode_secret_data(object)?)
        } else {
            equivalence.values_match(&merged, live)
        };
        Ok(FieldComparison { merged, is_same })
    }

    /// Extracts the labels and the annotations, each only if the template has that map.
    fn comparable_metadata(&self, object: &Value) -> Metadata {
        let mut desired = Value::Object(Map::new());
        let mut live = Value::Object(Map::new());
        for field in ["labels", "annotations"] {
            let Some(desired_map) = self.definition.at(&["metadata"]).get(field) else {
                continue;
            };
            desired
                .map_mut(&[])
                .insert(field.into(), desired_map.clone());
            if let Some(live_map) = object.at(&["metadata"]).get(field) {
                live.map_mut(&[]).insert(field.into(), live_map.clone());
            }
        }
        desired.remove_at(&["annotations"], LAST_APPLIED);
        live.remove_at(&["annotations"], LAST_APPLIED);

        // Copy the annotations that `mustonlyhave` must not remove.
        if let Some(creator) = live.at(&["annotations"]).get(CREATED_BY) {
            desired
                .map_mut(&["annotations"])
                .insert(CREATED_BY.into(), creator.clone());
        }
        if object.kind() == "Namespace" {
            for (key, value) in live.entries(&["annotations"]) {
                // OpenShift assigns these, and a Namespace that loses them cannot run Pods.
                if key.starts_with("openshift.io/sa.scc.") {
                    desired
                        .map_mut(&["annotations"])
                        .entry(key)
                        .or_insert_with(|| value.clone());
                }
            }
        }
        Metadata { desired, live }
    }
}

/// Returns a copy of `object` without the metadata that any update can change, so that it can be
/// compared with the response to a dry run.
pub fn without_volatile_metadata(object: &Value) -> Value {
    let mut object = object.clone();
    object.remove_at(&["metadata"], "managedFields");
    object.remove_at(&["metadata"], "generation");
    object.remove_at(&["metadata", "annotations"], LAST_APPLIED);
    if object
        .entries(&["metadata", "annotations"])
        .next()
        .is_none()
    {
        object.remove_at(&["metadata"], "annotations");
    }
    object
}

/// Whether `mustonlyhave` keeps this top-level field even if the template does not have it.
fn is_server_managed(object: &Value, key: &str) -> bool {
    let is_service_account = object.kind() == "ServiceAccount" && object.api_version() == "v1";
    matches!(key, "apiVersion" | "kind" | "metadata" | "status")
        || is_service_account && matches!(key, "secrets" | "imagePullSecrets")
}

/// Returns a Secret's `data` with its values decoded from base64.
fn decode_secret_data(secret: &Value) -> Result<Value, String> {
    if secret.at(&["data"]) != &NULL && !secret.at(&["data"]).is_object() {
        return Err("Error accessing encoded data".into());
    }
    let decode = |(key, encoded): (&String, &Value)| {
        let bytes = BASE64_STANDARD
            .decode(encoded.text(&[]))
            .map_err(|_| format!("Error decoding secret: {}", secret.name()))?;
        Ok((key.clone(), Value::from(String::from_utf8_lossy(&bytes))))
    };
    secret.entries(&["data"]).map(decode).collect()
}
