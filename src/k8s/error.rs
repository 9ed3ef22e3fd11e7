//! Why a request to the API server failed.

use std::fmt;

use http::StatusCode;
use kube::core::Status;
use lintel_object::ObjectId;
use lintel_object::json::ParseError;
use tower::BoxError;

/// A failed request to the API server.
///
/// The message is complete, because it ends up in denials, events and statuses. A variant keeps its
/// cause in a field and prints it. It does not also return the cause from `source()`, which would
/// make `anyhow` print it twice.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server answered with an error.
    #[error("{}", .0.message)]
    Api(Box<Status>),
    #[error("the API server does not serve {0}; check its spelling, or install its CRD")]
    UnknownKind(String),
    #[error("discovery failed (it needs Kubernetes 1.30): {0}")]
    Discovery(Box<Error>),
    #[error("the API server has no schema for it")]
    NoSchema,

    #[error("{0:?} cannot be the name of an object")]
    InvalidName(String),
    #[error("{0} needs a namespace")]
    MissingNamespace(Box<ObjectId>),
    #[error("{setting} must be a URL like http://HOST:PORT, https://... or socks5://...")]
    InvalidProxy { setting: String },
    #[error("{0}")]
    BuildRequest(Cause),

    /// The request could not be sent, or its response could not be read.
    #[error("{0}")]
    Transport(Cause),
    #[error("the API server did not answer")]
    Timeout,
    /// The response body is longer than this many bytes.
    #[error("the answer is over the limit of {0} bytes; ask for less")]
    TooLarge(usize),
    #[error("the answer is not usable JSON: {0}")]
    InvalidJson(ParseError),
    #[error("the list is not usable JSON: {0}")]
    InvalidList(ParseError),
    #[error("{0}")]
    ReservePageMemory(tokio::sync::AcquireError),

    #[error("{kind} has no resourceVersion to watch from")]
    NoResourceVersion { kind: String },
    /// A watch request failed, or one of its events could not be read.
    #[error("{0}")]
    Watch(Cause),
    #[error("the watch ended")]
    WatchEnded,

    /// One attempt to acquire or renew the Lease took too long.
    #[error("no answer in time")]
    LeaseTimeout,
    /// A certificate for the TLS Secret could not be generated.
    #[error("{0}")]
    IssueCertificate(Cause),
}

/// An error from a library, which prints with all its sources, as in `outer: inner`.
#[derive(Debug)]
pub struct Cause(BoxError);

impl Cause {
    pub fn new(error: impl Into<BoxError>) -> Self {
        Self(error.into())
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        for source in std::iter::successors(self.0.source(), |error| error.source()) {
            write!(f, ": {source}")?;
        }
        Ok(())
    }
}

impl Error {
    /// The error for a response with this code and body. A proxy's response may hold no `Status`.
    pub(super) fn from_response(code: StatusCode, body: &[u8]) -> Self {
        let mut status: Status = serde_json::from_slice(body).unwrap_or_default();
        status.code = code.as_u16();
        if status.message.is_empty() {
            status.message = code.to_string();
        }
        Self::Api(status.boxed())
    }

    /// The API server's answer, if it gave one.
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Api(status) => Some(status),
            _ => None,
        }
    }

    /// Whether the response had this HTTP code. The code is more reliable than `reason`, which an
    /// admission webhook may set to anything.
    pub fn has_code(&self, code: StatusCode) -> bool {
        self.status().is_some_and(|status| code == status.code)
    }

    /// Whether the object has changed since it was read, or exists already.
    pub fn is_conflict(&self) -> bool {
        self.has_code(StatusCode::CONFLICT)
    }

    /// Whether the object, its namespace or the whole path does not exist.
    pub fn is_not_found(&self) -> bool {
        self.has_code(StatusCode::NOT_FOUND)
    }

    /// Whether a named object does not exist. A path that is not served is also a 404, but names
    /// no object.
    pub fn is_object_not_found(&self) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        self.is_not_found() && details.is_some_and(|details| !details.name.is_empty())
    }

    pub fn is_forbidden(&self) -> bool {
        self.has_code(StatusCode::FORBIDDEN)
    }

    pub fn is_bad_request(&self) -> bool {
        self.has_code(StatusCode::BAD_REQUEST)
    }

    /// Whether the object failed the API server's validation.
    pub fn is_invalid(&self) -> bool {
        self.has_code(StatusCode::UNPROCESSABLE_ENTITY)
    }

    /// Whether a create was refused because its namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        let Some(details) = self.status().and_then(|status| status.details.as_ref()) else {
            return false;
        };
        let mut causes = details.causes.iter();
        self.is_forbidden() && causes.any(|cause| cause.reason == "NamespaceTerminating")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_is_printed_once() {
        let cause = anyhow::anyhow!("refused").context("cannot connect");
        let error = Error::Transport(Cause::new(cause));
        assert_eq!(error.to_string(), "cannot connect: refused");

        let wrapped = anyhow::Error::from(error).context("cannot start");
        assert_eq!(
            format!("{wrapped:#}"),
            "cannot start: cannot connect: refused"
        );
    }
}
