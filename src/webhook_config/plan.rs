//! Picks the webhooks that fit into one configuration.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lintel_engine::model::{Phase, Policy, PolicyId};
use serde_json::Value;

use super::ConfigBuilder;
use super::classic::Shared;
use super::dry_run::{DryRun, DryRuns};

/// The limit on the JSON of one configuration's webhooks. etcd stores up to 1.5 MiB, and the
/// remainder is reserved for pooled webhooks.
const MAX_CONFIGURATION_BYTES: usize = 1280 << 10;

/// The policies that have no webhook, each with the reason.
pub type LeftOut = BTreeMap<PolicyId, String>;

/// A webhook that some policies need, and that may or may not fit.
pub struct Candidate<'a> {
    pub webhook: Value,
    /// Empty if the webhook is for the whole cluster.
    pub namespaces: Vec<&'a str>,
    pub policies: Vec<&'a Policy>,
    /// Set if the webhook can be merged with those of other namespaces when it does not fit.
    pub poolable: Option<Shared>,
}

/// The policies' webhooks in the mutating or the validating configuration.
#[derive(Default)]
pub struct Plan {
    pub webhooks: Vec<Value>,
    pub left_out: LeftOut,
}

impl<'a> ConfigBuilder<'a> {
    pub(super) fn candidates(
        &self,
        phase: Phase,
        policies: &[&'a Policy],
        dry_runs: &DryRuns,
    ) -> Vec<Candidate<'a>> {
        let mut candidates = self.classic_candidates(phase, policies);
        candidates.extend(self.cel_candidates(phase, policies, dry_runs));
        candidates
    }

    pub(super) fn plan(&self, phase: Phase, dry_runs: &DryRuns) -> Plan {
        let mut plan = Plan::default();
        let mut policies = Vec::new();
        for policy in self.policies() {
            if let Some(DryRun::Refused(message)) = dry_runs.get(policy) {
                let reason = format!("the API server refuses its webhook: {message}");
                plan.left_out.insert(policy.id.clone(), reason);
            } else {
                policies.push(policy);
            }
        }

        let candidates = self.candidates(phase, &policies, dry_runs);
        let fitting = fitting_indexes(&candidates);
        let mut to_pool = Vec::new();
        for (index, candidate) in candidates.into_iter().enumerate() {
            if fitting.contains(&index) {
                plan.webhooks.push(candidate.webhook);
            } else if candidate.poolable.is_some() {
                to_pool.push(candidate);
            } else {
                for policy in candidate.policies {
                    plan.left_out.insert(policy.id.clone(), no_room_reason());
                }
            }
        }
        plan.webhooks.extend(self.pooled_webhooks(phase, to_pool));
        plan
    }
}

fn no_room_reason() -> String {
    format!(
        "its webhook does not fit into the {} KiB of a webhook configuration; use fewer policies \
         with match conditions, selectors or timeouts of their own",
        MAX_CONFIGURATION_BYTES >> 10
    )
}

/// A candidate's claim to space. Claims are granted in ascending order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    /// The bytes that the least demanding of its namespaces needs, up to and including this
    /// webhook. It is `None`, which sorts first, for a cluster-wide webhook.
    namespace_bytes: Option<usize>,
    index: usize,
    bytes: usize,
}

/// Returns the indexes of the candidates that fit.
///
/// Cluster-wide webhooks come first. The namespaces then fill the remaining space at an equal rate,
/// so the namespaces that need the most are the ones that lose webhooks.
fn fitting_indexes(candidates: &[Candidate]) -> BTreeSet<usize> {
    let mut smallest_first: Vec<_> = candidates
        .iter()
        .enumerate()
        .map(|(index, candidate)| (candidate.webhook.to_string().len(), index, candidate))
        .collect();
    smallest_first.sort_by_key(|(bytes, index, _)| (*bytes, *index));

    let mut bytes_by_namespace = HashMap::<&str, usize>::new();
    let mut claims = Vec::new();
    for (bytes, index, candidate) in smallest_first {
        let mut namespace_bytes: Option<usize> = None;
        for namespace in &candidate.namespaces {
            let used = bytes_by_namespace.entry(namespace).or_default();
            *used += bytes / candidate.namespaces.len();
            namespace_bytes = Some(namespace_bytes.map_or(*used, |least| least.min(*used)));
        }
        claims.push(Claim {
            namespace_bytes,
            index,
            bytes,
        });
    }
    claims.sort_unstable();

    let mut fitting = BTreeSet::new();
    let mut free_bytes = MAX_CONFIGURATION_BYTES;
    for claim in claims {
        if claim.bytes <= free_bytes {
            free_bytes -= claim.bytes;
            fitting.insert(claim.index);
        }
    }
    fitting
}
