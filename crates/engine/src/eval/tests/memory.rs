//! What a rule holds counts against its limit, and what it leaves behind against its request's.

use lintel_expr::Budget;
use lintel_expr::memory::{MemoryBudget, Tenant};

use super::*;

const TEXT_BYTES: usize = 100_000;

/// The findings for a Pod with a long annotation. A rule may hold 1.5 MiB, and the request 5.25
/// MiB.
fn told_within_budget(set: &PolicySet, phase: Phase) -> Vec<String> {
    let text = "x".repeat(TEXT_BYTES);
    let written = create(pod(&format!(
        "{{metadata: {{annotations: {{a: {text}}}}}}}"
    )));
    let mut cx = EvalContext::at(Timestamp::UNIX_EPOCH);
    cx.budget = Budget::Full;
    cx.memory
        .charge_to(MemoryBudget::for_process_limit(16 << 20).account(Tenant::Cluster));
    loop {
        match (Engine {
            set,
            cx: &cx,
            mode: Mode::Plan,
        })
        .run(phase, &Request::new(&written).unwrap(), |_| true)
        {
            Ok(outcome) => return told(&outcome),
            Err(need) => {
                cx.memory.retain_only(0);
                for lookup in need.lookups {
                    cx.lookups
                        .insert(lookup, Ok(json!({"data": {"a": text}}).into()));
                }
            }
        }
    }
}

fn times(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

/// A rule that reads 50 context entries of this source, and then denies.
fn reading_entries(source: &str) -> PolicySet {
    let entries = times(50, |number| format!("{{name: v{number}, {source}}}"));
    let conditions = times(50, |number| {
        format!("{{key: '{{{{ length(v{number}) }}}}', operator: NotEquals, value: 0}}")
    });
    pod_rule(&format!(
        "context: [{entries}], validate: {{message: read, deny: {{conditions: [{conditions}]}}}}"
    ))
}

const TEXT: &str = "request.object.metadata.annotations.a";

#[test]
fn going_over_the_memory_of_a_rule_is_an_error_of_that_rule() {
    let variables = times(50, |number| {
        format!("{{name: v{number}, expression: \"object.metadata.annotations.a + 'x'\"}}")
    });
    let sizes = times(50, |number| {
        format!("{{expression: 'size(variables.v{number}) > 0'}}")
    });
    let copies = times(50, |_| format!("'{{{{ {TEXT} }}}}'"));
    let calls = format!("{{name: c, apiCall: {{urlPath: '/{{{{ element }}}}/{{{{ {TEXT} }}}}'}}}}");
    let each = format!(
        "list: '`[{}]`', context: [{calls}]",
        times(50, |number| number.to_string())
    );
    let sets = [
        reading_entries(&format!("variable: {{jmesPath: {TEXT}}}")),
        pod_rule(&format!(
            "validate: {{cel: {{variables: [{variables}], expressions: [{sizes}]}}}}"
        )),
        pod_rule(&format!(
            "validate: {{deny: {{conditions: [{{key: [{copies}], operator: Equals, value: 1}}]}}}}"
        )),
        pod_rule(&format!(
            "validate: {{foreach: [{{{each}, deny: {{conditions: [{{key: '{{{{ c }}}}', operator: Equals, value: 1}}]}}}}]}}"
        )),
    ];
    for set in sets {
        let told = told_within_budget(&set, Phase::Validate);
        assert!(
            told[0].starts_with("error: the rule went over its 1 MiB of memory"),
            "{:.200}",
            told[0]
        );
    }
}

#[test]
fn what_is_shared_or_gone_again_does_not_count() {
    let told = told_within_budget(
        &reading_entries("configMap: {namespace: a, name: b}"),
        Phase::Validate,
    );
    assert_eq!(told, ["fail: read"]);

    let copy = format!("context: [{{name: v, variable: {{jmesPath: {TEXT}}}}}]");
    let deny = "deny: {conditions: [{key: '{{ to_upper(v) }}', operator: Equals, value: y}]}";
    let list = times(50, |number| number.to_string());
    let set = pod_rule(&format!(
        "validate: {{foreach: [{{list: '`[{list}]`', {copy}, {deny}}}]}}"
    ));
    assert_eq!(
        told_within_budget(&set, Phase::Validate),
        ["pass: rule passed"]
    );
}

#[test]
fn messages_are_cut_and_a_failure_stays_one_when_there_is_no_room_for_its_message() {
    let rules = times(400, |number| {
        format!(
            "{{name: r{number}, {PODS}, validate: {{message: '{{{{ {TEXT} }}}}', deny: {{}}}}}}"
        )
    });
    let told = told_within_budget(&policy_set(&rules), Phase::Validate);
    assert!(
        told.iter()
            .all(|it| it.starts_with("fail: xxx") && it.ends_with('…'))
    );
    assert_eq!([told[0].len() >> 10, told[399].len() >> 10], [16, 0]);
}

#[test]
fn what_rules_generate_counts_against_their_request() {
    let generate = format!(
        "generate: {{apiVersion: v1, kind: ConfigMap, namespace: a, name: b, data: {{a: '{{{{ {TEXT} }}}}'}}}}"
    );
    let rules = times(60, |number| {
        format!("{{name: r{number}, {PODS}, {generate}}}")
    });
    let told = told_within_budget(&policy_set(&rules), Phase::Background);
    assert_eq!(told[0], "pass: ");
    assert!(
        told[59].starts_with("error: cannot keep what the rule has made"),
        "{}",
        told[59]
    );
}
