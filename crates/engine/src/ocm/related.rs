//! The objects that a policy is about, those that it was about, and which of them to prune.

use std::collections::BTreeMap;

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use super::outcome::{Entry, Note, Outcome, RetryClass, State};
use super::{Part, Report};
use crate::dialect::ocm::{ConfigurationPolicy, Pruning};

/// Stands for the name where a template names nothing and nothing matches.
const NO_NAME: &str = "-";
/// The reason of a related object while its creation is unconfirmed.
const CREATING: &str = "K8s creation requested";

/// Kind, namespace, name and group. Another version of a kind is the same object.
type Key = [String; 4];

fn key(id: &ObjectId) -> Key {
    [
        &id.kind,
        &id.namespace,
        &id.name,
        Gvk::new(&id.api_version, "").group,
    ]
    .map(str::to_owned)
}

/// An object to delete: only the one with this uid, if there is a uid.
#[derive(Clone, Debug, PartialEq)]
pub struct Removal {
    pub id: ObjectId,
    pub uid: Option<String>,
}

/// What outlives the entries: each object that was related and is not released yet.
#[derive(Default)]
pub struct RelatedObjects(BTreeMap<Key, Record>);

#[derive(Default)]
struct Record {
    id: ObjectId,
    is_compliant: bool,
    reason: String,
    /// The uid of the object, if the policy created it.
    created: Option<String>,
    /// The policy set out to create it, and does not know yet whether it did.
    is_unconfirmed: bool,
}

impl RelatedObjects {
    pub fn of(related: &[Value]) -> Self {
        let record = |entry: &Value| {
            let id = ObjectId::from_object(entry.at(&["object"]));
            let uid = entry.text(&["properties", "uid"]);
            let created = (entry.at(&["properties", "createdByPolicy"]) == true && !uid.is_empty())
                .then(|| uid.into());
            let is_compliant = entry.text(&["compliant"]) == "Compliant";
            let reason = entry.text(&["reason"]).into();
            let is_unconfirmed = entry.text(&["reason"]) == CREATING;
            (
                key(&id),
                Record {
                    id,
                    is_compliant,
                    reason,
                    created,
                    is_unconfirmed,
                },
            )
        };
        Self(related.iter().map(record).collect())
    }

    pub fn note(&mut self, state: &State) {
        let outcome = match state {
            State::Judged(outcome) => outcome,
            // An offender that has mended its ways must not be pruned for it.
            State::Spared(id) => &Outcome::of(id, Note::Absent),
            _ => return,
        };
        for (id, note) in objects_of(outcome) {
            let record = self.0.entry(key(&id)).or_default();
            (record.id, record.is_compliant, record.reason) =
                (id, note.is_compliant(), note.words().0.into());
            // What replaces an object is the policy's own only if that one was.
            if outcome
                .succeeds
                .as_ref()
                .is_some_and(|old| old.is_empty() || record.created.as_ref() == Some(old))
            {
                record.created.clone_from(&outcome.uid);
                record.is_unconfirmed = false;
            }
        }
    }
}

impl Record {
    fn removal(&self, pruning: Pruning) -> Option<Removal> {
        // What `mustnothave` found absent or let be, or deleted, was never the policy's to remove
        // again.
        let is_foreign = [Note::Absent, Note::Deleted]
            .iter()
            .any(|note| note.words().0 == self.reason);
        let uid = match pruning {
            Pruning::DeleteAll if !is_foreign && self.id.name != NO_NAME => None,
            Pruning::DeleteIfCreated => Some(self.created.clone()?),
            _ => return None,
        };
        Some(Removal {
            id: self.id.clone(),
            uid,
        })
    }
}

fn objects_of(outcome: &Outcome) -> Vec<(ObjectId, &Note)> {
    let names = match (outcome.id.name.as_str(), outcome.matches.as_slice()) {
        _ if outcome.is_fault() => Vec::new(),
        ("", []) => vec![NO_NAME],
        ("", matches) => matches.iter().map(String::as_str).collect(),
        (name, _) => vec![name],
    };
    names
        .into_iter()
        .filter_map(|name| {
            Some((
                ObjectId {
                    name: name.into(),
                    ..outcome.id.clone()
                },
                outcome.steps.last()?,
            ))
        })
        .collect()
}

/// One of `status.relatedObjects`.
pub struct Related {
    pub entry: Value,
    /// Pruning would miss the object if it were left out.
    pub is_owed: bool,
}

impl Report {
    pub fn has_created(&self, id: &ObjectId, uid: &str) -> bool {
        self.ledger
            .0
            .get(&key(id))
            .is_some_and(|record| record.created.as_deref() == Some(uid))
    }

    /// The object stays in the status until a plan tells of its creation, or it is
    /// [`confirmed`](Self::confirm).
    pub fn expect_creation(&mut self, id: &ObjectId) {
        let record = self.ledger.0.entry(key(id)).or_default();
        record.id = id.clone();
        record.reason = Note::Missing.words().0.into();
        record.is_unconfirmed = true;
    }

    pub fn unconfirmed(&self) -> Vec<ObjectId> {
        self.ledger
            .0
            .values()
            .filter(|record| record.is_unconfirmed)
            .map(|record| record.id.clone())
            .collect()
    }

    /// `created` is the uid of the object, if the policy did create it.
    pub fn confirm(&mut self, id: &ObjectId, created: Option<&str>) {
        let Some(record) = self.ledger.0.get_mut(&key(id)) else {
            return;
        };
        record.is_unconfirmed = false;
        if record.reason == CREATING {
            record.reason = Note::Missing.words().0.into();
        }
        if let Some(uid) = created {
            record.created = Some(uid.into());
        }
    }

    /// The objects to prune as they are no longer related. Each stays in the status until it is
    /// [`released`](Self::release).
    pub fn detached(&mut self, policy: &ConfigurationPolicy) -> Vec<Removal> {
        if self.is_in_doubt() {
            return Vec::new();
        }
        let current = self.current();
        let mut removals = Vec::new();
        let detached = self
            .ledger
            .0
            .iter()
            .filter(|(key, record)| !current.contains_key(*key) && !record.is_unconfirmed);
        let detached: Vec<_> = detached.map(|(key, _)| key.clone()).collect();
        for key in detached {
            match self
                .ledger
                .0
                .get(&key)
                .and_then(|record| record.removal(policy.pruning))
                .filter(|_| policy.enforces)
            {
                Some(removal) => removals.push(removal),
                None => drop(self.ledger.0.remove(&key)),
            }
        }
        removals
    }

    /// The objects to prune as the policy is being deleted. It need not have been evaluated.
    pub fn remains(&self, policy: &ConfigurationPolicy) -> Vec<Removal> {
        self.ledger
            .0
            .values()
            .filter(|_| policy.enforces)
            .filter_map(|record| record.removal(policy.pruning))
            .collect()
    }

    /// The object is gone, or is not the one that was meant.
    pub fn release(&mut self, id: &ObjectId) {
        self.ledger.0.remove(&key(id));
    }

    /// Makes the status of a policy that is being deleted tell of the objects that hold it up.
    pub fn note_lingering(&mut self, ids: &[ObjectId]) {
        let describe = |ObjectId {
                            api_version,
                            kind,
                            namespace,
                            name,
                        }: &ObjectId| {
            let Gvk { group, version, .. } = Gvk::new(api_version, kind);
            format!("{group}/{version}, Kind={kind} {name:?} in namespace {namespace}")
        };
        let message = format!(
            "Failed to delete objects: {}",
            ids.iter().map(describe).collect::<Vec<_>>().join(", ")
        );
        let state = State::Judged(Outcome::fault(
            RetryClass::Refused,
            "Error cleaning up child objects",
            message,
        ));
        self.entries.entry(Part::POLICY).or_default().state = state;
    }

    /// Whether some targets are unknown, so that one which is not listed may yet be wanted.
    fn is_in_doubt(&self) -> bool {
        self.entries.is_empty() || self.outcomes().any(Outcome::is_fault)
    }

    /// Of two templates about one object, the later speaks if it has something else to say.
    fn current(&self) -> BTreeMap<Key, (ObjectId, &Note, Option<&Outcome>)> {
        let mut current = BTreeMap::<_, (_, &Note, Option<&Outcome>)>::new();
        for index in 0..self.templates.len() {
            let entries = self.within(&Part::template(index)).map(|(_, entry)| entry);
            let is_quiet = entries.clone().all(|entry| entry.outcome().is_none());
            for entry in entries {
                let objects = match entry {
                    Entry {
                        state: State::Spared(id),
                        ..
                    } if is_quiet => vec![(id.clone(), &Note::Absent)],
                    _ => entry.outcome().map(objects_of).unwrap_or_default(),
                };
                let gist = |note: &Note, it: Option<&Outcome>| {
                    (
                        note.is_compliant(),
                        it.map(|it| (it.diff.clone(), it.matches_after_dry_run)),
                    )
                };
                for (id, note) in objects {
                    let existing = entry.outcome().filter(|outcome| outcome.uid.is_some());
                    if current
                        .get(&key(&id))
                        .is_none_or(|(_, old, it)| gist(old, *it) != gist(note, existing))
                    {
                        current.insert(key(&id), (id, note, existing));
                    }
                }
            }
        }
        current
    }

    /// In order: the current objects, and former ones that pruning still needs.
    pub(super) fn related(&self, policy: &ConfigurationPolicy) -> Vec<Related> {
        let is_owed = |key| {
            self.ledger.0.get(key).is_some_and(|record| {
                record.is_unconfirmed || record.removal(policy.pruning).is_some()
            })
        };
        let current = self.current();
        let is_in_doubt = self.is_in_doubt();
        let mut all = BTreeMap::new();
        for (
            key,
            Record {
                id,
                is_compliant,
                reason,
                created,
                ..
            },
        ) in &self.ledger.0
        {
            if !current.contains_key(key)
                && (is_in_doubt && created.is_some()
                    || is_owed(key) && (is_in_doubt || policy.enforces))
            {
                all.insert(
                    key,
                    entry(id, *is_compliant, reason, created.as_deref(), true),
                );
            }
        }
        for (key, (id, note, existing)) in &current {
            let created = self
                .ledger
                .0
                .get(key)
                .and_then(|record| record.created.as_deref());
            let uid = existing.and_then(|outcome| outcome.uid.as_deref());
            let mut entry = entry(id, note.is_compliant(), note.words().0, uid, uid == created);
            if let Some(Outcome {
                diff,
                matches_after_dry_run,
                ..
            }) = existing
            {
                let properties = entry.map_mut(&["properties"]);
                properties
                    .extend((!diff.is_empty()).then(|| ("diff".into(), diff.as_str().into())));
                properties.extend(
                    matches_after_dry_run.then(|| ("matchesAfterDryRun".into(), true.into())),
                );
            }
            all.insert(key, entry);
        }
        for (key, record) in self
            .ledger
            .0
            .iter()
            .filter(|(_, record)| record.is_unconfirmed)
        {
            all.insert(
                key,
                entry(&record.id, false, CREATING, record.created.as_deref(), true),
            );
        }
        all.into_iter()
            .map(|(key, entry)| Related {
                entry,
                is_owed: is_owed(key),
            })
            .collect()
    }
}

fn entry(
    id: &ObjectId,
    is_compliant: bool,
    reason: &str,
    uid: Option<&str>,
    is_created: bool,
) -> Value {
    let object =
        json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": {"name": id.name}});
    let mut entry = json!({"object": object, "compliant": super::message::state(is_compliant), "reason": reason});
    if !id.namespace.is_empty() {
        entry
            .map_mut(&["object", "metadata"])
            .insert("namespace".into(), id.namespace.as_str().into());
    }
    if let Some(uid) = uid {
        let properties = entry.map_mut(&["properties"]);
        properties.insert("createdByPolicy".into(), is_created.into());
        properties.extend((!uid.is_empty()).then(|| ("uid".into(), uid.into())));
    }
    entry
}

/// Sheds what matters least until the rest fits in `room` bytes. Also gives how many that pruning
/// needs were lost.
pub fn fit(mut related: Vec<Related>, room: usize) -> (Vec<Value>, usize) {
    let size = |it: &Related| {
        if it.entry.is_null() {
            0
        } else {
            it.entry.to_string().len() + 1
        }
    };
    let sheddings: [fn(&mut Related); 5] = [
        |it| drop(it.entry.remove_at(&["properties"], "diff")),
        |it| {
            drop(
                (!it.is_owed && it.entry.text(&["compliant"]) == "Compliant")
                    .then(|| it.entry.take()),
            )
        },
        |it| drop((!it.is_owed).then(|| it.entry.take())),
        |it| {
            it.entry.remove_at(&[], "compliant");
            if it.entry.text(&["reason"]) != CREATING {
                it.entry.remove_at(&[], "reason");
            }
        },
        |it| it.entry = Value::Null,
    ];
    let mut total: usize = related.iter().map(size).sum();
    for shed in sheddings {
        for item in related.iter_mut().rev() {
            if total > room {
                total -= size(item);
                shed(item);
                total += size(item);
            }
        }
    }
    let lost = related
        .iter()
        .filter(|it| it.is_owed && it.entry.is_null())
        .count();
    (
        related
            .into_iter()
            .map(|it| it.entry)
            .filter(|entry| !entry.is_null())
            .collect(),
        lost,
    )
}
