//! What a rule may need from outside its request, and what is known so far.
//!
//! Evaluation does no I/O. A rule that lacks a fact stops with a [`Need`]; the caller fetches it
//! and runs the rule again. The clock and the random seed are fixed per request, so every round
//! asks the same questions.

mod overrides;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use jiff::Timestamp;
use lintel_object::ObjectId;
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::Value;

pub use self::overrides::{Overrides, set_dotted};
use crate::memory::{Account, OverBudget, Reservation, Tenant};

/// The most bytes that one lookup may answer with.
pub const MAX_ANSWER: usize = 10_000_000;
/// The Secret with the keys to a ConfigurationPolicy's encrypted values.
pub const KEY_SECRET: &str = "policy-encryption-key";
/// The failure of a lookup that was to be kept current by a watch, if its kind cannot be watched.
pub const UNWATCHABLE: &str = "watch not supported on this resource";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lookup {
    /// One object, or null if it does not exist. The kind may name a subresource, as in
    /// `Node/status`.
    Object(ObjectId),
    /// The whole of the Namespace that a request is in, or null. Many requests ask for the same
    /// one.
    Namespace(String),
    /// The labels of a Namespace.
    NamespaceLabels(String),
    /// A list of all the objects of a kind, in one namespace unless that is empty.
    List {
        api_version: String,
        kind: String,
        namespace: String,
    },
    /// The reply of the API server to a GET, or to a POST of `body`.
    Api { path: String, body: Option<String> },
    /// The reply of a service outside the API server.
    Service(ServiceCall),
    /// The data of a GlobalContextEntry, as `ENTRY` or `ENTRY.PROJECTION`.
    Global(String),
    /// `{roles, clusterRoles}` that bindings give a user, for a request in `namespace`.
    Roles {
        user: String,
        groups: Vec<String>,
        namespace: String,
    },
    /// The list of addresses that a host name resolves to.
    Host(String),
    /// `{plural, namespaced}` for a kind that is served, and null for one that is not.
    Kind { api_version: String, kind: String },
    /// The reduced schema of a kind that is not built in, by which an apply configuration is
    /// merged.
    Schema { api_version: String, kind: String },
    /// What the API server would store if the object were replaced by this JSON. A refusal is an
    /// answer too: a `Status` with its `code` and `message`.
    DryRun { id: ObjectId, object: String },
    /// The Secret [`KEY_SECRET`] of this namespace, or null. It is in the cluster of the policies,
    /// not of their objects.
    EncryptionKey(String),
    /// What a registry says of an image. Only a test's context can answer.
    Image(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServiceCall {
    pub url: String,
    pub body: Option<String>,
    pub headers: Vec<(String, String)>,
    pub ca_bundle: String,
}

impl Lookup {
    /// About how much memory the question takes. A policy can make each part of it as long as it
    /// likes.
    pub fn footprint(&self) -> usize {
        let text = match self {
            Self::Object(id) => {
                id.api_version.len() + id.kind.len() + id.namespace.len() + id.name.len()
            }
            Self::List {
                api_version,
                kind,
                namespace,
            } => api_version.len() + kind.len() + namespace.len(),
            Self::Kind { api_version, kind } | Self::Schema { api_version, kind } => {
                api_version.len() + kind.len()
            }
            Self::Api { path, body } => path.len() + body.as_ref().map_or(0, String::len),
            Self::Service(ServiceCall {
                url,
                body,
                headers,
                ca_bundle,
            }) => {
                let headers: usize = headers
                    .iter()
                    .map(|(name, value)| name.len() + value.len())
                    .sum();
                url.len() + body.as_ref().map_or(0, String::len) + headers + ca_bundle.len()
            }
            Self::DryRun { object, .. } => object.len(),
            Self::Roles { user, groups, .. } => {
                user.len() + groups.iter().map(String::len).sum::<usize>()
            }
            Self::Namespace(name)
            | Self::NamespaceLabels(name)
            | Self::Global(name)
            | Self::Host(name)
            | Self::EncryptionKey(name)
            | Self::Image(name) => name.len(),
        };
        size_of::<Self>() + text
    }

    /// A label for metrics.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Object(_) => "object",
            Self::Namespace(_) | Self::NamespaceLabels(_) => "namespace",
            Self::List { .. } => "list",
            Self::Api { .. } => "api",
            Self::Service(_) => "service",
            Self::Global(_) => "global",
            Self::Roles { .. } => "roles",
            Self::Host(_) => "host",
            Self::Image(_) => "image",
            Self::Kind { .. } => "kind",
            Self::Schema { .. } => "schema",
            Self::DryRun { .. } => "dry-run",
            Self::EncryptionKey(_) => "object",
        }
    }
}

/// What a lookup found, or why it failed.
pub type Answer = Result<Arc<Value>, String>;

/// A value that a lookup found, with what only its source can tell.
#[derive(Clone, Debug, Default)]
pub struct Found {
    pub value: Arc<Value>,
    /// It is made from Secrets, though it may not look like one.
    pub is_secret: bool,
    /// It counts against the memory budget for as long as this is held. `None` for what a cache
    /// holds anyway.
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

/// What evaluation is waiting for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Need {
    pub lookups: BTreeSet<Lookup>,
    /// A rule outgrew its brief budget. It wants a thread where it holds up nobody, and
    /// [`Facts::patient`].
    pub time: bool,
}

impl Need {
    pub fn add(&mut self, other: Self) {
        self.lookups.extend(other.lookups);
        self.time |= other.time;
    }

    /// `value`, unless something is needed.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self == Self::default() {
            Ok(value)
        } else {
            Err(self)
        }
    }
}

#[derive(Debug)]
pub struct Facts {
    pub now: Timestamp,
    /// Whether rules get their full step budget.
    pub patient: bool,
    /// A rule that would start after this is in error instead.
    pub deadline: Option<Instant>,
    /// For files judged without a cluster. Context entries that would be fetched are then left
    /// undefined.
    pub offline: bool,
    pub overrides: Overrides,
    /// In place of the usual one. If it is empty, images without a registry keep none.
    pub default_registry: Option<Arc<str>>,
    /// Whether a namespaced Policy may call a service.
    pub policies_may_call: bool,
    /// The functions that Go templates may not call.
    pub denied_functions: Vec<String>,
    /// Whether every policy notes its mutations on the object, and not only those that ask to.
    pub records_mutations: bool,
    /// Whether the objects of a [`Lookup::List`] keep their managed fields, which are most of their
    /// memory.
    pub lists_managed_fields: bool,
    seed: OnceLock<Option<[u8; 32]>>,
    known: HashMap<Lookup, Answer>,
    /// The lookups whose answers are made from Secrets.
    secret: BTreeSet<Lookup>,
    reservations: Vec<Arc<Reservation>>,
    /// Without one, as on the command line, a rule is limited only in its steps.
    account: Option<Arc<Account>>,
    /// For what rules leave behind: their findings, and the lookups that they ask for.
    retained: Mutex<Option<Reservation>>,
}

impl Facts {
    pub fn at(now: Timestamp) -> Self {
        Self {
            now,
            patient: false,
            deadline: None,
            offline: false,
            overrides: Overrides::default(),
            default_registry: None,
            policies_may_call: false,
            denied_functions: Vec::new(),
            records_mutations: false,
            lists_managed_fields: false,
            seed: OnceLock::new(),
            known: HashMap::new(),
            secret: BTreeSet::new(),
            reservations: Vec::new(),
            account: None,
            retained: Mutex::default(),
        }
    }

    pub fn get(&self, lookup: Lookup) -> Result<&Answer, Need> {
        self.known.get(&lookup).ok_or_else(|| Need {
            lookups: [lookup].into(),
            time: false,
        })
    }

    pub fn learn(&mut self, lookup: Lookup, answer: Answer) {
        self.known.insert(lookup, answer);
    }

    pub fn learn_found(&mut self, lookup: Lookup, found: Result<Found, String>) {
        let answer = found.map(
            |Found {
                 value,
                 is_secret,
                 reservation,
             }| {
                if is_secret {
                    self.secret.insert(lookup.clone());
                }
                self.reservations.extend(reservation);
                value
            },
        );
        self.learn(lookup, answer);
    }

    pub fn is_secret(&self, lookup: &Lookup) -> bool {
        self.secret.contains(lookup)
    }

    pub fn charge_to(&mut self, account: Arc<Account>) {
        self.retained = Some(account.empty_reservation()).into();
        self.account = Some(account);
    }

    pub fn account(&self) -> Option<&Arc<Account>> {
        self.account.as_ref()
    }

    pub fn tenant(&self) -> &Tenant {
        self.account
            .as_ref()
            .map_or(&Tenant::Cluster, |account| &account.tenant)
    }

    /// Counts bytes that outlive the rule that made them.
    pub fn retain(&self, bytes: usize) -> Result<(), OverBudget> {
        if bytes == 0 {
            return Ok(());
        }
        self.lock_retained()
            .as_mut()
            .map_or(Ok(()), |retained| retained.resize(retained.bytes() + bytes))
    }

    pub fn retained(&self) -> usize {
        self.lock_retained().as_ref().map_or(0, Reservation::bytes)
    }

    /// Gives back all but `bytes`, when a round's findings are dropped.
    pub fn retain_only(&self, bytes: usize) {
        if let Some(retained) = self.lock_retained().as_mut() {
            let _shrinking_cannot_fail = retained.resize(bytes.min(retained.bytes()));
        }
    }

    fn lock_retained(&self) -> MutexGuard<'_, Option<Reservation>> {
        self.retained.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Unguessable, as policies make passwords from it. It is drawn when first asked for.
    pub fn seed(&self) -> Option<[u8; 32]> {
        *self.seed.get_or_init(|| {
            let mut seed = [0; 32];
            SystemRandom::new().fill(&mut seed).ok().map(|()| seed)
        })
    }
}
