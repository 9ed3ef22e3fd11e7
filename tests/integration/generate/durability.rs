//! No admitted trigger goes without its object.

use super::{await_drained, made, making};
use crate::support::{Installed, eventually, policy};

fn accounts(prefix: &str, count: usize) -> String {
    let account = |number| {
        format!(
            "---\n{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {prefix}{number:03}}}}}\n"
        )
    };
    (0..count).map(account).collect()
}

fn triggers(cluster: &Installed) -> Vec<String> {
    cluster
        .names("serviceaccounts")
        .into_iter()
        .filter(|name| name != "default")
        .collect()
}

#[test]
fn a_crash_and_an_outage_lose_no_work_and_a_denied_request_makes_nothing() {
    let cluster = Installed::with("--set workers=1");
    cluster.enact(&policy("each", "", "ServiceAccount", &making("")));
    let refusing =
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: later},
        webhooks: [{name: later.example.com, sideEffects: None, admissionReviewVersions: [v1],
            clientConfig: {service: {namespace: default, name: absent}},
            matchConditions: [{name: it, expression: \"object.metadata.name == 'refused'\"}],
            rules: [{apiGroups: [''], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE]}]}]}";
    cluster.apply(refusing).ok();
    eventually("the other webhook", || {
        (cluster
            .kubectl("create serviceaccount refused --dry-run=server")
            .code
            != 0)
            .then_some(())
    });
    cluster.kubectl("create serviceaccount refused").refused();
    assert_eq!(cluster.names("updaterequests -n lintel").len(), 1);

    let burst = |prefix: &str, fault: &dyn Fn()| {
        std::thread::scope(|scope| {
            scope.spawn(|| cluster.kubectl_with("create -f -", &accounts(prefix, 150)));
            eventually("the burst to begin", || {
                triggers(&cluster)
                    .iter()
                    .any(|name| name.starts_with(prefix))
                    .then_some(())
            });
            fault();
        });
    };
    burst("crash", &|| {
        cluster.crash("lintel");
        cluster.script("restart", "").ok();
    });
    burst("outage", &|| cluster.outage(5));

    eventually("every object", || {
        (made(&cluster) == triggers(&cluster)).then_some(())
    });
    await_drained(&cluster);
    assert_eq!(made(&cluster), triggers(&cluster));
}

#[test]
fn past_the_cap_it_admits_and_catches_up() {
    let cluster = Installed::with("--set config.updateRequestThreshold=0");
    cluster.enact(&policy(
        "each",
        "",
        "ServiceAccount], operations: [CREATE, DELETE",
        &making(""),
    ));
    cluster.apply(&accounts("a", 120)).ok();
    assert_eq!(cluster.names("updaterequests -n lintel").len(), 1);
    eventually("every object", || {
        (made(&cluster) == triggers(&cluster)).then_some(())
    });

    // No list could find a trigger that is gone, so failurePolicy decides.
    assert!(
        cluster
            .kubectl("delete serviceaccount a000")
            .refused()
            .contains("updateRequestThreshold")
    );
}
