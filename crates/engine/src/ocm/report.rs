//! The kept results of one policy, into which the plan of any part can be merged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lintel_expr::lookup::{KEY_SECRET, Lookup};
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::Part;
use super::outcome::{Entry, Outcome, RetryClass, Served, State};
use super::plan::Plan;
use super::related::RelatedObjects;
use crate::dialect::ocm::{ConfigurationPolicy, Given, ObjectTemplate};

#[derive(Default)]
pub struct Report {
    /// Of the version of the policy that the entries are about.
    digest: Option<u64>,
    /// Raw text is rendered only when the whole policy is planned.
    pub(super) templates: Arc<[ObjectTemplate]>,
    pub(super) entries: BTreeMap<Part, Entry>,
    readers: BTreeMap<Lookup, BTreeSet<Part>>,
    pub(super) ledger: RelatedObjects,
}

impl Report {
    /// Takes over from the status of a stored policy which objects are related to it, and which it
    /// created.
    pub fn resume(policy: &Value) -> Self {
        Self {
            ledger: RelatedObjects::of(policy.list(&["status", "relatedObjects"])),
            ..Self::default()
        }
    }

    /// Replaces all that is kept of the plan's part.
    pub fn merge(
        &mut self,
        Plan {
            part,
            digest,
            templates,
            entries,
        }: Plan,
    ) {
        let outdated: Vec<_> = self.within(&part).map(|(part, _)| part.clone()).collect();
        for (part, entry) in outdated
            .iter()
            .filter_map(|part| self.entries.remove_entry(part))
        {
            for lookup in &entry.reads {
                if self
                    .readers
                    .get_mut(lookup)
                    .is_some_and(|parts| parts.remove(&part) && parts.is_empty())
                {
                    self.readers.remove(lookup);
                }
            }
        }
        for (part, entry) in entries {
            for lookup in &entry.reads {
                self.readers
                    .entry(lookup.clone())
                    .or_default()
                    .insert(part.clone());
            }
            self.ledger.note(&entry.state);
            self.entries.insert(part, entry);
        }
        (self.digest, self.templates) = (Some(digest), templates);
    }

    /// The objects and lists on which the results rest.
    pub fn watched(&self) -> impl Iterator<Item = &Lookup> {
        self.readers.keys().filter(|it| {
            matches!(
                it,
                Lookup::Object(_) | Lookup::List { .. } | Lookup::EncryptionKey(_)
            )
        })
    }

    /// The parts to plan again now that an object was made, changed or deleted. None contains
    /// another.
    pub fn affected(&self, changed: &ObjectId) -> Vec<Part> {
        let ObjectId {
            api_version,
            kind,
            namespace,
            name,
        } = changed;
        let list = |namespace: &str| Lookup::List {
            api_version: api_version.clone(),
            kind: kind.clone(),
            namespace: namespace.into(),
        };
        let key = (kind == "Secret" && name == KEY_SECRET)
            .then(|| Lookup::EncryptionKey(namespace.clone()));
        let mut parts = BTreeSet::new();
        for lookup in [Lookup::Object(changed.clone()), list(namespace), list("")]
            .into_iter()
            .chain(key)
        {
            for part in self.readers.get(&lookup).into_iter().flatten() {
                let picks = self
                    .entries
                    .get(part)
                    .is_some_and(|entry| entry.picks_from.as_ref() == Some(&lookup));
                parts.insert(if picks {
                    part.child(name)
                } else {
                    part.clone()
                });
            }
        }
        let mut parts = Vec::from_iter(parts);
        parts.dedup_by(|later, earlier| earlier.contains(later));
        parts
    }

    /// The parts that planning all of `parts` comes to. None contains another.
    pub fn widened(
        &self,
        parts: impl IntoIterator<Item = Part>,
        policy: &ConfigurationPolicy,
    ) -> Vec<Part> {
        let parts: BTreeSet<_> = parts
            .into_iter()
            .map(|part| self.least_around(&part, policy))
            .collect();
        let mut parts = Vec::from_iter(parts);
        parts.dedup_by(|later, earlier| earlier.contains(later));
        parts
    }

    /// The parts that could not be judged or repaired, each with its message.
    pub fn troubles(&self) -> impl Iterator<Item = (&Part, RetryClass, &str)> {
        let outcomes = self
            .entries
            .iter()
            .filter_map(|(part, entry)| Some((part, entry.outcome()?)));
        outcomes.filter_map(|(part, outcome)| {
            Some((part, outcome.trouble?, outcome.steps.last()?.words().2))
        })
    }

    /// The diffs of `recordDiff: Log`, until the report is marked as published.
    pub fn diffs_to_log(&self) -> impl Iterator<Item = (&ObjectId, &str)> {
        self.outcomes()
            .filter(|it| !it.diff_to_log.is_empty())
            .map(|it| (&it.id, it.diff_to_log.as_str()))
    }

    /// Forgets the steps that led to how things stand, once the status has told of them.
    pub fn mark_published(&mut self) {
        for outcome in self.entries.values_mut().filter_map(Entry::outcome_mut) {
            outcome.steps.drain(..outcome.steps.len().saturating_sub(1));
            outcome.diff_to_log.clear();
        }
    }

    pub(super) fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.entries.values().filter_map(Entry::outcome)
    }

    pub(super) fn within<'r>(
        &'r self,
        part: &Part,
    ) -> impl Iterator<Item = (&'r Part, &'r Entry)> + Clone + use<'r> {
        let outer = part.clone();
        self.entries
            .range(part..)
            .take_while(move |(inner, _)| outer.contains(inner))
    }

    pub(super) fn served(&self, index: usize) -> Option<&Served> {
        if let State::Served(served) = &self.entries.get(&Part::template(index))?.state {
            Some(served)
        } else {
            None
        }
    }

    /// `part`, or the least around it whose parent is kept and sound.
    pub(super) fn least_around(&self, part: &Part, policy: &ConfigurationPolicy) -> Part {
        let template = part
            .template
            .and_then(|index| Some((index, self.templates.get(index)?)));
        let Some((index, template)) = template.filter(|_| self.digest == Some(policy.digest))
        else {
            return Part::POLICY;
        };
        let namespace = Part {
            name: None,
            ..part.clone()
        };
        let is_chosen = self
            .served(index)
            .is_some_and(|served| served.is_namespaced && template.namespace == Given::No);
        match self.entries.get(&namespace) {
            None if is_chosen => namespace,
            None => Part::template(index),
            Some(parent) if parent.picks_from.is_some() => part.clone(),
            Some(_) => namespace,
        }
    }
}
