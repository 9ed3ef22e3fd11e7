//! How much memory a policy takes once it is compiled, told before it is.

use lintel_expr::memory::footprint;
use lintel_object::Fields;
use serde_json::Value;

/// Each sign in an expression or a pattern may start a node of its tree.
const PER_SIGN: usize = 200;
/// Each variable holds its path in several forms, and so do its copies for Pod controllers.
const COPIES_OF_A_PATH: usize = 12;

/// In bytes. It is several times too high for an ordinary policy, and about right for the densest.
pub fn estimate(document: &Value) -> usize {
    let mut tally = Tally::default();
    tally.walk(document.at(&["spec"]), 0, false);
    // Its managed fields are dropped, and its status is lintel's own.
    let held =
        footprint(document.at(&["spec"])) + footprint(document.at(&["metadata", "annotations"]));
    footprint(document.labels()) + held + tally.bytes + tally.references * tally.heaviest_text
}

#[derive(Default)]
struct Tally {
    bytes: usize,
    /// Each `$(path)` is replaced by another string of the rule.
    references: usize,
    heaviest_text: usize,
}

impl Tally {
    /// In `data` and in patches, a string without variables stays the text that it is.
    fn walk(&mut self, value: &Value, path_length: usize, is_data: bool) {
        match value {
            Value::String(text) => {
                let variables = text.matches("{{").count();
                let is_parsed = !is_data || variables > 0;
                let signs = if is_parsed {
                    text.bytes().filter(u8::is_ascii_punctuation).count()
                } else {
                    0
                };
                let bytes =
                    text.len() + signs * PER_SIGN + variables * path_length * COPIES_OF_A_PATH;
                self.bytes += bytes;
                self.heaviest_text = self.heaviest_text.max(bytes);
                self.references += text.matches("$(").count() - text.matches("\\$(").count();
            }
            Value::Array(items) => {
                for item in items.iter() {
                    self.walk(item, path_length + 1, is_data);
                }
            }
            Value::Object(map) => {
                for (key, value) in map {
                    let is_data = is_data || matches!(key.as_str(), "data" | "patchStrategicMerge");
                    // A key may hold variables too.
                    self.walk(&key.as_str().into(), path_length + key.len(), true);
                    self.walk(value, path_length + key.len(), is_data);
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
    fn it_sees_what_grows_faster_than_the_text() {
        let megabytes = |rule: Value| estimate(&json!({"spec": {"rules": [rule]}})) >> 20;
        let dashboard = r#"{"a":[1,2]},"#.repeat(50_000);
        assert_eq!(
            megabytes(json!({"generate": {"data": {"data": {"panels": dashboard}}}})),
            1
        );
        assert!(megabytes(json!({"validate": {"message": "{{a}}".repeat(100_000)}})) > 64);
        assert!(
            megabytes(
                json!({"validate": {"pattern": {"k".repeat(50_000): "{{@}}".repeat(1_000)}}})
            ) > 64
        );
        assert!(
            megabytes(
                json!({"validate": {"pattern": {"a": "x".repeat(50_000), "b": "$(/a) ".repeat(5_000)}}})
            ) > 64
        );
    }
}
