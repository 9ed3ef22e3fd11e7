//! The trigger controller, which reconciles one policy for one trigger at a time.
//!
//! A reconcile first processes the pair's UpdateRequests, and then synchronizes its downstream
//! resources. Both happen under one key, so they never write concurrently.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use lintel_object::ObjectId;
use tokio::sync::{Mutex, mpsc};

use super::error::Error;
use super::processor::{Processor, ProcessorProgress, sooner};
use super::state::SharedState;
use super::synchronizer::{Synchronizer, SynchronizerProgress};
use super::watch_scopes::watch_scopes;
use super::writer::{RuleFailures, Writer};
use crate::controllers::runtime::controller::Controller;
use crate::controllers::runtime::queue::{Action, Priority, QueueHandle};
use crate::k8s::Locked;
use crate::k8s::watch::metadata::WatchEvent;
use crate::update_requests::TriggerKey;

/// How often the watches are adjusted to new CRDs, and the age of the oldest UpdateRequest is
/// published.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);

/// The controller that runs the UpdateRequest processor and the synchronizer.
pub struct TriggerController {
    state: Arc<SharedState>,
    processor: Processor,
    synchronizer: Synchronizer,
    events: Mutex<mpsc::Receiver<WatchEvent>>,
    /// The progress of each key that will be reconciled again.
    progress: Locked<HashMap<TriggerKey, Progress>>,
    /// The objects that failed rules looked up and did not find. When one appears, its keys are
    /// retried at once.
    awaited: Locked<HashMap<ObjectId, HashSet<TriggerKey>>>,
}

/// The state that one reconcile of a key leaves for the next. It is only in memory, so some work is
/// repeated after a crash.
#[derive(Default)]
struct Progress {
    processor: ProcessorProgress,
    synchronizer: SynchronizerProgress,
    failures: RuleFailures,
}

impl TriggerController {
    /// `events` are those of the watches in `state`.
    pub fn new(state: Arc<SharedState>, events: mpsc::Receiver<WatchEvent>) -> Self {
        let writer = Arc::new(Writer::new(state.clone()));
        Self {
            processor: Processor::new(state.clone(), writer.clone()),
            synchronizer: Synchronizer::new(state.clone(), writer),
            state,
            events: events.into(),
            progress: Locked::default(),
            awaited: Locked::default(),
        }
    }

    /// Replaces the objects that `key` waits for.
    fn update_awaited(&self, key: &TriggerKey, previous: &[ObjectId], current: &[ObjectId]) {
        let mut awaited = self.awaited.lock();
        for id in previous {
            if let Some(keys) = awaited.get_mut(id) {
                keys.remove(key);
                if keys.is_empty() {
                    awaited.remove(id);
                }
            }
        }
        for id in current {
            awaited.entry(id.clone()).or_default().insert(key.clone());
        }
    }

    /// Queues the keys that each change to a watched object affects.
    async fn handle_watch_events(&self) {
        let mut events = self.events.lock().await;
        while let Some(event) = events.recv().await {
            let id = ObjectId::from_object(&event.object);
            let waiting = self.awaited.lock().remove(&id);
            let affected = self.state.index.lock().apply_event(&event);
            for (key, priority) in affected {
                self.queue().push(key, priority);
            }
            for key in waiting.unwrap_or_default() {
                self.queue().push(key, Priority::Bulk);
            }
        }
    }

    /// Keeps the watches in line with the policies, the ledger and discovery. It also does the
    /// periodic housekeeping.
    async fn maintain_watches(&self) {
        let state = &self.state;
        let mut policies = state.context.policies.clone();
        let mut ledger = state.ledger.subscribe();
        let mut watched = BTreeSet::new();
        loop {
            let scopes = watch_scopes(state);
            if scopes != watched {
                state.watches.set_scopes(&scopes);
                watched = scopes;
                for key in state.index.lock().keys() {
                    self.queue().push(key.clone(), Priority::Bulk);
                }
            }
            state.origins.forget_old_lists();
            self.measure_update_requests();

            tokio::select! {
                Ok(()) = policies.changed() => {}
                Ok(()) = ledger.changed() => {}
                () = tokio::time::sleep(REFRESH_INTERVAL) => {}
            }
        }
    }

    fn measure_update_requests(&self) {
        let context = &self.state.context;
        let age = self.processor.oldest_request_age_seconds();
        context.metrics.oldest_update_request_age.set(age);

        let namespace = &context.installation.namespace;
        let stored = context
            .metrics
            .update_requests
            .with_label_values(&[namespace]);
        stored.set(self.processor.request_count() as i64);
    }
}

impl Controller for TriggerController {
    type Key = TriggerKey;
    type Error = Error;

    fn queue(&self) -> &QueueHandle<TriggerKey> {
        &self.state.trigger_queue
    }

    async fn watch(&self) {
        tokio::join!(
            self.processor.watch_requests(),
            self.handle_watch_events(),
            self.maintain_watches()
        );
    }

    fn policy_namespace(&self, key: &TriggerKey) -> Option<String> {
        let policy = match self.processor.policy_of(key) {
            Some(policy) => policy,
            None => self.state.index.lock().get(key)?.policy.clone(),
        };
        policy.namespace().map(str::to_owned)
    }

    async fn reconcile(&self, key: &TriggerKey) -> Result<Action, Error> {
        let mut progress = self.progress.lock().remove(key).unwrap_or_default();
        let was_missing = std::mem::take(&mut progress.failures.missing_objects);

        // The synchronizer runs even if an UpdateRequest failed.
        let processed = self
            .processor
            .process(key, &mut progress.processor, &mut progress.failures)
            .await;
        let synchronized = self
            .synchronizer
            .synchronize(key, &mut progress.synchronizer, &mut progress.failures)
            .await;
        self.update_awaited(key, &was_missing, &progress.failures.missing_objects);

        let result = sooner(processed, synchronized);
        if !matches!(result, Ok(Action::Done)) {
            self.progress.lock().insert(key.clone(), progress);
        }
        result
    }
}
