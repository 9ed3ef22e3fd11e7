//! Compares condition messages with those recorded from the upstream controller.

use lintel_object::{Fields, ObjectId, json};
use serde_json::{Value, json};

use crate::ocm::message::summarize;
use crate::ocm::outcome::{Observation, Outcome};

fn parse_observation(result: &Value) -> Observation {
    let reason = result.text(&["reason"]);
    let known = [
        Observation::AsSpecified,
        Observation::Created,
        Observation::Updated,
        Observation::Deleted,
        Observation::Missing,
        Observation::Mismatch,
        Observation::Absent,
        Observation::Present,
    ];
    known
        .into_iter()
        .find(|observation| observation.object_reason() == reason)
        .unwrap_or_else(|| Observation::Other {
            reason: reason.to_owned().leak(),
            message: result.text(&["message"]).into(),
        })
}

fn parse_outcome(result: &Value) -> Outcome {
    let target = ObjectId::new("", "", result.text(&["namespace"]), "");
    let names = result.list(&["names"]).iter();
    Outcome {
        matching_names: names.map(|name| name.text(&[]).into()).collect(),
        ..Outcome::new(&target, parse_observation(result))
    }
}

/// `OCM_COMPARE_CASES` names the file of recorded cases.
#[test]
#[ignore = "needs a file of upstream cases; see CONTRIBUTING.md"]
fn recorded_upstream_messages() {
    let file = std::fs::read(std::env::var("OCM_COMPARE_CASES").unwrap()).unwrap();
    let recorded = json::parse(&file).unwrap();
    let cases: Vec<_> = recorded
        .list(&["cases"])
        .iter()
        .filter(|case| case["op"] == "message")
        .collect();
    assert!(!cases.is_empty());

    for case in cases {
        let outcomes: Vec<_> = case.list(&["results"]).iter().map(parse_outcome).collect();
        let results = outcomes.iter().map(|outcome| (outcome, &outcome.steps[0]));
        let condition = summarize(case.text(&["resource"]), results);
        let actual = json!({
            "compliant": condition.is_compliant,
            "reason": condition.reason,
            "message": condition.message,
        });
        for (key, expected) in case.entries(&["expect"]) {
            assert_eq!(actual[key], *expected, "{} {key}", case["id"]);
        }
    }
}
