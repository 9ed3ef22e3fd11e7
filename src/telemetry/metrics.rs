//! The definitions of the metrics.
//!
//! The metrics that Kyverno also has keep Kyverno's names, so that its dashboards work. No label
//! grows with the number of objects, which is why only `cel_results.rs` has a request's namespace.

use arc_swap::ArcSwap;
use prometheus::proto::{Counter, Metric, MetricFamily, MetricType};
use prometheus::{GaugeVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, TextEncoder};

use super::cel_results::CelResults;
use super::configuration_policy::ConfigurationPolicyMetrics;
use super::exposure::expose;
use super::policy_metrics::KindLabels;
use super::registry::{Histogram, Registry};
use crate::config::metrics::MetricsSettings;

const RULE_DURATION: &str = "kyverno_policy_execution_duration_seconds";
const RULE_INFO: &str = "kyverno_policy_rule_info_total";
const UPDATE_REQUESTS: &str = "kyverno_updaterequest_total";

const POLICY_LABELS: [&str; 5] = [
    "policy_name",
    "policy_namespace",
    "policy_type",
    "policy_validation_mode",
    "policy_background_mode",
];
const RESOURCE_LABELS: [&str; 2] = ["resource_kind", "resource_request_operation"];
const RESULT_LABELS: [&str; 5] = [
    "rule_name",
    "rule_type",
    "rule_result",
    "rule_execution_cause",
    "dry_run",
];
const REVIEW_LABELS: [&str; 2] = ["request_allowed", "request_webhook"];
const CLEANUP_LABELS: [&str; 5] = [
    "policy_type",
    "policy_namespace",
    "policy_name",
    "resource_kind",
    "deletion_propagation",
];
const TTL_LABELS: [&str; 3] = ["resource_group", "resource_version", "resource_resource"];

/// All of lintel's metrics. [`Metrics::new`] gives the name, meaning and labels of each.
pub struct Metrics {
    registry: Registry,
    pub(super) settings: ArcSwap<MetricsSettings>,
    pub(super) kind_labels: KindLabels,

    // Policies and admission.
    pub(super) rule_seconds: Histogram,
    pub(super) cel_results: CelResults,
    pub(super) rules: IntGaugeVec,
    pub(super) policy_changes: IntCounterVec,
    pub(super) reviews: IntCounterVec,
    pub(super) review_seconds: Histogram,
    pub refusals: IntCounterVec,
    pub shadow_reviews: IntCounterVec,
    pub lookup_seconds: Histogram,

    // Images.
    pub image_verifications: IntCounterVec,
    pub image_cache_lookups: IntCounterVec,
    pub registry_requests: IntCounterVec,

    // The server's state.
    pub reloads: IntCounterVec,
    pub certificate_expiry: GaugeVec,
    pub paused: IntGaugeVec,
    pub leader: IntGauge,
    pub unserved_kinds: IntGauge,
    pub unenforced_policies: IntGaugeVec,

    // The Kubernetes client.
    pub api_calls: IntCounterVec,
    pub throttled_calls: IntCounter,
    pub watch_failures: IntCounterVec,

    // All controllers.
    pub reconciles: IntCounterVec,
    pub requeues: IntCounterVec,
    pub drops: IntCounterVec,
    pub queue_depth: IntGaugeVec,
    pub(super) writes: IntCounterVec,
    pub(super) failures: IntCounterVec,

    // Individual controllers.
    pub update_requests: IntGaugeVec,
    pub oldest_update_request_age: IntGauge,
    pub report_writes: IntCounterVec,
    pub scanned_objects: IntCounterVec,
    pub cleanup_deletions: IntCounterVec,
    pub cleanup_errors: IntCounterVec,
    pub ttl_deletions: IntCounterVec,
    pub ttl_errors: IntCounterVec,
    pub mutation_annotations_removed: IntCounterVec,
    pub finalizers_removed: IntCounterVec,
    pub orphaned_objects: IntGaugeVec,
    pub configuration_policies: ConfigurationPolicyMetrics,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::default();
        let info = registry.gauge("kyverno_info", "The version of lintel.", &["version"])?;
        info.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);

        let result_labels = [&POLICY_LABELS[..], &RESOURCE_LABELS, &RESULT_LABELS].concat();
        let review_labels = [RESOURCE_LABELS, REVIEW_LABELS].concat();
        Ok(Self {
            // Policies and admission.
            rule_seconds: registry.histogram(
                RULE_DURATION,
                "Time taken to evaluate a rule.",
                &result_labels,
            )?,
            cel_results: CelResults::new(&registry)?,
            rules: registry.gauge(
                RULE_INFO,
                "1 for each loaded rule.",
                &[
                    &POLICY_LABELS[..],
                    &["rule_name", "rule_type", "status_ready"],
                ]
                .concat(),
            )?,
            policy_changes: registry.counter(
                "kyverno_policy_changes_total",
                "Policies created, updated or deleted.",
                &[&POLICY_LABELS[..], &["policy_change_type"]].concat(),
            )?,
            reviews: registry.counter(
                "kyverno_admission_requests_total",
                "Admission reviews answered.",
                &review_labels,
            )?,
            review_seconds: registry.histogram(
                "kyverno_admission_review_duration_seconds",
                "Time taken to answer an admission review.",
                &review_labels,
            )?,
            refusals: registry.counter(
                "lintel_requests_refused_total",
                "Requests refused without evaluating any policy.",
                &["reason"],
            )?,
            shadow_reviews: registry.counter(
                "lintel_shadow_reviews_total",
                "Decisions that lintel would have made if it were not in shadow mode.",
                &["decision"],
            )?,
            lookup_seconds: registry.histogram(
                "lintel_lookup_duration_seconds",
                "Time that a rule waited for a lookup.",
                &["lookup", "result"],
            )?,

            // Images.
            image_verifications: registry.counter(
                "lintel_image_verifications_total",
                "Verifications that were carried out, rather than answered from the cache.",
                &["result"],
            )?,
            image_cache_lookups: registry.counter(
                "lintel_image_cache_lookups_total",
                "Hits and misses of the cache of verified images.",
                &["result"],
            )?,
            registry_requests: registry.counter(
                "lintel_registry_requests_total",
                "Requests to registries, and to the services that verification needs.",
                &["status"],
            )?,

            // The server's state.
            reloads: registry.counter(
                "lintel_reloads_total",
                "Attempts to reload changed files.",
                &["what", "result"],
            )?,
            certificate_expiry: registry.float_gauge(
                "lintel_certificate_expiry_timestamp_seconds",
                "When a certificate in use expires, as a Unix timestamp.",
                &["certificate"],
            )?,
            paused: registry.gauge(
                "lintel_paused",
                "1 while lintel is paused by `lintel recover`.",
                &["mode"],
            )?,
            leader: registry.unlabeled_gauge(
                "lintel_leader",
                "1 on the leader, which runs the controllers.",
            )?,
            unserved_kinds: registry.unlabeled_gauge(
                "lintel_unserved_kinds",
                "Kinds that policies name but the cluster does not serve.",
            )?,
            unenforced_policies: registry.gauge(
                "lintel_unenforced_policies",
                "Stored policies that have no webhook, or whose kind lintel does not run.",
                &["kind", "reason"],
            )?,

            // The Kubernetes client.
            api_calls: registry.counter(
                "kyverno_client_queries_total",
                "Calls to the API server.",
                &["operation", "client_type"],
            )?,
            throttled_calls: registry.unlabeled_counter(
                "lintel_throttled_calls_total",
                "Calls that the API server answered with 429.",
            )?,
            watch_failures: registry.counter(
                "lintel_watch_failures_total",
                "Watches that failed and had to be restarted.",
                &["kind"],
            )?,

            // All controllers.
            reconciles: registry.counter(
                "kyverno_controller_reconcile_total",
                "Reconciliations run by a controller.",
                &["controller_name"],
            )?,
            requeues: registry.counter(
                "kyverno_controller_requeue_total",
                "Reconciliations that failed and will be retried.",
                &["controller_name"],
            )?,
            drops: registry.counter(
                "kyverno_controller_drop_total",
                "Work items dropped without being processed.",
                &["controller_name"],
            )?,
            queue_depth: registry.gauge(
                "lintel_queue_depth",
                "Work items that are queued, delayed or in progress.",
                &["controller_name"],
            )?,
            writes: registry.counter(
                "lintel_background_writes_total",
                "Objects that policies created, updated or deleted.",
                &["policy_name", "policy_namespace", "verb"],
            )?,
            failures: registry.counter(
                "lintel_background_failures_total",
                "Background runs of a policy that failed.",
                &["policy_name", "policy_namespace"],
            )?,

            // Individual controllers.
            update_requests: registry.gauge(
                UPDATE_REQUESTS,
                "Stored UpdateRequests.",
                &["resource_namespace"],
            )?,
            oldest_update_request_age: registry.unlabeled_gauge(
                "lintel_oldest_update_request_age_seconds",
                "Age of the oldest UpdateRequest.",
            )?,
            report_writes: registry.counter(
                "lintel_report_writes_total",
                "Reports created, updated or deleted.",
                &["verb"],
            )?,
            scanned_objects: registry.counter(
                "lintel_scanned_objects_total",
                "Existing objects evaluated by background scans.",
                &["resource_kind"],
            )?,
            cleanup_deletions: registry.counter(
                "kyverno_cleanup_controller_deletedobjects_total",
                "Objects deleted by cleanup policies.",
                &CLEANUP_LABELS,
            )?,
            cleanup_errors: registry.counter(
                "kyverno_cleanup_controller_errors_total",
                "Objects that a cleanup policy could not evaluate or delete.",
                &CLEANUP_LABELS,
            )?,
            ttl_deletions: registry.counter(
                "kyverno_ttl_controller_deletedobjects_total",
                "Objects deleted because their TTL label expired.",
                &TTL_LABELS,
            )?,
            ttl_errors: registry.counter(
                "kyverno_ttl_controller_errors_total",
                "Expired objects that could not be deleted.",
                &TTL_LABELS,
            )?,
            mutation_annotations_removed: registry.counter(
                "lintel_mutation_records_removed_total",
                "Mutation annotations removed from objects after their policy was deleted.",
                &["resource_kind"],
            )?,
            finalizers_removed: registry.counter(
                "lintel_finalizers_removed_total",
                "Finalizers removed because their owner is gone.",
                &["policy_name"],
            )?,
            orphaned_objects: registry.gauge(
                "lintel_orphaned_objects",
                "Objects that still have a finalizer whose owner is gone.",
                &["policy_name"],
            )?,
            configuration_policies: ConfigurationPolicyMetrics::new(&registry)?,

            kind_labels: KindLabels::default(),
            settings: ArcSwap::default(),
            registry,
        })
    }

    /// Puts the settings of the metrics ConfigMap in force.
    pub fn configure(&self, settings: MetricsSettings) -> prometheus::Result<()> {
        for histogram in self.histograms() {
            self.registry.set_buckets(histogram, &settings)?;
        }
        self.settings.store(settings.into());
        Ok(())
    }

    /// Drops the counts for policies and reviews, whose series grow in number over time. Gauges
    /// describe the present, so they stay.
    pub fn reset_counts(&self) {
        for histogram in self.histograms() {
            histogram.remove_series(|series| series.reset());
        }
        self.cel_results.reset();
        for counter in [
            &self.policy_changes,
            &self.reviews,
            &self.writes,
            &self.failures,
            &self.cleanup_deletions,
            &self.cleanup_errors,
        ] {
            counter.reset();
        }
    }

    fn histograms(&self) -> [&Histogram; 3] {
        [
            &self.rule_seconds,
            &self.review_seconds,
            &self.lookup_seconds,
        ]
    }

    /// Returns all metrics in Prometheus' text format.
    pub fn render(&self) -> prometheus::Result<String> {
        let mut families = self.registry.gather();
        if let Some(durations) = families
            .iter()
            .find(|family| family.name() == RULE_DURATION)
        {
            families.push(result_counts(durations));
        }
        let settings = self.settings.load_full();
        let exposed: Vec<_> = families
            .into_iter()
            .filter_map(|family| expose(family, &settings))
            .collect();
        let mut text = TextEncoder::new().encode_to_string(&exposed)?;

        // Prometheus' linter rejects a gauge that is named like a counter, but the names are
        // Kyverno's.
        for name in [RULE_INFO, UPDATE_REQUESTS] {
            let line_end = format!("{name} gauge\n");
            // In place, because the page can take megabytes.
            if let Some(start) = text.find(&line_end) {
                text.replace_range(start..start + line_end.len(), &format!("{name} untyped\n"));
            }
        }
        Ok(text)
    }
}

/// Derives the counter of rule results from the histogram of rule durations. A separate counter
/// would cost each rule a second lookup by twelve labels.
fn result_counts(durations: &MetricFamily) -> MetricFamily {
    let mut counts = Vec::new();
    for histogram in durations.get_metric() {
        let mut counter = Counter::default();
        counter.set_value(histogram.get_histogram().get_sample_count() as f64);
        let mut series = Metric::from_label(histogram.get_label().into());
        series.set_counter(counter);
        counts.push(series);
    }

    let mut family = MetricFamily::default();
    family.set_name("kyverno_policy_results_total".into());
    family.set_help("Results of rule evaluations.".into());
    family.set_field_type(MetricType::COUNTER);
    family.set_metric(counts);
    family
}
