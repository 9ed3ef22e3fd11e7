//! Taint tracking for the values of Secrets, so that no message shows them in any form.
//!
//! A counter goes up whenever an expression reads a Secret's value. A result is derived from a
//! Secret if the counter rose while the result was computed. Code that stores a result, such as a
//! variable, stores that flag with it, and raises the counter again on each use.

use std::cell::Cell;

use lintel_object::Fields;
use serde_json::Value;

use crate::Error;
use crate::reads::{Depth, Read};

/// What a message shows in place of a result that is derived from a Secret.
pub const HIDDEN: &str = "(hidden)";
const HIDDEN_CAUSE: &str = "the cause is hidden, as it could show a value of a Secret";

/// Whether a JSON value holds Secrets, and in which layout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Secrecy {
    None,
    /// A Secret, or an array of Secrets.
    Secret,
    /// A `SecretList`, which has Secrets under `items`.
    SecretList,
}

impl Secrecy {
    pub fn from_value(value: &Value) -> Self {
        let first = value.get(0).unwrap_or(value);
        match first.kind() {
            "Secret" if first.is_secret() => Self::Secret,
            "SecretList" if value.is_object() => Self::SecretList,
            _ => Self::None,
        }
    }

    /// Whether reading `path` in the value reveals anything about a Secret's values.
    pub fn is_exposed_by(self, path: &[&str], depth: Depth) -> bool {
        match (self, path) {
            (Self::None, _) => false,
            (Self::SecretList, ["items", rest @ ..]) => Self::Secret.is_exposed_by(rest, depth),
            (Self::SecretList, [_, ..]) => false,
            // kubectl and other tools copy the whole Secret into an annotation.
            (_, ["data" | "stringData", _, ..] | ["metadata", "annotations", _, ..]) => true,
            (_, [] | ["data" | "stringData" | "metadata"] | ["metadata", "annotations"]) => {
                depth == Depth::Content
            }
            _ => false,
        }
    }
}

/// A result, and whether it is derived from a Secret's values.
#[derive(Clone)]
pub struct Tracked<T> {
    pub value: T,
    pub is_secret: bool,
}

/// The record of what one evaluation of a rule has read from Secrets.
#[derive(Default)]
pub struct SecretReads {
    is_reachable: Cell<bool>,
    count: Cell<usize>,
    /// Unlike `count`, this is never rolled back.
    has_read: Cell<bool>,
}

impl SecretReads {
    /// Whether the rule has access to a Secret. Until it does, its expressions need no analysis.
    pub fn is_reachable(&self) -> bool {
        self.is_reachable.get()
    }

    /// Registers a value that expressions can read from here on, in case it holds a Secret.
    pub fn register_input(&self, value: &Value) {
        if Secrecy::from_value(value) != Secrecy::None {
            self.is_reachable.set(true);
        }
    }

    /// Records that a Secret's value, or something derived from one, was read.
    fn record_read(&self) {
        self.is_reachable.set(true);
        self.has_read.set(true);
        self.count.set(self.count.get() + 1);
    }

    pub fn record_read_if(&self, is_read: bool) {
        if is_read {
            self.record_read();
        }
    }

    /// Records a read if any of `reads`, whose paths start at `document`, exposes a Secret's value.
    pub fn record_reads_of(&self, document: &Value, reads: &[Read]) {
        let secrecy = Secrecy::from_value(document);
        let is_exposed = reads
            .iter()
            .any(|read| secrecy.is_exposed_by(&read.path, read.depth));
        self.record_read_if(is_exposed);
    }

    /// Whether the rule has read a Secret's value at any point.
    pub fn has_read_any(&self) -> bool {
        self.has_read.get()
    }

    /// Runs `work`, and reports whether its result is derived from a Secret.
    pub fn track<T>(&self, work: impl FnOnce() -> T) -> Tracked<T> {
        let before = self.count.get();
        let value = work();
        Tracked {
            value,
            is_secret: self.count.get() > before,
        }
    }

    /// Runs `work` without tainting the enclosing result. The result of `work` must not be shown,
    /// or become part of the enclosing result.
    pub fn untracked<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.count.get();
        let value = work();
        self.count.set(before);
        value
    }

    /// Evaluates one expression, and makes its error safe to show.
    pub fn redact_errors<T>(
        &self,
        evaluate: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Tracked { value, is_secret } = self.track(evaluate);
        match value {
            Err(Error::Invalid(_)) if is_secret => Err(hidden_error()),
            Err(Error::Invalid(cause)) if self.is_reachable() => Err(Error::Screened(cause)),
            other => other,
        }
    }

    /// Makes the error that ends a rule safe to show. An error from outside any expression could
    /// quote anything that the rule has read, so it is hidden once a Secret has been read.
    pub fn redact_rule_error(&self, error: Error) -> Error {
        match error {
            Error::Invalid(_) if self.has_read_any() => hidden_error(),
            other => other,
        }
    }
}

/// The replacement for an error that could quote a Secret's value.
pub fn hidden_error() -> Error {
    Error::Screened(HIDDEN_CAUSE.into())
}

/// Copies an object. If it is a Secret, the copy has no data and no annotations.
pub fn without_secret_values(object: &Value) -> Value {
    let mut copy = object.clone();
    if object.is_secret() {
        copy.remove_at(&[], "data");
        copy.remove_at(&[], "stringData");
        copy.remove_at(&["metadata"], "annotations");
    }
    copy
}

/// Redacts the API server's error for an object that may contain data from a Secret.
///
/// Validation errors and denials from other webhooks quote values. Only errors that are known not
/// to quote any are returned in full.
pub fn redact_api_error(code: u16, message: &str) -> String {
    let mut parts = message.split(": ");
    let subject = parts.next().unwrap_or_default();
    let detail = parts.next();

    let is_rbac_error = code == 403 && detail.is_some_and(|cause| cause.starts_with("User \""));
    let is_decoding_error = code == 400 && message.contains("strict decoding error");
    // Code 0 means that the API server did not answer.
    let is_safe = is_rbac_error || is_decoding_error || matches!(code, 0 | 401 | 404 | 409 | 429);
    if is_safe && !message.contains("denied") {
        return message.into();
    }

    match detail {
        Some(field) if subject.ends_with(" is invalid") => {
            let field = field.trim_start_matches('[');
            format!("{subject}: {field}: {HIDDEN_CAUSE}")
        }
        _ => format!("the API server answered {code}; {HIDDEN_CAUSE}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_error_keeps_only_the_parts_that_cannot_quote_a_value() {
        let invalid = "ConfigMap \"c\" is invalid: metadata.labels: \
                       Invalid value: \"hunter2!\": a valid label must";
        assert_eq!(
            redact_api_error(422, invalid),
            format!(r#"ConfigMap "c" is invalid: metadata.labels: {HIDDEN_CAUSE}"#)
        );

        let denied = r#"admission webhook "w" denied the request: hunter2 is weak"#;
        for code in [400, 403, 409] {
            assert_eq!(
                redact_api_error(code, denied),
                format!("the API server answered {code}; {HIDDEN_CAUSE}")
            );
        }

        let forbidden = r#"secrets is forbidden: User "lintel" cannot create resource "secrets""#;
        assert_eq!(redact_api_error(403, forbidden), forbidden);
    }
}
