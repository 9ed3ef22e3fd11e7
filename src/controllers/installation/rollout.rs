//! Decides which policies the webhooks are written for: the newest that every live replica has
//! loaded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::policies::{Positions, Snapshot};

/// A live replica that lags for this long needs an operator. A silent connection to the API server
/// would have been replaced by then.
const STUCK_AFTER: Duration = Duration::from_secs(60);

/// The progress of all replicas towards the newest policies.
#[derive(Default)]
pub struct Rollout {
    /// The newest policies that every replica is known to have.
    completed: Option<Arc<Snapshot>>,
    pending: Option<Pending>,
}

/// The policies that some replica does not have yet. They remain the target when newer ones arrive.
/// Otherwise a policy that never stops changing would hold up all others.
struct Pending {
    target: Arc<Snapshot>,
    since: Instant,
}

impl Rollout {
    /// Returns the newest policies that every replica has, if there are any yet.
    ///
    /// `replicas` has the positions that each live replica reports, or `None` if it reports none.
    pub fn advance(
        &mut self,
        latest: &Arc<Snapshot>,
        replicas: &[Option<Positions>],
        now: Instant,
    ) -> Option<Arc<Snapshot>> {
        let all_have = |target: &Snapshot| {
            replicas.iter().all(|replica| {
                replica
                    .as_ref()
                    .is_some_and(|positions| has_loaded(positions, target, latest))
            })
        };

        if all_have(latest) {
            self.completed = Some(latest.clone());
            self.pending = None;
        } else {
            if let Some(reached) = self.pending.take_if(|pending| all_have(&pending.target)) {
                self.completed = Some(reached.target);
            }
            self.pending.get_or_insert_with(|| Pending {
                target: latest.clone(),
                since: now,
            });
        }
        self.completed.clone()
    }

    pub fn is_stuck(&self, now: Instant) -> bool {
        let pending = self.pending.as_ref();
        pending.is_some_and(|pending| now.saturating_duration_since(pending.since) >= STUCK_AFTER)
    }
}

/// Whether each of a replica's watches has reached its position in `target` or in `latest`. A
/// replica may run with other flags, so a watch that only one side has is ignored.
fn has_loaded(replica: &Positions, target: &Snapshot, latest: &Snapshot) -> bool {
    replica.iter().all(|(watch, position)| {
        let has_reached = |snapshot: &Snapshot| {
            snapshot
                .positions
                .get(watch)
                .is_none_or(|required| position.has_reached(required))
        };
        has_reached(target) || has_reached(latest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policies::Position;

    const WATCH: &str = "Policy/";

    fn positions(watch: &str, digest: &str, version: u64) -> Positions {
        [(
            watch.into(),
            Position {
                digest: digest.into(),
                version,
            },
        )]
        .into()
    }

    fn at(version: u64) -> Positions {
        positions(WATCH, &version.to_string(), version)
    }

    fn snapshot(version: u64) -> Arc<Snapshot> {
        Arc::new(Snapshot {
            positions: at(version),
            ..Snapshot::default()
        })
    }

    #[test]
    fn the_rollout_follows_the_slowest_replica_even_if_that_never_catches_up() {
        let mut rollout = Rollout::default();
        let mut advance = |latest: u64, replicas: &[Option<Positions>]| {
            let completed = rollout.advance(&snapshot(latest), replicas, Instant::now());
            completed.map(|snapshot| snapshot.positions[WATCH].version)
        };
        assert_eq!(advance(1, &[Some(at(1)), None]), None);
        assert_eq!(advance(1, &[Some(at(1))]), Some(1));
        assert_eq!(advance(3, &[Some(at(3)), Some(at(2))]), Some(1));
        assert_eq!(advance(5, &[Some(at(5)), Some(at(4))]), Some(3));
        assert_eq!(advance(7, &[Some(at(7)), Some(at(6))]), Some(5));
        assert_eq!(advance(7, &[Some(at(7))]), Some(7));
    }

    #[test]
    fn a_replica_counts_by_version_or_by_digest() {
        let cases = [
            (at(4), false),
            (at(5), true),
            (positions(WATCH, "5", 1), true),
            (positions(WATCH, "9", 1), true),
            (positions("Other/", "0", 0), true),
        ];
        for (replica, expected) in cases {
            assert_eq!(
                has_loaded(&replica, &snapshot(5), &snapshot(9)),
                expected,
                "{replica:?}"
            );
        }
    }

    #[test]
    fn a_rollout_is_stuck_after_a_minute_without_progress() {
        let start = Instant::now();
        let later = start + STUCK_AFTER;
        let mut rollout = Rollout::default();
        rollout.advance(&snapshot(2), &[Some(at(1))], start);
        assert!(!rollout.is_stuck(start));

        rollout.advance(&snapshot(3), &[Some(at(1))], later);
        assert!(rollout.is_stuck(later));

        rollout.advance(&snapshot(3), &[Some(at(2))], later);
        assert!(!rollout.is_stuck(later));
    }
}
