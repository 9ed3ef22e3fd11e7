//! Which requests a rule selects.

use super::*;

/// Whether a rule with these `match` and `exclude` blocks selects the request.
fn selects(blocks: &(impl Node + ?Sized), request: &Value) -> bool {
    let set = compile_rule(&overlaid(yaml("validate: {deny: {}}"), blocks));
    let answer = |lookup: &Lookup| match lookup {
        Lookup::NamespaceLabels(_) => Ok(json!({"tier": "prod"}).into()),
        _ => Ok(json!({"roles": ["shop:editor"], "clusterRoles": ["view"]}).into()),
    };
    !run_with(&set, Phase::Validate, request, answer)
        .findings
        .is_empty()
}

#[test]
fn every_field_of_a_filter_works_in_match_and_in_exclude() {
    let request = create(pod_with(
        "
        metadata:
          labels:
            app: web
          annotations:
            a/b: c
        ",
    ));
    let matching = "
        - resources:
            names: ['w?b']
        - resources:
            namespaces: [sh*]
        - resources:
            annotations:
              a/*: '*'
        - resources:
            namespaceSelector:
              matchLabels:
                tier: prod
        - subjects:
            - kind: Group
              name: dev*
        - roles: ['shop:editor']
        ";
    let not_matching = "
        - resources:
            name: db
        - resources:
            operations: [UPDATE]
        - resources:
            selector:
              matchLabels:
                app: db
        - resources:
            namespaceSelector:
              matchLabels:
                tier: dev
        - subjects:
            - kind: ServiceAccount
              namespace: shop
              name: ada
        - roles: ['shop:editor']
          clusterRoles: [admin]
        ";
    for (filters, is_match) in [(matching, true), (not_matching, false)] {
        for filter in yaml_list(filters) {
            let filter = overlaid(filter, "resources: {kinds: [Pod]}");
            assert_eq!(
                selects(&json!({"match": {"all": [filter]}}), &request),
                is_match,
                "{filter}"
            );
            assert_eq!(
                selects(&json!({"exclude": filter}), &request),
                !is_match,
                "{filter}"
            );
        }
    }
}

#[test]
fn a_namespace_matches_namespaces_by_its_name_and_never_a_namespace_selector() {
    let by_name = "
        match:
          resources:
            kinds: [Namespace]
            namespaces: [shop]
        ";
    let by_selector = "
        match:
          resources:
            kinds: [Namespace]
            namespaceSelector: {}
        ";
    assert!(selects(by_name, &create_namespace()));
    assert!(!selects(by_selector, &create_namespace()));
}

#[test]
fn a_failed_lookup_is_an_error_and_not_a_mismatch() {
    let set = compile_rule(
        "
        match:
          resources:
            kinds: [Pod]
            namespaceSelector:
              matchLabels:
                a: b
        validate:
          deny: {}
        ",
    );
    assert_eq!(validate(&set, &create(pod())), "error");
}

#[test]
fn a_namespaced_policy_selects_only_objects_in_its_namespace() {
    let set = compile(&[namespaced(policy_with_rule(
        "
        match:
          resources:
            kinds: [Pod, Namespace]
        validate:
          deny: {}
        ",
    ))]);
    assert_eq!(validate(&set, &create(pod())), "fail");
    assert_eq!(
        validate(&set, &create(pod_with("metadata: {namespace: other}"))),
        ""
    );
    assert_eq!(validate(&set, &create_namespace()), "");
}

#[test]
fn apply_rules_one_stops_at_the_first_rule_that_passes_or_fails() {
    let apply_all = policy_with_rules(yaml_list(
        "
        - name: a
          validate:
            pattern:
              (spec): 1
        - name: b
          validate:
            pattern:
              kind: Pod
        - name: c
          validate:
            pattern:
              kind: Other
        ",
    ));
    let apply_one = overlaid(apply_all.clone(), "spec: {applyRules: One}");

    assert_eq!(
        validate(&compile(&[apply_all]), &create(pod())),
        "skip,pass,fail"
    );
    assert_eq!(
        validate(&compile(&[apply_one]), &create(pod())),
        "skip,pass"
    );
}
