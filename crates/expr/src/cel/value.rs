//! CEL values. Data from JSON is borrowed, and data that an expression builds is reference-counted,
//! so cloning a value is always cheap.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::ops::Deref;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use jiff::civil::DateTime;
use lintel_object::MAX_DEPTH;
use lintel_object::go::duration::Duration;
use lintel_object::image::ImageReference;
use lintel_object::quantity::Quantity;
use serde_json::Value;

use super::functions::Url;
use super::meter::Meter;
use super::operators::order;
use crate::Error;
use crate::memory::MAP_BYTES;

/// A CEL value.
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

/// A value of a type that a library defines.
#[derive(PartialEq)]
pub enum Opaque {
    Quantity(Quantity),
    Version(semver::Version),
    Ip(IpAddr),
    Cidr(IpNet),
    Url(Url),
    /// The name of a format, such as `dns1123Label`.
    Format(&'static str),
    Image(ImageReference),
    /// The result of `resource.toGVR`.
    Resource {
        api_version: String,
        plural: String,
    },
    HttpClient {
        ca_bundle: String,
    },
    /// The `spec` of a SubjectAccessReview that is being built.
    Review(Value),
    /// The `status` of a SubjectAccessReview.
    Decision(Value),
}

/// A CEL string.
#[derive(Clone)]
pub enum Text<'a> {
    Borrowed(&'a str),
    Owned(Rc<str>),
}

/// A CEL list.
#[derive(Clone)]
pub enum List<'a> {
    Json(&'a [Value]),
    Owned(Rc<Container<Val<'a>>>),
}

/// A CEL map.
#[derive(Clone)]
pub enum Map<'a> {
    Json(&'a serde_json::Map<String, Value>),
    /// The entries are sorted by key.
    Owned(Rc<Container<(Val<'a>, Val<'a>)>>),
}

/// The contents of a list or map that an expression built.
pub struct Container<T> {
    items: Vec<T>,
    /// Stored, so that checking the nesting limit needs no traversal.
    depth: usize,
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Owned(text) => text,
        }
    }
}

impl<'a> List<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Json(items) => items.len(),
            Self::Owned(list) => list.items.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, index: usize) -> Option<Val<'a>> {
        match self {
            Self::Json(items) => items.get(index).map(Val::from),
            Self::Owned(list) => list.items.get(index).cloned(),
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
            Self::Owned(map) => map.items.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the value of a string key.
    pub fn field(&self, name: &str) -> Option<Val<'a>> {
        match self {
            Self::Json(map) => map.get(name).map(Val::from),
            Self::Owned(_) => self.get(&name.into()),
        }
    }

    pub fn get(&self, key: &Val) -> Option<Val<'a>> {
        match (self, key) {
            (Self::Json(_), Val::Text(name)) => self.field(name),
            (Self::Json(_), _) => None,
            (Self::Owned(map), _) => {
                let entries = &map.items;
                let index = entries
                    .binary_search_by(|(other, _)| key_order(other, key))
                    .ok()?;
                entries.get(index).map(|(_, value)| value.clone())
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Val<'a>, Val<'a>)> {
        // One of the two is empty. Chaining them gives one iterator type without boxing.
        let (json, owned) = match self {
            Self::Json(map) => (Some(*map), None),
            Self::Owned(map) => (None, Some(&map.items)),
        };
        let json = json
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str().into(), value.into()));
        json.chain(owned.into_iter().flatten().cloned())
    }
}

/// The order of map keys. Equal numbers of different types are the same key.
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
        let items: Vec<_> = items.into_iter().collect();
        let depth = 1 + items.iter().map(Self::depth).max().unwrap_or(0);
        Self::List(List::Owned(Container { items, depth }.into()))
    }

    /// Builds a map. The keys must be booleans, integers or strings. The last of equal keys wins.
    pub fn map(entries: impl IntoIterator<Item = (Self, Self)>) -> Self {
        let mut items: Vec<_> = entries.into_iter().collect();
        // The sort is stable and `dedup_by` keeps the first duplicate, hence the reversal.
        items.reverse();
        items.sort_by(|(left, _), (right, _)| key_order(left, right));
        items.dedup_by(|(left, _), (right, _)| key_order(left, right).is_eq());

        let deepest_value = items.iter().map(|(_, value)| value.depth()).max();
        let depth = 1 + deepest_value.unwrap_or(0);
        Self::Map(Map::Owned(Container { items, depth }.into()))
    }

    /// Builds a map with string keys.
    pub fn record(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::map(fields.into_iter().map(|(name, value)| (name.into(), value)))
    }

    pub(super) fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    /// Copies JSON as Go decodes it: every number becomes a double.
    pub(super) fn from_go_json(json: &Value) -> Self {
        match json {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => Self::Double(number.as_f64().unwrap_or_default()),
            Value::String(text) => text.clone().into(),
            Value::Array(items) => Self::list(items.iter().map(Self::from_go_json)),
            Value::Object(map) => Self::map(
                map.iter()
                    .map(|(key, value)| (key.clone().into(), Self::from_go_json(value))),
            ),
        }
    }

    /// The levels of nesting that expressions have built. Borrowed JSON has its own limit.
    fn depth(&self) -> usize {
        match self {
            Self::List(List::Owned(list)) => list.depth,
            Self::Map(Map::Owned(map)) => map.depth,
            Self::Optional(Some(inner)) => 1 + inner.depth(),
            _ => 0,
        }
    }

    /// Whether the value holds heap memory, rather than only borrowing.
    pub(super) fn owns_memory(&self) -> bool {
        match self {
            Self::Text(text) => matches!(text, Text::Owned(_)),
            Self::List(list) => matches!(list, List::Owned(_)),
            Self::Map(map) => matches!(map, Map::Owned(_)),
            Self::Optional(inner) => inner.as_deref().is_some_and(Self::owns_memory),
            Self::Bytes(_) | Self::Opaque(_) => true,
            _ => false,
        }
    }

    /// Returns the value, or an error if it is nested too deeply.
    pub(super) fn within_depth(self) -> Result<Self, Error> {
        if self.depth() > MAX_DEPTH {
            return Err(Error::invalid(format!(
                "a value is nested more than {MAX_DEPTH} levels deep"
            )));
        }
        Ok(self)
    }

    /// Returns the value, or an error if its type cannot be a map key.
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
                Opaque::Resource { .. } => "schema.GroupVersionResource",
                Opaque::HttpClient { .. } => "http.Context",
                Opaque::Review(_) => "kubernetes.authorization.Authorizer",
                Opaque::Decision(_) => "kubernetes.authorization.Decision",
            },
        }
    }

    /// Copies the value, so that it borrows nothing. Each copied part is charged for.
    pub(super) fn deep_copy(&self, meter: &Meter) -> Result<Val<'static>, Error> {
        meter.spend(1)?;

        Ok(match self {
            Self::Null => Val::Null,
            Self::Bool(value) => Val::Bool(*value),
            Self::Int(number) => Val::Int(*number),
            Self::Uint(number) => Val::Uint(*number),
            Self::Double(number) => Val::Double(*number),
            Self::Duration(nanoseconds) => Val::Duration(*nanoseconds),
            Self::Timestamp(time) => Val::Timestamp(*time),
            Self::Type(name) => Val::Type(name),
            Self::Opaque(opaque) => Val::Opaque(opaque.clone()),
            Self::Bytes(bytes) => {
                meter.spend_on_text(bytes.len())?;
                Val::Bytes(bytes.clone())
            }
            Self::Text(text) => {
                meter.spend_on_text(text.len())?;
                Val::Text(Text::Owned(Rc::from(&**text)))
            }
            Self::Optional(None) => Val::Optional(None),
            Self::Optional(Some(inner)) => Val::optional(Some(inner.deep_copy(meter)?)),
            Self::List(list) => {
                let items = list.iter().map(|item| item.deep_copy(meter));
                Val::list(items.collect::<Result<Vec<_>, _>>()?)
            }
            Self::Map(map) => {
                let mut entries = Vec::new();
                for (key, value) in map.iter() {
                    entries.push((key.deep_copy(meter)?, value.deep_copy(meter)?));
                }
                Val::map(entries)
            }
        })
    }

    /// Converts to JSON. One shared part may be copied many times, so each copy is charged for.
    pub(super) fn to_json(&self, meter: &Meter) -> Result<Value, Error> {
        meter.spend(1)?;

        Ok(match self {
            Self::Null | Self::Optional(None) => Value::Null,
            Self::Optional(Some(inner)) => inner.to_json(meter)?,
            Self::Bool(value) => (*value).into(),
            Self::Int(number) => (*number).into(),
            Self::Uint(number) => (*number).into(),
            Self::Double(number) if number.is_finite() => lintel_object::json::number(*number),
            Self::Text(text) => {
                meter.spend_on_text(text.len())?;
                Value::from(&**text)
            }
            Self::Bytes(bytes) => {
                meter.spend_on_text(bytes.len())?;
                BASE64_STANDARD.encode(bytes).into()
            }
            Self::List(list) => list
                .iter()
                .map(|item| item.to_json(meter))
                .collect::<Result<_, _>>()?,
            Self::Map(map) => map_to_json(map, meter)?,
            Self::Duration(nanoseconds) => Duration(*nanoseconds).to_string().into(),
            Self::Timestamp(time) => format!("{time}Z").into(),
            _ => {
                let type_name = self.type_name();
                return Err(Error::invalid(format!(
                    "this {type_name} has no form in JSON"
                )));
            }
        })
    }
}

fn map_to_json(map: &Map, meter: &Meter) -> Result<Value, Error> {
    meter.allocate(MAP_BYTES)?;

    let mut object = serde_json::Map::new();
    for (key, value) in map.iter() {
        let Value::String(name) = key.to_json(meter)? else {
            return Err(Error::invalid(format!(
                "a key of an object must be a string, not {}",
                key.type_name()
            )));
        };
        object.insert(name, value.to_json(meter)?);
    }
    Ok(object.into())
}

impl<'a> From<&'a Value> for Val<'a> {
    fn from(json: &'a Value) -> Self {
        match json {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => match number.as_i64() {
                Some(integer) => Self::Int(integer),
                None => Self::Double(number.as_f64().unwrap_or_default()),
            },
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
        Self::Text(Text::Owned(text.into()))
    }
}

impl From<bool> for Val<'_> {
    fn from(value: bool) -> Self {
        Self::Bool(value)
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
