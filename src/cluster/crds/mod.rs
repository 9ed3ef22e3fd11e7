//! The chart's CRDs, made from the types that read them. Run the test with `UPDATE_CRDS=1` to write them again.
//!
//! Their schemas give types only, and keep unknown fields: the webhook's refusals say more than the API server's
//! could, and nothing that a later version understands is pruned.

mod schema;

use serde_json::{Value, json};

use self::schema::schema_of;
use crate::object::{Fields, json, yaml};
use crate::policy::kyverno::spec::{ExceptionSpec, GlobalSpec, PolicySpec, RuleSpec};

const AGE: (&str, &str, &str) = ("Age", "date", ".metadata.creationTimestamp");

/// The first of `versions` is the stored one. A column in capitals shows only with `-o wide`.
fn crd(
    [kind, plural, short, scope]: [&str; 4],
    versions: &[&str],
    spec: &Value,
    columns: &[(&str, &str, &str)],
) -> Value {
    let column = |(name, kind, path): &(&str, &str, &str)| json!({"name": name, "type": kind, "jsonPath": path, "priority": u8::from(*name == name.to_uppercase())});
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = |(position, name)| {
        let mut version = json!({
            "name": name,
            "served": true,
            "storage": position == 0,
            "schema": {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": open}}},
        });
        let rest = json!({"subresources": {"status": {}}, "additionalPrinterColumns": Value::from_iter(columns.iter().map(column))});
        json::overlay(&mut version, &if columns.is_empty() { json!({}) } else { rest });
        version
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.kyverno.io"), "annotations": {"argocd.argoproj.io/sync-options": "Delete=false,Prune=false"}},
        "spec": {
            "group": "kyverno.io",
            "scope": scope,
            "names": {"kind": kind, "plural": plural, "singular": kind.to_lowercase(), "shortNames": [short], "categories": ["kyverno"]},
            "versions": Value::from_iter(versions.iter().enumerate().map(version)),
        },
    })
}

fn all() -> [Value; 5] {
    let mut policy = schema_of::<PolicySpec>();
    policy["properties"]["rules"]["items"] = schema_of::<RuleSpec>();
    json::overlay(
        &mut policy,
        &json!({"properties": {"admission": {"default": true}, "background": {"default": true}}}),
    );
    let policy_columns = [
        ("Admission", "boolean", ".spec.admission"),
        ("Background", "boolean", ".spec.background"),
        ("Ready", "string", r#".status.conditions[?(@.type == "Ready")].status"#),
        AGE,
        ("FAILURE POLICY", "string", ".spec.failurePolicy"),
        ("VALIDATE", "integer", ".status.rulecount.validate"),
        ("MUTATE", "integer", ".status.rulecount.mutate"),
        ("GENERATE", "integer", ".status.rulecount.generate"),
        ("VERIFY IMAGES", "integer", ".status.rulecount.verifyimages"),
        ("Message", "string", r#".status.conditions[?(@.type == "Ready")].message"#),
    ];
    let entry_columns = [
        AGE,
        ("Refresh Interval", "string", ".spec.apiCall.refreshInterval"),
        ("Last Refresh", "date", ".status.lastRefreshTime"),
    ];
    let request_columns = [
        ("Policy", "string", ".spec.policy"),
        ("RuleType", "string", ".spec.requestType"),
        ("ResourceKind", "string", ".spec.resource.kind"),
        ("ResourceName", "string", ".spec.resource.name"),
        ("ResourceNamespace", "string", ".spec.resource.namespace"),
        ("status", "string", ".status.state"),
        AGE,
    ];
    let request = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let mut requests =
        crd(["UpdateRequest", "updaterequests", "ur", "Namespaced"], &["v2"], &request, &request_columns);
    requests["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["default"] =
        json!({"state": "Pending"});
    [
        crd(["ClusterPolicy", "clusterpolicies", "cpol", "Cluster"], &["v1", "v2beta1"], &policy, &policy_columns),
        crd(["Policy", "policies", "pol", "Namespaced"], &["v1", "v2beta1"], &policy, &policy_columns),
        crd(
            ["PolicyException", "policyexceptions", "polex", "Namespaced"],
            &["v2", "v2beta1"],
            &schema_of::<ExceptionSpec>(),
            &[],
        ),
        crd(
            ["GlobalContextEntry", "globalcontextentries", "gctxentry", "Cluster"],
            &["v2beta1", "v2", "v2alpha1"],
            &schema_of::<GlobalSpec>(),
            &entry_columns,
        ),
        requests,
    ]
}

#[test]
fn the_charts_crds_are_those_of_the_types() {
    for crd in all() {
        let file = format!(
            "{}/charts/lintel/crds/{}.yaml",
            env!("CARGO_MANIFEST_DIR"),
            crd.text(&["spec", "names", "plural"])
        );
        let wanted = format!("# Made by src/cluster/crds. Do not edit.\n{}", yaml::write(&crd));
        if std::env::var_os("UPDATE_CRDS").is_some() {
            std::fs::write(&file, &wanted).unwrap();
        }
        assert!(
            std::fs::read_to_string(&file).unwrap() == wanted,
            "{file} is out of date; run `UPDATE_CRDS=1 cargo test crds`"
        );
    }
}
