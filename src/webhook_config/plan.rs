//! Which of the webhooks that policies ask for fit into one configuration.

use std::collections::HashMap;

use lintel_engine::model::{Phase, Policy};
use serde_json::Value;

use super::classic::Shared;
use super::dry_run::{DryRun, DryRuns};
use super::{LeftOut, Wanted};

/// Of JSON. etcd takes 1.5 MiB, and the rest is for pooled webhooks.
const MAX_BYTES: usize = 1280 << 10;

/// A webhook that some policies ask for.
pub struct WebhookRequest<'a> {
    pub webhook: Value,
    /// Empty if it is for the whole cluster.
    pub namespaces: Vec<&'a str>,
    pub policies: Vec<&'a Policy>,
    /// Set if it can be merged with those of other namespaces, should it find no room.
    pub shared: Option<Shared>,
}

#[derive(Default)]
pub struct Plan {
    pub webhooks: Vec<Value>,
    pub left_out: LeftOut,
}

impl Plan {
    fn leave_out(&mut self, policy: &Policy, why: String) {
        self.left_out
            .insert((policy.kind.clone(), policy.key.clone()), why);
    }
}

impl<'a> Wanted<'a> {
    pub(super) fn requests(
        &self,
        phase: Phase,
        policies: &[&'a Policy],
        trials: &DryRuns,
    ) -> Vec<WebhookRequest<'a>> {
        let mut demands = self.classic_requests(phase, policies);
        demands.extend(self.cel_requests(phase, policies, trials));
        demands
    }

    pub(super) fn plan(&self, phase: Phase, trials: &DryRuns) -> Plan {
        let mut plan = Plan::default();
        let mut policies = Vec::new();
        for policy in self.policies() {
            match trials.of(policy) {
                Some(DryRun::Refused(why)) => {
                    plan.leave_out(policy, format!("the API server refuses its webhook: {why}"));
                }
                _ => policies.push(policy),
            }
        }
        let demands = self.requests(phase, &policies, trials);
        let fits = fitting(&demands);
        let mut to_pool = Vec::new();
        for (demand, fits) in demands.into_iter().zip(fits) {
            if fits {
                plan.webhooks.push(demand.webhook);
            } else if demand.shared.is_some() {
                to_pool.push(demand);
            } else {
                let why = format!(
                    "its webhook does not fit into the {} KiB of a webhook configuration; use fewer policies with \
                     match conditions, selectors or timeouts of their own",
                    MAX_BYTES >> 10
                );
                for policy in demand.policies.iter() {
                    plan.leave_out(policy, why.clone());
                }
            }
        }
        plan.webhooks.extend(self.pooled(phase, to_pool));
        plan
    }
}

/// Cluster-wide webhooks come first. The namespaces then fill the rest at an equal pace, so those
/// that ask for most are the ones that go short.
fn fitting(demands: &[WebhookRequest]) -> Vec<bool> {
    let mut by_size: Vec<_> = demands
        .iter()
        .enumerate()
        .map(|(at, it)| (it.webhook.to_string().len(), at, it))
        .collect();
    by_size.sort_by_key(|(size, at, _)| (*size, *at));
    let mut used_by = HashMap::<&str, usize>::new();
    let mut turns = Vec::new();
    for (size, at, demand) in by_size {
        let mut least_used = None::<usize>;
        for namespace in &demand.namespaces {
            let used = used_by.entry(namespace).or_default();
            *used += size / demand.namespaces.len();
            least_used = Some(least_used.map_or(*used, |least| least.min(*used)));
        }
        turns.push((least_used, at, size));
    }
    turns.sort_unstable();
    let mut fits = vec![false; demands.len()];
    let mut room = MAX_BYTES;
    for (_, at, size) in turns {
        if let (Some(left), Some(fits)) = (room.checked_sub(size), fits.get_mut(at)) {
            room = left;
            *fits = true;
        }
    }
    fits
}
