//! YAML in and out, read as `kubectl` reads it. JSON is a subset.

mod locate;
mod scalars;
mod simple;
mod write;

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

pub use self::locate::Outline;
pub use self::scalars::plain as plain_scalars;
pub use self::write::{write, write_unfolded};
use crate::{MAX_DEPTH, json};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

/// What a key that appears twice in one map means.
#[derive(Clone, Copy)]
pub enum Repeats {
    /// As for `kubectl`.
    LastWins,
    /// For policies, where the lost entry may be a check.
    Refused,
}

/// One document of a stream, not yet parsed.
#[derive(Clone, Copy, Debug)]
pub struct Document<'a> {
    pub text: &'a str,
    /// Where `text` starts in the stream, counting from 1.
    pub first_line: usize,
}

/// Cuts a stream at its `---` lines, which end a document wherever they stand.
pub fn split(stream: &str) -> Vec<Document<'_>> {
    let mut documents = Vec::new();
    let mut rest = stream;
    let mut first_line = 1;
    let mut length = 0;
    let mut after_directive = false;
    for (line, number) in stream.split_inclusive('\n').zip(1..) {
        let is_marker = line
            .strip_prefix("---")
            .is_some_and(|tail| tail.chars().next().is_none_or(char::is_whitespace));
        if is_marker && !after_directive {
            let (text, tail) = rest.split_at(length);
            documents.push(Document { text, first_line });
            (rest, first_line, length) = (tail, number, 0);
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

/// The one document that Go's `yaml.Unmarshal` reads of a stream.
pub fn first(stream: &str) -> Document<'_> {
    let has_content = |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    match *split(stream).as_slice() {
        // Comments before the first `---` are no document.
        [preamble, document, ..] if !preamble.text.lines().any(has_content) => document,
        [document, ..] => document,
        [] => Document {
            text: stream,
            first_line: 1,
        },
    }
}

impl Document<'_> {
    /// An empty document is null.
    pub fn parse(&self, repeats: Repeats) -> Result<Value, SyntaxError> {
        self.parse_with(repeats, false)
    }

    /// As kustomize reads objects: `yes`, `no`, `on` and `off` are words.
    pub fn parse_strictly(&self) -> Result<Value, SyntaxError> {
        self.parse_with(Repeats::Refused, true)
    }

    /// As `yaml.v3` reads what a template has rendered: `yes`, `no`, `on` and `off` are words.
    pub fn parse_rendered(&self) -> Result<Value, SyntaxError> {
        self.parse_with(Repeats::LastWins, true)
    }

    fn parse_with(&self, repeats: Repeats, strict_booleans: bool) -> Result<Value, SyntaxError> {
        simple::parse(self.text).map_or_else(|| self.parse_in_full(repeats, strict_booleans), Ok)
    }

    fn parse_in_full(&self, repeats: Repeats, strict_booleans: bool) -> Result<Value, SyntaxError> {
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
            duplicate_keys: match repeats {
                Repeats::LastWins => DuplicateKeyPolicy::LastWins,
                Repeats::Refused => DuplicateKeyPolicy::Error,
            },
            legacy_octal_numbers: true,
            strict_booleans: strict_booleans,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
            emit_comments: false,
            with_snippet: false,
        };
        let text = scalars::quote_strings(self.text);
        let mut value = serde_saphyr::from_str_with_options(&text, options)
            .map_err(|error| self.explain(&error))?;
        settle_numbers(&mut value);
        Ok(value)
    }

    fn explain(&self, error: &serde_saphyr::Error) -> SyntaxError {
        let line = error
            .location()
            .map_or(0, |location| location.line().saturating_sub(1) as usize);
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        // The parser counts lines from the start of this document, not of the file.
        let mut message = message
            .rsplit_once(" at line ")
            .map_or(message.as_str(), |(cause, _)| cause)
            .to_owned();
        if self
            .text
            .lines()
            .nth(line)
            .is_some_and(|line| line.contains(": {{") || line.contains("- {{"))
        {
            message += "; a value that starts with `{{` needs quotes";
        }
        SyntaxError {
            line: self.first_line + line,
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
    .parse(Repeats::LastWins)
}

/// `1.0` and `1e3` reach the API server as integers.
fn settle_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            *value = number.as_f64().map_or(Value::Null, json::number)
        }
        Value::Array(items) => items.iter_mut().for_each(settle_numbers),
        Value::Object(map) => map.values_mut().for_each(settle_numbers),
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
            json!({"mode": 420, "flag": true, "whole": 1, "tag": "1.0", "day": "2030-01-31", "a": 2})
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
    fn rendered_text_is_read_up_to_its_first_marker_and_has_no_words_for_booleans() {
        for stream in [
            "a: [on, no, true]",
            "# note\n---\na: [on, no, true]\n---\n",
            "a: [on, no, true]\n---\nb: [",
        ] {
            assert_eq!(
                first(stream).parse_rendered().unwrap(),
                json!({"a": ["on", "no", true]}),
                "{stream}"
            );
        }
    }

    #[test]
    fn documents_know_their_lines() {
        let stream = "# comment\r\n---\r\n---\r\na:\r\n  - x\r\n  - b: 1\r\n    c: |\r\n      ---\r\n--- # last\r\nd: [\r\n";
        let documents = split(stream);
        let parsed: Vec<_> = documents
            .iter()
            .map(|document| document.parse(Repeats::LastWins).ok())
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
            let path = FieldPath::of(&["a"]).index(1).key(key);
            documents[2].first_line + Outline::of(documents[2].text).follow(path.steps()).line - 1
        };
        assert_eq!((line_of("c"), line_of("missing")), (7, 6));
        assert_eq!(documents[3].parse(Repeats::LastWins).unwrap_err().line, 10);
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
        assert!(parse(&format!("a0: &a0 x\n{}", levels.collect::<String>())).is_err());
    }
}
