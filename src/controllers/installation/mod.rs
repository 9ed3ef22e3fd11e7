//! What the leader keeps in order for the installation: certificates, then webhook configurations
//! for the policies that every replica holds, and then, only once those are right, the status that
//! says a policy is in force.

mod policy_status;
pub mod replicas;
mod rollout;
mod unenforced;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lintel_engine::model::PolicySet;
use lintel_object::ObjectId;
use serde_json::Value;
use tokio::sync::watch;

use self::replicas::Replicas;
use self::rollout::Rollout;
use self::unenforced::Unenforced;
use super::Context;
use super::mutation_annotations::MutationAnnotations;
use crate::config::settings::{Pause, Settings};
use crate::k8s::Error;
use crate::k8s::watch::store::Store;
use crate::policies::Snapshot;
use crate::tls::secret;
use crate::webhook_config::{Endpoint, LeftOut, Registrar, Wanted};

const CONTROLLER: &str = "upkeep";
/// How soon a new CRD is covered.
const TICK: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
/// A live replica that is behind for longer than a silent connection can explain needs a person.
const MAX_ROLLOUT: Duration = Duration::from_secs(60);
/// How long `Ready` waits for a written configuration to come back through the watch.
const MAX_ECHO: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct InstallationController {
    pub context: Context,
    pub endpoint: Endpoint,
    pub ca_bundle: watch::Receiver<String>,
    /// Whether the certificates are lintel's own, in its Secret.
    pub renews_certificates: bool,
    /// Whether policies come from the cluster.
    pub has_stored_policies: bool,
    /// Turns true once the webhooks have first been registered.
    pub registered: Arc<watch::Sender<bool>>,
}

struct Progress {
    configurations: [Store; 2],
    replicas: Replicas,
    registrar: Registrar,
    rollout: Rollout,
    unenforced: Unenforced,
    /// When the kinds that lintel does not run were last listed.
    surveyed: Option<Instant>,
    renewal: secret::Renewal,
    /// The CA bundle that the webhook configurations hold, and since when.
    trusted: Option<(String, Instant)>,
    /// For which policies, and when, discovery last ran.
    discovered: Option<(String, Instant)>,
    /// Each policy and kind that has been told of as not served.
    unserved: BTreeSet<(String, String)>,
}

impl InstallationController {
    /// It never returns.
    pub(super) async fn run(mut self, records: &MutationAnnotations) {
        let cluster = self.context.cluster.clone();
        let installation = &self.context.installation;
        let all = |is_mutating| {
            cluster.reflect(ObjectId {
                name: String::new(),
                ..installation.webhooks("resource", is_mutating)
            })
        };
        let mut progress = Progress {
            configurations: [all(true).await, all(false).await],
            replicas: Replicas::follow(&cluster, installation).await,
            registrar: Registrar::default(),
            rollout: Rollout::default(),
            unenforced: Unenforced::new(self.context.clone()),
            surveyed: None,
            renewal: secret::Renewal::default(),
            trusted: None,
            discovered: None,
            unserved: BTreeSet::new(),
        };
        loop {
            self.context
                .metrics
                .reconciles
                .with_label_values(&[CONTROLLER])
                .inc();
            let rest = self
                .round(&mut progress, records)
                .await
                .unwrap_or_else(|error| {
                    tracing::error!(%error, "cannot keep the installation in order; trying again");
                    self.context
                        .metrics
                        .requeues
                        .with_label_values(&[CONTROLLER])
                        .inc();
                    RETRY
                });
            let [mutating, validating] = &mut progress.configurations;
            tokio::select! {
                Ok(()) = self.context.policies.changed() => {}
                Ok(()) = self.context.settings.changed() => {}
                Ok(()) = self.ca_bundle.changed() => {}
                () = mutating.changed() => {}
                () = validating.changed() => {}
                () = progress.replicas.changed() => {}
                () = tokio::time::sleep(rest) => {}
            }
        }
    }

    /// A rule whose CRD has gone judges nothing, and must not do so in silence.
    fn note_unserved(&self, set: &PolicySet, told: &mut BTreeSet<(String, String)>) {
        let discovery = self.context.cluster.discovery();
        let mut unserved = BTreeSet::new();
        for policy in set.policies() {
            let kinds = policy.rules.iter().flat_map(|rule| rule.matches.kinds());
            let missing = kinds.filter(|kind| discovery.resources_named_by(kind).next().is_none());
            unserved.extend(missing.map(|kind| (policy.key.clone(), kind.to_string())));
        }
        for (policy, kind) in unserved.difference(told) {
            tracing::warn!(
                policy,
                kind,
                "the kind is not served, so its rules rest until its CRD is installed"
            );
        }
        self.context
            .metrics
            .unserved_kinds
            .set(unserved.len() as i64);
        *told = unserved;
    }

    /// Gives how long to rest if nothing changes.
    async fn round(
        &self,
        progress: &mut Progress,
        records: &MutationAnnotations,
    ) -> Result<Duration, Error> {
        let Context {
            cluster,
            installation,
            ..
        } = &self.context;
        let snapshot = self.context.policies.borrow().clone();
        let settings = self.context.settings.borrow().clone();
        let ca_bundle = self.ca_bundle.borrow().clone();
        let owner = match self.endpoint {
            Endpoint::Url(_) => Value::Null,
            // A replica that outlives its chart must not put the webhooks back.
            Endpoint::Service(_) => installation
                .owner_reference(cluster)
                .await?
                .ok_or_else(|| Error::other("the chart is gone, so no webhook is registered"))?,
        };
        let renewed = if self.renews_certificates {
            progress
                .renewal
                .renew(cluster, installation, &owner, progress.trusted.as_ref())
                .await
        } else {
            Ok(())
        };
        let rolled_out = progress
            .rollout
            .advance(&snapshot, &progress.replicas.live(cluster).await?);
        // Removing the webhooks waits for nobody.
        let Some(held) =
            rolled_out.or_else(|| (settings.pause == Some(Pause::Off)).then(|| snapshot.clone()))
        else {
            return renewed.and(progress.check_rollout()).map(|()| TICK);
        };
        let noted = if settings.features.is_shadow {
            Ok(())
        } else {
            records.note(&snapshot.set).await
        };
        let left_out = self
            .register(&held, &settings, &ca_bundle, &owner, progress)
            .await?;
        self.note_unserved(&held.set, &mut progress.unserved);
        progress.unenforced.note_left_out(&left_out);
        self.registered.send_replace(true);
        if progress
            .trusted
            .as_ref()
            .is_none_or(|(trusted, _)| *trusted != ca_bundle)
        {
            progress.trusted = Some((ca_bundle, Instant::now()));
        }
        noted?;
        if !settings.features.is_shadow {
            let _behind = tokio::time::timeout(MAX_ECHO, progress.echo()).await;
            policy_status::write(&snapshot, &held, &left_out, settings.pause, &self.context)
                .await?;
        }
        if self.has_stored_policies && progress.surveyed.is_none_or(|when| when.elapsed() >= TICK) {
            progress.surveyed = Some(Instant::now());
            progress.unenforced.look_for_unsupported().await?;
        }
        renewed.and(progress.check_rollout()).map(|()| TICK)
    }

    /// What is known to be served is covered at once. It returns only after a fresh look at the
    /// rest.
    async fn register(
        &self,
        snapshot: &Snapshot,
        settings: &Settings,
        ca_bundle: &str,
        owner: &Value,
        progress: &mut Progress,
    ) -> Result<LeftOut, Error> {
        let Context {
            cluster,
            installation,
            ..
        } = &self.context;
        loop {
            let discovery = cluster.discovery();
            let wanted = Wanted {
                installation,
                endpoint: &self.endpoint,
                set: &snapshot.set,
                stored: snapshot
                    .all_stored()
                    .map(|it| (it.policy.uid.as_str(), it))
                    .collect(),
                settings,
                discovery: &discovery,
                ca_bundle,
                username: &cluster.username,
                owner,
                vets_policies: self.has_stored_policies,
            };
            let stored = progress.stored();
            let registered = progress.registrar.register(&wanted, &stored, cluster).await;
            let is_fresh = |(digest, when): &(String, Instant)| {
                *digest == snapshot.digest && when.elapsed() < TICK
            };
            if progress.discovered.as_ref().is_some_and(is_fresh) {
                return registered;
            }
            let has_changed = cluster.refresh_discovery().await? != discovery;
            progress.discovered = Some((snapshot.digest.clone(), Instant::now()));
            if !has_changed {
                return registered;
            }
        }
    }
}

impl Progress {
    fn stored(&self) -> Vec<Arc<Value>> {
        self.configurations.each_ref().map(Store::objects).concat()
    }

    /// Waits until the watches show what was written.
    async fn echo(&self) {
        // Clones, so that the changes remain news for the next round.
        let [mut mutating, mut validating] = self.configurations.clone();
        while !self.registrar.is_seen_in(&self.stored()) {
            tokio::select! {
                () = mutating.changed() => {}
                () = validating.changed() => {}
            }
        }
    }

    fn check_rollout(&self) -> Result<(), Error> {
        if self.rollout.waited() < MAX_ROLLOUT {
            return Ok(());
        }
        Err(Error::other(
            "a replica runs but does not take up the newest policies, so they wait; restart it",
        ))
    }
}
