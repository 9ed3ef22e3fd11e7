//! Tracks a policy's related objects, and decides which of them to prune.
//!
//! An object is *current* while a template targets it, and *detached* after that. Only an `enforce`
//! policy prunes: its detached objects after each evaluation, and all of its objects when it is
//! deleted. After an error the targets are unknown, so no object counts as detached.

use std::collections::{BTreeMap, BTreeSet};

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::message::COMPLIANT;
use super::outcome::{Creation, Observation, Outcome, RetryClass, State};
use super::{Part, Report};
use crate::model::ocm::{ConfigurationPolicy, Pruning};

/// The name of the related object of an unnamed template that no object matches.
pub const NO_NAME: &str = "-";
/// The reason of a related object while its creation is unconfirmed.
pub(super) const CREATING_REASON: &str = "K8s creation requested";

/// An object to prune.
#[derive(Clone, Debug, PartialEq)]
pub struct Removal {
    pub id: ObjectId,
    /// If this is set, the object may be deleted only if it still has this UID.
    pub uid: Option<String>,
}

/// The identity of an object. It has no version, because every version of a kind serves the same
/// objects. The status lists objects in this order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ObjectKey {
    kind: String,
    namespace: String,
    name: String,
    group: String,
}

impl ObjectKey {
    fn new(id: &ObjectId) -> Self {
        Self {
            kind: id.kind.clone(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            group: Gvk::new(&id.api_version, &id.kind).group.to_owned(),
        }
    }
}

/// The current objects of a policy, and the detached ones that have yet to be pruned. Unlike a
/// report's entries, a record survives when its part is planned again.
#[derive(Default)]
pub(super) struct RelatedObjects {
    pub records: BTreeMap<ObjectKey, Record>,
}

/// The last known state of one related object.
#[derive(Default)]
pub(super) struct Record {
    pub id: ObjectId,
    pub is_compliant: bool,
    pub reason: String,
    /// The object's UID, if the policy created it.
    pub created_uid: Option<String>,
    /// Whether the policy started to create the object, and does not know the result yet.
    pub is_unconfirmed: bool,
}

impl RelatedObjects {
    /// Reads the entries of `status.relatedObjects`.
    pub fn from_status(entries: &[Value]) -> Self {
        let records = entries
            .iter()
            .map(Record::from_status)
            .map(|record| (ObjectKey::new(&record.id), record))
            .collect();
        Self { records }
    }

    /// Updates the records of the objects that a part's new state is about.
    pub fn update(&mut self, state: &State) {
        let outcome = match state {
            State::Evaluated(outcome) => outcome,
            // An object that stopped violating a `mustnothave` becomes detached. Recording it as
            // absent keeps it from being pruned.
            State::NotForbidden(id) => &Outcome::new(id, Observation::Absent),
            State::Parent | State::Served(_) | State::Skipped => return,
        };
        let Some(observation) = outcome.steps.last() else {
            return;
        };

        for id in related_ids(outcome) {
            let record = self.records.entry(ObjectKey::new(&id)).or_default();
            record.id = id;
            record.is_compliant = observation.is_compliant();
            record.reason = observation.object_reason().into();

            let is_created_by_policy = match &outcome.creation {
                None => false,
                Some(Creation::New) => true,
                // A replacement belongs to the policy only if the replaced object did. Replacing an
                // object that had no UID counts as creating a new one.
                Some(Creation::Replacement { old_uid }) => {
                    old_uid.is_empty() || record.created_uid.as_ref() == Some(old_uid)
                }
            };
            if is_created_by_policy {
                record.created_uid.clone_from(&outcome.uid);
                record.is_unconfirmed = false;
            }
        }
    }
}

impl Record {
    fn from_status(entry: &Value) -> Self {
        let uid = entry.text(&["properties", "uid"]);
        let is_created = entry.at(&["properties", "createdByPolicy"]) == true && !uid.is_empty();
        let reason = entry.text(&["reason"]);
        Self {
            id: ObjectId::from_object(entry.at(&["object"])),
            is_compliant: entry.text(&["compliant"]) == COMPLIANT,
            reason: reason.into(),
            created_uid: is_created.then(|| uid.into()),
            is_unconfirmed: reason == CREATING_REASON,
        }
    }

    /// Returns the delete that prunes this object, or `None` if `pruning` leaves the object alone.
    pub fn removal(&self, pruning: Pruning) -> Option<Removal> {
        let uid = match pruning {
            Pruning::None => return None,
            Pruning::DeleteIfCreated => Some(self.created_uid.clone()?),
            Pruning::DeleteAll if self.satisfies_must_not_have() => return None,
            Pruning::DeleteAll if self.id.name == NO_NAME => return None,
            Pruning::DeleteAll => None,
        };
        Some(Removal {
            id: self.id.clone(),
            uid,
        })
    }

    /// Whether a `mustnothave` template found the object absent or allowed, or deleted it. An
    /// object that has this name later is not the policy's to delete.
    fn satisfies_must_not_have(&self) -> bool {
        self.reason == Observation::Absent.object_reason()
            || self.reason == Observation::Deleted.object_reason()
    }
}

/// The objects that an outcome adds to `status.relatedObjects`.
fn related_ids(outcome: &Outcome) -> Vec<ObjectId> {
    let Some(target) = &outcome.target else {
        return Vec::new();
    };
    let with_name = |name: &str| ObjectId {
        name: name.into(),
        ..target.clone()
    };
    if !target.name.is_empty() {
        vec![target.clone()]
    } else if outcome.matching_names.is_empty() {
        vec![with_name(NO_NAME)]
    } else {
        outcome
            .matching_names
            .iter()
            .map(|name| with_name(name))
            .collect()
    }
}

/// An object that a template targets, with its latest result.
pub(super) struct CurrentObject<'r> {
    pub id: ObjectId,
    pub observation: &'r Observation,
    /// The outcome, if the object exists and the template requires that.
    pub existing: Option<&'r Outcome>,
}

impl CurrentObject<'_> {
    /// Whether both have the same compliance state, diff and dry-run result.
    fn has_same_result(&self, other: &Self) -> bool {
        let has_same_properties = match (self.existing, other.existing) {
            (Some(left), Some(right)) => {
                left.diff == right.diff && left.matches_after_dry_run == right.matches_after_dry_run
            }
            (None, None) => true,
            _ => false,
        };
        has_same_properties && self.observation.is_compliant() == other.observation.is_compliant()
    }
}

impl Report {
    /// Whether the policy created the object that has this ID and UID.
    pub fn has_created(&self, id: &ObjectId, uid: &str) -> bool {
        let record = self.related.records.get(&ObjectKey::new(id));
        record.is_some_and(|record| record.created_uid.as_deref() == Some(uid))
    }

    /// Records that the policy is about to create an object. The object stays in the status until a
    /// merged plan reports its creation, or the caller confirms the result.
    pub fn expect_creation(&mut self, id: &ObjectId) {
        let record = self.related.records.entry(ObjectKey::new(id)).or_default();
        record.id = id.clone();
        record.reason = Observation::Missing.object_reason().into();
        record.is_unconfirmed = true;
    }

    /// The objects whose creation was expected, and whose result is not known.
    pub fn unconfirmed_creations(&self) -> Vec<ObjectId> {
        self.related
            .records
            .values()
            .filter(|record| record.is_unconfirmed)
            .map(|record| record.id.clone())
            .collect()
    }

    /// Records the result of an unconfirmed creation. `created_uid` is the object's UID if the
    /// policy did create it.
    pub fn confirm_creation(&mut self, id: &ObjectId, created_uid: Option<&str>) {
        let Some(record) = self.related.records.get_mut(&ObjectKey::new(id)) else {
            return;
        };
        record.is_unconfirmed = false;
        if record.reason == CREATING_REASON {
            record.reason = Observation::Missing.object_reason().into();
        }
        if let Some(uid) = created_uid {
            record.created_uid = Some(uid.into());
        }
    }

    /// Returns the detached objects to prune, and forgets the detached objects that are not pruned.
    /// Each returned object stays in the status until it is [released](Self::release).
    pub fn removals_for_detached(&mut self, policy: &ConfigurationPolicy) -> Vec<Removal> {
        if self.has_unknown_targets() {
            return Vec::new();
        }

        let current: BTreeSet<ObjectKey> = self.current_objects().into_keys().collect();
        let mut removals = Vec::new();
        self.related.records.retain(|key, record| {
            if current.contains(key) || record.is_unconfirmed {
                return true;
            }
            match record.removal(policy.pruning) {
                Some(removal) if policy.enforces => {
                    removals.push(removal);
                    true
                }
                _ => false,
            }
        });
        removals
    }

    /// Returns the objects to prune when the policy is deleted. The policy need not have been
    /// evaluated.
    pub fn removals_on_deletion(&self, policy: &ConfigurationPolicy) -> Vec<Removal> {
        if !policy.enforces {
            return Vec::new();
        }
        self.related
            .records
            .values()
            .filter_map(|record| record.removal(policy.pruning))
            .collect()
    }

    /// Forgets an object that was to be pruned, because it is gone or has another UID.
    pub fn release(&mut self, id: &ObjectId) {
        self.related.records.remove(&ObjectKey::new(id));
    }

    /// Makes the status of a policy that is being deleted list the objects that still exist.
    pub fn record_undeleted(&mut self, ids: &[ObjectId]) {
        let objects: Vec<_> = ids.iter().map(describe_undeleted).collect();
        let error = Outcome::error(
            RetryClass::Refused,
            "Error cleaning up child objects",
            format!("Failed to delete objects: {}", objects.join(", ")),
        );
        self.entries.entry(Part::POLICY).or_default().state = State::Evaluated(error);
    }

    /// Whether the policy has not been evaluated, or an error hid some of its targets. An object
    /// that is not current may then still be a target.
    pub(super) fn has_unknown_targets(&self) -> bool {
        self.entries.is_empty() || self.outcomes().any(|outcome| outcome.target.is_none())
    }

    /// The objects that the templates target. If two templates target one object, the later one
    /// replaces the earlier one only if its result differs.
    pub(super) fn current_objects(&self) -> BTreeMap<ObjectKey, CurrentObject<'_>> {
        let mut current: BTreeMap<ObjectKey, CurrentObject> = BTreeMap::new();
        for index in 0..self.templates.len() {
            for object in self.objects_of_template(index) {
                let key = ObjectKey::new(&object.id);
                let earlier = current.get(&key);
                if earlier.is_none_or(|earlier| !earlier.has_same_result(&object)) {
                    current.insert(key, object);
                }
            }
        }
        current
    }

    fn objects_of_template(&self, index: usize) -> Vec<CurrentObject<'_>> {
        let entries = self.entries_within(&Part::template(index));
        let has_outcomes = entries.clone().any(|(_, entry)| entry.outcome().is_some());

        let mut objects = Vec::new();
        for (_, entry) in entries {
            match &entry.state {
                // Objects that a `mustnothave` allows are listed only if it has no other result.
                State::NotForbidden(id) if !has_outcomes => objects.push(CurrentObject {
                    id: id.clone(),
                    observation: &Observation::Absent,
                    existing: None,
                }),
                State::Evaluated(outcome) => {
                    let Some(observation) = outcome.steps.last() else {
                        continue;
                    };
                    for id in related_ids(outcome) {
                        objects.push(CurrentObject {
                            id,
                            observation,
                            existing: outcome.uid.is_some().then_some(outcome),
                        });
                    }
                }
                _ => {}
            }
        }
        objects
    }
}

fn describe_undeleted(id: &ObjectId) -> String {
    let Gvk { group, version, .. } = Gvk::new(&id.api_version, &id.kind);
    format!(
        "{group}/{version}, Kind={} {:?} in namespace {}",
        id.kind, id.name, id.namespace
    )
}
