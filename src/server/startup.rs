//! Builds the server's parts in order, and starts answering admission requests.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context as _;
use axum_server::Handle;
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::listen::listen;
use super::{Arguments, sources, telemetry};
use crate::admission::server::{self, Readiness};
use crate::admission::{ClusterServices, Webhook};
use crate::config::installation::Installation;
use crate::config::settings::Settings;
use crate::controllers::Context;
use crate::controllers::installation::InstallationController;
use crate::events::EventRecorder;
use crate::k8s::{Cluster, ClusterAccess};
use crate::lookups::Resolver;
use crate::policies::Snapshot;
use crate::reports::Reporter;
use crate::telemetry::{Metrics, TraceExport};
use crate::tls::metrics::follow_secret;
use crate::tls::source::Tls;
use crate::update_requests::backlog::Backlog;
use crate::webhook_config::Endpoint;

/// A server that is answering admission requests.
pub(super) struct Server {
    pub address: SocketAddr,
    pub webhook: Arc<Webhook>,
    /// Shuts `task` down.
    pub handle: Handle<SocketAddr>,
    pub task: JoinHandle<std::io::Result<()>>,
    /// The work of the leader, which has not started yet. It is `None` without a cluster.
    pub controller: Option<InstallationController>,
    /// The owner reference for the objects that lintel creates. It is null without the chart.
    pub owner: Option<OwnerReference>,
    /// It is `None` unless tracing is on.
    pub traces: Option<TraceExport>,
}

/// Starts the server. No request is answered until the policies, the settings and the certificate
/// have all been loaded.
pub(super) async fn start(
    arguments: &Arguments,
    identity: &str,
    metrics: &Arc<Metrics>,
    metrics_tls: Option<RustlsConfig>,
    ready: &Readiness,
) -> anyhow::Result<Server> {
    let installation = arguments.installation();
    let outbound = arguments.calls.outbound();
    let image_settings = arguments.images.settings(
        &installation.namespace,
        outbound.destinations.clone(),
        arguments.memory_limit,
    )?;
    let file_policies = sources::policies_from_files(arguments, metrics)?;
    let listener = listen(arguments.listen, "--listen")?;
    let address = listener.local_addr()?;
    let (cluster, owner) = connect(arguments, &installation, metrics).await?;
    if let Some(cluster) = &cluster {
        telemetry::follow_metrics_config(arguments, cluster, metrics).await;
    }
    let traces = telemetry::start_tracing(arguments, cluster.as_deref(), metrics).await;

    let settings = sources::settings(arguments, cluster.as_ref(), metrics).await;
    let has_stored_policies = file_policies.is_none();
    let policies = match file_policies {
        Some(policies) => policies,
        None => {
            let cluster = cluster.as_ref().context("there are no policies")?;
            sources::stored_policies(cluster, &settings, metrics).await
        }
    };
    let tls = Tls::start(arguments, cluster.as_ref(), owner.as_ref(), metrics).await?;
    if let Some(config) = metrics_tls
        && let Some(name) = &arguments.telemetry.metrics_tls_secret
        && let Some(cluster) = cluster.clone()
    {
        let id = installation.secret(name);
        tokio::spawn(follow_secret(config, id, cluster, metrics.clone()));
    }

    let resolver = Resolver::new(cluster.clone(), outbound, settings.clone(), metrics.clone())
        .with_memory_limit(arguments.memory_limit)
        .with_image_settings(image_settings);
    let resolver = Arc::new(resolver);
    let target = connect_to_target(arguments, metrics).await?;
    let services = cluster
        .map(|cluster| start_services(cluster, &installation, identity, &policies, &settings));

    let controller = services.as_ref().map(|services| InstallationController {
        context: Context {
            cluster: services.cluster.clone(),
            target: target.unwrap_or_else(|| services.cluster.clone()),
            installation,
            resolver: resolver.clone(),
            policies: policies.clone(),
            settings: settings.clone(),
            metrics: metrics.clone(),
            events: services.events.clone(),
            reporter: services.reporter.clone(),
        },
        endpoint: endpoint(arguments),
        ca_bundle: tls.ca_bundle,
        renews_certificates: tls.is_own_secret,
        has_stored_policies,
        registered: watch::Sender::new(false).into(),
    });

    let webhook = Webhook::new(policies, settings, resolver, services, metrics.clone());
    let webhook = Arc::new(webhook.with_tracer(traces.as_ref().map(TraceExport::tracer)));
    let handle = Handle::new();
    let task = tokio::spawn(server::serve_reviews(
        listener,
        tls.config,
        webhook.clone(),
        ready.clone(),
        handle.clone(),
    ));
    Ok(Server {
        address,
        webhook,
        handle,
        task,
        controller,
        owner,
        traces,
    })
}

/// Connects to the cluster, if the flags name one. Also returns the value for [`Server::owner`].
async fn connect(
    arguments: &Arguments,
    installation: &Installation,
    metrics: &Arc<Metrics>,
) -> anyhow::Result<(Option<Arc<Cluster>>, Option<OwnerReference>)> {
    let Some(access) = arguments.access() else {
        return Ok((None, None));
    };
    let cluster = Arc::new(Cluster::connect_and_identify(access, metrics.clone()).await?);

    let owner = if arguments.webhook_url.is_some() {
        // Outside the cluster, there may be no chart that has created these.
        cluster
            .ensure_namespace_and_crd(&installation.namespace)
            .await
            .context("cannot make lintel's namespace and the UpdateRequest CRD")?;
        None
    } else {
        let Some(owner) = installation.owner_reference(&cluster).await? else {
            anyhow::bail!(
                "the chart is not installed as release {}; install it, \
                 or run outside the cluster with --webhook-url",
                installation.release
            );
        };
        Some(owner)
    };
    Ok((Some(cluster), owner))
}

/// Connects to the cluster of `--target-kubeconfig`, whose objects ConfigurationPolicies manage.
async fn connect_to_target(
    arguments: &Arguments,
    metrics: &Arc<Metrics>,
) -> anyhow::Result<Option<Arc<Cluster>>> {
    let Some(file) = &arguments.target_kubeconfig else {
        return Ok(None);
    };
    let access = ClusterAccess::Kubeconfig {
        file: Some(file),
        context: None,
    };
    let cluster = Cluster::connect_and_identify(access, metrics.clone())
        .await
        .context("cannot join the cluster of --target-kubeconfig")?;
    Ok(Some(Arc::new(cluster)))
}

/// Starts the background tasks that every replica runs, whether or not it leads.
fn start_services(
    cluster: Arc<Cluster>,
    installation: &Installation,
    identity: &str,
    policies: &watch::Receiver<Arc<Snapshot>>,
    settings: &watch::Receiver<Arc<Settings>>,
) -> ClusterServices {
    let events = EventRecorder::start(cluster.clone(), &installation.release, identity);
    let settings = settings.borrow().clone();
    ClusterServices {
        events: Arc::new(events),
        reporter: Reporter::start(
            cluster.clone(),
            policies.clone(),
            &settings.features.reports,
        ),
        backlog: Backlog::start(cluster.clone(), installation.namespace.clone()),
        cluster,
    }
}

/// Returns where the API server is to send admission requests.
fn endpoint(arguments: &Arguments) -> Endpoint {
    match &arguments.webhook_url {
        Some(url) => Endpoint::Url(url.to_string()),
        None => Endpoint::Service(arguments.service_port),
    }
}
