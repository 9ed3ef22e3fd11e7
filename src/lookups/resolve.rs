//! Evaluates rules repeatedly, fetching their lookups in between, until they need nothing more.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use lintel_expr::EvalContext;
use lintel_expr::lookup::{Fetch, Found, ImageQuery, Lookup, LookupError, Need, resolve};

use super::scheduler::{Queueing, Shedding};
use super::{Authors, Busy, Resolver, until_deadline};
use crate::telemetry::spans;

const MAX_LOOKUPS: usize = 1_000;

impl Resolver {
    /// Runs `evaluate` until it has all the data that it needs.
    ///
    /// This always finishes. A lookup that is not answered in time fails, and a rule that starts
    /// after the deadline gives an error.
    pub async fn resolve<T>(
        &self,
        cx: &mut EvalContext,
        evaluate: impl FnMut(&EvalContext) -> Result<T, Need>,
    ) -> T {
        self.resolve_for(Authors::Cluster, cx, evaluate).await
    }

    /// Like [`Self::resolve`], for rules that a tenant may have written.
    pub async fn resolve_for<T>(
        &self,
        authors: Authors,
        cx: &mut EvalContext,
        evaluate: impl FnMut(&EvalContext) -> Result<T, Need>,
    ) -> T {
        let fetcher = LimitedFetcher::new(self, cx);
        let scheduler = Queueing {
            resolver: self,
            authors,
        };
        let Ok(result) = resolve(cx, &fetcher, &scheduler, evaluate).await;
        result
    }

    /// Like [`Self::resolve_for`], but fails at once if the work would time out in the queue.
    ///
    /// It can fail only at the moment when the work turns out to be slow. A later refusal would
    /// waste the time that the request has already waited and run.
    pub async fn try_resolve<T>(
        &self,
        authors: Authors,
        cx: &mut EvalContext,
        evaluate: impl FnMut(&EvalContext) -> Result<T, Need>,
    ) -> Result<T, Busy> {
        let fetcher = LimitedFetcher::new(self, cx);
        let scheduler = Shedding(Queueing {
            resolver: self,
            authors,
        });
        resolve(cx, &fetcher, &scheduler, evaluate).await
    }
}

/// A [`Fetch`] that enforces one request's limits on the number and the duration of lookups.
struct LimitedFetcher<'a> {
    resolver: &'a Resolver,
    lookups_started: AtomicUsize,
    /// Earlier than the request's deadline, to leave time for evaluating the rules afterwards.
    deadline: Option<Instant>,
}

impl<'a> LimitedFetcher<'a> {
    fn new(resolver: &'a Resolver, cx: &EvalContext) -> Self {
        let deadline = cx.deadline.map(|deadline| {
            let time_left = deadline.saturating_duration_since(Instant::now());
            deadline - time_left / 8
        });
        Self {
            resolver,
            lookups_started: AtomicUsize::new(0),
            deadline,
        }
    }

    /// Signatures are fetched in the round after the digests. A registry that hangs must leave time
    /// for that round, or the images of other registries would be errors too.
    fn deadline_for(&self, lookup: &Lookup) -> Option<Instant> {
        let deadline = self.deadline?;
        match lookup {
            Lookup::Image(image) if matches!(image.query, ImageQuery::Digest(_)) => {
                Some(deadline - deadline.saturating_duration_since(Instant::now()) / 2)
            }
            _ => Some(deadline),
        }
    }
}

impl Fetch for LimitedFetcher<'_> {
    /// Enough for all the images of a Pod to wait for their registries together.
    const CONCURRENCY: usize = 32;

    async fn fetch(&self, lookup: &Lookup, cx: &EvalContext) -> Result<Found, LookupError> {
        if self.lookups_started.fetch_add(1, Ordering::Relaxed) >= MAX_LOOKUPS {
            return Err(LookupError::TooMany { limit: MAX_LOOKUPS });
        }

        let start = Instant::now();
        let result = match until_deadline(
            self.deadline_for(lookup),
            self.resolver.fetch(lookup, cx),
        )
        .await
        {
            Some(result) => result.map_err(LookupError::from),
            None => Err(LookupError::DeadlineExceeded),
        };

        let duration = start.elapsed();
        let outcome = if result.is_ok() { "ok" } else { "error" };
        let durations = self.resolver.metrics.lookup_seconds.series();
        durations
            .with_label_values(&[lookup.kind(), outcome])
            .observe(duration.as_secs_f64());
        spans::record_lookup(lookup, &result, duration);
        // The lookup and its error are not logged, because either may hold text from a Secret.
        tracing::debug!(
            lookup = lookup.kind(),
            result = outcome,
            microseconds = duration.as_micros() as u64,
            "made a lookup"
        );
        result
    }
}
