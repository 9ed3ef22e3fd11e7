//! The in-memory index of downstream resources, grouped by policy and trigger.
//!
//! ```text
//! watch events -> decide.rs -> Index -> keys to queue
//! writer, sweeps ------------> Index -> a copy of one set (set.rs), for the synchronizer
//! ```
//!
//! The index holds the versions at which each set was last in sync. A watch event only queues a
//! key. The synchronizer later compares those versions with the watched ones to see if there is
//! work. So lintel's own writes cause no work, whether their event or their response arrives first.

mod decide;
mod set;

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use lintel_engine::model::PolicyId;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use self::decide::Reaction;
use self::set::Source;
pub use self::set::{Downstream, DownstreamSet, SyncedVersion, Tracked};
use super::labels::{Evidence, Lineage, Origin};
use crate::controllers::runtime::queue::Priority;
use crate::k8s::watch::metadata::WatchEvent;
use crate::update_requests::{PolicyRef, TriggerKey};

/// All known downstream sets, with reverse lookups by member, trigger and source.
#[derive(Default)]
pub struct Index {
    sets: HashMap<TriggerKey, DownstreamSet>,
    /// The key of the set that each downstream resource is in.
    keys_by_member: HashMap<ObjectId, TriggerKey>,
    links: BTreeSet<Link>,
}

/// A reference from a trigger or a source to a set that depends on it. Links sort by UID.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Link {
    origin_uid: String,
    key: TriggerKey,
}

impl Link {
    fn new(origin: &Origin, key: &TriggerKey) -> Self {
        Self {
            origin_uid: origin.uid_or_empty().into(),
            key: key.clone(),
        }
    }
}

impl Index {
    pub fn get(&self, key: &TriggerKey) -> Option<&DownstreamSet> {
        self.sets.get(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &TriggerKey> {
        self.sets.keys()
    }

    pub fn keys_of_policy(&self, policy: &PolicyId) -> Vec<TriggerKey> {
        self.sets
            .iter()
            .filter(|(_, set)| set.policy == *policy)
            .map(|(key, _)| key.clone())
            .collect()
    }

    pub fn has_pending_rules(&self, policy: &PolicyId) -> bool {
        self.sets
            .values()
            .any(|set| set.policy == *policy && !set.pending_rules.is_empty())
    }

    /// Asks the synchronizer to run rules for a trigger that a sweep has found.
    pub fn add_pending_rules(
        &mut self,
        key: &TriggerKey,
        policy: &PolicyRef,
        trigger: &Origin,
        rules: impl Iterator<Item = String>,
    ) {
        let set = self.get_or_insert(key, policy, trigger, Evidence::Trigger);
        set.pending_rules.extend(rules);
    }

    fn get_or_insert(
        &mut self,
        key: &TriggerKey,
        policy: &PolicyRef,
        trigger: &Origin,
        evidence: Evidence,
    ) -> &mut DownstreamSet {
        self.links.insert(Link::new(trigger, key));
        self.sets
            .entry(key.clone())
            .or_insert_with(|| DownstreamSet::new(policy.clone(), trigger.clone(), evidence))
    }

    /// Changes a set, if it exists. The set is removed if the change leaves it empty.
    pub fn update(&mut self, key: &TriggerKey, change: impl FnOnce(&mut DownstreamSet)) {
        let Some(set) = self.sets.get_mut(key) else {
            return;
        };
        change(set);
        if set.is_empty() {
            self.links.remove(&Link::new(&set.trigger, key));
            self.sets.remove(key);
        }
    }

    /// Whether lintel generated an object for a trigger, and did not merely find it labelled.
    pub fn is_generated(&self, id: &ObjectId) -> bool {
        let set = self
            .keys_by_member
            .get(id)
            .and_then(|key| self.sets.get(key));
        set.is_some_and(|set| set.evidence == Evidence::Trigger)
    }

    pub fn is_member(&self, key: &TriggerKey, id: &ObjectId) -> bool {
        self.keys_by_member.get(id) == Some(key)
    }

    /// Records that a stored object is in sync with its trigger and source.
    ///
    /// `lineage` must come from the planned object, because a mutating webhook may have changed the
    /// labels of the stored one.
    pub fn mark_synced(
        &mut self,
        object: &Value,
        lineage: Lineage,
        evidence: Evidence,
        source_version: SyncedVersion,
    ) {
        // Labels never take a member away from a set that has stronger evidence.
        if evidence == Evidence::Labels && self.is_generated(&ObjectId::from_object(object)) {
            return;
        }
        let version = SyncedVersion::from_object(object);
        self.insert_member(object, lineage, evidence, version, source_version);
    }

    /// Records that a member was checked and needs no change, although its rule did not render it.
    pub fn mark_kept(&mut self, key: &TriggerKey, object: &Value, source_version: SyncedVersion) {
        let Some(set) = self.sets.get_mut(key) else {
            return;
        };
        let Some(member) = set.members.get_mut(&ObjectId::from_object(object)) else {
            return;
        };
        member.uid = object.uid().into();
        member.version = SyncedVersion::from_object(object);
        member.was_synced = true;
        if let Some(source) = &mut member.source {
            source.version = source_version;
        }
        set.checked_at = Instant::now();
    }

    /// Adds or updates a member, and takes it out of any other set. Returns the key of its set.
    fn insert_member(
        &mut self,
        object: &Value,
        lineage: Lineage,
        evidence: Evidence,
        version: SyncedVersion,
        source_version: SyncedVersion,
    ) -> TriggerKey {
        let id = ObjectId::from_object(object);
        let key = lineage.key(evidence);
        let known = self.sets.get(&key).and_then(|set| set.members.get(&id));
        let is_new = known.is_none_or(|known| known.source_origin() != lineage.source.as_ref());
        let was_synced =
            version != SyncedVersion::Unverified || known.is_some_and(|known| known.was_synced);
        if is_new {
            self.remove(&id);
            if let Some(source) = &lineage.source {
                self.links.insert(Link::new(source, &key));
            }
            self.keys_by_member.insert(id.clone(), key.clone());
        }

        let set = self.get_or_insert(&key, &lineage.policy, &lineage.trigger, evidence);
        let member = Downstream {
            rule: lineage.rule,
            uid: object.uid().into(),
            version,
            source: lineage.source.map(|origin| Source {
                origin,
                version: source_version,
            }),
            was_synced,
        };
        set.members.insert(id, member.into());
        set.checked_at = Instant::now();
        if is_new {
            set.last_added_at = Instant::now();
        }
        key
    }

    /// Removes a member of one set. If it has moved to another set, it stays there.
    pub fn remove_from(&mut self, key: &TriggerKey, id: &ObjectId) {
        if self.is_member(key, id) {
            self.remove(id);
        }
    }

    /// Removes a member from whichever set it is in.
    pub fn remove(&mut self, id: &ObjectId) {
        let Some(key) = self.keys_by_member.remove(id) else {
            return;
        };
        let mut removed = None;
        self.update(&key, |set| removed = set.members.remove(id));

        let Some(source) = removed.as_deref().and_then(Downstream::source_origin) else {
            return;
        };
        let is_link_needed = self
            .sets
            .get(&key)
            .is_some_and(|set| set.has_source(source) || set.trigger.uid == source.uid);
        if !is_link_needed {
            self.links.remove(&Link::new(source, &key));
        }
    }

    /// Updates the index for a watch event, and returns the keys to queue. One object can be a
    /// trigger, a source and a downstream resource at the same time.
    pub fn apply_event(&mut self, event: &WatchEvent) -> Vec<(TriggerKey, Priority)> {
        let mut affected = self.apply_origin_event(event);
        if let Some(entry) = self.apply_member_event(event) {
            affected.push(entry);
        }
        affected
    }

    /// Handles an event for the sets that have the object as their trigger or as a source.
    fn apply_origin_event(&mut self, event: &WatchEvent) -> Vec<(TriggerKey, Priority)> {
        let uid = event.object.uid();
        let first_link = Link {
            origin_uid: uid.into(),
            key: TriggerKey::default(),
        };
        let links = self.links.range(first_link..);

        let mut affected = Vec::new();
        for link in links.take_while(|link| link.origin_uid == uid) {
            let Some(set) = self.sets.get_mut(&link.key) else {
                continue;
            };
            if event.is_deleted {
                set.mark_origin_deleted(uid);
            }
            let priority = if set.trigger.uid_or_empty() == uid {
                Priority::Urgent
            } else {
                Priority::Bulk
            };
            affected.push((link.key.clone(), priority));
        }
        affected
    }

    /// Handles an event for the set that has, or may adopt, the object as a member.
    fn apply_member_event(&mut self, event: &WatchEvent) -> Option<(TriggerKey, Priority)> {
        let object = &event.object;
        let id = ObjectId::from_object(object);
        let key = self.keys_by_member.get(&id);
        let set = key.and_then(|key| self.sets.get_mut(key));
        let member = set.and_then(|set| set.members.get_mut(&id).map(Box::as_mut));

        match decide::react(event, member.as_deref()) {
            Reaction::Ignore => return None,
            Reaction::AddCandidate(lineage) => {
                let unverified = SyncedVersion::Unverified;
                let key =
                    self.insert_member(object, *lineage, Evidence::Labels, unverified, unverified);
                return Some((key, Priority::Bulk));
            }
            Reaction::MemberDeleted => member?.version = SyncedVersion::Unverified,
            Reaction::MemberChanged => member?.uid = object.uid().into(),
            Reaction::MemberUnchanged => {}
        }
        Some((key?.clone(), Priority::Urgent))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::SyncedVersion::{At, Unverified};
    use super::*;
    use crate::controllers::generate::testing::{applied, cloned_downstream, deleted};

    fn lineage() -> Lineage {
        Lineage::from_labels(&cloned_downstream()).unwrap()
    }

    fn member_id() -> ObjectId {
        ObjectId::from_object(&cloned_downstream())
    }

    /// Returns an index with one clone at version 10. Its trigger is at 3, and its source at 5.
    fn index_with_clone() -> (Index, TriggerKey) {
        let mut index = Index::default();
        index.mark_synced(&cloned_downstream(), lineage(), Evidence::Trigger, At(5));
        let key = lineage().key(Evidence::Trigger);
        index.update(&key, |set| set.trigger_version = At(3));
        (index, key)
    }

    #[test]
    fn an_event_queues_the_set_and_only_a_deletion_resets_a_version() {
        use Priority::{Bulk, Urgent};

        let trigger = json!({"metadata": {"uid": "trigger-uid"}});
        let source = json!({"metadata": {"uid": "source-uid"}});
        let unrelated = json!({"metadata": {"uid": "other-uid"}});
        let clone = cloned_downstream();
        // The event, the priority, and the resulting versions of the trigger, source and clone.
        let cases = [
            (applied(&trigger), Some(Urgent), At(3), At(5), At(10)),
            (deleted(&trigger), Some(Urgent), Unverified, At(5), At(10)),
            (applied(&source), Some(Bulk), At(3), At(5), At(10)),
            (deleted(&source), Some(Bulk), At(3), Unverified, At(10)),
            (applied(&clone), Some(Urgent), At(3), At(5), At(10)),
            (deleted(&clone), Some(Urgent), At(3), At(5), Unverified),
            (deleted(&unrelated), None, At(3), At(5), At(10)),
        ];
        for (event, priority, trigger_version, source_version, clone_version) in cases {
            let (mut index, key) = index_with_clone();
            let expected: Vec<_> = priority
                .iter()
                .map(|priority| (key.clone(), *priority))
                .collect();
            assert_eq!(index.apply_event(&event), expected);

            let set = index.get(&key).unwrap();
            let member = &set.members[&member_id()];
            assert_eq!(set.trigger_version, trigger_version);
            assert_eq!(member.source.as_ref().unwrap().version, source_version);
            assert_eq!(member.version, clone_version);
        }
    }

    #[test]
    fn a_recreated_member_gets_its_new_uid() {
        let (mut index, key) = index_with_clone();
        let mut recreated = cloned_downstream();
        recreated["metadata"]["uid"] = "new-uid".into();
        recreated["metadata"]["resourceVersion"] = "11".into();
        index.apply_event(&applied(&recreated));
        assert_eq!(
            index.get(&key).unwrap().members[&member_id()].uid,
            "new-uid"
        );
    }

    #[test]
    fn a_candidate_moves_to_the_set_of_its_trigger_and_never_back() {
        let mut index = Index::default();
        let clone = cloned_downstream();
        let label_key = lineage().key(Evidence::Labels);
        assert_eq!(
            index.apply_event(&applied(&clone)),
            [(label_key.clone(), Priority::Bulk)]
        );
        assert!(!index.is_generated(&member_id()));

        index.mark_synced(&clone, lineage(), Evidence::Trigger, At(5));
        index.mark_synced(&clone, lineage(), Evidence::Labels, At(5));
        index.remove_from(&label_key, &member_id());
        assert!(index.is_generated(&member_id()));
        assert!(index.get(&label_key).is_none());
    }

    #[test]
    fn removing_the_last_member_removes_its_set_and_links() {
        let (mut index, _) = index_with_clone();
        index.remove(&member_id());
        assert!(index.sets.is_empty());
        assert!(index.keys_by_member.is_empty());
        assert!(index.links.is_empty());
    }
}
