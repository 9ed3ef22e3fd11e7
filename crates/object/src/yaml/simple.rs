//! A fast path that builds the value of an ordinary document directly from the parser's events.
//!
//! Going through serde doubles the parsing time.

use std::borrow::Cow;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

/// Deeper documents are left to the full parser.
pub const MAX_SIMPLE_DEPTH: usize = 64;

/// Returns `None` if the document needs the full parser: it has an error, an anchor, a tag, a
/// duplicate key, or a scalar such as `0644` or `yes` whose type depends on the options.
pub fn parse(text: &str) -> Option<Value> {
    let mut events = Parser::new_from_str(text)
        .map_while(Result::ok)
        .map(|(event, _)| event)
        .filter(|event| !matches!(event, Event::Comment(..)));

    let (Event::StreamStart, Event::DocumentStart(..)) = (events.next()?, events.next()?) else {
        return None;
    };
    let value = read_node(events.next()?, &mut events, MAX_SIMPLE_DEPTH)?;
    let (Event::DocumentEnd, Event::StreamEnd) = (events.next()?, events.next()?) else {
        return None;
    };
    Some(value)
}

/// Reads the node that starts with the event `first`.
fn read_node<'a>(
    first: Event<'a>,
    events: &mut impl Iterator<Item = Event<'a>>,
    depth_left: usize,
) -> Option<Value> {
    let depth_left = depth_left.checked_sub(1)?;
    // In each pattern, `0` means no anchor and `None` means no tag.
    match first {
        Event::Scalar(text, ScalarStyle::Plain, 0, None) => plain_scalar(text),
        Event::Scalar(text, _, 0, None) => Some(text.into()),
        Event::SequenceStart(_, 0, None) => {
            let mut items = Vec::new();
            loop {
                match events.next()? {
                    Event::SequenceEnd => return Some(items.into()),
                    first => items.push(read_node(first, events, depth_left)?),
                }
            }
        }
        Event::MappingStart(_, 0, None) => {
            let mut map = Map::new();
            loop {
                let key = match events.next()? {
                    Event::MappingEnd => return Some(map.into()),
                    first => read_node(first, events, depth_left)?,
                };
                let Value::String(key) = key else { return None };
                let value = read_node(events.next()?, events, depth_left)?;
                if map.insert(key, value).is_some() {
                    return None;
                }
            }
        }
        _ => None,
    }
}

/// Returns `None` if the type of an unquoted scalar depends on the options.
pub fn plain_scalar(text: Cow<str>) -> Option<Value> {
    if is_always_string(&text) {
        Some(text.into())
    } else {
        parse_keyword_or_integer(&text)
    }
}

/// Parses the nulls, booleans and unsigned integers that mean the same in every version of YAML.
fn parse_keyword_or_integer(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" => Some(Value::Null),
        "true" => Some(Value::Bool(true)),
        "false" => Some(Value::Bool(false)),
        _ if text == "0" || !text.starts_with(['0', '+', '-']) => {
            text.parse::<u32>().ok().map(Value::from)
        }
        _ => None,
    }
}

/// Whether an unquoted scalar is a string in every version of YAML.
pub fn is_always_string(text: &str) -> bool {
    const KEYWORDS: [&str; 16] = [
        "", "~", "<<", "null", "true", "false", "y", "n", "yes", "no", "on", "off", "inf",
        "infinity", "nan", "=",
    ];
    let rest = text.trim_start_matches(['+', '-', '.']);
    if rest.starts_with(|c: char| c.is_ascii_digit() || c == '_') {
        let has_radix = matches!(
            rest.as_bytes(),
            [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..]
        );
        let is_decimal = rest.bytes().all(|byte| b"0123456789_.eE+-".contains(&byte))
            && rest.matches('.').count() < 2;
        return !has_radix && !is_decimal;
    }
    text == "." || !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(rest))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, text_from};
    use crate::yaml::{Booleans, Document, DuplicateKeys};

    const PIECES: &[&str] = &[
        "a", "b", "0", "1", "7", "9", "e", "x", "o", "_", ".", "-", "+", "~", "y", "No", "inf",
        "true", "null", "<<", ": ", ": ", "\n", "\n  ", "\n- ", "[", "]", "{", "}", ", ", "'",
        "\"", "|\n  ", ">-\n  ", " #", "&a ", "*a", "!!str ", "\n...\n", "\u{FEFF}", "\r\n", "\t",
        "\u{1}", "\u{A0}", ":",
    ];

    #[test]
    fn agrees_with_the_full_parser() {
        const CASES: u32 = 3_000;
        let accepted = Cell::new(0);
        proptest!(seeded(CASES), |(body in text_from(PIECES, 1..7))| {
            for text in [&body, &format!("k: {body}\n"), &format!("{body}: v\n")] {
                let Some(value) = parse(text) else { continue };
                accepted.set(accepted.get() + 1);

                let document = Document { text, first_line: 1 };
                for booleans in [Booleans::Yaml11, Booleans::Strict] {
                    let full = document.parse_with_serde(DuplicateKeys::Reject, booleans).ok();
                    prop_assert_eq!(full.as_ref(), Some(&value), "{:?}", text);
                }
            }
        });
        // The comparison proves little unless the fast path accepts many of the documents.
        assert!(accepted.get() > CASES / 2, "{accepted:?}");
    }
}
