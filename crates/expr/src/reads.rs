//! Which parts of its inputs an expression may read, worked out from its compiled tree.
//!
//! A path is a list of keys in which lists leave no trace, so `items[0].data` and `items[].data`
//! are both `items.data`. What the analysis cannot follow counts as a read of all that lies below,
//! so it errs only by excess.

/// More alternatives than this are not followed any further, as each `[a, b] |` would double them.
const MAX_PATHS: usize = 16;
/// Nothing is asked of a longer path than `request.object.metadata.annotations.KEY`.
const MAX_PATH: usize = 5;

pub type Path<'a> = Vec<&'a str>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Depth {
    /// Only whether the value is there, how long it is, or which keys it has.
    Outline,
    Content,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Read<'a> {
    pub path: Path<'a>,
    pub depth: Depth,
}

impl Read<'_> {
    /// Whether a change at `place`, or below it, could change what is read.
    pub fn touches(&self, place: &[&str]) -> bool {
        let is_key_of_what_is_read = place
            .split_last()
            .is_some_and(|(_, parent)| parent == self.path);
        self.path.starts_with(place)
            || is_key_of_what_is_read
            || self.depth == Depth::Content && place.starts_with(&self.path)
    }
}

/// What an analysis has found so far.
#[derive(Default)]
pub struct Reads<'a>(pub Vec<Read<'a>>);

impl<'a> Reads<'a> {
    pub fn note(&mut self, paths: impl IntoIterator<Item = Path<'a>>, depth: Depth) {
        self.0
            .extend(paths.into_iter().map(|path| Read { path, depth }));
    }

    /// The paths of a value that is either of two.
    pub fn either(&mut self, mut first: Vec<Path<'a>>, second: Vec<Path<'a>>) -> Vec<Path<'a>> {
        first.extend(second);
        if first.len() > MAX_PATHS {
            self.note(first.drain(..), Depth::Content);
        }
        first
    }

    /// The paths of the field `key` of a value.
    pub fn below(&mut self, paths: &[Path<'a>], key: &'a str) -> Vec<Path<'a>> {
        let mut longer = Vec::new();
        for path in paths {
            if path.len() < MAX_PATH {
                longer.push([path.as_slice(), &[key]].concat());
            } else {
                self.note([path.clone()], Depth::Content);
            }
        }
        longer
    }
}
