//! GlobalContextEntries: a watched list or a polled call that many policies share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::mirror::{Keep, Selection};
use super::{Resolver, api};
use crate::cluster::follow::Contents;
use crate::cluster::{Cluster, Error};
use crate::expr::Runtime;
use crate::expr::jmespath::Query;
use crate::facts::{Facts, ServiceCall};
use crate::object::{Fields, ObjectId, duration};

const DEFAULT_REFRESH: Duration = Duration::from_secs(600);

/// The last answer for each `ENTRY` or `ENTRY.PROJECTION`.
#[derive(Default)]
pub struct Globals(Mutex<HashMap<String, Remembered>>);

#[derive(Clone)]
struct Remembered {
    spec: Value,
    /// Of the watch, for an entry that has one.
    revision: Option<u64>,
    made: Instant,
    value: Arc<Value>,
}

impl Resolver {
    pub(super) async fn global(&self, cluster: &Arc<Cluster>, name: &str) -> Result<Arc<Value>, Error> {
        let (entry_name, projection) = name.split_once('.').unwrap_or((name, ""));
        let entries =
            Selection { id: ObjectId::new("kyverno.io/v2", "GlobalContextEntry", "", ""), keep: Keep::Everything };
        let id = ObjectId { name: entry_name.into(), ..entries.id.clone() };
        let entry = match self.mirrors.start(cluster, entries).and_then(|mirror| mirror.get("", entry_name)) {
            Some(cached) => cached,
            None => cluster.get(&id).await?.ok_or_else(|| Error::Other(format!("{id} does not exist")))?.into(),
        };
        let spec = entry.at(&["spec"]);
        let last = self
            .globals
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(name)
            .filter(|last| last.spec == *spec)
            .cloned();
        let (data, revision) = if spec.at(&["apiCall"]).is_null() {
            let changed = |now: &Contents| {
                let is_current = last.as_ref().is_some_and(|last| last.revision == Some(now.revision));
                ((!is_current).then(|| now.items.values().map(|item| (**item).clone()).collect()), Some(now.revision))
            };
            self.mirrors.read(cluster, watched(cluster, spec.at(&["kubernetesResource"])).await?, changed).await?
        } else if last.as_ref().is_some_and(|last| last.made.elapsed() < refresh_interval(spec)) {
            (None, None)
        } else {
            (Some(self.poll(cluster, spec.at(&["apiCall"])).await?), None)
        };
        let Some(data) = data else { return Ok(last.map(|last| last.value).unwrap_or_default()) };
        let value = Arc::new(project(data, spec, projection).map_err(|cause| Error::Other(format!("{id}: {cause}")))?);
        let remembered = Remembered { spec: spec.clone(), revision, made: Instant::now(), value: value.clone() };
        self.globals.0.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into(), remembered);
        Ok(value)
    }

    async fn poll(&self, cluster: &Cluster, call: &Value) -> Result<Value, Error> {
        let pairs = |keys: &[&str]| {
            call.list(keys).iter().map(|pair| (pair.text(&["key"]), pair.at(&["value"]))).collect::<Vec<_>>()
        };
        let body =
            (call.text(&["method"]) == "POST").then(|| json!(HashMap::<_, _>::from_iter(pairs(&["data"]))).to_string());
        if call.at(&["service"]).is_null() {
            return api(cluster, call.text(&["urlPath"]), body).await;
        }
        let headers = pairs(&["service", "headers"])
            .into_iter()
            .map(|(key, value)| (key.into(), value.text(&[]).into()))
            .collect();
        let [url, ca_bundle] = ["url", "caBundle"].map(|field| call.text(&["service", field]).to_owned());
        self.outbound.call(&ServiceCall { url, body, headers, ca_bundle }).await
    }
}

async fn watched(cluster: &Cluster, spec: &Value) -> Result<Selection, Error> {
    let [group, version, plural, namespace] =
        ["group", "version", "resource", "namespace"].map(|field| spec.text(&[field]));
    let resource = cluster.resource_by(|catalog| catalog.by_plural(group, version, plural)).await?;
    let resource = resource.ok_or_else(|| Error::UnknownKind(format!("{group}/{version} {plural}")))?;
    Ok(Selection {
        id: ObjectId::new(&resource.gvk().api_version(), &resource.kind, namespace, ""),
        keep: Keep::Everything,
    })
}

fn refresh_interval(spec: &Value) -> Duration {
    let written = duration::Duration::parse(spec.text(&["apiCall", "refreshInterval"]));
    written.and_then(|it| u64::try_from(it.0).ok()).map_or(DEFAULT_REFRESH, Duration::from_nanos)
}

fn project(data: Value, spec: &Value, projection: &str) -> Result<Value, String> {
    if projection.is_empty() {
        return Ok(data);
    }
    let written = spec.list(&["projections"]).iter().find(|it| it.text(&["name"]) == projection);
    let query =
        Query::compile(written.ok_or_else(|| format!("it has no projection `{projection}`"))?.text(&["jmesPath"]));
    let mut facts = Facts::at(Timestamp::now());
    facts.patient = true;
    let runtime = Runtime::new(&facts, ["", projection]);
    query
        .map_err(|error| error.to_string())?
        .search(&data, &runtime)
        .and_then(|found| found.into_owned(&runtime))
        .map_err(|error| error.to_string())
}
