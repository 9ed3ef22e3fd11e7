//! What the leader keeps in order for the installation: certificates, then webhook configurations, and then, only
//! once those are right, the status that says a policy is in force.

pub mod certificates;
pub mod replicas;
mod status;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::watch;

use self::replicas::Replicas;
use super::Context;
use super::records::Records;
use crate::cluster::Error;
use crate::cluster::follow::Followed;
use crate::object::ObjectId;
use crate::policy::PolicySet;
use crate::webhook::registration::cel::Trials;
use crate::webhook::registration::{Endpoint, Registrar, Wanted};

const CONTROLLER: &str = "upkeep";
/// How soon a new CRD is covered.
const TICK: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Upkeep {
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
    configurations: [Followed; 2],
    replicas: Replicas,
    registrar: Registrar,
    trials: Trials,
    renewal: certificates::Renewal,
    /// The CA bundle that the webhook configurations hold, and since when.
    trusted: Option<(String, Instant)>,
    /// For which policies, and when, discovery last ran.
    discovered: Option<(String, Instant)>,
    /// Each policy and kind that has been told of as not served.
    unserved: BTreeSet<(String, String)>,
}

impl Upkeep {
    /// It never returns.
    pub(super) async fn run(mut self, records: &Records) {
        let (cluster, installation) = (self.context.cluster.clone(), &self.context.installation);
        let all = |is_mutating| {
            cluster.follow(ObjectId { name: String::new(), ..installation.webhooks("resource", is_mutating) })
        };
        let mut progress = Progress {
            configurations: [all(true).await, all(false).await],
            replicas: Replicas::follow(&cluster, installation).await,
            registrar: Registrar::default(),
            trials: Trials::default(),
            renewal: certificates::Renewal::default(),
            trusted: None,
            discovered: None,
            unserved: BTreeSet::new(),
        };
        loop {
            self.context.metrics.reconciles.with_label_values(&[CONTROLLER]).inc();
            let rest = self.round(&mut progress, records).await.unwrap_or_else(|error| {
                tracing::error!(%error, "cannot keep the installation in order; trying again");
                self.context.metrics.requeues.with_label_values(&[CONTROLLER]).inc();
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
        let (catalog, mut unserved) = (self.context.cluster.catalog(), BTreeSet::new());
        for policy in set.policies() {
            let kinds = policy.rules.iter().flat_map(|rule| rule.matches.kinds());
            let missing = kinds.filter(|kind| catalog.selected(kind).next().is_none());
            unserved.extend(missing.map(|kind| (policy.key.clone(), kind.to_string())));
        }
        for (policy, kind) in unserved.difference(told) {
            tracing::warn!(policy, kind, "the kind is not served, so its rules rest until its CRD is installed");
        }
        self.context.metrics.unserved_kinds.set(unserved.len() as i64);
        *told = unserved;
    }

    /// Gives how long to rest if nothing changes.
    async fn round(&self, progress: &mut Progress, records: &Records) -> Result<Duration, Error> {
        let Context { cluster, installation, .. } = &self.context;
        let (snapshot, settings, ca_bundle) = (
            self.context.policies.borrow().clone(),
            self.context.settings.borrow().clone(),
            self.ca_bundle.borrow().clone(),
        );
        let owner = match self.endpoint {
            Endpoint::Url(_) => Value::Null,
            // A replica that outlives its chart must not put the webhooks back.
            Endpoint::Service(_) => installation
                .owner(cluster)
                .await?
                .ok_or_else(|| Error::other("the chart is gone, so no webhook is registered"))?,
        };
        let renewed = match self.renews_certificates {
            true => progress.renewal.renew(cluster, installation, &owner, progress.trusted.as_ref()).await,
            false => Ok(()),
        };
        let noted = if settings.features.is_shadow { Ok(()) } else { records.note(&snapshot.set).await };
        let tried = progress.trials.update(&snapshot.set, cluster).await;
        // What is known to be served is covered at once. `Ready` waits for a fresh look at the rest.
        loop {
            let (catalog, stored) =
                (cluster.catalog(), progress.configurations.each_ref().map(Followed::objects).concat());
            let wanted = Wanted {
                installation,
                endpoint: &self.endpoint,
                set: &snapshot.set,
                settings: &settings,
                catalog: &catalog,
                ca_bundle: &ca_bundle,
                trials: &progress.trials,
                username: &cluster.username,
                owner: &owner,
                vets_policies: self.has_stored_policies,
            };
            let registered =
                progress.registrar.register(&wanted, &Vec::from_iter(stored.iter().map(Arc::as_ref)), cluster).await;
            if progress
                .discovered
                .as_ref()
                .is_some_and(|(digest, when)| *digest == snapshot.digest && when.elapsed() < TICK)
            {
                break registered?;
            }
            let has_changed = cluster.discover().await? != catalog;
            progress.discovered = Some((snapshot.digest.clone(), Instant::now()));
            if !has_changed {
                break registered?;
            }
        }
        self.note_unserved(&snapshot.set, &mut progress.unserved);
        self.registered.send_replace(true);
        if progress.trusted.as_ref().is_none_or(|(trusted, _)| *trusted != ca_bundle) {
            progress.trusted = Some((ca_bundle, Instant::now()));
        }
        noted.and(tried)?;
        if !settings.features.is_shadow && progress.replicas.all_hold(&snapshot.digest, cluster).await? {
            status::write(&snapshot.stored, settings.pause, &self.context).await?;
        }
        renewed.map(|()| TICK)
    }
}
