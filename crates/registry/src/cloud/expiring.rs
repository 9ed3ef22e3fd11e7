//! Keeps tokens and keys until they are due, and fetches each only once at a time.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::lock::Mutex;
use jiff::Timestamp;
use lintel_object::image::oci::Failure;

use crate::cache::{Cache, Fingerprint, Lifetime};

const MAX_ENTRIES: usize = 64;
/// A token is renewed this long before it expires, or halfway if its life is short.
const RENEWAL_MARGIN: Duration = Duration::from_secs(5 * 60);
/// Outside a cloud, each search for its metadata service costs a timeout.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(30);
const OUTAGE_LIFETIME: Duration = Duration::from_secs(2);

pub struct Expiring<T> {
    value: T,
    due: Timestamp,
}

impl<T> Expiring<T> {
    pub fn after(value: T, now: Timestamp, duration: Duration) -> Self {
        let due = Lifetime::new(now, duration).end;
        Self { value, due }
    }

    /// For a token that stops working after `seconds`.
    pub fn token(value: T, now: Timestamp, seconds: i64) -> Self {
        let life = Duration::from_secs(seconds.try_into().unwrap_or(0));
        Self::after(value, now, life - RENEWAL_MARGIN.min(life / 2))
    }
}

type Slot<T> = Arc<Mutex<Option<Expiring<Result<T, Failure>>>>>;

pub struct ExpiringCache<T>(Cache<Slot<T>>);

impl<T: Clone> ExpiringCache<T> {
    pub fn new() -> Self {
        Self(Cache::new(MAX_ENTRIES))
    }

    /// `fetch` is run only if what is kept for `key` is due.
    pub async fn get(
        &self,
        key: impl Hash,
        now: Timestamp,
        fetch: impl Future<Output = Result<Expiring<T>, Failure>>,
    ) -> Result<T, Failure> {
        let until_evicted = Lifetime::new(now, Duration::MAX);
        let key = Fingerprint::of(key);
        let slot = self.0.get_or_insert_with(key, until_evicted, Arc::default);
        let mut kept = slot.lock().await;
        if let Some(kept) = &*kept
            && now < kept.due
        {
            return kept.value.clone();
        }

        let fetched = match Box::pin(fetch).await {
            Ok(Expiring { value, due }) => Expiring {
                value: Ok(value),
                due,
            },
            Err(refusal @ Failure::Refused(_)) => {
                Expiring::after(Err(refusal), now, REFUSAL_LIFETIME)
            }
            Err(outage) => Expiring::after(Err(outage), now, OUTAGE_LIFETIME),
        };
        kept.insert(fetched).value.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;
    use crate::testing::{at, finish};

    #[test]
    fn a_token_is_kept_until_shortly_before_it_expires_and_a_refusal_briefly() {
        let cache = ExpiringCache::new();
        let get = |second, answer: Result<&'static str, Failure>| {
            let fetch = ready(answer.map(|token| Expiring::token(token, at(second), 3_600)));
            finish(cache.get("key", at(second), fetch))
        };
        let refusal = Err(Failure::Refused("no".into()));
        assert_eq!(get(0, Ok("first")), Ok("first"));
        assert_eq!(get(3_299, Ok("second")), Ok("first"));
        assert_eq!(get(3_300, refusal.clone()), refusal);
        assert_eq!(get(3_329, Ok("third")), refusal);
        assert_eq!(get(3_330, Ok("third")), Ok("third"));
    }
}
