//! Cleanup policies, the ttl label, the annotations of deleted policies, and orphaned finalizers.

use serde_json::{Value, json};

use crate::support::{Gate, Installed, WIDGETS, assert_has, eventually, meanwhile, policy};

fn config_map(name: &str, metadata: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, {metadata}}}}}\n")
}

/// The run has listed all the drafts by the time that it reaches the first gate.
fn change_things_during_the_run(cluster: &Installed, [first, second]: [Gate; 2]) {
    first.meanwhile(|| {
        cluster
            .kubectl("label configmap draft-2-relabelled spare=default")
            .ok();
        cluster
            .kubectl("label configmap draft-3-touched other=label")
            .ok();
    });
    second.meanwhile(|| {
        cluster
            .kubectl("create configmap lintel-pause -n lintel --from-literal=mode=audit")
            .ok();
        eventually("the pause", || {
            (cluster.metric("lintel_paused", &[]) == 1.0).then_some(())
        });
    });
    cluster.awaits("configmap draft-4-gate", "", Value::Null);
    let left = cluster.names("configmaps");
    assert_eq!(
        left[..3],
        ["draft-2-relabelled", "draft-5-paused", "draft-a"]
    );
    cluster
        .kubectl("delete configmap lintel-pause -n lintel")
        .ok();
}

#[test]
fn a_missed_cleanup_is_made_up_once_and_labelled_objects_expire() {
    let cluster = Installed::with("");
    let cleanup = |kind: &str, schedule: &str| {
        format!(
            "{{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {{name: drafts}}, spec: {{schedule: '{schedule}',
              match: {{any: [{{resources: {{kinds: [{kind}], names: [draft-*]}}}}]}}, deletionPropagationPolicy: Background,
              context: [{{name: word, apiCall: {{urlPath: /api/v1/namespaces/default, jmesPath: metadata.name}}}}],
              conditions: {{all: [{{key: '{{{{ target.metadata.labels.spare || `\"\"` }}}}', operator: NotEquals, value: '{{{{ word }}}}'}}]}}}}}}"
        )
    };
    assert_has(
        &cluster.apply(&cleanup("ConfigMap", "daily")).refused(),
        &["spec.schedule", "not in proper cron format"],
    );
    assert_has(
        &cluster.apply(&cleanup("Pod", "* * * * *")).refused(),
        &[
            "permissions delete for resource pods",
            "aggregate-to-cleanup-controller",
        ],
    );
    cluster
        .kubectl("create clusterrole one --verb delete --resource pods --resource-name preview")
        .ok();
    cluster
        .kubectl("create clusterrolebinding one --clusterrole one --serviceaccount lintel:lintel")
        .ok();
    let submit = |names| {
        cluster.kubectl_with(
            "create --dry-run=server -f -",
            &format!(
                "---\n{}",
                cleanup("Pod", "@daily").replace("draft-*", names)
            ),
        )
    };
    eventually("the right by name to count", || {
        (submit("preview").code == 0).then_some(())
    });
    assert_has(
        &submit("preview, checkout").refused(),
        &["permissions delete for resource pods"],
    );
    let objects = [
        config_map("draft-spared", "labels: {spare: default}"),
        config_map("draft-filtered", "namespace: kube-public"),
        config_map("lasting", "labels: {cleanup.kyverno.io/ttl: 1d}"),
        config_map("unreadable", "labels: {cleanup.kyverno.io/ttl: soon}"),
        config_map("brief", "labels: {cleanup.kyverno.io/ttl: 1s}"),
    ];
    assert_has(
        &cluster.apply(&objects.concat()).stderr,
        &["ttl label value cannot be parsed"],
    );
    cluster.awaits("configmap brief", "", Value::Null);
    cluster.apply(&cleanup("ConfigMap", "* * * * *")).ok();

    let mut gates = None;
    cluster.while_down(|| {
        let drafts = [
            "draft-2-relabelled",
            "draft-3-touched",
            "draft-5-paused",
            "draft-a",
        ];
        cluster
            .apply(&drafts.map(|name| config_map(name, "")).concat())
            .ok();
        gates = Some(["draft-1-gate", "draft-4-gate"].map(|name| {
            cluster
                .apply(&config_map(name, &format!("labels: {{gate: {name}}}")))
                .ok();
            Gate::before("DELETE", name, &cluster)
        }));
        cluster
            .apply(&config_map(
                "overdue",
                "labels: {cleanup.kyverno.io/ttl: '2020-01-31'}",
            ))
            .ok();
        let created =
            cluster.get("ccleanpol drafts").unwrap()["metadata"]["creationTimestamp"].take();
        let minute = created
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_second()
            / 60;
        eventually("the run to be missed", || {
            (jiff::Timestamp::now().as_second() / 60 > minute).then_some(())
        });
    });
    change_things_during_the_run(&cluster, gates.unwrap());
    eventually("the run", || {
        cluster.get("ccleanpol drafts").unwrap()["status"]["lastExecutionTime"]
            .is_string()
            .then_some(())
    });
    cluster.awaits("configmap overdue", "", Value::Null);
    cluster.awaits("configmap draft-a", "", Value::Null);
    assert_eq!(
        cluster.names("configmaps"),
        [
            "draft-2-relabelled",
            "draft-spared",
            "kube-root-ca.crt",
            "lasting",
            "unreadable"
        ]
    );
    assert!(
        cluster
            .get("configmap draft-filtered -n kube-public")
            .is_some()
    );
    assert_eq!(
        cluster.metric(
            "kyverno_ttl_controller_deletedobjects_total",
            &["configmaps"]
        ),
        1.0
    );

    cluster.apply(&config_map("draft-b", "")).ok();
    cluster.awaits("configmap draft-b", "", Value::Null);
    assert!(
        cluster.metric(
            "kyverno_cleanup_controller_deletedobjects_total",
            &[r#"deletion_propagation="Background""#]
        ) >= 1.0
    );
}

#[test]
fn a_deleted_policys_annotation_goes_from_every_object_and_nothing_else_does() {
    const KEY: &str = "mutations.lintel.dev/stamp";
    let cluster = Installed::with("");
    let stamp = |name: &str, kind: &str| {
        let rule = format!(
            "mutate: {{patchStrategicMerge: {{metadata: {{annotations: {{{name}: 'yes'}}}}}}}}"
        );
        policy(name, "", kind, &rule).replace(
            "metadata: {name",
            "metadata: {annotations: {lintel.dev/record-mutations: 'true'}, name",
        )
    };
    assert_has(
        &cluster.apply(&stamp("stamp", "Pod")).stderr,
        &["requires permissions patch for resource pods"],
    );
    cluster.enact(&stamp("stamp", "ConfigMap], names: [app-*"));
    cluster.kubectl("create namespace far").ok();
    cluster
        .kubectl_with(
            "create -f -",
            &[
                config_map("app-a", "annotations: {own: kept}"),
                config_map("app-b", ""),
                config_map("app-c", "namespace: far"),
            ]
            .concat(),
        )
        .ok();
    let annotations = |what: &str| {
        cluster.get(&format!("configmap {what}")).unwrap()["metadata"]["annotations"].take()
    };
    assert_eq!(
        annotations("app-a")[KEY],
        r#"{"r":["add /metadata/annotations/stamp"]}"#
    );

    // The rule moves on to another kind, another policy would stamp any write, and the API server
    // guards one object.
    cluster.enact(&(stamp("stamp", "LimitRange") + &stamp("other", "ConfigMap], names: [app-*")));
    cluster.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: guard}, spec: {validations: [{expression: \"object.metadata.name != 'app-b'\"}],
          matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}]}}}\n---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: guard}, spec: {policyName: guard, validationActions: [Deny]}}",
    )
    .ok();
    eventually("the guard", || {
        (cluster
            .kubectl("label configmap app-b a=b --dry-run=server")
            .code
            != 0)
            .then_some(())
    });
    cluster.while_down(|| drop(cluster.kubectl("delete clusterpolicy stamp").ok()));
    cluster.awaits(
        "configmap app-a",
        "/metadata/annotations",
        json!({"own": "kept", "stamp": "yes"}),
    );
    cluster.awaits(
        "configmap app-c -n far",
        "/metadata/annotations",
        json!({"stamp": "yes"}),
    );
    assert!(annotations("app-b")[KEY].is_string());

    cluster
        .kubectl("delete validatingadmissionpolicybinding guard")
        .ok();
    cluster.awaits(
        "configmap app-b",
        "/metadata/annotations",
        json!({"stamp": "yes"}),
    );
    eventually("the ledger to forget it", || {
        (!cluster.get("configmap lintel-ledger -n lintel").unwrap()["data"]
            .to_string()
            .contains(KEY))
        .then_some(())
    });
    assert_eq!(
        cluster.metric("lintel_mutation_records_removed_total", &[]),
        3.0
    );
}

#[test]
fn a_finalizer_goes_only_when_its_owner_is_known_to_be_gone() {
    let cluster = Installed::with("");
    let declare = |rest: &str| {
        cluster.apply(&format!(
            "{{apiVersion: lintel.dev/v1alpha1, kind: FinalizerPolicy, metadata: {{name: f}}, spec: {{resource: {{apiVersion: v1, kind: ConfigMap}},
              finalizerPrefix: example.com/, owner: {{apiVersion: example.com/v1, kind: Widget, nameAfter: _}}, {rest}}}}}"
        ))
    };
    let finalizers = |name: &str, wanted: Value| {
        cluster.awaits(&format!("configmap {name}"), "/metadata/finalizers", wanted)
    };
    let all = json!([
        "other.io/z_gone",
        "example.com/sync_gone",
        "example.com/plain",
        "example.com/sync_alive",
        "other.io/a"
    ]);
    cluster
        .apply(&config_map("held", &format!("finalizers: {all}")))
        .ok();
    assert_has(
        &declare("remediationAction: enforce").stderr,
        &["does not serve example.com/v1 Widget"],
    );
    cluster.awaits(
        "finalizerpolicy f",
        "/status/conditions/0/status",
        json!("False"),
    );
    finalizers("held", all.clone());

    declare("").ok();
    cluster.apply(WIDGETS).ok();
    cluster.awaits_crds();
    assert_has(
        &declare("remediationAction: inform").refused(),
        &["permissions get for resource widgets"],
    );
    cluster.grant("widgets.example.com");
    cluster
        .apply("{apiVersion: example.com/v1, kind: Widget, metadata: {name: alive}}")
        .ok();
    cluster.awaits(
        "finalizerpolicy f",
        "/status/wouldRemove/0/finalizers",
        json!(["example.com/sync_gone"]),
    );
    cluster.awaits_event(&["FinalizerOrphaned", "would remove example.com/sync_gone"]);
    finalizers("held", all);

    let count = std::sync::atomic::AtomicUsize::new(0);
    let add = || {
        let number = count.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        cluster.kubectl(&format!(r#"patch configmap held --type json -p [{{"op":"add","path":"/metadata/finalizers/-","value":"other.io/n{number}"}}]"#)).ok();
    };
    let added = meanwhile(add, || {
        declare("remediationAction: enforce").ok();
        cluster.awaits("finalizerpolicy f", "/status/removedCount", json!(1));
    });
    let kept = |first: &[&str]| {
        first
            .iter()
            .map(|it| it.to_string())
            .chain((0..added).map(|it| format!("other.io/n{it}")))
            .collect::<Value>()
    };
    finalizers(
        "held",
        kept(&[
            "other.io/z_gone",
            "example.com/plain",
            "example.com/sync_alive",
            "other.io/a",
        ]),
    );
    cluster.while_down(|| drop(cluster.kubectl("delete widget alive").ok()));
    finalizers(
        "held",
        kept(&["other.io/z_gone", "example.com/plain", "other.io/a"]),
    );
    cluster.awaits("finalizerpolicy f", "/status/removedCount", json!(2));
    assert_eq!(cluster.metric("lintel_finalizers_removed_total", &[]), 1.0);

    // Unmarked, an object is freed when its owner goes. Once marked, it is passed over.
    for (name, rest) in [
        ("followed", ""),
        ("marked", "markAnnotation: example.com/swept"),
    ] {
        cluster
            .apply(&format!(
                "{{apiVersion: example.com/v1, kind: Widget, metadata: {{name: {name}}}}}"
            ))
            .ok();
        cluster
            .apply(&config_map(
                name,
                &format!("finalizers: [example.com/sync_{name}]"),
            ))
            .ok();
        declare(&format!("remediationAction: enforce, {rest}")).ok();
        cluster.awaits(
            &format!("configmap {name}"),
            "/metadata/annotations/example.com~1swept",
            json!((!rest.is_empty()).then_some("true")),
        );
        cluster.kubectl(&format!("delete widget {name}")).ok();
        finalizers("followed", Value::Null);
    }
    cluster
        .apply(&config_map("late", "finalizers: [example.com/sync_marked]"))
        .ok();
    finalizers("late", Value::Null);
    finalizers("marked", json!(["example.com/sync_marked"]));

    // One object's finalizers cannot hold up the sweep: they go a hundred at a time, and the mark
    // comes last.
    let many: Value = (0..250)
        .map(|number| format!("example.com/sync_{number}"))
        .collect();
    cluster
        .apply(&config_map("crowded", &format!("finalizers: {many}")))
        .ok();
    cluster.awaits("finalizerpolicy f", "/status/removedCount", json!(254));
    finalizers("crowded", Value::Null);
    let removals = cluster.get("finalizerpolicy f").unwrap()["status"]["removed"].to_string();
    assert_eq!(removals.matches("crowded").count(), 3, "{removals}");
}
