//! The values of a running template. They are not JSON values, because maps are shared and mutable:
//! sprig's `set` changes a map for everything that refers to it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use jiff::Zoned;
use lintel_object::go::duration::Duration;
use lintel_object::{MAX_DEPTH, json};
use serde_json::Value;

use super::functions::{Version, format_time};
use super::lexer;
use super::tree::Constant;
use crate::{Error, Runtime};

/// A value in a template. Cloning one is cheap, and shares its contents.
#[derive(Clone, Default)]
pub enum Data {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    List(Rc<Items>),
    Map(Rc<Entries>),
    /// A Go struct. Unlike with a map, reading a missing field is an error.
    Record(Rc<[(&'static str, Data)]>),
    Time(Rc<Zoned>),
    Duration(Duration),
    Version(Rc<Version>),
    /// A value that depends on a lookup that has no answer yet.
    Pending,
}

/// The contents of a list.
pub struct Items(pub Vec<Data>);

/// The contents of a map.
#[derive(Default)]
pub struct Entries(pub RefCell<BTreeMap<String, Data>>);

impl Entries {
    pub fn get(&self, key: &str) -> Option<Data> {
        self.0.borrow().get(key).cloned()
    }

    /// Makes a shallow copy of the entries, and charges for it.
    pub fn snapshot(&self, runtime: &Runtime) -> Result<BTreeMap<String, Data>, Error> {
        let map = self.0.borrow();
        runtime.spend(map.keys().map(|key| 4 + key.len() / 16).sum())?;
        Ok(map.clone())
    }
}

impl Drop for Items {
    fn drop(&mut self) {
        drop_iteratively(std::mem::take(&mut self.0));
    }
}

impl Drop for Entries {
    fn drop(&mut self) {
        drop_iteratively(self.0.take().into_values().collect());
    }
}

/// A template's loop can nest lists to any depth, so a recursive drop could overflow the stack.
fn drop_iteratively(mut pending: Vec<Data>) {
    while let Some(data) = pending.pop() {
        match data {
            Data::List(items) => {
                if let Some(mut items) = Rc::into_inner(items) {
                    pending.append(&mut items.0);
                }
            }
            Data::Map(entries) => {
                if let Some(entries) = Rc::into_inner(entries) {
                    pending.extend(entries.0.take().into_values());
                }
            }
            _ => {}
        }
    }
}

impl Data {
    pub fn record(fields: impl IntoIterator<Item = (&'static str, Data)>) -> Self {
        Self::Record(fields.into_iter().collect())
    }

    pub fn list<T: Into<Data>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(Items(items.into_iter().map(T::into).collect()).into())
    }

    pub fn map<K: Into<String>, T: Into<Data>>(entries: impl IntoIterator<Item = (K, T)>) -> Self {
        let entries = entries
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()));
        Self::Map(Entries(RefCell::new(entries.collect())).into())
    }

    /// Copies a JSON value, and charges for the copy.
    pub fn copy_from_json(value: &Value, runtime: &Runtime) -> Result<Self, Error> {
        runtime.spend_on(value)?;
        Ok(Self::from(value))
    }

    /// Whether `if` takes the value as true: it is neither nil, false, zero nor empty.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil | Self::Pending => false,
            Self::Bool(value) => *value,
            Self::Int(number) | Self::Duration(Duration(number)) => *number != 0,
            Self::Float(number) => *number != 0.0,
            _ => self.length() != Some(0),
        }
    }

    /// Go's `len`, which counts the bytes of a string. Returns `None` for types without a length.
    pub fn length(&self) -> Option<usize> {
        match self {
            Self::Text(text) => Some(text.len()),
            Self::List(items) => Some(items.0.len()),
            Self::Map(map) => Some(map.0.borrow().len()),
            _ => None,
        }
    }

    /// The name of the value's type in Go.
    pub fn type_name(&self) -> String {
        let name = match self {
            Self::Nil | Self::Pending => "<nil>",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
            Self::List(_) => "[]interface {}",
            Self::Map(_) => "map[string]interface {}",
            Self::Time(_) => "time.Time",
            Self::Duration(_) => "time.Duration",
            Self::Version(_) => "*semver.Version",
            Self::Record(fields) if fields.is_empty() => "struct {}",
            Self::Record(fields) => {
                let fields: Vec<_> = fields
                    .iter()
                    .map(|(name, data)| format!("{name} {}", data.type_name()))
                    .collect();
                return format!("struct {{ {} }}", fields.join("; "));
            }
        };
        name.into()
    }

    /// Converts as sprig does: a value that is not a number becomes 0.
    pub fn to_int(&self) -> i64 {
        match self {
            Self::Int(number) | Self::Duration(Duration(number)) => *number,
            Self::Float(number) => *number as i64,
            Self::Bool(value) => (*value).into(),
            Self::Text(text) => {
                // `1.0` is accepted, but `1.5` is not.
                let digits = match text.split_once('.') {
                    Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
                    _ => text,
                };
                lexer::parse_integer(digits).unwrap_or(0)
            }
            _ => 0,
        }
    }

    /// Converts as sprig does: a value that is not a number becomes 0.
    pub fn to_float(&self) -> f64 {
        match self {
            Self::Float(number) => *number,
            Self::Text(text) => text.parse().unwrap_or(0.0),
            _ => self.to_int() as f64,
        }
    }

    /// Formats like Go's `%v`.
    pub fn to_text(&self, runtime: &Runtime) -> Result<Arc<str>, Error> {
        Ok(match self {
            Self::Text(text) => {
                runtime.spend_on_text(text.len())?;
                text.clone()
            }
            Self::Float(number) => format_float(*number).into(),
            Self::Time(time) => format_time(time, "2006-01-02 15:04:05.999999999 -0700 MST").into(),
            Self::Duration(duration) => duration.to_string().into(),
            _ => json::format_like_go(&self.to_json(runtime)?).into(),
        })
    }

    /// Converts to JSON, and charges for the copy. Fails if the value is nested too deeply.
    pub fn to_json(&self, runtime: &Runtime) -> Result<Value, Error> {
        self.to_json_within(MAX_DEPTH, runtime)
    }

    fn to_json_within(&self, levels_left: usize, runtime: &Runtime) -> Result<Value, Error> {
        let child = |data: &Self| data.to_json_within(descend(levels_left)?, runtime);
        let entry = |key: &str, data: &Self| -> Result<(String, Value), Error> {
            runtime.spend(8 + key.len() / 16)?;
            Ok((key.to_owned(), child(data)?))
        };

        runtime.spend(2)?;
        Ok(match self {
            Self::Nil | Self::Pending => Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Int(number) | Self::Duration(Duration(number)) => (*number).into(),
            Self::Float(number) => json::number(*number),
            Self::Text(text) => {
                runtime.spend_on_text(text.len())?;
                Value::from(&**text)
            }
            Self::List(items) => items.0.iter().map(child).collect::<Result<_, _>>()?,
            Self::Map(map) => {
                let map = map.0.borrow();
                map.iter()
                    .map(|(key, data)| entry(key, data))
                    .collect::<Result<_, _>>()?
            }
            Self::Record(fields) => fields
                .iter()
                .map(|(key, data)| entry(key, data))
                .collect::<Result<_, _>>()?,
            Self::Time(time) => format_time(time, "2006-01-02T15:04:05.999999999Z07:00").into(),
            Self::Version(version) => version.parsed.to_string().into(),
        })
    }
}

/// Returns how many levels of nesting are left for a child, or an error at the limit.
pub fn descend(levels_left: usize) -> Result<usize, Error> {
    levels_left
        .checked_sub(1)
        .ok_or_else(|| Error::invalid(format!("it is nested more than {MAX_DEPTH} levels deep")))
}

/// Formats like Go's `%g`.
pub fn format_float(number: f64) -> String {
    let is_plain = number == 0.0 || !number.is_finite() || (1e-4..1e6).contains(&number.abs());
    if is_plain {
        number.to_string()
    } else {
        json::scientific(number)
    }
}

impl From<&Value> for Data {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Nil,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => match number.as_i64() {
                Some(integer) => Self::Int(integer),
                None => Self::Float(number.as_f64().unwrap_or(0.0)),
            },
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => Self::list(items),
            Value::Object(map) => Self::map(map),
        }
    }
}

impl From<&Constant> for Data {
    fn from(constant: &Constant) -> Self {
        match constant {
            Constant::Nil => Self::Nil,
            Constant::Bool(value) => Self::Bool(*value),
            Constant::Int(number) => Self::Int(*number),
            Constant::Float(number) => Self::Float(*number),
            Constant::Text(text) => Self::Text(text.clone()),
        }
    }
}

impl From<&Data> for Data {
    fn from(data: &Data) -> Self {
        data.clone()
    }
}

macro_rules! impl_from {
    ($($source:ty => $variant:ident,)*) => {$(
        impl From<$source> for Data {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

impl_from! {
    bool => Bool,
    i8 => Int,
    i16 => Int,
    i64 => Int,
    f64 => Float,
    &str => Text,
    String => Text,
    Arc<str> => Text,
    Zoned => Time,
    Duration => Duration,
}
