//! GlobalContextEntries: a watched list or a polled call that many policies share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lintel_expr::jmespath::Query;
use lintel_expr::lookup::{Found, ServiceCall};
use lintel_expr::memory::{Tenant, footprint};
use lintel_expr::{Budget, EvalContext, Runtime};
use lintel_object::go::duration;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::answers::{counted, reserve};
use super::lazy_store::{Keep, Selection};
use super::{Resolver, names_secrets};
use crate::k8s::watch::store::StoreContents;
use crate::k8s::{Cluster, Error, Locked};

const DEFAULT_REFRESH: Duration = Duration::from_secs(600);
/// An answer that nobody has asked for in this time gives its memory back.
const IDLE: Duration = Duration::from_secs(15 * 60);

/// The last answer for each `ENTRY` or `ENTRY.PROJECTION`.
#[derive(Default)]
pub struct Globals(Locked<HashMap<String, Slot>>);

struct Slot {
    /// It is locked while it is renewed, so that requests which arrive together make one copy.
    answer: Arc<Mutex<Option<Remembered>>>,
    last_used: Instant,
}

struct Remembered {
    spec: Value,
    /// Of the watch, for an entry that has one.
    revision: Option<u64>,
    made: Instant,
    found: Found,
}

impl Globals {
    fn slot(&self, name: &str) -> Arc<Mutex<Option<Remembered>>> {
        let mut slots = self.0.lock();
        slots.retain(|_, slot| slot.last_used.elapsed() < IDLE);
        let slot = slots.entry(name.into()).or_insert_with(|| Slot {
            answer: Arc::default(),
            last_used: Instant::now(),
        });
        slot.last_used = Instant::now();
        slot.answer.clone()
    }
}

impl Resolver {
    pub(super) async fn global(
        &self,
        cluster: &Arc<Cluster>,
        name: &str,
        asker: &EvalContext,
    ) -> Result<Found, Error> {
        let (entry_name, projection) = name.split_once('.').unwrap_or((name, ""));
        let entries = Selection {
            id: ObjectId::new("kyverno.io/v2", "GlobalContextEntry", "", ""),
            keep: Keep::Everything,
        };
        let id = ObjectId {
            name: entry_name.into(),
            ..entries.id.clone()
        };
        let entry = match self
            .mirrors
            .start(cluster, entries)
            .and_then(|mirror| mirror.get("", entry_name))
        {
            Some(cached) => cached,
            None => cluster
                .get(&id)
                .await?
                .ok_or_else(|| Error::Other(format!("{id} does not exist")))?
                .into(),
        };
        let spec = entry.at(&["spec"]);
        let failed = |cause: String| Error::Other(format!("{id}: {cause}"));
        let query = projection_query(spec, projection).map_err(failed)?;
        let slot = self.globals.slot(name);
        let mut slot = slot.lock().await;
        let last = slot.as_ref().filter(|last| last.spec == *spec);

        // Every tenant shares the answer, so it counts against none of them.
        let mut cx = EvalContext::at(Timestamp::now());
        cx.budget = Budget::Full;
        if asker.memory.account().is_some() {
            cx.memory.charge_to(self.budget.account(Tenant::Cluster));
        }
        let (data, revision) = if spec.at(&["apiCall"]).is_null() {
            let objects = |now: &StoreContents| match last
                .filter(|last| last.revision == Some(now.revision))
            {
                Some(current) => Err(current.found.clone()),
                None => Ok((
                    now.items.values().cloned().collect::<Vec<_>>(),
                    now.revision,
                )),
            };
            let selection = watched(cluster, spec.at(&["kubernetesResource"])).await?;
            let (objects, revision) = match self.mirrors.read(cluster, selection, objects).await? {
                Ok(changed) => changed,
                Err(current) => return Ok(current),
            };
            *slot = None;
            let reservation =
                reserve(&cx, objects.iter().map(|object| footprint(object)).sum()).await?;
            let value = objects.into_iter().map(Arc::unwrap_or_clone).collect();
            (Found::new(value, reservation), Some(revision))
        } else if let Some(current) =
            last.filter(|last| last.made.elapsed() < refresh_interval(spec))
        {
            return Ok(current.found.clone());
        } else {
            *slot = None;
            (self.poll(cluster, spec.at(&["apiCall"]), &cx).await?, None)
        };
        let found = match query {
            None => data,
            Some(query) => {
                let projected =
                    project(&query, &data.value, &cx).map_err(|error| failed(error.to_string()))?;
                let is_secret = spec.text(&["kubernetesResource", "resource"]) == "secrets"
                    || names_secrets(spec.text(&["apiCall", "urlPath"]));
                drop(data);
                Found {
                    is_secret,
                    ..counted(projected, &cx).await?
                }
            }
        };
        *slot = Some(Remembered {
            spec: spec.clone(),
            revision,
            made: Instant::now(),
            found: found.clone(),
        });
        Ok(found)
    }

    async fn poll(
        &self,
        cluster: &Cluster,
        call: &Value,
        cx: &EvalContext,
    ) -> Result<Found, Error> {
        let pairs = |keys: &[&str]| {
            call.list(keys)
                .iter()
                .map(|pair| (pair.text(&["key"]), pair.at(&["value"])))
                .collect::<Vec<_>>()
        };
        let body = (call.text(&["method"]) == "POST")
            .then(|| json!(HashMap::<_, _>::from_iter(pairs(&["data"]))).to_string());
        if call.at(&["service"]).is_null() {
            return self.api(cluster, call.text(&["urlPath"]), body, cx).await;
        }
        let headers = pairs(&["service", "headers"])
            .into_iter()
            .map(|(key, value)| (key.into(), value.text(&[]).into()))
            .collect();
        let [url, ca_bundle] =
            ["url", "caBundle"].map(|field| call.text(&["service", field]).to_owned());
        self.service(
            &ServiceCall {
                url,
                body,
                headers,
                ca_bundle,
            },
            cx,
        )
        .await
    }
}

async fn watched(cluster: &Cluster, spec: &Value) -> Result<Selection, Error> {
    let [group, version, plural, namespace] =
        ["group", "version", "resource", "namespace"].map(|field| spec.text(&[field]));
    let resource = cluster
        .find_resource(|discovery| discovery.find_by_plural(group, version, plural))
        .await?;
    let resource =
        resource.ok_or_else(|| Error::UnknownKind(format!("{group}/{version} {plural}")))?;
    Ok(Selection {
        id: ObjectId::new(&resource.gvk().api_version(), &resource.kind, namespace, ""),
        keep: Keep::WithoutManagedFields,
    })
}

fn refresh_interval(spec: &Value) -> Duration {
    let written = duration::Duration::parse(spec.text(&["apiCall", "refreshInterval"]));
    written
        .and_then(|it| u64::try_from(it.0).ok())
        .map_or(DEFAULT_REFRESH, Duration::from_nanos)
}

/// `None` for the whole of the entry's data.
fn projection_query(spec: &Value, projection: &str) -> Result<Option<Query>, String> {
    if projection.is_empty() {
        return Ok(None);
    }
    let written = spec
        .list(&["projections"])
        .iter()
        .find(|it| it.text(&["name"]) == projection);
    let written = written.ok_or_else(|| format!("it has no projection `{projection}`"))?;
    Query::compile(written.text(&["jmesPath"]))
        .map(Some)
        .map_err(|error| error.to_string())
}

fn project(query: &Query, data: &Value, cx: &EvalContext) -> Result<Value, lintel_expr::Error> {
    let runtime = Runtime::new(cx, ["", query.source()]);
    runtime.secrets.offer(data);
    query.search(data, &runtime)?.into_owned(&runtime)
}
