//! `--desired-status`: checks that the desired status is a subset of the actual one.

use lintel_object::{Fields, json};
use serde_json::Value;

use super::style::OcmColours;

/// Returns OCM's report of the comparison, with a line for each value that was compared.
pub fn compare(desired: &Value, actual: &Value, colours: OcmColours) -> String {
    let mut comparison = Comparison::default();
    let is_match = comparison.compare(desired, actual, "");
    let verb = if is_match {
        "matches"
    } else {
        "does not match"
    };
    let summary = colours.bold(&format!(" Expected status {verb} the actual status"));
    comparison.record(is_match, summary);

    let mut report = String::from("# Status compare:\n");
    for Line { is_match, text } in comparison.lines {
        report += &if is_match {
            colours.green(&text)
        } else {
            colours.red(&text)
        };
        report.push('\n');
    }
    report
}

#[derive(Default)]
struct Comparison {
    lines: Vec<Line>,
}

struct Line {
    is_match: bool,
    text: String,
}

impl Comparison {
    fn record(&mut self, is_match: bool, text: String) {
        self.lines.push(Line { is_match, text });
    }

    /// Returns whether `desired` is a subset of `actual`.
    fn compare(&mut self, desired: &Value, actual: &Value, path: &str) -> bool {
        match desired {
            Value::Object(_) => self.compare_maps(desired, actual, path),
            Value::Array(_) => self.compare_lists(desired, actual, path),
            _ => self.compare_scalars(desired, actual, path),
        }
    }

    fn compare_maps(&mut self, desired: &Value, actual: &Value, path: &str) -> bool {
        let mut is_match = true;
        for (key, desired) in desired.entries(&[]) {
            if let Some(actual) = actual.get(key) {
                is_match &= self.compare(desired, actual, &format!("{path}.{key}"));
            } else {
                is_match = false;
                let text = format!("Key '{key}' not found in result at path '{path}'");
                self.record(is_match, text);
            }
        }
        is_match
    }

    /// In a list of maps, each desired item must match some actual item. Other lists must be equal.
    fn compare_lists(&mut self, desired: &Value, actual: &Value, path: &str) -> bool {
        let items = desired.list(&[]);
        let mut is_match = true;
        if items.iter().all(Value::is_object) {
            for (index, item) in items.iter().enumerate() {
                let is_found = actual
                    .list(&[])
                    .iter()
                    .any(|candidate| Self::default().compare(item, candidate, ""));
                let verb = if is_found {
                    "matches"
                } else {
                    "does not match any elements"
                };
                self.record(is_found, format!("{path}[{index}] {verb}"));
                is_match &= is_found;
            }
        } else {
            is_match = desired == actual;
        }

        let verb = if is_match {
            "matches"
        } else {
            "does not match the elements"
        };
        self.record(is_match, format!("{path} {verb}"));
        is_match
    }

    /// Scalars are compared as Go prints them, so `1` matches `"1"`.
    fn compare_scalars(&mut self, desired: &Value, actual: &Value, path: &str) -> bool {
        let desired = json::format_like_go(desired);
        let actual = json::format_like_go(actual);
        let is_match = desired == actual;
        let verb = if is_match {
            "does match"
        } else {
            "does not match"
        };
        self.record(is_match, format!("{path}: '{desired}' {verb} '{actual}'"));
        is_match
    }
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    use lintel_object::yaml;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_desired_status_is_compared_as_a_subset() {
        let desired = json!({"a": 1, "b": [{"c": ["x"]}, {"c": ["y"]}], "d": {"e": 1}});
        let actual = json!({"a": "1", "b": [{"c": ["x", "y"]}, {"c": ["x"], "more": 1}], "d": {}});
        let expected = [
            "# Status compare:",
            ".a: '1' does match '1'",
            ".b[0] matches",
            ".b[1] does not match any elements",
            ".b does not match the elements",
            "Key 'e' not found in result at path '.d'",
            " Expected status does not match the actual status\n",
        ];
        let colours = OcmColours { is_enabled: false };
        assert_eq!(compare(&desired, &actual, colours), expected.join("\n"));
    }

    /// These cases have no command line, so they cannot run with OCM's other cases.
    #[test]
    #[ignore = "needs upstream's cases, in the folder that OCM_CORPUS names"]
    fn recorded_status_comparisons() {
        let folder = env::var("OCM_CORPUS").unwrap() + "/dryrun/status-compare";
        let cases: Vec<_> = fs::read_dir(folder).unwrap().collect();
        assert!(!cases.is_empty());
        for case in cases {
            let case = case.unwrap().path();
            let read = |name| fs::read_to_string(case.join(name)).unwrap();
            let desired = yaml::parse(&read("input.yaml")).unwrap();
            let actual = yaml::parse(&read("actual.yaml")).unwrap();
            let expected = read("output.txt");
            let colours = OcmColours {
                is_enabled: expected.contains('\x1b'),
            };
            assert_eq!(compare(&desired, &actual, colours), expected, "{case:?}");
        }
    }
}
