//! `lintel serve` without a cluster.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::support::{Folder, Server, assert_has, eventually, policy, review, run};

const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}, spec: {containers: [{name: a, image: a}]}}";
const DENY: &str = "validate: {failureAction: Enforce, deny: {}}";
const BROKEN: &str =
    "deny: {conditions: [{key: '{{ request.object.nothing }}', operator: Equals, value: 1}]}";

fn message(response: &Value) -> &str {
    response["status"]["message"].as_str().unwrap_or_default()
}

#[test]
fn with_no_flags_it_needs_nothing_else() {
    let folder = Folder::with(&[]);
    let server = Server::start(&folder, "");
    let line = eventually("the curl line", || {
        folder
            .read("stdout")
            .lines()
            .find(|line| line.starts_with("curl"))
            .map(str::to_owned)
    });
    let answer = run(
        Command::new("sh")
            .arg("-c")
            .arg(line)
            .current_dir(folder.root()),
        "",
    )
    .ok();
    assert_has(
        &answer,
        &[
            r#""allowed":false"#,
            "spec.containers[app].securityContext.privileged: wanted false or nothing, found true",
        ],
    );

    assert_eq!(
        server.ask("/validate?timeout=10s", &review(POD)),
        json!({"uid": "u-1", "allowed": true})
    );
    let mutation = server.ask("/mutate/fail", &review(POD));
    let patch: Value = serde_json::from_slice(
        &BASE64_STANDARD
            .decode(mutation["patch"].as_str().unwrap())
            .unwrap(),
    )
    .unwrap();
    assert_eq!(
        patch,
        json!([{"op": "add", "path": "/metadata/labels", "value": {"lintel.dev/admitted": "true"}}])
    );
    assert_eq!(mutation["patchType"], "JSONPatch");
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(run(&mut server.curl(probe), "").ok(), "ok\n");
    }
}

#[test]
fn bad_requests_get_clear_answers() {
    let folder = Folder::with(&[]);
    let server = Server::start(&folder, "");
    let good = review(POD).to_string();
    for (body, status, words) in [
        (String::new(), 400, "EOF"),
        (
            "[1]".into(),
            400,
            "must be an admission.k8s.io/v1 AdmissionReview",
        ),
        (good.replace("CREATE", "MAKE"), 400, "`request.operation`"),
        (good.replace("\"uid\"", "\"id\""), 400, "`request.uid`"),
        (
            good.replace("\"object\"", "\"thing\""),
            400,
            "`request.object`",
        ),
        (" ".repeat((32 << 20) + 1), 413, "32 MiB"),
    ] {
        let answer = server.post("/validate", &body);
        assert!(answer.0 == status && answer.1.contains(words), "{answer:?}");
    }
    let nested = |levels: usize| {
        good.replace(
            "\"spec\":{",
            &format!(
                "\"spec\":{{\"deep\":{}{},",
                "[".repeat(levels),
                "]".repeat(levels)
            ),
        )
    };
    assert_has(
        &server.post("/mutate", &nested(500)).1,
        &[r#""allowed":true"#, "JSONPatch"],
    );
    assert_has(
        &server.post("/validate/ignore", &nested(9_990)).1,
        &[r#""uid":"u-1","allowed":false"#, "512 levels"],
    );
    let of_maps = |count: usize| {
        good.replace(
            "\"spec\":{",
            &format!("\"spec\":{{\"many\":[{}0],", r#"{"a":0},"#.repeat(count)),
        )
    };
    assert_has(
        &server.post("/validate", &of_maps(100_000)).1,
        &[r#""allowed":true"#],
    );
    assert_has(
        &server.post("/validate/ignore", &of_maps(3_000_000)).1,
        &[r#""allowed":false"#, "over 168 MiB"],
    );
    assert_eq!(server.metric("lintel_requests_refused_total", &[]), 8.0);
}

#[test]
fn each_rule_is_judged_by_its_own_action_and_errors_follow_the_failure_policy() {
    let policies = [
        policy(
            "strict",
            "",
            "Pod",
            &format!("validate: {{failureAction: Enforce, {BROKEN}}}"),
        ),
        policy(
            "lenient",
            "failurePolicy: Ignore",
            "Pod",
            &format!("validate: {{failureAction: Enforce, {BROKEN}}}"),
        ),
        policy(
            "quiet",
            "failurePolicy: Ignore",
            "Pod",
            "validate: {deny: {}}",
        ),
        policy(
            "loud",
            "failurePolicy: Ignore, emitWarning: true",
            "Pod",
            "validate: {message: \"two\\nlines\", deny: {}}",
        ),
        policy(
            "patch",
            "",
            "Pod",
            "mutate: {patchesJson6902: '[{op: replace, path: /nothing, value: 1}]'}",
        ),
    ];
    let folder = Folder::with(&[("p.yaml", &policies.concat())]);
    let server = Server::start(&folder, "--policies p.yaml");
    let denied = server.ask("/validate/fail", &review(POD));
    assert_has(
        message(&denied),
        &[
            "\n\nresource Pod/shop/web was blocked due to the following policies \n\nstrict:\n  r: 'failed to check",
        ],
    );
    assert_has(
        message(&server.ask("/mutate", &review(POD))),
        &["mutation policy patch error: failed to apply policy patch rules [r: "],
    );

    let allowed = server.ask("/validate/ignore", &review(POD));
    assert_eq!(allowed["allowed"], true);
    assert_has(
        allowed["warnings"][0].as_str().unwrap(),
        &["policy lenient.r: failed to check deny conditions"],
    );
    assert_eq!(
        allowed["warnings"].as_array().unwrap()[1..],
        ["policy loud.r: two lines"]
    );
    let audit = [
        r#"policy_name="quiet""#,
        r#"rule_result="fail""#,
        r#"policy_validation_mode="audit""#,
    ];
    eventually("the Audit result", || {
        (server.metric("kyverno_policy_results_total", &audit) == 1.0).then_some(())
    });
    assert_eq!(server.logged("could not be evaluated").len(), 3);
}

#[test]
fn a_bad_policy_stops_the_start_but_not_a_running_server() {
    let good = policy("p", "", "Pod", DENY);
    let bad = policy("p", "", "Pod", "validate: {patern: {}}");
    let folder = Folder::with(&[("policies/p.yaml", &bad)]);
    let complaint = "policies/p.yaml:5: spec.rules[0].validate.patern: unknown field `patern`; did you mean `pattern`?";
    assert_has(
        &folder.lintel("serve --policies policies", "").refused(),
        &[complaint],
    );

    folder.write("policies/p.yaml", &good);
    let server = Server::start(&folder, "--policies policies");
    for (half_written, count) in [(bad.as_str(), 1), ("", 2)] {
        folder.write("policies/p.yaml", half_written);
        eventually("the reload to fail", || {
            (server.logged("cannot reload").len() == count).then_some(())
        });
        assert_eq!(server.ask("/validate", &review(POD))["allowed"], false);
    }
    folder.write("policies/p.yaml", &policy("other", "", "Service", DENY));
    eventually("the new policy", || {
        (server.ask("/validate", &review(POD))["allowed"] == true).then_some(())
    });
    assert_eq!(
        server.metric(
            "kyverno_policy_changes_total",
            &[r#"policy_change_type="deleted""#]
        ),
        1.0
    );
    assert_eq!(
        server.metric("kyverno_policy_results_total", &[r#"policy_name="p""#]),
        0.0
    );
}

#[test]
fn a_policy_whose_failure_policy_changes_is_in_force_on_both_routes() {
    let folder = Folder::with(&[("p.yaml", &policy("p", "", "Pod", DENY))]);
    let server = Server::start(&folder, "--policies p.yaml");
    let is_denied = |route| server.ask(route, &review(POD))["allowed"] == false;
    assert_eq!(
        ["/validate/fail", "/validate/ignore"].map(is_denied),
        [true, false]
    );
    folder.write("p.yaml", &policy("p", "failurePolicy: Ignore", "Pod", DENY));
    eventually("the edit", || is_denied("/validate/ignore").then_some(()));
    assert!(is_denied("/validate/fail"));
}

#[test]
fn without_a_cluster_a_generate_rule_logs_what_it_would_make() {
    let folder = Folder::with(&[]);
    let server = Server::start(&folder, "--policies EXAMPLES/policies");
    assert_eq!(
        server.ask(
            "/validate",
            &review("{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}")
        )["allowed"],
        true
    );
    let objects: Vec<_> = server
        .logged("would generate")
        .iter()
        .map(|line| line["object"].clone())
        .collect();
    assert_eq!(
        objects,
        ["ConfigMap team-a/settings", "Secret team-a/pull-secret"]
    );
}

#[test]
fn a_service_is_called_only_where_the_operator_allows() {
    let service = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let context = format!(
        "context: [{{name: reply, apiCall: {{service: {{url: 'http://{}/verdict'}}}}}}]",
        service.local_addr().unwrap()
    );
    let deny = "deny: {conditions: [{key: '{{ reply.deny }}', operator: Equals, value: true}]}";
    let folder = Folder::with(&[(
        "p.yaml",
        &policy(
            "p",
            "",
            "Pod",
            &format!("{context}, validate: {{failureAction: Enforce, {deny}}}"),
        ),
    )]);
    assert_has(
        message(&Server::start(&folder, "--policies p.yaml").ask("/validate", &review(POD))),
        &["blocked;"],
    );

    let answering = std::thread::spawn(move || {
        let mut connection = service.accept().unwrap().0;
        let mut request = [0; 4096];
        let length = connection.read(&mut request).unwrap();
        connection
            .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 14\r\n\r\n{\"deny\":false}")
            .unwrap();
        (
            String::from_utf8_lossy(&request[..length]).to_lowercase(),
            service,
        )
    });
    let server = Server::start(&folder, "--policies p.yaml --allow-calls-to 127.0.0.1/32");
    assert_eq!(server.ask("/validate", &review(POD))["allowed"], true);
    // The service still listens, but now answers nobody.
    let (request, _service) = answering.join().unwrap();
    assert!(
        request.starts_with("get /verdict") && !request.contains("authorization"),
        "{request}"
    );
    assert_has(
        message(&server.ask("/validate?timeout=1s", &review(POD))),
        &["deadline"],
    );
}

#[test]
fn certificates_are_taken_up_live_and_callers_can_be_required_to_have_one() {
    let client = rcgen::generate_simple_self_signed(["api-server".into()]).unwrap();
    let folder = Folder::with(&[
        ("client.crt", &client.cert.pem()),
        ("client.key", &client.signing_key.serialize_pem()),
    ]);
    let server = Server::start(&folder, "--client-ca client.crt");
    let known_caller = || {
        run(
            server
                .curl("/healthz")
                .args(["--cert", "client.crt", "--key", "client.key"]),
            "",
        )
    };
    run(&mut server.curl("/healthz"), "").refused();
    known_caller().ok();

    let renewed = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    folder.write("certs/tls.crt", &renewed.cert.pem());
    eventually("the lone certificate to be refused", || {
        server.logged("cannot reload the certificates").pop()
    });
    known_caller().ok();
    folder.write("certs/tls.key", &renewed.signing_key.serialize_pem());
    folder.write("certs/ca.crt", &renewed.cert.pem());
    eventually("the new certificate", || {
        (known_caller().code == 0).then_some(())
    });
}

#[test]
fn a_stop_finishes_the_request_in_flight() {
    let folder = Folder::with(&[]);
    let server = Server::start(&folder, "");
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(folder.path("certs/ca.crt")).unwrap())
        .unwrap();
    #[allow(deprecated, reason = "ring is the provider that lintel is built with")]
    let config = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    );
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let session =
        rustls::ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    let mut stream =
        rustls::StreamOwned::new(session, TcpStream::connect(&server.address).unwrap());
    let body = review(POD).to_string();
    write!(
        stream,
        "POST /validate HTTP/1.1\r\nhost: localhost\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        body.len()
    )
    .unwrap();
    stream
        .read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()])
        .unwrap();

    server.terminate();
    eventually("the listener to close", || {
        TcpStream::connect(&server.address).err()
    });
    stream.write_all(body.as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert_has(&answer, &["200 OK", r#""allowed":true"#]);
    server.assert_clean_exit();
}
