//! Places inside a document.

use std::fmt::{self, Write};

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Key(String),
    /// A list item. People know it by its `name`, where it has one.
    Item {
        index: usize,
        name: Option<String>,
    },
}

impl Step {
    fn item(index: usize, item: &Value) -> Self {
        Self::Item {
            index,
            name: item.get("name").and_then(Value::as_str).map(str::to_owned),
        }
    }
}

/// Prints as `spec.containers[app].ports[0]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldPath(Vec<Step>);

impl FieldPath {
    pub const ROOT: Self = Self(Vec::new());

    pub fn of(keys: &[&str]) -> Self {
        keys.iter().map(|key| Step::Key((*key).into())).collect()
    }

    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.into()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Item { index, name: None })
    }

    pub fn item(&self, index: usize, item: &Value) -> Self {
        self.then(Step::item(index, item))
    }

    fn then(&self, step: Step) -> Self {
        self.0.iter().cloned().chain([step]).collect()
    }

    pub fn join(&self, below: &Self) -> Self {
        self.0.iter().chain(&below.0).cloned().collect()
    }

    pub fn parent(&self) -> Self {
        self.0
            .split_last()
            .map_or(Self::ROOT, |(_, parent)| Self(parent.to_vec()))
    }

    /// The steps after `above`, if this is at or below it. Items that both have a name go by that.
    pub fn below(&self, above: &Self) -> Option<&[Step]> {
        let (head, rest) = self.0.split_at_checked(above.0.len())?;
        let is_same = |steps| match steps {
            (
                &Step::Item {
                    name: Some(ref left),
                    ..
                },
                &Step::Item {
                    name: Some(ref right),
                    ..
                },
            ) => left == right,
            (&Step::Item { index: left, .. }, &Step::Item { index: right, .. }) => left == right,
            (left, right) => left == right,
        };
        head.iter().zip(&above.0).all(is_same).then_some(rest)
    }

    /// What is there in `root`, or null.
    pub fn within<'a>(&self, root: &'a Value) -> &'a Value {
        root.pointer(&self.pointer()).unwrap_or(&crate::NULL)
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The RFC 6901 form.
    pub fn pointer(&self) -> String {
        let token = |step: &Step| match step {
            Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Step::Item { index, .. } => format!("/{index}"),
        };
        self.0.iter().map(token).collect()
    }

    /// Kyverno's form, which escapes nothing: `/spec/containers/0/`.
    pub fn slashed(&self) -> String {
        let token = |step: &Step| match step {
            Step::Key(key) => format!("{key}/"),
            Step::Item { index, .. } => format!("{index}/"),
        };
        format!("/{}", self.0.iter().map(token).collect::<String>())
    }

    /// Where `part`, a reference into `whole`, sits. It goes by address, so an equal value
    /// elsewhere is no match.
    pub fn find(whole: &Value, part: &Value) -> Option<Self> {
        fn search(here: &Value, part: &Value, trail: &Trail) -> Option<FieldPath> {
            match here {
                _ if std::ptr::eq(here, part) => Some(trail.path()),
                Value::Object(map) => map
                    .iter()
                    .find_map(|(key, value)| search(value, part, &trail.key(key))),
                Value::Array(items) => items
                    .iter()
                    .enumerate()
                    .find_map(|(index, item)| search(item, part, &trail.item(index, item))),
                _ => None,
            }
        }
        search(whole, part, &Trail::Root)
    }
}

impl FromIterator<Step> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |key: &str| {
            !key.is_empty()
                && key
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_()=<^+".contains(c))
        };
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if is_plain(key) => {
                    if position > 0 {
                        f.write_char('.')?;
                    }
                    f.write_str(key)?;
                }
                Step::Key(key) => write!(f, "[{key:?}]")?,
                Step::Item {
                    name: Some(name), ..
                } => write!(f, "[{}]", name.escape_debug())?,
                Step::Item { index, .. } => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}

/// A path that lives on the call stack, so that a walk which finds nothing allocates nothing.
#[derive(Clone, Copy)]
pub enum Trail<'a> {
    Root,
    Key(&'a Trail<'a>, &'a str),
    Item(&'a Trail<'a>, usize, &'a Value),
}

impl<'a> Trail<'a> {
    pub fn key(&'a self, key: &'a str) -> Self {
        Self::Key(self, key)
    }

    pub fn item(&'a self, index: usize, item: &'a Value) -> Self {
        Self::Item(self, index, item)
    }

    pub fn path(&self) -> FieldPath {
        let (parent, step) = match *self {
            Self::Root => return FieldPath::ROOT,
            Self::Key(parent, key) => (parent, Step::Key(key.into())),
            Self::Item(parent, index, item) => (parent, Step::item(index, item)),
        };
        let mut path = parent.path();
        path.0.push(step);
        path
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_place_in_three_notations() {
        let object =
            json!({"spec": {"containers": [{"name": "a", "x": 1}, {"name": "b", "a/b~": 1}]}});
        let path = FieldPath::find(&object, &object["spec"]["containers"][1]["a/b~"]).unwrap();
        assert_eq!(path.to_string(), r#"spec.containers[b]["a/b~"]"#);
        assert_eq!(path.pointer(), "/spec/containers/1/a~1b~0");
        assert_eq!(path.slashed(), "/spec/containers/1/a/b~/");
    }
}
