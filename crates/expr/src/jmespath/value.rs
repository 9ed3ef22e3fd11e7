//! The values that JMESPath expressions produce.

use std::borrow::Cow;

use lintel_object::NULL;
use serde_json::Value;

use crate::{Error, Runtime};

/// The result of an expression. It borrows from the input where it can, so selecting a Pod's
/// containers copies none of them.
#[derive(Clone, Debug)]
pub enum Val<'a> {
    /// A part of the input, or a literal of the expression.
    Ref(&'a Value),
    /// A value that the expression computed.
    Own(Value),
    /// A list that the expression assembled, whose items may still be borrowed.
    List(Vec<Val<'a>>),
}

impl<'a> Val<'a> {
    pub const NULL: Self = Self::Ref(&NULL);

    /// Returns the JSON value, or `None` for an assembled list.
    pub fn json(&self) -> Option<&Value> {
        match self {
            Self::Ref(value) => Some(value),
            Self::Own(value) => Some(value),
            Self::List(_) => None,
        }
    }

    pub fn is_null(&self) -> bool {
        self.json().is_some_and(Value::is_null)
    }

    pub fn is_list(&self) -> bool {
        self.json().is_none_or(Value::is_array)
    }

    /// Null, false, and empty strings, lists and objects are falsy. Zero is truthy.
    pub fn is_truthy(&self) -> bool {
        let value = match self {
            Self::Ref(value) => *value,
            Self::Own(value) => value,
            Self::List(items) => return !items.is_empty(),
        };
        match value {
            Value::Null => false,
            Value::Bool(value) => *value,
            Value::Number(_) => true,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(map) => !map.is_empty(),
        }
    }

    /// Returns the items of a list. Any other value is handed back as the error.
    pub fn into_items(self) -> Result<Vec<Self>, Self> {
        match self {
            Self::List(items) => Ok(items),
            Self::Ref(Value::Array(items)) => Ok(items.iter().map(Self::Ref).collect()),
            Self::Own(Value::Array(items)) => Ok(items.into_iter().map(Self::Own).collect()),
            other => Err(other),
        }
    }

    /// Returns the values of an object in key order, or null for any other value.
    pub(super) fn into_values(self) -> Self {
        match self {
            Self::Ref(Value::Object(map)) => Self::List(map.values().map(Self::Ref).collect()),
            Self::Own(Value::Object(map)) => Self::List(map.into_values().map(Self::Own).collect()),
            _ => Self::NULL,
        }
    }

    /// Converts to JSON. Only the borrowed items of an assembled list are copied and charged for.
    pub fn into_json(self, runtime: &Runtime) -> Result<Cow<'a, Value>, Error> {
        Ok(match self {
            Self::Ref(value) => Cow::Borrowed(value),
            _ => Cow::Owned(self.into_owned(runtime)?),
        })
    }

    /// Converts to owned JSON, and charges for everything that has to be copied.
    pub fn into_owned(self, runtime: &Runtime) -> Result<Value, Error> {
        match self {
            Self::Ref(value) => {
                runtime.spend_on(value)?;
                Ok(value.clone())
            }
            Self::Own(value) => Ok(value),
            Self::List(items) => items
                .into_iter()
                .map(|item| item.into_owned(runtime))
                .collect(),
        }
    }

    /// Clones the value and charges for it, so that repeated doubling soon exhausts the budget.
    pub fn copy(&self, runtime: &Runtime) -> Result<Self, Error> {
        match self {
            Self::Ref(value) => {
                runtime.spend(1)?;
                Ok(Self::Ref(value))
            }
            Self::Own(value) => {
                runtime.spend_on(value)?;
                Ok(Self::Own(value.clone()))
            }
            Self::List(items) => {
                let copies = items.iter().map(|item| item.copy(runtime));
                Ok(Self::List(copies.collect::<Result<_, _>>()?))
            }
        }
    }
}
