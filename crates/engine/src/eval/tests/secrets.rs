//! No form of a Secret's value is in what a rule says.

use super::*;

/// `pass=hunter2;user=ada`, in which `hunter2` is the part to look for.
const ENCODED: &str = "cGFzcz1odW50ZXIyO3VzZXI9YWRh";
const SECRETS: &str = "match: {resources: {kinds: [Secret]}}";

fn secret() -> Value {
    let metadata = json!({"name": "db", "namespace": "shop", "labels": {"team": "a"}, "annotations": {"copy": "hunter2"}});
    let data = json!({"login": ENCODED, "json": "eyJodW50ZXIyIjoiaHVudGVyMiJ9"});
    json!({"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "metadata": metadata, "data": data})
}

/// All that the rule's finding could put into a denial, an event, a report or the log.
fn said(matches: &str, fields: &str, object: Value) -> String {
    let set = policy_set(&format!("{{name: r, {matches}, {fields}}}"));
    let answer = |lookup: &Lookup| match lookup {
        Lookup::Api { path, .. } if path.ends_with("/secrets") => {
            let item = json!({"metadata": secret()["metadata"], "data": secret()["data"]});
            Ok(json!({"apiVersion": "v1", "kind": "SecretList", "items": [item]}).into())
        }
        Lookup::Api { path, .. } if path.ends_with("/secrets/db") => Ok(secret().into()),
        Lookup::Object(id) if id.kind == "Secret" => Ok(secret().into()),
        Lookup::Kind { .. } => Ok(json!({"namespaced": true}).into()),
        Lookup::Service(_) => Ok(json!({"reason": "closed today"}).into()),
        _ => Err(LookupError::Failed(format!("{lookup:?} is not found"))),
    };
    let written = create(object);
    let findings = [Phase::Validate, Phase::Mutate]
        .map(|phase| settle(&set, phase, &written, answer).0.findings);
    let finding = findings.iter().flatten().next().unwrap();
    assert_ne!(finding.status().name(), "pass", "{fields}");
    format!(
        "{} {:?} {:?}",
        finding.message(),
        finding.reasons(),
        finding.properties
    )
}

/// Rules that show `value`, which gives the text of the Secret's `login`, in every way that a rule
/// can say anything.
fn telling_rules(value: &str, entries: &str) -> Vec<String> {
    let word = format!("split(split(base64_decode({value}), ';')[0], '=')[1]");
    let always = "operator: NotEquals, value: x";
    let with = |more: &str, rest: &str| format!("context: [{entries} {more}], {rest}");
    let variable = format!(r#"{{name: word, variable: {{jmesPath: "{word}"}}}}"#);
    let plain = [
        format!(r#"validate: {{message: "{{{{ {word} }}}}", deny: {{}}}}"#),
        format!(r#"validate: {{message: "{{{{ to_upper({word}) }}}}", pattern: {{absent: x}}}}"#),
        format!(
            r#"validate: {{deny: {{conditions: [{{key: "{{{{ {word} }}}}", {always}, message: "{{{{ {word} }}}}"}}]}}}}"#
        ),
        format!(
            r#"preconditions: [{{key: x, {always}, message: "{{{{ {word} }}}}"}}], validate: {{deny: {{}}}}"#
        ),
        format!(r#"reportProperties: {{p: "{{{{ {word} }}}}"}}, validate: {{deny: {{}}}}"#),
        format!(r#"validate: {{pattern: {{"{{{{ {word} }}}}": x}}}}"#),
        format!(r#"validate: {{foreach: [{{list: "[{{name: {word}}}]", pattern: {{name: x}}}}]}}"#),
        format!(
            r#"validate: {{message: "{{{{ element }}}}", foreach: [{{list: "[{word}]", deny: {{}}}}]}}"#
        ),
        format!(
            r#"validate: {{deny: {{conditions: [{{key: "{{{{ request.object.{{{{ {word} }}}} }}}}", {always}}}]}}}}"#
        ),
        format!(
            r#"validate: {{deny: {{conditions: [{{key: "{{{{ regex_match(join('', ['(', {word}]), '') }}}}", {always}}}]}}}}"#
        ),
        format!(
            r#"mutate: {{patchesJson6902: "[{{op: replace, path: \"/a/{{{{ {word} }}}}\", value: 1}}]"}}"#
        ),
    ];
    let derived = [
        with(&variable, "validate: {message: '{{ word }}', deny: {}}"),
        with(
            &variable,
            "validate: {message: '{{ word && @ }}', deny: {}}",
        ),
        with(
            &format!(
                "{variable}, {{name: c, configMap: {{namespace: a, name: '{{{{ word }}}}'}}}}"
            ),
            &format!("validate: {{deny: {{conditions: [{{key: '{{{{ c.data }}}}', {always}}}]}}}}"),
        ),
    ];
    plain
        .iter()
        .map(|rest| with("", rest))
        .chain(derived)
        .collect()
}

#[track_caller]
fn assert_hidden(said: &str, rule: &str) {
    let lower = said.to_lowercase();
    assert!(
        !lower.contains("hunter2") && !lower.contains(&ENCODED[..12].to_lowercase()),
        "{rule}\n{said}"
    );
}

#[test]
fn nothing_derived_from_the_requests_secret_is_shown() {
    let others = [
        "validate: {message: '{{ request.object.metadata.annotations }} {{ request.object }} {{ request }}', deny: {}}",
        "validate: {assert: {object: {(parse_json(base64_decode(data.json))): {~.(@): x}}}}",
        r#"validate: {cel: {expressions: [{expression: "{'a': true}[object.metadata.annotations.copy]"}]}}"#,
        "validate: {cel: {variables: [{name: v, expression: object.data.login}], \
         expressions: [{expression: 'size(variables.v) < 0', messageExpression: 'variables.v.substring(0, 14)'}]}}",
    ];
    for rule in telling_rules("request.object.data.login", "")
        .iter()
        .map(String::as_str)
        .chain(others)
    {
        assert_hidden(&said(SECRETS, rule, secret()), rule);
    }
}

#[test]
fn nothing_derived_from_a_secret_that_is_looked_up_is_shown() {
    let sources = [
        (
            "s.data.login",
            "{name: s, apiCall: {urlPath: /api/v1/namespaces/shop/secrets/db}},",
        ),
        (
            "s",
            "{name: s, apiCall: {urlPath: /api/v1/namespaces/shop/secrets/db, jmesPath: data.login}},",
        ),
        (
            "s.items[0].data.login",
            "{name: s, apiCall: {urlPath: /api/v1/secrets}},",
        ),
        (
            "s[0].login",
            "{name: s, apiCall: {urlPath: /api/v1/secrets, jmesPath: 'items[].data'}},",
        ),
    ];
    let parameter = "validate: {cel: {paramKind: {apiVersion: v1, kind: Secret}, \
        paramRef: {name: db, parameterNotFoundAction: Deny}, \
        expressions: [{expression: 'false', messageExpression: params.data.login}]}}";
    let rules = sources
        .into_iter()
        .flat_map(|(value, entries)| telling_rules(value, entries));
    for rule in rules.chain([parameter.into()]) {
        assert_hidden(&said(PODS, &rule, pod("{}")), &rule);
    }
}

#[test]
fn what_is_no_value_of_a_secret_is_still_shown() {
    let message = "{{ request.object.metadata.name }} {{ request.object.type }} {{ keys(request.object.data) }} \
        {{ request.object.data.login }} {{ request.object.metadata.labels.team }}";
    let told = said(
        SECRETS,
        &format!("validate: {{message: '{message}', deny: {{}}}}"),
        secret(),
    );
    assert!(
        told.starts_with(r#"db Opaque ["json","login"] (hidden) a "#),
        "{told}"
    );

    let absent = "validate: {deny: {conditions: [{key: '{{ request.object.data.typo }}', operator: Equals, value: 1}]}}";
    assert!(said(SECRETS, absent, secret()).contains("Unknown key \"typo\""));

    let context = "context: [{name: all, apiCall: {urlPath: /api/v1/secrets}}, \
        {name: count, apiCall: {urlPath: /api/v1/secrets, jmesPath: items | length(@)}}, \
        {name: gate, apiCall: {service: {url: 'https://gate.example', \
        headers: [{key: Authorization, value: '{{ all.items[0].data.login }}'}]}}}]";
    let rule = format!(
        "{context}, validate: {{message: '{{{{ count }}}} {{{{ all.items[].metadata.name }}}} {{{{ gate.reason }}}}', deny: {{}}}}"
    );
    let told = said(PODS, &rule, pod("{}"));
    assert!(told.starts_with(r#"1 ["db"] closed today "#), "{told}");
}
