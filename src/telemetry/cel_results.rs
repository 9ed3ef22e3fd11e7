//! The counters of the results of ValidatingPolicies, MutatingPolicies and GeneratingPolicies.
//!
//! They are the only metrics with the namespace of a request. Anyone who can reach the webhook
//! chooses that, so the number of their series is limited.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use lintel_engine::model::{PolicyKind, PolicySet};
use prometheus::IntCounterVec;
use prometheus::core::Collector;

use super::policy_metrics::namespace_label;
use super::registry::{Registry, forget_series};

const LABELS: [&str; 7] = [
    "policy_name",
    "policy_namespace",
    "resource_kind",
    "resource_namespace",
    "resource_request_operation",
    "execution_cause",
    "result",
];
/// Past this many series, a result that would start another is counted under [`OTHER_NAMESPACES`].
const MAX_SERIES: usize = 5_000;
const MAX_NAMESPACE_BYTES: usize = 63;
/// No namespace can have this name.
const OTHER_NAMESPACES: &str = "_other";

/// The values of [`LABELS`].
#[derive(Clone, Copy)]
pub(super) struct ResultLabels<'a> {
    pub policy_name: &'a str,
    pub policy_namespace: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub operation: &'a str,
    pub cause: &'a str,
    pub result: &'a str,
}

impl<'a> ResultLabels<'a> {
    fn values(self) -> [&'a str; 7] {
        [
            self.policy_name,
            self.policy_namespace,
            self.kind,
            self.namespace,
            self.operation,
            self.cause,
            self.result,
        ]
    }
}

pub(super) struct CelResults {
    validating: IntCounterVec,
    image_validating: IntCounterVec,
    mutating: IntCounterVec,
    generating: IntCounterVec,
    series_count: AtomicUsize,
}

impl CelResults {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name, help| registry.counter(name, help, &LABELS);
        Ok(Self {
            validating: counter(
                "kyverno_validating_policy_results_total",
                "Results of ValidatingPolicies.",
            )?,
            image_validating: counter(
                "kyverno_image_validating_policy_results_total",
                "Results of ImageValidatingPolicies.",
            )?,
            mutating: counter(
                "kyverno_mutating_policy_results_total",
                "Results of MutatingPolicies.",
            )?,
            generating: counter(
                "kyverno_generating_policy_results_total",
                "Results of GeneratingPolicies for their triggers.",
            )?,
            series_count: AtomicUsize::new(0),
        })
    }

    /// Counts a result, if policies of this kind have a counter.
    pub fn count(&self, kind: PolicyKind, labels: ResultLabels) {
        let counters = match kind {
            PolicyKind::Validating(_) => &self.validating,
            PolicyKind::ImageValidating(_) => &self.image_validating,
            PolicyKind::Mutating(_) => &self.mutating,
            PolicyKind::Generating(_) => &self.generating,
            _ => return,
        };
        let series = counters.with_label_values(&labels.values());
        if series.get() > 0 {
            return series.inc();
        }
        let has_room = self.series_count.load(Ordering::Relaxed) < MAX_SERIES;
        if has_room && labels.namespace.len() <= MAX_NAMESPACE_BYTES {
            self.series_count.fetch_add(1, Ordering::Relaxed);
            return series.inc();
        }

        // The library cannot look for a series without creating it.
        let _already_gone = counters.remove_label_values(&labels.values());
        let labels = ResultLabels {
            namespace: OTHER_NAMESPACES,
            ..labels
        };
        counters.with_label_values(&labels.values()).inc();
    }

    /// Drops the results of the policies that are not in `set`.
    pub fn retain(&self, set: &PolicySet) {
        let ids = set.policies().iter().map(|policy| &policy.id);
        let loaded: HashSet<_> = ids.map(|id| [id.name(), namespace_label(id)]).collect();

        let mut series_count = 0;
        for counters in self.counters() {
            forget_series(counters, ["policy_name", "policy_namespace"], |policy| {
                !loaded.contains(&policy)
            });
            for family in counters.collect() {
                series_count += family.get_metric().len();
            }
        }
        self.series_count.store(series_count, Ordering::Relaxed);
    }

    pub fn reset(&self) {
        for counters in self.counters() {
            counters.reset();
        }
        self.series_count.store(0, Ordering::Relaxed);
    }

    fn counters(&self) -> [&IntCounterVec; 4] {
        [
            &self.validating,
            &self.image_validating,
            &self.mutating,
            &self.generating,
        ]
    }
}

#[cfg(test)]
mod tests {
    use lintel_engine::model::Scope;

    use super::*;

    fn labels(namespace: &str) -> ResultLabels<'_> {
        ResultLabels {
            policy_name: "p",
            policy_namespace: "-",
            kind: "Pod",
            namespace,
            operation: "create",
            cause: "admission_request",
            result: "pass",
        }
    }

    #[test]
    fn past_the_limit_new_namespaces_share_one_series_until_a_policy_is_deleted() {
        let results = CelResults::new(&Registry::default()).unwrap();
        let count = |namespace: &str| {
            results.count(PolicyKind::Validating(Scope::Cluster), labels(namespace));
        };
        let series_count = || results.validating.collect()[0].get_metric().len();
        let total = |namespace| {
            let values = labels(namespace).values();
            results.validating.with_label_values(&values).get()
        };

        for index in 0..MAX_SERIES + 10 {
            count(&format!("team-{index}"));
        }
        count("team-0");
        assert_eq!(series_count(), MAX_SERIES + 1);
        assert_eq!(total("team-0"), 2);
        assert_eq!(total(OTHER_NAMESPACES), 10);

        results.retain(&PolicySet::default());
        count("shop");
        assert_eq!(series_count(), 1);
        assert_eq!(total("shop"), 1);
    }
}
