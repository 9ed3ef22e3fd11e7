//! Which policies rest on which objects and lists, and which of those have changed since.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lintel_expr::lookup::Lookup;
use lintel_object::ObjectId;
use lintel_object::kinds::Gvk;
use tokio::sync::mpsc;

use crate::k8s::watch::metadata::{MetadataWatches, WatchEvent, numeric_resource_version};
use crate::k8s::{Cluster, Locked};

/// A kind that is read in more namespaces gets one watch for all. Up to here, rights in those
/// namespaces will do.
const MAX_NAMESPACES: usize = 4;

pub struct Interests {
    cluster: Arc<Cluster>,
    watches: MetadataWatches,
    state: Locked<State>,
}

#[derive(Default)]
struct State {
    /// The policies that read each subject: an object, or with no name a list.
    readers: BTreeMap<ObjectId, BTreeSet<String>>,
    subjects: HashMap<String, BTreeSet<ObjectId>>,
    changes: HashMap<String, Changes>,
}

/// The latest version of each changed object. A whole kind, with no name, is one that is no longer
/// served.
pub type Changes = HashMap<ObjectId, u64>;

#[derive(Clone, Copy, PartialEq)]
pub enum Cover {
    Watched,
    /// No watch will tell of a change, so it must be read again now and then.
    Blind,
    Unwatchable,
}

pub fn subject(lookup: &Lookup) -> Option<ObjectId> {
    match lookup {
        Lookup::Object(id) => Some(id.clone()),
        Lookup::List {
            api_version,
            kind,
            namespace,
        } => Some(ObjectId::new(api_version, kind, namespace, "")),
        _ => None,
    }
}

impl Interests {
    pub fn new(cluster: Arc<Cluster>) -> (Self, mpsc::Receiver<WatchEvent>) {
        let (watches, events) = MetadataWatches::new(cluster.clone());
        (
            Self {
                cluster,
                watches,
                state: Locked::default(),
            },
            events,
        )
    }

    /// To be called before the subject is read, so that no change falls between the read and the
    /// watch.
    pub async fn add(&self, policy: &str, subject: &ObjectId) -> Cover {
        {
            let mut state = self.state.lock();
            if state
                .subjects
                .entry(policy.into())
                .or_default()
                .insert(subject.clone())
            {
                state
                    .readers
                    .entry(subject.clone())
                    .or_default()
                    .insert(policy.into());
            }
        }
        let Ok(resource) = self
            .cluster
            .resource(Gvk::new(&subject.api_version, &subject.kind))
            .await
        else {
            return Cover::Blind;
        };
        if !resource.can_watch {
            return Cover::Unwatchable;
        }
        let own = resource.scope(&subject.namespace);
        let watched = self.watches.watched_namespaces(subject);
        let is_wide = watched.len() >= MAX_NAMESPACES || watched.iter().any(String::is_empty);
        let scope = if is_wide && !watched.contains(&own.namespace) {
            resource.scope("")
        } else {
            own.clone()
        };
        // A event of a cluster-scoped object would not lead to a subject that has a namespace.
        if self.watches.ensure_watched(&scope).await && own.namespace == subject.namespace {
            Cover::Watched
        } else {
            Cover::Blind
        }
    }

    /// Forgets a policy's other subjects.
    pub fn keep_to(&self, policy: &str, wanted: BTreeSet<ObjectId>) {
        let mut state = self.state.lock();
        let mut subjects = state.subjects.remove(policy).unwrap_or_default();
        for gone in subjects.extract_if(.., |subject| !wanted.contains(subject)) {
            if state
                .readers
                .get_mut(&gone)
                .is_some_and(|readers| readers.remove(policy) && readers.is_empty())
            {
                state.readers.remove(&gone);
            }
        }
        if subjects.is_empty() {
            state.changes.remove(policy);
        } else {
            state.subjects.insert(policy.into(), subjects);
        }
    }

    /// Gives the policies that a event concerns.
    pub fn notice(
        &self,
        WatchEvent {
            object,
            is_deleted: is_gone,
            ..
        }: &WatchEvent,
    ) -> BTreeSet<String> {
        let mut state = self.state.lock();
        let id = ObjectId::from_object(object);
        let lists = [&id.namespace, ""]
            .map(|namespace| ObjectId::new(&id.api_version, &id.kind, namespace, ""));
        let policies: BTreeSet<_> = lists
            .iter()
            .chain([&id])
            .filter_map(|it| state.readers.get(it))
            .flatten()
            .cloned()
            .collect();
        for policy in &policies {
            let version = if *is_gone {
                u64::MAX
            } else {
                numeric_resource_version(object)
            };
            state
                .changes
                .entry(policy.clone())
                .or_default()
                .insert(id.clone(), version);
        }
        policies
    }

    pub fn take_changes(&self, policy: &str) -> Changes {
        self.state.lock().changes.remove(policy).unwrap_or_default()
    }

    /// Forgets the changes that a policy has seen for itself.
    pub fn discard(&self, policy: &str, read: &Changes) {
        if let Some(changes) = self.state.lock().changes.get_mut(policy) {
            changes.retain(|id, version| read.get(id).is_none_or(|read| read < version));
        }
    }

    /// Ends the watches that nobody needs, and gives the policies that read a kind which is no
    /// longer served.
    pub fn review(&self) -> BTreeSet<String> {
        let discovery = self.cluster.discovery();
        let mut state = self.state.lock();
        let State {
            readers, changes, ..
        } = &mut *state;
        let bereft = Locked::<Vec<(String, ObjectId)>>::default();
        self.watches.retain(|scope| {
            let is_within = |it: &ObjectId| {
                (&it.api_version, &it.kind) == (&scope.api_version, &scope.kind)
                    && ["", &it.namespace].contains(&scope.namespace.as_str())
            };
            let mut within = readers
                .range(scope..)
                .take_while(|(subject, _)| is_within(subject));
            if discovery
                .find(Gvk::new(&scope.api_version, &scope.kind))
                .is_some()
            {
                return within.next().is_some();
            }
            bereft.lock().extend(
                within
                    .flat_map(|(_, policies)| policies)
                    .map(|it| (it.clone(), scope.clone())),
            );
            false
        });
        let note = |(policy, kind): (String, ObjectId)| {
            changes
                .entry(policy.clone())
                .or_default()
                .insert(kind, u64::MAX);
            policy
        };
        std::mem::take(&mut *bereft.lock())
            .into_iter()
            .map(note)
            .collect()
    }
}
