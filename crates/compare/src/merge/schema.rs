//! What a merge needs of a kind's schema: which lists have keys, and which maps are only ever set
//! whole.
//!
//! A reduced schema is a JSON map from the names of types to nodes. A node is the name of a type,
//! or has these fields:
//!
//! | Field | Meaning |
//! |---|---|
//! | `fields`, `values` | The nodes of a map's known fields, and of all its others |
//! | `atomic` | The map is set whole |
//! | `keys`, `items` | The list merges by these fields, each given with its default, and the node of its items |
//! | `set` | The list merges by its items' values |
//!
//! Where there is no node, a map merges by key and a list is atomic, as in server-side apply.

use std::sync::LazyLock;

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, NULL};
use serde_json::{Map, Value, json};

/// Made by `scripts/merge_schemas.py`. A kind is the type `API-VERSION/KIND`.
static BUILT_IN: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("built_in.json")).unwrap_or_default());
/// All that is known of any kind.
static ANY_KIND: LazyLock<Value> = LazyLock::new(|| json!({"fields": {"metadata": METADATA}}));

const METADATA: &str = "meta.v1.ObjectMeta";
/// The name of the kind's own type, in the reduced schema of one kind.
const ROOT: &str = "";
/// A type may be another name for a type, but not in a circle.
const MAX_ALIASES: usize = 4;

/// One place in a reduced schema.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    types: &'a Value,
    node: &'a Value,
}

/// What tells the items of a list apart.
#[derive(Clone, Copy)]
pub(super) enum ItemKey<'a> {
    Value,
    /// Each with its default, or null.
    Fields(&'a Map<String, Value>),
}

impl<'a> Schema<'a> {
    pub fn built_in(gvk: Gvk) -> Option<Self> {
        let node = BUILT_IN.get(format!("{}/{}", gvk.api_version(), gvk.kind))?;
        Some(
            Self {
                types: &NULL,
                node: &NULL,
            }
            .at(node),
        )
    }

    /// From what [`reduce_definition`] or [`reduce_openapi`] gave.
    pub fn reduced(types: &'a Value) -> Self {
        Self { types, node: &NULL }.at(types.at(&[ROOT]))
    }

    pub(super) fn any_kind() -> Self {
        Self {
            types: &NULL,
            node: &ANY_KIND,
        }
    }

    fn at(self, mut node: &'a Value) -> Self {
        for _ in 0..MAX_ALIASES {
            let Some(name) = node.as_str() else { break };
            node = self.types.get(name).unwrap_or_else(|| BUILT_IN.at(&[name]));
        }
        Self { node, ..self }
    }

    pub(super) fn field(self, name: &str) -> Self {
        self.at(self
            .node
            .at(&["fields"])
            .get(name)
            .unwrap_or(self.node.at(&["values"])))
    }

    pub(super) fn items(self) -> Self {
        self.at(self.node.at(&["items"]))
    }

    pub(super) fn is_atomic_map(self) -> bool {
        self.node.at(&["atomic"]) == true
    }

    /// `None` for an atomic list.
    pub(super) fn item_key(self) -> Option<ItemKey<'a>> {
        if self.node.at(&["set"]) == true {
            return Some(ItemKey::Value);
        }
        self.node
            .at(&["keys"])
            .as_object()
            .filter(|keys| !keys.is_empty())
            .map(ItemKey::Fields)
    }
}

impl<'a> ItemKey<'a> {
    /// The error is the field that the item lacks.
    pub(super) fn of(self, item: &Value) -> Result<String, &'a str> {
        let Self::Fields(fields) = self else {
            return Ok(item.to_string());
        };
        let mut values = Vec::new();
        for (field, default) in fields {
            let value = item
                .get(field)
                .filter(|it| !it.is_null())
                .unwrap_or(default);
            if value.is_null() {
                return Err(field);
            }
            values.push(value.to_string());
        }
        Ok(values.join(" "))
    }
}

/// The reduced schema of a kind, if this CustomResourceDefinition defines it.
pub fn reduce_definition(definition: &Value, gvk: Gvk) -> Option<Value> {
    let spec = definition.at(&["spec"]);
    if spec.text(&["group"]) != gvk.group || spec.text(&["names", "kind"]) != gvk.kind {
        return None;
    }
    let version = spec
        .list(&["versions"])
        .iter()
        .find(|it| it.text(&["name"]) == gvk.version)?;
    Some(json!({ROOT: with_metadata(reduce(version.at(&["schema", "openAPIV3Schema"]), &NULL))}))
}

/// The same from the OpenAPI v3 document of its group and version.
pub fn reduce_openapi(document: &Value, gvk: Gvk) -> Option<Value> {
    let components = document.at(&["components", "schemas"]);
    let own = json!({"group": gvk.group, "version": gvk.version, "kind": gvk.kind});
    let (_, root) = components
        .entries(&[])
        .find(|(_, it)| it.list(&["x-kubernetes-group-version-kind"]).contains(&own))?;
    let mut types: Map<_, _> = components
        .entries(&[])
        .map(|(name, it)| (name.clone(), reduce(it, components)))
        .collect();
    types.insert(ROOT.into(), with_metadata(reduce(root, components)));
    Some(types.into())
}

fn with_metadata(mut node: Value) -> Value {
    node.map_mut(&["fields"])
        .insert("metadata".into(), METADATA.into());
    node
}

/// The name of the component that a schema stands for.
fn reference(schema: &Value) -> Option<&str> {
    let schema = schema.list(&["allOf"]).first().unwrap_or(schema);
    schema.text(&["$ref"]).strip_prefix("#/components/schemas/")
}

/// Null if the defaults say it all.
fn reduce(schema: &Value, components: &Value) -> Value {
    if schema.text(&["x-kubernetes-map-type"]) == "atomic" {
        return json!({"atomic": true});
    }
    if let Some(name) = reference(schema) {
        return name.into();
    }
    if schema.text(&["type"]) == "array" {
        return reduce_list(schema, components);
    }
    let mut node = Value::Null;
    for (name, field) in schema.entries(&["properties"]) {
        let field = reduce(field, components);
        if !field.is_null() {
            node.map_mut(&["fields"]).insert(name.clone(), field);
        }
    }
    if let Some(values) = schema.get("additionalProperties") {
        node.map_mut(&[])
            .insert("values".into(), reduce(values, components));
    }
    if schema.at(&["x-kubernetes-embedded-resource"]) == true {
        with_metadata(node)
    } else {
        node
    }
}

fn reduce_list(schema: &Value, components: &Value) -> Value {
    let is_patched_by_merge = schema
        .text(&["x-kubernetes-patch-strategy"])
        .contains("merge");
    let keys = match (
        schema.text(&["x-kubernetes-list-type"]),
        schema.get("x-kubernetes-patch-merge-key"),
    ) {
        ("map", _) => schema.list(&["x-kubernetes-list-map-keys"]),
        ("set", _) => return json!({"set": true}),
        // The older markers count where there is no list type.
        ("", Some(key)) if is_patched_by_merge => std::slice::from_ref(key),
        ("", None) if is_patched_by_merge => return json!({"set": true}),
        _ => return Value::Null,
    };
    let items = schema.at(&["items"]);
    let fields = reference(items)
        .map_or(items, |name| components.at(&[name]))
        .at(&["properties"]);
    let keys = keys
        .iter()
        .map(|key| key.text(&[]))
        .map(|key| (key, fields.at(&[key, "default"]).clone()));
    json!({"keys": Value::from_iter(keys), "items": reduce(items, components)})
}
