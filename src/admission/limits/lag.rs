//! How far behind the server is: the time that a task which is ready waits for its turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

const PROBE: Duration = Duration::from_millis(100);
/// A request waits for about this many turns.
const TURNS: u32 = 4;

/// In milliseconds.
#[derive(Clone)]
pub struct Lag(Arc<AtomicU32>);

impl Lag {
    pub fn measure() -> Self {
        let lag = Self(Arc::default());
        let shared = Arc::downgrade(&lag.0);
        tokio::spawn(async move {
            let mut previous = 0;
            loop {
                let began = Instant::now();
                tokio::time::sleep(PROBE).await;
                let Some(shared) = shared.upgrade() else {
                    return;
                };
                let latest = u32::try_from(began.elapsed().saturating_sub(PROBE).as_millis())
                    .unwrap_or(u32::MAX);
                // One late probe may only mean that the process was not scheduled.
                shared.store(latest.min(previous), Ordering::Relaxed);
                previous = latest;
            }
        });
        lag
    }

    pub fn would_outlast(&self, timeout: Duration) -> bool {
        Duration::from_millis(self.0.load(Ordering::Relaxed).into()) * TURNS > timeout
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_shows_while_the_threads_are_held_up_and_then_clears() {
        let lag = Lag::measure();
        let short = Duration::from_secs(1);
        while !lag.would_outlast(short) {
            std::thread::sleep(PROBE + short / 2);
            tokio::task::yield_now().await;
        }
        assert!(!lag.would_outlast(Duration::from_secs(3_600)));
        let clears = async {
            while lag.would_outlast(short) {
                tokio::time::sleep(PROBE).await;
            }
        };
        assert!(
            tokio::time::timeout(Duration::from_secs(60), clears)
                .await
                .is_ok()
        );
    }
}
