//! A semaphore that is shared fairly among tenants.
//!
//! An ordinary semaphore serves its waiters in order, so one tenant's backlog would delay everyone.
//! Here each tenant has its own queue, and only the first few in each queue wait for the shared
//! permits. Tenants therefore take turns, however long any one queue is.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lintel_expr::memory::Tenant;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::k8s::Locked;

/// A semaphore with a total limit and a limit for each tenant. To get a permit, call
/// [`Self::enqueue`] and then [`Ticket::acquire`].
pub struct FairSemaphore {
    shared: Arc<Semaphore>,
    permits_per_tenant: usize,
    queues: Locked<HashMap<Tenant, Weak<TenantQueue>>>,
}

/// The queue of one tenant. It exists for as long as the tenant has a ticket.
struct TenantQueue {
    /// Limits how many of the tenant's tickets hold or wait for a shared permit.
    front: Arc<Semaphore>,
    /// A moving average of how long the tenant holds a permit.
    mean_hold_micros: AtomicU64,
}

/// A place in a tenant's queue. It counts towards the tenant's backlog until it is dropped, and can
/// acquire a permit more than once.
pub struct Ticket<'a> {
    semaphore: &'a FairSemaphore,
    queue: Arc<TenantQueue>,
}

/// A permit of a [`FairSemaphore`], which is released when it is dropped.
pub struct Permit<'a> {
    queue: &'a TenantQueue,
    acquired_at: Instant,
    _held: Held,
}

/// A permit that can move into a task. It keeps its ticket's place in the tenant's queue.
pub struct OwnedPermit {
    _queue: Arc<TenantQueue>,
    _held: Held,
}

struct Held {
    _front: Option<OwnedSemaphorePermit>,
    _shared: Option<OwnedSemaphorePermit>,
}

impl FairSemaphore {
    pub fn new(permits: usize, permits_per_tenant: usize) -> Self {
        Self {
            shared: Semaphore::new(permits).into(),
            permits_per_tenant,
            queues: Locked::default(),
        }
    }

    pub fn enqueue(&self, tenant: &Tenant) -> Ticket<'_> {
        let mut queues = self.queues.lock();
        let queue = match queues.get(tenant).and_then(Weak::upgrade) {
            Some(queue) => queue,
            None => {
                let queue = Arc::new(TenantQueue {
                    front: Semaphore::new(self.permits_per_tenant).into(),
                    mean_hold_micros: AtomicU64::new(0),
                });
                queues.retain(|_, queue| queue.strong_count() > 0);
                queues.insert(tenant.clone(), Arc::downgrade(&queue));
                queue
            }
        };
        Ticket {
            semaphore: self,
            queue,
        }
    }
}

impl Ticket<'_> {
    pub async fn acquire(&self) -> Permit<'_> {
        let held = self.wait_for_turn().await;
        Permit {
            queue: &self.queue,
            acquired_at: Instant::now(),
            _held: held,
        }
    }

    pub async fn acquire_owned(self) -> OwnedPermit {
        let held = self.wait_for_turn().await;
        OwnedPermit {
            _queue: self.queue,
            _held: held,
        }
    }

    async fn wait_for_turn(&self) -> Held {
        // Neither call can fail, because the semaphores are never closed.
        let front = self.queue.front.clone().acquire_owned().await.ok();
        let shared = self.semaphore.shared.clone().acquire_owned().await.ok();
        Held {
            _front: front,
            _shared: shared,
        }
    }

    /// Estimates how long the tenant's other tickets will take, from its recent permits.
    pub fn expected_wait(&self) -> Duration {
        let other_tickets = Arc::strong_count(&self.queue) - 1;
        let rounds = other_tickets / self.semaphore.permits_per_tenant;
        let mean_micros = self.queue.mean_hold_micros.load(Ordering::Relaxed);
        Duration::from_micros(mean_micros.saturating_mul(rounds as u64))
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let held = u64::try_from(self.acquired_at.elapsed().as_micros()).unwrap_or(u64::MAX);
        let mean = match self.queue.mean_hold_micros.load(Ordering::Relaxed) {
            0 => held,
            previous => previous - previous / 4 + held / 4,
        };
        self.queue.mean_hold_micros.store(mean, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_long_queue_delays_only_its_own_tenant() {
        let semaphore = FairSemaphore::new(2, 1);
        let enqueue = |namespace| semaphore.enqueue(&Tenant::from_namespace(namespace));
        let running = enqueue("busy");
        let behind = enqueue("busy");
        let second = enqueue("second");
        let third = enqueue("third");

        let permit = running.acquire().now_or_never().unwrap();
        let mut behind = pin!(behind.acquire());
        assert!(behind.as_mut().now_or_never().is_none());
        let _second_permit = second.acquire().now_or_never().unwrap();

        // The next permit goes to the tenant that has had none, although it came last.
        let mut third = pin!(third.acquire());
        assert!(third.as_mut().now_or_never().is_none());
        drop(permit);
        assert!(behind.as_mut().now_or_never().is_none());
        assert!(third.now_or_never().is_some());
    }

    #[test]
    fn the_expected_wait_depends_only_on_the_tenants_own_queue() {
        let semaphore = FairSemaphore::new(2, 1);
        let enqueue = |namespace| semaphore.enqueue(&Tenant::from_namespace(namespace));
        let busy: Vec<_> = (0..11).map(|_| enqueue("busy")).collect();
        busy[0]
            .queue
            .mean_hold_micros
            .store(1_000_000, Ordering::Relaxed);
        assert_eq!(busy[10].expected_wait(), Duration::from_secs(10));
        assert_eq!(enqueue("other").expected_wait(), Duration::ZERO);

        // Empty queues are removed when a new one is added.
        drop(busy);
        let _last = semaphore.enqueue(&Tenant::Cluster);
        assert_eq!(semaphore.queues.lock().len(), 1);
    }
}
