//! The fastest path: reads block maps and lists, as `kubectl` and Helm print them, a line at a time.
//!
//! `lintel apply` spends most of its time parsing YAML, and a general parser takes five times as
//! long. An entry with any other syntax, such as a block scalar or a flow list, is cut out and
//! given to `simple.rs`.

use serde_json::{Map, Value};

use super::simple::{self, MAX_SIMPLE_DEPTH};

/// YAML allows a longer key only after a `?`.
const MAX_KEY_BYTES: usize = 1_000;

/// Returns `None` if the document needs another parser.
pub fn parse(text: &str) -> Option<Value> {
    // Without `&&`, this loop is vectorized.
    let is_usual = |byte: u8| (byte == b'\n') | (b' '..=b'~').contains(&byte);
    if !text.bytes().fold(true, |all, byte| all & is_usual(byte)) {
        return None;
    }
    let mut reader = Reader {
        line: None,
        rest: text.strip_prefix("---\n").unwrap_or(text),
    };
    reader.advance();
    let value = reader.read_block(MAX_SIMPLE_DEPTH)?;
    reader.line.is_none().then_some(value)
}

/// A line that is neither empty nor a comment.
#[derive(Clone, Copy)]
struct Line<'a> {
    /// The column of `content`.
    indent: usize,
    content: &'a str,
    /// The document from `content` to its end.
    onward: &'a str,
}

impl<'a> Line<'a> {
    /// If the line starts a list item, returns what follows the dash.
    fn item(self) -> Option<Self> {
        let content = match self.content.strip_prefix('-')? {
            "" => "",
            rest => rest.strip_prefix(' ')?.trim_ascii_start(),
        };
        let skipped = self.content.len() - content.len();
        Some(Self {
            indent: self.indent + skipped,
            content,
            onward: self.onward.get(skipped..)?,
        })
    }
}

struct Reader<'a> {
    /// The current line, or `None` at the end.
    line: Option<Line<'a>>,
    /// The document after the current line.
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn advance(&mut self) {
        self.line = None;
        while self.line.is_none() && !self.rest.is_empty() {
            let indent = self.rest.bytes().take_while(|byte| *byte == b' ').count();
            let onward = self.rest.get(indent..).unwrap_or_default();
            let (content, rest) = onward.split_once('\n').unwrap_or((onward, ""));
            self.rest = rest;
            if !content.is_empty() && !content.starts_with('#') {
                self.line = Some(Line {
                    indent,
                    content: content.trim_ascii_end(),
                    onward,
                });
            }
        }
    }

    fn line_at(&self, indent: usize) -> Option<Line<'a>> {
        self.line.filter(|line| line.indent == indent)
    }

    fn is_deeper_than(&self, indent: usize) -> bool {
        self.line.is_some_and(|line| line.indent > indent)
    }

    /// Reads the map or list that starts at the current line.
    fn read_block(&mut self, depth_left: usize) -> Option<Value> {
        let depth_left = depth_left.checked_sub(1)?;
        let first = self.line?;
        if first.item().is_some() {
            self.read_list(first.indent, depth_left)
        } else {
            self.read_map(first.indent, depth_left)
        }
    }

    fn read_list(&mut self, indent: usize, depth_left: usize) -> Option<Value> {
        let mut items = Vec::new();
        while let Some(line) = self.line_at(indent)
            && let Some(item) = line.item()
        {
            if split_entry(item.content).is_some() {
                self.line = Some(item);
                items.push(self.read_block(depth_left)?);
                continue;
            }
            self.advance();
            items.push(match scalar(item.content) {
                Some(value) if !self.is_deeper_than(indent) => value,
                _ => self.delegate(line)?.get_mut(0)?.take(),
            });
        }
        Some(items.into())
    }

    fn read_map(&mut self, indent: usize, depth_left: usize) -> Option<Value> {
        let mut map = Map::new();
        while let Some(line) = self.line_at(indent) {
            let (key, text) = split_entry(line.content)?;
            self.advance();
            let is_deeper = self.is_deeper_than(indent);
            let value = if !text.is_empty() {
                match scalar(text) {
                    Some(value) if !is_deeper => value,
                    _ => self.delegate(line)?.get_mut(key)?.take(),
                }
            } else if is_deeper || self.line_at(indent).and_then(Line::item).is_some() {
                self.read_block(depth_left)?
            } else {
                Value::Null
            };
            if map.insert(key.into(), value).is_some() {
                return None;
            }
        }
        Some(map.into())
    }

    /// Parses `first`, which the reader has passed, and the deeper lines after it as a document.
    fn delegate(&mut self, first: Line) -> Option<Value> {
        while self.is_deeper_than(first.indent) {
            self.advance();
        }
        let after = self.line.map_or(0, |line| line.indent + line.onward.len());
        let entry = first.onward.get(..first.onward.len() - after)?;
        simple::parse(&(" ".repeat(first.indent) + entry))
    }
}

/// Splits `key: text`, if the key is a string that needs no unescaping.
fn split_entry(content: &str) -> Option<(&str, &str)> {
    let (key, text) = content.split_at_checked(find_colon(content)?)?;
    let key = unquoted(key).or_else(|| plain(key).filter(|key| simple::is_always_string(key)))?;
    (key.len() <= MAX_KEY_BYTES).then_some((key, text.get(1..)?.trim_ascii_start()))
}

/// Finds the first colon that would end a plain key.
fn find_colon(content: &str) -> Option<usize> {
    let bytes = content.as_bytes();
    let ends_key = |index: usize| bytes.get(index + 1).is_none_or(|next| *next == b' ');
    let mut indexed = bytes.iter().enumerate();
    indexed.position(|(index, byte)| *byte == b':' && ends_key(index))
}

/// Reads a value that fills the rest of its line.
fn scalar(text: &str) -> Option<Value> {
    match text {
        "{}" => Some(Map::new().into()),
        "[]" => Some(Value::Array(Vec::new())),
        _ => match unquoted(text) {
            Some(inner) => Some(inner.into()),
            None if find_colon(text).is_some() => None,
            None => simple::plain_scalar(plain(text)?.into()),
        },
    }
}

/// The text between a pair of quotes, if it has no escapes.
fn unquoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    let inner = text.get(1..)?.strip_suffix(quote)?;
    (!inner.contains([quote, '\\'])).then_some(inner)
}

/// Returns `text` if it starts with no indicator and has no comment.
fn plain(text: &str) -> Option<&str> {
    let starts_well = match text.as_bytes() {
        [b'-'] | [b'-', b' ', ..] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => false,
        [first, ..] => first.is_ascii_alphanumeric() || b"-./_$(".contains(first),
        [] => false,
    };
    (starts_well && !text.ends_with(' ') && !text.contains('#')).then_some(text)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::{seeded, text_from};
    use crate::yaml::{Booleans, Document, DuplicateKeys};

    /// Repeats make the usual pieces likelier.
    const STARTS: &[&str] = &[
        "", "", "", "", "  ", "  ", "  ", "- ", "- ", "  - ", "    ", " ", "-", "-   ", "- - ",
    ];
    const KEYS: &[&str] = &[
        "a:",
        "b:",
        "c: ",
        "d: ",
        "e: ",
        "f: ",
        "g: ",
        "h:i: ",
        "k:{\"n\":1}: ",
        "'.': ",
        "\"l\":",
        "",
        "",
        "m : ",
        "1: ",
        "? ",
        "<<: ",
        "# ",
    ];
    const VALUES: &[&str] = &[
        "x", "x", "x y", "1", "-z", "true", "null", "{}", "[]", "'q'", "\"r: s\"", "|", "|+", ">-",
        "[t, u]", " ", " # v", "#", ":", "-", "0644", "'", "\"", "\\", "[", "]", "&w ", "---",
        "...", ",",
    ];

    fn documents() -> impl Strategy<Value = String> {
        let line = (select(STARTS), select(KEYS), text_from(VALUES, 0..3))
            .prop_map(|(start, key, value)| format!("{start}{key}{value}"));
        let lines = prop::collection::vec(line, 1..5);
        (lines, select(&["\n", "\n", "\n\n", ""][..]))
            .prop_map(|(lines, end)| lines.join("\n") + end)
    }

    #[test]
    fn agrees_with_the_full_parser() {
        const CASES: u32 = 30_000;
        let accepted = Cell::new(0);
        proptest!(seeded(CASES), |(text in documents())| {
            if let Some(value) = parse(&text) {
                accepted.set(accepted.get() + u32::from(text.trim().contains('\n')));
                let document = Document { text: &text, first_line: 1 };
                let full = document.parse_with_serde(DuplicateKeys::Reject, Booleans::Yaml11);
                prop_assert_eq!(full.ok(), Some(value), "{:?}", text);
            }
        });
        // The comparison proves little unless many documents of several lines are accepted.
        assert!(accepted.get() > CASES / 50, "{accepted:?}");
    }

    #[test]
    fn reads_an_ordinary_manifest() {
        let text = r#"---
# A comment.
spec:
  containers:
  - name: app
    args: [a, "b"]
    command:
      - |
        # Not a comment.
        run

      - --flag=1 # A comment.
    ports:
    - containerPort: 80
  empty:
  message: two
    lines
"#;
        let expected = serde_json::json!({"spec": {
            "containers": [{
                "name": "app",
                "args": ["a", "b"],
                "command": ["# Not a comment.\nrun\n", "--flag=1"],
                "ports": [{"containerPort": 80}],
            }],
            "empty": null,
            "message": "two lines",
        }});
        assert_eq!(parse(text), Some(expected));
    }
}
