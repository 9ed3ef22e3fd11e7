//! Bounds the connections and the memory that the requests for one image take.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use futures::FutureExt;
use futures::future::BoxFuture;
use http_body_util::BodyExt;
use lintel_expr::memory::{Account, Reservation};
use lintel_object::image::oci::Failure;
use lintel_object::json;
use lintel_registry::{Http, HttpError, Request, Response};
use tokio::sync::Semaphore;

use super::transport::Transport;
use super::unavailable;
use crate::k8s::{Cause, Locked};
use crate::lookups::grow;

const MAX_PARALLEL_REQUESTS: usize = 4;
const MAX_TOTAL_BYTES: usize = 64 << 20;
/// Only the start of an unsuccessful answer is read.
const MAX_ERROR_BYTES: usize = 16 << 10;

/// An [`Http`] whose answers stay charged to an account until it is dropped.
pub struct Meter {
    transport: Arc<Transport>,
    account: Option<Arc<Account>>,
    parallel_requests: Semaphore,
    total_bytes: AtomicUsize,
    reservations: Locked<Vec<Reservation>>,
}

impl Meter {
    pub fn shared(transport: Arc<Transport>, account: Option<Arc<Account>>) -> Arc<dyn Http> {
        Arc::new(Self {
            transport,
            account,
            parallel_requests: Semaphore::new(MAX_PARALLEL_REQUESTS),
            total_bytes: AtomicUsize::new(0),
            reservations: Locked::default(),
        })
    }

    async fn exchange(&self, request: Request) -> Result<Response, HttpError> {
        let _permit = self.parallel_requests.acquire().await;
        let (head, body) = self.transport.send(&request).await?.into_parts();
        let body = if head.status.is_success() {
            self.read(body, request.max_bytes).await.map_err(|cause| {
                HttpError::Exchange(format!("the answer of {}: {cause}", request.host()))
            })?
        } else {
            read_start(body).await
        };
        Ok(Response {
            status: head.status,
            headers: head.headers,
            body,
        })
    }

    async fn read(&self, mut body: Body, max_bytes: usize) -> Result<Vec<u8>, Failure> {
        let mut reservation = reserve(self.account.as_ref(), 0).await?;
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| unavailable(Cause::new(error.into_inner())))?;
            let data = frame.into_data().unwrap_or_default();
            if bytes.len() + data.len() > max_bytes {
                return Err(unavailable(format!(
                    "it is over the limit of {max_bytes} bytes"
                )));
            }
            if self.total_bytes.fetch_add(data.len(), Ordering::Relaxed) > MAX_TOTAL_BYTES {
                return Err(unavailable(format!(
                    "it takes one image over the limit of {MAX_TOTAL_BYTES} bytes"
                )));
            }
            grow(&mut reservation, data.len())
                .await
                .map_err(unavailable)?;
            bytes.extend_from_slice(&data);
        }

        // Nearly every answer is JSON that is about to be parsed.
        let parsed_bytes = json::estimate_parsed_bytes(&bytes);
        grow(&mut reservation, parsed_bytes)
            .await
            .map_err(unavailable)?;
        self.reservations.lock().extend(reservation);
        Ok(bytes)
    }
}

impl Http for Meter {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, HttpError>> {
        self.exchange(request).boxed()
    }
}

/// The status says enough, so a body that breaks off is no error.
async fn read_start(mut body: Body) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < MAX_ERROR_BYTES
        && let Some(Ok(frame)) = body.frame().await
    {
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
    }
    bytes.truncate(MAX_ERROR_BYTES);
    bytes
}

pub async fn reserve(
    account: Option<&Arc<Account>>,
    bytes: usize,
) -> Result<Option<Reservation>, Failure> {
    let mut reservation = account.map(Account::empty_reservation);
    grow(&mut reservation, bytes).await.map_err(unavailable)?;
    Ok(reservation)
}
