//! The two listeners: reviews over TLS, and metrics and probes over plain HTTP.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsConfig;
use http::{StatusCode, Uri, header};
use hyper_util::rt::TokioTimer;
use lintel_engine::model::{FailurePolicy, Phase};
use lintel_object::go::duration;
use tower::ServiceBuilder;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::timeout::TimeoutLayer;
use tower_http::trace::TraceLayer;

use super::handler::{Handler, Route};
use super::limits::body::{BodyBudget, BufferedBody, Refusal};
use super::{Webhook, policy_sync};
use crate::telemetry::Metrics;
use crate::webhook_config::cel;

pub const POLICY_PATH: &str = "/policyvalidate";
pub const PROTECT_PATH: &str = "/protect";
pub const TTL_PATH: &str = "/verifyttl";
/// After a shared route, for requests that the API server has converted to another version.
pub const CONVERTED: &str = "/converted";
/// The API server's default, and the most that it allows.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than the API server keeps an idle connection, so that it is never the one to find it
/// closed.
const IDLE: Duration = Duration::from_secs(120);
/// A connection keeps its buffer, which would otherwise grow to 400 KiB with its first large
/// review.
const READ_BUFFER: usize = 32 << 10;

/// Whether `/readyz` says yes.
pub type Readiness = Arc<AtomicBool>;

pub async fn serve_reviews(
    listener: TcpListener,
    tls: RustlsConfig,
    webhook: Arc<Webhook>,
    ready: Readiness,
    handle: Handle<SocketAddr>,
) -> io::Result<()> {
    let handler = |duty| post(move |state, request| review(state, duty, request));
    let mut routes = Router::new()
        .route(POLICY_PATH, handler(Handler::VetPolicy))
        .route(PROTECT_PATH, handler(Handler::Protect))
        .route(TTL_PATH, handler(Handler::VetTtl));
    for (path, duty) in policy_routes() {
        routes = routes
            .route(&path, handler(duty))
            .route(&format!("{}{path}", policy_sync::PREFIX), handler(duty));
    }
    let layers = ServiceBuilder::new()
        .layer(TraceLayer::new_for_http())
        .layer(CatchPanicLayer::new())
        .layer(TimeoutLayer::with_status_code(
            StatusCode::REQUEST_TIMEOUT,
            MAX_TIMEOUT,
        ))
        .layer(middleware::from_fn_with_state(
            (BodyBudget::new(), webhook.metrics.clone()),
            limit_body,
        ));
    let routes = routes
        .route_layer(layers)
        .with_state(webhook)
        .merge(probes(ready));
    let mut server = axum_server::from_tcp_rustls(listener, tls)?
        .map(|tls| tls.acceptor(NoDelayAcceptor::new()))
        .first_request_timeout(IDLE)
        .handle(handle);
    server
        .http_builder()
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(READ_BUFFER);
    server
        .http_builder()
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(IDLE);
    server.serve(routes.into_make_service()).await
}

/// The routes that run policies.
fn policy_routes() -> Vec<(String, Handler)> {
    let mut routes = Vec::new();
    for phase in [Phase::Validate, Phase::Mutate] {
        for failure_policy in [None, Some(FailurePolicy::Fail), Some(FailurePolicy::Ignore)] {
            let path = path(phase, failure_policy);
            routes.extend(failure_policy.map(|it| {
                (
                    format!("{path}{CONVERTED}"),
                    Handler::JudgeConverted(phase, it),
                )
            }));
            routes.push((
                format!("{path}/finegrained/{{*policy}}"),
                Handler::Judge(phase, failure_policy),
            ));
            routes.push((path, Handler::Judge(phase, failure_policy)));
        }
    }
    for (route, kind, phase) in cel::ROUTES {
        routes.push((
            format!("/{route}/{{*policies}}"),
            Handler::JudgeNamed(phase, kind),
        ));
    }
    routes
}

pub async fn serve_metrics(
    listener: TcpListener,
    metrics: Arc<Metrics>,
    ready: Readiness,
) -> io::Result<()> {
    let render = async move || match metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    };
    axum_server::from_tcp(listener)?
        .serve(
            probes(ready)
                .route("/metrics", get(render))
                .into_make_service(),
        )
        .await
}

pub fn path(phase: Phase, failure_policy: Option<FailurePolicy>) -> String {
    let suffix = match failure_policy {
        None => "",
        Some(FailurePolicy::Fail) => "/fail",
        Some(FailurePolicy::Ignore) => "/ignore",
    };
    format!(
        "/{}{suffix}",
        if phase == Phase::Mutate {
            "mutate"
        } else {
            "validate"
        }
    )
}

fn probes(ready: Readiness) -> Router {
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

/// A body that has been read, and when it began to arrive.
#[derive(Clone)]
struct Arrival(Arc<BufferedBody>, Instant);

async fn limit_body(
    State((room, metrics)): State<(BodyBudget, Arc<Metrics>)>,
    request: Request,
    next: Next,
) -> Response {
    let arrived = Instant::now();
    let (mut head, body) = request.into_parts();
    match room.read(&head.headers, body).await {
        Ok(held) => {
            head.extensions.insert(Arrival(held.into(), arrived));
            next.run(Request::from_parts(head, axum::body::Body::empty()))
                .await
        }
        Err(refusal) => refuse(refusal, &metrics),
    }
}

async fn review(State(webhook): State<Arc<Webhook>>, duty: Handler, request: Request) -> Response {
    let (mut head, _) = request.into_parts();
    let arrival = head
        .extensions
        .remove()
        .and_then(|Arrival(body, arrived)| Some((Arc::into_inner(body)?, arrived)));
    let Some((body, arrived)) = arrival else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    if let Err(refusal) = webhook.catch_up(head.uri.path(), timeout(&head.uri)).await {
        return refuse(refusal, &webhook.metrics);
    }
    let separator = if matches!(duty, Handler::JudgeNamed(..)) {
        "/"
    } else {
        "/finegrained/"
    };
    let only = policy_sync::without_prefix(head.uri.path())
        .split_once(separator)
        .map(|(_, rest)| rest.to_owned());
    match webhook
        .admit(Route { duty, only }, body, arrived, timeout(&head.uri))
        .await
    {
        Ok(reply) => ([(header::CONTENT_TYPE, "application/json")], reply).into_response(),
        Err(refusal) => refuse(refusal, &webhook.metrics),
    }
}

/// How long the API server will wait, which it sends as `?timeout=10s`.
fn timeout(uri: &Uri) -> Duration {
    let written = uri.query().and_then(|query| {
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix("timeout="))
    });
    let nanoseconds = written
        .and_then(duration::Duration::parse)
        .and_then(|it| u64::try_from(it.0).ok())
        .filter(|it| *it > 0);
    nanoseconds
        .map_or(DEFAULT_TIMEOUT, Duration::from_nanos)
        .min(MAX_TIMEOUT)
}

fn refuse(
    Refusal {
        status,
        reason,
        message,
    }: Refusal,
    metrics: &Metrics,
) -> Response {
    metrics.refusals.with_label_values(&[reason]).inc();
    // In an overload there are thousands a second, and the metric counts them all.
    if status != StatusCode::TOO_MANY_REQUESTS
        || metrics.refusals.with_label_values(&[reason]).get() % 1_000 == 1
    {
        tracing::warn!(
            status = status.as_u16(),
            reason = message,
            "refused a request"
        );
    }
    // The API server's client tries again only if it is told when.
    let may_retry = matches!(
        status,
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
    );
    (
        status,
        may_retry.then_some([(header::RETRY_AFTER, "1")]),
        message + "\n",
    )
        .into_response()
}
