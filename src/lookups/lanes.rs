//! A few turns at something scarce, shared so that one tenant's backlog does not keep the others
//! waiting.
//!
//! Each tenant has its own line, and only those at its head wait for a lane. So tenants take turns,
//! however long any one line is.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lintel_expr::memory::Tenant;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::k8s::Locked;

pub struct Lanes {
    free: Semaphore,
    per_tenant: usize,
    lines: Locked<HashMap<Tenant, Weak<Line>>>,
}

/// It lasts for as long as the tenant has a place in it.
struct Line {
    head: Semaphore,
    /// A running mean of how long this tenant's turns take, in microseconds.
    usual_turn: AtomicU64,
}

/// A place in a tenant's line.
pub struct Place<'a> {
    lanes: &'a Lanes,
    line: Arc<Line>,
}

pub struct Turn<'a> {
    line: &'a Line,
    began: Instant,
    _permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Lanes {
    pub fn new(count: usize, per_tenant: usize) -> Self {
        Self {
            free: Semaphore::new(count),
            per_tenant,
            lines: Locked::default(),
        }
    }

    pub fn join(&self, tenant: &Tenant) -> Place<'_> {
        let mut lines = self.lines.lock();
        let line = lines
            .get(tenant)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let line = Arc::new(Line {
                    head: Semaphore::new(self.per_tenant),
                    usual_turn: AtomicU64::new(0),
                });
                lines.retain(|_, line| line.strong_count() > 0);
                lines.insert(tenant.clone(), Arc::downgrade(&line));
                line
            });
        Place { lanes: self, line }
    }
}

impl Place<'_> {
    pub async fn turn(&self) -> Turn<'_> {
        // Neither semaphore is ever closed.
        let head = self.line.head.acquire().await.ok();
        let lane = self.lanes.free.acquire().await.ok();
        Turn {
            line: &self.line,
            began: Instant::now(),
            _permits: [head, lane],
        }
    }

    /// How long the rest of the tenant's line will take, going by its recent turns.
    pub fn expected_wait(&self) -> Duration {
        let others = (Arc::strong_count(&self.line) - 1) / self.lanes.per_tenant;
        Duration::from_micros(
            self.line
                .usual_turn
                .load(Ordering::Relaxed)
                .saturating_mul(others as u64),
        )
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let took = u64::try_from(self.began.elapsed().as_micros()).unwrap_or(u64::MAX);
        let usual = self.line.usual_turn.load(Ordering::Relaxed);
        let mean = if usual == 0 {
            took
        } else {
            usual - usual / 4 + took / 4
        };
        self.line.usual_turn.store(mean, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_long_line_keeps_only_its_own_tenant_waiting() {
        let lanes = Lanes::new(2, 1);
        let join = |namespace: &str| lanes.join(&Tenant::of_namespace(namespace));
        let running = join("busy");
        let behind = join("busy");
        let second = join("second");
        let third = join("third");

        let turn = running.turn().now_or_never().unwrap();
        let mut behind = pin!(behind.turn());
        assert!(behind.as_mut().now_or_never().is_none());
        let _beside = second.turn().now_or_never().unwrap();

        // The next lane goes to the tenant that has had none, though it came last.
        let mut third = pin!(third.turn());
        assert!(third.as_mut().now_or_never().is_none());
        drop(turn);
        assert!(behind.as_mut().now_or_never().is_none());
        assert!(third.now_or_never().is_some());
    }

    #[test]
    fn the_expected_wait_follows_the_tenants_own_line() {
        let lanes = Lanes::new(2, 1);
        let busy: Vec<_> = (0..11)
            .map(|_| lanes.join(&Tenant::of_namespace("busy")))
            .collect();
        busy[0].line.usual_turn.store(1_000_000, Ordering::Relaxed);
        assert_eq!(busy[10].expected_wait(), Duration::from_secs(10));
        assert_eq!(
            lanes.join(&Tenant::of_namespace("other")).expected_wait(),
            Duration::ZERO
        );
        drop(busy);
        let _last = lanes.join(&Tenant::Cluster);
        assert_eq!(lanes.lines.lock().len(), 1);
    }
}
