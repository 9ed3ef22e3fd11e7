//! The next step for an UpdateRequest after an attempt to process it. This does no I/O.

use std::time::Duration;

use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use crate::controllers::generate::error::Error;
use crate::update_requests::Status;

/// The delay after each read that does not show a request's change. Together they exceed the minute
/// that the API server allows for a request.
const CONFIRMATION_DELAYS: [Duration; 5] = [
    Duration::from_millis(50),
    Duration::from_millis(500),
    Duration::from_secs(3),
    Duration::from_secs(15),
    Duration::from_secs(45),
];

/// From this many failures on, an unchanged message is written only when the count is a power of
/// two.
const MIN_FAILURES_TO_SKIP_STATUS: u64 = 10;

/// The UID and generation of an UpdateRequest. A bump changes it, and a status update does not.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestVersion {
    pub uid: String,
    generation: u64,
}

impl RequestVersion {
    pub fn from_object(stored: &Value) -> Self {
        let generation = stored.at(&["metadata", "generation"]).as_u64();
        Self {
            uid: stored.uid().into(),
            generation: generation.unwrap_or_default(),
        }
    }
}

/// The result of an attempt that did not fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// All rules have run for all changes, or the policy has been deleted.
    Processed,
    /// A catch-up has ended, or its policy has been deleted.
    CaughtUp,
    /// A catch-up continues after this delay.
    CatchingUp(Duration),
    /// A change is not visible in the cluster yet, or the policy is not loaded yet.
    Unconfirmed,
}

/// What to do with an UpdateRequest.
#[derive(Debug, PartialEq)]
pub enum NextStep<'a> {
    /// Process it again after this delay.
    Wait(Duration),
    /// Write this status, and then delete it.
    Finish(Status<'a>),
    /// Like `Finish`, for an UpdateRequest that stayed unconfirmed for too long.
    GiveUp(Status<'a>),
}

/// The counts of the unsuccessful attempts for one UpdateRequest.
#[derive(Default)]
pub struct Retries {
    /// The version that `waits` applies to. A bump starts the count again.
    waited_for: Option<RequestVersion>,
    waits: usize,
    failures: u64,
}

impl Retries {
    /// Counts an attempt that did not fail. `generated` are the objects of the finished rules.
    pub fn next_step<'a>(
        &mut self,
        outcome: Outcome,
        stored: &Value,
        generated: &'a [&'a ObjectId],
    ) -> NextStep<'a> {
        match outcome {
            Outcome::CatchingUp(delay) => NextStep::Wait(delay),
            Outcome::Processed if generated.is_empty() => NextStep::Finish(Status::Skip {
                message: "no rule called for an object",
            }),
            Outcome::Processed | Outcome::CaughtUp => NextStep::Finish(Status::Completed {
                message: (),
                generated_resources: generated,
            }),
            Outcome::Unconfirmed => match self.count_wait(stored) {
                Some(delay) => NextStep::Wait(delay),
                None => NextStep::GiveUp(Status::Skip {
                    message: "the change was never stored",
                }),
            },
        }
    }

    /// Returns the next delay, or `None` if all have been used.
    fn count_wait(&mut self, stored: &Value) -> Option<Duration> {
        let version = Some(RequestVersion::from_object(stored));
        if self.waited_for != version {
            self.waited_for = version;
            self.waits = 0;
        }
        let delay = CONFIRMATION_DELAYS.get(self.waits).copied();
        self.waits += 1;
        delay
    }

    /// Counts a failed attempt, which is always retried. Returns the status to write, or `None` if
    /// a lasting failure is not worth another write.
    pub fn count_failure<'a>(
        &mut self,
        error: &Error,
        stored: &Value,
        generated: &'a [&'a ObjectId],
    ) -> Option<Status<'a>> {
        // A previous leader may have counted failures too.
        let stored_count = stored.at(&["status", "retryCount"]).as_u64().unwrap_or(0);
        self.failures = self.failures.max(stored_count) + 1;

        let message = error.to_string();
        let should_write = self.failures < MIN_FAILURES_TO_SKIP_STATUS
            || self.failures.is_power_of_two()
            || stored.text(&["status", "message"]) != message;
        should_write.then_some(Status::Failed {
            message,
            retry_count: self.failures,
            generated_resources: generated,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stored(generation: u64) -> Value {
        json!({"metadata": {"uid": "u", "generation": generation}})
    }

    #[test]
    fn a_finished_request_is_skipped_only_if_its_rules_gave_no_object() {
        let id = ObjectId::new("v1", "ConfigMap", "a", "made");
        let one = &[&id][..];
        let none = &[][..];
        let completed = |generated_resources| {
            NextStep::Finish(Status::Completed {
                message: (),
                generated_resources,
            })
        };
        let skipped = NextStep::Finish(Status::Skip {
            message: "no rule called for an object",
        });
        let delay = Duration::from_secs(2);

        let cases = [
            (Outcome::Processed, one, completed(one)),
            (Outcome::Processed, none, skipped),
            (Outcome::CaughtUp, none, completed(none)),
            (Outcome::CatchingUp(delay), none, NextStep::Wait(delay)),
        ];
        for (outcome, generated, expected) in cases {
            let step = Retries::default().next_step(outcome, &stored(1), generated);
            assert_eq!(step, expected);
        }
    }

    #[test]
    fn an_unconfirmed_request_is_given_up_after_all_delays_unless_it_is_bumped() {
        let mut retries = Retries::default();
        let mut next_step =
            |generation| retries.next_step(Outcome::Unconfirmed, &stored(generation), &[]);
        for delay in CONFIRMATION_DELAYS {
            assert_eq!(next_step(1), NextStep::Wait(delay));
        }
        let never_stored = Status::Skip {
            message: "the change was never stored",
        };
        assert_eq!(next_step(1), NextStep::GiveUp(never_stored));
        assert_eq!(next_step(2), NextStep::Wait(CONFIRMATION_DELAYS[0]));
    }

    #[test]
    fn a_lasting_failure_is_written_only_when_its_count_doubles_or_its_message_changes() {
        let error = Error::BrokenPolicy;
        let same = "the policy does not compile";
        // The count in memory, the stored count and message, and the count that is written.
        let cases = [
            (0, 0, "", Some(1)),
            (8, 8, same, Some(9)),
            (9, 9, same, None),
            (15, 9, same, Some(16)),
            (0, 31, same, Some(32)),
            (20, 16, "another failure", Some(21)),
        ];
        for (failures, stored_count, message, written_count) in cases {
            let mut retries = Retries {
                failures,
                ..Retries::default()
            };
            let stored = json!({"status": {"retryCount": stored_count, "message": message}});
            let expected = written_count.map(|retry_count| Status::Failed {
                message: same.into(),
                retry_count,
                generated_resources: &[],
            });
            assert_eq!(retries.count_failure(&error, &stored, &[]), expected);
        }
    }
}
