//! Objects that go when their `cleanup.kyverno.io/ttl` label says so. One key stands for all that are due.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};

use super::Context;
use super::pool::Controller;
use super::queue::{Inbox, Lane, Next, Queue};
use crate::cluster::watches::{Sighting, Watches};
use crate::cluster::{Error, Locked};
use crate::object::kinds::Gvk;
use crate::object::{Fields, ObjectId, Revision, ttl};
use crate::policy::schedule::Propagation;

const KEY: &str = "due";
/// How soon a new right or kind counts.
const TICK: Duration = Duration::from_secs(20);
const AFTER_FAILURE: SignedDuration = SignedDuration::from_secs(60);
/// Before the worker is given back.
const MOST_AT_A_TIME: usize = 50;

struct Expiries {
    context: Context,
    inbox: Inbox,
    watches: Watches,
    sightings: Mutex<mpsc::Receiver<Sighting>>,
    doomed: Locked<Doomed>,
}

#[derive(Default)]
struct Doomed {
    by_uid: HashMap<String, Expiry>,
    by_time: BTreeSet<(Timestamp, String)>,
}

#[derive(Clone)]
struct Expiry {
    time: Timestamp,
    id: ObjectId,
    version: String,
    propagation: Option<Propagation>,
}

impl Doomed {
    fn set(&mut self, uid: &str, expiry: Option<Expiry>) {
        if let Some(before) = self.by_uid.remove(uid) {
            self.by_time.remove(&(before.time, uid.into()));
        }
        self.by_time.extend(expiry.iter().map(|it| (it.time, uid.into())));
        self.by_uid.extend(expiry.map(|it| (uid.into(), it)));
    }

    fn first(&self) -> Option<(String, Expiry)> {
        let (_, uid) = self.by_time.first()?;
        Some((uid.clone(), self.by_uid.get(uid)?.clone()))
    }
}

pub fn controller(context: &Context, queue: &Arc<Queue>) -> Option<Arc<dyn Controller>> {
    if !context.settings.borrow().features.expires {
        return None;
    }
    let (watches, sightings) = Watches::labelled(context.cluster.clone(), ttl::LABEL);
    let (inbox, doomed) = (queue.inbox("ttl"), Locked::default());
    Some(Arc::new(Expiries { context: context.clone(), inbox, watches, sightings: sightings.into(), doomed }))
}

fn expiry(object: &Value) -> Option<Expiry> {
    let propagation = object.at(&["metadata", "annotations", "cleanup.kyverno.io/propagation-policy"]);
    Some(Expiry {
        time: ttl::expiry(object).filter(|_| object.at(&["metadata", "deletionTimestamp"]).is_null())?,
        id: ObjectId::of(object),
        version: object.resource_version().into(),
        propagation: Propagation::deserialize(propagation).ok(),
    })
}

impl Controller for Expiries {
    fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    fn feed(&self) -> BoxFuture<'_, ()> {
        let follow_rights = async {
            loop {
                match self.context.cluster.kinds_open_to(&["list", "watch", "delete"]).await {
                    Ok(kinds) => self.watches.keep_to(&kinds.iter().map(|kind| kind.scope("")).collect()),
                    Err(error) => tracing::warn!(%error, "cannot tell which kinds may expire"),
                }
                tokio::time::sleep(TICK).await;
            }
        };
        let follow_objects = async {
            let mut sightings = self.sightings.lock().await;
            while let Some(Sighting { object, is_gone, .. }) = sightings.recv().await {
                self.doomed.lock().set(object.uid(), expiry(&object).filter(|_| !is_gone));
                self.inbox.push(KEY, Lane::Bulk);
            }
        };
        Box::pin(async {
            tokio::join!(follow_rights, follow_objects);
        })
    }

    fn reconcile<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Next, Error>> {
        Box::pin(async move {
            for _ in 0..MOST_AT_A_TIME {
                let (first, now) = (self.doomed.lock().first(), Timestamp::now());
                let Some((uid, expiry)) = first else { return Ok(Next::Done) };
                if self.context.is_paused() || expiry.time > now {
                    let wait = expiry.time.duration_since(now).try_into().unwrap_or(TICK);
                    return Ok(Next::After(wait.min(TICK)));
                }
                let is_settled = self.delete(&uid, &expiry).await;
                let mut doomed = self.doomed.lock();
                if doomed.by_uid.get(&uid).is_some_and(|current| current.version == expiry.version) {
                    doomed.set(&uid, (!is_settled).then(|| Expiry { time: now + AFTER_FAILURE, ..expiry }));
                }
            }
            Ok(Next::After(Duration::ZERO))
        })
    }
}

impl Expiries {
    /// False if it is to be tried again.
    async fn delete(&self, uid: &str, Expiry { id, version, propagation, .. }: &Expiry) -> bool {
        let Context { cluster, metrics, .. } = &self.context;
        let catalog = cluster.catalog();
        let kind = catalog.find(Gvk::new(&id.api_version, &id.kind));
        let Some(kind) = kind.filter(|_| !self.watches.namespaces_of(id).is_empty()) else { return true };
        let deleted = async {
            if self.context.kyverno_would_spare(kind, "").await? {
                return Ok(false);
            }
            // With its version, so that an object whose label has just been changed is spared.
            let judged = Revision { uid: uid.into(), resource_version: version.clone() };
            cluster.delete_with(id, &judged, propagation.map(Propagation::name)).await.map(|()| true)
        };
        let (deleted, labels): (Result<_, Error>, _) = (deleted.await, [&kind.group, &kind.version, &kind.plural]);
        match &deleted {
            Ok(true) => {
                tracing::info!(object = %id, "deleted an object whose time is up");
                metrics.ttl_deletions.with_label_values(&labels).inc();
            }
            Err(error) if !error.has_code(409) => {
                tracing::warn!(object = %id, %error, "cannot delete an object whose time is up");
                metrics.ttl_errors.with_label_values(&labels).inc();
            }
            _ => {}
        }
        deleted.unwrap_or(false)
    }
}
