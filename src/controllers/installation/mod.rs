//! Keeps the installation itself up to date. The leader runs this in a loop of its own, outside the
//! worker pool.
//!
//! Each reconcile does these steps in order:
//!
//! 1. It renews the certificates.
//! 2. It picks the newest policies that every replica has loaded (`replicas.rs`, `rollout.rs`).
//! 3. It writes the webhook configurations for those policies.
//! 4. Only then does it mark them as ready (`policy_status.rs`).
//! 5. It reports the policies that are not in force (`unenforced.rs`).

mod policy_status;
pub mod replicas;
mod rollout;
mod unenforced;

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use lintel_object::ObjectId;
use serde_json::Value;
use tokio::sync::watch;

use self::replicas::Replicas;
use self::rollout::Rollout;
use self::unenforced::Unenforced;
use super::Context;
use super::mutation_annotations::MutationAnnotations;
use crate::config::settings::{Pause, Settings};
use crate::k8s;
use crate::k8s::watch::store::Store;
use crate::policies::Snapshot;
use crate::tls::secret;
use crate::webhook_config::{ConfigBuilder, Endpoint, LeftOut, Registrar};

/// The label of this controller in metrics.
const CONTROLLER_NAME: &str = "upkeep";
/// How often to reconcile and run discovery when nothing changes. A new CRD is covered within this
/// time.
const RESYNC_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How long `Ready` waits for a written configuration to come back through the watch.
const WRITE_VISIBLE_TIMEOUT: Duration = Duration::from_secs(2);

/// A failed step of a reconcile.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    ReadOwner(k8s::Error),
    #[error("the chart is gone, so no webhook is registered")]
    ChartRemoved,
    #[error(transparent)]
    RenewCertificates(k8s::Error),
    #[error(transparent)]
    DeleteExpiredLease(k8s::Error),
    #[error("a replica runs but does not take up the newest policies, so they wait; restart it")]
    RolloutStuck,
    #[error(transparent)]
    RecordAnnotations(k8s::Error),
    #[error(transparent)]
    Discovery(k8s::Error),
    #[error(transparent)]
    RegisterWebhooks(k8s::Error),
    #[error(transparent)]
    WritePolicyStatus(k8s::Error),
    #[error(transparent)]
    ListUnsupported(k8s::Error),
}

/// The controller for certificates, webhook configurations and the status of policies.
#[derive(Clone)]
pub struct InstallationController {
    pub context: Context,
    pub endpoint: Endpoint,
    pub ca_bundle: watch::Receiver<String>,
    /// Whether lintel issues its own certificates, and keeps them in its Secret.
    pub renews_certificates: bool,
    /// Whether policies come from the cluster, and not from files.
    pub has_stored_policies: bool,
    /// Becomes true when the webhooks have been registered for the first time.
    pub registered: Arc<watch::Sender<bool>>,
}

/// What is kept between reconciles, for one term as leader.
struct State {
    mutating_configs: Store,
    validating_configs: Store,
    replicas: Replicas,
    registrar: Registrar,
    rollout: Rollout,
    unenforced: Unenforced,
    /// When the policies of unsupported kinds were last listed.
    unsupported_listed_at: Option<Instant>,
    renewal: secret::Renewal,
    registered_bundle: Option<secret::RegisteredBundle>,
    last_discovery: Option<LastDiscovery>,
}

struct LastDiscovery {
    /// The digest of the policies for which discovery ran.
    policies_digest: String,
    time: Instant,
}

impl InstallationController {
    /// Reconciles whenever an input changes. It never returns.
    pub(super) async fn run(mut self, annotations: &MutationAnnotations) {
        let mut state = State::open(&self.context).await;
        let metrics = self.context.metrics.clone();
        loop {
            metrics
                .reconciles
                .with_label_values(&[CONTROLLER_NAME])
                .inc();
            let delay = match self.reconcile(&mut state, annotations).await {
                Ok(()) => RESYNC_INTERVAL,
                Err(error) => {
                    tracing::error!(%error, "cannot reconcile the installation; trying again");
                    metrics.requeues.with_label_values(&[CONTROLLER_NAME]).inc();
                    RETRY_DELAY
                }
            };
            tokio::select! {
                Ok(()) = self.context.policies.changed() => {}
                Ok(()) = self.context.settings.changed() => {}
                Ok(()) = self.ca_bundle.changed() => {}
                () = state.mutating_configs.changed() => {}
                () = state.validating_configs.changed() => {}
                () = state.replicas.changed() => {}
                () = tokio::time::sleep(delay) => {}
            }
        }
    }

    async fn reconcile(
        &self,
        state: &mut State,
        annotations: &MutationAnnotations,
    ) -> Result<(), Error> {
        let context = &self.context;
        let latest = context.policies.borrow().clone();
        let settings = context.settings.borrow().clone();
        let ca_bundle = self.ca_bundle.borrow().clone();
        let is_shadow = settings.features.is_shadow;
        let owner = self.read_owner().await?;

        // A failure to renew or to record must not hold up the webhooks, so it is returned later.
        let renewed = self.renew_certificates(owner.as_ref(), state).await;

        let replicas = state
            .replicas
            .live(&context.cluster)
            .await
            .map_err(Error::DeleteExpiredLease)?;
        let rolled_out = match state.rollout.advance(&latest, &replicas, Instant::now()) {
            Some(snapshot) => snapshot,
            // This pause removes the webhooks, which does not need to wait for any replica.
            None if settings.pause == Some(Pause::Off) => latest.clone(),
            None => return renewed.and(state.check_rollout()),
        };

        let recorded = if is_shadow {
            Ok(())
        } else {
            annotations.record(&latest.set).await
        };
        let left_out = self
            .register(&rolled_out, &settings, &ca_bundle, owner.as_ref(), state)
            .await?;
        state.unenforced.report_unserved_kinds(&rolled_out.set);
        state.unenforced.report_left_out(&left_out);
        self.registered.send_replace(true);
        state.set_registered_bundle(ca_bundle);
        recorded.map_err(Error::RecordAnnotations)?;

        if !is_shadow {
            let _elapsed =
                tokio::time::timeout(WRITE_VISIBLE_TIMEOUT, state.wait_for_own_writes()).await;
            policy_status::write_all(&latest, &rolled_out, &left_out, settings.pause, context)
                .await
                .map_err(Error::WritePolicyStatus)?;
        }
        if self.has_stored_policies {
            state.report_unsupported_if_due().await?;
        }
        renewed.and(state.check_rollout())
    }

    /// Returns the owner reference for the objects that lintel creates, or null outside a chart.
    async fn read_owner(&self) -> Result<Option<OwnerReference>, Error> {
        let Context {
            cluster,
            installation,
            ..
        } = &self.context;
        match self.endpoint {
            Endpoint::Url(_) => Ok(None),
            Endpoint::Service(_) => {
                let owner = installation
                    .owner_reference(cluster)
                    .await
                    .map_err(Error::ReadOwner)?;
                // A replica that outlives its chart must not create the webhooks again.
                owner.ok_or(Error::ChartRemoved).map(Some)
            }
        }
    }

    async fn renew_certificates(
        &self,
        owner: Option<&OwnerReference>,
        state: &mut State,
    ) -> Result<(), Error> {
        if !self.renews_certificates {
            return Ok(());
        }
        let Context {
            cluster,
            installation,
            ..
        } = &self.context;
        state
            .renewal
            .renew(
                cluster,
                installation,
                owner,
                state.registered_bundle.as_ref(),
            )
            .await
            .map_err(Error::RenewCertificates)
    }

    /// Writes the webhook configurations from the cached discovery, so that known kinds are covered
    /// at once. It then refreshes discovery unless that is recent, and writes again if it changed.
    async fn register(
        &self,
        snapshot: &Snapshot,
        settings: &Settings,
        ca_bundle: &str,
        owner: Option<&OwnerReference>,
        state: &mut State,
    ) -> Result<LeftOut, Error> {
        let Context {
            cluster,
            installation,
            ..
        } = &self.context;
        loop {
            let discovery = cluster.discovery();
            let builder = ConfigBuilder {
                installation,
                endpoint: &self.endpoint,
                set: &snapshot.set,
                stored: snapshot
                    .all_stored()
                    .map(|stored| (stored.policy.uid.as_str(), stored))
                    .collect(),
                settings,
                discovery: &discovery,
                ca_bundle,
                username: &cluster.username,
                owner,
                validates_policies: self.has_stored_policies,
            };
            let stored = state.stored_configs();
            let result = state.registrar.register(&builder, &stored, cluster).await;
            let result = result.map_err(Error::RegisterWebhooks);
            if state.is_discovery_recent_for(snapshot) {
                return result;
            }

            let refreshed = cluster
                .refresh_discovery()
                .await
                .map_err(Error::Discovery)?;
            state.last_discovery = Some(LastDiscovery {
                policies_digest: snapshot.digest.clone(),
                time: Instant::now(),
            });
            if refreshed == discovery {
                return result;
            }
        }
    }
}

impl State {
    async fn open(context: &Context) -> Self {
        let Context {
            cluster,
            installation,
            ..
        } = context;
        let watch_kind_of = |id: ObjectId| {
            cluster.reflect(ObjectId {
                name: String::new(),
                ..id
            })
        };
        Self {
            mutating_configs: watch_kind_of(installation.mutating_webhook_config("resource")).await,
            validating_configs: watch_kind_of(installation.validating_webhook_config("resource"))
                .await,
            replicas: Replicas::watch(cluster, installation).await,
            registrar: Registrar::default(),
            rollout: Rollout::default(),
            unenforced: Unenforced::new(context.clone()),
            unsupported_listed_at: None,
            renewal: secret::Renewal::default(),
            registered_bundle: None,
            last_discovery: None,
        }
    }

    fn stored_configs(&self) -> Vec<Arc<Value>> {
        let mut configurations = self.mutating_configs.objects();
        configurations.extend(self.validating_configs.objects());
        configurations
    }

    fn is_discovery_recent_for(&self, snapshot: &Snapshot) -> bool {
        self.last_discovery.as_ref().is_some_and(|last| {
            last.policies_digest == snapshot.digest && last.time.elapsed() < RESYNC_INTERVAL
        })
    }

    fn set_registered_bundle(&mut self, ca_bundle: String) {
        if self
            .registered_bundle
            .as_ref()
            .is_none_or(|registered| registered.ca_bundle != ca_bundle)
        {
            self.registered_bundle = Some(secret::RegisteredBundle {
                ca_bundle,
                since: Instant::now(),
            });
        }
    }

    /// Waits until the watches have delivered the configurations that were written.
    async fn wait_for_own_writes(&self) {
        // Waiting on clones leaves the changes unseen on the originals, so they still trigger the
        // next reconcile.
        let mut mutating = self.mutating_configs.clone();
        let mut validating = self.validating_configs.clone();
        while !self.registrar.are_writes_visible_in(&self.stored_configs()) {
            tokio::select! {
                () = mutating.changed() => {}
                () = validating.changed() => {}
            }
        }
    }

    async fn report_unsupported_if_due(&mut self) -> Result<(), Error> {
        if self
            .unsupported_listed_at
            .is_some_and(|time| time.elapsed() < RESYNC_INTERVAL)
        {
            return Ok(());
        }
        self.unsupported_listed_at = Some(Instant::now());
        self.unenforced
            .report_unsupported()
            .await
            .map_err(Error::ListUnsupported)
    }

    fn check_rollout(&self) -> Result<(), Error> {
        if self.rollout.is_stuck(Instant::now()) {
            return Err(Error::RolloutStuck);
        }
        Ok(())
    }
}
