//! Parses an AdmissionReview or a list, and skips the parts of its objects that nothing will read.
//!
//! Building maps is most of the cost of parsing, and `managedFields` has three quarters of a Pod's
//! maps. The text that is skipped must still be valid JSON.

mod selection;

use std::fmt;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use self::selection::Parts;
pub use self::selection::{Container, Selection};
use crate::Fields;
use crate::json::{self, ParseError};

/// How much of a request's `object` and `oldObject` is parsed. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail<'a> {
    /// For a request that no rule can match: the objects' names and namespaces. The request
    /// itself loses `requestKind`, `requestResource`, and all of its user but the name and groups.
    Identity,
    /// `apiVersion`, `kind`, `metadata` as at the next level, and these parts. A map that is
    /// selected in part also keeps its `name`, by which messages refer to list items.
    Selected(&'a Selection),
    /// `managedFields` is an empty list, if the object has it.
    WithoutManagedFields,
    Whole,
}

impl Detail<'_> {
    /// The least level that includes both.
    pub fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Identity, only) | (only, Self::Identity) => only,
            (Self::Whole, _) | (_, Self::Whole) => Self::Whole,
            _ => Self::WithoutManagedFields,
        }
    }
}

/// Gets a request that has at least its [`TYPE_FIELDS`], and says how much of it is needed.
pub type ChooseDetail<'a> = &'a (dyn Fn(&Value) -> Detail<'a> + Sync);

/// The fields of a request that say what its objects are. The API server sends them first.
const TYPE_FIELDS: [&str; 2] = ["kind", "subResource"];

pub fn parse_review(body: &[u8], choose: ChooseDetail) -> Result<Value, ParseError> {
    parse(body, Part::Review(choose))
}

/// Parses a list from the API server, with its items [without their managed fields].
///
/// [without their managed fields]: Detail::WithoutManagedFields
pub fn parse_list_without_managed_fields(text: &[u8]) -> Result<Value, ParseError> {
    parse(text, Part::List)
}

fn parse(text: &[u8], root: Part) -> Result<Value, ParseError> {
    // Anything unusual is left to the full parser, which also words the errors.
    parse_usual(text, root).map_or_else(|| json::parse(text), Ok)
}

fn parse_usual(text: &[u8], root: Part) -> Option<Value> {
    let mut parser = serde_json::Deserializer::from_str(str::from_utf8(text).ok()?);
    let value = root.deserialize(&mut parser).ok()?;
    parser.end().ok()?;
    Some(value)
}

/// A value, some of whose fields may be skipped.
#[derive(Clone, Copy)]
enum Part<'a> {
    Review(ChooseDetail<'a>),
    Request(ChooseDetail<'a>),
    List,
    ListItems,
    Object(Detail<'a>),
    Selected(&'a Parts),
    /// An item of a list that is selected in part.
    Item(&'a Parts),
    WithoutManagedFields,
    Only(&'static [&'static str]),
}

/// What is done with the value of a field.
enum Action<'a> {
    Parse,
    ParseAs(Part<'a>),
    Skip,
    /// Skips the value, but keeps the key with an empty list.
    Empty,
}

impl<'a> Part<'a> {
    /// `detail` gives the level for the request, once a field depends on it.
    fn action(self, key: &str, detail: impl FnOnce() -> Detail<'a>) -> Action<'a> {
        use Detail::{Identity, Whole};
        match (self, key) {
            (Self::Review(choose), "request") => Action::ParseAs(Self::Request(choose)),
            (Self::List, "items") => Action::ParseAs(Self::ListItems),
            (Self::Request(_), "object" | "oldObject") => match detail() {
                Whole => Action::Parse,
                detail => Action::ParseAs(Self::Object(detail)),
            },
            (Self::Request(_), "requestKind" | "requestResource" | "userInfo") => {
                match (detail(), key) {
                    (Identity, "userInfo") => Action::ParseAs(Self::Only(&["username", "groups"])),
                    (Identity, _) => Action::Skip,
                    _ => Action::Parse,
                }
            }
            (Self::Object(Identity), "metadata") => {
                Action::ParseAs(Self::Only(&["name", "namespace"]))
            }
            (Self::Object(Identity), _) => Action::Skip,
            (Self::Object(_), "metadata") => Action::ParseAs(Self::WithoutManagedFields),
            (Self::Object(_), "apiVersion" | "kind") => Action::Parse,
            (
                Self::Object(Detail::Selected(Selection::Parts(parts)))
                | Self::Selected(parts)
                | Self::Item(parts),
                _,
            ) => selected_action(parts, key),
            (Self::WithoutManagedFields, "managedFields") => Action::Empty,
            (Self::Only(keys), _) if !keys.contains(&key) => Action::Skip,
            _ => Action::Parse,
        }
    }
}

fn selected_action<'a>(parts: &'a Parts, key: &str) -> Action<'a> {
    match parts.fields.iter().find(|(selected, _)| selected == key) {
        _ if key == "name" => Action::Parse,
        Some((_, Selection::Whole)) => Action::Parse,
        Some((_, Selection::Parts(inner))) => Action::ParseAs(Part::Selected(inner)),
        None if parts.has_all_keys => Action::Empty,
        None => Action::Skip,
    }
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Part<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let item_part = match self {
            Self::ListItems => Self::Object(Detail::WithoutManagedFields),
            Self::Selected(parts) if parts.expected != Some(Container::Map) => Self::Item(parts),
            _ => return Value::deserialize(SeqAccessDeserializer::new(items)),
        };
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(item_part)? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        if matches!(self, Self::Selected(parts) if parts.expected == Some(Container::List)) {
            return Value::deserialize(MapAccessDeserializer::new(entries));
        }
        let mut fields = Value::Object(Map::new());
        let mut chosen = None;
        while let Some(key) = entries.next_key::<&str>()? {
            if chosen.is_some_and(|detail| detail != Detail::Whole) && TYPE_FIELDS.contains(&key) {
                return Err(serde::de::Error::custom("the type comes too late"));
            }
            let detail = || match self {
                Self::Request(choose) => *chosen.get_or_insert_with(|| choose(&fields)),
                _ => Detail::Whole,
            };
            let value = match self.action(key, detail) {
                Action::Parse => entries.next_value()?,
                Action::ParseAs(part) => entries.next_value_seed(part)?,
                Action::Empty => {
                    entries.next_value::<IgnoredAny>()?;
                    Value::Array(Vec::new())
                }
                Action::Skip => {
                    entries.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            fields.map_mut(&[]).insert(key.into(), value);
        }
        Ok(fields)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const OBJECT: &str =
        r#"{"kind": "Pod", "metadata": {"name": "a", "managedFields": [{}]}, "spec": {"b": 1}}"#;

    /// Parses a request in which `OBJECT` stands for that object. Only Pods are needed whole.
    fn parse_request(request: &str, other_kinds: Detail) -> Result<Value, ParseError> {
        let body = format!(r#"{{"request": {}}}"#, request.replace("OBJECT", OBJECT));
        let choose = |request: &Value| match request.text(&["kind", "kind"]) {
            "Pod" => Detail::Whole,
            _ => other_kinds,
        };
        Ok(parse_review(body.as_bytes(), &choose)?["request"].take())
    }

    #[test]
    fn both_objects_have_the_detail_that_was_chosen() {
        let identity = json!({"metadata": {"name": "a"}});
        let unmanaged = json!({"kind": "Pod", "metadata": {"name": "a", "managedFields": []}, "spec": {"b": 1}});
        for (detail, expected) in [
            (Detail::Identity, identity),
            (Detail::WithoutManagedFields, unmanaged),
            (Detail::Whole, serde_json::from_str(OBJECT).unwrap()),
        ] {
            let request = r#"{"object": OBJECT, "oldObject": OBJECT, "dryRun": true}"#;
            assert_eq!(
                parse_request(request, detail).unwrap(),
                json!({"object": expected, "oldObject": expected, "dryRun": true})
            );
        }
    }

    #[test]
    fn a_selection_keeps_its_parts_of_each_item_and_the_names() {
        let mut selection = Selection::PRESENCE;
        selection.add(&["spec", "items", "a"], &Selection::Whole);
        selection.add(&["spec", "map"], &Selection::KEYS);
        let request = r#"{"object": {"kind": "Job", "status": {}, "spec": {
            "items": [{"name": "n", "a": {"b": 1}, "c": 2}, [{"c": 3}], -1.5, null],
            "map": {"d": {"e": 4}},
            "f": 5
        }}}"#;
        let spec = json!({
            "items": [{"name": "n", "a": {"b": 1}}, [{"c": 3}], -1.5, null],
            "map": {"d": []},
        });
        assert_eq!(
            parse_request(request, Detail::Selected(&selection)).unwrap(),
            json!({"object": {"kind": "Job", "spec": spec}})
        );
    }

    #[test]
    fn no_order_or_spelling_of_the_fields_hides_an_object_from_its_rules() {
        let whole: Value = serde_json::from_str(OBJECT).unwrap();
        for request in [
            r#"{"kind": {"kind": "Pod"}, "object": OBJECT}"#,
            r#"{"object": OBJECT, "kind": {"kind": "Pod"}}"#,
            r#"{"kind": {"kind": "Job"}, "object": OBJECT, "kind": {"kind": "Pod"}}"#,
            r#"{"kind": {"kind": "Job"}, "object": OBJECT, "\u006bind": {"kind": "Pod"}}"#,
            r#"{"kind": {"kind": "Scale"}, "object": OBJECT, "subResource": "scale"}"#,
        ] {
            let parsed = parse_request(request, Detail::Identity).unwrap();
            assert_eq!(parsed["object"], whole, "{request}");
        }
    }

    #[test]
    fn the_items_of_a_list_lose_only_their_managed_fields() {
        let text = format!(r#"{{"items": [{OBJECT}], "metadata": {{"continue": "c"}}}}"#);
        let mut expected: Value = serde_json::from_str(&text).unwrap();
        expected["items"][0]["metadata"]["managedFields"] = json!([]);
        let list = parse_list_without_managed_fields(text.as_bytes());
        assert_eq!(list.unwrap(), expected);
    }

    #[test]
    fn text_that_is_skipped_must_be_json() {
        let result = parse_request(r#"{"object": {"spec": {"a": nul}}}"#, Detail::Identity);
        assert!(matches!(result, Err(ParseError::Malformed(_))));
    }
}
