//! Decides when each part of a policy is evaluated, without I/O.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lintel_engine::model::ocm::{ConfigurationPolicy, Interval};
use lintel_engine::ocm::{Part, RetryClass};
use lintel_object::Fields;
use serde_json::Value;

/// A part that keeps changing is evaluated [`BURST`] times at once, and then once in this time.
const RATE_LIMIT_PERIOD: Duration = Duration::from_secs(2);
const BURST: u32 = 4;
/// The delay between two evaluations of a policy, so that close changes share one status update.
const DEBOUNCE: Duration = Duration::from_millis(200);
const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// How often to read what no watch covers. It also limits the backoff for a missing CRD and for an
/// object that keeps changing.
const POLL_INTERVAL: Duration = Duration::from_secs(10);
const INITIAL_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

/// The current time on both clocks. The wall clock is needed only for `status.lastEvaluated`.
#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    timestamp: Timestamp,
}

impl Now {
    pub fn read() -> Self {
        Self {
            instant: Instant::now(),
            timestamp: Timestamp::now(),
        }
    }
}

/// The timing of one policy's evaluations.
#[derive(Default)]
pub struct Schedule {
    /// The digest of the version of the policy that this process last evaluated as a whole.
    evaluated_digest: Option<u64>,
    last_evaluation: Option<Instant>,
    /// The parts whose objects have changed, and that wait for the rate limit or the debounce.
    waiting: BTreeSet<Part>,
    /// When each recently evaluated part will have its full burst again.
    burst_restored_at: HashMap<Part, Instant>,
    retry: Option<Retry>,
    next_poll: Option<Instant>,
    /// For a policy that does not use watches, the digest of the namespaces that it selects.
    selection: Option<u64>,
}

/// The next retry of the parts that have errors.
#[derive(Clone, Copy)]
struct Retry {
    due: Instant,
    earlier_retries: u32,
}

/// Returns the `evaluationInterval` for the compliance state in the policy's status.
pub fn interval(stored: &Value, policy: &ConfigurationPolicy) -> Interval {
    let is_compliant = stored.text(&["status", "compliant"]) == "Compliant";
    *policy.intervals.for_state(is_compliant)
}

fn is_retried(class: RetryClass, interval: Interval) -> bool {
    match class {
        RetryClass::Stale => true,
        RetryClass::Selector | RetryClass::Invalid => false,
        RetryClass::Refused | RetryClass::Read | RetryClass::Template | RetryClass::UnknownKind => {
            interval != Interval::Never
        }
    }
}

/// Whether the status has a result for the policy's current generation.
fn has_current_status(stored: &Value) -> bool {
    !stored.text(&["status", "compliant"]).is_empty()
        && stored.at(&["status", "lastEvaluatedGeneration"])
            == stored.at(&["metadata", "generation"])
}

impl Schedule {
    /// Whether the whole policy is due, whichever objects have changed.
    pub fn is_whole_policy_due(
        &self,
        policy_digest: u64,
        interval: Interval,
        stored: &Value,
        now: Now,
    ) -> bool {
        if !has_current_status(stored) || self.next_poll.is_some_and(|due| due <= now.instant) {
            return true;
        }
        match interval {
            // The watches exist only once this process has evaluated this version.
            Interval::Watch => self.evaluated_digest != Some(policy_digest),
            Interval::Every(period) => self.time_left(period, stored, now).is_zero(),
            Interval::Never => false,
        }
    }

    /// Returns how much of a period is left since the last evaluation. After a restart, the time of
    /// that evaluation comes from the status.
    fn time_left(&self, period: Duration, stored: &Value, now: Now) -> Duration {
        let elapsed = if let Some(evaluated) = self.last_evaluation {
            now.instant.saturating_duration_since(evaluated)
        } else if let Ok(evaluated) = stored
            .text(&["status", "lastEvaluated"])
            .parse::<Timestamp>()
        {
            Duration::try_from(now.timestamp.duration_since(evaluated)).unwrap_or_default()
        } else {
            Duration::MAX
        };
        period.max(MIN_INTERVAL).saturating_sub(elapsed)
    }

    pub fn add_waiting(&mut self, parts: impl Iterator<Item = Part>) {
        self.waiting.extend(parts);
    }

    /// Returns the earliest time at which a part may be evaluated, or `None` if nothing delays it.
    fn earliest_time(&self, part: &Part) -> Option<Instant> {
        let rate_limit = self
            .burst_restored_at
            .get(part)
            .and_then(|restored| restored.checked_sub(RATE_LIMIT_PERIOD * (BURST - 1)));
        let debounce = self.last_evaluation.map(|evaluated| evaluated + DEBOUNCE);
        rate_limit.max(debounce)
    }

    /// Removes and returns the waiting parts that may be evaluated now.
    pub fn take_due_parts(&mut self, now: Instant) -> Vec<Part> {
        self.burst_restored_at.retain(|_, restored| *restored > now);
        let due: Vec<_> = self
            .waiting
            .iter()
            .filter(|part| {
                self.earliest_time(part)
                    .is_none_or(|earliest| earliest <= now)
            })
            .cloned()
            .collect();
        for part in &due {
            self.waiting.remove(part);
            *self.burst_restored_at.entry(part.clone()).or_insert(now) += RATE_LIMIT_PERIOD;
        }
        due
    }

    /// If a retry is due, returns those of the `failed` parts that it covers.
    pub fn due_retries<'a>(
        &self,
        failed: impl Iterator<Item = (&'a Part, RetryClass)>,
        interval: Interval,
        now: Instant,
    ) -> Vec<Part> {
        if self.retry.is_none_or(|retry| retry.due > now) {
            return Vec::new();
        }
        failed
            .filter(|(_, class)| is_retried(*class, interval))
            .map(|(part, _)| part.clone())
            .collect()
    }

    /// Cancels a retry that is due, after it has turned out that there is nothing to evaluate.
    pub fn cancel_due_retry(&mut self, now: Instant) {
        self.retry.take_if(|retry| retry.due <= now);
    }

    pub fn knows_selection(&self) -> bool {
        self.selection.is_some()
    }

    /// Asks for the selected namespaces to be listed. The check waits like a changed part, so it
    /// has the same rate limit.
    pub fn request_selection_check(&mut self) {
        self.waiting = [Part::POLICY].into();
    }

    /// Stores the digest of the selected namespaces, and returns whether it differs from a known
    /// earlier one.
    pub fn replace_selection(&mut self, digest: u64) -> bool {
        self.selection
            .replace(digest)
            .is_some_and(|previous| previous != digest)
    }

    pub fn forget_selection(&mut self) {
        self.selection = None;
    }

    pub fn start_polling(&mut self, now: Instant) {
        self.next_poll.get_or_insert(now + POLL_INTERVAL);
    }

    pub fn stop_polling(&mut self) {
        self.next_poll = None;
    }

    /// Records that `parts` were evaluated. `errors` has the classes of all errors in the report.
    pub fn record_evaluation(
        &mut self,
        parts: &[Part],
        policy_digest: u64,
        errors: &BTreeSet<RetryClass>,
        now: Instant,
    ) {
        self.last_evaluation = Some(now);
        if parts.contains(&Part::POLICY) {
            self.evaluated_digest = Some(policy_digest);
            self.next_poll = None;
            self.waiting.clear();
        }
        self.retry = self.next_retry(errors, now);
    }

    fn next_retry(&self, errors: &BTreeSet<RetryClass>, now: Instant) -> Option<Retry> {
        if !errors
            .iter()
            .any(|class| is_retried(*class, Interval::Watch))
        {
            return None;
        }
        let earlier_retries = match self.retry {
            // An evaluation of other parts does not postpone the retry.
            Some(retry) if retry.due > now => return Some(retry),
            Some(retry) => retry.earlier_retries.saturating_add(1),
            None => 0,
        };
        let may_clear_soon =
            errors.contains(&RetryClass::UnknownKind) || errors.contains(&RetryClass::Stale);
        let limit = if may_clear_soon {
            POLL_INTERVAL
        } else {
            MAX_BACKOFF
        };
        let backoff = INITIAL_BACKOFF.saturating_mul(2_u32.saturating_pow(earlier_retries));
        Some(Retry {
            due: now + backoff.min(limit),
            earlier_retries,
        })
    }

    /// Returns the time until something is due, or `None` if only an event can make it so.
    pub fn next_delay(&self, interval: Interval, stored: &Value, now: Now) -> Option<Duration> {
        let waiting = self
            .waiting
            .iter()
            .map(|part| self.earliest_time(part).unwrap_or(now.instant));
        let periodic = match interval {
            Interval::Every(period) => Some(self.time_left(period, stored, now)),
            Interval::Watch | Interval::Never => None,
        };
        waiting
            .chain(self.retry.map(|retry| retry.due))
            .chain(self.next_poll)
            .map(|due| due.saturating_duration_since(now.instant))
            .chain(periodic)
            .min()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const DIGEST: u64 = 7;
    const MINUTELY: Interval = Interval::Every(Duration::from_secs(60));

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    /// Returns the time of `lastEvaluated` in [`stored`].
    fn start() -> Now {
        Now {
            instant: Instant::now(),
            timestamp: Timestamp::UNIX_EPOCH,
        }
    }

    fn later(now: Now, delay: Duration) -> Now {
        Now {
            instant: now.instant + delay,
            timestamp: now.timestamp + delay,
        }
    }

    /// Returns a policy that was evaluated in its first generation.
    fn stored(generation: u64) -> Value {
        json!({
            "metadata": {"generation": generation},
            "status": {
                "compliant": "Compliant",
                "lastEvaluated": "1970-01-01T00:00:00Z",
                "lastEvaluatedGeneration": 1,
            },
        })
    }

    fn evaluated(errors: &[RetryClass], now: Now) -> Schedule {
        let mut schedule = Schedule::default();
        let errors = errors.iter().copied().collect();
        schedule.record_evaluation(&[Part::POLICY], DIGEST, &errors, now.instant);
        schedule
    }

    #[test]
    fn the_whole_policy_is_due_when_it_is_new_edited_polled_or_past_its_interval() {
        let start = start();
        let restarted = Schedule::default();
        let running = evaluated(&[], start);
        let mut polling = evaluated(&[], start);
        polling.start_polling(start.instant);
        let mut without_time = stored(1);
        without_time["status"]["lastEvaluated"].take();

        let cases = [
            // schedule, interval, stored policy, seconds since the evaluation, expected
            (&running, Interval::Never, json!({}), 0, true),
            (&running, Interval::Never, stored(2), 0, true),
            (&restarted, Interval::Never, stored(1), 999, false),
            (&running, Interval::Watch, stored(1), 999, false),
            (&restarted, Interval::Watch, stored(1), 0, true),
            (&polling, Interval::Watch, stored(1), 9, false),
            (&polling, Interval::Watch, stored(1), 10, true),
            (&running, MINUTELY, stored(1), 59, false),
            (&running, MINUTELY, stored(1), 60, true),
            (&restarted, MINUTELY, stored(1), 59, false),
            (&restarted, MINUTELY, stored(1), 60, true),
            (&restarted, MINUTELY, without_time, 0, true),
            (
                &running,
                Interval::Every(Duration::ZERO),
                stored(1),
                0,
                false,
            ),
        ];
        for (row, (schedule, interval, stored, elapsed, expected)) in cases.into_iter().enumerate()
        {
            let now = later(start, seconds(elapsed));
            let actual = schedule.is_whole_policy_due(DIGEST, interval, &stored, now);
            assert_eq!(actual, expected, "row {row}");
        }
    }

    #[test]
    fn a_changing_part_gets_a_burst_and_is_then_rate_limited() {
        let now = start();
        let mut schedule = Schedule::default();
        for _ in 0..BURST {
            schedule.add_waiting([Part::POLICY].into_iter());
            assert_eq!(schedule.take_due_parts(now.instant), [Part::POLICY]);
        }

        schedule.add_waiting([Part::POLICY].into_iter());
        assert_eq!(schedule.take_due_parts(now.instant), []);
        assert_eq!(
            schedule.next_delay(Interval::Watch, &stored(1), now),
            Some(RATE_LIMIT_PERIOD)
        );
        assert_eq!(
            schedule.take_due_parts(now.instant + RATE_LIMIT_PERIOD),
            [Part::POLICY]
        );
    }

    #[test]
    fn the_next_delay_is_that_of_the_earliest_work() {
        let now = start();
        let mut schedule = evaluated(&[], now);
        assert_eq!(schedule.next_delay(Interval::Watch, &stored(1), now), None);
        assert_eq!(
            schedule.next_delay(MINUTELY, &stored(1), now),
            Some(seconds(60))
        );

        schedule.start_polling(now.instant);
        assert_eq!(
            schedule.next_delay(MINUTELY, &stored(1), now),
            Some(POLL_INTERVAL)
        );

        schedule.request_selection_check();
        assert_eq!(
            schedule.next_delay(MINUTELY, &stored(1), now),
            Some(DEBOUNCE)
        );
    }

    #[test]
    fn errors_back_off_by_their_class() {
        use RetryClass::{Invalid, Read, Selector, Stale, UnknownKind};
        let slow = &[1, 2, 4, 8, 16, 32, 60][..];
        let fast = &[1, 2, 4, 8, 10, 10, 10][..];
        let cases = [
            (&[][..], &[][..]),
            (&[Selector, Invalid], &[]),
            (&[Read, Invalid], slow),
            (&[Read, UnknownKind], fast),
            (&[Stale], fast),
        ];
        for (errors, expected) in cases {
            let mut now = start();
            let mut schedule = evaluated(errors, now);
            let mut delays = Vec::new();
            while delays.len() < 7
                && let Some(delay) = schedule.next_delay(Interval::Watch, &stored(1), now)
            {
                delays.push(delay.as_secs());
                now = later(now, delay);
                let errors = errors.iter().copied().collect();
                schedule.record_evaluation(&[], DIGEST, &errors, now.instant);
            }
            assert_eq!(delays, expected, "{errors:?}");
        }
    }

    #[test]
    fn an_early_evaluation_does_not_postpone_a_retry() {
        let start = start();
        let now = later(start, DEBOUNCE);
        let mut schedule = evaluated(&[RetryClass::Read], start);
        schedule.record_evaluation(&[], DIGEST, &[RetryClass::Read].into(), now.instant);
        let delay = schedule.next_delay(Interval::Watch, &stored(1), now);
        assert_eq!(delay, Some(INITIAL_BACKOFF - DEBOUNCE));
    }

    #[test]
    fn under_never_only_a_stale_part_is_retried() {
        let start = start();
        let cases = [
            // class, interval, seconds since the evaluation, expected
            (RetryClass::Read, Interval::Watch, 0, false),
            (RetryClass::Read, Interval::Watch, 1, true),
            (RetryClass::Read, MINUTELY, 1, true),
            (RetryClass::Read, Interval::Never, 1, false),
            (RetryClass::Stale, Interval::Never, 1, true),
            (RetryClass::Invalid, Interval::Watch, 1, false),
        ];
        for (class, interval, elapsed, expected) in cases {
            let schedule = evaluated(&[RetryClass::Read], start);
            let failed = [(&Part::POLICY, class)].into_iter();
            let parts = schedule.due_retries(failed, interval, start.instant + seconds(elapsed));
            assert_eq!(!parts.is_empty(), expected, "{class:?} {interval:?}");
        }
    }

    #[test]
    fn only_a_due_retry_is_cancelled() {
        let now = start();
        let mut schedule = evaluated(&[RetryClass::Read], now);
        schedule.cancel_due_retry(now.instant);
        assert!(schedule.retry.is_some());
        schedule.cancel_due_retry(now.instant + INITIAL_BACKOFF);
        assert!(schedule.retry.is_none());
    }

    #[test]
    fn the_first_selection_is_no_change() {
        let mut schedule = Schedule::default();
        assert!(!schedule.replace_selection(1));
        assert!(!schedule.replace_selection(1));
        assert!(schedule.replace_selection(2));
        schedule.forget_selection();
        assert!(!schedule.replace_selection(3));
    }
}
