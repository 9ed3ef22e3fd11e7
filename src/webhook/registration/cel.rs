//! The webhooks of the kinds that are written in CEL. Their `matchConstraints` are already in the API server's terms,
//! and as in Kyverno, a webhook's path names the policies that it is for.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::rules::Rules;
use super::{DEFAULT_TIMEOUT_SECONDS, Wanted, try_webhook};
use crate::cluster::{Cluster, Error};
use crate::object::{Fields, json, short_hash};
use crate::policy::cel::constraints::ResourceRule;
use crate::policy::{Dialect, Operation, Phase, Policy, PolicySet};

/// The start of a path, the kind that it is for, and the webhook that serves it.
pub const ROUTES: [(&str, &str, Phase); 8] = [
    ("vpol", "ValidatingPolicy", Phase::Validate),
    ("nvpol", "NamespacedValidatingPolicy", Phase::Validate),
    ("gpol", "GeneratingPolicy", Phase::Validate),
    ("ngpol", "NamespacedGeneratingPolicy", Phase::Validate),
    ("mpol", "MutatingPolicy", Phase::Mutate),
    ("nmpol", "NamespacedMutatingPolicy", Phase::Mutate),
    ("mpol-existing", "MutatingPolicy", Phase::Validate),
    ("nmpol-existing", "NamespacedMutatingPolicy", Phase::Validate),
];
/// A request's head may have 16 KiB in HTTP/2, so the policies that do not fit this much get another webhook.
const LONGEST_PATH: usize = 8 << 10;

/// Whether one of the segments of a path is a policy's.
pub fn names(segments: &str, policy: &Policy) -> bool {
    segments.split('/').any(|segment| match &policy.namespace {
        Some(namespace) => segment.split_once('.') == Some((namespace, &policy.name)),
        None => segment == policy.name,
    })
}

/// Whether the API server takes each policy's own terms, by the policy's key and digest. Terms that it refused would
/// hold up every webhook, so such a policy gets wider rules, and lintel narrows them.
#[derive(Default)]
pub struct Trials(HashMap<(String, u64), bool>);

impl Trials {
    pub async fn update(&mut self, set: &PolicySet, cluster: &Cluster) -> Result<(), Error> {
        let current = Vec::from_iter(set.policies().iter().filter(|it| it.dialect == Dialect::Cel && it.admission));
        for policy in &current {
            if let Entry::Vacant(untried) = self.0.entry((policy.key.clone(), policy.digest)) {
                let mut fields = narrowing(policy);
                let rules = [Phase::Validate, Phase::Mutate].map(|phase| own_rules(policy, phase, false)).concat();
                fields.map_mut(&[]).insert("rules".into(), rules.into());
                let is_taken = match try_webhook(&fields, cluster).await {
                    Err(error) if !error.has_code(422) && !error.has_code(400) => return Err(error),
                    tried => tried.is_ok(),
                };
                untried.insert(is_taken);
            }
        }
        if self.0.len() > current.len() {
            self.0.retain(|(key, digest), _| current.iter().any(|it| it.key == *key && it.digest == *digest));
        }
        Ok(())
    }

    fn passed(&self, policy: &Policy) -> bool {
        self.0.get(&(policy.key.clone(), policy.digest)) == Some(&true)
    }
}

/// The selectors, `matchPolicy` and match conditions of a policy, as fields of a webhook.
fn narrowing(policy: &Policy) -> Value {
    let written = &policy.webhook.narrowing;
    let fields = written
        .entries(&["matchConstraints"])
        .filter(|(field, _)| field.ends_with("Selector") || *field == "matchPolicy");
    let mut narrowing: Value = fields.map(|(field, value)| (field, value.clone())).collect();
    let conditions = written.list(&["matchConditions"]);
    narrowing.map_mut(&[]).extend((!conditions.is_empty()).then(|| ("matchConditions".into(), conditions.into())));
    narrowing
}

fn own_rules(policy: &Policy, phase: Phase, is_for_all_operations: bool) -> Vec<Value> {
    use Operation::{Connect, Create, Delete, Update};
    let rules = policy.rules.iter().filter(|rule| (rule.phase() == Phase::Mutate) == (phase == Phase::Mutate));
    let written = |rule: &ResourceRule| {
        let operations =
            [Create, Update, Delete, Connect].into_iter().filter(|it| is_for_all_operations || rule.covers(*it));
        let operations = Vec::from_iter(operations.map(Operation::name));
        json!({"apiGroups": rule.api_groups, "apiVersions": rule.api_versions, "resources": rule.resources, "operations": operations, "scope": "*"})
    };
    rules.flat_map(|rule| &rule.constraints).flat_map(|it| &it.resource_rules).map(written).collect()
}

/// Both selectors must hold.
fn narrowed(mut selector: Value, by: &Value) -> Value {
    let mut terms = [selector.list(&["matchExpressions"]), by.list(&["matchExpressions"])].concat();
    for (key, value) in by.entries(&["matchLabels"]) {
        match selector.at(&["matchLabels"]).get(key) {
            Some(_) => terms.push(json!({"key": key, "operator": "In", "values": [value]})),
            None => drop(selector.map_mut(&["matchLabels"]).insert(key.clone(), value.clone())),
        }
    }
    selector.map_mut(&[]).extend((!terms.is_empty()).then(|| ("matchExpressions".into(), terms.into())));
    selector
}

#[derive(Default)]
struct Group {
    segments: Vec<String>,
    rules: Vec<Value>,
}

impl Wanted<'_> {
    /// Policies of one kind share a webhook, unless they ask for different things of it.
    pub(super) fn cel_webhooks(&self, phase: Phase) -> Vec<Value> {
        let mut webhooks = Vec::<Value>::new();
        for (route, kind, _) in ROUTES.into_iter().filter(|route| route.2 == phase) {
            let mut groups = BTreeMap::<_, (Value, Group)>::new();
            let mut path_lengths = BTreeMap::<_, usize>::new();
            for policy in self.set.policies().iter().filter(|policy| policy.admission && policy.kind == kind) {
                let segment = policy.title().replace('/', ".");
                let (fields, rules) = self.terms(policy, phase);
                let is_own = fields.get("matchConditions").is_some()
                    || fields.text(&["matchPolicy"]) == "Exact"
                    || policy.webhook.timeout_seconds.is_some();
                let key = (policy.webhook.failure_policy, is_own.then(|| segment.clone()), fields.to_string());
                if !rules.is_empty() {
                    let length = path_lengths.entry(key.clone()).or_default();
                    *length += segment.len() + 1;
                    let (_, group) = groups.entry((key, *length / LONGEST_PATH)).or_insert((fields, Group::default()));
                    group.segments.push(segment);
                    rules
                        .into_iter()
                        .for_each(|rule| group.rules.extend((!group.rules.contains(&rule)).then_some(rule)));
                }
            }
            for (((failure_policy, own, text), part), (mut fields, Group { segments, rules })) in groups {
                let conditions =
                    fields.get("matchConditions").map_or(&self.settings.match_conditions[..], |it| it.list(&[]));
                let conditions = [conditions, &self.way_out(&rules)].concat();
                json::overlay(&mut fields, &json!({"rules": rules, "matchConditions": conditions}));
                let own = own.map(|segment| format!("-finegrained-{segment}"));
                let verb = if phase == Phase::Mutate { "mutate" } else { "validate" };
                let name = format!("{route}.{verb} -{failure_policy:?}{}", own.unwrap_or_default()).to_lowercase();
                let named = |name: &str| {
                    self.webhook(name, &format!("/{route}/{}", segments.join("/")), failure_policy, fields.clone())
                };
                let webhook = named(&name);
                let is_usable = webhook.text(&["name"]).len() <= 253
                    && !webhooks.iter().any(|it| it.get("name") == webhook.get("name"));
                let unique = || named(&format!("{route}.{verb} -{}", short_hash(&format!("{name} {text} {part}"))));
                webhooks.push(if is_usable { webhook } else { unique() });
            }
        }
        webhooks
    }

    /// A policy's fields of its webhook, and its rules.
    fn terms(&self, policy: &Policy, phase: Phase) -> (Value, Vec<Value>) {
        let is_kyvernos = self.settings.features.is_in_kyvernos_place && policy.kind.ends_with("GeneratingPolicy");
        let (mut fields, rules) = match self.trials.passed(policy) {
            true => (narrowing(policy), own_rules(policy, phase, is_kyvernos)),
            false => (json!({}), Rules::of(&[policy], phase, self.catalog).listed()),
        };
        let confinement =
            json!({"matchLabels": policy.namespace.as_ref().map(|it| json!({"kubernetes.io/metadata.name": it}))});
        let namespaces = narrowed(narrowed(self.namespace_selector(), fields.at(&["namespaceSelector"])), &confinement);
        let objects = self.settings.selectors.get("objectSelector").cloned().unwrap_or_default();
        let objects = narrowed(objects, fields.at(&["objectSelector"]));
        let timeout = policy.webhook.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        fields.map_mut(&[]).extend([
            ("namespaceSelector".into(), namespaces),
            ("objectSelector".into(), objects),
            ("timeoutSeconds".into(), timeout.into()),
        ]);
        (fields, rules)
    }
}
