//! Translates Go's syntax to that of the `regex` crates, and limits the size of patterns.
//!
//! The two syntaxes differ in what classes such as `\w` match, and in which characters are literal.

use regex_syntax::hir::{Class, Hir, HirKind};
use regex_syntax::utf8::Utf8Sequences;

const MAX_SOURCE_BYTES: usize = 32 << 10;
/// Each Unicode class takes kilobytes once it is parsed.
const MAX_UNICODE_CLASSES: usize = 256;
/// A state is roughly one byte of a literal or one byte range of a class, after counted repetitions
/// are expanded.
const MAX_STATES: usize = 50_000;
/// A search may store the offsets of every capture group for every state.
const MAX_GROUPS_TIMES_STATES: usize = 250_000;

/// Parses a pattern in Go's syntax. The error never quotes the pattern.
pub fn parse(source: &str) -> Result<Hir, String> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(format!(
            "invalid regular expression: it is longer than {MAX_SOURCE_BYTES} bytes"
        ));
    }
    if source.matches(r"\p").count() + source.matches(r"\P").count() > MAX_UNICODE_CLASSES {
        return Err(format!(
            "invalid regular expression: it has more than {MAX_UNICODE_CLASSES} Unicode classes"
        ));
    }
    regex_syntax::parse(&translate(source)).map_err(|error| {
        // Keep only the last line. The others quote the pattern, which may come from a Secret.
        let text = error.to_string();
        let last_line = text.lines().last().unwrap_or_default();
        let cause = last_line.trim_start_matches("error: ");
        format!("invalid regular expression: {cause}")
    })
}

pub fn check_size(tree: &Hir) -> Result<(), String> {
    let states = estimate_states(tree);
    let groups = tree.properties().explicit_captures_len();
    if states > MAX_STATES || states.saturating_mul(groups) > MAX_GROUPS_TIMES_STATES {
        return Err(too_large_error());
    }
    Ok(())
}

pub fn too_large_error() -> String {
    "invalid regular expression: it is too large; use lower repetition counts, or `(?:` for groups"
        .into()
}

fn estimate_states(tree: &Hir) -> usize {
    let own_states = match tree.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Unicode(class)) => {
            let sequences = class
                .iter()
                .flat_map(|range| Utf8Sequences::new(range.start(), range.end()));
            sequences.map(|bytes| bytes.len()).sum()
        }
        HirKind::Class(Class::Bytes(class)) => class.ranges().len(),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1) as usize;
            return estimate_states(&repetition.sub)
                .saturating_add(1)
                .saturating_mul(copies);
        }
        _ => 1,
    };
    tree.kind()
        .subs()
        .iter()
        .map(estimate_states)
        .fold(own_states, usize::saturating_add)
}

fn translate(source: &str) -> String {
    let mut out = String::new();
    let mut rest = source;
    // Inside `[...]`, the offset in `out` of the first member of the class.
    let mut class_start: Option<usize> = None;
    while let Some(next) = take_char(&mut rest) {
        match (next, class_start) {
            ('\\', _) => translate_escape(&mut rest, &mut out),
            ('[', None) => {
                out += if rest.starts_with('^') { "[^" } else { "[" };
                rest = rest.strip_prefix('^').unwrap_or(rest);
                class_start = Some(out.len());
            }
            // A POSIX class, such as `[:alpha:]`.
            ('[', Some(_)) if rest.starts_with(':') && rest.contains(":]") => {
                copy_through(']', next, &mut rest, &mut out)
            }
            // A `]` closes the class unless it is the first member.
            (']', Some(start)) if start < out.len() => {
                out.push(']');
                class_start = None;
            }
            // Go has no nested classes and no set operators (`&&`, `~~`, `--`).
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', next]),
            ('-', Some(_))
                if out.ends_with('-') || rest.starts_with('-') && out.ends_with(['[', ']']) =>
            {
                out += r"\-"
            }
            // In Go, braces are literal unless they form a repetition count.
            ('{', None) if is_repeat_count(rest) => copy_through('}', next, &mut rest, &mut out),
            ('{' | '}', None) => out.extend(['\\', next]),
            _ => out.push(next),
        }
    }
    out
}

fn take_char(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let next = chars.next()?;
    *rest = chars.as_str();
    Some(next)
}

/// Appends `first` to `out`, and then moves text from `rest` up to and including `end`.
fn copy_through(end: char, first: char, rest: &mut &str, out: &mut String) {
    let (copied, tail) = rest.split_at(rest.find(end).map_or(0, |at| at + 1));
    out.push(first);
    out.push_str(copied);
    *rest = tail;
}

/// Whether the text after a `{` is a count such as `2,5}`.
fn is_repeat_count(rest: &str) -> bool {
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    rest.starts_with(|c: char| c.is_ascii_digit()) && after.starts_with('}')
}

/// Translates the escape whose backslash was just consumed. In Go, `\d`, `\w`, `\s` and `\b` are
/// ASCII-only.
fn translate_escape(rest: &mut &str, out: &mut String) {
    match take_char(rest) {
        Some('d') => *out += "[0-9]",
        Some('D') => *out += "[^0-9]",
        Some('w') => *out += "[0-9A-Za-z_]",
        Some('W') => *out += "[^0-9A-Za-z_]",
        Some('s') => *out += r"[\t\n\f\r ]",
        Some('S') => *out += r"[^\t\n\f\r ]",
        Some('b') => *out += r"(?-u:\b)",
        Some('B') => *out += r"(?-u:\B)",
        Some(sign @ ('<' | '>')) => out.push(sign),
        Some('Q') => {
            let (literal, tail) = rest.split_once(r"\E").unwrap_or((rest, ""));
            *out += &regex::escape(literal);
            *rest = tail;
        }
        Some(letter @ ('p' | 'P' | 'x')) if rest.starts_with('{') => {
            out.push('\\');
            copy_through('}', letter, rest, out);
        }
        Some(other) => out.extend(['\\', other]),
        None => out.push('\\'),
    }
}
