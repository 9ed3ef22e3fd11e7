//! `lintel serve`.

mod arguments;
mod files;

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context as _;
use axum_server::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};

pub use self::arguments::Arguments;
use self::files::{PolicyFiles, TlsFiles};
use crate::background;
use crate::cluster::Cluster;
use crate::cluster::lookups::Resolver;
use crate::policy::PolicySet;
use crate::telemetry::{self, Metrics};
use crate::webhook::Webhook;
use crate::webhook::registration::Registration;
use crate::webhook::server::{self, Readiness};

/// The longest that the API server waits for a webhook.
const DRAIN: Duration = Duration::from_secs(30);
/// How soon a new CRD is covered, and an edit to the webhook configurations undone.
const REREGISTER: Duration = Duration::from_secs(10);

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    telemetry::start_logging(&arguments.log).context("--log is not a level such as `info` or `debug`")?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (metrics, ready) = (Arc::new(Metrics::new()?), Readiness::default());
    let policy_files = PolicyFiles::load(&arguments, metrics.clone())?;
    let (reviews, probes) =
        (listen(arguments.listen, "--listen")?, listen(arguments.metrics_listen, "--metrics-listen")?);
    let (address, metrics_address) = (reviews.local_addr()?, probes.local_addr()?);
    let tls_files = TlsFiles::load(&arguments, metrics.clone())?;
    let cluster = match arguments.access() {
        Some(access) => Some(Arc::new(Cluster::join(access, metrics.clone()).await?)),
        None => None,
    };
    let registration = arguments.registration();
    if let Some((cluster, _)) = cluster.as_ref().zip(registration.as_ref()) {
        cluster
            .prepare(&arguments.namespace)
            .await
            .context("cannot make lintel's namespace and the UpdateRequest CRD")?;
    }

    let (policies, ca_bundle) = (policy_files.subscribe(), tls_files.subscribe());
    let resolver = Arc::new(Resolver::new(cluster.clone(), arguments.outbound(), metrics.clone()));
    let home = cluster.clone().map(|cluster| (cluster, arguments.namespace.clone()));
    let webhook = Arc::new(Webhook::new(policies.clone(), resolver.clone(), home.clone(), metrics.clone()));
    let handle = Handle::new();
    let serving = tokio::spawn(server::serve_reviews(
        reviews,
        tls_files.config(),
        webhook.clone(),
        ready.clone(),
        handle.clone(),
    ));
    tokio::spawn(server::serve_metrics(probes, metrics.clone(), ready.clone()));
    tokio::spawn(policy_files.follow());
    tokio::spawn(tls_files.follow());
    let (stop_workers, stopped) = oneshot::channel::<()>();
    let workers = home.map(|(cluster, namespace)| {
        let context = background::Context { cluster, resolver, policies: policies.clone(), metrics, namespace };
        tokio::spawn(background::run(context, arguments.workers.get().into(), async {
            stopped.await.unwrap_or_default()
        }))
    });

    let registered = cluster.as_deref().zip(registration.as_ref());
    let running = async {
        if let Some((cluster, registration)) = registered {
            register(cluster, registration, &policies, &ca_bundle).await.context("cannot register the webhooks")?;
        }
        ready.store(true, Ordering::Relaxed);
        tracing::info!(listen = %address, metrics = %metrics_address, cluster = cluster.is_some(), "ready");
        if arguments.uses_default_policies() {
            writeln!(std::io::stdout(), "{}", invitation(address, &arguments))?;
        }
        match registered {
            Some((cluster, registration)) => {
                stay_registered(cluster, registration, policies.clone(), ca_bundle.clone()).await
            }
            None => std::future::pending().await,
        }
    };
    let outcome: anyhow::Result<()> = tokio::select! {
        outcome = running => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };

    tracing::info!("stopping");
    ready.store(false, Ordering::Relaxed);
    // First, so that the API server stops calling before there is nobody to answer.
    let unregistered = match registered {
        Some((cluster, registration)) => registration.unregister(cluster).await,
        None => Ok(()),
    };
    handle.graceful_shutdown(Some(DRAIN));
    serving.await??;
    webhook.finish().await;
    drop(stop_workers);
    if let Some(workers) = workers {
        workers.await?;
    }
    outcome.and(
        unregistered.context(
            "cannot remove the webhook configurations; delete those labelled app.kubernetes.io/managed-by=lintel",
        ),
    )
}

fn listen(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address}; choose another {flag}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

type Policies = watch::Receiver<Arc<PolicySet>>;

async fn register(
    cluster: &Cluster,
    registration: &Registration,
    policies: &Policies,
    ca_bundle: &watch::Receiver<String>,
) -> anyhow::Result<()> {
    let (set, ca_bundle) = (policies.borrow().clone(), ca_bundle.borrow().clone());
    Ok(registration.register(cluster, &set, &ca_bundle).await?)
}

async fn stay_registered(
    cluster: &Cluster,
    registration: &Registration,
    mut policies: Policies,
    mut ca_bundle: watch::Receiver<String>,
) -> anyhow::Result<()> {
    loop {
        tokio::select! {
            Ok(()) = policies.changed() => {}
            Ok(()) = ca_bundle.changed() => {}
            () = tokio::time::sleep(REREGISTER) => {}
        }
        if let Err(error) = register(cluster, registration, &policies, &ca_bundle).await {
            tracing::error!(%error, "cannot update the webhook configurations; trying again");
        }
    }
}

/// A command that shows the embedded policies at work.
fn invitation(mut address: SocketAddr, arguments: &Arguments) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
    }
    let review = serde_json::json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {"uid": "1", "operation": "CREATE", "object": {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "demo", "namespace": "default"},
            "spec": {"containers": [{"name": "app", "image": "app:1", "securityContext": {"privileged": true}}]},
        }},
    });
    let ca = arguments.cert_dir.join("ca.crt").display().to_string().replace('\'', r"'\''");
    format!(
        "\nSee a privileged Pod denied:\n\ncurl -s --cacert '{ca}' https://{address}/validate -H 'Content-Type: application/json' -d '{review}'\n"
    )
}
