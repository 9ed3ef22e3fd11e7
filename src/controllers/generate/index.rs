//! Which downstream objects belong to which policy and trigger, and as of which versions they were
//! last found right.
//!
//! News only queues a key. Whether there is work is decided when it runs, by comparing these
//! versions with those that the watches have seen, so lintel's own writes cause none however their
//! events and replies are ordered.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::labels::{Evidence, Lineage, Origin};
use crate::controllers::runtime::queue::Priority;
use crate::k8s::watch::metadata::{WatchEvent, numeric_resource_version};

/// How long a watch may take to show an object before it is read instead. It doubles while none
/// does.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const MAX_PATIENCE: Duration = Duration::from_secs(60);
/// The version of what has not been looked at, or has gone.
pub const UNSETTLED: u64 = 0;

#[derive(Default)]
pub struct Index {
    groups: HashMap<String, DownstreamSet>,
    /// The key of each member's group.
    homes: HashMap<ObjectId, String>,
    /// The UID of each trigger and source, with the key of each group that it concerns.
    links: BTreeSet<(String, String)>,
}

/// All that one policy made for one trigger.
#[derive(Clone)]
pub struct DownstreamSet {
    pub policy: String,
    pub trigger: Origin,
    pub evidence: Evidence,
    pub trigger_version: u64,
    pub members: HashMap<ObjectId, Downstream>,
    /// Rules that a sweep wants run.
    pub orders: BTreeSet<String>,
    /// To be rendered again whatever the versions say.
    pub is_forced: bool,
    /// When a member last joined. Its trigger and source existed before that.
    pub grown: Instant,
    pub checked: Instant,
    pub patience: Duration,
}

#[derive(Clone)]
pub struct Downstream {
    pub rule: String,
    pub uid: String,
    pub version: u64,
    pub source: Option<(Origin, u64)>,
    /// Whether it has ever been found right.
    pub was_settled: bool,
}

impl Index {
    pub fn get(&self, key: &str) -> Option<&DownstreamSet> {
        self.groups.get(key)
    }

    pub fn keys(&self, policy: Option<&str>) -> Vec<String> {
        self.groups
            .iter()
            .filter(|(_, it)| policy.is_none_or(|policy| it.policy == policy))
            .map(|it| it.0.clone())
            .collect()
    }

    pub fn has_orders(&self, policy: &str) -> bool {
        self.groups
            .values()
            .any(|group| group.policy == policy && !group.orders.is_empty())
    }

    pub fn group(
        &mut self,
        key: &str,
        policy: &str,
        trigger: &Origin,
        evidence: Evidence,
    ) -> &mut DownstreamSet {
        self.links.insert((trigger.uid.clone(), key.into()));
        self.groups
            .entry(key.into())
            .or_insert_with(|| DownstreamSet {
                policy: policy.into(),
                trigger: trigger.clone(),
                evidence,
                trigger_version: UNSETTLED,
                members: HashMap::new(),
                orders: BTreeSet::new(),
                is_forced: false,
                grown: Instant::now(),
                checked: Instant::now(),
                patience: FIRST_PATIENCE,
            })
    }

    /// Changes a group, which goes when nothing is left of it.
    pub fn change(&mut self, key: &str, change: impl FnOnce(&mut DownstreamSet)) {
        let Some(group) = self.groups.get_mut(key) else {
            return;
        };
        change(group);
        if group.members.is_empty() && group.orders.is_empty() {
            self.links.remove(&(group.trigger.uid.clone(), key.into()));
            self.groups.remove(key);
        }
    }

    /// Whether lintel has itself generated an object, as against finding it labelled.
    pub fn is_generated(&self, id: &ObjectId) -> bool {
        let home = self.homes.get(id).and_then(|key| self.groups.get(key));
        home.is_some_and(|group| group.evidence == Evidence::Trigger)
    }

    pub fn is_downstream(&self, key: &str, id: &ObjectId) -> bool {
        self.homes.get(id).is_some_and(|home| home == key)
    }

    /// Records that an object, as stored, is what its trigger and source call for. `lineage` is the
    /// one that was planned, because a mutating webhook may have changed the labels that were
    /// stored.
    pub fn mark_synced(
        &mut self,
        object: &Value,
        lineage: Lineage,
        evidence: Evidence,
        source_version: u64,
    ) {
        if evidence == Evidence::Trigger || !self.is_generated(&ObjectId::from_object(object)) {
            self.join(
                object,
                lineage,
                evidence,
                (numeric_resource_version(object), source_version),
            );
        }
    }

    /// Records that a member is to stay as it is.
    pub fn keep(&mut self, key: &str, object: &Value, source_version: u64) {
        let Some(group) = self.groups.get_mut(key) else {
            return;
        };
        let Some(member) = group.members.get_mut(&ObjectId::from_object(object)) else {
            return;
        };
        member.uid = object.uid().into();
        member.version = numeric_resource_version(object);
        member.was_settled = true;
        for (_, version) in member.source.iter_mut() {
            *version = source_version;
        }
        group.checked = Instant::now();
    }

    /// `versions` are those of the object and of its source.
    fn join(
        &mut self,
        object: &Value,
        lineage: Lineage,
        evidence: Evidence,
        versions: (u64, u64),
    ) -> String {
        let (version, source_version) = versions;
        let id = ObjectId::from_object(object);
        let key = lineage.key(evidence);
        let Lineage {
            policy,
            rule,
            trigger,
            source,
        } = lineage;
        let known = self
            .groups
            .get(&key)
            .and_then(|group| group.members.get(&id));
        let is_new = known.is_none_or(|it| it.source.as_ref().map(|it| &it.0) != source.as_ref());
        let was_settled = version != UNSETTLED || known.is_some_and(|it| it.was_settled);
        if is_new {
            self.remove(&id);
            self.links.extend(
                source
                    .iter()
                    .map(|source| (source.uid.clone(), key.clone())),
            );
            self.homes.insert(id.clone(), key.clone());
        }
        let group = self.group(&key, &policy, &trigger, evidence);
        let source = source.map(|source| (source, source_version));
        group.members.insert(
            id,
            Downstream {
                rule,
                uid: object.uid().into(),
                version,
                source,
                was_settled,
            },
        );
        (group.checked, group.grown) = (
            Instant::now(),
            if is_new { Instant::now() } else { group.grown },
        );
        key
    }

    /// An object that has joined another group meanwhile stays there.
    pub fn remove_from(&mut self, key: &str, id: &ObjectId) {
        if self.is_downstream(key, id) {
            self.remove(id);
        }
    }

    pub fn remove(&mut self, id: &ObjectId) {
        let Some(key) = self.homes.remove(id) else {
            return;
        };
        let mut unused = None;
        self.change(&key, |group| {
            let source = group
                .members
                .remove(id)
                .and_then(|member| member.source)
                .map(|(source, _)| source);
            unused = source.filter(|source| {
                !group
                    .members
                    .values()
                    .flat_map(|it| &it.source)
                    .any(|it| it.0 == *source)
            });
        });
        if let Some(source) = unused.filter(|it| {
            self.groups
                .get(&key)
                .is_none_or(|group| group.trigger.uid != it.uid)
        }) {
            self.links.remove(&(source.uid, key));
        }
    }

    /// The keys that a event concerns. An object with a policy's labels that is not known yet is
    /// a candidate for adoption.
    pub fn notice(
        &mut self,
        WatchEvent {
            object,
            is_deleted: is_gone,
            ..
        }: &WatchEvent,
    ) -> Vec<(String, Priority)> {
        let uid = object.uid();
        let id = ObjectId::from_object(object);
        let mut keys = Vec::new();
        let linked = self
            .links
            .range((uid.to_owned(), String::new())..)
            .take_while(|(linked, _)| linked == uid);
        for (_, key) in linked {
            let Some(group) = self.groups.get_mut(key) else {
                continue;
            };
            let is_trigger = group.trigger.uid == uid;
            if *is_gone {
                let sources = group
                    .members
                    .values_mut()
                    .flat_map(|it| &mut it.source)
                    .filter(|it| it.0.uid == uid);
                for it in sources
                    .map(|it| &mut it.1)
                    .chain(is_trigger.then_some(&mut group.trigger_version))
                {
                    *it = UNSETTLED;
                }
            }
            keys.push((
                key.clone(),
                if is_trigger {
                    Priority::Urgent
                } else {
                    Priority::Bulk
                },
            ));
        }
        let home = self.homes.get(&id).cloned();
        match home
            .as_ref()
            .and_then(|key| self.groups.get_mut(key)?.members.get_mut(&id))
        {
            Some(member) if *is_gone && member.uid != uid => {}
            Some(member) => {
                member.version = if *is_gone { UNSETTLED } else { member.version };
                member.uid = if numeric_resource_version(object) > member.version {
                    uid.into()
                } else {
                    member.uid.clone()
                };
                keys.extend(home.map(|key| (key, Priority::Urgent)));
            }
            None if *is_gone => {}
            None => {
                if let Some(lineage) = Lineage::of(object) {
                    keys.push((
                        self.join(object, lineage, Evidence::Labels, (UNSETTLED, UNSETTLED)),
                        Priority::Bulk,
                    ));
                }
            }
        }
        keys
    }
}

impl DownstreamSet {
    /// Whether an object has moved on from `version`, given the version that a watch has seen.
    pub fn is_stale(&self, version: u64, seen: Option<u64>) -> bool {
        version == UNSETTLED
            || seen.map_or_else(
                || self.checked.elapsed() >= self.patience,
                |seen| seen > version,
            )
    }

    /// After a run. `is_blind` says that it was needed only because no watch shows something.
    pub fn rest(&mut self, is_blind: bool) {
        self.checked = Instant::now();
        self.patience = if is_blind {
            (self.patience * 2).min(MAX_PATIENCE)
        } else {
            FIRST_PATIENCE
        };
    }
}
