//! Flattens the results into the rows that every output format counts and prints.

use lintel_engine::eval::{Finding, Status, Verdict};
use lintel_manifest::Location;
use lintel_object::{FieldPath, Fields};
use serde_json::Value;

use super::Arguments;
use super::evaluate::EvaluatedObject;
use crate::cli::terminal::sanitize;

/// One result of `apply`: a finding, or one message of a failure that has several.
pub struct ResultRow<'a> {
    evaluated: &'a EvaluatedObject<'a>,
    pub finding: &'a Finding<'a>,
    /// The finding's status, after `--audit-warn`.
    pub status: Status,
    /// `None` means the finding's own message.
    message: Option<&'a str>,
}

pub fn build<'a>(objects: &'a [EvaluatedObject<'a>], arguments: &Arguments) -> Vec<ResultRow<'a>> {
    let mut rows = Vec::new();
    for evaluated in objects {
        for finding in &evaluated.result.findings {
            let status = match finding.status() {
                Status::Fail if arguments.audit_warn && !finding.enforces => Status::Warn,
                status => status,
            };
            let row = |message| ResultRow {
                evaluated,
                finding,
                status,
                message,
            };
            if let Verdict::Fail(failure) = &finding.verdict {
                rows.extend(failure.messages.iter().map(|message| row(Some(message))));
            } else {
                rows.push(row(None));
            }
        }
    }
    rows
}

pub fn count_status<'a>(
    rows: impl IntoIterator<Item = &'a ResultRow<'a>>,
    status: Status,
) -> usize {
    rows.into_iter().filter(|row| row.status == status).count()
}

impl ResultRow<'_> {
    pub fn object(&self) -> &Value {
        &self.evaluated.result.object
    }

    pub fn location(&self, path: &FieldPath) -> Option<&Location> {
        self.evaluated.locations.get(path)
    }

    pub fn message(&self) -> String {
        match self.message {
            Some(message) => message.to_owned(),
            None => self.finding.message(),
        }
    }

    /// One line for each difference, prefixed with its file and line if they are known. Without
    /// differences, the only line is the location of the object.
    pub fn reasons(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (difference, reason) in self.finding.differences() {
            lines.push(match self.location(&difference.path) {
                Some(location) => format!("{location}: {reason}"),
                None => reason,
            });
        }
        if lines.is_empty()
            && let Some(location) = self.location(&FieldPath::ROOT)
        {
            lines.push(format!("at {location}"));
        }
        lines
    }
}

/// Names an object as Kyverno's CLI does: `namespace/Kind/name`. A JSON payload has only a name.
pub fn resource_path(object: &Value) -> String {
    match object.kind() {
        "" => sanitize(object.name()),
        kind => sanitize(&format!("{}/{kind}/{}", object.namespace(), object.name())),
    }
}
