//! A field spec names a field in the objects of some types. Most transformers act on a list of
//! them.

use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Step, json};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::dotted_path::{check_length, split_escaped};
use super::resource_set::Resource;
use super::{is_scalar, non_empty_or, order};
use crate::Error;

/// Selects objects by group, version and kind. An empty part matches anything.
#[derive(Clone, Default, PartialEq)]
pub struct TypeSelector {
    pub group: String,
    pub version: String,
    pub kind: String,
}

impl TypeSelector {
    /// Parses `[[group/]version/]kind`, in which `*` matches anything.
    pub fn parse(text: &str) -> Self {
        let mut parts = text.rsplit('/').map(|part| part.replace('*', ""));
        Self {
            kind: parts.next().unwrap_or_default(),
            version: parts.next().unwrap_or_default(),
            group: parts.next().unwrap_or_default(),
        }
    }

    pub fn matches(&self, gvk: Gvk) -> bool {
        let matches = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        matches(&self.kind, gvk.kind)
            && matches(&self.group, gvk.group)
            && matches(&self.version, gvk.version)
    }

    pub fn as_gvk(&self) -> Gvk<'_> {
        Gvk {
            group: &self.group,
            version: &self.version,
            kind: &self.kind,
        }
    }

    /// Orders selectors as kustomize does: by the default order of kinds, with empty parts last.
    pub fn sort_key(&self) -> (usize, String) {
        let group = non_empty_or(&self.group, "~G");
        let version = non_empty_or(&self.version, "~V");
        let kind = non_empty_or(&self.kind, "~K");
        (
            order::default_rank(&self.kind),
            format!("{group}_{version}_{kind}"),
        )
    }
}

/// A field in the objects of some types.
#[derive(Clone, Deserialize)]
#[serde(try_from = "WrittenFieldSpec")]
pub struct FieldSpec {
    pub types: TypeSelector,
    /// Keys separated by `/`. It descends through maps and into every item of a list.
    pub path: String,
    /// The keys of `path`. One that ends in `[]` is a list, which is never created.
    keys: Vec<String>,
    /// Whether the field is created if it is missing.
    pub create: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenFieldSpec {
    group: String,
    version: String,
    kind: String,
    path: String,
    create: bool,
}

impl TryFrom<WrittenFieldSpec> for FieldSpec {
    type Error = String;

    fn try_from(written: WrittenFieldSpec) -> Result<Self, String> {
        let WrittenFieldSpec {
            group,
            version,
            kind,
            path,
            create,
        } = written;
        let keys = split_escaped(&path, '/');
        check_length(&keys)?;
        let types = TypeSelector {
            group,
            version,
            kind,
        };
        Ok(Self {
            types,
            path,
            keys,
            create,
        })
    }
}

/// What a transformer puts in a missing field, if the field spec has `create`.
#[derive(Clone, Copy, PartialEq)]
pub enum Create {
    Nothing,
    Map,
    /// An empty string.
    Scalar,
}

/// Changes a field, whose path is the second argument, or says why it cannot.
type Change<'a> = dyn FnMut(&mut Value, &[Step]) -> Result<(), String> + 'a;

impl FieldSpec {
    /// A field that is visited only if it exists. `types` is as for [`TypeSelector::parse`].
    pub fn if_present(types: &str, path: &str) -> Self {
        Self {
            types: TypeSelector::parse(types),
            path: path.into(),
            keys: split_escaped(path, '/'),
            create: false,
        }
    }

    /// A field that is created if it is missing.
    pub fn or_create(types: &str, path: &str) -> Self {
        Self {
            create: true,
            ..Self::if_present(types, path)
        }
    }

    /// Calls `change` on each value at the path, whatever the type of `object`.
    pub fn visit_path(
        &self,
        object: &mut Value,
        create: Create,
        change: &mut Change,
    ) -> Result<(), FieldError> {
        let mut walk = Walk {
            create: if self.create { create } else { Create::Nothing },
            change,
            steps: Vec::new(),
        };
        walk.descend(object, &self.keys)
            .map_err(|message| FieldError::new(&walk.steps.into_iter().collect(), message))
    }
}

/// Calls `change` on each value at those `fields` that apply to an object. Returns their paths.
pub fn visit_all<'a>(
    fields: impl IntoIterator<Item = &'a FieldSpec>,
    resource: &mut Resource,
    create: Create,
    mut change: impl FnMut(&mut Value) -> Result<(), String>,
) -> Result<Vec<FieldPath>, Error> {
    let mut paths = Vec::new();
    let id = resource.id().clone();
    for field in fields {
        if !field.types.matches(id.gvk()) {
            continue;
        }
        let mut change_and_record = |value: &mut Value, steps: &[Step]| {
            paths.push(steps.iter().cloned().collect());
            change(value)
        };
        field
            .visit_path(&mut resource.value, create, &mut change_and_record)
            .map_err(|error| {
                let help = format!("the field spec `{}` leads here", field.path);
                resource.origin.error_at_line(&error.help(help))
            })?;
    }
    Ok(paths)
}

pub fn require_scalar(value: &Value) -> Result<(), String> {
    if is_scalar(value) {
        return Ok(());
    }
    Err(format!("wanted a scalar, found {}", json::type_name(value)))
}

struct Walk<'a, 'b> {
    create: Create,
    change: &'a mut Change<'b>,
    /// The path of the current value. After an error, it is the path of the error.
    steps: Vec<Step>,
}

impl Walk<'_, '_> {
    fn descend(&mut self, value: &mut Value, keys: &[String]) -> Result<(), String> {
        let Some((key, rest)) = keys.split_first() else {
            return (self.change)(value, &self.steps);
        };
        match value {
            Value::Null => Ok(()),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let name = item.get("name").and_then(Value::as_str).map(str::to_owned);
                    self.enter(Step::Item { index, name }, item, keys)?;
                }
                Ok(())
            }
            Value::Object(map) => self.descend_into_map(map, key, rest),
            other => Err(format!(
                "wanted a map or a list, found {}",
                json::type_name(other)
            )),
        }
    }

    fn descend_into_map(
        &mut self,
        map: &mut Map<String, Value>,
        key: &str,
        rest: &[String],
    ) -> Result<(), String> {
        let list_key = key.strip_suffix("[]");
        let key = list_key.unwrap_or(key);
        if key.is_empty() {
            return Err("the path of a field spec has an empty key".into());
        }
        let replacement = match (map.get(key), list_key, self.create) {
            (Some(Value::Null), Some(_), _) => Some(Value::Array(Vec::new())),
            (_, Some(_), _) | (_, _, Create::Nothing) => None,
            (None | Some(Value::Null), _, Create::Scalar) if rest.is_empty() => Some("".into()),
            (None | Some(Value::Null), _, _) => Some(Map::new().into()),
            _ => None,
        };
        if let Some(replacement) = replacement {
            map.insert(key.into(), replacement);
        }
        match map.get_mut(key) {
            Some(child) => self.enter(Step::Key(key.into()), child, rest),
            None => Ok(()),
        }
    }

    fn enter(&mut self, step: Step, child: &mut Value, keys: &[String]) -> Result<(), String> {
        self.steps.push(step);
        self.descend(child, keys)?;
        self.steps.pop();
        Ok(())
    }
}
