//! Builds the HTTP client for the API server. kube's own builder cannot take lintel's proxy
//! connector or its way of loading a client certificate.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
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
use super::{ClusterAccess, crypto_provider};

/// A connection that receives nothing for this long is closed. The API server ends a write after 34
/// seconds, and lintel asks it to end each watch after 30.
const READ_TIMEOUT: Duration = Duration::from_secs(38);
/// How long an unused connection stays in the pool, where it could break unnoticed. Together with
/// [`READ_TIMEOUT`], this stays within the 45 seconds in which client-go detects a dead connection.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// Each watch has a connection, which keeps its read buffer. That would grow to 400 KiB with a list.
const MAX_READ_BUFFER_BYTES: usize = 64 << 10;

/// Returns a client, and the address of its API server.
pub async fn connect(access: ClusterAccess<'_>) -> anyhow::Result<(Client, Uri)> {
    let (config, proxy) = match access {
        ClusterAccess::InCluster => {
            let config =
                Config::incluster().context("cannot find the cluster from inside a Pod")?;
            // A Pod reaches its own API server directly, even if it has a proxy for other hosts.
            (config, None)
        }
        ClusterAccess::Kubeconfig { file, context } => load_kubeconfig(file, context).await?,
    };
    Ok((build_client(&config, proxy)?, config.cluster_url))
}

async fn load_kubeconfig(
    file: Option<&Path>,
    context: Option<String>,
) -> anyhow::Result<(Config, Option<Proxy>)> {
    let kubeconfig = match file {
        Some(file) => Kubeconfig::read_from(file)?,
        None => Kubeconfig::read()?,
    };
    let proxy_url = proxy_url(&kubeconfig, context.as_deref());
    let options = KubeConfigOptions {
        context,
        ..KubeConfigOptions::default()
    };
    let config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;

    let proxy = match proxy_url {
        Some(url) => Some(Proxy::parse(&url, "the kubeconfig's proxy-url")?),
        None => ProxySettings::from_env().proxy_for(&config.cluster_url)?,
    };
    Ok((config, proxy))
}

/// Returns the `proxy-url` of a context's cluster. As in kubectl, `NO_PROXY` does not apply to it.
fn proxy_url(kubeconfig: &Kubeconfig, context: Option<&str>) -> Option<String> {
    let context_name = context.or(kubeconfig.current_context.as_deref())?;
    let context = kubeconfig
        .contexts
        .iter()
        .find(|context| context.name == context_name)?;
    let cluster_name = &context.context.as_ref()?.cluster;
    let cluster = kubeconfig
        .clusters
        .iter()
        .find(|cluster| cluster.name == *cluster_name)?;
    let url = cluster.cluster.as_ref()?.proxy_url.clone();
    url.filter(|url| !url.is_empty())
}

/// Builds the client without kube's retry layer. That layer retries silently for minutes, so an API
/// group that is down would block a worker.
fn build_client(config: &Config, proxy: Option<Proxy>) -> anyhow::Result<Client> {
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
    connector.set_read_timeout(Some(READ_TIMEOUT));
    connector.set_reset_reader_on_write(true);

    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(POOL_IDLE_TIMEOUT)
        .http1_max_buf_size(MAX_READ_BUFFER_BYTES)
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
    // kube must not see the client certificate, which it might reject.
    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();
    let mut tls = anonymous.rustls_client_config()?;
    tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    Ok(tls)
}

/// Loads the kubeconfig's client certificate and key, if it has a certificate.
///
/// This does not use the loader of rustls, which rejects X.509 v1 certificates. `openssl x509 -req`
/// creates those, and the API server accepts them.
fn client_certificate(user: &AuthInfo) -> anyhow::Result<Option<CertifiedKey>> {
    let certificate_data = user.client_certificate_data.as_deref();
    let certificate = read_pem(certificate_data, user.client_certificate.as_deref())
        .context("cannot read the kubeconfig's client-certificate")?;
    let Some(certificate) = certificate else {
        return Ok(None);
    };

    let key_data = user
        .client_key_data
        .as_ref()
        .map(|data| data.expose_secret());
    let key = read_pem(key_data, user.client_key.as_deref())
        .context("cannot read the kubeconfig's client-key")?
        .unwrap_or_default();
    let key =
        PrivateKeyDer::from_pem_slice(&key).context("the kubeconfig has no client-key in PEM")?;
    let key = crypto_provider()
        .key_provider
        .load_private_key(key)
        .context("cannot use the kubeconfig's client-key")?;

    let chain = CertificateDer::pem_slice_iter(&certificate)
        .collect::<Result<Vec<_>, _>>()
        .context("the kubeconfig's client-certificate is not PEM")?;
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

/// Reads a kubeconfig value that is given either inline as base64, or as the path of a file.
fn read_pem(base64: Option<&str>, file: Option<&str>) -> anyhow::Result<Option<Vec<u8>>> {
    if let Some(base64) = base64
        && !base64.is_empty()
    {
        return Ok(Some(BASE64_STANDARD.decode(base64)?));
    }
    if let Some(file) = file
        && !file.is_empty()
    {
        return Ok(Some(std::fs::read(file).context(file.to_owned())?));
    }
    Ok(None)
}
