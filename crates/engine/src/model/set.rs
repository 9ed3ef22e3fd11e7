//! The policies in force.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use lintel_object::glob;
use lintel_object::partial::Detail;

use super::needs::Needs;
use super::{Exception, Phase, Policy, PolicyId, Rule};

/// An immutable snapshot of policies and exceptions, indexed by phase and kind. Requests share one,
/// and a change to any policy replaces it.
#[derive(Debug, Default)]
pub struct PolicySet {
    policies: Vec<Arc<Policy>>,
    pub exceptions: Vec<Arc<Exception>>,
    /// One for each of [`Phase::ALL`].
    indexes: [Index; Phase::ALL.len()],
    namespaces_with_confined_exceptions: HashSet<String>,
}

impl PolicySet {
    /// Sorts the policies into evaluation order: by [dialect](super::Semantics::order), then
    /// cluster-scoped before namespaced, and otherwise as given.
    pub fn new(mut policies: Vec<Arc<Policy>>, exceptions: Vec<Arc<Exception>>) -> Self {
        policies.sort_by_key(|policy| (policy.semantics().order, policy.id.namespace().is_some()));
        let exception_needs = Needs::of_exceptions(&exceptions);
        let indexes = Phase::ALL.map(|phase| Index::new(&policies, phase, &exception_needs));
        let namespaces_with_confined_exceptions = exceptions
            .iter()
            .filter_map(|exception| exception.confined_to.clone())
            .collect();
        Self {
            policies,
            exceptions,
            indexes,
            namespaces_with_confined_exceptions,
        }
    }

    pub fn has_confined_exceptions(&self, namespace: &str) -> bool {
        self.namespaces_with_confined_exceptions.contains(namespace)
    }

    /// A copy without the exceptions that have `background: false`.
    pub fn for_scans(&self) -> Self {
        let mut exceptions = self.exceptions.clone();
        exceptions.retain(|exception| exception.background);
        Self::new(self.policies.clone(), exceptions)
    }

    pub fn policies(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    pub fn get(&self, id: &PolicyId) -> Option<&Arc<Policy>> {
        self.policies.iter().find(|policy| policy.id == *id)
    }

    /// The policies that may match an object of `kind` in a phase, each with the rules that may.
    pub fn candidates(
        &self,
        phase: Phase,
        kind: &str,
    ) -> impl Iterator<Item = (&Policy, impl Iterator<Item = &Rule>)> {
        let entries = self.lookup(phase, kind).map_or(&[][..], |it| &it.entries);
        resolve(entries, &self.policies)
    }

    /// How much of an object of `kind` must be parsed to evaluate a phase.
    pub fn needed_detail(&self, phase: Phase, kind: &str) -> Detail<'_> {
        match self.lookup(phase, kind) {
            Some(candidates) if candidates.entries.is_empty() => Detail::Identity,
            Some(candidates) => candidates.needs.detail(),
            None => Detail::Whole,
        }
    }

    fn lookup(&self, phase: Phase, kind: &str) -> Option<&Candidates> {
        let index = self.indexes.get(phase as usize)?;
        Some(index.by_kind.get(kind).unwrap_or(&index.other_kinds))
    }
}

/// The rules of one phase, by the kinds that they name.
#[derive(Debug, Default)]
struct Index {
    by_kind: HashMap<String, Candidates>,
    /// The rules that name kinds by wildcard. They are also part of every list in `by_kind`.
    other_kinds: Candidates,
}

/// The rules of one phase that may match one kind.
#[derive(Debug, Default)]
struct Candidates {
    entries: Vec<Entry>,
    needs: Needs,
}

/// The position of a policy in the set, and the positions of some of its rules.
#[derive(Debug)]
struct Entry {
    policy: usize,
    rules: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RulePosition {
    policy: usize,
    rule: usize,
}

impl Index {
    fn new(policies: &[Arc<Policy>], phase: Phase, exception_needs: &Needs) -> Self {
        let mut named = HashMap::<String, BTreeSet<RulePosition>>::new();
        let mut wildcard = BTreeSet::new();
        for (policy_index, policy) in policies.iter().enumerate() {
            for (rule_index, rule) in policy.rules.iter().enumerate() {
                if !rule.runs_in(phase) {
                    continue;
                }
                let position = RulePosition {
                    policy: policy_index,
                    rule: rule_index,
                };
                for selector in rule.matches.kinds() {
                    if glob::has_wildcard(&selector.kind) {
                        wildcard.insert(position);
                    } else {
                        let positions = named.entry(selector.kind.clone()).or_default();
                        positions.insert(position);
                    }
                }
            }
        }

        let candidates = |entries: Vec<Entry>| {
            let mut needs = exception_needs.clone();
            for (_, rules) in resolve(&entries, policies) {
                rules.for_each(|rule| needs.add_rule(rule));
            }
            Candidates { entries, needs }
        };
        let by_kind = named
            .into_iter()
            .map(|(kind, positions)| {
                (
                    kind,
                    candidates(group_by_policy(positions.union(&wildcard))),
                )
            })
            .collect();
        Self {
            by_kind,
            other_kinds: candidates(group_by_policy(wildcard.iter())),
        }
    }
}

fn resolve<'a>(
    entries: &'a [Entry],
    policies: &'a [Arc<Policy>],
) -> impl Iterator<Item = (&'a Policy, impl Iterator<Item = &'a Rule>)> {
    entries.iter().filter_map(|entry| {
        let policy = &**policies.get(entry.policy)?;
        let rules = entry.rules.iter();
        Some((policy, rules.filter_map(|&rule| policy.rules.get(rule))))
    })
}

fn group_by_policy<'a>(sorted: impl Iterator<Item = &'a RulePosition>) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for position in sorted {
        match entries.last_mut() {
            Some(entry) if entry.policy == position.policy => entry.rules.push(position.rule),
            _ => entries.push(Entry {
                policy: position.policy,
                rules: vec![position.rule],
            }),
        }
    }
    entries
}
