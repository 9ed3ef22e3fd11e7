//! Slows down repairs of an object that keeps being changed back, which usually means that another
//! controller also manages it.

use std::collections::HashMap;
use std::time::Duration;

use lintel_object::ObjectId;
use tokio::time::Instant;

use crate::k8s::Locked;

/// This many repairs are allowed without delay. After that, the delay doubles with each repair.
const IMMEDIATE_REPAIRS: u32 = 5;
const INITIAL_DELAY: Duration = Duration::from_secs(5);
const MAX_DELAY: Duration = Duration::from_secs(300);
/// An object's count is reset if it needs no repair for this long after its delay has passed.
const RESET_AFTER: Duration = Duration::from_secs(120);

/// An exponential backoff for each repaired object.
#[derive(Default)]
pub struct RepairBackoff(Locked<HashMap<ObjectId, History>>);

#[derive(Clone, Copy)]
struct History {
    repairs: u32,
    next_allowed: Instant,
}

impl History {
    fn is_recent(self, now: Instant) -> bool {
        now < self.next_allowed + RESET_AFTER
    }
}

impl RepairBackoff {
    /// Whether the object may be repaired now. If so, the repair is counted.
    pub fn try_repair(&self, id: &ObjectId) -> bool {
        let mut histories = self.0.lock();
        let now = Instant::now();
        // Old entries are dropped only when the map would otherwise grow.
        if histories.len() == histories.capacity() {
            histories.retain(|_, history| history.is_recent(now));
        }

        let repairs = match histories.get(id) {
            Some(history) if now < history.next_allowed => return false,
            Some(history) if history.is_recent(now) => history.repairs + 1,
            _ => 1,
        };
        let next_allowed = now + delay_after(repairs);
        histories.insert(
            id.clone(),
            History {
                repairs,
                next_allowed,
            },
        );
        true
    }
}

fn delay_after(repairs: u32) -> Duration {
    match repairs.checked_sub(IMMEDIATE_REPAIRS) {
        Some(excess) => INITIAL_DELAY
            .saturating_mul(2_u32.saturating_pow(excess))
            .min(MAX_DELAY),
        None => Duration::ZERO,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn repairs_slow_down_and_a_quiet_period_resets_them() {
        let backoff = RepairBackoff::default();
        let id = ObjectId::default();
        let allowed_now = || (0..).take_while(|_| backoff.try_repair(&id)).count();

        assert_eq!(allowed_now(), 5);
        for (delay, repairs) in [
            (INITIAL_DELAY, 1),
            (INITIAL_DELAY, 0),
            (INITIAL_DELAY, 1),
            (MAX_DELAY, 5),
        ] {
            tokio::time::advance(delay).await;
            assert_eq!(allowed_now(), repairs);
        }
    }
}
