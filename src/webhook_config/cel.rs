//! The webhooks of the kinds that are written in CEL. Their `matchConstraints` are already in the
//! API server's terms, and as in Kyverno, a webhook's path names the policies that it is for.

use std::collections::BTreeMap;

use lintel_engine::dialect::cel::constraints::ResourceRule;
use lintel_engine::model::{FailurePolicy, Operation, Phase, Policy};
use lintel_object::{Fields, json, short_hash};
use serde_json::{Value, json};

use super::dry_run::{DryRun, DryRuns};
use super::plan::WebhookRequest;
use super::rules::Rules;
use super::{CLOUD_LABELS, DEFAULT_TIMEOUT_SECONDS, Wanted};

/// The start of a path, the kind that it is for, and the webhook that serves it.
pub const ROUTES: [(&str, &str, Phase); 8] = [
    ("vpol", "ValidatingPolicy", Phase::Validate),
    ("nvpol", "NamespacedValidatingPolicy", Phase::Validate),
    ("gpol", "GeneratingPolicy", Phase::Validate),
    ("ngpol", "NamespacedGeneratingPolicy", Phase::Validate),
    ("mpol", "MutatingPolicy", Phase::Mutate),
    ("nmpol", "NamespacedMutatingPolicy", Phase::Mutate),
    ("mpol-existing", "MutatingPolicy", Phase::Validate),
    (
        "nmpol-existing",
        "NamespacedMutatingPolicy",
        Phase::Validate,
    ),
];
/// A request's head may have 16 KiB in HTTP/2, so the policies that do not fit this much get
/// another webhook.
const MAX_PATH: usize = 8 << 10;
const MAX_NAME: usize = 253;

/// Whether one of the segments of a path is a policy's.
pub fn names(segments: &str, policy: &Policy) -> bool {
    segments.split('/').any(|segment| match &policy.namespace {
        Some(namespace) => segment.split_once('.') == Some((namespace, &policy.name)),
        None => segment == policy.name,
    })
}

/// The selectors, `matchPolicy` and match conditions of a policy, as fields of a webhook.
fn narrowing(policy: &Policy) -> Value {
    let written = &policy.webhook.narrowing;
    let fields = written
        .entries(&["matchConstraints"])
        .filter(|(field, _)| field.ends_with("Selector") || *field == "matchPolicy");
    let mut narrowing: Value = fields
        .map(|(field, value)| (field, value.clone()))
        .collect();
    // On a webhook, such a term would pass for a cloud's and outlive its policy. lintel checks it
    // anyway.
    if let Some(Value::Array(terms)) = narrowing.pointer_mut("/namespaceSelector/matchExpressions")
    {
        terms.retain(|term| !CLOUD_LABELS.contains(&term.text(&["key"])));
    }
    let conditions = written.list(&["matchConditions"]);
    narrowing
        .map_mut(&[])
        .extend((!conditions.is_empty()).then(|| ("matchConditions".into(), conditions.into())));
    narrowing
}

fn own_rules(policy: &Policy, phase: Phase, is_for_all_operations: bool) -> Vec<Value> {
    use Operation::{Connect, Create, Delete, Update};
    let rules = policy
        .rules
        .iter()
        .filter(|rule| (rule.phase() == Phase::Mutate) == (phase == Phase::Mutate));
    // No namespace selector keeps a cluster-scoped object from a webhook.
    let scope = if policy.namespace.is_some() {
        "Namespaced"
    } else {
        "*"
    };
    let written = |rule: &ResourceRule| {
        let operations = [Create, Update, Delete, Connect]
            .into_iter()
            .filter(|it| is_for_all_operations || rule.covers(*it));
        let operations: Vec<_> = operations.map(Operation::name).collect();
        json!({"apiGroups": rule.api_groups, "apiVersions": rule.api_versions, "resources": rule.resources, "operations": operations, "scope": scope})
    };
    rules
        .flat_map(|rule| &rule.constraints)
        .flat_map(|it| &it.resource_rules)
        .map(written)
        .collect()
}

/// Both selectors must hold.
fn narrowed(mut selector: Value, by: &Value) -> Value {
    let mut terms = [
        selector.list(&["matchExpressions"]),
        by.list(&["matchExpressions"]),
    ]
    .concat();
    for (key, value) in by.entries(&["matchLabels"]) {
        match selector.at(&["matchLabels"]).get(key) {
            Some(_) => terms.push(json!({"key": key, "operator": "In", "values": [value]})),
            None => drop(
                selector
                    .map_mut(&["matchLabels"])
                    .insert(key.clone(), value.clone()),
            ),
        }
    }
    selector
        .map_mut(&[])
        .extend((!terms.is_empty()).then(|| ("matchExpressions".into(), terms.into())));
    selector
}

/// What policies must agree on to share a webhook.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Terms<'a> {
    failure_policy: FailurePolicy,
    namespace: Option<&'a str>,
    /// The segment of a policy that shares with no other.
    own: Option<String>,
    /// Another version of one of these among the rules would keep the API server from converting
    /// requests.
    pinned: Rules,
    fields: String,
}

#[derive(Default)]
struct Group<'a> {
    fields: Value,
    policies: Vec<&'a Policy>,
    rules: Vec<Value>,
}

fn segment(policy: &Policy) -> String {
    policy.title().replace('/', ".")
}

impl<'a> Wanted<'a> {
    /// Policies of one kind share a webhook, unless they ask for different things of it.
    pub(super) fn cel_requests(
        &self,
        phase: Phase,
        policies: &[&'a Policy],
        trials: &DryRuns,
    ) -> Vec<WebhookRequest<'a>> {
        let mut demands = Vec::new();
        let verb = if phase == Phase::Mutate {
            "mutate"
        } else {
            "validate"
        };
        for (route, kind, _) in ROUTES.into_iter().filter(|route| route.2 == phase) {
            let of_kind = policies
                .iter()
                .copied()
                .filter(|policy| policy.kind == kind);
            let mut has_plain_name = Vec::new();
            for ((terms, part), group) in self.groups(phase, of_kind, trials) {
                let Group {
                    mut fields,
                    policies,
                    rules,
                } = group;
                let conditions = fields
                    .get("matchConditions")
                    .map_or(&self.settings.match_conditions[..], |it| it.list(&[]));
                let conditions = [conditions, &self.way_out(&rules)].concat();
                json::overlay(
                    &mut fields,
                    &json!({"rules": rules, "matchConditions": conditions}),
                );

                // Kyverno's name goes to a policy's own webhook and to the first shared one. The
                // others get a hash.
                let plain = format!("-{:?}", terms.failure_policy).to_lowercase();
                let suffix = match &terms.own {
                    Some(segment) => Some(format!("{plain}-finegrained-{segment}")),
                    None if terms.namespace.is_some()
                        || has_plain_name.contains(&terms.failure_policy) =>
                    {
                        None
                    }
                    None => {
                        has_plain_name.push(terms.failure_policy);
                        Some(plain.clone())
                    }
                };
                let name = |suffix: String| self.name(&format!("{route}.{verb}"), &suffix);
                let name = suffix
                    .map(name)
                    .filter(|name| name.len() <= MAX_NAME)
                    .unwrap_or_else(|| {
                        name(format!(
                            "{plain}-{}",
                            short_hash(&format!("{terms:?} {part}"))
                        ))
                    });

                // Tools for Kyverno expect its exact paths. Those name their policies, if not the
                // versions.
                let is_exact = self.settings.features.replaces_kyverno;
                let prefix = if is_exact {
                    String::new()
                } else {
                    self.holding(&policies)
                };
                let segments = policies
                    .iter()
                    .map(|policy| segment(policy))
                    .collect::<Vec<_>>()
                    .join("/");
                let webhook = self.webhook(
                    name,
                    &format!("{prefix}/{route}/{segments}"),
                    terms.failure_policy,
                    fields,
                );
                demands.push(WebhookRequest {
                    webhook,
                    namespaces: Vec::from_iter(terms.namespace),
                    policies,
                    shared: None,
                });
            }
        }
        demands
    }

    /// By their terms, and by which of the paths for those terms they are on.
    fn groups(
        &self,
        phase: Phase,
        policies: impl Iterator<Item = &'a Policy>,
        trials: &DryRuns,
    ) -> BTreeMap<(Terms<'a>, usize), Group<'a>> {
        let mut groups = BTreeMap::<_, Group>::new();
        let mut path_lengths = BTreeMap::<_, usize>::new();
        for policy in policies {
            let (fields, rules) = self.fields_and_rules(policy, phase, trials);
            if rules.is_empty() {
                continue;
            }
            let is_own = fields.get("matchConditions").is_some()
                || fields.text(&["matchPolicy"]) == "Exact"
                || policy.webhook.timeout_seconds.is_some();
            let terms = Terms {
                failure_policy: policy.webhook.failure_policy,
                namespace: policy.namespace.as_deref(),
                own: is_own.then(|| segment(policy)),
                pinned: if is_own {
                    Rules::default()
                } else {
                    Rules::read(&rules).pinned(self.discovery)
                },
                fields: fields.to_string(),
            };
            let length = path_lengths.entry(terms.clone()).or_default();
            *length += segment(policy).len() + 1;
            let group = groups.entry((terms, *length / MAX_PATH)).or_default();
            group.fields = fields;
            group.policies.push(policy);
            for rule in rules {
                if !group.rules.contains(&rule) {
                    group.rules.push(rule);
                }
            }
        }
        groups
    }

    /// A policy's fields of its webhook, and its rules.
    fn fields_and_rules(
        &self,
        policy: &Policy,
        phase: Phase,
        trials: &DryRuns,
    ) -> (Value, Vec<Value>) {
        let is_kyvernos =
            self.settings.features.replaces_kyverno && policy.kind.ends_with("GeneratingPolicy");
        let (mut fields, rules) = match trials.of(policy) {
            Some(DryRun::NeedsWideRules) => {
                (json!({}), Rules::of(policy, phase, self.discovery).listed())
            }
            _ => (narrowing(policy), own_rules(policy, phase, is_kyvernos)),
        };
        let namespaces = self.namespace_selector_for(policy.namespace.as_deref().as_slice());
        let namespaces = narrowed(namespaces, fields.at(&["namespaceSelector"]));
        let objects = self
            .settings
            .webhook_selectors
            .get("objectSelector")
            .cloned()
            .unwrap_or_default();
        let objects = narrowed(objects, fields.at(&["objectSelector"]));
        let timeout = policy
            .webhook
            .timeout_seconds
            .unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        fields.map_mut(&[]).extend([
            ("namespaceSelector".into(), namespaces),
            ("objectSelector".into(), objects),
            ("timeoutSeconds".into(), timeout.into()),
        ]);
        (fields, rules)
    }
}
