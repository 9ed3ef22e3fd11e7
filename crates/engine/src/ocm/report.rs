//! Stores the latest results of one policy, and finds the parts that a change affects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lintel_expr::lookup::{KEY_SECRET, Lookup};
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::Part;
use super::outcome::{ApiResource, Entry, Outcome, RetryClass, State};
use super::plan::Plan;
use super::related::RelatedObjects;
use crate::model::ocm::{ConfigurationPolicy, MetadataField, ObjectTemplate};

/// The latest results of one policy. The plan of any part can be merged into it.
#[derive(Default)]
pub struct Report {
    /// The digest of the policy that was last evaluated.
    digest: Option<u64>,
    /// The policy's templates. Raw text is rendered again only when the whole policy is planned.
    pub(super) templates: Arc<[ObjectTemplate]>,
    /// The entries are boxed to save memory, as about half of a `BTreeMap`'s slots are unused.
    pub(super) entries: BTreeMap<Part, Box<Entry>>,
    /// Each lookup with each part whose entry depends on it. Most have one part, for which a set of
    /// its own would take a kilobyte.
    readers: BTreeSet<(Lookup, Part)>,
    pub(super) related: RelatedObjects,
}

impl Report {
    /// Starts a report from the status of a stored policy, which lists its related objects and says
    /// which of them it created.
    pub fn from_status(policy: &Value) -> Self {
        Self {
            related: RelatedObjects::from_status(policy.list(&["status", "relatedObjects"])),
            ..Self::default()
        }
    }

    /// Replaces the results of the plan's part and of all its descendants.
    pub fn merge(&mut self, plan: Plan) {
        let outdated: Vec<_> = self
            .entries_within(&plan.part)
            .map(|(part, _)| part.clone())
            .collect();
        for part in &outdated {
            self.remove_entry(part);
        }
        for (part, entry) in plan.entries {
            self.insert_entry(part, entry);
        }
        self.digest = Some(plan.digest);
        self.templates = plan.templates;
    }

    fn remove_entry(&mut self, part: &Part) {
        let Some(entry) = self.entries.remove(part) else {
            return;
        };
        for lookup in entry.reads {
            self.readers.remove(&(lookup, part.clone()));
        }
    }

    fn insert_entry(&mut self, part: Part, entry: Box<Entry>) {
        for lookup in &entry.reads {
            self.readers.insert((lookup.clone(), part.clone()));
        }
        self.related.update(&entry.state);
        self.entries.insert(part, entry);
    }

    /// The objects and lists that the results depend on, which the caller should watch. One that
    /// several parts depend on is repeated.
    pub fn watched_lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.readers
            .iter()
            .map(|(lookup, _)| lookup)
            .filter(|lookup| {
                matches!(
                    lookup,
                    Lookup::Object(_) | Lookup::List { .. } | Lookup::EncryptionKey(_)
                )
            })
    }

    /// The parts to plan again after an object was created, updated or deleted. None of them
    /// contains another.
    pub fn affected_parts(&self, changed: &ObjectId) -> Vec<Part> {
        let mut parts = BTreeSet::new();
        for lookup in lookups_that_include(changed) {
            let onward = self.readers.range((lookup.clone(), Part::POLICY)..);
            for (_, part) in onward.take_while(|(read, _)| *read == lookup) {
                let entry = self.entries.get(part);
                if entry.is_some_and(|entry| entry.child_list.as_ref() == Some(&lookup)) {
                    parts.insert(part.child(&changed.name));
                } else {
                    parts.insert(part.clone());
                }
            }
        }
        outermost(parts)
    }

    /// The parts that the planner will really plan if it is asked for each of `parts`. None of them
    /// contains another.
    pub fn plannable_parts(
        &self,
        parts: impl IntoIterator<Item = Part>,
        policy: &ConfigurationPolicy,
    ) -> Vec<Part> {
        let plannable = parts
            .into_iter()
            .map(|part| self.plannable_part(&part, policy));
        outermost(plannable.collect())
    }

    /// The parts that could not be evaluated or enforced, each with its error message.
    pub fn errors(&self) -> impl Iterator<Item = (&Part, RetryClass, &str)> {
        self.entries.iter().filter_map(|(part, entry)| {
            let outcome = entry.outcome()?;
            Some((part, outcome.retry?, outcome.steps.last()?.phrase()))
        })
    }

    /// The diffs of `recordDiff: Log`. They are available until the report is marked as published.
    pub fn diffs_to_log(&self) -> impl Iterator<Item = (&ObjectId, &str)> {
        self.outcomes()
            .filter(|outcome| !outcome.diff_to_log.is_empty())
            .filter_map(|outcome| Some((outcome.target.as_ref()?, outcome.diff_to_log.as_str())))
    }

    /// Discards the diffs to log, and all but the last step of each outcome. Call it once the
    /// status has been written.
    pub fn mark_published(&mut self) {
        for outcome in self
            .entries
            .values_mut()
            .filter_map(|entry| entry.outcome_mut())
        {
            outcome.steps.drain(..outcome.steps.len().saturating_sub(1));
            outcome.diff_to_log.clear();
        }
    }

    pub(super) fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.entries.values().filter_map(|entry| entry.outcome())
    }

    /// The entries of `part` and its descendants.
    pub(super) fn entries_within<'r>(
        &'r self,
        part: &Part,
    ) -> impl Iterator<Item = (&'r Part, &'r Entry)> + Clone + use<'r> {
        let ancestor = part.clone();
        self.entries
            .range(part..)
            .take_while(move |(part, _)| ancestor.contains(part))
            .map(|(part, entry)| (part, &**entry))
    }

    /// The discovery data of the template at `index`, unless the template failed or was skipped.
    pub(super) fn api_resource(&self, index: usize) -> Option<&ApiResource> {
        match &self.entries.get(&Part::template(index))?.state {
            State::Served(resource) => Some(resource),
            _ => None,
        }
    }

    /// Returns `part`, or its nearest ancestor that can be planned on its own. A part can be if the
    /// report has a successful result of its parent, for this version of the policy.
    pub(super) fn plannable_part(&self, part: &Part, policy: &ConfigurationPolicy) -> Part {
        if self.digest != Some(policy.digest) {
            return Part::POLICY;
        }
        let Some(index) = part.template else {
            return Part::POLICY;
        };
        let Some(template) = self.templates.get(index) else {
            return Part::POLICY;
        };

        let namespace_part = Part {
            name: None,
            ..part.clone()
        };
        let resource = self.api_resource(index);
        let uses_namespace_selector = resource.is_some_and(|resource| resource.is_namespaced)
            && template.namespace == MetadataField::Unset;
        match self.entries.get(&namespace_part) {
            Some(entry) if entry.child_list.is_some() => part.clone(),
            Some(_) => namespace_part,
            None if uses_namespace_selector => namespace_part,
            None => Part::template(index),
        }
    }
}

/// The lookups whose answers can change when the object `id` does.
fn lookups_that_include(id: &ObjectId) -> Vec<Lookup> {
    let list = |namespace: &str| Lookup::List {
        api_version: id.api_version.clone(),
        kind: id.kind.clone(),
        namespace: namespace.into(),
    };
    let mut lookups = vec![Lookup::Object(id.clone()), list(&id.namespace), list("")];
    if id.kind == "Secret" && id.name == KEY_SECRET {
        lookups.push(Lookup::EncryptionKey(id.namespace.clone()));
    }
    lookups
}

/// Drops each part that another part contains.
fn outermost(parts: BTreeSet<Part>) -> Vec<Part> {
    let mut parts: Vec<_> = parts.into_iter().collect();
    parts.dedup_by(|later, earlier| earlier.contains(later));
    parts
}
