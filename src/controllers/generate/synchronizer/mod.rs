//! The synchronizer, which keeps the downstream resources of one policy and trigger in sync with
//! the trigger, the sources and the rules. It also runs the rules that a sweep has asked for.
//!
//! ```text
//! mod.rs     has anything changed since the versions in the index?
//! pass.rs    reads the trigger, runs each rule through the writer, and checks the other members
//! decide.rs  is such a member deleted?
//! ```

mod decide;
mod pass;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use lintel_engine::model::Policy;
use lintel_object::ObjectId;

use self::pass::Pass;
use super::error::Error;
use super::evaluate::LoadedPolicy;
use super::index::{Downstream, DownstreamSet, Tracked};
use super::state::SharedState;
use super::writer::{RuleFailures, Writer};
use crate::controllers::runtime::queue::Action;
use crate::update_requests::TriggerKey;

/// The delay before another pass if a watch is ahead of the cache that the rules read from.
const CACHE_LAG_DELAY: Duration = Duration::from_millis(100);

/// The part of the trigger controller that acts on the index.
pub struct Synchronizer {
    state: Arc<SharedState>,
    writer: Arc<Writer>,
}

/// The state that a failed pass leaves for its retry.
#[derive(Default)]
pub struct SynchronizerProgress {
    /// The targets that each mutate-existing rule has already patched, by the rule's name.
    patched: HashMap<String, HashSet<ObjectId>>,
}

impl Synchronizer {
    pub fn new(state: Arc<SharedState>, writer: Arc<Writer>) -> Self {
        Self { state, writer }
    }

    /// Synchronizes the set of `key` if it may be out of sync. Returns when to check it again.
    pub async fn synchronize(
        &self,
        key: &TriggerKey,
        progress: &mut SynchronizerProgress,
        failures: &mut RuleFailures,
    ) -> Result<Action, Error> {
        let index = &self.state.index;
        let policies = self.state.context.policy_set();
        let Some(mut set) = index.lock().get(key).cloned() else {
            return Ok(Action::Done);
        };
        let policy = set.policy.find_in(&policies).map(Arc::as_ref);
        self.drop_unsynchronized_members(key, &mut set, policy);
        let policy = match policy {
            Some(policy) if !policy.is_broken && !set.is_empty() => policy,
            _ => {
                index.lock().update(key, |set| set.pending_rules.clear());
                return Ok(Action::Done);
            }
        };

        let is_stale = |tracked: Tracked| {
            set.is_stale(tracked.version, self.state.watched_version(tracked.uid))
        };
        let are_members_stale = set.must_render || set.tracked_members().any(is_stale);
        if are_members_stale
            || !set.pending_rules.is_empty()
            || set.tracked_trigger().is_some_and(is_stale)
        {
            let pass = Pass {
                state: &self.state,
                writer: &self.writer,
                key,
                set: &set,
                loaded: LoadedPolicy {
                    set: &policies,
                    policy,
                },
                // A change to the trigger may end some of a GeneratingPolicy's resources. Its
                // UpdateRequest only writes, so the rules must be rendered here to prune those.
                is_rendering: are_members_stale || policy.semantics().prunes_unrendered,
            };
            pass.run(progress, failures).await?;
            failures.forget_reported();
        }
        Ok(self.next_check(key, policy))
    }

    /// Removes the members that no rule synchronizes from this copy of a set. The index keeps such
    /// a member while it is watched, because its rule may start to synchronize later.
    fn drop_unsynchronized_members(
        &self,
        key: &TriggerKey,
        set: &mut DownstreamSet,
        policy: Option<&Policy>,
    ) {
        let unsynchronized = set
            .members
            .extract_if(|_, member| !policy.is_some_and(|policy| synchronizes(policy, member)));
        for (id, member) in unsynchronized {
            if self.state.watched_version(&member.uid).is_none() {
                self.state.index.lock().remove_from(key, &id);
            }
        }
    }

    /// A set needs no further check if the watches report all its objects at their synced versions.
    fn next_check(&self, key: &TriggerKey, policy: &Policy) -> Action {
        let Some(mut set) = self.state.index.lock().get(key).cloned() else {
            return Action::Done;
        };
        set.members.retain(|_, member| synchronizes(policy, member));
        if set.members.is_empty() {
            return Action::Done;
        }
        let delay_for = |tracked: Tracked| match self.state.watched_version(tracked.uid) {
            None => Some(set.time_until_poll()),
            Some(watched) if tracked.version.is_older_than(watched) => Some(CACHE_LAG_DELAY),
            Some(_) => None,
        };
        let tracked = set.tracked_members().chain(set.tracked_trigger());
        tracked
            .filter_map(delay_for)
            .min()
            .map_or(Action::Done, Action::After)
    }
}

/// Whether the policy has the member's rule, with `synchronize` turned on.
fn synchronizes(policy: &Policy, member: &Downstream) -> bool {
    policy
        .rule(&member.rule)
        .and_then(|rule| rule.generation())
        .is_some_and(|generation| generation.synchronize)
}
