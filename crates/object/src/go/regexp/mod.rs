//! Go's regular expressions, in bounded memory.
//!
//! A short pattern can compile to megabytes, and tenants and requesters choose patterns. So a
//! policy holds only the text of its patterns, and all compiled ones share one cache (in
//! `lintel-expr`) of a fixed size.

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

/// The limits of [`parse`] keep a program well under this.
const MAX_PROGRAM: usize = 4 << 20;
/// A search's working memory is kept for the next search only up to this size.
const MAX_SCRATCH: usize = 64 << 10;

pub struct Regexp {
    program: Regex,
    alphabet: Option<Alphabet>,
    /// Searches that overlap make their own.
    idle_scratch: Mutex<Option<Box<Cache>>>,
}

/// Whether `source` is a regular expression within the limits. This costs far less than compiling
/// it.
pub fn check(source: &str) -> Result<(), String> {
    alphabet::reduce(parse(source)?).map(drop)
}

pub fn compile(source: &str) -> Result<Regexp, String> {
    let (tree, alphabet) = alphabet::reduce(parse(source)?)?;
    let config = Regex::config().nfa_size_limit(Some(MAX_PROGRAM));
    let program = Regex::builder()
        .configure(config)
        .build_from_hir(&tree)
        .map_err(|_| syntax::too_large())?;
    Ok(Regexp {
        program,
        alphabet,
        idle_scratch: Mutex::default(),
    })
}

impl Regexp {
    /// The bytes that the compiled program takes.
    pub fn program_size(&self) -> usize {
        self.program.memory_usage()
    }

    pub fn is_match(&self, text: &str) -> bool {
        let haystack = self.haystack(text);
        let input = Input::new(&*haystack).earliest(true);
        self.program
            .search_half_with(Scratch::of(self).get(), &input)
            .is_some()
    }

    /// The matches that do not overlap, from left to right.
    pub fn find_iter<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        self.ranges(self.haystack(text))
            .filter_map(|range| text.get(range))
    }

    /// The text between the matches, in at most `limit` pieces.
    pub fn split<'t>(&self, text: &'t str, limit: usize) -> Vec<&'t str> {
        let Some(cuts) = limit.checked_sub(1) else {
            return Vec::new();
        };
        let mut pieces = Vec::new();
        let mut start = 0;
        for found in self.ranges(self.haystack(text)).take(cuts) {
            pieces.extend(text.get(start..found.start));
            start = found.end;
        }
        pieces.extend(text.get(start..));
        pieces
    }

    /// With `expands`, `$1` and `${name}` in the replacement stand for groups.
    pub fn replace_all(&self, text: &str, replacement: &str, expands: bool) -> String {
        let haystack = self.haystack(text);
        let mut groups = self.program.create_captures();
        let mut scratch = Scratch::of(self);
        let mut replaced = String::new();
        let mut start = 0;
        for found in self.ranges(Cow::Borrowed(&haystack)) {
            replaced.extend(text.get(start..found.start));
            start = found.end;
            if expands && replacement.contains('$') {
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

    /// What the program searches in place of `text`. Its offsets are those of `text`.
    fn haystack<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match &self.alphabet {
            Some(alphabet) if !text.is_ascii() => {
                text.chars().map(|it| alphabet.representative(it)).collect()
            }
            _ => Cow::Borrowed(text),
        }
    }

    fn ranges(&self, haystack: Cow<'_, str>) -> impl Iterator<Item = Range<usize>> {
        let mut scratch = Scratch::of(self);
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

    /// The most bytes that it holds between searches.
    pub fn size(&self) -> usize {
        self.program.memory_usage() + self.alphabet.as_ref().map_or(0, Alphabet::size) + MAX_SCRATCH
    }
}

/// The working memory of a search. The crate's own pool would keep megabytes for each pattern and
/// thread.
struct Scratch<'r> {
    owner: &'r Regexp,
    cache: Option<Box<Cache>>,
}

impl<'r> Scratch<'r> {
    fn of(owner: &'r Regexp) -> Self {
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
        if let Some(cache) = self
            .cache
            .take()
            .filter(|cache| cache.memory_usage() <= MAX_SCRATCH)
            && let Ok(mut idle) = self.owner.idle_scratch.try_lock()
        {
            *idle = Some(cache);
        }
    }
}
