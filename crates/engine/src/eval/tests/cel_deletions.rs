//! DeletingPolicies.

use super::*;
use crate::eval::Finding;

#[test]
fn an_object_is_deleted_only_if_all_conditions_hold() {
    let set = compile(&[cel_policy(
        "DeletingPolicy",
        "
        schedule: '@daily'
        conditions:
          - name: a
            expression: object.spec.done
        ",
    )]);
    let cx = EvalContext::at(Timestamp::UNIX_EPOCH);
    let engine = Engine {
        set: &set,
        cx: &cx,
        mode: Mode::Trigger,
    };
    let deletes = |plural, object: &Value| {
        let finding = engine
            .evaluate_deleting_policy(&set.policies()[0], plural, object)
            .unwrap();
        finding.as_ref().map(Finding::deletes)
    };

    let done = pod_with("spec: {done: true}");
    assert_eq!(deletes("pods", &done), Some(true));
    assert_eq!(
        deletes("pods", &pod_with("spec: {done: false}")),
        Some(false)
    );
    assert_eq!(deletes("pods", &pod()), Some(false));
    assert_eq!(deletes("services", &done), None);
}
