//! Sums up effects by policy, namespace and workload. Nothing else is kept of the objects, and the
//! size of the sums is bounded.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lintel_engine::model::{ExceptionId, PolicyId};
use serde::Serialize;

use super::effects::{Changes, Detail, Effect};
use super::exceptions::{ExceptionUse, StaleException};
use super::workload::Workload;

/// The objects of further workloads are only counted.
const MAX_WORKLOADS_PER_GROUP: usize = 1_000;
const MAX_DETAILS_PER_WORKLOAD: usize = 10;

/// What a policy change means for one object.
pub struct ObjectImpact {
    /// `None` if there are no changes.
    pub workload: Option<Workload>,
    pub changes: Changes,
    pub exception_uses: Vec<ExceptionUse>,
}

/// The running sums, which become a [`Report`].
#[derive(Default)]
pub struct Tally {
    objects: usize,
    summary: BTreeMap<Effect, usize>,
    groups: BTreeMap<(Effect, PolicyId), GroupTally>,
    /// For each exception that applied, whether it had an effect on any object.
    pub exception_uses: HashMap<ExceptionId, bool>,
}

#[derive(Default)]
struct GroupTally {
    objects: usize,
    rows: BTreeMap<WorkloadKey, WorkloadRow>,
}

/// The order of the fields is the order of the output.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct WorkloadKey {
    namespace: String,
    kind: String,
    name: String,
}

/// The result of `impact`, and its JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub objects: usize,
    /// The number of objects with each effect.
    pub summary: BTreeMap<Effect, usize>,
    pub groups: Vec<Group>,
    pub stale_exceptions: Vec<StaleException>,
}

/// The objects on which one policy has one effect.
#[derive(Serialize)]
pub struct Group {
    pub effect: Effect,
    /// The policy's storage key.
    pub policy: String,
    pub objects: usize,
    pub workloads: Vec<WorkloadRow>,
}

/// The objects in a group that belong to one workload.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadRow {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub objects: usize,
    /// The details of the workload itself, or else of the first object that it owns.
    pub details: Vec<Detail>,
    /// The number of details that were left out.
    pub more_details: usize,
}

impl Tally {
    pub fn add(&mut self, impact: ObjectImpact) {
        self.objects += 1;
        for ExceptionUse { id, has_effect } in impact.exception_uses {
            *self.exception_uses.entry(id).or_default() |= has_effect;
        }
        let Some(workload) = impact.workload else {
            return;
        };

        // An object counts once for each effect, however many policies cause it.
        let effects: BTreeSet<_> = impact.changes.keys().map(|(effect, _)| *effect).collect();
        for effect in effects {
            *self.summary.entry(effect).or_default() += 1;
        }
        for (key, details) in impact.changes {
            self.groups.entry(key).or_default().add(&workload, details);
        }
    }

    pub fn into_report(self, stale_exceptions: Vec<StaleException>) -> Report {
        let mut groups = Vec::new();
        for ((effect, policy), group) in self.groups {
            groups.push(Group {
                effect,
                policy: policy.storage_key().to_owned(),
                objects: group.objects,
                workloads: group.rows.into_values().collect(),
            });
        }
        Report {
            objects: self.objects,
            summary: self.summary,
            groups,
            stale_exceptions,
        }
    }
}

impl GroupTally {
    fn add(&mut self, workload: &Workload, mut details: Vec<Detail>) {
        self.objects += 1;
        let key = WorkloadKey {
            namespace: workload.id.namespace.clone(),
            kind: workload.id.kind.clone(),
            name: workload.id.name.clone(),
        };
        if self.rows.len() >= MAX_WORKLOADS_PER_GROUP && !self.rows.contains_key(&key) {
            return;
        }

        let row = self.rows.entry(key).or_insert_with_key(|key| WorkloadRow {
            namespace: key.namespace.clone(),
            kind: key.kind.clone(),
            name: key.name.clone(),
            ..WorkloadRow::default()
        });
        row.objects += 1;
        if workload.is_object_itself || row.details.is_empty() {
            row.more_details = details.len().saturating_sub(MAX_DETAILS_PER_WORKLOAD);
            details.truncate(MAX_DETAILS_PER_WORKLOAD);
            row.details = details;
        }
    }
}
