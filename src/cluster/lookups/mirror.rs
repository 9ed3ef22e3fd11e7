//! Shared watches that start when a rule first needs them, keep only what it reads, and stop when unused.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;

use crate::cluster::follow::{Contents, State};
use crate::cluster::{Cluster, Error};
use crate::object::{Fields, ObjectId};

/// Past this many, further objects are read live.
const MOST_MIRRORS: usize = 256;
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
    Labels,
    Binding,
}

impl Keep {
    fn of(self, object: Value) -> Arc<Value> {
        Arc::new(match self {
            Self::Everything => object,
            Self::Labels => object.labels().clone(),
            Self::Binding => super::roles::essentials(&object),
        })
    }
}

/// A watch that fails holds nothing, so that stale data is never served.
pub struct Mirror {
    state: watch::Sender<State>,
    was_used: AtomicBool,
}

#[derive(Clone, Default)]
pub struct Mirrors(Arc<Mutex<HashMap<Selection, Arc<Mirror>>>>);

impl Mirrors {
    pub fn running(&self, selection: &Selection) -> Option<Arc<Mirror>> {
        let mirror = self.0.lock().unwrap_or_else(PoisonError::into_inner).get(selection).cloned();
        mirror.inspect(|mirror| mirror.was_used.store(true, Ordering::Relaxed))
    }

    /// The mirror of a selection, started if need be. `None` if there are too many.
    pub fn start(&self, cluster: &Arc<Cluster>, selection: Selection) -> Option<Arc<Mirror>> {
        let mut mirrors = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Watches of a whole kind are as few as the policies make them, and have nothing to fall back on.
        if !mirrors.contains_key(&selection) && (mirrors.len() < MOST_MIRRORS || selection.id.name.is_empty()) {
            let mirror = Arc::new(Mirror { state: watch::Sender::new(None), was_used: AtomicBool::new(true) });
            mirrors.insert(selection.clone(), mirror.clone());
            tokio::spawn(self.clone().keep(cluster.clone(), selection.clone(), mirror));
        }
        drop(mirrors);
        self.running(&selection)
    }

    /// Waits for the first list of a selection, and hands it to `read`.
    pub async fn read<T>(
        &self,
        cluster: &Arc<Cluster>,
        selection: Selection,
        read: impl FnOnce(&Contents) -> T,
    ) -> Result<T, Error> {
        let mirror = self.start(cluster, selection).ok_or_else(|| Error::other("too many watches are running"))?;
        let mut state = mirror.state.subscribe();
        match &*state.wait_for(Option::is_some).await.map_err(Error::other)? {
            Some(Ok(contents)) => Ok(read(contents)),
            failure => {
                Err(Error::Other(failure.as_ref().and_then(|it| it.as_ref().err()).cloned().unwrap_or_default()))
            }
        }
    }

    async fn keep(self, cluster: Arc<Cluster>, selection: Selection, mirror: Arc<Mirror>) {
        let idle = async {
            while mirror.was_used.swap(false, Ordering::Relaxed) {
                tokio::time::sleep(IDLE).await;
            }
        };
        tokio::select! {
            () = idle => {}
            error = cluster.copy_into(&mirror.state, &selection.id, |object| selection.keep.of(object)) => {
                tracing::warn!(kind = selection.id.kind, %error, "a watch for lookups failed; it restarts when next needed");
                mirror.state.send_replace(Some(Err(error.to_string())));
                tokio::time::sleep(REST_AFTER_FAILURE).await;
            }
        }
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&selection);
    }
}

impl Mirror {
    /// `None` is no proof of absence: the object may be newer than the watch.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Value>> {
        self.state.borrow().as_ref()?.as_ref().ok()?.items.get(&(namespace.into(), name.into())).cloned()
    }
}
