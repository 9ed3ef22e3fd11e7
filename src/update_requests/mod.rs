//! UpdateRequests: the generate and mutate-existing work that an admitted request causes.
//!
//! The webhook stores the work before it replies, so a crash loses none. The leader's generate
//! controller then reads it back and carries it out.
//!
//! ```text
//! webhook -> confirmation.rs    does the request start from the live state?
//!         -> mod.rs             builds the UpdateRequest
//!         -> backlog.rs         is there room? If not, it stores a catch-up instead
//!         -> store.rs           merges it with the stored one, named by key.rs
//!         -> format.rs          the stored form, which policy_ref.rs helps to read
//! leader  -> confirmation.rs    did the request take effect?
//! ```
//!
//! `crd.rs` installs the CRD in a cluster that has no chart.

pub mod backlog;
pub mod confirmation;
pub mod crd;
mod format;
mod key;
mod policy_ref;
mod store;

use lintel_engine::eval::Request;
use lintel_engine::model::{Operation, Policy, Rule};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::confirmation::StateBefore;
pub use self::format::{Status, annotated_policy, catch_up_since};
pub use self::key::TriggerKey;
pub use self::policy_ref::PolicyRef;

pub const KIND: Gvk = Gvk {
    group: "kyverno.io",
    version: "v2",
    kind: "UpdateRequest",
};

/// One admitted request, and the rules that it triggered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub rules: Vec<String>,
    /// The AdmissionRequest. It keeps only the objects that cannot be read from the cluster later.
    pub request: Value,
    #[serde(default)]
    pub before: StateBefore,
}

impl Change {
    /// The UID of the AdmissionRequest.
    pub fn request_uid(&self) -> &str {
        self.request.text(&["uid"])
    }
}

/// The pending work of one policy for one trigger.
#[derive(Clone, Debug, PartialEq)]
pub struct UpdateRequest {
    pub policy: PolicyRef,
    /// False if all its rules are mutate-existing rules.
    has_generate_rule: bool,
    /// For a request to a subresource, this is the parent.
    pub trigger: ObjectId,
    /// `None` for an `exec` and other requests whose object has no UID.
    pub trigger_uid: Option<String>,
    /// The changes before the latest, oldest first. Another webhook may still deny the latest, so
    /// it cannot replace them.
    earlier: Vec<Change>,
    latest: Change,
}

impl UpdateRequest {
    /// Describes the work that `rules` must do for an admitted request.
    ///
    /// `live` is the trigger as the cluster has it, or null. The review may be forged, so the name,
    /// the namespace and the old object are taken from `live` where possible.
    pub fn from_admission(
        policy: &Policy,
        rules: &[&Rule],
        request: &Request,
        raw_request: &Value,
        live: &Value,
        before: &StateBefore,
    ) -> Self {
        Self {
            policy: PolicyRef::from(&policy.id),
            has_generate_rule: rules.iter().any(|rule| rule.generation().is_some()),
            trigger: confirmation::resource_id(request),
            trigger_uid: non_empty(request.subject().uid()),
            earlier: Vec::new(),
            latest: Change {
                rules: rules.iter().map(|rule| rule.name.clone()).collect(),
                request: request_to_store(rules, request, raw_request, live),
                before: before.clone(),
            },
        }
    }

    /// Returns all changes, oldest first.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.earlier.iter().chain([&self.latest])
    }

    /// Returns the key of this policy and trigger. If the trigger has no UID, each admission
    /// request has a key of its own.
    pub fn key(&self) -> TriggerKey {
        let trigger = match &self.trigger_uid {
            Some(uid) => uid,
            None => self.latest.request_uid(),
        };
        TriggerKey::new(&self.policy, trigger)
    }
}

/// Returns the id of an UpdateRequest. With an empty `name`, it is the scope for watching all.
pub fn object_id(namespace: &str, name: &str) -> ObjectId {
    ObjectId::new(&KIND.api_version(), KIND.kind, namespace, name)
}

/// Returns the text, or `None` if it is empty, which is how a missing field reads.
pub fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

/// Returns the AdmissionRequest as it is stored in a [`Change`].
fn request_to_store(
    rules: &[&Rule],
    request: &Request,
    raw_request: &Value,
    live: &Value,
) -> Value {
    let mut stored: Value = raw_request
        .entries(&[])
        .filter(|(key, _)| !matches!(key.as_str(), "object" | "oldObject"))
        .map(|(key, value)| (key, value.clone()))
        .collect();
    let fields = stored.map_mut(&[]);

    if !live.is_null() {
        fields.insert("name".into(), live.name().into());
        let namespace = if request.is_namespace() {
            live.name()
        } else {
            live.namespace()
        };
        // The API server omits the field for a cluster-scoped object.
        if namespace.is_empty() {
            fields.remove("namespace");
        } else {
            fields.insert("namespace".into(), namespace.into());
        }
    }

    if confirmation::has_transient_object(request) {
        fields.insert("object".into(), strip_for_storage(request.object, rules));
    }

    if !request.old_object.is_null() {
        let old_object = if live.is_null() {
            request.old_object
        } else {
            live
        };
        let is_needed = request.operation == Operation::Delete
            || rules.iter().any(|rule| rule.reads.old_object);
        let kept = if is_needed {
            strip_for_storage(old_object, rules)
        } else {
            json!({"metadata": {"resourceVersion": old_object.resource_version()}})
        };
        fields.insert("oldObject".into(), kept);
    }
    stored
}

/// Returns a copy without a Secret's values, and without `managedFields` unless a rule reads them.
fn strip_for_storage(object: &Value, rules: &[&Rule]) -> Value {
    let mut object = object.clone();
    if !rules.iter().any(|rule| rule.reads.managed_fields) {
        object.remove_at(&["metadata"], "managedFields");
    }
    if object.is_secret() {
        object.remove_at(&[], "data");
        object.remove_at(&[], "stringData");
        object.remove_at(
            &["metadata", "annotations"],
            "kubectl.kubernetes.io/last-applied-configuration",
        );
    }
    object
}

#[cfg(test)]
mod tests {
    use lintel_engine::dialect;
    use lintel_object::yaml;

    use super::*;

    const POLICY: &str = r"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: p
spec:
  background: false
  rules:
    - name: r
      match:
        resources:
          kinds: [Secret]
      generate:
        apiVersion: v1
        kind: Secret
        name: s
";

    const SECRET: &str = r"
apiVersion: v1
kind: Secret
metadata:
  name: a
  namespace: shop
  uid: u
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: c2VjcmV0
data:
  k: c2VjcmV0
";

    fn update_request(raw_request: &Value, live: &Value) -> UpdateRequest {
        let policy = dialect::compile_kyverno_policy(&yaml::parse(POLICY).unwrap()).unwrap();
        let rules = [&policy.rules[0]];
        let request = Request::new(raw_request).unwrap();
        let before = StateBefore::default();
        UpdateRequest::from_admission(&policy, &rules, &request, raw_request, live, &before)
    }

    /// `old_version` is also the UID of the AdmissionRequest.
    pub fn update_request_for_secret(operation: &str, old_version: &str) -> UpdateRequest {
        let mut secret = yaml::parse(SECRET).unwrap();
        secret["metadata"]["resourceVersion"] = old_version.into();
        let raw_request = json!({
            "uid": old_version,
            "operation": operation,
            "object": secret,
            "oldObject": secret,
        });
        update_request(&raw_request, &secret)
    }

    #[test]
    fn secret_data_is_not_stored() {
        let request = update_request_for_secret("DELETE", "1");
        let stored = request
            .to_object(&object_id("lintel", "ur"), None)
            .to_string();
        assert!(stored.contains(r#""name":"a""#), "{stored}");
        assert!(!stored.contains("c2VjcmV0"), "{stored}");
    }

    #[test]
    fn the_live_object_overrides_what_the_review_claims() {
        let metadata = json!({"name": "a", "namespace": "own"});
        let live = json!({"kind": "Pod", "metadata": metadata, "spec": "stored"});
        let claimed = json!({"kind": "Pod", "metadata": metadata, "spec": "made up"});
        let raw_request =
            json!({"operation": "DELETE", "name": "b", "namespace": "other", "oldObject": claimed});

        let expected =
            json!({"operation": "DELETE", "name": "a", "namespace": "own", "oldObject": live});
        assert_eq!(update_request(&raw_request, &live).latest.request, expected);
    }
}
