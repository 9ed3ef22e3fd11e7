//! A proxy before a registry, which adds TLS or a login, counts requests, and fails on demand.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{StatusCode, header};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

use super::Registry;
use crate::support::{PrivateCa, serve};

/// This is more than lintel reads of any answer.
const OVERSIZED_BYTES: usize = 12 << 20;

#[derive(Clone, Copy)]
pub enum Behaviour {
    Forward,
    /// Forwards only requests with this `USER:PASSWORD`.
    DemandLogin(&'static str),
    /// Answers everything with 503.
    Down,
    /// Answers every request for a manifest with far too many bytes.
    Oversized,
}

struct Shared {
    registry: String,
    behaviour: Mutex<Behaviour>,
    requests: AtomicUsize,
}

/// Each front has a port of its own, so lintel takes it for another registry.
pub struct Front {
    pub host: String,
    shared: Arc<Shared>,
}

impl Front {
    pub fn start(registry: &Registry, behaviour: Behaviour) -> Self {
        Self::listen(registry, behaviour, None)
    }

    pub fn with_tls(registry: &Registry, ca: &PrivateCa) -> Self {
        Self::listen(registry, Behaviour::Forward, Some(ca))
    }

    fn listen(registry: &Registry, behaviour: Behaviour, ca: Option<&PrivateCa>) -> Self {
        let shared = Arc::new(Shared {
            registry: registry.host.clone(),
            behaviour: behaviour.into(),
            requests: AtomicUsize::new(0),
        });
        let router = Router::new().fallback(answer).with_state(shared.clone());
        let host = serve(router, ca).to_string();
        Self { host, shared }
    }

    pub fn set(&self, behaviour: Behaviour) {
        *self.shared.behaviour.lock().unwrap() = behaviour;
    }

    /// Returns how many requests have arrived so far.
    pub fn requests(&self) -> usize {
        self.shared.requests.load(Ordering::SeqCst)
    }
}

async fn answer(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    shared.requests.fetch_add(1, Ordering::SeqCst);
    let behaviour = *shared.behaviour.lock().unwrap();
    match behaviour {
        Behaviour::Down => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Behaviour::DemandLogin(login) if !has_login(&request, login) => {
            let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="test""#)];
            let body = r#"{"errors": [{"code": "UNAUTHORIZED", "message": "log in first"}]}"#;
            (StatusCode::UNAUTHORIZED, challenge, body).into_response()
        }
        Behaviour::Oversized if request.uri().path().contains("/manifests/") => {
            " ".repeat(OVERSIZED_BYTES).into_response()
        }
        _ => forward(&shared.registry, request).await,
    }
}

fn has_login(request: &Request, login: &str) -> bool {
    let expected = format!("Basic {}", BASE64_STANDARD.encode(login));
    let given = request.headers().get(header::AUTHORIZATION);
    given.is_some_and(|given| *given == expected)
}

async fn forward(registry: &str, mut request: Request) -> Response {
    let path = request.uri().path_and_query().unwrap();
    *request.uri_mut() = format!("http://{registry}{path}").parse().unwrap();
    let client = Client::builder(TokioExecutor::new()).build_http();
    match client.request(request).await {
        Ok(response) => response.map(Body::new),
        Err(_) => StatusCode::BAD_GATEWAY.into_response(),
    }
}
