//! A live copy of some objects.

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

use super::metadata::version_of;
use crate::k8s::{Cluster, Error};

const REST_AFTER_FAILURE: Duration = Duration::from_secs(1);
const REST_WITHOUT_KIND: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Contents {
    /// By namespace and name.
    pub items: BTreeMap<(String, String), Arc<Value>>,
    /// Differs after each change.
    pub revision: u64,
    /// The highest `resourceVersion` among the changes that it shows.
    pub version: u64,
}

/// `None` until the first list is in.
pub type State = Option<Result<Contents, String>>;

/// Objects that are followed for as long as this is held. While the API server is away, the last
/// ones stay.
#[derive(Clone)]
pub struct Store(watch::Receiver<State>);

impl Store {
    pub fn objects(&self) -> Vec<Arc<Value>> {
        self.0
            .borrow()
            .iter()
            .flatten()
            .flat_map(|contents| contents.items.values().cloned())
            .collect()
    }

    /// The objects, with the highest `resourceVersion` among the changes that they show.
    pub fn versioned(&self) -> (Vec<Arc<Value>>, u64) {
        match &*self.0.borrow() {
            Some(Ok(contents)) => (contents.items.values().cloned().collect(), contents.version),
            _ => (Vec::new(), 0),
        }
    }

    /// The one object that is followed, or null.
    pub fn object(&self) -> Arc<Value> {
        self.objects().pop().unwrap_or_default()
    }

    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

/// They are often half of an object.
pub fn without_managed_fields(mut object: Value) -> Value {
    object.remove_at(&["metadata"], "managedFields");
    object
}

impl Cluster {
    /// Waits for the first list. An empty namespace or name stands for all, and a kind that is not
    /// served has no objects.
    pub async fn reflect(self: &Arc<Self>, id: ObjectId) -> Store {
        self.reflect_part(id, Arc::new).await
    }

    /// The same for what `keep` takes from each object. A change to the rest is no news.
    pub async fn reflect_part(
        self: &Arc<Self>,
        id: ObjectId,
        keep: fn(Value) -> Arc<Value>,
    ) -> Store {
        let cluster = self.clone();
        let (state, mut receiver) = watch::channel(None);
        tokio::spawn(async move {
            let following = async {
                loop {
                    let rest = match cluster
                        .copy_into(&state, &id, |object| keep(without_managed_fields(object)))
                        .await
                    {
                        Error::UnknownKind(_) => {
                            state.send_if_modified(|state| {
                                state
                                    .replace(Ok(Contents::default()))
                                    .is_none_or(|old| old.is_ok_and(|it| !it.items.is_empty()))
                            });
                            REST_WITHOUT_KIND
                        }
                        error => {
                            tracing::warn!(kind = id.kind, %error, "a watch failed; trying again");
                            cluster
                                .metrics
                                .watch_failures
                                .with_label_values(&[&id.kind])
                                .inc();
                            // Its CRD may be gone.
                            let _tried = cluster.discover().await;
                            REST_AFTER_FAILURE
                        }
                    };
                    tokio::time::sleep(rest).await;
                }
            };
            tokio::select! {
                () = following => {}
                () = state.closed() => {}
            }
        });
        let _listed = receiver.wait_for(Option::is_some).await.map(drop);
        Store(receiver)
    }

    /// Keeps `state` up to date with what `keep` takes from each object, until the watch fails.
    pub async fn copy_into(
        &self,
        state: &watch::Sender<State>,
        id: &ObjectId,
        keep: impl Fn(Value) -> Arc<Value>,
    ) -> Error {
        static REVISIONS: AtomicU64 = AtomicU64::new(1);
        let resource = match self.resource(Gvk::new(&id.api_version, &id.kind)).await {
            Ok(resource) => resource,
            Err(error) => return error,
        };
        let mut events = pin!(self.watch(&resource, &id.namespace, &id.name));
        let mut listed = BTreeMap::new();
        let key = |object: &Value| (object.namespace().to_owned(), object.name().to_owned());
        let mut version = 0;
        while let Some(event) = events.next().await {
            if let Ok(Event::InitApply(object) | Event::Apply(object) | Event::Delete(object)) =
                &event
            {
                version = version.max(version_of(object));
            }
            let revision = REVISIONS.fetch_add(1, Ordering::Relaxed);
            let set = |key, object: Option<Arc<Value>>| {
                state.send_if_modified(|state| match state {
                    Some(Ok(contents)) if contents.items.get(&key) != object.as_ref() => {
                        contents.items.remove(&key);
                        contents.items.extend(object.map(|object| (key, object)));
                        contents.revision = revision;
                        contents.version = version;
                        true
                    }
                    _ => false,
                });
            };
            match event {
                Err(error) => return error,
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => drop(listed.insert(key(&object), keep(object))),
                Ok(Event::InitDone) => drop(state.send_replace(Some(Ok(Contents {
                    items: std::mem::take(&mut listed),
                    revision,
                    version,
                })))),
                Ok(Event::Apply(object)) => set(key(&object), Some(keep(object))),
                Ok(Event::Delete(object)) => set(key(&object), None),
            }
        }
        Error::other("the watch ended")
    }
}
