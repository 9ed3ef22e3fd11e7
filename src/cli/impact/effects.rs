//! Compares the results of the current and the proposed policies for one object.

use std::collections::BTreeMap;

use lintel_compare::{Difference, Expected, diff};
use lintel_engine::eval::{Finding, Verdict, Write, WriteKind};
use lintel_engine::model::{Generation, OnRuleDelete, Policy, PolicyId, RuleBody};
use lintel_manifest::{Location, Origin};
use lintel_object::json::abbreviate;
use lintel_object::{FieldPath, Fields, ObjectId};
use serde::Serialize;

use super::PolicyVersion;
use crate::cli::offline::ObjectResult;

/// A way in which a policy change affects an object. The most severe comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Denied,
    Deleted,
    StillDenied,
    Changed,
    Generated,
    NotGenerated,
    Reported,
    Allowed,
}

impl Effect {
    pub fn description(self) -> &'static str {
        match self {
            Self::Denied => "newly denied",
            Self::Deleted => "deleted",
            Self::StillDenied => "denied for a new reason",
            Self::Changed => "changed",
            Self::Generated => "newly generated",
            Self::NotGenerated => "no longer generated",
            Self::Reported => "newly reported",
            Self::Allowed => "newly allowed",
        }
    }
}

/// One reason for an effect, and the line of the manifest that it concerns.
#[derive(Serialize)]
pub struct Detail {
    pub text: String,
    pub at: Option<Location>,
}

/// The effects on one object, by effect and by the policy that causes it.
pub type Changes = BTreeMap<(Effect, PolicyId), Vec<Detail>>;

/// One side of the comparison: a version of the policies, and its result for the object.
pub(super) struct Side<'a> {
    pub result: ObjectResult<'a>,
    pub policies: &'a PolicyVersion,
}

/// The changes that one policy's mutate rules made.
struct Mutation<'a> {
    policy: &'a Policy,
    differences: Vec<Difference>,
}

impl Side<'_> {
    fn is_denied(&self) -> bool {
        self.result.findings.iter().any(Finding::denies)
    }

    /// This side's finding for the same rule as `other`.
    fn counterpart(&self, other: &Finding) -> Option<&Finding<'_>> {
        self.result.findings.iter().find(|finding| {
            finding.policy.id == other.policy.id && finding.rule.name == other.rule.name
        })
    }

    /// Whether this side's policies have the rule of a finding from the other side.
    fn has_rule_of(&self, other: &Finding) -> bool {
        let policy = self.policies.set.get(&other.policy.id);
        policy.is_some_and(|policy| policy.rule(&other.rule.name).is_some())
    }

    /// What follows from a failure, apart from any denial. An enforcing ConfigurationPolicy changes
    /// or deletes the object, and any other failure is only reported.
    fn consequence(&self, finding: &Finding) -> Effect {
        let (RuleBody::Configure(_), Verdict::Fail(failure)) =
            (&finding.rule.body, &finding.verdict)
        else {
            return Effect::Reported;
        };
        let sources = &self.policies.sources;
        let document = sources.policy(finding.policy).value;
        let action = document.text(&["spec", "remediationAction"]);
        if !action.eq_ignore_ascii_case("enforce") {
            return Effect::Reported;
        }
        let template = sources.rule(finding.policy, finding.rule).value;
        let compliance = template.text(&["complianceType"]);
        if compliance.eq_ignore_ascii_case("mustnothave") || failure.differences.is_empty() {
            Effect::Deleted
        } else {
            Effect::Changed
        }
    }

    fn mutations(&self) -> BTreeMap<&PolicyId, Mutation<'_>> {
        let mut mutations = BTreeMap::new();
        let mut before = &self.result.object;
        for stage in &self.result.stages {
            // A policy that mutates and pins images has a stage for each.
            let mutation = mutations.entry(&stage.policy.id).or_insert(Mutation {
                policy: stage.policy,
                differences: Vec::new(),
            });
            mutation.differences.extend(diff(before, &stage.object));
            before = &stage.object;
        }
        mutations
    }

    fn writes(&self) -> BTreeMap<ObjectId, (&Finding<'_>, &Write)> {
        self.result
            .effective_writes()
            .map(|(finding, write)| (ObjectId::from_object(&write.object), (finding, write)))
            .collect()
    }
}

pub(super) fn compare(before: &Side, after: &Side, origin: Option<&Origin>) -> Changes {
    let mut comparison = Comparison {
        before,
        after,
        origin,
        changes: Changes::new(),
    };
    comparison.add_new_deletions();
    comparison.add_new_violations();
    // A denied request is never stored, so it mutates and generates nothing.
    if !after.is_denied() {
        comparison.add_lifted_denials();
        comparison.add_mutation_changes();
        comparison.add_write_changes();
    }
    comparison.changes
}

struct Comparison<'a> {
    before: &'a Side<'a>,
    after: &'a Side<'a>,
    /// `None` for an object from a cluster.
    origin: Option<&'a Origin>,
    changes: Changes,
}

impl Comparison<'_> {
    fn add(&mut self, effect: Effect, policy: &Policy, text: String, path: &FieldPath) {
        let at = self.origin.map(|origin| origin.locate(path));
        let details = self.changes.entry((effect, policy.id.clone())).or_default();
        details.push(Detail { text, at });
    }

    /// Adds a detail about the whole object, prefixed with the name of the finding's rule.
    fn add_for_rule(&mut self, effect: Effect, finding: &Finding, text: &str) {
        let text = format!("{}: {text}", finding.rule.name);
        self.add(effect, finding.policy, text, &FieldPath::ROOT);
    }

    /// Adds a detail for each difference of a finding, or its message if it has none.
    fn add_finding(&mut self, effect: Effect, finding: &Finding) {
        let differences = finding.differences();
        if differences.is_empty() {
            self.add_for_rule(effect, finding, &finding.message());
        }
        for (difference, reason) in differences {
            let text = format!("{}: {reason}", finding.rule.name);
            self.add(effect, finding.policy, text, &difference.path);
        }
    }

    fn add_new_deletions(&mut self) {
        for finding in &self.after.result.findings {
            if finding.deletes()
                && !self
                    .before
                    .counterpart(finding)
                    .is_some_and(Finding::deletes)
            {
                self.add_finding(Effect::Deleted, finding);
            }
        }
    }

    fn add_new_violations(&mut self) {
        let denial = if self.before.is_denied() {
            Effect::StillDenied
        } else {
            Effect::Denied
        };
        for finding in self
            .after
            .result
            .findings
            .iter()
            .filter(|finding| is_violation(finding))
        {
            let old = self
                .before
                .counterpart(finding)
                .filter(|old| old.is_failure_or_error());
            if finding.denies() && !old.is_some_and(Finding::denies) {
                self.add_finding(denial, finding);
            }

            let consequence = self.after.consequence(finding);
            let is_new = match consequence {
                // A denial is not also listed as reported.
                Effect::Reported => old.is_none() && !finding.denies(),
                _ => old.is_none_or(|old| self.before.consequence(old) != consequence),
            };
            if is_new {
                self.add_finding(consequence, finding);
            }
        }
    }

    fn add_lifted_denials(&mut self) {
        for old in self
            .before
            .result
            .findings
            .iter()
            .filter(|old| old.denies())
        {
            let reason = match self.after.counterpart(old) {
                Some(new) if new.is_failure_or_error() => {
                    "still fails, but no longer denies".into()
                }
                Some(new) if is_skipped(new) || !new.exceptions().is_empty() => new.message(),
                Some(_) => "now passes".into(),
                None if self.after.has_rule_of(old) => "no longer matches".into(),
                None => "the rule is gone".into(),
            };
            self.add_for_rule(Effect::Allowed, old, &reason);
        }
    }

    fn add_mutation_changes(&mut self) {
        if diff(self.before.result.patched(), self.after.result.patched()).is_empty() {
            return;
        }
        let old = self.before.mutations();
        let new = self.after.mutations();

        for (
            id,
            Mutation {
                policy,
                differences,
            },
        ) in &new
        {
            // A lookup may have read a Secret, so its values are hidden too.
            let hides_values = self.after.result.object.is_secret()
                || policy.rules.iter().any(|rule| rule.has_lookups);
            for difference in differences {
                if old
                    .get(id)
                    .is_some_and(|old| old.differences.contains(difference))
                {
                    continue;
                }
                let path = &difference.path;
                let text = match &difference.expected {
                    Expected::Value(_) if hides_values => format!("sets {path}"),
                    Expected::Value(value) => format!("sets {path} to {}", abbreviate(value)),
                    _ => format!("removes {path}"),
                };
                self.add(Effect::Changed, policy, text, path);
            }
        }

        for (
            id,
            Mutation {
                policy,
                differences,
            },
        ) in &old
        {
            for Difference { path, .. } in differences {
                let changes_path =
                    |new: &Mutation| new.differences.iter().any(|new| new.path == *path);
                if !new.get(id).is_some_and(changes_path) {
                    let text = format!("no longer changes {path}");
                    self.add(Effect::Changed, policy, text, path);
                }
            }
        }
    }

    fn add_write_changes(&mut self) {
        let old = self.before.writes();
        let new = self.after.writes();

        for (id, (finding, write)) in &new {
            if let Some((_, old_write)) = old.get(id) {
                let paths: Vec<_> = diff(&old_write.object, &write.object)
                    .iter()
                    .map(|difference| difference.path.to_string())
                    .collect();
                if !paths.is_empty() {
                    let text = format!("{id} differs at {}", paths.join(", "));
                    self.add_for_rule(Effect::Changed, finding, &text);
                }
            } else if matches!(write.kind, WriteKind::Update { .. }) {
                self.add_for_rule(Effect::Changed, finding, &format!("updates {id}"));
            } else {
                self.add_for_rule(Effect::Generated, finding, &id.to_string());
            }
        }

        for (id, (finding, write)) in old.iter().filter(|(id, _)| !new.contains_key(id)) {
            if matches!(write.kind, WriteKind::Update { .. }) {
                self.add_for_rule(Effect::Changed, finding, &format!("no longer updates {id}"));
            } else if self.deletes_downstream(finding, write) {
                self.add_for_rule(Effect::Deleted, finding, &id.to_string());
            } else {
                self.add_for_rule(Effect::NotGenerated, finding, &id.to_string());
            }
        }
    }

    /// Whether a downstream resource that only the current policies generate would be deleted.
    ///
    /// Only a synchronized resource is ever deleted.
    fn deletes_downstream(&self, old: &Finding, write: &Write) -> bool {
        let Some(generation) = old
            .rule
            .generation()
            .filter(|generation| generation.synchronize)
        else {
            return false;
        };
        if !self.after.has_rule_of(old) {
            return match generation.on_rule_delete {
                OnRuleDelete::Orphan => false,
                OnRuleDelete::DeleteAllButClones => !is_clone(generation, write),
                OnRuleDelete::DeleteAll => true,
            };
        }
        let new = self.after.counterpart(old);
        if old.policy.semantics().prunes_unrendered {
            // A GeneratingPolicy deletes whatever it stops generating, unless it fails.
            !new.is_some_and(Finding::is_failure_or_error)
        } else {
            // A classic rule deletes it only if the trigger stops matching. If the rule generates
            // another resource instead, or fails, the old one stays.
            new.is_none_or(is_skipped)
        }
    }
}

fn is_clone(generation: &Generation, write: &Write) -> bool {
    match generation.static_outputs().as_slice() {
        [] => write
            .object
            .labels()
            .get("generate.kyverno.io/source-kind")
            .is_some(),
        outputs => outputs
            .iter()
            .all(|output| output.source_namespace().is_some()),
    }
}

/// Whether a finding is a failure or an error. A DeletingPolicy gives a failure for each object
/// that it keeps, which does not count.
fn is_violation(finding: &Finding) -> bool {
    let is_kept = matches!(
        (&finding.rule.body, &finding.verdict),
        (RuleBody::Delete(_) | RuleBody::Cleanup, Verdict::Fail(_))
    );
    finding.is_failure_or_error() && !is_kept
}

fn is_skipped(finding: &Finding) -> bool {
    matches!(finding.verdict, Verdict::Skip(_))
}
