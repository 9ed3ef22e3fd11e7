//! Wildcard patterns, in which `*` matches any run of characters and `?` matches one character.

use std::borrow::Cow;

use regex::Regex;

pub fn has_wildcard(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'*' | b'?'))
}

/// Whether `glob` matches the whole of `text`.
pub fn matches(glob: &str, text: &str) -> bool {
    match glob {
        "*" => return true,
        // Groups and subresources are often empty, and glibc's `memcmp` is slow on empty strings.
        "" => return text.is_empty(),
        "?*" => return !text.is_empty(),
        _ if !has_wildcard(glob) => return glob == text,
        _ => {}
    }

    // Split the glob at its stars. The first piece must match at the start, and the last at the
    // end. Each piece between them takes its leftmost match, so there is no backtracking.
    let mut pieces = glob.split('*');
    let Some(rest) = pieces.next().and_then(|first| strip_piece(text, first)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    pieces
        .try_fold(rest, skip_past_piece)
        .is_some_and(|rest| ends_with_piece(rest, last))
}

pub fn any_matches(globs: &[String], text: &str) -> bool {
    globs.iter().any(|glob| matches(glob, text))
}

fn char_matches(expected: char, actual: Option<char>) -> bool {
    actual.is_some_and(|actual| expected == '?' || expected == actual)
}

/// Returns the rest of `text` if it starts with `piece`, a part of a glob without stars.
fn strip_piece<'a>(text: &'a str, piece: &str) -> Option<&'a str> {
    let mut rest = text.chars();
    let is_match = piece
        .chars()
        .all(|expected| char_matches(expected, rest.next()));
    is_match.then_some(rest.as_str())
}

fn ends_with_piece(text: &str, piece: &str) -> bool {
    let mut rest = text.chars();
    piece
        .chars()
        .rev()
        .all(|expected| char_matches(expected, rest.next_back()))
}

/// Returns the text after the leftmost match of `piece`.
fn skip_past_piece<'a>(text: &'a str, piece: &str) -> Option<&'a str> {
    if piece.contains('?') {
        text.char_indices()
            .find_map(|(start, _)| strip_piece(text.get(start..)?, piece))
    } else {
        text.split_once(piece).map(|(_, rest)| rest)
    }
}

/// Compiles a glob in Go's `filepath.Match` syntax, which adds `[a-z]`, `[^a]` and `\`.
pub fn compile_with_classes(glob: &str) -> Option<Regex> {
    compile(glob, Syntax::FilePath)
}

/// Compiles a glob whose wildcards also match `/`, and which adds `[a-z]`, `[!a]`, `{a,b}` and `\`.
pub fn compile_with_alternatives(glob: &str) -> Option<Regex> {
    compile(glob, Syntax::Alternatives)
}

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    FilePath,
    Alternatives,
}

fn compile(glob: &str, syntax: Syntax) -> Option<Regex> {
    use Syntax::{Alternatives, FilePath};

    let mut source = String::from("^");
    let mut in_class = false;
    let mut open_braces = 0_usize;
    let mut rest = glob.chars();
    while let Some(next) = rest.next() {
        let translated: Cow<str> = match (next, in_class, syntax) {
            ('*', false, FilePath) => "[^/]*".into(),
            ('?', false, FilePath) => "[^/]".into(),
            ('*', false, Alternatives) => ".*".into(),
            ('?', false, Alternatives) => ".".into(),
            ('{', false, Alternatives) => {
                open_braces += 1;
                "(?:".into()
            }
            (',', false, Alternatives) if open_braces > 0 => "|".into(),
            ('}', false, Alternatives) if open_braces > 0 => {
                open_braces -= 1;
                ")".into()
            }
            ('[', false, _) | (']', true, _) => {
                in_class = !in_class;
                next.to_string().into()
            }
            ('!', true, Alternatives) if source.ends_with('[') => "^".into(),
            ('^', true, FilePath) | ('-', true, _) => next.to_string().into(),
            ('\\', _, _) => regex::escape(&rest.next()?.to_string()).into(),
            _ => regex::escape(&next.to_string()).into(),
        };
        source += &translated;
    }
    Regex::new(&(source + "$")).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn backtracking_match(glob: &[char], text: &[char]) -> bool {
        match (glob, text) {
            ([], _) => text.is_empty(),
            (['*', rest @ ..], _) => {
                (0..=text.len()).any(|skip| backtracking_match(rest, &text[skip..]))
            }
            ([expected, rest @ ..], [actual, tail @ ..]) => {
                (*expected == '?' || expected == actual) && backtracking_match(rest, tail)
            }
            _ => false,
        }
    }

    proptest! {
        #![proptest_config(seeded(5_000))]

        #[test]
        fn agrees_with_a_backtracking_matcher(glob in "[aé*?]{0,6}", text in "[aé/]{0,6}") {
            let glob_chars: Vec<char> = glob.chars().collect();
            let text_chars: Vec<char> = text.chars().collect();
            prop_assert_eq!(matches(&glob, &text), backtracking_match(&glob_chars, &text_chars));
        }
    }

    #[test]
    fn supports_alternatives_and_wildcards_that_cross_slashes() {
        let glob = compile_with_alternatives("r.example/{shop,tools}/*:v[!0],x").unwrap();
        assert!(glob.is_match("r.example/tools/a/b:v1,x"));
        assert!(!glob.is_match("r.example/tools/a:v0,x") && !glob.is_match("r.example/b/a:v1,x"));
        assert!(compile_with_alternatives("{a,b").is_none());
    }

    #[test]
    fn supports_classes_and_escapes() {
        let glob = compile_with_classes(r"team-[a-c][^0]\*").unwrap();
        assert!(glob.is_match("team-b1*"));
        assert!(!glob.is_match("team-b0*") && !glob.is_match("team-b1x"));
        assert!(compile_with_classes("open[").is_none());
    }
}
