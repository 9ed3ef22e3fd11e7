//! The values of a running template. They are not JSON, as sprig's `set` changes a map for all who
//! hold it.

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
    /// A Go struct: a field that it lacks is an error.
    Record(Rc<[(&'static str, Data)]>),
    Time(Rc<Zoned>),
    Duration(Duration),
    Version(Rc<Version>),
    /// It depends on a lookup that has no answer yet.
    Pending,
}

pub struct Items(pub Vec<Data>);

#[derive(Default)]
pub struct Entries(pub RefCell<BTreeMap<String, Data>>);

impl Drop for Items {
    fn drop(&mut self) {
        dismantle(std::mem::take(&mut self.0));
    }
}

impl Drop for Entries {
    fn drop(&mut self) {
        dismantle(self.0.take().into_values().collect());
    }
}

/// A loop can nest lists to any depth, so they are not dropped by recursion.
fn dismantle(mut rest: Vec<Data>) {
    while let Some(data) = rest.pop() {
        match data {
            Data::List(items) => {
                if let Some(mut items) = Rc::into_inner(items) {
                    rest.append(&mut items.0);
                }
            }
            Data::Map(map) => rest.extend(
                Rc::into_inner(map)
                    .into_iter()
                    .flat_map(|map| map.0.take().into_values()),
            ),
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

    /// A copy of `value`, paid for.
    pub fn copy_of(value: &Value, runtime: &Runtime) -> Result<Self, Error> {
        runtime.spend_on(value).map(|()| Self::from(value))
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil | Self::Pending => false,
            Self::Bool(truth) => *truth,
            Self::Int(number) | Self::Duration(Duration(number)) => *number != 0,
            Self::Float(number) => *number != 0.0,
            _ => self.length() != Some(0),
        }
    }

    pub fn length(&self) -> Option<usize> {
        match self {
            Self::Text(text) => Some(text.len()),
            Self::List(items) => Some(items.0.len()),
            Self::Map(map) => Some(map.0.borrow().len()),
            _ => None,
        }
    }

    /// Go's name for its type.
    pub fn type_name(&self) -> String {
        match self {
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
        }
        .into()
    }

    /// As sprig converts: what is no number is 0.
    pub fn to_int(&self) -> i64 {
        match self {
            Self::Int(number) | Self::Duration(Duration(number)) => *number,
            Self::Float(number) => *number as i64,
            Self::Bool(truth) => (*truth).into(),
            Self::Text(text) => {
                let whole = text
                    .split_once('.')
                    .filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
                lexer::integer(whole.map_or(text, |(whole, _)| whole)).unwrap_or(0)
            }
            _ => 0,
        }
    }

    pub fn to_float(&self) -> f64 {
        match self {
            Self::Float(number) => *number,
            Self::Text(text) => text.parse().unwrap_or(0.0),
            _ => self.to_int() as f64,
        }
    }

    /// Go's `%v`.
    pub fn printed(&self, runtime: &Runtime) -> Result<Arc<str>, Error> {
        Ok(match self {
            Self::Text(text) => runtime.spend_on_text(text.len()).map(|()| text.clone())?,
            Self::Float(number) => shortest(*number).into(),
            Self::Time(time) => format_time(time, "2006-01-02 15:04:05.999999999 -0700 MST").into(),
            Self::Duration(duration) => duration.to_string().into(),
            _ => json::format_like_go(&self.to_json(runtime)?).into(),
        })
    }

    pub fn to_json(&self, runtime: &Runtime) -> Result<Value, Error> {
        self.json_within(MAX_DEPTH, runtime)
    }

    fn json_within(&self, levels: usize, runtime: &Runtime) -> Result<Value, Error> {
        let inner = |data: &Self| data.json_within(one_less(levels)?, runtime);
        let entry = |key: &str, data: &Self| {
            runtime
                .spend(8 + key.len() / 16)
                .and_then(|()| Ok((key.to_owned(), inner(data)?)))
        };
        runtime.spend(2)?;
        Ok(match self {
            Self::Nil | Self::Pending => Value::Null,
            Self::Bool(truth) => (*truth).into(),
            Self::Int(number) | Self::Duration(Duration(number)) => (*number).into(),
            Self::Float(number) => json::number(*number),
            Self::Text(text) => runtime
                .spend_on_text(text.len())
                .map(|()| Value::from(&**text))?,
            Self::List(items) => items.0.iter().map(inner).collect::<Result<_, _>>()?,
            Self::Map(map) => map
                .0
                .borrow()
                .iter()
                .map(|(key, data)| entry(key, data))
                .collect::<Result<_, _>>()?,
            Self::Record(fields) => fields
                .iter()
                .map(|(key, data)| entry(key, data))
                .collect::<Result<_, _>>()?,
            Self::Time(time) => format_time(time, "2006-01-02T15:04:05.999999999Z07:00").into(),
            Self::Version(version) => version.parsed.to_string().into(),
        })
    }
}

/// The levels of nesting that are left one level down.
pub fn one_less(levels: usize) -> Result<usize, Error> {
    levels
        .checked_sub(1)
        .ok_or_else(|| Error::invalid(format!("it is nested more than {MAX_DEPTH} levels deep")))
}

/// Go's `%g`.
pub fn shortest(number: f64) -> String {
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
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Number(number) => number
                .as_i64()
                .map_or(Self::Float(number.as_f64().unwrap_or(0.0)), Self::Int),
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
            Constant::Bool(truth) => Self::Bool(*truth),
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

macro_rules! from {
    ($($source:ty => $variant:ident,)*) => {$(
        impl From<$source> for Data {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

from! {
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
