//! Leader election: the replica that holds a Lease runs the controllers.
//!
//! As in client-go, the clocks of different machines are never compared. A Lease has expired when
//! this replica has seen it unchanged for its whole duration. A leader that cannot renew steps down
//! well before that.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use lintel_object::{Fields, NULL, ObjectId};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::{Cluster, Error, object_meta};

/// How long a Lease must stay unchanged before another replica takes it over.
const LEASE_DURATION: Duration = Duration::from_secs(12);
/// How long after its last renewal a leader must have stepped down.
const RENEW_DEADLINE: Duration = Duration::from_secs(8);
/// The delay between two attempts to acquire or renew, and also the time limit of one attempt.
const RETRY_PERIOD: Duration = Duration::from_secs(2);

/// One replica's part in the election.
pub struct Election<'a> {
    pub cluster: &'a Cluster,
    pub lease: ObjectId,
    /// The `holderIdentity` of this replica.
    pub identity: &'a str,
    /// The owner reference for a new Lease, if any.
    pub owner: Option<&'a OwnerReference>,
}

/// The version of the Lease that was last read, and when that version was first read.
struct Observation {
    resource_version: String,
    since: Instant,
}

/// The result of one attempt to acquire or renew the Lease.
enum Attempt {
    Held,
    HeldByAnother,
}

/// Whether the replica `identity` may write itself into a Lease that `holder` has.
fn may_acquire(holder: &str, identity: &str, unchanged_for: Duration) -> bool {
    holder.is_empty() || holder == identity || unchanged_for >= LEASE_DURATION
}

/// Whether a leader may go on leading until its next attempt, which is one period away.
fn may_keep_leading(since_renewal: Duration) -> bool {
    since_renewal + RETRY_PERIOD < RENEW_DEADLINE
}

fn holder_identity(lease: &Value) -> &str {
    lease.text(&["spec", "holderIdentity"])
}

impl Election<'_> {
    /// Takes part in the election, and keeps `is_leader` up to date. It never returns.
    pub async fn run(&self, is_leader: &watch::Sender<bool>) {
        let mut observed = Observation {
            resource_version: String::new(),
            since: Instant::now(),
        };
        let mut renewed_at = None;
        loop {
            let began_at = Instant::now();
            let attempt = timeout(RETRY_PERIOD, self.try_acquire_or_renew(&mut observed)).await;
            match attempt.unwrap_or(Err(Error::LeaseTimeout)) {
                Ok(Attempt::Held) => renewed_at = Some(began_at),
                Ok(Attempt::HeldByAnother) => renewed_at = None,
                // Another writer was faster. The next attempt reads the result.
                Err(error) if error.is_conflict() => {}
                Err(error) => tracing::warn!(%error, "cannot read or renew the Lease"),
            }

            let leads = renewed_at.is_some_and(|renewed_at| may_keep_leading(renewed_at.elapsed()));
            is_leader.send_if_modified(|current| std::mem::replace(current, leads) != leads);
            sleep(RETRY_PERIOD).await;
        }
    }

    async fn try_acquire_or_renew(&self, observed: &mut Observation) -> Result<Attempt, Error> {
        let stored = self.cluster.get(&self.lease).await?;
        let lease = stored.as_ref().unwrap_or(&NULL);
        if lease.resource_version() != observed.resource_version {
            *observed = Observation {
                resource_version: lease.resource_version().into(),
                since: Instant::now(),
            };
        }
        if !may_acquire(
            holder_identity(lease),
            self.identity,
            observed.since.elapsed(),
        ) {
            return Ok(Attempt::HeldByAnother);
        }

        let spec = LeaseSpec {
            holder_identity: Some(self.identity.into()),
            lease_duration_seconds: Some(LEASE_DURATION.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        match stored {
            // The stored Lease stays JSON, so that it keeps every field outside `spec`.
            Some(mut lease) => {
                lease.map_mut(&[]).insert("spec".into(), json!(spec));
                self.cluster.replace(&self.lease, &lease).await?;
            }
            None => {
                let lease = Lease {
                    metadata: object_meta::managed_by_lintel(&self.lease, self.owner),
                    spec: Some(spec),
                };
                self.cluster.create(&json!(lease)).await?;
            }
        }
        Ok(Attempt::Held)
    }

    /// Releases the Lease if this replica holds it, so that another can take over at once.
    pub async fn release(&self) -> Result<(), Error> {
        if let Some(mut lease) = self.cluster.get(&self.lease).await?
            && holder_identity(&lease) == self.identity
        {
            lease.remove_at(&["spec"], "holderIdentity");
            self.cluster.replace(&self.lease, &lease).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::k8s::fake::FakeApiServer;

    #[test]
    fn a_lease_may_be_acquired_if_it_is_free_our_own_or_expired() {
        for (holder, unchanged_seconds, expected) in [
            ("", 0, true),
            ("me", 0, true),
            ("me", 60, true),
            ("other", 0, false),
            ("other", 11, false),
            ("other", 12, true),
        ] {
            let unchanged_for = Duration::from_secs(unchanged_seconds);
            assert_eq!(
                may_acquire(holder, "me", unchanged_for),
                expected,
                "held by {holder:?} for {unchanged_for:?}"
            );
        }
    }

    #[test]
    fn a_leader_steps_down_one_period_before_the_deadline() {
        for (millis, expected) in [(0, true), (5_999, true), (6_000, false), (12_000, false)] {
            let since_renewal = Duration::from_millis(millis);
            assert_eq!(
                may_keep_leading(since_renewal),
                expected,
                "{since_renewal:?}"
            );
        }
    }

    fn lease_id() -> ObjectId {
        ObjectId::new("coordination.k8s.io/v1", "Lease", "default", "lintel")
    }

    fn owner() -> OwnerReference {
        let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": "1"});
        serde_json::from_value(owner).unwrap()
    }

    fn lease_held_by(holder: &str) -> Value {
        json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"namespace": "default", "name": "lintel", "futureField": "kept"},
            "spec": {"holderIdentity": holder, "renewTime": "2001-01-01T00:00:00.000000Z"},
        })
    }

    fn lease_server() -> FakeApiServer {
        let server = FakeApiServer::new();
        server.serve_namespaced("coordination.k8s.io/v1", "Lease", "leases");
        server
    }

    fn election<'a>(cluster: &'a Cluster, owner: Option<&'a OwnerReference>) -> Election<'a> {
        Election {
            cluster,
            lease: lease_id(),
            identity: "me",
            owner,
        }
    }

    /// Runs the replica `me` in the background. Its attempts are at 0, 2, 4... seconds.
    fn start_replica(server: &FakeApiServer) -> watch::Receiver<bool> {
        let cluster = Arc::new(server.cluster());
        let (sender, is_leader) = watch::channel(false);
        tokio::spawn(async move { election(&cluster, Some(&owner())).run(&sender).await });
        is_leader
    }

    async fn sleep_seconds(seconds: u64) {
        sleep(Duration::from_secs(seconds)).await;
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_replica_creates_the_lease_and_keeps_renewing_it() {
        let server = lease_server();
        let mut is_leader = start_replica(&server);
        sleep_seconds(1).await;
        assert!(*is_leader.borrow_and_update());

        let mut created = server.take_requests()[1].body().clone();
        let renew_time = created.remove_at(&["spec"], "renewTime").unwrap();
        assert_eq!(
            renew_time.text(&[]).len(),
            "2030-01-01T00:00:00.000000Z".len()
        );
        assert_eq!(
            created,
            json!({
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {
                    "namespace": "default",
                    "name": "lintel",
                    "labels": {"app.kubernetes.io/managed-by": "lintel"},
                    "ownerReferences": [owner()],
                },
                "spec": {"holderIdentity": "me", "leaseDurationSeconds": 12},
            })
        );

        sleep_seconds(20).await;
        let requests = server.take_requests();
        let renewals = requests.iter().filter(|request| request.method() == "PUT");
        assert_eq!(renewals.count(), 10);
        assert!(!is_leader.has_changed().unwrap());
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_is_taken_over_only_after_it_has_been_unchanged_for_its_duration() {
        let server = lease_server();
        server.insert(lease_held_by("other"));
        let is_leader = start_replica(&server);

        // The holder renews at 11 seconds, and the replica sees that at 12. The `renewTime`, which
        // is long past, plays no part.
        sleep_seconds(11).await;
        server.insert(lease_held_by("other"));
        sleep_seconds(12).await;
        assert!(!*is_leader.borrow());

        sleep_seconds(2).await;
        assert!(*is_leader.borrow());
        let lease = server.object(&lease_id()).unwrap();
        assert_eq!(holder_identity(&lease), "me");
        assert_eq!(lease["metadata"]["futureField"], "kept");
    }

    #[tokio::test(start_paused = true)]
    async fn a_leader_steps_down_when_another_replica_holds_the_lease() {
        let server = lease_server();
        let is_leader = start_replica(&server);
        sleep_seconds(1).await;
        assert!(*is_leader.borrow());

        server.insert(lease_held_by("other"));
        sleep_seconds(2).await;
        assert!(!*is_leader.borrow());
    }

    #[tokio::test(start_paused = true)]
    async fn a_leader_that_cannot_renew_steps_down_before_the_lease_expires() {
        let server = lease_server();
        let is_leader = start_replica(&server);
        sleep_seconds(1).await;

        for _ in 0..3 {
            server.respond_once(503, "");
        }
        sleep_seconds(4).await;
        assert!(*is_leader.borrow(), "two failed attempts are tolerated");
        sleep_seconds(2).await;
        assert!(!*is_leader.borrow());
        sleep_seconds(2).await;
        assert!(*is_leader.borrow(), "the API server is back");
    }

    #[tokio::test]
    async fn a_replica_releases_only_its_own_lease() {
        let server = lease_server();
        let cluster = server.cluster();
        for (holder, expected) in [("other", "other"), ("me", "")] {
            server.insert(lease_held_by(holder));
            election(&cluster, None).release().await.unwrap();
            assert_eq!(
                holder_identity(&server.object(&lease_id()).unwrap()),
                expected
            );
        }
    }
}
