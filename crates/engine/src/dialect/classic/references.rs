//! `$(./../path)`: a value of the pattern itself, put in its place when the policy loads.

use std::sync::LazyLock;

use lintel_object::{Anchor, FieldError, FieldPath, Trail, clean_path, json};
use regex::Regex;
use serde_json::Value;

/// The rule with each reference replaced, and each `\$(` unescaped.
pub fn resolve(rule: &Value, at: &FieldPath) -> Result<Value, FieldError> {
    let resolver = Resolver { rule, at };
    resolver.walk(rule, &Trail::Root, "")
}

struct Resolver<'a> {
    rule: &'a Value,
    at: &'a FieldPath,
}

impl Resolver<'_> {
    /// `root` is where absolute references start: the pattern or patch that holds them.
    fn walk(&self, value: &Value, trail: &Trail, root: &str) -> Result<Value, FieldError> {
        match value {
            Value::String(text) if text.contains("$(") => {
                self.text(text, &trail.path(), root).map(Value::from)
            }
            Value::Array(items) => {
                let item = |(index, item)| {
                    let here = trail.item(index, item);
                    let is_root = matches!(trail, Trail::Key(_, "anyPattern"));
                    self.walk(
                        item,
                        &here,
                        &if is_root {
                            here.path().to_kyverno_path()
                        } else {
                            root.into()
                        },
                    )
                };
                items.iter().enumerate().map(item).collect()
            }
            Value::Object(map) => {
                let entry = |(key, value): (&String, _)| {
                    let here = trail.key(key);
                    let is_root = root.is_empty()
                        && matches!(key.as_str(), "pattern" | "patchStrategicMerge");
                    Ok((
                        key.clone(),
                        self.walk(
                            value,
                            &here,
                            &if is_root {
                                here.path().to_kyverno_path()
                            } else {
                                root.into()
                            },
                        )?,
                    ))
                };
                map.iter().map(entry).collect()
            }
            _ => Ok(value.clone()),
        }
    }

    fn text(&self, text: &str, path: &FieldPath, root: &str) -> Result<String, FieldError> {
        static REFERENCE: LazyLock<Result<Regex, regex::Error>> =
            LazyLock::new(|| Regex::new(r"(\\?)\$\(([<>]=?|!|)(.[^ ]*)\)"));
        let at = self.at.join(path);
        let mut resolved = text.to_owned();
        for found in REFERENCE
            .as_ref()
            .map_err(|error| FieldError::new(&at, error))?
            .captures_iter(text)
        {
            let (whole, [escape, operator, target]) = found.extract();
            let replacement = if escape.is_empty() {
                let start = if target.starts_with('/') {
                    root.to_owned()
                } else {
                    path.to_kyverno_path()
                };
                let value = self.find(&clean_path(&format!("/{start}/{target}")));
                let value = value
                    .filter(|value| value.is_string() || value.is_number() && !operator.is_empty())
                    .ok_or_else(|| {
                        FieldError::new(
                            &at,
                            format!("`{whole}` refers to no string in this pattern"),
                        )
                        .help("write `\\$(` for a literal `$(`")
                    })?;
                format!("{operator}{}", json::text(value))
            } else {
                whole.replace("\\$(", "$(")
            };
            resolved = resolved.replacen(whole, &replacement, 1);
        }
        Ok(resolved)
    }

    /// Anchors do not count in a path.
    fn find(&self, path: &str) -> Option<&Value> {
        path.split('/')
            .skip(1)
            .try_fold(self.rule, |here, step| match here {
                Value::Array(items) => items.get(step.parse::<usize>().ok()?),
                _ => here
                    .as_object()?
                    .iter()
                    .find(|(key, _)| Anchor::split(key).1 == Anchor::split(step).1)
                    .map(|(_, value)| value),
            })
    }
}
