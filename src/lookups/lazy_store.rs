//! Shared watches that start when a rule first needs them, keep only what it reads, and stop when
//! unused.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use lintel_expr::memory::{MemoryBudget, Reservation, Tenant, footprint};
use lintel_object::{Fields, ObjectId};
use serde_json::Value;
use tokio::sync::{Notify, watch};

use crate::k8s::watch::store::{StoreContents, StoreState, without_managed_fields};
use crate::k8s::{Cluster, Error, Locked};

/// Past this many, further objects are read live.
const MAX_STORES: usize = 256;
const IDLE: Duration = Duration::from_secs(15 * 60);
/// How long a watch that failed stays down, so that lookups cannot restart it in a loop.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Selection {
    /// An empty namespace or name stands for all.
    pub id: ObjectId,
    pub keep: Keep,
}

/// How much of each object is held.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Keep {
    Everything,
    /// Managed fields are most of an object's memory.
    WithoutManagedFields,
    Labels,
    Binding,
}

impl Keep {
    fn of(self, object: Value) -> Arc<Value> {
        Arc::new(match self {
            Self::Everything => object,
            Self::WithoutManagedFields => without_managed_fields(object),
            Self::Labels => object.labels().clone(),
            Self::Binding => super::roles::essentials(&object),
        })
    }
}

/// A watch that fails holds nothing, so that stale data is never served.
pub struct LazyStore {
    state: watch::Sender<StoreState>,
    was_used: AtomicBool,
}

#[derive(Clone)]
pub struct LazyStores {
    running: Arc<Locked<HashMap<Selection, Arc<LazyStore>>>>,
    /// Tenants decide which single objects are watched, so those must not crowd out the whole
    /// kinds.
    single_objects: Arc<MemoryBudget>,
    whole_kinds: Arc<MemoryBudget>,
}

/// Counts the objects of one watch, for as long as the watch or a request holds them.
struct Holdings {
    objects: Vec<(Weak<Value>, usize)>,
    /// How many there were when those that are gone were last taken out.
    after_pruning: usize,
    reservation: Reservation,
}

impl Holdings {
    /// Whether there is room for it.
    fn add(&mut self, object: &Arc<Value>) -> bool {
        let bytes = footprint(object);
        self.objects.push((Arc::downgrade(object), bytes));
        if self.objects.len() <= 2 * self.after_pruning
            && self
                .reservation
                .resize(self.reservation.bytes() + bytes)
                .is_ok()
        {
            return true;
        }
        self.objects.retain(|(object, _)| object.strong_count() > 0);
        self.after_pruning = self.objects.len();
        self.reservation
            .resize(self.objects.iter().map(|(_, bytes)| bytes).sum())
            .is_ok()
    }
}

impl LazyStores {
    pub fn for_process_limit(limit: usize) -> Self {
        Self {
            running: Arc::default(),
            single_objects: MemoryBudget::of(limit / 32),
            whole_kinds: MemoryBudget::of(limit / 4),
        }
    }

    /// Whether a watch of this one object would fit. If not, it is read live each time.
    pub fn has_room_for(&self, object: &Value) -> bool {
        self.single_objects
            .account(Tenant::of_namespace(object.namespace()))
            .reserve(footprint(object))
            .is_ok()
    }

    pub fn running(&self, selection: &Selection) -> Option<Arc<LazyStore>> {
        let mirror = self.running.lock().get(selection).cloned();
        mirror.inspect(|mirror| mirror.was_used.store(true, Ordering::Relaxed))
    }

    /// The mirror of a selection, started if need be. `None` if there are too many.
    pub fn start(&self, cluster: &Arc<Cluster>, selection: Selection) -> Option<Arc<LazyStore>> {
        let mut mirrors = self.running.lock();
        // Watches of a whole kind are as few as the policies make them, and have nothing to fall
        // back on.
        if !mirrors.contains_key(&selection)
            && (mirrors.len() < MAX_STORES || selection.id.name.is_empty())
        {
            let mirror = Arc::new(LazyStore {
                state: watch::Sender::new(None),
                was_used: AtomicBool::new(true),
            });
            mirrors.insert(selection.clone(), mirror.clone());
            tokio::spawn(
                self.clone()
                    .keep(cluster.clone(), selection.clone(), mirror),
            );
        }
        drop(mirrors);
        self.running(&selection)
    }

    /// Waits for the first list of a selection, and hands it to `read`.
    pub async fn read<T>(
        &self,
        cluster: &Arc<Cluster>,
        selection: Selection,
        read: impl FnOnce(&StoreContents) -> T,
    ) -> Result<T, Error> {
        let mirror = self
            .start(cluster, selection)
            .ok_or_else(|| Error::other("too many watches are running"))?;
        let mut state = mirror.state.subscribe();
        match &*state
            .wait_for(Option::is_some)
            .await
            .map_err(Error::other)?
        {
            Some(Ok(contents)) => Ok(read(contents)),
            failure => Err(Error::Other(
                failure
                    .as_ref()
                    .and_then(|it| it.as_ref().err())
                    .cloned()
                    .unwrap_or_default(),
            )),
        }
    }

    async fn keep(self, cluster: Arc<Cluster>, selection: Selection, mirror: Arc<LazyStore>) {
        let idle = async {
            while mirror.was_used.swap(false, Ordering::Relaxed) {
                tokio::time::sleep(IDLE).await;
            }
        };
        tokio::select! {
            () = idle => {}
            error = self.follow(&cluster, &selection, &mirror) => {
                tracing::warn!(kind = selection.id.kind, %error, "a watch for lookups failed; it restarts when next needed");
                mirror.state.send_replace(Some(Err(error.to_string())));
                tokio::time::sleep(REST_AFTER_FAILURE).await;
            }
        }
        self.running.lock().remove(&selection);
    }

    /// Keeps the mirror up to date, until its watch fails or its objects outgrow their budget.
    async fn follow(
        &self,
        cluster: &Cluster,
        Selection { id, keep }: &Selection,
        mirror: &LazyStore,
    ) -> Error {
        let budget = if id.name.is_empty() {
            &self.whole_kinds
        } else {
            &self.single_objects
        };
        let reservation = budget
            .account(Tenant::of_namespace(&id.namespace))
            .empty_reservation();
        let holdings = Locked::new(Holdings {
            objects: Vec::new(),
            after_pruning: 0,
            reservation,
        });
        let is_full = Notify::new();
        let keep = |object| {
            let kept = keep.of(object);
            if !holdings.lock().add(&kept) {
                is_full.notify_one();
            }
            kept
        };
        tokio::select! {
            biased;
            () = is_full.notified() => Error::Other(format!(
                "the watched objects of kind {} take more memory than lintel has for them; watch fewer, or raise its limit",
                id.kind
            )),
            error = cluster.sync_store(&mirror.state, id, keep) => error,
        }
    }
}

impl LazyStore {
    /// `None` is no proof of absence: the object may be newer than the watch.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Value>> {
        self.state
            .borrow()
            .as_ref()?
            .as_ref()
            .ok()?
            .items
            .get(&(namespace.into(), name.into()))
            .cloned()
    }
}
