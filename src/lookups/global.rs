//! GlobalContextEntries: data that many policies share, from a watched list or a polled call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lintel_expr::jmespath::Query;
use lintel_expr::lookup::{Found, ServiceCall, global_entry_id};
use lintel_expr::memory::{Tenant, footprint};
use lintel_expr::{Budget, EvalContext, Runtime};
use lintel_object::go::duration;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::answers::{charge_to_budget, reserve};
use super::destinations::Caller;
use super::fetch::is_secrets_path;
use super::lazy_store::{Keep, Selection};
use super::{Error, Resolver};
use crate::k8s::watch::store::StoreContents;
use crate::k8s::{self, Cluster, Locked};

const DEFAULT_REFRESH_INTERVAL: Duration = Duration::from_secs(600);
/// A cached answer that has not been used for this long is dropped.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// The last answer for each `ENTRY` or `ENTRY.PROJECTION`.
#[derive(Default)]
pub struct GlobalCache(Locked<HashMap<String, Slot>>);

struct Slot {
    /// Locked during a refresh, so that concurrent requests fetch the data only once.
    answer: Arc<Mutex<Option<CachedAnswer>>>,
    last_used: Instant,
}

struct CachedAnswer {
    /// The `spec` of the entry that the answer was fetched for.
    spec: Value,
    /// The revision of the store, if the entry watches a resource.
    revision: Option<u64>,
    fetched_at: Instant,
    found: Found,
}

impl GlobalCache {
    /// Returns the slot for a name, and drops the idle slots.
    fn slot(&self, name: &str) -> Arc<Mutex<Option<CachedAnswer>>> {
        let mut slots = self.0.lock();
        slots.retain(|_, slot| slot.last_used.elapsed() < IDLE_TIMEOUT);
        let slot = slots.entry(name.into()).or_insert_with(|| Slot {
            answer: Arc::default(),
            last_used: Instant::now(),
        });
        slot.last_used = Instant::now();
        slot.answer.clone()
    }
}

/// The state of a watched list, compared with the cached answer.
enum WatchedList {
    Unchanged(Found),
    Changed {
        objects: Vec<Arc<Value>>,
        revision: u64,
    },
}

impl Resolver {
    /// Returns the data of `ENTRY` or `ENTRY.PROJECTION`, from the cache if that is up to date.
    pub(super) async fn fetch_global(
        &self,
        cluster: &Arc<Cluster>,
        name: &str,
        requester: &EvalContext,
    ) -> Result<Found, Error> {
        let (entry_name, projection_name) = name.split_once('.').unwrap_or((name, ""));
        let id = global_entry_id(entry_name);
        let entry = self.get_entry(cluster, &id).await?;
        let spec = entry.at(&["spec"]);
        // This comes before the cache, so an unknown or invalid projection never gets a slot.
        let projection = compile_projection(&id, spec, projection_name)?;

        let slot = self.global_cache.slot(name);
        let mut slot = slot.lock().await;
        let cached = slot.as_ref().filter(|cached| cached.spec == *spec);
        let cx = self.shared_eval_context(requester);

        // An outdated answer is dropped before its replacement is built, to release its memory.
        let (data, revision) = if spec.at(&["apiCall"]).is_null() {
            match self.read_watched_list(cluster, spec, cached).await? {
                WatchedList::Unchanged(found) => return Ok(found),
                WatchedList::Changed { objects, revision } => {
                    *slot = None;
                    (copy_to_array(objects, &cx).await?, Some(revision))
                }
            }
        } else {
            if let Some(cached) = cached
                && cached.fetched_at.elapsed() < refresh_interval(spec)
            {
                return Ok(cached.found.clone());
            }
            *slot = None;
            (self.poll(cluster, spec.at(&["apiCall"]), &cx).await?, None)
        };

        let found = match projection {
            None => data,
            Some(query) => {
                let projected = project(&query, &data.value, &cx)
                    .map_err(|error| projection_error(&id, error))?;
                drop(data);
                Found {
                    is_secret: reads_secrets(spec),
                    ..charge_to_budget(projected, &cx).await?
                }
            }
        };
        *slot = Some(CachedAnswer {
            spec: spec.clone(),
            revision,
            fetched_at: Instant::now(),
            found: found.clone(),
        });
        Ok(found)
    }

    async fn get_entry(&self, cluster: &Arc<Cluster>, id: &ObjectId) -> Result<Arc<Value>, Error> {
        let all_entries = Selection {
            id: global_entry_id(""),
            keep: Keep::Everything,
        };
        if let Some(store) = self.stores.get_or_start(cluster, all_entries)
            && let Some(entry) = store.get("", &id.name)
        {
            return Ok(entry);
        }
        match cluster.get(id).await? {
            Some(entry) => Ok(entry.into()),
            None => Err(Error::NoSuchEntry(id.clone().into())),
        }
    }

    /// All tenants share the answer, so its memory is charged to the cluster and not the requester.
    fn shared_eval_context(&self, requester: &EvalContext) -> EvalContext {
        let mut cx = EvalContext::at(Timestamp::now());
        cx.budget = Budget::Full;
        if requester.memory.account().is_some() {
            cx.memory.charge_to(self.budget.account(Tenant::Cluster));
        }
        cx
    }

    async fn read_watched_list(
        &self,
        cluster: &Arc<Cluster>,
        spec: &Value,
        cached: Option<&CachedAnswer>,
    ) -> Result<WatchedList, Error> {
        let selection = watch_selection(cluster, spec.at(&["kubernetesResource"])).await?;
        let compare = |contents: &StoreContents| match cached {
            Some(cached) if cached.revision == Some(contents.revision) => {
                WatchedList::Unchanged(cached.found.clone())
            }
            _ => WatchedList::Changed {
                objects: contents.items.values().cloned().collect(),
                revision: contents.revision,
            },
        };
        self.stores.read(cluster, selection, compare).await
    }

    /// Makes the call that an entry's `apiCall` describes.
    async fn poll(
        &self,
        cluster: &Cluster,
        api_call: &Value,
        cx: &EvalContext,
    ) -> Result<Found, Error> {
        let body = if api_call.text(&["method"]) == "POST" {
            let fields: HashMap<_, _> = key_value_pairs(api_call.at(&["data"])).collect();
            Some(json!(fields).to_string())
        } else {
            None
        };

        let service = api_call.at(&["service"]);
        if service.is_null() {
            let path = api_call.text(&["urlPath"]);
            return self.call_api(cluster, path, body, cx).await;
        }
        let call = ServiceCall {
            url: service.text(&["url"]).to_owned(),
            body,
            headers: key_value_pairs(service.at(&["headers"]))
                .map(|(key, value)| (key.into(), value.text(&[]).into()))
                .collect(),
            ca_bundle: service.text(&["caBundle"]).to_owned(),
            may_send_token: true,
        };
        self.call_service(&call, Caller::ApiCall, cx).await
    }
}

/// Reads a list whose items have a `key` and a `value`.
fn key_value_pairs(list: &Value) -> impl Iterator<Item = (&str, &Value)> {
    list.list(&[])
        .iter()
        .map(|pair| (pair.text(&["key"]), pair.at(&["value"])))
}

/// Returns the watch that an entry's `kubernetesResource` describes.
async fn watch_selection(cluster: &Cluster, source: &Value) -> Result<Selection, k8s::Error> {
    let group = source.text(&["group"]);
    let version = source.text(&["version"]);
    let plural = source.text(&["resource"]);
    let resource = cluster
        .find_resource(|discovery| discovery.find_by_plural(group, version, plural))
        .await?
        .ok_or_else(|| k8s::Error::UnknownKind(format!("{group}/{version} {plural}")))?;

    let namespace = source.text(&["namespace"]);
    Ok(Selection {
        id: ObjectId::collection(&resource.gvk().api_version(), &resource.kind, namespace),
        keep: Keep::WithoutManagedFields,
    })
}

/// Copies objects into one JSON array, after reserving the memory for it.
async fn copy_to_array(objects: Vec<Arc<Value>>, cx: &EvalContext) -> Result<Found, Error> {
    let bytes = objects.iter().map(|object| footprint(object)).sum();
    let reservation = reserve(cx, bytes).await?;
    let array = objects.into_iter().map(Arc::unwrap_or_clone).collect();
    Ok(Found::new(array, reservation))
}

fn refresh_interval(spec: &Value) -> Duration {
    duration::Duration::parse(spec.text(&["apiCall", "refreshInterval"]))
        .and_then(|interval| u64::try_from(interval.0).ok())
        .map_or(DEFAULT_REFRESH_INTERVAL, Duration::from_nanos)
}

fn reads_secrets(spec: &Value) -> bool {
    spec.text(&["kubernetesResource", "resource"]) == "secrets"
        || is_secrets_path(spec.text(&["apiCall", "urlPath"]))
}

/// Returns `None` for an empty name, which asks for all of the entry's data.
fn compile_projection(entry: &ObjectId, spec: &Value, name: &str) -> Result<Option<Query>, Error> {
    if name.is_empty() {
        return Ok(None);
    }
    let mut projections = spec.list(&["projections"]).iter();
    let Some(projection) = projections.find(|projection| projection.text(&["name"]) == name) else {
        return Err(Error::NoSuchProjection {
            entry: entry.clone().into(),
            name: name.into(),
        });
    };
    match Query::compile(projection.text(&["jmesPath"])) {
        Ok(query) => Ok(Some(query)),
        Err(error) => Err(projection_error(entry, error)),
    }
}

fn project(query: &Query, data: &Value, cx: &EvalContext) -> Result<Value, lintel_expr::Error> {
    let runtime = Runtime::new(cx, "", query.source());
    runtime.secrets.register_input(data);
    query.search(data, &runtime)?.into_owned(&runtime)
}

fn projection_error(entry: &ObjectId, error: impl ToString) -> Error {
    Error::Projection {
        entry: entry.clone().into(),
        message: error.to_string(),
    }
}
