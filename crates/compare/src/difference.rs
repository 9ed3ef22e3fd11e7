//! The result of a comparison: a field that is not as the policy expects.

use lintel_object::json::abridged;
use lintel_object::{FieldPath, NULL};
use serde_json::Value;

use crate::operator::Operator;

/// One field of an object that is not as expected.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub path: FieldPath,
    pub wanted: Wanted,
    /// The actual value, or `None` if the field or list item is missing.
    pub found: Option<Value>,
}

/// The expected state of a field.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    Absent,
    Present,
    /// This value or, if it comes from a pattern, a value that matches it.
    Value(Value),
    /// A requirement in words. The text never includes data from the object or from a lookup, so it
    /// is always safe to show.
    Described(String),
    /// Any value for which the deny condition with this operator and operand is false.
    Not(Operator, Value),
}

/// Which values a message is allowed to show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disclosure {
    All,
    /// Only the actual value. The expected value may come from a lookup of data that the reader has
    /// no permission to see.
    FoundOnly,
    /// Neither value, because the object is a Secret.
    Nothing,
}

impl Difference {
    pub fn new(path: FieldPath, wanted: Wanted, found: Option<&Value>) -> Self {
        Self {
            path,
            wanted,
            found: found.cloned(),
        }
    }

    /// Formats the difference as one line, showing only the values that `disclosure` allows.
    pub fn describe(&self, disclosure: Disclosure) -> String {
        let prefix = if self.path.is_root() {
            String::new()
        } else {
            format!("{}: ", self.path)
        };
        let wanted = match &self.wanted {
            Wanted::Not(operator, value) if disclosure == Disclosure::All => {
                let key = abridged(self.found.as_ref().unwrap_or(&NULL));
                return format!(
                    "{prefix}denied because {key} {} {}",
                    operator.phrase(),
                    abridged(value)
                );
            }
            Wanted::Not(..) => return format!("{prefix}denied by a condition on hidden values"),
            Wanted::Absent => "nothing".into(),
            Wanted::Present => "a value".into(),
            Wanted::Described(requirement) => requirement.clone(),
            Wanted::Value(value) if disclosure == Disclosure::All => abridged(value),
            Wanted::Value(_) => "the policy's value".into(),
        };
        let found = match &self.found {
            None => "nothing".into(),
            Some(_) if disclosure == Disclosure::Nothing => "a hidden value".into(),
            Some(value) => abridged(value),
        };
        format!("{prefix}wanted {wanted}, found {found}")
    }
}
