//! Processing a catch-up: an UpdateRequest for all triggers that have changed since a given time.
//!
//! The triggers are swept repeatedly. The catch-up ends when no request that relied on it can still
//! be in flight, and all the rules that its sweeps asked for have run.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lintel_object::Fields;
use serde_json::Value;

use super::decide::{Outcome, RequestVersion};
use crate::controllers::generate::evaluate::LoadedPolicy;
use crate::controllers::generate::state::SharedState;
use crate::controllers::generate::sweep::{DELAY_WHILE_BUSY, Occasion, Sweep, TriggerFilter};
use crate::k8s;
use crate::k8s::watch::metadata::numeric_resource_version;
use crate::update_requests::backlog::CATCH_UP_REUSE_PERIOD;

/// How long after its admission a change may still be stored.
const MAX_REQUEST_DURATION: Duration = Duration::from_secs(64);
const MIN_SWEEP_DELAY: Duration = Duration::from_secs(2);

/// The progress of one catch-up.
pub struct CatchUp {
    version: RequestVersion,
    /// When the leader first saw `version`. A replica relied on the catch-up shortly before that.
    version_seen_at: Instant,
    current: Option<StartedSweep>,
    /// The `resourceVersion` at which each trigger was last processed, by UID.
    processed: HashMap<String, u64>,
}

struct StartedSweep {
    sweep: Sweep,
    started_at: Instant,
}

impl CatchUp {
    pub fn new(stored: &Value) -> Self {
        Self {
            version: RequestVersion::from_object(stored),
            version_seen_at: Instant::now(),
            current: None,
            processed: HashMap::new(),
        }
    }

    /// Processes one page of triggers. `stored` is the catch-up's UpdateRequest.
    pub async fn advance(
        &mut self,
        state: &SharedState,
        loaded: LoadedPolicy<'_>,
        stored: &Value,
        since: Timestamp,
    ) -> Result<Outcome, k8s::Error> {
        let version = RequestVersion::from_object(stored);
        if self.version != version {
            self.version = version;
            self.version_seen_at = Instant::now();
        }
        if state.trigger_queue.is_busy() {
            return Ok(Outcome::CatchingUp(DELAY_WHILE_BUSY));
        }

        let current = match &mut self.current {
            Some(current) => current,
            None => {
                let policy = loaded.policy;
                let filter = TriggerFilter::ChangedSince(since);
                let filters = policy.rules.iter().map(|rule| (rule, filter)).collect();
                let sweep =
                    Sweep::start(&state.context.cluster, policy, Occasion::Replay, filters).await?;
                let started_at = Instant::now();
                self.current.insert(StartedSweep { sweep, started_at })
            }
        };
        let is_new_version = |trigger: &Value| {
            let version = numeric_resource_version(trigger);
            self.processed.insert(trigger.uid().into(), version) != Some(version)
        };
        current
            .sweep
            .process_page(state, loaded, is_new_version)
            .await?;
        if !current.sweep.is_finished() {
            return Ok(Outcome::CatchingUp(Duration::ZERO));
        }

        let all_stored_by = self.version_seen_at + CATCH_UP_REUSE_PERIOD + MAX_REQUEST_DURATION;
        let was_last_sweep = current.started_at > all_stored_by;
        self.current = None;
        if was_last_sweep && !state.index.lock().has_pending_rules(&loaded.policy.id) {
            return Ok(Outcome::CaughtUp);
        }
        // The delay grows, because fewer and fewer requests can still be in flight.
        let delay = self.version_seen_at.elapsed() / 4;
        Ok(Outcome::CatchingUp(
            delay.clamp(MIN_SWEEP_DELAY, MAX_REQUEST_DURATION),
        ))
    }
}
