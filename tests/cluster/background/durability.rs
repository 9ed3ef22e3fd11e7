//! Every admitted trigger gets its generated object, whatever fails in between.

use super::{GeneratePolicy, generated_names, wait_until_idle};
use crate::harness::Installed;
use crate::harness::fixtures::object;
use crate::support::{assert_contains, documents, wait_until};

/// A webhook without a server, which therefore rejects the ServiceAccount `refused`.
const FAILING_WEBHOOK: &str = r#"
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata:
      name: later
    webhooks:
      - name: later.example.com
        sideEffects: None
        admissionReviewVersions: [v1]
        clientConfig:
          service: {namespace: default, name: absent}
        matchConditions:
          - name: refused
            expression: object.metadata.name == 'refused'
        rules:
          - apiGroups: [""]
            apiVersions: [v1]
            resources: [serviceaccounts]
            operations: [CREATE]
"#;

fn service_accounts(prefix: &str, count: usize) -> String {
    let accounts: Vec<_> = (0..count)
        .map(|number| object("v1", "ServiceAccount", &format!("{prefix}{number:03}")))
        .collect();
    documents(&accounts)
}

fn trigger_names(cluster: &Installed) -> Vec<String> {
    let mut names = cluster.names("serviceaccounts");
    names.retain(|name| name != "default");
    names
}

/// Causes a fault while 150 triggers are being created. Some of those requests fail.
fn interrupt_a_burst(cluster: &Installed, prefix: &str, fault: impl FnOnce()) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            cluster.try_kubectl_with_stdin("create -f -", &service_accounts(prefix, 150))
        });
        wait_until("the burst to begin", || {
            trigger_names(cluster)
                .iter()
                .any(|name| name.starts_with(prefix))
        });
        fault();
    });
}

#[test]
fn a_crash_and_an_outage_lose_no_work_and_a_denied_request_generates_nothing() {
    let cluster = Installed::with_values("--set workers=1");
    cluster.apply_and_wait_ready(&GeneratePolicy::default().to_yaml());

    // lintel admits this request and queues its work, but another webhook rejects it.
    cluster.apply(FAILING_WEBHOOK);
    cluster.wait_until_denied(
        "create serviceaccount refused --dry-run=server",
        "later.example.com",
    );
    cluster.kubectl_error("create serviceaccount refused");
    assert_eq!(cluster.list("updaterequests -n lintel").len(), 1);

    interrupt_a_burst(&cluster, "crash", || {
        cluster.crash();
        cluster.restart();
    });
    interrupt_a_burst(&cluster, "outage", || cluster.api_server_outage(5));

    wait_until("every trigger to have its object", || {
        generated_names(&cluster) == trigger_names(&cluster)
    });
    wait_until_idle(&cluster);
    assert_eq!(generated_names(&cluster), trigger_names(&cluster));
}

#[test]
fn above_the_update_request_threshold_lintel_admits_and_catches_up() {
    let policy = GeneratePolicy {
        resources: "
            kinds: [ServiceAccount]
            operations: [CREATE, DELETE]",
        ..Default::default()
    };
    let cluster = Installed::with_values("--set config.updateRequestThreshold=0");
    cluster.apply_and_wait_ready(&policy.to_yaml());

    cluster.apply(&service_accounts("a", 120));
    assert_eq!(cluster.list("updaterequests -n lintel").len(), 1);
    wait_until("every trigger to have its object", || {
        generated_names(&cluster) == trigger_names(&cluster)
    });

    // lintel catches up by listing triggers, which cannot find a deleted one. So the failure policy
    // decides about a deletion.
    let refusal = cluster.kubectl_error("delete serviceaccount a000");
    assert_contains(&refusal, "updateRequestThreshold");
}
