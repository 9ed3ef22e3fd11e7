//! YAML as Go's `yaml.v2` writes it. People compare denials and diffs with Kyverno's, character by
//! character.

use std::fmt::Write;

use serde_json::Value;

use crate::json;

/// Long scalars fold at the first space past this column.
const WIDTH: usize = 80;

pub fn write(value: &Value) -> String {
    Writer::default().document(value)
}

/// As `yaml.v3` writes it: lists are indented, and no line is folded.
pub fn write_unfolded(value: &Value) -> String {
    Writer {
        is_unfolded: true,
        ..Writer::default()
    }
    .document(value)
}

#[derive(Default)]
struct Writer {
    text: String,
    column: usize,
    is_unfolded: bool,
}

impl Writer {
    fn document(mut self, value: &Value) -> String {
        self.node(value, 0);
        self.end_line();
        self.text
    }

    fn put(&mut self, text: &str) {
        self.text.push_str(text);
        self.column += text.chars().count();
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

    fn new_line(&mut self, indent: usize) {
        self.end_line();
        self.put(&" ".repeat(indent));
    }

    /// Writes from the current position. Further lines start at `indent`.
    fn node(&mut self, value: &Value, indent: usize) {
        match value {
            Value::Object(map) if !map.is_empty() => {
                let mut entries = Vec::from_iter(map);
                entries.sort_by_cached_key(|(key, _)| natural_order(key));
                for (position, (key, value)) in entries.into_iter().enumerate() {
                    if position > 0 {
                        self.new_line(indent);
                    }
                    self.entry(key, value, indent);
                }
            }
            Value::Array(items) if !items.is_empty() => {
                for (position, item) in items.iter().enumerate() {
                    if position > 0 {
                        self.new_line(indent);
                    }
                    self.put("- ");
                    self.node(item, indent + 2);
                }
            }
            Value::String(text) => self.string(text, Some(indent.max(2))),
            Value::Number(_) => self.put(&json::printed(value)),
            _ => self.put(&value.to_string()),
        }
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) {
        self.string(key, None);
        self.put(":");
        let has_items = value.as_array().is_some_and(|items| !items.is_empty());
        let inner = if has_items && !self.is_unfolded {
            indent
        } else {
            indent + 2
        };
        if has_items || value.as_object().is_some_and(|map| !map.is_empty()) {
            self.new_line(inner);
        } else {
            self.put(" ");
        }
        self.node(value, inner);
    }

    /// A key has no `indent`: it must stay on one line.
    fn string(&mut self, text: &str, indent: Option<usize>) {
        let has_special = text.chars().any(|c| c != '\n' && needs_escape(c));
        match indent {
            Some(indent)
                if text.contains('\n')
                    && !has_special
                    && !text.contains(" \n")
                    && !text.ends_with(' ') =>
            {
                self.literal(text, indent);
            }
            _ if has_special || text.contains('\n') || reads_as_other_type(text) => {
                self.double_quoted(text)
            }
            _ if can_be_plain(text) => self.folded(text, indent),
            _ => {
                self.put("'");
                self.folded(&text.replace('\'', "''"), indent);
                self.put("'");
            }
        }
    }

    fn folded(&mut self, text: &str, indent: Option<usize>) {
        let indent = indent.filter(|_| !self.is_unfolded);
        let mut words = text.split(' ').peekable();
        let mut previous = words.next().unwrap_or_default();
        self.put(previous);
        for word in words {
            // Only a lone space survives being turned into a line break.
            match indent.filter(|_| self.column > WIDTH && !previous.is_empty() && !word.is_empty())
            {
                Some(indent) => self.new_line(indent),
                None => self.put(" "),
            }
            self.put(word);
            previous = word;
        }
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.put(if text.starts_with([' ', '\n']) {
            "|2"
        } else {
            "|"
        });
        self.put(match text.strip_suffix('\n') {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+",
            Some(_) => "",
        });
        self.break_line();
        for line in text.split_terminator('\n') {
            if !line.is_empty() {
                self.new_line(indent);
                self.put(line);
            }
            self.break_line();
        }
    }

    fn double_quoted(&mut self, text: &str) {
        let mut quoted = String::from('"');
        for c in text.chars() {
            let _infallible = match c {
                '"' | '\\' | '\n' | '\r' | '\t' => write!(quoted, "{}", c.escape_default()),
                _ if needs_escape(c) => write!(quoted, "\\u{:04X}", u32::from(c)),
                _ => quoted.write_char(c),
            };
        }
        self.put(&(quoted + "\""));
    }
}

/// Go sorts keys with signs before numbers before letters, and `a9` before `a10`.
fn natural_order(key: &str) -> Vec<(u8, u64, usize)> {
    let mut parts = Vec::new();
    for c in key.chars() {
        match (c.to_digit(10).map(u64::from), parts.last_mut()) {
            (Some(digit), Some((1, number, length))) => {
                (*number, *length) = (
                    u64::saturating_mul(*number, 10).saturating_add(digit),
                    *length + 1,
                );
            }
            (Some(digit), _) => parts.push((1, digit, 1)),
            (None, _) => parts.push((if c.is_alphabetic() { 2 } else { 0 }, c.into(), 0)),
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

fn can_be_plain(text: &str) -> bool {
    let padded = format!(" {text} ");
    let starts_badly = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || [" - ", " ? ", " ---", " ..."]
            .iter()
            .any(|start| padded.starts_with(start));
    !(starts_badly || text.ends_with(' ') || padded.contains(": ") || padded.contains(" #"))
}

fn reads_as_other_type(text: &str) -> bool {
    const WORDS: [&str; 16] = [
        "", "~", "null", "y", "n", "yes", "no", "on", "off", "true", "false", ".inf", "+.inf",
        "-.inf", ".nan", "<<",
    ];
    let bare = text
        .strip_prefix(['+', '-'])
        .unwrap_or(text)
        .replace('_', "")
        .to_lowercase();
    let in_radix = |prefix, radix| {
        bare.strip_prefix(prefix)
            .is_some_and(|digits| u128::from_str_radix(digits, radix).is_ok())
    };
    let is_number =
        bare.parse::<f64>().is_ok() || in_radix("0x", 16) || in_radix("0o", 8) || in_radix("0b", 2);
    let is_clock = bare.contains(':') && bare.split(':').all(|part| part.parse::<u64>().is_ok());
    let is_date = text
        .get(..10)
        .is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok())
        && text
            .get(10..)
            .is_some_and(|time| time.is_empty() || time.starts_with(['T', 't', ' ']));
    WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
        || bare.starts_with(|c: char| c.is_ascii_digit() || c == '.')
            && (is_number || is_clock || is_date)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::yaml::parse;

    #[test]
    fn layout_and_quoting() {
        let value = json!({"a": [{"b": "1", "c": {}}, [1, "x: y"]], "d": {"e": "two\nlines\n"}, "f": "word ".repeat(17) + "end"});
        let wanted = format!(
            "a:\n- b: \"1\"\n  c: {{}}\n- - 1\n  - 'x: y'\nd:\n  e: |\n    two\n    lines\nf: {}word\n  word end\n",
            "word ".repeat(15)
        );
        assert_eq!(write(&value), wanted);
    }

    #[test]
    fn keys_are_in_natural_order_and_lists_may_be_indented() {
        let long = "word ".repeat(20) + "end";
        let value = json!({"a10": [{"b": long}], "a9": "{{ c }}", "a_": 1});
        assert_eq!(
            write_unfolded(&value),
            format!("a_: 1\na9: '{{{{ c }}}}'\na10:\n  - b: {long}\n")
        );
    }

    #[test]
    fn any_string_reads_back_the_same() {
        let pieces = [
            " ", "\n", "\t", "a", "é", "1", ".", "e", ":", "#", "'", "\"", "\\", "-", "?", "{",
            "~", "no", "0x", "_", "\u{85}",
        ];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..3_000 {
            let length = if random.bool() {
                random.usize(..5)
            } else {
                random.usize(..120)
            };
            let text: String = (0..length)
                .map(|_| random.choice(pieces).unwrap())
                .collect();
            let value = json!({"key": [&text], text.chars().take(4).collect::<String>(): &text});
            assert_eq!(
                parse(&write(&value)).ok(),
                Some(value.clone()),
                "{}",
                write(&value)
            );
        }
    }
}
