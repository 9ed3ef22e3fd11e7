//! Connections through a proxy, for the API server and for service calls.

use std::net::IpAddr;

use http::Uri;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

use super::{Cause, Error, crypto_provider};

/// A connection that is ready for the destination's own TLS. It is itself encrypted if it goes to
/// an https proxy.
pub type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

/// The values of the environment variables `HTTPS_PROXY` and `NO_PROXY`.
#[derive(Clone, Default)]
pub struct ProxySettings {
    pub https_proxy: String,
    pub no_proxy: String,
}

impl ProxySettings {
    pub fn from_env() -> Self {
        Self {
            https_proxy: first_env_var(&["HTTPS_PROXY", "https_proxy"]),
            no_proxy: first_env_var(&["NO_PROXY", "no_proxy"]),
        }
    }

    /// Returns the proxy for a URL, or `None` if it is to be reached directly. As in kubectl,
    /// `localhost` and loopback addresses are always reached directly.
    pub fn proxy_for(&self, url: &Uri) -> Result<Option<Proxy>, Error> {
        let host = url.host().unwrap_or_default();
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        let is_local = host == "localhost" || address.is_ok_and(|address| address.is_loopback());
        if self.https_proxy.is_empty()
            || url.scheme_str() != Some("https")
            || is_local
            || self.exempts(url)
        {
            return Ok(None);
        }
        Proxy::parse(&self.https_proxy, "HTTPS_PROXY").map(Some)
    }

    /// Whether `NO_PROXY` covers an https URL.
    pub fn exempts(&self, url: &Uri) -> bool {
        // Go accepts `*.domain` and `host:port`, and applies `*` to IP addresses too. hyper's
        // matcher does not, so those entries are handled here.
        let port = format!(":{}", url.port_u16().unwrap_or(443));
        let mut hosts = Vec::new();
        for entry in self.no_proxy.split(',').map(str::trim) {
            if entry == "*" {
                return true;
            }
            let host = entry.strip_suffix(&port).unwrap_or(entry);
            hosts.push(host.trim_start_matches('*').trim_matches(['[', ']']));
        }

        // The proxy is a placeholder. Only whether the matcher would use it matters.
        Matcher::builder()
            .https("http://proxy")
            .no(hosts.join(","))
            .build()
            .intercept(url)
            .is_none()
    }
}

/// Returns the first value that is set and not empty, or `""`.
fn first_env_var(names: &[&str]) -> String {
    names
        .iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|value| !value.is_empty())
        .unwrap_or_default()
}

/// An HTTP, HTTPS or SOCKS5 proxy, with its credentials.
#[derive(Clone)]
pub struct Proxy(Intercept);

impl Proxy {
    /// Parses a proxy URL. The error names the `setting` that the URL came from and not the URL,
    /// which may contain a password.
    pub fn parse(url: &str, setting: &str) -> Result<Self, Error> {
        // hyper parses a proxy URL only as part of a matcher.
        let matcher = Matcher::builder().https(url).build();
        if let Some(proxy) = matcher.intercept(&Uri::from_static("https://any"))
            && let Some("http" | "https" | "socks5" | "socks5h") = proxy.uri().scheme_str()
        {
            return Ok(Self(proxy));
        }
        Err(Error::InvalidProxy {
            setting: setting.into(),
        })
    }

    /// Opens a tunnel through the proxy to the host and port of `destination`.
    pub async fn connect(self, tcp: HttpConnector, destination: Uri) -> Result<Stream, BoxError> {
        self.open_tunnel(tcp, destination).await.map_err(|error| {
            format!("through the proxy {}: {}", self.0.uri(), Cause::new(error)).into()
        })
    }

    async fn open_tunnel(&self, tcp: HttpConnector, destination: Uri) -> Result<Stream, BoxError> {
        let url = self.0.uri().clone();
        match url.scheme_str() {
            Some("http") => {
                let tunnel = self.with_credentials(Tunnel::new(url, tcp));
                Ok(tunnel.oneshot(destination).await?.into())
            }
            Some("https") => {
                let tls = HttpsConnectorBuilder::new()
                    .with_provider_and_native_roots(crypto_provider())?
                    .https_only()
                    .enable_http1()
                    .wrap_connector(tcp);
                let tunnel = self.with_credentials(Tunnel::new(url, tls));
                Ok(tunnel.oneshot(destination).await?)
            }
            _ => {
                let mut socks = SocksV5::new(url, tcp);
                if let Some((user, password)) = self.0.raw_auth() {
                    socks = socks.with_auth(user.into(), password.into());
                }
                Ok(socks.oneshot(destination).await?.into())
            }
        }
    }

    fn with_credentials<C>(&self, tunnel: Tunnel<C>) -> Tunnel<C> {
        match self.0.basic_auth() {
            Some(credentials) => tunnel.with_auth(credentials.clone()),
            None => tunnel,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_proxied(no_proxy: &str, url: &str) -> bool {
        let settings = ProxySettings {
            https_proxy: "proxy.example:3128".into(),
            no_proxy: no_proxy.into(),
        };
        settings.proxy_for(&url.parse().unwrap()).unwrap().is_some()
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (no_proxy, url) in [
            ("", "https://localhost:6443"),
            ("", "https://[::1]:6443"),
            ("", "http://api.example"),
            ("*", "https://10.1.2.3"),
            ("a.example, 10.0.0.0/8,", "https://10.1.2.3:6443"),
            ("fd00::/8", "https://[fd00::1]:6443"),
            ("[fd00::1]:6443", "https://[fd00::1]:6443"),
            (".svc", "https://checker.team.svc"),
            ("*.example", "https://api.example"),
            ("api.example:6443", "https://api.example:6443"),
        ] {
            assert!(!is_proxied(no_proxy, url), "{no_proxy} {url}");
        }
        for no_proxy in ["", ",", "pi.example", "api.example:443", "10.0.0.0/8"] {
            assert!(
                is_proxied(no_proxy, "https://api.example:6443"),
                "{no_proxy}"
            );
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_refused_without_its_password() {
        let error = Proxy::parse("ftp://me:hunter2@proxy", "HTTPS_PROXY")
            .err()
            .unwrap()
            .to_string();
        assert!(error.starts_with("HTTPS_PROXY must be"), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}
