use lintel_object::ObjectId;

use super::*;

/// The value of `v` after these entries, or the error, and the lookups that it took.
fn value_in(policy: &str, entries: &str, object: &str) -> (String, Vec<Lookup>) {
    let deny = "deny: {conditions: [{key: '={{ v }}', operator: Equals, value: '*'}]}";
    let rule = format!(
        "{{name: r, {PODS}, context: [{entries}], validate: {{message: '{{{{ v }}}}', {deny}}}}}"
    );
    let answer = |lookup: &Lookup| match lookup {
        Lookup::Object(id) if id.name == "absent" => Ok(Value::Null.into()),
        Lookup::Api { path, .. } if path.contains("broken") => {
            Err(lintel_expr::lookup::LookupError::failed("forbidden"))
        }
        _ => Ok(json!({"data": {"k": "{{ request.userInfo }}"}, "items": [1, 2]}).into()),
    };
    let set = set_of(&[overlaid(cluster_policy(&rule), policy)]);
    let (outcome, rounds) = settle(&set, Phase::Validate, &create(pod(object)), answer);
    (
        told(&outcome)[0].trim_start_matches("fail: ").into(),
        rounds.concat(),
    )
}

fn value(entries: &str) -> String {
    value_in(
        "{}",
        entries,
        "{spec: {containers: [{name: app, image: 'r.example/team/app:1'}]}}",
    )
    .0
}

#[test]
fn every_source() {
    let cases = [
        (
            "{name: v, variable: {value: {a: '{{ request.operation }}'}, jmesPath: a}}",
            "CREATE",
        ),
        (
            "{name: v, variable: {jmesPath: request.object.nothing, default: 1}}",
            "1",
        ),
        (
            "{name: v, variable: {value: 1}}, {name: v, variable: {jmesPath: 'add(v, v)'}}",
            "2",
        ),
        (
            "{name: v, variable: {jmesPath: 'images.containers.app.[registry, path, name, tag]'}}",
            r#"["r.example","team/app","app","1"]"#,
        ),
        (
            "{name: v, variable: {jmesPath: 'request.userInfo.username'}}",
            "ada",
        ),
        (
            "{name: c, configMap: {namespace: a, name: b}}, {name: v, variable: {value: 'is {{ c.data.k }}'}}",
            "is {{ request.userInfo }}",
        ),
        (
            "{name: v, apiCall: {urlPath: /api/v1/pods, jmesPath: length(items)}}",
            "2",
        ),
        (
            "{name: v, apiCall: {urlPath: /broken, jmesPath: length(items), default: none}}",
            "none",
        ),
        (
            "{name: v, globalReference: {name: g, jmesPath: 'items[0]'}}",
            "1",
        ),
        (
            "{name: unused, apiCall: {urlPath: /broken}}, {name: v, variable: {value: 1}}",
            "1",
        ),
    ];
    for (entries, wanted) in cases {
        assert_eq!(value(entries), wanted, "{entries}");
    }
}

#[test]
fn what_cannot_be_loaded_is_an_error() {
    let cases = [
        (
            "{name: v, variable: {jmesPath: 'request.oldObject'}}",
            "evaluated to nil",
        ),
        (
            "{name: v, configMap: {namespace: a, name: absent}}",
            "ConfigMap a/absent does not exist",
        ),
        (
            "{name: b, apiCall: {urlPath: /broken}}, {name: v, variable: {jmesPath: 'b || `1`'}}",
            "forbidden",
        ),
        (
            "{name: v, variable: {jmesPath: later}}, {name: later, variable: {value: 1}}",
            "Unknown key \"later\"",
        ),
        (
            "{name: v, imageRegistry: {reference: app}}",
            "does not support `imageRegistry`",
        ),
    ];
    for (entries, words) in cases {
        let said = value(entries);
        assert!(
            said.starts_with("error: ") && said.contains(words),
            "{said}"
        );
    }
}

#[test]
fn a_value_stays_in_its_part_of_a_url() {
    let entry = "{name: v, apiCall: {urlPath: '/apis/{{ request.object.spec.a }}/x?labelSelector={{ request.object.spec.b }}'}}";
    let path = "/apis/apps/v1%3Fwatch/x?labelSelector=app=web%26limit=1".into();
    assert_eq!(
        value_in(
            "{}",
            entry,
            "{spec: {a: 'apps/v1?watch', b: 'app=web&limit=1'}}"
        )
        .1,
        [Lookup::Api { path, body: None }]
    );
    let narrowed = "{name: v, apiCall: {urlPath: '/x?fieldSelector=spec.nodeName={{ request.object.spec.a }}'}}";
    let path = "/x?fieldSelector=spec.nodeName=n%5C,a%5C=b".into();
    assert_eq!(
        value_in("{}", narrowed, "{spec: {a: 'n,a=b'}}").1,
        [Lookup::Api { path, body: None }]
    );
    let (said, lookups) = value_in("{}", entry, "{spec: {a: '../api/v1/secrets', b: x}}");
    assert!(
        said.contains("cannot hold `.` or `..`") && lookups.is_empty(),
        "{said}"
    );
}

#[test]
fn a_namespaced_policy_looks_only_in_its_namespace() {
    let lookups = |source: &str| {
        value_in(
            "{kind: Policy, metadata: {namespace: shop}}",
            &format!("{{name: v, {source}}}"),
            "{spec: {other: bank}}",
        )
        .1
    };
    assert_eq!(
        lookups("configMap: {namespace: shop, name: c}"),
        [Lookup::Object(ObjectId::new(
            "v1",
            "ConfigMap",
            "shop",
            "c"
        ))]
    );
    assert_eq!(
        lookups("apiCall: {urlPath: /apis/apps/v1/namespaces/shop/deployments}").len(),
        1
    );
    for source in [
        "configMap: {namespace: '{{ request.object.spec.other }}', name: c}",
        "apiCall: {urlPath: /api/v1/secrets}",
        "apiCall: {urlPath: /api/v1/namespaces/bank/secrets}",
        "apiCall: {urlPath: /api/v1/namespaces/shop/%2e%2e/bank/secrets}",
        "apiCall: {urlPath: '/api/v1/secrets?x=/api/v1/namespaces/shop/pods'}",
        "apiCall: {service: {url: 'https://service.example'}}",
    ] {
        assert_eq!(lookups(source), [], "{source}");
    }
}

#[test]
fn the_lookups_of_all_elements_are_asked_for_at_once() {
    let set = pod_rule(
        "validate: {foreach: [{list: request.object.spec.names, context: [{name: c, configMap: {namespace: a, name: '{{ element }}'}}], \
         deny: {conditions: [{key: '{{ c.data.k }}', operator: Equals, value: private}]}}]}",
    );
    let (outcome, rounds) = settle(
        &set,
        Phase::Validate,
        &create(pod("{spec: {names: [a, b, c]}}")),
        |_| Ok(json!({"data": {"k": "private"}}).into()),
    );
    assert_eq!(rounds.iter().map(Vec::len).collect::<Vec<_>>(), [3]);
    assert!(
        !outcome.findings[0].reasons().concat().contains("private"),
        "what lintel looked up is not the requester's to see"
    );
}
