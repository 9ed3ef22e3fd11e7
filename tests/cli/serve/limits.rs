//! Malformed and oversized requests, and tenants that use too much time or memory.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{pod_policy, pod_review};
use crate::fixtures::BARE_POD;
use crate::support::{
    Folder, Server, admission_review, assert_contains, assert_contains_all, documents, run,
};

const MIB: usize = 1 << 20;
const IGNORE_ERRORS: &str = r#"
    failurePolicy: Ignore
    background: false
"#;

/// Returns the text of a review whose Pod has `json` as an extra field of its spec.
fn review_with_extra_field(json: &str) -> String {
    let mut review = pod_review();
    review["request"]["object"]["spec"]["extra"] = json!("$EXTRA");
    review.to_string().replace(r#""$EXTRA""#, json)
}

#[test]
fn bad_requests_get_clear_answers() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    malformed_and_oversized_bodies_get_an_http_error(&server);
    deep_nesting_is_denied(&server);
    an_object_that_takes_too_much_memory_is_denied(&server);
    assert_eq!(server.metric("lintel_requests_refused_total", &[]), 8.0);
}

fn malformed_and_oversized_bodies_get_an_http_error(server: &Server) {
    let valid = pod_review().to_string();
    for (body, expected_status, expected_text) in [
        (String::new(), 400, "EOF"),
        (
            "[1]".to_owned(),
            400,
            "must be an admission.k8s.io/v1 AdmissionReview",
        ),
        (valid.replace("CREATE", "MAKE"), 400, "`request.operation`"),
        (valid.replace(r#""uid""#, r#""id""#), 400, "`request.uid`"),
        (
            valid.replace(r#""object""#, r#""thing""#),
            400,
            "`request.object`",
        ),
        (" ".repeat(32 * MIB + 1), 413, "32 MiB"),
    ] {
        let (status, text) = server.post("/validate", &body);
        assert_eq!(status, expected_status, "{text}");
        assert_contains(&text, expected_text);
    }
}

fn deep_nesting_is_denied(server: &Server) {
    let nested = |levels| review_with_extra_field(&("[".repeat(levels) + &"]".repeat(levels)));
    let (_, response) = server.post("/mutate", &nested(500));
    assert_contains_all(&response, &[r#""allowed":true"#, "JSONPatch"]);
    let (_, response) = server.post("/validate/ignore", &nested(9_990));
    assert_contains_all(&response, &[r#""uid":"u-1","allowed":false"#, "512 levels"]);
}

fn an_object_that_takes_too_much_memory_is_denied(server: &Server) {
    let with_maps = |count| review_with_extra_field(&format!("[{}0]", r#"{"a":0},"#.repeat(count)));
    let (_, response) = server.post("/validate", &with_maps(100_000));
    assert_contains(&response, r#""allowed":true"#);
    let (_, response) = server.post("/validate/ignore", &with_maps(3_000_000));
    assert_contains_all(&response, &[r#""allowed":false"#, "over 168 MiB"]);
}

/// Returns a review of a Pod in a namespace, padded with a number of small maps.
fn padded_review(namespace: &str, maps: usize) -> Value {
    let mut review = admission_review(&BARE_POD.replace("shop", namespace));
    review["request"]["namespace"] = json!(namespace);
    review["request"]["object"]["spec"] = json!({"padding": vec![json!({"a": 0}); maps]});
    review
}

#[test]
fn a_tenants_slow_policies_cannot_use_up_the_time_of_a_cluster_policy() {
    // This rule denies only in a second round of evaluation, after its lookup has failed.
    let deny_after_lookup = r#"
        context:
          - name: open
            apiCall: {urlPath: /absent, default: false}
        validate:
          failureAction: Enforce
          deny:
            conditions:
              - {key: "{{ open }}", operator: Equals, value: false}
    "#;
    // Each step doubles the size of the value.
    let slow = r#"
        validate:
          failureAction: Enforce
          deny:
            conditions:
              - key: "{{ request.object $DOUBLINGS | length(@) }}"
                operator: Equals
                value: 0
    "#;
    let slow = slow.replace("$DOUBLINGS", &"| [@, @] ".repeat(60));

    let mut policies = vec![pod_policy("closed", IGNORE_ERRORS, deny_after_lookup)];
    for number in 0..300 {
        let policy = pod_policy(&format!("slow-{number}"), IGNORE_ERRORS, &slow);
        policies.push(policy.replace(
            "ClusterPolicy\nmetadata:",
            "Policy\nmetadata:\n  namespace: shop",
        ));
    }
    let folder = Folder::with_files(&[("p.yaml", &documents(&policies))]);
    let server = Server::start(&folder, "--policies p.yaml");

    let denial = server.denial("/validate/ignore?timeout=5s", &padded_review("shop", 0));
    assert_contains(&denial, "closed:");
}

#[test]
fn a_tenant_that_is_out_of_memory_is_told_to_retry_while_others_are_served() {
    // A review in the namespace `busy` waits for a service that never answers.
    let policy = r#"
        apiVersion: kyverno.io/v1
        kind: ClusterPolicy
        metadata:
          name: waiting
        spec:
          failurePolicy: Ignore
          background: false
          rules:
            - name: r
              match:
                any:
                  - resources:
                      kinds: [Pod]
                      namespaces: [busy]
              context:
                - name: reply
                  apiCall:
                    service:
                      url: http://$ADDRESS/
              validate:
                failureAction: Enforce
                deny:
                  conditions:
                    - {key: "{{ reply }}", operator: Equals, value: 1}
    "#;
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let policy = policy.replace("$ADDRESS", &service.local_addr().unwrap().to_string());
    let folder = Folder::with_files(&[("p.yaml", &policy)]);
    // With this limit a tenant may hold 10 MiB. Each large review takes 6.
    let arguments = "--policies p.yaml --allow-calls-to 127.0.0.1/32 --memory-limit 32Mi";
    let server = Server::start(&folder, arguments);
    let large_review = padded_review("busy", 8_000);

    std::thread::scope(|scope| {
        scope.spawn(|| server.review("/validate?timeout=30s", &large_review));
        let _call_of_the_first_review = service.accept().unwrap();

        let mut curl = server.curl("/validate?timeout=1s");
        curl.args(["--http1.1", "--include", "--data-binary", "@-"]);
        let second_response = run(&mut curl, &large_review.to_string()).success();
        assert_contains_all(
            &second_response,
            &["429 Too Many Requests", "retry-after: 1"],
        );

        assert!(server.allows("/validate?timeout=30s", &padded_review("other", 3_000)));
    });

    // A review that could never fit is denied, because Ignore would admit it after an HTTP error.
    let mut oversized = padded_review("other", 0);
    oversized["request"]["object"]["spec"] = json!("x".repeat(11 * MIB));
    assert_contains(&server.denial("/validate", &oversized), "over 10 MiB");
}
