//! `--cluster`: stored objects and policies, which are only ever read.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use lintel_engine::dialect::{Document, cel};
use lintel_engine::model::PolicySet;
use lintel_engine::{dialect, model};
use lintel_expr::lookup::Lookup;
use lintel_manifest::Policies;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{Flags, OfflineCluster};
use crate::cli::terminal::{Progress, complain};
use crate::k8s::{Cluster, ClusterAccess, Resource};
use crate::lookups::{Outbound, Resolver};
use crate::telemetry::Metrics;

const POLICY_KINDS: [(&str, &str); 4] = [
    ("kyverno.io", "ClusterPolicy"),
    ("kyverno.io", "Policy"),
    ("kyverno.io", "PolicyException"),
    ("policy.open-cluster-management.io", "ConfigurationPolicy"),
];

pub struct Live {
    cluster: Arc<Cluster>,
    /// Empty for all.
    namespace: String,
    runtime: Runtime,
}

impl Live {
    /// Also has the cluster answer the lookups of `world`.
    pub fn join(flags: &Flags, world: &mut OfflineCluster) -> anyhow::Result<Self> {
        let runtime = crate::cli::runtime()?;
        let metrics = Arc::new(Metrics::new()?);
        let access = ClusterAccess::Kubeconfig {
            file: flags.kubeconfig.as_deref(),
            context: flags.context.clone(),
        };
        let cluster =
            Arc::new(runtime.block_on(Cluster::connect_and_identify(access, metrics.clone()))?);
        let settings = tokio::sync::watch::channel(Arc::default()).1;
        let resolver = runtime.block_on(async {
            Resolver::new(
                Some(cluster.clone()),
                Outbound::default(),
                settings,
                metrics,
            )
        });
        world.cluster = Some((resolver, runtime.handle().clone()));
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
        mut take: impl FnMut(Vec<Value>),
    ) -> anyhow::Result<()> {
        // Rules wait for their lookups, which a task of the runtime may not do.
        let take = |page| {
            tokio::task::block_in_place(|| take(page));
            Ok(())
        };
        let listed = self
            .runtime
            .block_on(self.cluster.list(resource, namespace, take));
        listed.with_context(|| format!("cannot list {}", resource.plural))
    }

    /// Hands `take` the objects of the kinds that some policies name, a page at a time. Within a
    /// namespace, cluster-scoped objects count only if `is_cluster_wide`.
    pub fn each_page(
        &self,
        sets: &[&PolicySet],
        is_cluster_wide: bool,
        world: &OfflineCluster,
        mut take: impl FnMut(Vec<Value>),
    ) -> anyhow::Result<()> {
        let mut resources = self.named_by(sets);
        resources.retain(|it| {
            it.can_list && (it.namespaced || self.namespace.is_empty() || is_cluster_wide)
        });
        let counted = resources
            .iter()
            .filter(|_| io::stderr().is_terminal())
            .map(|it| self.count(it, world));
        let progress = Progress::new(counted.sum(), "objects");
        resources.iter().try_for_each(|resource| {
            self.list(resource, &self.namespace, |page| {
                let count = page.len();
                take(page);
                for _ in 0..count {
                    progress.advance();
                }
            })
        })
    }

    fn named_by(&self, sets: &[&PolicySet]) -> Vec<Resource> {
        let discovery = self.cluster.discovery();
        let mut resources = BTreeMap::new();
        let mut unserved = BTreeMap::new();
        for policy in sets.iter().flat_map(|set| set.policies()) {
            let selectors = policy.rules.iter().flat_map(|rule| rule.matches.kinds());
            for selector in selectors.filter(|selector| selector.subresource.is_empty()) {
                if discovery.resources_named_by(selector).next().is_none() {
                    unserved.insert(selector, &policy.key);
                }
                // The first version of a kind is the preferred one.
                for resource in discovery
                    .resources_named_by(selector)
                    .filter(|it| is_listed(policy, it))
                {
                    resources
                        .entry((&resource.group, &resource.kind))
                        .or_insert(resource);
                }
            }
        }
        for (selector, policy) in unserved {
            complain(
                "warning",
                format_args!("policy {policy} names {selector}, which the cluster does not serve"),
            );
        }
        resources.into_values().cloned().collect()
    }

    /// About how many objects a list will have, from a page of one.
    fn count(&self, resource: &Resource, world: &OfflineCluster) -> usize {
        let root = if resource.group.is_empty() {
            "api"
        } else {
            "apis"
        };
        let scope = if resource.namespaced && !self.namespace.is_empty() {
            format!(
                "namespaces/{}/",
                utf8_percent_encode(&self.namespace, NON_ALPHANUMERIC)
            )
        } else {
            String::new()
        };
        let path = format!(
            "/{root}/{}/{scope}{}?limit=1",
            resource.gvk().api_version(),
            resource.plural
        );
        let lookup = Lookup::Api { path, body: None };
        let page = world
            .resolve(&mut world.eval_context(), |cx| {
                cx.lookups.get(lookup.clone()).cloned()
            })
            .unwrap_or_default();
        page.list(&["items"]).len()
            + page
                .at(&["metadata", "remainingItemCount"])
                .as_u64()
                .unwrap_or(0) as usize
    }

    /// One that does not compile is left out, with a warning.
    pub fn policies(&self) -> anyhow::Result<Policies> {
        let discovery = self.cluster.discovery();
        let mut stored = Policies::default();
        let mut keep = |document: Value| match dialect::compile(&document) {
            Ok(Some(Document::Policy(policy))) => {
                stored.written.keep_policy(&policy, &document, None);
                stored.policies.push(policy.into());
            }
            Ok(Some(Document::Exception(exception))) => {
                stored.written.keep_exception(&exception, &document, None);
                stored.exceptions.push(exception.into());
            }
            Ok(Some(Document::Binding(binding))) => stored.bindings.push(binding),
            Ok(None) => {}
            Err(error) => complain(
                "warning",
                format_args!("{} is left out: {error}", ObjectId::from_object(&document)),
            ),
        };
        let served = |(group, kind)| {
            discovery
                .0
                .iter()
                .find(|it| it.group == group && it.kind == kind)
        };
        let in_cel = dialect::CEL_KINDS.map(|kind| (cel::GROUP, kind));
        for resource in POLICY_KINDS.into_iter().chain(in_cel).filter_map(served) {
            let mut documents = Vec::new();
            self.list(resource, "", |page| documents.extend(page))?;
            for document in documents {
                keep(
                    self.runtime
                        .block_on(self.cluster.without_unknown_defaults(&document))?
                        .unwrap_or(document),
                );
            }
        }
        // Every cluster serves these, and a reader of Kyverno's kinds need not have the right to
        // list them.
        for resource in dialect::NATIVE_KINDS
            .into_iter()
            .filter_map(|kind| served(("admissionregistration.k8s.io", kind)))
        {
            if let Err(error) = self.list(resource, "", |page| page.into_iter().for_each(&mut keep))
            {
                complain("warning", format_args!("{error:#}"));
            }
        }
        // In a cluster, a native policy does nothing until it is bound.
        let is_bound = |key: &str| {
            stored
                .bindings
                .iter()
                .any(|binding| binding.policy.storage_key() == key)
        };
        stored
            .policies
            .retain(|it| it.dialect != model::Dialect::Native || is_bound(&it.key));
        Ok(stored)
    }

    /// The object that `KIND/NAME` names. The kind may be a plural, and have its group after a dot.
    pub fn get(&self, written: &str) -> anyhow::Result<Value> {
        let (kind, name) = written
            .split_once('/')
            .with_context(|| format!("{written} is neither a file nor KIND/NAME"))?;
        let (word, group) = kind
            .split_once('.')
            .map_or((kind, None), |(word, group)| (word, Some(group)));
        let discovery = self.cluster.discovery();
        let is_meant = |it: &&Resource| {
            [&it.kind, &it.plural]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(word))
                && group.is_none_or(|name| name == it.group)
        };
        let resource = discovery.0.iter().find(is_meant).ok_or_else(|| {
            let kinds: Vec<_> = discovery.0.iter().map(|it| it.kind.as_str()).collect();
            let error = FieldError::unknown(&FieldPath::ROOT, "kind", kind, &kinds);
            anyhow!("{written} is neither a file nor an object: {error}")
        })?;
        let namespace = if self.namespace.is_empty() {
            "default"
        } else {
            &self.namespace
        };
        let namespace = if resource.namespaced { namespace } else { "" };
        let id = ObjectId::new(
            &resource.gvk().api_version(),
            &resource.kind,
            namespace,
            name,
        );
        let found = self
            .runtime
            .block_on(self.cluster.get(&id))
            .with_context(|| format!("cannot read {id}"))?;
        found.with_context(|| format!("{id} does not exist; check its name, and --namespace"))
    }

    pub fn kind_of(&self, group: &str, version: &str, plural: &str) -> Option<String> {
        Some(
            self.cluster
                .discovery()
                .find_by_plural(group, version, plural)?
                .kind
                .clone(),
        )
    }
}

/// Constraints name a custom resource by its plural, for which a rule's kinds have only a wildcard.
fn is_listed(policy: &model::Policy, resource: &Resource) -> bool {
    let rules = policy
        .rules
        .iter()
        .filter_map(|rule| rule.constraints.first())
        .flat_map(|it| &it.resource_rules);
    !policy.dialect.is_cel()
        || rules
            .flat_map(|rule| &rule.resources)
            .any(|it| it == "*" || *it == resource.plural)
}
