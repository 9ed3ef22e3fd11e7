//! Generate and mutate-existing rules, with the chart's rights.

mod durability;
mod matrix;
mod trust;

use serde_json::{Value, json};

use crate::support::{Installed, assert_has, eventually, meanwhile, policy};

/// A rule that gives each trigger a ConfigMap of its name and `-made`, in `default`.
fn making(settings: &str) -> String {
    let address = "apiVersion: v1, kind: ConfigMap, namespace: default, name: '{{request.object.metadata.name}}-made'";
    format!(
        "generate: {{{address}, data: {{metadata: {{labels: {{number: 1}}}}, data: {{v: right}}}}, {settings}}}"
    )
}

fn made(cluster: &Installed) -> Vec<String> {
    cluster
        .names("configmaps")
        .into_iter()
        .filter_map(|name| Some(name.strip_suffix("-made")?.to_owned()))
        .collect()
}

fn await_drained(cluster: &Installed) {
    eventually("the UpdateRequests to go", || {
        cluster
            .names("updaterequests -n lintel")
            .is_empty()
            .then_some(())
    });
    eventually("the queue to drain", || {
        (cluster.metric("lintel_queue_depth", &[]) == 0.0).then_some(())
    });
}

#[test]
fn a_lacking_right_is_refused_and_a_missing_source_is_a_failure_that_heals() {
    let cluster = Installed::with("");
    let clone = "generate: {apiVersion: v1, kind: Secret, name: pull, namespace: '{{request.name}}', synchronize: true,
        clone: {namespace: default, name: pull}}";
    let cloning = policy("pull", "", "Namespace", clone);
    assert_has(
        &cluster.apply(&cloning).refused(),
        &[
            "create,delete,get,list,update for resource secrets",
            "ClusterRole labelled",
        ],
    );
    cluster.grant("secrets");
    cluster.enact(&cloning);

    cluster.kubectl("create namespace shop").ok();
    eventually("a failed request", || {
        cluster
            .kubectl("get updaterequests -n lintel")
            .ok()
            .contains("Failed")
            .then_some(())
    });
    let status = cluster.get("updaterequests -n lintel").unwrap()["items"][0]["status"].take();
    assert_has(
        status["message"].as_str().unwrap(),
        &["Secret default/pull does not exist"],
    );
    assert!(
        status["retryCount"].as_u64() > Some(0)
            && cluster.metric("lintel_background_failures_total", &[]) > 0.0
    );
    cluster.awaits_event(&["PolicyError", "clusterpolicy/pull", "does not exist"]);
    cluster.awaits_event(&["PolicyError", "namespace/shop"]);

    let owner = json!([{"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "uid": cluster.get("sa default").unwrap()["metadata"]["uid"]}]);
    cluster
        .apply(&format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: pull, ownerReferences: {owner}}}, stringData: {{a: b}}}}"
        ))
        .ok();
    cluster.awaits("secret pull -n shop", "/data", json!({"a": "Yg=="}));
    assert_eq!(
        cluster.get("secret pull -n shop").unwrap()["metadata"]["ownerReferences"],
        Value::Null
    );
    await_drained(&cluster);
}

#[test]
fn existing_triggers_count_only_where_asked_and_what_kyverno_made_is_adopted() {
    let cluster = Installed::with("");
    for name in ["old", "kyvernos", "left"] {
        cluster
            .kubectl(&format!("create serviceaccount {name}"))
            .ok();
    }
    let labels = "policy-name=mine policy-namespace= rule-name=r trigger-version=v1 trigger-kind=ServiceAccount trigger-namespace=default trigger-name=kyvernos";
    cluster
        .kubectl("create configmap kyvernos-made --from-literal=v=stale")
        .ok();
    cluster
        .kubectl(&format!(
            "label configmap kyvernos-made generate.kyverno.io/{}",
            labels.replace(' ', " generate.kyverno.io/")
        ))
        .ok();
    let uid = cluster.get("configmap kyvernos-made").unwrap()["metadata"]["uid"].take();

    let named = |names: &str, settings: &str| {
        policy(
            "mine",
            "",
            &format!("ServiceAccount], names: [{names}"),
            &making(settings),
        )
    };
    cluster.enact(&named("old, kyvernos", "synchronize: true"));
    cluster.awaits("configmap kyvernos-made", "/data/v", json!("right"));
    await_drained(&cluster);
    assert_eq!(
        (
            made(&cluster),
            &cluster.get("configmap kyvernos-made").unwrap()["metadata"]["uid"]
        ),
        (vec!["kyvernos".into()], &uid)
    );

    cluster.enact(&named(
        "old, kyvernos",
        "synchronize: true, generateExisting: true",
    ));
    cluster.awaits("configmap old-made", "/data/v", json!("right"));
    let renamed = named("old, kyvernos", "synchronize: true").replace("name: r,", "name: other,");
    assert_has(&cluster.apply(&renamed).refused(), &["immutable fields"]);

    // All is read again after a restart, and nothing is written.
    cluster.script("restart", "").ok();
    let runs = || {
        cluster.metric(
            "kyverno_controller_reconcile_total",
            &[r#"controller_name="update-requests""#],
        )
    };
    eventually("the objects to be checked", || {
        (runs() >= 2.0).then_some(())
    });
    await_drained(&cluster);
    assert_eq!(
        (
            made(&cluster),
            cluster.metric("lintel_background_writes_total", &[])
        ),
        (vec!["kyvernos".into(), "old".into()], 0.0)
    );
}

#[test]
fn removing_a_crd_deletes_nothing() {
    let cluster = Installed::with("");
    cluster.add_widgets();
    cluster.enact(&policy(
        "widgets",
        "",
        "Widget",
        &making("synchronize: true"),
    ));
    for name in ["deleted", "vanished"] {
        cluster
            .apply(&format!(
                "{{apiVersion: example.com/v1, kind: Widget, metadata: {{name: {name}}}}}"
            ))
            .ok();
    }
    eventually("both objects", || (made(&cluster).len() == 2).then_some(()));
    cluster.kubectl("delete widget deleted").ok();
    cluster.awaits("configmap deleted-made", "", Value::Null);

    cluster.kubectl("delete crd widgets.example.com").ok();
    await_drained(&cluster);
    cluster
        .kubectl("delete crd clusterpolicies.kyverno.io")
        .ok();
    cluster.awaits("configmap lintel-ledger -n lintel", "/data", Value::Null);
    assert_eq!(made(&cluster), ["vanished"]);
}

#[test]
fn fights_and_loops_are_stopped_with_a_message() {
    let cluster = Installed::with("");
    let looping = policy(
        "loop",
        "",
        "ConfigMap], names: [seed*",
        &format!("skipBackgroundRequests: false, {}", making("")),
    );
    cluster.enact(
        &(policy(
            "fought",
            "useServerSideApply: true",
            "ServiceAccount",
            &making("synchronize: true"),
        ) + &looping),
    );
    cluster.kubectl("create configmap seed").ok();
    cluster.awaits_event(&["PolicyError", "it made ConfigMap default/seed-made itself"]);

    cluster.kubectl("create serviceaccount a").ok();
    cluster.awaits("configmap a-made", "/data", json!({"v": "right"}));
    let rival = || {
        drop(
            cluster
                .kubectl(r#"patch configmap a-made -p {"data":{"v":"wrong","own":"kept"}}"#)
                .ok(),
        )
    };
    meanwhile(rival, || {
        cluster.awaits_event(&["PolicyError", "something else keeps changing data.v"])
    });
    cluster.awaits(
        "configmap a-made",
        "/data",
        json!({"v": "right", "own": "kept"}),
    );
    assert_eq!(made(&cluster), ["a", "seed"]);
}

#[test]
fn deletions_and_subresources_trigger_and_targets_are_patched_once() {
    let cluster = Installed::with("");
    for (name, picked) in [
        ("one", true),
        ("two", true),
        ("spared", true),
        ("other", false),
    ] {
        cluster.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{picked: '{picked}'}}}}, data: {{log: ''}}}}")).ok();
    }
    cluster
        .kubectl("create deployment web --image web --replicas 0")
        .ok();
    let targets = "mutate: {mutateExistingOnPolicyUpdate: true, patchStrategicMerge: {data: {log: '{{target.data.log}}{{mark}}'}},
        targets: [{apiVersion: '*', kind: ConfigMap, namespace: default, selector: {matchLabels: {picked: 'true'}},
            context: [{name: mark, variable: {value: x}}],
            preconditions: {all: [{key: '{{target.metadata.name}}', operator: NotEquals, value: spared}]}}]}";
    let policies = [
        policy("patch", "", "Deployment], operations: [CREATE", targets),
        policy(
            "farewell",
            "",
            "ServiceAccount], operations: [DELETE",
            &making("synchronize: true"),
        ),
        policy(
            "scaled",
            "background: false",
            "Deployment/scale",
            &making(""),
        ),
    ];
    cluster.enact(&policies.concat());
    let logs = || {
        cluster
            .kubectl("get configmaps one two spared other -o jsonpath={.items[*].data.log}")
            .ok()
    };
    eventually("the targets to be patched", || {
        (logs() == "x x  ").then_some(())
    });

    cluster.kubectl("create serviceaccount gone").ok();
    cluster.kubectl("delete serviceaccount gone").ok();
    cluster.kubectl("scale deployment web --replicas 1").ok();
    cluster
        .kubectl("create deployment second --image web --replicas 0")
        .ok();
    await_drained(&cluster);
    assert_eq!(
        (made(&cluster), logs()),
        (vec!["gone".into(), "web".into()], "xx xx  ".into())
    );
}
