//! A rule's output never shows a value of a Secret, in any form.

use super::*;

/// `pass=hunter2;user=ada` in base64. The tests look for this text and for `hunter2`.
const ENCODED_LOGIN: &str = "cGFzcz1odW50ZXIyO3VzZXI9YWRh";

/// Rules that try to show `PASSWORD`, an expression, in every way that a rule can produce text.
const LEAKING_RULES: &str = r#"
    - validate:
        message: "{{ PASSWORD }}"
        deny: {}

    - validate:
        message: "{{ to_upper(PASSWORD) }}"
        pattern:
          absent: x

    - validate:
        deny:
          conditions:
            - key: "{{ PASSWORD }}"
              operator: NotEquals
              value: x
              message: "{{ PASSWORD }}"

    - preconditions:
        - key: x
          operator: NotEquals
          value: x
          message: "{{ PASSWORD }}"
      validate:
        deny: {}

    - reportProperties:
        p: "{{ PASSWORD }}"
      validate:
        deny: {}

    - validate:
        pattern:
          "{{ PASSWORD }}": x

    - validate:
        foreach:
          - list: "[{name: PASSWORD}]"
            pattern:
              name: x

    - validate:
        message: "{{ element }}"
        foreach:
          - list: "[PASSWORD]"
            deny: {}

    - validate:
        deny:
          conditions:
            - key: "{{ request.object.{{ PASSWORD }} }}"
              operator: NotEquals
              value: x

    - validate:
        deny:
          conditions:
            - key: "{{ regex_match(join('', ['(', PASSWORD]), '') }}"
              operator: NotEquals
              value: x

    - mutate:
        patchesJson6902: |-
          - op: replace
            path: "/a/{{ PASSWORD }}"
            value: 1

    - context:
        - name: word
          variable:
            jmesPath: "PASSWORD"
      validate:
        message: "{{ word }}"
        deny: {}

    - context:
        - name: word
          variable:
            jmesPath: "PASSWORD"
      validate:
        message: "{{ word && @ }}"
        deny: {}

    - context:
        - name: word
          variable:
            jmesPath: "PASSWORD"
        - name: c
          configMap:
            namespace: a
            name: "{{ word }}"
      validate:
        deny:
          conditions:
            - key: "{{ c.data }}"
              operator: NotEquals
              value: x
    "#;

/// `login` is an expression that gives [`ENCODED_LOGIN`].
fn leaking_rules(login: &str) -> Vec<Value> {
    let password = format!("split(split(base64_decode({login}), ';')[0], '=')[1]");
    yaml_list(&LEAKING_RULES.replace("PASSWORD", &password))
}

fn secret() -> Value {
    let secret = "
        apiVersion: v1
        kind: Secret
        type: Opaque
        metadata:
          name: db
          namespace: shop
          labels:
            team: a
          annotations:
            copy: hunter2
        data:
          login: LOGIN
          json: eyJodW50ZXIyIjoiaHVudGVyMiJ9
        ";
    yaml(&secret.replace("LOGIN", ENCODED_LOGIN))
}

fn cluster(lookup: &Lookup) -> Answer {
    match lookup {
        Lookup::Api { path, .. } if path.ends_with("/secrets") => {
            let item = json!({"metadata": secret()["metadata"], "data": secret()["data"]});
            Ok(json!({"apiVersion": "v1", "kind": "SecretList", "items": [item]}).into())
        }
        Lookup::Api { path, .. } if path.ends_with("/secrets/db") => Ok(secret().into()),
        Lookup::Object(id) if id.kind == "Secret" => Ok(secret().into()),
        Lookup::Kind { .. } => Ok(json!({"namespaced": true}).into()),
        Lookup::Service(_) | Lookup::Http(_) => Ok(json!({"reason": "closed today"}).into()),
        _ => Err(LookupError::Failed(format!("{lookup:?} is not found"))),
    }
}

/// Evaluates a rule that must not pass, and returns all the text that its finding could put into a
/// denial, an event, a report or the log.
fn output(rule: &Value, object: Value) -> String {
    let set = compile_rule(rule);
    let request = create(object);
    let mut findings = run_with(&set, Phase::Validate, &request, cluster).findings;
    findings.extend(run_with(&set, Phase::Mutate, &request, cluster).findings);

    let finding = &findings[0];
    assert_ne!(finding.status().name(), "pass", "{rule}");
    format!(
        "{} {:?} {:?}",
        finding.message(),
        finding.reasons(),
        finding.properties
    )
}

/// The [`output`] of a rule for a request that creates the Secret.
fn output_for_secret(rule: &Value) -> String {
    let rule = overlaid(rule.clone(), "match: {resources: {kinds: [Secret]}}");
    output(&rule, secret())
}

#[track_caller]
fn assert_hidden(output: &str, rule: &Value) {
    let lowercase = output.to_lowercase();
    assert!(!lowercase.contains("hunter2"), "{rule}\n{output}");
    assert!(
        !lowercase.contains(&ENCODED_LOGIN[..12].to_lowercase()),
        "{rule}\n{output}"
    );
}

#[test]
fn nothing_derived_from_a_secret_in_the_request_is_shown() {
    let mut rules = leaking_rules("request.object.data.login");
    rules.extend(yaml_list(
        r#"
        - validate:
            message: '{{ request.object.metadata.annotations }} {{ request.object }} {{ request }}'
            deny: {}
        - validate:
            assert:
              object:
                (parse_json(base64_decode(data.json))):
                  ~.(@): x
        - validate:
            cel:
              expressions:
                - expression: "{'a': true}[object.metadata.annotations.copy]"
        - validate:
            cel:
              variables:
                - name: v
                  expression: object.data.login
              expressions:
                - expression: size(variables.v) < 0
                  messageExpression: variables.v.substring(0, 14)
        "#,
    ));
    for rule in rules {
        assert_hidden(&output_for_secret(&rule), &rule);
    }
}

#[test]
fn nothing_derived_from_a_secret_in_a_context_entry_is_shown() {
    let cases = "
        - login: s.data.login
          apiCall:
            urlPath: /api/v1/namespaces/shop/secrets/db
        - login: s
          apiCall:
            urlPath: /api/v1/namespaces/shop/secrets/db
            jmesPath: data.login
        - login: s.items[0].data.login
          apiCall:
            urlPath: /api/v1/secrets
        - login: s[0].login
          apiCall:
            urlPath: /api/v1/secrets
            jmesPath: items[].data
        ";
    for case in yaml_list(cases) {
        for mut rule in leaking_rules(case.text(&["login"])) {
            let mut context = vec![json!({"name": "s", "apiCall": case["apiCall"]})];
            context.extend_from_slice(rule.list(&["context"]));
            rule["context"] = context.into();
            assert_hidden(&output(&rule, pod()), &rule);
        }
    }
}

#[test]
fn a_secret_in_params_is_not_shown() {
    let rule = yaml(
        "
        validate:
          cel:
            paramKind:
              apiVersion: v1
              kind: Secret
            paramRef:
              name: db
              parameterNotFoundAction: Deny
            expressions:
              - expression: 'false'
                messageExpression: params.data.login
        ",
    );
    assert_hidden(&output(&rule, pod()), &rule);
}

#[test]
fn the_name_type_keys_and_labels_of_a_secret_are_shown() {
    let output = output_for_secret(&yaml(
        "
        validate:
          message: >-
            {{ request.object.metadata.name }}
            {{ request.object.type }}
            {{ keys(request.object.data) }}
            {{ request.object.data.login }}
            {{ request.object.metadata.labels.team }}
          deny: {}
        ",
    ));
    assert!(
        output.starts_with(r#"db Opaque ["json","login"] (hidden) a "#),
        "{output}"
    );
}

#[test]
fn an_error_about_a_missing_key_of_a_secret_is_shown() {
    let output = output_for_secret(&yaml(
        "
        validate:
          deny:
            conditions:
              - key: '{{ request.object.data.typo }}'
                operator: Equals
                value: 1
        ",
    ));
    assert!(output.contains(r#"Unknown key "typo""#), "{output}");
}

#[test]
fn counts_and_names_of_secrets_and_the_answer_of_an_authenticated_service_are_shown() {
    let rule = yaml(
        "
        context:
          - name: all
            apiCall:
              urlPath: /api/v1/secrets
          - name: count
            apiCall:
              urlPath: /api/v1/secrets
              jmesPath: items | length(@)
          - name: gate
            apiCall:
              service:
                url: https://gate.example
                headers:
                  - key: Authorization
                    value: '{{ all.items[0].data.login }}'
        validate:
          message: '{{ count }} {{ all.items[].metadata.name }} {{ gate.reason }}'
          deny: {}
        ",
    );
    let output = output(&rule, pod());
    assert!(output.starts_with(r#"1 ["db"] closed today "#), "{output}");
}
