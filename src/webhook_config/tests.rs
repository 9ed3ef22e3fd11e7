use std::collections::BTreeSet;

use lintel_object::yaml;

use super::dry_run::DryRun;
use super::plan::Plan;
use super::*;
use crate::k8s::Resource;

const CONDITIONS: &str =
    "webhookConfiguration: {matchConditions: [{name: c, expression: 'true'}]},";

/// `title` is `NAME` or `NAMESPACE/NAME`.
fn classic(title: &str, kind: &str, settings: &str) -> String {
    let (namespace, name) = title.split_once('/').unwrap_or(("", title));
    format!(
        "{{apiVersion: kyverno.io/v1, kind: {}, metadata: {{name: {name}, namespace: '{namespace}'}}, spec: {{{settings}
        background: false, rules: [{{name: r, validate: {{deny: {{}}}},
        match: {{resources: {{kinds: ['{kind}'], operations: [CREATE]}}}}}}]}}}}",
        if namespace.is_empty() { "ClusterPolicy" } else { "Policy" }
    )
}

fn in_cel(title: &str, [group, version, resource]: [&str; 3], settings: &str) -> String {
    let (namespace, name) = title.split_once('/').unwrap_or(("", title));
    format!(
        "{{apiVersion: policies.kyverno.io/v1, kind: {}ValidatingPolicy, metadata: {{name: {name}, namespace: '{namespace}'}},
        spec: {{{settings} validations: [{{expression: 'false'}}], matchConstraints: {{resourceRules:
        [{{apiGroups: ['{group}'], apiVersions: ['{version}'], resources: ['{resource}'], operations: [CREATE]}}]}}}}}}",
        if namespace.is_empty() { "" } else { "Namespaced" }
    )
}

fn plan_with(documents: &[String], ca_bundle: &str, trial: impl Fn(&Policy) -> DryRun) -> Plan {
    let resource = |api_version: &str, kind: &str| {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Resource {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            plural: plural_of(kind),
            namespaced: true,
            can_list: true,
            can_watch: true,
            subresources: Vec::new(),
        }
    };
    let scalers =
        ["autoscaling/v2", "autoscaling/v1"].map(|it| resource(it, "HorizontalPodAutoscaler"));
    let discovery = Discovery(
        [
            ["Secret", "Service"].map(|kind| resource("v1", kind)),
            scalers,
        ]
        .concat(),
    );
    let compile = |text: &String| {
        dialect::compile_kyverno_policy(&yaml::parse(text).unwrap())
            .unwrap()
            .into()
    };
    let set = PolicySet::new(documents.iter().map(compile).collect(), Vec::new());
    let mut trials = DryRuns::default();
    for policy in set.policies().iter() {
        trials.record(policy, trial(policy));
    }
    let wanted = Wanted {
        installation: &Installation {
            release: "lintel".into(),
            namespace: "lintel".into(),
        },
        endpoint: &Endpoint::Service(443),
        set: &set,
        stored: HashMap::new(),
        settings: &Settings::default(),
        discovery: &discovery,
        ca_bundle,
        username: "lintel",
        owner: &Value::Null,
        vets_policies: true,
    };
    wanted.plan(Phase::Validate, &trials)
}

fn webhooks(documents: &[String]) -> Vec<Value> {
    plan_with(documents, "", |_| DryRun::Accepted).webhooks
}

/// Each webhook as `path namespaces version/resources... timeout`.
fn outline(webhooks: &[Value]) -> Vec<String> {
    let words = |list: &[Value]| {
        list.iter()
            .map(|word| word.text(&[]))
            .collect::<Vec<_>>()
            .join(",")
    };
    let line = |webhook: &Value| {
        let terms = webhook.list(&["namespaceSelector", "matchExpressions"]);
        let namespaces = terms
            .iter()
            .find(|it| it["operator"] == "In")
            .map(|it| words(it.list(&["values"])));
        let rule = |it: &Value| {
            assert!(
                namespaces.is_none() || it["scope"] == "Namespaced",
                "{webhook}"
            );
            format!(
                "{}/{}",
                words(it.list(&["apiVersions"])),
                words(it.list(&["resources"]))
            )
        };
        let rules = webhook
            .list(&["rules"])
            .iter()
            .map(rule)
            .collect::<Vec<_>>()
            .join(" ");
        let path = webhook.text(&["clientConfig", "service", "path"]);
        format!(
            "{path} {} {rules} {}",
            namespaces.unwrap_or("*".into()),
            webhook["timeoutSeconds"]
        )
    };
    webhooks.iter().map(line).collect()
}

#[test]
fn a_namespaced_policy_changes_no_webhook_that_covers_another_namespace() {
    let cluster_wide = classic("all", "Secret", "");
    let all = webhooks(&[
        cluster_wide.clone(),
        classic("a/wild", "*", "webhookTimeoutSeconds: 30,"),
        classic("b/covered", "Secret", "webhookTimeoutSeconds: 30,"),
        classic("c/same", "Service", ""),
        classic("d/same", "Service", ""),
        classic("d/own", "Service", CONDITIONS),
        in_cel(
            "e/cel",
            ["*", "*", "*"],
            "matchConditions: [{name: c, expression: 'object.x'}],",
        ),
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
    // The wildcard leaves out what the first webhook brings to the same route.
    assert!(
        all[2]["matchConditions"][0]
            .text(&["expression"])
            .contains(r#"resource == "secrets""#)
    );
}

#[test]
fn no_two_webhooks_have_one_name() {
    let titles = [
        "shop/prod-labels",
        "shop-prod/labels",
        "shop-prod-labels",
        "shop.prod-labels",
        "shop/prod.labels",
    ];
    let mut documents = Vec::new();
    for title in titles {
        documents.push(classic(title, "Secret", CONDITIONS));
        documents.push(in_cel(
            title,
            ["", "v1", "secrets"],
            "webhookConfiguration: {timeoutSeconds: 5},",
        ));
    }
    for name in ["a", "b"] {
        documents.push(in_cel(
            &name.repeat(250),
            ["", "v1", "secrets"],
            "webhookConfiguration: {timeoutSeconds: 5},",
        ));
        documents.push(in_cel(&format!("{name}/plain"), ["", "v1", "secrets"], ""));
    }
    let all = webhooks(&documents);
    let names: BTreeSet<_> = all.iter().map(|it| it.text(&["name"])).collect();
    assert_eq!(names.len(), documents.len());
    assert!(names.iter().all(|name| name.len() <= 253));
}

#[test]
fn a_policy_on_one_version_gets_the_others_converted_whatever_else_is_registered() {
    let scalers = |version| ["autoscaling", version, "horizontalpodautoscalers"];
    let all = webhooks(&[
        classic("pinned", "autoscaling/v2/HorizontalPodAutoscaler", ""),
        classic("shop/older", "autoscaling/v1/HorizontalPodAutoscaler", ""),
        in_cel("any", scalers("*"), ""),
        in_cel("first", scalers("v2"), ""),
        in_cel("second", scalers("v2"), ""),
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
        classic("bad", "Secret", CONDITIONS),
        classic("good", "Service", ""),
    ];
    let plan = plan_with(&documents, "", |it| {
        if it.name == "bad" {
            DryRun::Refused("no".into())
        } else {
            DryRun::Accepted
        }
    });
    assert_eq!(outline(&plan.webhooks), ["/validate/fail * v1/services 10"]);
    assert_eq!(
        Vec::from_iter(plan.left_out.keys().map(|(_, key)| key)),
        ["bad"]
    );
}

#[test]
fn when_room_runs_out_the_namespace_that_asks_for_most_goes_short() {
    // With this bundle, nine webhooks fill a configuration.
    let ca_bundle = "x".repeat(100 << 10);
    let mut documents: Vec<_> = (0..20)
        .map(|n| classic(&format!("greedy/p{n}"), "Secret", CONDITIONS))
        .collect();
    documents.extend([
        classic("modest/p", "Secret", CONDITIONS),
        classic("whole", "Secret", CONDITIONS),
    ]);
    let plan = plan_with(&documents, &ca_bundle, |_| DryRun::Accepted);
    assert_eq!((plan.webhooks.len(), plan.left_out.len()), (9, 13));
    assert!(
        plan.left_out
            .keys()
            .all(|(_, key)| key.starts_with("greedy/"))
    );

    // Policies on a shared route are never left out.
    let plain = |n| {
        classic(
            &format!("team-{n}/p"),
            "Secret",
            &format!("webhookTimeoutSeconds: {n},"),
        )
    };
    let plan = plan_with(
        &(11..=21).map(plain).collect::<Vec<_>>(),
        &ca_bundle,
        |_| DryRun::Accepted,
    );
    assert_eq!(
        outline(&plan.webhooks)[9..],
        ["/validate/fail team-20,team-21 v1/secrets 10"]
    );
    assert!(plan.left_out.is_empty());
}
