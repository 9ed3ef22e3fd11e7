//! A rendered template against one object. Where the two seem to differ, the API server decides: a
//! dry run shows whether writing the template would change anything, so defaults and normalised
//! values are no drift.

use lintel_compare::compliance::{Comparison, Compliance, unified_diff, without_volatile_metadata};
use lintel_expr::lookup::{Lookup, Need};
use lintel_expr::secrets::screen_refusal;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::Value;

use super::evaluate::{TargetEvaluator, Wanted};
use super::outcome::{Note, Outcome, RetryClass};
use super::write::{Job, Write, invalid_object};
use crate::dialect::ocm::{RecordDiff, Recreate};

const REDACTED: &str = "# The difference is redacted because it contains sensitive data. To override, the \
    spec[\"object-templates\"][].recordDiff field must be set to \"InStatus\" for the difference to be recorded in the \
    policy status. Consider existing access to the ConfigurationPolicy objects and the etcd encryption configuration \
    before you proceed with an override.";
/// Fifty, and three of headings.
const MAX_DIFF_LINES: usize = 53;

impl TargetEvaluator<'_> {
    /// `found` is null if there is no such object.
    pub fn compare(
        &self,
        id: &ObjectId,
        wanted: &Wanted,
        found: &Value,
        enforces: bool,
    ) -> Result<Outcome, Need> {
        let mut outcome = match (
            wanted.template.compliance == Compliance::MustNotHave,
            found.is_null(),
        ) {
            (true, true) => Outcome::of(id, Note::Absent),
            (true, false) => Outcome::of(id, Note::Present),
            (false, true) => Outcome::of(id, Note::Missing),
            (false, false) => return self.existing(id, wanted, found, enforces),
        };
        outcome.job = match outcome.steps.first().filter(|_| enforces) {
            Some(Note::Present) => Some(self.job(
                id,
                wanted,
                Write::Delete {
                    evaluated: Revision::from_object(found),
                },
                false,
            )),
            Some(Note::Missing) => Some(self.job(
                id,
                wanted,
                Write::Create(whole(id, wanted)),
                has_status(wanted),
            )),
            _ => None,
        };
        Ok(outcome)
    }

    fn existing(
        &self,
        id: &ObjectId,
        wanted: &Wanted,
        found: &Value,
        enforces: bool,
    ) -> Result<Outcome, Need> {
        let mut outcome = Outcome {
            uid: Some(found.uid().into()),
            ..Outcome::of(id, Note::Mismatch)
        };
        let Comparison {
            candidate,
            differs,
            status_differs,
            has_absent_key: absent_key,
        } = match wanted.template.compare(found) {
            Ok(comparison) => comparison,
            Err(message) => {
                outcome.steps.push(Note::update_error(message));
                return Ok(outcome);
            }
        };
        let mut updated = None;
        let mut is_immutable = false;
        if differs || absent_key {
            match self.dry_run(id, &candidate)? {
                Ok(answer) => {
                    updated = Some(without_volatile_metadata(answer))
                        .filter(|it| *it != without_volatile_metadata(found))
                }
                Err((422, _)) => is_immutable = true,
                Err((code, cause)) if may_hold_secret(wanted) => {
                    let cause = screen_refusal(u16::try_from(code).unwrap_or(u16::MAX), &cause);
                    return Ok(refused(outcome, code, &cause));
                }
                Err((code, cause)) => return Ok(refused(outcome, code, &cause)),
            }
            outcome.matches_after_dry_run = updated.is_none() && !is_immutable;
        }
        let needs_write = updated.is_some() || is_immutable;
        if !needs_write && !status_differs {
            return Ok(Outcome {
                steps: vec![Note::AsSpecified],
                ..outcome
            });
        }
        let updated = updated.unwrap_or_else(|| without_volatile_metadata(&candidate));
        self.record_diff(&mut outcome, wanted, || {
            unified_diff(&without_volatile_metadata(found), &updated)
        });
        match (self.template.recreate, is_immutable) {
            _ if !enforces || !needs_write => {}
            (Recreate::Always, _) | (Recreate::IfRequired, true) => {
                let write = Write::Recreate {
                    evaluated: Revision::from_object(found),
                    object: whole(id, wanted),
                };
                outcome.job = Some(self.job(id, wanted, write, has_status(wanted)));
            }
            (_, false) => {
                outcome.job = Some(self.job(id, wanted, Write::Update(candidate), status_differs))
            }
            (Recreate::None, true) => outcome.steps.push(Note::update_error(format!(
                "{} cannot be updated, likely due to immutable fields not matching, you may set \
                 spec[\"object-templates\"][].recreateOption to recreate the object",
                self.subject(id)
            ))),
        }
        Ok(outcome)
    }

    /// What would be stored, or else the code and text of the refusal. The code is 0 if there was
    /// no answer.
    fn dry_run(
        &self,
        id: &ObjectId,
        candidate: &Value,
    ) -> Result<Result<&Value, (u64, String)>, Need> {
        Ok(
            match self.planner.cx.lookups.get(Lookup::DryRun {
                id: id.clone(),
                object: candidate.to_string(),
            })? {
                Ok(status) if (status.api_version(), status.kind()) == ("v1", "Status") => Err((
                    status.at(&["code"]).as_u64().unwrap_or(0),
                    status.text(&["message"]).into(),
                )),
                Ok(answer) => Ok(answer),
                Err(error) => Err((0, error.to_string())),
            },
        )
    }

    fn record_diff(&self, outcome: &mut Outcome, wanted: &Wanted, diff: impl FnOnce() -> String) {
        let diff = || {
            if self.planner.options.full_diffs {
                diff()
            } else {
                truncated(diff())
            }
        };
        match self.template.record_diff {
            None if wanted.is_sensitive || holds_secrets(self.template.gvk()) => {
                outcome.diff = REDACTED.into()
            }
            None | Some(RecordDiff::InStatus) => outcome.diff = diff(),
            Some(RecordDiff::Log) => outcome.diff_to_log = diff(),
            Some(RecordDiff::None) => {}
        }
    }

    fn job(&self, id: &ObjectId, wanted: &Wanted, write: Write, leaves_status: bool) -> Job {
        Job {
            write,
            subject: self.subject(id),
            leaves_status,
            is_sensitive: may_hold_secret(wanted),
        }
    }

    fn subject(
        &self,
        ObjectId {
            namespace, name, ..
        }: &ObjectId,
    ) -> String {
        let place = if namespace.is_empty() {
            ""
        } else {
            " in namespace "
        };
        format!("{} [{name}]{place}{namespace}", self.served.plural)
    }
}

fn refused(mut outcome: Outcome, code: u64, cause: &str) -> Outcome {
    outcome.trouble = Some(if matches!(code, 404 | 409) {
        RetryClass::Stale
    } else {
        RetryClass::Refused
    });
    match invalid_object(&outcome.id, cause) {
        Some(note) => outcome.steps = vec![note],
        None => outcome.steps.push(Note::update_error(format!(
            "Error issuing a dry run update request for the object `{}`, the error is `{cause}`",
            outcome.id.name
        ))),
    }
    outcome
}

/// The definition as an object to create.
fn whole(id: &ObjectId, wanted: &Wanted) -> Value {
    let mut object = wanted.template.definition.clone();
    object
        .map_mut(&[])
        .insert("kind".into(), id.kind.as_str().into());
    let metadata = object.map_mut(&["metadata"]);
    metadata.insert("name".into(), id.name.as_str().into());
    metadata.remove("namespace");
    metadata.extend(
        (!id.namespace.is_empty()).then(|| ("namespace".into(), id.namespace.as_str().into())),
    );
    object
}

fn may_hold_secret(wanted: &Wanted) -> bool {
    wanted.is_sensitive || wanted.template.definition.is_secret()
}

fn has_status(wanted: &Wanted) -> bool {
    wanted.template.definition.get("status").is_some()
}

fn holds_secrets(Gvk { group, kind, .. }: Gvk) -> bool {
    matches!(
        (group, kind),
        ("", "ConfigMap" | "Secret")
            | ("route.openshift.io", "Route")
            | (
                "oauth.openshift.io",
                "OAuthAccessToken" | "OAuthAuthorizeToken"
            )
    )
}

fn truncated(diff: String) -> String {
    let lines: Vec<_> = diff.split('\n').collect();
    match lines.split_at_checked(MAX_DIFF_LINES) {
        Some((shown, [_, ..])) => format!(
            "# Truncated: showing 50/{} diff lines:\n{}",
            lines.len(),
            shown.join("\n")
        ),
        _ => diff,
    }
}
