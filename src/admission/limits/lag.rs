//! Measures scheduler lag: how long a task that is ready to run waits for a thread.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

const PROBE_INTERVAL: Duration = Duration::from_millis(100);
/// Roughly how many times one request waits to be scheduled.
const WAITS_PER_REQUEST: u32 = 4;

/// The current scheduler lag. A background task updates it until this is dropped.
pub struct Lag {
    millis: Arc<AtomicU32>,
}

impl Lag {
    pub fn start_measuring() -> Self {
        let millis = Arc::default();
        tokio::spawn(measure(Arc::downgrade(&millis)));
        Self { millis }
    }

    /// Whether a request would spend more than `timeout` waiting to be scheduled.
    pub fn would_outlast(&self, timeout: Duration) -> bool {
        let lag = Duration::from_millis(self.millis.load(Ordering::Relaxed).into());
        lag * WAITS_PER_REQUEST > timeout
    }
}

/// Sleeps repeatedly, and stores how late it wakes up.
async fn measure(lag_millis: Weak<AtomicU32>) {
    let mut previous = 0;
    loop {
        let start = Instant::now();
        tokio::time::sleep(PROBE_INTERVAL).await;
        let Some(lag_millis) = lag_millis.upgrade() else {
            return;
        };
        let overshoot = start.elapsed().saturating_sub(PROBE_INTERVAL);
        let latest = u32::try_from(overshoot.as_millis()).unwrap_or(u32::MAX);
        // One late probe may only mean that the OS paused the process, so it takes two in a row.
        lag_millis.store(latest.min(previous), Ordering::Relaxed);
        previous = latest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn lag_rises_while_the_thread_is_blocked_and_then_clears() {
        let lag = Lag::start_measuring();
        let timeout = Duration::from_secs(1);
        while !lag.would_outlast(timeout) {
            std::thread::sleep(PROBE_INTERVAL + timeout / 2);
            tokio::task::yield_now().await;
        }
        assert!(!lag.would_outlast(Duration::from_secs(3_600)));

        let wait_until_clear = async {
            while lag.would_outlast(timeout) {
                tokio::time::sleep(PROBE_INTERVAL).await;
            }
        };
        let cleared = tokio::time::timeout(Duration::from_secs(60), wait_until_clear).await;
        assert!(cleared.is_ok());
    }
}
