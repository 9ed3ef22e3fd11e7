//! The HTTP client for the API server. kube's own has no place for lintel's connector and client
//! certificate.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::proxy::{Proxy, ProxySettings, Stream};
use super::{Access, crypto_provider};

/// A connection on which nothing comes for this long is given up. The API server ends a write after
/// 34 seconds, and lintel has it end each watch after 30.
const SILENCE: Duration = Duration::from_secs(38);
/// An unused connection may have gone silent unseen. The two together stay within client-go's 45
/// seconds.
const MAX_IDLE: Duration = Duration::from_secs(5);

/// Also gives the API server's address.
pub async fn connect(access: Access<'_>) -> anyhow::Result<(Client, Uri)> {
    let (config, proxy) = match access {
        // A Pod reaches its own cluster's API server directly, whatever proxy it has for the world
        // outside.
        Access::InCluster => (
            Config::incluster().context("cannot find the cluster from inside a Pod")?,
            None,
        ),
        Access::Kubeconfig { file, context } => {
            let kubeconfig = file.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
            let own_proxy = proxy_url(&kubeconfig, context.as_deref());
            let options = KubeConfigOptions {
                context,
                ..KubeConfigOptions::default()
            };
            let config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
            let proxy = match own_proxy {
                Some(url) => Some(Proxy::parse(&url, "the kubeconfig's proxy-url")?),
                None => ProxySettings::from_env().proxy_for(&config.cluster_url)?,
            };
            (config, proxy)
        }
    };
    Ok((build(&config, proxy)?, config.cluster_url))
}

/// The `proxy-url` of a context's cluster. As in kubectl, `NO_PROXY` does not apply to it.
fn proxy_url(kubeconfig: &Kubeconfig, context: Option<&str>) -> Option<String> {
    let name = context.or(kubeconfig.current_context.as_deref())?;
    let context = kubeconfig
        .contexts
        .iter()
        .find(|it| it.name == name)?
        .context
        .as_ref()?;
    let cluster = kubeconfig
        .clusters
        .iter()
        .find(|it| it.name == context.cluster)?
        .cluster
        .as_ref()?;
    cluster.proxy_url.clone().filter(|url| !url.is_empty())
}

/// It has no layer that retries: kube's is silent and goes on for minutes, in which an API group
/// that is down would hold a worker.
fn build(config: &Config, proxy: Option<Proxy>) -> anyhow::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let transport = tower::service_fn(move |destination| {
        Box::pin(dial(tcp.clone(), proxy.clone(), destination))
    });

    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(tls_config(config)?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name
            .try_into()
            .context("the kubeconfig's tls-server-name is not a host name")?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let mut connector = TimeoutConnector::new(tls.enable_http1().wrap_connector(transport));
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_read_timeout(Some(SILENCE));
    connector.set_reset_reader_on_write(true);

    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(MAX_IDLE)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace.clone()))
}

async fn dial(
    tcp: HttpConnector,
    proxy: Option<Proxy>,
    destination: Uri,
) -> Result<Stream, BoxError> {
    match proxy {
        Some(proxy) => proxy.connect(tcp, destination).await,
        None => Ok(tcp.oneshot(destination).await?.into()),
    }
}

fn tls_config(config: &Config) -> anyhow::Result<ClientConfig> {
    let Some(identity) = client_certificate(&config.auth_info)? else {
        return Ok(config.rustls_client_config()?);
    };
    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();
    let mut tls = anonymous.rustls_client_config()?;
    tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    Ok(tls)
}

/// rustls would refuse an X.509 v1 certificate, which `openssl x509 -req` makes and the API server
/// accepts.
fn client_certificate(user: &AuthInfo) -> anyhow::Result<Option<CertifiedKey>> {
    let certificate = read_pem(
        user.client_certificate_data.as_deref(),
        user.client_certificate.as_deref(),
    );
    let Some(certificate) =
        certificate.context("cannot read the kubeconfig's client-certificate")?
    else {
        return Ok(None);
    };
    let key = read_pem(
        user.client_key_data
            .as_ref()
            .map(ExposeSecret::expose_secret),
        user.client_key.as_deref(),
    );
    let key = key
        .context("cannot read the kubeconfig's client-key")?
        .unwrap_or_default();
    let key =
        PrivateKeyDer::from_pem_slice(&key).context("the kubeconfig has no client-key in PEM")?;
    let key = crypto_provider()
        .key_provider
        .load_private_key(key)
        .context("cannot use the kubeconfig's client-key")?;

    let chain = CertificateDer::pem_slice_iter(&certificate).collect::<Result<Vec<_>, _>>();
    let chain = chain.context("the kubeconfig's client-certificate is not PEM")?;
    let leaf = chain
        .first()
        .context("the kubeconfig's client-certificate holds no certificate")?;
    let (_, leaf) =
        x509_parser::parse_x509_certificate(leaf).context("cannot parse the client-certificate")?;
    ensure!(
        key.public_key()
            .is_none_or(|public| public.as_ref() == leaf.public_key().raw),
        "the kubeconfig's client-key is not that of its client-certificate"
    );
    Ok(Some(CertifiedKey::new(chain, key)))
}

fn read_pem(base64: Option<&str>, file: Option<&str>) -> anyhow::Result<Option<Vec<u8>>> {
    match (
        base64.filter(|it| !it.is_empty()),
        file.filter(|it| !it.is_empty()),
    ) {
        (Some(text), _) => Ok(Some(
            base64::engine::general_purpose::STANDARD.decode(text)?,
        )),
        (None, Some(file)) => Ok(Some(std::fs::read(file).context(file.to_owned())?)),
        (None, None) => Ok(None),
    }
}
