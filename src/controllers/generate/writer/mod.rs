//! The writer, which runs one rule for one trigger and makes the writes that the rule plans.
//!
//! ```text
//! mod.rs     checks for a loop, evaluates the rule, and starts over after a conflict
//! apply.rs   reads the live object and makes one write, if decide.rs says that it is needed
//! notify.rs  logs, metrics, events and reports
//! ```

mod apply;
mod decide;
mod notify;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use lintel_engine::eval::{Finding, Mode, Request, Verdict, Write, WriteKind};
use lintel_engine::model::{Policy, PolicySet, Rule};
use lintel_expr::secrets::redact_api_error;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::adoption::Candidates;
use super::error::Error;
use super::evaluate::{Evaluated, LoadedPolicy};
use super::index::SyncedVersion;
use super::labels::{Evidence, Lineage};
use super::provenance::{Loop, Provenance, downstream_depth, find_provenance};
use super::state::SharedState;
use crate::controllers::runtime::repair_backoff::RepairBackoff;
use crate::k8s;

/// How often a rule is evaluated and applied while its writes keep conflicting.
const MAX_ATTEMPTS: u32 = 5;
/// The delay after a conflict is this times the number of attempts so far.
const CONFLICT_DELAY: Duration = Duration::from_millis(10);
/// A failure message stays in memory for as long as its work is pending, so it is truncated.
const MAX_MESSAGE_LENGTH: usize = 2_000;

/// The part of the trigger controller that generates resources and mutates existing ones.
pub struct Writer {
    state: Arc<SharedState>,
    repair_backoff: RepairBackoff,
}

/// The input for running one rule for one trigger.
pub struct RuleRun<'a> {
    pub set: &'a PolicySet,
    pub policy: &'a Policy,
    pub rule: &'a Rule,
    pub request: Request<'a>,
    /// The downstream resources that someone changed after they were in sync. Repairs of these are
    /// subject to a backoff, in case another controller keeps changing them.
    pub drifted: &'a [ObjectId],
    /// Whether the trigger has fired. If not, the rule runs only to restore what is missing or out
    /// of sync.
    pub has_fired: bool,
    /// Whether the request is one of lintel's own writes.
    pub is_caused_by_lintel: bool,
    /// If the rule runs only because of labels, the objects that have those labels.
    pub candidates: Option<&'a Candidates>,
}

impl RuleRun<'_> {
    fn evidence(&self) -> Evidence {
        match self.candidates {
            Some(_) => Evidence::Labels,
            None => Evidence::Trigger,
        }
    }

    /// Whether the trigger may get an event or a report. Anyone can name a trigger in labels, so
    /// labels count only if the rule does generate something for them.
    fn concerns_trigger(&self, attempt: &Attempt) -> bool {
        self.candidates.is_none() || !attempt.objects.is_empty()
    }
}

/// The result of running a rule. A rule that was stopped because of a loop has no error, since a
/// retry would not help.
#[derive(Default)]
pub struct RuleResult {
    /// The planned objects that are now as desired, whether or not they had to be written.
    pub objects: Vec<ObjectId>,
    pub error: Option<Error>,
}

/// The failures of one policy for one trigger, kept from one reconcile to the next.
#[derive(Default)]
pub struct RuleFailures {
    /// The message of each rule's latest event, by the rule's name. It is not emitted twice.
    reported: HashMap<String, String>,
    /// The objects that a failed rule looked up and did not find.
    pub missing_objects: Vec<ObjectId>,
}

impl RuleFailures {
    /// Lets the next failure cause an event even if it has the same message as the last.
    pub fn forget_reported(&mut self) {
        self.reported.clear();
    }
}

/// The result of evaluating a rule once and making its writes.
#[derive(Default)]
struct Attempt {
    objects: Vec<ObjectId>,
    failures: Vec<String>,
    stopped_by: Option<Loop>,
    has_conflict: bool,
}

impl Attempt {
    /// Returns all failures and the reason for a stop. It is empty if there are none.
    fn message(&self) -> String {
        let mut parts = self.failures.clone();
        if let Some(reason) = &self.stopped_by {
            parts.push(reason.to_string());
        }
        let message = parts.join("; ");
        if message.len() <= MAX_MESSAGE_LENGTH {
            return message;
        }
        format!("{message:.MAX_MESSAGE_LENGTH$}...")
    }

    fn add_write_error(&mut self, finding: &Finding, write: &Write, error: &Error) {
        self.has_conflict |= error.is_conflict();
        // The API server's message may quote the object.
        let may_contain_secret = finding.has_read_secret || write.object.is_secret();
        let cause = match error {
            Error::Cluster(k8s::Error::Api(status)) if may_contain_secret => {
                redact_api_error(status.code, &status.message)
            }
            error => error.to_string(),
        };
        let id = ObjectId::from_object(&write.object);
        self.failures.push(format!("cannot write {id}: {cause}"));
    }
}

impl Writer {
    pub fn new(state: Arc<SharedState>) -> Self {
        Self {
            state,
            repair_backoff: RepairBackoff::default(),
        }
    }

    /// Runs a rule, makes its writes, and reports the result.
    ///
    /// `patched` holds the targets that earlier runs for the same request have patched. They are
    /// skipped, because a patch may not be idempotent.
    pub async fn run_rule(
        &self,
        run: &RuleRun<'_>,
        patched: &mut HashSet<ObjectId>,
        failures: &mut RuleFailures,
    ) -> RuleResult {
        let attempt = match self.check_for_loop(run).await {
            Ok(depth) => self.run_with_retries(run, depth, patched, failures).await,
            Err(reason) => Attempt {
                stopped_by: Some(reason),
                ..Attempt::default()
            },
        };

        let message = attempt.message();
        if !message.is_empty() {
            notify::rule_failed(&self.state.context, run, &attempt, &message, failures);
        }
        let error = if attempt.failures.is_empty() {
            None
        } else {
            let rule = run.rule.name.clone();
            Some(Error::Rule { rule, message })
        };
        RuleResult {
            objects: attempt.objects,
            error,
        }
    }

    /// Returns the depth of the objects that the run generates, unless it would continue a loop.
    async fn check_for_loop(&self, run: &RuleRun<'_>) -> Result<u64, Loop> {
        if run.rule.generation().is_none() {
            return Ok(0);
        }
        let trigger = run.request.subject();
        let provenance = find_provenance(&self.state, run.set, trigger).await;
        downstream_depth(run.policy, run.rule, trigger, provenance)
    }

    /// Evaluates the rule and makes its writes. After a conflict, the rule is evaluated again.
    async fn run_with_retries(
        &self,
        run: &RuleRun<'_>,
        depth: u64,
        patched: &mut HashSet<ObjectId>,
        failures: &mut RuleFailures,
    ) -> Attempt {
        let context = &self.state.context;
        let loaded = LoadedPolicy {
            set: run.set,
            policy: run.policy,
        };
        let mut attempts = 0;
        loop {
            let mut evaluated = loaded
                .evaluate(context, &[run.rule], &run.request, Mode::Plan)
                .await;
            if let Some(candidates) = run.candidates {
                candidates.restrict_writes(&context.cluster, &mut evaluated.findings);
            }
            if run.policy.semantics().filters_targets {
                self.drop_filtered_targets(&mut evaluated.findings);
            }
            let attempt = self.apply_findings(run, &evaluated, depth, patched).await;
            attempts += 1;
            if attempt.has_conflict && attempts < MAX_ATTEMPTS {
                tokio::time::sleep(CONFLICT_DELAY * attempts).await;
                continue;
            }

            if !attempt.failures.is_empty() {
                for finding in &mut evaluated.findings {
                    finding.verdict = Verdict::Error(attempt.message());
                    finding.writes = Vec::new();
                }
                failures
                    .missing_objects
                    .extend(evaluated.missing_objects().cloned());
            }
            if run.concerns_trigger(&attempt) {
                notify::report_findings(context, run, &mut evaluated.findings);
            }
            return attempt;
        }
    }

    /// Removes the writes to the targets that `resourceFilters` leave out.
    fn drop_filtered_targets(&self, findings: &mut [Finding]) {
        let settings = self.state.context.settings.borrow();
        for finding in findings {
            finding.writes.retain(|write| {
                write.kind == WriteKind::Generate
                    || !settings.filters_out(&Request::for_existing(&write.object))
            });
        }
    }

    /// Makes every planned write, even after one has failed.
    async fn apply_findings(
        &self,
        run: &RuleRun<'_>,
        evaluated: &Evaluated<'_>,
        depth: u64,
        patched: &mut HashSet<ObjectId>,
    ) -> Attempt {
        let mut attempt = Attempt::default();
        for finding in &evaluated.findings {
            if let Verdict::Error(message) = &finding.verdict {
                attempt.failures.push(message.clone());
            }
            for write in &finding.writes {
                let id = ObjectId::from_object(&write.object);
                let result = match &write.kind {
                    WriteKind::Generate => {
                        let provenance = Provenance::new(run.policy, run.rule, depth);
                        let source_version = source_version(&write.object, evaluated);
                        self.generate(run, &write.object, provenance, source_version)
                            .await
                    }
                    _ if patched.contains(&id) => Ok(id),
                    WriteKind::None => continue,
                    WriteKind::Update { .. } => {
                        if run.is_caused_by_lintel && !self.repair_backoff.try_repair(&id) {
                            attempt.stopped_by = Some(Loop::OwnMutation(id));
                            continue;
                        }
                        let result = self.mutate(run, write).await;
                        if result.is_ok() {
                            patched.insert(id.clone());
                        }
                        result.map(|()| id)
                    }
                };
                match result {
                    Ok(id) => attempt.objects.push(id),
                    Err(error) => attempt.add_write_error(finding, write, &error),
                }
            }
        }
        attempt
    }
}

/// Returns the version of the source from which a clone was planned.
fn source_version(planned: &Value, evaluated: &Evaluated) -> SyncedVersion {
    Lineage::from_labels(planned)
        .and_then(|lineage| lineage.source)
        .and_then(|source| evaluated.find_looked_up(source.uid_or_empty()))
        .map_or(SyncedVersion::OLDEST, SyncedVersion::from_object)
}
