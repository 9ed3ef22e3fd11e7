//! Why a lookup could not be fetched.

use std::net::IpAddr;

use http::StatusCode;
use lintel_expr::lookup::MAX_ANSWER;
use lintel_expr::memory::OverBudget;
use lintel_object::ObjectId;
use tower::BoxError;

use crate::k8s::{self, Cause};

/// A failed lookup. The message becomes the error of the rule, so it includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] k8s::Error),
    #[error("lintel has joined no cluster; start it with --kubeconfig or --in-cluster")]
    NoCluster,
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

    #[error("{0} does not exist")]
    NoSuchEntry(Box<ObjectId>),
    #[error("{entry}: it has no projection `{name}`")]
    NoSuchProjection { entry: Box<ObjectId>, name: String },
    /// The projection of a GlobalContextEntry could not be compiled or evaluated.
    #[error("{entry}: {message}")]
    Projection {
        entry: Box<ObjectId>,
        message: String,
    },

    #[error("the URL has no host")]
    NoHost,
    #[error("cannot resolve {host}: {cause}")]
    ResolveHost { host: String, cause: std::io::Error },
    #[error("calls to {0} are blocked; see --allow-calls-to and --block-calls-to")]
    BlockedAddress(IpAddr),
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
