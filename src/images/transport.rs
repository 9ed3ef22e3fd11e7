//! Pooled connections to registries and to the other services that verification needs.

use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures::FutureExt;
use http::{HeaderValue, Method, Uri, header};
use http_body_util::Full;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use jiff::Timestamp;
use lintel_registry::{Cache, Fingerprint, HttpError, Lifetime, Reach, Request};
use rustls::{ClientConfig, RootCertStore};
use tokio::time::timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::ImageSettings;
use crate::k8s::Cause;
use crate::k8s::proxy::Stream;
use crate::lookups::{self, Route, tls_config};
use crate::telemetry::Metrics;

/// Each host has a pool of its own, since hyper does not bound the number of hosts in one.
const MAX_POOLS: usize = 32;
const MAX_IDLE_CONNECTIONS_PER_POOL: usize = 16;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BUFFER_BYTES: usize = 64 << 10;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Outside its cloud, a metadata address often swallows packets.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);

const SYSTEM_CERTIFICATES: &str = "/etc/ssl/certs";
const USER_AGENT: &str = concat!("lintel/", env!("CARGO_PKG_VERSION"));

type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<Stream>, BoxError>;
type Pool = Client<Connector, Full<Bytes>>;

pub struct Transport {
    settings: Arc<ImageSettings>,
    tls: OnceLock<Result<ClientConfig, HttpError>>,
    pools: Cache<Pool>,
    metrics: Arc<Metrics>,
}

impl Transport {
    pub fn new(settings: Arc<ImageSettings>, metrics: Arc<Metrics>) -> Self {
        Self {
            settings,
            tls: OnceLock::new(),
            pools: Cache::new(MAX_POOLS),
            metrics,
        }
    }

    /// Sends a request, and returns the response with its body unread.
    pub async fn send(&self, request: &Request) -> Result<http::Response<Body>, HttpError> {
        let host = request.host();
        let pool = self.pool_for(request)?;
        let result = match timeout(RESPONSE_TIMEOUT, send_with_retry(&pool, request)).await {
            Ok(result) => result.map_err(|error| describe(host, error)),
            Err(_) => Err(HttpError::Exchange(format!(
                "{host} did not answer within {RESPONSE_TIMEOUT:?}"
            ))),
        };

        let status = match &result {
            Ok(response) => format!("{}xx", response.status().as_u16() / 100),
            Err(_) => "none".into(),
        };
        let requests = &self.metrics.registry_requests;
        requests.with_label_values(&[status]).inc();
        result
    }

    /// The reach is part of the key, because addresses are checked only when a connection is made.
    fn pool_for(&self, request: &Request) -> Result<Pool, HttpError> {
        let tls = self.tls.get_or_init(|| {
            tls_config(load_roots()).map_err(|error| HttpError::Exchange(error.to_string()))
        });
        let tls = tls.as_ref().map_err(HttpError::clone)?;

        let key = Fingerprint::of((request.url.scheme_str(), request.host(), request.reach));
        let until_evicted = Lifetime::new(Timestamp::now(), Duration::MAX);
        Ok(self.pools.get_or_insert_with(key, until_evicted, || {
            Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS_PER_POOL)
                .http1_max_buf_size(MAX_BUFFER_BYTES)
                .build(connector(self.settings.clone(), tls.clone(), request.reach))
        }))
    }
}

/// Sends a GET a second time if its connection broke, as an idle one may just have been closed.
async fn send_with_retry(
    pool: &Pool,
    request: &Request,
) -> Result<http::Response<Body>, legacy::Error> {
    let send = || {
        let mut outgoing = http::Request::new(Full::from(request.body.clone()));
        *outgoing.method_mut() = request.method.clone();
        *outgoing.uri_mut() = request.url.clone();
        *outgoing.headers_mut() = request.headers.clone();
        let agent = HeaderValue::from_static(USER_AGENT);
        outgoing.headers_mut().insert(header::USER_AGENT, agent);
        pool.request(outgoing)
    };
    let response = match send().await {
        Err(error) if !error.is_connect() && request.method == Method::GET => send().await,
        result => result,
    };
    Ok(response?.map(Body::new))
}

fn describe(host: &str, error: legacy::Error) -> HttpError {
    if !error.is_connect() {
        return HttpError::Exchange(format!("{host} gave no answer: {}", Cause::new(error)));
    }
    // hyper's own message says only that it could not connect.
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    let message = format!("cannot connect to {host}: {}", causes.join(": "));
    match error.source().and_then(tls_error) {
        Some(rustls::Error::InvalidCertificate(_)) => HttpError::Certificate(format!(
            "{message}; to trust a private CA, name its file in SSL_CERT_FILE"
        )),
        Some(rustls::Error::InvalidMessage(_)) => HttpError::Connect(format!(
            "{message}; if it has no TLS, see allowInsecureRegistry"
        )),
        _ => HttpError::Connect(message),
    }
}

/// Looks inside I/O errors, whose `source` passes over the error that they wrap.
fn tls_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => tls_error(wrapper.get_ref()?),
        None => error.downcast_ref(),
    }
}

fn connector(settings: Arc<ImageSettings>, tls: ClientConfig, reach: Reach) -> Connector {
    let tcp = tower::service_fn(move |url: Uri| {
        let settings = settings.clone();
        Box::pin(async move {
            let route = Route::find(&url, |address| check(&settings, reach, address)).await?;
            route.connect(url).await
        })
    });
    let https = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp);
    let https = Connector::new(https);

    Connector::new(tower::service_fn(move |url: Uri| {
        let limit = match (reach, url.scheme_str()) {
            (Reach::CredentialChain, Some("http")) => METADATA_CONNECT_TIMEOUT,
            _ => CONNECT_TIMEOUT,
        };
        let timed_out = move |_| Err(format!("there was no answer within {limit:?}").into());
        timeout(limit, https.clone().oneshot(url))
            .map(move |result| result.unwrap_or_else(timed_out))
    }))
}

fn check(settings: &ImageSettings, reach: Reach, address: IpAddr) -> Result<(), lookups::Error> {
    let destinations = &settings.destinations;
    match reach {
        Reach::Policy if !settings.may_reach_loopback => {
            destinations.check_registry_address(address)
        }
        Reach::Policy | Reach::Operator => destinations.check_operator_address(address),
        Reach::CredentialChain => Ok(()),
    }
}

/// Loads the system's CAs. As in Go, `SSL_CERT_FILE` adds to them and `SSL_CERT_DIR` replaces them.
fn load_roots() -> RootCertStore {
    let mut found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        tracing::warn!(%error, "cannot read some of the CAs for registries");
    }
    if std::env::var_os("SSL_CERT_FILE").is_some() && std::env::var_os("SSL_CERT_DIR").is_none() {
        let folder = Path::new(SYSTEM_CERTIFICATES);
        let system = rustls_native_certs::load_certs_from_paths(None, Some(folder));
        found.certs.extend(system.certs);
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    roots
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a policy, the operator and a credential chain may each lead to an address.
    fn reaches(may_reach_loopback: bool, address: &str) -> [bool; 3] {
        let settings = ImageSettings {
            may_reach_loopback,
            ..ImageSettings::default()
        };
        [Reach::Policy, Reach::Operator, Reach::CredentialChain]
            .map(|reach| check(&settings, reach, address.parse().unwrap()).is_ok())
    }

    #[test]
    fn only_a_credential_chain_reaches_a_metadata_address() {
        assert_eq!(reaches(false, "169.254.169.254"), [false, false, true]);
        assert_eq!(reaches(true, "169.254.169.254"), [false, false, true]);
    }

    #[test]
    fn a_policy_reaches_loopback_only_on_the_command_line() {
        assert_eq!(reaches(false, "127.0.0.1"), [false, true, true]);
        assert_eq!(reaches(true, "127.0.0.1"), [true; 3]);
    }
}
