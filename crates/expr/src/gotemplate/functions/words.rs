//! Functions that treat strings as words: case conversion, abbreviation and wrapping.

use super::text::byte_slice;
use super::{Call, CallResult, Function, function, ok};

pub const ALL: &[Function] = &[
    function("upper", "string", |call| ok(call.text(0).to_uppercase())),
    function("lower", "string", |call| ok(call.text(0).to_lowercase())),
    function("title", "string", title),
    function("untitle", "string", untitle),
    function("swapcase", "string", swap_case),
    function("initials", "string", initials),
    function("snakecase", "string", |call| {
        ok(join_lowercase_words(call.text(0), '_'))
    }),
    function("kebabcase", "string", |call| {
        ok(join_lowercase_words(call.text(0), '-'))
    }),
    function("camelcase", "string", camel_case),
    function("abbrev", "int string", |call| {
        abbreviate(call.text(1), 0, call.int(0))
    }),
    function("abbrevboth", "int int string", |call| {
        abbreviate(call.text(2), call.int(0), call.int(1))
    }),
    function("wrap", "int string", |call| {
        wrap(call, call.text(1), "\n", LongWords::Keep)
    }),
    function("wrapWith", "int string string", |call| {
        wrap(call, call.text(2), call.text(1), LongWords::Break)
    }),
];

fn title(call: &Call) -> CallResult {
    let words = call
        .text(0)
        .split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
    ok(convert_first_letters(words, str::to_uppercase))
}

fn untitle(call: &Call) -> CallResult {
    let words = call.text(0).split_inclusive(char::is_whitespace);
    ok(convert_first_letters(words, str::to_lowercase))
}

fn camel_case(call: &Call) -> CallResult {
    let words = call.text(0).split(is_word_separator);
    ok(convert_first_letters(words, str::to_uppercase))
}

/// Concatenates the words, after applying `convert` to the first character of each.
fn convert_first_letters<'a>(
    words: impl Iterator<Item = &'a str>,
    convert: fn(&str) -> String,
) -> String {
    let mut out = String::new();
    for word in words {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        out += &convert(first);
        out += rest;
    }
    out
}

fn swap_case(call: &Call) -> CallResult {
    let mut out = String::new();
    for character in call.text(0).chars() {
        if character.is_uppercase() {
            out.extend(character.to_lowercase());
        } else {
            out.extend(character.to_uppercase());
        }
    }
    ok(out)
}

fn initials(call: &Call) -> CallResult {
    let words = call.text(0).split_whitespace();
    let initials: String = words.filter_map(|word| word.chars().next()).collect();
    ok(initials)
}

fn is_word_separator(character: char) -> bool {
    character == '-' || character == '_' || character.is_whitespace()
}

/// Lowercases `text`, and puts `separator` between its words. `HTTPServer` and `firstName` are two
/// words each.
fn join_lowercase_words(text: &str, separator: char) -> String {
    let mut out = String::new();
    let mut previous = ' ';
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let follows_acronym =
            previous.is_uppercase() && characters.peek().is_some_and(|next| next.is_lowercase());
        let starts_word = character.is_uppercase()
            && (previous.is_lowercase() || previous.is_numeric() || follows_acronym);
        if starts_word {
            out.push(separator);
        }

        if is_word_separator(character) {
            out.push(separator);
        } else {
            out.extend(character.to_lowercase());
        }
        previous = character;
    }
    out
}

/// Shortens `text` to `width` bytes, including an ellipsis at each end that is cut. The part that
/// is kept starts at about `offset`.
fn abbreviate(text: &str, offset: i64, width: i64) -> CallResult {
    const ELLIPSIS_LEN: i64 = 3;

    let length = text.len() as i64;
    let is_too_narrow = width <= ELLIPSIS_LEN || (offset > 0 && width <= 2 * ELLIPSIS_LEN);
    if is_too_narrow || length <= width {
        return ok(text);
    }

    let kept = width - ELLIPSIS_LEN;
    let offset = offset.min(length - kept);
    if offset <= 4 {
        ok(byte_slice(text, 0, kept)? + "...")
    } else if offset + kept < length {
        let middle = byte_slice(text, offset, offset + kept - ELLIPSIS_LEN)?;
        ok(format!("...{middle}..."))
    } else {
        ok(format!("...{}", byte_slice(text, length - kept, length)?))
    }
}

/// What wrapping does with a word that is longer than a line.
enum LongWords {
    Keep,
    Break,
}

/// Wraps `text` at spaces, to the width in bytes that the call's first argument gives.
fn wrap(call: &Call, text: &str, line_break: &str, long_words: LongWords) -> CallResult {
    let width = call.count(0).unwrap_or(1).max(1);

    let mut lines = Vec::new();
    let mut rest = text;
    while rest.len() > width {
        if let Some(tail) = rest.strip_prefix(' ') {
            rest = tail;
            continue;
        }

        let last_space = rest.bytes().take(width + 1).rposition(|byte| byte == b' ');
        let line_end = last_space.or_else(|| match long_words {
            LongWords::Keep => rest.find(' '),
            LongWords::Break => Some(rest.ceil_char_boundary(width)),
        });
        let Some(line_end) = line_end else {
            break;
        };

        call.runtime.spend(1 + line_break.len() / 16)?;
        let (line, tail) = rest.split_at(line_end);
        lines.push(line);
        rest = tail.strip_prefix(' ').unwrap_or(tail);
    }
    lines.push(rest);

    let line_break = if line_break.is_empty() {
        "\n"
    } else {
        line_break
    };
    ok(lines.join(line_break))
}
