//! Work that a request leaves behind, stored as Kyverno's UpdateRequest before the reply so that a crash loses none.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cluster, Error};
use crate::engine::Request;
use crate::object::kinds::Gvk;
use crate::object::{Fields, ObjectId, short_hash};
use crate::policy::{self, Body, Operation, Policy, Rule, cel};

pub const KIND: Gvk = Gvk { group: "kyverno.io", version: "v2", kind: "UpdateRequest" };
/// Holds the requests that a later one has bumped from the `spec`, as JSON.
const EARLIER: &str = "lintel.dev/earlier-requests";
/// Holds the policy's key, for watches that see only metadata.
pub const POLICY: &str = "lintel.dev/policy";
const MOST_CONFLICTS: usize = 10;

/// One admitted request, and the rules that it triggered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub rules: Vec<String>,
    /// The AdmissionRequest, with no more of its objects than cannot be read from the cluster.
    pub request: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UpdateRequest {
    pub policy: String,
    pub generates: bool,
    /// For a subresource, its parent.
    pub trigger: ObjectId,
    pub trigger_uid: String,
    /// The latest last. A later request may still be refused by another webhook, so it cannot replace an earlier one.
    pub changes: Vec<Change>,
}

impl UpdateRequest {
    pub fn new(policy: &Policy, rules: &[&Rule], request: &Request, written: &Value) -> Self {
        let namespace = if request.is_namespace() { "" } else { request.namespace() };
        let keeps_old = request.operation == Operation::Delete || rules.iter().any(|rule| rule.reads_old_object);
        let mut stored: Value = written
            .entries(&[])
            .filter(|(key, _)| !matches!(key.as_str(), "object" | "oldObject"))
            .map(|(k, v)| (k, v.clone()))
            .collect();
        let old_version = json!({"metadata": {"resourceVersion": request.old_object.resource_version()}});
        let objects = [
            ("object", (!request.subresource.is_empty()).then(|| without_secrets(request.object))),
            (
                "oldObject",
                (!request.old_object.is_null())
                    .then(|| if keeps_old { without_secrets(request.old_object) } else { old_version }),
            ),
        ];
        stored.map_mut(&[]).extend(objects.into_iter().filter_map(|(key, object)| Some((key.into(), object?))));
        Self {
            policy: policy.key.clone(),
            generates: rules.iter().any(|rule| matches!(rule.body, Body::Generate(_))),
            trigger: ObjectId::new(&request.kind.api_version(), request.kind.kind, namespace, request.name()),
            trigger_uid: request.subject().uid().into(),
            changes: vec![Change { rules: rules.iter().map(|rule| rule.name.clone()).collect(), request: stored }],
        }
    }

    pub fn read(object: &Value) -> Self {
        let (spec, listed) = (object.at(&["spec"]), object.list(&["spec", "ruleContext"]));
        let trigger = listed.first().map_or(spec.at(&["resource"]), |first| first.at(&["trigger"]));
        let rules =
            listed.iter().chain(listed.is_empty().then_some(spec)).map(|it| it.text(&["rule"]).to_owned()).collect();
        let mut changes: Vec<Change> =
            serde_json::from_str(object.text(&["metadata", "annotations", EARLIER])).unwrap_or_default();
        changes
            .push(Change { rules, request: spec.at(&["context", "admissionRequestInfo", "admissionRequest"]).clone() });
        Self {
            policy: policy_key(spec),
            generates: spec.text(&["requestType"]).ends_with("generate"),
            trigger: ObjectId::deserialize(trigger).unwrap_or_default(),
            trigger_uid: trigger.text(&["uid"]).into(),
            changes,
        }
    }

    /// A request as Kyverno writes it, which may be about many triggers, as one for each. `None` for one of lintel's.
    ///
    /// What it asks to have deleted is left out: the watches on generated objects find that for themselves.
    pub fn from_kyverno(object: &Value) -> Option<Vec<Self>> {
        if object.entries(&["metadata", "annotations"]).any(|(key, _)| key.starts_with("lintel.dev/")) {
            return None;
        }
        let (spec, whole) = (object.at(&["spec"]), Self::read(object));
        let admitted = spec.at(&["context", "admissionRequestInfo", "admissionRequest"]);
        let listed = spec.list(&["ruleContext"]);
        let entries = listed.iter().chain(listed.is_empty().then_some(spec));
        let one = |entry: &Value| {
            let written = entry.get("trigger").unwrap_or(entry.at(&["resource"]));
            let trigger = ObjectId::deserialize(written).unwrap_or_default();
            let Gvk { group, version, kind } = Gvk::new(&trigger.api_version, &trigger.kind);
            let mut request = json!({
                "uid": object.uid(),
                "operation": "CREATE",
                "kind": {"group": group, "version": version, "kind": kind},
                "resource": {"group": group, "version": version, "resource": ""},
                "name": trigger.name,
                "namespace": trigger.namespace,
                "userInfo": {},
            });
            if admitted.text(&["kind", "kind"]) == kind || !admitted.text(&["subResource"]).is_empty() {
                request = admitted.clone();
                for object in request.map_mut(&[]).values_mut().filter(|it| it.get("metadata").is_some()) {
                    *object = without_secrets(object);
                }
            }
            let rule = match spec.text(&["requestType"]) {
                "cel-generate" => "generate",
                "cel-mutate" => "mutate-existing",
                _ => entry.text(&["rule"]),
            };
            let changes = vec![Change { rules: vec![rule.into()], request }];
            Self { trigger, trigger_uid: written.text(&["uid"]).into(), changes, ..whole.clone() }
        };
        let is_pending = !matches!(object.text(&["status", "state"]), "Completed" | "Skip");
        Some(entries.filter(|entry| is_pending && entry.at(&["deleteDownstream"]) != true).map(one).collect())
    }

    /// One for each policy and trigger. An `exec` and the like have no UID, so each such request has its own.
    pub fn name(&self) -> String {
        let request_uid = self.changes.last().map_or("", |change| change.request.text(&["uid"]));
        let trigger = if self.trigger_uid.is_empty() { request_uid } else { &self.trigger_uid };
        name_for(&self.policy, trigger)
    }

    /// Of several earlier requests of one sort, the first is enough: once it shows, the live object is read.
    fn bump(mut self, stored: Self) -> Self {
        let sort = |change: &Change| {
            (change.rules.clone(), ["operation", "subResource"].map(|key| change.request.text(&[key]).to_owned()))
        };
        let mut earlier: Vec<Change> = Vec::new();
        for change in stored.changes {
            if !earlier.iter().any(|kept| sort(kept) == sort(&change)) {
                earlier.push(change);
            }
        }
        self.changes.splice(..0, earlier);
        Self { generates: self.generates || stored.generates, ..self }
    }

    fn object(&self, id: &ObjectId, resource_version: &str) -> Value {
        let Some((Change { rules, request }, earlier)) = self.changes.split_last() else { return Value::Null };
        let mut trigger = json!(self.trigger);
        trigger.map_mut(&[]).insert("uid".into(), self.trigger_uid.as_str().into());
        let label = if self.generates {
            "generate.kyverno.io/policy-name"
        } else {
            "mutate.updaterequest.kyverno.io/policy-name"
        };
        let ObjectId { api_version, namespace, name, .. } = policy::id_of(&self.policy);
        let title = format!("{namespace}/{name}");
        let dialect = if api_version == cel::STORED_VERSION { "cel-" } else { "" };
        let mut annotations = json!({POLICY: self.policy});
        annotations
            .map_mut(&[])
            .extend((!earlier.is_empty()).then(|| (EARLIER.into(), json!(earlier).to_string().into())));
        let contexts: Vec<_> =
            rules.iter().map(|rule| json!({"rule": rule, "trigger": trigger, "deleteDownstream": false})).collect();
        json!({
            "apiVersion": id.api_version,
            "kind": id.kind,
            "metadata": {
                "name": id.name,
                "namespace": id.namespace,
                "resourceVersion": resource_version,
                "labels": {label: format!("{name:.63}").trim_end_matches(['-', '.'])},
                "annotations": annotations,
            },
            "spec": {
                "requestType": format!("{dialect}{}", if self.generates { "generate" } else { "mutate" }),
                "policy": title.trim_start_matches('/'),
                "rule": rules.first(),
                "ruleContext": contexts,
                "resource": trigger,
                "deleteDownstream": false,
                "context": {
                    "userInfo": {"userInfo": request.at(&["userInfo"])},
                    "admissionRequestInfo": {"operation": request.at(&["operation"]), "admissionRequest": request},
                },
            },
        })
    }

    pub async fn store(&self, cluster: &Cluster, namespace: &str) -> Result<(), Error> {
        let id = id(namespace, &self.name());
        let bump = |stored: Option<&Value>| match stored {
            Some(stored) => self.clone().bump(Self::read(stored)).object(&id, stored.resource_version()),
            None => self.object(&id, ""),
        };
        upsert(cluster, &id, bump).await
    }
}

fn policy_key(spec: &Value) -> String {
    let title = spec.text(&["policy"]);
    let kind = match spec.text(&["requestType"]) {
        "cel-generate" => "GeneratingPolicy",
        "cel-mutate" => "MutatingPolicy",
        _ => return title.into(),
    };
    title.split_once('/').map_or_else(
        || cel::key(kind, "", title),
        |(namespace, name)| cel::key(&format!("Namespaced{kind}"), namespace, name),
    )
}

/// Creates what `make` makes of nothing, or else stores what it makes of the object that is there.
pub(super) async fn upsert(
    cluster: &Cluster,
    id: &ObjectId,
    mut make: impl FnMut(Option<&Value>) -> Value,
) -> Result<(), Error> {
    let mut written = cluster.create(&make(None)).await;
    for _ in 0..MOST_CONFLICTS {
        if !written.as_ref().is_err_and(|error| error.has_code(409) || error.has_code(404)) {
            break;
        }
        written = match cluster.get(id).await? {
            Some(stored) => cluster.replace(id, &make(Some(&stored))).await,
            None => cluster.create(&make(None)).await,
        };
    }
    written.map(drop)
}

/// The name of the one request for a policy and a trigger.
pub fn name_for(policy: &str, trigger: &str) -> String {
    format!("ur-{}", short_hash(&format!("{policy}\n{trigger}")))
}

pub fn id(namespace: &str, name: &str) -> ObjectId {
    ObjectId::new(&KIND.api_version(), KIND.kind, namespace, name)
}

fn without_secrets(object: &Value) -> Value {
    let mut object = object.clone();
    object.remove_at(&["metadata"], "managedFields");
    if object.is_secret() {
        object.map_mut(&[]).retain(|key, _| !matches!(key.as_str(), "data" | "stringData"));
        object.remove_at(&["metadata", "annotations"], "kubectl.kubernetes.io/last-applied-configuration");
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::tests::policy_set;

    fn update_request(operation: &str, old_version: &str) -> UpdateRequest {
        let set = policy_set(
            "{name: r, match: {resources: {kinds: [Secret]}}, generate: {apiVersion: v1, kind: Secret, name: s}}",
        );
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"k": "c2VjcmV0"}, "metadata": {
            "name": "a", "namespace": "n", "uid": "u", "resourceVersion": old_version,
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "c2VjcmV0"},
        }});
        let written = json!({"uid": old_version, "operation": operation, "object": secret, "oldObject": secret});
        let policy = &set.policies()[0];
        UpdateRequest::new(policy, &[&policy.rules[0]], &Request::new(&written).unwrap(), &written)
    }

    #[test]
    fn it_holds_no_secret_data() {
        let stored = update_request("DELETE", "1").object(&id("lintel", "ur"), "").to_string();
        assert!(stored.contains(r#""name":"a""#) && !stored.contains("c2VjcmV0"), "{stored}");
    }

    #[test]
    fn a_bump_keeps_the_first_request_of_each_sort_and_the_latest() {
        let mut stored = update_request("CREATE", "1");
        for version in ["2", "3", "4", "5"] {
            let next = update_request("UPDATE", version);
            assert_eq!(next.name(), stored.name());
            stored = UpdateRequest::read(&next.bump(stored).object(&id("lintel", "ur"), ""));
        }
        assert_eq!(
            stored.changes.iter().map(|change| change.request.text(&["uid"])).collect::<Vec<_>>(),
            ["1", "2", "5"]
        );
    }
}
