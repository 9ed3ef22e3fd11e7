//! Polls for conditions, and runs work concurrently.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// This only bounds how long a failing test takes, so it is generous.
const TIMEOUT: Duration = Duration::from_secs(120);
const MIN_DELAY: Duration = Duration::from_millis(50);
const MAX_DELAY: Duration = Duration::from_secs(1);
const STEP_DELAY: Duration = Duration::from_millis(100);

/// Calls `poll` until it returns a value. `description` completes "timed out waiting for".
#[track_caller]
pub fn wait_for<T>(description: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        let elapsed = start.elapsed();
        assert!(elapsed < TIMEOUT, "timed out waiting for {description}");
        // Backing off leaves the CPU to the process that the test is waiting for.
        std::thread::sleep((elapsed / 4).clamp(MIN_DELAY, MAX_DELAY));
    }
}

/// Calls `condition` until it holds.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for(description, || condition().then_some(()));
}

/// Repeats `step` on another thread while `work` runs, and returns how many steps ran. Each step
/// gets its own number, counting from 0.
pub fn repeat_while(step: impl Fn(usize) + Send, work: impl FnOnce()) -> usize {
    std::thread::scope(|scope| {
        // Dropping the sender stops the steps, also when `work` panics.
        let (sender, receiver) = mpsc::channel::<()>();
        let repeater = scope.spawn(move || {
            let mut count = 0;
            loop {
                step(count);
                count += 1;
                if receiver.recv_timeout(STEP_DELAY) == Err(RecvTimeoutError::Disconnected) {
                    return count;
                }
            }
        });
        work();
        drop(sender);
        repeater.join().unwrap()
    })
}
