//! The webhooks of the `policies.kyverno.io` kinds.
//!
//! Their `matchConstraints` already have the form of webhook rules and selectors. As in Kyverno, a
//! webhook's path lists the policies that it is for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use lintel_engine::model::constraints::ResourceRule;
use lintel_engine::model::{FailurePolicy, Operation, Phase, Policy, PolicyKind};
use lintel_object::{Fields, short_hash};
use serde_json::{Value, json};

use super::dry_run::{DryRun, DryRuns};
use super::plan::Candidate;
use super::rules::{Rules, rules_served_by, scope_name};
use super::webhook::{
    DEFAULT_TIMEOUT_SECONDS, RequestFilters, WebhookSpec, failure_policy_suffix, phase_name,
    set_requirements,
};
use super::{CLOUD_LABELS, ConfigBuilder};

/// HTTP/2 limits a request's headers to 16 KiB. Policies whose names do not fit into a path of this
/// length get another webhook.
const MAX_PATH_BYTES: usize = 8 << 10;
const MAX_NAME_BYTES: usize = 253;

/// The paths `/PREFIX/POLICY/POLICY/...` on which policies of one kind are called.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// The start of the path, such as `vpol`, `nmpol-existing` or `ivpol/mutate`.
    pub prefix: String,
    pub kind: PolicyKind,
    /// Whether the mutating or the validating configuration has the route's webhooks.
    pub phase: Phase,
}

/// The job of a route. Webhooks are registered in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RouteRole {
    Validate,
    Generate,
    Mutate,
    MutateExisting,
    PinImages,
    ValidateImages,
}

impl RouteRole {
    fn for_kind(kind: PolicyKind) -> &'static [Self] {
        match kind {
            PolicyKind::Validating(_) => &[Self::Validate],
            PolicyKind::ImageValidating(_) => &[Self::PinImages, Self::ValidateImages],
            PolicyKind::Generating(_) => &[Self::Generate],
            PolicyKind::Mutating(_) => &[Self::Mutate, Self::MutateExisting],
            PolicyKind::Classic(_)
            | PolicyKind::Cleanup(_)
            | PolicyKind::Deleting(_)
            | PolicyKind::NativeValidating(_)
            | PolicyKind::NativeMutating(_)
            | PolicyKind::Configuration(_) => &[],
        }
    }
}

impl Route {
    /// Returns every route, in the order in which their webhooks are registered.
    pub fn all() -> &'static [Self] {
        static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
            let mut roles = BTreeSet::new();
            for kind in PolicyKind::all() {
                roles.extend(RouteRole::for_kind(kind).iter().map(|role| (*role, kind)));
            }
            roles
                .into_iter()
                .map(|(role, kind)| Route::new(role, kind))
                .collect()
        });
        &ROUTES
    }

    fn new(role: RouteRole, kind: PolicyKind) -> Self {
        let (suffix, phase) = match role {
            RouteRole::Validate | RouteRole::Generate => ("", Phase::Validate),
            RouteRole::Mutate => ("", Phase::Mutate),
            RouteRole::PinImages => ("/mutate", Phase::Mutate),
            RouteRole::ValidateImages => ("/validate", Phase::Validate),
            RouteRole::MutateExisting => ("-existing", Phase::Validate),
        };
        let short_name = kind.short_name().unwrap_or(kind.plural());
        Self {
            prefix: format!("{short_name}{suffix}"),
            kind,
            phase,
        }
    }
}

/// Returns a policy's segment in a path: `name` or `namespace.name`.
fn path_segment(policy: &Policy) -> String {
    policy.id.qualified_name().replace('/', ".")
}

/// Whether one of the `/`-separated segments names the policy.
pub fn path_names_policy(segments: &str, policy: &Policy) -> bool {
    let name = policy.id.name();
    segments.split('/').any(|segment| match &policy.namespace {
        Some(namespace) => segment.split_once('.') == Some((namespace, name)),
        None => segment == name,
    })
}

/// Returns the selectors, `matchPolicy` and match conditions that a policy declares.
fn declared_filters(policy: &Policy) -> RequestFilters {
    let source = &policy.webhook.narrowing;
    let constraint = |field| source.at(&["matchConstraints"]).get(field).cloned();

    // On a webhook, a requirement on a cloud's label would be taken for an injected one, and would
    // be kept after its policy is gone. lintel checks the whole selector itself anyway.
    let mut namespace_selector = constraint("namespaceSelector");
    if let Some(selector) = &mut namespace_selector
        && let Some(Value::Array(requirements)) = selector.get_mut("matchExpressions")
    {
        requirements.retain(|requirement| !CLOUD_LABELS.contains(&requirement.text(&["key"])));
    }

    let conditions = source.list(&["matchConditions"]);
    RequestFilters {
        match_policy: constraint("matchPolicy"),
        namespace_selector,
        object_selector: constraint("objectSelector"),
        match_conditions: (!conditions.is_empty()).then(|| conditions.to_vec()),
    }
}

/// Returns a label selector that matches only what both selectors match.
fn intersect_selectors(mut selector: Value, other: Option<&Value>) -> Value {
    let other = other.unwrap_or(&Value::Null);
    let mut requirements = selector.list(&["matchExpressions"]).to_vec();
    requirements.extend_from_slice(other.list(&["matchExpressions"]));

    for (key, value) in other.entries(&["matchLabels"]) {
        if selector.at(&["matchLabels"]).get(key).is_some() {
            requirements.push(json!({"key": key, "operator": "In", "values": [value]}));
        } else {
            selector
                .map_mut(&["matchLabels"])
                .insert(key.clone(), value.clone());
        }
    }

    if !selector.is_object() {
        selector = json!({});
    }
    if !requirements.is_empty() {
        set_requirements(&mut selector, requirements);
    }
    selector
}

/// What policies must agree on to share a webhook.
///
/// Its `Debug` text is hashed into webhook names, so the names of this type and its fields must not
/// change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Terms<'a> {
    failure_policy: FailurePolicy,
    namespace: Option<&'a str>,
    /// The path segment of a policy that needs a webhook of its own.
    own: Option<String>,
    /// The resources that are named in only some versions. A rule for another of their versions in
    /// the same webhook would keep the API server from converting requests.
    pinned: Rules,
    /// The filters and the timeout, as JSON text.
    fields: String,
}

/// Policies that share a webhook.
#[derive(Default)]
struct Group<'a> {
    filters: RequestFilters,
    timeout_seconds: i64,
    rules: Vec<RuleWithOperations>,
    policies: Vec<&'a Policy>,
}

/// The terms of a group, and its index among the groups that were split by [`MAX_PATH_BYTES`].
type GroupKey<'a> = (Terms<'a>, usize);

impl<'a> ConfigBuilder<'a> {
    /// Returns the webhooks for those of `policies` that are routed by name. Policies of one kind
    /// share a webhook unless they need different things of it.
    pub(super) fn cel_candidates(
        &self,
        phase: Phase,
        policies: &[&'a Policy],
        dry_runs: &DryRuns,
    ) -> Vec<Candidate<'a>> {
        let mut candidates = Vec::new();
        for route in Route::all().iter().filter(|route| route.phase == phase) {
            let of_kind = policies
                .iter()
                .copied()
                .filter(|policy| policy.id.kind() == route.kind);
            let mut plain_names_taken = BTreeSet::new();
            for ((terms, index), group) in self.group_policies(phase, of_kind, dry_runs) {
                let name = self.group_name(route, &terms, index, &mut plain_names_taken);
                candidates.push(self.group_candidate(route, name, &terms, group));
            }
        }
        candidates
    }

    /// A policy's own webhook gets Kyverno's name, and so does the first cluster-wide shared
    /// webhook of each failure policy. All other names, and those that are too long, get a hash.
    fn group_name(
        &self,
        route: &Route,
        terms: &Terms,
        index: usize,
        plain_names_taken: &mut BTreeSet<FailurePolicy>,
    ) -> String {
        let first_segment = route.prefix.split('/').next().unwrap_or_default();
        let prefix = format!("{first_segment}.{}", phase_name(route.phase));
        let plain = self.webhook_name(&prefix, failure_policy_suffix(terms.failure_policy));

        let kyverno_name = if let Some(segment) = &terms.own {
            Some(format!("{plain}-finegrained-{segment}"))
        } else if terms.namespace.is_none() && plain_names_taken.insert(terms.failure_policy) {
            Some(plain.clone())
        } else {
            None
        };
        match kyverno_name {
            Some(name) if name.len() <= MAX_NAME_BYTES => name,
            _ => format!("{plain}-{}", short_hash(&format!("{terms:?} {index}"))),
        }
    }

    fn group_candidate(
        &self,
        route: &Route,
        name: String,
        terms: &Terms<'a>,
        group: Group<'a>,
    ) -> Candidate<'a> {
        let mut filters = group.filters;
        // A policy's match conditions replace those in the settings.
        filters
            .match_conditions
            .get_or_insert_with(|| self.settings.match_conditions.clone())
            .extend(self.self_exemptions(&group.rules));

        // Tools for Kyverno expect its exact paths, which name policies but not their versions.
        let version_prefix = if self.settings.features.replaces_kyverno {
            String::new()
        } else {
            self.version_prefix(&group.policies)
        };
        let segments: Vec<_> = group.policies.iter().copied().map(path_segment).collect();
        let path = format!("{version_prefix}/{}/{}", route.prefix, segments.join("/"));

        Candidate {
            webhook: self.render(WebhookSpec {
                rules: Some(group.rules),
                filters,
                timeout_seconds: group.timeout_seconds,
                // An image that a later webhook adds must be pinned too.
                is_reinvoked: matches!(route.kind, PolicyKind::ImageValidating(_))
                    && route.phase == Phase::Mutate,
                ..WebhookSpec::new(name, &path, terms.failure_policy)
            }),
            namespaces: terms.namespace.into_iter().collect(),
            policies: group.policies,
            poolable: None,
        }
    }

    fn group_policies(
        &self,
        phase: Phase,
        policies: impl Iterator<Item = &'a Policy>,
        dry_runs: &DryRuns,
    ) -> BTreeMap<GroupKey<'a>, Group<'a>> {
        let mut groups = BTreeMap::<GroupKey, Group>::new();
        let mut path_lengths = BTreeMap::<Terms, usize>::new();
        for policy in policies {
            let (filters, rules) = self.filters_and_rules(policy, phase, dry_runs);
            if rules.is_empty() {
                continue;
            }
            let terms = self.terms(policy, &filters, &rules);
            let path_length = path_lengths.entry(terms.clone()).or_default();
            *path_length += path_segment(policy).len() + 1;

            let group = groups
                .entry((terms, *path_length / MAX_PATH_BYTES))
                .or_default();
            group.filters = filters;
            group.timeout_seconds = timeout_seconds(policy);
            group.policies.push(policy);
            group.rules.extend(rules);
        }
        for group in groups.values_mut() {
            group.rules.sort_by_cached_key(|rule| {
                let RuleWithOperations {
                    api_groups,
                    api_versions,
                    resources,
                    operations,
                    ..
                } = rule.clone();
                [api_groups, api_versions, resources, operations]
            });
            group.rules.dedup();
        }
        groups
    }

    fn terms(
        &self,
        policy: &'a Policy,
        filters: &RequestFilters,
        rules: &[RuleWithOperations],
    ) -> Terms<'a> {
        let needs_own_webhook = filters.match_conditions.is_some()
            || filters
                .match_policy
                .as_ref()
                .is_some_and(|value| value == "Exact")
            || policy.webhook.timeout_seconds.is_some();
        let pinned = if needs_own_webhook {
            Rules::default()
        } else {
            Rules::from_webhook_rules(rules).pinned(self.discovery)
        };
        let mut fields = json!(filters);
        fields
            .map_mut(&[])
            .insert("timeoutSeconds".into(), timeout_seconds(policy).into());

        Terms {
            failure_policy: policy.webhook.failure_policy,
            namespace: policy.namespace.as_deref(),
            own: needs_own_webhook.then(|| path_segment(policy)),
            pinned,
            fields: fields.to_string(),
        }
    }

    /// Returns a policy's filters, with the selectors from the settings added, and its rules.
    fn filters_and_rules(
        &self,
        policy: &Policy,
        phase: Phase,
        dry_runs: &DryRuns,
    ) -> (RequestFilters, Vec<RuleWithOperations>) {
        let (declared, rules) = match dry_runs.get(policy) {
            Some(DryRun::NeedsWideRules) => {
                let rules = Rules::from_policy(policy, phase, self.discovery);
                (RequestFilters::default(), rules.to_webhook_rules())
            }
            _ => (declared_filters(policy), self.declared_rules(policy, phase)),
        };
        let namespace_selector = intersect_selectors(
            self.namespace_selector_for(policy.namespace.as_deref().as_slice()),
            declared.namespace_selector.as_ref(),
        );
        let object_selector =
            intersect_selectors(self.object_selector(), declared.object_selector.as_ref());
        let filters = RequestFilters {
            namespace_selector: Some(namespace_selector),
            object_selector: Some(object_selector),
            ..declared
        };
        (filters, rules)
    }

    /// Returns the `resourceRules` of a policy as webhook rules. As in Kyverno, each list is sorted.
    fn declared_rules(&self, policy: &Policy, phase: Phase) -> Vec<RuleWithOperations> {
        // Kyverno registers a GeneratingPolicy for all operations.
        let needs_all_operations = self.settings.features.replaces_kyverno
            && matches!(policy.id.kind(), PolicyKind::Generating(_));
        // A namespace selector does not filter out cluster-scoped objects, so the scope has to.
        let scope = scope_name(policy.namespace.is_some());

        let to_webhook_rule = |rule: &ResourceRule| {
            use Operation::{Connect, Create, Delete, Update};
            let operations = [Connect, Create, Delete, Update]
                .into_iter()
                .filter(|operation| needs_all_operations || rule.covers(*operation))
                .map(|operation| operation.name().to_owned())
                .collect();
            RuleWithOperations {
                api_groups: Some(sorted(&rule.api_groups)),
                api_versions: Some(sorted(&rule.api_versions)),
                resources: Some(sorted(&rule.resources)),
                operations: Some(operations),
                scope: Some(scope.into()),
            }
        };
        rules_served_by(policy, phase)
            .flat_map(|rule| &rule.constraints)
            .flat_map(|constraints| &constraints.resource_rules)
            .map(to_webhook_rule)
            .collect()
    }
}

fn sorted(names: &[String]) -> Vec<String> {
    let mut names = names.to_vec();
    names.sort();
    names
}

fn timeout_seconds(policy: &Policy) -> i64 {
    policy
        .webhook
        .timeout_seconds
        .unwrap_or(DEFAULT_TIMEOUT_SECONDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_have_stable_prefixes_and_a_stable_order() {
        let routes = Route::all();
        let actual: Vec<_> = routes
            .iter()
            .map(|route| (route.prefix.as_str(), route.kind.name(), route.phase))
            .collect();
        let expected = [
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
            ("ivpol/mutate", "ImageValidatingPolicy", Phase::Mutate),
            (
                "nivpol/mutate",
                "NamespacedImageValidatingPolicy",
                Phase::Mutate,
            ),
            ("ivpol/validate", "ImageValidatingPolicy", Phase::Validate),
            (
                "nivpol/validate",
                "NamespacedImageValidatingPolicy",
                Phase::Validate,
            ),
        ];
        assert_eq!(actual, expected);
    }

    #[test]
    fn a_label_in_both_selectors_must_have_both_values() {
        let settings = json!({"matchLabels": {"team": "a"}});
        let policy = json!({"matchLabels": {"team": "b", "tier": "web"}});
        let expected = json!({
            "matchLabels": {"team": "a", "tier": "web"},
            "matchExpressions": [{"key": "team", "operator": "In", "values": ["b"]}],
        });
        assert_eq!(intersect_selectors(settings, Some(&policy)), expected);
    }
}
