//! HTTP calls to services other than the API server.
//!
//! A call carries none of lintel's credentials and follows no redirect. The host is resolved once,
//! its addresses are checked against [`Outbound`], and the connection uses only those addresses.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::body::Body;
use http::{Method, Request, Uri, header};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use ipnet::IpNet;
use lintel_expr::lookup::ServiceCall;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tower::{BoxError, ServiceExt};

use super::Error;
use crate::k8s::api::JSON;
use crate::k8s::proxy::{Proxy, ProxySettings, Stream};
use crate::k8s::{Cause, crypto_provider};

/// The networks that policies may call. By default, that is all but this host and the metadata
/// services of cloud providers.
#[derive(Clone, Debug, Default)]
pub struct Outbound {
    /// If this is not empty, it replaces the default: only these networks are allowed.
    pub allowed: Vec<IpNet>,
    /// These are blocked even if they are also allowed.
    pub blocked: Vec<IpNet>,
}

impl Outbound {
    /// Sends a call, and returns the unread body of a successful response.
    pub async fn call(&self, call: &ServiceCall) -> Result<Body, Error> {
        let url: Uri = call.url.parse().map_err(Error::build_request)?;
        let host = url.host().ok_or(Error::NoHost)?.trim_matches(['[', ']']);
        let is_plain_http = url.scheme_str() == Some("http");
        let default_port = if is_plain_http { 80 } else { 443 };
        let addresses = resolve_host(host, url.port_u16().unwrap_or(default_port)).await?;
        let route = self.route(&url, addresses, &ProxySettings::from_env())?;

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
            .request(build_request(call, &url)?)
            .await
            .map_err(|error| Error::SendRequest(Cause::new(error)))?;
        if !response.status().is_success() {
            return Err(Error::ServiceStatus {
                host: host.into(),
                status: response.status(),
            });
        }
        Ok(Body::new(response.into_body()))
    }

    /// Checks the `addresses` of the URL's host, and decides whether to use a proxy. `NO_PROXY` may
    /// name either the host or the network of an address.
    fn route(
        &self,
        url: &Uri,
        addresses: Vec<SocketAddr>,
        proxies: &ProxySettings,
    ) -> Result<Route, Error> {
        let mut proxy = proxies.proxy_for(url)?;
        for address in &addresses {
            if !self.permits(address.ip()) {
                return Err(Error::BlockedAddress(address.ip()));
            }
            if proxy.is_some() && proxies.exempts(&https_url(*address)?) {
                proxy = None;
            }
        }
        Ok(Route { addresses, proxy })
    }

    fn permits(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let is_in = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address));
        if is_in(&self.blocked) {
            false
        } else if self.allowed.is_empty() {
            !is_local_or_metadata(address)
        } else {
            is_in(&self.allowed)
        }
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

    let has_content_type = call
        .headers
        .iter()
        .any(|(name, _)| name.eq_ignore_ascii_case(header::CONTENT_TYPE.as_str()));
    if !has_content_type {
        request = request.header(header::CONTENT_TYPE, JSON);
    }
    for (name, value) in &call.headers {
        request = request.header(name, value);
    }

    let body = call.body.clone().unwrap_or_default();
    request.body(body).map_err(Error::build_request)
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

/// Whether an address is this host, or may be a cloud's metadata service, which serves credentials.
fn is_local_or_metadata(address: IpAddr) -> bool {
    const ALIBABA: Ipv4Addr = Ipv4Addr::new(100, 100, 100, 200);
    const AWS: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
    const GOOGLE: Ipv6Addr = Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254);

    if address.is_loopback() || address.is_unspecified() {
        return true;
    }
    match address {
        IpAddr::V4(address) => address.is_link_local() || address == ALIBABA,
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address == AWS || address == GOOGLE
        }
    }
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
        Outbound::default().route(&Uri::from_static(SERVICE_URL), addresses, &proxies)
    }

    fn networks(list: &[&str]) -> Vec<IpNet> {
        list.iter()
            .map(|network| network.parse().unwrap())
            .collect()
    }

    fn permits(outbound: &Outbound, address: &str) -> bool {
        outbound.permits(address.parse().unwrap())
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

    #[test]
    fn local_and_metadata_addresses_are_blocked_by_default() {
        let outbound = Outbound::default();
        let blocked = [
            "127.0.0.2",
            "::1",
            "0.0.0.0",
            "169.254.169.254",
            "::ffff:169.254.169.254",
            "fd00:ec2::254",
        ];
        for address in blocked {
            assert!(!permits(&outbound, address), "{address}");
        }
        assert!(permits(&outbound, "10.0.0.1"));
    }

    #[test]
    fn allowed_networks_replace_the_default() {
        let outbound = Outbound {
            allowed: networks(&["127.0.0.0/8"]),
            blocked: Vec::new(),
        };
        assert!(permits(&outbound, "127.0.0.1"));
        assert!(!permits(&outbound, "10.0.0.1"));
    }

    #[test]
    fn a_blocked_network_overrides_an_allowed_one() {
        let outbound = Outbound {
            allowed: networks(&["10.0.0.0/8"]),
            blocked: networks(&["10.0.0.0/24"]),
        };
        assert!(!permits(&outbound, "10.0.0.1"));
    }
}
