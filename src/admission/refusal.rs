//! HTTP errors, for requests that get no AdmissionReview in reply.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};

use super::head::Head;
use crate::lookups::Busy;
use crate::telemetry::Metrics;

/// An overload causes thousands of 429s a second, so only one in this many is logged.
const OVERLOAD_LOG_INTERVAL: u64 = 1_000;

/// An HTTP error response. Unlike a denial, it leaves the decision to the webhook's
/// `failurePolicy`.
pub struct Refusal {
    pub status: StatusCode,
    /// The `reason` label of the metric.
    pub reason: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn malformed(message: String) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            reason: "malformed",
            message,
        }
    }

    pub fn busy(message: String) -> Self {
        Self {
            status: StatusCode::TOO_MANY_REQUESTS,
            reason: "busy",
            message,
        }
    }

    /// Counts and logs the refusal, and builds its response.
    pub fn respond(self, metrics: &Metrics) -> Response {
        self.respond_unparsed(&[], metrics)
    }

    /// Like [`Self::respond`], for a review that has not been parsed. `body` is read only if the
    /// refusal is logged, to name the request.
    pub fn respond_unparsed(self, body: &[u8], metrics: &Metrics) -> Response {
        let Self {
            status,
            reason,
            message,
        } = self;
        let counter = metrics.refusals.with_label_values(&[reason]);
        counter.inc();
        if status != StatusCode::TOO_MANY_REQUESTS || counter.get() % OVERLOAD_LOG_INTERVAL == 1 {
            Head::read(body).identify();
            tracing::warn!(
                status = status.as_u16(),
                reason = message,
                "refused a request"
            );
        }

        // The API server retries only if the response has a `Retry-After` header.
        let retry_after = match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some([(header::RETRY_AFTER, "1")])
            }
            _ => None,
        };
        (status, retry_after, message + "\n").into_response()
    }
}

impl From<Busy> for Refusal {
    fn from(_: Busy) -> Self {
        let message = "lintel has more work than it can do in time; try again, or give it more CPU";
        Self::busy(message.into())
    }
}
