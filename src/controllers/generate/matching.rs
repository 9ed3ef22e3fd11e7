//! Whether a live trigger still matches a rule.
//!
//! There is no admission request here. The rule is evaluated for a synthetic CREATE of the trigger,
//! and if that does not match, for a synthetic UPDATE. Neither has a `userInfo`.

use lintel_engine::eval::{Mode, Passed, Request, Skipped, Verdict};
use lintel_engine::model::{Operation, Rule};
use serde_json::Value;

use super::error::Error;
use super::evaluate::LoadedPolicy;
use crate::controllers::Context;

/// How a rule relates to the current state of its trigger.
#[derive(Debug, PartialEq)]
pub enum TriggerMatch {
    /// The rule matches this synthetic request.
    Matches(Value),
    NoLongerMatches,
    /// The trigger is gone, and the rule's downstream resources are deleted with it.
    Gone,
    /// Nothing can be concluded, so the trigger is no reason to write or delete. For example, the
    /// rule needs a real request, an exception applies, or `resourceFilters` exclude the trigger.
    Unknown,
}

/// The result of evaluating a rule for one synthetic request.
#[derive(Debug, PartialEq)]
enum Probe {
    Matched,
    NotMatched,
    Inconclusive,
    Failed(String),
}

pub async fn match_live_trigger(
    context: &Context,
    policy: LoadedPolicy<'_>,
    rule: &Rule,
    trigger: &Value,
) -> Result<TriggerMatch, Error> {
    let raw_requests = [
        context
            .cluster
            .synthetic_request(trigger, Operation::Create),
        context
            .cluster
            .synthetic_request(trigger, Operation::Update),
    ];
    let mut is_conclusive = can_stop_matching(rule);
    for raw_request in raw_requests {
        let Some(request) = Request::new(&raw_request) else {
            continue;
        };
        if context.settings.borrow().filters_out(&request) {
            return Ok(TriggerMatch::Unknown);
        }
        let mut evaluated = policy
            .evaluate(context, &[rule], &request, Mode::Trigger)
            .await;
        let verdict = evaluated.findings.pop().map(|finding| finding.verdict);
        match interpret(rule, verdict) {
            Probe::Matched => return Ok(TriggerMatch::Matches(raw_request)),
            Probe::NotMatched => {}
            Probe::Inconclusive => is_conclusive = false,
            Probe::Failed(message) => {
                let rule = rule.name.clone();
                return Err(Error::Rule { rule, message });
            }
        }
    }
    Ok(if is_conclusive {
        TriggerMatch::NoLongerMatches
    } else {
        TriggerMatch::Unknown
    })
}

/// `verdict` is `None` if the rule's `match` did not select the request.
fn interpret(rule: &Rule, verdict: Option<Verdict>) -> Probe {
    match verdict {
        None => Probe::NotMatched,
        Some(_) if rule.reads_request() => Probe::Inconclusive,
        Some(Verdict::Skip(Skipped::Preconditions(_) | Skipped::Conditions(_))) => {
            Probe::NotMatched
        }
        Some(Verdict::Skip(_) | Verdict::Pass(Passed::Excepted(_))) => Probe::Inconclusive,
        Some(Verdict::Error(message)) => Probe::Failed(message),
        Some(Verdict::Pass(_) | Verdict::Fail(_)) => Probe::Matched,
    }
}

/// Whether a change to a trigger can end the rule's match. The rule must match updates, and must
/// not be for a subresource, which a synthetic request cannot stand for.
fn can_stop_matching(rule: &Rule) -> bool {
    let mut filters = rule.matches.filters.iter();
    filters.any(|filter| filter.operations.contains(&Operation::Update))
        && !matches_subresources(rule)
}

pub fn matches_subresources(rule: &Rule) -> bool {
    rule.matches
        .kinds()
        .any(|kind| !kind.subresource.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::generate::testing::{NAMESPACE_RULE, policy_with_rule};

    #[test]
    fn only_a_failed_match_or_precondition_counts_as_not_matching() {
        let policy = policy_with_rule(NAMESPACE_RULE);
        let rule = &policy.rules[0];
        assert_eq!(interpret(rule, None), Probe::NotMatched);

        let cases = [
            (
                Verdict::Skip(Skipped::Preconditions(String::new())),
                Probe::NotMatched,
            ),
            (
                Verdict::Skip(Skipped::Conditions("skip")),
                Probe::NotMatched,
            ),
            (
                Verdict::Skip(Skipped::Exceptions(Vec::new())),
                Probe::Inconclusive,
            ),
            (
                Verdict::Pass(Passed::Excepted(Default::default())),
                Probe::Inconclusive,
            ),
            (Verdict::Error("boom".into()), Probe::Failed("boom".into())),
            (Verdict::Pass(Passed::Triggered), Probe::Matched),
        ];
        for (verdict, expected) in cases {
            assert_eq!(interpret(rule, Some(verdict)), expected);
        }
    }

    #[test]
    fn a_verdict_of_a_rule_that_reads_the_requester_is_inconclusive() {
        let rule = NAMESPACE_RULE.replace("made", "'{{request.userInfo.username}}'");
        let policy = policy_with_rule(&rule);
        let verdict = Some(Verdict::Pass(Passed::Triggered));
        assert_eq!(interpret(&policy.rules[0], verdict), Probe::Inconclusive);
        assert_eq!(interpret(&policy.rules[0], None), Probe::NotMatched);
    }

    #[test]
    fn only_a_rule_that_matches_updates_of_the_object_can_stop_matching() {
        let cases = [
            ("kinds: [Namespace]", true),
            ("kinds: [Namespace]\n    operations: [CREATE]", false),
            ("kinds: [Deployment/scale]", false),
        ];
        for (resources, expected) in cases {
            let policy = policy_with_rule(&NAMESPACE_RULE.replace("kinds: [Namespace]", resources));
            assert_eq!(can_stop_matching(&policy.rules[0]), expected, "{resources}");
        }
    }
}
