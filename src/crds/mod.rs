//! The chart's CRDs, made from the types that read them. Run the test with `UPDATE_CRDS=1` to write
//! them again.
//!
//! Their schemas give types only, and keep unknown fields: the webhook's refusals say more than the
//! API server's could, and nothing that a later version understands is pruned.

mod schema;

use lintel_engine::dialect::cel::spec as cel;
use lintel_engine::dialect::classic::cleanup::CleanupSpec;
use lintel_engine::dialect::classic::spec::{ExceptionSpec, GlobalSpec, PolicySpec, RuleSpec};
use lintel_engine::dialect::finalizer::FinalizerPolicy;
use lintel_engine::dialect::ocm;
use lintel_object::{Fields, json, yaml};
use serde_json::{Value, json};

use self::schema::schema_of;

const AGE: (&str, &str, &str) = ("Age", "date", ".metadata.creationTimestamp");

/// `plural` has its group after it. The first of `versions` is the stored one. A column in capitals
/// shows only with `-o wide`.
fn crd(
    [kind, plural, short, scope]: [&str; 4],
    versions: &[&str],
    spec: &Value,
    columns: &[(&str, &str, &str)],
) -> Value {
    let column = |(name, kind, path): &(&str, &str, &str)| json!({"name": name, "type": kind, "jsonPath": path, "priority": (*name == name.to_uppercase()).then_some(1)});
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = |(position, name)| {
        let mut version = json!({
            "name": name,
            "served": true,
            "storage": position == 0,
            "schema": {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": open}}},
        });
        let rest = json!({"subresources": {"status": {}}, "additionalPrinterColumns": Value::from_iter(columns.iter().map(column))});
        json::overlay(
            &mut version,
            &if columns.is_empty() { json!({}) } else { rest },
        );
        version
    };
    let name = plural;
    let (plural, group) = plural.split_once('.').unwrap();
    let categories = Vec::from_iter(group.ends_with("kyverno.io").then_some("kyverno"));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name, "annotations": {"argocd.argoproj.io/sync-options": "Delete=false,Prune=false"}},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural, "singular": kind.to_lowercase(), "shortNames": Vec::from_iter(short.split_whitespace()), "categories": categories},
            "versions": Value::from_iter(versions.iter().enumerate().map(version)),
        },
    })
}

fn kyvernos() -> [Value; 5] {
    let mut policy = schema_of::<PolicySpec>();
    policy["properties"]["rules"]["items"] = schema_of::<RuleSpec>();
    json::overlay(
        &mut policy,
        &json!({"properties": {"admission": {"default": true}, "background": {"default": true}}}),
    );
    let policy_columns = [
        ("Admission", "boolean", ".spec.admission"),
        ("Background", "boolean", ".spec.background"),
        (
            "Ready",
            "string",
            r#".status.conditions[?(@.type == "Ready")].status"#,
        ),
        AGE,
        ("FAILURE POLICY", "string", ".spec.failurePolicy"),
        ("VALIDATE", "integer", ".status.rulecount.validate"),
        ("MUTATE", "integer", ".status.rulecount.mutate"),
        ("GENERATE", "integer", ".status.rulecount.generate"),
        ("VERIFY IMAGES", "integer", ".status.rulecount.verifyimages"),
        (
            "Message",
            "string",
            r#".status.conditions[?(@.type == "Ready")].message"#,
        ),
    ];
    let entry_columns = [
        AGE,
        (
            "Refresh Interval",
            "string",
            ".spec.apiCall.refreshInterval",
        ),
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
    let mut requests = crd(
        [
            "UpdateRequest",
            "updaterequests.kyverno.io",
            "ur",
            "Namespaced",
        ],
        &["v2"],
        &request,
        &request_columns,
    );
    requests["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["default"] =
        json!({"state": "Pending"});
    [
        crd(
            [
                "ClusterPolicy",
                "clusterpolicies.kyverno.io",
                "cpol",
                "Cluster",
            ],
            &["v1", "v2beta1"],
            &policy,
            &policy_columns,
        ),
        crd(
            ["Policy", "policies.kyverno.io", "pol", "Namespaced"],
            &["v1", "v2beta1"],
            &policy,
            &policy_columns,
        ),
        crd(
            [
                "PolicyException",
                "policyexceptions.kyverno.io",
                "polex",
                "Namespaced",
            ],
            &["v2", "v2beta1"],
            &schema_of::<ExceptionSpec>(),
            &[],
        ),
        crd(
            [
                "GlobalContextEntry",
                "globalcontextentries.kyverno.io",
                "gctxentry",
                "Cluster",
            ],
            &["v2beta1", "v2", "v2alpha1"],
            &schema_of::<GlobalSpec>(),
            &entry_columns,
        ),
        requests,
    ]
}

fn others() -> [Value; 4] {
    let cleanup = schema_of::<CleanupSpec>();
    let versions = &["v2", "v2beta1"];
    let cleanup_columns = [
        ("Schedule", "string", ".spec.schedule"),
        ("Last Run", "date", ".status.lastExecutionTime"),
        AGE,
    ];
    let finalizer_columns = [
        ("Action", "string", ".spec.remediationAction"),
        (
            "Ready",
            "string",
            r#".status.conditions[?(@.type == "Ready")].status"#,
        ),
        ("Orphaned", "integer", ".status.orphanedCount"),
        ("Removed", "integer", ".status.removedCount"),
        AGE,
    ];
    let mut configuration = schema_of::<ocm::spec::Spec>();
    configuration["properties"]["remediationAction"]["default"] = "inform".into();
    [
        crd(
            [
                "ClusterCleanupPolicy",
                "clustercleanuppolicies.kyverno.io",
                "ccleanpol",
                "Cluster",
            ],
            versions,
            &cleanup,
            &cleanup_columns,
        ),
        crd(
            [
                "CleanupPolicy",
                "cleanuppolicies.kyverno.io",
                "cleanpol",
                "Namespaced",
            ],
            versions,
            &cleanup,
            &cleanup_columns,
        ),
        crd(
            [
                "FinalizerPolicy",
                "finalizerpolicies.lintel.dev",
                "finpol",
                "Cluster",
            ],
            &["v1alpha1"],
            &schema_of::<FinalizerPolicy>(),
            &finalizer_columns,
        ),
        crd(
            [
                "ConfigurationPolicy",
                "configurationpolicies.policy.open-cluster-management.io",
                "",
                "Namespaced",
            ],
            &["v1"],
            &configuration,
            &[("Compliance state", "string", ".status.compliant")],
        ),
    ]
}

fn in_cel() -> Vec<Value> {
    let all = ["v1beta1", "v1", "v1alpha1"];
    let newer = ["v1beta1", "v1"];
    let ready = [AGE, ("Ready", "string", ".status.conditionStatus.ready")];
    let scheduled = [
        AGE,
        ("Schedule", "string", ".spec.schedule"),
        ("Last Run", "date", ".status.lastExecutionTime"),
    ];
    let kinds = [
        (
            "Validating",
            "vpol",
            schema_of::<cel::ValidatingSpec>(),
            &ready[..],
        ),
        ("Mutating", "mpol", schema_of::<cel::MutatingSpec>(), &ready),
        (
            "Generating",
            "gpol",
            schema_of::<cel::GeneratingSpec>(),
            &ready,
        ),
        (
            "Deleting",
            "dpol",
            schema_of::<cel::DeletingSpec>(),
            &scheduled,
        ),
    ];
    let exception = [
        "PolicyException",
        "policyexceptions.policies.kyverno.io",
        "",
        "Namespaced",
    ];
    let mut crds = vec![crd(
        exception,
        &all,
        &schema_of::<cel::ExceptionSpec>(),
        &[],
    )];
    for (verb, short, mut spec, columns) in kinds {
        // Scripts that were written for Kyverno expect the API server's own words for these two.
        match verb {
            "Validating" => {
                spec["properties"]["validationActions"]["items"]["enum"] =
                    json!(["Deny", "Audit", "Warn"])
            }
            "Generating" => spec["required"] = json!(["generate"]),
            _ => {}
        }
        for (prefix, letter, scope, versions) in [
            ("", "", "Cluster", &all[..]),
            ("Namespaced", "n", "Namespaced", &newer),
        ] {
            let plural = format!("{prefix}{verb}policies.policies.kyverno.io").to_lowercase();
            crds.push(crd(
                [
                    &format!("{prefix}{verb}Policy"),
                    &plural,
                    &format!("{letter}{short}"),
                    scope,
                ],
                versions,
                &spec,
                columns,
            ));
        }
    }
    crds
}

/// They have no spec and no status, and lintel is their only writer.
fn reports() -> [Value; 4] {
    let columns = [
        ("Kind", "string", ".scope.kind"),
        ("Name", "string", ".scope.name"),
        ("Pass", "integer", ".summary.pass"),
        ("Fail", "integer", ".summary.fail"),
        ("Warn", "integer", ".summary.warn"),
        ("Error", "integer", ".summary.error"),
        ("Skip", "integer", ".summary.skip"),
        AGE,
    ];
    let kinds = [
        (
            [
                "PolicyReport",
                "policyreports.wgpolicyk8s.io",
                "polr",
                "Namespaced",
            ],
            "v1alpha2",
        ),
        (
            [
                "ClusterPolicyReport",
                "clusterpolicyreports.wgpolicyk8s.io",
                "cpolr",
                "Cluster",
            ],
            "v1alpha2",
        ),
        (
            ["Report", "reports.openreports.io", "reps", "Namespaced"],
            "v1alpha1",
        ),
        (
            [
                "ClusterReport",
                "clusterreports.openreports.io",
                "creps",
                "Cluster",
            ],
            "v1alpha1",
        ),
    ];
    kinds.map(|(names, version)| {
        let mut crd = crd(names, &[version], &Value::Null, &columns);
        let version = &mut crd["spec"]["versions"][0];
        version["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        version["subresources"] = Value::Null;
        crd
    })
}

/// The API server drops these, and a GitOps tool would show that as drift.
fn drop_empty(node: &mut Value) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(map) => {
            map.retain(|key, value| {
                !(value.is_null()
                    || *value == json!([])
                    || key == "properties" && *value == json!({}))
            });
            map.values_mut().for_each(drop_empty);
        }
        _ => {}
    }
}

#[test]
fn the_charts_crds_are_those_of_the_types() {
    for mut crd in kyvernos()
        .into_iter()
        .chain(others())
        .chain(in_cel())
        .chain(reports())
    {
        drop_empty(&mut crd);
        let file = format!(
            "{}/charts/lintel/files/crds/{}.yaml",
            env!("CARGO_MANIFEST_DIR"),
            crd.name()
        );
        let wanted = format!(
            "# Made by src/cluster/crds. Do not edit.\n{}",
            yaml::write(&crd)
        );
        if std::env::var_os("UPDATE_CRDS").is_some() {
            std::fs::write(&file, &wanted).unwrap();
        }
        assert!(
            std::fs::read_to_string(&file).unwrap() == wanted,
            "{file} is out of date; run `UPDATE_CRDS=1 cargo test crds`"
        );
    }
}
