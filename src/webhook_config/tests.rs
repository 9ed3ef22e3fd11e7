use std::collections::{BTreeSet, HashMap};

use lintel_engine::dialect;
use lintel_engine::model::{Phase, Policy, PolicySet};
use lintel_object::kinds::{Gvk, plural_of};
use lintel_object::{Fields, json, yaml};
use serde_json::Value;

use super::dry_run::{DryRun, DryRuns};
use super::plan::Plan;
use super::*;
use crate::config::settings::Settings;
use crate::k8s::{Discovery, Resource};

const CLASSIC_POLICY: &str = r"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
spec:
  background: false
  rules:
    - name: r
      match:
        resources:
          kinds: ['KIND']
          operations: [CREATE]
      validate:
        deny: {}
";
const CEL_POLICY: &str = r"
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ['GROUP']
        apiVersions: ['VERSION']
        resources: ['PLURAL']
        operations: [CREATE]
  validations:
    - expression: 'false'
";

// Additions to a policy's `spec`.
const DEFAULTS: &str = "{}";
const MATCH_CONDITIONS: &str = r"
webhookConfiguration:
  matchConditions:
    - name: c
      expression: 'true'
";
const CEL_MATCH_CONDITIONS: &str = r"
matchConditions:
  - name: c
    expression: object.x
";
const CEL_TIMEOUT: &str = r"
webhookConfiguration:
  timeoutSeconds: 5
";

/// Fills in a template. With a `name` of the form `namespace/name`, the policy gets
/// `namespaced_kind`.
fn document(template: &str, namespaced_kind: &str, name: &str, extra_spec: &str) -> Value {
    let mut document = yaml::parse(template).unwrap();
    json::overlay(&mut document["spec"], &yaml::parse(extra_spec).unwrap());
    if let Some((namespace, name)) = name.split_once('/') {
        document["kind"] = namespaced_kind.into();
        document["metadata"]["namespace"] = namespace.into();
        document["metadata"]["name"] = name.into();
    } else {
        document["metadata"]["name"] = name.into();
    }
    document
}

pub fn classic_policy(name: &str, kind: &str, extra_spec: &str) -> Value {
    document(
        &CLASSIC_POLICY.replace("KIND", kind),
        "Policy",
        name,
        extra_spec,
    )
}

fn cel_policy(name: &str, api_version: &str, plural: &str, extra_spec: &str) -> Value {
    let gvk = Gvk::new(api_version, "");
    let template = CEL_POLICY
        .replace("GROUP", gvk.group)
        .replace("VERSION", gvk.version)
        .replace("PLURAL", plural);
    document(&template, "NamespacedValidatingPolicy", name, extra_spec)
}

pub fn compile(document: &Value) -> Policy {
    dialect::compile_kyverno_policy(document).unwrap()
}

/// Returns a namespaced resource without subresources.
pub fn resource(api_version: &str, kind: &str) -> Resource {
    let gvk = Gvk::new(api_version, kind);
    Resource {
        group: gvk.group.into(),
        version: gvk.version.into(),
        kind: kind.into(),
        plural: plural_of(kind),
        namespaced: true,
        can_list: true,
        can_watch: true,
        subresources: Vec::new(),
    }
}

/// Joins a JSON list of strings with commas.
pub fn join(list: &Value) -> String {
    let items: Vec<_> = list.list(&[]).iter().map(|item| item.text(&[])).collect();
    items.join(",")
}

fn plan_with(documents: &[Value], ca_bundle: &str, dry_run: impl Fn(&Policy) -> DryRun) -> Plan {
    plan_with_settings(&Settings::default(), documents, ca_bundle, dry_run)
}

fn plan_with_settings(
    settings: &Settings,
    documents: &[Value],
    ca_bundle: &str,
    dry_run: impl Fn(&Policy) -> DryRun,
) -> Plan {
    let discovery = Discovery {
        resources: vec![
            resource("v1", "Secret"),
            resource("v1", "Service"),
            resource("autoscaling/v2", "HorizontalPodAutoscaler"),
            resource("autoscaling/v1", "HorizontalPodAutoscaler"),
        ],
    };
    let policies = documents
        .iter()
        .map(|document| compile(document).into())
        .collect();
    let set = PolicySet::new(policies, Vec::new());
    let mut dry_runs = DryRuns::default();
    for policy in set.policies() {
        dry_runs.record(policy, dry_run(policy));
    }

    let builder = ConfigBuilder {
        installation: &Installation {
            release: "lintel".into(),
            namespace: "lintel".into(),
        },
        endpoint: &Endpoint::Service(443),
        set: &set,
        stored: HashMap::new(),
        settings,
        discovery: &discovery,
        ca_bundle,
        username: "lintel",
        owner: None,
        validates_policies: true,
    };
    builder.plan(Phase::Validate, &dry_runs)
}

fn webhooks(documents: &[Value]) -> Vec<Value> {
    plan_with(documents, "", |_| DryRun::Accepted).webhooks
}

/// Describes each webhook as `path namespaces version/resources... timeout`.
fn outline(webhooks: &[Value]) -> Vec<String> {
    webhooks.iter().map(outline_one).collect()
}

fn outline_one(webhook: &Value) -> String {
    let namespaces = webhook
        .list(&["namespaceSelector", "matchExpressions"])
        .iter()
        .find(|requirement| requirement["operator"] == "In")
        .map(|requirement| join(&requirement["values"]));

    let mut rules = Vec::new();
    for rule in webhook.list(&["rules"]) {
        assert!(
            namespaces.is_none() || rule["scope"] == "Namespaced",
            "{webhook}"
        );
        rules.push(format!(
            "{}/{}",
            join(&rule["apiVersions"]),
            join(&rule["resources"])
        ));
    }
    format!(
        "{} {} {} {}",
        webhook.text(&["clientConfig", "service", "path"]),
        namespaces.as_deref().unwrap_or("*"),
        rules.join(" "),
        webhook["timeoutSeconds"]
    )
}

#[test]
fn a_namespaced_policy_changes_no_webhook_that_covers_another_namespace() {
    let cluster_wide = classic_policy("all", "Secret", DEFAULTS);
    let all = webhooks(&[
        cluster_wide.clone(),
        classic_policy("a/wild", "*", "webhookTimeoutSeconds: 30"),
        classic_policy("b/covered", "Secret", "webhookTimeoutSeconds: 30"),
        classic_policy("c/same", "Service", DEFAULTS),
        classic_policy("d/same", "Service", DEFAULTS),
        classic_policy("d/own", "Service", MATCH_CONDITIONS),
        cel_policy("e/cel", "*/*", "*", CEL_MATCH_CONDITIONS),
    ]);
    assert_eq!(all[0], webhooks(&[cluster_wide])[0]);
    assert_eq!(
        outline(&all),
        [
            "/validate/fail * v1/secrets 10",
            "/validate/fail c,d v1/services 10",
            "/validate/fail a */*,pods/ephemeralcontainers 30",
            "/validate/fail/finegrained/d/own d v1/services 10",
            "/nvpol/e.cel e */* 10",
        ]
    );
    // The wildcard excludes the requests that the first webhook sends to the same route.
    let exclusion = all[2]["matchConditions"][0].text(&["expression"]);
    assert!(exclusion.contains(r#"resource == "secrets""#));
}

#[test]
fn bootstrap_resources_are_kept_only_from_webhooks_that_fail_closed() {
    let mut settings = Settings::default();
    settings.features.excludes_bootstrap_resources = true;
    for (extra_spec, is_kept) in [(DEFAULTS, true), ("failurePolicy: Ignore", false)] {
        let documents = [classic_policy("p", "Secret", extra_spec)];
        let plan = plan_with_settings(&settings, &documents, "", |_| DryRun::Accepted);
        let conditions = plan.webhooks[0].at(&["matchConditions"]).to_string();
        assert_eq!(conditions.contains("'nodes'"), is_kept, "{conditions}");
    }
}

#[test]
fn the_rules_of_a_shared_webhook_are_sorted_and_not_repeated() {
    let documents = [("a", "services"), ("b", "secrets"), ("c", "services")]
        .map(|(name, plural)| cel_policy(name, "v1", plural, DEFAULTS));
    let outline = outline(&webhooks(&documents));
    assert!(
        outline[0].ends_with("/a/b/c * v1/secrets v1/services 10"),
        "{outline:?}"
    );
}

#[test]
fn webhook_names_are_unique_and_short_enough() {
    let similar_names = [
        "shop/prod-labels",
        "shop-prod/labels",
        "shop-prod-labels",
        "shop.prod-labels",
        "shop/prod.labels",
    ];
    let mut documents = Vec::new();
    for name in similar_names {
        documents.push(classic_policy(name, "Secret", MATCH_CONDITIONS));
        documents.push(cel_policy(name, "v1", "secrets", CEL_TIMEOUT));
    }
    for letter in ["a", "b"] {
        documents.push(cel_policy(
            &letter.repeat(250),
            "v1",
            "secrets",
            CEL_TIMEOUT,
        ));
        documents.push(cel_policy(
            &format!("{letter}/plain"),
            "v1",
            "secrets",
            DEFAULTS,
        ));
    }

    let all = webhooks(&documents);
    let names: BTreeSet<_> = all.iter().map(|webhook| webhook.text(&["name"])).collect();
    assert_eq!(names.len(), documents.len());
    assert!(names.iter().all(|name| name.len() <= 253));
}

/// The hashes are of `Debug` text, so renaming a private type or field would change them.
#[test]
fn hashed_webhook_names_are_stable() {
    let all = webhooks(&[
        classic_policy("shop/p", "Secret", DEFAULTS),
        cel_policy(
            "shop/p",
            "autoscaling/v2",
            "horizontalpodautoscalers",
            DEFAULTS,
        ),
    ]);
    assert_eq!(
        all[0]["name"],
        "validate.lintel.svc-fail-namespaced-196c9351ff4f8decdc03d531"
    );
    assert_eq!(
        all[1]["name"],
        "nvpol.validate.lintel.svc-fail-6cc21529f296eb0439fce91f"
    );
}

#[test]
fn a_policy_on_one_version_gets_the_others_converted_whatever_else_is_registered() {
    let plural = "horizontalpodautoscalers";
    let all = webhooks(&[
        classic_policy("pinned", "autoscaling/v2/HorizontalPodAutoscaler", DEFAULTS),
        classic_policy(
            "shop/older",
            "autoscaling/v1/HorizontalPodAutoscaler",
            DEFAULTS,
        ),
        cel_policy("any", "autoscaling/*", plural, DEFAULTS),
        cel_policy("first", "autoscaling/v2", plural, DEFAULTS),
        cel_policy("second", "autoscaling/v2", plural, DEFAULTS),
    ]);
    assert_eq!(
        outline(&all),
        [
            "/validate/fail * v1/horizontalpodautoscalers v2/horizontalpodautoscalers 10",
            "/validate/fail/converted shop v1/horizontalpodautoscalers 10",
            "/validate/fail/converted * v2/horizontalpodautoscalers 10",
            "/vpol/any * */horizontalpodautoscalers 10",
            "/vpol/first/second * v2/horizontalpodautoscalers 10",
        ]
    );
}

#[test]
fn a_refused_webhook_leaves_out_only_its_policy() {
    let documents = [
        classic_policy("bad", "Secret", MATCH_CONDITIONS),
        classic_policy("good", "Service", DEFAULTS),
    ];
    let plan = plan_with(&documents, "", |policy| match policy.id.name() {
        "bad" => DryRun::Refused("no".into()),
        _ => DryRun::Accepted,
    });
    assert_eq!(outline(&plan.webhooks), ["/validate/fail * v1/services 10"]);
    let left_out: Vec<_> = plan.left_out.keys().map(|id| id.name()).collect();
    assert_eq!(left_out, ["bad"]);
}

/// Plans with a CA bundle so large that nine webhooks fill a configuration.
fn plan_with_room_for_nine(documents: &[Value]) -> Plan {
    plan_with(documents, &"x".repeat(100 << 10), |_| DryRun::Accepted)
}

#[test]
fn when_space_runs_out_the_namespace_with_the_most_webhooks_loses_some() {
    let mut documents: Vec<_> = (0..20)
        .map(|number| classic_policy(&format!("greedy/p{number}"), "Secret", MATCH_CONDITIONS))
        .collect();
    documents.push(classic_policy("modest/p", "Secret", MATCH_CONDITIONS));
    documents.push(classic_policy("whole", "Secret", MATCH_CONDITIONS));

    let plan = plan_with_room_for_nine(&documents);
    assert_eq!(plan.webhooks.len(), 9);
    assert_eq!(plan.left_out.len(), 13);
    assert!(
        plan.left_out
            .keys()
            .all(|id| id.namespace() == Some("greedy"))
    );
}

#[test]
fn when_space_runs_out_policies_on_a_shared_route_are_pooled() {
    let mut documents = Vec::new();
    for seconds in 11..=21 {
        let timeout = format!("webhookTimeoutSeconds: {seconds}");
        documents.push(classic_policy(
            &format!("team-{seconds}/p"),
            "Secret",
            &timeout,
        ));
    }

    let plan = plan_with_room_for_nine(&documents);
    assert_eq!(
        outline(&plan.webhooks)[9..],
        ["/validate/fail team-20,team-21 v1/secrets 10"]
    );
    assert!(plan.left_out.is_empty());
}
