//! The limits on request bodies: one for each, and one for all that are being read. From then on, a
//! body counts against its tenant's share of the memory budget.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::lookups::Busy;

/// The API server takes 3 MiB, but a review holds two objects and writes `<` as six bytes.
pub const LARGEST: usize = 32 << 20;
const IN_FLIGHT: usize = 3 * LARGEST;
/// Longer bodies leave some room free, so that they cannot have ordinary reviews refused.
const ORDINARY: usize = 256 << 10;
const KEPT_FREE: usize = LARGEST / 2;
/// A client that is cut off while it sends sees a broken pipe, and not the reason.
const DRAIN: Duration = Duration::from_secs(2);

pub struct Refusal {
    pub status: StatusCode,
    /// A label for metrics.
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

    pub fn too_large() -> Self {
        let message = format!(
            "the request is over lintel's limit of {} MiB",
            LARGEST >> 20
        );
        Self {
            status: StatusCode::PAYLOAD_TOO_LARGE,
            reason: "too_large",
            message,
        }
    }

    fn busy() -> Self {
        let message = format!(
            "lintel holds its limit of {} MiB of requests; try again",
            IN_FLIGHT >> 20
        );
        Self {
            status: StatusCode::TOO_MANY_REQUESTS,
            reason: "busy",
            message,
        }
    }
}

impl From<Busy> for Refusal {
    fn from(Busy: Busy) -> Self {
        Self {
            message: "lintel has more work than it can do in time; try again, or give it more CPU"
                .into(),
            ..Self::busy()
        }
    }
}

#[derive(Clone)]
pub struct BodyBudget(Arc<Semaphore>);

/// A body, which takes up room until it is dropped.
pub struct BufferedBody {
    pub bytes: Vec<u8>,
    room: Option<OwnedSemaphorePermit>,
}

impl BufferedBody {
    /// Gives its room back.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

impl BodyBudget {
    pub fn new() -> Self {
        Self(Semaphore::new(IN_FLIGHT).into())
    }

    pub async fn read(&self, headers: &HeaderMap, mut body: Body) -> Result<BufferedBody, Refusal> {
        let announced = headers
            .get(header::CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse().ok())
            .unwrap_or(0_usize);
        let held = if announced > LARGEST {
            Err(Refusal::too_large())
        } else {
            self.collect(&mut body).await
        };
        if held.is_err() && !headers.contains_key(header::EXPECT) {
            let _unfinished = tokio::time::timeout(DRAIN, async {
                while let Some(Ok(_)) = body.frame().await {}
            })
            .await;
        }
        held
    }

    /// Room is taken as bytes arrive, so announcing a length and sending nothing takes none.
    async fn collect(&self, body: &mut Body) -> Result<BufferedBody, Refusal> {
        let mut held = BufferedBody {
            bytes: Vec::new(),
            room: None,
        };
        while let Some(frame) = body.frame().await {
            let frame = frame
                .map_err(|error| Refusal::malformed(format!("cannot read the body: {error}")))?;
            let Some(data) = frame.data_ref() else {
                continue;
            };
            if held.bytes.len() + data.len() > LARGEST {
                return Err(Refusal::too_large());
            }
            if held.bytes.len() + data.len() > ORDINARY
                && self.0.available_permits() < KEPT_FREE + data.len()
            {
                return Err(Refusal::busy());
            }
            let more = self
                .0
                .clone()
                .try_acquire_many_owned(data.len() as u32)
                .map_err(|_| Refusal::busy())?;
            match &mut held.room {
                Some(room) => room.merge(more),
                None => held.room = Some(more),
            }
            held.bytes.extend_from_slice(data);
        }
        Ok(held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn bodies_share_a_limit_and_give_their_room_back() {
        let room = BodyBudget::new();
        let read = async |bytes| room.read(&HeaderMap::new(), vec![0; bytes].into()).await;
        assert_eq!(
            read(LARGEST + 1).await.err().unwrap().status,
            StatusCode::PAYLOAD_TOO_LARGE
        );
        let mut held = Vec::new();
        for length in [LARGEST, LARGEST, LARGEST - KEPT_FREE] {
            held.push(read(length).await.ok().unwrap());
        }
        assert_eq!(
            read(ORDINARY + 1).await.err().unwrap().status,
            StatusCode::TOO_MANY_REQUESTS
        );
        assert!(read(ORDINARY).await.is_ok());
        held.pop();
        assert!(read(ORDINARY + 1).await.is_ok());
    }
}
