//! The comparison of Open Cluster Management's ConfigurationPolicy: `musthave`, `mustonlyhave`,
//! `mustnothave`.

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
use crate::{Difference, Wanted, diff};

/// The UID of the policy that created an object and may prune it.
pub const CREATED_BY: &str = "lintel.dev/created-by";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[expect(
    clippy::enum_variant_names,
    reason = "these are the words that users write"
)]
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

/// A partial object, and how an object must stand to it.
#[derive(Clone, Debug)]
pub struct Template {
    pub definition: Value,
    pub compliance: Compliance,
    pub metadata_compliance: Compliance,
}

/// What can be told without asking the API server.
#[derive(Debug, Default)]
pub struct Comparison {
    /// The object with the template merged in.
    pub candidate: Value,
    pub differs: bool,
    pub status_differs: bool,
    /// The template names a key that the object lacks, which the server may or may not store.
    pub absent_key: bool,
}

impl Template {
    /// Compares an object that the template names.
    pub fn compare(&self, found: &Value) -> Result<Comparison, String> {
        self.check_labels()?;
        let mut comparison = Comparison {
            candidate: found.clone(),
            ..Comparison::default()
        };
        for (key, _) in self.compared() {
            let compliance = if key == "metadata" {
                self.metadata_compliance
            } else {
                self.compliance
            };
            let mut equivalence = Equivalence::strict();
            let (merged, same) = self.compare_key(key, found, compliance, &mut equivalence)?;
            if key == "status" {
                comparison.status_differs = !same;
            } else {
                comparison.differs |= !same;
                comparison.absent_key |= equivalence.absent_key;
            }
            match (key.as_str(), merged) {
                ("metadata", Value::Object(maps)) => {
                    comparison.candidate.map_mut(&["metadata"]).extend(maps)
                }
                (_, merged) => drop(
                    comparison
                        .candidate
                        .map_mut(&[])
                        .insert(key.clone(), merged),
                ),
            }
        }
        if self.compliance == Compliance::MustOnlyHave {
            let candidate = comparison.candidate.map_mut(&[]);
            let keys = candidate.len();
            candidate.retain(|key, _| {
                self.definition.get(key).is_some() || belongs_to_the_server(found, key)
            });
            comparison.differs |= candidate.len() < keys;
        }
        Ok(comparison)
    }

    /// Whether an object fits the body, by the lenient rules for objects that the template does not
    /// name.
    pub fn matches(&self, found: &Value) -> bool {
        let fits =
            |key: &str| self.compare_key(key, found, self.compliance, &mut Equivalence::lenient());
        self.compared()
            .all(|(key, _)| matches!(fits(key), Ok((_, true))))
    }

    /// What keeps an object from complying. Its `status` does not count, as no request to the
    /// object can set it.
    pub fn differences(&self, found: &Value) -> Result<Vec<Difference>, String> {
        if self.compliance == Compliance::MustNotHave {
            let is_named = !self.definition.name().is_empty();
            let offence = Difference::new(
                FieldPath::ROOT,
                Wanted::Absent,
                Some(&Value::from(found.kind())),
            );
            return Ok(Vec::from_iter(
                (is_named || self.matches(found)).then_some(offence),
            ));
        }
        if self.is_additive() {
            return self
                .check_labels()
                .map(|()| repair::shortfalls(self, found));
        }
        let Comparison {
            candidate, differs, ..
        } = self.compare(found)?;
        let mut differences = if differs {
            diff(found, &candidate)
        } else {
            Vec::new()
        };
        differences.retain(|difference| !difference.path.pointer().starts_with("/status"));
        Ok(differences)
    }

    /// Whether complying never takes anything away, so that [`repair`] can bring it about.
    pub fn is_additive(&self) -> bool {
        self.compliance == Compliance::MustHave && self.metadata_compliance == Compliance::MustHave
    }

    fn check_labels(&self) -> Result<(), String> {
        for (field, word) in [("annotations", "annotation"), ("labels", "label")] {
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
                    "invalid {word}, error: contains non-string value in the map under key {key:?}: {} is of the type \
                     {go_type}, expected string",
                    json::printed(value)
                ));
            }
        }
        Ok(())
    }

    fn compared(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.definition
            .entries(&[])
            .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind"))
    }

    /// The merged value of one top-level key, and whether the object has that already.
    fn compare_key(
        &self,
        key: &str,
        found: &Value,
        compliance: Compliance,
        equivalence: &mut Equivalence,
    ) -> Result<(Value, bool), String> {
        let metadata = (key == "metadata").then(|| self.comparable_metadata(found));
        let (wanted, live) = match &metadata {
            Some((wanted, live)) => (wanted, live),
            None => (self.definition.at(&[key]), found.at(&[key])),
        };
        equivalence.absent_key |= found.get(key).is_none();
        let is_collection = wanted.is_object() || wanted.is_array();
        if is_collection && !live.is_null() && json::shape(wanted) != json::shape(live) {
            return Err(format!(
                "Error merging changes into key \"{key}\": object type of template and existing do not match"
            ));
        }
        let merged = match compliance {
            Compliance::MustOnlyHave => wanted.clone(),
            _ if is_collection => merge::merge(wanted, live, equivalence),
            _ => wanted.clone(),
        };
        let same = if key == "stringData" && found.is_secret() {
            equivalence.top_level(&merged, &decoded_data(found)?)
        } else {
            equivalence.top_level(&merged, live)
        };
        Ok((merged, same))
    }

    /// The wanted and the live labels and annotations, each only if the template mentions it.
    fn comparable_metadata(&self, found: &Value) -> (Value, Value) {
        let mut wanted = Value::Object(Map::new());
        let mut live = Value::Object(Map::new());
        for field in ["labels", "annotations"] {
            let Some(written) = self.definition.at(&["metadata"]).get(field) else {
                continue;
            };
            wanted.map_mut(&[]).insert(field.into(), written.clone());
            live.map_mut(&[]).extend(
                found
                    .at(&["metadata"])
                    .get(field)
                    .map(|map| (field.into(), map.clone())),
            );
        }
        wanted.remove_at(&["annotations"], LAST_APPLIED);
        live.remove_at(&["annotations"], LAST_APPLIED);
        if let Some(creator) = live.at(&["annotations"]).get(CREATED_BY) {
            wanted
                .map_mut(&["annotations"])
                .insert(CREATED_BY.into(), creator.clone());
        }
        if found.kind() == "Namespace" {
            // OpenShift assigns these, and a Namespace that loses them cannot run Pods.
            for (key, value) in live
                .entries(&["annotations"])
                .filter(|(key, _)| key.starts_with("openshift.io/sa.scc."))
            {
                wanted
                    .map_mut(&["annotations"])
                    .entry(key)
                    .or_insert_with(|| value.clone());
            }
        }
        (wanted, live)
    }
}

/// `object` without what any write changes, so that it can be compared with the answer to a dry
/// run.
pub fn without_bookkeeping(object: &Value) -> Value {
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

fn belongs_to_the_server(object: &Value, key: &str) -> bool {
    let is_service_account = object.kind() == "ServiceAccount" && object.api_version() == "v1";
    matches!(key, "apiVersion" | "kind" | "metadata" | "status")
        || is_service_account && matches!(key, "secrets" | "imagePullSecrets")
}

fn decoded_data(secret: &Value) -> Result<Value, String> {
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
