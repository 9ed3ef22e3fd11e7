//! Why a request to the API server failed.

use http::StatusCode;
use kube::core::Status;

/// A failed request to the API server.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server answered with an error.
    #[error("{}", .0.message)]
    Api(Box<Status>),
    #[error("the API server does not serve {0}; check its spelling, or install its CRD")]
    UnknownKind(String),
    #[error("the answer is over the limit of {0} bytes; ask for less")]
    TooLarge(usize),
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(format!("{:#}", anyhow::Error::from_boxed(cause.into())))
    }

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
