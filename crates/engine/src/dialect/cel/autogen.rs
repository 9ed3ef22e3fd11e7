//! Copies of a policy for Pods that judge the Pod templates of controllers.

use lintel_object::Fields;
use lintel_object::kinds::{plural_of, pod_template_path};
use serde_json::{Value, json};

/// By group, in the order in which a status lists them.
const CONTROLLERS: [(&str, &str); 6] = [
    ("apps", "DaemonSet"),
    ("apps", "Deployment"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("batch", "Job"),
    ("batch", "CronJob"),
];

/// The controllers that keep their template in one place.
pub struct ControllerGroup {
    /// Its key in a status.
    name: &'static str,
    /// Of the name of its rule.
    pub prefix: &'static str,
    template: &'static [&'static str],
    members: Vec<(&'static str, &'static str)>,
}

/// None, unless `spec` is about all the Pods of some namespaces and nothing else.
pub fn controller_groups(spec: &Value) -> Vec<ControllerGroup> {
    let constraints = spec.at(&["matchConstraints"]);
    let is_unset =
        |value: &Value| value.list(&[]).is_empty() && value.entries(&[]).next().is_none();
    let is_for_pods = |rule: &Value| {
        [
            ("apiGroups", ""),
            ("apiVersions", "v1"),
            ("resources", "pods"),
        ]
        .iter()
        .all(|(key, it)| rule.list(&[key]) == [*it])
            && is_unset(rule.at(&["resourceNames"]))
    };
    let is_eligible = matches!(constraints.list(&["resourceRules"]), [only] if is_for_pods(only))
        && is_unset(constraints.at(&["excludeResourceRules"]))
        && constraints
            .entries(&["objectSelector"])
            .all(|(_, terms)| is_unset(terms))
        && spec.at(&["evaluation", "mode"]) != "JSON";
    let listed = spec
        .at(&["autogen", "podControllers", "controllers"])
        .as_array();
    let is_wanted = |kind: &str| {
        is_eligible && listed.is_none_or(|listed| listed.contains(&plural_of(kind).into()))
    };
    let family = |(name, prefix, model): (_, _, &str)| {
        let template = pod_template_path(model)?;
        let members = CONTROLLERS
            .into_iter()
            .filter(|(_, kind)| is_wanted(kind) && pod_template_path(kind) == Some(template));
        Some(ControllerGroup {
            name,
            prefix,
            template,
            members: members.collect(),
        })
        .filter(|it| !it.members.is_empty())
    };
    [
        ("defaults", "autogen-", "Job"),
        ("cronjobs", "autogen-cronjob-", "CronJob"),
    ]
    .into_iter()
    .filter_map(family)
    .collect()
}

impl ControllerGroup {
    /// `spec`, about these controllers in place of Pods.
    pub fn retargeted(&self, spec: &Value) -> Value {
        let operations = spec
            .list(&["matchConstraints", "resourceRules"])
            .first()
            .map(|it| it.at(&["operations"]));
        let rule = |members: &[(&str, &str)]| {
            let groups: Vec<_> = members
                .first()
                .map(|(group, _)| group)
                .into_iter()
                .collect();
            let resources: Vec<_> = members.iter().map(|(_, kind)| plural_of(kind)).collect();
            json!({"apiGroups": groups, "apiVersions": ["v1"], "operations": operations, "resources": resources})
        };
        let rules: Vec<_> = self
            .members
            .chunk_by(|left, right| left.0 == right.0)
            .map(rule)
            .collect();
        let mut constraints = json!({"resourceRules": rules});
        // A controller and its Pods share a namespace.
        let selector = spec.at(&["matchConstraints", "namespaceSelector"]);
        if selector.entries(&[]).next().is_some() {
            constraints
                .map_mut(&[])
                .insert("namespaceSelector".into(), selector.clone());
        }
        let mut copy = spec.clone();
        copy.map_mut(&[])
            .insert("matchConstraints".into(), constraints);
        copy
    }

    /// A ValidatingPolicy's `spec` for these controllers.
    pub fn validating(&self, spec: &Value) -> Value {
        let mut copy = self.retargeted(spec);
        shift(&mut copy, &self.template.join("."));
        copy
    }

    /// A MutatingPolicy's `spec` as Kyverno shows it. lintel runs the original on the template
    /// instead.
    fn mutating(&self, spec: &Value) -> Value {
        let mut copy = self.retargeted(spec);
        let template = self.template.join(".");
        let shifted = |expression: &mut Value| {
            let places = ["object", "Object"].into_iter().flat_map(|root| {
                ["spec", "metadata.labels", "metadata.annotations"].map(|part| (root, part))
            });
            let text = places.fold(expression.text(&[]).to_owned(), |text, (root, part)| {
                text.replace(
                    &format!("{root}.{part}"),
                    &format!("{root}.{template}.{part}"),
                )
            });
            *expression = text
                .trim()
                .strip_prefix("Object{")
                .map_or_else(|| text.clone(), |rest| self.nested(rest))
                .into();
        };
        for (list, pointer) in [
            ("matchConditions", "/expression"),
            ("mutations", "/applyConfiguration/expression"),
        ] {
            let items = copy
                .get_mut(list)
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            items
                .filter_map(|item| item.pointer_mut(pointer))
                .for_each(shifted);
        }
        copy
    }

    /// `fields` is what follows `Object{`.
    fn nested(&self, fields: &str) -> String {
        let mut text = String::from("Object{");
        let mut path = String::from("Object");
        for key in self.template {
            path = format!("{path}.{key}");
            text += &format!("{key}: {path}{{");
        }
        text + fields + &"}".repeat(self.template.len())
    }
}

/// Has every text in `value` read from the Pod template, by plain replacement as in Kyverno. A
/// template has no namespace, so that stays the controller's.
pub fn shift(value: &mut Value, template: &str) {
    match value {
        Value::String(text) => {
            for root in ["object", "oldObject"] {
                let metadata = format!("{root}.metadata");
                let moved = format!("{root}.{template}.metadata");
                *text = text
                    .replace(&format!("{root}.spec"), &format!("{root}.{template}.spec"))
                    .replace(&metadata, &moved);
                for field in [".namespace", ".?namespace"] {
                    *text = text.replace(&format!("{moved}{field}"), &format!("{metadata}{field}"));
                }
            }
        }
        Value::Array(items) => {
            for item in items.iter_mut() {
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

/// `status.autogen.configs` of a ValidatingPolicy or MutatingPolicy. It is an empty map if there
/// are no copies.
pub fn configs(document: &Value) -> Value {
    let spec = document.at(&["spec"]);
    let kind = document.kind();
    let config = |family: ControllerGroup| {
        let spec = match kind.trim_start_matches("Namespaced") {
            "ValidatingPolicy" => family.validating(spec),
            "MutatingPolicy" => family.mutating(spec),
            _ => return None,
        };
        let target = |(group, kind): &(&str, &str)| json!({"group": group, "version": "v1", "resource": plural_of(kind), "kind": kind});
        Some((
            family.name,
            json!({"spec": spec, "targets": Vec::from_iter(family.members.iter().map(target))}),
        ))
    };
    controller_groups(spec)
        .into_iter()
        .filter_map(config)
        .collect()
}
