//! Hands a plan's writes to the caller, and records their results in the plan.

use lintel_expr::lookup::Lookup;
use lintel_expr::secrets::redact_api_error;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::Value;

use super::outcome::{Creation, Entry, Observation, RetryClass};
use super::plan::Plan;

/// A request that would make an object compliant.
///
/// The caller must send objects with `fieldValidation=Strict`, and make each delete conditional on
/// the `evaluated` revision.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Create(Value),
    /// A PUT. The object has the `resourceVersion` that was read.
    Update(Value),
    /// A delete, and then a create. While the name is still taken, the create is tried up to three
    /// times, one second apart.
    Recreate {
        evaluated: Revision,
        object: Value,
    },
    Delete {
        evaluated: Revision,
    },
}

/// The reason why a write failed.
#[derive(Clone, Debug, PartialEq)]
pub enum WriteError {
    /// The request failed with this HTTP status code, which is 0 if the API server did not respond.
    /// For a recreation, the request is the create.
    Status { code: u16, message: String },
    /// The delete of a recreation failed.
    NotDeleted(String),
    /// Nothing was written, because the object or the policy changed, or lintel was paused.
    Changed(String),
}

/// A write, with the data that is needed to report its result.
#[derive(Debug)]
pub(super) struct PlannedWrite {
    pub write: Write,
    /// The object as messages name it.
    pub description: String,
    /// Whether the template requires a `status`, which the write cannot set.
    pub has_unmet_status: bool,
    /// Whether the object may contain data from a Secret.
    pub is_sensitive: bool,
}

/// A write that awaits its result. If it is dropped unfinished, the plan keeps the violation.
pub struct PendingWrite<'p> {
    pub id: ObjectId,
    pub write: Write,
    /// The index of its template. A template may depend on the writes of earlier templates, so the
    /// caller must make those first.
    pub template_index: usize,
    // As in `PlannedWrite`.
    description: String,
    has_unmet_status: bool,
    is_sensitive: bool,
    /// The entry that receives the result.
    entry: &'p mut Entry,
}

impl Plan {
    /// Takes the writes out of the plan, in the order of their templates. An `inform` policy has
    /// none.
    pub fn take_writes(&mut self) -> Vec<PendingWrite<'_>> {
        self.entries
            .iter_mut()
            .filter_map(|(part, entry)| PendingWrite::take_from(entry, part.template?))
            .collect()
    }
}

impl<'p> PendingWrite<'p> {
    fn take_from(entry: &'p mut Entry, template: usize) -> Option<Self> {
        let outcome = entry.outcome_mut()?;
        let planned = outcome.planned_write.take()?;
        Some(Self {
            id: outcome.target.clone()?,
            write: planned.write,
            template_index: template,
            description: planned.description,
            has_unmet_status: planned.has_unmet_status,
            is_sensitive: planned.is_sensitive,
            entry,
        })
    }

    /// Records the result of the write in the plan. `Ok` holds the stored object, and its value is
    /// ignored for a delete.
    pub fn finish(self, mut result: Result<Value, WriteError>) {
        if self.is_sensitive
            && let Err(WriteError::Status { code, message }) = &mut result
        {
            *message = redact_api_error(*code, message);
        }
        let namespace = &self.id.namespace;
        if result.is_err() && matches!(self.write, Write::Create(_)) && !namespace.is_empty() {
            // The namespace may be missing or terminating. Watching it retries the create when that
            // changes.
            let namespace = ObjectId::new("v1", "Namespace", "", namespace);
            self.entry.reads.push(Lookup::Object(namespace));
        }

        let is_delete = matches!(self.write, Write::Delete { .. });
        let mut retry = None;
        let observation = match &result {
            Ok(_) => self.describe_success(),
            Err(WriteError::Status { code: 404, .. }) if is_delete => Observation::Deleted,
            Err(refusal) => {
                retry = Some(refusal.retry_class());
                self.describe_failure(refusal)
            }
        };

        let Some(outcome) = self.entry.outcome_mut() else {
            return;
        };
        if retry.is_some() {
            outcome.retry = retry;
        }
        if let Ok(stored) = &result
            && let Some(creation) = self.write.into_creation()
        {
            outcome.uid = Some(stored.uid().into());
            outcome.creation = Some(creation);
        }
        // A delete reports only its result, without the violation before it.
        if is_delete {
            outcome.steps.clear();
        }
        if observation.is_compliant() {
            outcome.diff.clear();
        }
        outcome.steps.push(observation);
    }

    fn describe_success(&self) -> Observation {
        match self.write {
            Write::Delete { .. } => Observation::Deleted,
            Write::Create(_) if self.has_unmet_status => Observation::Other {
                reason: "K8s creation success, status unchecked",
                message: format!(
                    "{} was created successfully, the status of the object will be verified in \
                     the next evaluation",
                    self.description
                ),
            },
            Write::Create(_) => Observation::Created,
            Write::Update(_) | Write::Recreate { .. } if self.has_unmet_status => {
                Observation::Mismatch
            }
            Write::Update(_) | Write::Recreate { .. } => Observation::Updated,
        }
    }

    fn describe_failure(&self, refusal: &WriteError) -> Observation {
        let object = &self.description;
        match refusal {
            WriteError::Status { code, message } => self.describe_api_error(*code, message),
            WriteError::Changed(cause) => {
                Observation::update_error(format!("{object} will be evaluated again: {cause}"))
            }
            WriteError::NotDeleted(cause) => Observation::update_error(format!(
                "{object} failed to delete when recreating with the error {cause}"
            )),
        }
    }

    fn describe_api_error(&self, code: u16, cause: &str) -> Observation {
        let object = &self.description;
        let failed_to = |verb: &str| {
            strict_decoding_error(&self.id, cause).unwrap_or_else(|| {
                let message = format!("{object} failed to {verb} with the error `{cause}`");
                Observation::update_error(message)
            })
        };
        match self.write {
            Write::Create(_) => Observation::Other {
                reason: "K8s creation error",
                message: format!("{object} is missing, and cannot be created, reason: `{cause}`"),
            },
            Write::Delete { .. } => Observation::Other {
                reason: "K8s deletion error",
                message: format!("{object} exists, and cannot be deleted, reason: `{cause}`"),
            },
            Write::Update(_) if code == 404 => Observation::update_error(format!(
                "`{}` is not present and must be created",
                self.id.kind
            )),
            Write::Update(_) => failed_to("update"),
            Write::Recreate { .. } if code == 409 => Observation::update_error(format!(
                "{object} timed out waiting for the object to delete during recreate, will retry \
                 on the next policy evaluation"
            )),
            Write::Recreate { .. } => failed_to("recreate"),
        }
    }
}

impl Write {
    /// How the write creates its object, or `None` if it creates none.
    fn into_creation(self) -> Option<Creation> {
        match self {
            Self::Create(_) => Some(Creation::New),
            Self::Recreate { evaluated, .. } => Some(Creation::Replacement {
                old_uid: evaluated.uid,
            }),
            Self::Update(_) | Self::Delete { .. } => None,
        }
    }
}

impl WriteError {
    fn retry_class(&self) -> RetryClass {
        match self {
            Self::Status { code: 409, .. } | Self::Changed(_) => RetryClass::Stale,
            Self::Status { .. } | Self::NotDeleted(_) => RetryClass::Refused,
        }
    }
}

/// Returns the violation to report if the API server's `cause` is a field that the kind lacks.
pub(super) fn strict_decoding_error(id: &ObjectId, cause: &str) -> Option<Observation> {
    if !cause.contains("strict decoding error") {
        return None;
    }
    let name = &id.name;
    let message = format!("Error validating the object {name}, the error is `{cause}`");
    Some(Observation::update_error(message))
}
