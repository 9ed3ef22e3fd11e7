//! Whether a generated object must be written, how, and with what content. These functions do no
//! I/O.

use lintel_engine::model::Generation;
use lintel_object::Fields;
use serde_json::Value;

use crate::controllers::generate::labels::label;
use crate::k8s::{GENERATE_MANAGER, WriteOperation};
use crate::reports::MANAGED_BY_LABEL;

/// Tells people how many generated objects lead up to this one. It is omitted if there are none.
const DEPTH_ANNOTATION: &str = "lintel.dev/generation-depth";

const TRIGGER_NAME_LABELS: [&str; 4] = [
    "trigger-group",
    "trigger-kind",
    "trigger-namespace",
    "trigger-name",
];

/// Kubernetes' own controllers keep state in annotations with these prefixes, and would restore
/// them if they were removed.
const PRESERVED_ANNOTATION_PREFIXES: [&str; 5] = [
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "volume.kubernetes.io/",
];

/// An apply with this `resourceVersion` creates the object if it is absent, and conflicts if
/// someone has created it in the meantime.
const VERSION_OF_ABSENT_OBJECT: &str = "1";

pub fn choose_operation(generation: &Generation, live: Option<&Value>) -> WriteOperation {
    match live {
        _ if generation.uses_server_side_apply => WriteOperation::Apply(GENERATE_MANAGER),
        Some(_) => WriteOperation::Replace,
        None => WriteOperation::Create,
    }
}

/// Who owns an existing object, from the view of a GeneratingPolicy and one of its triggers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    ThisTrigger,
    /// The policy generated it for an earlier object of the trigger's name.
    Predecessor,
    Other,
}

impl Owner {
    /// Compares the labels of a live object with those that the rule would give it.
    pub fn from_labels(live: &Value, desired: &Value) -> Self {
        let is_same = |name: &&str| label(live, name) == label(desired, name);
        let (managed_by, _) = MANAGED_BY_LABEL;
        // Kyverno sets no `policy-kind`.
        let is_of_policy = live.labels().get(managed_by) == desired.labels().get(managed_by)
            && is_same(&"policy-name")
            && (label(live, "policy-kind").is_empty() || is_same(&"policy-kind"));
        if !is_of_policy {
            Self::Other
        } else if is_same(&"trigger-uid") {
            Self::ThisTrigger
        } else if TRIGGER_NAME_LABELS.iter().all(is_same) {
            Self::Predecessor
        } else {
            Self::Other
        }
    }

    /// Whether a GeneratingPolicy may overwrite the object.
    pub fn allows_update(self, generation: &Generation, has_fired: bool) -> bool {
        match self {
            Self::ThisTrigger => generation.synchronize || has_fired,
            // The object is about to be deleted, and nothing would then generate it again.
            Self::Predecessor => generation.synchronize,
            Self::Other => false,
        }
    }
}

/// How the live object compares with the desired one.
#[derive(Debug, PartialEq)]
pub enum Comparison {
    Absent,
    /// The paths of the fields that a write would change. There may be none.
    Exists(Vec<String>),
}

/// The action for one generated object.
#[derive(Debug, PartialEq)]
pub enum WriteDecision {
    UpToDate,
    Write,
    /// The object has been repaired too often recently. These fields keep being changed.
    BackOff(Vec<String>),
}

/// `has_drifted` says that someone changed the object after it was in sync. `allow_repair` asks the
/// repair backoff, which counts the repair, so it is called only if a repair is needed.
pub fn decide_write(
    comparison: Comparison,
    has_drifted: bool,
    allow_repair: impl FnOnce() -> bool,
) -> WriteDecision {
    let fields = match comparison {
        Comparison::Absent => vec!["its existence".into()],
        Comparison::Exists(fields) if fields.is_empty() => return WriteDecision::UpToDate,
        Comparison::Exists(fields) => fields,
    };
    if has_drifted && !allow_repair() {
        WriteDecision::BackOff(fields)
    } else {
        WriteDecision::Write
    }
}

pub fn set_depth_annotation(object: &mut Value, depth: u64) {
    object.remove_at(&["metadata", "annotations"], DEPTH_ANNOTATION);
    if depth > 0 {
        object
            .map_mut(&["metadata", "annotations"])
            .insert(DEPTH_ANNOTATION.into(), depth.to_string().into());
    }
}

/// Converts numbers and booleans in labels and annotations to strings, as the API server requires.
/// A variable such as `elementIndex` gives a number.
pub fn stringify_metadata(object: &mut Value) {
    for pointer in ["/metadata/labels", "/metadata/annotations"] {
        let Some(Value::Object(map)) = object.pointer_mut(pointer) else {
            continue;
        };
        for value in map.values_mut() {
            if value.is_number() || value.is_boolean() {
                *value = value.to_string().into();
            }
        }
    }
}

/// Adds the fields that `operation` needs from the live object. The `resourceVersion` makes the
/// write fail if the object has changed since it was read.
pub fn prepare_for(operation: WriteOperation, desired: &mut Value, live: Option<&Value>) {
    if operation == WriteOperation::Create {
        return;
    }
    if operation == WriteOperation::Replace
        && let Some(live) = live
    {
        preserve_controller_state(desired, live);
    }
    let version = live.map_or(VERSION_OF_ABSENT_OBJECT, Value::resource_version);
    desired
        .map_mut(&["metadata"])
        .insert("resourceVersion".into(), version.into());
}

/// A replace removes the fields that others have added. This keeps the finalizers and owners,
/// unless the rule sets them, and the annotations of Kubernetes' own controllers.
fn preserve_controller_state(desired: &mut Value, live: &Value) {
    for field in ["finalizers", "ownerReferences"] {
        let items = live.list(&["metadata", field]);
        if !items.is_empty() {
            let metadata = desired.map_mut(&["metadata"]);
            metadata.entry(field).or_insert_with(|| items.into());
        }
    }
    for (key, value) in live.entries(&["metadata", "annotations"]) {
        let mut prefixes = PRESERVED_ANNOTATION_PREFIXES.iter();
        if prefixes.any(|prefix| key.starts_with(prefix)) {
            desired
                .map_mut(&["metadata", "annotations"])
                .insert(key.clone(), value.clone());
        }
    }
}

/// Returns the part of an object that a write can change.
pub fn writable_content(object: &Value) -> Value {
    let mut content = object.clone();
    content.remove_at(&[], "status");
    content.map_mut(&["metadata"]).retain(|field, _| {
        matches!(
            field.as_str(),
            "labels" | "annotations" | "finalizers" | "ownerReferences"
        )
    });
    content
}

#[cfg(test)]
mod tests {
    use lintel_engine::model::Outputs;
    use lintel_object::yaml;
    use serde_json::json;

    use super::*;

    const APPLY: WriteOperation = WriteOperation::Apply(GENERATE_MANAGER);

    const LIVE: &str = r"
metadata:
  name: made
  resourceVersion: '7'
  finalizers: [example.com/live]
  ownerReferences:
    - name: owner
  annotations:
    deployment.kubernetes.io/revision: '2'
    example.com/added: by someone
status:
  ready: true
";

    fn generation() -> Generation {
        Generation {
            outputs: Outputs::ForEach(Vec::new()),
            synchronize: false,
            generate_existing: false,
            uses_server_side_apply: false,
            on_rule_delete: lintel_engine::model::OnRuleDelete::Orphan,
            follows_deletion: true,
            target: String::new(),
        }
    }

    #[test]
    fn the_operation_depends_on_the_rule_and_on_whether_the_object_exists() {
        let live = Some(&Value::Null);
        // `useServerSideApply`, the live object, and the operation.
        let cases = [
            (false, None, WriteOperation::Create),
            (false, live, WriteOperation::Replace),
            (true, None, APPLY),
            (true, live, APPLY),
        ];
        for (uses_server_side_apply, live, expected) in cases {
            let generation = Generation {
                uses_server_side_apply,
                ..generation()
            };
            assert!(
                choose_operation(&generation, live) == expected,
                "{generation:?} {live:?}"
            );
        }
    }

    #[test]
    fn labels_tell_whose_an_object_is() {
        let desired = json!({"metadata": {"labels": {
            "app.kubernetes.io/managed-by": "kyverno",
            "generate.kyverno.io/policy-kind": "GeneratingPolicy",
            "generate.kyverno.io/policy-name": "defaults",
            "generate.kyverno.io/trigger-name": "shop",
            "generate.kyverno.io/trigger-uid": "1",
        }}});
        let owner_with = |changes: &[(&str, &str)]| {
            let mut live = desired.clone();
            for (name, value) in changes {
                live["metadata"]["labels"][format!("generate.kyverno.io/{name}")] = json!(value);
            }
            Owner::from_labels(&live, &desired)
        };

        assert_eq!(owner_with(&[]), Owner::ThisTrigger);
        assert_eq!(owner_with(&[("policy-kind", "")]), Owner::ThisTrigger);
        assert_eq!(owner_with(&[("trigger-uid", "0")]), Owner::Predecessor);
        assert_eq!(
            owner_with(&[("trigger-uid", "0"), ("trigger-name", "bank")]),
            Owner::Other
        );
        assert_eq!(owner_with(&[("policy-name", "other")]), Owner::Other);
        assert_eq!(
            owner_with(&[("policy-kind", "NamespacedGeneratingPolicy")]),
            Owner::Other
        );
        assert_eq!(Owner::from_labels(&json!({}), &desired), Owner::Other);
    }

    #[test]
    fn without_synchronize_only_a_trigger_that_fires_updates_its_object() {
        // The owner, `synchronize`, whether the trigger has fired, and whether it is updated.
        let cases = [
            (Owner::ThisTrigger, false, true, true),
            (Owner::ThisTrigger, false, false, false),
            (Owner::ThisTrigger, true, false, true),
            (Owner::Predecessor, false, true, false),
            (Owner::Predecessor, true, false, true),
            (Owner::Other, true, true, false),
        ];
        for (owner, synchronize, has_fired, expected) in cases {
            let generation = Generation {
                synchronize,
                ..generation()
            };
            let allowed = owner.allows_update(&generation, has_fired);
            assert_eq!(allowed, expected, "{owner:?} {synchronize} {has_fired}");
        }
    }

    #[test]
    fn a_write_is_made_if_something_differs_and_the_backoff_allows_it() {
        let same = || Comparison::Exists(Vec::new());
        let differs = || Comparison::Exists(vec!["/data".into()]);
        let back_off = |field: &str| WriteDecision::BackOff(vec![field.into()]);
        // The comparison, drift, the backoff's answer if it may be asked, and the decision.
        let cases = [
            (same(), false, None, WriteDecision::UpToDate),
            (same(), true, None, WriteDecision::UpToDate),
            (differs(), false, None, WriteDecision::Write),
            (differs(), true, Some(true), WriteDecision::Write),
            (differs(), true, Some(false), back_off("/data")),
            (Comparison::Absent, false, None, WriteDecision::Write),
            (Comparison::Absent, true, Some(true), WriteDecision::Write),
            (
                Comparison::Absent,
                true,
                Some(false),
                back_off("its existence"),
            ),
        ];
        for (comparison, has_drifted, is_allowed, expected) in cases {
            let allow_repair = || is_allowed.expect("the backoff must not be asked");
            assert_eq!(
                decide_write(comparison, has_drifted, allow_repair),
                expected
            );
        }
    }

    #[test]
    fn only_a_replace_copies_controller_state_and_only_a_create_has_no_version() {
        let live = yaml::parse(LIVE).unwrap();
        let finalizers = json!(["example.com/desired"]);
        let replaced = json!({
            "finalizers": finalizers,
            "resourceVersion": "7",
            "ownerReferences": [{"name": "owner"}],
            "annotations": {"deployment.kubernetes.io/revision": "2"},
        });
        let cases = [
            (
                WriteOperation::Create,
                None,
                json!({"finalizers": finalizers}),
            ),
            (
                APPLY,
                None,
                json!({"finalizers": finalizers, "resourceVersion": "1"}),
            ),
            (
                APPLY,
                Some(&live),
                json!({"finalizers": finalizers, "resourceVersion": "7"}),
            ),
            (WriteOperation::Replace, Some(&live), replaced),
        ];
        for (operation, live, expected) in cases {
            let mut desired = json!({"metadata": {"finalizers": finalizers}});
            prepare_for(operation, &mut desired, live);
            assert_eq!(desired["metadata"], expected);
        }
    }

    #[test]
    fn the_status_and_server_side_metadata_are_not_compared() {
        let live = yaml::parse(LIVE).unwrap();
        let mut changed = live.clone();
        changed["status"]["ready"] = false.into();
        changed["metadata"]["resourceVersion"] = "8".into();
        assert_eq!(writable_content(&changed), writable_content(&live));

        changed["metadata"]["labels"] = json!({"team": "a"});
        assert_ne!(writable_content(&changed), writable_content(&live));
    }

    #[test]
    fn labels_become_strings_and_depth_zero_has_no_annotation() {
        let mut object = json!({"metadata": {"labels": {"index": 0, "flag": true}}});
        stringify_metadata(&mut object);
        assert_eq!(*object.labels(), json!({"index": "0", "flag": "true"}));

        set_depth_annotation(&mut object, 2);
        assert_eq!(object["metadata"]["annotations"][DEPTH_ANNOTATION], "2");
        set_depth_annotation(&mut object, 0);
        assert_eq!(object["metadata"]["annotations"], json!({}));
    }
}
