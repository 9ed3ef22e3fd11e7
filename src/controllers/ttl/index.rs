//! The expiry times of all watched objects.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use lintel_engine::model::schedule::Propagation;
use lintel_object::{Fields, ObjectId, Revision, ttl};
use serde::Deserialize;
use serde_json::Value;

use super::decide::FollowUp;
use crate::controllers::is_terminating;
use crate::k8s::watch::metadata::WatchEvent;

const PROPAGATION_ANNOTATION: &str = "cleanup.kyverno.io/propagation-policy";
const RETRY_DELAY: SignedDuration = SignedDuration::from_secs(60);

/// When and how to delete one version of an object.
#[derive(Clone)]
pub struct Expiry {
    pub time: Timestamp,
    pub id: ObjectId,
    pub revision: Revision,
    pub propagation: Option<Propagation>,
}

impl Expiry {
    /// Returns `None` if the object has no valid label, or is being deleted already.
    fn from_object(object: &Value) -> Option<Self> {
        if is_terminating(object) {
            return None;
        }
        let propagation = object.at(&["metadata", "annotations", PROPAGATION_ANNOTATION]);
        Some(Self {
            time: ttl::expiry(object)?,
            id: ObjectId::from_object(object),
            revision: Revision::from_object(object),
            propagation: Propagation::deserialize(propagation).ok(),
        })
    }

    fn sort_key(&self) -> SortKey {
        SortKey {
            namespace: self.id.namespace.clone(),
            time: self.time,
            uid: self.revision.uid.clone(),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    namespace: String,
    time: Timestamp,
    uid: String,
}

/// Expiries by UID, and in order of time within each namespace.
#[derive(Default)]
pub struct ExpiryIndex {
    by_uid: HashMap<String, Expiry>,
    by_time: BTreeSet<SortKey>,
}

impl ExpiryIndex {
    pub fn apply(&mut self, event: &WatchEvent) {
        self.remove(event.object.uid());
        if !event.is_deleted
            && let Some(expiry) = Expiry::from_object(&event.object)
        {
            self.insert(expiry);
        }
    }

    pub fn earliest_in(&self, namespace: &str) -> Option<Expiry> {
        let start = SortKey {
            namespace: namespace.into(),
            time: Timestamp::MIN,
            uid: String::new(),
        };
        let first = self.by_time.range(start..).next()?;
        if first.namespace != namespace {
            return None;
        }
        self.by_uid.get(&first.uid).cloned()
    }

    /// Forgets or postpones an expiry after an attempt to delete its object. If a watch has brought
    /// another version of the object meanwhile, the entry for that version stays as it is.
    pub fn follow_up(&mut self, attempted: Expiry, follow_up: FollowUp, now: Timestamp) {
        let uid = &attempted.revision.uid;
        if self
            .by_uid
            .get(uid)
            .is_none_or(|current| current.revision != attempted.revision)
        {
            return;
        }
        self.remove(uid);
        if follow_up == FollowUp::RetryLater {
            self.insert(Expiry {
                time: now + RETRY_DELAY,
                ..attempted
            });
        }
    }

    fn insert(&mut self, expiry: Expiry) {
        self.by_time.insert(expiry.sort_key());
        self.by_uid.insert(expiry.revision.uid.clone(), expiry);
    }

    fn remove(&mut self, uid: &str) {
        if let Some(expiry) = self.by_uid.remove(uid) {
            self.by_time.remove(&expiry.sort_key());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changed(namespace: &str, uid: &str, label: &str) -> WatchEvent {
        let metadata = json!({
            "namespace": namespace,
            "uid": uid,
            "resourceVersion": label,
            "labels": {ttl::LABEL: label},
        });
        WatchEvent {
            object: json!({"metadata": metadata}),
            is_deleted: false,
            is_initial: false,
        }
    }

    fn deleted(namespace: &str, uid: &str) -> WatchEvent {
        WatchEvent {
            is_deleted: true,
            ..changed(namespace, uid, "2001-01-01")
        }
    }

    fn earliest_uid(index: &ExpiryIndex, namespace: &str) -> Option<String> {
        Some(index.earliest_in(namespace)?.revision.uid)
    }

    #[test]
    fn each_namespace_has_its_own_earliest_expiry() {
        let mut index = ExpiryIndex::default();
        index.apply(&changed("a", "old", "2001-01-01"));
        index.apply(&changed("b", "later", "2031-01-01"));
        index.apply(&changed("b", "next", "2030-01-01"));
        assert_eq!(earliest_uid(&index, ""), None);
        assert_eq!(earliest_uid(&index, "a").unwrap(), "old");
        assert_eq!(earliest_uid(&index, "b").unwrap(), "next");

        index.apply(&deleted("a", "old"));
        index.apply(&deleted("b", "next"));
        assert_eq!(earliest_uid(&index, ""), None);
        assert_eq!(earliest_uid(&index, "a"), None);
        assert_eq!(earliest_uid(&index, "b").unwrap(), "later");
    }

    #[test]
    fn an_invalid_label_or_a_deletion_timestamp_cancels_the_expiry() {
        let mut terminating = changed("a", "u", "2001-01-01");
        terminating.object["metadata"]["deletionTimestamp"] = json!("2001-01-01T00:00:00Z");
        for event in [changed("a", "u", "soon"), terminating] {
            let mut index = ExpiryIndex::default();
            index.apply(&changed("a", "u", "2001-01-01"));
            index.apply(&event);
            assert_eq!(earliest_uid(&index, "a"), None);
        }
    }

    #[test]
    fn a_follow_up_applies_only_to_the_attempted_version() {
        let now = Timestamp::UNIX_EPOCH;
        let relabelled = "2031-01-01T00:00:00Z".parse().ok();
        let cases = [
            // event during the attempt, follow-up, expected expiry time
            (None, FollowUp::Forget, None),
            (None, FollowUp::RetryLater, Some(now + RETRY_DELAY)),
            (
                Some(changed("a", "u", "2031-01-01")),
                FollowUp::Forget,
                relabelled,
            ),
            (
                Some(changed("a", "u", "2031-01-01")),
                FollowUp::RetryLater,
                relabelled,
            ),
            (Some(deleted("a", "u")), FollowUp::RetryLater, None),
        ];
        for (event, follow_up, expected) in cases {
            let mut index = ExpiryIndex::default();
            index.apply(&changed("a", "u", "2001-01-01"));
            let attempted = index.earliest_in("a").unwrap();
            if let Some(event) = event {
                index.apply(&event);
            }
            index.follow_up(attempted, follow_up, now);
            assert_eq!(index.earliest_in("a").map(|expiry| expiry.time), expected);
        }
    }
}
