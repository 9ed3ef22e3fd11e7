//! Which policies each replica holds. Each says so on a Lease of its own, and the leader reads them all.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::background::Context;
use crate::cluster::election::micro_time;
use crate::cluster::follow::Followed;
use crate::cluster::installation::{Installation, blank};
use crate::cluster::{Cluster, Error};
use crate::object::{Fields, ObjectId, json};

const HOLDS: &str = "lintel.dev/policies";
const HEARTBEAT: Duration = Duration::from_secs(4);
/// A replica that has been silent this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(12);

pub fn lease(installation: &Installation, identity: &str) -> ObjectId {
    installation.lease(&format!("-replica-{identity}"))
}

/// Says which policies this replica holds, when they change and as a heartbeat. It never returns.
pub async fn announce(mut context: Context, identity: &str, owner: &Value) {
    loop {
        let digest = context.policies.borrow_and_update().digest.clone();
        let mut object = blank(&lease(&context.installation, identity), owner);
        json::overlay(
            &mut object,
            &json!({"metadata": {"annotations": {HOLDS: digest}}, "spec": {"holderIdentity": identity, "renewTime": micro_time()}}),
        );
        if let Err(error) = context.cluster.apply(&object).await {
            tracing::warn!(%error, "cannot say which policies this replica holds");
        }
        let is_news = |snapshot: &Arc<crate::cluster::policies::Snapshot>| snapshot.digest != digest;
        let _heartbeat = tokio::time::timeout(HEARTBEAT, context.policies.wait_for(is_news)).await.map(drop);
    }
}

pub struct Replicas {
    leases: Followed,
    prefix: String,
    /// By name: the version last seen, and when that was new.
    heard: HashMap<String, (String, Instant)>,
}

impl Replicas {
    pub async fn follow(cluster: &Arc<Cluster>, installation: &Installation) -> Self {
        let id = lease(installation, "");
        Self {
            leases: cluster.follow(ObjectId { name: String::new(), ..id.clone() }).await,
            prefix: id.name,
            heard: HashMap::new(),
        }
    }

    pub async fn changed(&mut self) {
        self.leases.changed().await;
    }

    /// Whether every live replica holds these policies. The Leases of the others are deleted.
    pub async fn all_hold(&mut self, digest: &str, cluster: &Cluster) -> Result<bool, Error> {
        let (mut before, mut all_hold) = (std::mem::take(&mut self.heard), true);
        for lease in self.leases.objects().iter().filter(|lease| lease.name().starts_with(&self.prefix)) {
            let version = lease.resource_version();
            let since = before
                .remove(lease.name())
                .filter(|(seen, _)| seen == version)
                .map_or_else(Instant::now, |(_, since)| since);
            self.heard.insert(lease.name().into(), (version.into(), since));
            if since.elapsed() > SILENCE {
                cluster.delete(&ObjectId::of(lease), json!({"resourceVersion": version})).await?;
            } else {
                all_hold &= lease.text(&["metadata", "annotations", HOLDS]) == digest;
            }
        }
        Ok(all_hold)
    }
}
