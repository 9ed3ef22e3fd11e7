//! An API server for unit tests, for answers that a real one gives only after minutes or megabytes.

use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, Response};
use kube::client::Body;
use serde_json::{Value, json};

use super::{Cluster, Resource};
use crate::telemetry::Metrics;

pub fn config_maps() -> Resource {
    Resource {
        group: String::new(),
        version: "v1".into(),
        kind: "ConfigMap".into(),
        plural: "configmaps".into(),
        namespaced: true,
        can_list: true,
        can_watch: true,
        subresources: Vec::new(),
    }
}

fn core_group() -> Value {
    let resource = json!({"resource": "configmaps", "responseKind": {"kind": "ConfigMap"}, "scope": "Namespaced"});
    json!({"kind": "APIGroupDiscoveryList", "items": [{"versions": [{"version": "v1", "resources": [resource]}]}]})
}

/// The value of a parameter, as it was sent.
pub fn query<'a>(request: &'a Request<Value>, name: &str) -> &'a str {
    let mut pairs = request
        .uri()
        .query()
        .unwrap_or_default()
        .split('&')
        .filter_map(|pair| pair.split_once('='));
    pairs
        .find(|(key, _)| *key == name)
        .map_or("", |(_, value)| value)
}

impl Cluster {
    /// Serves ConfigMaps. `answer` gives the status and the body for each request.
    pub fn stub(answer: impl Fn(&Request<Value>) -> (u16, Value) + Send + Sync + 'static) -> Self {
        let answer = Arc::new(answer);
        let service = tower::service_fn(move |request: Request<Body>| {
            let answer = answer.clone();
            async move {
                let (parts, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap())
                    .unwrap_or_default();
                let (status, body) = match parts.uri.path() {
                    "/api" => (200, core_group()),
                    "/apis" => (200, json!({"kind": "APIGroupDiscoveryList", "items": []})),
                    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions" => {
                        (200, json!({"kind": "Table"}))
                    }
                    _ => answer(&Request::from_parts(parts, body)),
                };
                let body = Body::from(format!("{body}\n").into_bytes());
                Ok::<_, Infallible>(Response::builder().status(status).body(body).unwrap())
            }
        });
        Self::over(
            kube::Client::new(service, "default"),
            Metrics::new().unwrap().into(),
        )
    }
}
