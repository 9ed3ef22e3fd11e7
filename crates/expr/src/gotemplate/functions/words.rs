//! Strings as words: case, abbreviation and wrapping.

use super::text::bytes;
use super::{Call, Function, Returned, function, made};

pub const ALL: &[Function] = &[
    function("upper", "string", |call| made(call.text(0).to_uppercase())),
    function("lower", "string", |call| made(call.text(0).to_lowercase())),
    function("title", "string", |call| {
        let words = call
            .text(0)
            .split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
        made(
            words
                .map(|word| with_first(word, str::to_uppercase))
                .collect::<String>(),
        )
    }),
    function("untitle", "string", |call| {
        let words = call.text(0).split_inclusive(char::is_whitespace);
        made(
            words
                .map(|word| with_first(word, str::to_lowercase))
                .collect::<String>(),
        )
    }),
    function("swapcase", "string", |call| {
        let swapped = |c: char| {
            if c.is_uppercase() {
                c.to_lowercase().to_string()
            } else {
                c.to_uppercase().collect()
            }
        };
        made(call.text(0).chars().map(swapped).collect::<String>())
    }),
    function("initials", "string", |call| {
        made(
            call.text(0)
                .split_whitespace()
                .filter_map(|word| word.chars().next())
                .collect::<String>(),
        )
    }),
    function("snakecase", "string", |call| {
        made(lowered(call.text(0), '_'))
    }),
    function("kebabcase", "string", |call| {
        made(lowered(call.text(0), '-'))
    }),
    function("camelcase", "string", |call| {
        made(
            call.text(0)
                .split(is_connector)
                .map(|word| with_first(word, str::to_uppercase))
                .collect::<String>(),
        )
    }),
    function("abbrev", "int string", |call| {
        abbreviate(call.text(1), 0, call.int(0))
    }),
    function("abbrevboth", "int int string", |call| {
        abbreviate(call.text(2), call.int(0), call.int(1))
    }),
    function("wrap", "int string", |call| {
        wrap(call, "\n", call.text(1), false)
    }),
    function("wrapWith", "int string string", |call| {
        wrap(call, call.text(1), call.text(2), true)
    }),
];

fn with_first(word: &str, change: fn(&str) -> String) -> String {
    let (first, rest) = word.split_at(word.ceil_char_boundary(1));
    change(first) + rest
}

fn is_connector(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

/// `HTTPServer` is two words, as is `firstName`.
fn lowered(text: &str, connector: char) -> String {
    let mut out = String::new();
    let mut previous = ' ';
    let mut rest = text.chars().peekable();
    while let Some(c) = rest.next() {
        let ends_acronym =
            previous.is_uppercase() && rest.peek().is_some_and(|next| next.is_lowercase());
        if c.is_uppercase() && (previous.is_lowercase() || previous.is_numeric() || ends_acronym) {
            out.push(connector);
        }
        out.extend(if is_connector(c) { connector } else { c }.to_lowercase());
        previous = c;
    }
    out
}

fn abbreviate(text: &str, offset: i64, width: i64) -> Returned {
    let length = text.len() as i64;
    if width < 4 || offset > 0 && width < 7 || length <= width {
        return made(text);
    }
    made(match offset.min(length - (width - 3)) {
        ..=4 => bytes(text, 0, width - 3)? + "...",
        offset if offset + width - 3 < length => {
            format!("...{}...", bytes(text, offset, offset + width - 6)?)
        }
        _ => format!("...{}", bytes(text, length - (width - 3), length)?),
    })
}

fn wrap(call: &Call, line_break: &str, text: &str, cuts_words: bool) -> Returned {
    let width = call.count(0).unwrap_or(1).max(1);
    let mut lines = Vec::new();
    let mut rest = text;
    while rest.len() > width {
        if let Some(tail) = rest.strip_prefix(' ') {
            rest = tail;
            continue;
        }
        let last_space = rest.bytes().take(width + 1).rposition(|byte| byte == b' ');
        let forced = || {
            if cuts_words {
                Some(rest.ceil_char_boundary(width))
            } else {
                rest.find(' ')
            }
        };
        let Some(end) = last_space.or_else(forced) else {
            break;
        };
        let (line, tail) = rest.split_at(end);
        call.runtime.spend(1 + line_break.len() / 16)?;
        lines.push(line);
        rest = tail.strip_prefix(' ').unwrap_or(tail);
    }
    lines.push(rest);
    made(lines.join(if line_break.is_empty() {
        "\n"
    } else {
        line_break
    }))
}
