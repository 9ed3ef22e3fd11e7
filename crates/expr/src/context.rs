//! Everything that an evaluation takes from outside the policy and the request.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use jiff::Timestamp;
use ring::rand::{SecureRandom, SystemRandom};

use crate::lookup::Lookups;
use crate::memory::{Account, OverBudget, Reservation, Tenant};
use crate::overrides::Overrides;

/// The surroundings of one request, or of one piece of background work.
///
/// Rules may be evaluated several times while their lookups are [resolved](crate::lookup::resolve).
/// The clock and the random seed are fixed here, so that every round asks for the same lookups.
#[derive(Debug)]
pub struct EvalContext {
    pub config: EngineConfig,
    pub now: Timestamp,
    /// A rule that would start after this time gives an error instead.
    pub deadline: Option<Instant>,
    pub budget: Budget,
    /// Whether files are evaluated without a cluster. Context entries that need one are then left
    /// undefined.
    pub offline: bool,
    /// Whether files stand in for the cluster of an offline evaluation. Then only the entries for
    /// which they have nothing are left undefined.
    pub has_stand_ins: bool,
    pub overrides: Overrides,
    pub lookups: Lookups,
    pub memory: RetainedMemory,
    seed: OnceLock<Option<[u8; 32]>>,
}

impl EvalContext {
    /// A context with default settings, no deadline and no memory limit.
    pub fn at(now: Timestamp) -> Self {
        Self {
            config: EngineConfig::default(),
            now,
            deadline: None,
            budget: Budget::Inline,
            offline: false,
            has_stand_ins: false,
            overrides: Overrides::default(),
            lookups: Lookups::default(),
            memory: RetainedMemory::default(),
            seed: OnceLock::new(),
        }
    }

    /// The seed of the random functions, drawn on first use. It comes from the system's secure
    /// generator, because policies make passwords with those functions.
    pub(crate) fn seed(&self) -> Option<[u8; 32]> {
        *self.seed.get_or_init(|| {
            let mut seed = [0; 32];
            SystemRandom::new().fill(&mut seed).ok()?;
            Some(seed)
        })
    }
}

/// The operator's settings that change what rules do.
#[derive(Clone, Debug, Default)]
pub struct EngineConfig {
    /// The registry of images that name none, in place of Docker Hub. If it is empty, such images
    /// keep no registry.
    pub default_registry: Option<Arc<str>>,
    /// Whether a namespaced policy may call a service.
    pub policies_may_call: bool,
    /// The functions that Go templates may not call.
    pub denied_functions: Vec<String>,
    /// Whether every policy records its mutations on the object, and not only those that ask to.
    pub records_mutations: bool,
}

/// How many steps and how much memory each rule may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Budget {
    /// About a millisecond, for a thread that serves other requests too. A rule that needs more
    /// stops, and asks to be evaluated again with the full budget.
    #[default]
    Inline,
    /// The documented limits. A rule that needs more gives an error.
    Full,
}

/// Counts the memory that outlives a rule, which is its findings and the lookups that it asks for,
/// against a tenant's share.
#[derive(Debug, Default)]
pub struct RetainedMemory {
    /// `None` on the command line, where only the steps of a rule are limited.
    account: Option<Arc<Account>>,
    reservation: Mutex<Option<Reservation>>,
}

impl RetainedMemory {
    pub fn charge_to(&mut self, account: Arc<Account>) {
        self.reservation = Mutex::new(Some(account.empty_reservation()));
        self.account = Some(account);
    }

    pub fn account(&self) -> Option<&Arc<Account>> {
        self.account.as_ref()
    }

    pub fn tenant(&self) -> &Tenant {
        match &self.account {
            Some(account) => &account.tenant,
            None => &Tenant::Cluster,
        }
    }

    /// Reserves `bytes` more, until the context is dropped.
    pub fn retain(&self, bytes: usize) -> Result<(), OverBudget> {
        if bytes == 0 {
            return Ok(());
        }
        match self.lock().as_mut() {
            Some(reservation) => reservation.resize(reservation.bytes() + bytes),
            None => Ok(()),
        }
    }

    /// The number of bytes that are reserved.
    pub fn retained(&self) -> usize {
        self.lock().as_ref().map_or(0, Reservation::bytes)
    }

    /// Releases all but `bytes`.
    pub fn retain_only(&self, bytes: usize) {
        if let Some(reservation) = self.lock().as_mut() {
            // Shrinking cannot fail.
            let _ = reservation.resize(bytes.min(reservation.bytes()));
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Reservation>> {
        self.reservation
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
