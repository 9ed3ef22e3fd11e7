//! One budget for all that requests and lookups hold while they wait, shared so that no tenant can
//! take it all.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

/// The chart's limit for the container.
pub const DEFAULT_LIMIT: usize = 512 << 20;

/// Whose work something is. Memory and threads are shared out between these.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Tenant {
    Namespace(String),
    /// The requester of a cluster-scoped object.
    User(String),
    /// Background work that is for no one namespace.
    #[default]
    Cluster,
}

impl Tenant {
    pub fn of_namespace(namespace: &str) -> Self {
        if namespace.is_empty() {
            Self::Cluster
        } else {
            Self::Namespace(namespace.into())
        }
    }
}

#[derive(Debug)]
pub struct MemoryBudget {
    bytes: usize,
    usage: Mutex<Usage>,
}

#[derive(Debug, Default)]
struct Usage {
    total: usize,
    by_tenant: HashMap<Tenant, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum OverBudget {
    /// Waiting would not help.
    #[error(
        "it takes more than the {} MiB of memory that one request may hold; ask for less, or raise lintel's memory limit",
        .0 >> 20
    )]
    TooLarge(usize),
    #[error("lintel has no memory free for it; try again, or raise lintel's memory limit")]
    Full,
}

impl MemoryBudget {
    /// The rest of the process's limit is for the rules that are running, pages of lists, watches
    /// and policies.
    pub fn for_process_limit(limit: usize) -> Arc<Self> {
        Self::of(limit / 16 * 7)
    }

    pub fn of(bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            bytes,
            usage: Mutex::default(),
        })
    }

    /// The most that one rule may hold while it runs: 48 MiB under the chart's limit. Three may run
    /// at once.
    pub fn per_rule(&self) -> usize {
        self.bytes / 14 * 3
    }

    /// The last quarter is kept for tenants that hold no more than this.
    pub fn fair_share(&self) -> usize {
        self.bytes / 4
    }

    /// The most that one tenant, and so one request, can hold.
    pub fn largest_share(&self) -> usize {
        self.bytes - self.fair_share()
    }

    pub fn account(self: &Arc<Self>, tenant: Tenant) -> Arc<Account> {
        Arc::new(Account {
            budget: self.clone(),
            tenant,
            held: AtomicUsize::new(0),
        })
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What one request, or one piece of background work, holds.
#[derive(Debug)]
pub struct Account {
    pub budget: Arc<MemoryBudget>,
    pub tenant: Tenant,
    held: AtomicUsize,
}

impl Account {
    pub fn empty_reservation(self: &Arc<Self>) -> Reservation {
        Reservation {
            account: self.clone(),
            bytes: 0,
        }
    }

    pub fn reserve(self: &Arc<Self>, bytes: usize) -> Result<Reservation, OverBudget> {
        let mut reservation = self.empty_reservation();
        reservation.resize(bytes)?;
        Ok(reservation)
    }

    fn take(&self, bytes: usize) -> Result<(), OverBudget> {
        let budget = &self.budget;
        if self.held.load(Ordering::Relaxed).saturating_add(bytes) > budget.largest_share() {
            return Err(OverBudget::TooLarge(budget.largest_share()));
        }
        let mut usage = budget.usage();
        let own = usage.by_tenant.get(&self.tenant).copied().unwrap_or(0) + bytes;
        let ceiling = if own <= budget.fair_share() {
            budget.bytes
        } else {
            budget.largest_share()
        };
        if usage.total + bytes > ceiling {
            return Err(OverBudget::Full);
        }
        usage.total += bytes;
        usage.by_tenant.insert(self.tenant.clone(), own);
        self.held.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }

    fn give_back(&self, bytes: usize) {
        let mut usage = self.budget.usage();
        usage.total -= bytes;
        if let Some(own) = usage.by_tenant.get_mut(&self.tenant) {
            *own -= bytes;
            if *own == 0 {
                usage.by_tenant.remove(&self.tenant);
            }
        }
        self.held.fetch_sub(bytes, Ordering::Relaxed);
    }
}

/// Bytes of the budget, which go back when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    account: Arc<Account>,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// It stays as it was if there is no room.
    pub fn resize(&mut self, bytes: usize) -> Result<(), OverBudget> {
        if bytes > self.bytes {
            self.account.take(bytes - self.bytes)?;
        } else if bytes < self.bytes {
            self.account.give_back(self.bytes - bytes);
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.account.give_back(self.bytes);
        }
    }
}

/// The smallest allocation of a map that is not empty.
pub const MAP_BYTES: usize = 640;

/// About how much memory a parsed value takes.
pub fn footprint(value: &Value) -> usize {
    const PER_ENTRY: usize = 48;
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(footprint).sum(),
            Value::Object(map) if !map.is_empty() => {
                MAP_BYTES
                    + map
                        .iter()
                        .map(|(key, value)| PER_ENTRY + key.len() + footprint(value))
                        .sum::<usize>()
            }
            _ => 0,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 112 bytes, of which a fair share is 28.
    fn budget() -> Arc<MemoryBudget> {
        MemoryBudget::for_process_limit(256)
    }

    #[test]
    fn a_tenant_that_takes_all_it_can_leaves_a_fair_share_for_the_others() {
        let budget = budget();
        let request = |namespace: &str| budget.account(Tenant::of_namespace(namespace));
        let greedy = Vec::from_iter(std::iter::from_fn(|| request("greedy").reserve(1).ok()));
        assert_eq!(greedy.len(), 84);
        assert_eq!(request("modest").reserve(29).unwrap_err(), OverBudget::Full);
        let modest = request("modest").reserve(28).unwrap();
        assert_eq!(request("third").reserve(1).unwrap_err(), OverBudget::Full);
        drop((greedy, modest));
        let usage = budget.usage();
        assert_eq!((usage.total, usage.by_tenant.len()), (0, 0));
    }

    #[test]
    fn a_request_that_could_never_fit_is_told_so_at_once() {
        let account = budget().account(Tenant::Cluster);
        let mut first = account.reserve(80).unwrap();
        assert_eq!(account.reserve(5).unwrap_err(), OverBudget::TooLarge(84));
        first.resize(79).unwrap();
        assert!(account.reserve(5).is_ok());
    }
}
