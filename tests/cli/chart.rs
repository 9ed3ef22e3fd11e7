//! What the Helm chart renders.

use serde_json::{Value, json};

use crate::support::{
    Output, assert_contains, assert_contains_all, assert_lacks, elements, helm, yaml,
};

const EVERY_FEATURE: &str = "\
    --set alerts.enabled=true,dashboard.enabled=true,serviceMonitor.enabled=true \
    --set networkPolicy.enabled=true,certificates.certManager.enabled=true,hostNetwork=true \
    --set ports.webhook=1443,ports.metrics=1800,service.port=8443 \
    --set priorityClassName=high,tolerations[0].operator=Exists \
    --set extraEnv[0].name=NO_PROXY,extraEnv[0].value=.svc";

/// Renders the release `guard` in the namespace `policy`.
fn render(arguments: &str) -> Output {
    helm(&format!(
        "template guard charts/lintel -n policy --kube-version 1.34.0 {arguments}"
    ))
}

#[test]
fn the_chart_passes_helm_lint() {
    helm(&format!("lint --strict charts/lintel {EVERY_FEATURE}")).success();
}

#[test]
fn values_reach_the_objects_and_render_the_same_every_time() {
    let rendered = render(EVERY_FEATURE).success();
    assert_eq!(rendered, render(EVERY_FEATURE).success());
    assert_contains_all(
        &rendered,
        &[
            "guard-svc.policy.svc",
            "[*/*,policy,*]",
            "[ClusterRole,*,guard:webhook]",
        ],
    );

    let objects: Vec<Value> = rendered.split("\n---\n").map(yaml).collect();
    let spec_of = |kind: &str| {
        let object = objects.iter().find(|object| object["kind"] == kind);
        &object.unwrap_or_else(|| panic!("there is no {kind}"))["spec"]
    };
    assert_eq!(spec_of("Service")["ipFamilyPolicy"], "PreferDualStack");
    assert_eq!(
        spec_of("ServiceMonitor")["selector"],
        spec_of("NetworkPolicy")["podSelector"]
    );

    let pod = &spec_of("Deployment")["template"]["spec"];
    assert_eq!(pod["hostNetwork"], true);
    assert_eq!(pod["priorityClassName"], "high");
    assert_eq!(pod["tolerations"], json!([{"operator": "Exists"}]));

    let container = &pod["containers"][0];
    assert_eq!(
        container["env"],
        json!([{"name": "NO_PROXY", "value": ".svc"}])
    );
    assert_contains_all(
        &container["args"].to_string(),
        &[
            "--release=guard",
            "=[::]:1443",
            "=[::]:1800",
            "--service-port=8443",
            "--cert-secret=guard-issued-tls",
        ],
    );
}

/// A scan covers the kinds that lintel may list and watch, and gets each object that changes.
#[test]
fn what_may_be_watched_in_the_whole_cluster_may_be_read_by_name() {
    let objects: Vec<Value> = render("").success().split("\n---\n").map(yaml).collect();
    let has_verb = |rule: &Value, verb: &str| elements(&rule["verbs"]).contains(&verb.into());
    let watching_rules: Vec<_> = objects
        .iter()
        .filter(|object| object["kind"] == "ClusterRole")
        .flat_map(|role| role["rules"].as_array().into_iter().flatten())
        .filter(|rule| has_verb(rule, "watch"))
        .collect();
    assert!(!watching_rules.is_empty());
    for rule in watching_rules {
        assert!(has_verb(rule, "get"), "{rule}");
    }
}

#[test]
fn a_shadow_installs_no_crds() {
    assert_lacks(
        &render("--set shadow=true").success(),
        "kind: CustomResourceDefinition",
    );
}

#[test]
fn unknown_and_incomplete_values_are_refused() {
    assert_contains(&render("--set replica=3").failure(), "replica");
    assert_contains(
        &render("--set features.policyExceptions.enabled=true").failure(),
        "must name a namespace",
    );
}

#[test]
fn the_values_for_telemetry_and_calls_become_flags_and_settings() {
    let values = "\
        --set admissionController.tracing.enabled=true,admissionController.tracing.address=otel \
        --set admissionController.tracing.creds=otel-ca,admissionController.metering.secure=true \
        --set features.excludeBootstrapResources.enabled=true \
        --set features.globalContext.apiCallTimeout=5s,serviceCalls.httpBlocklist[0]=vault.example \
        --set metricsConfig.namespaces.exclude[0]=noisy";
    assert_contains_all(
        &render(values).success(),
        &[
            "--tracing-address=otel",
            "--tracing-creds=otel-ca",
            "--metrics-tls-secret=guard-tls",
            "scheme: HTTPS",
            "--exclude-bootstrap-resources",
            "--api-call-timeout=5s",
            "--http-blocklist=vault.example",
            "audience: kyverno-svc.kyverno.io",
            r#"{"exclude":["noisy"],"include":[]}"#,
        ],
    );

    let by_default = render("").success();
    assert_lacks(&by_default, "--enable-tracing");
    assert_lacks(&by_default, "metrics-settings.yaml");
    assert_contains(
        &render("--set admissionController.tracing.enabled=true").failure(),
        "must name the collector",
    );
}

#[test]
fn the_values_for_registries_become_flags_and_a_mounted_ca() {
    let values = "\
        --set existingImagePullSecrets={first,second} \
        --set features.registryClient.allowInsecure=true \
        --set features.registryClient.caBundle.configMap=private-ca \
        --set features.imageVerifyCache.enabled=false,features.imageVerifyCache.maxSize=2000000 \
        --set features.tuf.enabled=true,features.tuf.mirror=https://tuf.example";
    assert_contains_all(
        &render(values).success(),
        &[
            "--image-pull-secrets=first,second",
            "--registry-credential-helpers=default,google,amazon,azure,github",
            "--allow-insecure-registry",
            "name: private-ca",
            "mountPath: /registry-ca",
            "value: /registry-ca/ca.crt",
            "--image-verify-cache-enabled=false",
            "--image-verify-cache-max-size=2000000",
            "--enable-tuf",
            "--tuf-mirror=https://tuf.example",
        ],
    );

    assert_lacks(&render("").success(), "--allow-insecure-registry");
    assert_contains(
        &render("--set features.tuf.mirror=https://tuf.example").failure(),
        "set features.tuf.enabled too",
    );
}
