//! The two HTTP servers and their routes: one for reviews, and one for metrics. Both serve the
//! health probes.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsConfig;
use futures::FutureExt;
use http::{HeaderValue, StatusCode, Uri, header};
use hyper_util::rt::TokioTimer;
use lintel_engine::model::{FailurePolicy, Phase};
use lintel_object::go::duration;

use super::handler::{Handler, PolicyFilter, Route};
use super::limits::body::BufferedBody;
use super::refusal::Refusal;
use super::{Webhook, policy_sync};
use crate::lookups::Busy;
use crate::telemetry::{Metrics, RequestScope, spans};
use crate::webhook_config::cel;

pub const POLICY_PATH: &str = "/policyvalidate";
pub const PROTECT_PATH: &str = "/protect";
pub const TTL_PATH: &str = "/verifyttl";
/// The suffix of a shared path, for requests that the API server converted to another version.
pub const CONVERTED_SUFFIX: &str = "/converted";

/// The API server's default timeout for a webhook.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest timeout that the API server allows.
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than the API server keeps an idle connection, so it never reuses one that lintel closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// A connection keeps its read buffer, which would otherwise grow to 400 KiB with the first large
/// review.
const MAX_READ_BUFFER_BYTES: usize = 32 << 10;

/// The flag that makes `/readyz` succeed.
pub type Readiness = Arc<AtomicBool>;

pub async fn serve_reviews(
    listener: TcpListener,
    tls: RustlsConfig,
    webhook: Arc<Webhook>,
    ready: Readiness,
    handle: Handle<SocketAddr>,
) -> io::Result<()> {
    let router = review_router(webhook).merge(probe_router(ready));
    let mut server = axum_server::from_tcp_rustls(listener, tls)?
        .map(|tls| tls.acceptor(NoDelayAcceptor::new()))
        .first_request_timeout(IDLE_TIMEOUT)
        .handle(handle);
    server
        .http_builder()
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(MAX_READ_BUFFER_BYTES);
    server
        .http_builder()
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(IDLE_TIMEOUT);
    server.serve(router.into_make_service()).await
}

/// Serves plain HTTP, unless `tls` is given.
pub async fn serve_metrics(
    listener: TcpListener,
    tls: Option<RustlsConfig>,
    metrics: Arc<Metrics>,
    ready: Readiness,
) -> io::Result<()> {
    let render = async move || match metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    };
    let router = probe_router(ready).route("/metrics", get(render));
    let service = router.into_make_service();
    match tls {
        Some(tls) => {
            axum_server::from_tcp_rustls(listener, tls)?
                .serve(service)
                .await
        }
        None => axum_server::from_tcp(listener)?.serve(service).await,
    }
}

/// Returns the path that runs the policies with this `failurePolicy`, or all policies.
pub fn shared_path(phase: Phase, failure_policy: Option<FailurePolicy>) -> String {
    let base = match phase {
        Phase::Mutate => "/mutate",
        _ => "/validate",
    };
    let suffix = match failure_policy {
        None => "",
        Some(FailurePolicy::Fail) => "/fail",
        Some(FailurePolicy::Ignore) => "/ignore",
    };
    format!("{base}{suffix}")
}

fn probe_router(ready: Readiness) -> Router {
    let readiness = async move || {
        if ready.load(Ordering::Relaxed) {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
}

fn review_router(webhook: Arc<Webhook>) -> Router {
    let mut router = Router::new()
        .route(POLICY_PATH, endpoint(Handler::ValidatePolicy))
        .route(PROTECT_PATH, endpoint(Handler::Protect))
        .route(TTL_PATH, endpoint(Handler::ValidateTtl));
    for (path, handler) in evaluation_routes() {
        let prefixed_path = format!("{}{path}", policy_sync::PREFIX_PATTERN);
        router = router
            .route(&path, endpoint(handler))
            .route(&prefixed_path, endpoint(handler));
    }
    router.with_state(webhook)
}

fn endpoint(handler: Handler) -> MethodRouter<Arc<Webhook>> {
    post(move |State(webhook), request| {
        // The future takes kilobytes, which each wrapper around it would copy.
        RequestScope::default().run(Box::pin(handle_review(webhook, handler, request)))
    })
}

/// Returns the paths that evaluate policies, each with its handler.
fn evaluation_routes() -> Vec<(String, Handler)> {
    let mut routes = Vec::new();
    for phase in [Phase::Validate, Phase::Mutate] {
        for failure_policy in [None, Some(FailurePolicy::Fail), Some(FailurePolicy::Ignore)] {
            let path = shared_path(phase, failure_policy);
            if let Some(failure_policy) = failure_policy {
                let handler = Handler::Evaluate(phase, PolicyFilter::Converted(failure_policy));
                routes.push((format!("{path}{CONVERTED_SUFFIX}"), handler));
            }

            let filter = failure_policy.map_or(PolicyFilter::All, PolicyFilter::Shared);
            let handler = Handler::Evaluate(phase, filter);
            routes.push((format!("{path}/finegrained/{{*policy}}"), handler));
            routes.push((path, handler));
        }
    }
    for route in cel::Route::all() {
        let handler = Handler::Evaluate(route.phase, PolicyFilter::Named(route));
        routes.push((format!("/{}/{{*policies}}", route.prefix), handler));
    }
    routes
}

/// Answers within the longest timeout, even if the work panics. Tower's layers for this would take a
/// tenth of the time of a review, as each is cloned and boxed for every request.
async fn handle_review(webhook: Arc<Webhook>, handler: Handler, request: Request) -> Response {
    let arrived_at = Instant::now();
    let answering = pin!(read_and_answer(&webhook, handler, request, arrived_at));
    let answering = AssertUnwindSafe(answering).catch_unwind();
    let deadline = (arrived_at + MAX_TIMEOUT).into();
    let response = match tokio::time::timeout_at(deadline, answering).await {
        Ok(Ok(response)) => response,
        Ok(Err(_)) => {
            tracing::error!("lintel panicked while answering a review; please report this");
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
        Err(_) => StatusCode::REQUEST_TIMEOUT.into_response(),
    };
    spans::end_review(response.status());
    tracing::debug!(
        status = response.status().as_u16(),
        microseconds = arrived_at.elapsed().as_micros() as u64,
        "answered a request"
    );
    response
}

async fn read_and_answer(
    webhook: &Arc<Webhook>,
    handler: Handler,
    request: Request,
    arrived_at: Instant,
) -> Response {
    let (head, body) = request.into_parts();
    let body = match webhook.bodies.read(&head.headers, body).await {
        Ok(body) => body,
        Err(refusal) => return refusal.respond(&webhook.metrics),
    };
    if let Some(tracer) = &webhook.tracer {
        spans::start_review(tracer, &head.headers, head.uri.path(), arrived_at);
    }
    answer(webhook, handler, &head.uri, body, arrived_at).await
}

async fn answer(
    webhook: &Arc<Webhook>,
    handler: Handler,
    uri: &Uri,
    body: BufferedBody,
    arrived_at: Instant,
) -> Response {
    let path = uri.path();
    let timeout = request_timeout(uri);
    if let Err(refusal) = webhook.wait_for_policies(path, timeout).await {
        return refusal.respond_unparsed(&body.bytes, &webhook.metrics);
    }
    if webhook.lag.would_outlast(timeout) {
        return Refusal::from(Busy).respond_unparsed(&body.bytes, &webhook.metrics);
    }

    let route = Route::new(handler, path);
    match webhook.admit(route, body, arrived_at, timeout).await {
        Ok(reply) => {
            let json = HeaderValue::from_static("application/json");
            let mut response = Response::new(reply.into());
            response.headers_mut().insert(header::CONTENT_TYPE, json);
            response
        }
        Err(refusal) => refusal.respond(&webhook.metrics),
    }
}

/// Returns how long the API server will wait for the reply.
fn request_timeout(uri: &Uri) -> Duration {
    match timeout_parameter(uri) {
        Some(timeout) if !timeout.is_zero() => timeout.min(MAX_TIMEOUT),
        _ => DEFAULT_TIMEOUT,
    }
}

/// Parses the query parameter in which the API server sends its timeout, as in `?timeout=10s`.
fn timeout_parameter(uri: &Uri) -> Option<Duration> {
    let mut parameters = uri.query()?.split('&');
    let text = parameters.find_map(|parameter| parameter.strip_prefix("timeout="))?;
    let nanoseconds = u64::try_from(duration::Duration::parse(text)?.0).ok()?;
    Some(Duration::from_nanos(nanoseconds))
}
