//! Loads the serving certificate from files or from a Secret, and reloads it when it changes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use tokio::sync::watch;

use super::secret::{Renewal, SecretData};
use super::{Identity, certificate, files};
use crate::k8s::Cluster;
use crate::k8s::watch::store::Store;
use crate::server::{Arguments, reload};
use crate::telemetry::Metrics;

/// What a reload of the certificate is called in metrics and logs.
const RELOAD_LABEL: &str = "certificates";

/// The TLS configuration of the webhook server, which a background task keeps up to date.
pub struct Tls {
    pub config: RustlsConfig,
    /// The `caBundle` for the webhook configurations, as PEM.
    pub ca_bundle: watch::Receiver<String>,
    /// Whether the certificate is in lintel's own Secret, which the leader must renew.
    pub is_own_secret: bool,
}

impl Tls {
    /// Loads the first certificate, and starts watching for changes.
    ///
    /// The certificate comes from the Secret that `--cert-secret` names. Without that flag,
    /// replicas behind the chart's Service share lintel's own Secret, unless `--cert-dir` is set.
    /// In every other case it comes from files.
    pub async fn start(
        arguments: &Arguments,
        cluster: Option<&Arc<Cluster>>,
        owner: Option<&OwnerReference>,
        metrics: &Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let (bundle_sender, ca_bundle) = watch::channel(String::new());
        let loader = Arc::new(Loader {
            config: OnceLock::new(),
            ca_bundle: bundle_sender,
            client_ca: arguments.client_ca.clone(),
            metrics: metrics.clone(),
        });

        let uses_secret = arguments.cert_secret.is_some()
            || (arguments.webhook_url.is_none() && arguments.cert_dir.is_none());
        let mut is_own_secret = false;
        match cluster {
            Some(cluster) if uses_secret => {
                is_own_secret = arguments.cert_secret.is_none();
                watch_secret(arguments, cluster, owner, loader.clone()).await?;
            }
            _ => watch_files(arguments, loader.clone())?,
        }

        let config = loader.config.get().context("there is no certificate")?;
        Ok(Self {
            config: config.clone(),
            ca_bundle,
            is_own_secret,
        })
    }
}

/// Passes each new certificate to the server, the webhook configurations and the metrics.
struct Loader {
    /// It is empty until the first certificate has been loaded.
    config: OnceLock<RustlsConfig>,
    ca_bundle: watch::Sender<String>,
    client_ca: Option<PathBuf>,
    metrics: Arc<Metrics>,
}

impl Loader {
    /// Starts serving `identity`. After an error, the previous certificate is still served.
    fn load(&self, identity: Identity) -> anyhow::Result<()> {
        let client_ca = match &self.client_ca {
            Some(file) => Some(files::read_text(file)?),
            None => None,
        };
        let server_config = identity.serving.server_config(client_ca.as_deref())?;
        self.config
            .get_or_init(|| RustlsConfig::from_config(server_config.clone()))
            .reload_from_config(server_config);

        self.export_expiry("serving", &identity.serving.certificate);
        self.export_expiry("ca", &identity.ca_bundle);
        self.ca_bundle.send_replace(identity.ca_bundle);
        Ok(())
    }

    fn load_secret(&self, secret: &Store) -> anyhow::Result<()> {
        self.load(SecretData::from_secret(&secret.object()).identity)
    }

    fn export_expiry(&self, label: &str, pem: &str) {
        let seconds = certificate::expiry(pem).map_or(0.0, |expiry| expiry.as_second() as f64);
        self.metrics
            .certificate_expiry
            .with_label_values(&[label])
            .set(seconds);
    }
}

fn watch_files(arguments: &Arguments, loader: Arc<Loader>) -> anyhow::Result<()> {
    let folder = arguments.cert_dir().to_owned();
    let webhook_host = webhook_host(arguments);
    let hosts = hosts_to_cover(arguments, webhook_host.clone());
    files::read_or_generate(&folder, &hosts, webhook_host.as_deref())?;

    let mut paths: Vec<_> = files::FILES.iter().map(|file| folder.join(file)).collect();
    paths.extend(arguments.client_ca.clone());
    reload::load_and_watch(RELOAD_LABEL, paths, loader.metrics.clone(), move || {
        let identity = files::read(&folder)?;
        loader
            .load(identity)
            .with_context(|| folder.display().to_string())
    })
}

/// Returns the host name by which the API server calls lintel, if there is an API server.
fn webhook_host(arguments: &Arguments) -> Option<String> {
    if let Some(url) = &arguments.webhook_url
        && let Some(host) = url.host()
    {
        return Some(host.trim_matches(['[', ']']).to_owned());
    }
    let has_cluster = arguments.access().is_some();
    has_cluster.then(|| arguments.installation().service_host())
}

/// Returns the hosts for a generated certificate, sorted and without duplicates.
fn hosts_to_cover(arguments: &Arguments, webhook_host: Option<String>) -> Vec<String> {
    let mut hosts = BTreeSet::from(["localhost".into(), "127.0.0.1".into(), "::1".into()]);
    hosts.extend(webhook_host);
    let listen_address = arguments.listen.ip();
    if !listen_address.is_unspecified() {
        hosts.insert(listen_address.to_string());
    }
    hosts.into_iter().collect()
}

/// Waits until the Secret holds a usable certificate, and then reloads it in the background.
async fn watch_secret(
    arguments: &Arguments,
    cluster: &Arc<Cluster>,
    owner: Option<&OwnerReference>,
    loader: Arc<Loader>,
) -> anyhow::Result<()> {
    let installation = arguments.installation();
    let mut id = installation.tls_secret();
    if let Some(name) = &arguments.cert_secret {
        id.name = name.clone();
    } else {
        match Renewal::default()
            .renew(cluster, &installation, owner, None)
            .await
        {
            // Another replica started at the same time, and wrote the Secret first.
            Err(error) if error.is_conflict() => {}
            result => result.with_context(|| format!("cannot make {id}"))?,
        }
    }

    let mut secret = cluster.reflect(id.clone()).await;
    while let Err(error) = loader.load_secret(&secret) {
        tracing::warn!(
            error = format!("{error:#}"),
            "waiting for a certificate in {id}"
        );
        secret.changed().await;
    }
    tokio::spawn(async move {
        loop {
            secret.changed().await;
            reload::record_result(RELOAD_LABEL, loader.load_secret(&secret), &loader.metrics);
        }
    });
    Ok(())
}
