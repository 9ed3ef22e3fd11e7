//! Reads the results that a report already has, and merges new results into them.

use lintel_object::Fields;
use lintel_object::kinds::{Gvk, KindSelector};
use serde_json::Value;

use super::{CEL_SOURCE_PREFIX, CLASSIC_SOURCE};
use crate::eval::Status;
use crate::model::{
    Policy, PolicyId, PolicyKind, PolicySet, ReportStyle, ReportsOn, Rule, RuleBody, Scope,
};

/// The limit for all the results of one report. etcd accepts objects of up to 1.5 MiB.
const MAX_RESULTS_BYTES: usize = 1_000_000;

/// The identity of a result. A report has one result for each key, sorted by key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResultKey<'a> {
    pub policy: &'a str,
    pub rule: &'a str,
    pub source: &'a str,
}

/// For Kyverno's CEL policies, `rule` only says how the evaluation ended, so it is left out.
pub fn result_key(result: &Value) -> ResultKey<'_> {
    let source = result.text(&["source"]);
    let rule = if source.starts_with(CEL_SOURCE_PREFIX) {
        ""
    } else {
        result.text(&["rule"])
    };
    ResultKey {
        policy: result.text(&["policy"]),
        rule,
        source,
    }
}

/// Finds the rule that produced a result for an object of `kind`. Returns `None` if the rule is
/// gone, or does not report on that kind any more.
pub fn find_rule<'a>(
    set: &'a PolicySet,
    result: &Value,
    kind: Gvk,
) -> Option<(&'a Policy, &'a Rule)> {
    let key = result_key(result);
    let id = PolicyId::from_qualified_name(policy_kind_of_source(key.source)?, key.policy);
    let policy = set.get(&id)?;
    if policy.report.is_disabled {
        return None;
    }

    let has_named_rules = policy.semantics().has_named_rules;
    let rule = policy
        .rules
        .iter()
        .filter(|rule| !has_named_rules || rule.name == key.rule)
        .find(|rule| reports_on_kind(policy, rule, kind))?;
    Some((policy, rule))
}

/// The cluster-scoped form of the policy kind that writes results with this `source`.
fn policy_kind_of_source(source: &str) -> Option<PolicyKind> {
    if source == CLASSIC_SOURCE {
        return Some(PolicyKind::Classic(Scope::Cluster));
    }
    let kind = PolicyKind::from_name(source.strip_prefix(CEL_SOURCE_PREFIX)?)?;
    let writes_this_source = kind.scope() == Scope::Cluster
        && kind.dialect().semantics().report_style == ReportStyle::KyvernoKind;
    writes_this_source.then_some(kind)
}

fn reports_on_kind(policy: &Policy, rule: &Rule, kind: Gvk) -> bool {
    let covers_kind = |selector: &KindSelector| selector.matches_kind(kind);
    if rule.matches.kinds().any(covers_kind) {
        return true;
    }
    matches!(rule.body, RuleBody::MutateExisting(_))
        && policy.semantics().mutate_existing_reports_on == ReportsOn::Targets
        && policy.mutated_kinds().iter().any(covers_kind)
}

/// Whether two results are equal apart from their timestamps.
pub fn is_same_result(left: &Value, right: &Value) -> bool {
    fields_except_timestamp(left).eq(fields_except_timestamp(right))
}

fn fields_except_timestamp(result: &Value) -> impl Iterator<Item = (&String, &Value)> {
    result
        .entries(&[])
        .filter(|(field, _)| *field != "timestamp")
}

/// Returns the `fresh` results, and the other `stored` results that `keep_stored` accepts, sorted
/// by key. A result that has not changed keeps its stored timestamp.
pub fn merge_results(
    stored: &[Value],
    fresh: &[Value],
    keep_stored: impl Fn(&Value) -> bool,
) -> Vec<Value> {
    let mut results: Vec<_> = fresh
        .iter()
        .map(|new| {
            stored
                .iter()
                .find(|old| is_same_result(old, new))
                .unwrap_or(new)
        })
        .collect();
    results.extend(stored.iter().filter(|old| keep_stored(old)));
    // The sort is stable, so a fresh result comes before a stored one with its key, and is kept.
    results.sort_by_key(|result| result_key(result));
    results.dedup_by_key(|result| result_key(result));

    let mut results = fit_to_size_limit(results);
    results.sort_by_key(|result| result_key(result));
    results.into_iter().cloned().collect()
}

/// Drops the results that do not fit into a report. Passes and skips are dropped first.
fn fit_to_size_limit(mut results: Vec<&Value>) -> Vec<&Value> {
    results.sort_by_key(|result| matches!(result.text(&["result"]), "pass" | "skip"));
    let mut kept = Vec::new();
    let mut bytes_left = MAX_RESULTS_BYTES;
    for result in results {
        let bytes = result.to_string().len();
        if bytes <= bytes_left {
            bytes_left -= bytes;
            kept.push(result);
        }
    }
    kept
}

/// The `summary` of a report: the number of results with each status.
pub fn summary<'a>(results: impl Iterator<Item = &'a Value> + Clone) -> Value {
    let count = |status: &str| {
        let results = results.clone();
        results
            .filter(|result| result.text(&["result"]) == status)
            .count()
    };
    Status::ALL
        .into_iter()
        .map(|status| (status.name(), count(status.name())))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn result(rule: &str, status: &str, seconds: u8) -> Value {
        json!({"policy": "p", "rule": rule, "result": status, "timestamp": {"seconds": seconds}})
    }

    #[test]
    fn a_fresh_result_replaces_the_stored_one_only_if_it_differs() {
        let stored = [
            result("a", "pass", 1),
            result("b", "pass", 1),
            result("gone", "pass", 1),
            result("kept", "fail", 1),
        ];
        let fresh = [result("b", "fail", 2), result("a", "pass", 2)];

        let results = merge_results(&stored, &fresh, |old| old["rule"] != "gone");

        let expected = [
            result("a", "pass", 1),
            result("b", "fail", 2),
            result("kept", "fail", 1),
        ];
        assert_eq!(results, expected);
        assert_eq!(
            summary(results.iter()),
            json!({"pass": 1, "fail": 2, "warn": 0, "error": 0, "skip": 0})
        );
    }

    #[test]
    fn a_full_report_drops_passes_before_failures() {
        let mut fresh = Vec::new();
        for number in 0..500 {
            let long_rule_name = format!("{number:04000}");
            let status = if number < 400 { "pass" } else { "fail" };
            fresh.push(result(&long_rule_name, status, 1));
        }

        let results = merge_results(&[], &fresh, |_| true);

        assert!(json!(results).to_string().len() < MAX_RESULTS_BYTES + 1_000);
        assert_eq!(summary(results.iter())["fail"], 100);
    }
}
