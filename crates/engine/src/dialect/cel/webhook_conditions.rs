//! The `matchConditions` of a policy as its webhook gets them, so that the API server sends fewer
//! requests. lintel evaluates every condition again, so leaving one out only costs a call.

use lintel_expr::cel::{Environment, Expression, Input, Libraries};
use lintel_object::{FieldPath, Fields};
use serde_json::{Value, json};

use super::autogen;
use crate::model::PolicyKind;

const INPUTS: &[Input] = &[Input::Object, Input::OldObject, Input::Request];

/// The parts of a controller that are the same in the Pod that a MutatingPolicy sees in its place.
const PARTS_SHARED_WITH_POD: [[&str; 3]; 4] = [
    ["object", "spec", "template"],
    ["object", "spec", "jobTemplate"],
    ["object", "metadata", "name"],
    ["object", "metadata", "namespace"],
];

/// A match condition that the API server can compile.
struct Condition<'a> {
    name: &'a str,
    expression: Expression,
}

impl Condition<'_> {
    fn reads(&self, input: Input) -> bool {
        let reads = self.expression.reads();
        reads
            .iter()
            .any(|read| read.path.first() == Some(&input.name()))
    }

    fn reads_only_parts_shared_with_pod(&self) -> bool {
        self.expression.reads().iter().all(|read| {
            let is_under = |part: &[&str; 3]| read.path.starts_with(part);
            read.path.first() == Some(&Input::Request.name())
                || PARTS_SHARED_WITH_POD.iter().any(is_under)
        })
    }

    /// Returns the condition with `prefix` before its name. It also holds whenever `bypass` does.
    fn unless(&self, bypass: &str, prefix: &str) -> Value {
        json!({
            "name": format!("{prefix}{}", self.name),
            "expression": format!("{bypass} || ({})", self.source_for_brackets()),
        })
    }

    /// A comment on the last line would swallow a closing bracket.
    fn source_for_brackets(&self) -> String {
        let source = &self.expression.source;
        match source.rsplit('\n').next() {
            Some(last_line) if last_line.contains("//") => format!("{source}\n"),
            _ => source.clone(),
        }
    }
}

/// Returns the match conditions for the webhook of a policy with this `spec`.
pub fn portable(kind: PolicyKind, spec: &Value) -> Vec<Value> {
    let is_enabled = |feature| spec.at(&["evaluation", feature, "enabled"]) == true;
    // For `mutateExisting` an error is no match, but the API server would deny the request.
    if is_enabled("mutateExisting") {
        return Vec::new();
    }

    let conditions = compile(spec);
    if conditions.is_empty() {
        return Vec::new();
    }
    // A trigger that has stopped matching must still be seen, so that its objects are deleted.
    if is_enabled("synchronize") {
        let only_on_create =
            |condition: &Condition| condition.unless("request.operation != 'CREATE'", "");
        return conditions.iter().map(only_on_create).collect();
    }

    let configs = autogen::configs(&json!({"kind": kind.name(), "spec": spec}));
    if configs.entries(&[]).next().is_some() {
        return for_pods_and_controllers(kind, spec, &conditions, &configs);
    }
    conditions
        .iter()
        .map(|condition| json!({"name": condition.name, "expression": condition.expression.source}))
        .collect()
}

/// Returns the conditions of `spec` that the API server evaluates as lintel does.
fn compile(spec: &Value) -> Vec<Condition<'_>> {
    let all = spec.list(&["matchConditions"]);
    let mut environment = Environment::new(INPUTS, Libraries::Kubernetes);
    let mut conditions = Vec::new();
    for raw in all {
        if let Ok(expression) = environment.compile(raw.text(&["expression"]), &FieldPath::ROOT) {
            let name = raw.text(&["name"]);
            conditions.push(Condition { name, expression });
        }
    }

    // An absent old object is null in the API server, and an empty map here.
    if matches_operation(spec, "CREATE") || matches_operation(spec, "CONNECT") {
        conditions.retain(|condition| !condition.reads(Input::OldObject));
    }
    // A false condition wins over an error in another. So one that reads a field may rely on one
    // that was left out, and the API server would deny the objects that lack the field.
    if conditions.len() < all.len() {
        conditions.retain(|condition| {
            !condition.reads(Input::Object) && !condition.reads(Input::OldObject)
        });
    }
    conditions
}

fn matches_operation(spec: &Value, operation: &str) -> bool {
    spec.list(&["matchConstraints", "resourceRules"])
        .iter()
        .flat_map(|rule| rule.list(&["operations"]))
        .any(|listed| listed == operation || listed == "*")
}

/// Pods and their controllers share a webhook, so each version of a condition is confined to its
/// own kinds. The names, the order and the text are Kyverno's.
fn for_pods_and_controllers(
    kind: PolicyKind,
    spec: &Value,
    for_pods: &[Condition],
    configs: &Value,
) -> Vec<Value> {
    let pod = json!({"group": "", "version": "v1", "kind": "Pod"});
    let is_no_pod = is_none_of(&[pod], spec);
    let mut conditions: Vec<_> = for_pods
        .iter()
        .map(|condition| condition.unless(&is_no_pod, "autogen-"))
        .collect();

    let mut configs: Vec<_> = configs.entries(&[]).collect();
    configs.sort_by_key(|(key, _)| *key);
    for (key, config) in configs {
        let for_controllers = compile(config.at(&["spec"]));
        // lintel evaluates a MutatingPolicy on a Pod, and not as it was rewritten.
        if matches!(kind, PolicyKind::Mutating(_))
            && !for_controllers
                .iter()
                .all(Condition::reads_only_parts_shared_with_pod)
        {
            continue;
        }
        let is_other_kind = is_none_of(config.list(&["targets"]), spec);
        for condition in for_controllers {
            conditions.push(condition.unless(&is_other_kind, &format!("autogen-{key}-")));
        }
    }
    conditions
}

/// Returns an expression that holds if a request is for none of `targets`.
fn is_none_of(targets: &[Value], spec: &Value) -> String {
    let is_target = |target: &Value| {
        let kind = target.text(&["kind"]);
        // Kyverno's test reads `object`, which a deletion does not have.
        if matches_operation(spec, "DELETE") {
            return format!("request.kind.kind == '{kind}'");
        }
        let api_version = format!("{}/{}", target.text(&["group"]), target.text(&["version"]));
        let api_version = api_version.trim_start_matches('/');
        format!("(object.apiVersion == '{api_version}' && object.kind =='{kind}')")
    };
    let tests: Vec<_> = targets.iter().map(is_target).collect();
    format!("!({})", tests.join(" || "))
}

#[cfg(test)]
mod tests {
    use lintel_object::{json, yaml};

    use super::*;

    const HAS_TEAM: &str = "has(object.metadata.labels.team)";
    const IS_NOT_ADA: &str = "request.userInfo.username != 'ada'";

    /// Returns each condition of the webhook as `name: expression`.
    fn sent(kind: &str, rule: &str, extra_spec: &str, expressions: &[&str]) -> Vec<String> {
        let mut resource_rule = json!({
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "resources": ["secrets"],
            "operations": ["CREATE", "UPDATE"],
        });
        json::overlay(&mut resource_rule, &yaml::parse(rule).unwrap());
        let conditions: Vec<_> = expressions
            .iter()
            .enumerate()
            .map(|(index, source)| json!({"name": format!("c{index}"), "expression": source}))
            .collect();
        let mut spec = json!({
            "matchConstraints": {"resourceRules": [resource_rule]},
            "matchConditions": conditions,
        });
        json::overlay(&mut spec, &yaml::parse(extra_spec).unwrap());

        portable(PolicyKind::from_name(kind).unwrap(), &spec)
            .iter()
            .map(|sent| format!("{}: {}", sent.text(&["name"]), sent.text(&["expression"])))
            .collect()
    }

    #[test]
    fn a_condition_that_the_api_server_would_evaluate_differently_is_left_out() {
        let both = sent("ValidatingPolicy", "{}", "{}", &[HAS_TEAM, IS_NOT_ADA]);
        assert_eq!(
            both,
            [format!("c0: {HAS_TEAM}"), format!("c1: {IS_NOT_ADA}")]
        );

        for unportable in [
            "sha256(object.metadata.name) != ''",
            "resource.List('v1', 'pods', '').items == []",
            "variables.wanted",
            "request.object.type == 'Opaque'",
            "namespaceObject.metadata.name == 'a'",
            "has(oldObject.data)",
        ] {
            let expressions = [IS_NOT_ADA, unportable, HAS_TEAM];
            let sent = sent("ValidatingPolicy", "{}", "{}", &expressions);
            assert_eq!(sent, [format!("c0: {IS_NOT_ADA}")], "{unportable}");
        }
    }

    #[test]
    fn the_old_object_may_be_read_where_there_always_is_one() {
        let rule = "operations: [UPDATE, DELETE]";
        let sent = sent("ValidatingPolicy", rule, "{}", &["has(oldObject.data)"]);
        assert_eq!(sent, ["c0: has(oldObject.data)"]);
    }

    #[test]
    fn a_synchronized_policy_filters_only_creations() {
        let synchronized = "evaluation: {synchronize: {enabled: true}}";
        let expressions = [HAS_TEAM, "true // why not"];
        assert_eq!(
            sent("GeneratingPolicy", "{}", synchronized, &expressions),
            [
                format!("c0: request.operation != 'CREATE' || ({HAS_TEAM})"),
                "c1: request.operation != 'CREATE' || (true // why not\n)".into(),
            ]
        );
        assert_eq!(
            sent("GeneratingPolicy", "resources: [pods]", "{}", &[HAS_TEAM]),
            [format!("c0: {HAS_TEAM}")]
        );
    }

    #[test]
    fn a_policy_that_mutates_existing_objects_sends_none() {
        let existing = "evaluation: {mutateExisting: {enabled: true}}";
        assert!(sent("MutatingPolicy", "{}", existing, &[HAS_TEAM]).is_empty());
    }

    const TWO_CONTROLLERS: &str = "autogen: {podControllers: {controllers: [jobs, cronjobs]}}";

    #[test]
    fn each_autogen_version_of_a_condition_is_confined_to_its_kinds() {
        for kind in ["ValidatingPolicy", "MutatingPolicy"] {
            assert_eq!(
                sent(kind, "resources: [pods]", TWO_CONTROLLERS, &[HAS_TEAM]),
                [
                    "autogen-c0: !((object.apiVersion == 'v1' && object.kind =='Pod')) || \
                     (has(object.metadata.labels.team))",
                    "autogen-cronjobs-c0: !((object.apiVersion == 'batch/v1' && object.kind \
                     =='CronJob')) || \
                     (has(object.spec.jobTemplate.spec.template.metadata.labels.team))",
                    "autogen-defaults-c0: !((object.apiVersion == 'batch/v1' && object.kind \
                     =='Job')) || (has(object.spec.template.metadata.labels.team))",
                ]
            );
        }
    }

    #[test]
    fn the_kind_of_a_deletion_is_read_from_the_request() {
        let rule = "{resources: [pods], operations: ['*']}";
        assert_eq!(
            sent("ValidatingPolicy", rule, TWO_CONTROLLERS, &[IS_NOT_ADA])[0],
            format!("autogen-c0: !(request.kind.kind == 'Pod') || ({IS_NOT_ADA})")
        );
    }

    #[test]
    fn a_mutating_policy_filters_no_controller_by_what_only_its_pod_has() {
        for expression in [
            "object.kind == 'Pod'",
            "object.?spec.hostPID.orValue(false)",
        ] {
            let rule = "resources: [pods]";
            let sent = sent("MutatingPolicy", rule, TWO_CONTROLLERS, &[expression]);
            assert_eq!(sent.len(), 1, "{sent:?}");
            assert!(sent[0].starts_with("autogen-c0: "), "{sent:?}");
        }
    }
}
