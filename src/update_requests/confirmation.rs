//! Whether the cluster confirms an admitted request.
//!
//! A review proves nothing: a later webhook may deny the request, and the caller may not be the API
//! server. So the cluster is read twice. While the review waits, it must be in the state that the
//! request starts from. A worker then waits for the state that the request leads to.

use lintel_engine::eval::Request;
use lintel_engine::model::Operation;
use lintel_object::{Fields, ObjectId, short_hash};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::k8s::{Cluster, Error};

/// A request that changes more is confirmed by any newer version.
const MAX_FIELDS: usize = 16;

/// What a request does to its object, or to the parent of its subresource.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Create,
    Update,
    Delete,
    Bind,
    /// An `exec` and the like. All that can be confirmed is that the parent exists.
    Traceless,
}

impl Effect {
    /// `None` for a request that the API server never sends.
    fn of(request: &Request) -> Option<Self> {
        let (effect, operation) = match (request.subresource, request.operation) {
            ("", Operation::Create) => return Some(Self::Create),
            ("", Operation::Delete) => return Some(Self::Delete),
            (
                ""
                | "scale"
                | "status"
                | "ephemeralcontainers"
                | "resize"
                | "finalize"
                | "approval",
                _,
            ) => (Self::Update, Operation::Update),
            ("eviction", _) => (Self::Delete, Operation::Create),
            ("binding", _) => (Self::Bind, Operation::Create),
            _ => return Some(Self::Traceless),
        };
        (request.operation == operation).then_some(effect)
    }
}

/// The state that a request started from. A request that was stored without it has the default,
/// which asks for less.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Before {
    /// Of the object, or of the parent of a subresource.
    uid: String,
    was_terminating: bool,
    /// The path of each field that an update changes, with a hash of its old value.
    fields: Vec<(Vec<String>, String)>,
}

impl Before {
    /// `None` unless the request starts from `live`, which is null where there is no object.
    pub fn confirm(request: &Request, live: &Value) -> Option<Self> {
        let effect = Effect::of(request)?;
        let is_old_object = !live.is_null() && live.uid() == request.old_object.uid();
        let holds = match effect {
            // The API server makes up the UID, so no other caller can know one that is yet to be
            // stored.
            Effect::Create => return (live.uid() != request.object.uid()).then(Self::default),
            // The API server refuses a write to an older version, or reviews it again for the newer
            // one.
            Effect::Update => {
                is_old_object && live.resource_version() == request.old_object.resource_version()
            }
            Effect::Delete if request.subresource.is_empty() => is_old_object,
            Effect::Bind => !live.is_null() && node_of(live).is_empty(),
            Effect::Delete | Effect::Traceless => !live.is_null(),
        };
        let fields = if effect == Effect::Update {
            changed_fields(live, request.object)
        } else {
            Vec::new()
        };
        holds.then(|| Self {
            uid: live.uid().into(),
            was_terminating: is_terminating(live),
            fields,
        })
    }

    /// Makes this one stand for another request of its sort too.
    pub fn absorb(&mut self, other: &Self) {
        if self.fields.is_empty() || other.fields.is_empty() || self.fields.len() > MAX_FIELDS {
            return self.fields.clear();
        }
        for field in &other.fields {
            if !self.fields.iter().any(|(path, _)| *path == field.0) {
                self.fields.push(field.clone());
            }
        }
    }

    /// The request as rules are to see it, if `live` shows that it took effect. `uid` is that of
    /// its object.
    pub fn outcome(&self, stored: &Value, uid: &str, live: &Value) -> Option<Value> {
        let request = Request::new(stored)?;
        let effect = Effect::of(&request)?;
        let uid = if self.uid.is_empty() { uid } else { &self.uid };
        let is_of_unknown_parent = self.uid.is_empty() && !request.subresource.is_empty();
        let exists = !live.is_null() && (live.uid() == uid || is_of_unknown_parent);
        let took_effect = match effect {
            Effect::Create | Effect::Traceless => exists,
            Effect::Update if self.fields.is_empty() => {
                exists && live.resource_version() != request.old_object.resource_version()
            }
            Effect::Update => {
                exists
                    && self
                        .fields
                        .iter()
                        .any(|(path, old)| hash(live, path) != *old)
            }
            Effect::Delete => !exists || is_terminating(live) && !self.was_terminating,
            Effect::Bind => {
                exists
                    && !node_of(live).is_empty()
                    && node_of(live) == request.object.text(&["target", "name"])
            }
        };
        let mut outcome = took_effect.then(|| stored.clone())?;
        if !keeps_object(&request) && effect != Effect::Delete {
            outcome.map_mut(&[]).insert("object".into(), live.clone());
        }
        Some(outcome)
    }
}

/// Whether the request's object is one that cannot be read from the cluster, such as an Eviction.
pub fn keeps_object(request: &Request) -> bool {
    !request.subresource.is_empty() && Effect::of(request) != Some(Effect::Update)
}

/// The object of a request, or the parent of its subresource.
pub fn trigger_of(request: &Request) -> ObjectId {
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
    /// What shows the effect of a request, or null. Only the API server knows where a kind keeps
    /// its replicas.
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

fn is_terminating(object: &Value) -> bool {
    !object.at(&["metadata", "deletionTimestamp"]).is_null()
}

fn node_of(pod: &Value) -> &str {
    pod.text(&["spec", "nodeName"])
}

fn hash(object: &Value, path: &[String]) -> String {
    let keys: Vec<_> = path.iter().map(String::as_str).collect();
    short_hash(&object.at(&keys).to_string())
}

/// The fields at the top and in `metadata` that differ. None for a Secret, as a hash would let its
/// data be guessed.
fn changed_fields(old: &Value, new: &Value) -> Vec<(Vec<String>, String)> {
    let mut paths = Vec::new();
    for parent in [&[][..], &["metadata"]] {
        for (key, _) in old.entries(parent).chain(new.entries(parent)) {
            let path = [parent, &[key]].concat();
            let is_bookkeeping = matches!(
                key.as_str(),
                "metadata" | "managedFields" | "resourceVersion"
            );
            if !is_bookkeeping && old.at(&path) != new.at(&path) && !paths.contains(&path) {
                paths.push(path);
            }
            if paths.len() > MAX_FIELDS || old.is_secret() {
                return Vec::new();
            }
        }
    }
    let with_hash = |path: Vec<&str>| {
        let path: Vec<_> = path.into_iter().map(String::from).collect();
        let old_hash = hash(old, &path);
        (path, old_hash)
    };
    paths.into_iter().map(with_hash).collect()
}

#[cfg(test)]
mod tests {
    use lintel_object::NULL;
    use serde_json::json;

    use super::*;

    fn object(version: u32, spec: Value) -> Value {
        json!({"metadata": {"uid": "u", "resourceVersion": version.to_string()}, "spec": spec})
    }

    fn review(operation: &str, subresource: &str, old: &Value, new: &Value) -> Value {
        json!({"operation": operation, "subResource": subresource, "oldObject": old, "object": new})
    }

    /// What the rules see of a review, with the live object before and after it.
    fn seen(review: &Value, before: &Value, after: &Value) -> Option<Value> {
        let request = Request::new(review).unwrap();
        Before::confirm(&request, before)?.outcome(review, request.subject().uid(), after)
    }

    #[test]
    fn a_creation_counts_if_the_object_comes_to_be_after_the_review() {
        let new = object(1, json!(1));
        let creation = review("CREATE", "", &NULL, &new);
        assert!(seen(&creation, &NULL, &new).is_some());
        assert!(seen(&creation, &new, &new).is_none());
        assert!(seen(&creation, &NULL, &NULL).is_none());
        assert!(seen(&creation, &NULL, &json!({"metadata": {"uid": "another"}})).is_none());
    }

    #[test]
    fn an_update_counts_if_a_field_that_it_changes_has_changed_and_rules_see_what_is_stored() {
        let old = object(1, json!(1));
        for subresource in ["", "scale", "status"] {
            let update = review("UPDATE", subresource, &old, &object(1, json!(99)));
            let changed = object(2, json!(2));
            assert_eq!(seen(&update, &old, &changed).unwrap()["object"], changed);
            assert!(seen(&update, &old, &old).is_none());
            assert!(
                seen(&update, &old, &object(2, json!(1))).is_none(),
                "some other field was written"
            );
            assert!(
                seen(&update, &changed, &object(3, json!(3))).is_none(),
                "it starts from an old version"
            );
        }
        assert!(seen(&review("CREATE", "scale", &NULL, &old), &old, &old).is_none());
    }

    #[test]
    fn a_deletion_or_an_eviction_counts_if_the_object_was_there_and_goes() {
        let old = object(1, json!(1));
        let terminating = json!({"metadata": {"uid": "u", "deletionTimestamp": "now"}});
        for removal in [
            review("DELETE", "", &old, &NULL),
            review("CREATE", "eviction", &NULL, &json!({})),
        ] {
            assert_eq!(seen(&removal, &old, &NULL).unwrap(), removal);
            assert!(seen(&removal, &old, &terminating).is_some());
            assert!(seen(&removal, &old, &old).is_none());
            assert!(seen(&removal, &NULL, &NULL).is_none());
            assert!(seen(&removal, &terminating, &terminating).is_none());
        }
    }

    #[test]
    fn a_binding_counts_if_the_pod_comes_to_that_node_and_an_exec_if_the_pod_exists() {
        let on = |node: &str| object(1, json!({"nodeName": node}));
        let binding = review(
            "CREATE",
            "binding",
            &NULL,
            &json!({"target": {"name": "a"}}),
        );
        assert!(seen(&binding, &on(""), &on("a")).is_some());
        assert!(seen(&binding, &on(""), &on("b")).is_none());
        assert!(seen(&binding, &on("a"), &on("a")).is_none());

        let exec = review("CONNECT", "exec", &NULL, &json!({"command": ["sh"]}));
        assert_eq!(seen(&exec, &on("a"), &on("a")).unwrap(), exec);
        assert!(seen(&exec, &NULL, &on("a")).is_none());
    }

    #[test]
    fn a_request_that_stands_for_another_is_confirmed_by_either() {
        let old = object(1, json!(1));
        let mut with_status = old.clone();
        with_status["status"] = "new".into();
        let [denied, stored] =
            [object(1, json!(2)), with_status.clone()].map(|new| review("UPDATE", "", &old, &new));
        let before = |review| Before::confirm(&Request::new(review).unwrap(), &old).unwrap();
        let mut both = before(&denied);
        assert!(both.outcome(&denied, "u", &with_status).is_none());
        both.absorb(&before(&stored));
        assert!(both.outcome(&denied, "u", &with_status).is_some());
    }

    #[test]
    fn no_hash_of_a_secret_is_kept() {
        let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "data": {"pin": value}});
        assert_eq!(changed_fields(&secret("1"), &secret("2")), []);
    }
}
