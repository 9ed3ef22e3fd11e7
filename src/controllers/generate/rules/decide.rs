//! What happens to a rule's downstream resources when the rule is deleted or its target changes.
//! These functions do no I/O.

use lintel_engine::model::Generation;
use lintel_object::Fields;
use serde_json::Value;

use crate::controllers::generate::labels::Lineage;
use crate::controllers::generate::ledger::{PolicyCrd, RuleId, RuleRecord};
use crate::k8s;
use crate::policies::PolicySource;
use crate::update_requests::confirmation::is_terminating;

/// How often a write to one object is retried after a conflict.
const MAX_CONFLICTS: usize = 5;

/// The state of a rule among the loaded policies.
#[derive(Clone, Copy)]
pub struct LoadedRule<'a> {
    /// `None` if the policy or the rule is not loaded, or if the rule is not a generate rule.
    pub generation: Option<&'a Generation>,
    /// Whether the policy is stored but does not compile.
    pub is_policy_broken: bool,
}

/// The next step for a rule and its record in the ledger.
#[derive(Debug, PartialEq)]
pub enum RuleAction {
    None,
    UpdateRecord,
    /// The target has changed. Release the downstream resources, and then remove the record.
    Release(RuleRecord),
    /// The rule is not loaded. If someone deleted it, delete the downstream resources. In either
    /// case, remove the record.
    DeleteIfRuleWasDeleted(RuleRecord),
    /// The rule is not loaded, and its downstream resources stay as they are.
    RemoveRecord,
}

pub fn next_action(rule: LoadedRule, record: Option<RuleRecord>) -> RuleAction {
    match (rule.generation, record) {
        (None, None) => RuleAction::None,
        (Some(_), None) => RuleAction::UpdateRecord,
        (Some(generation), Some(record)) if record.has_target_of(generation) => {
            RuleAction::UpdateRecord
        }
        // A policy that does not compile may still have the rule, with the same target.
        _ if rule.is_policy_broken => RuleAction::None,
        (Some(_), Some(record)) => RuleAction::Release(record),
        (None, Some(record)) if record.deletes_downstream => {
            RuleAction::DeleteIfRuleWasDeleted(record)
        }
        (None, Some(_)) => RuleAction::RemoveRecord,
    }
}

/// Whether someone deleted a rule that is not loaded, as far as its record shows.
#[derive(Debug, PartialEq)]
pub enum Deletion {
    Proven,
    /// The rule came from the other source of policies, where it may still exist.
    Unprovable,
    /// The stored policy and its CRD decide. See [`is_still_stored`] and [`is_same_crd`].
    NeedsLiveRead,
}

pub fn deletion_from_record(source: PolicySource, recorded: &PolicyCrd) -> Deletion {
    match (source, recorded) {
        (PolicySource::Files, PolicyCrd::FromFile) => Deletion::Proven,
        (PolicySource::Files, _) | (PolicySource::Cluster, PolicyCrd::FromFile) => {
            Deletion::Unprovable
        }
        (PolicySource::Cluster, _) => Deletion::NeedsLiveRead,
    }
}

/// Whether the stored policy has the rule, which means that lintel has not loaded it yet.
pub fn is_still_stored(rule: &RuleId, stored_policy: Option<&Value>) -> bool {
    let Some(policy) = stored_policy else {
        return false;
    };
    // A GeneratingPolicy always has its one rule.
    rule.policy.is_generating_policy()
        || policy
            .list(&["spec", "rules"])
            .iter()
            .any(|stored| stored.text(&["name"]) == rule.name && stored.get("generate").is_some())
}

/// Whether the policy's CRD is the one that was recorded. If it is not, the policy disappeared with
/// its CRD, and that must not delete its downstream resources.
pub fn is_same_crd(recorded: &PolicyCrd, current: &PolicyCrd) -> bool {
    current == recorded && *current != PolicyCrd::Gone
}

/// The treatment of a rule's downstream resources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cleanup {
    /// Delete the resources that were generated from `data`. Clones stay.
    Delete,
    DeleteWithClones,
    /// Remove the policy and rule labels from all of them.
    Release,
}

impl Cleanup {
    pub fn for_deleted_rule(record: &RuleRecord) -> Self {
        if record.deletes_clones {
            Self::DeleteWithClones
        } else {
            Self::Delete
        }
    }
}

/// Whether a listed object must be deleted or released. The label selector alone is too broad.
pub fn needs_cleanup(cleanup: Cleanup, rule: &RuleId, object: &Value) -> bool {
    let Some(lineage) = Lineage::from_labels(object) else {
        return false;
    };
    let is_of_rule = lineage.policy == rule.policy && lineage.rule == rule.name;
    let is_kept_clone = cleanup == Cleanup::Delete && lineage.source.is_some();
    is_of_rule && !is_kept_clone && !is_terminating(object)
}

/// The next step after a failure to delete or release one object.
#[derive(Debug, PartialEq)]
pub enum AfterError {
    /// Read the object again, and repeat the write if it is still needed.
    Retry,
    /// Leave the object as it is.
    Skip,
    Fail,
}

/// `conflicts` is the number of times that the write to this object has been retried.
pub fn after_write_error(cleanup: Cleanup, error: &k8s::Error, conflicts: usize) -> AfterError {
    if error.is_conflict() && conflicts < MAX_CONFLICTS {
        AfterError::Retry
    } else if cleanup == Cleanup::Release && is_denied_at_admission(error) {
        // The rule's new target waits for the release, so one tenant's Policy must not block it.
        AfterError::Skip
    } else {
        AfterError::Fail
    }
}

/// An RBAC denial has one of the same codes, and differs only in its message.
fn is_denied_at_admission(error: &k8s::Error) -> bool {
    let is_denied = error.is_bad_request() || error.is_forbidden() || error.is_invalid();
    is_denied && !error.to_string().contains("cannot update resource")
}

/// Whether an error makes the whole cleanup run again. A rule that does not synchronize needs no
/// permission to list or update, so for such a rule a 403 is expected.
pub fn fails_cleanup(error: &k8s::Error, record: &RuleRecord) -> bool {
    !error.is_forbidden() || record.synchronized_since.is_some()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use lintel_object::{short_hash, yaml};

    use super::Cleanup::{Delete, Release};
    use super::*;
    use crate::controllers::generate::testing::{
        NAMESPACE_RULE, api_error, cloned_downstream, downstream, downstream_with_label, labelled,
        policy_with_rule,
    };

    fn record(target: &str) -> RuleRecord {
        RuleRecord {
            scopes: [].into(),
            target_hash: short_hash(target),
            deletes_downstream: true,
            deletes_clones: false,
            policy_crd: PolicyCrd::FromFile,
            synchronized_since: None,
        }
    }

    fn crd(uid: &str) -> PolicyCrd {
        PolicyCrd::Uid(uid.into())
    }

    #[test]
    fn the_action_depends_on_the_loaded_rule_and_its_record() {
        let policy = policy_with_rule(NAMESPACE_RULE);
        let generation = policy.rules[0].generation();
        let current = record(&generation.unwrap().target);
        let outdated = record("old target");
        let orphaning = RuleRecord {
            deletes_downstream: false,
            ..current.clone()
        };
        let delete = RuleAction::DeleteIfRuleWasDeleted(current.clone());

        // The rule, whether its policy is broken, its record, and the action.
        let cases = [
            (None, false, None, RuleAction::None),
            (generation, false, None, RuleAction::UpdateRecord),
            (generation, false, Some(&current), RuleAction::UpdateRecord),
            (
                generation,
                false,
                Some(&outdated),
                RuleAction::Release(outdated.clone()),
            ),
            (generation, true, Some(&outdated), RuleAction::None),
            (None, false, Some(&current), delete),
            (None, false, Some(&orphaning), RuleAction::RemoveRecord),
            (None, true, Some(&current), RuleAction::None),
        ];
        for (generation, is_policy_broken, record, expected) in cases {
            let rule = LoadedRule {
                generation,
                is_policy_broken,
            };
            assert_eq!(next_action(rule, record.cloned()), expected);
        }
    }

    #[test]
    fn switching_between_files_and_the_cluster_is_not_a_deletion() {
        let cases = [
            (PolicySource::Files, PolicyCrd::FromFile, Deletion::Proven),
            (PolicySource::Files, crd("u"), Deletion::Unprovable),
            (PolicySource::Files, PolicyCrd::Gone, Deletion::Unprovable),
            (
                PolicySource::Cluster,
                PolicyCrd::FromFile,
                Deletion::Unprovable,
            ),
            (PolicySource::Cluster, crd("u"), Deletion::NeedsLiveRead),
            (
                PolicySource::Cluster,
                PolicyCrd::Gone,
                Deletion::NeedsLiveRead,
            ),
        ];
        for (source, recorded, expected) in cases {
            assert_eq!(deletion_from_record(source, &recorded), expected);
        }
    }

    #[test]
    fn a_rule_is_still_stored_if_its_policy_has_a_generate_rule_of_that_name() {
        let stored = yaml::parse(
            r"
spec:
  rules:
    - name: generating
      generate: {}
    - name: validating
      validate: {}
",
        )
        .unwrap();
        let cases = [
            ("p generating", Some(&stored), true),
            ("p validating", Some(&stored), false),
            ("p removed", Some(&stored), false),
            ("p generating", None, false),
            ("GeneratingPolicy:p generate", Some(&stored), true),
            ("GeneratingPolicy:p generate", None, false),
        ];
        for (key, policy, expected) in cases {
            let rule = RuleId::from_storage_key(key);
            assert_eq!(is_still_stored(&rule, policy), expected, "{key}");
        }
    }

    #[test]
    fn a_removed_or_reinstalled_crd_is_not_the_same() {
        assert!(is_same_crd(&crd("u"), &crd("u")));
        assert!(!is_same_crd(&crd("u"), &crd("reinstalled")));
        assert!(!is_same_crd(&crd("u"), &PolicyCrd::Gone));
        assert!(!is_same_crd(&PolicyCrd::Gone, &PolicyCrd::Gone));
    }

    #[test]
    fn only_objects_of_the_rule_are_cleaned_up_and_clones_only_on_request() {
        let rule = RuleId::from_storage_key("p r");
        let mut terminating = downstream();
        terminating["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        // The object, whether it is deleted, and whether it is released.
        let cases = [
            (downstream(), true, true),
            (cloned_downstream(), false, true),
            (terminating, false, false),
            (labelled(&[]), false, false),
            (downstream_with_label("policy-name", "other"), false, false),
            (downstream_with_label("policy-namespace", "a"), false, false),
            (
                downstream_with_label("policy-kind", "GeneratingPolicy"),
                false,
                false,
            ),
            (downstream_with_label("rule-name", "other"), false, false),
        ];
        for (object, is_deleted, is_released) in cases {
            assert_eq!(
                needs_cleanup(Delete, &rule, &object),
                is_deleted,
                "{object}"
            );
            for cleanup in [Release, Cleanup::DeleteWithClones] {
                assert_eq!(
                    needs_cleanup(cleanup, &rule, &object),
                    is_released,
                    "{object}"
                );
            }
        }
    }

    #[test]
    fn conflicts_are_retried_and_only_a_release_skips_an_admission_denial() {
        let rbac = r#"User "lintel" cannot update resource "configmaps""#;
        let cases = [
            (Delete, 409, "conflict", 0, AfterError::Retry),
            (
                Release,
                409,
                "conflict",
                MAX_CONFLICTS - 1,
                AfterError::Retry,
            ),
            (Release, 409, "conflict", MAX_CONFLICTS, AfterError::Fail),
            (Release, 400, "denied", 0, AfterError::Skip),
            (Release, 403, "denied", 0, AfterError::Skip),
            (Release, 422, "denied", 0, AfterError::Skip),
            (Release, 403, rbac, 0, AfterError::Fail),
            (Release, 500, "broken", 0, AfterError::Fail),
            (Delete, 400, "denied", 0, AfterError::Fail),
        ];
        for (cleanup, code, message, conflicts, expected) in cases {
            let actual = after_write_error(cleanup, &api_error(code, message), conflicts);
            assert_eq!(actual, expected, "{cleanup:?} {code} {message}");
        }
    }

    #[test]
    fn a_missing_permission_fails_the_cleanup_only_for_a_synchronized_rule() {
        let unsynchronized = record("target");
        let synchronized = RuleRecord {
            synchronized_since: Some(Timestamp::UNIX_EPOCH),
            ..record("target")
        };
        assert!(!fails_cleanup(&api_error(403, ""), &unsynchronized));
        assert!(fails_cleanup(&api_error(403, ""), &synchronized));
        assert!(fails_cleanup(&api_error(500, ""), &unsynchronized));
    }
}
