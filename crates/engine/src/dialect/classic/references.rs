//! References such as `$(./../path)`, which copy a value from elsewhere in the same pattern. They
//! are resolved when the policy is compiled.

use std::sync::LazyLock;

use lintel_object::{Anchor, FieldError, FieldPath, Trail, clean_path, json};
use regex::Regex;
use serde_json::{Map, Value};

/// Captures a backslash that escapes the reference, a comparison operator, and the path.
static REFERENCE: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"(\\?)\$\(([<>]=?|!|)(.[^ ]*)\)"));

/// Returns the rule with each reference replaced, and each `\$(` unescaped.
pub fn resolve(rule: &Value, at: &FieldPath) -> Result<Value, FieldError> {
    let resolver = Resolver { rule, at };
    resolver.resolve_value(rule, &Trail::Root, "")
}

struct Resolver<'a> {
    rule: &'a Value,
    /// The rule's place in its document.
    at: &'a FieldPath,
}

impl Resolver<'_> {
    /// `root` is the path of the enclosing pattern or patch, from which absolute references start.
    fn resolve_value(&self, value: &Value, trail: &Trail, root: &str) -> Result<Value, FieldError> {
        match value {
            Value::String(text) if text.contains("$(") => self
                .resolve_text(text, &trail.path(), root)
                .map(Value::from),
            Value::Array(items) => {
                let mut resolved = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    let item_trail = trail.item(index, item);
                    resolved.push(match trail {
                        Trail::Key(_, "anyPattern") => self.resolve_pattern(item, &item_trail)?,
                        _ => self.resolve_value(item, &item_trail, root)?,
                    });
                }
                Ok(resolved.into())
            }
            Value::Object(map) => {
                let mut resolved = Map::new();
                for (key, value) in map {
                    let trail = trail.key(key);
                    let value = match key.as_str() {
                        "pattern" | "patchStrategicMerge" if root.is_empty() => {
                            self.resolve_pattern(value, &trail)?
                        }
                        _ => self.resolve_value(value, &trail, root)?,
                    };
                    resolved.insert(key.clone(), value);
                }
                Ok(resolved.into())
            }
            _ => Ok(value.clone()),
        }
    }

    fn resolve_pattern(&self, pattern: &Value, trail: &Trail) -> Result<Value, FieldError> {
        self.resolve_value(pattern, trail, &trail.path().to_kyverno_path())
    }

    fn resolve_text(&self, text: &str, path: &FieldPath, root: &str) -> Result<String, FieldError> {
        let at = self.at.join(path);
        let regex = REFERENCE
            .as_ref()
            .map_err(|error| FieldError::new(&at, error))?;

        let mut resolved = text.to_owned();
        for captures in regex.captures_iter(text) {
            let (whole, [escape, operator, target]) = captures.extract();
            if !escape.is_empty() {
                resolved = resolved.replacen(whole, &whole.replace("\\$(", "$("), 1);
                continue;
            }

            let start = if target.starts_with('/') {
                root.to_owned()
            } else {
                path.to_kyverno_path()
            };
            let value = match self.find(&clean_path(&format!("/{start}/{target}"))) {
                Some(value @ Value::String(_)) => value,
                Some(value @ Value::Number(_)) if !operator.is_empty() => value,
                _ => {
                    let message = format!("`{whole}` refers to no string in this pattern");
                    let error = FieldError::new(&at, message);
                    return Err(error.help("write `\\$(` for a literal `$(`"));
                }
            };
            resolved = resolved.replacen(whole, &format!("{operator}{}", json::text(value)), 1);
        }
        Ok(resolved)
    }

    /// The value at a path in the rule. Keys are compared without their anchors.
    fn find(&self, path: &str) -> Option<&Value> {
        let bare = |key| Anchor::split(key).1;
        let mut current = self.rule;
        for step in path.split('/').skip(1) {
            current = match current {
                Value::Array(items) => items.get(step.parse::<usize>().ok()?)?,
                Value::Object(map) => map.iter().find(|(key, _)| bare(key) == bare(step))?.1,
                _ => return None,
            };
        }
        Some(current)
    }
}
