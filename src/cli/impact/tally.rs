//! Effects summed up by policy, namespace and workload. It is all that is kept of the objects, and
//! it is bounded.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lintel_engine::dialect::classic::exception::ExceptionId;
use serde::Serialize;

use super::effects::{Changes, Detail, Effect};
use super::exceptions::Stale;
use super::workload::Workload;

/// For one effect of one policy. Further objects are only counted.
const MAX_WORKLOADS: usize = 1_000;
const MAX_DETAILS: usize = 10;

/// What a change of policies means for one object.
pub struct ObjectImpact {
    /// `None` if there are no changes.
    pub workload: Option<Workload>,
    pub changes: Changes,
    pub exceptions: Vec<(ExceptionId, bool)>,
}

/// By namespace, kind and name.
type Rows = BTreeMap<[String; 3], Row>;

#[derive(Default)]
pub struct Tally {
    objects: usize,
    summary: BTreeMap<Effect, usize>,
    groups: BTreeMap<(Effect, String), (usize, Rows)>,
    /// Whether each exception that applied has lifted anything.
    pub exceptions: HashMap<ExceptionId, bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub objects: usize,
    /// How many objects have each effect.
    pub summary: BTreeMap<Effect, usize>,
    pub groups: Vec<Group>,
    pub stale_exceptions: Vec<Stale>,
}

#[derive(Serialize)]
pub struct Group {
    pub effect: Effect,
    pub policy: String,
    pub objects: usize,
    pub workloads: Vec<Row>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub objects: usize,
    /// Of the workload itself, or else of the first object that it owns.
    pub details: Vec<Detail>,
    pub more_details: usize,
}

impl Tally {
    pub fn add(
        &mut self,
        ObjectImpact {
            workload,
            changes,
            exceptions,
        }: ObjectImpact,
    ) {
        self.objects += 1;
        for (key, lifts) in exceptions {
            *self.exceptions.entry(key).or_default() |= lifts;
        }
        let Some(Workload { id, is_itself }) = workload else {
            return;
        };
        for effect in changes
            .keys()
            .map(|(effect, _)| *effect)
            .collect::<BTreeSet<_>>()
        {
            *self.summary.entry(effect).or_default() += 1;
        }
        let key = [id.namespace, id.kind, id.name];
        for (group, mut details) in changes {
            let (objects, rows) = self.groups.entry(group).or_default();
            *objects += 1;
            if rows.len() >= MAX_WORKLOADS && !rows.contains_key(&key) {
                continue;
            }
            let [namespace, kind, name] = key.clone();
            let row = rows.entry(key.clone()).or_insert(Row {
                namespace,
                kind,
                name,
                ..Row::default()
            });
            row.objects += 1;
            if is_itself || row.details.is_empty() {
                row.more_details = details.len().saturating_sub(MAX_DETAILS);
                details.truncate(MAX_DETAILS);
                row.details = details;
            }
        }
    }

    pub fn into_report(self, stale_exceptions: Vec<Stale>) -> Report {
        let groups = self
            .groups
            .into_iter()
            .map(|((effect, policy), (objects, rows))| Group {
                effect,
                policy,
                objects,
                workloads: rows.into_values().collect(),
            });
        Report {
            objects: self.objects,
            summary: self.summary,
            groups: groups.collect(),
            stale_exceptions,
        }
    }
}
