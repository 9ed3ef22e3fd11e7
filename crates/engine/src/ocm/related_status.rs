//! Builds `status.relatedObjects`, and shrinks it to fit in the policy's object.
//!
//! After a restart, this list is the only record of which objects to prune.

use std::collections::BTreeMap;

use lintel_object::{Fields, ObjectId};
use serde_json::{Map, Value, json};

use super::Report;
use super::message::{COMPLIANT, NON_COMPLIANT, compliance_state};
use super::related::{CREATING_REASON, CurrentObject, Record};
use crate::model::ocm::{ConfigurationPolicy, Pruning};

/// The value of `status.relatedObjects`.
pub struct RelatedStatus {
    pub entries: Vec<Value>,
    /// How many objects that pruning needs were left out for lack of space.
    pub unrecorded_count: usize,
}

/// An entry of `status.relatedObjects`, before the list is shrunk.
struct Candidate {
    /// `None` once the entry has been dropped.
    entry: Option<Value>,
    is_needed_for_pruning: bool,
}

/// A way to save space.
#[derive(Clone, Copy)]
enum Reduction {
    RemoveDiff,
    DropIfCompliantAndUnneeded,
    DropIfUnneeded,
    /// Removes `compliant` and `reason`.
    RemoveResult,
    Drop,
}

/// The reductions, starting with the one that loses the least important data.
const REDUCTIONS: [Reduction; 5] = [
    Reduction::RemoveDiff,
    Reduction::DropIfCompliantAndUnneeded,
    Reduction::DropIfUnneeded,
    Reduction::RemoveResult,
    Reduction::Drop,
];

impl Report {
    /// Lists the current objects, and the detached ones that pruning still needs, in at most
    /// `max_bytes` of JSON.
    pub(super) fn related_status(
        &self,
        policy: &ConfigurationPolicy,
        max_bytes: usize,
    ) -> RelatedStatus {
        let records = &self.related.records;
        let current = self.current_objects();
        let has_unknown_targets = self.has_unknown_targets();

        let mut entries = BTreeMap::new();
        for (key, object) in &current {
            let record = records.get(key);
            let created_uid = record.and_then(|record| record.created_uid.as_deref());
            entries.insert(key, current_entry(object, created_uid));
        }
        for (key, record) in records {
            if record.is_unconfirmed {
                let entry = base_entry(&record.id, NON_COMPLIANT, CREATING_REASON);
                entries.insert(key, with_created_uid(entry, record));
                continue;
            }
            if current.contains_key(key) {
                continue;
            }

            let is_needed = is_needed_for_pruning(record, policy.pruning);
            let is_listed = if has_unknown_targets {
                is_needed || record.created_uid.is_some()
            } else {
                is_needed && policy.enforces
            };
            if is_listed {
                let state = compliance_state(record.is_compliant);
                let entry = base_entry(&record.id, state, &record.reason);
                entries.insert(key, with_created_uid(entry, record));
            }
        }

        let candidates = entries.into_iter().map(|(key, entry)| Candidate {
            entry: Some(entry),
            is_needed_for_pruning: records
                .get(key)
                .is_some_and(|record| is_needed_for_pruning(record, policy.pruning)),
        });
        shrink_to_fit(candidates.collect(), max_bytes)
    }
}

fn is_needed_for_pruning(record: &Record, pruning: Pruning) -> bool {
    record.is_unconfirmed || record.removal(pruning).is_some()
}

/// An entry without `properties`.
fn base_entry(id: &ObjectId, state: &str, reason: &str) -> Value {
    let mut entry = json!({
        "object": {
            "apiVersion": id.api_version,
            "kind": id.kind,
            "metadata": {"name": id.name},
        },
        "compliant": state,
        "reason": reason,
    });
    if !id.namespace.is_empty() {
        let metadata = entry.map_mut(&["object", "metadata"]);
        metadata.insert("namespace".into(), id.namespace.as_str().into());
    }
    entry
}

/// The entry of a current object. `created_uid` is the UID of the object of that name that the
/// policy created, if any.
fn current_entry(object: &CurrentObject, created_uid: Option<&str>) -> Value {
    let state = compliance_state(object.observation.is_compliant());
    let mut entry = base_entry(&object.id, state, object.observation.object_reason());
    if let Some(outcome) = object.existing
        && let Some(uid) = outcome.uid.as_deref()
    {
        let properties = entry.map_mut(&["properties"]);
        insert_ownership(properties, uid, created_uid);
        if !outcome.diff.is_empty() {
            properties.insert("diff".into(), outcome.diff.as_str().into());
        }
        if outcome.matches_after_dry_run {
            properties.insert("matchesAfterDryRun".into(), true.into());
        }
    }
    entry
}

/// Adds `properties` if the policy created the record's object.
fn with_created_uid(mut entry: Value, record: &Record) -> Value {
    if let Some(uid) = &record.created_uid {
        insert_ownership(entry.map_mut(&["properties"]), uid, Some(uid));
    }
    entry
}

fn insert_ownership(properties: &mut Map<String, Value>, uid: &str, created_uid: Option<&str>) {
    let is_created_by_policy = created_uid == Some(uid);
    properties.insert("createdByPolicy".into(), is_created_by_policy.into());
    if !uid.is_empty() {
        properties.insert("uid".into(), uid.into());
    }
}

/// Applies each reduction in turn, from the last entry backwards, until the entries fit.
fn shrink_to_fit(mut candidates: Vec<Candidate>, max_bytes: usize) -> RelatedStatus {
    let mut total_bytes: usize = candidates.iter().map(Candidate::size_bytes).sum();
    for reduction in REDUCTIONS {
        for candidate in candidates.iter_mut().rev() {
            if total_bytes <= max_bytes {
                break;
            }
            total_bytes -= candidate.size_bytes();
            candidate.reduce(reduction);
            total_bytes += candidate.size_bytes();
        }
    }

    let mut status = RelatedStatus {
        entries: Vec::new(),
        unrecorded_count: 0,
    };
    for candidate in candidates {
        match candidate.entry {
            Some(entry) => status.entries.push(entry),
            None if candidate.is_needed_for_pruning => status.unrecorded_count += 1,
            None => {}
        }
    }
    status
}

impl Candidate {
    /// The size of the entry's JSON, and of the comma after it.
    fn size_bytes(&self) -> usize {
        match &self.entry {
            Some(entry) => entry.to_string().len() + 1,
            None => 0,
        }
    }

    fn reduce(&mut self, reduction: Reduction) {
        let Some(entry) = &mut self.entry else {
            return;
        };
        match reduction {
            Reduction::RemoveDiff => {
                entry.remove_at(&["properties"], "diff");
            }
            Reduction::DropIfCompliantAndUnneeded => {
                if !self.is_needed_for_pruning && entry.text(&["compliant"]) == COMPLIANT {
                    self.entry = None;
                }
            }
            Reduction::DropIfUnneeded => {
                if !self.is_needed_for_pruning {
                    self.entry = None;
                }
            }
            Reduction::RemoveResult => {
                entry.remove_at(&[], "compliant");
                // This reason is what marks a creation as unconfirmed after a restart.
                if entry.text(&["reason"]) != CREATING_REASON {
                    entry.remove_at(&[], "reason");
                }
            }
            Reduction::Drop => self.entry = None,
        }
    }
}
