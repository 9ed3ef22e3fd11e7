//! Policies that are applied with kubectl, and what they look up.

use serde_json::{Value, json};

use crate::support::{Installed, TeamRule, WIDGETS, assert_has, eventually, policy, yaml};

const VALIDATING: &str = "validatingwebhookconfiguration lintel-resource-validating-webhook-cfg";

#[test]
fn a_policys_life_from_refused_to_in_force_to_deleted() {
    let cluster = Installed::with("");
    let misspelled = TeamRule::policy().replace("pattern:", "patern:");
    assert_has(
        &cluster.apply(&misspelled).refused(),
        &["spec.rules[0].validate", "patern", "pattern"],
    );
    let early = TeamRule::policy().replace("ConfigMap", "Widget");
    let warned = cluster.kubectl_with("create --dry-run=server -f -", &early);
    assert_has(
        &warned.stderr,
        &["Warning: spec.rules[0].match", "does not serve Widget"],
    );
    warned.ok();
    // No CRD will ever bring the kind of a subresource.
    let try_kind = |spec: &str, kind: &str| {
        cluster.kubectl_with(
            "create --dry-run=server -f -",
            &policy("p", spec, kind, "validate: {deny: {}}"),
        )
    };
    assert_has(
        &try_kind("background: true", "Scale").refused(),
        &["a background scan cannot cover Scale"],
    );
    assert_has(
        &try_kind("background: false", "PodExecOptions").stderr,
        &["Warning", "write Pod/exec"],
    );
    assert_has(
        &try_kind("background: true", "example.com/v1/Scale").stderr,
        &["Warning", "does not serve"],
    );

    cluster.enact(&TeamRule::policy());
    TeamRule::assert_in_force(&cluster);
    let stored = cluster.get("clusterpolicy teams").unwrap();
    assert_eq!(
        (&stored["spec"]["rules"], &stored["metadata"]["generation"]),
        (&yaml(&TeamRule::policy())["spec"]["rules"], &json!(1))
    );
    cluster
        .kubectl(&format!("{} -n kube-system", TeamRule::DENIED))
        .ok();
    eventually("an event", || {
        cluster
            .kubectl("events --for clusterpolicy/teams")
            .ok()
            .contains("(blocked)")
            .then_some(())
    });

    // An edit is undone, but for what a cloud has injected.
    let injected = json!({"key": "control-plane", "operator": "DoesNotExist"});
    let edit = json!([
        {"op": "replace", "path": "/webhooks/0/rules/0/resources", "value": ["secrets"]},
        {"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": injected},
    ]);
    cluster
        .kubectl(&format!("patch {VALIDATING} --type json -p {edit}"))
        .ok();
    cluster.awaits(
        VALIDATING,
        "/webhooks/0/rules/0/resources",
        json!(["configmaps"]),
    );
    cluster.awaits(
        VALIDATING,
        "/webhooks/0/namespaceSelector/matchExpressions/2",
        injected,
    );

    cluster.kubectl("delete clusterpolicy teams").ok();
    cluster.awaits(VALIDATING, "/webhooks", Value::Null);
    cluster.kubectl(TeamRule::DENIED).ok();

    // One that was stored while nothing checked it is no silent pass, and takes no other down.
    cluster.crash("lintel");
    cluster
        .kubectl("delete validatingwebhookconfiguration lintel-policy-validating-webhook-cfg")
        .ok();
    let other = policy(
        "other",
        "",
        "Service",
        "validate: {pattern: {kind: Service}}",
    );
    // The API server would refuse the whole configuration for this one's webhook.
    let conditions =
        "webhookConfiguration: {matchConditions: [{name: c, expression: 'nonsense('}]}";
    let unregistrable = policy(
        "unregistrable",
        conditions,
        "Secret",
        "validate: {deny: {}}",
    );
    let all = misspelled + &unregistrable + &other;
    eventually("them to be stored", || {
        (cluster.apply(&all).code == 0).then_some(())
    });
    cluster.script("restart", "").ok();
    cluster.awaits(
        "clusterpolicy teams",
        "/status/conditions/0/status",
        json!("False"),
    );
    cluster.awaits(
        "clusterpolicy other",
        "/status/conditions/0/status",
        json!("True"),
    );
    assert_has(&cluster.kubectl(TeamRule::ADMITTED).refused(), &["patern"]);
    let ready =
        cluster.get("clusterpolicy unregistrable").unwrap()["status"]["conditions"][0].take();
    assert_has(
        &ready.to_string(),
        &[
            "False",
            "refuses its webhook",
            "matchConditions[0].expression",
        ],
    );
    assert_eq!(
        cluster.metric("lintel_unenforced_policies", &["no_webhook"]),
        1.0
    );
}

#[test]
fn a_policy_reaches_only_its_namespace_and_gets_its_own_version() {
    let cluster = Installed::with("");
    let in_shop = |policy: String| {
        policy
            .replace("ClusterPolicy", "Policy")
            .replace("}\nspec", ", namespace: shop}\nspec")
    };
    let noting = "mutate: {patchesJson6902: '[{op: add, path: /metadata/finalizers/-, value: example.com/seen}]'}";
    let capped = "validate: {failureAction: Enforce, pattern: {spec: {maxReplicas: '<=10'}}}";
    let named = "validate: {failureAction: Enforce, pattern: {metadata: {name: '!tmp-*'}}}";
    let erring =
        "webhookConfiguration: {matchConditions: [{name: c, expression: 'object.absent == 1'}]}";
    cluster.kubectl("create namespace shop").ok();
    cluster.enact(
        &[
            policy(
                "capped",
                "",
                "autoscaling/v2/HorizontalPodAutoscaler",
                capped,
            ),
            policy(
                "noted",
                "",
                "autoscaling/v2/HorizontalPodAutoscaler",
                noting,
            ),
            policy("named", "", "HorizontalPodAutoscaler", named),
            in_shop(policy("wild", "background: false", "'*'", named)),
            in_shop(policy("erring", erring, "Secret", named)),
        ]
        .concat(),
    );
    let scaler = |version: &str, metadata: &str, most: u32| {
        let scaler = format!(
            "---\n{{apiVersion: autoscaling/{version}, kind: HorizontalPodAutoscaler,
            metadata: {{{metadata}, finalizers: [example.com/first]}},
            spec: {{maxReplicas: {most}, scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}}}}}"
        );
        cluster.kubectl_with(
            "create --dry-run=server -o jsonpath={.metadata.finalizers} -f -",
            &scaler,
        )
    };
    for version in ["v1", "v2"] {
        assert_has(&scaler(version, "name: web", 500).refused(), &["capped"]);
        assert_eq!(
            scaler(version, "name: web", 5)
                .ok()
                .matches("example.com/seen")
                .count(),
            1
        );
    }

    // What both a wildcard and a cluster-wide policy match is evaluated once.
    let passes = || {
        cluster.metric(
            "kyverno_policy_results_total",
            &["\"wild\"", "HorizontalPodAutoscaler"],
        )
    };
    scaler("v2", "name: web, namespace: shop", 5).ok();
    assert_eq!(passes(), 1.0);
    assert_has(
        &cluster
            .kubectl("create serviceaccount tmp-a -n shop")
            .refused(),
        &["wild"],
    );
    assert_has(
        &cluster.kubectl("create secret generic a -n shop").refused(),
        &["no such key: absent"],
    );

    cluster.crash("lintel");
    cluster.kubectl("create secret generic a").ok();
    cluster.kubectl("create serviceaccount tmp-a").ok();
}

#[test]
fn a_later_kyvernos_kinds_are_refused_and_its_defaults_break_nothing() {
    let cluster = Installed::with("");
    cluster.enact(&TeamRule::policy());
    let later =
        "---\n{apiVersion: policies.kyverno.io/v1, kind: LaterPolicy, metadata: {name: stored}}";
    cluster.while_down(|| {
        let crd = WIDGETS.replace("example.com", "policies.kyverno.io");
        cluster.apply(&crd.replace("widgets", "laterpolicies").replace("Widget", "LaterPolicy")).ok();
        cluster.awaits_crds();
        cluster.apply(later).ok();
        let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/rules/items/properties/retries";
        let field = json!([{"op": "add", "path": path, "value": {"type": "integer", "default": 3}}]);
        cluster.kubectl(&format!("patch crd clusterpolicies.kyverno.io --type json -p {field}")).ok();
        cluster.awaits("clusterpolicy teams", "/spec/rules/0/retries", json!(3));
    });
    eventually("the stored one to show", || {
        (cluster.metric(
            "lintel_unenforced_policies",
            &["LaterPolicy", "unsupported_kind"],
        ) == 1.0)
            .then_some(())
    });
    assert_has(
        &cluster.log(),
        &["a stored policy is not in force", "LaterPolicy"],
    );
    assert_has(
        &cluster.apply(&later.replace("stored", "new")).refused(),
        &["does not support LaterPolicy"],
    );

    TeamRule::assert_in_force(&cluster);
    cluster
        .apply(&TeamRule::policy().replace("name: teams", "name: more"))
        .ok();
    assert_has(
        &cluster
            .apply(&TeamRule::policy().replace("name: r,", "name: r, retries: 4,"))
            .refused(),
        &["retries"],
    );
}

#[test]
fn lookups_and_discovery_follow_the_cluster() {
    let cluster = Installed::with("");
    cluster
        .kubectl("create configmap limits --from-literal=most=1")
        .ok();
    cluster.apply(WIDGETS).ok();
    cluster.awaits_crds();
    let entry = "{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: accounts},
        spec: {kubernetesResource: {version: v1, resource: serviceaccounts, namespace: default}}}";
    cluster.apply(entry).ok();
    let rule = "context: [
            {name: limits, configMap: {name: limits, namespace: default}},
            {name: accounts, globalReference: {name: accounts, jmesPath: length(@)}},
            {name: home, apiCall: {urlPath: '/api/v1/namespaces/{{request.namespace}}', jmesPath: metadata.name}}],
        validate: {failureAction: Enforce, message: '{{accounts}} accounts in {{home}}',
            deny: {conditions: {all: [{key: '{{accounts}}', operator: GreaterThan, value: '{{to_number(limits.data.most)}}'}]}}}";
    cluster.enact(&policy("few-accounts", "", "Widget", rule));

    let widget = || {
        cluster.kubectl_with(
            "create --dry-run=server -f -",
            "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}",
        )
    };
    widget().ok();
    cluster.kubectl("create serviceaccount second").ok();
    eventually("the new account to count", || {
        widget()
            .stderr
            .contains("2 accounts in default")
            .then_some(())
    });
    cluster
        .kubectl(r#"patch configmap limits -p {"data":{"most":"2"}}"#)
        .ok();
    eventually("the new limit to count", || {
        (widget().code == 0).then_some(())
    });
}

#[test]
fn a_policy_needs_room_in_its_namespace_and_its_author_the_rights_that_it_uses() {
    let cluster = Installed::with("");
    // Each could take 12 MiB once it is compiled, and a namespace has 28.
    let dense = |name: &str| {
        let rule = format!(
            "validate: {{message: '{}', deny: {{}}}}",
            ".".repeat(60_000)
        );
        policy(name, "", "LimitRange", &rule).replace("ClusterPolicy", "Policy")
    };
    let create = |policies: String| cluster.kubectl_with("create -f -", &policies);
    assert_has(
        &create(dense("a") + &dense("b") + &dense("c")).refused(),
        &["policies of namespace default", "28 MiB"],
    );
    assert_eq!(cluster.names("policies"), ["a", "b"]);
    create(dense("c, namespace: kube-public")).ok();
    cluster
        .kubectl("delete policies --all --all-namespaces")
        .ok();

    cluster
        .kubectl("create role author --verb create,get --resource policies.kyverno.io")
        .ok();
    cluster
        .kubectl("create rolebinding author --role author --user ada")
        .ok();
    let rule = "context: [{name: it, configMap: {name: private, namespace: default}}], validate: {message: '{{it}}', deny: {}}";
    let peeking = policy("peek", "", "Service", rule).replace("ClusterPolicy", "Policy");
    let create = || cluster.kubectl_with("create --as ada -f -", &peeking);
    assert_has(
        &create().refused(),
        &["get configmaps in namespace default, which ada may not"],
    );

    cluster
        .kubectl("create rolebinding reader --clusterrole view --user ada")
        .ok();
    eventually("the policy to be admitted", || {
        (create().code == 0).then_some(())
    });

    // A kind that is not served yet is no way around that.
    cluster
        .kubectl("create rolebinding cleaner --clusterrole lintel:rbac:admin:policies --user ada")
        .ok();
    let selections = [
        "kyverno.io/v2, kind: CleanupPolicy, spec: {match: {any: [{resources: {kinds: [example.com/v1/Widget]}}]}",
        "policies.kyverno.io/v1, kind: NamespacedDeletingPolicy, spec: {matchConstraints: {resourceRules:
            [{apiGroups: [example.com], apiVersions: [v1], resources: [widgets]}]}",
    ];
    for selection in selections {
        let cleanup = format!(
            "---\n{{metadata: {{name: early}}, apiVersion: {selection}, schedule: '0 0 * * *'}}}}"
        );
        let refusal = || {
            cluster
                .kubectl_with("create --as ada -f -", &cleanup)
                .refused()
        };
        eventually("a refusal", || {
            refusal()
                .contains("delete widgets.example.com in namespace default")
                .then_some(())
        });
        cluster.apply(&cleanup).ok();
    }
}

#[test]
fn with_ignore_forced_a_policy_denies_only_while_lintel_is_up() {
    let cluster = Installed::with("--set features.forceFailurePolicyIgnore.enabled=true");
    cluster.enact(&TeamRule::policy());
    TeamRule::assert_in_force(&cluster);
    cluster.crash("lintel");
    cluster.kubectl(TeamRule::DENIED).ok();
}

#[test]
fn what_is_protected_changes_only_through_its_rule() {
    let cluster = Installed::with("--set features.protectManagedResources.enabled=true");
    let generating = |size: &str| {
        let address = "apiVersion: v1, kind: ConfigMap, name: made, namespace: '{{request.name}}'";
        let rule =
            format!("generate: {{{address}, synchronize: true, data: {{data: {{size: {size}}}}}}}");
        policy("made", "", "Namespace", &rule)
    };
    cluster.enact(&generating("small"));
    cluster.kubectl("create namespace shop").ok();
    cluster.awaits("configmap made -n shop", "/data/size", json!("small"));

    for change in [
        "delete configmap made",
        "label configmap made app.kubernetes.io/managed-by-",
    ] {
        assert_has(
            &cluster.kubectl(&format!("{change} -n shop")).refused(),
            &["can only be modified by"],
        );
    }
    cluster.kubectl("create configmap own -n shop").ok();
    cluster.kubectl("delete configmap own -n shop").ok();

    cluster.enact(&generating("large"));
    cluster.awaits("configmap made -n shop", "/data/size", json!("large"));
}
