//! The entries of the index: the downstream resources of one policy and trigger.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use lintel_object::ObjectId;
use serde_json::Value;

use crate::controllers::generate::labels::{Evidence, Origin};
use crate::k8s::watch::metadata::numeric_resource_version;
use crate::update_requests::PolicyRef;

/// An object that no watch reports is polled instead. The interval starts at the minimum, and
/// doubles with each poll.
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(2);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(60);

/// The state of an object at the time when its downstream set was last synchronized.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SyncedVersion {
    /// The object has not been checked yet, or a watch has reported its deletion since.
    Unverified,
    /// The object had this `resourceVersion`.
    At(u64),
    /// A live read showed that the object is gone.
    Gone,
}

impl SyncedVersion {
    /// The version for a source that was not read. Any version that a watch reports is newer.
    pub const OLDEST: Self = Self::At(1);

    pub fn from_object(object: &Value) -> Self {
        Self::At(numeric_resource_version(object))
    }

    /// Returns the version for the result of a live read.
    pub fn from_live(object: Option<&Value>) -> Self {
        object.map_or(Self::Gone, Self::from_object)
    }

    pub fn is_older_than(self, resource_version: u64) -> bool {
        match self {
            Self::Unverified => true,
            Self::At(synced) => synced < resource_version,
            Self::Gone => false,
        }
    }
}

/// The downstream resources of one policy for one trigger.
#[derive(Clone)]
pub struct DownstreamSet {
    pub policy: PolicyRef,
    pub trigger: Origin,
    pub evidence: Evidence,
    pub trigger_version: SyncedVersion,
    /// The members are boxed to save memory: most sets have one, but a map allocates four slots.
    pub members: HashMap<ObjectId, Box<Downstream>>,
    /// The rules that a sweep has asked to run.
    pub pending_rules: BTreeSet<String>,
    /// Whether the pending rules run because the trigger has fired again, and not only to restore
    /// what is missing.
    pub has_fired: bool,
    /// Whether the rules must be rendered again even if no version has changed.
    pub must_render: bool,
    /// When the latest member was added. The trigger and all sources had been created by then.
    pub last_added_at: Instant,
    pub(super) checked_at: Instant,
    poll_interval: Duration,
}

/// One downstream resource.
#[derive(Clone)]
pub struct Downstream {
    pub rule: String,
    pub uid: String,
    pub version: SyncedVersion,
    pub source: Option<Source>,
    /// Whether the resource has ever been found in sync.
    pub was_synced: bool,
}

/// The resource that a downstream resource is cloned from.
#[derive(Clone)]
pub struct Source {
    pub origin: Origin,
    pub version: SyncedVersion,
}

/// A trigger, source or downstream resource whose changes cause a synchronization.
#[derive(Clone, Copy)]
pub struct Tracked<'a> {
    pub uid: &'a str,
    pub version: SyncedVersion,
}

impl DownstreamSet {
    pub fn new(policy: PolicyRef, trigger: Origin, evidence: Evidence) -> Self {
        Self {
            policy,
            trigger,
            evidence,
            trigger_version: SyncedVersion::Unverified,
            members: HashMap::new(),
            pending_rules: BTreeSet::new(),
            has_fired: false,
            must_render: false,
            last_added_at: Instant::now(),
            checked_at: Instant::now(),
            poll_interval: MIN_POLL_INTERVAL,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty() && self.pending_rules.is_empty()
    }

    pub fn has_source(&self, origin: &Origin) -> bool {
        self.members
            .values()
            .any(|member| member.source_origin() == Some(origin))
    }

    /// Returns the members and their sources.
    pub fn tracked_members(&self) -> impl Iterator<Item = Tracked<'_>> {
        self.members.values().flat_map(|member| {
            let source = member.source.as_ref().map(|source| Tracked {
                uid: source.origin.uid_or_empty(),
                version: source.version,
            });
            let downstream = Tracked {
                uid: &member.uid,
                version: member.version,
            };
            source.into_iter().chain([downstream])
        })
    }

    /// Returns the trigger, unless it is gone or was never stored.
    pub fn tracked_trigger(&self) -> Option<Tracked<'_>> {
        if !self.trigger.is_stored() || self.trigger_version == SyncedVersion::Gone {
            return None;
        }
        Some(Tracked {
            uid: self.trigger.uid_or_empty(),
            version: self.trigger_version,
        })
    }

    /// Whether an object may have changed since `synced`. `watched` is the version that a watch has
    /// reported for it.
    pub fn is_stale(&self, synced: SyncedVersion, watched: Option<u64>) -> bool {
        match watched {
            Some(watched) => synced.is_older_than(watched),
            None => synced == SyncedVersion::Unverified || self.is_poll_due(),
        }
    }

    pub fn time_until_poll(&self) -> Duration {
        self.poll_interval.saturating_sub(self.checked_at.elapsed())
    }

    pub fn is_poll_due(&self) -> bool {
        self.time_until_poll().is_zero()
    }

    /// Records a synchronization. `was_poll_due` is what [`Self::is_poll_due`] returned before it.
    pub fn mark_checked(&mut self, was_poll_due: bool) {
        self.checked_at = Instant::now();
        self.poll_interval = if was_poll_due {
            (self.poll_interval * 2).min(MAX_POLL_INTERVAL)
        } else {
            MIN_POLL_INTERVAL
        };
    }

    /// Marks the trigger and each source that has this UID as unverified.
    pub(super) fn mark_origin_deleted(&mut self, uid: &str) {
        for member in self.members.values_mut() {
            if let Some(source) = &mut member.source
                && source.origin.uid_or_empty() == uid
            {
                source.version = SyncedVersion::Unverified;
            }
        }
        if self.trigger.uid_or_empty() == uid {
            self.trigger_version = SyncedVersion::Unverified;
        }
    }
}

impl Downstream {
    pub fn source_origin(&self) -> Option<&Origin> {
        self.source.as_ref().map(|source| &source.origin)
    }

    /// Whether someone changed or deleted the resource after it was in sync. `watched` is the
    /// version that a watch has reported for it.
    pub fn has_drifted(&self, watched: Option<u64>) -> bool {
        let was_deleted = self.version == SyncedVersion::Unverified;
        let was_changed = watched.is_some_and(|watched| self.version.is_older_than(watched));
        self.was_synced && (was_deleted || was_changed)
    }
}

#[cfg(test)]
mod tests {
    use super::SyncedVersion::{At, Gone, Unverified};
    use super::*;
    use crate::controllers::generate::testing::downstream;

    #[test]
    fn an_object_is_stale_if_a_watch_has_a_newer_version_or_a_poll_is_due() {
        let trigger = Origin::from_object(&downstream());
        let mut set =
            DownstreamSet::new(PolicyRef::from_storage_key("p"), trigger, Evidence::Trigger);
        let never = Duration::MAX;
        let now = Duration::ZERO;
        let cases = [
            (Unverified, Some(5), never, true),
            (Unverified, None, never, true),
            (At(5), Some(6), never, true),
            (At(5), Some(5), now, false),
            (At(5), Some(4), now, false),
            (At(5), None, never, false),
            (At(5), None, now, true),
            (Gone, Some(5), now, false),
            (Gone, None, now, true),
        ];
        for (synced, watched, poll_interval, expected) in cases {
            set.poll_interval = poll_interval;
            assert_eq!(
                set.is_stale(synced, watched),
                expected,
                "{synced:?} {watched:?}"
            );
        }
    }
}
