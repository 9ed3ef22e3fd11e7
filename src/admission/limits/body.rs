//! The size limits on request bodies: one for each body, and one for all that are being read.
//!
//! Once the tenant of a request is known, its body counts against that tenant's memory budget.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::admission::refusal::Refusal;

/// The API server accepts 3 MiB, but a review has two objects, and escapes `<` as six bytes.
const MAX_BODY_BYTES: usize = 32 << 20;
const MAX_TOTAL_BYTES: usize = 3 * MAX_BODY_BYTES;
const MAX_ORDINARY_BODY_BYTES: usize = 256 << 10;
/// The part of the total that only ordinary bodies may use, so large ones cannot crowd them out.
const RESERVED_BYTES: usize = MAX_BODY_BYTES / 2;
/// How long the rest of a refused body is read and discarded. A client that is cut off while it
/// sends sees a broken pipe instead of the response.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// The shared limit on buffered bodies, with one permit for each byte.
pub struct BodyBudget(Arc<Semaphore>);

/// A complete request body. It counts against the [`BodyBudget`] until it is dropped.
pub struct BufferedBody {
    pub bytes: Vec<u8>,
    permits: Option<OwnedSemaphorePermit>,
}

impl BufferedBody {
    /// Returns the bytes, which then stop counting against the budget.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

impl BodyBudget {
    pub fn new() -> Self {
        Self(Semaphore::new(MAX_TOTAL_BYTES).into())
    }

    pub async fn read(&self, headers: &HeaderMap, mut body: Body) -> Result<BufferedBody, Refusal> {
        let result = match content_length(headers) {
            Some(length) if length > MAX_BODY_BYTES => Err(too_large()),
            _ => self.collect(&mut body).await,
        };
        // Reading would tell a client that sent `Expect: 100-continue` to send its body.
        if result.is_err() && !headers.contains_key(header::EXPECT) {
            let _timed_out = tokio::time::timeout(DRAIN_TIMEOUT, drain(&mut body)).await;
        }
        result
    }

    /// Takes permits as the bytes arrive, so announcing a length and sending nothing takes none.
    async fn collect(&self, body: &mut Body) -> Result<BufferedBody, Refusal> {
        let mut buffered = BufferedBody {
            bytes: Vec::new(),
            permits: None,
        };
        while let Some(frame) = body.frame().await {
            let frame = frame
                .map_err(|error| Refusal::malformed(format!("cannot read the body: {error}")))?;
            if let Some(data) = frame.data_ref() {
                self.append(&mut buffered, data)?;
            }
        }
        Ok(buffered)
    }

    fn append(&self, buffered: &mut BufferedBody, data: &[u8]) -> Result<(), Refusal> {
        let new_length = buffered.bytes.len() + data.len();
        if new_length > MAX_BODY_BYTES {
            return Err(too_large());
        }
        if new_length > MAX_ORDINARY_BODY_BYTES
            && self.0.available_permits() < RESERVED_BYTES + data.len()
        {
            return Err(budget_full());
        }

        let Ok(new_permits) = self.0.clone().try_acquire_many_owned(data.len() as u32) else {
            return Err(budget_full());
        };
        match &mut buffered.permits {
            Some(permits) => permits.merge(new_permits),
            None => buffered.permits = Some(new_permits),
        }
        buffered.bytes.extend_from_slice(data);
        Ok(())
    }
}

fn content_length(headers: &HeaderMap) -> Option<usize> {
    headers
        .get(header::CONTENT_LENGTH)?
        .to_str()
        .ok()?
        .parse()
        .ok()
}

async fn drain(body: &mut Body) {
    while let Some(Ok(_)) = body.frame().await {}
}

fn too_large() -> Refusal {
    let mebibytes = MAX_BODY_BYTES >> 20;
    Refusal {
        status: StatusCode::PAYLOAD_TOO_LARGE,
        reason: "too_large",
        message: format!("the request is over lintel's limit of {mebibytes} MiB"),
    }
}

fn budget_full() -> Refusal {
    let mebibytes = MAX_TOTAL_BYTES >> 20;
    Refusal::busy(format!(
        "lintel holds its limit of {mebibytes} MiB of requests; try again"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn bodies_share_a_budget_until_they_are_dropped() {
        let budget = BodyBudget::new();
        let read = async |length| budget.read(&HeaderMap::new(), vec![0; length].into()).await;

        let refusal = read(MAX_BODY_BYTES + 1).await.err().unwrap();
        assert_eq!(refusal.status, StatusCode::PAYLOAD_TOO_LARGE);

        // These leave only the part that is reserved for ordinary bodies.
        let mut bodies = Vec::new();
        for length in [
            MAX_BODY_BYTES,
            MAX_BODY_BYTES,
            MAX_BODY_BYTES - RESERVED_BYTES,
        ] {
            bodies.push(read(length).await.ok().unwrap());
        }
        let refusal = read(MAX_ORDINARY_BODY_BYTES + 1).await.err().unwrap();
        assert_eq!(refusal.status, StatusCode::TOO_MANY_REQUESTS);
        assert!(read(MAX_ORDINARY_BODY_BYTES).await.is_ok());

        bodies.pop();
        assert!(read(MAX_ORDINARY_BODY_BYTES + 1).await.is_ok());
    }
}
