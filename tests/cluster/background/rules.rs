//! What triggers a rule, and what lintel does when a rule cannot be applied.

use serde_json::{Value, json};

use super::{GeneratePolicy, generated_names, wait_until_idle};
use crate::harness::Installed;
use crate::harness::fixtures::widget;
use crate::support::{
    assert_contains, assert_contains_all, cluster_policy, documents, one_rule_policy, repeat_while,
    wait_for, wait_until,
};

#[test]
fn a_clone_needs_permissions_and_is_retried_until_its_source_exists() {
    let rule = r#"
        generate:
          apiVersion: v1
          kind: Secret
          name: pull
          namespace: "{{request.name}}"
          synchronize: true
          clone: {namespace: default, name: pull}
    "#;
    let source = r#"
        apiVersion: v1
        kind: Secret
        metadata:
          name: pull
          ownerReferences:
            - {apiVersion: v1, kind: ServiceAccount, name: default, uid: $UID}
        stringData: {a: b}
    "#;
    let policy = one_rule_policy("pull", "Namespace", rule);
    let cluster = Installed::new();
    assert_contains_all(
        &cluster.try_apply(&policy).failure(),
        &[
            "create,delete,get,list,update for resource secrets",
            "ClusterRole labelled",
        ],
    );
    cluster.grant("secrets");
    cluster.apply_and_wait_ready(&policy);

    cluster.kubectl("create namespace shop");
    let status = wait_for("a failed request", || {
        let status = cluster.get("updaterequests -n lintel")["items"][0]["status"].clone();
        (status["state"] == "Failed").then_some(status)
    });
    assert_contains(&cluster.kubectl("get updaterequests -n lintel"), "Failed");
    assert_contains(
        status["message"].as_str().unwrap(),
        "Secret default/pull does not exist",
    );
    assert!(status["retryCount"].as_u64().unwrap() > 0);
    assert!(cluster.metric("lintel_background_failures_total", &[]) > 0.0);
    cluster.wait_for_metric("kyverno_updaterequest_total", &[], 1.0);
    cluster.wait_for_event(&["PolicyError", "clusterpolicy/pull", "does not exist"]);
    cluster.wait_for_event(&["PolicyError", "namespace/shop"]);

    cluster.apply(&source.replace("$UID", &cluster.uid("serviceaccount default")));
    cluster.wait_for_field("secret pull -n shop", "/data", json!({"a": "Yg=="}));
    let clone = cluster.get("secret pull -n shop");
    assert_eq!(clone["metadata"]["ownerReferences"], Value::Null);
    wait_until_idle(&cluster);
}

#[test]
fn existing_triggers_need_generate_existing_and_kyvernos_objects_are_adopted() {
    let made_by_kyverno = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: kyvernos-made
          labels:
            generate.kyverno.io/policy-name: mine
            generate.kyverno.io/policy-namespace: ""
            generate.kyverno.io/rule-name: r
            generate.kyverno.io/trigger-version: v1
            generate.kyverno.io/trigger-kind: ServiceAccount
            generate.kyverno.io/trigger-namespace: default
            generate.kyverno.io/trigger-name: kyvernos
        data: {v: stale}
    "#;
    let policy = GeneratePolicy {
        name: "mine",
        resources: "
            kinds: [ServiceAccount]
            names: [old, kyvernos]",
        generate: "synchronize: true",
        ..Default::default()
    };
    let cluster = Installed::new();
    for name in ["old", "kyvernos", "left"] {
        cluster.kubectl(&format!("create serviceaccount {name}"));
    }
    cluster.create(made_by_kyverno);
    let uid = cluster.uid("configmap kyvernos-made");

    cluster.apply_and_wait_ready(&policy.to_yaml());
    cluster.wait_for_field("configmap kyvernos-made", "/data/v", "right");
    wait_until_idle(&cluster);
    assert_eq!(generated_names(&cluster), ["kyvernos"]);
    assert_eq!(cluster.uid("configmap kyvernos-made"), uid);

    let for_existing = GeneratePolicy {
        generate: "
            synchronize: true
            generateExisting: true",
        ..policy
    };
    cluster.apply_and_wait_ready(&for_existing.to_yaml());
    cluster.wait_for_field("configmap old-made", "/data/v", "right");
    let rule_renamed = policy.to_yaml().replace("- name: r\n", "- name: other\n");
    assert_contains(
        &cluster.try_apply(&rule_renamed).failure(),
        "immutable fields",
    );

    // After a restart, lintel checks both objects again and writes nothing.
    cluster.restart();
    wait_until("the objects to be checked", || {
        cluster.reconcile_count(r#"controller_name="update-requests""#) >= 2.0
    });
    wait_until_idle(&cluster);
    assert_eq!(generated_names(&cluster), ["kyvernos", "old"]);
    assert_eq!(cluster.metric("lintel_background_writes_total", &[]), 0.0);
}

#[test]
fn removing_a_crd_deletes_no_generated_object() {
    let policy = GeneratePolicy {
        resources: "kinds: [Widget]",
        generate: "synchronize: true",
        ..Default::default()
    };
    let cluster = Installed::new();
    cluster.add_widgets();
    cluster.apply_and_wait_ready(&policy.to_yaml());
    cluster.apply(&documents(&[widget("deleted"), widget("vanished")]));
    wait_until("both objects", || generated_names(&cluster).len() == 2);

    cluster.kubectl("delete widget deleted");
    cluster.wait_until_deleted("configmap deleted-made");

    cluster.kubectl("delete crd widgets.example.com");
    wait_until_idle(&cluster);
    cluster.kubectl("delete crd clusterpolicies.kyverno.io");
    wait_until("lintel to drop its stored state", || {
        let state = cluster.try_get("configmap lintel-ledger -n lintel");
        state.is_none_or(|state| state["data"].is_null())
    });
    assert_eq!(generated_names(&cluster), ["vanished"]);
}

#[test]
fn loops_and_fights_with_other_writers_are_stopped_with_an_event() {
    let triggers_itself = GeneratePolicy {
        name: "loop",
        rule: "skipBackgroundRequests: false",
        resources: "
            kinds: [ConfigMap]
            names: [seed*]",
        ..Default::default()
    };
    let contested = GeneratePolicy {
        name: "fought",
        spec: "useServerSideApply: true",
        generate: "synchronize: true",
        ..Default::default()
    };
    let cluster = Installed::new();
    cluster.apply_and_wait_ready(&documents(&[
        contested.to_yaml(),
        triggers_itself.to_yaml(),
    ]));

    cluster.kubectl("create configmap seed");
    cluster.wait_for_event(&["PolicyError", "it made ConfigMap default/seed-made itself"]);

    cluster.kubectl("create serviceaccount a");
    cluster.wait_for_field("configmap a-made", "/data", json!({"v": "right"}));
    let overwrite = |_| {
        cluster.kubectl(r#"patch configmap a-made -p {"data":{"v":"wrong","own":"kept"}}"#);
    };
    repeat_while(overwrite, || {
        cluster.wait_for_event(&["PolicyError", "something else keeps changing data.v"]);
    });
    cluster.wait_for_field(
        "configmap a-made",
        "/data",
        json!({"v": "right", "own": "kept"}),
    );
    assert_eq!(generated_names(&cluster), ["a", "seed"]);
}

/// Appends an `x` to the log of each picked ConfigMap but `spared`, whenever a Deployment is
/// created.
const MUTATE_EXISTING_SPEC: &str = r#"
    rules:
      - name: r
        match:
          any:
            - resources:
                kinds: [Deployment]
                operations: [CREATE]
        mutate:
          mutateExistingOnPolicyUpdate: true
          targets:
            - apiVersion: "*"
              kind: ConfigMap
              namespace: default
              selector:
                matchLabels:
                  picked: "true"
              context:
                - name: mark
                  variable: {value: x}
              preconditions:
                all:
                  - key: "{{target.metadata.name}}"
                    operator: NotEquals
                    value: spared
          patchStrategicMerge:
            data:
              log: "{{target.data.log}}{{mark}}"
"#;

#[test]
fn deletions_and_subresources_are_triggers_and_targets_are_patched_once() {
    let cluster = Installed::new();
    let targets = ["one", "two", "spared", "other"];
    for name in targets {
        cluster.kubectl(&format!("create configmap {name} --from-literal log="));
    }
    cluster.kubectl("label configmap one two spared picked=true");
    cluster.kubectl("label configmap other picked=false");
    cluster.kubectl("create deployment web --image web --replicas 0");
    let logs =
        || targets.map(|name| cluster.get(&format!("configmap {name}"))["data"]["log"].take());

    let on_deletion = GeneratePolicy {
        name: "farewell",
        resources: "
            kinds: [ServiceAccount]
            operations: [DELETE]",
        generate: "synchronize: true",
        ..Default::default()
    };
    let on_scale = GeneratePolicy {
        name: "scaled",
        spec: "background: false",
        resources: "kinds: [Deployment/scale]",
        ..Default::default()
    };
    cluster.apply_and_wait_ready(&documents(&[
        cluster_policy("patch", MUTATE_EXISTING_SPEC),
        on_deletion.to_yaml(),
        on_scale.to_yaml(),
    ]));
    wait_until("the targets to be patched", || logs() == ["x", "x", "", ""]);

    cluster.kubectl("create serviceaccount gone");
    cluster.kubectl("delete serviceaccount gone");
    cluster.kubectl("scale deployment web --replicas 1");
    cluster.kubectl("create deployment second --image web --replicas 0");
    wait_until_idle(&cluster);
    assert_eq!(generated_names(&cluster), ["gone", "web"]);
    assert_eq!(logs(), ["xx", "xx", "", ""]);
}
