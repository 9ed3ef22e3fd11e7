//! Telling repair from a fight: an object that has to be put back again and again has another
//! owner.

use std::collections::HashMap;
use std::time::Duration;

use lintel_object::ObjectId;
use tokio::time::Instant;

use crate::k8s::Locked;

/// This many repairs come at once. Each further one waits twice as long as the last.
const FREE_ROUNDS: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_secs(5);
const MAX_WAIT: Duration = Duration::from_secs(300);
/// An object that has needed no repair for this long after its wait starts afresh.
const RESET_AFTER: Duration = Duration::from_secs(120);

/// By object: its repairs so far, and when the next may come.
#[derive(Default)]
pub struct RepairBackoff(Locked<HashMap<ObjectId, (u32, Instant)>>);

impl RepairBackoff {
    /// Whether the object may be repaired now, which is then counted.
    pub fn allows(&self, id: &ObjectId) -> bool {
        let mut fights = self.0.lock();
        let now = Instant::now();
        if fights.len() == fights.capacity() {
            fights.retain(|_, (_, next)| now < *next + RESET_AFTER);
        }
        let (rounds, next) = fights
            .get(id)
            .copied()
            .filter(|(_, next)| now < *next + RESET_AFTER)
            .unwrap_or((0, now));
        if now >= next {
            let longer = |excess| {
                FIRST_WAIT
                    .saturating_mul(2_u32.saturating_pow(excess))
                    .min(MAX_WAIT)
            };
            let wait = (rounds + 1)
                .checked_sub(FREE_ROUNDS)
                .map_or(Duration::ZERO, longer);
            fights.insert(id.clone(), (rounds + 1, now + wait));
        }
        now >= next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn repairs_slow_down_until_there_is_peace() {
        let fights = RepairBackoff::default();
        let id = ObjectId::default();
        let at_once = || {
            std::iter::repeat(())
                .take_while(|()| fights.allows(&id))
                .count()
        };
        assert_eq!(at_once(), 5);
        for (wait, repairs) in [
            (FIRST_WAIT, 1),
            (FIRST_WAIT, 0),
            (FIRST_WAIT, 1),
            (MAX_WAIT, 5),
        ] {
            tokio::time::advance(wait).await;
            assert_eq!(at_once(), repairs);
        }
    }
}
