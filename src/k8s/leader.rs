//! Which replica reconciles: the holder of a Lease.
//!
//! Clocks are never compared. A Lease has run out when this replica has seen it unchanged for its
//! duration, and a holder that cannot renew steps down well before that.

use std::time::{Duration, Instant};

use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Cluster, Error};
use crate::config::installation::blank;

const DURATION: Duration = Duration::from_secs(12);
const RENEW_WITHIN: Duration = Duration::from_secs(8);
const PERIOD: Duration = Duration::from_secs(2);

pub struct Election<'a> {
    pub cluster: &'a Cluster,
    pub lease: ObjectId,
    pub identity: &'a str,
    pub owner: &'a Value,
}

/// Now, as a Kubernetes MicroTime.
pub fn micro_time() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

impl Election<'_> {
    /// Keeps `is_leader` up to date. It never returns.
    pub async fn run(&self, is_leader: &watch::Sender<bool>) {
        let mut seen = (String::new(), Instant::now());
        let mut renewed = None::<Instant>;
        loop {
            let began = Instant::now();
            match tokio::time::timeout(PERIOD, self.try_to_hold(&mut seen))
                .await
                .unwrap_or_else(|_| Err(Error::other("no answer in time")))
            {
                Ok(holds) => renewed = holds.then_some(began),
                Err(error) if error.is_conflict() => {}
                Err(error) => tracing::warn!(%error, "cannot read or renew the Lease"),
            }
            let leads = renewed.is_some_and(|renewed| renewed.elapsed() + PERIOD < RENEW_WITHIN);
            is_leader.send_if_modified(|current| std::mem::replace(current, leads) != leads);
            tokio::time::sleep(PERIOD).await;
        }
    }

    /// `seen` is the version last read, and when it was first seen.
    async fn try_to_hold(&self, seen: &mut (String, Instant)) -> Result<bool, Error> {
        let found = self.cluster.get(&self.lease).await?;
        let mut lease = found
            .clone()
            .unwrap_or_else(|| blank(&self.lease, self.owner));
        if lease.resource_version() != seen.0 {
            *seen = (lease.resource_version().into(), Instant::now());
        }
        let holder = lease.text(&["spec", "holderIdentity"]).to_owned();
        if !holder.is_empty() && holder != self.identity && seen.1.elapsed() < DURATION {
            return Ok(false);
        }
        let spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": micro_time()});
        lease.map_mut(&[]).insert("spec".into(), spec);
        if found.is_some() {
            self.cluster.replace(&self.lease, &lease).await
        } else {
            self.cluster.create(&lease).await
        }
        .map(|_| true)
    }

    /// Lets another replica take over at once.
    pub async fn resign(&self) -> Result<(), Error> {
        let held = self
            .cluster
            .get(&self.lease)
            .await?
            .filter(|lease| lease.text(&["spec", "holderIdentity"]) == self.identity);
        let Some(mut lease) = held else { return Ok(()) };
        lease.remove_at(&["spec"], "holderIdentity");
        self.cluster.replace(&self.lease, &lease).await.map(drop)
    }
}
