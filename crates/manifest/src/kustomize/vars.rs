//! The `vars` field. A var is tied to an object where it is declared, and each `$(NAME)` gets its
//! value at the end of the build, when all names are final.

use std::collections::BTreeMap;

use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, json};
use serde::Deserialize;
use serde_json::Value;

use super::budget::Budget;
use super::field_spec::{Create, FieldSpec, visit_all};
use super::folder::Folder;
use super::resource_set::{Id, ResourceSet, display_id};
use super::{dotted_path, is_scalar, non_empty_or};
use crate::{Error, Origin};

/// An entry of `vars`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Var {
    name: String,
    objref: ObjectReference,
    fieldref: FieldReference,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ObjectReference {
    api_version: String,
    group: String,
    version: String,
    kind: String,
    name: String,
    namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct FieldReference {
    field_path: String,
}

impl ObjectReference {
    /// The group and the version must be given in full, but the namespace may be left out.
    fn matches(&self, id: &Id) -> bool {
        let written = Gvk::new(&self.api_version, &self.kind);
        let gvk = Gvk {
            group: non_empty_or(written.group, &self.group),
            version: non_empty_or(written.version, &self.version),
            kind: &self.kind,
        };
        id.name == self.name
            && id.gvk() == gvk
            && (self.namespace.is_empty() || id.namespace == self.namespace)
    }
}

/// The vars that have been declared, by name.
#[derive(Default)]
pub struct Vars(BTreeMap<String, Declaration>);

struct Declaration {
    field_path: String,
    origin: Origin,
}

impl Vars {
    /// Adds a folder's `vars`, and marks the objects that they take their values from.
    pub fn declare(&mut self, folder: &Folder, set: &mut ResourceSet) -> Result<(), Error> {
        for (var, at) in folder.setting("vars").items(&folder.spec.vars) {
            let mut sources = set.find_by_any_name(&var.objref.name);
            sources.retain(|(_, resource)| resource.ids().any(|id| var.objref.matches(id)));
            match *sources.as_slice() {
                [] => {}
                [(index, _)] => {
                    set.edit(index, |resource| resource.var_names.push(var.name.clone()));
                }
                [(_, first), (_, second), ..] => {
                    return Err(at.key("objref").error(format!(
                        "it matches {} and {}; give it a `namespace`",
                        display_id(&first.value),
                        display_id(&second.value)
                    )));
                }
            }
            let declaration = Declaration {
                field_path: non_empty_or(&var.fieldref.field_path, dotted_path::DEFAULT).into(),
                origin: at.origin(),
            };
            self.insert(var.name.clone(), declaration)?;
        }
        Ok(())
    }

    pub fn append(&mut self, other: Self) -> Result<(), Error> {
        for (name, declaration) in other.0 {
            self.insert(name, declaration)?;
        }
        Ok(())
    }

    fn insert(&mut self, name: String, declaration: Declaration) -> Result<(), Error> {
        if let Some(earlier) = self.0.get(&name) {
            return Err(declaration.origin.root_error(format!(
                "var '{name}' already encountered at {}; a build may declare it only once",
                earlier.origin
            )));
        }
        self.0.insert(name, declaration);
        Ok(())
    }

    /// Replaces each `$(NAME)` at `fields` in every object.
    pub fn expand_all(
        &self,
        fields: &[FieldSpec],
        set: &mut ResourceSet,
        budget: &mut Budget,
    ) -> Result<(), Error> {
        // Without any var, not even `$$` is touched.
        if self.0.is_empty() {
            return Ok(());
        }
        let mut expander = Expander {
            values: self.values(set, budget)?,
            budget,
        };
        for index in set.indexes() {
            set.edit(index, |resource| {
                visit_all(fields, resource, Create::Nothing, |field| {
                    expander.expand_field(field)
                })
            })
            .transpose()?;
        }
        Ok(())
    }

    /// Returns the value of each var that is a scalar. kustomize does not expand the others.
    fn values(
        &self,
        set: &ResourceSet,
        budget: &mut Budget,
    ) -> Result<BTreeMap<&str, Value>, Error> {
        let mut sources = BTreeMap::new();
        for (_, resource) in set.iter() {
            sources.extend(
                resource
                    .var_names
                    .iter()
                    .map(|name| (name, &resource.value)),
            );
        }

        let mut values = BTreeMap::new();
        for (name, Declaration { field_path, origin }) in &self.0 {
            let error = |field, message: String| {
                origin.error_at_line(&FieldError::new(&FieldPath::from_keys(&[field]), message))
            };
            let Some(source) = sources.get(name) else {
                let message = format!(
                    "var '{name}' cannot be mapped to an object; check `apiVersion`, `kind` and `name`"
                );
                return Err(error("objref", message));
            };
            let (_, value) =
                dotted_path::look_up(source, &dotted_path::split_with_subscripts(field_path))
                    .map_err(|message| error("fieldref", message))?
                    .ok_or_else(|| {
                        error(
                            "fieldref",
                            format!("{} has no `{field_path}`", display_id(source)),
                        )
                    })?;
            if is_scalar(value) {
                budget
                    .charge_copy(value)
                    .map_err(|message| error("fieldref", message))?;
                values.insert(
                    name.as_str(),
                    if value.is_null() {
                        "".into()
                    } else {
                        value.clone()
                    },
                );
            }
        }
        Ok(values)
    }
}

struct Expander<'a> {
    values: BTreeMap<&'a str, Value>,
    budget: &'a mut Budget,
}

impl Expander<'_> {
    /// Expands a string, or the strings that are directly in a map or a list.
    fn expand_field(&mut self, field: &mut Value) -> Result<(), String> {
        match field {
            Value::Object(map) => map
                .values_mut()
                .try_for_each(|value| self.expand_scalar(value)),
            Value::Array(items) if items.iter().all(Value::is_string) => items
                .iter_mut()
                .try_for_each(|item| self.expand_scalar(item)),
            Value::Array(_) => {
                Err("with `vars`, each item must be a string; put it in quotes".into())
            }
            scalar => self.expand_scalar(scalar),
        }
    }

    /// A string that is only `$(NAME)` also takes the type of the var.
    fn expand_scalar(&mut self, scalar: &mut Value) -> Result<(), String> {
        let Some(text) = scalar.as_str().filter(|text| text.contains('$')) else {
            return Ok(());
        };
        if let Some((name, "")) = split_reference(text)
            && let Some(value) = self.values.get(name)
        {
            self.budget.charge_copy(value)?;
            *scalar = value.clone();
        } else {
            *scalar = self.expand_text(text)?.into();
        }
        Ok(())
    }

    /// `$$` stands for `$`. An unknown name stays as it is, for the kubelet to expand.
    fn expand_text(&mut self, text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = text;
        // Without this, each `$(` that is never closed would search the whole text.
        let mut may_have_reference = true;
        while let Some(start) = rest.find('$') {
            let (before, from_dollar) = rest.split_at(start);
            expanded.push_str(before);
            if may_have_reference && let Some((name, after)) = split_reference(from_dollar) {
                match self.values.get(name).map(json::text) {
                    Some(value) => {
                        self.budget.charge_bytes(value.len())?;
                        expanded.push_str(&value);
                    }
                    None => expanded.extend(["$(", name, ")"]),
                }
                rest = after;
            } else {
                may_have_reference &= !from_dollar.starts_with("$(");
                expanded.push('$');
                let after = from_dollar.split_at(1).1;
                rest = after.strip_prefix('$').unwrap_or(after);
            }
        }
        Ok(expanded + rest)
    }
}

/// If `text` starts with `$(NAME)`, returns the name and the text after it.
fn split_reference(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix("$(")?.split_once(')')
}
