//! Deserializes JSON into typed structs, with errors that name the field and suggest a fix.
//!
//! As in the API server, a field set to null counts as absent.

use std::fmt;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_json::Value;

use crate::{FieldError, FieldPath, json};

/// Deserializes `value`. `at` is its path in the document, and is prepended to the path of any
/// error.
pub fn decode<'a, T: Deserialize<'a>>(value: &'a Value, at: &FieldPath) -> Result<T, FieldError> {
    T::deserialize(Decoder(value)).map_err(|error| prepend_path(at, error))
}

fn prepend_path(parent: &FieldPath, error: FieldError) -> FieldError {
    FieldError {
        path: parent.join(&error.path),
        ..error
    }
}

impl de::Error for FieldError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(&FieldPath::ROOT, message)
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        Self::unknown(&FieldPath::ROOT, "field", field, known)
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        Self::unknown(&FieldPath::ROOT, "value", value, known)
    }
}

/// A deserializer over a borrowed value, whose errors are [`FieldError`]s.
#[derive(Clone, Copy)]
struct Decoder<'a>(&'a Value);

impl Decoder<'_> {
    /// Builds the error for a value that is not of the `expected` type, with a hint for the usual
    /// YAML mistakes.
    fn type_error(self, expected: &str) -> FieldError {
        let message = format!("wanted {expected}, found {}", json::type_name(self.0));
        let error = FieldError::new(&FieldPath::ROOT, message);
        match (expected, self.0) {
            ("a string", Value::Bool(_) | Value::Number(_)) => error.help("put it in quotes"),
            ("a string", Value::Object(_)) => {
                error.help("a value that starts with `{{` needs quotes")
            }
            ("a boolean" | "a number", Value::String(_)) => error.help("write it without quotes"),
            ("a list", _) => error.help("start each item with `- `"),
            _ => error,
        }
    }
}

/// Defines deserializer methods that accept one JSON type and return a type error for any other.
macro_rules! deserialize_only {
    ($($method:ident: $pattern:pat => $shape:literal,)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, FieldError> {
            match self.0 {
                $pattern => self.deserialize_any(visitor),
                _ => Err(self.type_error($shape)),
            }
        }
    )*};
}

impl<'a> Deserializer<'a> for Decoder<'a> {
    type Error = FieldError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, FieldError> {
        match self.0 {
            Value::Array(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            Value::Object(map) => visitor.visit_map(Entries {
                entries: map.iter(),
                current: None,
            }),
            scalar => scalar.deserialize_any(visitor).map_err(de::Error::custom),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, FieldError> {
        if self.0.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, FieldError> {
        let map = self.0.as_object().ok_or_else(|| self.type_error("a map"))?;
        // An unknown field is reported even when it is null.
        let entries = map
            .iter()
            .filter(|(key, value)| !value.is_null() || !known.contains(&key.as_str()));
        visitor.visit_map(Entries {
            entries,
            current: None,
        })
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, FieldError> {
        visitor.visit_enum(BorrowedStrDeserializer::new(
            self.0.as_str().ok_or_else(|| self.type_error("a string"))?,
        ))
    }

    deserialize_only! {
        deserialize_bool: Value::Bool(_) => "a boolean",
        deserialize_i64: Value::Number(_) => "a number",
        deserialize_str: Value::String(_) => "a string",
        deserialize_string: Value::String(_) => "a string",
        deserialize_seq: Value::Array(_) => "a list",
        deserialize_map: Value::Object(_) => "a map",
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        i8 i16 i32 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct identifier ignored_any
    }
}

/// Gives serde the items of a list, and adds the index to the path of an error.
struct Items<I>(I);

impl<'a, I: Iterator<Item = (usize, &'a Value)>> de::SeqAccess<'a> for Items<I> {
    type Error = FieldError;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, FieldError> {
        let Some((index, item)) = self.0.next() else {
            return Ok(None);
        };
        seed.deserialize(Decoder(item))
            .map(Some)
            .map_err(|error| prepend_path(&FieldPath::ROOT.index(index), error))
    }
}

/// Gives serde the entries of a map, and adds the key to the path of an error.
struct Entries<'a, I> {
    entries: I,
    current: Option<(&'a String, &'a Value)>,
}

impl<'a, I: Iterator<Item = (&'a String, &'a Value)>> de::MapAccess<'a> for Entries<'a, I> {
    type Error = FieldError;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, FieldError> {
        self.current = self.entries.next();
        let Some((key, _)) = self.current else {
            return Ok(None);
        };
        seed.deserialize(BorrowedStrDeserializer::new(key))
            .map(Some)
            .map_err(|error| prepend_path(&FieldPath::from_keys(&[key]), error))
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, FieldError> {
        let (key, value) = self
            .current
            .ok_or_else(|| <FieldError as de::Error>::custom("a value has no key"))?;
        seed.deserialize(Decoder(value))
            .map_err(|error| prepend_path(&FieldPath::from_keys(&[key]), error))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, Default, Deserialize, PartialEq)]
    #[serde(default, deny_unknown_fields)]
    struct Rule {
        name: String,
        kinds: Vec<String>,
        action: Option<Action>,
    }

    #[derive(Debug, Deserialize, PartialEq)]
    enum Action {
        Audit,
        Enforce,
    }

    fn error(value: Value) -> String {
        decode::<Vec<Rule>>(&value, &FieldPath::from_keys(&["rules"]))
            .unwrap_err()
            .to_string()
    }

    #[test]
    fn errors_name_the_field_and_suggest_a_fix() {
        assert_eq!(
            error(json!([{}, {"knids": null}])),
            "rules[1].knids: unknown field `knids`; did you mean `kinds`?"
        );
        assert_eq!(
            error(json!([{"action": "enforce"}])),
            "rules[0].action: unknown value `enforce`; did you mean `Enforce`?"
        );
        assert_eq!(
            error(json!([{"name": 1}])),
            "rules[0].name: wanted a string, found a number; put it in quotes"
        );
        assert_eq!(
            error(json!([{"kinds": "Pod"}])),
            "rules[0].kinds: wanted a list, found a string; start each item with `- `"
        );
    }

    #[test]
    fn null_counts_as_absent() {
        assert_eq!(
            decode::<Rule>(&json!({"name": null, "kinds": null}), &FieldPath::ROOT),
            Ok(Rule::default())
        );
    }
}
