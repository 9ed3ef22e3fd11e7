//! HTTP calls to services other than the API server.
//!
//! A call follows no redirect, and never carries lintel's token for the API server. The host is
//! resolved once, its addresses are checked against [`Destinations`], and the connection uses only
//! those addresses.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use axum::body::Body;
use http::{HeaderValue, Method, Request, Response, Uri, header};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use lintel_expr::lookup::ServiceCall;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tower::{BoxError, ServiceExt};

use super::Error;
use super::destinations::{Caller, Destinations, port};
use crate::k8s::api::JSON;
use crate::k8s::proxy::{Proxy, ProxySettings, Stream};
use crate::k8s::{Cause, crypto_provider};

/// The operator's settings for calls to services.
#[derive(Clone, Debug, Default)]
pub struct Outbound {
    pub destinations: Destinations,
    /// The limit on a whole call, with the reading of its answer.
    pub timeout: Option<Duration>,
    /// The file with the bearer token for `apiCall.service`.
    pub token_file: Option<PathBuf>,
}

impl Outbound {
    /// Sends a call, and returns the response with its body unread. For `apiCall.service`, a status
    /// outside 2xx is an error.
    pub(super) async fn call(
        &self,
        call: &ServiceCall,
        caller: Caller,
    ) -> Result<Response<Body>, Error> {
        let url: Uri = call.url.parse().map_err(Error::build_request)?;
        let host = url.host().ok_or(Error::NoHost)?.trim_matches(['[', ']']);
        self.destinations.check_url(&url, caller)?;
        let addresses = resolve_host(host, port(&url)).await?;
        let route = self.route(&url, addresses, caller, &ProxySettings::from_env())?;

        let mut request = build_request(call, &url)?;
        if call.may_send_token
            && !has_header(call, header::AUTHORIZATION)
            && let Some(token) = self.read_token()
        {
            request.headers_mut().insert(header::AUTHORIZATION, token);
        }

        let is_plain_http = url.scheme_str() == Some("http");
        let tls = if call.ca_bundle.is_empty() && !is_plain_http {
            HttpsConnectorBuilder::new()
                .with_provider_and_native_roots(crypto_provider())
                .map_err(Error::configure_tls)?
        } else {
            HttpsConnectorBuilder::new().with_tls_config(tls_config(&call.ca_bundle)?)
        };
        let transport =
            tower::service_fn(move |destination| Box::pin(route.clone().connect(destination)));
        let connector = tls.https_or_http().enable_http1().wrap_connector(transport);
        let client = Client::builder(TokioExecutor::new()).build(connector);

        let response = client
            .request(request)
            .await
            .map_err(|error| Error::SendRequest(Cause::new(error)))?;
        if caller == Caller::ApiCall && !response.status().is_success() {
            return Err(Error::ServiceStatus {
                host: host.into(),
                status: response.status(),
            });
        }
        Ok(response.map(Body::new))
    }

    /// Reads the token for each call, because the kubelet replaces it before it expires. Without
    /// one the call is still sent, as most services do not check it.
    fn read_token(&self) -> Option<HeaderValue> {
        let file = self.token_file.as_ref()?;
        let read = || -> Result<_, BoxError> {
            let token = std::fs::read_to_string(file)?;
            let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim()))?;
            value.set_sensitive(true);
            Ok(value)
        };
        let warn = |error: &BoxError| {
            tracing::warn!(%error, file = %file.display(), "cannot read --api-call-token");
        };
        read().inspect_err(warn).ok()
    }

    /// Checks the `addresses` of the URL's host, and decides whether to use a proxy. `NO_PROXY` may
    /// name either the host or the network of an address.
    fn route(
        &self,
        url: &Uri,
        addresses: Vec<SocketAddr>,
        caller: Caller,
        proxies: &ProxySettings,
    ) -> Result<Route, Error> {
        let mut proxy = proxies.proxy_for(url)?;
        for address in &addresses {
            self.destinations.check_address(address.ip(), caller)?;
            if proxy.is_some() && proxies.exempts(&https_url(*address)?) {
                proxy = None;
            }
        }
        Ok(Route { addresses, proxy })
    }
}

/// The checked addresses of a service, and the proxy to reach them through.
#[derive(Clone)]
struct Route {
    addresses: Vec<SocketAddr>,
    proxy: Option<Proxy>,
}

impl Route {
    async fn connect(self, destination: Uri) -> Result<Stream, BoxError> {
        match self.proxy {
            Some(proxy) => connect_through_proxy(proxy, self.addresses).await,
            None => connect_directly(destination, self.addresses).await,
        }
    }
}

async fn connect_directly(
    destination: Uri,
    addresses: Vec<SocketAddr>,
) -> Result<Stream, BoxError> {
    let fixed_resolver = tower::service_fn(move |_name| {
        std::future::ready(Ok::<_, Infallible>(addresses.clone().into_iter()))
    });
    let mut tcp = HttpConnector::new_with_resolver(fixed_resolver);
    tcp.enforce_http(false);
    Ok(tcp.oneshot(destination).await?.into())
}

/// Asks the proxy for each address in turn. Given the host's name, the proxy would resolve it
/// again, possibly to a blocked address.
async fn connect_through_proxy(
    proxy: Proxy,
    addresses: Vec<SocketAddr>,
) -> Result<Stream, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);

    let mut last_error = "the host has no address".into();
    for address in addresses {
        match proxy
            .clone()
            .connect(tcp.clone(), https_url(address)?)
            .await
        {
            Ok(stream) => return Ok(stream),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

fn https_url(address: SocketAddr) -> Result<Uri, Error> {
    format!("https://{address}")
        .parse()
        .map_err(Error::build_request)
}

fn build_request(call: &ServiceCall, url: &Uri) -> Result<Request<String>, Error> {
    let method = match call.body {
        Some(_) => Method::POST,
        None => Method::GET,
    };
    let mut request = Request::builder().method(method).uri(url);

    if !has_header(call, header::CONTENT_TYPE) {
        request = request.header(header::CONTENT_TYPE, JSON);
    }
    for (name, value) in &call.headers {
        // An empty Authorization header only says that the call is to go without lintel's token.
        if !(value.is_empty() && header::AUTHORIZATION == name.as_str()) {
            request = request.header(name, value);
        }
    }

    let body = call.body.clone().unwrap_or_default();
    request.body(body).map_err(Error::build_request)
}

fn has_header(call: &ServiceCall, wanted: header::HeaderName) -> bool {
    call.headers.iter().any(|(name, _)| wanted == name.as_str())
}

/// Returns the IP addresses of a host as a JSON array of strings.
pub async fn ip_addresses(host: &str) -> Result<Value, Error> {
    let addresses = resolve_host(host, 0).await?;
    Ok(addresses
        .iter()
        .map(|address| address.ip().to_string())
        .collect())
}

async fn resolve_host(host: &str, port: u16) -> Result<Vec<SocketAddr>, Error> {
    match tokio::net::lookup_host((host, port)).await {
        Ok(addresses) => Ok(addresses.collect()),
        Err(cause) => Err(Error::ResolveHost {
            host: host.into(),
            cause,
        }),
    }
}

/// Returns a configuration that trusts only the certificates in a PEM bundle.
fn tls_config(ca_bundle: &str) -> Result<ClientConfig, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(ca_bundle.as_bytes()) {
        let certificate = certificate.map_err(Error::configure_tls)?;
        roots.add(certificate).map_err(Error::configure_tls)?;
    }
    let config = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .map_err(Error::configure_tls)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(config)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use super::*;

    const SERVICE_URL: &str = "https://checker.example";

    fn route(address: &str, https_proxy: &str, no_proxy: &str) -> Result<Route, Error> {
        let proxies = ProxySettings {
            https_proxy: https_proxy.into(),
            no_proxy: no_proxy.into(),
        };
        let addresses = vec![address.parse().unwrap()];
        Outbound::default().route(
            &Uri::from_static(SERVICE_URL),
            addresses,
            Caller::ApiCall,
            &proxies,
        )
    }

    #[test]
    fn a_blocked_address_stays_blocked_with_a_proxy() {
        let error = route("169.254.169.254:443", "proxy:3128", "")
            .err()
            .unwrap();
        assert!(error.to_string().contains("are blocked"));
    }

    #[test]
    fn no_proxy_may_name_the_network_of_the_host() {
        let proxied = route("10.0.0.1:443", "proxy:3128", "").unwrap();
        assert!(proxied.proxy.is_some());

        let direct = route("10.0.0.1:443", "proxy:3128", "10.0.0.0/8").unwrap();
        assert!(direct.proxy.is_none());
    }

    #[tokio::test]
    async fn a_proxy_is_asked_for_the_address_that_was_checked() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy_url = format!("http://me:pw@{}", listener.local_addr().unwrap());
        let proxy = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            head
        });

        let route = route("192.0.2.7:443", &proxy_url, "").unwrap();
        route.connect(Uri::from_static(SERVICE_URL)).await.unwrap();

        let expected_head = [
            "CONNECT 192.0.2.7:443 HTTP/1.1",
            "Host: 192.0.2.7:443",
            "Proxy-Authorization: Basic bWU6cHc=",
        ];
        assert_eq!(proxy.join().unwrap(), expected_head);
    }
}
