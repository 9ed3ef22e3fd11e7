//! Makes a pattern with Unicode classes as small as Go would.
//!
//! The `regex` crates compile `\pL` to tens of kilobytes, once for each repetition. But a pattern
//! tells only a few sorts of character apart. So each character outside ASCII is replaced, in the
//! pattern and in the text, by one representative of its sort. That has the same length in UTF-8,
//! so offsets stay true.

use std::collections::{BTreeSet, HashMap};

use regex_syntax::hir::{
    Capture, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition,
};

use super::syntax;

/// A class with more ranges outside ASCII makes the replacement worth its cost.
const FEW_RANGES: usize = 8;
/// The most different classes and literal characters that are sorted out.
const MAX_SETS: usize = 256;
/// The first character of each length in UTF-8 beyond one byte.
const FIRST_OF_LENGTH: [char; 3] = ['\u{80}', '\u{800}', '\u{10000}'];

/// The first character of each run, in order, with the representative of that run.
pub struct Alphabet(Vec<(char, char)>);

/// The ranges of a class that reach outside ASCII.
type Set = Vec<(char, char)>;

/// The pattern to compile, with the alphabet that it is for, unless that is all of Unicode.
pub fn reduce(tree: Hir) -> Result<(Hir, Option<Alphabet>), String> {
    let mut sets = BTreeSet::new();
    collect_sets(&tree, &mut sets);
    if sets.len() > MAX_SETS || sets.iter().all(|set| set.len() <= FEW_RANGES) {
        syntax::check_size(&tree)?;
        return Ok((tree, None));
    }
    let alphabet = Alphabet::of(&sets);
    let representatives = alphabet
        .0
        .iter()
        .map(|(_, it)| ClassUnicodeRange::new(*it, *it));
    let kept = ClassUnicode::new(representatives.chain([ClassUnicodeRange::new('\0', '\x7F')]));
    let reduced = restricted(&tree, &kept);
    syntax::check_size(&reduced)?;
    Ok((reduced, Some(alphabet)))
}

impl Alphabet {
    fn of(sets: &BTreeSet<Set>) -> Self {
        let mut starts = BTreeSet::from(FIRST_OF_LENGTH);
        for &(first, last) in sets.iter().flatten() {
            starts.insert(first);
            starts.extend((last..=char::MAX).nth(1));
        }
        // Runs are of one sort if they have one length and are in the same sets.
        let mut sorts = HashMap::new();
        let mut runs = Vec::new();
        for start in starts.into_iter().filter(|start| !start.is_ascii()) {
            let memberships: Vec<_> = sets.iter().map(|set| contains(set, start)).collect();
            runs.push((
                start,
                *sorts
                    .entry((start.len_utf8(), memberships))
                    .or_insert(start),
            ));
        }
        Self(runs)
    }

    pub fn representative(&self, character: char) -> char {
        let runs_before = self.0.partition_point(|(start, _)| *start <= character);
        runs_before
            .checked_sub(1)
            .and_then(|run| self.0.get(run))
            .map_or(character, |(_, it)| *it)
    }

    pub fn size(&self) -> usize {
        self.0.capacity() * size_of::<(char, char)>()
    }
}

fn contains(set: &Set, character: char) -> bool {
    set.get(set.partition_point(|(_, last)| *last < character))
        .is_some_and(|(first, _)| *first <= character)
}

/// A literal character is a set of its own, and so its own representative.
fn collect_sets(tree: &Hir, sets: &mut BTreeSet<Set>) {
    match tree.kind() {
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            sets.extend(
                text.chars()
                    .filter(|it| !it.is_ascii())
                    .map(|it| vec![(it, it)]),
            );
        }
        HirKind::Class(Class::Unicode(class)) => {
            sets.insert(
                class
                    .iter()
                    .filter(|it| !it.end().is_ascii())
                    .map(|it| (it.start(), it.end()))
                    .collect(),
            );
        }
        other => {
            for inner in other.subs().iter() {
                collect_sets(inner, sets);
            }
        }
    }
}

/// The same pattern with only the `kept` characters in its classes.
fn restricted(tree: &Hir, kept: &ClassUnicode) -> Hir {
    let each = |parts: &[Hir]| parts.iter().map(|part| restricted(part, kept)).collect();
    match tree.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            let mut class = class.clone();
            class.intersect(kept);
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
            sub: restricted(sub, kept).into(),
        }),
        HirKind::Capture(Capture { index, name, sub }) => Hir::capture(Capture {
            index: *index,
            name: name.clone(),
            sub: restricted(sub, kept).into(),
        }),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)),
        HirKind::Empty
        | HirKind::Literal(_)
        | HirKind::Look(_)
        | HirKind::Class(Class::Bytes(_)) => tree.clone(),
    }
}
