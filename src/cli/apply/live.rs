//! `apply --cluster`: the stored objects of the kinds that the policies name.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use serde_json::Value;

use super::Arguments;
use crate::cli::offline::World;
use crate::cli::terminal::complain;
use crate::cluster::lookups::{Outbound, Resolver};
use crate::cluster::{Access, Cluster};
use crate::object::Fields;
use crate::policy::PolicySet;
use crate::telemetry::Metrics;

/// Has the cluster answer the lookups of `world`, and gives its objects.
pub async fn join(arguments: &Arguments, set: &PolicySet, world: &mut World) -> anyhow::Result<Vec<Value>> {
    let metrics = Arc::new(Metrics::new()?);
    let access = Access::Kubeconfig { file: arguments.kubeconfig.as_deref(), context: arguments.context.clone() };
    let cluster = Arc::new(Cluster::join(access, metrics.clone()).await?);
    let (catalog, mut resources) = (cluster.catalog(), BTreeMap::new());
    for (policy, rule) in set.policies().iter().flat_map(|policy| policy.rules.iter().map(move |rule| (policy, rule))) {
        for selector in rule.matches.kinds().filter(|selector| selector.subresource.is_empty()) {
            if catalog.selected(selector).next().is_none() {
                complain(
                    "warning",
                    format_args!("policy {} names {selector}, which the cluster does not serve", policy.key),
                );
            }
            // The first version of a kind is the preferred one.
            for resource in catalog.selected(selector) {
                resources.entry((&resource.group, &resource.kind)).or_insert(resource);
            }
        }
    }
    let is_in_scope = |namespaced| namespaced || arguments.namespace.is_empty() || arguments.cluster_wide_resources;
    let is_named = |object: &Value| {
        arguments.resource.is_empty() || arguments.resource.iter().any(|name| name.as_os_str() == object.name())
    };
    let mut objects = Vec::new();
    for resource in resources.values().filter(|it| it.can_list && is_in_scope(it.namespaced)) {
        let keep = |page: Vec<Value>| {
            objects.extend(page.into_iter().filter(is_named));
            Ok(())
        };
        cluster
            .list(resource, &arguments.namespace, keep)
            .await
            .with_context(|| format!("cannot list {}", resource.plural))?;
    }
    world.cluster = Some((
        Resolver::new(Some(cluster), Outbound::default(), tokio::sync::watch::channel(Arc::default()).1, metrics),
        tokio::runtime::Handle::current(),
    ));
    Ok(objects)
}
