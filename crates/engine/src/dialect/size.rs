//! Estimates the memory of a compiled policy from its document, so that an oversized one can be
//! rejected before it is compiled.

use lintel_expr::memory::footprint;
use lintel_object::Fields;
use serde_json::Value;

/// Each punctuation mark in an expression or a pattern may start a node of its tree.
const BYTES_PER_PUNCTUATION_MARK: usize = 200;
/// Each variable holds its path in several forms, and so do its copies in autogen rules.
const COPIES_OF_A_PATH: usize = 12;

/// The estimate in bytes. It is several times too high for an ordinary policy, and about right for
/// the densest.
pub fn estimate(document: &Value) -> usize {
    let mut tally = Tally::default();
    tally.walk(document.at(&["spec"]), 0, Content::Expressions);
    // The managed fields are not kept, and the status is not the author's, so neither counts.
    let document_bytes =
        footprint(document.at(&["spec"])) + footprint(document.at(&["metadata", "annotations"]));
    footprint(document.labels())
        + document_bytes
        + tally.bytes
        + tally.references * tally.largest_string_bytes
}

#[derive(Default)]
struct Tally {
    bytes: usize,
    /// Each `$(path)` is replaced by another string of the rule.
    references: usize,
    largest_string_bytes: usize,
}

/// How the strings in a part of a policy are compiled.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    Expressions,
    /// A string without variables is kept as plain text.
    Data,
}

impl Tally {
    fn walk(&mut self, value: &Value, path_length: usize, content: Content) {
        match value {
            Value::String(text) => {
                let variables = text.matches("{{").count();
                let is_parsed = content == Content::Expressions || variables > 0;
                let marks = if is_parsed {
                    text.bytes().filter(u8::is_ascii_punctuation).count()
                } else {
                    0
                };
                let bytes = text.len()
                    + marks * BYTES_PER_PUNCTUATION_MARK
                    + variables * path_length * COPIES_OF_A_PATH;
                self.bytes += bytes;
                self.largest_string_bytes = self.largest_string_bytes.max(bytes);
                self.references += text.matches("$(").count() - text.matches("\\$(").count();
            }
            Value::Array(items) => {
                for item in items {
                    self.walk(item, path_length + 1, content);
                }
            }
            Value::Object(map) => {
                for (key, value) in map {
                    let content = match key.as_str() {
                        "data" | "patchStrategicMerge" => Content::Data,
                        _ => content,
                    };
                    // A key may hold variables too.
                    self.walk(&key.as_str().into(), path_length + key.len(), Content::Data);
                    self.walk(value, path_length + key.len(), content);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_estimate_covers_policies_that_compile_to_far_more_than_their_text() {
        let megabytes = |rule: Value| estimate(&json!({"spec": {"rules": [rule]}})) >> 20;
        let dashboard = r#"{"a":[1,2]},"#.repeat(50_000);
        assert_eq!(
            megabytes(json!({"generate": {"data": {"data": {"panels": dashboard}}}})),
            1
        );
        assert!(megabytes(json!({"validate": {"message": "{{a}}".repeat(100_000)}})) > 64);

        let long_path = json!({"k".repeat(50_000): "{{@}}".repeat(1_000)});
        assert!(megabytes(json!({"validate": {"pattern": long_path}})) > 64);
        let references = json!({"a": "x".repeat(50_000), "b": "$(/a) ".repeat(5_000)});
        assert!(megabytes(json!({"validate": {"pattern": references}})) > 64);
    }
}
