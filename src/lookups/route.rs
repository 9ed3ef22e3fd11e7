//! Connects to a service or a registry, directly or through the proxy.
//!
//! The host is resolved once, its addresses are checked, and the connection uses only those
//! addresses.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::{ClientConfig, RootCertStore};
use tower::{BoxError, ServiceExt};

use super::Error;
use super::destinations::port;
use crate::k8s::crypto_provider;
use crate::k8s::proxy::{Proxy, ProxySettings, Stream};

/// The checked addresses of a host, and the proxy to reach them through.
#[derive(Clone)]
pub struct Route {
    addresses: Vec<SocketAddr>,
    proxy: Option<Proxy>,
}

impl Route {
    /// Resolves the URL's host. Fails unless each of its addresses passes `check`.
    pub async fn find(
        url: &Uri,
        check: impl Fn(IpAddr) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let host = url.host().ok_or(Error::NoHost)?.trim_matches(['[', ']']);
        let addresses = resolve_host(host, port(url)).await?;
        Self::choose(url, addresses, check, &ProxySettings::from_env())
    }

    /// Checks the `addresses` of the URL's host, and decides whether to use a proxy. `NO_PROXY` may
    /// name either the host or the network of an address.
    fn choose(
        url: &Uri,
        addresses: Vec<SocketAddr>,
        check: impl Fn(IpAddr) -> Result<(), Error>,
        proxies: &ProxySettings,
    ) -> Result<Self, Error> {
        let mut proxy = proxies.proxy_for(url)?;
        for address in &addresses {
            check(address.ip())?;
            if proxy.is_some() && proxies.exempts(&https_url(*address)?) {
                proxy = None;
            }
        }
        Ok(Self { addresses, proxy })
    }

    pub async fn connect(self, destination: Uri) -> Result<Stream, BoxError> {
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
    tcp.set_nodelay(true);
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

pub(super) async fn resolve_host(host: &str, port: u16) -> Result<Vec<SocketAddr>, Error> {
    match tokio::net::lookup_host((host, port)).await {
        Ok(addresses) => Ok(addresses.collect()),
        Err(cause) => Err(Error::ResolveHost {
            host: host.into(),
            cause,
        }),
    }
}

/// Returns a configuration that trusts only `roots`.
pub fn tls_config(roots: RootCertStore) -> Result<ClientConfig, Error> {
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
    use crate::lookups::destinations::{Caller, Destinations};

    const SERVICE_URL: &str = "https://checker.example";

    fn route(address: &str, https_proxy: &str, no_proxy: &str) -> Result<Route, Error> {
        let proxies = ProxySettings {
            https_proxy: https_proxy.into(),
            no_proxy: no_proxy.into(),
        };
        let addresses = vec![address.parse().unwrap()];
        let check = |address| Destinations::default().check_address(address, Caller::ApiCall);
        Route::choose(&Uri::from_static(SERVICE_URL), addresses, check, &proxies)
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
