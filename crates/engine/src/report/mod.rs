//! Findings as the results of a policy report, and old results against new ones.

pub mod wording;

use jiff::Timestamp;
use lintel_compare::Disclosure;
use lintel_expr::lookup::Need;
use lintel_object::Fields;
use lintel_object::kinds::{Gvk, KindSelector};
use serde_json::{Map, Value, json};

use crate::dialect::cel;
use crate::eval::{
    Engine, Evaluation, Failure, Finding, Request, Status, Verdict, Write, WriteKind,
};
use crate::model::{Dialect, Phase, Policy, PolicySet, Rule, RuleBody};

const MAX_TEXT: usize = 4_096;
/// Of all the results of one report. etcd takes 1.5 MiB.
const MAX_BYTES: usize = 1_000_000;

impl Policy {
    /// Whether a stored object is all that this rule needs, so that its result can follow the
    /// object.
    pub fn scans_with(&self, rule: &Rule) -> bool {
        self.background
            && !self.report.is_disabled
            && (self.webhook.match_conditions.is_empty() || self.webhook.scan_conditions.is_some())
            && (matches!(rule.body, RuleBody::Validate(_))
                || self.dialect == Dialect::Cel && matches!(rule.body, RuleBody::Mutate(_)))
    }
}

impl<'p> Engine<'p, '_> {
    /// What the rules that scan make of a stored object. A mutation that would change it is a
    /// failure.
    pub fn scan(self, request: &Request) -> Result<Vec<Finding<'p>>, Need> {
        let scans = |policy: &Policy| policy.rules.iter().any(|rule| policy.scans_with(rule));
        let mut passed_over = Vec::new();
        for (policy, mut rules) in self.set.candidates(Phase::Validate, request.kind.kind) {
            if let Some(rule) = rules.next()
                && self.is_passed_over(policy, rule, request)?
            {
                passed_over.push(&policy.key);
            }
        }
        let is_wanted = |policy: &Policy| scans(policy) && !passed_over.contains(&&policy.key);
        let mut findings = self.run(Phase::Validate, request, is_wanted)?.findings;
        for (policy, rules) in self.set.candidates(Phase::Mutate, request.kind.kind) {
            let mut outcome = Evaluation::default();
            self.run_policy(
                policy,
                rules.filter(|rule| policy.scans_with(rule)),
                request,
                &mut outcome,
            )?;
            for finding in outcome
                .findings
                .iter_mut()
                .filter(|_| outcome.patched.is_some())
            {
                let messages = vec!["mutation is not applied".into()];
                let (differences, properties) = Default::default();
                finding.verdict = Verdict::Fail(Failure {
                    messages,
                    differences,
                    properties,
                    disclosure: Disclosure::Nothing,
                });
            }
            findings.append(&mut outcome.findings);
        }
        Ok(findings)
    }
}

/// `status` and `message` are the finding's own, unless the caller words them otherwise.
pub fn result_as(finding: &Finding, status: Status, message: String, now: Timestamp) -> Value {
    let policy = finding.policy;
    let mut properties: Map<_, _> = finding
        .report_properties()
        .into_iter()
        .map(|(key, text)| (key, cut(&text)))
        .collect();
    if let Verdict::Fail(failure) = &finding.verdict {
        properties.extend(
            failure
                .properties
                .iter()
                .map(|(key, text)| (key.to_string(), text.as_str().into())),
        );
    }
    for (key, is_generated) in [("generated-resources", true), ("patched-target", false)] {
        let written = finding
            .writes
            .iter()
            .filter(|it| (it.change == WriteKind::Generate) == is_generated);
        let names = written
            .filter(|it| it.change != WriteKind::None)
            .map(describe)
            .collect::<Vec<_>>()
            .join("; ");
        properties.extend((!names.is_empty()).then(|| (key.into(), cut(&names))));
    }
    let own_message =
        [format!("{}Message", status.name()), "message".into()].map(|key| properties.remove(&key));
    let mut result = json!({
        "source": finding.report_source(),
        "policy": policy.title(),
        "rule": finding.report_rule(),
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
    text.get(..text.floor_char_boundary(MAX_TEXT)).into()
}

fn describe(Write { object, .. }: &Write) -> String {
    let Gvk {
        group,
        version,
        kind,
    } = Gvk::from_object(object);
    let place = if object.namespace().is_empty() {
        ""
    } else {
        " Namespace="
    };
    format!(
        "{group}/{version}, Kind={kind} Name={}{place}{}",
        object.name(),
        object.namespace()
    )
}

/// A report has one result for each. For a kind in CEL, the `rule` only tells how the policy ended.
pub fn key(result: &Value) -> [&str; 3] {
    let source = result.text(&["source"]);
    [
        result.text(&["policy"]),
        if source.starts_with("Kyverno") {
            ""
        } else {
            result.text(&["rule"])
        },
        source,
    ]
}

/// The rule behind a result about an object of `kind`, if it still reports on that kind.
pub fn rule_of<'a>(
    set: &'a PolicySet,
    result: &Value,
    kind: Gvk,
) -> Option<(&'a Policy, &'a Rule)> {
    let [title, name, source] = key(result);
    let policy = match (source.strip_prefix("Kyverno"), title.split_once('/')) {
        (None, _) => set.find(title).filter(|_| source == "kyverno"),
        (Some(own), None) => set.find(&cel::key(own, "", title)),
        (Some(own), Some((namespace, name))) => {
            set.find(&cel::key(&format!("Namespaced{own}"), namespace, name))
        }
    };
    let policy = policy.filter(|policy| !policy.report.is_disabled)?;
    let mut rules = policy
        .rules
        .iter()
        .filter(|rule| policy.dialect.is_cel() || rule.name == name);
    let covers = |selector: &KindSelector| selector.matches_kind(kind);
    // A MutatingPolicy reports on the stored objects that it changes.
    let is_target = |rule: &Rule| {
        matches!(rule.body, RuleBody::MutateExisting(_))
            && policy.dialect.is_cel()
            && policy.mutated_kinds().iter().any(covers)
    };
    rules
        .find(|rule| rule.matches.kinds().any(covers) || is_target(rule))
        .map(|rule| (&**policy, rule))
}

/// Whether two results say the same, whenever they said it.
pub fn is_same(left: &Value, right: &Value) -> bool {
    fn gist(result: &Value) -> impl Iterator<Item = (&String, &Value)> {
        result
            .entries(&[])
            .filter(|(field, _)| *field != "timestamp")
    }
    gist(left).eq(gist(right))
}

/// The `fresh` results and those `stored` ones that `stays` keeps, in order. One that has not
/// changed keeps its time.
pub fn merged(stored: &[Value], fresh: &[Value], stays: impl Fn(&Value) -> bool) -> Vec<Value> {
    let fresh = fresh
        .iter()
        .map(|new| stored.iter().find(|old| is_same(old, new)).unwrap_or(new));
    let mut all: Vec<_> = fresh
        .chain(stored.iter().filter(|old| stays(old)))
        .collect();
    all.sort_by_key(|result| key(result));
    all.dedup_by_key(|result| key(result));
    // If they do not all fit, failures and errors are the ones to keep.
    all.sort_by_key(|result| matches!(result.text(&["result"]), "pass" | "skip"));
    let mut room = MAX_BYTES;
    all.retain(|result| {
        room.checked_sub(result.to_string().len())
            .map(|left| room = left)
            .is_some()
    });
    all.sort_by_key(|result| key(result));
    all.into_iter().cloned().collect()
}

pub fn summary<'a>(results: impl Iterator<Item = &'a Value> + Clone) -> Value {
    let count = |status: Status| {
        (
            status.name(),
            results
                .clone()
                .filter(|it| it.text(&["result"]) == status.name())
                .count(),
        )
    };
    Status::ALL.map(count).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(rule: &str, status: &str, seconds: u8) -> Value {
        json!({"policy": "p", "rule": rule, "result": status, "timestamp": {"seconds": seconds}})
    }

    #[test]
    fn a_fresh_result_replaces_its_old_one_unless_it_says_the_same() {
        let stored = [
            sample("a", "pass", 1),
            sample("b", "pass", 1),
            sample("gone", "pass", 1),
            sample("kept", "fail", 1),
        ];
        let all = merged(
            &stored,
            &[sample("b", "fail", 2), sample("a", "pass", 2)],
            |old| old["rule"] != "gone",
        );
        assert_eq!(
            all,
            [
                sample("a", "pass", 1),
                sample("b", "fail", 2),
                sample("kept", "fail", 1)
            ]
        );
        assert_eq!(
            summary(all.iter()),
            json!({"pass": 1, "fail": 2, "warn": 0, "error": 0, "skip": 0})
        );
    }

    #[test]
    fn failures_are_the_last_to_be_left_out_of_a_full_report() {
        let long = |number: usize| {
            sample(
                &format!("{number:04000}"),
                if number < 400 { "pass" } else { "fail" },
                1,
            )
        };
        let all = merged(&[], &(0..500).map(long).collect::<Vec<_>>(), |_| true);
        assert!(json!(all).to_string().len() < MAX_BYTES + 1_000);
        assert_eq!(summary(all.iter())["fail"], 100);
    }
}
