//! Reads the answer to a lookup, and charges it to the memory budget.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::body::{Bytes, HttpBody};
use http::StatusCode;
use http_body_util::BodyExt;
use lintel_expr::EvalContext;
use lintel_expr::lookup::{Found, MAX_ANSWER};
use lintel_expr::memory::{Account, OverBudget, Reservation, footprint};
use lintel_object::json::{self, ParseError};
use ring::digest;
use serde_json::{Map, Value};
use tower::BoxError;

use super::{Error, FairSemaphore};
use crate::k8s::{self, Cause, Locked};

/// Reading more of an answer than this needs a permit.
const MAX_SMALL_ANSWER_BYTES: usize = 64 << 10;
const MAX_LARGE_READS: usize = 3;
const MAX_LARGE_READS_PER_TENANT: usize = 1;
/// A request that waits for memory may hold memory that another one waits for, so the wait is
/// short.
const MEMORY_TIMEOUT: Duration = Duration::from_secs(2);
const MEMORY_RETRY_DELAY: Duration = Duration::from_millis(10);

/// How a response becomes the value that a policy sees.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    /// The body, which must be JSON.
    Json,
    /// As CEL's `http` gives it. A JSON object gains the key `statusCode`. Any other body goes
    /// under the key `body`, as null if it is not JSON.
    WithStatus(StatusCode),
}

/// The SHA-256 of an answer's text, and the format in which it was read.
type AnswerKey = (Vec<u8>, Format);

/// A parser of response bodies. Requests that receive the same large answer share one parsed copy.
pub struct AnswerReader {
    large_reads: FairSemaphore,
    /// The large answers that are in use.
    shared: Locked<HashMap<AnswerKey, SharedAnswer>>,
}

/// A large answer, which is freed when the last request drops it.
struct SharedAnswer {
    value: Weak<Value>,
    reservation: Weak<Reservation>,
}

impl Default for AnswerReader {
    fn default() -> Self {
        Self {
            large_reads: FairSemaphore::new(MAX_LARGE_READS, MAX_LARGE_READS_PER_TENANT),
            shared: Locked::default(),
        }
    }
}

impl AnswerReader {
    /// Reads a body and parses it.
    pub async fn read(
        &self,
        body: impl HttpBody<Data = Bytes, Error: std::error::Error + Send + Sync + 'static>,
        format: Format,
        cx: &EvalContext,
    ) -> Result<Found, Error> {
        let mut body = pin!(body);
        let mut text = Vec::new();
        read_until_over(body.as_mut(), &mut text, MAX_SMALL_ANSWER_BYTES).await?;
        if text.len() <= MAX_SMALL_ANSWER_BYTES {
            let reservation = reserve(cx, json::estimate_parsed_bytes(&text)).await?;
            return parse(&text, format, reservation);
        }

        let ticket = self.large_reads.enqueue(cx.memory.tenant());
        let _permit = ticket.acquire().await;
        read_until_over(body.as_mut(), &mut text, MAX_ANSWER).await?;
        if text.len() > MAX_ANSWER {
            return Err(k8s::Error::TooLarge(MAX_ANSWER).into());
        }
        self.share_or_parse(text, format, cx).await
    }

    async fn share_or_parse(
        &self,
        text: Vec<u8>,
        format: Format,
        cx: &EvalContext,
    ) -> Result<Found, Error> {
        let measure = tokio::task::spawn_blocking(move || {
            let hash = digest::digest(&digest::SHA256, &text).as_ref().to_vec();
            let parsed_bytes = json::estimate_parsed_bytes(&text);
            (hash, parsed_bytes, text)
        });
        let (hash, parsed_bytes, text) = measure.await.map_err(Error::parse_task)?;
        let key = (hash, format);
        if let Some(found) = self.find_shared(&key) {
            return Ok(found);
        }

        let reservation = reserve(cx, parsed_bytes).await?;
        let parsing = tokio::task::spawn_blocking(move || parse(&text, format, reservation));
        let found = parsing.await.map_err(Error::parse_task)??;
        self.share(key, &found);
        Ok(found)
    }

    fn find_shared(&self, key: &AnswerKey) -> Option<Found> {
        let shared = self.shared.lock();
        let answer = shared.get(key)?;
        Some(Found {
            value: answer.value.upgrade()?,
            is_secret: false,
            reservation: Some(answer.reservation.upgrade()?),
        })
    }

    /// Offers an answer to other requests, if it is charged to a budget.
    fn share(&self, key: AnswerKey, found: &Found) {
        let Some(reservation) = &found.reservation else {
            return;
        };
        let answer = SharedAnswer {
            value: Arc::downgrade(&found.value),
            reservation: Arc::downgrade(reservation),
        };
        let mut shared = self.shared.lock();
        shared.retain(|_, answer| answer.value.strong_count() > 0);
        shared.insert(key, answer);
    }
}

/// Appends to `text` until the body ends or `text` is longer than `max_bytes`.
async fn read_until_over(
    mut body: Pin<&mut impl HttpBody<Data = Bytes, Error: Into<BoxError>>>,
    text: &mut Vec<u8>,
    max_bytes: usize,
) -> Result<(), Error> {
    while text.len() <= max_bytes
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|error| Error::ReadBody(Cause::new(error)))?;
        if let Some(data) = frame.data_ref() {
            text.extend_from_slice(data);
        }
    }
    Ok(())
}

fn parse(text: &[u8], format: Format, reservation: Option<Reservation>) -> Result<Found, Error> {
    let value = match (json::parse(text), format) {
        (Ok(body), Format::Json) => body,
        (Ok(body), Format::WithStatus(status)) => with_status(body, status),
        (Err(ParseError::Malformed(_)), Format::WithStatus(status)) => {
            with_status(Value::Null, status)
        }
        (Err(error), _) => return Err(k8s::Error::InvalidJson(error).into()),
    };
    Ok(Found::new(value, reservation))
}

fn with_status(body: Value, status: StatusCode) -> Value {
    let mut fields = match body {
        Value::Object(fields) => fields,
        other => Map::from_iter([("body".into(), other)]),
    };
    fields.insert("statusCode".into(), status.as_u16().into());
    fields.into()
}

/// Makes an answer from a value that is already in memory.
pub async fn charge_to_budget(value: Value, cx: &EvalContext) -> Result<Found, Error> {
    let reservation = reserve(cx, footprint(&value)).await?;
    Ok(Found::new(value, reservation))
}

/// Reserves memory in the account of `cx`. Returns `None` if `cx` has no account.
pub async fn reserve(cx: &EvalContext, bytes: usize) -> Result<Option<Reservation>, Error> {
    let mut reservation = cx.memory.account().map(Account::empty_reservation);
    grow(&mut reservation, bytes).await?;
    Ok(reservation)
}

/// Adds to a reservation that [`reserve`] returned.
pub async fn grow(reservation: &mut Option<Reservation>, extra_bytes: usize) -> Result<(), Error> {
    let Some(reservation) = reservation else {
        return Ok(());
    };
    let bytes = reservation.bytes() + extra_bytes;
    resize_when_available(reservation, bytes, Instant::now() + MEMORY_TIMEOUT)
        .await
        .map_err(Error::ReserveMemory)
}

/// Resizes a reservation. If the budget is full, waits until `deadline` for memory to be released.
pub async fn resize_when_available(
    reservation: &mut Reservation,
    bytes: usize,
    deadline: Instant,
) -> Result<(), OverBudget> {
    loop {
        match reservation.resize(bytes) {
            Err(OverBudget::Full) if Instant::now() < deadline => {
                tokio::time::sleep(MEMORY_RETRY_DELAY).await;
            }
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::Full;
    use jiff::Timestamp;
    use lintel_expr::memory::{MemoryBudget, Tenant};

    use super::*;

    #[tokio::test]
    async fn equal_answers_share_memory_and_others_count_against_the_budget() {
        // One request may hold 1.3 MiB.
        let budget = MemoryBudget::for_process_limit(4 << 20);
        let mut cx = EvalContext::at(Timestamp::now());
        cx.memory.charge_to(budget.account(Tenant::Cluster));
        let reader = AnswerReader::default();
        let read = async |letter: &str, mebibytes: usize| {
            let text = Value::from(letter.repeat(mebibytes << 20)).to_string();
            reader
                .read(Full::new(Bytes::from(text)), Format::Json, &cx)
                .await
        };

        let first = read("a", 1).await.unwrap();
        let second = read("a", 1).await.unwrap();
        assert!(Arc::ptr_eq(&first.value, &second.value));

        let error = read("b", 1).await.unwrap_err().to_string();
        assert!(error.contains("memory that one request may hold"));

        drop(first);
        drop(second);
        assert!(read("b", 1).await.is_ok());

        let error = read("c", 10).await.unwrap_err().to_string();
        assert!(error.contains("over the limit of 10000000 bytes"));
    }

    #[tokio::test]
    async fn a_large_answer_is_not_shared_with_one_of_another_status() {
        let budget = MemoryBudget::for_process_limit(64 << 20);
        let mut cx = EvalContext::at(Timestamp::now());
        cx.memory.charge_to(budget.account(Tenant::Cluster));
        let reader = AnswerReader::default();
        let text = Bytes::from(Value::from("a".repeat(1 << 20)).to_string());
        let read = async |format| {
            let body = Full::new(text.clone());
            reader.read(body, format, &cx).await.unwrap()
        };

        let plain = read(Format::Json).await;
        let found = read(Format::WithStatus(StatusCode::OK)).await;
        let missing = read(Format::WithStatus(StatusCode::NOT_FOUND)).await;
        assert_eq!(found.value["body"], *plain.value);
        assert_eq!(found.value["statusCode"], 200);
        assert_eq!(missing.value["statusCode"], 404);
    }
}
