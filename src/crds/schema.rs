//! Derives the OpenAPI schema of a type from its `Deserialize` implementation.
//!
//! The type is deserialized from a [`Probe`], which has no data. Each `deserialize_*` call shows
//! what the type expects at that place, so the probe records that and returns a placeholder.

use serde::de::value::{Error, StrDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Value, json};

/// Returns the OpenAPI schema of `T`. Every struct in it allows unknown fields.
pub fn schema_of<T: DeserializeOwned>() -> Value {
    let mut schema = Value::Null;
    let probe = Probe {
        schema: &mut schema,
        enclosing_structs: Vec::new(),
    };
    T::deserialize(probe).unwrap();
    schema
}

/// A deserializer that writes the schema of one value.
struct Probe<'a> {
    schema: &'a mut Value,
    /// The names of the structs that contain this value, to detect recursion.
    enclosing_structs: Vec<&'static str>,
}

/// Implements each method by recording its OpenAPI type and returning the placeholder.
macro_rules! scalars {
    ($($method:ident: $kind:literal, $visit:ident($placeholder:expr);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            *self.schema = json!({"type": $kind});
            visitor.$visit($placeholder)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    scalars! {
        deserialize_bool: "boolean", visit_bool(false);
        deserialize_i64: "integer", visit_i64(0);
        deserialize_string: "string", visit_str("");
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.schema = json!({"x-kubernetes-preserve-unknown-fields": true});
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.schema = json!({"type": "string"});
        visitor.visit_enum(StrDeserializer::new(variants[0]))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.schema = json!({"type": "array"});
        visitor.visit_seq(Children {
            parent: self,
            keys: &["items"],
        })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.schema = json!({"type": "object"});
        visitor.visit_map(Children {
            parent: self,
            keys: &["additionalProperties"],
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.schema = json!({
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
            "properties": {},
        });
        // Structs in different modules may share a name, but not a visitor.
        let name = std::any::type_name::<V>();
        // A struct that contains itself gets no properties at the inner level.
        let is_recursive = self.enclosing_structs.contains(&name);
        let keys = if is_recursive { &[] } else { fields };
        self.enclosing_structs.push(name);
        visitor.visit_map(Children {
            parent: Probe {
                schema: &mut self.schema["properties"],
                enclosing_structs: self.enclosing_structs,
            },
            keys,
        })
    }

    forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct identifier ignored_any
    }
}

/// The contents of a list, a map or a struct. It yields one value for each of `keys`, and stores
/// the schema of that value under the key in the parent's schema.
struct Children<'a> {
    parent: Probe<'a>,
    keys: &'static [&'static str],
}

impl<'de> MapAccess<'de> for Children<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(key) = self.keys.first() else {
            return Ok(None);
        };
        seed.deserialize(StrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let key = self.keys.split_off_first().unwrap();
        seed.deserialize(Probe {
            schema: &mut self.parent.schema[*key],
            enclosing_structs: self.parent.enclosing_structs.clone(),
        })
    }
}

impl<'de> SeqAccess<'de> for Children<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if self.keys.is_empty() {
            return Ok(None);
        }
        self.next_value_seed(seed).map(Some)
    }
}
