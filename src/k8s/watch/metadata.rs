//! News of objects, from watches that hold no more of each than its name and version.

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

use crate::k8s::{Cluster, Error, Locked};

const MIN_REST: Duration = Duration::from_secs(1);
const MAX_REST: Duration = Duration::from_secs(30);
/// Where lintel may list but not watch, it lists again and again, for this share of the time at
/// most.
const POLLING_SHARE: u32 = 20;

/// An object that is new to a watch, has changed, or has gone.
pub struct WatchEvent {
    /// Its kind and metadata. Of one that went while no watch ran, only what names it.
    pub object: Value,
    pub is_gone: bool,
    /// It is of the list that its watch began with.
    pub is_initial: bool,
}

#[derive(Clone)]
pub struct LastSeen {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub version: u64,
}

/// By UID.
type Register = Arc<Locked<HashMap<Box<str>, LastSeen>>>;

pub struct Watches {
    cluster: Arc<Cluster>,
    labels: &'static str,
    news: mpsc::Sender<WatchEvent>,
    running: Locked<HashMap<ObjectId, Running>>,
}

struct Running {
    register: Register,
    /// Whether its last list came. `None` before the first has been tried.
    works: watch::Receiver<Option<bool>>,
    /// Dropping the set ends the watch.
    _task: JoinSet<()>,
}

/// The versions of one kind's objects are numbers that only grow.
pub fn version_of(object: &Value) -> u64 {
    object.resource_version().parse().unwrap_or(1)
}

impl Watches {
    pub fn new(cluster: Arc<Cluster>) -> (Self, mpsc::Receiver<WatchEvent>) {
        Self::labelled(cluster, "")
    }

    /// Only for the objects that a label selector picks. One that leaves the selection counts as
    /// gone.
    pub fn labelled(
        cluster: Arc<Cluster>,
        labels: &'static str,
    ) -> (Self, mpsc::Receiver<WatchEvent>) {
        let (news, events) = mpsc::channel(16);
        (
            Self {
                cluster,
                labels,
                news,
                running: Locked::default(),
            },
            events,
        )
    }

    /// Runs these watches and no others. Each is a kind and a namespace, or all, with no name.
    pub fn keep_to(&self, scopes: &BTreeSet<ObjectId>) {
        self.retain(|scope| scopes.contains(scope));
        for scope in scopes.iter() {
            drop(self.start(scope));
        }
    }

    pub fn retain(&self, is_wanted: impl Fn(&ObjectId) -> bool) {
        self.running.lock().retain(|scope, _| is_wanted(scope));
    }

    /// The namespaces in which a kind is watched. An empty one stands for all.
    pub fn namespaces_of(&self, kind: &ObjectId) -> Vec<String> {
        let running = self.running.lock();
        let own = running
            .keys()
            .filter(|it| it.kind == kind.kind && it.api_version == kind.api_version);
        own.map(|scope| scope.namespace.clone()).collect()
    }

    /// Has a watch run, and waits for its first list. If this gives true, every later change will
    /// be told.
    pub async fn cover(&self, scope: &ObjectId) -> bool {
        self.start(scope)
            .wait_for(Option::is_some)
            .await
            .is_ok_and(|works| *works == Some(true))
    }

    fn start(&self, scope: &ObjectId) -> watch::Receiver<Option<bool>> {
        let begin = || {
            let (told, works) = watch::channel(None);
            let register = Register::default();
            let watch = Watch {
                cluster: self.cluster.clone(),
                scope: scope.clone(),
                labels: self.labels,
                register: register.clone(),
                news: self.news.clone(),
                works: told,
            };
            Running {
                register,
                works,
                _task: JoinSet::from_iter([watch.run()]),
            }
        };
        self.running
            .lock()
            .entry(scope.clone())
            .or_insert_with(begin)
            .works
            .clone()
    }

    /// `None` is no proof of absence: a watch may be behind, or forbidden.
    pub fn seen(&self, uid: &str) -> Option<LastSeen> {
        let running = self.running.lock();
        running
            .values()
            .filter_map(|it| it.register.lock().get(uid).cloned())
            .max_by_key(|seen| seen.version)
    }
}

struct Watch {
    cluster: Arc<Cluster>,
    scope: ObjectId,
    labels: &'static str,
    register: Register,
    news: mpsc::Sender<WatchEvent>,
    works: watch::Sender<Option<bool>>,
}

impl Watch {
    async fn run(self) {
        let mut rest = MIN_REST;
        let mut last_error = String::new();
        loop {
            let mut listing = None;
            let error = self.follow(&mut listing).await.to_string();
            self.works.send_replace(Some(listing.is_some()));
            self.cluster
                .metrics
                .watch_failures
                .with_label_values(&[&self.scope.kind])
                .inc();
            if error != last_error {
                tracing::warn!(
                    kind = self.scope.kind,
                    error,
                    "a watch failed; listing again until it works"
                );
                last_error = error;
            }
            rest = listing
                .map_or(rest * 2, |took| took * POLLING_SHARE)
                .clamp(MIN_REST, MAX_REST);
            tokio::time::sleep(rest).await;
        }
    }

    /// Runs until it fails. `listing` is how long the list took, if it came.
    async fn follow(&self, listing: &mut Option<Duration>) -> Error {
        let resource = match self
            .cluster
            .resource(Gvk::new(&self.scope.api_version, &self.scope.kind))
            .await
        {
            Ok(resource) => resource,
            Err(error) => return error,
        };
        let mut events = pin!(self.cluster.watch_metadata(
            &resource,
            &self.scope.namespace,
            self.labels
        ));
        let mut unlisted = HashSet::new();
        let mut began = Instant::now();
        while let Some(event) = events.next().await {
            match event {
                Err(error) => return error,
                Ok(Event::Init) => {
                    (unlisted, began) = (
                        self.register.lock().keys().cloned().collect(),
                        Instant::now(),
                    )
                }
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    unlisted.remove(object.uid());
                    self.tell(object, false).await;
                }
                Ok(Event::Delete(object)) => self.tell(object, true).await,
                Ok(Event::InitDone) => {
                    *listing = Some(began.elapsed());
                    self.works.send_replace(Some(true));
                    for uid in std::mem::take(&mut unlisted) {
                        let Some(LastSeen {
                            namespace, name, ..
                        }) = self.register.lock().get(&uid).cloned()
                        else {
                            continue;
                        };
                        let metadata = json!({"namespace": namespace, "name": name, "uid": uid});
                        let api_version = resource.gvk().api_version();
                        self.tell(
                            json!({"apiVersion": api_version, "kind": resource.kind, "metadata": metadata}),
                            true,
                        )
                        .await;
                    }
                }
            }
        }
        Error::other("the watch ended")
    }

    async fn tell(&self, object: Value, is_gone: bool) {
        let seen = LastSeen {
            namespace: object.namespace().into(),
            name: object.name().into(),
            version: version_of(&object),
        };
        let is_news = if is_gone {
            self.register.lock().remove(object.uid()).is_some()
        } else {
            self.register
                .lock()
                .insert(object.uid().into(), seen)
                .is_none_or(|it| it.version != version_of(&object))
        };
        if is_news {
            let is_initial = self.works.borrow().is_none();
            let _nobody_listens = self
                .news
                .send(WatchEvent {
                    object,
                    is_gone,
                    is_initial,
                })
                .await;
        }
    }
}
