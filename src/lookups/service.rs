//! Calls to services other than the API server. They carry no credential of lintel's, and follow no
//! redirect.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use http::{Method, Uri, header};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use ipnet::IpNet;
use lintel_expr::lookup::ServiceCall;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tower::{BoxError, ServiceExt};

use crate::k8s::api::JSON;
use crate::k8s::proxy::{Proxy, ProxySettings, Stream};
use crate::k8s::{Error, crypto_provider};

/// Where policies may send calls.
#[derive(Clone, Debug, Default)]
pub struct Outbound {
    /// If there are any, only these. They also lift the built-in block.
    pub allowed: Vec<IpNet>,
    pub blocked: Vec<IpNet>,
}

/// The way to a service. With or without a proxy, it ends at an address that was checked.
#[derive(Clone)]
struct Route {
    addresses: Vec<SocketAddr>,
    proxy: Option<Proxy>,
}

impl Route {
    async fn connect(self, destination: Uri) -> Result<Stream, BoxError> {
        let Self { addresses, proxy } = self;
        let Some(proxy) = proxy else {
            let resolver = tower::service_fn(move |_| {
                std::future::ready(Ok::<_, Infallible>(addresses.clone().into_iter()))
            });
            let mut tcp = HttpConnector::new_with_resolver(resolver);
            tcp.enforce_http(false);
            return Ok(tcp.oneshot(destination).await?.into());
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        let mut outcome = Err("the host has no address".into());
        for address in addresses {
            // Given the name, the proxy would resolve it again, perhaps to an address that is
            // blocked.
            outcome = proxy
                .clone()
                .connect(tcp.clone(), https_url(address)?)
                .await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

fn https_url(address: SocketAddr) -> Result<Uri, Error> {
    format!("https://{address}").parse().map_err(Error::other)
}

impl Outbound {
    fn permits(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let is_in = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address));
        !is_in(&self.blocked)
            && if self.allowed.is_empty() {
                !is_local_or_metadata(address)
            } else {
                is_in(&self.allowed)
            }
    }

    /// `addresses` are those of the URL's host. `NO_PROXY` may name the host or their network.
    fn route(
        &self,
        url: &Uri,
        addresses: Vec<SocketAddr>,
        proxies: &ProxySettings,
    ) -> Result<Route, Error> {
        let mut proxy = proxies.proxy_for(url)?;
        for address in &addresses {
            if !self.permits(address.ip()) {
                let address = address.ip();
                return Err(Error::Other(format!(
                    "calls to {address} are blocked; see --allow-calls-to and --block-calls-to"
                )));
            }
            if proxy.is_some() && proxies.exempts(&https_url(*address)?) {
                proxy = None;
            }
        }
        Ok(Route { addresses, proxy })
    }

    /// Gives the body of a successful answer, yet to be read.
    pub async fn call(&self, call: &ServiceCall) -> Result<axum::body::Body, Error> {
        let url: Uri = call.url.parse().map_err(Error::other)?;
        let host = url
            .host()
            .ok_or_else(|| Error::other("the URL has no host"))?
            .trim_matches(['[', ']']);
        let is_plain = url.scheme_str() == Some("http");
        let addresses = addresses(
            host,
            url.port_u16().unwrap_or(if is_plain { 80 } else { 443 }),
        )
        .await?;
        let route = self.route(&url, addresses, &ProxySettings::from_env())?;
        let transport =
            tower::service_fn(move |destination| Box::pin(route.clone().connect(destination)));
        let tls = match call.ca_bundle.as_str() {
            "" if !is_plain => HttpsConnectorBuilder::new()
                .with_provider_and_native_roots(crypto_provider())
                .map_err(Error::other)?,
            pem => HttpsConnectorBuilder::new().with_tls_config(trusting(pem)?),
        };
        let client = Client::builder(TokioExecutor::new())
            .build(tls.https_or_http().enable_http1().wrap_connector(transport));

        let mut request = http::Request::builder()
            .method(if call.body.is_some() {
                Method::POST
            } else {
                Method::GET
            })
            .uri(&url);
        if !call
            .headers
            .iter()
            .any(|(name, _)| name.eq_ignore_ascii_case(header::CONTENT_TYPE.as_str()))
        {
            request = request.header(header::CONTENT_TYPE, JSON);
        }
        let request = call.headers.iter().fold(request, |request, (name, value)| {
            request.header(name, value)
        });
        let response = client
            .request(
                request
                    .body(call.body.clone().unwrap_or_default())
                    .map_err(Error::other)?,
            )
            .await
            .map_err(Error::other)?;
        if !response.status().is_success() {
            return Err(Error::Other(format!(
                "{host} answered {}",
                response.status()
            )));
        }
        Ok(axum::body::Body::new(response.into_body()))
    }
}

pub async fn addresses(host: &str, port: u16) -> Result<Vec<SocketAddr>, Error> {
    let found = tokio::net::lookup_host((host, port)).await;
    Ok(found
        .map_err(|error| Error::Other(format!("cannot resolve {host}: {error}")))?
        .collect())
}

fn trusting(pem: &str) -> Result<ClientConfig, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        roots
            .add(certificate.map_err(Error::other)?)
            .map_err(Error::other)?;
    }
    let builder = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions();
    Ok(builder
        .map_err(Error::other)?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

/// This host, and where clouds hand out their credentials.
fn is_local_or_metadata(address: IpAddr) -> bool {
    const ALIBABA: Ipv4Addr = Ipv4Addr::new(100, 100, 100, 200);
    const AWS: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
    const GOOGLE: Ipv6Addr = Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254);
    address.is_loopback()
        || address.is_unspecified()
        || match address {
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

    fn route(address: &str, https_proxy: &str, no_proxy: &str) -> Result<Route, Error> {
        let proxies = ProxySettings {
            https_proxy: https_proxy.into(),
            no_proxy: no_proxy.into(),
        };
        Outbound::default().route(
            &Uri::from_static("https://checker.example"),
            vec![address.parse().unwrap()],
            &proxies,
        )
    }

    #[test]
    fn a_proxy_lifts_no_block_and_no_proxy_may_name_the_network() {
        assert!(
            route("169.254.169.254:443", "proxy:3128", "")
                .err()
                .unwrap()
                .to_string()
                .contains("are blocked")
        );
        assert!(
            route("10.0.0.1:443", "proxy:3128", "")
                .unwrap()
                .proxy
                .is_some()
        );
        assert!(
            route("10.0.0.1:443", "proxy:3128", "10.0.0.0/8")
                .unwrap()
                .proxy
                .is_none()
        );
    }

    #[tokio::test]
    async fn a_proxy_is_asked_for_the_address_that_was_checked() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let route = route(
            "192.0.2.7:443",
            &format!("http://me:pw@{}", listener.local_addr().unwrap()),
            "",
        )
        .unwrap();
        let proxy = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            head
        });
        route
            .connect(Uri::from_static("https://checker.example"))
            .await
            .unwrap();
        let head = [
            "CONNECT 192.0.2.7:443 HTTP/1.1",
            "Host: 192.0.2.7:443",
            "Proxy-Authorization: Basic bWU6cHc=",
        ];
        assert_eq!(proxy.join().unwrap(), head);
    }

    #[test]
    fn which_addresses_may_be_called() {
        let permits = |allowed: &[&str], blocked: &[&str], address: &str| {
            let networks = |list: &[&str]| {
                list.iter()
                    .map(|network| network.parse().unwrap())
                    .collect()
            };
            Outbound {
                allowed: networks(allowed),
                blocked: networks(blocked),
            }
            .permits(address.parse().unwrap())
        };
        for address in [
            "127.0.0.2",
            "::1",
            "0.0.0.0",
            "169.254.169.254",
            "::ffff:169.254.169.254",
            "fd00:ec2::254",
        ] {
            assert!(!permits(&[], &[], address), "{address}");
        }
        assert!(permits(&[], &[], "10.0.0.1"));
        assert!(permits(&["127.0.0.0/8"], &[], "127.0.0.1"));
        assert!(!permits(&["127.0.0.0/8"], &[], "10.0.0.1"));
        assert!(!permits(&["10.0.0.0/8"], &["10.0.0.0/24"], "10.0.0.1"));
    }
}
