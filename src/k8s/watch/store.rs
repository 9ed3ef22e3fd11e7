//! An in-memory copy of some objects that a watch keeps up to date, like an informer's store.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::Event;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;
use tokio::sync::watch;

use super::metadata::numeric_resource_version;
use crate::k8s::{Cluster, Error};

const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How often to check whether a kind that is not served has been installed.
const UNKNOWN_KIND_DELAY: Duration = Duration::from_secs(5);

/// The namespace and the name of an object.
type Key = (String, String);

/// The objects in a store.
#[derive(Default)]
pub struct StoreContents {
    pub items: BTreeMap<Key, Arc<Value>>,
    /// A number that is different after each change. It is not a `resourceVersion`.
    pub revision: u64,
    /// The highest `resourceVersion` among the changes that `items` reflects.
    pub version: u64,
}

/// The contents of a store, or why they are not available. It is `None` until the first list is
/// complete.
pub type StoreState = Option<Result<StoreContents, String>>;

/// A handle to a store. The watch runs until the last clone is dropped. While the API server is
/// unreachable, the store keeps the objects that it last saw.
#[derive(Clone)]
pub struct Store(watch::Receiver<StoreState>);

impl Store {
    pub fn objects(&self) -> Vec<Arc<Value>> {
        self.objects_and_version().0
    }

    /// Returns the objects, and the highest `resourceVersion` among the changes that they reflect.
    pub fn objects_and_version(&self) -> (Vec<Arc<Value>>, u64) {
        match &*self.0.borrow() {
            Some(Ok(contents)) => (contents.items.values().cloned().collect(), contents.version),
            _ => (Vec::new(), 0),
        }
    }

    /// Returns the object of a store that watches a single name, or null if it does not exist.
    pub fn object(&self) -> Arc<Value> {
        self.objects().pop().unwrap_or_default()
    }

    /// Waits for a change that this handle has not waited for yet.
    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            // The watch has stopped, so no change will come.
            std::future::pending().await
        }
    }
}

/// Removes `metadata.managedFields`, which is often half of an object.
pub fn without_managed_fields(mut object: Value) -> Value {
    object.remove_at(&["metadata"], "managedFields");
    object
}

impl Cluster {
    /// Starts a store of the objects that `id` selects, without their `managedFields`, and waits
    /// for the first list. An empty namespace or name matches all. A kind that is not served has no
    /// objects.
    pub async fn reflect(self: &Arc<Self>, id: ObjectId) -> Store {
        self.reflect_with(id, Arc::new).await
    }

    /// Like [`Self::reflect`], but stores what `transform` returns for each object. An update that
    /// leaves that result the same does not count as a change.
    pub async fn reflect_with(
        self: &Arc<Self>,
        id: ObjectId,
        transform: fn(Value) -> Arc<Value>,
    ) -> Store {
        let cluster = self.clone();
        let (state, mut receiver) = watch::channel(None);
        tokio::spawn(async move {
            tokio::select! {
                () = cluster.sync_forever(&state, &id, transform) => {}
                () = state.closed() => {}
            }
        });
        // This fails only if the task has stopped. The store is then empty.
        let _ = receiver.wait_for(Option::is_some).await;
        Store(receiver)
    }

    async fn sync_forever(
        &self,
        state: &watch::Sender<StoreState>,
        id: &ObjectId,
        transform: fn(Value) -> Arc<Value>,
    ) {
        let transform = |object| transform(without_managed_fields(object));
        loop {
            let delay = match self.sync_store(state, id, transform).await {
                Error::UnknownKind(_) => {
                    state.send_if_modified(set_empty);
                    UNKNOWN_KIND_DELAY
                }
                error => {
                    tracing::warn!(kind = id.kind, %error, "a watch failed; trying again");
                    self.metrics
                        .watch_failures
                        .with_label_values(&[&id.kind])
                        .inc();
                    // The CRD may have been deleted. If this fails, the next round tries again.
                    let _ = self.refresh_discovery().await;
                    RETRY_DELAY
                }
            };
            tokio::time::sleep(delay).await;
        }
    }

    /// Lists and watches the objects that `id` selects, and keeps `state` up to date with what
    /// `transform` returns for each. Returns only when the watch fails.
    pub async fn sync_store(
        &self,
        state: &watch::Sender<StoreState>,
        id: &ObjectId,
        transform: impl Fn(Value) -> Arc<Value>,
    ) -> Error {
        let resource = match self.resource(Gvk::new(&id.api_version, &id.kind)).await {
            Ok(resource) => resource,
            Err(error) => return error,
        };

        let mut events = pin!(self.watch(&resource, &id.namespace, &id.name));
        // A list is published only when it is complete.
        let mut listed = BTreeMap::new();
        let mut version = 0;
        while let Some(event) = events.next().await {
            let event = match event {
                Ok(event) => event,
                Err(error) => return error,
            };
            if let Event::InitApply(object) | Event::Apply(object) | Event::Delete(object) = &event
            {
                version = version.max(numeric_resource_version(object));
            }
            match event {
                Event::Init => listed.clear(),
                Event::InitApply(object) => {
                    listed.insert(key(&object), transform(object));
                }
                Event::InitDone => {
                    state.send_replace(Some(Ok(StoreContents {
                        items: std::mem::take(&mut listed),
                        revision: next_revision(),
                        version,
                    })));
                }
                Event::Apply(object) => {
                    set_item(state, key(&object), Some(transform(object)), version);
                }
                Event::Delete(object) => set_item(state, key(&object), None, version),
            }
        }
        Error::WatchEnded
    }
}

fn key(object: &Value) -> Key {
    (object.namespace().to_owned(), object.name().to_owned())
}

/// Returns a new revision. All stores share the counter, so a restarted store never repeats one.
fn next_revision() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Stores an object, or removes it if it is `None`. Readers are notified only of a real change.
fn set_item(state: &watch::Sender<StoreState>, key: Key, object: Option<Arc<Value>>, version: u64) {
    state.send_if_modified(|state| {
        let Some(Ok(contents)) = state else {
            return false;
        };
        if contents.items.get(&key) == object.as_ref() {
            return false;
        }
        match object {
            Some(object) => contents.items.insert(key, object),
            None => contents.items.remove(&key),
        };
        contents.revision = next_revision();
        contents.version = version;
        true
    });
}

/// Makes the state an empty list. Returns whether readers must be notified.
fn set_empty(state: &mut StoreState) -> bool {
    match state.replace(Ok(StoreContents::default())) {
        None => true,
        Some(Ok(previous)) => !previous.items.is_empty(),
        Some(Err(_)) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::fake::{FakeApiServer, config_map, config_map_id};

    fn names(store: &Store) -> Vec<String> {
        store
            .objects()
            .iter()
            .map(|object| object.name().to_owned())
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_store_keeps_its_objects_after_a_410_until_the_new_list_is_complete() {
        let server = FakeApiServer::new();
        server.insert(config_map("a"));
        let store = Arc::new(server.cluster()).reflect(config_map_id("")).await;
        assert_eq!(names(&store), ["a"]);

        server.insert(config_map("b"));
        tokio::time::sleep(RETRY_DELAY / 2).await;
        assert_eq!(names(&store), ["a", "b"]);

        server.remove(&config_map_id("a"));
        server.compact();
        tokio::time::sleep(RETRY_DELAY / 2).await;
        assert_eq!(names(&store), ["a", "b"]);
        tokio::time::sleep(RETRY_DELAY).await;
        assert_eq!(names(&store), ["b"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_store_is_empty_until_its_kind_is_served() {
        let server = FakeApiServer::new();
        server.stop_serving("ConfigMap");
        server.insert(config_map("a"));
        server.insert(config_map("b"));
        let store = Arc::new(server.cluster()).reflect(config_map_id("a")).await;
        assert!(store.object().is_null());

        server.serve_namespaced("v1", "ConfigMap", "configmaps");
        tokio::time::sleep(UNKNOWN_KIND_DELAY * 2).await;
        assert_eq!(names(&store), ["a"]);
    }
}
