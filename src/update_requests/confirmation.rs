//! Checking against the cluster that an admitted request really happened.
//!
//! A review proves nothing, because a later webhook may deny the request, and the caller may not be
//! the API server. So the trigger is read twice. During the review, it must be in the state that
//! the request starts from. A worker then waits for the state that the request leads to.

use lintel_engine::eval::Request;
use lintel_engine::model::Operation;
use lintel_object::{Fields, ObjectId, short_hash};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::k8s::{Cluster, Error};

/// An update that changes more fields than this is confirmed by any new `resourceVersion`.
const MAX_CHANGED_FIELDS: usize = 16;

/// The subresources through which a request updates the parent.
const UPDATE_SUBRESOURCES: [&str; 6] = [
    "scale",
    "status",
    "ephemeralcontainers",
    "resize",
    "finalize",
    "approval",
];

/// The effect of a request on its object, or on the parent of its subresource.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Create,
    Update,
    Delete,
    /// A Pod is assigned to a node.
    Bind,
    /// Nothing changes, as with `exec`. Only the parent's existence can be confirmed.
    Traceless,
}

impl Effect {
    /// Returns `None` for a request that the API server never sends.
    fn from_request(request: &Request) -> Option<Self> {
        match (request.subresource, request.operation) {
            ("", Operation::Create) => Some(Self::Create),
            ("", Operation::Update) => Some(Self::Update),
            ("", Operation::Delete) => Some(Self::Delete),
            ("eviction", Operation::Create) => Some(Self::Delete),
            ("binding", Operation::Create) => Some(Self::Bind),
            ("" | "eviction" | "binding", _) => None,
            (subresource, operation) if UPDATE_SUBRESOURCES.contains(&subresource) => {
                (operation == Operation::Update).then_some(Self::Update)
            }
            _ => Some(Self::Traceless),
        }
    }
}

/// The state that a request started from. It is stored in the UpdateRequest.
///
/// The default stands for a state that could not be read, and makes the second check less strict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StateBefore {
    /// The UID of the object, or of the parent of a subresource. It is stored as an empty string if
    /// no object was read.
    uid: String,
    was_terminating: bool,
    /// The fields that an update changes. If there are none, any new version confirms the update.
    fields: Vec<ChangedField>,
}

/// A field that an update changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredField", into = "StoredField")]
struct ChangedField {
    path: Vec<String>,
    old_value_hash: String,
}

/// A [`ChangedField`] as it is stored: `[path, hash]`.
type StoredField = (Vec<String>, String);

impl From<StoredField> for ChangedField {
    fn from(stored: StoredField) -> Self {
        let (path, old_value_hash) = stored;
        Self {
            path,
            old_value_hash,
        }
    }
}

impl From<ChangedField> for StoredField {
    fn from(field: ChangedField) -> Self {
        (field.path, field.old_value_hash)
    }
}

impl ChangedField {
    fn new(old: &Value, path: &[&str]) -> Self {
        Self {
            path: path.iter().map(|key| (*key).to_owned()).collect(),
            old_value_hash: hash_field(old, path),
        }
    }

    fn has_changed_in(&self, live: &Value) -> bool {
        let path: Vec<_> = self.path.iter().map(String::as_str).collect();
        hash_field(live, &path) != self.old_value_hash
    }
}

impl StateBefore {
    /// The first check. Returns `None` unless the request starts from `live`, which is null if the
    /// object does not exist.
    pub fn confirm_start(request: &Request, live: &Value) -> Option<Self> {
        let effect = Effect::from_request(request)?;
        let exists = !live.is_null();
        let is_old_object = exists && live.uid() == request.old_object.uid();
        let starts_from_live = match effect {
            // The API server chooses the UID, so no other caller can know it before it is stored.
            Effect::Create => return (live.uid() != request.object.uid()).then(Self::default),
            // The API server rejects a write to an older version, or sends a new review for the
            // current version.
            Effect::Update => {
                is_old_object && live.resource_version() == request.old_object.resource_version()
            }
            Effect::Delete if request.subresource.is_empty() => is_old_object,
            Effect::Bind => exists && node_name(live).is_empty(),
            Effect::Delete | Effect::Traceless => exists,
        };
        if !starts_from_live {
            return None;
        }

        let fields = if effect == Effect::Update {
            changed_fields(live, request.object)
        } else {
            Vec::new()
        };
        Some(Self {
            uid: live.uid().into(),
            was_terminating: is_terminating(live),
            fields,
        })
    }

    /// Widens this state, so that the effect of the request behind `other` also confirms it.
    pub fn absorb(&mut self, other: &Self) {
        let accepts_any_version = self.fields.is_empty() || other.fields.is_empty();
        if accepts_any_version || self.fields.len() > MAX_CHANGED_FIELDS {
            self.fields.clear();
            return;
        }
        for field in &other.fields {
            if !self.fields.iter().any(|known| known.path == field.path) {
                self.fields.push(field.clone());
            }
        }
    }

    /// The second check. If `live` shows that the stored request took effect, returns the request
    /// for the rules to evaluate.
    pub fn confirm_effect(
        &self,
        stored_request: &Value,
        trigger_uid: Option<&str>,
        live: &Value,
    ) -> Option<Value> {
        let request = Request::new(stored_request)?;
        let effect = Effect::from_request(&request)?;
        let exists = !live.is_null() && self.is_same_object(&request, trigger_uid, live);
        let took_effect = match effect {
            Effect::Create | Effect::Traceless => exists,
            Effect::Update => exists && self.was_updated(&request, live),
            Effect::Delete => !exists || (is_terminating(live) && !self.was_terminating),
            Effect::Bind => {
                let node = node_name(live);
                exists && !node.is_empty() && node == request.object.text(&["target", "name"])
            }
        };
        if !took_effect {
            return None;
        }

        let mut confirmed = stored_request.clone();
        if !has_transient_object(&request) && effect != Effect::Delete {
            confirmed.map_mut(&[]).insert("object".into(), live.clone());
        }
        Some(confirmed)
    }

    fn is_same_object(&self, request: &Request, trigger_uid: Option<&str>, live: &Value) -> bool {
        if !self.uid.is_empty() {
            return live.uid() == self.uid;
        }
        // The UID of a subresource's parent is unknown here, so any object of that name counts.
        !request.subresource.is_empty() || live.uid() == trigger_uid.unwrap_or_default()
    }

    fn was_updated(&self, request: &Request, live: &Value) -> bool {
        if self.fields.is_empty() {
            return live.resource_version() != request.old_object.resource_version();
        }
        self.fields.iter().any(|field| field.has_changed_in(live))
    }
}

/// Whether the request's object, such as an Eviction, cannot be read from the cluster later.
pub fn has_transient_object(request: &Request) -> bool {
    !request.subresource.is_empty() && Effect::from_request(request) != Some(Effect::Update)
}

/// Returns the id of a request's object, or of the parent of its subresource.
pub fn resource_id(request: &Request) -> ObjectId {
    let namespace = if request.is_namespace() {
        ""
    } else {
        request.namespace()
    };
    ObjectId::new(
        &request.kind.api_version(),
        request.kind.kind,
        namespace,
        request.name(),
    )
}

impl Cluster {
    /// Reads the object that shows a request's effect. Returns null if it does not exist.
    ///
    /// For `scale` it reads the subresource, because only the API server knows in which field a
    /// kind keeps its replica count.
    pub async fn read_trigger(
        &self,
        trigger: &ObjectId,
        subresource: &str,
    ) -> Result<Value, Error> {
        let mut id = trigger.clone();
        if subresource == "scale" {
            id.kind += "/scale";
        }
        Ok(self.get(&id).await?.unwrap_or_default())
    }
}

/// Whether an object is being deleted.
pub fn is_terminating(object: &Value) -> bool {
    !object.at(&["metadata", "deletionTimestamp"]).is_null()
}

fn node_name(pod: &Value) -> &str {
    pod.text(&["spec", "nodeName"])
}

fn hash_field(object: &Value, path: &[&str]) -> String {
    short_hash(&object.at(path).to_string())
}

/// Returns the top-level fields and the fields of `metadata` that differ.
///
/// The result is empty if there are too many. It is also empty for a Secret, because a hash would
/// let a reader of the UpdateRequest guess the data.
fn changed_fields(old: &Value, new: &Value) -> Vec<ChangedField> {
    if old.is_secret() {
        return Vec::new();
    }
    let parents: [&[&str]; 2] = [&[], &["metadata"]];
    let mut paths = Vec::new();
    for parent in parents {
        for (key, _) in old.entries(parent).chain(new.entries(parent)) {
            if matches!(
                key.as_str(),
                "metadata" | "managedFields" | "resourceVersion"
            ) {
                continue;
            }
            let path = [parent, &[key]].concat();
            if old.at(&path) != new.at(&path) && !paths.contains(&path) {
                paths.push(path);
            }
            if paths.len() > MAX_CHANGED_FIELDS {
                return Vec::new();
            }
        }
    }
    paths
        .iter()
        .map(|path| ChangedField::new(old, path))
        .collect()
}

#[cfg(test)]
mod tests {
    use lintel_object::NULL;
    use serde_json::json;

    use super::*;

    fn object(version: u32, spec: Value) -> Value {
        json!({"metadata": {"uid": "u", "resourceVersion": version.to_string()}, "spec": spec})
    }

    fn pod_on(node: &str) -> Value {
        object(1, json!({"nodeName": node}))
    }

    fn review(operation: &str, subresource: &str, old: &Value, new: &Value) -> Value {
        json!({"operation": operation, "subResource": subresource, "oldObject": old, "object": new})
    }

    /// Runs both checks, given the live object during the review and after it.
    fn confirm(review: &Value, before: &Value, after: &Value) -> Option<Value> {
        let request = Request::new(review).unwrap();
        let uid = request.subject().uid();
        StateBefore::confirm_start(&request, before)?.confirm_effect(review, Some(uid), after)
    }

    #[test]
    fn a_create_is_confirmed_if_the_object_appears_after_the_review() {
        let new = object(1, json!(1));
        let creation = review("CREATE", "", &NULL, &new);
        assert!(confirm(&creation, &NULL, &new).is_some());
        assert!(confirm(&creation, &new, &new).is_none());
        assert!(confirm(&creation, &NULL, &NULL).is_none());
        assert!(confirm(&creation, &NULL, &json!({"metadata": {"uid": "another"}})).is_none());
    }

    #[test]
    fn an_update_is_confirmed_by_a_changed_field_and_rules_see_the_live_object() {
        let old = object(1, json!(1));
        for subresource in ["", "scale", "status"] {
            let update = review("UPDATE", subresource, &old, &object(1, json!(99)));
            let changed = object(2, json!(2));
            assert_eq!(confirm(&update, &old, &changed).unwrap()["object"], changed);
            assert!(confirm(&update, &old, &old).is_none());
            assert!(
                confirm(&update, &old, &object(2, json!(1))).is_none(),
                "some other field was written"
            );
            assert!(
                confirm(&update, &changed, &object(3, json!(3))).is_none(),
                "it starts from an old version"
            );
        }
        assert!(confirm(&review("CREATE", "scale", &NULL, &old), &old, &old).is_none());
    }

    #[test]
    fn a_delete_or_eviction_is_confirmed_if_the_object_existed_and_then_terminates() {
        let old = object(1, json!(1));
        let terminating = json!({"metadata": {"uid": "u", "deletionTimestamp": "now"}});
        for removal in [
            review("DELETE", "", &old, &NULL),
            review("CREATE", "eviction", &NULL, &json!({})),
        ] {
            assert_eq!(confirm(&removal, &old, &NULL).unwrap(), removal);
            assert!(confirm(&removal, &old, &terminating).is_some());
            assert!(confirm(&removal, &old, &old).is_none());
            assert!(confirm(&removal, &NULL, &NULL).is_none());
            assert!(confirm(&removal, &terminating, &terminating).is_none());
        }
    }

    #[test]
    fn a_binding_is_confirmed_if_the_pod_is_assigned_to_that_node() {
        let binding = review(
            "CREATE",
            "binding",
            &NULL,
            &json!({"target": {"name": "a"}}),
        );
        assert!(confirm(&binding, &pod_on(""), &pod_on("a")).is_some());
        assert!(confirm(&binding, &pod_on(""), &pod_on("b")).is_none());
        assert!(confirm(&binding, &pod_on("a"), &pod_on("a")).is_none());
    }

    #[test]
    fn an_exec_is_confirmed_if_the_pod_exists() {
        let exec = review("CONNECT", "exec", &NULL, &json!({"command": ["sh"]}));
        assert_eq!(confirm(&exec, &pod_on("a"), &pod_on("a")).unwrap(), exec);
        assert!(confirm(&exec, &NULL, &pod_on("a")).is_none());
    }

    #[test]
    fn merged_requests_are_confirmed_by_the_effect_of_either() {
        let old = object(1, json!(1));
        let mut with_status = old.clone();
        with_status["status"] = "new".into();
        let denied = review("UPDATE", "", &old, &object(1, json!(2)));
        let stored = review("UPDATE", "", &old, &with_status);
        let before =
            |review| StateBefore::confirm_start(&Request::new(review).unwrap(), &old).unwrap();
        let mut both = before(&denied);
        assert!(
            both.confirm_effect(&denied, Some("u"), &with_status)
                .is_none()
        );
        both.absorb(&before(&stored));
        assert!(
            both.confirm_effect(&denied, Some("u"), &with_status)
                .is_some()
        );
    }

    #[test]
    fn no_hash_of_a_secret_is_kept() {
        let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "data": {"pin": value}});
        assert_eq!(changed_fields(&secret("1"), &secret("2")), []);
    }
}
