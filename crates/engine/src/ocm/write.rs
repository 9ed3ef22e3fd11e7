//! The writes of a plan, and what their results add to it.

use lintel_expr::lookup::Lookup;
use lintel_expr::secrets::screen_refusal;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::Value;

use super::Part;
use super::outcome::{Entry, Note, RetryClass};
use super::plan::Plan;

/// Each is to be sent with `fieldValidation=Strict`, and each deletion with the evaluated version
/// as a precondition.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Create(Value),
    /// A PUT. The object has the `resourceVersion` that was read.
    Update(Value),
    /// Delete, then create: up to three tries a second apart, while the name is taken.
    Recreate {
        evaluated: Revision,
        object: Value,
    },
    Delete {
        evaluated: Revision,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The code is the API server's, or 0 if it did not answer. Of a recreation, this is about
    /// creating.
    Status { code: u16, message: String },
    /// A recreation could not delete.
    NotDeleted(String),
    /// Nothing was written, because the object, the policy or a pause has outdated the plan.
    Changed(String),
}

#[derive(Debug)]
pub struct Job {
    pub write: Write,
    /// How messages name the object.
    pub subject: String,
    /// The template has a `status` that the write cannot bring about.
    pub leaves_status: bool,
    /// The object may hold something of a Secret.
    pub is_sensitive: bool,
}

/// A write that waits for its result. If none comes, the violation stands.
pub struct Pending<'p> {
    pub id: ObjectId,
    pub write: Write,
    /// Of its template. A later one may count on an earlier one's writes, so those go first.
    pub template: usize,
    subject: String,
    leaves_status: bool,
    is_sensitive: bool,
    entry: &'p mut Entry,
}

impl Plan {
    /// Takes the writes out, in the order of their templates. A policy that informs has none.
    pub fn writes(&mut self) -> Vec<Pending<'_>> {
        fn pending<'p>((part, entry): (&Part, &'p mut Entry)) -> Option<Pending<'p>> {
            let outcome = entry.outcome_mut()?;
            let Job {
                write,
                subject,
                leaves_status,
                is_sensitive,
            } = outcome.job.take()?;
            let id = outcome.id.clone();
            Some(Pending {
                id,
                write,
                template: part.template?,
                subject,
                leaves_status,
                is_sensitive,
                entry,
            })
        }
        self.entries.iter_mut().filter_map(pending).collect()
    }
}

impl Pending<'_> {
    /// `result` is the stored object, or anything for a deletion.
    pub fn finish(self, mut result: Result<Value, Refusal>) {
        let Self {
            id,
            write,
            subject,
            leaves_status,
            is_sensitive,
            entry,
            ..
        } = self;
        if is_sensitive && let Err(Refusal::Status { code, message }) = &mut result {
            *message = screen_refusal(*code, message);
        }
        if result.is_err() && matches!(write, Write::Create(_)) && !id.namespace.is_empty() {
            // Its namespace may be missing or terminating, and when that changes it is worth
            // another try.
            entry.reads.insert(Lookup::Object(ObjectId::new(
                "v1",
                "Namespace",
                "",
                &id.namespace,
            )));
        }
        let Some(outcome) = entry.outcome_mut() else {
            return;
        };
        let note = match &result {
            Ok(_) => success(&write, &subject, leaves_status),
            Err(Refusal::Status { code: 404, .. }) if matches!(write, Write::Delete { .. }) => {
                Note::Deleted
            }
            Err(refusal) => {
                let is_stale = matches!(
                    refusal,
                    Refusal::Status { code: 409, .. } | Refusal::Changed(_)
                );
                outcome.trouble = Some(if is_stale {
                    RetryClass::Stale
                } else {
                    RetryClass::Refused
                });
                failure(&write, &id, &subject, refusal)
            }
        };
        match (write, result) {
            (Write::Delete { .. }, _) => outcome.steps.clear(),
            (Write::Create(_), Ok(stored)) => {
                (outcome.uid, outcome.succeeds) = (Some(stored.uid().into()), Some(String::new()))
            }
            (Write::Recreate { evaluated, .. }, Ok(stored)) => {
                (outcome.uid, outcome.succeeds) = (Some(stored.uid().into()), Some(evaluated.uid))
            }
            _ => {}
        }
        if note.is_compliant() {
            outcome.diff.clear();
        }
        outcome.steps.push(note);
    }
}

fn success(write: &Write, subject: &str, leaves_status: bool) -> Note {
    match write {
        Write::Delete { .. } => Note::Deleted,
        Write::Create(_) if leaves_status => Note::Other {
            reason: "K8s creation success, status unchecked",
            message: format!(
                "{subject} was created successfully, the status of the object will be verified in the next evaluation"
            ),
        },
        Write::Create(_) => Note::Created,
        _ if leaves_status => Note::Mismatch,
        _ => Note::Updated,
    }
}

fn failure(write: &Write, id: &ObjectId, subject: &str, refusal: &Refusal) -> Note {
    let (code, cause) = match refusal {
        Refusal::Status { code, message } => (*code, message),
        Refusal::Changed(cause) => {
            return Note::update_error(format!("{subject} will be evaluated again: {cause}"));
        }
        Refusal::NotDeleted(cause) => {
            return Note::update_error(format!(
                "{subject} failed to delete when recreating with the error {cause}"
            ));
        }
    };
    let other = |reason, message| Note::Other { reason, message };
    let failed = |verb| {
        Note::update_error(format!(
            "{subject} failed to {verb} with the error `{cause}`"
        ))
    };
    match (write, code) {
        (Write::Create(_), _) => other(
            "K8s creation error",
            format!("{subject} is missing, and cannot be created, reason: `{cause}`"),
        ),
        (Write::Delete { .. }, _) => other(
            "K8s deletion error",
            format!("{subject} exists, and cannot be deleted, reason: `{cause}`"),
        ),
        (Write::Update(_), 404) => {
            Note::update_error(format!("`{}` is not present and must be created", id.kind))
        }
        (Write::Update(_), _) => invalid_object(id, cause).unwrap_or_else(|| failed("update")),
        (Write::Recreate { .. }, 409) => Note::update_error(format!(
            "{subject} timed out waiting for the object to delete during recreate, will retry on the next policy \
             evaluation"
        )),
        (Write::Recreate { .. }, _) => {
            invalid_object(id, cause).unwrap_or_else(|| failed("recreate"))
        }
    }
}

/// If the API server's `cause` is a field that the kind does not have.
pub fn invalid_object(id: &ObjectId, cause: &str) -> Option<Note> {
    let message = format!(
        "Error validating the object {}, the error is `{cause}`",
        id.name
    );
    cause
        .contains("strict decoding error")
        .then(|| Note::update_error(message))
}
