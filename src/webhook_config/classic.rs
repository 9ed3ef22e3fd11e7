//! The webhooks of `kyverno.io` policies and ConfigurationPolicies.
//!
//! A shared route runs all of its policies that concern a request, so no request may reach it
//! through two webhooks. Cluster-wide policies alone decide the first webhook. A namespace whose
//! Policies need more gets a webhook for the rest, which covers no other namespace unless that
//! needs the very same.

use std::collections::BTreeMap;

use lintel_engine::model::{Dialect, FailurePolicy, Phase, Policy};
use lintel_object::{Fields, short_hash};
use serde_json::{Value, json};

use super::plan::WebhookRequest;
use super::rules::Rules;
use super::{DEFAULT_TIMEOUT_SECONDS, Wanted};
use crate::admission::server;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SharedRoute {
    /// The group and version into which requests are converted, for the policies that name only
    /// that version. Without it, requests come as they were sent.
    converted_to: Option<(String, String)>,
    failure_policy: FailurePolicy,
}

/// What a webhook on a shared route is called for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shared {
    route: SharedRoute,
    rules: Rules,
    /// The part of the cluster-wide webhook that a wildcard in `rules` would cover again.
    except: Rules,
    timeout_seconds: i64,
}

#[derive(Default)]
struct Members<'a> {
    policies: Vec<&'a Policy>,
    rules: Rules,
}

fn timeout_seconds(policies: &[&Policy]) -> i64 {
    policies
        .iter()
        .filter_map(|it| it.webhook.timeout_seconds)
        .fold(DEFAULT_TIMEOUT_SECONDS, i64::max)
}

impl<'a> Wanted<'a> {
    pub(super) fn classic_requests(
        &self,
        phase: Phase,
        policies: &[&'a Policy],
    ) -> Vec<WebhookRequest<'a>> {
        let mut routes = BTreeMap::<SharedRoute, BTreeMap<Option<&str>, Members>>::new();
        let mut own = Vec::new();
        for &policy in policies
            .iter()
            .filter(|policy| policy.dialect != Dialect::Cel)
        {
            let mut rules = Rules::of(policy, phase, self.discovery);
            if rules.is_empty() {
                continue;
            }
            let Some(failure_policy) = policy.webhook.shared() else {
                own.push(self.own_demand(phase, policy, &rules));
                continue;
            };
            let mut join = |converted_to, rules: &Rules| {
                let route = routes
                    .entry(SharedRoute {
                        converted_to,
                        failure_policy,
                    })
                    .or_default();
                let members = route.entry(policy.namespace.as_deref()).or_default();
                members.policies.push(policy);
                members.rules.add(rules);
            };
            // With every version listed, the first route gets no converted request, whatever other
            // policies name.
            let pinned = rules.pinned(self.discovery);
            rules.add(&pinned.in_other_versions(self.discovery));
            join(None, &rules);
            for (version, rules) in pinned.by_version() {
                join(Some(version), &rules);
            }
        }
        let shared = routes
            .into_iter()
            .flat_map(|(route, members)| self.shared_demands(phase, &route, members));
        shared.chain(own).collect()
    }

    fn shared_demands(
        &self,
        phase: Phase,
        route: &SharedRoute,
        mut members: BTreeMap<Option<&'a str>, Members<'a>>,
    ) -> Vec<WebhookRequest<'a>> {
        let cluster_wide = members.remove(&None).unwrap_or_default();
        let mut alike = BTreeMap::<Shared, (Vec<&str>, Vec<&Policy>)>::new();
        for (namespace, Members { policies, rules }) in members {
            let rules = rules.beyond(&cluster_wide.rules);
            if !rules.is_empty() {
                let except = cluster_wide.rules.overlapping(&rules);
                let shared = Shared {
                    route: route.clone(),
                    rules,
                    except,
                    timeout_seconds: timeout_seconds(&policies),
                };
                let (namespaces, all) = alike.entry(shared).or_default();
                namespaces.extend(namespace);
                all.extend(policies);
            }
        }
        let mut demands = Vec::new();
        let Members { policies, rules } = cluster_wide;
        if !rules.is_empty() {
            let timeout_seconds = timeout_seconds(&policies);
            let shared = Shared {
                route: route.clone(),
                rules,
                except: Rules::default(),
                timeout_seconds,
            };
            let webhook = self.shared_webhook(phase, &shared, "", &[], &policies);
            demands.push(WebhookRequest {
                webhook,
                namespaces: Vec::new(),
                policies,
                shared: None,
            });
        }
        for (shared, (namespaces, policies)) in alike {
            let suffix = format!("-namespaced-{}", short_hash(&format!("{shared:?}")));
            let webhook = self.shared_webhook(phase, &shared, &suffix, &namespaces, &policies);
            demands.push(WebhookRequest {
                webhook,
                namespaces,
                policies,
                shared: Some(shared),
            });
        }
        demands
    }

    /// One webhook on each route for the namespaces that found no room for their own.
    pub(super) fn pooled(&self, phase: Phase, demands: Vec<WebhookRequest<'a>>) -> Vec<Value> {
        let mut pools = BTreeMap::<SharedRoute, (Shared, Vec<&str>, Vec<&Policy>)>::new();
        for WebhookRequest {
            namespaces,
            policies,
            shared,
            ..
        } in demands
        {
            let Some(Shared {
                route,
                rules,
                except,
                ..
            }) = shared
            else {
                continue;
            };
            let empty = Shared {
                route: route.clone(),
                rules: Rules::default(),
                except: Rules::default(),
                timeout_seconds: DEFAULT_TIMEOUT_SECONDS,
            };
            let (pool, all_namespaces, all_policies) =
                pools
                    .entry(route)
                    .or_insert((empty, Vec::new(), Vec::new()));
            pool.rules.add(&rules.served(self.discovery));
            pool.except.add(&except);
            all_namespaces.extend(namespaces);
            all_policies.extend(policies);
        }
        let pools = pools.values().filter(|(pool, ..)| !pool.rules.is_empty());
        pools
            .map(|(pool, namespaces, policies)| {
                self.shared_webhook(phase, pool, "-pooled", namespaces, policies)
            })
            .collect()
    }

    /// Without `namespaces`, it is for the whole cluster.
    fn shared_webhook(
        &self,
        phase: Phase,
        shared: &Shared,
        suffix: &str,
        namespaces: &[&str],
        policies: &[&Policy],
    ) -> Value {
        let SharedRoute {
            converted_to,
            failure_policy,
        } = &shared.route;
        let mut path = self.holding(policies) + &server::path(phase, Some(*failure_policy));
        let mut suffix = suffix.to_owned();
        let mut conditions = self.settings.match_conditions.clone();
        if let Some((group, version)) = converted_to {
            path += server::CONVERTED;
            suffix = format!(
                "-converted-{}{suffix}",
                short_hash(&format!("{group}/{version}"))
            );
            let sent = "[request.requestResource.group, request.requestResource.version]";
            let expression = format!("{sent} != {}", json!([group, version]));
            conditions.push(json!({"name": "lintel.dev/converted", "expression": expression}));
        }
        if !shared.except.is_empty() {
            let expression = format!("!({})", shared.except.as_condition());
            conditions
                .push(json!({"name": "lintel.dev/not-cluster-wide", "expression": expression}));
        }
        let fields = self.fields(
            phase,
            &shared.rules,
            conditions,
            namespaces,
            shared.timeout_seconds,
        );
        self.webhook(
            self.classic_name(phase, *failure_policy, &suffix),
            &path,
            *failure_policy,
            fields,
        )
    }

    /// For a policy with match conditions.
    fn own_demand(&self, phase: Phase, policy: &'a Policy, rules: &Rules) -> WebhookRequest<'a> {
        let failure_policy = policy.webhook.failure_policy;
        // A namespace has no dot, so no two policies get the same suffix.
        let suffix = match &policy.namespace {
            Some(namespace) => format!("-in-{namespace}.{}", policy.name),
            None => format!("-finegrained-{}", policy.name),
        };
        let route = server::path(phase, Some(failure_policy));
        let path = format!(
            "{}{route}/finegrained/{}",
            self.holding(&[policy]),
            policy.key
        );
        let namespaces = Vec::from_iter(policy.namespace.as_deref());
        let conditions = policy.webhook.match_conditions.clone();
        let fields = self.fields(
            phase,
            rules,
            conditions,
            &namespaces,
            timeout_seconds(&[policy]),
        );
        let webhook = self.webhook(
            self.classic_name(phase, failure_policy, &suffix),
            &path,
            failure_policy,
            fields,
        );
        WebhookRequest {
            webhook,
            namespaces,
            policies: vec![policy],
            shared: None,
        }
    }

    fn classic_name(&self, phase: Phase, failure_policy: FailurePolicy, suffix: &str) -> String {
        let verb = if phase == Phase::Mutate {
            "mutate"
        } else {
            "validate"
        };
        self.name(
            verb,
            &(format!("-{failure_policy:?}").to_lowercase() + suffix),
        )
    }

    fn fields(
        &self,
        phase: Phase,
        rules: &Rules,
        mut conditions: Vec<Value>,
        namespaces: &[&str],
        timeout_seconds: i64,
    ) -> Value {
        let rules = rules.listed();
        conditions.extend(self.way_out(&rules));
        let mut fields = json!({
            "rules": rules,
            "matchConditions": conditions,
            "namespaceSelector": self.namespace_selector_for(namespaces),
            "objectSelector": self.settings.webhook_selectors.get("objectSelector"),
            "timeoutSeconds": timeout_seconds,
        });
        if phase == Phase::Mutate {
            fields
                .map_mut(&[])
                .insert("reinvocationPolicy".into(), "IfNeeded".into());
        }
        fields
    }
}
