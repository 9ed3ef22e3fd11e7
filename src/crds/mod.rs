//! Generates the chart's CRDs from the types that read them. To rewrite the files, run the test
//! with `UPDATE_CRDS=1`.
//!
//! This file describes each CRD, `schema.rs` derives the schema of its `spec`, `descriptions.rs` adds
//! the texts for `kubectl explain`, and `definition.rs` renders it.
//!
//! The schemas give only types, and keep unknown fields. The webhook's error messages
//! say more than the API server's could, and nothing that a later version understands is pruned.

mod definition;
mod descriptions;
mod schema;

use lintel_engine::dialect::cel::spec as cel;
use lintel_engine::dialect::classic::cleanup::CleanupSpec;
use lintel_engine::dialect::classic::spec::{ExceptionSpec, GlobalSpec, PolicySpec, RuleSpec};
use lintel_engine::dialect::finalizer::FinalizerPolicy;
use lintel_engine::dialect::{EXCEPTION_KIND, GLOBAL_ENTRY_KIND, finalizer, ocm};
use lintel_engine::model::{PolicyKind, Scope};
use lintel_object::{Fields, json, yaml};
use serde_json::{Value, json};

use self::definition::{Column, Crd, Names, any_object, with_spec};
use self::descriptions::Descriptions;
use self::schema::schema_of;

const AGE: Column = Column::date("Age", ".metadata.creationTimestamp");
const READY: Column = Column::string(
    "Ready",
    r#".status.conditions[?(@.type == "Ready")].status"#,
);
const SCHEDULE: Column = Column::string("Schedule", ".spec.schedule");
const LAST_RUN: Column = Column::date("Last Run", ".status.lastExecutionTime");
const CEL_READY: Column = Column::string("Ready", ".status.conditionStatus.ready");

fn all_crds(descriptions: &mut Descriptions) -> Vec<Crd> {
    let mut crds: Vec<_> = PolicyKind::all().filter_map(policy).collect();
    crds.extend([
        classic_exception(),
        cel_exception(),
        global_context_entry(),
        update_request(),
        finalizer_policy(),
    ]);
    crds.extend(reports());
    for crd in &mut crds {
        descriptions.complete(crd.names.kind, &mut crd.schema);
    }
    crds
}

/// Returns `None` for the kinds that are built into Kubernetes.
fn policy(kind: PolicyKind) -> Option<Crd> {
    let crd = match kind {
        PolicyKind::Classic(_) => classic_policy(kind),
        PolicyKind::Cleanup(_) => Crd::new(
            kind.into(),
            &["v2", "v2beta1"],
            with_spec(schema_of::<CleanupSpec>()),
        )
        .with_status(&[SCHEDULE, LAST_RUN, AGE]),
        // Scripts that were written for Kyverno expect the API server's own error for an unknown
        // action, and for a missing `generate`.
        PolicyKind::Validating(_) => validating_policy(kind, schema_of::<cel::ValidatingSpec>()),
        PolicyKind::ImageValidating(_) => {
            validating_policy(kind, schema_of::<cel::ImageValidatingSpec>())
        }
        PolicyKind::Generating(_) => {
            let mut spec = schema_of::<cel::GeneratingSpec>();
            spec["required"] = json!(["generate"]);
            cel_policy(kind, spec).with_status(&[AGE, CEL_READY])
        }
        PolicyKind::Mutating(_) => {
            cel_policy(kind, schema_of::<cel::MutatingSpec>()).with_status(&[AGE, CEL_READY])
        }
        PolicyKind::Deleting(_) => cel_policy(kind, schema_of::<cel::DeletingSpec>())
            .with_status(&[AGE, SCHEDULE, LAST_RUN]),
        PolicyKind::Configuration(_) => {
            let mut spec = schema_of::<ocm::spec::Spec>();
            spec["properties"]["remediationAction"]["default"] = "inform".into();
            Crd::new(kind.into(), &["v1"], with_spec(spec))
                .with_status(&[Column::string("Compliance state", ".status.compliant")])
        }
        PolicyKind::NativeValidating(_) | PolicyKind::NativeMutating(_) => return None,
    };
    Some(crd)
}

fn classic_policy(kind: PolicyKind) -> Crd {
    let mut spec = schema_of::<PolicySpec>();
    let mut rule = schema_of::<RuleSpec>();
    separate_foreach_fields(&mut rule["properties"]["generate"]);
    spec["properties"]["rules"]["items"] = rule;
    let defaults = json!({
        "properties": {"admission": {"default": true}, "background": {"default": true}},
    });
    json::overlay(&mut spec, &defaults);

    Crd::new(kind.into(), &["v1", "v2beta1"], with_spec(spec)).with_status(&[
        Column::boolean("Admission", ".spec.admission"),
        Column::boolean("Background", ".spec.background"),
        READY,
        AGE,
        Column::string("FAILURE POLICY", ".spec.failurePolicy").wide(),
        Column::integer("VALIDATE", ".status.rulecount.validate").wide(),
        Column::integer("MUTATE", ".status.rulecount.mutate").wide(),
        Column::integer("GENERATE", ".status.rulecount.generate").wide(),
        Column::integer("VERIFY IMAGES", ".status.rulecount.verifyimages").wide(),
        Column::string(
            "Message",
            r#".status.conditions[?(@.type == "Ready")].message"#,
        ),
    ])
}

/// One type reads both `generate` and an entry of its `foreach`, though some of its fields belong
/// to only one of them.
fn separate_foreach_fields(generate: &mut Value) {
    let mut entry = generate.clone();
    for field in [
        "foreach",
        "generateExisting",
        "orphanDownstreamOnPolicyDelete",
        "synchronize",
    ] {
        entry.remove_at(&["properties"], field);
    }
    for field in ["context", "list", "preconditions"] {
        generate.remove_at(&["properties"], field);
    }
    generate["properties"]["foreach"]["items"] = entry;
}

fn validating_policy(kind: PolicyKind, mut spec: Value) -> Crd {
    let actions = &mut spec["properties"]["validationActions"];
    actions["items"]["enum"] = json!(["Deny", "Audit", "Warn"]);
    cel_policy(kind, spec).with_status(&[AGE, CEL_READY])
}

fn cel_policy(kind: PolicyKind, spec: Value) -> Crd {
    let versions: &[_] = match kind.scope() {
        Scope::Cluster => &["v1beta1", "v1", "v1alpha1"],
        Scope::Namespaced => &["v1beta1", "v1"],
    };
    Crd::new(kind.into(), versions, with_spec(spec))
}

const CLASSIC_EXCEPTION: Names = Names {
    group: "kyverno.io",
    kind: EXCEPTION_KIND,
    plural: "policyexceptions",
    short_name: Some("polex"),
    scope: Scope::Namespaced,
};

fn classic_exception() -> Crd {
    let schema = with_spec(schema_of::<ExceptionSpec>());
    Crd::new(CLASSIC_EXCEPTION, &["v2", "v2beta1"], schema)
}

fn cel_exception() -> Crd {
    let names = Names {
        group: "policies.kyverno.io",
        short_name: None,
        ..CLASSIC_EXCEPTION
    };
    let schema = with_spec(schema_of::<cel::ExceptionSpec>());
    Crd::new(names, &["v1beta1", "v1", "v1alpha1"], schema)
}

fn global_context_entry() -> Crd {
    let names = Names {
        group: "kyverno.io",
        kind: GLOBAL_ENTRY_KIND,
        plural: "globalcontextentries",
        short_name: Some("gctxentry"),
        scope: Scope::Cluster,
    };
    // Scripts that were written for Kyverno expect the API server's own error here.
    let mut spec = schema_of::<GlobalSpec>();
    spec["oneOf"] = json!([{"required": ["kubernetesResource"]}, {"required": ["apiCall"]}]);
    let schema = with_spec(spec);
    Crd::new(names, &["v2beta1", "v2", "v2alpha1"], schema).with_status(&[
        AGE,
        Column::string("Refresh Interval", ".spec.apiCall.refreshInterval"),
        Column::date("Last Refresh", ".status.lastRefreshTime"),
    ])
}

fn update_request() -> Crd {
    let names = Names {
        group: "kyverno.io",
        kind: "UpdateRequest",
        plural: "updaterequests",
        short_name: Some("ur"),
        scope: Scope::Namespaced,
    };
    let mut schema = with_spec(any_object());
    schema["properties"]["status"]["default"] = json!({"state": "Pending"});
    Crd::new(names, &["v2"], schema).with_status(&[
        Column::string("Policy", ".spec.policy"),
        Column::string("RuleType", ".spec.requestType"),
        Column::string("ResourceKind", ".spec.resource.kind"),
        Column::string("ResourceName", ".spec.resource.name"),
        Column::string("ResourceNamespace", ".spec.resource.namespace"),
        Column::string("status", ".status.state"),
        AGE,
    ])
}

fn finalizer_policy() -> Crd {
    let names = Names {
        group: "lintel.dev",
        kind: finalizer::KIND,
        plural: "finalizerpolicies",
        short_name: Some("finpol"),
        scope: Scope::Cluster,
    };
    let schema = with_spec(schema_of::<FinalizerPolicy>());
    Crd::new(names, &["v1alpha1"], schema).with_status(&[
        Column::string("Action", ".spec.remediationAction"),
        READY,
        Column::integer("Orphaned", ".status.orphanedCount"),
        Column::integer("Removed", ".status.removedCount"),
        AGE,
    ])
}

fn reports() -> [Crd; 4] {
    let policy_report = Names {
        group: "wgpolicyk8s.io",
        kind: "PolicyReport",
        plural: "policyreports",
        short_name: Some("polr"),
        scope: Scope::Namespaced,
    };
    let cluster_policy_report = Names {
        group: "wgpolicyk8s.io",
        kind: "ClusterPolicyReport",
        plural: "clusterpolicyreports",
        short_name: Some("cpolr"),
        scope: Scope::Cluster,
    };
    let open_report = Names {
        group: "openreports.io",
        kind: "Report",
        plural: "reports",
        short_name: Some("reps"),
        scope: Scope::Namespaced,
    };
    let cluster_open_report = Names {
        group: "openreports.io",
        kind: "ClusterReport",
        plural: "clusterreports",
        short_name: Some("creps"),
        scope: Scope::Cluster,
    };
    [
        report(policy_report, "v1alpha2"),
        report(cluster_policy_report, "v1alpha2"),
        report(open_report, "v1alpha1"),
        report(cluster_open_report, "v1alpha1"),
    ]
}

/// A report has no `spec` and no `status`. `untyped.yaml` has its fields.
fn report(names: Names, version: &'static str) -> Crd {
    Crd::new(names, &[version], any_object()).with_columns(&[
        Column::string("Kind", ".scope.kind"),
        Column::string("Name", ".scope.name"),
        Column::integer("Pass", ".summary.pass"),
        Column::integer("Fail", ".summary.fail"),
        Column::integer("Warn", ".summary.warn"),
        Column::integer("Error", ".summary.error"),
        Column::integer("Skip", ".summary.skip"),
        AGE,
    ])
}

#[test]
fn the_charts_crds_match_the_types() {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/lintel/files/crds");
    for crd in all_crds(&mut Descriptions::new()) {
        let crd = crd.to_json();
        let file = format!("{directory}/{}.yaml", crd.name());
        let expected = format!("# Made by src/crds. Do not edit.\n{}", yaml::write(&crd));
        if std::env::var_os("UPDATE_CRDS").is_some() {
            std::fs::write(&file, &expected).unwrap();
        }
        assert!(
            std::fs::read_to_string(&file).unwrap() == expected,
            "{file} is out of date; run `UPDATE_CRDS=1 cargo test crds`"
        );
    }
}

#[test]
fn every_field_has_a_description_and_every_description_a_field() {
    let mut descriptions = Descriptions::new();
    all_crds(&mut descriptions);
    assert_eq!(descriptions.undescribed, [].into());
    assert_eq!(descriptions.unused_keys(), [""; 0]);
}

/// `kubectl apply` and Argo CD keep a copy of an object in its annotations.
#[test]
fn every_crd_fits_into_the_limit_on_annotations() {
    for crd in all_crds(&mut Descriptions::new()) {
        let crd = crd.to_json();
        assert!(crd.to_string().len() < 250_000, "{}", crd.name());
    }
}
