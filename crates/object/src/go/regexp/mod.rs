//! Go's regular expressions, in bounded memory.
//!
//! A short pattern can compile to megabytes, and patterns can come from tenants and from admission
//! requests. So a policy stores only the text of its patterns, and all compiled patterns share one
//! fixed-size cache in `lintel-expr`.
//!
//! `syntax.rs` translates and parses a pattern, `alphabet.rs` shrinks its Unicode classes, and this
//! file compiles and runs the result.

mod alphabet;
mod syntax;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Mutex;

use regex_automata::meta::{Cache, Regex};
use regex_automata::{Anchored, Input};

use self::alphabet::Alphabet;
pub use self::syntax::parse;

/// The limit on a compiled program. The limits in `syntax.rs` keep programs well below it.
const MAX_PROGRAM_BYTES: usize = 4 << 20;
/// A search's working memory is kept for the next search only up to this size.
const MAX_SCRATCH_BYTES: usize = 64 << 10;

/// A compiled regular expression with Go's syntax and matching rules.
pub struct Regexp {
    program: Regex,
    alphabet: Option<Alphabet>,
    /// Working memory left by an earlier search. Concurrent searches allocate their own.
    idle_scratch: Mutex<Option<Box<Cache>>>,
}

/// Checks that `source` is a valid regular expression within the size limits. This is much cheaper
/// than compiling it.
pub fn check(source: &str) -> Result<(), String> {
    alphabet::reduce(parse(source)?).map(drop)
}

pub fn compile(source: &str) -> Result<Regexp, String> {
    let (tree, alphabet) = alphabet::reduce(parse(source)?)?;
    let config = Regex::config().nfa_size_limit(Some(MAX_PROGRAM_BYTES));
    let program = Regex::builder()
        .configure(config)
        .build_from_hir(&tree)
        .map_err(|_| syntax::too_large_error())?;
    Ok(Regexp {
        program,
        alphabet,
        idle_scratch: Mutex::default(),
    })
}

/// How the replacement text of a regular expression is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Replacement {
    /// `$1` and `${name}` stand for capture groups.
    ExpandGroups,
    Literal,
}

/// One match, with its capture groups.
pub struct Groups<'t> {
    pub range: Range<usize>,
    /// The whole match, and then each group. A group that took no part in the match is empty.
    pub texts: Vec<&'t str>,
}

impl Regexp {
    /// Returns the size of the compiled program in bytes.
    pub fn program_size_bytes(&self) -> usize {
        self.program.memory_usage()
    }

    pub fn is_match(&self, text: &str) -> bool {
        let haystack = self.haystack(text);
        let input = Input::new(&*haystack).earliest(true);
        self.program
            .search_half_with(Scratch::take(self).get(), &input)
            .is_some()
    }

    /// Iterates over the non-overlapping matches, from left to right.
    pub fn find_iter<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        self.match_ranges(self.haystack(text))
            .filter_map(|range| text.get(range))
    }

    /// The number of capture groups, not counting the whole match.
    pub fn group_count(&self) -> usize {
        self.program.captures_len().saturating_sub(1)
    }

    /// Like [`Self::find_iter`], with the capture groups of each match.
    pub fn captures_iter<'t>(&self, text: &'t str) -> impl Iterator<Item = Groups<'t>> {
        let haystack = self.haystack(text);
        let mut groups = self.program.create_captures();
        let mut scratch = Scratch::take(self);
        self.match_ranges(haystack.clone()).map(move |range| {
            let input = Input::new(&*haystack)
                .range(range.clone())
                .anchored(Anchored::Yes);
            self.program
                .search_captures_with(scratch.get(), &input, &mut groups);
            let texts = groups
                .iter()
                .map(|span| {
                    span.and_then(|span| text.get(span.range()))
                        .unwrap_or_default()
                })
                .collect();
            Groups { range, texts }
        })
    }

    /// Splits `text` at the matches, into at most `limit` pieces.
    pub fn split<'t>(&self, text: &'t str, limit: usize) -> Vec<&'t str> {
        let Some(max_splits) = limit.checked_sub(1) else {
            return Vec::new();
        };
        let mut pieces = Vec::new();
        let mut start = 0;
        for found in self.match_ranges(self.haystack(text)).take(max_splits) {
            pieces.extend(text.get(start..found.start));
            start = found.end;
        }
        pieces.extend(text.get(start..));
        pieces
    }

    /// Replaces every match.
    pub fn replace_all(&self, text: &str, replacement: &str, mode: Replacement) -> String {
        let haystack = self.haystack(text);
        let mut groups = self.program.create_captures();
        let mut scratch = Scratch::take(self);
        let mut replaced = String::new();
        let mut start = 0;
        for found in self.match_ranges(Cow::Borrowed(&haystack)) {
            replaced.extend(text.get(start..found.start));
            start = found.end;
            if mode == Replacement::ExpandGroups && replacement.contains('$') {
                let input = Input::new(&*haystack).range(found).anchored(Anchored::Yes);
                self.program
                    .search_captures_with(scratch.get(), &input, &mut groups);
                groups.interpolate_string_into(text, replacement, &mut replaced);
            } else {
                replaced += replacement;
            }
        }
        replaced.extend(text.get(start..));
        replaced
    }

    /// Maps `text` to the program's alphabet. Byte offsets in the result are valid in `text`.
    fn haystack<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match &self.alphabet {
            Some(alphabet) if !text.is_ascii() => {
                text.chars().map(|c| alphabet.representative(c)).collect()
            }
            _ => Cow::Borrowed(text),
        }
    }

    fn match_ranges(&self, haystack: Cow<'_, str>) -> impl Iterator<Item = Range<usize>> {
        let mut scratch = Scratch::take(self);
        let mut start = 0;
        let mut previous_end = None;
        std::iter::from_fn(move || {
            while start <= haystack.len() {
                let found = self
                    .program
                    .search_with(scratch.get(), &Input::new(&*haystack).range(start..))?;
                // As in Go, an empty match right after another match does not count.
                if found.is_empty() && previous_end == Some(found.end()) {
                    start += 1;
                    continue;
                }
                start = found.end();
                previous_end = Some(start);
                return Some(found.range());
            }
            None
        })
    }

    /// Returns an upper bound on the bytes that this value keeps allocated between searches.
    pub fn size_bytes(&self) -> usize {
        self.program.memory_usage()
            + self.alphabet.as_ref().map_or(0, Alphabet::size_bytes)
            + MAX_SCRATCH_BYTES
    }
}

/// The working memory of one search, which is returned to its [`Regexp`] on drop. It replaces the
/// pool in `regex_automata`, which would keep megabytes for each pattern and thread.
struct Scratch<'r> {
    owner: &'r Regexp,
    cache: Option<Box<Cache>>,
}

impl<'r> Scratch<'r> {
    fn take(owner: &'r Regexp) -> Self {
        Self {
            owner,
            cache: owner
                .idle_scratch
                .try_lock()
                .ok()
                .and_then(|mut idle| idle.take()),
        }
    }

    fn get(&mut self) -> &mut Cache {
        self.cache
            .get_or_insert_with(|| self.owner.program.create_cache().into())
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        if let Some(cache) = self.cache.take()
            && cache.memory_usage() <= MAX_SCRATCH_BYTES
            && let Ok(mut idle) = self.owner.idle_scratch.try_lock()
        {
            *idle = Some(cache);
        }
    }
}
