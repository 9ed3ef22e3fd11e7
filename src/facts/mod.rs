//! What a rule may need from outside its request, and what is known so far.
//!
//! Evaluation does no I/O. A rule that lacks a fact stops with a [`Need`]; the caller fetches it and runs the
//! rule again. The clock and the random seed are fixed per request, so every round asks the same questions.

mod stand_ins;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use jiff::Timestamp;
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::Value;

pub use self::stand_ins::{StandIns, set_dotted};
use crate::object::ObjectId;

/// The most bytes that one lookup may answer with.
pub const LARGEST_ANSWER: usize = 10_000_000;
/// The Secret with the keys to a ConfigurationPolicy's encrypted values.
pub const KEY_SECRET: &str = "policy-encryption-key";
/// The failure of a lookup that was to be kept current by a watch, if its kind cannot be watched.
pub const UNWATCHABLE: &str = "watch not supported on this resource";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lookup {
    /// One object, or null if it does not exist. The kind may name a subresource, as in `Node/status`.
    Object(ObjectId),
    /// The whole of the Namespace that a request is in, or null. Many requests ask for the same one.
    Namespace(String),
    /// The labels of a Namespace.
    NamespaceLabels(String),
    /// A list of all the objects of a kind, in one namespace unless that is empty.
    List { api_version: String, kind: String, namespace: String },
    /// The reply of the API server to a GET, or to a POST of `body`.
    Api { path: String, body: Option<String> },
    /// The reply of a service outside the API server.
    Service(ServiceCall),
    /// The data of a GlobalContextEntry, as `ENTRY` or `ENTRY.PROJECTION`.
    Global(String),
    /// `{roles, clusterRoles}` that bindings give a user.
    Roles { user: String, groups: Vec<String> },
    /// The list of addresses that a host name resolves to.
    Host(String),
    /// `{plural, namespaced}` for a kind that is served, and null for one that is not.
    Kind { api_version: String, kind: String },
    /// What the API server would store if the object were replaced by this JSON. A refusal is an answer too: a
    /// `Status` with its `code` and `message`.
    DryRun { id: ObjectId, object: String },
    /// The Secret [`KEY_SECRET`] of this namespace, or null. It is in the cluster of the policies, not of their objects.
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
            Self::DryRun { .. } => "dry-run",
            Self::EncryptionKey(_) => "object",
        }
    }
}

/// What a lookup found, or why it failed.
pub type Answer = Result<Arc<Value>, String>;

/// What evaluation is waiting for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Need {
    pub lookups: BTreeSet<Lookup>,
    /// A rule outgrew its brief budget. It wants a thread where it holds up nobody, and [`Facts::patient`].
    pub time: bool,
}

impl Need {
    pub fn add(&mut self, other: Self) {
        self.lookups.extend(other.lookups);
        self.time |= other.time;
    }

    /// `value`, unless something is needed.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self == Self::default() { Ok(value) } else { Err(self) }
    }
}

#[derive(Debug)]
pub struct Facts {
    pub now: Timestamp,
    /// Whether rules get their full step budget.
    pub patient: bool,
    /// A rule that would start after this is in error instead.
    pub deadline: Option<Instant>,
    /// For files judged without a cluster. Context entries that would be fetched are then left undefined.
    pub offline: bool,
    pub stand_ins: StandIns,
    /// In place of the usual one. If it is empty, images without a registry keep none.
    pub default_registry: Option<Arc<str>>,
    /// Whether a namespaced Policy may call a service.
    pub policies_may_call: bool,
    /// The functions that Go templates may not call.
    pub denied_functions: Vec<String>,
    /// Whether every policy notes its mutations on the object, and not only those that ask to.
    pub records_mutations: bool,
    seed: OnceLock<Option<[u8; 32]>>,
    known: HashMap<Lookup, Answer>,
}

impl Facts {
    pub fn at(now: Timestamp) -> Self {
        Self {
            now,
            patient: false,
            deadline: None,
            offline: false,
            stand_ins: StandIns::default(),
            default_registry: None,
            policies_may_call: false,
            denied_functions: Vec::new(),
            records_mutations: false,
            seed: OnceLock::new(),
            known: HashMap::new(),
        }
    }

    pub fn get(&self, lookup: Lookup) -> Result<&Answer, Need> {
        self.known.get(&lookup).ok_or_else(|| Need { lookups: [lookup].into(), time: false })
    }

    pub fn learn(&mut self, lookup: Lookup, answer: Answer) {
        self.known.insert(lookup, answer);
    }

    /// Unguessable, as policies make passwords from it. It is drawn when first asked for.
    pub fn seed(&self) -> Option<[u8; 32]> {
        *self.seed.get_or_init(|| {
            let mut seed = [0; 32];
            SystemRandom::new().fill(&mut seed).ok().map(|()| seed)
        })
    }
}
