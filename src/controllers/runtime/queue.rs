//! The work queue that all controllers share.
//!
//! A key is queued at most once, runs on one worker at a time, and occupies no worker while it
//! waits for its time.

use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use prometheus::IntGaugeVec;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::key::{Key, WorkItem};
use crate::k8s::Locked;

const INITIAL_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// After this many retries an urgent key becomes a bulk key, so that it cannot crowd out new work.
const MAX_URGENT_RETRIES: u32 = 3;
/// With more bulk keys overdue than this, the queue counts as busy.
const MAX_OVERDUE_KEYS: usize = 200;

/// What the queue does with a key after its reconcile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Remove it from the queue.
    Done,
    /// Run it again after this delay.
    After(Duration),
    /// Run it again with exponential backoff.
    Retry,
}

/// The order among keys that are due.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A user is waiting for the result.
    Urgent,
    /// The key runs only when no urgent key is due.
    #[default]
    Bulk,
}

/// A delay queue with two priorities. Controllers add to it through a [`QueueHandle`].
pub struct Queue {
    state: Locked<State>,
    /// Wakes one worker, which wakes the next if it finds work.
    has_work: Notify,
    has_room: Notify,
    /// The limit for [`QueueHandle::push_when_room`], for each controller.
    capacity: usize,
    /// The number of keys of each controller.
    depth: IntGaugeVec,
}

/// A key's position in the queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Slot {
    due: Instant,
    /// Keeps keys that are due at the same time in the order in which they were added.
    sequence: u64,
}

#[derive(Default)]
struct State {
    /// All keys, whether they are waiting or running.
    entries: HashMap<WorkItem, Entry>,
    urgent: BTreeMap<Slot, WorkItem>,
    bulk: BTreeMap<Slot, WorkItem>,
    last_sequence: u64,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    priority: Priority,
    /// `None` while the key is running.
    slot: Option<Slot>,
    /// Whether the key was added again while it was running.
    is_dirty: bool,
    /// The number of consecutive failures.
    failures: u32,
}

impl State {
    fn waiting(&mut self, priority: Priority) -> &mut BTreeMap<Slot, WorkItem> {
        match priority {
            Priority::Urgent => &mut self.urgent,
            Priority::Bulk => &mut self.bulk,
        }
    }

    /// Gives an item a new slot, in place of any that it has.
    fn schedule(&mut self, item: WorkItem, mut entry: Entry, due: Instant) {
        self.last_sequence += 1;
        let slot = Slot {
            due,
            sequence: self.last_sequence,
        };
        entry.slot = Some(slot);
        if let Some(previous) = self.entries.insert(item.clone(), entry)
            && let Some(previous_slot) = previous.slot
        {
            self.waiting(previous.priority).remove(&previous_slot);
        }
        self.waiting(entry.priority).insert(slot, item);
    }

    /// Returns the next item that is due, and marks it as running.
    fn pop_due(&mut self) -> Option<WorkItem> {
        let now = Instant::now();
        for priority in [Priority::Urgent, Priority::Bulk] {
            if let Some(first) = self.waiting(priority).first_entry()
                && first.key().due <= now
            {
                let item = first.remove();
                self.entries.entry(item.clone()).or_default().slot = None;
                return Some(item);
            }
        }
        None
    }

    fn next_due(&self) -> Option<Instant> {
        let first_slots = self.urgent.keys().take(1).chain(self.bulk.keys().take(1));
        first_slots.map(|slot| slot.due).min()
    }
}

impl Queue {
    pub fn new(capacity: usize, depth: IntGaugeVec) -> Arc<Self> {
        Arc::new(Self {
            state: Locked::default(),
            has_work: Notify::new(),
            has_room: Notify::new(),
            capacity,
            depth,
        })
    }

    /// Returns the handle for a controller, whose name also labels its metrics.
    pub fn handle<K>(self: &Arc<Self>, controller: &'static str) -> QueueHandle<K> {
        self.depth.with_label_values(&[controller]).set(0);
        QueueHandle {
            queue: self.clone(),
            controller,
            key_type: PhantomData,
        }
    }

    /// Waits for the next item that is due. The caller must pass it to [`Self::finish`].
    pub async fn take(&self) -> WorkItem {
        loop {
            let next_due = {
                let mut state = self.state.lock();
                if let Some(item) = state.pop_due() {
                    self.has_work.notify_one();
                    return item;
                }
                state.next_due()
            };
            match next_due {
                Some(due) => {
                    let _elapsed = tokio::time::timeout_at(due, self.has_work.notified()).await;
                }
                None => self.has_work.notified().await,
            }
        }
    }

    /// Ends an item's run. If its key was added again meanwhile, it is due at once, whatever the
    /// action.
    pub fn finish(&self, item: WorkItem, action: Action) {
        let mut state = self.state.lock();
        let mut entry = state.entries.remove(&item).unwrap_or_default();
        let delay = match action {
            _ if entry.is_dirty => Duration::ZERO,
            Action::After(delay) => {
                entry.failures = 0;
                delay
            }
            Action::Retry => {
                let backoff = INITIAL_BACKOFF.saturating_mul(2_u32.saturating_pow(entry.failures));
                if entry.failures >= MAX_URGENT_RETRIES {
                    entry.priority = Priority::Bulk;
                }
                entry.failures = entry.failures.saturating_add(1);
                backoff.min(MAX_BACKOFF)
            }
            Action::Done => {
                self.depth.with_label_values(&[item.controller]).dec();
                self.has_room.notify_waiters();
                return;
            }
        };
        entry.is_dirty = false;
        state.schedule(item, entry, Instant::now() + delay);
        self.has_work.notify_one();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.depth.reset();
    }
}

/// A handle through which one controller adds its keys to the [`Queue`].
#[derive(Clone)]
pub struct QueueHandle<K> {
    queue: Arc<Queue>,
    /// The name of the controller.
    pub controller: &'static str,
    key_type: PhantomData<fn(K)>,
}

impl<K: Key> QueueHandle<K> {
    /// Makes a key due now, even if the queue is full. Use this only for keys whose number is
    /// bounded by something that is in memory anyway, such as policies.
    pub fn push(&self, key: impl Into<K>, priority: Priority) {
        let mut state = self.queue.state.lock();
        let item = WorkItem::new(self.controller, key.into());
        let now = Instant::now();
        if let Some(entry) = state.entries.get_mut(&item) {
            let mut updated = Entry {
                priority: entry.priority.min(priority),
                ..*entry
            };
            if let Some(slot) = entry.slot {
                state.schedule(item, updated, slot.due.min(now));
            } else {
                updated.is_dirty = true;
                *entry = updated;
            }
        } else {
            self.queue.depth.with_label_values(&[self.controller]).inc();
            state.schedule(
                item,
                Entry {
                    priority,
                    ..Entry::default()
                },
                now,
            );
        }
        self.queue.has_work.notify_one();
    }

    /// Like [`Self::push`], but first waits while this controller's part of the queue is full.
    pub async fn push_when_room(&self, key: impl Into<K>, priority: Priority) {
        loop {
            let has_room = self.queue.has_room.notified();
            if self.depth() < self.queue.capacity {
                return self.push(key, priority);
            }
            has_room.await;
        }
    }

    /// Whether a sweep should wait before it lists another page: the workers are behind, or the
    /// controller has used half of its capacity. The other half is kept for new work.
    pub fn is_busy(&self) -> bool {
        let now = Instant::now();
        let is_behind = {
            let state = self.queue.state.lock();
            let first_excess = state.bulk.keys().nth(MAX_OVERDUE_KEYS);
            first_excess.is_some_and(|slot| slot.due <= now)
        };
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

    fn queue(capacity: usize) -> (Arc<Queue>, QueueHandle<String>) {
        let queue = Queue::new(
            capacity,
            IntGaugeVec::new(prometheus::opts!("depth", "Keys."), &["name"]).unwrap(),
        );
        (queue.clone(), queue.handle("test"))
    }

    /// Takes all keys that are due, and returns them as one string.
    fn take_due(queue: &Queue) -> String {
        std::iter::from_fn(|| queue.take().now_or_never())
            .map(|item| item.display_key().to_string())
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_is_queued_once_and_runs_on_one_worker() {
        let (queue, handle) = queue(9);
        for key in ["a", "a", "b"] {
            handle.push(key, Priority::Urgent);
        }
        assert_eq!(take_due(&queue), "ab");
        handle.push("a", Priority::Urgent);
        assert_eq!(take_due(&queue), "");
        queue.finish(WorkItem::new("test", String::from("a")), Action::Done);
        assert_eq!(take_due(&queue), "a");
    }

    #[tokio::test(start_paused = true)]
    async fn urgent_keys_go_first() {
        let (queue, handle) = queue(9);
        for (key, priority) in [
            ("a", Priority::Bulk),
            ("b", Priority::Bulk),
            ("c", Priority::Urgent),
            ("b", Priority::Urgent),
            ("b", Priority::Bulk),
        ] {
            handle.push(key, priority);
        }
        assert_eq!(take_due(&queue), "cba");
    }

    #[tokio::test(start_paused = true)]
    async fn failures_back_off_until_the_key_is_pushed_again() {
        let (queue, handle) = queue(9);
        let mut delays = Vec::new();
        handle.push("a", Priority::Urgent);
        for _ in 0..12 {
            let before = Instant::now();
            let key = queue.take().await;
            delays.push(before.elapsed());
            queue.finish(key, Action::Retry);
        }
        assert_eq!(
            (delays[1], delays[2], delays[11]),
            (INITIAL_BACKOFF, INITIAL_BACKOFF * 2, MAX_BACKOFF)
        );
        handle.push("a", Priority::Urgent);
        assert_eq!(take_due(&queue), "a");
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_queue_makes_new_keys_wait() {
        let (queue, handle) = queue(1);
        handle.push_when_room("a", Priority::Urgent).await;
        assert_eq!(
            handle.push_when_room("b", Priority::Urgent).now_or_never(),
            None
        );
        queue.finish(queue.take().await, Action::Done);
        assert_eq!(
            handle.push_when_room("b", Priority::Urgent).now_or_never(),
            Some(())
        );
    }
}
