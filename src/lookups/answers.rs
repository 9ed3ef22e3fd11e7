//! Reads the answer to a lookup within the memory budget. Equal large answers are parsed and held
//! once.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::body::{Bytes, HttpBody};
use http_body_util::BodyExt;
use lintel_expr::EvalContext;
use lintel_expr::lookup::{Found, MAX_ANSWER};
use lintel_expr::memory::{Account, OverBudget, Reservation, footprint};
use lintel_object::json;
use ring::digest;
use serde_json::Value;

use super::lanes::Lanes;
use crate::k8s::{Error, Locked};

/// In bytes of text. The rest of a longer answer is read only in its turn.
const SMALL_ANSWER: usize = 64 << 10;
const LARGE_AT_ONCE: usize = 3;
/// Whoever waits for memory may hold some that another is waiting for, so the wait is short.
const MAX_WAIT: Duration = Duration::from_secs(2);
const BETWEEN_TRIES: Duration = Duration::from_millis(10);

pub struct Answers {
    large: Lanes,
    /// The large answers that some request holds, by the SHA-256 of their text.
    held: Locked<HashMap<Vec<u8>, Held>>,
}

struct Held {
    value: Weak<Value>,
    reservation: Weak<Reservation>,
}

impl Default for Answers {
    fn default() -> Self {
        Self {
            large: Lanes::new(LARGE_AT_ONCE, 1),
            held: Locked::default(),
        }
    }
}

impl Answers {
    pub async fn read(
        &self,
        body: impl HttpBody<Data = Bytes, Error: std::error::Error + Send + Sync + 'static>,
        cx: &EvalContext,
    ) -> Result<Found, Error> {
        let mut body = pin!(body);
        let mut text = Vec::new();
        let mut read_past = async |text: &mut Vec<u8>, length: usize| {
            while text.len() <= length
                && let Some(frame) = body.frame().await
            {
                text.extend_from_slice(
                    frame
                        .map_err(Error::other)?
                        .data_ref()
                        .map_or(&[], |data| data),
                );
            }
            Ok::<_, Error>(text.len() > length)
        };
        if !read_past(&mut text, SMALL_ANSWER).await? {
            let reservation = reserve(cx, json::estimate_parsed_bytes(&text)).await?;
            return parse(&text, reservation);
        }
        let place = self.large.join(cx.memory.tenant());
        let _turn = place.turn().await;
        if read_past(&mut text, MAX_ANSWER).await? {
            return Err(Error::TooLarge(MAX_ANSWER));
        }
        self.share_or_parse(text, cx).await
    }

    async fn share_or_parse(&self, text: Vec<u8>, cx: &EvalContext) -> Result<Found, Error> {
        let measure = move || {
            (
                digest::digest(&digest::SHA256, &text).as_ref().to_vec(),
                json::estimate_parsed_bytes(&text),
                text,
            )
        };
        let (hash, weight, text) = tokio::task::spawn_blocking(measure)
            .await
            .map_err(Error::other)?;
        let shared = self
            .held
            .lock()
            .get(&hash)
            .and_then(|held| held.value.upgrade().zip(held.reservation.upgrade()));
        if let Some((value, reservation)) = shared {
            return Ok(Found {
                value,
                is_secret: false,
                reservation: Some(reservation),
            });
        }
        let reservation = reserve(cx, weight).await?;
        let found = tokio::task::spawn_blocking(move || parse(&text, reservation))
            .await
            .map_err(Error::other)??;
        if let Some(reservation) = &found.reservation {
            let mut held = self.held.lock();
            held.retain(|_, held| held.value.strong_count() > 0);
            held.insert(
                hash,
                Held {
                    value: Arc::downgrade(&found.value),
                    reservation: Arc::downgrade(reservation),
                },
            );
        }
        Ok(found)
    }
}

fn parse(text: &[u8], reservation: Option<Reservation>) -> Result<Found, Error> {
    let value = json::parse(text)
        .map_err(|error| Error::Other(format!("the answer is not usable JSON: {error}")))?;
    Ok(Found::new(value, reservation))
}

/// For a value that is in memory already.
pub async fn counted(value: Value, cx: &EvalContext) -> Result<Found, Error> {
    let reservation = reserve(cx, footprint(&value)).await?;
    Ok(Found::new(value, reservation))
}

/// `None` where no budget applies.
pub async fn reserve(cx: &EvalContext, bytes: usize) -> Result<Option<Reservation>, Error> {
    let mut reservation = cx.memory.account().map(Account::empty_reservation);
    grow(&mut reservation, bytes).await?;
    Ok(reservation)
}

pub async fn grow(reservation: &mut Option<Reservation>, more: usize) -> Result<(), Error> {
    let Some(reservation) = reservation else {
        return Ok(());
    };
    let grown = resize_by(
        reservation,
        reservation.bytes() + more,
        Instant::now() + MAX_WAIT,
    )
    .await;
    grown.map_err(|cause| Error::Other(format!("cannot hold the answer: {cause}")))
}

/// Waits until others have given back enough, or until `deadline`.
pub async fn resize_by(
    reservation: &mut Reservation,
    bytes: usize,
    deadline: Instant,
) -> Result<(), OverBudget> {
    loop {
        match reservation.resize(bytes) {
            Err(OverBudget::Full) if Instant::now() < deadline => {
                tokio::time::sleep(BETWEEN_TRIES).await
            }
            resized => return resized,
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
    async fn equal_answers_are_held_once_and_others_count_against_the_budget() {
        // One request may hold 1.3 MiB.
        let budget = MemoryBudget::for_process_limit(4 << 20);
        let mut cx = EvalContext::at(Timestamp::now());
        cx.memory.charge_to(budget.account(Tenant::Cluster));
        let answers = Answers::default();
        let read = async |letter: &str| {
            let text = Value::from(letter.repeat(1 << 20)).to_string();
            answers.read(Full::new(Bytes::from(text)), &cx).await
        };

        let first = read("a").await.unwrap();
        let second = read("a").await.unwrap();
        assert!(Arc::ptr_eq(&first.value, &second.value));
        assert!(
            read("b")
                .await
                .unwrap_err()
                .to_string()
                .contains("memory that one request may hold")
        );
        drop((first, second));
        assert!(read("b").await.is_ok());
        assert!(
            read(&"c".repeat(10))
                .await
                .unwrap_err()
                .to_string()
                .contains("over the limit of 10000000 bytes")
        );
    }
}
