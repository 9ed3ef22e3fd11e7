//! The stored form of an UpdateRequest. Other lintel versions read it, so it must not change.
//!
//! The `spec` is Kyverno's and holds the latest change. Everything else that lintel needs is in
//! annotations. Writing uses serde structs. Reading is lenient: a field that is missing or has the
//! wrong type counts as empty, so that a malformed UpdateRequest is still processed and deleted.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use lintel_engine::model::{PolicyId, PolicyKind, Scope};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::confirmation::StateBefore;
use super::policy_ref::cel_api_version;
use super::{Change, PolicyRef, UpdateRequest, non_empty, strip_for_storage};

/// The changes that came before the one in the `spec`, as JSON.
const EARLIER_ANNOTATION: &str = "lintel.dev/earlier-requests";
/// The state that the change in the `spec` started from, as JSON.
const BEFORE_ANNOTATION: &str = "lintel.dev/state-before";
/// The policy's storage key, for watches that see only metadata.
pub(super) const POLICY_ANNOTATION: &str = "lintel.dev/policy";
/// The trigger's namespace, for watches that see only metadata.
pub(super) const TRIGGER_NAMESPACE_ANNOTATION: &str = "lintel.dev/trigger-namespace";
/// Marks a catch-up, and holds the time from which changed triggers must be listed.
const SINCE_ANNOTATION: &str = "lintel.dev/triggers-since";

const GENERATE_POLICY_LABEL: &str = "generate.kyverno.io/policy-name";
const MUTATE_POLICY_LABEL: &str = "mutate.updaterequest.kyverno.io/policy-name";

/// The path of the AdmissionRequest within the `spec`.
const ADMISSION_REQUEST_PATH: &[&str] = &["context", "admissionRequestInfo", "admissionRequest"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifest<'a> {
    api_version: &'a str,
    kind: &'a str,
    metadata: ObjectMeta,
    spec: Spec<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spec<'a> {
    request_type: RequestType,
    /// `name` or `namespace/name`.
    policy: &'a str,
    /// The first of the rules in `rule_context`.
    rule: Option<&'a str>,
    rule_context: Vec<RuleContext<'a>>,
    resource: Trigger<'a>,
    delete_downstream: bool,
    context: RequestContext<'a>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum RequestType {
    Generate,
    Mutate,
    CelGenerate,
    CelMutate,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RuleContext<'a> {
    rule: &'a str,
    trigger: Trigger<'a>,
    delete_downstream: bool,
}

#[derive(Clone, Copy, Serialize)]
struct Trigger<'a> {
    #[serde(flatten)]
    id: &'a ObjectId,
    uid: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RequestContext<'a> {
    user_info: Requester<'a>,
    admission_request_info: AdmissionRequestInfo<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Requester<'a> {
    user_info: &'a Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionRequestInfo<'a> {
    operation: &'a Value,
    admission_request: &'a Value,
}

/// The `status` of an UpdateRequest, as a merge patch.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "state", rename_all_fields = "camelCase")]
pub enum Status<'a> {
    Completed {
        /// Serializes as null, which removes the message of an earlier failure.
        message: (),
        generated_resources: &'a [&'a ObjectId],
    },
    Skip {
        message: &'static str,
    },
    Failed {
        message: String,
        retry_count: u64,
        generated_resources: &'a [&'a ObjectId],
    },
}

impl RequestType {
    fn from_spec(spec: &Value) -> Option<Self> {
        Self::deserialize(&json!(spec.text(&["requestType"]))).ok()
    }
}

impl<'a> RequestContext<'a> {
    fn new(admission_request: &'a Value) -> Self {
        Self {
            user_info: Requester {
                user_info: admission_request.at(&["userInfo"]),
            },
            admission_request_info: AdmissionRequestInfo {
                operation: admission_request.at(&["operation"]),
                admission_request,
            },
        }
    }
}

impl UpdateRequest {
    /// Returns the object to store. `resource_version` is that of the object that it replaces.
    pub(super) fn to_object(&self, id: &ObjectId, resource_version: Option<&str>) -> Value {
        let policy = self.policy.object_id();
        let qualified_name = format!("{}/{}", policy.namespace, policy.name);
        let is_cel = policy.api_version == cel_api_version();
        let request_type = match (self.has_generate_rule, is_cel) {
            (true, false) => RequestType::Generate,
            (true, true) => RequestType::CelGenerate,
            (false, false) => RequestType::Mutate,
            (false, true) => RequestType::CelMutate,
        };
        let trigger = Trigger {
            id: &self.trigger,
            uid: self.trigger_uid.as_deref().unwrap_or_default(),
        };
        let rules = &self.latest.rules;
        let rule_context = rules.iter().map(|rule| RuleContext {
            rule,
            trigger,
            delete_downstream: false,
        });

        json!(Manifest {
            api_version: &id.api_version,
            kind: &id.kind,
            metadata: ObjectMeta {
                name: Some(id.name.clone()),
                namespace: Some(id.namespace.clone()),
                resource_version: Some(resource_version.unwrap_or_default().into()),
                labels: Some(self.labels(&policy.name)),
                annotations: Some(self.annotations()),
                ..ObjectMeta::default()
            },
            spec: Spec {
                request_type,
                policy: qualified_name.trim_start_matches('/'),
                rule: rules.first().map(String::as_str),
                rule_context: rule_context.collect(),
                resource: trigger,
                delete_downstream: false,
                context: RequestContext::new(&self.latest.request),
            },
        })
    }

    fn labels(&self, policy_name: &str) -> BTreeMap<String, String> {
        let label = if self.has_generate_rule {
            GENERATE_POLICY_LABEL
        } else {
            MUTATE_POLICY_LABEL
        };
        // A label value has at most 63 characters, and must end with a letter or a digit.
        let truncated = format!("{policy_name:.63}");
        BTreeMap::from([(label.into(), truncated.trim_end_matches(['-', '.']).into())])
    }

    fn annotations(&self) -> BTreeMap<String, String> {
        let namespace = self.trigger.namespace.clone();
        let before = json!(self.latest.before).to_string();
        let mut annotations = BTreeMap::from([
            (POLICY_ANNOTATION.into(), self.policy.storage_key().into()),
            (TRIGGER_NAMESPACE_ANNOTATION.into(), namespace),
            (BEFORE_ANNOTATION.into(), before),
        ]);
        if !self.earlier.is_empty() {
            annotations.insert(EARLIER_ANNOTATION.into(), json!(self.earlier).to_string());
        }
        annotations
    }

    /// Reads an UpdateRequest that lintel stored.
    pub fn from_object(object: &Value) -> Self {
        let spec = object.at(&["spec"]);
        let trigger = match spec.list(&["ruleContext"]).first() {
            Some(context) => context.at(&["trigger"]),
            None => spec.at(&["resource"]),
        };
        let rules = rule_contexts(spec)
            .iter()
            .map(|context| context.text(&["rule"]).to_owned())
            .collect();
        let before = serde_json::from_str(annotation(object, BEFORE_ANNOTATION));
        let earlier = serde_json::from_str(annotation(object, EARLIER_ANNOTATION));

        Self {
            policy: policy_in_spec(spec),
            has_generate_rule: is_for_generate_rule(spec),
            trigger: ObjectId::deserialize(trigger).unwrap_or_default(),
            trigger_uid: non_empty(trigger.text(&["uid"])),
            earlier: earlier.unwrap_or_default(),
            latest: Change {
                rules,
                request: spec.at(ADMISSION_REQUEST_PATH).clone(),
                before: before.unwrap_or_default(),
            },
        }
    }

    /// Converts an UpdateRequest that Kyverno stored, which may have many triggers, into one for
    /// each trigger. Returns `None` if lintel stored the object.
    ///
    /// Entries with `deleteDownstream` are left out, because the synchronizer finds those
    /// downstream resources through its own watches.
    pub fn from_kyverno(object: &Value) -> Option<Vec<Self>> {
        let mut annotations = object.entries(&["metadata", "annotations"]);
        if annotations.any(|(key, _)| key.starts_with("lintel.dev/")) {
            return None;
        }
        if matches!(object.text(&["status", "state"]), "Completed" | "Skip") {
            return Some(Vec::new());
        }
        let requests = rule_contexts(object.at(&["spec"]))
            .iter()
            .filter(|context| context.at(&["deleteDownstream"]) != true)
            .map(|context| Self::from_kyverno_rule_context(object, context))
            .collect();
        Some(requests)
    }

    fn from_kyverno_rule_context(object: &Value, context: &Value) -> Self {
        let spec = object.at(&["spec"]);
        let raw_trigger = context.get("trigger").unwrap_or(context.at(&["resource"]));
        let trigger = ObjectId::deserialize(raw_trigger).unwrap_or_default();
        // Policies in CEL have no named rules. These are the names that lintel gives them.
        let rule = match RequestType::from_spec(spec) {
            Some(RequestType::CelGenerate) => "generate",
            Some(RequestType::CelMutate) => "mutate-existing",
            _ => context.text(&["rule"]),
        };
        Self {
            policy: policy_in_spec(spec),
            has_generate_rule: is_for_generate_rule(spec),
            trigger_uid: non_empty(raw_trigger.text(&["uid"])),
            earlier: Vec::new(),
            latest: Change {
                rules: vec![rule.into()],
                request: kyverno_admission_request(object, &trigger),
                before: StateBefore::default(),
            },
            trigger,
        }
    }
}

/// Returns the AdmissionRequest in Kyverno's UpdateRequest if it is for the trigger's kind or for a
/// subresource. Otherwise it returns a synthetic CREATE of the trigger.
fn kyverno_admission_request(object: &Value, trigger: &ObjectId) -> Value {
    let gvk = Gvk::new(&trigger.api_version, &trigger.kind);
    let admitted = object.at(&["spec"]).at(ADMISSION_REQUEST_PATH);
    let is_for_subresource = !admitted.text(&["subResource"]).is_empty();
    if admitted.text(&["kind", "kind"]) == gvk.kind || is_for_subresource {
        let mut request = admitted.clone();
        for field in request.map_mut(&[]).values_mut() {
            if field.get("metadata").is_some() {
                *field = strip_for_storage(field, &[]);
            }
        }
        return request;
    }
    json!({
        "uid": object.uid(),
        "operation": "CREATE",
        "kind": {"group": gvk.group, "version": gvk.version, "kind": gvk.kind},
        "resource": {"group": gvk.group, "version": gvk.version, "resource": ""},
        "name": trigger.name,
        "namespace": trigger.namespace,
        "userInfo": {},
    })
}

/// Returns the entries of `ruleContext`. Without any, the `spec` itself names the rule and trigger.
fn rule_contexts(spec: &Value) -> &[Value] {
    match spec.list(&["ruleContext"]) {
        [] => std::slice::from_ref(spec),
        contexts => contexts,
    }
}

fn is_for_generate_rule(spec: &Value) -> bool {
    spec.text(&["requestType"]).ends_with("generate")
}

fn policy_in_spec(spec: &Value) -> PolicyRef {
    let name = spec.text(&["policy"]);
    let kind = match RequestType::from_spec(spec) {
        Some(RequestType::CelGenerate) => PolicyKind::Generating(Scope::Cluster),
        Some(RequestType::CelMutate) => PolicyKind::Mutating(Scope::Cluster),
        // A classic policy's name is its storage key. A catch-up holds the key of any kind here.
        _ => return PolicyRef::from_storage_key(name),
    };
    PolicyRef::Known(PolicyId::from_qualified_name(kind, name))
}

pub(super) fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    object.text(&["metadata", "annotations", key])
}

/// Returns the policy of a stored UpdateRequest, from its metadata alone.
pub fn annotated_policy(object: &Value) -> PolicyRef {
    PolicyRef::from_storage_key(annotation(object, POLICY_ANNOTATION))
}

/// If a stored UpdateRequest is a catch-up, returns the time from which it covers changes.
pub fn catch_up_since(object: &Value) -> Option<Timestamp> {
    annotation(object, SINCE_ANNOTATION).parse().ok()
}

/// Returns the fields that make an UpdateRequest a catch-up for `policy`.
///
/// The `spec` includes the current time, so every write raises the object's generation. That tells
/// the leader that a replica relies on the catch-up again.
pub(super) fn catch_up_fields(policy: &PolicyRef, since: Timestamp) -> Value {
    json!({
        "metadata": {"annotations": {SINCE_ANNOTATION: since.to_string()}},
        "spec": {
            "requestType": RequestType::Generate,
            "policy": policy.storage_key(),
            "rule": "*",
            "deleteDownstream": false,
            "context": {},
            "resource": {"name": format!("(all until {})", Timestamp::now())},
        },
    })
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml;

    use super::*;

    fn stored_by_version_0_1_0() -> Value {
        let text = include_str!("../../tests/samples/update-request-0.1.0.json");
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn an_update_request_from_version_0_1_0_is_read_with_all_its_changes() {
        let stored = stored_by_version_0_1_0();
        assert_eq!(UpdateRequest::from_kyverno(&stored), None);

        let request = UpdateRequest::from_object(&stored);
        assert_eq!(request.policy.storage_key(), "note-changes");
        assert_eq!(request.key().as_str(), stored.name());
        let trigger = ObjectId::new("v1", "ConfigMap", "default", "small");
        assert_eq!(request.trigger, trigger);

        let uid = request.trigger_uid.as_deref();
        let live = json!({"metadata": {"uid": uid, "resourceVersion": "99999"}});
        let mut old_values = Vec::new();
        for change in request.changes() {
            let before = &change.before;
            let confirmed = before.confirm_effect(&change.request, uid, &live).unwrap();
            assert_eq!(change.rules, ["note"]);
            assert_eq!(confirmed["object"], live);
            old_values.push(confirmed["oldObject"]["data"]["round"].clone());
        }
        assert_eq!(old_values, ["0", "2"]);
    }

    #[test]
    fn the_spec_and_labels_are_written_as_version_0_1_0_wrote_them() {
        let stored = stored_by_version_0_1_0();
        let id = ObjectId::from_object(&stored);
        let written = UpdateRequest::from_object(&stored).to_object(&id, Some("7"));

        assert_eq!(ObjectId::from_object(&written), id);
        assert_eq!(written.resource_version(), "7");
        assert_eq!(written["spec"], stored["spec"]);
        assert_eq!(written.labels(), stored.labels());
    }

    #[test]
    fn the_annotations_keep_their_stored_form() {
        let before = r#"{"fields":[[["spec"],"hash"]],"uid":"u","wasTerminating":true}"#;
        let earlier = r#"[{"before":BEFORE,"request":{"uid":"1"},"rules":["r"]}]"#;
        let annotations = json!({
            "lintel.dev/earlier-requests": earlier.replace("BEFORE", before),
            "lintel.dev/policy": "p",
            "lintel.dev/state-before": before,
            "lintel.dev/trigger-namespace": "shop",
        });
        let stored = json!({
            "metadata": {"annotations": annotations},
            "spec": {"policy": "p", "resource": {"namespace": "shop"}},
        });
        let written = UpdateRequest::from_object(&stored).to_object(&ObjectId::default(), None);
        assert_eq!(written["metadata"]["annotations"], annotations);
    }

    #[test]
    fn the_request_type_and_the_name_give_the_policy() {
        let cases = [
            ("generate", "p", "p"),
            ("mutate", "shop/p", "shop/p"),
            ("cel-generate", "p", "GeneratingPolicy:p"),
            ("cel-mutate", "shop/p", "shop/NamespacedMutatingPolicy:p"),
        ];
        for (request_type, name, key) in cases {
            let stored = json!({"spec": {"requestType": request_type, "policy": name}});
            let request = UpdateRequest::from_object(&stored);
            assert_eq!(request.policy.storage_key(), key);

            let written = request.to_object(&ObjectId::default(), None);
            assert_eq!(written["spec"]["requestType"], request_type);
            assert_eq!(written["spec"]["policy"], name);
        }
    }

    #[test]
    fn a_catch_up_keeps_the_key_of_an_unknown_policy() {
        let policy = PolicyRef::from_storage_key("shop/FuturePolicy:p");
        let stored = catch_up_fields(&policy, Timestamp::UNIX_EPOCH);
        assert_eq!(UpdateRequest::from_object(&stored).policy, policy);
        assert_eq!(catch_up_since(&stored), Some(Timestamp::UNIX_EPOCH));
    }

    #[test]
    fn an_update_request_from_kyverno_is_split_by_trigger() {
        let mut stored = yaml::parse(
            r"
spec:
  requestType: generate
  policy: p
  ruleContext:
    - rule: first
      trigger: {apiVersion: v1, kind: Namespace, name: a, uid: uid-a}
    - rule: second
      trigger: {apiVersion: v1, kind: Namespace, name: b}
    - rule: third
      trigger: {apiVersion: v1, kind: Namespace, name: c}
      deleteDownstream: true
",
        )
        .unwrap();
        let parts = UpdateRequest::from_kyverno(&stored).unwrap();
        assert_eq!(parts.len(), 2);
        assert_eq!(parts[0].trigger_uid.as_deref(), Some("uid-a"));
        assert_eq!(parts[1].trigger_uid, None);
        assert_eq!(parts[1].latest.rules, ["second"]);
        assert_eq!(parts[1].latest.request["name"], "b");

        stored["status"] = json!({"state": "Completed"});
        assert_eq!(UpdateRequest::from_kyverno(&stored), Some(Vec::new()));
    }

    #[test]
    fn a_completed_status_removes_the_message() {
        let status = Status::Completed {
            message: (),
            generated_resources: &[],
        };
        let expected = json!({"state": "Completed", "message": null, "generatedResources": []});
        assert_eq!(json!(status), expected);
    }
}
