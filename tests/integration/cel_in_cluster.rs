//! Each kind that is written in CEL, stored in a cluster.

use serde_json::{Value, json};

use crate::cel::{ADDING_A_PEER, GADGET, GADGETS};
use crate::support::{Installed, assert_has, eventually};

/// `name` may have a namespace after it.
fn policy(kind: &str, name: &str, resource: &str, rest: &str) -> String {
    let (group, resource) = resource.split_once(' ').unwrap_or(("", resource));
    let rules = format!(
        "[{{apiGroups: ['{group}'], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [{resource}]}}]"
    );
    format!(
        "---\n{{apiVersion: policies.kyverno.io/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{matchConstraints: {{resourceRules: {rules}}}, {rest}}}}}\n"
    )
}

fn enact(cluster: &Installed, policies: &str) {
    cluster.apply(policies).ok();
    cluster
        .kubectl_with(
            "wait --for=jsonpath={.status.conditionStatus.ready}=true --timeout=90s -f -",
            policies,
        )
        .ok();
}

#[test]
fn validating_and_mutating_policies_admit_report_and_honour_exceptions() {
    let cluster = Installed::with(
        "--set features.policyExceptions.enabled=true,features.policyExceptions.namespace=default",
    );
    let demand = |expression: &str| {
        format!("validations: [{{expression: \"{expression}\", message: refused}}]")
    };
    assert_has(
        &cluster
            .apply(&policy(
                "ValidatingPolicy",
                "p",
                "pods",
                &demand("nope(object)"),
            ))
            .refused(),
        &["spec.validations[0].expression", "nope"],
    );
    let misspelled = format!(
        "---\n{}",
        policy(
            "ValidatingPolicy",
            "p",
            "secrets",
            &demand("object.type != object.tpye")
        )
    );
    let warned = cluster
        .kubectl_with("create --dry-run=server -f -", &misspelled)
        .stderr;
    assert!(
        warned.contains("undefined field 'tpye'") && !warned.contains("'type'"),
        "{warned}"
    );
    cluster.apply(GADGETS).ok();
    cluster.add_widgets();
    cluster.grant("gadgets.example.com");
    enact(
        &cluster,
        &policy(
            "MutatingPolicy",
            "peers",
            "example.com gadgets",
            ADDING_A_PEER,
        ),
    );
    let gadget = cluster
        .kubectl_with(
            "create --dry-run=server -o yaml -f -",
            &format!("---\n{GADGET}"),
        )
        .ok();
    assert_has(&gadget, &["zone: east", "zone: west"]);
    cluster.kubectl("create namespace shop").ok();
    cluster
        .kubectl("create deployment old --image app:latest --replicas 0")
        .ok();
    let labelling = "mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: \"Object{metadata: Object.metadata{labels: {'seen': 'yes'}}}\"}}]";
    // The API server does not know Kyverno's functions, so it cannot be given this condition.
    let unknown =
        "matchConditions: [{name: c, expression: \"sha256(object.metadata.name) != ''\"}]";
    let policies = [
        policy(
            "ValidatingPolicy",
            "pinned",
            "pods",
            &demand("object.spec.containers.all(c, !c.image.endsWith(':latest'))"),
        ),
        policy(
            "ValidatingPolicy",
            "widgets",
            "example.com widgets",
            &format!("{unknown}, {}", demand("has(object.size)")),
        ),
        policy(
            "NamespacedValidatingPolicy",
            "pinned, namespace: shop",
            "serviceaccounts",
            &demand("object.metadata.name != 'root'"),
        ),
        policy("MutatingPolicy", "pinned", "serviceaccounts", labelling),
    ];
    enact(&cluster, &policies.concat());

    let latest = "create deployment web --image app:latest --dry-run=server";
    assert_has(
        &cluster.kubectl(latest).refused(),
        &["Policy pinned failed: refused"],
    );
    assert_has(
        &cluster
            .apply("{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}")
            .refused(),
        &["Policy widgets failed"],
    );
    cluster
        .kubectl("create serviceaccount root -n shop")
        .refused();
    assert_eq!(
        cluster
            .kubectl("create serviceaccount root -o jsonpath={.metadata.labels.seen}")
            .ok(),
        "yes"
    );
    assert!(
        cluster.get("vpol pinned").unwrap()["status"]["autogen"]["configs"]["cronjobs"].is_object()
    );
    let reported = |name: &str, wanted: Value| {
        eventually(&format!("{name} to be reported as {wanted}"), || {
            let all = cluster.get("policyreports")?["items"].take();
            let result = &all
                .as_array()?
                .iter()
                .find(|it| it["scope"]["name"] == name)?["results"][0];
            (json!([result["source"], result["policy"], result["result"]]) == wanted).then_some(())
        });
    };
    reported("old", json!(["KyvernoValidatingPolicy", "pinned", "fail"]));
    reported("root", json!(["KyvernoMutatingPolicy", "pinned", "pass"]));
    reported(
        "default",
        json!(["KyvernoMutatingPolicy", "pinned", "fail"]),
    );

    cluster.apply("{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e}, spec: {policyRefs: [{kind: ValidatingPolicy, name: pinned}]}}").ok();
    reported("old", json!(["KyvernoValidatingPolicy", "pinned", "skip"]));
    cluster.kubectl(latest).ok();
}

#[test]
fn policies_whose_names_outgrow_one_path_are_all_in_force() {
    let cluster = Installed::with("--set features.policyReports.enabled=false");
    let policies: Vec<_> = (0..300)
        .map(|number| {
            let demand =
                format!("validations: [{{expression: \"object.metadata.name != 'n{number}'\"}}]");
            policy(
                "ValidatingPolicy",
                &format!("p{number:062}"),
                "serviceaccounts",
                &demand,
            )
        })
        .collect();
    let (last, others) = policies.split_last().unwrap();
    cluster
        .kubectl_with("create --validate=false -f -", &others.concat())
        .ok();
    enact(&cluster, last);
    cluster.kubectl("create serviceaccount other").ok();
    for number in [0, 127, 128, 299] {
        let denial = cluster
            .kubectl(&format!("create serviceaccount n{number}"))
            .refused();
        assert_has(&denial, &[&format!("Policy p{number:062} failed")]);
    }
}

#[test]
fn policies_generate_change_and_delete_stored_objects() {
    let cluster = Installed::with(
        r#"--set inKyvernosPlace=true --set-json rbac.deletable=[{"apiGroups":[""],"resources":["configmaps"]}]"#,
    );
    let made = "{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': dyn({'name': name}), 'data': dyn({'v': 'right'})}";
    let making = format!(
        "evaluation: {{synchronize: {{enabled: true}}}}, matchConditions: [{{name: c, expression: \"has(object.metadata.annotations.make)\"}}],
        generate: [{{expression: \"generator.Apply('default', object.metadata.annotations.make.split(',').map(name, {made}))\"}}]"
    );
    let marking = "evaluation: {mutateExisting: {enabled: true}},
        targetMatchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], resourceNames: [target]}]},
        mutations: [{patchType: JSONPatch, jsonPatch: {expression: \"[JSONPatch{op: 'add', path: '/data', value: {'v': 'marked'}}]\"}}]";
    let deleting = "schedule: '* * * * *', conditions: [{name: c, expression: \"object.metadata.name == 'doomed'\"}]";
    assert_has(
        &cluster
            .apply(&policy(
                "DeletingPolicy",
                "p",
                "configmaps",
                "schedule: never",
            ))
            .refused(),
        &["spec.schedule"],
    );
    cluster
        .apply(&policy(
            "DeletingPolicy",
            "p",
            "configmaps,resourcequotas",
            deleting,
        ))
        .ok();
    enact(
        &cluster,
        &(policy("GeneratingPolicy", "p", "serviceaccounts", &making)
            + &policy("NamespacedMutatingPolicy", "p", "limitranges", marking)),
    );
    cluster.kubectl("create configmap target").ok();
    cluster.kubectl("create configmap doomed").ok();
    cluster.kubectl("create quota doomed").ok();

    cluster.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, annotations: {make: 'one,two'}}}").ok();
    cluster.awaits("configmap two", "/data/v", json!("right"));
    cluster
        .kubectl(r#"patch configmap one -p {"data":{"v":"wrong"}}"#)
        .ok();
    cluster.awaits("configmap one", "/data/v", json!("right"));
    let uid = cluster.get("configmap one").unwrap()["metadata"]["uid"].take();
    cluster
        .kubectl("annotate serviceaccount a make=one --overwrite")
        .ok();
    cluster.awaits("configmap two", "", Value::Null);
    assert_eq!(
        cluster.get("configmap one").unwrap()["metadata"]["uid"],
        uid
    );

    cluster
        .apply("{apiVersion: v1, kind: LimitRange, metadata: {name: trigger}}")
        .ok();
    cluster.awaits("configmap target", "/data/v", json!("marked"));
    cluster.while_down(|| drop(cluster.kubectl("delete generatingpolicy p").ok()));
    cluster.awaits("configmap one", "", Value::Null);
    cluster.awaits("configmap doomed", "", Value::Null);
    assert_eq!(cluster.names("configmaps"), ["kube-root-ca.crt", "target"]);
    // lintel may delete these, but only for generate rules.
    cluster.awaits_event(&["cleanups may not delete resourcequotas"]);
    assert_eq!(cluster.names("resourcequotas"), ["doomed"]);
}
