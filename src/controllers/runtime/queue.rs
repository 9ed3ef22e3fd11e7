//! The one queue of all controllers. A key is in it once, runs on one worker at a time, and holds
//! no worker while it waits.

use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use prometheus::IntGaugeVec;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::key::{Key, WorkItem};
use crate::k8s::Locked;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const MAX_RETRY: Duration = Duration::from_secs(60);

/// What is to become of a key after its run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Done,
    After(Duration),
    /// It failed: run it again, later each time.
    Retry,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Someone is waiting for it.
    Urgent,
    /// It runs only when nothing urgent is due.
    #[default]
    Bulk,
}

pub struct Queue {
    state: Locked<State>,
    /// Wakes one worker, which wakes the next if there is more to do.
    work: Notify,
    room: Notify,
    capacity: usize,
    depth: IntGaugeVec,
}

/// When a key is due, and a number that keeps keys which are due together in the order they came.
type Turn = (Instant, u64);

#[derive(Default)]
struct State {
    entries: HashMap<WorkItem, Entry>,
    urgent: BTreeMap<Turn, WorkItem>,
    bulk: BTreeMap<Turn, WorkItem>,
    counter: u64,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    lane: Priority,
    /// `None` while it runs.
    turn: Option<Turn>,
    is_wanted_again: bool,
    failures: u32,
}

impl State {
    fn turns(&mut self, lane: Priority) -> &mut BTreeMap<Turn, WorkItem> {
        if lane == Priority::Urgent {
            &mut self.urgent
        } else {
            &mut self.bulk
        }
    }

    fn schedule(&mut self, key: WorkItem, entry: Entry, due: Instant) {
        self.counter += 1;
        let turn = (due, self.counter);
        if let Some(Entry {
            lane,
            turn: Some(earlier),
            ..
        }) = self.entries.insert(
            key.clone(),
            Entry {
                turn: Some(turn),
                ..entry
            },
        ) {
            self.turns(lane).remove(&earlier);
        }
        self.turns(entry.lane).insert(turn, key);
    }

    /// If no key is due, it gives when the next one is.
    fn take(&mut self) -> Result<WorkItem, Option<Instant>> {
        let now = Instant::now();
        let due = [&mut self.urgent, &mut self.bulk]
            .into_iter()
            .find_map(|it| it.first_entry().filter(|it| it.key().0 <= now));
        let Some(key) = due.map(|first| first.remove()) else {
            return Err([&self.urgent, &self.bulk]
                .into_iter()
                .filter_map(|it| Some(it.keys().next()?.0))
                .min());
        };
        self.entries.entry(key.clone()).or_default().turn = None;
        Ok(key)
    }
}

impl Queue {
    pub fn new(capacity: usize, depth: IntGaugeVec) -> Arc<Self> {
        Self {
            state: Locked::default(),
            work: Notify::new(),
            room: Notify::new(),
            capacity,
            depth,
        }
        .into()
    }

    pub fn handle<K>(self: &Arc<Self>, controller: &'static str) -> QueueHandle<K> {
        self.depth.with_label_values(&[controller]).set(0);
        QueueHandle {
            queue: self.clone(),
            controller,
            key_type: PhantomData,
        }
    }

    /// The next key that is due, which must be handed back to [`Self::finish`].
    pub async fn take(&self) -> WorkItem {
        loop {
            let taken = self.state.lock().take();
            match taken {
                Ok(key) => {
                    self.work.notify_one();
                    return key;
                }
                Err(Some(due)) => drop(tokio::time::timeout_at(due, self.work.notified()).await),
                Err(None) => self.work.notified().await,
            }
        }
    }

    pub fn finish(&self, key: WorkItem, next: Action) {
        let mut state = self.state.lock();
        let Entry {
            lane,
            is_wanted_again,
            failures,
            ..
        } = state.entries.remove(&key).unwrap_or_default();
        let (delay, lane, failures) = match next {
            _ if is_wanted_again => (Duration::ZERO, lane, failures),
            Action::After(delay) => (delay, lane, 0),
            Action::Retry => {
                let delay = FIRST_RETRY
                    .saturating_mul(2_u32.saturating_pow(failures))
                    .min(MAX_RETRY);
                // What keeps failing must not crowd out what is new.
                (
                    delay,
                    if failures < 3 { lane } else { Priority::Bulk },
                    failures.saturating_add(1),
                )
            }
            Action::Done => {
                self.depth.with_label_values(&[key.controller]).dec();
                return self.room.notify_waiters();
            }
        };
        state.schedule(
            key,
            Entry {
                lane,
                failures,
                ..Entry::default()
            },
            Instant::now() + delay,
        );
        self.work.notify_one();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.depth.reset();
    }
}

/// One controller's way into the queue.
#[derive(Clone)]
pub struct QueueHandle<K = String> {
    queue: Arc<Queue>,
    pub controller: &'static str,
    key_type: PhantomData<fn(K)>,
}

impl<K: Key> QueueHandle<K> {
    /// Asks for a run as soon as may be. It is for keys that stand for something that is held in
    /// memory anyway.
    pub fn push(&self, key: impl Into<K>, lane: Priority) {
        let mut state = self.queue.state.lock();
        let key = WorkItem::new(self.controller, key.into());
        let now = Instant::now();
        let known = state.entries.get(&key).copied();
        let entry = Entry {
            lane: known.map_or(lane, |known| known.lane.min(lane)),
            ..known.unwrap_or_default()
        };
        match known {
            Some(Entry { turn: None, .. }) => drop(state.entries.insert(
                key,
                Entry {
                    is_wanted_again: true,
                    ..entry
                },
            )),
            Some(Entry {
                turn: Some((due, _)),
                ..
            }) => state.schedule(key, entry, due.min(now)),
            None => {
                self.queue.depth.with_label_values(&[self.controller]).inc();
                state.schedule(key, entry, now);
            }
        }
        self.queue.work.notify_one();
    }

    /// The same for any other key. It waits while the queue is full.
    pub async fn add(&self, key: impl Into<K>, lane: Priority) {
        loop {
            let room = self.queue.room.notified();
            if self.depth() < self.queue.capacity {
                return self.push(key, lane);
            }
            room.await;
        }
    }

    /// Whether a sweep should wait before it lists another page. It leaves half the room to others.
    pub fn is_busy(&self) -> bool {
        const PAGES: usize = 200;
        let now = Instant::now();
        let is_behind = self
            .queue
            .state
            .lock()
            .bulk
            .keys()
            .nth(PAGES)
            .is_some_and(|(due, _)| *due <= now);
        is_behind || self.depth() >= self.queue.capacity / 2
    }

    fn depth(&self) -> usize {
        self.queue.depth.with_label_values(&[self.controller]).get() as usize
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn queue(capacity: usize) -> (Arc<Queue>, QueueHandle) {
        let queue = Queue::new(
            capacity,
            IntGaugeVec::new(prometheus::opts!("depth", "Keys."), &["name"]).unwrap(),
        );
        (queue.clone(), queue.handle("test"))
    }

    fn due(queue: &Queue) -> String {
        std::iter::from_fn(|| queue.take().now_or_never())
            .map(|item| item.display_key().to_string())
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_is_queued_once_and_runs_on_one_worker() {
        let (queue, inbox) = queue(9);
        for key in ["a", "a", "b"] {
            inbox.push(key, Priority::Urgent);
        }
        assert_eq!(due(&queue), "ab");
        inbox.push("a", Priority::Urgent);
        assert_eq!(due(&queue), "");
        queue.finish(WorkItem::new("test", String::from("a")), Action::Done);
        assert_eq!(due(&queue), "a");
    }

    #[tokio::test(start_paused = true)]
    async fn urgent_keys_go_first() {
        let (queue, inbox) = queue(9);
        for (key, lane) in [
            ("a", Priority::Bulk),
            ("b", Priority::Bulk),
            ("c", Priority::Urgent),
            ("b", Priority::Urgent),
            ("b", Priority::Bulk),
        ] {
            inbox.push(key, lane);
        }
        assert_eq!(due(&queue), "cba");
    }

    #[tokio::test(start_paused = true)]
    async fn failures_back_off_until_there_is_news() {
        let (queue, inbox) = queue(9);
        let mut waits = Vec::new();
        inbox.push("a", Priority::Urgent);
        for _ in 0..12 {
            let before = Instant::now();
            let key = queue.take().await;
            waits.push(before.elapsed());
            queue.finish(key, Action::Retry);
        }
        assert_eq!(
            (waits[1], waits[2], waits[11]),
            (FIRST_RETRY, FIRST_RETRY * 2, MAX_RETRY)
        );
        inbox.push("a", Priority::Urgent);
        assert_eq!(due(&queue), "a");
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_queue_makes_new_keys_wait() {
        let (queue, inbox) = queue(1);
        inbox.add("a", Priority::Urgent).await;
        assert_eq!(inbox.add("b", Priority::Urgent).now_or_never(), None);
        queue.finish(queue.take().await, Action::Done);
        assert_eq!(inbox.add("b", Priority::Urgent).now_or_never(), Some(()));
    }
}
