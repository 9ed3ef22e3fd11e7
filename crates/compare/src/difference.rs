//! One place where an object is not as wanted.

use lintel_object::json::abridged;
use lintel_object::{FieldPath, NULL};
use serde_json::Value;

use crate::operator::Operator;

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub path: FieldPath,
    pub wanted: Wanted,
    /// `None` where the field or item is missing.
    pub found: Option<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    Absent,
    Present,
    /// This value, or one that fits it as a pattern.
    Value(Value),
    /// A requirement in words, which hold nothing of the object or of a lookup.
    Described(String),
    /// Anything for which this operator and value are false.
    Not(Operator, Value),
}

/// Which values a message may show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disclosure {
    All,
    /// What is wanted may come from a lookup, which the reader may have no right to make.
    FoundOnly,
    /// The object is a Secret.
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

    pub fn describe(&self, disclosure: Disclosure) -> String {
        let place = if self.path.is_root() {
            String::new()
        } else {
            format!("{}: ", self.path)
        };
        let wanted = match &self.wanted {
            Wanted::Not(operator, value) if disclosure == Disclosure::All => {
                let key = abridged(self.found.as_ref().unwrap_or(&NULL));
                return format!(
                    "{place}denied because {key} {} {}",
                    operator.phrase(),
                    abridged(value)
                );
            }
            Wanted::Not(..) => return format!("{place}denied by a condition on hidden values"),
            Wanted::Absent => "nothing".into(),
            Wanted::Present => "a value".into(),
            Wanted::Described(words) => words.clone(),
            Wanted::Value(value) if disclosure == Disclosure::All => abridged(value),
            Wanted::Value(_) => "the policy's value".into(),
        };
        let found = match &self.found {
            None => "nothing".into(),
            Some(_) if disclosure == Disclosure::Nothing => "a hidden value".into(),
            Some(value) => abridged(value),
        };
        format!("{place}wanted {wanted}, found {found}")
    }
}
