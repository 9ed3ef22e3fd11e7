//! Values. What comes from JSON is borrowed, and what an expression makes is shared, so a copy is
//! always cheap.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::ops::Deref;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use jiff::civil::DateTime;
use lintel_object::MAX_DEPTH;
use lintel_object::go::duration::Duration;
use lintel_object::quantity::Quantity;
use serde_json::Value;

use super::activation::Meter;
use super::functions::Url;
use super::operators::order;
use crate::Error;
use crate::memory::MAP_BYTES;

#[derive(Clone)]
pub enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(Text<'a>),
    Bytes(Rc<[u8]>),
    List(List<'a>),
    Map(Map<'a>),
    Optional(Option<Rc<Val<'a>>>),
    /// In nanoseconds.
    Duration(i64),
    /// In UTC.
    Timestamp(DateTime),
    Type(&'static str),
    Opaque(Rc<Opaque>),
}

/// The types of the libraries.
#[derive(PartialEq)]
pub enum Opaque {
    Quantity(Quantity),
    Version(semver::Version),
    Ip(IpAddr),
    Cidr(IpNet),
    Url(Url),
    Format(&'static str),
    /// Registry, repository, tag and digest.
    Image([String; 4]),
    /// An `apiVersion` and a plural.
    Resource(String, String),
    /// With the certificates that it trusts.
    HttpClient(String),
    /// The `spec` of a SubjectAccessReview, so far.
    Review(Value),
    /// The `status` of one.
    Decision(Value),
}

#[derive(Clone)]
pub enum Text<'a> {
    Borrowed(&'a str),
    Made(Rc<str>),
}

#[derive(Clone)]
pub enum List<'a> {
    Json(&'a [Value]),
    Made(Rc<Made<Val<'a>>>),
}

#[derive(Clone)]
pub enum Map<'a> {
    Json(&'a serde_json::Map<String, Value>),
    /// Sorted by key.
    Made(Rc<Made<(Val<'a>, Val<'a>)>>),
}

pub struct Made<T> {
    items: Vec<T>,
    depth: usize,
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Made(text) => text,
        }
    }
}

impl<'a> List<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Json(items) => items.len(),
            Self::Made(made) => made.items.len(),
        }
    }

    pub fn get(&self, index: usize) -> Option<Val<'a>> {
        match self {
            Self::Json(items) => items.get(index).map(Val::from),
            Self::Made(made) => made.items.get(index).cloned(),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Val<'a>> {
        (0..self.len()).filter_map(|index| self.get(index))
    }
}

impl<'a> Map<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Json(map) => map.len(),
            Self::Made(made) => made.items.len(),
        }
    }

    pub fn field(&self, name: &str) -> Option<Val<'a>> {
        match self {
            Self::Json(map) => map.get(name).map(Val::from),
            Self::Made(_) => self.get(&name.into()),
        }
    }

    pub fn get(&self, key: &Val) -> Option<Val<'a>> {
        match (self, key) {
            (Self::Json(_), Val::Text(name)) => self.field(name),
            (Self::Json(_), _) => None,
            (Self::Made(made), _) => {
                let index = made
                    .items
                    .binary_search_by(|(found, _)| key_order(found, key))
                    .ok()?;
                made.items.get(index).map(|(_, value)| value.clone())
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Val<'a>, Val<'a>)> {
        let (json, made) = match self {
            Self::Json(map) => (Some(*map), None),
            Self::Made(made) => (None, Some(&made.items)),
        };
        let json = json
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str().into(), value.into()));
        json.chain(made.into_iter().flatten().cloned())
    }
}

/// Numbers of different types are one key if they are equal.
fn key_order(left: &Val, right: &Val) -> Ordering {
    let rank = |key: &Val| match key {
        Val::Bool(_) => 0,
        Val::Int(_) | Val::Uint(_) | Val::Double(_) => 1,
        Val::Text(_) => 2,
        _ => 3,
    };
    rank(left)
        .cmp(&rank(right))
        .then_with(|| order(left, right).unwrap_or(Ordering::Less))
}

impl<'a> Val<'a> {
    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        let items = Vec::from_iter(items);
        let depth = 1 + items.iter().map(Self::depth).max().unwrap_or(0);
        Self::List(List::Made(Made { items, depth }.into()))
    }

    /// The keys are booleans, integers or strings. Of two equal ones the last counts.
    pub fn map(entries: impl IntoIterator<Item = (Self, Self)>) -> Self {
        let mut items = Vec::from_iter(entries);
        items.reverse();
        items.sort_by(|left, right| key_order(&left.0, &right.0));
        items.dedup_by(|left, right| key_order(&left.0, &right.0).is_eq());
        let depth = 1 + items
            .iter()
            .map(|(_, value)| value.depth())
            .max()
            .unwrap_or(0);
        Self::Map(Map::Made(Made { items, depth }.into()))
    }

    pub fn record(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::map(fields.into_iter().map(|(name, value)| (name.into(), value)))
    }

    pub(super) fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    /// A copy in which every number is a double, as Go decodes JSON.
    pub(super) fn decoded(json: &Value) -> Self {
        match json {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Number(number) => Self::Double(number.as_f64().unwrap_or_default()),
            Value::String(text) => text.clone().into(),
            Value::Array(items) => Self::list(items.iter().map(Self::decoded)),
            Value::Object(map) => Self::map(
                map.iter()
                    .map(|(key, it)| (key.clone().into(), Self::decoded(it))),
            ),
        }
    }

    /// The levels that expressions have made. Borrowed JSON has its own limit.
    fn depth(&self) -> usize {
        match self {
            Self::List(List::Made(made)) => made.depth,
            Self::Map(Map::Made(made)) => made.depth,
            Self::Optional(Some(inner)) => 1 + inner.depth(),
            _ => 0,
        }
    }

    /// Whether it holds memory of its own, and does not only borrow.
    pub(super) fn is_allocated(&self) -> bool {
        match self {
            Self::Text(text) => matches!(text, Text::Made(_)),
            Self::List(list) => matches!(list, List::Made(_)),
            Self::Map(map) => matches!(map, Map::Made(_)),
            Self::Optional(inner) => inner.as_deref().is_some_and(Self::is_allocated),
            Self::Bytes(_) | Self::Opaque(_) => true,
            _ => false,
        }
    }

    pub(super) fn within_depth(self) -> Result<Self, Error> {
        if self.depth() > MAX_DEPTH {
            return Err(Error::invalid(format!(
                "a value is nested more than {MAX_DEPTH} levels deep"
            )));
        }
        Ok(self)
    }

    pub(super) fn into_key(self) -> Result<Self, Error> {
        match self {
            Self::Bool(_) | Self::Int(_) | Self::Uint(_) | Self::Text(_) => Ok(self),
            _ => Err(Error::invalid(format!(
                "unsupported key type: {}",
                self.type_name()
            ))),
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::Text(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Type(_) => "type",
            Self::Opaque(opaque) => match **opaque {
                Opaque::Quantity(_) => "kubernetes.Quantity",
                Opaque::Version(_) => "kubernetes.Semver",
                Opaque::Ip(_) => "net.IP",
                Opaque::Cidr(_) => "net.CIDR",
                Opaque::Url(_) => "kubernetes.URL",
                Opaque::Format(_) => "kubernetes.NamedFormat",
                Opaque::Image(_) => "kyverno.image",
                Opaque::Resource(..) => "schema.GroupVersionResource",
                Opaque::HttpClient(_) => "http.Context",
                Opaque::Review(_) => "kubernetes.authorization.Authorizer",
                Opaque::Decision(_) => "kubernetes.authorization.Decision",
            },
        }
    }

    /// Parts may be shared many times over, so each is paid for as it is copied.
    pub(super) fn to_json(&self, meter: &Meter) -> Result<Value, Error> {
        meter.spend(1)?;
        Ok(match self {
            Self::Null | Self::Optional(None) => Value::Null,
            Self::Optional(Some(inner)) => inner.to_json(meter)?,
            Self::Bool(truth) => (*truth).into(),
            Self::Int(number) => (*number).into(),
            Self::Uint(number) => (*number).into(),
            Self::Double(number) if number.is_finite() => lintel_object::json::number(*number),
            Self::Text(text) => meter
                .spend_on_text(text.len())
                .map(|()| Value::from(&**text))?,
            Self::Bytes(bytes) => meter
                .spend_on_text(bytes.len())
                .map(|()| BASE64_STANDARD.encode(bytes))?
                .into(),
            Self::List(list) => list
                .iter()
                .map(|item| item.to_json(meter))
                .collect::<Result<_, _>>()?,
            Self::Map(map) => {
                meter.allocate(MAP_BYTES)?;
                let entry = |(key, value): (Self, Self)| match key.to_json(meter)? {
                    Value::String(key) => Ok((key, value.to_json(meter)?)),
                    _ => Err(Error::invalid(format!(
                        "a key of an object must be a string, not {}",
                        key.type_name()
                    ))),
                };
                map.iter().map(entry).collect::<Result<_, _>>()?
            }
            Self::Duration(nanoseconds) => Duration(*nanoseconds).to_string().into(),
            Self::Timestamp(moment) => format!("{moment}Z").into(),
            _ => {
                return Err(Error::invalid(format!(
                    "this {} has no form in JSON",
                    self.type_name()
                )));
            }
        })
    }
}

impl<'a> From<&'a Value> for Val<'a> {
    fn from(json: &'a Value) -> Self {
        match json {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Number(number) => number.as_i64().map_or_else(
                || Self::Double(number.as_f64().unwrap_or_default()),
                Self::Int,
            ),
            Value::String(text) => Self::Text(Text::Borrowed(text)),
            Value::Array(items) => Self::List(List::Json(items)),
            Value::Object(map) => Self::Map(Map::Json(map)),
        }
    }
}

impl<'a> From<&'a str> for Val<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Text::Borrowed(text))
    }
}

impl From<String> for Val<'_> {
    fn from(text: String) -> Self {
        Self::Text(Text::Made(text.into()))
    }
}

impl From<bool> for Val<'_> {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<i64> for Val<'_> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<f64> for Val<'_> {
    fn from(number: f64) -> Self {
        Self::Double(number)
    }
}

impl From<Opaque> for Val<'_> {
    fn from(opaque: Opaque) -> Self {
        Self::Opaque(opaque.into())
    }
}
