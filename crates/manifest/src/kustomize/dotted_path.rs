//! The paths of `replacements` and `vars`, such as `spec.containers.[name=app].args.0`.

use lintel_object::{FieldPath, json};
use serde_json::Value;

use super::is_scalar;

/// The path that applies where none is given.
pub const DEFAULT: &str = "metadata.name";

/// The most parts of a path. Each one can create a level of nesting.
const MAX_PARTS: usize = 100;

/// The meaning of one part of a path.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Key(&'a str),
    Index(usize),
    /// `[key=value]`, or `[=value]` for a list of scalars.
    Filter {
        key: &'a str,
        value: &'a str,
    },
    /// `*`, which is every item of a list.
    Every,
}

impl<'a> Part<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        if let Ok(index) = text.parse() {
            return Ok(Self::Index(index));
        }
        if text == "*" {
            return Ok(Self::Every);
        }
        let Some(filter) = text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        else {
            return Ok(Self::Key(text));
        };
        match filter.split_once('=') {
            Some((key, value)) => Ok(Self::Filter { key, value }),
            None => Err(format!(
                "cannot read `{text}`; write [KEY=VALUE], or a key without brackets"
            )),
        }
    }

    /// Builds the error for a `value` that this part cannot enter.
    pub fn type_error(self, value: &Value, at: &FieldPath) -> String {
        let wanted = if matches!(self, Self::Key(_)) {
            "a map"
        } else {
            "a list"
        };
        let place = if at.is_root() {
            "the document".into()
        } else {
            format!("`{at}`")
        };
        format!("{place} is {}, not {wanted}", json::type_name(value))
    }
}

pub fn check_length(parts: &[String]) -> Result<(), String> {
    if parts.len() > MAX_PARTS {
        return Err(format!("a path may have {MAX_PARTS} parts"));
    }
    Ok(())
}

/// Splits a path at each `separator` that has no backslash before it. It may also start with one.
pub fn split_escaped(path: &str, separator: char) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for piece in path
        .strip_prefix(separator)
        .unwrap_or(path)
        .split(separator)
    {
        match parts.last_mut().filter(|last| last.ends_with('\\')) {
            Some(last) => {
                last.pop();
                last.push(separator);
                last.push_str(piece);
            }
            None => parts.push(piece.into()),
        }
    }
    parts
}

/// Splits a path at its dots, except for those in brackets. So `[example.com/tier]` is a key.
pub fn split(path: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut pieces = split_escaped(path, '.').into_iter();
    while let Some(mut part) = pieces.next() {
        if part.starts_with('[') && !part.ends_with(']') {
            while !part.ends_with(']')
                && let Some(piece) = pieces.next()
            {
                part.extend([".", &piece]);
            }
            if !part.contains('=') {
                part = part.trim_matches(['[', ']']).into();
            }
        }
        parts.push(part);
    }
    parts
}

/// Like [`split`], but also reads `ports[0]` as `ports.0`, which only a var may write.
pub fn split_with_subscripts(path: &str) -> Vec<String> {
    let mut parts = Vec::new();
    for part in split(path) {
        match part
            .strip_suffix(']')
            .and_then(|rest| rest.rsplit_once('['))
        {
            Some((key, index)) if index.parse::<usize>().is_ok() => {
                parts.extend([key.into(), index.into()])
            }
            _ => parts.push(part),
        }
    }
    parts
}

/// Returns the one value at a path, and its place. A filter selects the first item with exactly
/// that value, and `-` the last item.
pub fn look_up<'a>(
    root: &'a Value,
    parts: &[String],
) -> Result<Option<(FieldPath, &'a Value)>, String> {
    let mut at = FieldPath::ROOT;
    let mut value = root;
    for text in parts
        .iter()
        .map(|part| part.trim())
        .filter(|part| !part.is_empty())
    {
        let part = Part::parse(text)?;
        let item = |items: &'a [Value], index: Option<usize>| {
            let (index, item) = index.and_then(|index| Some((index, items.get(index)?)))?;
            Some((at.item(index, item), item))
        };
        let child = match (part, value) {
            (Part::Every, _) => return Err("`*` cannot be in the path of a source".into()),
            (_, Value::Null) => None,
            (Part::Key("-"), Value::Array(items)) => item(items, items.len().checked_sub(1)),
            (Part::Key(key), Value::Object(map)) => map.get(key).map(|child| (at.key(key), child)),
            (Part::Index(index), Value::Array(items)) => item(items, Some(index)),
            (Part::Filter { key, value }, Value::Array(items)) => {
                let has_value = |item| {
                    filtered_field(item, key).is_some_and(|field| json::text(field) == value)
                };
                item(items, items.iter().position(has_value))
            }
            _ => return Err(part.type_error(value, &at)),
        };
        let Some(child) = child else {
            return Ok(None);
        };
        (at, value) = child;
    }
    Ok(Some((at, value)))
}

/// Returns the scalar of a list item that a filter on `key` compares.
pub fn filtered_field<'a>(item: &'a Value, key: &str) -> Option<&'a Value> {
    let field = if key.is_empty() { item } else { item.get(key)? };
    is_scalar(field).then_some(field)
}
