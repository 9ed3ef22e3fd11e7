//! Policy reports, from the background scan and from admission.

use serde_json::{Value, json};

use crate::harness::Installed;
use crate::support::{
    AUDIT_EVERYTHING, assert_lacks, cluster_policy, documents, elements, indent, one_rule_policy,
    wait_for, wait_until,
};

const REQUIRE_OWNER_LABEL: &str = r#"
    validate:
      pattern:
        metadata:
          labels:
            owner: "?*"
"#;

/// Returns a policy whose one rule matches objects by kind and name.
fn policy_for_names(name: &str, kind: &str, pattern: &str, rule: &str) -> String {
    let spec = format!(
        "
        rules:
          - name: r
            match:
              any:
                - resources:
                    kinds: [{kind}]
                    names: [{pattern}]"
    );
    cluster_policy(name, &spec) + &indent(rule, 6)
}

/// Returns the report on the object with this name, or null.
fn find_report(cluster: &Installed, resources: &[&str], object: &str) -> Value {
    resources
        .iter()
        .flat_map(|resource| cluster.list(resource))
        .find(|report| report["scope"]["name"] == object)
        .unwrap_or_default()
}

/// Waits until an object's report has exactly these results, each written `policy=result`, and
/// returns the report.
#[track_caller]
fn wait_for_results(cluster: &Installed, object: &str, expected: &[&str]) -> Value {
    wait_for(
        &format!("the report on {object} to have {expected:?}"),
        || {
            let report = find_report(cluster, &["policyreports", "clusterpolicyreports"], object);
            let mut actual = Vec::new();
            for result in elements(&report["results"]) {
                actual.push(format!(
                    "{}={}",
                    result["policy"].as_str()?,
                    result["result"].as_str()?
                ));
            }
            (actual == expected).then_some(report)
        },
    )
}

#[test]
fn a_report_follows_its_object_the_policies_and_the_exceptions() {
    let cluster = Installed::with_values(
        "--set features.policyExceptions.enabled=true,features.policyExceptions.namespace=default",
    );
    cluster.kubectl("create configmap app-old");
    cluster.apply_and_wait_ready(&documents(&[
        policy_for_names("owned", "ConfigMap", "app-*", REQUIRE_OWNER_LABEL),
        policy_for_names("second", "ConfigMap", "app-*", AUDIT_EVERYTHING),
    ]));

    an_existing_object_is_reported(&cluster);
    an_edit_and_an_exception_change_the_results(&cluster);
    a_status_write_is_scanned_again(&cluster);
    a_restart_catches_up_and_rewrites_nothing(&cluster);

    cluster.kubectl("delete configmap app-new");
    wait_for_results(&cluster, "app-new", &[]);
    cluster.kubectl("delete clusterpolicy owned");
    cluster.wait_until_none("policyreports");
}

fn an_existing_object_is_reported(cluster: &Installed) {
    let report = wait_for_results(cluster, "app-old", &["owned=fail", "second=fail"]);
    let uid = cluster.uid("configmap app-old");
    assert_eq!(report["metadata"]["name"], uid);
    assert_eq!(report["metadata"]["ownerReferences"][0]["uid"], uid);
    assert_eq!(report["scope"]["uid"], uid);
    assert_eq!(
        report["summary"],
        json!({"pass": 0, "fail": 2, "warn": 0, "error": 0, "skip": 0})
    );
    cluster.wait_for_event(&[
        "PolicyViolation",
        "configmap/app-old",
        "policy owned/r fail",
    ]);
}

fn an_edit_and_an_exception_change_the_results(cluster: &Installed) {
    cluster.kubectl("label configmap app-old owner=ada");
    wait_for_results(cluster, "app-old", &["owned=pass", "second=fail"]);

    let exception = r#"
        apiVersion: kyverno.io/v2
        kind: PolicyException
        metadata:
          name: spare
        spec:
          exceptions:
            - policyName: second
              ruleNames: [r]
          match:
            any:
              - resources:
                  kinds: [ConfigMap]
    "#;
    cluster.apply(exception);
    let report = wait_for_results(cluster, "app-old", &["owned=pass", "second=skip"]);
    assert_eq!(report["results"][1]["properties"]["exceptions"], "spare");
}

/// A status write changes the managed fields but not the generation, which the scan otherwise uses
/// to skip unchanged objects.
fn a_status_write_is_scanned_again(cluster: &Installed) {
    let deny_kubectl = r#"
        validate:
          deny:
            conditions:
              any:
                - key: "{{ request.object.metadata.managedFields[].manager }}"
                  operator: AnyIn
                  value: [kubectl-*]
    "#;
    cluster.kubectl("create ingress door --default-backend web:80 --field-manager pipeline");
    cluster.apply_and_wait_ready(&one_rule_policy("managers", "Ingress", deny_kubectl));
    wait_for_results(cluster, "door", &["managers=pass"]);

    let patch = json!({"status": {"loadBalancer": {"ingress": [{"hostname": "door.example"}]}}});
    cluster.kubectl(&format!(
        "patch ingress door --subresource status --type merge -p {patch}"
    ));
    wait_for_results(cluster, "door", &["managers=fail"]);
    cluster.kubectl("delete clusterpolicy/managers ingress/door");
}

fn a_restart_catches_up_and_rewrites_nothing(cluster: &Installed) {
    cluster.while_down(|| {
        cluster.kubectl("delete clusterpolicy second");
        cluster.kubectl("create configmap app-new");
    });
    wait_for_results(cluster, "app-old", &["owned=pass"]);
    wait_for_results(cluster, "app-new", &["owned=fail"]);

    cluster.restart();
    wait_until("the scan to finish", || {
        cluster.metric("lintel_scanned_objects_total", &[]) >= 3.0
            && cluster.metric("lintel_queue_depth", &["reports"]) == 0.0
    });
    assert_eq!(cluster.metric("lintel_report_writes_total", &[]), 0.0);
}

#[test]
fn admission_results_are_reported_only_for_stored_objects() {
    let admission_only = r#"
        background: false
        rules:
          - name: r
            match:
              any:
                - resources:
                    kinds: [Namespace]
                    names: [team-*]
                    operations: [CREATE, UPDATE]
                    selector:
                      matchExpressions:
                        - {key: spared, operator: DoesNotExist}
            validate:
              pattern:
                metadata:
                  labels:
                    owner: "?*"
    "#;
    let add_label = r#"
        mutate:
          patchStrategicMerge:
            metadata:
              labels:
                seen: "yes"
    "#;
    let generate = r#"
        generate:
          apiVersion: v1
          kind: ConfigMap
          name: made
          namespace: "{{request.name}}"
          data: {}
    "#;
    // With Ignore it is on another webhook, so the first webhook allows the request.
    let deny_one = r#"
        failurePolicy: Ignore
        rules:
          - name: r
            match:
              any:
                - resources:
                    kinds: [Namespace]
                    names: [team-denied]
            validate:
              failureAction: Enforce
              deny: {}
    "#;
    let cluster = Installed::new();
    cluster.apply_and_wait_ready(&documents(&[
        cluster_policy("asked", admission_only),
        policy_for_names("labelled", "Namespace", "team-*", add_label),
        policy_for_names("made", "Namespace", "team-*", generate),
        cluster_policy("refuses", deny_one),
    ]));

    cluster.kubectl_error("create namespace team-denied");
    cluster.kubectl("create namespace team-trial --dry-run=server");
    cluster.kubectl("create namespace team-a");
    let report = wait_for_results(
        &cluster,
        "team-a",
        &["asked=fail", "labelled=pass", "made=pass"],
    );
    assert_eq!(
        report["results"][2]["properties"]["generated-resources"],
        "/v1, Kind=ConfigMap Name=made Namespace=team-a"
    );

    cluster.kubectl("label namespace team-a spared=yes");
    wait_for_results(&cluster, "team-a", &["labelled=pass", "made=pass"]);
    assert_eq!(cluster.list("clusterpolicyreports").len(), 1);
}

#[test]
fn reports_can_use_openreports_or_be_turned_off() {
    let cluster = Installed::with_values("--set openreports.enabled=true");
    cluster.apply_and_wait_ready(&policy_for_names(
        "owned",
        "ConfigMap",
        "app-*",
        REQUIRE_OWNER_LABEL,
    ));
    cluster.kubectl("create configmap app-a");
    wait_until("a report", || {
        find_report(&cluster, &["reports.openreports.io"], "app-a")["summary"]["fail"] == 1
    });

    cluster.helm_upgrade("--set features.policyReports.enabled=false");
    cluster.restart();
    wait_until("the controllers to start", || {
        let cleanup_queue = r#"lintel_queue_depth{controller_name="cleanup"}"#;
        cluster.metrics().contains(cleanup_queue)
    });
    assert_lacks(&cluster.metrics(), r#"controller_name="reports""#);
    cluster.assert_none("policyreports -A");
}
