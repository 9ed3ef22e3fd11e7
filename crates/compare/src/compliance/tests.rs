use lintel_object::yaml::parse;
use serde_json::json;

use super::Compliance::{MustHave, MustNotHave, MustOnlyHave};
use super::*;
use crate::{Disclosure, samples};

fn template(compliance: Compliance, definition: Value) -> Template {
    Template {
        definition,
        compliance,
        metadata_compliance: compliance,
    }
}

fn described(compliance: Compliance, definition: &str, found: &str) -> Vec<String> {
    let differences = template(compliance, parse(definition).unwrap())
        .differences(&parse(found).unwrap())
        .unwrap();
    differences
        .iter()
        .map(|difference| difference.describe(Disclosure::All))
        .collect()
}

#[test]
fn musthave_asks_for_a_subset() {
    let found = "{spec: {size: 1024Mi, rules: [{name: a, port: 1}, b], extra: 1}}";
    assert!(
        described(
            MustHave,
            "{spec: {size: 1Gi, paused: false, rules: [b]}, status: {a: 1}}",
            found
        )
        .is_empty()
    );
    assert_eq!(
        described(
            MustHave,
            "{metadata: {labels: {t: x}}, spec: {rules: [c, {name: a, port: 2}]}}",
            found
        ),
        [
            r#"metadata.labels.t: wanted "x", found nothing"#,
            r#"spec.rules[2]: wanted "c", found nothing"#,
            "spec.rules[a].port: wanted 2, found 1",
        ]
    );
}

#[test]
fn mustonlyhave_asks_for_nothing_more() {
    let found = "{metadata: {labels: {a: b}}, data: {a: x, b: z}, extra: 1, status: {a: 1}}";
    assert_eq!(
        described(MustOnlyHave, "{data: {a: x}}", found),
        [
            r#"data.b: wanted nothing, found "z""#,
            "extra: wanted nothing, found 1"
        ]
    );
    assert!(described(MustOnlyHave, "{spec: {l: [b, a]}}", "{spec: {l: [a, b]}}").is_empty());
}

#[test]
fn mustnothave_ignores_the_body_of_a_named_template() {
    assert_eq!(
        described(
            MustNotHave,
            "{metadata: {name: a}, data: {k: v}}",
            "{data: {k: other}}"
        )
        .len(),
        1
    );
    assert_eq!(
        described(MustNotHave, "{data: {k: v}}", "{data: {k: other}}").len(),
        0
    );
    assert_eq!(
        described(MustNotHave, "{data: {k: v}}", "{data: {k: v, more: v}}").len(),
        1
    );
}

#[test]
fn a_repair_keeps_the_order_of_live_lists() {
    let wanted = template(MustHave, json!({"args": ["d", "c"]}));
    let mut object = json!({"args": ["a", "c", "b"]});
    assert_eq!(
        wanted.compare(&object).unwrap().candidate,
        json!({"args": ["d", "c", "a", "b"]})
    );
    for difference in wanted.differences(&object).unwrap().iter() {
        repair(&mut object, difference);
    }
    assert_eq!(object, json!({"args": ["a", "c", "b", "d"]}));
}

#[test]
fn a_repaired_object_complies() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..5_000 {
        let wanted = template(MustHave, json!({"spec": samples::map(&mut random, 2)}));
        let mut object = json!({"spec": samples::map(&mut random, 2)});
        for difference in wanted.differences(&object).unwrap().iter() {
            repair(&mut object, difference);
        }
        assert_eq!(
            wanted.differences(&object),
            Ok(Vec::new()),
            "{} on {object}",
            wanted.definition
        );
    }
}

#[test]
fn a_diff_keeps_the_longest_common_block() {
    let object =
        |items: &str| json!({"metadata": {"name": "a"}, "z": Vec::from_iter(items.chars())});
    let diff = unified_diff(&object("abcdefghijkl"), &object("abcdefghiJkl"));
    let hunk = "@@ -8,9 +8,9 @@\n - e\n - f\n - g\n - h\n - i\n-- j\n+- J\n - k\n - l\n \n";
    assert_eq!(diff, format!("--- a : existing\n+++ a : updated\n{hunk}"));
    // The fewest edits would keep `a`, `b` and `c`.
    assert!(
        unified_diff(&object("apbqcde"), &object("dearbsc")).contains("-- c\n - d\n - e\n+- a\n")
    );
}

/// Cases recorded from the upstream controller, in a file that `OCM_COMPARE_CASES` names.
#[test]
#[ignore = "needs a file of upstream cases; see CONTRIBUTING.md"]
fn recorded_upstream_cases() {
    let file = std::fs::read(std::env::var("OCM_COMPARE_CASES").unwrap()).unwrap();
    let cases = json::parse(&file).unwrap();
    let mut checked = 0;
    let mut wrong = Vec::new();
    for case in cases.list(&["cases"]) {
        // The engine words the messages, and its tests check these cases.
        if case["op"] == "message" {
            continue;
        }
        let outcome = run_recorded(case);
        checked += 1;
        for (key, wanted) in case
            .entries(&["expect"])
            .filter(|(key, wanted)| outcome[*key] != **wanted)
        {
            wrong.push(format!(
                "{} {key}: wanted {wanted}, got {}",
                case["id"], outcome[key]
            ));
        }
    }
    println!("{checked} cases");
    assert!(checked > 0 && wrong.is_empty(), "{}", wrong.join("\n"));
}

fn run_recorded(case: &Value) -> Value {
    let compliance = Compliance::deserialize(&case["complianceType"]).unwrap_or(MustHave);
    let metadata_compliance =
        Compliance::deserialize(&case["metadataComplianceType"]).unwrap_or(compliance);
    let wanted = Template {
        definition: case["desired"].clone(),
        compliance,
        metadata_compliance,
    };
    let merged = &case["merged"];
    let found = &case["existing"];
    let mut mode = if case["lenient"] == true {
        Equivalence::lenient()
    } else {
        Equivalence::strict()
    };
    match case.text(&["op"]) {
        "mergeMap" | "mergeList" => {
            let wanted = Template {
                definition: json!({"k": wanted.definition}),
                ..wanted
            };
            json!({"merged": wanted.compare_key("k", &json!({"k": found}), compliance, &mut mode).unwrap().0})
        }
        "equalMaps" | "equalValues" => json!({"equal": mode.top_level(merged, found)}),
        "equalLists" => json!({"equal": mode.lists(merged.list(&[]), found.list(&[]))}),
        "key" => {
            json!({"differs": !wanted.compare_key(case.text(&["key"]), found, compliance, &mut mode).unwrap().1})
        }
        "metadata" => {
            let wanted = template(compliance, json!({"metadata": case["metadata"]}));
            json!({"kept": wanted.comparable_metadata(&NULL).0})
        }
        "object" => match wanted.compare(found) {
            Err(error) => json!({"error": error}),
            Ok(Comparison {
                candidate,
                differs,
                status_differs,
                absent_key,
            }) => json!({
                "offlineCompliant": !status_differs && (!differs && !absent_key || candidate == *found),
                "unnamedMatch": wanted.matches(found),
                "candidate": candidate,
                "differs": differs,
                "statusDiffers": status_differs,
                "absentKey": absent_key,
            }),
        },
        "diff" => json!({"diff": unified_diff(found, &case["updated"])}),
        other => panic!("unknown op {other}"),
    }
}
