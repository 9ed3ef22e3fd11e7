//! An in-memory API server for unit tests of the client and the controllers.
//!
//! A [`Cluster`] from [`FakeApiServer::cluster`] sends its requests here, without a socket, so
//! tests can pause tokio's clock. This file answers discovery and records every other request. It
//! then gives a scripted response if the test set one, and otherwise asks `storage.rs`.
//!
//! There is no admission, validation, RBAC, garbage collection or field ownership. Finalizers and
//! label selectors are ignored, and a subresource is treated as the object itself.

mod storage;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, Response};
use kube::client::Body;
use lintel_object::ObjectId;
use lintel_object::kinds::Gvk;
use serde_json::{Value, json};

use self::storage::Storage;
use super::definitions::CRDS_PATH;
use super::{Cluster, Locked, Resource};
use crate::telemetry::Metrics;

/// A function that returns the status code and the body for a request.
type Handler = Box<dyn Fn(&Request<Value>) -> (u16, Value) + Send + Sync>;

/// A handle to a fake API server. Clones share the same server.
#[derive(Clone)]
pub struct FakeApiServer(Arc<Locked<State>>);

#[derive(Default)]
struct State {
    resources: Vec<Resource>,
    stale_groups: BTreeSet<String>,
    storage: Storage,
    requests: Vec<Request<Value>>,
    scripted: VecDeque<Response<String>>,
    /// Replaces `storage`, if set.
    handler: Option<Handler>,
}

impl FakeApiServer {
    /// Creates a server that has no objects, and serves only ConfigMaps.
    pub fn new() -> Self {
        let state = State {
            resources: vec![config_maps()],
            ..State::default()
        };
        Self(Arc::new(Locked::new(state)))
    }

    /// Returns a new client of this server.
    pub fn cluster(&self) -> Cluster {
        let server = self.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let server = server.clone();
            async move {
                let (parts, body) = request.into_parts();
                let bytes = body.collect_bytes().await.unwrap();
                let body = serde_json::from_slice(&bytes).unwrap_or_default();
                let response = server.respond(Request::from_parts(parts, body)).await;
                Ok::<_, Infallible>(response.map(|text| Body::from(text.into_bytes())))
            }
        });
        let client = kube::Client::new(service, "default");
        Cluster::new(client, Metrics::new().unwrap().into())
    }

    /// Starts serving a cluster-scoped kind.
    pub fn serve(&self, api_version: &str, kind: &str, plural: &str) {
        self.0.lock().resources.push(Resource {
            namespaced: false,
            ..namespaced_resource(api_version, kind, plural)
        });
    }

    pub fn serve_namespaced(&self, api_version: &str, kind: &str, plural: &str) {
        let resource = namespaced_resource(api_version, kind, plural);
        self.0.lock().resources.push(resource);
    }

    pub fn stop_serving(&self, kind: &str) {
        self.0
            .lock()
            .resources
            .retain(|resource| resource.kind != kind);
    }

    /// Makes discovery report a group as stale and empty, like an aggregated API that is down.
    pub fn mark_stale(&self, group: &str) {
        self.0.lock().stale_groups.insert(group.into());
    }

    /// Creates or overwrites an object. Returns it with its UID and `resourceVersion`.
    pub fn insert(&self, object: Value) -> Value {
        self.0.lock().storage.insert(object)
    }

    pub fn remove(&self, id: &ObjectId) {
        self.0.lock().storage.remove(id);
    }

    pub fn object(&self, id: &ObjectId) -> Option<Value> {
        self.0.lock().storage.get(id).cloned()
    }

    /// Forgets the changes so far, as etcd does. A watch that has not seen them all gets 410 Gone.
    pub fn compact(&self) {
        self.0.lock().storage.compact();
    }

    /// Queues a response for the next request that is not part of discovery.
    pub fn respond_once(&self, code: u16, body: impl ToString) {
        self.0.lock().scripted.push_back(response(code, body));
    }

    /// Returns the requests since the last call, except for those of discovery.
    pub fn take_requests(&self) -> Vec<Request<Value>> {
        std::mem::take(&mut self.0.lock().requests)
    }

    async fn respond(&self, request: Request<Value>) -> Response<String> {
        let mut changes = {
            let mut state = self.0.lock();
            if let Some(document) = state.discovery_document(request.uri().path()) {
                return response(200, document);
            }
            state.requests.push(request.clone());
            if let Some(response) = state.scripted.pop_front() {
                return response;
            }
            state.storage.subscribe()
        };
        loop {
            if let Some(response) = self.0.lock().try_respond(&request) {
                return response;
            }
            changes.changed().await.unwrap();
        }
    }
}

impl State {
    /// Returns `None` for a watch that has no event to send yet.
    fn try_respond(&mut self, request: &Request<Value>) -> Option<Response<String>> {
        if let Some(handler) = &self.handler {
            let (code, body) = handler(request);
            return Some(response(code, format!("{body}\n")));
        }

        let path = request.uri().path();
        let plurals: Vec<_> = self
            .resources
            .iter()
            .filter(|resource| resource.group_version_path() == path)
            .map(|resource| json!({"name": resource.plural}))
            .collect();
        if !plurals.is_empty() {
            return Some(response(200, json!({"resources": plurals})));
        }

        match self
            .resources
            .iter()
            .find_map(|resource| parse_path(resource, path))
        {
            Some(id) => self.storage.respond(&id, request),
            None => Some(response(404, "404 page not found")),
        }
    }

    fn discovery_document(&self, path: &str) -> Option<Value> {
        if path == CRDS_PATH {
            return Some(json!({"kind": "Table"}));
        }
        if path != "/api" && path != "/apis" {
            return None;
        }

        let mut entries: BTreeMap<(&str, &str), Vec<Value>> = BTreeMap::new();
        for resource in &self.resources {
            if resource.group.is_empty() == (path == "/api") {
                let group_version = (resource.group.as_str(), resource.version.as_str());
                entries.entry(group_version).or_default().push(json!({
                    "resource": resource.plural,
                    "responseKind": {"kind": resource.kind},
                    "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
                    "verbs": ["list", "watch"],
                }));
            }
        }
        let mut groups = Vec::new();
        for ((group, version), resources) in entries {
            let version = if self.stale_groups.contains(group) {
                json!({"version": version, "freshness": "Stale"})
            } else {
                json!({"version": version, "resources": resources})
            };
            groups.push(json!({"metadata": {"name": group}, "versions": [version]}));
        }
        Some(json!({"kind": "APIGroupDiscoveryList", "items": groups}))
    }
}

/// Returns the object that `path` names, if it is of `resource`. A collection has an empty name.
fn parse_path(resource: &Resource, path: &str) -> Option<ObjectId> {
    let path = percent_encoding::percent_decode_str(path)
        .decode_utf8()
        .unwrap();
    let segments: Vec<_> = path
        .strip_prefix(&resource.group_version_path())?
        .split('/')
        .collect();
    let (namespace, plural, rest) = match &segments[..] {
        ["", "namespaces", namespace, plural, rest @ ..] => (*namespace, plural, rest),
        ["", plural, rest @ ..] => ("", plural, rest),
        _ => return None,
    };
    (*plural == resource.plural).then(|| ObjectId {
        name: rest.first().copied().unwrap_or_default().into(),
        ..resource.scope(namespace)
    })
}

fn response(code: u16, body: impl ToString) -> Response<String> {
    Response::builder()
        .status(code)
        .body(body.to_string())
        .unwrap()
}

fn namespaced_resource(api_version: &str, kind: &str, plural: &str) -> Resource {
    let gvk = Gvk::new(api_version, kind);
    Resource {
        group: gvk.group.into(),
        version: gvk.version.into(),
        kind: kind.into(),
        plural: plural.into(),
        namespaced: true,
        can_list: true,
        can_watch: true,
        subresources: Vec::new(),
    }
}

pub fn config_maps() -> Resource {
    namespaced_resource("v1", "ConfigMap", "configmaps")
}

/// Returns an empty ConfigMap in the namespace `default`.
pub fn config_map(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": "default", "name": name},
    })
}

pub fn config_map_id(name: &str) -> ObjectId {
    ObjectId::from_object(&config_map(name))
}

/// Returns the value of a query parameter, still percent-encoded, or `""`.
pub fn query<'a>(request: &'a Request<Value>, name: &str) -> &'a str {
    let query = request.uri().query().unwrap_or_default();
    query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .find(|(key, _)| *key == name)
        .map_or("", |(_, value)| value)
}

impl Cluster {
    /// Returns a client of a server that serves ConfigMaps and stores nothing. `handler` returns
    /// the status code and the body for each request that is not part of discovery.
    pub fn stub(handler: impl Fn(&Request<Value>) -> (u16, Value) + Send + Sync + 'static) -> Self {
        let server = FakeApiServer::new();
        server.0.lock().handler = Some(Box::new(handler));
        server.cluster()
    }
}
