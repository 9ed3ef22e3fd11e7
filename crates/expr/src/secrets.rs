//! Tracks which results come from a Secret's values, so that no message shows them in any form.
//!
//! Each expression that reads such a value is counted. A result is derived from one if the count
//! rose while it was worked out. Whoever keeps a result, as a variable does, also keeps that fact,
//! and counts again when it is used.

use std::cell::Cell;

use lintel_object::Fields;
use serde_json::Value;

use crate::Error;
use crate::reads::{Depth, Read};

/// What a message shows in place of a result that is derived from a Secret.
pub const HIDDEN: &str = "(hidden)";
const HIDDEN_CAUSE: &str = "the cause is hidden, as it could show a value of a Secret";

/// Where in a value the values of Secrets are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Secrecy {
    None,
    /// It is a Secret, or an array of them.
    Secret,
    SecretList,
}

impl Secrecy {
    pub fn of(value: &Value) -> Self {
        if value.get(0).unwrap_or(value).is_secret() {
            Self::Secret
        } else if value.kind() == "SecretList" {
            Self::SecretList
        } else {
            Self::None
        }
    }

    /// Whether reading `path` of the value tells anything of a Secret's values.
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

/// What one evaluation of a rule has read of Secrets.
#[derive(Default)]
pub struct SecretReads {
    /// Until a rule can reach a Secret, its expressions need no analysis.
    is_in_reach: Cell<bool>,
    count: Cell<usize>,
    /// Unlike the count, this is never taken back.
    has_any: Cell<bool>,
}

impl SecretReads {
    pub fn is_in_reach(&self) -> bool {
        self.is_in_reach.get()
    }

    /// `value` has become something that expressions can read.
    pub fn offer(&self, value: &Value) {
        if Secrecy::of(value) != Secrecy::None {
            self.is_in_reach.set(true);
        }
    }

    pub fn note(&self) {
        self.is_in_reach.set(true);
        self.has_any.set(true);
        self.count.set(self.count.get() + 1);
    }

    pub fn note_if(&self, is_read: bool) {
        if is_read {
            self.note();
        }
    }

    /// For reads whose paths start at `document`.
    pub fn note_reads_of(&self, document: &Value, reads: &[Read]) {
        let secrecy = Secrecy::of(document);
        self.note_if(
            reads
                .iter()
                .any(|read| secrecy.is_exposed_by(&read.path, read.depth)),
        );
    }

    pub fn has_any(&self) -> bool {
        self.has_any.get()
    }

    pub fn track<T>(&self, work: impl FnOnce() -> T) -> Tracked<T> {
        let before = self.count.get();
        let value = work();
        Tracked {
            value,
            is_secret: self.count.get() > before,
        }
    }

    /// Runs work whose result is not shown, and is no part of the result around it.
    pub fn apart<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.count.get();
        let value = work();
        self.count.set(before);
        value
    }

    /// Runs one expression, and makes its error safe to show.
    pub fn screen<T>(&self, evaluate: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let Tracked { value, is_secret } = self.track(evaluate);
        match value {
            Err(Error::Invalid(_)) if is_secret => Err(hidden_error()),
            Err(Error::Invalid(cause)) if self.is_in_reach() => Err(Error::Screened(cause)),
            other => other,
        }
    }

    /// The error that ends a rule. One that arose outside any expression may quote whatever the
    /// rule has read.
    pub fn screen_rule_error(&self, error: Error) -> Error {
        match error {
            Error::Invalid(_) if self.has_any() => hidden_error(),
            other => other,
        }
    }
}

pub fn hidden_error() -> Error {
    Error::Screened(HIDDEN_CAUSE.into())
}

/// A copy of an object that has none of the values of a Secret.
pub fn without_values(object: &Value) -> Value {
    let mut copy = object.clone();
    if object.is_secret() {
        copy.remove_at(&[], "data");
        copy.remove_at(&[], "stringData");
        copy.remove_at(&["metadata"], "annotations");
    }
    copy
}

/// What may be told of the API server's refusal of an object that may hold something of a Secret.
/// Validation and other webhooks quote values, and only some refusals are known not to.
pub fn screen_refusal(code: u16, message: &str) -> String {
    let is_about_rbac = code == 403
        && message
            .split(": ")
            .nth(1)
            .is_some_and(|cause| cause.starts_with("User \""));
    let is_about_fields = code == 400 && message.contains("strict decoding error");
    // Without a code, the API server has not answered.
    let is_harmless = is_about_rbac || is_about_fields || matches!(code, 0 | 401 | 404 | 409 | 429);
    if is_harmless && !message.contains("denied") {
        return message.into();
    }
    let mut parts = message.split(": ");
    match parts
        .next()
        .filter(|first| first.ends_with(" is invalid"))
        .zip(parts.next())
    {
        Some((subject, field)) => format!(
            "{subject}: {}: {HIDDEN_CAUSE}",
            field.trim_start_matches('[')
        ),
        None => format!("the API server answered {code}; {HIDDEN_CAUSE}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_keeps_only_the_words_that_cannot_quote_a_value() {
        let invalid = r#"ConfigMap "c" is invalid: metadata.labels: Invalid value: "hunter2!": a valid label must"#;
        assert_eq!(
            screen_refusal(422, invalid),
            format!(r#"ConfigMap "c" is invalid: metadata.labels: {HIDDEN_CAUSE}"#)
        );
        for code in [400, 403, 409] {
            let told = screen_refusal(
                code,
                r#"admission webhook "w" denied the request: hunter2 is weak"#,
            );
            assert_eq!(
                told,
                format!("the API server answered {code}; {HIDDEN_CAUSE}")
            );
        }
        let forbidden = r#"secrets is forbidden: User "lintel" cannot create resource "secrets""#;
        assert_eq!(screen_refusal(403, forbidden), forbidden);
    }
}
