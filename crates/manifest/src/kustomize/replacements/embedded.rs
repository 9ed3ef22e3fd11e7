//! Writes to a field of a document that is in a string, such as `data.config\.json.server.port`.

use lintel_object::{FieldPath, json};
use serde_json::Value;

use super::target_path::{Filters, TargetPath};
use super::write::{infer_type, scalar_text, with_type_of};
use crate::kustomize::{dotted_path, is_scalar};

/// A string in which a path goes on.
pub struct Embedded<'a> {
    /// The place of the string.
    pub path: FieldPath,
    text: String,
    rest: &'a [String],
}

/// Returns the string that the first few of `parts` name, if there is one.
pub fn find<'a>(object: &Value, parts: &'a [String]) -> Option<Embedded<'a>> {
    (1..parts.len()).find_map(|length| {
        let (outer, rest) = parts.split_at(length);
        let (path, value) = dotted_path::look_up(object, outer).ok()??;
        let text = value.as_str()?.to_owned();
        Some(Embedded { path, text, rest })
    })
}

impl Embedded<'_> {
    /// Returns the document if it is JSON. kustomize also edits YAML, but lintel could not print
    /// that with the same comments, order and quotes.
    pub fn parse_json(&self) -> Option<Value> {
        json::parse(self.text.as_bytes())
            .ok()
            .filter(|document| !is_scalar(document))
    }

    /// Returns the text of `document` with `value` in it. As in kustomize, its keys are sorted.
    pub fn write(
        &self,
        mut document: Value,
        value: &Value,
        create: bool,
    ) -> Result<String, String> {
        let Some(fields) =
            TargetPath::compile(self.rest, Filters::Search)?.find(&mut document, create)?
        else {
            return Err(format!(
                "unable to find field `{}` in the JSON of `{}`",
                self.rest.join("."),
                self.path
            ));
        };
        for found in fields {
            let Some(field) = document.pointer_mut(&found.path.pointer()) else {
                continue;
            };
            let text = scalar_text(value);
            *field = if found.is_new && is_scalar(value) && !text.is_empty() {
                infer_type(&text)
            } else if found.is_new || !is_scalar(field) {
                value.clone()
            } else if let Ok(converted) = with_type_of(field, text) {
                converted
            } else {
                // kustomize leaves the document alone if the value does not suit the field's type.
                return Ok(self.text.clone());
            };
        }

        let is_indented = self.text.contains('\n') && self.text.contains("  ");
        let text = if is_indented {
            format!("{document:#}")
        } else {
            document.to_string()
        };
        Ok(json::escape_like_go(&text))
    }
}
