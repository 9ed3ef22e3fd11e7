//! The schema of a type, learnt by letting it deserialize and noting what it asks for.

use serde::de::value::{Error, StrDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Value, json};

pub fn schema_of<T: DeserializeOwned>() -> Value {
    let mut schema = Value::Null;
    T::deserialize(Probe {
        schema: &mut schema,
        within: Vec::new(),
    })
    .unwrap();
    schema
}

struct Probe<'a> {
    schema: &'a mut Value,
    /// The structs that this is a part of. One that holds itself is left open the second time.
    within: Vec<&'static str>,
}

macro_rules! scalars {
    ($($method:ident: $kind:literal, $visit:ident($sample:expr);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            *self.schema = json!({"type": $kind});
            visitor.$visit($sample)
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
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.schema = json!({"type": "string"});
        visitor.visit_enum(StrDeserializer::new(variants[0]))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.schema = json!({"type": "array"});
        visitor.visit_seq(Parts {
            parent: self,
            keys: &["items"],
        })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.schema = json!({"type": "object"});
        visitor.visit_map(Parts {
            parent: self,
            keys: &["additionalProperties"],
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {}});
        let keys = if self.within.contains(&name) {
            &[]
        } else {
            fields
        };
        self.within.push(name);
        visitor.visit_map(Parts {
            parent: Probe {
                schema: &mut self.schema["properties"],
                within: self.within,
            },
            keys,
        })
    }

    forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct identifier ignored_any
    }
}

/// Offers one value for each of `keys`, and notes its schema under that key.
struct Parts<'a> {
    parent: Probe<'a>,
    keys: &'static [&'static str],
}

impl<'de> MapAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.keys
            .first()
            .map(|key| seed.deserialize(StrDeserializer::new(key)))
            .transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let key = self.keys.split_off_first().unwrap();
        seed.deserialize(Probe {
            schema: &mut self.parent.schema[*key],
            within: self.parent.within.clone(),
        })
    }
}

impl<'de> SeqAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        (!self.keys.is_empty())
            .then(|| self.next_value_seed(seed))
            .transpose()
    }
}
