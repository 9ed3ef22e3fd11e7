use lintel_object::yaml::parse;
use proptest::prelude::*;
use serde_json::json;

use super::Compliance::{MustHave, MustNotHave, MustOnlyHave};
use super::*;
use crate::Disclosure;
use crate::testing::{KEYS, json_map, seeded};

fn template(compliance: Compliance, definition: Value) -> Template {
    Template {
        definition,
        compliance,
        metadata_compliance: compliance,
    }
}

/// Returns a message for each difference between a template and an object, both given as YAML.
fn messages(compliance: Compliance, definition: &str, object: &str) -> Vec<String> {
    let template = template(compliance, parse(definition).unwrap());
    let differences = template.differences(&parse(object).unwrap()).unwrap();
    differences
        .iter()
        .map(|difference| difference.describe(Disclosure::All))
        .collect()
}

fn repair_all(template: &Template, object: &mut Value) {
    for difference in template.differences(object).unwrap() {
        repair(object, &difference);
    }
}

#[test]
fn musthave_requires_a_subset() {
    let object = r"
spec:
  size: 1024Mi
  rules:
  - name: a
    port: 1
  - b
  extra: 1
";
    let satisfied = r"
spec:
  size: 1Gi
  paused: false
  rules: [b]
status:
  a: 1
";
    let violated = r"
metadata:
  labels:
    t: x
spec:
  rules:
  - c
  - name: a
    port: 2
";
    assert!(messages(MustHave, satisfied, object).is_empty());
    assert_eq!(
        messages(MustHave, violated, object),
        [
            r#"metadata.labels.t: wanted "x", found nothing"#,
            r#"spec.rules[2]: wanted "c", found nothing"#,
            "spec.rules[a].port: wanted 2, found 1",
        ]
    );
}

#[test]
fn mustonlyhave_forbids_extra_fields() {
    let object = r"
metadata:
  labels:
    a: b
data:
  a: x
  b: z
extra: 1
status:
  a: 1
";
    assert_eq!(
        messages(MustOnlyHave, "data: {a: x}", object),
        [
            r#"data.b: wanted nothing, found "z""#,
            "extra: wanted nothing, found 1"
        ]
    );
    assert!(messages(MustOnlyHave, "spec: {l: [b, a]}", "spec: {l: [a, b]}").is_empty());
}

#[test]
fn mustnothave_ignores_the_body_of_a_named_template() {
    let named = r"
metadata:
  name: a
data:
  k: v
";
    let unnamed = r"
data:
  k: v
";
    let count = |definition, object| messages(MustNotHave, definition, object).len();
    assert_eq!(count(named, "data: {k: other}"), 1);
    assert_eq!(count(unnamed, "data: {k: other}"), 0);
    assert_eq!(count(unnamed, "data: {k: v, more: v}"), 1);
}

#[test]
fn a_repair_keeps_the_order_of_live_lists() {
    let template = template(MustHave, json!({"args": ["d", "c"]}));
    let mut object = json!({"args": ["a", "c", "b"]});
    assert_eq!(
        template.compare(&object).unwrap().candidate,
        json!({"args": ["d", "c", "a", "b"]})
    );

    repair_all(&template, &mut object);
    assert_eq!(object, json!({"args": ["a", "c", "b", "d"]}));
}

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn a_repaired_object_complies(desired in json_map(KEYS, 2), actual in json_map(KEYS, 2)) {
        let template = template(MustHave, json!({"spec": desired}));
        let mut object = json!({"spec": actual});
        repair_all(&template, &mut object);
        prop_assert_eq!(template.differences(&object), Ok(Vec::new()));
    }
}

#[test]
fn a_diff_keeps_the_longest_common_block() {
    let object =
        |items: &str| json!({"metadata": {"name": "a"}, "z": items.chars().collect::<Vec<_>>()});
    let diff = unified_diff(&object("abcdefghijkl"), &object("abcdefghiJkl"));
    let hunk = "@@ -8,9 +8,9 @@\n - e\n - f\n - g\n - h\n - i\n-- j\n+- J\n - k\n - l\n \n";
    assert_eq!(diff, format!("--- a : existing\n+++ a : updated\n{hunk}"));
    // A minimal diff would keep `a`, `b` and `c`.
    assert!(
        unified_diff(&object("apbqcde"), &object("dearbsc")).contains("-- c\n - d\n - e\n+- a\n")
    );
}

/// Replays cases recorded from the upstream controller, from the file that `OCM_COMPARE_CASES`
/// names.
#[test]
#[ignore = "needs a file of upstream cases; see CONTRIBUTING.md"]
fn recorded_upstream_cases() {
    let file = std::fs::read(std::env::var("OCM_COMPARE_CASES").unwrap()).unwrap();
    let cases = json::parse(&file).unwrap();
    let mut checked = 0;
    let mut mismatches = Vec::new();
    for case in cases.list(&["cases"]) {
        // Messages are built in `lintel-engine`, whose tests replay these cases.
        if case["op"] == "message" {
            continue;
        }
        let outcome = run_recorded_case(case);
        checked += 1;
        for (key, expected) in case.entries(&["expect"]) {
            let actual = &outcome[key];
            if actual != expected {
                mismatches.push(format!(
                    "{} {key}: expected {expected}, got {actual}",
                    case["id"]
                ));
            }
        }
    }
    println!("{checked} cases");
    assert!(checked > 0);
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

/// Runs the operation that a case names, and returns the results under the keys of its `expect`.
fn run_recorded_case(case: &Value) -> Value {
    let compliance = Compliance::deserialize(&case["complianceType"]).unwrap_or(MustHave);
    let metadata_compliance =
        Compliance::deserialize(&case["metadataComplianceType"]).unwrap_or(compliance);
    let desired = Template {
        definition: case["desired"].clone(),
        compliance,
        metadata_compliance,
    };
    let merged = &case["merged"];
    let existing = &case["existing"];
    let mut equivalence = if case["lenient"] == true {
        Equivalence::lenient()
    } else {
        Equivalence::strict()
    };

    match case.text(&["op"]) {
        "mergeMap" | "mergeList" => {
            let desired = Template {
                definition: json!({"k": desired.definition}),
                ..desired
            };
            let object = json!({"k": existing});
            let field = desired.compare_field("k", &object, compliance, &mut equivalence);
            json!({"merged": field.unwrap().merged})
        }
        "equalMaps" | "equalValues" => json!({"equal": equivalence.values_match(merged, existing)}),
        "equalLists" => {
            json!({"equal": equivalence.lists_match(merged.list(&[]), existing.list(&[]))})
        }
        "key" => {
            let key = case.text(&["key"]);
            let field = desired.compare_field(key, existing, compliance, &mut equivalence);
            json!({"differs": !field.unwrap().is_same})
        }
        "metadata" => {
            let desired = template(compliance, json!({"metadata": case["metadata"]}));
            json!({"kept": desired.comparable_metadata(&NULL).desired})
        }
        "object" => compare_whole_object(&desired, existing),
        "diff" => json!({"diff": unified_diff(existing, &case["updated"])}),
        other => panic!("unknown op {other}"),
    }
}

fn compare_whole_object(template: &Template, existing: &Value) -> Value {
    let comparison = match template.compare(existing) {
        Ok(comparison) => comparison,
        Err(error) => return json!({"error": error}),
    };
    let needs_update =
        (comparison.differs || comparison.has_absent_key) && comparison.candidate != *existing;
    json!({
        "offlineCompliant": !comparison.status_differs && !needs_update,
        "unnamedMatch": template.matches(existing),
        "candidate": comparison.candidate,
        "differs": comparison.differs,
        "statusDiffers": comparison.status_differs,
        "absentKey": comparison.has_absent_key,
    })
}
