//! The fields that a failed CEL validation names.

use super::*;

fn shop_pod() -> Value {
    pod_with(
        "
        metadata:
          labels: {app: shop, Tier: web}
        spec:
          hostPID: true
          securityContext:
            supplementalGroups: [5, 0]
          initContainers:
            - {name: setup, image: 'busybox:latest'}
          containers:
            - name: app
              image: nginx
              securityContext: {privileged: true}
              ports: [{containerPort: 80}, {containerPort: 8080}]
            - name: proxy
              image: registry.example/proxy
          volumes: []
        ",
    )
}

fn reasons(spec: &Value, object: Value, answer: impl Fn(&Lookup) -> Answer) -> Vec<String> {
    let set = compile(&[cel_policy("ValidatingPolicy", spec)]);
    let evaluation = run_with(&set, Phase::Validate, &create(object), answer);
    assert_eq!(statuses(&evaluation), "fail", "{:?}", results(&evaluation));
    evaluation.findings[0].reasons()
}

fn spec_with(expression: &Value) -> Value {
    json!({
        "variables": [
            {"name": "all", "expression": "object.spec.containers + object.spec.initContainers"},
            {"name": "safe", "expression": "!object.spec.hostPID"},
        ],
        "validations": [{"expression": expression}],
    })
}

#[test]
fn a_failure_names_each_element_and_the_values_that_were_seen() {
    let cases = r#"
        - expression: object.spec.containers.all(c, c.image.startsWith('registry.example/'))
          reasons:
            - 'spec.containers[app].image: wanted a value that starts with "registry.example/", found "nginx"'

        - expression: >-
            object.kind != 'Pod' || object.spec.containers.all(c, !has(c.securityContext)
            || !has(c.securityContext.privileged) || c.securityContext.privileged == false)
          reasons:
            - 'spec.containers[app].securityContext.privileged: wanted false, found true'

        - expression: variables.all.all(c, c.?securityContext.runAsNonRoot.orValue(false))
          reasons:
            - 'spec.containers[app].securityContext.runAsNonRoot: wanted true, found nothing'
            - 'spec.containers[proxy].securityContext.runAsNonRoot: wanted true, found nothing'
            - 'spec.initContainers[setup].securityContext.runAsNonRoot: wanted true, found nothing'

        - expression: "!variables.all.map(c, c.image).exists(image, image.endsWith(':latest'))"
          reasons:
            - 'spec.initContainers[setup].image: wanted a value that does not end with ":latest", found "busybox:latest"'

        - expression: >-
            request.object.spec.containers.all(c, c.?ports.orValue([]).all(p, p.containerPort > 1023))
          reasons:
            - 'spec.containers[app].ports[0].containerPort: wanted more than 1023, found 80'

        - expression: object.spec.securityContext.supplementalGroups.all(group, group != 0)
          reasons:
            - 'spec.securityContext.supplementalGroups[1]: wanted anything but 0, found 0'

        - expression: object.spec.containers.exists(c, c.name in ['log', 'audit'])
          reasons:
            - 'spec.containers[app].name: wanted one of ["log","audit"], found "app"'
            - 'spec.containers[proxy].name: wanted one of ["log","audit"], found "proxy"'

        - expression: object.spec.volumes.exists(v, has(v.emptyDir))
          reasons: ['spec.volumes: found []']

        - expression: "['app', 'team'].all(label, label in object.metadata.labels)"
          reasons: ['metadata.labels.team: wanted a value, found nothing']

        - expression: object.metadata.labels.all(key, key.matches('^[a-z]+$'))
          reasons: ['metadata.labels.Tier: found "web"']

        - expression: object.spec.containers.all(i, c, ['a/', 'b/'].exists(r, c.image.startsWith(r)) || i == 1)
          reasons: ['spec.containers[app].image: found "nginx"']

        - expression: "cel.bind(s, object.spec, has(s.volumes) ? variables.safe : true)"
          reasons: ['spec.hostPID: wanted false, found true']

        - expression: 1 > 2
          reasons: []
        "#;
    for case in yaml_list(cases) {
        let found = reasons(
            &spec_with(&case["expression"]),
            shop_pod(),
            unreachable_cluster,
        );
        assert_eq!(json!(found), case["reasons"], "{}", case["expression"]);
    }
}

#[test]
fn nothing_that_was_looked_up_is_shown() {
    let answer = always(json!({"data": {"keys": ["private"], "image": "private"}}));
    let lookup = "resource.get('v1', 'configmaps', 'x', 'y').data";
    for (expression, expected) in [
        (
            format!("{lookup}.keys.all(key, key in object.metadata.labels)"),
            r#"metadata.labels: found {"Tier":"web","app":"shop"}"#,
        ),
        (
            format!("object.spec.initContainers.all(c, c.image == {lookup}.image)"),
            r#"spec.initContainers[setup].image: found "busybox:latest""#,
        ),
    ] {
        let found = reasons(&spec_with(&json!(expression)), shop_pod(), &answer);
        assert_eq!(found, [expected]);
    }
}

#[test]
fn the_values_of_a_secret_stay_hidden() {
    let spec = yaml(
        "
        matchConstraints:
          resourceRules:
            - {apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [secrets]}
        validations:
          - expression: object.data.all(key, value, size(value) > 20 || value in object.metadata.labels)
        ",
    );
    let secret = pod_with("{kind: Secret, metadata: {labels: {a: b}}, data: {token: aHVudGVy}}");
    assert_eq!(
        reasons(&spec, secret, unreachable_cluster),
        [
            "data.token: found a hidden value",
            "metadata.labels: found a hidden value"
        ]
    );
}

#[test]
fn explaining_asks_for_no_further_lookup() {
    let expression = "object.spec.containers.all(c, \
        c.name != 'app' && resource.get('v1', 'configmaps', 'x', c.name) == null)";
    let set = compile(&[cel_policy(
        "ValidatingPolicy",
        &spec_with(&json!(expression)),
    )]);

    let request = create(shop_pod());
    let (evaluation, rounds) = run_in_rounds(&set, Phase::Validate, &request, unreachable_cluster);

    assert_eq!(statuses(&evaluation), "fail");
    assert_eq!(rounds, Vec::<Vec<Lookup>>::new());
}

#[test]
fn a_long_list_gives_a_short_explanation() {
    let containers: Vec<_> = (0..5_000)
        .map(|number| json!({"name": format!("c{number}"), "image": "x"}))
        .collect();
    let object = pod_with(&json!({"spec": {"containers": containers}}));
    let expression = json!("object.spec.containers.all(c, c.image == 'y')");

    let found = reasons(&spec_with(&expression), object, unreachable_cluster);

    assert_eq!(found.len(), 32);
}
