//! The decisions about a policy's finalizer and about pruning, without I/O.

use lintel_compare::compliance::CREATED_BY;
use lintel_engine::dialect::ocm::FINALIZER;
use lintel_engine::model::ocm::Pruning;
use lintel_engine::ocm::related::Removal;
use lintel_object::{Fields, Revision};
use serde_json::{Value, json};

use crate::controllers::is_terminating;

/// Whether a policy has the finalizer that lets it prune when it is deleted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finalizer {
    Present,
    Absent,
}

impl Finalizer {
    pub fn from_policy(policy: &Value) -> Self {
        let finalizers = policy.list(&["metadata", "finalizers"]);
        if finalizers.iter().any(|finalizer| finalizer == FINALIZER) {
            Self::Present
        } else {
            Self::Absent
        }
    }

    /// Returns the merge patch for the `metadata` of `policy`. It replaces the whole list, so it
    /// has the `resourceVersion` as a precondition.
    pub fn metadata_patch(self, policy: &Value) -> Value {
        let mut finalizers = policy.list(&["metadata", "finalizers"]).to_vec();
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        if self == Self::Present {
            finalizers.push(FINALIZER.into());
        }
        json!({"resourceVersion": policy.resource_version(), "finalizers": finalizers})
    }
}

/// The state of lintel and of a policy at the start of a reconcile.
pub struct Lifecycle {
    pub is_uninstalling: bool,
    pub is_paused: bool,
    pub is_terminating: bool,
    /// Whether the policy does not compile.
    pub is_broken: bool,
    pub pruning: Pruning,
}

/// What a reconcile does with a policy.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Remove the finalizer, and prune nothing.
    RemoveFinalizer,
    /// Do nothing until the pause ends.
    Wait,
    /// Prune, and then remove the finalizer.
    Finalize,
    /// Set the finalizer, if one is given, and then evaluate.
    Evaluate(Option<Finalizer>),
}

pub fn step(lifecycle: &Lifecycle) -> Step {
    if lifecycle.is_uninstalling {
        Step::RemoveFinalizer
    } else if lifecycle.is_paused {
        Step::Wait
    } else if lifecycle.is_terminating {
        Step::Finalize
    } else if lifecycle.is_broken {
        // Its `pruneObjectBehavior` is unknown, so its finalizer stays as it is.
        Step::Evaluate(None)
    } else if lifecycle.pruning == Pruning::None {
        Step::Evaluate(Some(Finalizer::Absent))
    } else {
        Step::Evaluate(Some(Finalizer::Present))
    }
}

/// What to do about an object that is to be pruned.
#[derive(Debug, PartialEq)]
pub enum PruneAction {
    /// Delete it, with this revision as the precondition.
    Delete(Revision),
    /// It has been deleted, and waits for its finalizers.
    AlreadyTerminating,
    /// It does not exist, or another object has taken its name.
    AlreadyGone,
}

pub fn prune_action(removal: &Removal, live: Option<&Value>) -> PruneAction {
    let Some(live) = live else {
        return PruneAction::AlreadyGone;
    };
    if removal.uid.as_ref().is_some_and(|uid| uid != live.uid()) {
        PruneAction::AlreadyGone
    } else if is_terminating(live) {
        PruneAction::AlreadyTerminating
    } else {
        PruneAction::Delete(Revision::from_object(live))
    }
}

/// What follows the pruning for a policy that is being deleted.
#[derive(Debug, PartialEq)]
pub enum AfterPruning {
    /// Keep the finalizer, and write nothing.
    Retry,
    /// Keep the finalizer, and list the remaining objects in the status.
    ReportRemaining,
    /// Remove the finalizer, unless it is still unknown whether some object was created.
    Release,
}

pub fn after_pruning(must_stop: bool, remaining_objects: usize) -> AfterPruning {
    if must_stop {
        AfterPruning::Retry
    } else if remaining_objects > 0 {
        AfterPruning::ReportRemaining
    } else {
        AfterPruning::Release
    }
}

/// Returns the UID of the live object if its annotation says that the policy created it.
pub fn uid_if_created_by<'a>(policy_uid: &str, live: Option<&'a Value>) -> Option<&'a str> {
    let live = live?;
    (live.text(&["metadata", "annotations", CREATED_BY]) == policy_uid).then(|| live.uid())
}

#[cfg(test)]
mod tests {
    use lintel_object::ObjectId;

    use super::*;

    #[test]
    fn a_policy_prunes_on_deletion_unless_lintel_is_paused_or_uninstalling() {
        let normal = || Lifecycle {
            is_uninstalling: false,
            is_paused: false,
            is_terminating: false,
            is_broken: false,
            pruning: Pruning::DeleteIfCreated,
        };
        let terminating = || Lifecycle {
            is_terminating: true,
            ..normal()
        };
        let paused = || Lifecycle {
            is_paused: true,
            ..terminating()
        };
        let cases = [
            (normal(), Step::Evaluate(Some(Finalizer::Present))),
            (
                Lifecycle {
                    pruning: Pruning::None,
                    ..normal()
                },
                Step::Evaluate(Some(Finalizer::Absent)),
            ),
            (
                Lifecycle {
                    is_broken: true,
                    ..normal()
                },
                Step::Evaluate(None),
            ),
            (
                Lifecycle {
                    is_paused: true,
                    ..normal()
                },
                Step::Wait,
            ),
            (terminating(), Step::Finalize),
            (
                Lifecycle {
                    is_broken: true,
                    ..terminating()
                },
                Step::Finalize,
            ),
            (paused(), Step::Wait),
            (
                Lifecycle {
                    is_uninstalling: true,
                    ..paused()
                },
                Step::RemoveFinalizer,
            ),
        ];
        for (row, (lifecycle, expected)) in cases.into_iter().enumerate() {
            assert_eq!(step(&lifecycle), expected, "row {row}");
        }
    }

    #[test]
    fn the_finalizer_patch_keeps_other_finalizers() {
        let metadata =
            |finalizers: &[&str]| json!({"resourceVersion": "7", "finalizers": finalizers});
        let with = json!({"metadata": metadata(&["z", FINALIZER, "a"])});
        let without = json!({"metadata": metadata(&["z", "a"])});

        assert_eq!(Finalizer::from_policy(&with), Finalizer::Present);
        assert_eq!(Finalizer::from_policy(&without), Finalizer::Absent);
        assert_eq!(
            Finalizer::Absent.metadata_patch(&with),
            metadata(&["z", "a"])
        );
        assert_eq!(
            Finalizer::Present.metadata_patch(&without),
            metadata(&["z", "a", FINALIZER])
        );
    }

    #[test]
    fn only_the_recorded_object_is_deleted_and_only_once() {
        let live = json!({"metadata": {"uid": "a", "resourceVersion": "7"}});
        let terminating = json!({"metadata": {"uid": "a", "deletionTimestamp": "then"}});
        let delete = || PruneAction::Delete(Revision::from_object(&live));
        let cases = [
            // recorded UID, live object, expected
            (Some("a"), Some(&live), delete()),
            (None, Some(&live), delete()),
            (Some("b"), Some(&live), PruneAction::AlreadyGone),
            (Some("a"), None, PruneAction::AlreadyGone),
            (None, None, PruneAction::AlreadyGone),
            (
                Some("a"),
                Some(&terminating),
                PruneAction::AlreadyTerminating,
            ),
            (Some("b"), Some(&terminating), PruneAction::AlreadyGone),
        ];
        for (uid, live, expected) in cases {
            let removal = Removal {
                id: ObjectId::default(),
                uid: uid.map(str::to_owned),
            };
            assert_eq!(prune_action(&removal, live), expected, "{uid:?} {live:?}");
        }
    }

    #[test]
    fn the_finalizer_stays_until_nothing_remains() {
        assert_eq!(after_pruning(false, 0), AfterPruning::Release);
        assert_eq!(after_pruning(false, 1), AfterPruning::ReportRemaining);
        assert_eq!(after_pruning(true, 0), AfterPruning::Retry);
        assert_eq!(after_pruning(true, 1), AfterPruning::Retry);
    }

    #[test]
    fn an_object_counts_as_created_only_with_the_uid_of_the_policy() {
        let annotated = json!({"metadata": {"uid": "a", "annotations": {CREATED_BY: "policy"}}});
        let plain = json!({"metadata": {"uid": "a"}});
        assert_eq!(uid_if_created_by("policy", Some(&annotated)), Some("a"));
        assert_eq!(uid_if_created_by("other", Some(&annotated)), None);
        assert_eq!(uid_if_created_by("policy", Some(&plain)), None);
        assert_eq!(uid_if_created_by("policy", None), None);
    }
}
