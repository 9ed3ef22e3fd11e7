//! Shared watches for lookups. Each starts when a rule first needs it, stores only the fields that
//! rules read, and stops when it is no longer used.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use lintel_expr::memory::{MemoryBudget, Reservation, Tenant, footprint};
use lintel_object::{Fields, ObjectId};
use serde_json::Value;
use tokio::sync::{Notify, watch};

use super::{Error, roles};
use crate::k8s::watch::store::{StoreContents, StoreState, without_managed_fields};
use crate::k8s::{Cause, Cluster, Locked};

/// Beyond this many stores, single objects are read from the API server every time.
const MAX_STORES: usize = 256;
const IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// How long a failed watch stays down, so that lookups cannot restart it in a tight loop.
const RESTART_DELAY: Duration = Duration::from_secs(2);

/// The objects that a store watches, and the part of each that it keeps.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Selection {
    /// An empty namespace or name matches all.
    pub id: ObjectId,
    pub keep: Keep,
}

impl Selection {
    fn is_whole_kind(&self) -> bool {
        self.id.name.is_empty()
    }
}

/// The part of each object that a store keeps.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Keep {
    Everything,
    /// All but `managedFields`, which take most of an object's memory.
    WithoutManagedFields,
    Labels,
    /// The role and the subjects of an RBAC binding.
    Binding,
}

impl Keep {
    fn apply(self, object: Value) -> Value {
        match self {
            Self::Everything => object,
            Self::WithoutManagedFields => without_managed_fields(object),
            Self::Labels => object.labels().clone(),
            Self::Binding => roles::summarize_binding(&object),
        }
    }
}

/// The objects of one watch. A failed watch has none, so stale data is never served.
pub struct LazyStore {
    state: watch::Sender<StoreState>,
    /// Whether a lookup has used the store since the last check for idleness.
    was_used: AtomicBool,
}

impl LazyStore {
    /// Returns a cached object. `None` does not prove that the object is absent, because the watch
    /// may be behind.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Value>> {
        let Some(Ok(contents)) = &*self.state.borrow() else {
            return None;
        };
        contents
            .items
            .get(&(namespace.into(), name.into()))
            .cloned()
    }

    async fn wait_until_idle(&self) {
        while self.was_used.swap(false, Ordering::Relaxed) {
            tokio::time::sleep(IDLE_TIMEOUT).await;
        }
    }
}

/// All running stores, and their memory budgets.
#[derive(Clone)]
pub struct LazyStores {
    running: Arc<Locked<HashMap<Selection, Arc<LazyStore>>>>,
    /// Tenants decide which single objects are watched. These have a separate budget, so that they
    /// cannot crowd out the watches of whole kinds.
    single_objects: Arc<MemoryBudget>,
    whole_kinds: Arc<MemoryBudget>,
}

impl LazyStores {
    pub fn for_process_limit(limit_bytes: usize) -> Self {
        Self {
            running: Arc::default(),
            single_objects: MemoryBudget::new(limit_bytes / 32),
            whole_kinds: MemoryBudget::new(limit_bytes / 4),
        }
    }

    /// Whether a watch of this one object would fit in the budget.
    pub fn has_room_for(&self, object: &Value) -> bool {
        self.single_objects
            .account(Tenant::from_namespace(object.namespace()))
            .reserve(footprint(object))
            .is_ok()
    }

    /// Returns the store of a selection if it is running, and marks it as used.
    pub fn get(&self, selection: &Selection) -> Option<Arc<LazyStore>> {
        let store = self.running.lock().get(selection).cloned()?;
        store.was_used.store(true, Ordering::Relaxed);
        Some(store)
    }

    /// Like [`Self::get`], but starts the store if necessary. Returns `None` if too many are
    /// running.
    pub fn get_or_start(
        &self,
        cluster: &Arc<Cluster>,
        selection: Selection,
    ) -> Option<Arc<LazyStore>> {
        let mut running = self.running.lock();
        // Whole kinds are exempt from the limit. The policies bound their number, and their lookups
        // have no fallback.
        let may_start = running.len() < MAX_STORES || selection.is_whole_kind();
        if !running.contains_key(&selection) && may_start {
            let store = Arc::new(LazyStore {
                state: watch::Sender::new(None),
                was_used: AtomicBool::new(true),
            });
            running.insert(selection.clone(), store.clone());
            tokio::spawn(self.clone().run(cluster.clone(), selection.clone(), store));
        }
        drop(running);
        self.get(&selection)
    }

    /// Waits until the objects of a selection have been listed, and passes them to `read`.
    pub async fn read<T>(
        &self,
        cluster: &Arc<Cluster>,
        selection: Selection,
        read: impl FnOnce(&StoreContents) -> T,
    ) -> Result<T, Error> {
        let store = self
            .get_or_start(cluster, selection)
            .ok_or(Error::TooManyWatches)?;
        let mut receiver = store.state.subscribe();
        let state = receiver
            .wait_for(Option::is_some)
            .await
            .map_err(|error| Error::WatchStopped(Cause::new(error)))?;
        match &*state {
            Some(Ok(contents)) => Ok(read(contents)),
            Some(Err(message)) => Err(Error::WatchFailed(message.clone())),
            // `wait_for` rules this out.
            None => Err(Error::WatchFailed(String::new())),
        }
    }

    /// Runs a store until it is idle or fails, and then removes it.
    async fn run(self, cluster: Arc<Cluster>, selection: Selection, store: Arc<LazyStore>) {
        tokio::select! {
            () = store.wait_until_idle() => {}
            error = self.sync(&cluster, &selection, &store) => {
                tracing::warn!(
                    kind = selection.id.kind,
                    %error,
                    "a watch for lookups failed; it restarts when next needed"
                );
                store.state.send_replace(Some(Err(error.to_string())));
                tokio::time::sleep(RESTART_DELAY).await;
            }
        }
        self.running.lock().remove(&selection);
    }

    /// Keeps a store up to date, until its watch fails or its objects outgrow their budget.
    async fn sync(&self, cluster: &Cluster, selection: &Selection, store: &LazyStore) -> Error {
        let id = &selection.id;
        let budget = if selection.is_whole_kind() {
            &self.whole_kinds
        } else {
            &self.single_objects
        };
        let account = budget.account(Tenant::from_namespace(&id.namespace));
        let usage = Locked::new(MemoryUsage {
            objects: Vec::new(),
            count_after_pruning: 0,
            reservation: account.empty_reservation(),
        });

        let over_budget = Notify::new();
        let transform = |object| {
            let kept = Arc::new(selection.keep.apply(object));
            if !usage.lock().try_add(&kept) {
                over_budget.notify_one();
            }
            kept
        };
        tokio::select! {
            biased;
            () = over_budget.notified() => Error::WatchTooLarge { kind: id.kind.clone() },
            error = cluster.sync_store(&store.state, id, transform) => error.into(),
        }
    }
}

/// The memory that the objects of one watch use. An object counts for as long as the store or any
/// request refers to it.
struct MemoryUsage {
    objects: Vec<TrackedObject>,
    /// The length of `objects` when the freed ones were last removed. They are removed again when
    /// the list has doubled, or the budget is full.
    count_after_pruning: usize,
    reservation: Reservation,
}

struct TrackedObject {
    value: Weak<Value>,
    bytes: usize,
}

impl MemoryUsage {
    /// Tracks an object, and returns whether it fits in the budget.
    fn try_add(&mut self, object: &Arc<Value>) -> bool {
        let bytes = footprint(object);
        self.objects.push(TrackedObject {
            value: Arc::downgrade(object),
            bytes,
        });

        let has_doubled = self.objects.len() > 2 * self.count_after_pruning;
        let grown_bytes = self.reservation.bytes() + bytes;
        if !has_doubled && self.reservation.resize(grown_bytes).is_ok() {
            return true;
        }

        self.objects
            .retain(|object| object.value.strong_count() > 0);
        self.count_after_pruning = self.objects.len();
        let live_bytes = self.objects.iter().map(|object| object.bytes).sum();
        self.reservation.resize(live_bytes).is_ok()
    }
}
