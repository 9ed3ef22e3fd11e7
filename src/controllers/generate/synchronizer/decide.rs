//! Whether a downstream resource is deleted. These functions do no I/O.
//!
//! The decision has three steps, and the caller reads from the cluster between them:
//!
//! 1. [`should_read_trigger`] and [`match_without_trigger`], with `matching.rs`, say how the rule
//!    relates to its trigger.
//! 2. [`triage`] picks the members that need a closer look, and gives each a [`Cause`].
//! 3. [`decide`] turns the cause and the live reads into a [`Decision`].

use lintel_engine::model::{Phase, Policy, Rule};
use lintel_object::Fields;
use serde_json::Value;

use crate::controllers::generate::labels::{Evidence, Lineage, Origin};
use crate::controllers::generate::matching::{TriggerMatch, matches_subresources};
use crate::update_requests::TriggerKey;

/// Whether to read a trigger. If it is not read, it can never count as gone.
///
/// A trigger that is known only from labels must fit a rule. One that did trigger a rule need not,
/// because the rule's `match` may have changed since. That does not hold for subresources: a Scale,
/// for example, was never stored.
pub fn should_read_trigger(policy: &Policy, trigger: &Origin, evidence: Evidence) -> bool {
    let is_proven = evidence == Evidence::Trigger && trigger.is_stored();
    policy
        .rules_with_sweep_rule()
        .filter(|rule| rule.phase() == Phase::Background)
        .any(|rule| {
            trigger.could_trigger(policy, rule) || (is_proven && !matches_subresources(rule))
        })
}

/// The result of reading a trigger.
pub enum TriggerState {
    /// [`should_read_trigger`] returned false.
    NotRead,
    Gone,
    Live(Value),
}

impl TriggerState {
    pub fn live(&self) -> Option<&Value> {
        match self {
            Self::Live(trigger) => Some(trigger),
            Self::NotRead | Self::Gone => None,
        }
    }
}

/// Returns how a rule relates to a trigger for which there is no live object.
pub fn match_without_trigger(rule: &Rule, trigger: &TriggerState) -> TriggerMatch {
    let follows_deletion = rule
        .generation()
        .is_some_and(|generation| generation.follows_deletion);
    match trigger {
        TriggerState::Gone if follows_deletion => TriggerMatch::Gone,
        _ => TriggerMatch::Unknown,
    }
}

/// The reason for deleting a downstream resource, or the lack of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    TriggerGone,
    SourceGone,
    /// The trigger does not match any more, or a GeneratingPolicy has stopped generating the
    /// resource for it.
    NoLongerMatches,
    /// Nothing shows that the resource should be deleted.
    Wanted,
}

/// The state of one rule after the synchronizer has run it, or has chosen not to.
#[derive(Clone, Copy)]
pub struct RuleOutcome<'a> {
    pub trigger_match: &'a TriggerMatch,
    /// Whether this synchronization renders the rules that match, and so checks every member.
    pub is_rendering: bool,
    /// Whether the rule ran and failed. It will then be retried.
    pub has_failed: bool,
    /// Whether the policy's downstream resources are exactly those that it last generated.
    pub prunes_unrendered: bool,
    pub evidence: Evidence,
}

/// The next step for one member of a rule.
#[derive(Debug, PartialEq)]
pub enum Triage {
    /// The member is in sync, or there is no reason to check it.
    Skip,
    /// The member's labels name a rule that cannot have generated it. It is removed from the index,
    /// and the object is left alone.
    Forget,
    /// The member must be read. A [`Cause::Wanted`] may still become [`Cause::SourceGone`].
    Check(Cause),
}

/// `was_rendered` says that the rule has just generated the member. `could_generate` says whether
/// it might do so for some trigger.
pub fn triage(
    outcome: RuleOutcome,
    was_rendered: bool,
    could_generate: impl FnOnce() -> bool,
) -> Triage {
    let cause = match outcome.trigger_match {
        TriggerMatch::Gone => Cause::TriggerGone,
        TriggerMatch::NoLongerMatches => Cause::NoLongerMatches,
        _ if !outcome.is_rendering || was_rendered => return Triage::Skip,
        TriggerMatch::Matches(_) if outcome.prunes_unrendered && !outcome.has_failed => {
            Cause::NoLongerMatches
        }
        TriggerMatch::Matches(_) | TriggerMatch::Unknown => Cause::Wanted,
    };
    if outcome.evidence == Evidence::Labels && !could_generate() {
        return Triage::Forget;
    }
    Triage::Check(cause)
}

/// Whether a live object's labels still name the rule, and the policy and trigger of `key`.
pub fn has_owner_labels(live: &Value, rule: &str, key: &TriggerKey, evidence: Evidence) -> bool {
    Lineage::from_labels(live)
        .is_some_and(|lineage| lineage.rule == rule && lineage.key(evidence) == *key)
}

/// The state of the CRD of a trigger or source that is gone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OriginCrd {
    /// The CRD is not newer than the downstream resource, or the kind has no CRD. So someone
    /// deleted the object itself.
    Unchanged,
    /// The CRD is gone or is being deleted, and took its objects with it.
    Removed,
    /// The CRD is newer than the downstream resource, so it was removed and installed again.
    Reinstalled,
}

impl OriginCrd {
    /// `crd` is `None` if the kind is gone, and null if the kind is served without a CRD.
    pub fn new(crd: Option<&Value>, downstream: &Value) -> Self {
        // The API server writes these timestamps in UTC, so they compare as text.
        let created = &["metadata", "creationTimestamp"];
        match crd {
            None => Self::Removed,
            Some(crd) if crd.text(created) > downstream.text(created) => Self::Reinstalled,
            Some(_) => Self::Unchanged,
        }
    }
}

/// The results of the live reads for one member.
#[derive(Clone, Copy, Debug)]
pub struct Observed {
    pub cause: Cause,
    /// Whether the object exists and [`has_owner_labels`].
    pub is_owned: bool,
    /// This is read only for an owned object whose trigger or source is gone.
    pub origin_crd: Option<OriginCrd>,
    /// Whether the index still has the object in this set. Another key may have taken it over
    /// during the reads.
    pub is_still_member: bool,
    /// Whether the member's rule failed, and will be retried.
    pub will_retry: bool,
}

/// The actions for one member.
#[derive(Debug, PartialEq)]
pub struct Decision {
    pub should_delete: bool,
    pub index_update: IndexUpdate,
}

/// The change to a member's entry in the index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexUpdate {
    /// The entry stays stale, so that the retry renders the member again. A clone is then restored
    /// when its source returns.
    None,
    Remove,
    /// The entry gets the live versions.
    MarkKept,
}

pub fn decide(observed: Observed) -> Decision {
    let is_unwanted = match observed.cause {
        Cause::Wanted => false,
        Cause::NoLongerMatches => true,
        // Removing a CRD must not delete the resources that were generated from its objects.
        Cause::TriggerGone | Cause::SourceGone => observed.origin_crd == Some(OriginCrd::Unchanged),
    };
    let index_update = if observed.will_retry {
        IndexUpdate::None
    } else if observed.is_owned && observed.cause == Cause::Wanted {
        IndexUpdate::MarkKept
    } else {
        IndexUpdate::Remove
    };
    Decision {
        should_delete: is_unwanted && observed.is_owned && observed.is_still_member,
        index_update,
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::ObjectId;
    use serde_json::json;

    use super::Cause::{NoLongerMatches, SourceGone, TriggerGone, Wanted};
    use super::OriginCrd::{Reinstalled, Removed, Unchanged};
    use super::*;
    use crate::controllers::generate::testing::{
        NAMESPACE_RULE, downstream, downstream_with_label, labelled, policy_with_rule,
    };

    const MATCHES: &TriggerMatch = &TriggerMatch::Matches(Value::Null);

    #[test]
    fn a_trigger_is_read_if_it_fits_a_rule_or_is_proven() {
        // The kind that the rule matches, and the kind and UID of the trigger.
        let cases = [
            ("Namespace", "Namespace", Some("u"), Evidence::Labels, true),
            ("Namespace", "Secret", Some("u"), Evidence::Labels, false),
            ("Namespace", "Secret", Some("u"), Evidence::Trigger, true),
            ("Namespace", "Namespace", None, Evidence::Trigger, false),
            (
                "Deployment/scale",
                "Scale",
                Some("u"),
                Evidence::Trigger,
                false,
            ),
        ];
        for (matched_kind, kind, uid, evidence, expected) in cases {
            let policy = policy_with_rule(&NAMESPACE_RULE.replace("Namespace", matched_kind));
            let trigger = Origin {
                id: ObjectId::collection("v1", kind, ""),
                uid: uid.map(str::to_owned),
            };
            let actual = should_read_trigger(&policy, &trigger, evidence);
            assert_eq!(actual, expected, "{matched_kind} {trigger:?} {evidence:?}");
        }
    }

    #[test]
    fn a_missing_trigger_counts_only_if_it_was_read_and_the_rule_follows_deletion() {
        let create_only =
            NAMESPACE_RULE.replace("[Namespace]", "[Namespace]\n    operations: [CREATE]");
        let cases = [
            (NAMESPACE_RULE, TriggerState::Gone, TriggerMatch::Gone),
            (NAMESPACE_RULE, TriggerState::NotRead, TriggerMatch::Unknown),
            (&create_only, TriggerState::Gone, TriggerMatch::Unknown),
        ];
        for (rule, trigger, expected) in cases {
            let policy = policy_with_rule(rule);
            assert_eq!(match_without_trigger(&policy.rules[0], &trigger), expected);
        }
    }

    fn rendering(trigger_match: &TriggerMatch) -> RuleOutcome<'_> {
        RuleOutcome {
            trigger_match,
            is_rendering: true,
            has_failed: false,
            prunes_unrendered: false,
            evidence: Evidence::Trigger,
        }
    }

    fn not_rendering(trigger_match: &TriggerMatch) -> RuleOutcome<'_> {
        RuleOutcome {
            is_rendering: false,
            ..rendering(trigger_match)
        }
    }

    fn pruning(trigger_match: &TriggerMatch) -> RuleOutcome<'_> {
        RuleOutcome {
            prunes_unrendered: true,
            ..rendering(trigger_match)
        }
    }

    #[test]
    fn a_member_that_was_not_rendered_gets_the_cause_that_its_rule_gives() {
        let failed_pruning = RuleOutcome {
            has_failed: true,
            ..pruning(MATCHES)
        };
        let cases = [
            (rendering(&TriggerMatch::Gone), Triage::Check(TriggerGone)),
            (
                not_rendering(&TriggerMatch::Gone),
                Triage::Check(TriggerGone),
            ),
            (
                not_rendering(&TriggerMatch::NoLongerMatches),
                Triage::Check(NoLongerMatches),
            ),
            (not_rendering(MATCHES), Triage::Skip),
            (not_rendering(&TriggerMatch::Unknown), Triage::Skip),
            (rendering(MATCHES), Triage::Check(Wanted)),
            (rendering(&TriggerMatch::Unknown), Triage::Check(Wanted)),
            (pruning(MATCHES), Triage::Check(NoLongerMatches)),
            (pruning(&TriggerMatch::Unknown), Triage::Check(Wanted)),
            (failed_pruning, Triage::Check(Wanted)),
        ];
        let was_rendered = false;
        for (number, (outcome, expected)) in cases.into_iter().enumerate() {
            assert_eq!(
                triage(outcome, was_rendered, || true),
                expected,
                "case {number}"
            );
        }
    }

    #[test]
    fn a_member_that_was_rendered_is_not_pruned() {
        let was_rendered = true;
        assert_eq!(
            triage(pruning(MATCHES), was_rendered, || true),
            Triage::Skip
        );
    }

    #[test]
    fn labels_that_do_not_fit_the_rule_cause_no_deletion() {
        let cases = [
            (Evidence::Labels, false, Triage::Forget),
            (Evidence::Labels, true, Triage::Check(TriggerGone)),
            (Evidence::Trigger, false, Triage::Check(TriggerGone)),
        ];
        let was_rendered = false;
        for (evidence, could_generate, expected) in cases {
            let outcome = RuleOutcome {
                evidence,
                ..rendering(&TriggerMatch::Gone)
            };
            assert_eq!(triage(outcome, was_rendered, || could_generate), expected);
        }
    }

    #[test]
    fn an_object_is_owned_only_if_its_policy_rule_and_trigger_labels_are_unchanged() {
        for evidence in [Evidence::Trigger, Evidence::Labels] {
            let key = Lineage::from_labels(&downstream()).unwrap().key(evidence);
            assert!(has_owner_labels(&downstream(), "r", &key, evidence));
            assert!(!has_owner_labels(&labelled(&[]), "r", &key, evidence));
            for label in ["policy-name", "rule-name", "trigger-uid"] {
                let live = downstream_with_label(label, "other");
                assert!(!has_owner_labels(&live, "r", &key, evidence), "{label}");
            }
        }
    }

    #[test]
    fn a_crd_that_is_newer_than_the_downstream_was_reinstalled() {
        let created_on = |day: &str| {
            let time = format!("2026-01-{day}T00:00:00Z");
            json!({"metadata": {"creationTimestamp": time}})
        };
        let cases = [
            (None, Removed),
            (Some(Value::Null), Unchanged),
            (Some(created_on("01")), Unchanged),
            (Some(created_on("02")), Unchanged),
            (Some(created_on("03")), Reinstalled),
        ];
        for (crd, expected) in cases {
            assert_eq!(OriginCrd::new(crd.as_ref(), &created_on("02")), expected);
        }
    }

    #[test]
    fn only_an_owned_member_with_a_proven_cause_is_deleted() {
        // The cause, the CRD, and the decision for an owned member whose rule did not fail.
        let cases = [
            (Wanted, None, false, IndexUpdate::MarkKept),
            (NoLongerMatches, None, true, IndexUpdate::Remove),
            (TriggerGone, Some(Unchanged), true, IndexUpdate::Remove),
            (TriggerGone, Some(Removed), false, IndexUpdate::Remove),
            (TriggerGone, Some(Reinstalled), false, IndexUpdate::Remove),
            (TriggerGone, None, false, IndexUpdate::Remove),
            (SourceGone, Some(Unchanged), true, IndexUpdate::Remove),
            (SourceGone, Some(Removed), false, IndexUpdate::Remove),
            (SourceGone, Some(Reinstalled), false, IndexUpdate::Remove),
            (SourceGone, None, false, IndexUpdate::Remove),
        ];
        let check = |observed: Observed, should_delete, index_update| {
            let expected = Decision {
                should_delete,
                index_update,
            };
            assert_eq!(decide(observed), expected, "{observed:?}");
        };
        for (cause, origin_crd, should_delete, index_update) in cases {
            let owned = Observed {
                cause,
                is_owned: true,
                origin_crd,
                is_still_member: true,
                will_retry: false,
            };
            check(owned, should_delete, index_update);

            let mut retried = owned;
            retried.will_retry = true;
            check(retried, should_delete, IndexUpdate::None);

            let mut moved = owned;
            moved.is_still_member = false;
            check(moved, false, index_update);

            let mut foreign = owned;
            foreign.is_owned = false;
            check(foreign, false, IndexUpdate::Remove);
            foreign.will_retry = true;
            check(foreign, false, IndexUpdate::None);
        }
    }
}
