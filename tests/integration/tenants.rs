//! What one namespace's load and policies can do to the cluster's policies and to other namespaces.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{
    Folder, Installed, Server, TeamRule, assert_has, eventually, policy, review, run,
};

const IGNORE: &str = "failurePolicy: Ignore, background: false";

fn pod_in(namespace: &str, padding: usize) -> Value {
    let mut review = review(&format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: web, namespace: {namespace}}}}}"
    ));
    review["request"]["namespace"] = namespace.into();
    review["request"]["object"]["spec"] = json!({"padding": vec![json!({"a": 0}); padding]});
    review
}

/// A rule that waits for a service which never answers.
fn waiting_for(service: &TcpListener) -> String {
    let call = format!(
        "{{service: {{url: 'http://{}/'}}}}",
        service.local_addr().unwrap()
    );
    let deny = "deny: {conditions: [{key: '{{ reply }}', operator: Equals, value: 1}]}";
    format!(
        "context: [{{name: reply, apiCall: {call}}}], validate: {{failureAction: Enforce, {deny}}}"
    )
}

#[test]
fn a_tenants_policy_cannot_use_up_the_time_of_the_clusters() {
    // It fails only on its second round, as its lookup has a default.
    let context = "context: [{name: open, apiCall: {urlPath: /absent, default: false}}]";
    let deny = "deny: {conditions: [{key: '{{ open }}', operator: Equals, value: false}]}";
    let closed = policy(
        "closed",
        IGNORE,
        "Pod",
        &format!("{context}, validate: {{failureAction: Enforce, {deny}}}"),
    );
    let endless = format!(
        "{{{{ request.object{} | length(@) }}}}",
        " | [@, @]".repeat(60)
    );
    let slow = format!(
        "validate: {{failureAction: Enforce, deny: {{conditions: [{{key: '{endless}', operator: Equals, value: 0}}]}}}}"
    );
    let own = |number: usize| {
        policy(
            &format!("slow-{number}, namespace: shop"),
            IGNORE,
            "Pod",
            &slow,
        )
        .replace("ClusterPolicy", "Policy")
    };
    let folder = Folder::with(&[("p.yaml", &(closed + &(0..300).map(own).collect::<String>()))]);
    let server = Server::start(&folder, "--policies p.yaml");

    let response = server.ask("/validate/ignore?timeout=5s", &pod_in("shop", 0));
    assert_has(
        response["status"]["message"].as_str().unwrap(),
        &["closed:"],
    );
}

#[test]
fn a_tenant_that_is_out_of_memory_is_told_when_to_retry_and_the_others_are_served() {
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let waiting = policy(
        "waiting",
        IGNORE,
        "Pod], namespaces: [busy",
        &waiting_for(&service),
    );
    let folder = Folder::with(&[("p.yaml", &waiting)]);
    // One tenant may hold 10 MiB, and each of its reviews takes 6.
    let server = Server::start(
        &folder,
        "--policies p.yaml --allow-calls-to 127.0.0.1/32 --memory-limit 32Mi",
    );
    let heavy = pod_in("busy", 8_000);

    std::thread::scope(|scope| {
        scope.spawn(|| server.ask("/validate?timeout=30s", &heavy));
        let _call_of_the_first_review = service.accept().unwrap();
        let mut second = server.curl("/validate?timeout=1s");
        let refusal = run(
            second.args(["--http1.1", "--include", "--data-binary", "@-"]),
            &heavy.to_string(),
        )
        .ok();
        assert_has(&refusal, &["429 Too Many Requests", "retry-after: 1"]);
        assert_eq!(
            server.ask("/validate?timeout=30s", &pod_in("other", 3_000))["allowed"],
            true
        );
    });

    // What could never fit is denied, as a refusal would admit it under Ignore.
    let mut huge = pod_in("other", 0);
    huge["request"]["object"]["spec"] = "x".repeat(11 << 20).into();
    assert_has(
        server.ask("/validate", &huge)["status"]["message"]
            .as_str()
            .unwrap(),
        &["over 10 MiB"],
    );
}

const NO_ROOT: &str = "
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-root}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts]}]
  validations: [{expression: object.metadata.name != 'root'}]";

const EXCEPTIONS_OF_SHOP: &str = "
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: everything, namespace: shop}
spec:
  exceptions: [{policyName: teams, ruleNames: ['*']}]
  match: {any: [{resources: {kinds: [ConfigMap], namespaces: ['*']}}]}
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: everything, namespace: shop}
spec:
  policyRefs: [{kind: ValidatingPolicy, name: no-root}]";

#[test]
fn a_confined_exception_lifts_rules_only_in_its_namespace() {
    let values = ["enabled=true", "namespace=*", "confine=true"]
        .map(|it| format!("features.policyExceptions.{it}"));
    let cluster = Installed::with(&format!("--set {}", values.join(",")));
    cluster.kubectl("create namespace shop").ok();
    cluster.apply(NO_ROOT).ok();
    cluster.enact(&TeamRule::policy());
    let requests = [
        TeamRule::DENIED,
        "create serviceaccount root --dry-run=server",
    ];
    let admitted_in = |namespace: &str| {
        requests.map(|it| cluster.kubectl(&format!("{it} -n {namespace}")).code == 0)
    };
    eventually("both policies", || {
        (admitted_in("shop") == [false, false]).then_some(())
    });

    cluster.apply(EXCEPTIONS_OF_SHOP).ok();
    eventually("both exceptions", || {
        (admitted_in("shop") == [true, true]).then_some(())
    });
    assert_eq!(admitted_in("default"), [false, false]);
}
