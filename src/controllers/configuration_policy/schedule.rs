//! Which parts of a policy are due, and when to look again.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lintel_engine::dialect::ocm::{ConfigurationPolicy, Interval};
use lintel_engine::ocm::{Part, Report, RetryClass};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::interests::{Cover, subject};
use super::{Configurations, Run};
use crate::k8s::{Error, Pages};

/// A part that keeps changing is evaluated [`BURST`] times at once, and from then on once in this
/// time.
const PACE: Duration = Duration::from_secs(2);
const BURST: u32 = 4;
/// Between two evaluations of one policy, so that changes which come together share a status.
const REST: Duration = Duration::from_millis(200);
const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// For a missing CRD, and for what no watch covers.
const POLL: Duration = Duration::from_secs(10);
const MAX_RETRY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Schedule {
    /// Of the version of the policy that this process last evaluated whole.
    digest: Option<u64>,
    evaluated: Option<Instant>,
    /// Parts whose objects have changed, and that wait for their turn.
    waiting: BTreeSet<Part>,
    /// When each part will have its full burst again.
    paces: HashMap<Part, Instant>,
    /// When to try the parts that are in trouble again, and how often that has been done.
    retry: Option<(Instant, u32)>,
    poll: Option<Instant>,
    /// Where no watch drives the policy: a hash of the selected namespaces.
    selection: Option<u64>,
}

pub fn interval(stored: &Value, policy: &ConfigurationPolicy) -> Interval {
    *policy
        .intervals
        .when(stored.text(&["status", "compliant"]) == "Compliant")
}

fn is_retried(trouble: RetryClass, interval: Interval) -> bool {
    match trouble {
        RetryClass::Stale => true,
        RetryClass::Selector | RetryClass::Invalid => false,
        _ => interval != Interval::Never,
    }
}

fn namespaces() -> ObjectId {
    ObjectId::new("v1", "Namespace", "", "")
}

impl Schedule {
    fn turn(&self, part: &Part) -> Option<Instant> {
        let paced = self
            .paces
            .get(part)
            .and_then(|full| full.checked_sub(PACE * (BURST - 1)));
        paced.max(self.evaluated.map(|evaluated| evaluated + REST))
    }

    /// Takes out the waiting parts whose turn it is.
    fn take_waiting(&mut self) -> Vec<Part> {
        let now = Instant::now();
        self.paces.retain(|_, full| *full > now);
        let due: Vec<_> = self
            .waiting
            .iter()
            .filter(|part| self.turn(part) <= Some(now))
            .cloned()
            .collect();
        for part in &due {
            self.waiting.remove(part);
            *self.paces.entry(part.clone()).or_insert(now) += PACE;
        }
        due
    }

    /// How long until an interval has passed.
    fn rest_of(&self, interval: Duration, stored: &Value) -> Duration {
        let last = stored
            .text(&["status", "lastEvaluated"])
            .parse::<Timestamp>()
            .ok();
        let since_stored = last.map(|last| {
            Timestamp::now()
                .duration_since(last)
                .try_into()
                .unwrap_or_default()
        });
        let since = self
            .evaluated
            .map(|evaluated| evaluated.elapsed())
            .or(since_stored);
        interval
            .max(MIN_INTERVAL)
            .saturating_sub(since.unwrap_or(Duration::MAX))
    }

    pub fn note_evaluation(
        &mut self,
        parts: &[Part],
        policy: &ConfigurationPolicy,
        report: &Report,
    ) {
        let now = Instant::now();
        self.evaluated = Some(now);
        if parts.contains(&Part::POLICY) {
            (self.digest, self.poll) = (Some(policy.digest), None);
            self.waiting.clear();
        }
        let troubles: BTreeSet<_> = report.troubles().map(|(_, trouble, _)| trouble).collect();
        self.retry = match (
            troubles
                .first()
                .filter(|it| is_retried(**it, Interval::Watch)),
            self.retry,
        ) {
            (None, _) => None,
            (_, Some((when, tries))) if when > now => Some((when, tries)),
            (Some(trouble), earlier) => {
                let tries = earlier.map_or(0, |(_, tries)| tries.saturating_add(1));
                let is_soon =
                    troubles.contains(&RetryClass::UnknownKind) || *trouble == RetryClass::Stale;
                let wait = MIN_INTERVAL.saturating_mul(2_u32.saturating_pow(tries));
                Some((
                    now + wait.min(if is_soon { POLL } else { MAX_RETRY }),
                    tries,
                ))
            }
        };
    }

    pub fn next(&self, stored: &Value, policy: &ConfigurationPolicy) -> Option<Duration> {
        let now = Instant::now();
        let turns = self
            .waiting
            .iter()
            .map(|part| self.turn(part).unwrap_or(now));
        let moments = turns
            .chain(self.retry.map(|(when, _)| when))
            .chain(self.poll);
        let periodic = if let Interval::Every(it) = interval(stored, policy) {
            Some(self.rest_of(it, stored))
        } else {
            None
        };
        moments
            .map(|moment| moment.saturating_duration_since(now))
            .chain(periodic)
            .min()
    }
}

impl Configurations {
    pub(super) async fn due_parts(
        &self,
        key: &str,
        run: &mut Run,
        policy: &ConfigurationPolicy,
    ) -> Result<Vec<Part>, Error> {
        let Run {
            stored,
            report,
            schedule,
            ..
        } = run;
        let now = Instant::now();
        let interval = interval(stored, policy);
        let changes = self.interests.take_changes(key);
        let is_new = stored.text(&["status", "compliant"]).is_empty()
            || stored.at(&["status", "lastEvaluatedGeneration"])
                != stored.at(&["metadata", "generation"]);
        let mut is_whole = is_new || schedule.poll.is_some_and(|poll| poll <= now);
        let mut parts = Vec::new();
        if interval == Interval::Watch {
            is_whole |= schedule.digest != Some(policy.digest)
                || changes.keys().any(|it| it.name.is_empty());
            schedule
                .waiting
                .extend(changes.keys().flat_map(|id| report.affected(id)));
            parts = schedule.take_waiting();
        } else {
            is_whole |=
                matches!(interval, Interval::Every(it) if schedule.rest_of(it, stored).is_zero());
            if !changes.is_empty() || schedule.selection.is_none() {
                schedule.waiting = [Part::POLICY].into();
            }
            if is_whole || !schedule.take_waiting().is_empty() {
                let selection = self.selection(key, policy).await;
                let selection = selection.inspect_err(|_| schedule.waiting = [Part::POLICY].into());
                // If it is evaluated anyway, its status tells of the failure.
                let selection =
                    selection.or_else(|error| if is_whole { Ok(0) } else { Err(error) })?;
                is_whole |= schedule
                    .selection
                    .replace(selection)
                    .is_some_and(|before| before != selection);
            }
        }
        if schedule.retry.is_some_and(|(when, _)| when <= now) {
            let troubled = report
                .troubles()
                .filter(|(_, trouble, _)| is_retried(*trouble, interval));
            parts.extend(troubled.map(|(part, ..)| part.clone()));
            schedule.retry = schedule.retry.filter(|_| !parts.is_empty());
        }
        Ok(if is_whole {
            vec![Part::POLICY]
        } else {
            report.widened(parts, policy)
        })
    }

    async fn selection(&self, key: &str, policy: &ConfigurationPolicy) -> Result<u64, Error> {
        let Some(selector) = policy.namespaces.as_ref().ok().filter(|it| !it.is_empty()) else {
            return Ok(0);
        };
        self.interests.add(key, &namespaces()).await;
        let drops_terminating = self
            .context
            .settings
            .borrow()
            .features
            .configuration_policies
            .drops_terminating;
        let target = &self.context.target;
        let mut hasher = DefaultHasher::new();
        let mut pages =
            Pages::new(&target.resource(Gvk::new("v1", "Namespace")).await?, "").metadata_only();
        while let Some(page) = pages.next(target).await? {
            for it in page
                .iter()
                .filter(|it| selector.selects(it, drops_terminating))
            {
                it.name().hash(&mut hasher);
            }
        }
        Ok(hasher.finish())
    }

    /// Watches what the results now rest on, and nothing else.
    pub(super) async fn settle_interests(
        &self,
        key: &str,
        run: &mut Run,
        policy: &ConfigurationPolicy,
    ) {
        let is_watching = interval(&run.stored, policy) == Interval::Watch;
        let selects = policy
            .namespaces
            .as_ref()
            .is_ok_and(|selector| !selector.is_empty());
        let subjects = run
            .report
            .watched()
            .filter_map(subject)
            .filter(|_| is_watching);
        let subjects: BTreeSet<_> = subjects
            .chain((selects && !is_watching).then(namespaces))
            .collect();
        let mut is_blind = false;
        for subject in &subjects {
            is_blind |= is_watching && self.interests.add(key, subject).await == Cover::Blind;
        }
        run.schedule.poll =
            is_blind.then(|| run.schedule.poll.unwrap_or_else(|| Instant::now() + POLL));
        run.schedule.selection = run.schedule.selection.filter(|_| !is_watching);
        self.interests.keep_to(key, subjects);
    }
}
