//! Writes YAML exactly as Go's `yaml.v2` does, because users compare denials and diffs with
//! Kyverno's character by character.

use std::fmt::Write;

use serde_json::Value;

use crate::json;

/// Long scalars fold at the first space past this column.
const FOLD_COLUMN: usize = 80;

/// Formats a value as `yaml.v2` does: lists are not indented, and long strings are folded.
pub fn write(value: &Value) -> String {
    Writer::default().write_document(value)
}

/// Formats a value as `yaml.v3` does: lists are indented, and no line is folded.
pub fn write_unfolded(value: &Value) -> String {
    Writer {
        style: Style::V3,
        ..Writer::default()
    }
    .write_document(value)
}

/// The Go library whose layout is reproduced.
#[derive(Clone, Copy, Default, PartialEq)]
enum Style {
    #[default]
    V2,
    V3,
}

#[derive(Default)]
struct Writer {
    text: String,
    column: usize,
    style: Style,
}

impl Writer {
    fn write_document(mut self, value: &Value) -> String {
        self.write_node(value, 0);
        self.end_line();
        self.text
    }

    fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.column += if text.is_ascii() {
            text.len()
        } else {
            text.chars().count()
        };
    }

    fn break_line(&mut self) {
        self.text.push('\n');
        self.column = 0;
    }

    fn end_line(&mut self) {
        if self.column > 0 {
            self.break_line();
        }
    }

    fn start_line(&mut self, indent: usize) {
        self.end_line();
        self.text.extend(std::iter::repeat_n(' ', indent));
        self.column += indent;
    }

    /// Writes from the current position. Further lines start at `indent`.
    fn write_node(&mut self, value: &Value, indent: usize) {
        match value {
            Value::Object(map) if !map.is_empty() => {
                let mut entries: Vec<_> = map.iter().collect();
                entries.sort_by_cached_key(|(key, _)| natural_order(key));
                for (position, (key, value)) in entries.into_iter().enumerate() {
                    if position > 0 {
                        self.start_line(indent);
                    }
                    self.write_entry(key, value, indent);
                }
            }
            Value::Array(items) if !items.is_empty() => {
                for (position, item) in items.iter().enumerate() {
                    if position > 0 {
                        self.start_line(indent);
                    }
                    self.push("- ");
                    self.write_node(item, indent + 2);
                }
            }
            Value::String(text) => self.write_string(text, Some(indent.max(2))),
            Value::Number(_) => self.push(&json::format_like_go(value)),
            _ => self.push(&value.to_string()),
        }
    }

    fn write_entry(&mut self, key: &str, value: &Value, indent: usize) {
        self.write_string(key, None);
        self.push(":");
        let has_items = value.as_array().is_some_and(|items| !items.is_empty());
        let value_indent = if has_items && self.style == Style::V2 {
            indent
        } else {
            indent + 2
        };
        if has_items || value.as_object().is_some_and(|map| !map.is_empty()) {
            self.start_line(value_indent);
        } else {
            self.push(" ");
        }
        self.write_node(value, value_indent);
    }

    /// Writes a string in the style that Go chooses for it. `indent` is the indentation of
    /// continuation lines. It is `None` for a key, which must stay on one line.
    fn write_string(&mut self, text: &str, indent: Option<usize>) {
        let is_unusual = !is_printable_ascii(text.as_bytes());
        let has_escapes = is_unusual && text.chars().any(|c| c != '\n' && needs_escape(c));
        let is_multiline = is_unusual && text.contains('\n');

        if let Some(indent) = indent
            && is_multiline
            && !has_escapes
            && !text.contains(" \n")
            && !text.ends_with(' ')
        {
            self.write_block_literal(text, indent);
        } else if has_escapes || is_multiline || reads_as_other_type(text) {
            self.write_double_quoted(text);
        } else if can_be_plain(text) {
            self.write_folded(text, indent);
        } else {
            self.push("'");
            self.write_folded(&text.replace('\'', "''"), indent);
            self.push("'");
        }
    }

    fn write_folded(&mut self, text: &str, indent: Option<usize>) {
        let mut rest = text;
        if let (Style::V2, Some(indent)) = (self.style, indent) {
            while let Some((line, next)) = fold(rest, self.column) {
                self.push(line);
                self.start_line(indent);
                rest = next;
            }
        }
        self.push(rest);
    }

    fn write_block_literal(&mut self, text: &str, indent: usize) {
        // The header gives the indentation if a reader could not infer it, and then says how many
        // trailing newlines to keep.
        self.push(if text.starts_with([' ', '\n']) {
            "|2"
        } else {
            "|"
        });
        self.push(match text.strip_suffix('\n') {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+",
            Some(_) => "",
        });
        self.break_line();
        for line in text.split_terminator('\n') {
            if !line.is_empty() {
                self.start_line(indent);
                self.push(line);
            }
            self.break_line();
        }
    }

    fn write_double_quoted(&mut self, text: &str) {
        let mut quoted = String::from('"');
        for c in text.chars() {
            let _infallible = match c {
                '"' | '\\' | '\n' | '\r' | '\t' => write!(quoted, "{}", c.escape_default()),
                _ if needs_escape(c) => write!(quoted, "\\u{:04X}", u32::from(c)),
                _ => quoted.write_char(c),
            };
        }
        self.push(&(quoted + "\""));
    }
}

/// Splits `text`, which starts at `column`, at its first single space past [`FOLD_COLUMN`].
fn fold(text: &str, column: usize) -> Option<(&str, &str)> {
    let fitting_chars = (FOLD_COLUMN + 1).saturating_sub(column);
    let start = match text.get(..fitting_chars) {
        Some(fitting) if fitting.is_ascii() => fitting_chars,
        _ => text.char_indices().nth(fitting_chars)?.0,
    };
    // A line break reads back as one space, so a run of spaces cannot be folded.
    let is_in_word = |index| text.as_bytes().get(index).is_some_and(|byte| *byte != b' ');
    let space = (start.max(1)..text.len())
        .find(|index| !is_in_word(*index) && is_in_word(index - 1) && is_in_word(index + 1))?;
    Some((text.get(..space)?, text.get(space + 1..)?))
}

/// A part of a key, for sorting. The order of the variants is the sort order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum KeyPart {
    Symbol(char),
    Number { value: u64, digits: usize },
    Letter(char),
}

/// Returns the sort key for a map key. Go sorts symbols before numbers before letters, and `a9`
/// before `a10`.
fn natural_order(key: &str) -> Vec<KeyPart> {
    let mut parts = Vec::with_capacity(key.len());
    for c in key.chars() {
        match (c.to_digit(10).map(u64::from), parts.last_mut()) {
            (Some(digit), Some(KeyPart::Number { value, digits })) => {
                *value = value.saturating_mul(10).saturating_add(digit);
                *digits += 1;
            }
            (Some(value), _) => parts.push(KeyPart::Number { value, digits: 1 }),
            (None, _) if c.is_alphabetic() => parts.push(KeyPart::Letter(c)),
            (None, _) => parts.push(KeyPart::Symbol(c)),
        }
    }
    parts
}

fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}'
        )
}

/// Whether the bytes are all printable ASCII. It does not stop early, so that it is vectorized.
fn is_printable_ascii(bytes: &[u8]) -> bool {
    let is_printable = |byte: &u8| (b' '..=b'~').contains(byte);
    bytes
        .iter()
        .fold(true, |all, byte| all & is_printable(byte))
}

/// Whether YAML's syntax allows `text` without quotes.
fn can_be_plain(text: &str) -> bool {
    let starts_with_indicator = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || matches!(text, "-" | "?")
        || ["- ", "? ", "---", "..."]
            .iter()
            .any(|start| text.starts_with(start));
    !(starts_with_indicator
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #"))
}

/// Whether `text` without quotes would be parsed as a null, boolean, number or timestamp.
fn reads_as_other_type(text: &str) -> bool {
    const KEYWORDS: [&str; 16] = [
        "", "~", "null", "y", "n", "yes", "no", "on", "off", "true", "false", ".inf", "+.inf",
        "-.inf", ".nan", "<<",
    ];
    if KEYWORDS.iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return true;
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let digits = unsigned.trim_start_matches('_');
    if !digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return false;
    }

    let unsigned = unsigned.replace('_', "").to_lowercase();
    let in_radix = |prefix, radix| {
        unsigned
            .strip_prefix(prefix)
            .is_some_and(|digits| u128::from_str_radix(digits, radix).is_ok())
    };
    let is_number = unsigned.parse::<f64>().is_ok()
        || in_radix("0x", 16)
        || in_radix("0o", 8)
        || in_radix("0b", 2);
    let is_base_60 =
        unsigned.contains(':') && unsigned.split(':').all(|part| part.parse::<u64>().is_ok());
    let is_date = text
        .get(..10)
        .is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok())
        && text
            .get(10..)
            .is_some_and(|time| time.is_empty() || time.starts_with(['T', 't', ' ']));
    is_number || is_base_60 || is_date
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{seeded, text_from};
    use crate::yaml::parse;

    #[test]
    fn matches_the_layout_and_quoting_of_yaml_v2() {
        let value = json!({
            "a": [{"b": "1", "c": {}}, [1, "x: y"]],
            "d": {"e": "two\nlines\n"},
            "f": "word ".repeat(17) + "end",
        });
        let expected = r#"a:
- b: "1"
  c: {}
- - 1
  - 'x: y'
d:
  e: |
    two
    lines
f: word word word word word word word word word word word word word word word word
  word end
"#;
        assert_eq!(write(&value), expected);
    }

    #[test]
    fn keys_are_in_natural_order_and_lists_may_be_indented() {
        let long = "word ".repeat(20) + "end";
        let value = json!({"a10": [{"b": long}], "a9": "{{ c }}", "a_": 1});
        assert_eq!(
            write_unfolded(&value),
            "a_: 1\na9: '{{ c }}'\na10:\n  - b: LONG\n".replace("LONG", &long)
        );
    }

    const PIECES: &[&str] = &[
        " ", "\n", "\t", "a", "é", "1", ".", "e", ":", "#", "'", "\"", "\\", "-", "?", "{", "~",
        "no", "0x", "_", "\u{85}",
    ];

    proptest! {
        #![proptest_config(seeded(1_000))]

        #[test]
        fn any_string_reads_back_the_same(
            text in prop_oneof![text_from(PIECES, 0..5), text_from(PIECES, 0..120)],
        ) {
            let key: String = text.chars().take(4).collect();
            let value = json!({"key": [&text], key: &text});
            let yaml = write(&value);
            prop_assert_eq!(parse(&yaml).ok(), Some(value), "{}", yaml);
        }
    }
}
