//! The stored form of a PolicyReport, around the results that the engine renders.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use lintel_engine::report;
use lintel_object::{Fields, ObjectId};
use serde::Serialize;
use serde_json::{Value, json};

use super::{MANAGED_BY_LABEL, Subject};
use crate::k8s::object_meta;

/// A PolicyReport, or any of the other three kinds of report. They all have these fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyReport<'a> {
    api_version: &'a str,
    kind: &'a str,
    /// This is JSON so that an update keeps the stored metadata exactly.
    metadata: Value,
    scope: Scope<'a>,
    summary: Value,
    results: Vec<Value>,
}

#[derive(Serialize)]
struct Scope<'a> {
    #[serde(flatten)]
    id: &'a ObjectId,
    uid: &'a str,
}

impl<'a> PolicyReport<'a> {
    /// `stored` is the report that this one replaces.
    pub fn new(
        id: &'a ObjectId,
        subject: &'a Subject,
        stored: Option<&Value>,
        results: Vec<Value>,
    ) -> Self {
        Self {
            api_version: &id.api_version,
            kind: &id.kind,
            metadata: metadata(id, subject, stored),
            scope: Scope {
                id: &subject.id,
                uid: &subject.uid,
            },
            summary: report::summary(results.iter()),
            results,
        }
    }
}

/// Returns the metadata of a new report, overlaid with the stored metadata.
fn metadata(id: &ObjectId, subject: &Subject, stored: Option<&Value>) -> Value {
    let owner = OwnerReference {
        api_version: subject.id.api_version.clone(),
        kind: subject.id.kind.clone(),
        name: subject.id.name.clone(),
        uid: subject.uid.clone(),
        ..OwnerReference::default()
    };
    let mut metadata = json!(object_meta::managed_by_lintel(id, Some(&owner)));
    if let Some(stored) = stored {
        for (field, value) in stored.entries(&["metadata"]) {
            if field != "managedFields" {
                metadata.map_mut(&[]).insert(field.clone(), value.clone());
            }
        }
    }
    let (key, value) = MANAGED_BY_LABEL;
    metadata
        .map_mut(&["labels"])
        .insert(key.into(), value.into());
    metadata
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml;

    use super::*;

    #[test]
    fn a_report_is_owned_by_its_subject_and_keeps_the_stored_metadata() {
        let id = ObjectId::new("wgpolicyk8s.io/v1alpha2", "PolicyReport", "shop", "u");
        let subject = Subject {
            id: ObjectId::new("v1", "Pod", "shop", "web"),
            uid: "u".into(),
        };
        let stored = yaml::parse(
            r"
metadata:
  resourceVersion: '7'
  labels:
    team: a
  managedFields: []
",
        )
        .unwrap();
        let expected = yaml::parse(
            r"
apiVersion: wgpolicyk8s.io/v1alpha2
kind: PolicyReport
metadata:
  name: u
  namespace: shop
  resourceVersion: '7'
  labels:
    app.kubernetes.io/managed-by: kyverno
    team: a
  ownerReferences:
    - {apiVersion: v1, kind: Pod, name: web, uid: u}
scope: {apiVersion: v1, kind: Pod, namespace: shop, name: web, uid: u}
summary: {pass: 0, fail: 1, warn: 0, error: 0, skip: 0}
results:
  - result: fail
",
        )
        .unwrap();

        let results = vec![json!({"result": "fail"})];
        let report = PolicyReport::new(&id, &subject, Some(&stored), results);
        assert_eq!(json!(report), expected);
    }
}
