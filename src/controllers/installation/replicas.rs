//! Tracks which policies each replica has loaded. Every replica publishes that on a Lease of its
//! own, and the leader watches these Leases.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::{Value, json};

use crate::config::installation::Installation;
use crate::controllers::Context;
use crate::k8s::watch::store::Store;
use crate::k8s::{Cluster, Error, object_meta};
use crate::policies::Positions;

/// The annotation on a replica's Lease that has its [`Positions`] as JSON.
const POSITIONS_ANNOTATION: &str = "lintel.dev/policies";
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(4);
/// A replica whose Lease is unchanged for this long is considered dead.
const LEASE_DURATION: Duration = Duration::from_secs(12);

pub fn lease_id(installation: &Installation, identity: &str) -> ObjectId {
    installation.lease(&format!("-replica-{identity}"))
}

fn lease(
    id: &ObjectId,
    identity: &str,
    owner: Option<&OwnerReference>,
    positions: &Positions,
    now: Timestamp,
) -> Lease {
    let mut metadata = object_meta::managed_by_lintel(id, owner);
    let positions = json!(positions).to_string();
    metadata.annotations = Some([(POSITIONS_ANNOTATION.into(), positions)].into());
    Lease {
        metadata,
        spec: Some(LeaseSpec {
            holder_identity: Some(identity.into()),
            renew_time: Some(MicroTime(now)),
            ..LeaseSpec::default()
        }),
    }
}

/// Writes this replica's Lease whenever its policies change, and as a heartbeat. It never returns.
pub async fn publish_own_lease(
    mut context: Context,
    identity: &str,
    owner: Option<&OwnerReference>,
) {
    let id = lease_id(&context.installation, identity);
    loop {
        let (digest, lease) = {
            let snapshot = context.policies.borrow_and_update();
            let lease = lease(&id, identity, owner, &snapshot.positions, Timestamp::now());
            (snapshot.digest.clone(), json!(lease))
        };
        if let Err(error) = context.cluster.apply(&lease).await {
            tracing::warn!(%error, "cannot write this replica's Lease");
        }

        let policies_change = context
            .policies
            .wait_for(|snapshot| snapshot.digest != digest);
        let _is_heartbeat = tokio::time::timeout(HEARTBEAT_INTERVAL, policies_change)
            .await
            .is_err();
    }
}

/// The leader's view of all replicas.
pub struct Replicas {
    /// All Leases in lintel's namespace.
    leases: Store,
    lease_name_prefix: String,
    /// By the name of the Lease.
    observed: BTreeMap<String, ObservedLease>,
}

struct ObservedLease {
    lease: Arc<Value>,
    /// When this version of the Lease was first seen.
    since: Instant,
    is_expired: bool,
}

impl ObservedLease {
    /// Returns the positions annotation, or `None` if the replica is dead.
    fn positions_text(&self) -> Option<String> {
        let text = self
            .lease
            .text(&["metadata", "annotations", POSITIONS_ANNOTATION]);
        (!self.is_expired).then(|| text.into())
    }
}

impl Replicas {
    pub async fn watch(cluster: &Arc<Cluster>, installation: &Installation) -> Self {
        let mut scope = lease_id(installation, "");
        let lease_name_prefix = std::mem::take(&mut scope.name);
        Self {
            leases: cluster.reflect(scope).await,
            lease_name_prefix,
            observed: BTreeMap::new(),
        }
    }

    /// Waits until a replica starts, stops, expires or loads other policies. A mere heartbeat does
    /// not end the wait.
    pub async fn changed(&mut self) {
        let before = self.all_positions_texts();
        while self.all_positions_texts() == before {
            // A Lease expires without any event, so this also polls.
            let _elapsed =
                tokio::time::timeout(HEARTBEAT_INTERVAL / 4, self.leases.changed()).await;
            self.refresh();
        }
    }

    fn all_positions_texts(&self) -> Vec<Option<String>> {
        self.observed
            .values()
            .map(ObservedLease::positions_text)
            .collect()
    }

    fn refresh(&mut self) {
        let mut leases = self.leases.objects();
        leases.retain(|lease| lease.name().starts_with(&self.lease_name_prefix));
        self.observed = observe(leases, &self.observed, Instant::now(), Timestamp::now());
    }

    /// Deletes the expired Leases, and returns the positions of each live replica. An entry is
    /// `None` if the replica's annotation cannot be read.
    pub async fn live(&mut self, cluster: &Cluster) -> Result<Vec<Option<Positions>>, Error> {
        self.refresh();
        for expired in self
            .observed
            .values()
            .filter(|observed| observed.is_expired)
        {
            let id = ObjectId::from_object(&expired.lease);
            // A conflict means that the replica has just renewed its Lease.
            if let Err(error) = cluster
                .delete(&id, &Revision::from_object(&expired.lease))
                .await
                && !error.is_conflict()
            {
                return Err(error);
            }
        }
        let texts = self
            .observed
            .values()
            .filter_map(ObservedLease::positions_text);
        Ok(texts.map(|text| serde_json::from_str(&text).ok()).collect())
    }
}

/// Works out the age of each Lease by the leader's own clock.
///
/// Only the first observation uses `renewTime`, so that a new leader does not wait again for the
/// replica that died. If a holder's clock is wrong, its next heartbeat corrects the age.
fn observe(
    leases: Vec<Arc<Value>>,
    previous: &BTreeMap<String, ObservedLease>,
    now: Instant,
    wall_clock: Timestamp,
) -> BTreeMap<String, ObservedLease> {
    let mut observed = BTreeMap::new();
    for lease in leases {
        let since = match previous.get(lease.name()) {
            Some(known) if known.lease.resource_version() == lease.resource_version() => {
                known.since
            }
            None if previous.is_empty() => now
                .checked_sub(age_by_renew_time(&lease, wall_clock))
                .unwrap_or(now),
            _ => now,
        };
        let is_expired = now.saturating_duration_since(since) > LEASE_DURATION;
        observed.insert(
            lease.name().into(),
            ObservedLease {
                lease,
                since,
                is_expired,
            },
        );
    }
    observed
}

fn age_by_renew_time(lease: &Value, wall_clock: Timestamp) -> Duration {
    let Ok(renewed) = lease.text(&["spec", "renewTime"]).parse::<Timestamp>() else {
        return Duration::ZERO;
    };
    let age = Duration::try_from(wall_clock.duration_since(renewed)).unwrap_or_default();
    age.min(LEASE_DURATION * 2)
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml;

    use super::*;
    use crate::policies::Position;

    #[test]
    fn the_format_of_a_lease_is_stable() {
        let installation = Installation {
            release: "lintel".into(),
            namespace: "policy".into(),
        };
        let positions = [(
            "Policy/".into(),
            Position {
                digest: "d".into(),
                version: 7,
            },
        )]
        .into();
        let id = lease_id(&installation, "a");
        let actual = lease(&id, "a", None, &positions, Timestamp::UNIX_EPOCH);
        let expected = r#"
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  namespace: policy
  name: lintel-replica-a
  labels:
    app.kubernetes.io/managed-by: lintel
  annotations:
    lintel.dev/policies: '{"Policy/":{"digest":"d","version":7}}'
spec:
  holderIdentity: a
  renewTime: '1970-01-01T00:00:00.000000Z'
"#;
        assert_eq!(json!(actual), yaml::parse(expected).unwrap());
    }

    #[test]
    fn a_lease_expires_by_the_leaders_clock_after_the_first_observation() {
        let start = Instant::now();
        let mut observed = BTreeMap::new();
        // The holder's clock is stuck at the epoch.
        let mut is_expired = |version: &str, second: u32| {
            let lease = json!({
                "metadata": {"name": "a", "resourceVersion": version},
                "spec": {"renewTime": "1970-01-01T00:00:00Z"},
            });
            let now = start + Duration::from_secs(second.into());
            let wall_clock = Timestamp::from_second(second.into()).unwrap();
            observed = observe(vec![lease.into()], &observed, now, wall_clock);
            observed["a"].is_expired
        };
        assert!(is_expired("1", 100));
        assert!(!is_expired("2", 101));
        assert!(!is_expired("2", 113));
        assert!(is_expired("2", 114));
    }
}
