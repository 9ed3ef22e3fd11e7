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

use super::{Error, crypto_provider};

/// A connection that is ready for the destination's own TLS. It is itself encrypted if it goes to
/// an https proxy.
pub type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

/// `HTTPS_PROXY` and `NO_PROXY`.
#[derive(Clone, Default)]
pub struct ProxySettings {
    pub https_proxy: String,
    pub no_proxy: String,
}

impl ProxySettings {
    pub fn from_env() -> Self {
        let read = |names: [&str; 2]| {
            names
                .into_iter()
                .filter_map(|name| std::env::var(name).ok())
                .find(|it| !it.is_empty())
                .unwrap_or_default()
        };
        Self {
            https_proxy: read(["HTTPS_PROXY", "https_proxy"]),
            no_proxy: read(["NO_PROXY", "no_proxy"]),
        }
    }

    /// As in kubectl, this host is never reached through the proxy.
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
        // Go also reads `*.domain` and `host:port`, and `*` for addresses. The matcher does not.
        let port = format!(":{}", url.port_u16().unwrap_or(443));
        let mut hosts = Vec::new();
        for entry in self.no_proxy.split(',').map(str::trim) {
            if entry == "*" {
                return true;
            }
            let host = entry.strip_suffix(&port).unwrap_or(entry);
            hosts.push(host.trim_start_matches('*').trim_matches(['[', ']']));
        }
        Matcher::builder()
            .https("http://proxy")
            .no(hosts.join(","))
            .build()
            .intercept(url)
            .is_none()
    }
}

#[derive(Clone)]
pub struct Proxy(Intercept);

impl Proxy {
    /// The error names the `setting` and not the URL, which may hold a password.
    pub fn parse(url: &str, setting: &str) -> Result<Self, Error> {
        let proxy = Matcher::builder()
            .https(url)
            .build()
            .intercept(&Uri::from_static("https://any"));
        match proxy {
            Some(proxy)
                if matches!(
                    proxy.uri().scheme_str(),
                    Some("http" | "https" | "socks5" | "socks5h")
                ) =>
            {
                Ok(Self(proxy))
            }
            _ => Err(Error::Other(format!(
                "{setting} must be a URL like http://HOST:PORT, https://... or socks5://..."
            ))),
        }
    }

    /// Has the proxy open a connection to the host and port of `destination`.
    pub async fn connect(self, tcp: HttpConnector, destination: Uri) -> Result<Stream, BoxError> {
        let connected = self.tunnel(tcp, destination).await;
        connected.map_err(|cause| {
            format!(
                "through the proxy {}: {}",
                self.0.uri(),
                Error::other(cause)
            )
            .into()
        })
    }

    async fn tunnel(&self, tcp: HttpConnector, destination: Uri) -> Result<Stream, BoxError> {
        let url = self.0.uri().clone();
        match url.scheme_str() {
            Some("http") => Ok(self
                .authorized(Tunnel::new(url, tcp))
                .oneshot(destination)
                .await?
                .into()),
            Some("https") => {
                let tls = HttpsConnectorBuilder::new()
                    .with_provider_and_native_roots(crypto_provider())?;
                let tls = tls.https_only().enable_http1().wrap_connector(tcp);
                Ok(self
                    .authorized(Tunnel::new(url, tls))
                    .oneshot(destination)
                    .await?)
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

    fn authorized<C>(&self, tunnel: Tunnel<C>) -> Tunnel<C> {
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
        assert!(
            error.starts_with("HTTPS_PROXY must be") && !error.contains("hunter2"),
            "{error}"
        );
    }
}
