//! `lintel serve`: start in order, run until a signal, and stop without dropping a request.

mod listen;
pub mod reload;
mod sources;

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context as _;
use axum_server::Handle;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::listen::listen;
use crate::admission::server::Readiness;
use crate::admission::{ClusterServices, Webhook, server};
pub use crate::cli::serve::Arguments;
use crate::controllers::Context;
use crate::controllers::installation::InstallationController;
use crate::events::EventRecorder;
use crate::k8s::{Access, Cluster};
use crate::lookups::Resolver;
use crate::reports::Reporter;
use crate::telemetry::{self, Metrics};
use crate::tls::source::Tls;
use crate::update_requests::backlog::Backlog;
use crate::webhook_config::Endpoint;
use crate::{controllers, webhook_config};

/// The longest that the API server waits for a webhook.
const DRAIN: Duration = Duration::from_secs(30);
/// How long stopping waits for an API server that may be away.
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(5);

/// A server that is answering.
struct Running {
    address: SocketAddr,
    webhook: Arc<Webhook>,
    handle: Handle<SocketAddr>,
    serving: tokio::task::JoinHandle<std::io::Result<()>>,
    /// With a cluster: the leader's work, and the reference to the chart that owns what it makes.
    upkeep: Option<(InstallationController, Value)>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    telemetry::start_logging(&arguments.log)
        .context("--log is not a level such as `info` or `debug`")?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut signalled = std::pin::pin!(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    let metrics = Arc::new(Metrics::new()?);
    let ready = Readiness::default();
    let identity = identity();
    let probes = listen(arguments.metrics_listen, "--metrics-listen")?;
    let metrics_address = probes.local_addr()?;
    tokio::spawn(server::serve_metrics(
        probes,
        metrics.clone(),
        ready.clone(),
    ));
    let Running {
        address,
        webhook,
        handle,
        serving,
        upkeep,
    } = tokio::select! {
        running = start(&arguments, &identity, &metrics, &ready) => running?,
        () = &mut signalled => return Ok(()),
    };

    let announce = || {
        ready.store(true, Ordering::Relaxed);
        tracing::info!(listen = %address, metrics = %metrics_address, "ready");
    };
    let stop = async {
        signalled.await;
        tracing::info!("stopping");
        ready.store(false, Ordering::Relaxed);
    };
    let workers = arguments.workers.get().into();
    let mut outcome = Ok(());
    match upkeep {
        None => {
            announce();
            if arguments.uses_default_policies() {
                writeln!(std::io::stdout(), "{}", invitation(address, &arguments))?;
            }
            stop.await;
        }
        Some((upkeep, _)) if arguments.webhook_url.is_some() => {
            outcome = alone(upkeep, workers, announce, stop).await
        }
        Some((upkeep, owner)) => {
            announce();
            // It goes on answering, with current policies, until the Service has stopped sending it
            // requests.
            let delayed = async {
                stop.await;
                tokio::time::sleep(Duration::from_secs(arguments.shutdown_delay)).await;
            };
            controllers::run_replica(upkeep, workers, &identity, &owner, delayed).await;
        }
    }
    handle.graceful_shutdown(Some(DRAIN));
    serving.await??;
    webhook.finish().await;
    outcome
}

/// Nothing is answered until the policies, the settings and the certificate are all in hand.
async fn start(
    arguments: &Arguments,
    identity: &str,
    metrics: &Arc<Metrics>,
    ready: &Readiness,
) -> anyhow::Result<Running> {
    let installation = arguments.installation();
    let from_files = sources::policies_from_files(arguments, metrics)?;
    let reviews = listen(arguments.listen, "--listen")?;
    let address = reviews.local_addr()?;
    let cluster = match arguments.access() {
        Some(access) => Some(Arc::new(Cluster::join(access, metrics.clone()).await?)),
        None => None,
    };
    let owner = match &cluster {
        Some(cluster) if arguments.webhook_url.is_none() => installation.owner(cluster).await?.with_context(|| {
            format!(
                "the chart is not installed as release {}; install it, or run outside the cluster with --webhook-url",
                installation.release
            )
        })?,
        Some(cluster) => cluster
            .prepare(&installation.namespace)
            .await
            .map(|()| Value::Null)
            .context("cannot make lintel's namespace and the UpdateRequest CRD")?,
        None => Value::Null,
    };
    let settings = sources::settings(arguments, cluster.as_ref(), metrics).await;
    let has_stored_policies = from_files.is_none();
    let policies = match (from_files, &cluster) {
        (Some(policies), _) => policies,
        (None, cluster) => {
            sources::stored_policies(
                cluster.as_ref().context("there are no policies")?,
                &settings,
                metrics,
            )
            .await
        }
    };
    let tls = Tls::start(arguments, cluster.as_ref(), &owner, metrics).await?;

    let resolver = Resolver::new(
        cluster.clone(),
        arguments.outbound(),
        settings.clone(),
        metrics.clone(),
    );
    let resolver = Arc::new(resolver.with_memory_limit(arguments.memory_limit));
    let target = match arguments.target_kubeconfig.as_deref() {
        Some(file) => {
            let joined = Cluster::join(
                Access::Kubeconfig {
                    file: Some(file),
                    context: None,
                },
                metrics.clone(),
            )
            .await;
            Some(Arc::new(
                joined.context("cannot join the cluster of --target-kubeconfig")?,
            ))
        }
        None => None,
    };
    let joined = cluster.map(|cluster| {
        let events = Arc::new(EventRecorder::start(
            cluster.clone(),
            &installation.release,
            identity,
        ));
        (
            events,
            Reporter::start(
                cluster.clone(),
                policies.clone(),
                &settings.borrow().features.reports,
            ),
            cluster,
        )
    });
    let home = joined
        .clone()
        .map(|(events, reporter, cluster)| ClusterServices {
            backlog: Backlog::start(cluster.clone(), installation.namespace.clone()),
            cluster,
            events,
            reporter,
        });
    let webhook = Arc::new(Webhook::new(
        policies.clone(),
        settings.clone(),
        resolver.clone(),
        home,
        metrics.clone(),
    ));
    let handle = Handle::new();
    let serving = tokio::spawn(server::serve_reviews(
        reviews,
        tls.config,
        webhook.clone(),
        ready.clone(),
        handle.clone(),
    ));
    let upkeep = joined.map(|(events, reporter, cluster)| InstallationController {
        context: Context {
            target: target.unwrap_or_else(|| cluster.clone()),
            cluster,
            installation,
            resolver,
            policies,
            settings,
            metrics: metrics.clone(),
            events,
            reporter,
        },
        endpoint: arguments
            .webhook_url
            .as_ref()
            .map_or(Endpoint::Service(arguments.service_port), |url| {
                Endpoint::Url(url.to_string())
            }),
        ca_bundle: tls.ca_bundle,
        renews_certificates: tls.is_own_secret,
        has_stored_policies,
        registered: watch::Sender::new(false).into(),
    });
    Ok(Running {
        address,
        webhook,
        handle,
        serving,
        upkeep: upkeep.map(|upkeep| (upkeep, owner)),
    })
}

/// Outside the cluster there is one process. It always leads, and takes its webhooks with it when
/// it goes.
async fn alone(
    upkeep: InstallationController,
    workers: usize,
    announce: impl FnOnce(),
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let Context {
        cluster,
        installation,
        metrics,
        ..
    } = upkeep.context.clone();
    let mut registered = upkeep.registered.subscribe();
    metrics.leader.set(1);
    let announcing = async {
        if registered
            .wait_for(|is_registered| *is_registered)
            .await
            .is_ok()
        {
            announce();
        }
    };
    tokio::select! {
        _ = async { tokio::join!(controllers::run_leader(upkeep, workers), announcing) } => {}
        () = stop => {}
    }
    let removed = tokio::time::timeout(
        UNREGISTER_TIMEOUT,
        webhook_config::unregister(&installation, &cluster),
    )
    .await;
    removed
        .map_err(anyhow::Error::from)
        .and_then(|removed| Ok(removed?))
        .context("cannot remove the webhook configurations; run `lintel recover`")
}

/// The Pod's name, and something to tell this run from the last.
fn identity() -> String {
    let host = std::env::var("HOSTNAME")
        .unwrap_or_default()
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{host:.60}-{:08x}", fastrand::u32(..))
        .trim_start_matches('-')
        .into()
}

/// A command that shows the embedded policies at work.
fn invitation(mut address: SocketAddr, arguments: &Arguments) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
    }
    let review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {"uid": "1", "operation": "CREATE", "object": {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "demo", "namespace": "default"},
            "spec": {"containers": [{"name": "app", "image": "app:1", "securityContext": {"privileged": true}}]},
        }},
    });
    let ca = arguments
        .cert_dir()
        .join("ca.crt")
        .display()
        .to_string()
        .replace('\'', r"'\''");
    format!(
        "\nSee a privileged Pod denied:\n\ncurl -s --cacert '{ca}' https://{address}/validate -H 'Content-Type: application/json' -d '{review}'\n"
    )
}
