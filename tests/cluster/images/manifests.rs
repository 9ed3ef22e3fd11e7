//! `validate.manifests`: objects that must equal their signed YAML.

use serde_json::Value;

use crate::harness::Installed;
use crate::support::images::Signer;
use crate::support::{Output, assert_contains, assert_contains_all, wait_until};

const POLICY: &str = r#"
    apiVersion: kyverno.io/v1
    kind: ClusterPolicy
    metadata:
      name: manifests
    spec:
      background: false
      rules:
        - name: signed
          match:
            any:
              - resources:
                  kinds: [ConfigMap, Deployment]
                  names: [web*]
          validate:
            failureAction: Enforce
            manifests:
              attestors:
                - entries:
                    - keys:
                        publicKeys: $KEY
                        rekor: {ignoreTlog: true}
              dryRun:
                enable: false
              ignoreFields:
                - objects:
                    - kind: Deployment
                  fields: [spec.replicas]
"#;

const CONFIG_MAP: &str = r#"
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: web
    data:
      colour: blue
"#;

const DEPLOYMENT: &str = r#"
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
    spec:
      replicas: 1
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
            - name: app
              image: app:1
              ports:
                - containerPort: 8080
"#;

#[test]
fn only_objects_that_equal_their_signed_yaml_are_admitted() {
    let cluster = Installed::new();
    let signer = Signer::new();
    cluster.apply_and_wait_ready(&signer.fill_in(POLICY));
    a_config_map_must_be_signed_and_unchanged(&cluster, &signer);
    a_deployment_may_differ_in_defaults_and_ignored_fields(&cluster, &signer);
    a_dry_run_explains_what_admission_added(&cluster, &signer);
}

/// A request that is itself a dry run would pass unchecked.
fn try_create(cluster: &Installed, object: &Value) -> Output {
    cluster.try_kubectl_with_stdin("create -f -", &object.to_string())
}

fn a_config_map_must_be_signed_and_unchanged(cluster: &Installed, signer: &Signer) {
    let unsigned = cluster.try_kubectl("create configmap web").denial();
    assert_contains(&unsigned, "manifest verification failed");
    let by_stranger = Signer::new().sign_manifest(CONFIG_MAP);
    assert_contains(
        &try_create(cluster, &by_stranger).denial(),
        ".attestors[0].entries[0].keys: failed to verify signature",
    );

    cluster.apply(&signer.sign_manifest(CONFIG_MAP).to_string());
    let edit = cluster
        .try_kubectl(r#"patch configmap web -p {"data":{"colour":"red"}}"#)
        .denial();
    assert_contains_all(&edit, &["diff found", "data.colour"]);
    let next = signer.sign_manifest(&CONFIG_MAP.replace("blue", "red"));
    cluster.apply(&next.to_string());
    cluster.kubectl("delete configmap web");
}

fn a_deployment_may_differ_in_defaults_and_ignored_fields(cluster: &Installed, signer: &Signer) {
    cluster.apply(&signer.sign_manifest(DEPLOYMENT).to_string());
    cluster.wait_for_field("deployment web", "/status/replicas", 1);
    cluster.kubectl(r#"patch deployment web -p {"spec":{"replicas":2}}"#);
    cluster.wait_for_field("deployment web", "/status/replicas", 2);

    let edit = cluster
        .try_kubectl("set image deployment/web app=app:2")
        .denial();
    assert_contains_all(&edit, &["diff found", "image"]);
    cluster.kubectl("delete deployment web");
}

fn a_dry_run_explains_what_admission_added(cluster: &Installed, signer: &Signer) {
    let add_label = r#"
        apiVersion: kyverno.io/v1
        kind: ClusterPolicy
        metadata:
          name: team
        spec:
          rules:
            - name: label
              match:
                any:
                  - resources:
                      kinds: [ConfigMap, Deployment]
                      names: [web*]
              mutate:
                patchStrategicMerge:
                  metadata:
                    labels: {team: shop}
    "#;
    cluster.apply_and_wait_ready(add_label);
    let config_map = signer.sign_manifest(CONFIG_MAP);
    let denial = try_create(cluster, &config_map).denial();
    assert_contains_all(&denial, &["diff found", "metadata.labels"]);

    let policy = POLICY.replace("enable: false", "enable: true");
    cluster.apply_and_wait_ready(&signer.fill_in(&policy));
    try_create(cluster, &config_map).success();
    let edit = cluster
        .try_kubectl(r#"patch configmap web -p {"data":{"colour":"red"}}"#)
        .denial();
    assert_contains_all(&edit, &["diff found", "data.colour"]);

    // A dry run needs the permission to create, which the chart does not give for Deployments.
    let deployment = signer.sign_manifest(DEPLOYMENT);
    assert_contains_all(
        &try_create(cluster, &deployment).denial(),
        &["failed to dry-run the signed manifest", "deployments"],
    );
    cluster.grant("deployments.apps");
    wait_until("the signed Deployment to be admitted", || {
        try_create(cluster, &deployment).is_success()
    });
    cluster.wait_for_field("deployment web", "/status/replicas", 1);
    assert_eq!(cluster.names("deployments"), ["web"]);
}
