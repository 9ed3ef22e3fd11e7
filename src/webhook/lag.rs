//! How far behind the server is: the time that a task which is ready waits for its turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

const PROBE: Duration = Duration::from_millis(100);
/// Every request waits for several turns, and the shortest timeout is a second.
const MOST: Duration = Duration::from_millis(250);
/// One late probe may only mean that the process was not scheduled.
const IN_A_ROW: u32 = 2;

#[derive(Clone)]
pub struct Lag(Arc<AtomicU32>);

impl Lag {
    pub fn measure() -> Self {
        let lag = Self(Arc::default());
        let late = Arc::downgrade(&lag.0);
        tokio::spawn(async move {
            loop {
                let began = Instant::now();
                tokio::time::sleep(PROBE).await;
                let Some(late) = late.upgrade() else { return };
                let count =
                    if began.elapsed() > PROBE + MOST { late.load(Ordering::Relaxed).saturating_add(1) } else { 0 };
                late.store(count, Ordering::Relaxed);
            }
        });
        lag
    }

    pub fn is_too_long(&self) -> bool {
        self.0.load(Ordering::Relaxed) >= IN_A_ROW
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_shows_while_the_threads_are_held_up_and_then_clears() {
        let lag = Lag::measure();
        while !lag.is_too_long() {
            std::thread::sleep(PROBE + MOST * 2);
            tokio::task::yield_now().await;
        }
        assert!(lag.0.load(Ordering::Relaxed) >= IN_A_ROW);
        let clears = async {
            while lag.is_too_long() {
                tokio::time::sleep(PROBE).await;
            }
        };
        assert!(tokio::time::timeout(Duration::from_secs(60), clears).await.is_ok());
    }
}
