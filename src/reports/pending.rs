//! Results from admission requests and triggers, which a background scan cannot reproduce.
//!
//! A later webhook may still deny the request, so the results wait in memory until its change is
//! visible in the cluster. They are lost if the queue is full or lintel crashes.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use lintel_engine::eval::{Finding, Request, Skipped, Verdict};
use lintel_engine::model::{Operation, Phase, Policy, PolicyId, Rule};
use lintel_engine::report;
use lintel_object::{Fields, ObjectId, digest};
use serde_json::Value;
use tokio::sync::mpsc;

use super::{Reporter, Subject, can_have_report};
use crate::k8s;
use crate::update_requests::confirmation::resource_id;
use crate::update_requests::non_empty;

pub const QUEUE_CAPACITY: usize = 4_096;
const MAX_CONCURRENT: usize = 32;
/// The delay before each read that looks for the request's change.
const READ_DELAYS: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_secs(1),
    Duration::from_secs(4),
];
/// How far the API server's clock may be behind lintel's.
const MAX_CLOCK_SKEW_SECONDS: i64 = 30;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    DecodeResults(serde_json::Error),
    #[error(transparent)]
    Cluster(#[from] k8s::Error),
}

/// The results for one resource, waiting to be written to its report.
pub struct PendingResults {
    id: ObjectId,
    /// `None` in the mutating phase of a CREATE, when the object has no UID yet.
    uid: Option<String>,
    proof: Proof,
    /// A list of results as JSON text, which takes a fifth of the memory of the parsed form.
    results: String,
    /// The policies whose validate rules were evaluated. A rule of theirs that gave no result has
    /// stopped matching, so its stored result is removed.
    validated_by: Vec<PolicyId>,
}

/// The condition on the live object that shows that a request's change was stored.
enum Proof {
    /// The change is known to be stored, so the object is not read.
    NotNeeded,
    Exists,
    /// The object was created at or after this Unix time.
    CreatedSince(i64),
    /// The object has this content. Failing that, it has a new version and the expected outline.
    Updated {
        old_version: String,
        content: u64,
        outline: ExpectedOutline,
    },
}

/// A rougher proof of an update, for an object that someone has changed again since.
enum ExpectedOutline {
    /// Later mutations may still change the request's object, so any new version counts.
    Any,
    /// The kind has no `generation`, so only the exact content proves the update.
    Unavailable,
    Digest(u64),
}

/// Hashes everything that a request sets.
fn content_digest(object: &Value) -> u64 {
    let fields: Vec<_> = object
        .entries(&[])
        .filter(|(field, _)| !matches!(field.as_str(), "apiVersion" | "metadata" | "status"))
        .collect();
    let annotations = object.at(&["metadata", "annotations"]);
    digest((fields, object.labels(), annotations))
}

/// Hashes the generation and the labels, which controllers usually leave unchanged.
fn outline_digest(object: &Value) -> u64 {
    digest((object.at(&["metadata", "generation"]), object.labels()))
}

impl Proof {
    /// `is_final` says that no webhook can change the request's object any more.
    fn for_request(request: &Request, is_final: bool) -> Self {
        if request.operation == Operation::Create {
            return if is_final {
                Self::Exists
            } else {
                Self::CreatedSince(Timestamp::now().as_second() - MAX_CLOCK_SKEW_SECONDS)
            };
        }
        let outline = if !is_final {
            ExpectedOutline::Any
        } else if request.object.at(&["metadata", "generation"]).is_null() {
            ExpectedOutline::Unavailable
        } else {
            ExpectedOutline::Digest(outline_digest(request.object))
        };
        Self::Updated {
            old_version: request.old_object.resource_version().into(),
            content: content_digest(request.object),
            outline,
        }
    }

    fn holds_for(&self, live: &Value) -> bool {
        match self {
            Self::NotNeeded | Self::Exists => true,
            Self::CreatedSince(since) => live
                .text(&["metadata", "creationTimestamp"])
                .parse::<Timestamp>()
                .is_ok_and(|created| created.as_second() >= *since),
            Self::Updated {
                old_version,
                content,
                outline,
            } => {
                content_digest(live) == *content
                    || (live.resource_version() != old_version && outline.matches(live))
            }
        }
    }
}

impl ExpectedOutline {
    fn matches(&self, live: &Value) -> bool {
        match self {
            Self::Any => true,
            Self::Unavailable => false,
            Self::Digest(expected) => outline_digest(live) == *expected,
        }
    }
}

impl Reporter {
    /// Whether a rule's results come from requests. If the background scan evaluates the rule, they
    /// come from the scan instead.
    pub fn reports_from_requests(&self, policy: &Policy, rule: &Rule) -> bool {
        if policy.report.is_disabled {
            return false;
        }
        self.options.scan_interval.is_none() || !policy.scans_rule(rule)
    }

    /// Queues the results of an admitted request. `tried_rules` are all rules of its phase that
    /// were tried, whether or not they matched.
    pub fn queue_admission_results<'a>(
        &self,
        request: &Request,
        findings: &[Finding],
        tried_rules: impl Iterator<Item = (&'a Policy, &'a Rule)>,
    ) {
        let is_write = matches!(request.operation, Operation::Create | Operation::Update)
            && request.subresource.is_empty();
        if !is_write
            || request.is_dry_run()
            || !self.options.includes_admission
            || request.name().is_empty()
        {
            return;
        }

        let mut validated_by = Vec::new();
        let mut is_final = true;
        for (policy, rule) in tried_rules {
            if !self.reports_from_requests(policy, rule) {
                continue;
            }
            is_final = rule.phase() == Phase::Validate;
            if is_final
                && request.operation == Operation::Update
                && validated_by.last() != Some(&policy.id)
            {
                validated_by.push(policy.id.clone());
            }
        }
        self.enqueue(request, findings, validated_by, || {
            Proof::for_request(request, is_final)
        });
    }

    /// Queues the results of rules that ran on a trigger that is known to be stored.
    pub fn queue_trigger_results(&self, request: &Request, findings: &[Finding]) {
        if request.subresource.is_empty()
            && !request.object.uid().is_empty()
            && self.options.includes_admission
        {
            self.enqueue(request, findings, Vec::new(), || Proof::NotNeeded);
        }
    }

    /// `proof` hashes the object, so it is called only if something is queued.
    fn enqueue(
        &self,
        request: &Request,
        findings: &[Finding],
        validated_by: Vec<PolicyId>,
        proof: impl FnOnce() -> Proof,
    ) {
        // A reinvoked mutation finds nothing to change. That must not replace the first result.
        let mut reportable = findings
            .iter()
            .filter(|finding| {
                self.reports_from_requests(finding.policy, finding.rule)
                    && finding.verdict != Verdict::Skip(Skipped::Unchanged)
            })
            .peekable();
        let changes_nothing = reportable.peek().is_none() && validated_by.is_empty();
        if changes_nothing || !can_have_report(request.kind) || !self.is_served() {
            return;
        }
        let Ok(permit) = self.pending.try_reserve() else {
            self.count_dropped_results();
            return;
        };

        let now = Timestamp::now();
        let results: Value = reportable
            .map(|finding| report::to_result(finding, now))
            .collect();
        permit.send(PendingResults {
            id: resource_id(request),
            uid: non_empty(request.object.uid()),
            proof: proof(),
            results: results.to_string(),
            validated_by,
        });
    }

    /// Writes queued results for as long as the queue is open.
    pub(super) async fn process_pending(
        self: Arc<Self>,
        mut queue: mpsc::Receiver<PendingResults>,
    ) {
        let reporter = &*self;
        stream::poll_fn(|context| queue.poll_recv(context))
            .for_each_concurrent(MAX_CONCURRENT, |pending| async move {
                if let Err(error) = reporter.write_pending(&pending).await {
                    tracing::warn!(object = %pending.id, %error, "cannot report on a request");
                    reporter.count_dropped_results();
                }
            })
            .await;
    }

    async fn write_pending(&self, pending: &PendingResults) -> Result<(), Error> {
        let Some(uid) = self.wait_until_stored(pending).await? else {
            return Ok(());
        };
        let subject = Subject {
            id: pending.id.clone(),
            uid,
        };
        let set = self.policies.borrow().set.clone();
        let mut fresh: Vec<Value> =
            serde_json::from_str(&pending.results).map_err(Error::DecodeResults)?;
        fresh.retain(|result| report::find_rule(&set, result, subject.kind()).is_some());

        let keep = |stored: &Value| {
            // Only the leader removes a result whose policy is unknown.
            let Some((policy, rule)) = report::find_rule(&set, stored, subject.kind()) else {
                return true;
            };
            let was_evaluated = pending.validated_by.contains(&policy.id)
                && rule.phase() == Phase::Validate
                && self.reports_from_requests(policy, rule);
            !was_evaluated
        };
        self.write(&subject, &fresh, keep).await?;
        Ok(())
    }

    /// Returns the object's UID once the request's change is visible, or `None` if it never is.
    async fn wait_until_stored(&self, pending: &PendingResults) -> Result<Option<String>, Error> {
        if matches!(pending.proof, Proof::NotNeeded) {
            return Ok(pending.uid.clone());
        }
        for delay in READ_DELAYS {
            tokio::time::sleep(delay).await;
            if let Some(live) = self.cluster.get(&pending.id).await?
                && pending.uid.as_ref().is_none_or(|uid| uid == live.uid())
                && pending.proof.holds_for(&live)
            {
                return Ok(Some(live.uid().into()));
            }
        }
        Ok(None)
    }

    fn count_dropped_results(&self) {
        let drops = &self.cluster.metrics.drops;
        drops.with_label_values(&["reports"]).inc();
    }
}
