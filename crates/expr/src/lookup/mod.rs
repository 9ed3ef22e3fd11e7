//! Lookups: the data that a rule needs from outside its request.
//!
//! Evaluation does no I/O. A rule asks [`Lookups`] for an answer, and if there is none yet, it
//! stops with a [`Need`]. [`resolve`] then gets the answers from a [`Fetch`] and evaluates again.
//!
//! ```text
//! resolve.rs --evaluate--> rule --get--> answers.rs
//!     |  ^-------Need-------'               ^
//!     '--> Fetch (a cluster, or files) -----'
//! ```

mod answers;
mod image;
mod resolve;

use lintel_object::ObjectId;

pub use self::answers::{Answer, Found, LookupError, Lookups};
pub use self::image::{ImageLookup, ImageQuery, PinnedImage};
pub use self::resolve::{CurrentThread, Fetch, Need, Scheduler, resolve, resolve_blocking};

/// The most bytes that one lookup may answer with.
pub const MAX_ANSWER: usize = 10_000_000;
/// The Secret with the keys to a ConfigurationPolicy's encrypted values.
pub const KEY_SECRET: &str = "policy-encryption-key";
pub const GLOBAL_ENTRY_KIND: &str = "GlobalContextEntry";

/// The GlobalContextEntry that a [`Lookup::Global`] reads.
pub fn global_entry_id(name: &str) -> ObjectId {
    ObjectId::new("kyverno.io/v2", GLOBAL_ENTRY_KIND, "", name)
}

/// A request for data. Equal lookups within one evaluation are fetched once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lookup {
    /// One object, or null if it does not exist. The kind may name a subresource, as in
    /// `Node/status`.
    Object(ObjectId),
    /// The object or subresource at a path of the API server, or null if there is none.
    ObjectAt(String),
    /// The Namespace of a request, or null. Unlike `Object`, it is answered from an informer.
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
    /// The JSON body that a service outside the API server answers an `apiCall` with. A status
    /// outside 2xx is an error.
    Service(ServiceCall),
    /// The value of a call of CEL's `http`, for any status. It is an object with `statusCode`.
    Http(ServiceCall),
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
    /// What a test's context says of an image, or null.
    MockedImage(String),
    /// What a registry says of an image, or of its signatures.
    Image(Box<ImageLookup>),
}

/// An HTTP request to a service: a POST if it has a body, and otherwise a GET.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServiceCall {
    pub url: String,
    pub body: Option<String>,
    pub headers: Vec<(String, String)>,
    pub ca_bundle: String,
    /// Whether lintel may identify itself with its token. A tenant's policy may not ask for that,
    /// or the tenant could collect the token and pass for lintel.
    pub may_send_token: bool,
}

impl ServiceCall {
    fn text_len(&self) -> usize {
        let headers = self.headers.iter();
        let headers: usize = headers.map(|(name, value)| name.len() + value.len()).sum();
        self.url.len() + self.body.as_ref().map_or(0, String::len) + headers + self.ca_bundle.len()
    }
}

impl Lookup {
    /// The approximate size of the lookup itself, in bytes. It is counted because a policy can make
    /// any part of it very long.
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
            Self::Service(call) | Self::Http(call) => call.text_len(),
            Self::DryRun { object, .. } => object.len(),
            Self::Roles { user, groups, .. } => {
                user.len() + groups.iter().map(String::len).sum::<usize>()
            }
            Self::ObjectAt(path) => path.len(),
            Self::Namespace(name)
            | Self::NamespaceLabels(name)
            | Self::Global(name)
            | Self::Host(name)
            | Self::EncryptionKey(name)
            | Self::MockedImage(name) => name.len(),
            Self::Image(lookup) => lookup.text_len(),
        };
        size_of::<Self>() + text
    }

    /// A label for metrics.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Object(_) => "object",
            Self::Namespace(_) | Self::NamespaceLabels(_) => "namespace",
            Self::List { .. } => "list",
            Self::Api { .. } | Self::ObjectAt(_) => "api",
            Self::Service(_) | Self::Http(_) => "service",
            Self::Global(_) => "global",
            Self::Roles { .. } => "roles",
            Self::Host(_) => "host",
            Self::Image(_) | Self::MockedImage(_) => "image",
            Self::Kind { .. } => "kind",
            Self::Schema { .. } => "schema",
            Self::DryRun { .. } => "dry-run",
            Self::EncryptionKey(_) => "object",
        }
    }
}
