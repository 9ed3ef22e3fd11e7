//! Which policies each replica holds. Each says so on a Lease of its own, and the leader reads them
//! all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lintel_object::{Fields, ObjectId, Revision, json};
use serde_json::{Value, json};

use crate::config::installation::{Installation, new_managed_object};
use crate::controllers::Context;
use crate::k8s::leader::micro_time;
use crate::k8s::watch::store::Store;
use crate::k8s::{Cluster, Error};
use crate::policies::{Positions, Snapshot};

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
        let (digest, positions) = {
            let snapshot = context.policies.borrow_and_update();
            (
                snapshot.digest.clone(),
                json!(snapshot.positions).to_string(),
            )
        };
        let mut object = new_managed_object(&lease(&context.installation, identity), owner);
        json::overlay(
            &mut object,
            &json!({"metadata": {"annotations": {HOLDS: positions}}, "spec": {"holderIdentity": identity, "renewTime": micro_time()}}),
        );
        if let Err(error) = context.cluster.apply(&object).await {
            tracing::warn!(%error, "cannot say which policies this replica holds");
        }
        let is_news = |snapshot: &Arc<Snapshot>| snapshot.digest != digest;
        let _heartbeat = tokio::time::timeout(HEARTBEAT, context.policies.wait_for(is_news))
            .await
            .map(drop);
    }
}

pub struct Replicas {
    leases: Store,
    prefix: String,
    heard: BTreeMap<String, Heard>,
}

/// A replica's Lease, and when that version of it was new.
struct Heard {
    lease: Arc<Value>,
    since: Instant,
    is_silent: bool,
}

impl Heard {
    /// What it says of the policies that it holds, while it lives.
    fn claim(&self) -> Option<String> {
        (!self.is_silent).then(|| self.lease.text(&["metadata", "annotations", HOLDS]).into())
    }
}

impl Replicas {
    pub async fn follow(cluster: &Arc<Cluster>, installation: &Installation) -> Self {
        let id = lease(installation, "");
        Self {
            leases: cluster
                .reflect(ObjectId {
                    name: String::new(),
                    ..id.clone()
                })
                .await,
            prefix: id.name,
            heard: BTreeMap::new(),
        }
    }

    /// Waits until a replica comes, goes, falls silent or holds other policies. A heartbeat is no
    /// news.
    pub async fn changed(&mut self) {
        let claims =
            |heard: &BTreeMap<String, Heard>| heard.values().map(Heard::claim).collect::<Vec<_>>();
        let before = claims(&self.heard);
        while claims(&self.heard) == before {
            let _quiet = tokio::time::timeout(HEARTBEAT / 4, self.leases.changed()).await;
            self.listen();
        }
    }

    fn listen(&mut self) {
        let before = std::mem::take(&mut self.heard);
        for lease in self
            .leases
            .objects()
            .into_iter()
            .filter(|lease| lease.name().starts_with(&self.prefix))
        {
            let same = before
                .get(lease.name())
                .filter(|it| it.lease.resource_version() == lease.resource_version());
            let since = match same {
                Some(same) => same.since,
                None if before.is_empty() => renewed(&lease),
                None => Instant::now(),
            };
            self.heard.insert(
                lease.name().into(),
                Heard {
                    lease,
                    since,
                    is_silent: since.elapsed() > SILENCE,
                },
            );
        }
    }

    /// What each live replica holds, or `None` for one that does not say. The Leases of the others
    /// are deleted.
    pub async fn live(&mut self, cluster: &Cluster) -> Result<Vec<Option<Positions>>, Error> {
        self.listen();
        for Heard { lease, .. } in self.heard.values().filter(|it| it.is_silent) {
            match cluster
                .delete(&ObjectId::from_object(lease), &Revision::from_object(lease))
                .await
            {
                Err(error) if !error.is_conflict() => return Err(error),
                _ => {}
            }
        }
        let claims = self.heard.values().filter_map(Heard::claim);
        Ok(claims
            .map(|claim| serde_json::from_str(&claim).ok())
            .collect())
    }
}

/// When a Lease was renewed, by its holder's clock. A new leader goes by this once, so as not to
/// wait again for the one that died. If the clock is wrong, the next heartbeat sets that right.
fn renewed(lease: &Value) -> Instant {
    let written = lease
        .text(&["spec", "renewTime"])
        .parse::<jiff::Timestamp>()
        .ok();
    let age =
        written.and_then(|it| Duration::try_from(jiff::Timestamp::now().duration_since(it)).ok());
    Instant::now()
        .checked_sub(age.unwrap_or_default().min(SILENCE * 2))
        .unwrap_or_else(Instant::now)
}
