//! How two judgements of one object differ.

use std::collections::BTreeMap;

use lintel_compare::{Difference, Expected, diff};
use lintel_engine::eval;
use lintel_engine::eval::{Finding, Verdict, Write};
use lintel_engine::model::{Policy, PolicySet, RuleBody};
use lintel_manifest::{Location, Origin, PolicySources};
use lintel_object::json::abbreviate;
use lintel_object::{FieldPath, Fields, ObjectId};
use serde::Serialize;

use crate::cli::offline::ObjectResult;

/// The gravest first.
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
    pub fn words(self) -> &'static str {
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

#[derive(Serialize)]
pub struct Detail {
    pub text: String,
    pub at: Option<Location>,
}

/// By effect and policy.
pub type Changes = BTreeMap<(Effect, String), Vec<Detail>>;

pub struct Side<'a> {
    pub judgement: ObjectResult<'a>,
    pub set: &'a PolicySet,
    pub written: &'a PolicySources,
}

impl Side<'_> {
    fn denials(&self) -> impl Iterator<Item = &Finding<'_>> {
        self.judgement
            .findings
            .iter()
            .filter(|finding| finding.denies())
    }

    /// This side's finding of the same rule.
    fn counterpart(&self, other: &Finding) -> Option<&Finding<'_>> {
        self.judgement
            .findings
            .iter()
            .find(|it| it.policy.key == other.policy.key && it.rule.name == other.rule.name)
    }

    /// What comes of a fault that denies nothing. A ConfigurationPolicy that enforces goes on to
    /// put it right.
    fn consequence(&self, finding: &Finding) -> Effect {
        let action = self
            .written
            .policy(finding.policy)
            .value
            .text(&["spec", "remediationAction"]);
        let compliance = self
            .written
            .rule(finding.policy, finding.rule)
            .value
            .text(&["complianceType"]);
        match (&finding.rule.body, &finding.verdict) {
            (RuleBody::Configure(_), Verdict::Fail(failure))
                if action.eq_ignore_ascii_case("enforce") =>
            {
                let forbids = compliance.eq_ignore_ascii_case("mustnothave")
                    || failure.differences.is_empty();
                if forbids {
                    Effect::Deleted
                } else {
                    Effect::Changed
                }
            }
            _ => Effect::Reported,
        }
    }

    /// What each policy's own mutations did.
    fn mutations(&self) -> BTreeMap<&str, (&Policy, Vec<Difference>)> {
        let mut before = &self.judgement.object;
        let stages = self.judgement.stages.iter();
        stages
            .map(|(policy, after)| {
                (
                    &*policy.key,
                    (*policy, diff(std::mem::replace(&mut before, after), after)),
                )
            })
            .collect()
    }

    fn writes(&self) -> BTreeMap<ObjectId, (&Finding<'_>, &Write)> {
        let writes = self
            .judgement
            .findings
            .iter()
            .flat_map(|it| it.writes.iter().map(move |write| (it, write)));
        writes
            .filter(|(_, it)| it.change != eval::WriteKind::None)
            .map(|it| (ObjectId::from_object(&it.1.object), it))
            .collect()
    }
}

struct Comparison<'a> {
    before: &'a Side<'a>,
    after: &'a Side<'a>,
    origin: Option<&'a Origin>,
    changes: Changes,
}

pub fn between(before: &Side, after: &Side, origin: Option<&Origin>) -> Changes {
    let mut comparison = Comparison {
        before,
        after,
        origin,
        changes: Changes::new(),
    };
    comparison.verdicts();
    // Nothing follows from a request that is denied.
    if after.denials().next().is_none() {
        comparison.mutations();
        comparison.writes();
    }
    comparison.changes
}

impl Comparison<'_> {
    fn add(&mut self, effect: Effect, policy: &Policy, text: String, path: &FieldPath) {
        let at = self.origin.map(|origin| origin.locate(path));
        self.changes
            .entry((effect, policy.key.clone()))
            .or_default()
            .push(Detail { text, at });
    }

    fn add_fault(&mut self, effect: Effect, finding: &Finding) {
        let rule = &finding.rule.name;
        let differences = finding.differences();
        if differences.is_empty() {
            self.add(
                effect,
                finding.policy,
                format!("{rule}: {}", finding.message()),
                &FieldPath::ROOT,
            );
        }
        for (difference, reason) in differences {
            self.add(
                effect,
                finding.policy,
                format!("{rule}: {reason}"),
                &difference.path,
            );
        }
    }

    fn verdicts(&mut self) {
        let before = self.before;
        let after = self.after;
        let was_denied = before.denials().next().is_some();
        for finding in after
            .judgement
            .findings
            .iter()
            .filter(|finding| finding.deletes())
        {
            if !before.counterpart(finding).is_some_and(Finding::deletes) {
                self.add_fault(Effect::Deleted, finding);
            }
        }
        // An object that a DeletingPolicy spares is not at fault.
        let is_spared = |it: &Finding| {
            matches!(
                (&it.rule.body, &it.verdict),
                (RuleBody::Delete(_), Verdict::Fail(_))
            )
        };
        for finding in after
            .judgement
            .findings
            .iter()
            .filter(|finding| finding.is_failure_or_error() && !is_spared(finding))
        {
            let old = before
                .counterpart(finding)
                .filter(|old| old.is_failure_or_error());
            let consequence = after.consequence(finding);
            if finding.denies() && !old.is_some_and(Finding::denies) {
                self.add_fault(
                    if was_denied {
                        Effect::StillDenied
                    } else {
                        Effect::Denied
                    },
                    finding,
                );
            }
            let is_news = old.is_none_or(|old| {
                consequence != Effect::Reported && before.consequence(old) != consequence
            });
            if is_news && !(finding.denies() && consequence == Effect::Reported) {
                self.add_fault(consequence, finding);
            }
        }
        for old in before
            .denials()
            .filter(|_| after.denials().next().is_none())
        {
            let fate = match after.counterpart(old) {
                Some(new) if new.is_failure_or_error() => {
                    "still fails, but no longer denies".into()
                }
                Some(new)
                    if matches!(new.verdict, Verdict::Skip(_)) || !new.exceptions().is_empty() =>
                {
                    new.message()
                }
                Some(_) => "now passes".into(),
                None if has_rule(after.set, old) => "no longer matches".into(),
                None => "the rule is gone".into(),
            };
            self.add(
                Effect::Allowed,
                old.policy,
                format!("{}: {fate}", old.rule.name),
                &FieldPath::ROOT,
            );
        }
    }

    fn mutations(&mut self) {
        if diff(
            self.before.judgement.patched(),
            self.after.judgement.patched(),
        )
        .is_empty()
        {
            return;
        }
        let old = self.before.mutations();
        let new = self.after.mutations();
        let of = |all: &BTreeMap<_, (_, Vec<Difference>)>, key| {
            all.get(key).map(|(_, it)| it.clone()).unwrap_or_default()
        };
        for (key, (policy, differences)) in &new {
            let earlier = of(&old, key);
            let is_hidden = self.after.judgement.object.is_secret()
                || policy.rules.iter().any(|rule| rule.has_lookups);
            for Difference {
                path,
                expected: wanted,
                ..
            } in differences.iter().filter(|it| !earlier.contains(it))
            {
                let text = match wanted {
                    Expected::Value(_) if is_hidden => format!("sets {path}"),
                    Expected::Value(value) => format!("sets {path} to {}", abbreviate(value)),
                    _ => format!("removes {path}"),
                };
                self.add(Effect::Changed, policy, text, path);
            }
        }
        for (key, (policy, differences)) in &old {
            let later = of(&new, key);
            for Difference { path, .. } in differences
                .iter()
                .filter(|it| later.iter().all(|new| new.path != it.path))
            {
                self.add(
                    Effect::Changed,
                    policy,
                    format!("no longer changes {path}"),
                    path,
                );
            }
        }
    }

    fn writes(&mut self) {
        let old = self.before.writes();
        let new = self.after.writes();
        for (id, (finding, write)) in &new {
            let earlier = old
                .get(id)
                .map(|(_, earlier)| diff(&earlier.object, &write.object));
            let (effect, text) = match (earlier, &write.change) {
                (Some(differences), _) if differences.is_empty() => continue,
                (Some(differences), _) => {
                    let paths = differences
                        .iter()
                        .map(|it| it.path.to_string())
                        .collect::<Vec<_>>()
                        .join(", ");
                    (Effect::Changed, format!("{id} differs at {paths}"))
                }
                (None, eval::WriteKind::Update { .. }) => {
                    (Effect::Changed, format!("updates {id}"))
                }
                (None, _) => (Effect::Generated, id.to_string()),
            };
            self.add(
                effect,
                finding.policy,
                format!("{}: {text}", finding.rule.name),
                &FieldPath::ROOT,
            );
        }
        for (id, (finding, write)) in old.iter().filter(|(id, _)| !new.contains_key(id)) {
            let (effect, text) = match write.change {
                eval::WriteKind::Update { .. } => {
                    (Effect::Changed, format!("no longer updates {id}"))
                }
                _ if self.deletes_what_was_made_by(finding, write) => {
                    (Effect::Deleted, id.to_string())
                }
                _ => (Effect::NotGenerated, id.to_string()),
            };
            self.add(
                effect,
                finding.policy,
                format!("{}: {text}", finding.rule.name),
                &FieldPath::ROOT,
            );
        }
    }

    /// A synchronized object goes when its trigger stops matching. With its rule it goes only if it
    /// is no clone, and not to be orphaned. If the rule now makes another object, or fails to, the
    /// old one stays.
    fn deletes_what_was_made_by(&self, old: &Finding, write: &Write) -> bool {
        if let Some(generation) = old
            .rule
            .generation()
            .filter(|_| old.policy.dialect.is_cel())
        {
            // A GeneratingPolicy lets go of nothing: what it no longer makes goes, unless it is in
            // error.
            let is_clone = write
                .object
                .labels()
                .get("generate.kyverno.io/source-kind")
                .is_some();
            return generation.synchronize
                && if has_rule(self.after.set, old) {
                    !self
                        .after
                        .counterpart(old)
                        .is_some_and(Finding::is_failure_or_error)
                } else {
                    !is_clone && !generation.orphan_on_policy_delete
                };
        }
        let generate = self
            .before
            .written
            .rule(old.policy, old.rule)
            .value
            .at(&["generate"]);
        let is_clone = generate
            .list(&["foreach"])
            .iter()
            .chain([generate])
            .all(|it| it.get("data").is_none());
        generate.at(&["synchronize"]) == true
            && if has_rule(self.after.set, old) {
                self.after
                    .counterpart(old)
                    .is_none_or(|new| matches!(new.verdict, Verdict::Skip(_)))
            } else {
                !is_clone && generate.at(&["orphanDownstreamOnPolicyDelete"]) != true
            }
    }
}

fn has_rule(set: &PolicySet, finding: &Finding) -> bool {
    set.find(&finding.policy.key).is_some_and(|policy| {
        policy
            .rules
            .iter()
            .any(|rule| rule.name == finding.rule.name)
    })
}
