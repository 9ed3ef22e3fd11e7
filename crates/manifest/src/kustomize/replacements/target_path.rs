//! Finds, and if asked creates, the fields that a path of `fieldPaths` names in one object.

use lintel_object::go::regexp;
use lintel_object::go::regexp::Regexp;
use lintel_object::{FieldPath, json};
use serde_json::{Map, Value, json};

use super::write::infer_type;
use crate::kustomize::dotted_path::{self, Part, filtered_field};

/// A compiled path. Unlike that of a source, it can name many fields.
pub struct TargetPath<'a> {
    steps: Vec<Step<'a>>,
}

struct Step<'a> {
    part: Part<'a>,
    /// What a filter looks for in the field of an item.
    filter: Option<Regexp>,
}

/// How `[key=value]` compares.
#[derive(Clone, Copy)]
pub enum Filters {
    /// `value` is a regular expression, which may match any part of the field.
    Search,
    Exact,
}

/// A field that a path names.
pub struct Found {
    pub path: FieldPath,
    /// Whether the field was missing. It is then null.
    pub is_new: bool,
}

impl<'a> TargetPath<'a> {
    pub fn compile(parts: &'a [String], filters: Filters) -> Result<Self, String> {
        dotted_path::check_length(parts)?;
        let mut steps = Vec::new();
        for text in parts {
            let part = Part::parse(text)?;
            let filter = match (part, filters) {
                (Part::Filter { value, .. }, Filters::Search) => Some(regexp::compile(value)?),
                _ => None,
            };
            steps.push(Step { part, filter });
        }
        Ok(Self { steps })
    }

    /// Returns the fields of `root` at this path. With `create`, missing ones are added.
    ///
    /// The result is `None` if there is no such field. It is empty if the fields would have been
    /// created below a null, where kustomize loses them without an error.
    pub fn find(&self, root: &mut Value, create: bool) -> Result<Option<Vec<Found>>, String> {
        let mut search = Search {
            create,
            found: Vec::new(),
            has_lost_field: false,
        };
        search.descend(root, &self.steps, FieldPath::ROOT, false)?;
        Ok((search.has_lost_field || !search.found.is_empty()).then_some(search.found))
    }
}

impl Step<'_> {
    fn selects(&self, item: &Value) -> bool {
        let Part::Filter { key, value } = self.part else {
            return true;
        };
        let Some(text) = filtered_field(item, key).map(json::text) else {
            return false;
        };
        match &self.filter {
            Some(filter) => filter.is_match(&text),
            None => text == value,
        }
    }
}

/// Returns the value of a new field through which the path goes on with `rest`.
fn container_for(rest: &[Step]) -> Value {
    match rest.first().map(|step| step.part) {
        None => Value::Null,
        Some(Part::Key(_) | Part::Every) => Map::new().into(),
        Some(Part::Index(_) | Part::Filter { .. }) => Value::Array(Vec::new()),
    }
}

struct Search {
    create: bool,
    found: Vec<Found>,
    has_lost_field: bool,
}

impl Search {
    fn descend(
        &mut self,
        value: &mut Value,
        steps: &[Step],
        at: FieldPath,
        is_new: bool,
    ) -> Result<(), String> {
        let Some((step, rest)) = steps.split_first() else {
            self.found.push(Found { path: at, is_new });
            return Ok(());
        };
        match (step.part, value) {
            (Part::Key(key), Value::Object(map)) => {
                let is_missing = !map.contains_key(key);
                if is_missing && !self.create {
                    return Ok(());
                }
                let child = map.entry(key).or_insert_with(|| container_for(rest));
                self.descend(child, rest, at.key(key), is_missing)
            }
            (Part::Index(index), Value::Array(items)) => {
                let is_missing = self.create && index == items.len();
                if is_missing {
                    items.push(container_for(rest));
                }
                let count = items.len();
                let Some(item) = items.get_mut(index) else {
                    return Err(format!(
                        "index {index} specified but `{at}` has only {count} items"
                    ));
                };
                let at = at.item(index, item);
                self.descend(item, rest, at, is_missing)
            }
            (Part::Filter { .. } | Part::Every, Value::Array(items)) => {
                self.descend_into_items(items, step, rest, &at)
            }
            (_, Value::Null) => {
                self.has_lost_field |= self.create;
                Ok(())
            }
            (part, other) => Err(part.type_error(other, &at)),
        }
    }

    fn descend_into_items(
        &mut self,
        items: &mut Vec<Value>,
        step: &Step,
        rest: &[Step],
        at: &FieldPath,
    ) -> Result<(), String> {
        if let Part::Filter { key, value } = step.part
            && self.create
            && !items.iter().any(|item| step.selects(item))
        {
            let value = infer_type(value);
            items.push(if key.is_empty() {
                value
            } else {
                json!({key: value})
            });
        }
        for (index, item) in items.iter_mut().enumerate() {
            if step.selects(item) {
                let at = at.item(index, item);
                self.descend(item, rest, at, false)?;
            }
        }
        Ok(())
    }
}
