//! `--desired-status`: whether the status has all that a wanted one has.

use lintel_object::{Fields, json};
use serde_json::Value;

use super::style::Colours;

pub fn compare(wanted: &Value, actual: &Value, colours: Colours) -> String {
    let mut lines = Lines::new();
    let matches = walk(wanted, actual, "", &mut lines);
    let verb = if matches { "matches" } else { "does not match" };
    lines.push((
        matches,
        colours.bold(&format!(" Expected status {verb} the actual status")),
    ));
    lines
        .iter()
        .fold("# Status compare:\n".into(), |text, (is_good, line)| {
            text + &colours.verdict(*is_good, line) + "\n"
        })
}

/// Each with whether it tells of a match.
type Lines = Vec<(bool, String)>;

fn walk(wanted: &Value, actual: &Value, path: &str, lines: &mut Lines) -> bool {
    let mut matches = true;
    match wanted {
        Value::Object(map) => {
            for (key, wanted) in map {
                matches &= match actual.get(key) {
                    Some(actual) => walk(wanted, actual, &format!("{path}.{key}"), lines),
                    None => tell(
                        lines,
                        false,
                        format!("Key '{key}' not found in result at path '{path}'"),
                    ),
                };
            }
            matches
        }
        Value::Array(items) => {
            if items.iter().all(Value::is_object) {
                for (index, item) in items.iter().enumerate() {
                    let is_found = actual
                        .list(&[])
                        .iter()
                        .any(|actual| walk(item, actual, "", &mut Lines::new()));
                    let verb = if is_found {
                        "matches"
                    } else {
                        "does not match any elements"
                    };
                    matches &= tell(lines, is_found, format!("{path}[{index}] {verb}"));
                }
            } else {
                matches = wanted == actual;
            }
            tell(
                lines,
                matches,
                format!(
                    "{path} {}",
                    if matches {
                        "matches"
                    } else {
                        "does not match the elements"
                    }
                ),
            )
        }
        _ => {
            let wanted = json::format_like_go(wanted);
            let actual = json::format_like_go(actual);
            let verb = if wanted == actual {
                "does match"
            } else {
                "does not match"
            };
            tell(
                lines,
                wanted == actual,
                format!("{path}: '{wanted}' {verb} '{actual}'"),
            )
        }
    }
}

fn tell(lines: &mut Lines, matches: bool, line: String) -> bool {
    lines.push((matches, line));
    matches
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_wanted_status_is_a_subset() {
        let wanted = json!({"a": 1, "b": [{"c": ["x"]}, {"c": ["y"]}], "d": {"e": 1}});
        let lines = [
            "# Status compare:",
            ".a: '1' does match '1'",
            ".b[0] matches",
            ".b[1] does not match any elements",
            ".b does not match the elements",
            "Key 'e' not found in result at path '.d'",
            " Expected status does not match the actual status\n",
        ];
        let actual = json!({"a": "1", "b": [{"c": ["x", "y"]}, {"c": ["x"], "more": 1}], "d": {}});
        assert_eq!(compare(&wanted, &actual, Colours(false)), lines.join("\n"));
    }

    /// These have no command line, so they are not run with the other cases.
    #[test]
    #[ignore = "needs upstream's cases, in the folder that OCM_CORPUS names"]
    fn recorded_status_comparisons() {
        let cases =
            std::fs::read_dir(std::env::var("OCM_CORPUS").unwrap() + "/dryrun/status-compare")
                .unwrap();
        let check = |case: std::path::PathBuf| {
            let read = |name| std::fs::read_to_string(case.join(name)).unwrap();
            let [wanted, actual] = ["input.yaml", "actual.yaml"]
                .map(|it| lintel_object::yaml::parse(&read(it)).unwrap());
            let expected = read("output.txt");
            assert_eq!(
                compare(&wanted, &actual, Colours(expected.contains('\x1b'))),
                expected,
                "{case:?}"
            );
        };
        assert!(cases.map(|case| check(case.unwrap().path())).count() > 0);
    }
}
