//! Static analysis of which parts of its inputs an expression may read.
//!
//! A path is a list of map keys. List indexes are left out, so `items[0].data` and `items[].data`
//! are both `items.data`. Where the analysis cannot follow an expression, it records a read of the
//! whole value. It may therefore report too much, but never too little.

/// The most alternative paths that are followed for one value. Each `[a, b] |` would double them.
const MAX_ALTERNATIVES: usize = 16;
/// No caller asks about a path longer than `request.object.metadata.annotations.KEY`.
const MAX_PATH_KEYS: usize = 5;

/// The map keys that lead to a value.
pub type Path<'a> = Vec<&'a str>;

/// How much of a value is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Depth {
    /// Only whether the value exists, how long it is, or which keys it has.
    Shape,
    /// The value and everything inside it.
    Content,
}

/// One part of the input that an expression may read.
#[derive(Clone, Debug, PartialEq)]
pub struct Read<'a> {
    pub path: Path<'a>,
    pub depth: Depth,
}

impl Read<'_> {
    /// Whether a change at or below `changed` could affect this read.
    pub fn touches(&self, changed: &[&str]) -> bool {
        // Adding or removing a direct child changes the shape of a value.
        let is_direct_child = changed
            .split_last()
            .is_some_and(|(_, parent)| parent == self.path);
        is_direct_child || self.sees_value_at(changed)
    }

    /// Whether this read may depend on the value at `path`, and not only on whether there is one.
    pub fn sees_value_at(&self, path: &[&str]) -> bool {
        self.path.starts_with(path)
            || (self.depth == Depth::Content && path.starts_with(&self.path))
    }
}

/// The reads that an analysis has found so far.
#[derive(Default)]
pub struct Reads<'a>(pub Vec<Read<'a>>);

impl<'a> Reads<'a> {
    pub fn record(&mut self, paths: impl IntoIterator<Item = Path<'a>>, depth: Depth) {
        self.0
            .extend(paths.into_iter().map(|path| Read { path, depth }));
    }

    /// Returns the paths of a value that may be either of two values. If there are too many to
    /// follow, they are recorded as fully read instead.
    pub fn union(&mut self, mut first: Vec<Path<'a>>, second: Vec<Path<'a>>) -> Vec<Path<'a>> {
        first.extend(second);
        if first.len() > MAX_ALTERNATIVES {
            self.record(first.drain(..), Depth::Content);
        }
        first
    }

    /// Returns each path with `key` appended. A path that would get too long is recorded as fully
    /// read instead.
    pub fn descend(&mut self, paths: &[Path<'a>], key: &'a str) -> Vec<Path<'a>> {
        let mut children = Vec::new();
        for path in paths {
            if path.len() < MAX_PATH_KEYS {
                children.push([path.as_slice(), &[key]].concat());
            } else {
                self.record([path.clone()], Depth::Content);
            }
        }
        children
    }
}
