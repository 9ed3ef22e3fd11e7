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
    decode_with(value, at, Strictness::Exact)
}

/// How closely a document must follow its schema. The looser levels are those of Go's decoders.
#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    Exact,
    /// A field's name may be in any case, and null is an empty string.
    AnyCase,
    /// As `AnyCase`. Unknown fields are also skipped, and a number or a boolean may be a string.
    Loose,
}

/// Like [`decode`], but with a choice of strictness.
pub fn decode_with<'a, T: Deserialize<'a>>(
    value: &'a Value,
    at: &FieldPath,
    strictness: Strictness,
) -> Result<T, FieldError> {
    T::deserialize(Decoder { value, strictness }).map_err(|error| prepend_path(at, error))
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
struct Decoder<'a> {
    value: &'a Value,
    strictness: Strictness,
}

impl Decoder<'_> {
    /// Returns the name of the field that `key` sets, or `None` if it is skipped.
    fn field_name<'k>(self, key: &'k str, known: &[&'static str]) -> Option<&'k str> {
        if self.strictness == Strictness::Exact {
            return Some(key);
        }
        match known.iter().find(|name| name.eq_ignore_ascii_case(key)) {
            Some(name) => Some(name),
            None => (self.strictness != Strictness::Loose).then_some(key),
        }
    }

    /// Builds the error for a value that is not of the `expected` type, with a hint for the usual
    /// YAML mistakes.
    fn type_error(self, expected: &str) -> FieldError {
        let message = format!("wanted {expected}, found {}", json::type_name(self.value));
        let error = FieldError::new(&FieldPath::ROOT, message);
        match (expected, self.value) {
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
            match self.value {
                $pattern => self.deserialize_any(visitor),
                _ => Err(self.type_error($shape)),
            }
        }
    )*};
}

impl<'a> Deserializer<'a> for Decoder<'a> {
    type Error = FieldError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, FieldError> {
        match self.value {
            Value::Array(items) => visitor.visit_seq(Items {
                items: items.iter().enumerate(),
                strictness: self.strictness,
            }),
            Value::Object(map) => visitor.visit_map(Entries {
                entries: map.iter().map(|(key, value)| (key.as_str(), value)),
                current: None,
                strictness: self.strictness,
            }),
            scalar => scalar.deserialize_any(visitor).map_err(de::Error::custom),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, FieldError> {
        if self.value.is_null() {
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
        let map = self
            .value
            .as_object()
            .ok_or_else(|| self.type_error("a map"))?;
        // An unknown field is reported even when it is null.
        let entries = map
            .iter()
            .filter_map(|(key, value)| Some((self.field_name(key, known)?, value)))
            .filter(|(key, value)| !value.is_null() || !known.contains(key));
        visitor.visit_map(Entries {
            entries,
            current: None,
            strictness: self.strictness,
        })
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, FieldError> {
        match (self.value, self.strictness) {
            (Value::Null, Strictness::AnyCase | Strictness::Loose) => visitor.visit_str(""),
            (Value::Bool(_) | Value::Number(_), Strictness::Loose) => {
                visitor.visit_str(&json::text(self.value))
            }
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, FieldError> {
        visitor.visit_enum(BorrowedStrDeserializer::new(
            self.value
                .as_str()
                .ok_or_else(|| self.type_error("a string"))?,
        ))
    }

    deserialize_only! {
        deserialize_bool: Value::Bool(_) => "a boolean",
        deserialize_i32: Value::Number(_) => "a number",
        deserialize_i64: Value::Number(_) => "a number",
        deserialize_u16: Value::Number(_) => "a number",
        deserialize_u32: Value::Number(_) => "a number",
        deserialize_u64: Value::Number(_) => "a number",
        deserialize_f64: Value::Number(_) => "a number",
        deserialize_str: Value::String(_) => "a string",
        deserialize_seq: Value::Array(_) => "a list",
        deserialize_map: Value::Object(_) => "a map",
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        i8 i16 u8 f32 char bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct
        identifier ignored_any
    }
}

/// Gives serde the items of a list, and adds the index to the path of an error.
struct Items<I> {
    items: I,
    strictness: Strictness,
}

impl<'a, I: Iterator<Item = (usize, &'a Value)>> de::SeqAccess<'a> for Items<I> {
    type Error = FieldError;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, FieldError> {
        let Some((index, value)) = self.items.next() else {
            return Ok(None);
        };
        let strictness = self.strictness;
        seed.deserialize(Decoder { value, strictness })
            .map(Some)
            .map_err(|error| prepend_path(&FieldPath::ROOT.index(index), error))
    }
}

/// Gives serde the entries of a map, and adds the key to the path of an error.
struct Entries<'a, I> {
    entries: I,
    current: Option<(&'a str, &'a Value)>,
    strictness: Strictness,
}

impl<'a, I: Iterator<Item = (&'a str, &'a Value)>> de::MapAccess<'a> for Entries<'a, I> {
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
        let strictness = self.strictness;
        seed.deserialize(Decoder { value, strictness })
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
    fn a_quoted_number_gets_the_same_hint_whatever_its_type() {
        let quoted = json!("1");
        let errors = [
            decode::<i64>(&quoted, &FieldPath::ROOT).unwrap_err(),
            decode::<u16>(&quoted, &FieldPath::ROOT).unwrap_err(),
            decode::<usize>(&quoted, &FieldPath::ROOT).unwrap_err(),
        ];
        for error in errors {
            assert!(error.to_string().ends_with("write it without quotes"));
        }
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
    fn each_looser_level_accepts_more() {
        let name = |value: Value, strictness| {
            decode_with::<Rule>(&value, &FieldPath::ROOT, strictness).map(|rule| rule.name)
        };
        assert!(name(json!({"NAME": "a"}), Strictness::Exact).is_err());
        assert_eq!(
            name(json!({"NAME": "a"}), Strictness::AnyCase).unwrap(),
            "a"
        );
        for value in [json!({"name": 1}), json!({"name": "1", "other": 2})] {
            assert!(name(value.clone(), Strictness::AnyCase).is_err());
            assert_eq!(name(value, Strictness::Loose).unwrap(), "1");
        }
    }

    #[test]
    fn null_counts_as_absent() {
        assert_eq!(
            decode::<Rule>(&json!({"name": null, "kinds": null}), &FieldPath::ROOT),
            Ok(Rule::default())
        );
    }
}
