//! A bounded queue of keys. A key is in it once, runs on one worker at a time, and holds no worker while it waits.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus::IntGauge;
use tokio::sync::Notify;
use tokio::time::Instant;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// What is to become of a key after its run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Done,
    After(Duration),
    /// It failed: run it again, later each time.
    Retry,
}

pub struct Queue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
    capacity: usize,
    depth: IntGauge,
}

/// When a key is due, and a number that keeps keys which are due together in the order they came.
type Turn = (Instant, u64);

struct State<K> {
    entries: HashMap<K, Entry>,
    turns: BTreeMap<Turn, K>,
    counter: u64,
}

#[derive(Default)]
struct Entry {
    /// `None` while it runs.
    turn: Option<Turn>,
    is_wanted_again: bool,
    failures: u32,
}

impl<K: Clone + Eq + Hash> State<K> {
    fn schedule(&mut self, key: K, delay: Duration) {
        self.counter += 1;
        let turn = (Instant::now() + delay, self.counter);
        if let Some(earlier) = self.entries.entry(key.clone()).or_default().turn.replace(turn) {
            self.turns.remove(&earlier);
        }
        self.turns.insert(turn, key);
    }
}

impl<K: Clone + Eq + Hash> Queue<K> {
    pub fn new(capacity: usize, depth: IntGauge) -> Self {
        let state = State { entries: HashMap::new(), turns: BTreeMap::new(), counter: 0 };
        Self { state: Mutex::new(state), changed: Notify::new(), capacity, depth }
    }

    fn state(&self) -> MutexGuard<'_, State<K>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn announce(&self, state: &State<K>) {
        self.depth.set(state.entries.len() as i64);
        self.changed.notify_waiters();
    }

    /// Asks for a run as soon as may be. Waits while the queue is full of other keys.
    pub async fn add(&self, key: K) {
        loop {
            let changed = self.changed.notified();
            if self.try_add(&key) {
                return;
            }
            changed.await;
        }
    }

    fn try_add(&self, key: &K) -> bool {
        let mut state = self.state();
        let is_full = state.entries.len() >= self.capacity;
        match state.entries.get_mut(key) {
            None if is_full => return false,
            Some(running @ Entry { turn: None, .. }) => running.is_wanted_again = true,
            Some(Entry { turn: Some((due, _)), .. }) if *due <= Instant::now() => {}
            _ => state.schedule(key.clone(), Duration::ZERO),
        }
        self.announce(&state);
        true
    }

    /// The next key that is due, which must be handed back to [`Self::finish`].
    pub async fn take(&self) -> K {
        loop {
            let changed = self.changed.notified();
            match self.try_take() {
                Ok(key) => return key,
                Err(Some(due)) => drop(tokio::time::timeout_at(due, changed).await),
                Err(None) => changed.await,
            }
        }
    }

    /// If no key is due, it gives when the next one is.
    fn try_take(&self) -> Result<K, Option<Instant>> {
        let mut state = self.state();
        let first = state.turns.first_entry().ok_or(None)?;
        let key = if first.key().0 <= Instant::now() { first.remove() } else { return Err(Some(first.key().0)) };
        state.entries.entry(key.clone()).or_default().turn = None;
        Ok(key)
    }

    pub fn finish(&self, key: K, next: Next) {
        let mut state = self.state();
        let Entry { is_wanted_again, failures, .. } = state.entries.remove(&key).unwrap_or_default();
        let (delay, failures) = match next {
            _ if is_wanted_again => (Some(Duration::ZERO), failures),
            Next::Done => (None, 0),
            Next::After(delay) => (Some(delay), 0),
            Next::Retry => (
                Some(FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_RETRY)),
                failures.saturating_add(1),
            ),
        };
        if let Some(delay) = delay {
            state.entries.insert(key.clone(), Entry { failures, ..Entry::default() });
            state.schedule(key, delay);
        }
        self.announce(&state);
    }
}

impl<K> Drop for Queue<K> {
    fn drop(&mut self) {
        self.depth.set(0);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn queue(capacity: usize) -> Queue<char> {
        Queue::new(capacity, IntGauge::new("depth", "Keys.").unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_is_queued_once_and_runs_on_one_worker() {
        let queue = queue(9);
        for key in ['a', 'b', 'a'] {
            queue.add(key).await;
        }
        assert_eq!(queue.take().await, 'a');
        queue.add('a').await;
        assert_eq!(queue.take().await, 'b');
        assert_eq!(queue.take().now_or_never(), None);
        queue.finish('a', Next::Done);
        assert_eq!(queue.take().await, 'a');
    }

    #[tokio::test(start_paused = true)]
    async fn failures_back_off_until_there_is_news() {
        let (queue, mut waits) = (queue(9), Vec::new());
        queue.add('a').await;
        for _ in 0..12 {
            let before = Instant::now();
            let key = queue.take().await;
            waits.push(before.elapsed());
            queue.finish(key, Next::Retry);
        }
        assert_eq!((waits[1], waits[2], waits[11]), (FIRST_RETRY, FIRST_RETRY * 2, LONGEST_RETRY));
        queue.add('a').await;
        assert_eq!(queue.take().now_or_never(), Some('a'));
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_queue_makes_new_keys_wait() {
        let queue = queue(1);
        queue.add('a').await;
        assert_eq!(queue.add('b').now_or_never(), None);
        queue.finish(queue.take().await, Next::Done);
        assert_eq!(queue.add('b').now_or_never(), Some(()));
    }
}
