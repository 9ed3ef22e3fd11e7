//! Where the server's certificate comes from, and keeping it current.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use axum_server::tls_rustls::RustlsConfig;
use lintel_object::ObjectId;
use serde_json::Value;
use tokio::sync::watch;

use crate::k8s::Cluster;
use crate::server::{Arguments, reload};
use crate::telemetry::Metrics;
use crate::tls;
use crate::tls::Identity;
use crate::tls::secret::{Material, Renewal};

pub struct Tls {
    pub config: RustlsConfig,
    pub ca_bundle: watch::Receiver<String>,
    /// Whether the leader is to renew it.
    pub is_own_secret: bool,
}

impl Tls {
    /// Behind the chart's Service the replicas share a Secret, unless `--cert-dir` says otherwise.
    pub async fn start(
        arguments: &Arguments,
        cluster: Option<&Arc<Cluster>>,
        owner: &Value,
        metrics: &Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let config = Arc::new(OnceLock::new());
        let (bundle, ca_bundle) = watch::channel(String::new());
        let live = config.clone();
        let client_ca = arguments.client_ca.clone();
        let counted = metrics.clone();
        let serve = move |Identity { serving, ca_bundle }| {
            let client_ca = client_ca.as_ref().map(|file| {
                std::fs::read_to_string(file)
                    .with_context(|| format!("cannot read {}", file.display()))
            });
            let settings = serving.server_config(client_ca.transpose()?.as_deref())?;
            live.get_or_init(|| RustlsConfig::from_config(settings.clone()))
                .reload_from_config(settings);
            for (name, pem) in [("serving", &serving.certificate), ("ca", &ca_bundle)] {
                counted
                    .certificate_expiry
                    .with_label_values(&[name])
                    .set(tls::expiry(pem).map_or(0.0, |it| it.as_second() as f64));
            }
            bundle.send_replace(ca_bundle);
            Ok(())
        };
        let shared = cluster.filter(|_| {
            arguments.cert_secret.is_some()
                || arguments.webhook_url.is_none() && arguments.cert_dir.is_none()
        });
        match shared {
            Some(cluster) => from_secret(arguments, cluster, owner, metrics.clone(), serve).await?,
            None => from_files(arguments, metrics.clone(), serve)?,
        }
        let config = config.get().context("there is no certificate")?.clone();
        Ok(Self {
            config,
            ca_bundle,
            is_own_secret: shared.is_some() && arguments.cert_secret.is_none(),
        })
    }
}

fn from_files(
    arguments: &Arguments,
    metrics: Arc<Metrics>,
    serve: impl Fn(Identity) -> anyhow::Result<()> + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let folder = arguments.cert_dir().to_owned();
    let installation = arguments.installation();
    let service = arguments
        .access()
        .map(|_| format!("{}.{}.svc", installation.service(), installation.namespace));
    let called_as = arguments
        .webhook_url
        .as_ref()
        .and_then(|url| url.host())
        .map(|host| host.trim_matches(['[', ']']))
        .or(service.as_deref());
    let bound = Some(arguments.listen.ip())
        .filter(|address| !address.is_unspecified())
        .map(|address| address.to_string());
    let hosts: BTreeSet<_> = ["localhost", "127.0.0.1", "::1"]
        .into_iter()
        .chain(called_as)
        .chain(bound.as_deref())
        .collect();
    Identity::read_or_make(
        &folder,
        &hosts.into_iter().map(str::to_owned).collect::<Vec<_>>(),
        called_as,
    )?;
    let paths = tls::FILES
        .iter()
        .map(|file| folder.join(file))
        .chain(arguments.client_ca.clone())
        .collect();
    reload::follow("certificates", paths, metrics, move || {
        serve(Identity::read(&folder)?).with_context(|| folder.display().to_string())
    })
}

async fn from_secret(
    arguments: &Arguments,
    cluster: &Arc<Cluster>,
    owner: &Value,
    metrics: Arc<Metrics>,
    serve: impl Fn(Identity) -> anyhow::Result<()> + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let installation = arguments.installation();
    let own = installation.certificates();
    let id = ObjectId {
        name: arguments
            .cert_secret
            .clone()
            .unwrap_or_else(|| own.name.clone()),
        ..own
    };
    if arguments.cert_secret.is_none() {
        // Of replicas that start together, one makes it and the others find it there.
        let made = Renewal::default()
            .renew(cluster, &installation, owner, None)
            .await;
        made.or_else(|error| {
            if error.is_conflict() {
                Ok(())
            } else {
                Err(error)
            }
        })
        .with_context(|| format!("cannot make {id}"))?;
    }
    let mut secret = cluster.reflect(id.clone()).await;
    while let Err(error) = serve(Material::of(&secret.object()).identity) {
        tracing::warn!(
            error = format!("{error:#}"),
            "waiting for a certificate in {id}"
        );
        secret.changed().await;
    }
    tokio::spawn(async move {
        loop {
            secret.changed().await;
            reload::report(
                "certificates",
                serve(Material::of(&secret.object()).identity),
                &metrics,
            );
        }
    });
    Ok(())
}
