//! The result of an expression. It borrows wherever it can, so selecting containers copies no
//! container.

use std::borrow::Cow;

use lintel_object::NULL;
use serde_json::Value;

use crate::{Error, Runtime};

#[derive(Clone, Debug)]
pub enum Val<'a> {
    Ref(&'a Value),
    Own(Value),
    List(Vec<Val<'a>>),
}

impl<'a> Val<'a> {
    pub const NULL: Self = Self::Ref(&NULL);

    /// The JSON behind anything but a list that the expression has put together.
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

    pub fn is_truthy(&self) -> bool {
        match (self, self.json()) {
            (Self::List(items), _) => !items.is_empty(),
            (_, Some(Value::Array(items))) => !items.is_empty(),
            (_, Some(Value::Object(map))) => !map.is_empty(),
            (_, Some(Value::String(text))) => !text.is_empty(),
            (_, value) => !matches!(value, Some(Value::Null | Value::Bool(false))),
        }
    }

    /// The items of a list, or anything else back.
    pub fn into_items(self) -> Result<Vec<Self>, Self> {
        match self {
            Self::List(items) => Ok(items),
            Self::Ref(Value::Array(items)) => Ok(items.iter().map(Self::Ref).collect()),
            Self::Own(Value::Array(items)) => Ok(items.into_iter().map(Self::Own).collect()),
            other => Err(other),
        }
    }

    pub fn into_json(self, runtime: &Runtime) -> Result<Cow<'a, Value>, Error> {
        Ok(match self {
            Self::Ref(value) => Cow::Borrowed(value),
            _ => Cow::Owned(self.into_owned(runtime)?),
        })
    }

    pub fn into_owned(self, runtime: &Runtime) -> Result<Value, Error> {
        match self {
            Self::Ref(value) => runtime.spend_on(value).map(|()| value.clone()),
            Self::Own(value) => Ok(value),
            Self::List(items) => items
                .into_iter()
                .map(|item| item.into_owned(runtime))
                .collect(),
        }
    }

    /// A clone that is paid for, so that doubling a value again and again soon runs out of budget.
    pub fn copy(&self, runtime: &Runtime) -> Result<Self, Error> {
        match self {
            Self::Ref(value) => runtime.spend(1).map(|()| Self::Ref(value)),
            Self::Own(value) => runtime.spend_on(value).map(|()| Self::Own(value.clone())),
            Self::List(items) => items
                .iter()
                .map(|item| item.copy(runtime))
                .collect::<Result<_, _>>()
                .map(Self::List),
        }
    }
}
