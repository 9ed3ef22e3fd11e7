//! The result of a comparison: a field that is not as the policy expects.

use lintel_object::json::abbreviate;
use lintel_object::{FieldPath, NULL};
use serde_json::Value;

use crate::operator::Operator;

/// One field of an object that is not as expected.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub path: FieldPath,
    pub expected: Expected,
    /// The actual value, or `None` if the field or list item is missing.
    pub actual: Option<Value>,
}

/// The expected state of a field.
#[derive(Clone, Debug, PartialEq)]
pub enum Expected {
    Absent,
    Present,
    /// This value or, if it comes from a pattern, a value that matches it.
    Value(Value),
    /// A requirement in words. The text never includes data from the object or from a lookup, so it
    /// is always safe to show.
    Described(String),
    /// The field had a part in a failed check that does not tell which value would pass.
    Unknown,
    /// Any value for which the deny condition with this operator and operand is false.
    Not(Operator, Value),
}

/// Which values a message is allowed to show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disclosure {
    All,
    /// Only the actual value. The expected value may come from a lookup of data that the reader has
    /// no permission to see.
    ActualOnly,
    /// Neither value, because the object is a Secret.
    Nothing,
}

impl Difference {
    pub fn new(path: FieldPath, wanted: Expected, found: Option<&Value>) -> Self {
        Self {
            path,
            expected: wanted,
            actual: found.cloned(),
        }
    }

    /// Formats the difference as one line, showing only the values that `disclosure` allows.
    pub fn describe(&self, disclosure: Disclosure) -> String {
        let prefix = if self.path.is_root() {
            String::new()
        } else {
            format!("{}: ", self.path)
        };
        let found = match &self.actual {
            None => "nothing".into(),
            Some(_) if disclosure == Disclosure::Nothing => "a hidden value".into(),
            Some(value) => abbreviate(value),
        };
        let wanted = match &self.expected {
            Expected::Not(operator, value) if disclosure == Disclosure::All => {
                let key = abbreviate(self.actual.as_ref().unwrap_or(&NULL));
                return format!(
                    "{prefix}denied because {key} {} {}",
                    operator.phrase(),
                    abbreviate(value)
                );
            }
            Expected::Not(..) => return format!("{prefix}denied by a condition on hidden values"),
            Expected::Unknown => return format!("{prefix}found {found}"),
            Expected::Absent => "nothing".into(),
            Expected::Present => "a value".into(),
            Expected::Described(requirement) => requirement.clone(),
            Expected::Value(value) if disclosure == Disclosure::All => abbreviate(value),
            Expected::Value(_) => "the policy's value".into(),
        };
        format!("{prefix}wanted {wanted}, found {found}")
    }
}
