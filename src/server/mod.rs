//! `lintel serve`: starts the server, runs until a signal, and stops without dropping a request.
//!
//! `startup.rs` builds the server: it opens the port with `listen.rs`, connects to the cluster, and
//! gets the policies and settings from `sources.rs`. `reload.rs` watches those that are files, and
//! `telemetry.rs` sets up metrics and traces. This file then runs the server in one of three modes:
//!
//! - Without a cluster, it only answers admission requests.
//! - With `--webhook-url`, it is a single process outside the cluster, which always leads.
//! - Otherwise it is one replica behind the chart's Service, and takes part in leader election.

mod listen;
pub mod reload;
mod sources;
mod startup;
mod telemetry;

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context as _;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use self::listen::listen;
use crate::admission::server::{self, Readiness};
pub use crate::cli::serve::Arguments;
use crate::controllers::installation::InstallationController;
use crate::telemetry::{Metrics, start_logging};
use crate::{controllers, tls, webhook_config};

/// How long open requests get to finish. The API server never waits longer for a webhook.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// How long shutdown waits to remove the webhook configurations, as the API server may be down.
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(5);
const RELEASE_INTERVAL: Duration = Duration::from_secs(1);

/// Runs the server until SIGTERM or SIGINT.
pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    start_logging(&arguments.log).context("--log is not a level such as `info` or `debug`")?;
    let mut signalled = std::pin::pin!(shutdown_signal()?);
    let metrics = Arc::new(Metrics::new()?);
    let ready = Readiness::default();
    let identity = replica_identity();

    // The probes are answered during startup, which may take a while.
    let listener = listen(arguments.metrics_listen, "--metrics-listen")?;
    let metrics_address = listener.local_addr()?;
    let metrics_tls = match arguments.telemetry.metrics_tls_secret {
        Some(_) => Some(tls::metrics::provisional_config()?),
        None => None,
    };
    tokio::spawn(server::serve_metrics(
        listener,
        metrics_tls.clone(),
        metrics.clone(),
        ready.clone(),
    ));
    tokio::spawn(release_free_memory());
    let server = tokio::select! {
        server = startup::start(&arguments, &identity, &metrics, metrics_tls, &ready) => server?,
        () = &mut signalled => return Ok(()),
    };

    let mark_ready = || {
        ready.store(true, Ordering::Relaxed);
        tracing::info!(listen = %server.address, metrics = %metrics_address, "ready");
    };
    let stop = async {
        signalled.await;
        tracing::info!("stopping");
        ready.store(false, Ordering::Relaxed);
    };
    let workers = arguments.workers.get().into();
    let mut result = Ok(());
    match server.controller {
        None => {
            mark_ready();
            if arguments.uses_default_policies() {
                writeln!(
                    std::io::stdout(),
                    "{}",
                    demo_command(server.address, &arguments)
                )?;
            }
            stop.await;
        }
        Some(controller) if arguments.webhook_url.is_some() => {
            result = run_standalone(controller, workers, mark_ready, stop).await;
        }
        Some(controller) => {
            mark_ready();
            // The replica keeps answering, with current policies, until the Service has stopped
            // sending it requests.
            let delayed_stop = async {
                stop.await;
                tokio::time::sleep(Duration::from_secs(arguments.shutdown_delay)).await;
            };
            let owner = server.owner.as_ref();
            controllers::run_replica(controller, workers, &identity, owner, delayed_stop).await;
        }
    }

    server.handle.graceful_shutdown(Some(DRAIN_TIMEOUT));
    server.task.await??;
    server.webhook.wait_for_audits().await;
    if let Some(traces) = server.traces {
        traces.finish();
    }
    result
}

/// The allocator returns free memory to the system only while it is busy. An idle replica would
/// keep what its last scan took.
async fn release_free_memory() {
    loop {
        tokio::time::sleep(RELEASE_INTERVAL).await;
        mimalloc::collect(true);
    }
}

/// Installs the signal handlers now, and returns a future that completes at the first signal.
fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Runs the controllers without an election until `stop`, and then removes the webhook
/// configurations. The server is ready once those are registered.
async fn run_standalone(
    controller: InstallationController,
    workers: usize,
    mark_ready: impl FnOnce(),
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let cluster = controller.context.cluster.clone();
    let installation = controller.context.installation.clone();
    let mut registered = controller.registered.subscribe();
    controller.context.metrics.leader.set(1);

    let mark_ready_once_registered = async {
        if registered
            .wait_for(|is_registered| *is_registered)
            .await
            .is_ok()
        {
            mark_ready();
        }
    };
    let lead = async {
        tokio::join!(
            controllers::run_leader(controller, workers),
            mark_ready_once_registered
        )
    };
    tokio::select! {
        _ = lead => {}
        () = stop => {}
    }

    let advice = "cannot remove the webhook configurations; run `lintel recover`";
    let unregister = webhook_config::unregister(&installation, &cluster);
    let result = tokio::time::timeout(UNREGISTER_TIMEOUT, unregister)
        .await
        .context(advice)?;
    result.context(advice)
}

/// Returns the Pod's name with a random suffix, which tells this process from an earlier one in the
/// same Pod.
fn replica_identity() -> String {
    let host = std::env::var("HOSTNAME")
        .unwrap_or_default()
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let identity = format!("{host:.60}-{:08x}", fastrand::u32(..));
    identity.trim_start_matches('-').into()
}

/// Returns a `curl` command that shows the embedded policies denying a Pod.
fn demo_command(mut address: SocketAddr, arguments: &Arguments) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let container = json!({
        "name": "app",
        "image": "app:1",
        "securityContext": {"privileged": true},
    });
    let review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "1",
            "operation": "CREATE",
            "object": {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": "demo", "namespace": "default"},
                "spec": {"containers": [container]},
            },
        },
    });
    let ca_file = arguments.cert_dir().join("ca.crt");
    let shell_escaped_ca = ca_file.display().to_string().replace('\'', r"'\''");
    format!(
        "\nSee a privileged Pod denied:\n\n\
         curl -s --cacert '{shell_escaped_ca}' https://{address}/validate \
         -H 'Content-Type: application/json' -d '{review}'\n"
    )
}
