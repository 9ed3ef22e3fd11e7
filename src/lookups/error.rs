//! Why a lookup could not be fetched.

use std::net::IpAddr;
use std::time::Duration;

use http::StatusCode;
use lintel_expr::lookup::{LookupError, MAX_ANSWER};
use lintel_expr::memory::OverBudget;
use lintel_object::ObjectId;
use lintel_object::image::oci::Failure;
use tower::BoxError;

use crate::images;
use crate::k8s::{self, Cause};

/// A failed lookup. The message becomes the error of the rule, so it includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] k8s::Error),
    /// The API server answered 401 or 403. Policies look for Kyverno's words in the message.
    #[error("permission denied: {0}")]
    PermissionDenied(k8s::Error),
    #[error("lintel has joined no cluster; start it with --kubeconfig or --in-cluster")]
    NoCluster,
    #[error("this lookup needs --registry")]
    NoRegistries,
    #[error("Namespace {0} does not exist")]
    NoSuchNamespace(String),
    #[error("a ConfigurationPolicy makes no such lookup")]
    Unsupported,

    #[error("{0}")]
    ReadBody(Cause),
    /// The task that hashes or parses a large answer did not finish.
    #[error("{0}")]
    ParseTask(Cause),
    #[error("cannot hold the answer: {0}")]
    ReserveMemory(OverBudget),
    #[error("the list is over the limit of {MAX_ANSWER} bytes; name a namespace")]
    ListTooLarge,

    #[error("too many watches are running")]
    TooManyWatches,
    /// The watch failed with this message.
    #[error("{0}")]
    WatchFailed(String),
    #[error("{0}")]
    WatchStopped(Cause),
    #[error(
        "the watched objects of kind {kind} take more memory than lintel has for them; watch \
         fewer, or raise its limit"
    )]
    WatchTooLarge { kind: String },

    /// The text is Kyverno's, which its users compare to the letter.
    #[error("failed to fetch entry key={}", .0.name)]
    NoSuchEntry(Box<ObjectId>),
    #[error("{entry}: it has no projection `{name}`")]
    NoSuchProjection { entry: Box<ObjectId>, name: String },
    /// The projection of a GlobalContextEntry could not be compiled or evaluated.
    #[error("{entry}: {message}")]
    Projection {
        entry: Box<ObjectId>,
        message: String,
    },

    #[error(transparent)]
    Image(#[from] Failure),

    #[error("the URL has no host")]
    NoHost,
    #[error("cannot resolve {host}: {cause}")]
    ResolveHost { host: String, cause: std::io::Error },
    #[error("calls to {0} are blocked; see --allow-calls-to and --block-calls-to")]
    BlockedAddress(IpAddr),
    #[error("calls to {0} are blocked; see --http-blocklist")]
    InBlocklist(String),
    #[error("this URL of {0} is not permitted; see --http-allowlist")]
    NotInAllowlist(String),
    #[error("the service did not answer within {0:?}; see --api-call-timeout")]
    CallTimeout(Duration),
    #[error("{0}")]
    ConfigureTls(Cause),
    /// The URL or a header of a call to a service is not valid.
    #[error("{0}")]
    BuildRequest(Cause),
    #[error("{0}")]
    SendRequest(Cause),
    #[error("{host} answered {status}")]
    ServiceStatus { host: String, status: StatusCode },
}

impl From<Error> for LookupError {
    fn from(error: Error) -> Self {
        match error {
            Error::Cluster(cause)
                if cause.is_forbidden() || cause.has_code(StatusCode::UNAUTHORIZED) =>
            {
                Self::failed(Error::PermissionDenied(cause))
            }
            Error::Image(failure) => images::lookup_error(failure),
            _ => Self::failed(error),
        }
    }
}

impl Error {
    pub(super) fn parse_task(cause: tokio::task::JoinError) -> Self {
        Self::ParseTask(Cause::new(cause))
    }

    pub(super) fn configure_tls(cause: impl Into<BoxError>) -> Self {
        Self::ConfigureTls(Cause::new(cause))
    }

    pub(super) fn build_request(cause: impl Into<BoxError>) -> Self {
        Self::BuildRequest(Cause::new(cause))
    }
}
