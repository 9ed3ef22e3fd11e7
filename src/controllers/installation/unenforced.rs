//! Reports the policies that are not in force: those of a kind that lintel does not run, those
//! without a webhook, and those that match a kind that is not served.

use std::collections::{BTreeMap, BTreeSet};

use lintel_engine::dialect;
use lintel_engine::model::{PolicyId, PolicySet};
use lintel_object::ObjectId;

use crate::controllers::Context;
use crate::k8s::{Cluster, Error, Pages, Resource};
use crate::webhook_config::LeftOut;

/// The policies that are known not to be in force. Each is logged once, and counted in a metric.
pub struct Unenforced {
    context: Context,
    unsupported: BTreeSet<ObjectId>,
    left_out: LeftOut,
    /// Each policy with a kind that it matches and that is not served.
    unserved_kinds: BTreeSet<(PolicyId, String)>,
}

impl Unenforced {
    pub fn new(context: Context) -> Self {
        Self {
            context,
            unsupported: BTreeSet::new(),
            left_out: LeftOut::new(),
            unserved_kinds: BTreeSet::new(),
        }
    }

    pub fn report_unserved_kinds(&mut self, set: &PolicySet) {
        let discovery = self.context.cluster.discovery();
        let mut unserved = BTreeSet::new();
        for policy in set.policies() {
            for kind in policy.rules.iter().flat_map(|rule| rule.matches.kinds()) {
                if discovery.resources_named_by(kind).next().is_none() {
                    unserved.insert((policy.id.clone(), kind.to_string()));
                }
            }
        }

        for (policy, kind) in unserved.difference(&self.unserved_kinds) {
            tracing::warn!(
                %policy,
                kind,
                "the kind is not served, so its rules are suspended until its CRD is installed"
            );
        }
        self.context
            .metrics
            .unserved_kinds
            .set(unserved.len() as i64);
        self.unserved_kinds = unserved;
    }

    pub fn report_left_out(&mut self, left_out: &LeftOut) {
        for (policy, reason) in left_out {
            if !self.left_out.contains_key(policy) {
                let kind = policy.kind().name();
                tracing::error!(kind, %policy, reason, "a stored policy is not in force");
            }
        }
        self.left_out = left_out.clone();
        self.update_metric();
    }

    /// Lists the policies of unsupported kinds. The webhook refuses new ones, so these were stored
    /// before lintel was installed, or while it was paused.
    pub async fn report_unsupported(&mut self) -> Result<(), Error> {
        let discovery = self.context.cluster.discovery();
        let mut preferred_versions = BTreeMap::new();
        for resource in &discovery.resources {
            if dialect::is_unsupported(&resource.group, &resource.kind) {
                preferred_versions
                    .entry((&resource.group, &resource.kind))
                    .or_insert(resource);
            }
        }
        let mut unsupported = BTreeSet::new();
        for resource in preferred_versions.into_values() {
            unsupported.extend(list_ids(resource, &self.context.cluster).await?);
        }

        for policy in unsupported.difference(&self.unsupported) {
            let reason = "lintel does not run this kind";
            tracing::error!(kind = policy.kind, %policy, reason, "a stored policy is not in force");
        }
        self.unsupported = unsupported;
        self.update_metric();
        Ok(())
    }

    fn update_metric(&self) {
        let mut counts = BTreeMap::<[&str; 2], i64>::new();
        for policy in &self.unsupported {
            *counts
                .entry([&policy.kind, "unsupported_kind"])
                .or_default() += 1;
        }
        for policy in self.left_out.keys() {
            *counts
                .entry([policy.kind().name(), "no_webhook"])
                .or_default() += 1;
        }

        let metric = &self.context.metrics.unenforced_policies;
        metric.reset();
        for (labels, count) in counts {
            metric.with_label_values(&labels).set(count);
        }
    }
}

/// Clears the metric when the replica stops leading, as it would become stale.
impl Drop for Unenforced {
    fn drop(&mut self) {
        self.context.metrics.unenforced_policies.reset();
    }
}

async fn list_ids(resource: &Resource, cluster: &Cluster) -> Result<Vec<ObjectId>, Error> {
    let mut pages = Pages::new(resource, "").metadata_only();
    let mut ids = Vec::new();
    while let Some(page) = pages.next(cluster).await? {
        ids.extend(page.iter().map(ObjectId::from_object));
    }
    Ok(ids)
}
