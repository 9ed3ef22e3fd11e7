//! Objects that go when their `cleanup.kyverno.io/ttl` label says so. A key is a namespace, so that
//! slow deletes in one hold up no other.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use lintel_engine::model::schedule::Propagation;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, Revision, ttl};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};

use super::Context;
use super::runtime::controller::{AnyController, Controller};
use super::runtime::queue::{Action, Priority, Queue, QueueHandle};
use crate::k8s::access_review::{grants, grants_on, grants_on_some};
use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent};
use crate::k8s::{Discovery, Error, Locked};

/// How soon a new right or kind counts.
const TICK: Duration = Duration::from_secs(20);
const AFTER_FAILURE: SignedDuration = SignedDuration::from_secs(60);
/// Before the worker is given back.
const TURN: Duration = Duration::from_secs(1);

struct TtlController {
    context: Context,
    inbox: QueueHandle,
    watches: MetadataWatches,
    events: Mutex<mpsc::Receiver<WatchEvent>>,
    doomed: Locked<ExpiryIndex>,
    /// lintel's own RBAC rules.
    rules: Locked<Vec<Value>>,
}

#[derive(Default)]
struct ExpiryIndex {
    by_uid: HashMap<String, Expiry>,
    /// Namespace, time and UID.
    by_time: BTreeSet<(String, Timestamp, String)>,
}

#[derive(Clone)]
struct Expiry {
    time: Timestamp,
    id: ObjectId,
    version: String,
    propagation: Option<Propagation>,
}

impl ExpiryIndex {
    fn set(&mut self, uid: &str, expiry: Option<Expiry>) {
        if let Some(before) = self.by_uid.remove(uid) {
            self.by_time
                .remove(&(before.id.namespace, before.time, uid.into()));
        }
        self.by_time.extend(
            expiry
                .iter()
                .map(|it| (it.id.namespace.clone(), it.time, uid.into())),
        );
        self.by_uid.extend(expiry.map(|it| (uid.into(), it)));
    }

    fn first_in(&self, namespace: &str) -> Option<(String, Expiry)> {
        let start = (namespace.to_owned(), Timestamp::MIN, String::new());
        let (_, _, uid) = self
            .by_time
            .range(start..)
            .next()
            .filter(|(found, ..)| found == namespace)?;
        Some((uid.clone(), self.by_uid.get(uid)?.clone()))
    }
}

pub fn controller(context: &Context, queue: &Arc<Queue>) -> Option<Arc<dyn AnyController>> {
    if !context.settings.borrow().features.honours_ttl {
        return None;
    }
    let (watches, events) =
        MetadataWatches::with_label_selector(context.cluster.clone(), ttl::LABEL);
    Some(Arc::new(TtlController {
        context: context.clone(),
        inbox: queue.handle("ttl"),
        watches,
        events: events.into(),
        doomed: Locked::default(),
        rules: Locked::default(),
    }))
}

fn expiry(object: &Value) -> Option<Expiry> {
    let propagation = object.at(&[
        "metadata",
        "annotations",
        "cleanup.kyverno.io/propagation-policy",
    ]);
    Some(Expiry {
        time: ttl::expiry(object)
            .filter(|_| object.at(&["metadata", "deletionTimestamp"]).is_null())?,
        id: ObjectId::from_object(object),
        version: object.resource_version().into(),
        propagation: Propagation::deserialize(propagation).ok(),
    })
}

/// The kinds that RBAC lets lintel watch and delete, each in its preferred version.
fn deletable(discovery: &Discovery, rules: &[Value]) -> BTreeSet<ObjectId> {
    let mut kinds = BTreeMap::new();
    for kind in discovery.0.iter().filter(|it| it.can_watch) {
        let may = |verb| {
            rules
                .iter()
                .any(|rule| grants(rule, [verb, &kind.group, &kind.plural]))
        };
        let may_delete = rules
            .iter()
            .any(|rule| grants_on_some(rule, ["delete", &kind.group, &kind.plural]));
        if may("list") && may("watch") && may_delete {
            kinds
                .entry((&kind.group, &kind.kind))
                .or_insert_with(|| kind.scope(""));
        }
    }
    kinds.into_values().collect()
}

impl Controller for TtlController {
    type Key = String;
    type Error = Error;

    fn queue(&self) -> &QueueHandle {
        &self.inbox
    }

    fn watch(&self) -> impl Future<Output = ()> + Send {
        let follow_rights = async {
            loop {
                match self.context.cluster.own_rbac_rules().await {
                    Ok(rules) => {
                        let kinds = deletable(&self.context.cluster.discovery(), &rules);
                        *self.rules.lock() = rules;
                        self.watches.set_scopes(&kinds);
                    }
                    Err(error) => tracing::warn!(%error, "cannot tell which kinds may expire"),
                }
                tokio::time::sleep(TICK).await;
            }
        };
        let follow_objects = async {
            let mut events = self.events.lock().await;
            while let Some(WatchEvent {
                object,
                is_deleted: is_gone,
                ..
            }) = events.recv().await
            {
                self.doomed
                    .lock()
                    .set(object.uid(), expiry(&object).filter(|_| !is_gone));
                self.inbox.push(object.namespace(), Priority::Bulk);
            }
        };
        Box::pin(async {
            tokio::join!(follow_rights, follow_objects);
        })
    }

    fn reconcile(&self, namespace: &String) -> impl Future<Output = Result<Action, Error>> + Send {
        Box::pin(async move {
            let began = Instant::now();
            while began.elapsed() < TURN {
                let first = self.doomed.lock().first_in(namespace);
                let now = Timestamp::now();
                let Some((uid, expiry)) = first else {
                    return Ok(Action::Done);
                };
                if self.context.is_paused() || expiry.time > now {
                    let wait = expiry.time.duration_since(now).try_into().unwrap_or(TICK);
                    return Ok(Action::After(wait.min(TICK)));
                }
                let is_settled = self.delete(&uid, &expiry).await;
                let mut doomed = self.doomed.lock();
                if doomed
                    .by_uid
                    .get(&uid)
                    .is_some_and(|current| current.version == expiry.version)
                {
                    doomed.set(
                        &uid,
                        (!is_settled).then(|| Expiry {
                            time: now + AFTER_FAILURE,
                            ..expiry
                        }),
                    );
                }
            }
            Ok(Action::After(Duration::ZERO))
        })
    }
}

impl TtlController {
    /// False if it is to be tried again.
    async fn delete(
        &self,
        uid: &str,
        Expiry {
            id,
            version,
            propagation,
            ..
        }: &Expiry,
    ) -> bool {
        let Context {
            cluster, metrics, ..
        } = &self.context;
        let discovery = cluster.discovery();
        // A watch that starts again tells of the object anew. One that keeps running does not.
        if self.watches.watched_namespaces(id).is_empty() {
            return true;
        }
        let Some(kind) = discovery.find(Gvk::new(&id.api_version, &id.kind)) else {
            return false;
        };
        if !self
            .rules
            .lock()
            .iter()
            .any(|rule| grants_on(rule, ["delete", &kind.group, &kind.plural], &id.name))
        {
            return false;
        }
        let deleted = async {
            if self.context.kyverno_would_spare(kind, "").await? || self.context.is_paused() {
                return Ok(false);
            }
            // With its version, so that an object whose label has just been changed is spared.
            let judged = Revision {
                uid: uid.into(),
                resource_version: version.clone(),
            };
            cluster
                .delete_with_propagation(id, &judged, propagation.map(Propagation::name))
                .await
                .map(|()| true)
        };
        let deleted: Result<_, Error> = deleted.await;
        let labels = [&kind.group, &kind.version, &kind.plural];
        match &deleted {
            Ok(true) => {
                tracing::info!(object = %id, "deleted an object whose time is up");
                metrics.ttl_deletions.with_label_values(&labels).inc();
            }
            Err(error) if !error.is_conflict() => {
                tracing::warn!(object = %id, %error, "cannot delete an object whose time is up");
                metrics.ttl_errors.with_label_values(&labels).inc();
            }
            _ => {}
        }
        match deleted {
            // No running watch knows this version, so there will be no news to replace it.
            Err(error) if error.is_conflict() => self.watches.last_seen(uid).is_none(),
            deleted => deleted.unwrap_or(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_overdue_in_one_namespace_is_not_in_the_way_of_another() {
        let mut doomed = ExpiryIndex::default();
        for (namespace, uid, day) in [
            ("a", "old", "2001-01-01"),
            ("b", "later", "2031-01-01"),
            ("b", "next", "2030-01-01"),
        ] {
            doomed.set(
                uid,
                expiry(&json!({"metadata": {"namespace": namespace, "labels": {ttl::LABEL: day}}})),
            );
        }
        let first = |doomed: &ExpiryIndex| {
            ["", "a", "b"].map(|it| doomed.first_in(it).map(|(uid, _)| uid).unwrap_or_default())
        };
        assert_eq!(first(&doomed), ["", "old", "next"]);
        doomed.set("old", None);
        doomed.set("next", None);
        assert_eq!(first(&doomed), ["", "", "later"]);
    }
}
