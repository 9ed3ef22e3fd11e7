//! PolicyExceptions for classic policies.

use super::*;

/// A PolicyException that exempts all Pods from the rule `r` of the policy `p`.
fn exception() -> Value {
    yaml(
        "
        apiVersion: kyverno.io/v2
        kind: PolicyException
        metadata:
          name: e
        spec:
          exceptions:
            - policyName: p
              ruleNames: [r]
          match:
            any:
              - resources:
                  kinds: [Pod]
        ",
    )
}

#[test]
fn an_exception_applies_only_to_what_it_names_and_only_until_it_expires() {
    let base = overlaid(
        exception(),
        "
        metadata:
          namespace: ops
        spec:
          exceptions:
            - policyName: p
              ruleNames: [r*]
          match:
            any:
              - resources:
                  names: [web]
        ",
    );
    // The tests' clock is at 2030-01-31T12:00:00Z.
    let cases = "
        - status: skip
          changes: {}

        - status: skip
          changes:
            metadata:
              labels:
                cleanup.kyverno.io/ttl: '2030-02-01'

        - status: fail
          changes:
            spec:
              exceptions:
                - policyName: other
                  ruleNames: [r]

        - status: fail
          changes:
            spec:
              match:
                any:
                  - resources:
                      names: [web]
                      operations: [UPDATE]

        - status: fail
          changes:
            spec:
              conditions:
                all:
                  - key: '{{ request.object.missing }}'
                    operator: Equals
                    value: 1

        - status: fail
          changes:
            metadata:
              labels:
                cleanup.kyverno.io/ttl: 2030-01-31T115900Z

        - status: fail
          changes:
            metadata:
              creationTimestamp: '2030-01-29T12:00:00Z'
              labels:
                cleanup.kyverno.io/ttl: 1d12h
        ";
    for case in yaml_list(cases) {
        let set = compile(&[deny_all_policy(), overlaid(base.clone(), &case["changes"])]);
        assert_eq!(validate(&set, &create(pod())), case["status"], "{case}");
    }
}

#[test]
fn an_exception_with_an_error_does_not_affect_the_others() {
    let broken = overlaid(
        exception(),
        "
        spec:
          conditions:
            all:
              - key: '{{ request.object.missing }}'
                operator: Equals
                value: 1
        ",
    );
    for documents in [
        [deny_all_policy(), broken.clone(), exception()],
        [deny_all_policy(), exception(), broken],
    ] {
        assert_eq!(validate(&compile(&documents), &create(pod())), "skip");
    }
}

#[test]
fn an_exception_can_exempt_one_control_of_a_pod_security_rule() {
    let policy = policy_with_rule(
        "
        validate:
          podSecurity:
            level: baseline
        ",
    );
    let exception = overlaid(
        exception(),
        "
        spec:
          podSecurity:
            - controlName: Host Namespaces
        ",
    );
    let set = compile(&[policy, exception]);
    let status = |fields: &str| validate(&set, &create(pod_with(fields)));

    assert_eq!(status("spec: {}"), "pass");
    assert_eq!(status("spec: {hostPID: true}"), "skip");
    assert_eq!(
        status("spec: {hostPID: true, volumes: [{hostPath: {}}]}"),
        "fail"
    );
}

#[test]
fn a_confined_exception_cannot_leave_its_namespace_or_read_the_lookups_of_the_rule() {
    let policies = compile_rule(
        "
        match:
          resources:
            kinds: [Pod, Namespace]
        context:
          - name: vault
            configMap:
              namespace: vault
              name: c
        validate:
          deny: {}
        ",
    );
    let changes = "
        metadata:
          namespace: shop
        spec:
          match:
            any:
              - resources:
                  names: ['*']
          conditions:
            all:
              - key: 'KEY'
                operator: Equals
                value: w*
        ";
    let status = |key: &str, request: Value| {
        let document = overlaid(exception(), &changes.replace("KEY", key));
        let exceptions = vec![confined_exception(&document, "shop").into()];
        let set = PolicySet::new(policies.policies().to_vec(), exceptions);
        let request = overlaid(request, "namespace: shop");
        let answer = always(json!({"data": {"key": "word"}}));
        statuses(&run_with(&set, Phase::Validate, &request, answer))
    };

    assert_eq!(
        status("{{ request.object.metadata.name }}", create(pod())),
        "skip"
    );
    assert_eq!(status("{{ vault.data.key }}", create(pod())), "fail");
    assert_eq!(
        status("word", create(pod_with("metadata: {namespace: bank}"))),
        "fail"
    );
    assert_eq!(status("word", create_namespace()), "fail");
}
