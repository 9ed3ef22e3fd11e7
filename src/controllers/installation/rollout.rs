//! Which policies the webhooks may be written for: the newest that every live replica holds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::policies::{Positions, Snapshot};

#[derive(Default)]
pub struct Rollout {
    held: Option<Arc<Snapshot>>,
    /// The policies that are waited for, and since when. They stay the aim while newer ones come,
    /// or policies that never stop changing would hold up all others.
    awaited: Option<(Arc<Snapshot>, Instant)>,
}

impl Rollout {
    /// `replicas` has what each live replica says that it holds, or `None` if it does not say.
    pub fn advance(
        &mut self,
        current: &Arc<Snapshot>,
        replicas: &[Option<Positions>],
    ) -> Option<Arc<Snapshot>> {
        let all_hold = |aim: &Snapshot| {
            replicas.iter().all(|replica| {
                replica
                    .as_ref()
                    .is_some_and(|held| holds(held, aim, current))
            })
        };
        if all_hold(current) {
            self.held = Some(current.clone());
            self.awaited = None;
            return self.held.clone();
        }
        if let Some((reached, _)) = self.awaited.take_if(|(awaited, _)| all_hold(awaited)) {
            self.held = Some(reached);
        }
        self.awaited
            .get_or_insert_with(|| (current.clone(), Instant::now()));
        self.held.clone()
    }

    pub fn waited(&self) -> Duration {
        self.awaited
            .as_ref()
            .map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }
}

/// A replica that runs with other flags may not have every watch.
fn holds(held: &Positions, aim: &Snapshot, current: &Snapshot) -> bool {
    held.iter().all(|(watch, position)| {
        [aim, current].iter().any(|it| {
            it.positions
                .get(watch)
                .is_none_or(|wanted| position.has_reached(wanted))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policies::Position;

    fn at(version: u64) -> Positions {
        [(
            "Policy/".into(),
            Position {
                digest: version.to_string(),
                version,
            },
        )]
        .into()
    }

    #[test]
    fn it_follows_the_slowest_replica_even_if_that_never_catches_up() {
        let mut rollout = Rollout::default();
        let mut advance = |current: u64, replicas: &[Option<Positions>]| {
            let current = Arc::new(Snapshot {
                positions: at(current),
                ..Snapshot::default()
            });
            rollout
                .advance(&current, replicas)
                .map(|held| held.positions["Policy/"].version)
        };
        assert_eq!(advance(1, &[Some(at(1)), None]), None);
        assert_eq!(advance(1, &[Some(at(1))]), Some(1));
        assert_eq!(advance(3, &[Some(at(3)), Some(at(2))]), Some(1));
        assert_eq!(advance(5, &[Some(at(5)), Some(at(4))]), Some(3));
        assert_eq!(advance(7, &[Some(at(7)), Some(at(6))]), Some(5));
        assert_eq!(advance(7, &[Some(at(7))]), Some(7));
    }
}
