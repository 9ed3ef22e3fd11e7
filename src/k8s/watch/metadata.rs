//! Metadata watches that report changes on a channel, and remember only the name and version of
//! each object.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::runtime::watcher::Event;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::k8s::{Cluster, Error, Locked, Resource};

const MIN_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
/// If lintel may list a kind but not watch it, the retries amount to polling. The delay is then
/// this multiple of the time that the last list took, within the two limits above.
const POLL_DELAY_FACTOR: u32 = 20;
const CHANNEL_CAPACITY: usize = 16;

/// A notification that an object was seen for the first time, has changed, or is gone.
pub struct WatchEvent {
    /// The object's kind and metadata. If it was deleted while the watch was down, the metadata has
    /// only the namespace, name and UID.
    pub object: Value,
    pub is_deleted: bool,
    /// Whether the event comes from the watch's first attempt to list.
    pub is_initial: bool,
}

/// The name and the latest `resourceVersion` that a watch has seen for an object.
#[derive(Clone)]
pub struct LastSeen {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub version: u64,
}

/// The objects that one watch knows, by UID.
type SeenByUid = Arc<Locked<HashMap<Box<str>, LastSeen>>>;

/// A set of metadata watches that all send their events to one channel.
///
/// Each watch has a scope: an [`ObjectId`] with a kind and no name. Its namespace is empty to watch
/// all namespaces.
pub struct MetadataWatches {
    cluster: Arc<Cluster>,
    label_selector: &'static str,
    events: mpsc::Sender<WatchEvent>,
    running: Locked<HashMap<ObjectId, WatchHandle>>,
}

struct WatchHandle {
    seen: SeenByUid,
    list_state: watch::Receiver<ListState>,
    /// Dropping the set aborts the task.
    _task: JoinSet<()>,
}

/// The result of a watch's latest attempt to list.
#[derive(Clone, Copy, PartialEq)]
enum ListState {
    /// The first attempt has not finished.
    Pending,
    Succeeded,
    Failed,
}

/// Returns an object's `resourceVersion` as a number, or 1 if it is not one. Within one kind, a
/// later change has a higher number.
pub fn numeric_resource_version(object: &Value) -> u64 {
    object.resource_version().parse().unwrap_or(1)
}

impl MetadataWatches {
    /// Returns an empty set, and the receiver of its events.
    pub fn new(cluster: Arc<Cluster>) -> (Self, mpsc::Receiver<WatchEvent>) {
        Self::with_label_selector(cluster, "")
    }

    /// Like [`Self::new`], but only for the objects that match a label selector. An object that
    /// stops matching is reported as gone.
    pub fn with_label_selector(
        cluster: Arc<Cluster>,
        label_selector: &'static str,
    ) -> (Self, mpsc::Receiver<WatchEvent>) {
        let (sender, receiver) = mpsc::channel(CHANNEL_CAPACITY);
        let watches = Self {
            cluster,
            label_selector,
            events: sender,
            running: Locked::default(),
        };
        (watches, receiver)
    }

    /// Starts and stops watches so that exactly these scopes are watched.
    pub fn set_scopes(&self, scopes: &BTreeSet<ObjectId>) {
        self.retain(|scope| scopes.contains(scope));
        for scope in scopes {
            self.ensure_started(scope);
        }
    }

    /// Stops the watches whose scope is not wanted.
    pub fn retain(&self, is_wanted: impl Fn(&ObjectId) -> bool) {
        self.running.lock().retain(|scope, _| is_wanted(scope));
    }

    /// Returns the namespaces in which the kind of `id` is watched. An empty one stands for all.
    pub fn watched_namespaces(&self, id: &ObjectId) -> Vec<String> {
        self.running
            .lock()
            .keys()
            .filter(|scope| scope.kind == id.kind && scope.api_version == id.api_version)
            .map(|scope| scope.namespace.clone())
            .collect()
    }

    /// Starts a watch unless it is running, and waits for its first attempt to list. Returns
    /// whether its latest list succeeded, in which case every later change will be reported.
    pub async fn ensure_watched(&self, scope: &ObjectId) -> bool {
        self.ensure_started(scope)
            .wait_for(|state| *state != ListState::Pending)
            .await
            .is_ok_and(|state| *state == ListState::Succeeded)
    }

    /// Returns the latest version of an object that any of the watches has seen. `None` does not
    /// prove that the object is gone, because a watch may be lagging or forbidden.
    pub fn last_seen(&self, uid: &str) -> Option<LastSeen> {
        self.running
            .lock()
            .values()
            .filter_map(|handle| handle.seen.lock().get(uid).cloned())
            .max_by_key(|seen| seen.version)
    }

    fn ensure_started(&self, scope: &ObjectId) -> watch::Receiver<ListState> {
        let mut running = self.running.lock();
        let handle = running
            .entry(scope.clone())
            .or_insert_with(|| self.spawn(scope));
        handle.list_state.clone()
    }

    fn spawn(&self, scope: &ObjectId) -> WatchHandle {
        let (state_sender, state_receiver) = watch::channel(ListState::Pending);
        let seen = SeenByUid::default();
        let watch = WatchTask {
            cluster: self.cluster.clone(),
            scope: scope.clone(),
            label_selector: self.label_selector,
            seen: seen.clone(),
            events: self.events.clone(),
            list_state: state_sender,
        };
        let mut task = JoinSet::new();
        task.spawn(watch.run());
        WatchHandle {
            seen,
            list_state: state_receiver,
            _task: task,
        }
    }
}

/// The background task that watches one scope.
struct WatchTask {
    cluster: Arc<Cluster>,
    scope: ObjectId,
    label_selector: &'static str,
    seen: SeenByUid,
    events: mpsc::Sender<WatchEvent>,
    list_state: watch::Sender<ListState>,
}

/// How one round of listing and watching ended.
struct Failure {
    error: Error,
    /// How long the list took, if it succeeded.
    list_duration: Option<Duration>,
}

impl WatchTask {
    /// Lists and watches, and starts over after each failure. It never returns.
    async fn run(self) {
        let mut delay = MIN_RETRY_DELAY;
        let mut last_error = String::new();
        loop {
            let failure = self.list_and_watch().await;
            let (state, next_delay) = match failure.list_duration {
                Some(duration) => (ListState::Succeeded, duration * POLL_DELAY_FACTOR),
                None => (ListState::Failed, delay * 2),
            };
            self.list_state.send_replace(state);

            let kind = &self.scope.kind;
            self.cluster
                .metrics
                .watch_failures
                .with_label_values(&[kind])
                .inc();
            let error = failure.error.to_string();
            if error != last_error {
                tracing::warn!(kind, error, "a watch failed; listing again until it works");
                last_error = error;
            }

            delay = next_delay.clamp(MIN_RETRY_DELAY, MAX_RETRY_DELAY);
            tokio::time::sleep(delay).await;
        }
    }

    async fn list_and_watch(&self) -> Failure {
        let mut list_duration = None;
        let gvk = Gvk::new(&self.scope.api_version, &self.scope.kind);
        let resource = match self.cluster.resource(gvk).await {
            Ok(resource) => resource,
            Err(error) => {
                return Failure {
                    error,
                    list_duration,
                };
            }
        };

        let namespace = &self.scope.namespace;
        let mut events = pin!(self.cluster.watch_metadata(
            &resource,
            namespace,
            self.label_selector
        ));
        // The known objects that the current list has not returned so far.
        let mut unlisted_uids = HashSet::new();
        let mut list_began_at = Instant::now();
        loop {
            match events.next().await.unwrap_or(Err(Error::WatchEnded)) {
                Ok(Event::Init) => {
                    unlisted_uids = self.seen.lock().keys().cloned().collect();
                    list_began_at = Instant::now();
                }
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    unlisted_uids.remove(object.uid());
                    self.on_apply(object).await;
                }
                Ok(Event::Delete(object)) => self.on_delete(object).await,
                Ok(Event::InitDone) => {
                    list_duration = Some(list_began_at.elapsed());
                    self.list_state.send_replace(ListState::Succeeded);
                    for uid in std::mem::take(&mut unlisted_uids) {
                        self.on_missed_delete(&resource, &uid).await;
                    }
                }
                Err(error) => {
                    return Failure {
                        error,
                        list_duration,
                    };
                }
            }
        }
    }

    /// Reports an object, unless this version of it has been reported already.
    async fn on_apply(&self, object: Value) {
        let version = numeric_resource_version(&object);
        let seen = LastSeen {
            namespace: object.namespace().into(),
            name: object.name().into(),
            version,
        };
        let previous = self.seen.lock().insert(object.uid().into(), seen);
        if previous.is_none_or(|previous| previous.version != version) {
            self.send(WatchEvent {
                object,
                is_deleted: false,
                is_initial: self.is_first_list(),
            })
            .await;
        }
    }

    async fn on_delete(&self, object: Value) {
        let was_known = self.seen.lock().remove(object.uid()).is_some();
        if was_known {
            self.send(WatchEvent {
                object,
                is_deleted: true,
                is_initial: self.is_first_list(),
            })
            .await;
        }
    }

    /// Reports an object that was deleted while the watch was down.
    async fn on_missed_delete(&self, resource: &Resource, uid: &str) {
        let Some(seen) = self.seen.lock().get(uid).cloned() else {
            return;
        };
        let object = json!({
            "apiVersion": resource.gvk().api_version(),
            "kind": resource.kind,
            "metadata": {"namespace": seen.namespace, "name": seen.name, "uid": uid},
        });
        self.on_delete(object).await;
    }

    fn is_first_list(&self) -> bool {
        *self.list_state.borrow() == ListState::Pending
    }

    async fn send(&self, event: WatchEvent) {
        // This fails only if the receiver was dropped, and then the event is not needed.
        let _ = self.events.send(event).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::fake::{FakeApiServer, config_map, config_map_id, config_maps};

    async fn next_event(events: &mut mpsc::Receiver<WatchEvent>) -> String {
        let event = tokio::time::timeout(Duration::from_secs(60), events.recv()).await;
        let event = event.unwrap().unwrap();
        let change = match (event.is_initial, event.is_deleted) {
            (true, _) => "listed",
            (false, false) => "applied",
            (false, true) => "deleted",
        };
        format!("{change} {}", event.object.name())
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_410_the_watch_lists_again_and_reports_only_what_it_missed() {
        let server = FakeApiServer::new();
        let deleted = server.insert(config_map("deleted"));
        server.insert(config_map("unchanged"));
        let (watches, mut events) = MetadataWatches::new(server.cluster().into());
        assert!(watches.ensure_watched(&config_maps().scope("")).await);
        assert_eq!(next_event(&mut events).await, "listed deleted");
        assert_eq!(next_event(&mut events).await, "listed unchanged");

        server.remove(&config_map_id("deleted"));
        server.insert(config_map("new"));
        server.compact();
        assert_eq!(next_event(&mut events).await, "applied new");
        assert_eq!(next_event(&mut events).await, "deleted deleted");
        assert!(watches.last_seen(deleted.uid()).is_none());
        let failures = &watches.cluster.metrics.watch_failures;
        assert_eq!(failures.with_label_values(&["ConfigMap"]).get(), 1);

        server.insert(config_map("later"));
        assert_eq!(next_event(&mut events).await, "applied later");
    }

    #[tokio::test(start_paused = true)]
    async fn a_scope_is_not_watched_until_its_list_succeeds() {
        let server = FakeApiServer::new();
        server.insert(config_map("a"));
        server.respond_once(403, "");
        let (watches, mut events) = MetadataWatches::new(server.cluster().into());
        let scope = config_maps().scope("default");
        assert!(!watches.ensure_watched(&scope).await);

        assert_eq!(next_event(&mut events).await, "applied a");
        assert!(watches.ensure_watched(&scope).await);
    }
}
