//! The `context` entries of a rule.

use lintel_object::ObjectId;

use super::*;

/// A ClusterPolicy with these context entries, which fails with the value of `v` as its message.
fn policy_showing_v(context: &(impl Node + ?Sized)) -> Value {
    let mut rule = yaml(
        "
        validate:
          message: '{{ v }}'
          deny:
            conditions:
              - key: ={{ v }}
                operator: Equals
                value: '*'
        ",
    );
    rule["context"] = context.to_value();
    policy_with_rule(&rule)
}

fn cluster(lookup: &Lookup) -> Answer {
    match lookup {
        Lookup::Object(id) if id.name == "absent" => Ok(Value::Null.into()),
        Lookup::Api { path, .. } if path.contains("broken") => {
            Err(LookupError::failed("forbidden"))
        }
        _ => Ok(json!({"data": {"k": "{{ request.userInfo }}"}, "items": [1, 2]}).into()),
    }
}

/// The result of a policy's first rule, and the lookups that it made.
struct Loaded {
    result: String,
    lookups: Vec<Lookup>,
}

fn load(policy: Value, object: Value) -> Loaded {
    let set = compile(&[policy]);
    let (evaluation, rounds) = run_in_rounds(&set, Phase::Validate, &create(object), cluster);
    Loaded {
        result: results(&evaluation).remove(0),
        lookups: rounds.concat(),
    }
}

fn pod_with_image() -> Value {
    pod_with(
        "
        spec:
          containers:
            - name: app
              image: r.example/team/app:1
        ",
    )
}

fn api_get(path: &str) -> Lookup {
    Lookup::Api {
        path: path.into(),
        body: None,
    }
}

#[test]
fn every_source_gives_its_value() {
    let cases = r#"
        - value: CREATE
          context:
            - name: v
              variable:
                value:
                  a: '{{ request.operation }}'
                jmesPath: a

        - value: '1'
          context:
            - name: v
              variable:
                jmesPath: request.object.nothing
                default: 1

        # An entry sees an earlier one with the same name.
        - value: '2'
          context:
            - name: v
              variable:
                value: 1
            - name: v
              variable:
                jmesPath: add(v, v)

        - value: '["r.example","team/app","app","1"]'
          context:
            - name: v
              variable:
                jmesPath: images.containers.app.[registry, path, name, tag]

        - value: ada
          context:
            - name: v
              variable:
                jmesPath: request.userInfo.username

        # Variables in data that was looked up are not substituted.
        - value: is {{ request.userInfo }}
          context:
            - name: c
              configMap:
                namespace: a
                name: b
            - name: v
              variable:
                value: is {{ c.data.k }}

        - value: '2'
          context:
            - name: v
              apiCall:
                urlPath: /api/v1/pods
                jmesPath: length(items)

        - value: none
          context:
            - name: v
              apiCall:
                urlPath: /broken
                jmesPath: length(items)
                default: none

        - value: '1'
          context:
            - name: v
              globalReference:
                name: g
                jmesPath: items[0]

        # An entry that is not used is not loaded.
        - value: '1'
          context:
            - name: unused
              apiCall:
                urlPath: /broken
            - name: v
              variable:
                value: 1
        "#;
    for case in yaml_list(cases) {
        let result = load(policy_showing_v(&case["context"]), pod_with_image()).result;
        assert_eq!(result, format!("fail: {}", case.text(&["value"])), "{case}");
    }
}

#[test]
fn an_entry_that_cannot_be_loaded_is_an_error() {
    let cases = r#"
        - error: evaluated to nil
          context:
            - name: v
              variable:
                jmesPath: request.oldObject

        - error: ConfigMap a/absent does not exist
          context:
            - name: v
              configMap:
                namespace: a
                name: absent

        - error: forbidden
          context:
            - name: b
              apiCall:
                urlPath: /broken
            - name: v
              variable:
                jmesPath: b || `1`

        - error: Unknown key "later"
          context:
            - name: v
              variable:
                jmesPath: later
            - name: later
              variable:
                value: 1
        "#;
    for case in yaml_list(cases) {
        let result = load(policy_showing_v(&case["context"]), pod_with_image()).result;
        assert!(result.starts_with("error: "), "{result}");
        assert!(result.contains(case.text(&["error"])), "{result}");
    }
}

#[test]
fn a_value_stays_in_its_part_of_a_url() {
    let policy = policy_showing_v(
        "
        - name: v
          apiCall:
            urlPath: /apis/{{ request.object.spec.a }}/x?labelSelector={{ request.object.spec.b }}
        ",
    );

    let object = pod_with("spec: {a: 'apps/v1?watch', b: 'app=web&limit=1'}");
    assert_eq!(
        load(policy.clone(), object).lookups,
        [api_get(
            "/apis/apps/v1%3Fwatch/x?labelSelector=app=web%26limit=1"
        )]
    );

    let Loaded { result, lookups } = load(policy, pod_with("spec: {a: ../api/v1/secrets, b: x}"));
    assert!(result.contains("cannot hold `.` or `..`"), "{result}");
    assert_eq!(lookups, []);
}

#[test]
fn a_value_cannot_add_a_requirement_to_a_selector() {
    let policy = policy_showing_v(
        "
        - name: v
          apiCall:
            urlPath: /x?fieldSelector=spec.nodeName={{ request.object.spec.a }}
        ",
    );
    assert_eq!(
        load(policy, pod_with("spec: {a: 'n,a=b'}")).lookups,
        [api_get("/x?fieldSelector=spec.nodeName=n%5C,a%5C=b")]
    );
}

#[test]
fn a_namespaced_policy_looks_up_only_in_its_namespace() {
    let lookups = |source: Value| {
        let context = json!([overlaid(source, "name: v")]);
        load(
            namespaced(policy_showing_v(&context)),
            pod_with("spec: {other: bank}"),
        )
        .lookups
    };

    assert_eq!(
        lookups(yaml("configMap: {namespace: shop, name: c}")),
        [Lookup::Object(ObjectId::new(
            "v1",
            "ConfigMap",
            "shop",
            "c"
        ))]
    );
    assert_eq!(
        lookups(yaml("configMap: {name: c}")),
        lookups(yaml("configMap: {namespace: shop, name: c}"))
    );
    assert_eq!(
        lookups(yaml(
            "apiCall: {urlPath: /apis/apps/v1/namespaces/shop/deployments}"
        )),
        [api_get("/apis/apps/v1/namespaces/shop/deployments")]
    );

    let refused = "
        - configMap:
            namespace: '{{ request.object.spec.other }}'
            name: c
        - apiCall:
            urlPath: /api/v1/secrets
        - apiCall:
            urlPath: /api/v1/namespaces/bank/secrets
        - apiCall:
            urlPath: /api/v1/namespaces/shop/%2e%2e/bank/secrets
        - apiCall:
            urlPath: /api/v1/secrets?x=/api/v1/namespaces/shop/pods
        - apiCall:
            service:
              url: https://service.example
        ";
    for source in yaml_list(refused) {
        assert_eq!(lookups(source.clone()), [], "{source}");
    }
}

#[test]
fn the_lookups_of_all_elements_take_one_round() {
    let set = compile_rule(
        "
        validate:
          foreach:
            - list: request.object.spec.names
              context:
                - name: c
                  configMap:
                    namespace: a
                    name: '{{ element }}'
              deny:
                conditions:
                  - key: '{{ c.data.k }}'
                    operator: Equals
                    value: private
        ",
    );
    let request = create(pod_with("spec: {names: [a, b, c]}"));
    let answer = always(json!({"data": {"k": "private"}}));

    let (evaluation, rounds) = run_in_rounds(&set, Phase::Validate, &request, answer);

    assert_eq!(rounds.len(), 1);
    assert_eq!(rounds[0].len(), 3);
    assert!(
        !evaluation.findings[0]
            .reasons()
            .concat()
            .contains("private"),
        "the requester must not see values that lintel looked up"
    );
}
