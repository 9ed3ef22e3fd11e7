//! The memory limit of a rule, and the limit for all the findings of a request.

use lintel_expr::Budget;
use lintel_expr::memory::{MemoryBudget, Tenant};

use super::*;

const ANNOTATION_BYTES: usize = 100_000;
/// This many copies of the annotation are over the limit of a rule.
const COPIES: usize = 50;

/// The results for a Pod whose annotation `a` is long. A rule may hold 1.5 MiB, and the request
/// 5.25 MiB.
fn results_with_small_budget(set: &PolicySet, phase: Phase) -> Vec<String> {
    let text = "x".repeat(ANNOTATION_BYTES);
    let request = create(pod_with(&json!({"metadata": {"annotations": {"a": text}}})));
    let request = Request::new(&request).unwrap();

    let mut cx = EvalContext::at(Timestamp::UNIX_EPOCH);
    cx.budget = Budget::Full;
    cx.memory
        .charge_to(MemoryBudget::for_process_limit(16 << 20).account(Tenant::Cluster));
    loop {
        let engine = Engine {
            set,
            cx: &cx,
            mode: Mode::Plan,
        };
        let need = match engine.run(phase, &request, |_| true) {
            Ok(evaluation) => return results(&evaluation),
            Err(need) => need,
        };
        cx.memory.retain_only(0);
        for lookup in need.lookups {
            cx.lookups
                .insert(lookup, Ok(json!({"data": {"a": text}}).into()));
        }
    }
}

/// Returns `count` copies of a YAML node, with `INDEX` replaced by the number of each copy.
fn numbered(count: usize, node: &str) -> Vec<Value> {
    (0..count)
        .map(|index| yaml(&node.replace("INDEX", &index.to_string())))
        .collect()
}

/// A rule that reads many numbered copies of a context entry, and then denies.
fn rule_reading_entries(entry: &str) -> Value {
    let condition = "
        key: '{{ length(vINDEX) }}'
        operator: NotEquals
        value: 0
        ";
    json!({
        "context": numbered(COPIES, entry),
        "validate": {
            "message": "read",
            "deny": {"conditions": numbered(COPIES, condition)},
        },
    })
}

/// Parses a rule, with `NUMBERS` replaced by a JSON list of numbers.
fn rule_with_numbers(rule: &str) -> Value {
    let numbers: Value = (0..COPIES).collect();
    yaml(&rule.replace("NUMBERS", &numbers.to_string()))
}

#[track_caller]
fn assert_out_of_memory(rule: &Value) {
    let result = &results_with_small_budget(&compile_rule(rule), Phase::Validate)[0];
    assert!(
        result.starts_with("error: the rule went over its 1 MiB of memory"),
        "{result:.200}"
    );
}

#[test]
fn context_entries_count_against_their_rule() {
    assert_out_of_memory(&rule_reading_entries(
        "
        name: vINDEX
        variable:
          jmesPath: request.object.metadata.annotations.a
        ",
    ));
}

#[test]
fn cel_variables_count_against_their_rule() {
    let variable = "
        name: vINDEX
        expression: object.metadata.annotations.a + 'x'
        ";
    let cel = json!({
        "variables": numbered(COPIES, variable),
        "expressions": numbered(COPIES, "expression: size(variables.vINDEX) > 0"),
    });
    assert_out_of_memory(&json!({"validate": {"cel": cel}}));
}

#[test]
fn the_operands_of_a_condition_count_against_their_rule() {
    let copies = vec!["{{ request.object.metadata.annotations.a }}"; COPIES];
    let condition = json!({"key": copies, "operator": "Equals", "value": 1});
    assert_out_of_memory(&json!({"validate": {"deny": {"conditions": [condition]}}}));
}

#[test]
fn pending_lookups_count_against_their_rule() {
    assert_out_of_memory(&rule_with_numbers(
        "
        validate:
          foreach:
            - list: '`NUMBERS`'
              context:
                - name: c
                  apiCall:
                    urlPath: /{{ element }}/{{ request.object.metadata.annotations.a }}
              deny:
                conditions:
                  - key: '{{ c }}'
                    operator: Equals
                    value: 1
        ",
    ));
}

#[test]
fn a_config_map_that_entries_share_counts_once() {
    let set = compile_rule(&rule_reading_entries(
        "
        name: vINDEX
        configMap:
          namespace: a
          name: b
        ",
    ));
    assert_eq!(
        results_with_small_budget(&set, Phase::Validate),
        ["fail: read"]
    );
}

#[test]
fn the_entries_of_an_element_are_released_before_the_next() {
    let set = compile_rule(&rule_with_numbers(
        "
        validate:
          foreach:
            - list: '`NUMBERS`'
              context:
                - name: v
                  variable:
                    jmesPath: request.object.metadata.annotations.a
              deny:
                conditions:
                  - key: '{{ to_upper(v) }}'
                    operator: Equals
                    value: y
        ",
    ));
    assert_eq!(
        results_with_small_budget(&set, Phase::Validate),
        ["pass: rule passed"]
    );
}

#[test]
fn a_failure_stays_a_failure_with_a_shorter_message_when_the_request_is_out_of_memory() {
    let rule = "
        name: rINDEX
        validate:
          message: '{{ request.object.metadata.annotations.a }}'
          deny: {}
        ";
    let set = compile(&[policy_with_rules(numbered(400, rule))]);

    let results = results_with_small_budget(&set, Phase::Validate);

    for result in &results {
        assert!(
            result.starts_with("fail: xxx") && result.ends_with('…'),
            "{result:.200}"
        );
    }
    assert_eq!(results[0].len() / 1024, 16);
    assert!(results[399].len() < 1024);
}

#[test]
fn generated_objects_count_against_their_request() {
    let rule = "
        name: rINDEX
        generate:
          apiVersion: v1
          kind: ConfigMap
          namespace: a
          name: b
          data:
            a: '{{ request.object.metadata.annotations.a }}'
        ";
    let set = compile(&[policy_with_rules(numbered(60, rule))]);

    let results = results_with_small_budget(&set, Phase::Background);

    assert_eq!(results[0], "pass: ");
    let last = &results[59];
    assert!(
        last.starts_with("error: cannot keep what the rule has made"),
        "{last}"
    );
}
