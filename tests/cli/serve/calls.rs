//! Calls from policies to a service, which here is a mock on the loopback address.

use std::io::{Read, Write};
use std::net::TcpListener;

use super::pod_review;
use crate::support::{Folder, Server, assert_contains, assert_lacks, manifest, one_rule_policy};

const MAY_CALL: &str = "--policies p.yaml --allow-calls-to 127.0.0.1/32";

const CALLING_RULE: &str = r#"
    context:
      - name: reply
        apiCall:
          service:
            url: http://$ADDRESS/verdict
    validate:
      failureAction: Enforce
      deny:
        conditions:
          - key: "{{ reply.deny }}"
            operator: Equals
            value: true
"#;

fn calling_policy() -> String {
    one_rule_policy("p", "Pod", CALLING_RULE)
}

/// Returns a ValidatingPolicy that requires `condition` of the service's `reply`.
fn http_policy(condition: &str) -> String {
    let spec = r#"
        matchConstraints:
          resourceRules:
            - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
        variables:
          - {name: reply, expression: "http.get('http://$ADDRESS/verdict')"}
        validations:
          - expression: $CONDITION
    "#;
    let spec = spec.replace("$CONDITION", condition);
    manifest("policies.kyverno.io/v1", "ValidatingPolicy", "p", &spec)
}

/// A service, and a folder in which `p.yaml` has a policy that calls it.
struct Service {
    listener: TcpListener,
    folder: Folder,
}

impl Service {
    fn called_by(policy: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let policy = policy.replace("$ADDRESS", &listener.local_addr().unwrap().to_string());
        let folder = Folder::with_files(&[("p.yaml", &policy), ("token", "for-services\n")]);
        Self { listener, folder }
    }

    /// Asserts that a review is allowed after this answer, and returns the call in lower case.
    #[track_caller]
    fn allows_with(&self, server: &Server, status: u16, body: &str) -> String {
        let listener = self.listener.try_clone().unwrap();
        let length = body.len();
        let answer = format!("HTTP/1.1 {status} -\r\ncontent-length: {length}\r\n\r\n{body}");
        let answering = std::thread::spawn(move || {
            let (mut connection, _) = listener.accept().unwrap();
            let mut request = [0; 4096];
            let length = connection.read(&mut request).unwrap();
            connection.write_all(answer.as_bytes()).unwrap();
            String::from_utf8_lossy(&request[..length]).to_lowercase()
        });
        let response = server.review("/validate", &pod_review());
        assert_eq!(response["allowed"], true, "{response}");
        answering.join().unwrap()
    }
}

#[test]
fn a_service_is_called_only_at_addresses_that_the_operator_allows() {
    let service = Service::called_by(&calling_policy());
    let with_defaults = Server::start(&service.folder, "--policies p.yaml");
    assert_contains(
        &with_defaults.denial("/validate", &pod_review()),
        "blocked;",
    );
    drop(with_defaults);

    let server = Server::start(&service.folder, MAY_CALL);
    let request = service.allows_with(&server, 200, r#"{"deny":false}"#);
    assert!(request.starts_with("get /verdict"), "{request}");
    assert_lacks(&request, "authorization");

    // The service still listens, but answers no more requests.
    assert_contains(
        &server.denial("/validate?timeout=1s", &pod_review()),
        "deadline",
    );
}

#[test]
fn a_call_ends_at_the_operators_timeout() {
    let service = Service::called_by(&calling_policy());
    let flags = format!("{MAY_CALL} --api-call-timeout 50ms");
    let server = Server::start(&service.folder, &flags);
    assert_contains(
        &server.denial("/validate", &pod_review()),
        "--api-call-timeout",
    );
}

#[test]
fn only_the_api_call_of_a_cluster_wide_policy_gets_the_token() {
    let of_a_tenant = calling_policy()
        .replace("ClusterPolicy", "Policy")
        .replace("  name: p", "  name: p\n  namespace: shop");
    let flags = format!("{MAY_CALL} --allow-policy-calls --api-call-token token");
    for (policy, gets_token) in [
        (calling_policy(), true),
        (of_a_tenant, false),
        (http_policy("variables.reply.deny == false"), false),
    ] {
        let service = Service::called_by(&policy);
        let server = Server::start(&service.folder, &flags);
        let request = service.allows_with(&server, 200, r#"{"deny":false}"#);
        let has_token = request.contains("authorization: bearer for-services\r\n");
        assert_eq!(has_token, gets_token, "{policy}");
    }
}

#[test]
fn http_gives_the_status_with_any_body() {
    for (status, body, condition) in [
        (
            404,
            r#"{"a": "b", "statusCode": 1}"#,
            "variables.reply.a == 'b' && variables.reply.statusCode == 404",
        ),
        (200, r#"["a"]"#, "variables.reply.body == ['a']"),
        (503, "<html>", "variables.reply.body == null"),
    ] {
        let service = Service::called_by(&http_policy(condition));
        let server = Server::start(&service.folder, MAY_CALL);
        service.allows_with(&server, status, body);
    }
}
