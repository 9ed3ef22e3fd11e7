//! Builds the value of an ordinary document straight from the parser's events. serde's layer over
//! that parser takes as long again, and reading YAML is most of the time of `lintel apply`.

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

const DEEPEST: usize = 64;

/// `None` for a document with an error, or with anything that takes a rule or an option to read:
/// anchors, tags, repeated keys, and scalars such as `0644` or `yes`.
pub fn parse(text: &str) -> Option<Value> {
    let events = Parser::new_from_str(text)
        .map_while(Result::ok)
        .map(|(event, _)| event);
    let mut events = events.filter(|event| !matches!(event, Event::Comment(..)));
    let (Event::StreamStart, Event::DocumentStart(..)) = (events.next()?, events.next()?) else {
        return None;
    };
    let value = node(events.next()?, &mut events, DEEPEST)?;
    matches!(
        (events.next()?, events.next()?),
        (Event::DocumentEnd, Event::StreamEnd)
    )
    .then_some(value)
}

fn node<'a>(
    first: Event<'a>,
    events: &mut impl Iterator<Item = Event<'a>>,
    room: usize,
) -> Option<Value> {
    let room = room.checked_sub(1)?;
    match first {
        Event::Scalar(text, style, 0, None) if style != ScalarStyle::Plain || is_text(&text) => {
            Some(text.into())
        }
        Event::Scalar(text, _, 0, None) => match &*text {
            "" | "~" | "null" => Some(Value::Null),
            "true" | "false" => Some((text == "true").into()),
            _ if text == "0" || !text.starts_with(['0', '+', '-']) => {
                text.parse::<u32>().ok().map(Value::from)
            }
            _ => None,
        },
        Event::SequenceStart(_, 0, None) => {
            let mut items = Vec::new();
            loop {
                match events.next()? {
                    Event::SequenceEnd => return Some(items.into()),
                    first => items.push(node(first, events, room)?),
                }
            }
        }
        Event::MappingStart(_, 0, None) => {
            let mut map = Map::new();
            loop {
                let key = match events.next()? {
                    Event::MappingEnd => return Some(map.into()),
                    first => node(first, events, room)?,
                };
                let Value::String(key) = key else { return None };
                if map
                    .insert(key, node(events.next()?, events, room)?)
                    .is_some()
                {
                    return None;
                }
            }
        }
        _ => None,
    }
}

/// Whether a scalar without quotes is a string in every version of YAML.
fn is_text(plain: &str) -> bool {
    const WORDS: [&str; 16] = [
        "", "~", "<<", "null", "true", "false", "y", "n", "yes", "no", "on", "off", "inf",
        "infinity", "nan", "=",
    ];
    let rest = plain.trim_start_matches(['+', '-', '.']);
    if rest.starts_with(|c: char| c.is_ascii_digit() || c == '_') {
        let has_radix = matches!(
            rest.as_bytes(),
            [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..]
        );
        let is_decimal = rest.bytes().all(|it| b"0123456789_.eE+-".contains(&it))
            && rest.matches('.').count() < 2;
        return !has_radix && !is_decimal;
    }
    plain == "." || !WORDS.iter().any(|word| word.eq_ignore_ascii_case(rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::{Document, Repeats};

    #[test]
    fn it_reads_as_the_full_reader_does() {
        let pieces = [
            "a", "b", "0", "1", "7", "9", "e", "x", "o", "_", ".", "-", "+", "~", "y", "No", "inf",
            "true", "null", "<<", ": ", ": ", "\n", "\n  ", "\n- ", "[", "]", "{", "}", ", ", "'",
            "\"", "|\n  ", ">-\n  ", " #", "&a ", "*a", "!!str ", "\n...\n", "\u{FEFF}", "\r\n",
            "\t", "\u{1}", "\u{A0}", ":",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut read = 0;
        for round in 0..60_000 {
            let body: String = (0..random.usize(1..7))
                .filter_map(|_| random.choice(pieces))
                .collect();
            let text = &[body.clone(), format!("k: {body}\n"), format!("{body}: v\n")][round % 3];
            let Some(value) = parse(text) else { continue };
            read += 1;
            for is_strict in [false, true] {
                let full = Document {
                    text,
                    first_line: 1,
                }
                .parse_in_full(Repeats::Refused, is_strict);
                assert_eq!(full.ok().as_ref(), Some(&value), "{text:?}");
            }
        }
        assert!(read > 10_000, "{read}");
    }
}
