//! Results that only a request could tell. They wait in memory until its change can be read from
//! the cluster, as a later webhook may yet deny it. Under load, or in a crash, they are lost.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use lintel_engine::eval::{Finding, Request, Skipped, Verdict};
use lintel_engine::model::{Operation, Phase, Policy, Rule};
use lintel_engine::report;
use lintel_object::{Fields, ObjectId, digest};
use serde_json::Value;
use tokio::sync::mpsc;

use super::{Reporter, Subject, can_have_report};
use crate::k8s::Error;

pub const BACKLOG: usize = 4_096;
const AT_ONCE: usize = 32;
const WAITS: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_secs(1),
    Duration::from_secs(4),
];
/// How far the API server's clock may be behind.
const SKEW_SECONDS: i64 = 30;

pub struct Note {
    /// Its UID is empty for an object that is yet to be created.
    subject: Subject,
    proof: Proof,
    /// As JSON, which takes a fifth of the room.
    results: String,
    /// The policies whose validate rules have had their say, so that one with no result no longer
    /// matches.
    policies: Vec<String>,
}

/// What shows that a change was stored.
enum Proof {
    Known,
    Exists,
    CreatedSince(i64),
    /// The object has this content. Or it has left the old version, and is what the update would
    /// have made it.
    Updated {
        old_version: String,
        content: u64,
        outline: Option<u64>,
    },
}

/// All that a request sets.
fn content(object: &Value) -> u64 {
    let fields = object
        .entries(&[])
        .filter(|(field, _)| !matches!(field.as_str(), "apiVersion" | "metadata" | "status"));
    digest((
        Vec::from_iter(fields),
        object.labels(),
        object.at(&["metadata", "annotations"]),
    ))
}

/// What controllers leave alone, of an object whose generation follows its spec.
fn outline(object: &Value) -> u64 {
    digest((object.at(&["metadata", "generation"]), object.labels()))
}

impl Proof {
    fn holds(&self, live: &Value) -> bool {
        match self {
            Self::Known | Self::Exists => true,
            Self::CreatedSince(since) => live
                .text(&["metadata", "creationTimestamp"])
                .parse()
                .is_ok_and(|it: Timestamp| it.as_second() >= *since),
            Self::Updated {
                old_version,
                content: wanted,
                outline: rough,
            } => {
                content(live) == *wanted
                    || live.resource_version() != old_version
                        && rough.is_none_or(|it| it == outline(live))
            }
        }
    }
}

impl Reporter {
    fn is_for_notes(&self, policy: &Policy, rule: &Rule) -> bool {
        !(policy.report.is_disabled
            || self.options.scan_interval.is_some() && policy.scans_with(rule))
    }

    /// For an admitted request. `ran` are the rules of its phase that were tried, matching or not.
    pub fn note_request<'a>(
        &self,
        request: &Request,
        findings: &[Finding],
        ran: impl Iterator<Item = (&'a Policy, &'a Rule)>,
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
        let mut policies = Vec::new();
        let mut is_final = true;
        for (policy, rule) in ran.filter(|(policy, rule)| self.is_for_notes(policy, rule)) {
            is_final = rule.phase() == Phase::Validate;
            if is_final
                && request.operation == Operation::Update
                && policies.last() != Some(&policy.key)
            {
                policies.push(policy.key.clone());
            }
        }
        let object = request.object;
        let proof = || match request.operation {
            Operation::Create if is_final => Proof::Exists,
            Operation::Create => Proof::CreatedSince(Timestamp::now().as_second() - SKEW_SECONDS),
            _ => Proof::Updated {
                old_version: request.old_object.resource_version().into(),
                content: content(object),
                outline: is_final.then(|| {
                    if object.at(&["metadata", "generation"]).is_null() {
                        0
                    } else {
                        outline(object)
                    }
                }),
            },
        };
        self.note(request, findings, policies, proof);
    }

    /// For rules that ran on a trigger which is known to be stored.
    pub fn note_trigger(&self, request: &Request, findings: &[Finding]) {
        if request.subresource.is_empty()
            && !request.object.uid().is_empty()
            && self.options.includes_admission
        {
            self.note(request, findings, Vec::new(), || Proof::Known);
        }
    }

    fn note(
        &self,
        request: &Request,
        findings: &[Finding],
        policies: Vec<String>,
        proof: impl FnOnce() -> Proof,
    ) {
        // A second pass over a mutated object finds nothing to do, which must not replace what the
        // first did.
        let is_told = |it: &&Finding| {
            self.is_for_notes(it.policy, it.rule) && it.verdict != Verdict::Skip(Skipped::Unchanged)
        };
        let mut told = findings.iter().filter(is_told).peekable();
        if told.peek().is_none() && policies.is_empty()
            || !can_have_report(request.kind)
            || !self.is_served()
        {
            return;
        }
        let Ok(room) = self.notes.try_reserve() else {
            return self
                .cluster
                .metrics
                .drops
                .with_label_values(&["reports"])
                .inc();
        };
        let now = Timestamp::now();
        let namespace = if request.is_namespace() {
            ""
        } else {
            request.namespace()
        };
        let id = ObjectId::new(
            &request.kind.api_version(),
            request.kind.kind,
            namespace,
            request.name(),
        );
        let results = told
            .map(|finding| report::result(finding, now))
            .collect::<Value>()
            .to_string();
        room.send(Note {
            subject: Subject {
                id,
                uid: request.object.uid().into(),
            },
            proof: proof(),
            results,
            policies,
        });
    }

    pub(super) async fn work_off(self: Arc<Self>, mut notes: mpsc::Receiver<Note>) {
        let work = |note: Note| async {
            let object = note.subject.id.clone();
            if let Err(error) = self.take_down(note).await {
                tracing::warn!(%object, %error, "cannot report on a request");
                self.cluster
                    .metrics
                    .drops
                    .with_label_values(&["reports"])
                    .inc();
            }
        };
        stream::poll_fn(|context| notes.poll_recv(context))
            .for_each_concurrent(AT_ONCE, work)
            .await;
    }

    async fn take_down(
        &self,
        Note {
            mut subject,
            proof,
            results,
            policies,
        }: Note,
    ) -> Result<(), Error> {
        let mut waits = WAITS.into_iter();
        let mut is_stored = matches!(proof, Proof::Known);
        while !is_stored {
            let Some(wait) = waits.next() else {
                return Ok(());
            };
            tokio::time::sleep(wait).await;
            let live = self.cluster.get(&subject.id).await?;
            if let Some(live) =
                live.filter(|it| ["", it.uid()].contains(&subject.uid.as_str()) && proof.holds(it))
            {
                (subject.uid, is_stored) = (live.uid().into(), true);
            }
        }
        let set = self.policies.borrow().set.clone();
        let mut fresh: Vec<Value> = serde_json::from_str(&results).map_err(Error::other)?;
        fresh.retain(|result| report::rule_of(&set, result, subject.kind()).is_some());
        let is_outdated = |(policy, rule): (&Policy, &Rule)| {
            policies.contains(&policy.key)
                && rule.phase() == Phase::Validate
                && self.is_for_notes(policy, rule)
        };
        // A result of a policy that this replica does not know is the leader's to remove.
        let stays =
            |old: &Value| !report::rule_of(&set, old, subject.kind()).is_some_and(is_outdated);
        self.write(&subject, &fresh, stays).await.map(drop)
    }
}
