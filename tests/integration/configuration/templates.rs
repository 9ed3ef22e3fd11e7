//! Go templates, and what they read.

use serde_json::json;

use super::{ENFORCE, SETTLED, Site, config_map, musthave, related, template};

#[test]
fn what_a_template_reads_is_followed() {
    let site = Site::with("--set configurationPolicies.templateFunctionDenylist={lower}");
    site.kubectl("create secret generic source --from-literal a=one")
        .ok();
    let copy = r#"{apiVersion: v1, kind: Secret, metadata: {name: copy, namespace: default}, data: '{{ copySecretData "default" "source" }}'}"#;
    let claimed = config_map("claimed", r#"id: '{{ fromClusterClaim "id" }}'"#);
    site.declare("p", ENFORCE, &[&musthave(copy), &musthave(&claimed)]);
    site.says(
        "p",
        &[
            "NonCompliant",
            "secrets [copy] found as specified",
            "failed to resolve the template",
        ],
    );
    site.kubectl(r#"patch secret source -p {"stringData":{"a":"two"}}"#)
        .ok();
    site.awaits("secret copy", "/data/a", json!("dHdv"));
    let claims = crate::support::WIDGETS
        .replace("example.com", "cluster.open-cluster-management.io")
        .replace("Namespaced", "Cluster");
    site.apply(
        &claims
            .replace("Widget", "ClusterClaim")
            .replace("widgets", "clusterclaims")
            .replace("name: v1", "name: v1alpha1"),
    )
    .ok();
    site.awaits_crds();
    site.apply("{apiVersion: cluster.open-cluster-management.io/v1alpha1, kind: ClusterClaim, metadata: {name: id}, spec: {value: blue}}").ok();
    site.awaits("configmap claimed", "/data/id", json!("blue"));

    let raw = format!(
        r#"{{{{ range (lookup "v1" "Secret" "default" "" "mirrored").items }}}}\n- {}\n{{{{ end }}}}"#,
        musthave(&config_map("mirror-{{ .metadata.name }}", ""))
    );
    site.declare_with(
        "name: raw",
        &format!(
            "{ENFORCE}, object-templates-raw: \"{}\"",
            raw.replace('"', "\\\"")
        ),
    );
    site.says(
        "raw",
        &["Compliant", "contains no object templates to check"],
    );
    site.kubectl("label secret source mirrored=yes").ok();
    assert_eq!(
        related(&site.says("raw", &SETTLED)),
        ["default/mirror-source"]
    );

    let each = r#"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, labels: {own: '{{ skipObject (ne .ObjectName "claimed") }}{{ .Object.data.id }}-{{ .ObjectNamespace }}'}}}"#;
    site.declare(
        "each",
        ENFORCE,
        &[&template("musthave, objectSelector: {}", each)],
    );
    assert_eq!(related(&site.says("each", &SETTLED)), ["default/claimed"]);
    site.awaits(
        "configmap claimed",
        "/metadata/labels/own",
        json!("blue-default"),
    );

    for (action, words) in [
        (r#"{{ env "HOME" }}"#, "is considered a security risk"),
        (r#"{{ lower "A" }}"#, "is not allowed"),
        ("{{ unclosed", "failed to parse the template"),
        (
            "{{hub .ManagedClusterName hub}}",
            "addon must be enabled to resolve hub templates",
        ),
    ] {
        site.declare(
            "bad",
            "",
            &[&musthave(&config_map("x", &format!("a: '{action}'")))],
        );
        site.says("bad", &["NonCompliant", words]);
    }
}

#[test]
fn encrypted_values_open_with_the_key_or_the_previous_one() {
    // `openssl enc -aes-256-cbc` of "hunter2", with 32 times `k` as the key and 16 times `v` as the
    // IV.
    const SEALED: &str = "$ocm_encrypted:sR6PyQBcEDWaYKIEvI3UVQ==";
    let site = Site(crate::support::Installed::with(""));
    let declare = |iv: &str, name: &str| {
        let metadata = format!(
            "name: p, annotations: {{policy.open-cluster-management.io/encryption-iv: '{iv}'}}"
        );
        site.declare_with(
            &metadata,
            &format!(
                "{ENFORCE}, object-templates: [{}]",
                musthave(&config_map(name, &format!("a: '{SEALED}'")))
            ),
        );
    };
    let keys = |keys: &str| {
        site.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: policy-encryption-key, namespace: lintel}}, stringData: {{{keys}}}}}")).ok()
    };
    let iv = "dnZ2dnZ2dnZ2dnZ2dnZ2dg==";
    let key = "k".repeat(32);
    declare(iv, "first");
    site.says(
        "p",
        &[
            "NonCompliant",
            "failed to get the encryption key from Secret lintel/policy-encryption-key",
        ],
    );
    keys("key: short");
    site.says("p", &["NonCompliant", "contains an invalid AES key"]);
    keys(&format!("key: {key}"));
    site.awaits("configmap first", "/data/a", json!("hunter2"));
    keys(&format!("key: {}, previousKey: {key}", "z".repeat(32)));
    declare(iv, "second");
    site.awaits("configmap second", "/data/a", json!("hunter2"));
    declare("dnZ2", "third");
    site.says(
        "p",
        &["NonCompliant", "is not a valid initialization vector"],
    );
    assert!(!site.log().contains("hunter2"));
}
