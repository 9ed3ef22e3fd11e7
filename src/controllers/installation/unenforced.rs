//! Stored policies that are not in force: those of a kind that lintel does not run, and those
//! without a webhook.

use std::collections::{BTreeMap, BTreeSet};

use lintel_engine::dialect;
use lintel_object::ObjectId;

use crate::controllers::Context;
use crate::k8s::{Cluster, Error, Pages, Resource};
use crate::webhook_config::LeftOut;

/// Tells of each in the log, once, and counts them in a metric.
pub struct Unenforced {
    context: Context,
    unsupported: BTreeSet<ObjectId>,
    left_out: LeftOut,
}

impl Unenforced {
    pub fn new(context: Context) -> Self {
        Self {
            context,
            unsupported: BTreeSet::new(),
            left_out: LeftOut::new(),
        }
    }

    pub fn note_left_out(&mut self, left_out: &LeftOut) {
        for ((kind, policy), reason) in left_out
            .iter()
            .filter(|(id, _)| !self.left_out.contains_key(id))
        {
            tracing::error!(kind, policy, reason, "a stored policy is not in force");
        }
        self.left_out = left_out.clone();
        self.count();
    }

    /// The webhook refuses new ones, so this finds those that were stored before lintel came, or
    /// while it was paused.
    pub async fn look_for_unsupported(&mut self) -> Result<(), Error> {
        let discovery = self.context.cluster.discovery();
        let mut kinds = BTreeMap::new();
        for resource in discovery
            .0
            .iter()
            .filter(|it| dialect::is_unsupported(&it.group, &it.kind))
        {
            kinds
                .entry((&resource.group, &resource.kind))
                .or_insert(resource);
        }
        let mut found = BTreeSet::new();
        for resource in kinds.into_values() {
            found.extend(stored(resource, &self.context.cluster).await?);
        }
        for id in found.difference(&self.unsupported) {
            let reason = "lintel does not run this kind";
            tracing::error!(kind = id.kind, policy = %id, reason, "a stored policy is not in force");
        }
        self.unsupported = found;
        self.count();
        Ok(())
    }

    fn count(&self) {
        let mut counts = BTreeMap::<_, i64>::new();
        let unsupported = self
            .unsupported
            .iter()
            .map(|id| [id.kind.as_str(), "unsupported_kind"]);
        for labels in unsupported.chain(
            self.left_out
                .keys()
                .map(|(kind, _)| [kind.as_str(), "no_webhook"]),
        ) {
            *counts.entry(labels).or_default() += 1;
        }
        let metric = &self.context.metrics.unenforced_policies;
        metric.reset();
        for (labels, count) in counts {
            metric.with_label_values(&labels).set(count);
        }
    }
}

/// A replica that stops leading no longer knows.
impl Drop for Unenforced {
    fn drop(&mut self) {
        self.context.metrics.unenforced_policies.reset();
    }
}

async fn stored(resource: &Resource, cluster: &Cluster) -> Result<Vec<ObjectId>, Error> {
    let mut pages = Pages::new(resource, "").metadata_only();
    let mut ids = Vec::new();
    while let Some(page) = pages.next(cluster).await? {
        ids.extend(page.iter().map(ObjectId::from_object));
    }
    Ok(ids)
}
