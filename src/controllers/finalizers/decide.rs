//! The decisions of the finalizer controller, without I/O.

use lintel_engine::dialect::finalizer::FinalizerPolicy;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use crate::k8s::watch::metadata::WatchEvent;

/// How many finalizers are removed from an object in one patch, as each costs a request. The patch
/// causes a watch event, and the remaining finalizers are handled then.
const MAX_ORPHANED_PER_PATCH: usize = 100;

/// The work that a watch event causes for one policy.
#[derive(Debug, PartialEq)]
pub struct Reaction {
    pub needs_reconcile: bool,
    /// Whether all objects must be checked again.
    pub needs_sweep: bool,
    /// Whether the event's object must be checked again.
    pub rechecks_object: bool,
}

/// Under `enforce`, only two events matter: an owner is deleted, or an object has something to
/// remove or to mark. Under `inform`, the status also changes when an owner is recreated, or when
/// an object is fixed or deleted.
pub fn react(policy: &FinalizerPolicy, stored: &Value, event: &WatchEvent) -> Reaction {
    let object = &event.object;
    let kind = ObjectId::collection(object.api_version(), object.kind(), "");
    let informs = !policy.enforces();

    let owner_matters = kind == policy.owner() && (informs || event.is_deleted);
    let object_matters =
        kind == policy.resource() && (informs || (!event.is_deleted && policy.concerns(object)));
    let reports_orphans = !stored.list(&["status", "wouldRemove"]).is_empty();
    Reaction {
        needs_reconcile: owner_matters || object_matters,
        needs_sweep: owner_matters && (event.is_deleted || reports_orphans),
        rechecks_object: object_matters,
    }
}

/// An object's finalizers, divided in two. Both lists keep the object's order.
#[derive(Default)]
pub struct Finalizers {
    /// The finalizers whose owners do not exist.
    pub orphaned: Vec<String>,
    pub kept: Vec<String>,
}

impl Finalizers {
    /// Whether no more can be removed in one patch. `kept` may then include orphaned finalizers.
    pub fn is_at_limit(&self) -> bool {
        self.orphaned.len() >= MAX_ORPHANED_PER_PATCH
    }
}

/// What is known about an object after its owners were looked up.
pub struct Observation<'a> {
    pub resource_version: &'a str,
    pub finalizers: &'a Finalizers,
    /// Whether the owners' CRD was deleted and created again while they were looked up.
    pub is_owner_crd_replaced: bool,
    /// Whether lintel is paused, or the policy was edited or deleted.
    pub must_stop: bool,
}

/// What to do with an object.
#[derive(Debug, PartialEq)]
pub enum ObjectAction {
    /// Merge this into its `metadata`.
    PatchMetadata(Value),
    /// Write nothing, and report any orphaned finalizers.
    Leave,
    /// Write nothing, and report an error, because the missing owners prove nothing.
    OwnerCrdReplaced,
    /// Write nothing, and abandon the step.
    Stop,
}

pub fn object_action(policy: &FinalizerPolicy, observed: &Observation) -> ObjectAction {
    let finalizers = observed.finalizers;
    if observed.is_owner_crd_replaced {
        return ObjectAction::OwnerCrdReplaced;
    }
    let has_change = !finalizers.orphaned.is_empty() || policy.mark_annotation.is_some();
    if !policy.enforces() || !has_change {
        return ObjectAction::Leave;
    }
    if observed.must_stop {
        return ObjectAction::Stop;
    }

    // The patch replaces the whole list. The `resourceVersion` makes it fail if another writer has
    // added a finalizer meanwhile.
    let mut metadata = json!({
        "resourceVersion": observed.resource_version,
        "finalizers": finalizers.kept,
    });
    // A marked object is never visited again, so the mark waits for the last orphaned finalizer.
    if let Some(annotation) = &policy.mark_annotation
        && !finalizers.is_at_limit()
    {
        metadata
            .map_mut(&["annotations"])
            .insert(annotation.clone(), "true".into());
    }
    ObjectAction::PatchMetadata(metadata)
}

#[cfg(test)]
mod tests {
    use lintel_object::{json, yaml};

    use super::*;

    const POLICY: &str = r"
apiVersion: lintel.dev/v1alpha1
kind: FinalizerPolicy
metadata:
  name: p
spec:
  resource:
    apiVersion: v1
    kind: ConfigMap
  finalizerPrefix: example.com/
  owner:
    apiVersion: v1
    kind: Node
";
    const INFORM: &str = "remediationAction: inform";
    const ENFORCE: &str = "remediationAction: enforce";
    const INFORM_AND_MARK: &str = "markAnnotation: swept";
    const ENFORCE_AND_MARK: &str = "remediationAction: enforce\nmarkAnnotation: swept";

    fn policy(extra_spec: &str) -> FinalizerPolicy {
        let mut document = yaml::parse(POLICY).unwrap();
        json::overlay(&mut document["spec"], &yaml::parse(extra_spec).unwrap());
        FinalizerPolicy::compile(&document).unwrap()
    }

    /// Decides for an object with two other finalizers, after `change` has edited the observation.
    fn action(spec: &str, orphaned: usize, change: impl Fn(&mut Observation)) -> ObjectAction {
        let finalizers = Finalizers {
            orphaned: vec!["example.com/gone".into(); orphaned],
            kept: vec!["z".into(), "a".into()],
        };
        let mut observation = Observation {
            resource_version: "7",
            finalizers: &finalizers,
            is_owner_crd_replaced: false,
            must_stop: false,
        };
        change(&mut observation);
        object_action(&policy(spec), &observation)
    }

    #[test]
    fn only_enforce_patches_and_the_mark_waits_for_the_last_finalizer() {
        use ObjectAction::{Leave, PatchMetadata};
        let unmarked = json!({"resourceVersion": "7", "finalizers": ["z", "a"]});
        let mut marked = unmarked.clone();
        marked["annotations"] = json!({"swept": "true"});
        let cases = [
            // spec, orphaned finalizers, expected
            (INFORM, 0, Leave),
            (INFORM, 1, Leave),
            (INFORM_AND_MARK, 1, Leave),
            (ENFORCE, 0, Leave),
            (ENFORCE, 1, PatchMetadata(unmarked.clone())),
            (ENFORCE_AND_MARK, 0, PatchMetadata(marked.clone())),
            (ENFORCE_AND_MARK, 99, PatchMetadata(marked)),
            (ENFORCE_AND_MARK, 100, PatchMetadata(unmarked)),
        ];
        for (spec, orphaned, expected) in cases {
            assert_eq!(
                action(spec, orphaned, |_| {}),
                expected,
                "{spec}, {orphaned}"
            );
        }
    }

    #[test]
    fn a_pause_or_an_edit_stops_any_patch() {
        let stopped = |spec, orphaned| action(spec, orphaned, |seen| seen.must_stop = true);
        assert_eq!(stopped(ENFORCE, 1), ObjectAction::Stop);
        assert_eq!(stopped(ENFORCE_AND_MARK, 0), ObjectAction::Stop);
        assert_eq!(stopped(ENFORCE, 0), ObjectAction::Leave);
        assert_eq!(stopped(INFORM, 1), ObjectAction::Leave);
    }

    #[test]
    fn owners_that_vanished_with_their_crd_are_neither_acted_on_nor_reported() {
        for spec in [INFORM, ENFORCE, ENFORCE_AND_MARK] {
            let actual = action(spec, 1, |seen| seen.is_owner_crd_replaced = true);
            assert_eq!(actual, ObjectAction::OwnerCrdReplaced);
        }
    }

    #[test]
    fn events_cause_only_the_work_that_can_change_the_outcome() {
        let changed = |kind, finalizer| WatchEvent {
            object: json!({
                "apiVersion": "v1",
                "kind": kind,
                "metadata": {"finalizers": [finalizer]},
            }),
            is_deleted: false,
            is_initial: false,
        };
        let deleted = |kind, finalizer| WatchEvent {
            is_deleted: true,
            ..changed(kind, finalizer)
        };
        let clean = json!({});
        let with_orphans = json!({"status": {"wouldRemove": [{}]}});

        let nothing = Reaction {
            needs_reconcile: false,
            needs_sweep: false,
            rechecks_object: false,
        };
        let reconcile = Reaction {
            needs_reconcile: true,
            ..nothing
        };
        let sweep = Reaction {
            needs_sweep: true,
            ..reconcile
        };
        let recheck = Reaction {
            rechecks_object: true,
            ..reconcile
        };
        let cases = [
            (ENFORCE, &clean, deleted("Node", ""), &sweep),
            (ENFORCE, &with_orphans, changed("Node", ""), &nothing),
            (
                ENFORCE,
                &clean,
                changed("ConfigMap", "example.com/n"),
                &recheck,
            ),
            (
                ENFORCE,
                &clean,
                changed("ConfigMap", "other.com/n"),
                &nothing,
            ),
            (
                ENFORCE,
                &clean,
                deleted("ConfigMap", "example.com/n"),
                &nothing,
            ),
            (INFORM, &clean, deleted("Node", ""), &sweep),
            (INFORM, &clean, changed("Node", ""), &reconcile),
            (INFORM, &with_orphans, changed("Node", ""), &sweep),
            (
                INFORM,
                &clean,
                changed("ConfigMap", "other.com/n"),
                &recheck,
            ),
            (
                INFORM,
                &clean,
                deleted("ConfigMap", "example.com/n"),
                &recheck,
            ),
            (
                INFORM,
                &with_orphans,
                deleted("Secret", "example.com/n"),
                &nothing,
            ),
        ];
        for (row, (spec, stored, event, expected)) in cases.into_iter().enumerate() {
            assert_eq!(&react(&policy(spec), stored, &event), expected, "row {row}");
        }
    }
}
