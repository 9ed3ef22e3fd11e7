//! Writes the value of a replacement to the fields of one target.

use lintel_object::yaml::Document;
use lintel_object::{MAX_DEPTH, json};
use serde_json::Value;

use super::target_path::{Filters, Found, TargetPath};
use super::{Copied, Options, embedded};
use crate::Error;
use crate::kustomize::budget::Budget;
use crate::kustomize::is_scalar;
use crate::kustomize::resource_set::{Resource, display_id};
use crate::kustomize::setting::Setting;
use crate::kustomize::spec::RUN_KUSTOMIZE;

pub const DELIMITER_NEEDS_SCALAR: &str = "delimiter option can only be used with scalar nodes";

/// An entry of `fieldPaths`.
pub struct Destination<'a> {
    parts: &'a [String],
    path: TargetPath<'a>,
    at: &'a Setting<'a>,
}

impl<'a> Destination<'a> {
    pub fn compile(parts: &'a [String], at: &'a Setting<'a>) -> Result<Self, Error> {
        let path = TargetPath::compile(parts, Filters::Search).map_err(|error| at.error(error))?;
        Ok(Self { parts, path, at })
    }
}

/// Writes for one entry of `targets`. Errors never include a value, because it may belong to a
/// Secret.
pub struct Writer<'a> {
    pub copied: &'a mut Copied,
    pub options: &'a Options,
    pub budget: &'a mut Budget,
}

impl Writer<'_> {
    /// Writes to `resource`, which is at `index` in the set.
    pub fn write(
        &mut self,
        to: &Destination,
        index: usize,
        resource: &mut Resource,
    ) -> Result<(), Error> {
        let id = display_id(&resource.value);
        let error = |cause: String| to.at.error(format!("cannot write to {id}: {cause}"));

        if let Some(document) = embedded::find(&resource.value, to.parts) {
            let Some(parsed) = document.parse_json() else {
                let message = format!(
                    "`{}` of {id} is a string, and lintel can write into one only if it is JSON",
                    document.path
                );
                return Err(to.at.needs_kustomize(message, RUN_KUSTOMIZE));
            };
            let text = document
                .write(parsed, &self.copied.value, self.options.create)
                .map_err(error)?;
            self.budget.charge_bytes(text.len()).map_err(error)?;
            let path = document.path;
            if let Some(field) = resource.value.pointer_mut(&path.pointer()) {
                *field = text.into();
            }
            resource.origin.record_overwrite(path, to.at.origin());
            return Ok(());
        }

        let Some(fields) = to
            .path
            .find(&mut resource.value, self.options.create)
            .map_err(error)?
        else {
            let path = to.parts.join(".");
            return Err(error(if self.options.create {
                format!("unable to find or create field `{path}`")
            } else {
                format!("unable to find field `{path}`; correct the path, or set `options.create`")
            }));
        };
        for field in fields {
            self.write_field(&field, index, resource).map_err(error)?;
            resource.origin.record_overwrite(field.path, to.at.origin());
        }
        Ok(())
    }

    fn write_field(
        &mut self,
        found: &Found,
        index: usize,
        resource: &mut Resource,
    ) -> Result<(), String> {
        let pointer = found.path.pointer();
        let Some(field) = resource.value.pointer_mut(&pointer) else {
            return Ok(());
        };
        let value = &self.copied.value;
        if found.path.steps().len() + json::depth(value) > MAX_DEPTH {
            return Err(format!(
                "the object would be nested more than {MAX_DEPTH} deep"
            ));
        }
        if found.is_new && is_scalar(value) {
            resource.untyped_fields.insert(pointer.clone());
        }

        let takes_whole_value = if found.is_new {
            !is_scalar(value)
        } else {
            !is_scalar(field)
        };
        if takes_whole_value && !self.options.delimiter.is_empty() {
            return Err(DELIMITER_NEEDS_SCALAR.into());
        }
        *field = if takes_whole_value {
            value.clone()
        } else {
            let text = self
                .options
                .spliced(&scalar_text(field), scalar_text(value));
            if pointer.starts_with("/metadata/annotations/") {
                text.into()
            } else if resource.untyped_fields.contains(&pointer) {
                infer_type(&text)
            } else {
                with_type_of(field, text).map_err(|error| format!("`{}` {error}", found.path))?
            }
        };
        self.budget.charge_copy(field)?;

        if self
            .copied
            .home
            .as_ref()
            .is_some_and(|(home, path)| *home == index && path.pointer() == pointer)
        {
            self.copied.value = field.clone();
        }
        Ok(())
    }
}

impl Options {
    /// Puts `piece` at `index` in `text`. An index out of range puts it before or after the rest.
    fn spliced(&self, text: &str, piece: String) -> String {
        if self.delimiter.is_empty() {
            return piece;
        }
        let mut pieces: Vec<_> = text.split(&self.delimiter).collect();
        match usize::try_from(self.index).map(|index| pieces.get_mut(index)) {
            Ok(Some(old)) => *old = &piece,
            Ok(None) => pieces.push(&piece),
            Err(_) => pieces.insert(0, &piece),
        }
        pieces.join(&self.delimiter)
    }
}

/// Returns the text of a scalar. As in kustomize, that of a map or a list is empty.
pub fn scalar_text(value: &Value) -> String {
    if value.is_null() || !is_scalar(value) {
        return String::new();
    }
    json::text(value).into()
}

/// Reads `text` as YAML would without quotes, if that gives a number, a boolean or null.
pub fn infer_type(text: &str) -> Value {
    let is_one_word = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "+-._~".contains(c));
    let document = Document {
        text,
        first_line: 1,
    };
    match is_one_word.then(|| document.parse_for_kustomize()) {
        Some(Ok(value @ (Value::Bool(_) | Value::Number(_)))) => value,
        Some(Ok(Value::Null)) if !text.starts_with(['-', '.']) => Value::Null,
        _ => text.into(),
    }
}

/// Converts `text` to the type of the scalar that it replaces.
pub fn with_type_of(old: &Value, text: String) -> Result<Value, String> {
    if old.is_string() {
        return Ok(text.into());
    }
    let new = infer_type(&text);
    let is_fraction_for_integer = new.is_f64() && !old.is_f64();
    if json::type_name(&new) != json::type_name(old) || is_fraction_for_integer {
        return Err(format!(
            "is {}, and the new value is not; put the old one in quotes, or remove it and set `options.create`",
            json::type_name(old)
        ));
    }
    Ok(new)
}
