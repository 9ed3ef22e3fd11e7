//! Shrinks patterns with Unicode classes, so that they compile to programs as small as Go's.
//!
//! The `regex` crates compile `\pL` to tens of kilobytes, once for each repetition. But a pattern
//! distinguishes only a few equivalence classes of characters. So each non-ASCII character is
//! replaced, in both the pattern and the searched text, by one representative of its equivalence
//! class. The representative has the same length in UTF-8, so match offsets are valid in the
//! original text.

use std::collections::{BTreeSet, HashMap};

use regex_syntax::hir::{
    Capture, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition,
};

use super::syntax;

/// A pattern is reduced only if one of its classes has more non-ASCII ranges than this.
const MAX_UNREDUCED_RANGES: usize = 8;
/// A pattern with more distinct classes and non-ASCII literals than this is not reduced.
const MAX_SETS: usize = 256;
/// The first characters that take two, three and four bytes in UTF-8.
const UTF8_LENGTH_BOUNDARIES: [char; 3] = ['\u{80}', '\u{800}', '\u{10000}'];

/// A mapping from each non-ASCII character to the representative of its equivalence class.
pub struct Alphabet {
    /// Sorted by `start`. Each run ends where the next one starts.
    runs: Vec<Run>,
}

/// Consecutive characters that the pattern treats alike.
struct Run {
    start: char,
    representative: char,
}

/// The sorted, inclusive ranges of a class, without those that are entirely ASCII.
type CharSet = Vec<(char, char)>;

/// Returns the pattern to compile, and the alphabet that the searched text must be mapped to if the
/// pattern was reduced. Fails if the pattern is too large.
pub fn reduce(tree: Hir) -> Result<(Hir, Option<Alphabet>), String> {
    let mut sets = BTreeSet::new();
    collect_sets(&tree, &mut sets);
    if sets.len() > MAX_SETS || sets.iter().all(|set| set.len() <= MAX_UNREDUCED_RANGES) {
        syntax::check_size(&tree)?;
        return Ok((tree, None));
    }

    let alphabet = Alphabet::new(&sets);
    let ascii = ClassUnicodeRange::new('\0', '\x7F');
    let representatives = alphabet
        .runs
        .iter()
        .map(|run| ClassUnicodeRange::new(run.representative, run.representative));
    let allowed = ClassUnicode::new(representatives.chain([ascii]));
    let reduced = restrict_classes(&tree, &allowed);
    syntax::check_size(&reduced)?;
    Ok((reduced, Some(alphabet)))
}

impl Alphabet {
    fn new(sets: &BTreeSet<CharSet>) -> Self {
        let mut starts = BTreeSet::from(UTF8_LENGTH_BOUNDARIES);
        for &(first, last) in sets.iter().flatten() {
            starts.insert(first);
            if let Some(after_last) = (last..=char::MAX).nth(1) {
                starts.insert(after_last);
            }
        }

        // Two runs are equivalent if they have the same UTF-8 length and belong to the same sets.
        let mut representatives = HashMap::new();
        let mut runs = Vec::new();
        for start in starts.into_iter().filter(|start| !start.is_ascii()) {
            let memberships: Vec<_> = sets.iter().map(|set| contains(set, start)).collect();
            let representative = *representatives
                .entry((start.len_utf8(), memberships))
                .or_insert(start);
            runs.push(Run {
                start,
                representative,
            });
        }
        Self { runs }
    }

    /// Maps a character to its representative. An ASCII character maps to itself.
    pub fn representative(&self, character: char) -> char {
        let runs_before = self.runs.partition_point(|run| run.start <= character);
        runs_before
            .checked_sub(1)
            .and_then(|index| self.runs.get(index))
            .map_or(character, |run| run.representative)
    }

    pub fn size_bytes(&self) -> usize {
        self.runs.capacity() * size_of::<Run>()
    }
}

fn contains(set: &CharSet, character: char) -> bool {
    set.get(set.partition_point(|(_, last)| *last < character))
        .is_some_and(|(first, _)| *first <= character)
}

/// Collects the character sets that a pattern uses. A literal character is a set of one, so it
/// becomes its own representative.
fn collect_sets(tree: &Hir, sets: &mut BTreeSet<CharSet>) {
    match tree.kind() {
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            for character in text.chars().filter(|c| !c.is_ascii()) {
                sets.insert(vec![(character, character)]);
            }
        }
        HirKind::Class(Class::Unicode(class)) => {
            let non_ascii = class.iter().filter(|range| !range.end().is_ascii());
            sets.insert(
                non_ascii
                    .map(|range| (range.start(), range.end()))
                    .collect(),
            );
        }
        other => {
            for child in other.subs() {
                collect_sets(child, sets);
            }
        }
    }
}

/// Copies a pattern, keeping only the `allowed` characters in its classes.
fn restrict_classes(tree: &Hir, allowed: &ClassUnicode) -> Hir {
    let restrict_all = |parts: &[Hir]| {
        parts
            .iter()
            .map(|part| restrict_classes(part, allowed))
            .collect()
    };
    match tree.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            let mut class = class.clone();
            class.intersect(allowed);
            Hir::class(Class::Unicode(class))
        }
        HirKind::Repetition(Repetition {
            min,
            max,
            greedy,
            sub,
        }) => Hir::repetition(Repetition {
            min: *min,
            max: *max,
            greedy: *greedy,
            sub: restrict_classes(sub, allowed).into(),
        }),
        HirKind::Capture(Capture { index, name, sub }) => Hir::capture(Capture {
            index: *index,
            name: name.clone(),
            sub: restrict_classes(sub, allowed).into(),
        }),
        HirKind::Concat(parts) => Hir::concat(restrict_all(parts)),
        HirKind::Alternation(parts) => Hir::alternation(restrict_all(parts)),
        HirKind::Empty
        | HirKind::Literal(_)
        | HirKind::Look(_)
        | HirKind::Class(Class::Bytes(_)) => tree.clone(),
    }
}
