//! The webhooks of `kyverno.io` policies and ConfigurationPolicies.
//!
//! A shared route evaluates all of its policies that match a request, so no request may reach it
//! through two webhooks. The route's first webhook depends only on cluster-wide policies. A
//! namespace whose Policies need more requests gets a second webhook for just those, and shares it
//! only with namespaces that need exactly the same.

use std::collections::BTreeMap;

use lintel_engine::model::{FailurePolicy, Phase, Policy, Routing};
use lintel_object::short_hash;
use serde_json::{Value, json};

use super::ConfigBuilder;
use super::plan::Candidate;
use super::rules::Rules;
use super::webhook::{
    DEFAULT_TIMEOUT_SECONDS, RequestFilters, WebhookSpec, failure_policy_suffix, match_condition,
    phase_name,
};
use crate::admission::server;

/// A path that many policies share. Its `Debug` text is part of that of [`Shared`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct SharedRoute {
    /// The group and version into which requests are converted, for the policies that name only
    /// that version. With `None`, requests arrive as they were sent.
    converted_to: Option<(String, String)>,
    failure_policy: FailurePolicy,
}

/// The requests that one webhook sends to a shared route.
///
/// Its `Debug` text is hashed into webhook names, so the names of this type and its fields must not
/// change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shared {
    route: SharedRoute,
    rules: Rules,
    /// The rules of the cluster-wide webhook that a wildcard in `rules` would match a second time.
    except: Rules,
    timeout_seconds: i64,
}

/// Some policies on a shared route, with the union of their rules.
#[derive(Default)]
struct Members<'a> {
    policies: Vec<&'a Policy>,
    rules: Rules,
}

/// All policies on a shared route.
#[derive(Default)]
struct RouteMembers<'a> {
    cluster_wide: Members<'a>,
    by_namespace: BTreeMap<&'a str, Members<'a>>,
}

impl<'a> RouteMembers<'a> {
    fn add(&mut self, policy: &'a Policy, rules: &Rules) {
        let members = match &policy.namespace {
            Some(namespace) => self.by_namespace.entry(namespace).or_default(),
            None => &mut self.cluster_wide,
        };
        members.policies.push(policy);
        members.rules.add(rules);
    }
}

/// The namespaces that one webhook covers, and the policies that it is for.
#[derive(Default)]
struct Audience<'a> {
    /// Empty for the whole cluster.
    namespaces: Vec<&'a str>,
    policies: Vec<&'a Policy>,
}

/// Returns the longest timeout of the policies, but at least the default.
fn longest_timeout_seconds(policies: &[&Policy]) -> i64 {
    policies
        .iter()
        .filter_map(|policy| policy.webhook.timeout_seconds)
        .fold(DEFAULT_TIMEOUT_SECONDS, i64::max)
}

impl<'a> ConfigBuilder<'a> {
    /// Returns the webhooks for those of `policies` that are not routed by name: first the shared
    /// ones, and then one for each policy with match conditions.
    pub(super) fn classic_candidates(
        &self,
        phase: Phase,
        policies: &[&'a Policy],
    ) -> Vec<Candidate<'a>> {
        let mut routes = BTreeMap::<SharedRoute, RouteMembers>::new();
        let mut fine_grained = Vec::new();
        for &policy in policies {
            if policy.semantics().routing != Routing::Shared {
                continue;
            }
            let mut rules = Rules::from_policy(policy, phase, self.discovery);
            if rules.is_empty() {
                continue;
            }
            let Some(failure_policy) = policy.webhook.shared() else {
                fine_grained.push(self.fine_grained_candidate(phase, policy, &rules));
                continue;
            };

            // The unconverted route lists every version, so it never gets a converted request,
            // whichever versions other policies name.
            let pinned = rules.pinned(self.discovery);
            rules.add(&pinned.in_other_versions(self.discovery));
            let unconverted = SharedRoute {
                converted_to: None,
                failure_policy,
            };
            routes.entry(unconverted).or_default().add(policy, &rules);

            for (group_version, rules) in pinned.by_version() {
                let converted = SharedRoute {
                    converted_to: Some(group_version),
                    failure_policy,
                };
                routes.entry(converted).or_default().add(policy, &rules);
            }
        }

        let mut candidates = Vec::new();
        for (route, members) in routes {
            candidates.extend(self.route_candidates(phase, route, members));
        }
        candidates.extend(fine_grained);
        candidates
    }

    /// Returns the cluster-wide webhook of a route, and then those for namespaces.
    fn route_candidates(
        &self,
        phase: Phase,
        route: SharedRoute,
        members: RouteMembers<'a>,
    ) -> Vec<Candidate<'a>> {
        let RouteMembers {
            cluster_wide,
            by_namespace,
        } = members;

        let mut namespaced = BTreeMap::<Shared, Audience>::new();
        for (namespace, members) in by_namespace {
            let rules = members.rules.not_covered_by(&cluster_wide.rules);
            if rules.is_empty() {
                continue;
            }
            let shared = Shared {
                route: route.clone(),
                except: cluster_wide.rules.overlapping(&rules),
                rules,
                timeout_seconds: longest_timeout_seconds(&members.policies),
            };
            let audience = namespaced.entry(shared).or_default();
            audience.namespaces.push(namespace);
            audience.policies.extend(members.policies);
        }

        let mut candidates = Vec::new();
        if !cluster_wide.rules.is_empty() {
            let shared = Shared {
                route,
                rules: cluster_wide.rules,
                except: Rules::default(),
                timeout_seconds: longest_timeout_seconds(&cluster_wide.policies),
            };
            let audience = Audience {
                namespaces: Vec::new(),
                policies: cluster_wide.policies,
            };
            candidates.push(Candidate {
                webhook: self.shared_webhook(phase, &shared, "", &audience),
                namespaces: audience.namespaces,
                policies: audience.policies,
                poolable: None,
            });
        }
        for (shared, audience) in namespaced {
            let suffix = format!("-namespaced-{}", short_hash(&format!("{shared:?}")));
            candidates.push(Candidate {
                webhook: self.shared_webhook(phase, &shared, &suffix, &audience),
                namespaces: audience.namespaces,
                policies: audience.policies,
                poolable: Some(shared),
            });
        }
        candidates
    }

    /// Merges the namespaced candidates that did not fit into one webhook for each route.
    pub(super) fn pooled_webhooks(
        &self,
        phase: Phase,
        candidates: Vec<Candidate<'a>>,
    ) -> Vec<Value> {
        let mut pools = BTreeMap::<SharedRoute, (Shared, Audience)>::new();
        for candidate in candidates {
            let Some(shared) = candidate.poolable else {
                continue;
            };
            let (pool, audience) = pools.entry(shared.route).or_insert_with_key(|route| {
                let empty = Shared {
                    route: route.clone(),
                    rules: Rules::default(),
                    except: Rules::default(),
                    timeout_seconds: DEFAULT_TIMEOUT_SECONDS,
                };
                (empty, Audience::default())
            });
            pool.rules.add(&shared.rules.served(self.discovery));
            pool.except.add(&shared.except);
            audience.namespaces.extend(candidate.namespaces);
            audience.policies.extend(candidate.policies);
        }

        pools
            .values()
            .filter(|(pool, _)| !pool.rules.is_empty())
            .map(|(pool, audience)| self.shared_webhook(phase, pool, "-pooled", audience))
            .collect()
    }

    fn shared_webhook(
        &self,
        phase: Phase,
        shared: &Shared,
        name_suffix: &str,
        audience: &Audience,
    ) -> Value {
        let failure_policy = shared.route.failure_policy;
        let mut name = self.classic_name(phase, failure_policy);
        let mut path = self.version_prefix(&audience.policies);
        path += &server::shared_path(phase, Some(failure_policy));
        let mut conditions = self.settings.match_conditions.clone();

        if let Some((group, version)) = &shared.route.converted_to {
            name += &format!("-converted-{}", short_hash(&format!("{group}/{version}")));
            path += server::CONVERTED_SUFFIX;
            let sent = "[request.requestResource.group, request.requestResource.version]";
            let is_converted = format!("{sent} != {}", json!([group, version]));
            conditions.push(match_condition("converted", is_converted));
        }
        if !shared.except.is_empty() {
            let expression = format!("!({})", shared.except.to_cel_expression());
            conditions.push(match_condition("not-cluster-wide", expression));
        }
        name += name_suffix;

        let rules = shared.rules.to_webhook_rules();
        conditions.extend(self.self_exemptions(&rules));
        self.render(WebhookSpec {
            name,
            path,
            failure_policy,
            rules: Some(rules),
            filters: self.classic_filters(&audience.namespaces, conditions),
            timeout_seconds: shared.timeout_seconds,
            is_reinvoked: phase == Phase::Mutate,
        })
    }

    /// Returns the webhook of a policy that has match conditions.
    fn fine_grained_candidate(
        &self,
        phase: Phase,
        policy: &'a Policy,
        rules: &Rules,
    ) -> Candidate<'a> {
        let failure_policy = policy.webhook.failure_policy;
        // The name of a namespace has no dot, so no two policies get the same suffix.
        let name_suffix = match &policy.namespace {
            Some(namespace) => format!("-in-{namespace}.{}", policy.id.name()),
            None => format!("-finegrained-{}", policy.id.name()),
        };
        let path = format!(
            "{}{}/finegrained/{}",
            self.version_prefix(&[policy]),
            server::shared_path(phase, Some(failure_policy)),
            policy.id.storage_key()
        );

        let namespaces: Vec<_> = policy.namespace.as_deref().into_iter().collect();
        let rules = rules.to_webhook_rules();
        let mut conditions = policy.webhook.match_conditions.clone();
        conditions.extend(self.self_exemptions(&rules));
        let webhook = self.render(WebhookSpec {
            name: self.classic_name(phase, failure_policy) + &name_suffix,
            path,
            failure_policy,
            rules: Some(rules),
            filters: self.classic_filters(&namespaces, conditions),
            timeout_seconds: longest_timeout_seconds(&[policy]),
            is_reinvoked: phase == Phase::Mutate,
        });
        Candidate {
            webhook,
            namespaces,
            policies: vec![policy],
            poolable: None,
        }
    }

    /// Returns a name such as `validate.lintel.svc-fail`.
    fn classic_name(&self, phase: Phase, failure_policy: FailurePolicy) -> String {
        self.webhook_name(phase_name(phase), failure_policy_suffix(failure_policy))
    }

    fn classic_filters(&self, namespaces: &[&str], conditions: Vec<Value>) -> RequestFilters {
        RequestFilters {
            match_policy: None,
            namespace_selector: Some(self.namespace_selector_for(namespaces)),
            object_selector: Some(self.object_selector()),
            match_conditions: Some(conditions),
        }
    }
}
