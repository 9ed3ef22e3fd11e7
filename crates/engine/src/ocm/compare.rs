//! Compares a rendered template with one object, and plans the write that would make it compliant.
//!
//! If the two seem to differ, the API server decides. A dry-run update shows whether writing the
//! template would change anything, so defaulted and normalised values do not count as drift.

use lintel_compare::compliance::{unified_diff, without_volatile_metadata};
use lintel_expr::lookup::{Lookup, Need};
use lintel_expr::secrets::redact_api_error;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::Value;

use super::evaluate::{Desired, TargetEvaluator};
use super::outcome::{Observation, Outcome, RetryClass};
use super::write::{PlannedWrite, Write, strict_decoding_error};
use crate::model::ocm::{RecordDiff, Recreate};

const REDACTED_DIFF: &str = "# The difference is redacted because it contains sensitive data. To \
    override, the spec[\"object-templates\"][].recordDiff field must be set to \"InStatus\" for \
    the difference to be recorded in the policy status. Consider existing access to the \
    ConfigurationPolicy objects and the etcd encryption configuration before you proceed with an \
    override.";
/// Three header lines, and 50 lines of the diff itself.
const MAX_DIFF_LINES: usize = 53;

/// Whether a violation is only reported, or also gets a write.
#[derive(Clone, Copy, PartialEq)]
pub enum Remediation {
    Inform,
    Enforce,
}

/// The API server's response to a dry-run update.
enum DryRun<'a> {
    /// The object that it would store.
    Accepted(&'a Value),
    /// The HTTP status code is 0 if there was no response.
    Rejected { code: u64, cause: String },
}

impl TargetEvaluator<'_> {
    /// Evaluates one object. `actual` is null if the object does not exist.
    pub fn compare(
        &self,
        id: &ObjectId,
        desired: &Desired,
        actual: &Value,
        remediation: Remediation,
    ) -> Result<Outcome, Need> {
        let enforces = remediation == Remediation::Enforce;
        if desired.is_must_not_have() {
            if actual.is_null() {
                return Ok(Outcome::new(id, Observation::Absent));
            }
            let mut outcome = Outcome::new(id, Observation::Present);
            if enforces {
                let evaluated = Revision::from_object(actual);
                let write = Write::Delete { evaluated };
                outcome.planned_write = Some(self.plan_write(id, desired, write));
            }
            return Ok(outcome);
        }

        if actual.is_null() {
            let mut outcome = Outcome::new(id, Observation::Missing);
            if enforces {
                let write = Write::Create(object_to_create(id, desired));
                outcome.planned_write = Some(self.plan_write(id, desired, write));
            }
            return Ok(outcome);
        }
        self.compare_existing(id, desired, actual, remediation)
    }

    /// Evaluates a `musthave` or `mustonlyhave` template against an object that exists.
    fn compare_existing(
        &self,
        id: &ObjectId,
        desired: &Desired,
        actual: &Value,
        remediation: Remediation,
    ) -> Result<Outcome, Need> {
        let mut outcome = Outcome::new(id, Observation::Mismatch);
        outcome.uid = Some(actual.uid().into());
        let comparison = match desired.template.compare(actual) {
            Ok(comparison) => comparison,
            Err(message) => {
                outcome.steps.push(Observation::update_error(message));
                return Ok(outcome);
            }
        };

        // The object after an update, if the update would change it.
        let mut updated = None;
        let mut is_immutable = false;
        if comparison.differs || comparison.has_absent_key {
            match self.dry_run(id, &comparison.candidate)? {
                DryRun::Accepted(stored) => {
                    let stored = without_volatile_metadata(stored);
                    if stored == without_volatile_metadata(actual) {
                        outcome.matches_after_dry_run = true;
                    } else {
                        updated = Some(stored);
                    }
                }
                DryRun::Rejected { code: 422, .. } => is_immutable = true,
                DryRun::Rejected { code, cause } => {
                    record_rejected_dry_run(&mut outcome, id, desired, code, cause);
                    return Ok(outcome);
                }
            }
        }
        let needs_write = updated.is_some() || is_immutable;
        if !needs_write && !comparison.status_differs {
            outcome.steps = vec![Observation::AsSpecified];
            return Ok(outcome);
        }

        let updated = updated.unwrap_or_else(|| without_volatile_metadata(&comparison.candidate));
        self.record_diff(&mut outcome, desired, actual, &updated);
        if remediation == Remediation::Inform || !needs_write {
            return Ok(outcome);
        }

        let recreates = match self.template.recreate {
            Recreate::Always => true,
            Recreate::IfRequired => is_immutable,
            Recreate::None => false,
        };
        if recreates {
            let write = Write::Recreate {
                evaluated: Revision::from_object(actual),
                object: object_to_create(id, desired),
            };
            outcome.planned_write = Some(self.plan_write(id, desired, write));
        } else if is_immutable {
            outcome.steps.push(self.immutable_error(id));
        } else {
            outcome.planned_write = Some(PlannedWrite {
                has_unmet_status: comparison.status_differs,
                ..self.plan_write(id, desired, Write::Update(comparison.candidate))
            });
        }
        Ok(outcome)
    }

    fn dry_run(&self, id: &ObjectId, candidate: &Value) -> Result<DryRun<'_>, Need> {
        let lookup = Lookup::DryRun {
            id: id.clone(),
            object: candidate.to_string(),
        };
        let response = match self.planner.cx.lookups.get(lookup)? {
            Ok(status) if status.api_version() == "v1" && status.kind() == "Status" => {
                DryRun::Rejected {
                    code: status.at(&["code"]).as_u64().unwrap_or(0),
                    cause: status.text(&["message"]).into(),
                }
            }
            Ok(stored) => DryRun::Accepted(stored),
            Err(error) => DryRun::Rejected {
                code: 0,
                cause: error.to_string(),
            },
        };
        Ok(response)
    }

    /// Stores the diff from `actual` to `updated` where the template's `recordDiff` asks for it.
    fn record_diff(
        &self,
        outcome: &mut Outcome,
        desired: &Desired,
        actual: &Value,
        updated: &Value,
    ) {
        let diff = || {
            let diff = unified_diff(&without_volatile_metadata(actual), updated);
            if self.planner.options.full_diffs {
                diff
            } else {
                truncate_diff(diff)
            }
        };
        match self.template.record_diff {
            None if desired.is_sensitive || is_sensitive_kind(self.template.gvk()) => {
                outcome.diff = REDACTED_DIFF.into();
            }
            None | Some(RecordDiff::InStatus) => outcome.diff = diff(),
            Some(RecordDiff::Log) => outcome.diff_to_log = diff(),
            Some(RecordDiff::None) => {}
        }
    }

    fn plan_write(&self, id: &ObjectId, desired: &Desired, write: Write) -> PlannedWrite {
        let creates = matches!(write, Write::Create(_) | Write::Recreate { .. });
        PlannedWrite {
            write,
            description: self.describe(id),
            has_unmet_status: creates && desired.has_status(),
            is_sensitive: desired.may_contain_secret(),
        }
    }

    fn immutable_error(&self, id: &ObjectId) -> Observation {
        Observation::update_error(format!(
            "{} cannot be updated, likely due to immutable fields not matching, you may set \
             spec[\"object-templates\"][].recreateOption to recreate the object",
            self.describe(id)
        ))
    }

    /// Names an object as messages do, such as `pods [web] in namespace shop`.
    fn describe(&self, id: &ObjectId) -> String {
        let plural = &self.resource.plural;
        if id.namespace.is_empty() {
            format!("{plural} [{}]", id.name)
        } else {
            format!("{plural} [{}] in namespace {}", id.name, id.namespace)
        }
    }
}

fn record_rejected_dry_run(
    outcome: &mut Outcome,
    id: &ObjectId,
    desired: &Desired,
    code: u64,
    mut cause: String,
) {
    if desired.may_contain_secret() {
        cause = redact_api_error(u16::try_from(code).unwrap_or(u16::MAX), &cause);
    }
    outcome.retry = match code {
        404 | 409 => Some(RetryClass::Stale),
        _ => Some(RetryClass::Refused),
    };
    match strict_decoding_error(id, &cause) {
        Some(error) => outcome.steps = vec![error],
        None => outcome.steps.push(Observation::update_error(format!(
            "Error issuing a dry run update request for the object `{}`, the error is `{cause}`",
            id.name
        ))),
    }
}

/// Returns the definition with the kind, name and namespace of `id`.
fn object_to_create(id: &ObjectId, desired: &Desired) -> Value {
    let mut object = desired.template.definition.clone();
    object
        .map_mut(&[])
        .insert("kind".into(), id.kind.as_str().into());

    let metadata = object.map_mut(&["metadata"]);
    metadata.insert("name".into(), id.name.as_str().into());
    metadata.remove("namespace");
    if !id.namespace.is_empty() {
        metadata.insert("namespace".into(), id.namespace.as_str().into());
    }
    object
}

/// Whether the diffs of a kind are redacted unless `recordDiff` is set.
fn is_sensitive_kind(gvk: Gvk) -> bool {
    match gvk.group {
        "" => matches!(gvk.kind, "ConfigMap" | "Secret"),
        "route.openshift.io" => gvk.kind == "Route",
        "oauth.openshift.io" => matches!(gvk.kind, "OAuthAccessToken" | "OAuthAuthorizeToken"),
        _ => false,
    }
}

fn truncate_diff(diff: String) -> String {
    let mut lines: Vec<_> = diff.split('\n').collect();
    let line_count = lines.len();
    if line_count <= MAX_DIFF_LINES {
        return diff;
    }
    lines.truncate(MAX_DIFF_LINES);
    let shown = lines.join("\n");
    format!("# Truncated: showing 50/{line_count} diff lines:\n{shown}")
}
