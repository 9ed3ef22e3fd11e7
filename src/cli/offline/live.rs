//! `--cluster`: reads objects and policies from a real cluster. It never writes.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::{Context, bail};
use lintel_engine::dialect::{self, EXCEPTION_KIND, cel, native};
use lintel_engine::model::{Dialect, Policy, PolicyKind, PolicySet, Scope};
use lintel_expr::lookup::Lookup;
use lintel_manifest::Policies;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::watch;

use super::cluster::LiveLookups;
use super::{EnvironmentFlags, OfflineCluster, namespace_or_default};
use crate::cli::terminal::{Progress, print_warning};
use crate::k8s::{Cluster, ClusterAccess, Resource};
use crate::lookups::{Outbound, Resolver};
use crate::telemetry::Metrics;

/// A blocking, read-only client for a cluster.
pub struct LiveCluster {
    pub(super) cluster: Arc<Cluster>,
    /// The value of `--namespace`, or empty for all namespaces.
    namespace: String,
    runtime: Runtime,
}

/// When to list cluster-scoped objects.
#[derive(Clone, Copy, PartialEq)]
pub enum ClusterScoped {
    Always,
    UnlessNamespaceIsSet,
}

impl LiveCluster {
    /// Connects, and routes the lookups of `offline` to the cluster.
    pub fn connect(flags: &EnvironmentFlags, offline: &mut OfflineCluster) -> anyhow::Result<Self> {
        let runtime = crate::cli::new_runtime()?;
        let metrics = Arc::new(Metrics::new()?);
        let access = ClusterAccess::Kubeconfig {
            file: flags.kubeconfig.as_deref(),
            context: flags.context.clone(),
        };
        let cluster = runtime.block_on(Cluster::connect_and_identify(access, metrics.clone()))?;
        let cluster = Arc::new(cluster);

        let (_, settings) = watch::channel(Arc::default());
        let resolver = runtime.block_on(async {
            Resolver::new(
                Some(cluster.clone()),
                Outbound::default(),
                settings,
                metrics,
            )
        });
        offline.live = Some(LiveLookups {
            resolver,
            runtime: runtime.handle().clone(),
        });
        Ok(Self {
            cluster,
            namespace: flags.namespace.clone(),
            runtime,
        })
    }

    fn list(
        &self,
        resource: &Resource,
        namespace: &str,
        mut on_page: impl FnMut(Vec<Value>),
    ) -> anyhow::Result<()> {
        // `on_page` evaluates rules, which block on their lookups. Async code may only do that
        // inside `block_in_place`.
        let on_page = |page| {
            tokio::task::block_in_place(|| on_page(page));
            Ok(())
        };
        self.runtime
            .block_on(self.cluster.list(resource, namespace, on_page))
            .with_context(|| format!("cannot list {}", resource.plural))
    }

    /// Lists the objects of every kind that the policies match, and passes each page to `on_page`.
    pub fn for_each_page(
        &self,
        sets: &[&PolicySet],
        cluster_scoped: ClusterScoped,
        offline: &OfflineCluster,
        mut on_page: impl FnMut(Vec<Value>),
    ) -> anyhow::Result<()> {
        let lists_cluster_scoped =
            self.namespace.is_empty() || cluster_scoped == ClusterScoped::Always;
        let mut resources = self.matched_resources(sets);
        resources
            .retain(|resource| resource.can_list && (resource.namespaced || lists_cluster_scoped));

        // Counting costs a request for each kind, so it is skipped if no progress bar can show.
        let mut total = 0;
        if io::stderr().is_terminal() {
            for resource in &resources {
                total += self.estimate_count(resource, offline);
            }
        }
        let progress = Progress::new(total, "objects");
        for resource in &resources {
            self.list(resource, &self.namespace, |page| {
                let count = page.len();
                on_page(page);
                for _ in 0..count {
                    progress.advance();
                }
            })?;
        }
        Ok(())
    }

    /// The resources that the policies match, in one version each. It prints a warning for each
    /// kind that the cluster does not serve.
    fn matched_resources(&self, sets: &[&PolicySet]) -> Vec<Resource> {
        let discovery = self.cluster.discovery();
        let mut resources = BTreeMap::new();
        let mut unserved = BTreeMap::new();
        for policy in sets.iter().flat_map(|set| set.policies()) {
            let selectors = policy.rules.iter().flat_map(|rule| rule.matches.kinds());
            for selector in selectors.filter(|selector| selector.subresource.is_empty()) {
                if discovery.resources_named_by(selector).next().is_none() {
                    unserved.insert(selector, &policy.id);
                }
                for resource in discovery.resources_named_by(selector) {
                    if constraints_allow(policy, resource) {
                        // Discovery lists the preferred version of a kind first.
                        let group_kind = (&resource.group, &resource.kind);
                        resources.entry(group_kind).or_insert(resource);
                    }
                }
            }
        }

        for (selector, policy) in unserved {
            print_warning(format_args!(
                "policy {policy} names {selector}, which the cluster does not serve"
            ));
        }
        resources.into_values().cloned().collect()
    }

    /// Estimates the length of a list from the `remainingItemCount` of a one-item page.
    fn estimate_count(&self, resource: &Resource, offline: &OfflineCluster) -> usize {
        let root = if resource.group.is_empty() {
            "api"
        } else {
            "apis"
        };
        let mut path = format!("/{root}/{}/", resource.gvk().api_version());
        if resource.namespaced && !self.namespace.is_empty() {
            let namespace = utf8_percent_encode(&self.namespace, NON_ALPHANUMERIC);
            path += &format!("namespaces/{namespace}/");
        }
        path += &format!("{}?limit=1", resource.plural);

        let lookup = Lookup::Api { path, body: None };
        let page = offline.lookup_or_null(&lookup, &mut offline.eval_context());
        let remaining = page.at(&["metadata", "remainingItemCount"]).as_u64();
        page.list(&["items"]).len() + remaining.unwrap_or(0) as usize
    }

    /// Reads the cluster's policies, exceptions and bindings. A document that does not compile is
    /// skipped with a warning.
    pub fn read_policies(&self) -> anyhow::Result<Policies> {
        let discovery = self.cluster.discovery();
        let find_resource = |group: &str, kind: &str| {
            discovery
                .resources
                .iter()
                .find(|resource| resource.group == group && resource.kind == kind)
        };
        let mut stored = Policies::default();

        for (group, kind) in custom_policy_kinds() {
            let Some(resource) = find_resource(group, kind) else {
                continue;
            };
            let mut documents = Vec::new();
            self.list(resource, "", |page| documents.extend(page))?;
            for document in documents {
                let cleaned = self
                    .runtime
                    .block_on(self.cluster.without_unknown_defaults(&document))?;
                compile_into(&mut stored, &cleaned.unwrap_or(document));
            }
        }

        for (group, kind) in optional_policy_kinds() {
            let Some(resource) = find_resource(group, &kind) else {
                continue;
            };
            let listed = self.list(resource, "", |page| {
                for document in page {
                    compile_into(&mut stored, &document);
                }
            });
            if let Err(error) = listed {
                print_warning(format_args!("{error:#}"));
            }
        }

        // In a cluster, a native policy has no effect without a binding.
        stored.policies.retain(|policy| {
            policy.id.kind().dialect() != Dialect::Native
                || stored
                    .bindings
                    .iter()
                    .any(|binding| binding.policy == policy.id)
        });
        Ok(stored)
    }

    /// Gets the object that `KIND/NAME` refers to. As with `kubectl`, the kind may be a plural, and
    /// may be followed by a dot and its group.
    pub fn get(&self, reference: &str) -> anyhow::Result<Value> {
        let (qualified_kind, name) = reference
            .split_once('/')
            .with_context(|| format!("{reference} is neither a file nor KIND/NAME"))?;
        let (kind, group) = match qualified_kind.split_once('.') {
            Some((kind, group)) => (kind, Some(group)),
            None => (qualified_kind, None),
        };

        let discovery = self.cluster.discovery();
        let resources = &discovery.resources;
        let resource = resources.iter().find(|resource| {
            let has_name = resource.kind.eq_ignore_ascii_case(kind)
                || resource.plural.eq_ignore_ascii_case(kind);
            has_name && group.is_none_or(|group| group == resource.group)
        });
        let Some(resource) = resource else {
            let kinds: Vec<_> = resources.iter().map(|known| known.kind.as_str()).collect();
            let error = FieldError::unknown(&FieldPath::ROOT, "kind", qualified_kind, &kinds);
            bail!("{reference} is neither a file nor an object: {error}");
        };

        let namespace = if resource.namespaced {
            namespace_or_default(&self.namespace)
        } else {
            ""
        };
        let api_version = resource.gvk().api_version();
        let id = ObjectId::new(&api_version, &resource.kind, namespace, name);
        let found = self
            .runtime
            .block_on(self.cluster.get(&id))
            .with_context(|| format!("cannot read {id}"))?;
        found.with_context(|| format!("{id} does not exist; check its name, and --namespace"))
    }

    /// The kind of the resource with this plural name, if the cluster serves it.
    pub fn kind_of(&self, group: &str, version: &str, plural: &str) -> Option<String> {
        let discovery = self.cluster.discovery();
        let resource = discovery.find_by_plural(group, version, plural)?;
        Some(resource.kind.clone())
    }
}

/// The group and kind of each custom resource that the command line evaluates, in the order in
/// which they are read.
fn custom_policy_kinds() -> Vec<(&'static str, &'static str)> {
    let cluster_policy = PolicyKind::Classic(Scope::Cluster);
    let policy = PolicyKind::Classic(Scope::Namespaced);
    let configuration_policy = PolicyKind::Configuration(Scope::Namespaced);
    let mut kinds = vec![
        (cluster_policy.group(), cluster_policy.name()),
        (policy.group(), policy.name()),
        (policy.group(), EXCEPTION_KIND),
        (configuration_policy.group(), configuration_policy.name()),
    ];
    for kind in dialect::supported_kinds(cel::GROUP) {
        kinds.push((cel::GROUP, kind));
    }
    kinds
}

/// The kinds whose absence draws only a warning. A user who may list the other policies may lack
/// the permission to list these.
fn optional_policy_kinds() -> Vec<(&'static str, String)> {
    let mut kinds = Vec::new();
    for kind in native::kinds() {
        kinds.push((kind.group(), kind.name().to_owned()));
        kinds.push((kind.group(), native::binding_kind(kind)));
    }
    for kind in [Scope::Cluster, Scope::Namespaced].map(PolicyKind::Cleanup) {
        kinds.push((kind.group(), kind.name().to_owned()));
    }
    kinds
}

fn compile_into(policies: &mut Policies, document: &Value) {
    match dialect::compile(document) {
        Ok(Some(compiled)) => policies.insert(compiled, document, None),
        Ok(None) => {}
        Err(error) => {
            let id = ObjectId::from_object(document);
            print_warning(format_args!("{id} is left out: {error}"));
        }
    }
}

/// Whether the policy's `matchConstraints`, if it has any, name the resource.
///
/// Constraints name a custom resource by its plural, so the rule's kind selector is only a
/// wildcard. Without this check, every kind in the group would be listed.
fn constraints_allow(policy: &Policy, resource: &Resource) -> bool {
    if !policy.semantics().has_match_constraints {
        return true;
    }
    policy
        .rules
        .iter()
        .filter_map(|rule| rule.constraints.first())
        .flat_map(|constraints| &constraints.resource_rules)
        .flat_map(|rule| &rule.resources)
        .any(|plural| plural == "*" || *plural == resource.plural)
}
