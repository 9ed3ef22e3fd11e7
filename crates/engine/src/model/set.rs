//! The policies in force: an immutable snapshot, indexed by kind, that requests share and a reload
//! swaps whole.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use lintel_expr::variables::Text;
use lintel_object::glob;
use lintel_object::kinds::KindSelector;

use super::{
    Exception, FailureAction, MutateExisting, Patch, Policy, PolicyId, Rule, RuleBody, Target,
};
use crate::dialect::cel::Targets;

/// When a rule runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    Mutate,
    Validate,
    /// Rules that a request only triggers: generate and mutate-existing.
    Background,
    /// Rules that run on a schedule, over stored objects.
    Delete,
}

impl Rule {
    pub fn phase(&self) -> Phase {
        match &self.body {
            RuleBody::Mutate(_) => Phase::Mutate,
            RuleBody::Configure(configuration) if configuration.repairs() => Phase::Mutate,
            RuleBody::Validate(_) | RuleBody::Configure(_) | RuleBody::Broken(_) => Phase::Validate,
            RuleBody::MutateExisting(_) | RuleBody::Generate(_) => Phase::Background,
            RuleBody::Delete(_) | RuleBody::Cleanup => Phase::Delete,
        }
    }

    /// Whether its failure or error can deny a request, in some namespace.
    pub fn may_deny(&self) -> bool {
        match &self.body {
            RuleBody::Validate(it) => {
                it.action == FailureAction::Enforce
                    || it
                        .overrides
                        .iter()
                        .any(|it| it.action == FailureAction::Enforce)
            }
            RuleBody::Mutate(_) | RuleBody::Broken(_) => true,
            RuleBody::Configure(configuration) => configuration.denies(),
            RuleBody::Generate(_)
            | RuleBody::MutateExisting(_)
            | RuleBody::Delete(_)
            | RuleBody::Cleanup => false,
        }
    }
}

impl Policy {
    /// The one namespace that `written` can stand for, or nothing for any.
    pub fn namespace_of(&self, written: &Text) -> String {
        let fixed = Some(written.sketch("*")).filter(|name| !glob::has_wildcard(name));
        self.namespace.clone().or(fixed).unwrap_or_default()
    }

    /// The kinds whose objects it may change. One that a variable names may be any.
    pub fn mutated_kinds(&self) -> Vec<KindSelector> {
        let of_rule = |rule: &Rule| match &rule.body {
            RuleBody::MutateExisting(MutateExisting {
                patch: Patch::Cel(program),
                ..
            }) => match &program.body.targets {
                Some(Targets::Matching(constraints)) => {
                    constraints.filters().kinds().cloned().collect()
                }
                _ => Vec::from_iter(KindSelector::parse("*")),
            },
            RuleBody::MutateExisting(mutation) => {
                let kind = |it: &Target| {
                    [
                        it.address.api_version.sketch("*"),
                        it.address.kind.sketch("*"),
                    ]
                    .join("/")
                };
                mutation
                    .targets
                    .iter()
                    .filter_map(|target| KindSelector::parse(&kind(target)))
                    .collect()
            }
            _ => rule
                .matches
                .kinds()
                .filter(|_| rule.phase() == Phase::Mutate)
                .cloned()
                .collect::<Vec<_>>(),
        };
        self.rules.iter().flat_map(of_rule).collect()
    }

    pub fn rule(&self, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.name == name)
    }

    /// Whether validating with it can change the reply to a request. If not, that can wait until
    /// the reply is out.
    pub fn shapes_reply(&self) -> bool {
        self.emits_warnings || self.enforces()
    }

    pub fn enforces(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.phase() == Phase::Validate && rule.may_deny())
    }
}

#[derive(Debug, Default)]
pub struct PolicySet {
    policies: Vec<Arc<Policy>>,
    pub exceptions: Vec<Arc<Exception>>,
    indexes: HashMap<Phase, Index>,
    namespaces_with_confined_exceptions: HashSet<String>,
}

/// Positions of policies and of their rules, in order.
type Positions = Vec<(usize, Vec<usize>)>;

#[derive(Debug, Default)]
struct Index {
    by_kind: HashMap<String, Positions>,
    /// The rules that name kinds by wildcard. They are part of every list in `by_kind` too.
    other_kinds: Positions,
}

impl PolicySet {
    /// Native policies run after the older kinds, and then the newer. Within each, cluster-wide
    /// policies run before namespaced ones, and otherwise in the order given.
    pub fn new(mut policies: Vec<Arc<Policy>>, exceptions: Vec<Arc<Exception>>) -> Self {
        policies.sort_by_key(|it| (it.semantics().order, it.id.namespace().is_some()));
        let phases = [
            Phase::Mutate,
            Phase::Validate,
            Phase::Background,
            Phase::Delete,
        ];
        Self {
            indexes: phases
                .map(|phase| (phase, Index::new(&policies, phase)))
                .into(),
            namespaces_with_confined_exceptions: exceptions
                .iter()
                .filter_map(|it| it.confined_to.clone())
                .collect(),
            policies,
            exceptions,
        }
    }

    pub fn has_confined_exceptions(&self, namespace: &str) -> bool {
        self.namespaces_with_confined_exceptions.contains(namespace)
    }

    /// The same, with only the exceptions that count in a scan.
    pub fn for_scans(&self) -> Self {
        Self::new(
            self.policies.clone(),
            self.exceptions
                .iter()
                .filter(|it| it.background)
                .cloned()
                .collect(),
        )
    }

    pub fn policies(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    pub fn get(&self, id: &PolicyId) -> Option<&Arc<Policy>> {
        self.policies.iter().find(|policy| policy.id == *id)
    }

    pub fn find(&self, key: &str) -> Option<&Arc<Policy>> {
        self.policies.iter().find(|policy| policy.key == key)
    }

    /// The policies that may concern `kind` in a phase, each with the rules that may.
    pub fn candidates(
        &self,
        phase: Phase,
        kind: &str,
    ) -> impl Iterator<Item = (&Policy, impl Iterator<Item = &Rule>)> {
        let positions = self
            .indexes
            .get(&phase)
            .map(|index| index.by_kind.get(kind).unwrap_or(&index.other_kinds));
        positions
            .into_iter()
            .flatten()
            .filter_map(|(policy, rules)| {
                let policy = &**self.policies.get(*policy)?;
                Some((
                    policy,
                    rules.iter().filter_map(|rule| policy.rules.get(*rule)),
                ))
            })
    }
}

impl Index {
    fn new(policies: &[Arc<Policy>], phase: Phase) -> Self {
        let mut named = HashMap::<String, BTreeSet<_>>::new();
        let mut wild = BTreeSet::new();
        for (policy_at, policy) in policies.iter().enumerate() {
            for (rule_at, rule) in policy
                .rules
                .iter()
                .enumerate()
                .filter(|(_, rule)| rule.phase() == phase)
            {
                for selector in rule.matches.kinds() {
                    let list = if glob::has_wildcard(&selector.kind) {
                        &mut wild
                    } else {
                        named.entry(selector.kind.clone()).or_default()
                    };
                    list.insert((policy_at, rule_at));
                }
            }
        }
        let grouped = |pairs: &BTreeSet<(usize, usize)>| {
            let mut positions = Positions::new();
            for &(policy, rule) in pairs.union(&wild) {
                match positions.last_mut() {
                    Some((last, rules)) if *last == policy => rules.push(rule),
                    _ => positions.push((policy, vec![rule])),
                }
            }
            positions
        };
        Self {
            by_kind: named
                .into_iter()
                .map(|(kind, pairs)| (kind, grouped(&pairs)))
                .collect(),
            other_kinds: grouped(&wild),
        }
    }
}
