//! A registry with one repository, `app`, that speaks plain HTTP on loopback.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{StatusCode, header};
use lintel_object::image::{Image, ImageReference};
use rcgen::{KeyPair, SigningKey};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tokio::sync::{RwLock, RwLockWriteGuard};

use crate::k8s::Locked;

/// The base64 of `reader:pw`.
pub const LOGIN: &str = "cmVhZGVyOnB3";

#[derive(Default)]
pub struct State {
    /// Manifests and blobs, by tag and by digest.
    contents: HashMap<String, Vec<u8>>,
    pub requests: Vec<String>,
    pub needs_login: bool,
    pub is_down: bool,
}

pub struct Registry {
    pub address: SocketAddr,
    pub state: Arc<Locked<State>>,
    gate: Arc<RwLock<()>>,
}

impl Registry {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let registry = Self {
            address: listener.local_addr().unwrap(),
            state: Arc::default(),
            gate: Arc::default(),
        };
        let state = registry.state.clone();
        let gate = registry.gate.clone();
        let router = Router::new().fallback(async move |request: Request| {
            drop(gate.read().await);
            answer(&mut state.lock(), &request)
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        registry
    }

    /// No request is answered until the guard is dropped.
    pub async fn hold(&self) -> RwLockWriteGuard<'_, ()> {
        self.gate.write().await
    }

    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().requests)
    }

    pub fn image(&self, reference: &str) -> ImageReference {
        let separator = if reference.contains(':') { '@' } else { ':' };
        let text = format!("{}/app{separator}{reference}", self.address);
        Image::parse(&text, None).unwrap().as_pulled()
    }

    /// Pushes an image, and gives its digest.
    pub fn push(&self, tag: &str, config: Value) -> String {
        self.store(tag, json!({"config": self.blob(config)}))
    }

    /// Signs an image as cosign does with a key and no log.
    pub fn sign(&self, digest: &str, key: &KeyPair) {
        let payload = json!({"critical": {
            "identity": {"docker-reference": "registry.example/app"},
            "image": {"docker-manifest-digest": digest},
            "type": "cosign container image signature",
        }});
        let signature = BASE64_STANDARD.encode(key.sign(payload.to_string().as_bytes()).unwrap());
        let mut layer = self.blob(payload);
        layer["mediaType"] = "application/vnd.dev.cosign.simplesigning.v1+json".into();
        layer["annotations"] = json!({"dev.cosignproject.cosign/signature": signature});
        let tag = format!("{}.sig", digest.replace(':', "-"));
        self.store(&tag, json!({"layers": [layer]}));
    }

    pub fn replace(&self, digest: &str, content: Vec<u8>) {
        self.state.lock().contents.insert(digest.into(), content);
    }

    fn blob(&self, content: Value) -> Value {
        json!({"size": content.to_string().len(), "digest": self.store("", content)})
    }

    fn store(&self, tag: &str, content: Value) -> String {
        let bytes = content.to_string().into_bytes();
        let hash = digest(&SHA256, &bytes);
        let hex: String = hash
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let digest = format!("sha256:{hex}");
        let contents = &mut self.state.lock().contents;
        contents.insert(tag.into(), bytes.clone());
        contents.insert(digest.clone(), bytes);
        digest
    }
}

fn answer(state: &mut State, request: &Request) -> Response {
    let path = request.uri().path();
    state.requests.push(path.into());
    let authorization = request.headers().get(header::AUTHORIZATION);
    if state.is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    if state.needs_login && authorization.is_none_or(|sent| *sent != format!("Basic {LOGIN}")) {
        let challenge = [(header::WWW_AUTHENTICATE, "Basic")];
        return (StatusCode::UNAUTHORIZED, challenge).into_response();
    }
    let name = path.rsplit('/').next().unwrap();
    match state.contents.get(name) {
        Some(content) if !path.contains("/referrers/") => content.clone().into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}
