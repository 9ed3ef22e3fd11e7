//! Autogen: a policy for Pods also gets rules for the Pod templates of controllers.

use lintel_object::Fields;
use lintel_object::kinds::{plural_of, pod_template_path};
use serde_json::{Map, Value, json};

use super::spec::Mode;
use crate::model::{PolicyKind, RuleOrigin};

/// The origin of an autogen rule. Its original is the policy's only rule.
pub(super) const ORIGIN: RuleOrigin = RuleOrigin::Autogen { of: 0 };

#[derive(Clone, Copy)]
struct Controller {
    group: &'static str,
    kind: &'static str,
}

/// Sorted by API group, in the order in which a policy's status lists them.
const CONTROLLERS: [Controller; 6] = [
    controller("apps", "DaemonSet"),
    controller("apps", "Deployment"),
    controller("apps", "ReplicaSet"),
    controller("apps", "StatefulSet"),
    controller("batch", "Job"),
    controller("batch", "CronJob"),
];

const fn controller(group: &'static str, kind: &'static str) -> Controller {
    Controller { group, kind }
}

/// Controllers that have their Pod template at the same path, and so share one autogen rule.
pub(super) struct ControllerGroup {
    /// Its key in `status.autogen.configs`.
    status_key: &'static str,
    rule_prefix: &'static str,
    template_path: &'static [&'static str],
    controllers: Vec<Controller>,
}

/// The groups for which a policy gets autogen rules.
pub(super) fn controller_groups(spec: &Value) -> Vec<ControllerGroup> {
    if !is_eligible(spec) {
        return Vec::new();
    }
    let listed = spec.at(&["autogen", "podControllers", "controllers"]);
    let is_enabled = |kind: &str| match listed.as_array() {
        Some(plurals) => plurals.contains(&plural_of(kind).into()),
        None => true,
    };

    let mut groups = Vec::new();
    for (status_key, rule_prefix, example_kind) in [
        ("defaults", "autogen-", "Job"),
        ("cronjobs", "autogen-cronjob-", "CronJob"),
    ] {
        let Some(template_path) = pod_template_path(example_kind) else {
            continue;
        };
        let controllers: Vec<_> = CONTROLLERS
            .into_iter()
            .filter(|controller| is_enabled(controller.kind))
            .filter(|controller| pod_template_path(controller.kind) == Some(template_path))
            .collect();
        if !controllers.is_empty() {
            groups.push(ControllerGroup {
                status_key,
                rule_prefix,
                template_path,
                controllers,
            });
        }
    }
    groups
}

/// Whether the policy matches all Pods of some namespaces, and nothing else.
fn is_eligible(spec: &Value) -> bool {
    let constraints = spec.at(&["matchConstraints"]);
    let [rule] = constraints.list(&["resourceRules"]) else {
        return false;
    };
    let mut selector_terms = constraints.entries(&["objectSelector"]);
    rule.list(&["apiGroups"]) == [""]
        && rule.list(&["apiVersions"]) == ["v1"]
        && rule.list(&["resources"]) == ["pods"]
        && is_empty(rule.at(&["resourceNames"]))
        && is_empty(constraints.at(&["excludeResourceRules"]))
        && selector_terms.all(|(_, terms)| is_empty(terms))
        && Mode::from_spec(spec) == Mode::Kubernetes
}

fn is_empty(value: &Value) -> bool {
    value.list(&[]).is_empty() && value.entries(&[]).next().is_none()
}

impl ControllerGroup {
    pub fn rule_name(&self, original: &str) -> String {
        format!("{}{original}", self.rule_prefix)
    }

    /// The `matchConstraints` of `spec`, for these controllers instead of Pods.
    pub fn match_constraints(&self, spec: &Value) -> Value {
        let pod_rule = spec.list(&["matchConstraints", "resourceRules"]).first();
        let operations = pod_rule.map(|rule| rule.at(&["operations"]));

        let mut rules = Vec::new();
        for controllers in self.controllers.chunk_by(|a, b| a.group == b.group) {
            let group = controllers.first().map(|controller| controller.group);
            let resources: Vec<_> = controllers
                .iter()
                .map(|controller| plural_of(controller.kind))
                .collect();
            rules.push(json!({
                "apiGroups": [group],
                "apiVersions": ["v1"],
                "operations": operations,
                "resources": resources,
            }));
        }

        let mut constraints = Map::new();
        constraints.insert("resourceRules".into(), rules.into());
        // A controller and its Pods share a namespace.
        let selector = spec.at(&["matchConstraints", "namespaceSelector"]);
        if selector.entries(&[]).next().is_some() {
            constraints.insert("namespaceSelector".into(), selector.clone());
        }
        constraints.into()
    }

    /// A ValidatingPolicy's `spec`, rewritten for these controllers.
    pub fn validating_spec(&self, spec: &Value) -> Value {
        let mut copy = self.with_own_constraints(spec);
        shift(&mut copy, &self.template_path.join("."));
        copy
    }

    /// A MutatingPolicy's `spec` as Kyverno shows it in the status. lintel does not evaluate this
    /// text: it applies the original mutations to the Pod template.
    fn mutating_spec(&self, spec: &Value) -> Value {
        let mut copy = self.with_own_constraints(spec);
        for (list, pointer) in [
            ("matchConditions", "/expression"),
            ("mutations", "/applyConfiguration/expression"),
        ] {
            let Some(Value::Array(entries)) = copy.get_mut(list) else {
                continue;
            };
            for entry in entries {
                if let Some(expression) = entry.pointer_mut(pointer) {
                    *expression = self.shift_mutation(expression.text(&[])).into();
                }
            }
        }
        copy
    }

    fn with_own_constraints(&self, spec: &Value) -> Value {
        let mut copy = spec.clone();
        copy.map_mut(&[])
            .insert("matchConstraints".into(), self.match_constraints(spec));
        copy
    }

    /// Rewrites an expression to read from the Pod template, and nests an `Object{...}` literal in
    /// the objects that lead to the template.
    fn shift_mutation(&self, expression: &str) -> String {
        let template = self.template_path.join(".");
        let mut text = expression.to_owned();
        for root in ["object", "Object"] {
            for field in ["spec", "metadata.labels", "metadata.annotations"] {
                let moved = format!("{root}.{template}.{field}");
                text = text.replace(&format!("{root}.{field}"), &moved);
            }
        }
        // The Namespace has no Pod template.
        let text = text.replace(&format!("namespaceObject.{template}."), "namespaceObject.");
        let Some(fields) = text.trim().strip_prefix("Object{") else {
            return text;
        };

        let mut nested = String::from("Object{");
        let mut type_name = String::from("Object");
        for key in self.template_path {
            type_name = format!("{type_name}.{key}");
            nested += &format!("{key}: {type_name}{{");
        }
        nested + fields + &"}".repeat(self.template_path.len())
    }
}

/// Rewrites every string in `value` to read from the Pod template at the dotted path `template`. As
/// in Kyverno, this is a plain replacement of text.
pub(crate) fn shift(value: &mut Value, template: &str) {
    match value {
        Value::String(text) => {
            for root in ["object", "oldObject"] {
                let metadata = format!("{root}.metadata");
                let moved = format!("{root}.{template}.metadata");
                *text = text
                    .replace(&format!("{root}.spec"), &format!("{root}.{template}.spec"))
                    .replace(&metadata, &moved);
                // A template has no namespace, so that is still read from the controller.
                for field in [".namespace", ".?namespace"] {
                    *text = text.replace(&format!("{moved}{field}"), &format!("{metadata}{field}"));
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                shift(item, template);
            }
        }
        Value::Object(map) => {
            for value in map.values_mut() {
                shift(value, template);
            }
        }
        _ => {}
    }
}

/// The `status.autogen.configs` of a policy. It is an empty map if the policy has no autogen
/// rules.
pub fn configs(document: &Value) -> Value {
    let spec = document.at(&["spec"]);
    let mut configs = Map::new();
    for group in controller_groups(spec) {
        let spec = match PolicyKind::from_name(document.kind()) {
            Some(PolicyKind::Validating(_) | PolicyKind::ImageValidating(_)) => {
                group.validating_spec(spec)
            }
            Some(PolicyKind::Mutating(_)) => group.mutating_spec(spec),
            _ => continue,
        };
        let mut targets = Vec::new();
        for controller in &group.controllers {
            targets.push(json!({
                "group": controller.group,
                "version": "v1",
                "resource": plural_of(controller.kind),
                "kind": controller.kind,
            }));
        }
        let config = json!({"spec": spec, "targets": targets});
        configs.insert(group.status_key.into(), config);
    }
    configs.into()
}
