//! Findings as the results of a policy report, and old results against new ones.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{Change, Finding, Skipped, Status, Verdict, Write};
use crate::object::Fields;
use crate::object::kinds::Gvk;
use crate::policy::{Body, Policy, PolicySet, Rule};

const LONGEST_TEXT: usize = 4_096;
/// Of all the results of one report. etcd takes 1.5 MiB.
const MOST_BYTES: usize = 1_000_000;

impl Policy {
    /// Whether a stored object is all that this rule needs, so that its result can follow the object.
    pub fn scans_with(&self, rule: &Rule) -> bool {
        // Match conditions are about a request, and the API server is the one to evaluate them.
        self.background
            && !self.report.is_off
            && self.webhook.match_conditions.is_empty()
            && matches!(rule.body, Body::Validate(_))
    }
}

/// `status` and `message` are the finding's own, unless the caller words them otherwise.
pub fn result_as(finding: &Finding, status: Status, message: String, now: Timestamp) -> Value {
    let policy = finding.policy;
    let mut properties: Map<_, _> = finding.properties.iter().map(|(key, text)| (key.clone(), cut(text))).collect();
    properties.insert("process".into(), if policy.background { "background scan" } else { "admission review" }.into());
    match &finding.verdict {
        Verdict::Skip(Skipped::Exceptions(keys)) => {
            let names: Vec<_> = keys.iter().filter_map(|key| key.rsplit('/').next()).collect();
            properties.insert("exceptions".into(), names.join(",").into());
        }
        Verdict::Fail(failure) => {
            properties.extend(failure.properties.iter().map(|(key, text)| (key.to_string(), text.as_str().into())));
        }
        _ => {}
    }
    for (key, is_generated) in [("generated-resources", true), ("patched-target", false)] {
        let written = finding.writes.iter().filter(|it| (it.change == Change::Generate) == is_generated);
        let names = Vec::from_iter(written.filter(|it| it.change != Change::None).map(describe)).join("; ");
        properties.extend((!names.is_empty()).then(|| (key.into(), cut(&names))));
    }
    let own_message = [format!("{}Message", status.name()), "message".into()].map(|key| properties.remove(&key));
    let mut result = json!({
        "source": "kyverno",
        "policy": policy.key,
        "rule": finding.rule.name,
        "result": status.name(),
        "message": own_message.into_iter().flatten().last().unwrap_or_else(|| cut(&message)),
        "scored": !policy.report.unscored,
        "category": policy.report.category,
        "severity": policy.report.severity,
        "timestamp": {"seconds": now.as_second(), "nanos": 0},
        "properties": properties,
    });
    result.map_mut(&[]).retain(|_, value| value != "");
    result
}

pub fn result(finding: &Finding, now: Timestamp) -> Value {
    result_as(finding, finding.status(), finding.message(), now)
}

fn cut(text: &str) -> Value {
    text.get(..text.floor_char_boundary(LONGEST_TEXT)).into()
}

fn describe(Write { object, .. }: &Write) -> String {
    let Gvk { group, version, kind } = Gvk::of(object);
    let place = if object.namespace().is_empty() { "" } else { " Namespace=" };
    format!("{group}/{version}, Kind={kind} Name={}{place}{}", object.name(), object.namespace())
}

/// A report has one result for each.
pub fn key(result: &Value) -> [&str; 3] {
    ["policy", "rule", "source"].map(|field| result.text(&[field]))
}

pub fn is_of(result: &Value, policy: &Policy, rule: &Rule) -> bool {
    key(result) == [&policy.key, &rule.name, "kyverno"]
}

/// The rule behind a result about an object of `kind`, if it still reports on that kind.
pub fn rule_of<'a>(set: &'a PolicySet, result: &Value, kind: Gvk) -> Option<(&'a Policy, &'a Rule)> {
    let policy = set.find(result.text(&["policy"])).filter(|policy| !policy.report.is_off)?;
    let rule = policy.rules.iter().find(|rule| is_of(result, policy, rule))?;
    rule.matches.kinds().any(|selector| selector.names_kind(kind)).then_some((policy, rule))
}

/// Whether two results say the same, whenever they said it.
pub fn is_same(left: &Value, right: &Value) -> bool {
    fn gist(result: &Value) -> impl Iterator<Item = (&String, &Value)> {
        result.entries(&[]).filter(|(field, _)| *field != "timestamp")
    }
    gist(left).eq(gist(right))
}

/// The `fresh` results and those `stored` ones that `stays` keeps, in order. One that has not changed keeps its time.
pub fn merged(stored: &[Value], fresh: &[Value], stays: impl Fn(&Value) -> bool) -> Vec<Value> {
    let fresh = fresh.iter().map(|new| stored.iter().find(|old| is_same(old, new)).unwrap_or(new));
    let mut all = Vec::from_iter(fresh.chain(stored.iter().filter(|old| stays(old))));
    all.sort_by_key(|result| key(result));
    all.dedup_by_key(|result| key(result));
    // If they do not all fit, failures and errors are the ones to keep.
    all.sort_by_key(|result| matches!(result.text(&["result"]), "pass" | "skip"));
    let mut room = MOST_BYTES;
    all.retain(|result| room.checked_sub(result.to_string().len()).map(|left| room = left).is_some());
    all.sort_by_key(|result| key(result));
    all.into_iter().cloned().collect()
}

pub fn summary<'a>(results: impl Iterator<Item = &'a Value> + Clone) -> Value {
    let count =
        |status: Status| (status.name(), results.clone().filter(|it| it.text(&["result"]) == status.name()).count());
    Value::from_iter(Status::ALL.map(count))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(rule: &str, status: &str, seconds: u8) -> Value {
        json!({"policy": "p", "rule": rule, "result": status, "timestamp": {"seconds": seconds}})
    }

    #[test]
    fn a_fresh_result_replaces_its_old_one_unless_it_says_the_same() {
        let stored =
            [sample("a", "pass", 1), sample("b", "pass", 1), sample("gone", "pass", 1), sample("kept", "fail", 1)];
        let all = merged(&stored, &[sample("b", "fail", 2), sample("a", "pass", 2)], |old| old["rule"] != "gone");
        assert_eq!(all, [sample("a", "pass", 1), sample("b", "fail", 2), sample("kept", "fail", 1)]);
        assert_eq!(summary(all.iter()), json!({"pass": 1, "fail": 2, "warn": 0, "error": 0, "skip": 0}));
    }

    #[test]
    fn failures_are_the_last_to_be_left_out_of_a_full_report() {
        let long = |number: usize| sample(&format!("{number:04000}"), if number < 400 { "pass" } else { "fail" }, 1);
        let all = merged(&[], &Vec::from_iter((0..500).map(long)), |_| true);
        assert!(json!(all).to_string().len() < MOST_BYTES + 1_000);
        assert_eq!(summary(all.iter())["fail"], 100);
    }
}
