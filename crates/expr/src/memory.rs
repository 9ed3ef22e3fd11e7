//! The process-wide budget for memory that requests and lookups hold while they wait. It is shared
//! between tenants so that no single tenant can use all of it.
//!
//! Each request opens an [`Account`] on the [`MemoryBudget`], and takes [`Reservation`]s from it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

/// The container's memory limit in the Helm chart, in bytes.
pub const DEFAULT_LIMIT_BYTES: usize = 512 << 20;

/// The owner of a piece of work. Memory and threads are shared fairly between tenants.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Tenant {
    Namespace(String),
    /// The requester of a cluster-scoped object.
    User(String),
    /// Background work that does not belong to one namespace.
    #[default]
    Cluster,
}

impl Tenant {
    /// The tenant for a namespace, or the cluster if the name is empty.
    pub fn from_namespace(namespace: &str) -> Self {
        if namespace.is_empty() {
            Self::Cluster
        } else {
            Self::Namespace(namespace.into())
        }
    }
}

/// A number of bytes that tenants reserve from.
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

/// The reason why a reservation was refused.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum OverBudget {
    /// The request alone would exceed this many bytes, so a retry cannot succeed.
    #[error(
        "it takes more than the {} MiB of memory that one request may hold; \
         ask for less, or raise lintel's memory limit",
        .0 >> 20
    )]
    TooLarge(usize),
    /// Other requests hold the memory at the moment.
    #[error("lintel has no memory free for it; try again, or raise lintel's memory limit")]
    Full,
}

impl MemoryBudget {
    /// A budget of 7/16 of the process's memory limit. The remainder is left for running rules,
    /// list pages, watches and policies.
    pub fn for_process_limit(limit: usize) -> Arc<Self> {
        Self::new(limit / 16 * 7)
    }

    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            bytes,
            usage: Mutex::default(),
        })
    }

    /// The most bytes that one rule may hold while it runs: 48 MiB under the chart's limit. Three
    /// such rules may run at once.
    pub fn max_rule_bytes(&self) -> usize {
        self.bytes / 14 * 3
    }

    /// A quarter of the budget. The last free quarter only goes to tenants that stay within this.
    pub fn fair_share(&self) -> usize {
        self.bytes / 4
    }

    /// The most bytes that one tenant, and therefore one request, can hold.
    pub fn largest_share(&self) -> usize {
        self.bytes - self.fair_share()
    }

    /// Opens an empty account for one request of `tenant`.
    pub fn account(self: &Arc<Self>, tenant: Tenant) -> Arc<Account> {
        Arc::new(Account {
            budget: self.clone(),
            tenant,
            reserved_bytes: AtomicUsize::new(0),
        })
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The memory that one request, or one piece of background work, has reserved.
#[derive(Debug)]
pub struct Account {
    pub budget: Arc<MemoryBudget>,
    pub tenant: Tenant,
    reserved_bytes: AtomicUsize,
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

    fn acquire(&self, bytes: usize) -> Result<(), OverBudget> {
        let budget = &self.budget;
        let reserved = self.reserved_bytes.load(Ordering::Relaxed);
        if reserved.saturating_add(bytes) > budget.largest_share() {
            return Err(OverBudget::TooLarge(budget.largest_share()));
        }

        let mut usage = budget.usage();
        let tenant_total = usage.by_tenant.get(&self.tenant).copied().unwrap_or(0) + bytes;
        let ceiling = if tenant_total <= budget.fair_share() {
            budget.bytes
        } else {
            budget.largest_share()
        };
        if usage.total + bytes > ceiling {
            return Err(OverBudget::Full);
        }

        usage.total += bytes;
        usage.by_tenant.insert(self.tenant.clone(), tenant_total);
        self.reserved_bytes.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }

    fn release(&self, bytes: usize) {
        let mut usage = self.budget.usage();
        usage.total -= bytes;
        if let Some(tenant_total) = usage.by_tenant.get_mut(&self.tenant) {
            *tenant_total -= bytes;
            if *tenant_total == 0 {
                usage.by_tenant.remove(&self.tenant);
            }
        }
        self.reserved_bytes.fetch_sub(bytes, Ordering::Relaxed);
    }
}

/// A claim on bytes of the budget, which are released when it is dropped.
#[derive(Debug)]
pub struct Reservation {
    account: Arc<Account>,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Grows or shrinks the reservation to `bytes`. On error, it keeps its previous size.
    pub fn resize(&mut self, bytes: usize) -> Result<(), OverBudget> {
        if bytes > self.bytes {
            self.account.acquire(bytes - self.bytes)?;
        } else if bytes < self.bytes {
            self.account.release(self.bytes - bytes);
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.account.release(self.bytes);
        }
    }
}

/// The smallest allocation of a non-empty JSON map.
pub const MAP_BYTES: usize = 640;

/// Estimates how many bytes of memory a parsed value takes.
pub fn footprint(value: &Value) -> usize {
    const BYTES_PER_ENTRY: usize = 48;

    let heap_bytes = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(footprint).sum(),
        Value::Object(map) if !map.is_empty() => {
            let entries: usize = map
                .iter()
                .map(|(key, value)| BYTES_PER_ENTRY + key.len() + footprint(value))
                .sum();
            MAP_BYTES + entries
        }
        _ => 0,
    };
    size_of::<Value>() + heap_bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 112 bytes, of which a fair share is 28.
    fn budget() -> Arc<MemoryBudget> {
        MemoryBudget::for_process_limit(256)
    }

    #[test]
    fn a_greedy_tenant_leaves_a_fair_share_for_the_others() {
        let budget = budget();
        let request = |namespace: &str| budget.account(Tenant::from_namespace(namespace));

        let mut greedy = Vec::new();
        while let Ok(reservation) = request("greedy").reserve(1) {
            greedy.push(reservation);
        }
        assert_eq!(greedy.len(), 84);

        assert_eq!(request("modest").reserve(29).unwrap_err(), OverBudget::Full);
        let modest = request("modest").reserve(28).unwrap();
        assert_eq!(request("third").reserve(1).unwrap_err(), OverBudget::Full);

        drop(greedy);
        drop(modest);
        let usage = budget.usage();
        assert_eq!(usage.total, 0);
        assert!(usage.by_tenant.is_empty());
    }

    #[test]
    fn a_request_that_could_never_fit_is_refused_as_too_large() {
        let account = budget().account(Tenant::Cluster);
        let mut first = account.reserve(80).unwrap();
        assert_eq!(account.reserve(5).unwrap_err(), OverBudget::TooLarge(84));
        first.resize(79).unwrap();
        assert!(account.reserve(5).is_ok());
    }
}
