//! Go's syntax into that of the `regex` crates. The two differ in what `\w` and the like match, and
//! in which characters stand for themselves.

use regex_syntax::hir::{Class, Hir, HirKind};
use regex_syntax::utf8::Utf8Sequences;

const MAX_SOURCE: usize = 32 << 10;
/// Parsed, each takes kilobytes.
const MAX_UNICODE_CLASSES: usize = 256;
/// A state is about one byte of a literal, or one range of bytes in a class, with every counted
/// repetition written out.
const MAX_STATES: usize = 50_000;
/// A search may keep the bounds of every group for every state.
const MAX_GROUPS_TIMES_STATES: usize = 250_000;

pub fn parse(source: &str) -> Result<Hir, String> {
    if source.len() > MAX_SOURCE {
        return Err(format!(
            "invalid regular expression: it is longer than {MAX_SOURCE} bytes"
        ));
    }
    if source.matches(r"\p").count() + source.matches(r"\P").count() > MAX_UNICODE_CLASSES {
        return Err(format!(
            "invalid regular expression: it has more than {MAX_UNICODE_CLASSES} Unicode classes"
        ));
    }
    regex_syntax::parse(&translate(source)).map_err(|error| {
        // The lines before the last repeat the expression, which may come from a Secret.
        let text = error.to_string();
        format!(
            "invalid regular expression: {}",
            text.lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ")
        )
    })
}

pub fn check_size(tree: &Hir) -> Result<(), String> {
    let states = states(tree);
    let groups = tree.properties().explicit_captures_len();
    if states > MAX_STATES || states.saturating_mul(groups) > MAX_GROUPS_TIMES_STATES {
        return Err(too_large());
    }
    Ok(())
}

pub fn too_large() -> String {
    "invalid regular expression: it is too large; use lower repetition counts, or `(?:` for groups"
        .into()
}

fn states(tree: &Hir) -> usize {
    let own = match tree.kind() {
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
            return states(&repetition.sub)
                .saturating_add(1)
                .saturating_mul(copies);
        }
        _ => 1,
    };
    tree.kind()
        .subs()
        .iter()
        .map(states)
        .fold(own, usize::saturating_add)
}

fn translate(source: &str) -> String {
    let mut out = String::new();
    let mut rest = source;
    // Where the members of the open class begin in `out`.
    let mut class: Option<usize> = None;
    while let Some(next) = take_char(&mut rest) {
        match (next, class) {
            ('\\', _) => escape(&mut rest, &mut out),
            ('[', None) => {
                out += if rest.starts_with('^') { "[^" } else { "[" };
                rest = rest.strip_prefix('^').unwrap_or(rest);
                class = Some(out.len());
            }
            ('[', Some(_)) if rest.starts_with(':') && rest.contains(":]") => {
                copy_through(']', next, &mut rest, &mut out)
            }
            (']', Some(start)) if start < out.len() => {
                out.push(']');
                class = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', next]),
            ('-', Some(_))
                if out.ends_with('-') || rest.starts_with('-') && out.ends_with(['[', ']']) =>
            {
                out += r"\-"
            }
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

fn copy_through(end: char, first: char, rest: &mut &str, out: &mut String) {
    let (copied, tail) = rest.split_at(rest.find(end).map_or(0, |at| at + 1));
    out.push(first);
    out.push_str(copied);
    *rest = tail;
}

fn is_repeat_count(rest: &str) -> bool {
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    rest.starts_with(|c: char| c.is_ascii_digit()) && after.starts_with('}')
}

fn escape(rest: &mut &str, out: &mut String) {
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
        other => out.extend(['\\'].into_iter().chain(other)),
    }
}
