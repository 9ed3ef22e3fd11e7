//! Policy reports, from the scan and from requests.

use serde_json::{Value, json};

use crate::support::{Installed, eventually, policy};

const OWNED: &str = "validate: {pattern: {metadata: {labels: {owner: '?*'}}}}";

fn report(cluster: &Installed, kinds: &str, name: &str) -> Value {
    let all = cluster.get(kinds).unwrap_or_default()["items"].take();
    all.as_array()
        .into_iter()
        .flatten()
        .find(|it| it["scope"]["name"] == name)
        .cloned()
        .unwrap_or_default()
}

/// Waits until an object's report has just these results, each as `policy=result`. Gives the
/// report.
#[track_caller]
fn reports(cluster: &Installed, name: &str, wanted: &str) -> Value {
    eventually(&format!("the report on {name} to be {wanted:?}"), || {
        let report = report(cluster, "policyreports,clusterpolicyreports", name);
        let told = |it: &Value| {
            ["policy", "result"]
                .map(|field| it[field].as_str().unwrap())
                .join("=")
        };
        let found = report["results"]
            .as_array()
            .into_iter()
            .flatten()
            .map(told)
            .collect::<Vec<_>>()
            .join(" ");
        (found == wanted).then_some(report)
    })
}

#[test]
fn a_report_follows_its_object_the_policies_and_the_exceptions() {
    let cluster = Installed::with(
        "--set features.policyExceptions.enabled=true,features.policyExceptions.namespace=default",
    );
    cluster.kubectl("create configmap app-old").ok();
    let apps = "ConfigMap], names: [app-*";
    cluster.enact(
        &(policy("owned", "", apps, OWNED) + &policy("second", "", apps, "validate: {deny: {}}")),
    );
    let first = reports(&cluster, "app-old", "owned=fail second=fail");
    let uid = cluster.get("configmap app-old").unwrap()["metadata"]["uid"].take();
    assert_eq!(
        [
            &first["metadata"]["name"],
            &first["metadata"]["ownerReferences"][0]["uid"],
            &first["scope"]["uid"]
        ],
        [&uid; 3]
    );
    assert_eq!(
        first["summary"],
        json!({"pass": 0, "fail": 2, "warn": 0, "error": 0, "skip": 0})
    );
    cluster.awaits_event(&[
        "PolicyViolation",
        "configmap/app-old",
        "policy owned/r fail",
    ]);

    cluster.kubectl("label configmap app-old owner=ada").ok();
    reports(&cluster, "app-old", "owned=pass second=fail");
    cluster.apply("{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: spare}, spec: {exceptions: [{policyName: second, ruleNames: [r]}], match: {any: [{resources: {kinds: [ConfigMap]}}]}}}").ok();
    assert_eq!(
        reports(&cluster, "app-old", "owned=pass second=skip")["results"][1]["properties"]["exceptions"],
        "spare"
    );

    // A write of the status changes the managed fields, but not the generation by which a scan
    // knows what it has seen.
    let by_kubectl = "validate: {deny: {conditions: {any: [{operator: AnyIn, value: ['kubectl-*'],
        key: '{{ request.object.metadata.managedFields[].manager }}'}]}}}";
    cluster
        .kubectl("create ingress door --default-backend web:80 --field-manager pipeline")
        .ok();
    cluster.enact(&policy("managers", "", "Ingress", by_kubectl));
    reports(&cluster, "door", "managers=pass");
    let status = r#"{"status":{"loadBalancer":{"ingress":[{"hostname":"door.example"}]}}}"#;
    cluster
        .kubectl(&format!(
            "patch ingress door --subresource status --type merge -p {status}"
        ))
        .ok();
    reports(&cluster, "door", "managers=fail");
    cluster
        .kubectl("delete clusterpolicy/managers ingress/door")
        .ok();

    cluster.while_down(|| {
        cluster.kubectl("delete clusterpolicy second").ok();
        cluster.kubectl("create configmap app-new").ok();
    });
    reports(&cluster, "app-old", "owned=pass");
    reports(&cluster, "app-new", "owned=fail");

    // A second scan writes nothing.
    cluster.script("restart", "").ok();
    let is_done = || {
        cluster.metric("lintel_scanned_objects_total", &[]) >= 3.0
            && cluster.metric("lintel_queue_depth", &["reports"]) == 0.0
    };
    eventually("the scan", || is_done().then_some(()));
    assert_eq!(cluster.metric("lintel_report_writes_total", &[]), 0.0);

    cluster.kubectl("delete configmap app-new").ok();
    reports(&cluster, "app-new", "");
    cluster.kubectl("delete clusterpolicy owned").ok();
    eventually("the last report to go", || {
        cluster.names("policyreports").is_empty().then_some(())
    });
}

#[test]
fn what_only_a_request_tells_is_reported_once_it_is_stored() {
    let cluster = Installed::with("");
    let team = "Namespace], names: [team-*";
    let making = "generate: {apiVersion: v1, kind: ConfigMap, name: made, namespace: '{{request.name}}', data: {}}";
    let policies = [
        policy(
            "asked",
            "background: false",
            &format!(
                "{team}], selector: {{matchExpressions: [{{key: spared, operator: DoesNotExist}}]}}, operations: [CREATE, UPDATE"
            ),
            OWNED,
        ),
        policy(
            "labelled",
            "",
            team,
            "mutate: {patchStrategicMerge: {metadata: {labels: {seen: 'yes'}}}}",
        ),
        policy("made", "", team, making),
        policy(
            "refuses",
            "failurePolicy: Ignore",
            "Namespace], names: [team-denied",
            "validate: {failureAction: Enforce, deny: {}}",
        ),
    ];
    cluster.enact(&policies.concat());
    cluster.kubectl("create namespace team-denied").refused();
    cluster
        .kubectl("create namespace team-trial --dry-run=server")
        .ok();
    cluster.kubectl("create namespace team-a").ok();
    let report = reports(&cluster, "team-a", "asked=fail labelled=pass made=pass");
    assert_eq!(
        report["results"][2]["properties"]["generated-resources"],
        "/v1, Kind=ConfigMap Name=made Namespace=team-a"
    );
    cluster.kubectl("label namespace team-a spared=yes").ok();
    reports(&cluster, "team-a", "labelled=pass made=pass");
    assert_eq!(cluster.names("clusterpolicyreports").len(), 1);
}

#[test]
fn they_can_be_of_openreports_or_be_turned_off() {
    let cluster = Installed::with("--set openreports.enabled=true");
    cluster.enact(&policy("owned", "", "ConfigMap], names: [app-*", OWNED));
    cluster.kubectl("create configmap app-a").ok();
    eventually("a report", || {
        (report(&cluster, "reports.openreports.io", "app-a")["summary"]["fail"] == 1).then_some(())
    });

    cluster.helm("upgrade lintel charts/lintel --reuse-values --set features.policyReports.enabled=false").ok();
    cluster.script("restart", "").ok();
    eventually("the controllers", || {
        cluster
            .metrics_of(1)
            .contains(r#"lintel_queue_depth{controller_name="cleanup"}"#)
            .then_some(())
    });
    assert!(
        !cluster
            .metrics_of(1)
            .contains(r#"controller_name="reports""#)
    );
    assert_eq!(cluster.names("policyreports -A"), [""; 0]);
}
