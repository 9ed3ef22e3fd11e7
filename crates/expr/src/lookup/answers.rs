//! The answers to lookups, as far as they have been fetched.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::{Lookup, Need};
use crate::memory::Reservation;

/// The value that a lookup found, or why it failed.
pub type Answer = Result<Arc<Value>, LookupError>;

/// Why a lookup failed. It becomes an error of the rule that asked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LookupError {
    /// The answer was to be kept current by a watch, and its kind cannot be watched.
    #[error("watch not supported on this resource")]
    Unwatchable,
    #[error("there was no answer before the request's deadline")]
    DeadlineExceeded,
    #[error("the request needs more than {limit} lookups")]
    TooMany { limit: usize },
    /// Only a cluster or a registry could answer, and the command line lacks the flag for it.
    #[error("this lookup needs {0}")]
    NeedsFlag(&'static str),
    /// A definite no from a registry or a verifier, such as a missing tag or a bad signature.
    #[error("{0}")]
    Refused(String),
    /// The source failed. Each source has errors of its own, so this holds their text.
    #[error("{0}")]
    Failed(String),
}

impl LookupError {
    pub fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}

/// A value that a lookup found, together with what only its source knows about it.
#[derive(Clone, Debug, Default)]
pub struct Found {
    pub value: Arc<Value>,
    /// Whether the value is derived from Secrets, even if it does not look like one.
    pub is_secret: bool,
    /// Keeps the value counted against the memory budget. `None` for a value that a cache holds
    /// anyway.
    pub reservation: Option<Arc<Reservation>>,
}

impl Found {
    pub fn new(value: Value, reservation: Option<Reservation>) -> Self {
        Self {
            value: value.into(),
            is_secret: false,
            reservation: reservation.map(Arc::new),
        }
    }
}

impl From<Arc<Value>> for Found {
    fn from(value: Arc<Value>) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }
}

/// The lookups of one request that have been answered so far.
#[derive(Debug, Default)]
pub struct Lookups {
    /// Whether the items of a [`Lookup::List`] keep their `managedFields`, which are most of their
    /// memory.
    pub keep_managed_fields: bool,
    answers: HashMap<Lookup, Answer>,
    derived_from_secrets: BTreeSet<Lookup>,
    reservations: Vec<Arc<Reservation>>,
}

impl Lookups {
    /// The answer, or a [`Need`] for it if it has not been fetched yet.
    pub fn get(&self, lookup: Lookup) -> Result<&Answer, Need> {
        self.answers.get(&lookup).ok_or_else(|| Need {
            lookups: [lookup].into(),
            ..Need::default()
        })
    }

    /// Whether the answer is derived from Secrets.
    pub fn is_secret(&self, lookup: &Lookup) -> bool {
        self.derived_from_secrets.contains(lookup)
    }

    /// How many lookups have been answered.
    pub fn count(&self) -> usize {
        self.answers.len()
    }

    pub fn insert(&mut self, lookup: Lookup, answer: Answer) {
        self.answers.insert(lookup, answer);
    }

    pub(super) fn insert_found(&mut self, lookup: Lookup, found: Result<Found, LookupError>) {
        if let Ok(found) = &found {
            if found.is_secret {
                self.derived_from_secrets.insert(lookup.clone());
            }
            self.reservations.extend(found.reservation.clone());
        }
        self.insert(lookup, found.map(|found| found.value));
    }
}
