//! Paths to the fields of a document.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use serde_json::Value;

const TYPICAL_PATH_BYTES: usize = 64;

/// One segment of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Key(String),
    /// A list item. If it has a `name` field, messages show the name instead of the index.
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

    /// Whether two steps select the same child. List items are compared by name if both have one,
    /// and otherwise by index.
    fn selects_same(&self, other: &Self) -> bool {
        let (
            Self::Item { index, name },
            Self::Item {
                index: other_index,
                name: other_name,
            },
        ) = (self, other)
        else {
            return self == other;
        };
        match (name, other_name) {
            (Some(name), Some(other_name)) => name == other_name,
            _ => index == other_index,
        }
    }
}

/// The path from the root of a document to one field. It prints as `spec.containers[app].ports[0]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldPath(Vec<Step>);

impl FieldPath {
    pub const ROOT: Self = Self(Vec::new());

    pub fn from_keys(keys: &[&str]) -> Self {
        keys.iter().map(|key| Step::Key((*key).into())).collect()
    }

    /// Returns this path extended by a map key.
    pub fn key(&self, key: &str) -> Self {
        self.child(Step::Key(key.into()))
    }

    /// Returns this path extended by a list index.
    pub fn index(&self, index: usize) -> Self {
        self.child(Step::Item { index, name: None })
    }

    /// Returns this path extended by a list index, and records the `name` of `item` for messages.
    pub fn item(&self, index: usize, item: &Value) -> Self {
        self.child(Step::item(index, item))
    }

    fn child(&self, step: Step) -> Self {
        self.0.iter().cloned().chain([step]).collect()
    }

    pub fn join(&self, suffix: &Self) -> Self {
        self.0.iter().chain(&suffix.0).cloned().collect()
    }

    pub fn parent(&self) -> Self {
        self.0
            .split_last()
            .map_or(Self::ROOT, |(_, parent)| Self(parent.to_vec()))
    }

    /// Returns the steps after `prefix`, if this path starts with it. List items are compared by
    /// name if both have one.
    pub fn strip_prefix(&self, prefix: &Self) -> Option<&[Step]> {
        let (head, rest) = self.0.split_at_checked(prefix.0.len())?;
        let has_prefix = head
            .iter()
            .zip(&prefix.0)
            .all(|(left, right)| left.selects_same(right));
        has_prefix.then_some(rest)
    }

    /// Returns the value at this path in `root`, or null.
    pub fn get_in<'a>(&self, root: &'a Value) -> &'a Value {
        root.pointer(&self.pointer()).unwrap_or(&crate::NULL)
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// Formats the path as a JSON Pointer (RFC 6901).
    pub fn pointer(&self) -> String {
        let mut pointer = String::with_capacity(TYPICAL_PATH_BYTES);
        for step in &self.0 {
            pointer.push('/');
            match step {
                Step::Key(key) if key.contains(['~', '/']) => {
                    pointer += &key.replace('~', "~0").replace('/', "~1");
                }
                Step::Key(key) => pointer += key,
                Step::Item { index, .. } => pointer += &index.to_string(),
            }
        }
        pointer
    }

    /// Formats the path as Kyverno's messages do, without escapes: `/spec/containers/0/`.
    pub fn to_kyverno_path(&self) -> String {
        let mut path = String::with_capacity(TYPICAL_PATH_BYTES);
        path.push('/');
        for step in &self.0 {
            match step {
                Step::Key(key) => path += key,
                Step::Item { index, .. } => path += &index.to_string(),
            }
            path.push('/');
        }
        path
    }

    /// Returns the paths of those `targets` that are inside `root`, which is walked at most once.
    pub fn find(root: &Value, targets: &[Address]) -> BTreeMap<Address, Self> {
        let mut search = Search {
            missing: targets.to_vec(),
            found: BTreeMap::new(),
        };
        search.missing.sort_unstable();
        search.missing.dedup();
        search.visit(root, &Trail::Root);
        search.found
    }
}

/// Identifies a value by its place in memory, so that an equal value elsewhere differs from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address(usize);

impl Address {
    pub fn of(value: &Value) -> Self {
        Self(std::ptr::from_ref(value).addr())
    }
}

struct Search {
    /// Sorted, and without repeats.
    missing: Vec<Address>,
    found: BTreeMap<Address, FieldPath>,
}

impl Search {
    /// Returns whether all targets have been found.
    fn visit(&mut self, value: &Value, trail: &Trail) -> bool {
        if let Ok(position) = self.missing.binary_search(&Address::of(value)) {
            let address = self.missing.remove(position);
            self.found.insert(address, trail.path());
        }
        match value {
            _ if self.missing.is_empty() => true,
            Value::Object(map) => map
                .iter()
                .any(|(key, child)| self.visit(child, &trail.key(key))),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .any(|(index, item)| self.visit(item, &trail.item(index, item))),
            _ => false,
        }
    }
}

impl FromIterator<Step> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let needs_no_quotes = |key: &str| {
            !key.is_empty()
                && key
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_()=<^+".contains(c))
        };
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if needs_no_quotes(key) => {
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

/// A path stored as a linked list on the call stack. A recursive walk passes it down, and allocates
/// a [`FieldPath`] only when it has something to report.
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
    fn a_path_prints_in_three_notations() {
        let object =
            json!({"spec": {"containers": [{"name": "a", "x": 1}, {"name": "b", "a/b~": 1}]}});
        let target = Address::of(&object["spec"]["containers"][1]["a/b~"]);
        let path = &FieldPath::find(&object, &[target])[&target];
        assert_eq!(path.to_string(), r#"spec.containers[b]["a/b~"]"#);
        assert_eq!(path.pointer(), "/spec/containers/1/a~1b~0");
        assert_eq!(path.to_kyverno_path(), "/spec/containers/1/a/b~/");
    }
}
