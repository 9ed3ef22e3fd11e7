//! Parses YAML as `kubectl` does, and writes it as Go's libraries do. JSON is valid input.
//!
//! [`split`] cuts a stream into documents. Each document is first tried with the fast parsers in
//! `block.rs` and `simple.rs`. If they decline, `scalars.rs` quotes the strings that serde would
//! misread, and `serde_saphyr` parses the result. `locate.rs` finds the line of a field for
//! messages, and `write.rs` turns a value back into YAML.

mod block;
mod locate;
mod scalars;
mod simple;
mod write;

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

pub use self::locate::Outline;
pub use self::scalars::plain_scalars;
pub use self::write::{write, write_unfolded};
use crate::{MAX_DEPTH, json};

/// A YAML syntax error, with its line in the stream.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

/// How to handle a key that appears twice in one map.
#[derive(Clone, Copy)]
pub enum DuplicateKeys {
    /// Keeps the last value, as `kubectl` does.
    LastWins,
    /// Fails. This is used for policies, where a dropped entry could silently disable a check.
    Reject,
}

/// Which unquoted words are booleans.
#[derive(Clone, Copy, PartialEq)]
enum Booleans {
    /// `yes`, `no`, `on` and `off` are booleans too, as in YAML 1.1.
    Yaml11,
    /// Only `true` and `false` are booleans.
    Strict,
}

/// One document of a stream, not yet parsed.
#[derive(Clone, Copy, Debug)]
pub struct Document<'a> {
    pub text: &'a str,
    /// Where `text` starts in the stream, counting from 1.
    pub first_line: usize,
}

/// Splits a stream at its `---` lines. Such a line ends a document wherever it appears, unless it
/// follows a `%` directive.
pub fn split(stream: &str) -> Vec<Document<'_>> {
    let mut documents = Vec::new();
    let mut rest = stream;
    let mut first_line = 1;
    let mut length = 0;
    let mut after_directive = false;
    for (line, line_number) in stream.split_inclusive('\n').zip(1..) {
        if is_document_marker(line) && !after_directive {
            let (text, tail) = rest.split_at(length);
            documents.push(Document { text, first_line });
            rest = tail;
            first_line = line_number;
            length = 0;
        }
        after_directive = line.starts_with('%');
        length += line.len();
    }
    documents.push(Document {
        text: rest,
        first_line,
    });
    documents
}

fn is_document_marker(line: &str) -> bool {
    line.strip_prefix("---")
        .is_some_and(|tail| tail.chars().next().is_none_or(char::is_whitespace))
}

/// Returns the first document of a stream, which is the only one that Go's `yaml.Unmarshal` reads.
pub fn first_document(stream: &str) -> Document<'_> {
    let has_content = |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    match *split(stream).as_slice() {
        // Comments before the first `---` do not count as a document.
        [preamble, document, ..] if !preamble.text.lines().any(has_content) => document,
        [document, ..] => document,
        [] => Document {
            text: stream,
            first_line: 1,
        },
    }
}

impl Document<'_> {
    /// Parses the document as `kubectl` does. An empty document is null.
    pub fn parse(&self, duplicates: DuplicateKeys) -> Result<Value, SyntaxError> {
        self.parse_with(duplicates, Booleans::Yaml11)
    }

    /// Parses the document as kustomize does: duplicate keys are errors, and `yes`, `no`, `on` and
    /// `off` are strings.
    pub fn parse_for_kustomize(&self) -> Result<Value, SyntaxError> {
        self.parse_with(DuplicateKeys::Reject, Booleans::Strict)
    }

    /// Parses the output of a template as `yaml.v3` does: `yes`, `no`, `on` and `off` are strings.
    pub fn parse_rendered(&self) -> Result<Value, SyntaxError> {
        self.parse_with(DuplicateKeys::LastWins, Booleans::Strict)
    }

    fn parse_with(
        &self,
        duplicates: DuplicateKeys,
        booleans: Booleans,
    ) -> Result<Value, SyntaxError> {
        match block::parse(self.text).or_else(|| simple::parse(self.text)) {
            Some(value) => Ok(value),
            None => self.parse_with_serde(duplicates, booleans),
        }
    }

    fn parse_with_serde(
        &self,
        duplicates: DuplicateKeys,
        booleans: Booleans,
    ) -> Result<Value, SyntaxError> {
        // Aliases keep their default limits, so the size of the text bounds the work.
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                flow_nesting_limit: MAX_DEPTH,
                max_events: usize::MAX,
                max_nodes: usize::MAX,
                max_total_scalar_bytes: self.text.len().max(64 << 20),
                enforce_alias_anchor_ratio: false,
            },
            duplicate_keys: match duplicates {
                DuplicateKeys::LastWins => DuplicateKeyPolicy::LastWins,
                DuplicateKeys::Reject => DuplicateKeyPolicy::Error,
            },
            legacy_octal_numbers: true,
            strict_booleans: booleans == Booleans::Strict,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
            emit_comments: false,
            with_snippet: false,
        };
        let text = scalars::quote_strings(self.text);
        let mut value = serde_saphyr::from_str_with_options(&text, options)
            .map_err(|error| self.syntax_error(&error))?;
        normalize_numbers(&mut value);
        Ok(value)
    }

    fn syntax_error(&self, error: &serde_saphyr::Error) -> SyntaxError {
        let line_index = error
            .location()
            .map_or(0, |location| location.line().saturating_sub(1) as usize);

        // Remove the parser's own line number, which counts from the start of this document and not
        // of the file.
        let rendered = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let mut message = match rendered.rsplit_once(" at line ") {
            Some((cause, _)) => cause.to_owned(),
            None => rendered,
        };

        let line = self.text.lines().nth(line_index).unwrap_or_default();
        if line.contains(": {{") || line.contains("- {{") {
            message += "; a value that starts with `{{` needs quotes";
        }
        SyntaxError {
            line: self.first_line + line_index,
            message,
        }
    }
}

/// Parses a text that is one document.
pub fn parse(text: &str) -> Result<Value, SyntaxError> {
    Document {
        text,
        first_line: 1,
    }
    .parse(DuplicateKeys::LastWins)
}

/// Turns whole floats into integers, because `kubectl` sends `1.0` and `1e3` to the API server as
/// integers.
fn normalize_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            *value = number.as_f64().map_or(Value::Null, json::number);
        }
        Value::Array(items) => {
            for item in items {
                normalize_numbers(item);
            }
        }
        Value::Object(map) => {
            for field in map.values_mut() {
                normalize_numbers(field);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::FieldPath;

    #[test]
    fn scalars_read_as_for_kubectl() {
        let value =
            parse("{mode: 0644, flag: yes, whole: 1.0, tag: '1.0', day: 2030-01-31, a: 1, a: 2}")
                .unwrap();
        assert_eq!(
            value,
            json!({
                "mode": 420, "flag": true, "whole": 1, "tag": "1.0", "day": "2030-01-31", "a": 2,
            })
        );
    }

    #[test]
    fn text_that_resembles_a_number_or_keyword_stays_as_written() {
        for text in [
            "83e4512", "-1E999", "1_0e999", "inf", "Infinity", "NaN", "-.Inf", "tRue", "nO", "NuLL",
        ] {
            let value = parse(&format!(
                "é: [{text}, &a {text}, *a]\n{text}: {text} # note\nb: Yes"
            ))
            .unwrap();
            assert_eq!(
                value,
                json!({"é": [text, text, text], text: text, "b": true})
            );
        }
    }

    #[test]
    fn rendered_text_uses_the_first_document_and_strict_booleans() {
        for stream in [
            "a: [on, no, true]",
            "# note\n---\na: [on, no, true]\n---\n",
            "a: [on, no, true]\n---\nb: [",
        ] {
            assert_eq!(
                first_document(stream).parse_rendered().unwrap(),
                json!({"a": ["on", "no", true]}),
                "{stream}"
            );
        }
    }

    #[test]
    fn line_numbers_count_from_the_start_of_the_stream() {
        let stream = r"# comment
---
---
a:
  - x
  - b: 1
    c: |
      ---
--- # last
d: [
"
        .replace('\n', "\r\n");
        let documents = split(&stream);
        let parsed: Vec<_> = documents
            .iter()
            .map(|document| document.parse(DuplicateKeys::LastWins).ok())
            .collect();
        assert_eq!(
            parsed,
            [
                Some(json!(null)),
                Some(json!(null)),
                Some(json!({"a": ["x", {"b": 1, "c": "---\n"}]})),
                None
            ]
        );
        let line_of = |key| {
            let path = FieldPath::from_keys(&["a"]).index(1).key(key);
            documents[2].first_line + Outline::parse(documents[2].text).locate(path.steps()).line
                - 1
        };
        assert_eq!((line_of("c"), line_of("missing")), (7, 6));
        assert_eq!(
            documents[3]
                .parse(DuplicateKeys::LastWins)
                .unwrap_err()
                .line,
            10
        );
    }

    #[test]
    fn an_alias_bomb_is_rejected() {
        let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
        assert!(parse(&format!("a0: &a0 x\n{}", levels.collect::<String>())).is_err());
    }
}
