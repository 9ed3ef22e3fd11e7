//! Work that a request leaves behind, stored as Kyverno's UpdateRequest before the reply so that a
//! crash loses none.

pub mod backlog;
pub mod confirmation;
pub mod crd;

use lintel_engine::dialect::cel;
use lintel_engine::eval::Request;
use lintel_engine::model;
use lintel_engine::model::{Operation, Policy, Rule, RuleBody};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, short_hash};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::confirmation::Before;
use crate::k8s::{Cluster, Error};

pub const KIND: Gvk = Gvk {
    group: "kyverno.io",
    version: "v2",
    kind: "UpdateRequest",
};
/// Holds the requests that a later one has bumped from the `spec`, as JSON.
const EARLIER: &str = "lintel.dev/earlier-requests";
/// All the annotations of an object share 256 KiB. Requests that would take more are stored beside
/// each other.
const MAX_EARLIER: usize = 64 << 10;
/// Holds the state that the request in the `spec` started from, as JSON.
const BEFORE: &str = "lintel.dev/state-before";
/// Holds the policy's key, for watches that see only metadata.
pub const POLICY: &str = "lintel.dev/policy";
/// Holds the namespace of the trigger, for the same watches.
pub const TRIGGER_NAMESPACE: &str = "lintel.dev/trigger-namespace";
const MAX_CONFLICTS: usize = 10;

/// One admitted request, and the rules that it triggered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub rules: Vec<String>,
    /// The AdmissionRequest, with no more of its objects than cannot be read from the cluster.
    pub request: Value,
    #[serde(default)]
    pub before: Before,
}

impl Change {
    /// Requests of one sort call for the same work, once the live object is read.
    fn sort(&self) -> (&[String], &str, &str) {
        (
            &self.rules,
            self.request.text(&["operation"]),
            self.request.text(&["subResource"]),
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct UpdateRequest {
    pub policy: String,
    pub generates: bool,
    /// For a subresource, its parent.
    pub trigger: ObjectId,
    pub trigger_uid: String,
    /// The latest last. A later request may still be refused by another webhook, so it cannot
    /// replace an earlier one.
    pub changes: Vec<Change>,
}

impl UpdateRequest {
    /// `live` is the trigger as the cluster has it, or null. What it can tell is not taken from the
    /// review.
    pub fn new(
        policy: &Policy,
        rules: &[&Rule],
        (request, written): (&Request, &Value),
        (live, before): (&Value, &Before),
    ) -> Self {
        let mut stored: Value = written
            .entries(&[])
            .filter(|(key, _)| !matches!(key.as_str(), "object" | "oldObject"))
            .map(|(k, v)| (k, v.clone()))
            .collect();
        let fields = stored.map_mut(&[]);
        if !live.is_null() {
            let namespace = if request.is_namespace() {
                live.name()
            } else {
                live.namespace()
            };
            fields.insert("name".into(), live.name().into());
            fields.insert("namespace".into(), namespace.into());
            // The API server leaves it out for what is in no namespace.
            fields.retain(|key, value| key != "namespace" || value != "");
        }
        if confirmation::keeps_object(request) {
            fields.insert("object".into(), kept_part(request.object, rules));
        }
        if !request.old_object.is_null() {
            let old = if live.is_null() {
                request.old_object
            } else {
                live
            };
            let is_read = request.operation == Operation::Delete
                || rules.iter().any(|rule| rule.reads.old_object);
            let kept = if is_read {
                kept_part(old, rules)
            } else {
                json!({"metadata": {"resourceVersion": old.resource_version()}})
            };
            fields.insert("oldObject".into(), kept);
        }
        let names = rules.iter().map(|rule| rule.name.clone()).collect();
        Self {
            policy: policy.key.clone(),
            generates: rules
                .iter()
                .any(|rule| matches!(rule.body, RuleBody::Generate(_))),
            trigger: confirmation::trigger_of(request),
            trigger_uid: request.subject().uid().into(),
            changes: vec![Change {
                rules: names,
                request: stored,
                before: before.clone(),
            }],
        }
    }

    pub fn read(object: &Value) -> Self {
        let (spec, listed) = (object.at(&["spec"]), object.list(&["spec", "ruleContext"]));
        let trigger = listed
            .first()
            .map_or(spec.at(&["resource"]), |first| first.at(&["trigger"]));
        let rules = listed
            .iter()
            .chain(listed.is_empty().then_some(spec))
            .map(|it| it.text(&["rule"]).to_owned())
            .collect();
        let mut changes: Vec<Change> =
            serde_json::from_str(object.text(&["metadata", "annotations", EARLIER]))
                .unwrap_or_default();
        changes.push(Change {
            rules,
            request: spec
                .at(&["context", "admissionRequestInfo", "admissionRequest"])
                .clone(),
            before: serde_json::from_str(object.text(&["metadata", "annotations", BEFORE]))
                .unwrap_or_default(),
        });
        Self {
            policy: policy_key(spec),
            generates: spec.text(&["requestType"]).ends_with("generate"),
            trigger: ObjectId::deserialize(trigger).unwrap_or_default(),
            trigger_uid: trigger.text(&["uid"]).into(),
            changes,
        }
    }

    /// A request as Kyverno writes it, which may be about many triggers, as one for each. `None`
    /// for one of lintel's.
    ///
    /// What it asks to have deleted is left out: the watches on generated objects find that for
    /// themselves.
    pub fn from_kyverno(object: &Value) -> Option<Vec<Self>> {
        if object
            .entries(&["metadata", "annotations"])
            .any(|(key, _)| key.starts_with("lintel.dev/"))
        {
            return None;
        }
        let spec = object.at(&["spec"]);
        let whole = Self::read(object);
        let admitted = spec.at(&["context", "admissionRequestInfo", "admissionRequest"]);
        let listed = spec.list(&["ruleContext"]);
        let entries = listed.iter().chain(listed.is_empty().then_some(spec));
        let one = |entry: &Value| {
            let written = entry.get("trigger").unwrap_or(entry.at(&["resource"]));
            let trigger = ObjectId::deserialize(written).unwrap_or_default();
            let Gvk {
                group,
                version,
                kind,
            } = Gvk::new(&trigger.api_version, &trigger.kind);
            let mut request = json!({
                "uid": object.uid(),
                "operation": "CREATE",
                "kind": {"group": group, "version": version, "kind": kind},
                "resource": {"group": group, "version": version, "resource": ""},
                "name": trigger.name,
                "namespace": trigger.namespace,
                "userInfo": {},
            });
            if admitted.text(&["kind", "kind"]) == kind
                || !admitted.text(&["subResource"]).is_empty()
            {
                request = admitted.clone();
                for object in request
                    .map_mut(&[])
                    .values_mut()
                    .filter(|it| it.get("metadata").is_some())
                {
                    *object = kept_part(object, &[]);
                }
            }
            let rule = match spec.text(&["requestType"]) {
                "cel-generate" => "generate",
                "cel-mutate" => "mutate-existing",
                _ => entry.text(&["rule"]),
            };
            let changes = vec![Change {
                rules: vec![rule.into()],
                request,
                before: Before::default(),
            }];
            Self {
                trigger,
                trigger_uid: written.text(&["uid"]).into(),
                changes,
                ..whole.clone()
            }
        };
        let is_pending = !matches!(object.text(&["status", "state"]), "Completed" | "Skip");
        Some(
            entries
                .filter(|entry| is_pending && entry.at(&["deleteDownstream"]) != true)
                .map(one)
                .collect(),
        )
    }

    /// One for each policy and trigger. An `exec` and the like have no UID, so each such request
    /// has its own.
    pub fn name(&self) -> String {
        let request_uid = self
            .changes
            .last()
            .map_or("", |change| change.request.text(&["uid"]));
        let trigger = if self.trigger_uid.is_empty() {
            request_uid
        } else {
            &self.trigger_uid
        };
        name_for(&self.policy, trigger)
    }

    /// Of several earlier requests of one sort, the first is enough: once one shows, the live
    /// object is read. `None` if the earlier ones are too large to keep.
    fn bump(mut self, stored: Self) -> Option<Self> {
        let mut earlier: Vec<Change> = Vec::new();
        for change in stored.changes {
            match earlier.iter_mut().find(|kept| kept.sort() == change.sort()) {
                Some(kept) => kept.before.absorb(&change.before),
                None => earlier.push(change),
            }
        }
        if json!(earlier).to_string().len() > MAX_EARLIER {
            return None;
        }
        self.changes.splice(..0, earlier);
        Some(Self {
            generates: self.generates || stored.generates,
            ..self
        })
    }

    /// Takes the place of a stored request of its own sort.
    fn supersede(mut self, stored: &Self) -> Self {
        for (change, earlier) in self.changes.iter_mut().zip(&stored.changes) {
            change.before.absorb(&earlier.before);
        }
        self
    }

    fn object(&self, id: &ObjectId, resource_version: &str) -> Value {
        let Some((
            Change {
                rules,
                request,
                before,
            },
            earlier,
        )) = self.changes.split_last()
        else {
            return Value::Null;
        };
        let mut trigger = json!(self.trigger);
        trigger
            .map_mut(&[])
            .insert("uid".into(), self.trigger_uid.as_str().into());
        let label = if self.generates {
            "generate.kyverno.io/policy-name"
        } else {
            "mutate.updaterequest.kyverno.io/policy-name"
        };
        let ObjectId {
            api_version,
            namespace,
            name,
            ..
        } = model::id_of(&self.policy);
        let title = format!("{namespace}/{name}");
        let dialect = if api_version == cel::STORED_VERSION {
            "cel-"
        } else {
            ""
        };
        let mut annotations = json!({POLICY: self.policy, TRIGGER_NAMESPACE: self.trigger.namespace, BEFORE: json!(before).to_string()});
        annotations.map_mut(&[]).extend(
            (!earlier.is_empty()).then(|| (EARLIER.into(), json!(earlier).to_string().into())),
        );
        let contexts: Vec<_> = rules
            .iter()
            .map(|rule| json!({"rule": rule, "trigger": trigger, "deleteDownstream": false}))
            .collect();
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

    /// Bumps the UpdateRequest of its policy and trigger. If that holds a large object, two more
    /// for each sort of request hold the first and the latest of those that follow.
    pub async fn store(&self, cluster: &Cluster, namespace: &str) -> Result<(), Error> {
        let name = self.name();
        if self
            .store_as(cluster, &id(namespace, &name), |stored| {
                self.clone().bump(stored)
            })
            .await?
        {
            return Ok(());
        }
        let sort = short_hash(&json!(self.changes.last().map(Change::sort)).to_string());
        if self
            .store_as(
                cluster,
                &id(namespace, &format!("{name}.{sort:.8}-first")),
                |_| None,
            )
            .await?
        {
            return Ok(());
        }
        let latest = id(namespace, &format!("{name}.{sort:.8}-latest"));
        self.store_as(cluster, &latest, |stored| {
            Some(self.clone().supersede(&stored))
        })
        .await
        .map(drop)
    }

    /// False if there is one of that name, and `merge` gives nothing to put in its place.
    async fn store_as(
        &self,
        cluster: &Cluster,
        id: &ObjectId,
        merge: impl Fn(Self) -> Option<Self>,
    ) -> Result<bool, Error> {
        let make = |stored: Option<&Value>| match stored {
            Some(stored) => Some(merge(Self::read(stored))?.object(id, stored.resource_version())),
            None => Some(self.object(id, "")),
        };
        upsert(cluster, id, make).await
    }
}

/// What a stored request's name has in common with the others of its policy and trigger.
pub fn key_of(name: &str) -> &str {
    name.split_once('.').map_or(name, |(key, _)| key)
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
/// False if it makes nothing of that.
pub(super) async fn upsert(
    cluster: &Cluster,
    id: &ObjectId,
    mut make: impl FnMut(Option<&Value>) -> Option<Value>,
) -> Result<bool, Error> {
    let mut stored = None;
    let mut conflicts = 0;
    loop {
        let Some(wanted) = make(stored.as_ref()) else {
            return Ok(false);
        };
        let written = if stored.is_some() {
            cluster.replace(id, &wanted).await
        } else {
            cluster.create(&wanted).await
        };
        match written {
            Err(error)
                if (error.is_conflict() || error.is_not_found()) && conflicts < MAX_CONFLICTS =>
            {
                conflicts += 1
            }
            written => return written.map(|_| true),
        }
        stored = cluster.get(id).await?;
    }
}

/// The name of the one request for a policy and a trigger.
pub fn name_for(policy: &str, trigger: &str) -> String {
    format!("ur-{}", short_hash(&format!("{policy}\n{trigger}")))
}

pub fn id(namespace: &str, name: &str) -> ObjectId {
    ObjectId::new(&KIND.api_version(), KIND.kind, namespace, name)
}

/// An object without a Secret's values, and with managed fields only if the rules read them.
fn kept_part(object: &Value, rules: &[&Rule]) -> Value {
    let mut object = object.clone();
    if !rules.iter().any(|rule| rule.reads.managed_fields) {
        object.remove_at(&["metadata"], "managedFields");
    }
    if object.is_secret() {
        object
            .map_mut(&[])
            .retain(|key, _| !matches!(key.as_str(), "data" | "stringData"));
        object.remove_at(
            &["metadata", "annotations"],
            "kubectl.kubernetes.io/last-applied-configuration",
        );
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::policy_set;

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
        UpdateRequest::new(
            policy,
            &[&policy.rules[0]],
            (&Request::new(&written).unwrap(), &written),
            (&secret, &Before::default()),
        )
    }

    #[test]
    fn it_holds_no_secret_data() {
        let stored = update_request("DELETE", "1")
            .object(&id("lintel", "ur"), "")
            .to_string();
        assert!(
            stored.contains(r#""name":"a""#) && !stored.contains("c2VjcmV0"),
            "{stored}"
        );
    }

    #[test]
    fn a_bump_keeps_the_first_request_of_each_sort_and_the_latest() {
        let mut stored = update_request("CREATE", "1");
        for version in ["2", "3", "4", "5"] {
            let next = update_request("UPDATE", version);
            assert_eq!(next.name(), stored.name());
            stored =
                UpdateRequest::read(&next.bump(stored).unwrap().object(&id("lintel", "ur"), ""));
        }
        assert_eq!(
            stored
                .changes
                .iter()
                .map(|change| change.request.text(&["uid"]))
                .collect::<Vec<_>>(),
            ["1", "2", "5"]
        );
    }

    #[test]
    fn what_the_cluster_can_tell_is_not_taken_from_the_review() {
        let set = policy_set(
            "{name: r, match: {resources: {kinds: [Secret]}}, generate: {apiVersion: v1, kind: Secret, name: s}}",
        );
        let live =
            json!({"kind": "Pod", "metadata": {"name": "a", "namespace": "own"}, "spec": "stored"});
        let claimed = json!({"kind": "Pod", "metadata": {"name": "a", "namespace": "own"}, "spec": "made up"});
        let written =
            json!({"operation": "DELETE", "name": "b", "namespace": "other", "oldObject": claimed});
        let policy = &set.policies()[0];
        let request = Request::new(&written).unwrap();
        let work = UpdateRequest::new(
            policy,
            &[&policy.rules[0]],
            (&request, &written),
            (&live, &Before::default()),
        );
        let wanted =
            json!({"operation": "DELETE", "name": "a", "namespace": "own", "oldObject": live});
        assert_eq!(work.changes[0].request, wanted);
    }

    #[test]
    fn one_that_version_0_1_0_stored_opens_with_all_its_requests() {
        let stored = include_str!("../../tests/samples/update-request-0.1.0.json");
        let stored: Value = serde_json::from_str(stored).unwrap();
        assert_eq!(UpdateRequest::from_kyverno(&stored), None);
        let work = UpdateRequest::read(&stored);
        assert_eq!(
            (work.policy.as_str(), work.name().as_str()),
            ("note-changes", stored.name())
        );
        assert_eq!(
            work.trigger,
            ObjectId::new("v1", "ConfigMap", "default", "small")
        );

        let live = json!({"metadata": {"uid": work.trigger_uid, "resourceVersion": "99999"}});
        let old_values = work.changes.iter().map(|change| {
            let request = change
                .before
                .outcome(&change.request, &work.trigger_uid, &live)
                .unwrap();
            assert_eq!(
                (change.rules.as_slice(), &request["object"]),
                (&["note".to_owned()][..], &live)
            );
            request["oldObject"]["data"]["round"].clone()
        });
        assert_eq!(Vec::from_iter(old_values), ["0", "2"]);
    }
}
