//! Prometheus metrics: Kyverno's under Kyverno's names, so that its dashboards work, and lintel's
//! own.
//!
//! No label grows with the number of objects. That is why there is no `resource_namespace`.

use std::collections::{HashMap, HashSet};
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use lintel_engine::eval::{Finding, Request};
use lintel_engine::model::{Operation, Phase, Policy, PolicySet};
use prometheus::core::{Collector, MetricVec, MetricVecBuilder};
use prometheus::proto::{Counter, Metric, MetricFamily, MetricType};
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry, TextEncoder,
};

use super::configuration_policy::Configurations;

const RULE_SECONDS: &str = "kyverno_policy_execution_duration_seconds";
const POLICY: [&str; 5] = [
    "policy_name",
    "policy_namespace",
    "policy_type",
    "policy_validation_mode",
    "policy_background_mode",
];
const RESOURCE: [&str; 2] = ["resource_kind", "resource_request_operation"];
const RESULT: [&str; 5] = [
    "rule_name",
    "rule_type",
    "rule_result",
    "rule_execution_cause",
    "dry_run",
];
const REVIEW: [&str; 2] = ["request_allowed", "request_webhook"];
const CLEANUP: [&str; 5] = [
    "policy_type",
    "policy_namespace",
    "policy_name",
    "resource_kind",
    "deletion_propagation",
];
const TTL: [&str; 3] = ["resource_group", "resource_version", "resource_resource"];
/// Kyverno's, after three for the time that lintel takes.
const BUCKETS: [f64; 18] = [
    0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0,
    20.0, 25.0, 30.0,
];
/// Whoever can reach the webhook chooses the kind. Past this many, new ones count as `other`.
const MAX_KINDS: usize = 512;

#[derive(Clone, Copy)]
pub enum PolicyChange {
    Created,
    Updated,
    Deleted,
}

pub struct Metrics {
    registry: Registry,
    kinds: RwLock<HashSet<String>>,
    rule_seconds: HistogramVec,
    rules: IntGaugeVec,
    policy_changes: IntCounterVec,
    reviews: IntCounterVec,
    review_seconds: HistogramVec,
    pub refusals: IntCounterVec,
    pub reloads: IntCounterVec,
    pub queries: IntCounterVec,
    pub throttled: IntCounter,
    pub lookup_seconds: HistogramVec,
    pub reconciles: IntCounterVec,
    pub requeues: IntCounterVec,
    pub drops: IntCounterVec,
    pub queue_depth: IntGaugeVec,
    writes: IntCounterVec,
    failures: IntCounterVec,
    pub oldest_request: IntGauge,
    pub certificate_expiry: GaugeVec,
    pub watch_failures: IntCounterVec,
    pub paused: IntGaugeVec,
    pub leader: IntGauge,
    pub unserved_kinds: IntGauge,
    pub unenforced_policies: IntGaugeVec,
    pub shadow_reviews: IntCounterVec,
    pub configurations: Configurations,
    pub report_writes: IntCounterVec,
    pub scanned: IntCounterVec,
    pub cleanup_deletions: IntCounterVec,
    pub cleanup_errors: IntCounterVec,
    pub ttl_deletions: IntCounterVec,
    pub ttl_errors: IntCounterVec,
    pub records_removed: IntCounterVec,
    pub finalizers_removed: IntCounterVec,
    pub orphans: IntGaugeVec,
}

pub(super) fn add<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: M,
) -> prometheus::Result<M> {
    registry.register(Box::new(metric.clone())).map(|()| metric)
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter = |name, help, labels: &[&str]| {
            add(
                &registry,
                IntCounterVec::new(Opts::new(name, help), labels)?,
            )
        };
        let gauge = |name, help, labels: &[&str]| {
            add(&registry, IntGaugeVec::new(Opts::new(name, help), labels)?)
        };
        let histogram = |name, help, labels: &[&str]| {
            add(
                &registry,
                HistogramVec::new(
                    HistogramOpts::new(name, help).buckets(BUCKETS.into()),
                    labels,
                )?,
            )
        };
        let result = [&POLICY[..], &RESOURCE, &RESULT].concat();
        let review = [RESOURCE, REVIEW].concat();
        gauge("kyverno_info", "The version of lintel.", &["version"])?
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let expiry = Opts::new(
            "lintel_certificate_expiry_timestamp_seconds",
            "When a certificate in use runs out.",
        );
        Ok(Self {
            rule_seconds: histogram(RULE_SECONDS, "Time that a rule took.", &result)?,
            rules: gauge(
                "kyverno_policy_rule_info_total",
                "1 for each rule in force.",
                &[&POLICY[..], &["rule_name", "rule_type", "status_ready"]].concat(),
            )?,
            policy_changes: counter(
                "kyverno_policy_changes_total",
                "Policies that came, changed or went.",
                &[&POLICY[..], &["policy_change_type"]].concat(),
            )?,
            reviews: counter(
                "kyverno_admission_requests_total",
                "Admission reviews answered.",
                &review,
            )?,
            review_seconds: histogram(
                "kyverno_admission_review_duration_seconds",
                "Time from a review to its answer.",
                &review,
            )?,
            refusals: counter(
                "lintel_requests_refused_total",
                "Requests that were not judged.",
                &["reason"],
            )?,
            reloads: counter(
                "lintel_reloads_total",
                "Attempts to take up changed files.",
                &["what", "result"],
            )?,
            queries: counter(
                "kyverno_client_queries_total",
                "Calls to the API server.",
                &["operation", "client_type"],
            )?,
            throttled: add(
                &registry,
                IntCounter::new(
                    "lintel_throttled_calls_total",
                    "Calls that the API server answered with 429.",
                )?,
            )?,
            lookup_seconds: histogram(
                "lintel_lookup_duration_seconds",
                "Time that a rule waited for a lookup.",
                &["lookup", "result"],
            )?,
            reconciles: counter(
                "kyverno_controller_reconcile_total",
                "Runs of a controller.",
                &["controller_name"],
            )?,
            requeues: counter(
                "kyverno_controller_requeue_total",
                "Runs that failed and will be tried again.",
                &["controller_name"],
            )?,
            drops: counter(
                "kyverno_controller_drop_total",
                "Work that was given up.",
                &["controller_name"],
            )?,
            queue_depth: gauge(
                "lintel_queue_depth",
                "Keys that are queued, waiting or being worked on.",
                &["controller_name"],
            )?,
            writes: counter(
                "lintel_background_writes_total",
                "Objects that policies created, updated or deleted.",
                &["policy_name", "policy_namespace", "verb"],
            )?,
            failures: counter(
                "lintel_background_failures_total",
                "Runs of a policy that failed.",
                &["policy_name", "policy_namespace"],
            )?,
            oldest_request: add(
                &registry,
                IntGauge::new(
                    "lintel_oldest_update_request_age_seconds",
                    "How long the oldest UpdateRequest has been stored.",
                )?,
            )?,
            certificate_expiry: add(&registry, GaugeVec::new(expiry, &["certificate"])?)?,
            watch_failures: counter(
                "lintel_watch_failures_total",
                "Watches that had to start again.",
                &["kind"],
            )?,
            paused: gauge(
                "lintel_paused",
                "1 while the switch for a bad day is set.",
                &["mode"],
            )?,
            leader: add(
                &registry,
                IntGauge::new("lintel_leader", "1 on the replica that reconciles.")?,
            )?,
            unserved_kinds: add(
                &registry,
                IntGauge::new(
                    "lintel_unserved_kinds",
                    "Kinds that policies name and the cluster lacks.",
                )?,
            )?,
            unenforced_policies: gauge(
                "lintel_unenforced_policies",
                "Stored policies of a kind that lintel does not run, or that got no webhook.",
                &["kind", "reason"],
            )?,
            shadow_reviews: counter(
                "lintel_shadow_reviews_total",
                "What a shadow would have done with requests.",
                &["decision"],
            )?,
            configurations: Configurations::new(&registry)?,
            report_writes: counter(
                "lintel_report_writes_total",
                "Reports created, updated or deleted.",
                &["verb"],
            )?,
            scanned: counter(
                "lintel_scanned_objects_total",
                "Stored objects that a scan has judged.",
                &["resource_kind"],
            )?,
            cleanup_deletions: counter(
                "kyverno_cleanup_controller_deletedobjects_total",
                "Objects that a schedule deleted.",
                &CLEANUP,
            )?,
            cleanup_errors: counter(
                "kyverno_cleanup_controller_errors_total",
                "Objects that a schedule could not judge or delete.",
                &CLEANUP,
            )?,
            ttl_deletions: counter(
                "kyverno_ttl_controller_deletedobjects_total",
                "Objects deleted for their label.",
                &TTL,
            )?,
            ttl_errors: counter(
                "kyverno_ttl_controller_errors_total",
                "Expired objects that could not be deleted.",
                &TTL,
            )?,
            records_removed: counter(
                "lintel_mutation_records_removed_total",
                "Annotations of deleted policies taken off objects.",
                &["resource_kind"],
            )?,
            finalizers_removed: counter(
                "lintel_finalizers_removed_total",
                "Finalizers removed, as their owner is gone.",
                &["policy_name"],
            )?,
            orphans: gauge(
                "lintel_orphaned_objects",
                "Objects that still have a finalizer whose owner is gone.",
                &["policy_name"],
            )?,
            kinds: RwLock::default(),
            registry,
        })
    }

    pub fn render(&self) -> prometheus::Result<String> {
        let mut families = self.registry.gather();
        families.extend(
            families
                .iter()
                .find(|family| family.name() == RULE_SECONDS)
                .map(results),
        );
        let text = TextEncoder::new().encode_to_string(&families)?;
        // Prometheus' linter rejects a gauge that is named like a counter, and the name is
        // Kyverno's.
        Ok(text.replacen("_rule_info_total gauge\n", "_rule_info_total untyped\n", 1))
    }

    /// `cause` is `admission_request` or `background_scan`.
    pub fn count_findings(&self, findings: &[Finding], request: &Request, cause: &str) {
        let [kind, operation] = self.resource_labels(request);
        for finding @ Finding { policy, rule, .. } in findings {
            let [name, namespace, scope, _, background] = policy_labels(policy);
            let mode = if finding.enforces && rule.phase() == Phase::Validate {
                "enforce"
            } else {
                "audit"
            };
            let result = finding.status().name();
            let dry_run = flag(request.is_dry_run());
            let labels = [
                name,
                namespace,
                scope,
                mode,
                background,
                kind,
                operation,
                &rule.name,
                rule.body.rule_type(),
                result,
                cause,
                dry_run,
            ];
            self.rule_seconds
                .with_label_values(&labels)
                .observe(finding.took.as_secs_f64());
        }
    }

    pub fn count_review(&self, request: &Request, phase: Phase, is_allowed: bool, took: Duration) {
        let [kind, operation] = self.resource_labels(request);
        let webhook = if phase == Phase::Mutate {
            "MutatingWebhookConfiguration"
        } else {
            "ValidatingWebhookConfiguration"
        };
        let labels = [kind, operation, flag(is_allowed), webhook];
        self.reviews.with_label_values(&labels).inc();
        self.review_seconds
            .with_label_values(&labels)
            .observe(took.as_secs_f64());
    }

    /// `policy` is its key.
    pub fn count_write(&self, policy: &str, verb: &str) {
        let (namespace, name) = policy.split_once('/').unwrap_or(("-", policy));
        self.writes
            .with_label_values(&[name, namespace, verb])
            .inc();
    }

    pub fn count_failure(&self, policy: &str) {
        let (namespace, name) = policy.split_once('/').unwrap_or(("-", policy));
        self.failures.with_label_values(&[name, namespace]).inc();
    }

    pub fn count_change(&self, policy: &Policy, change: PolicyChange) {
        let change = match change {
            PolicyChange::Created => "created",
            PolicyChange::Updated => "updated",
            PolicyChange::Deleted => "deleted",
        };
        self.policy_changes
            .with_label_values(&[&policy_labels(policy)[..], &[change]].concat())
            .inc();
    }

    /// Lists the rules in force, and drops the results of those that are gone.
    pub fn describe(&self, set: &PolicySet) {
        let mut current = HashSet::new();
        self.rules.reset();
        for (policy, rule) in set
            .policies()
            .iter()
            .flat_map(|policy| policy.rules.iter().map(move |rule| (policy, rule)))
        {
            let labels @ [name, namespace, ..] = policy_labels(policy);
            self.rules
                .with_label_values(
                    &[
                        &labels[..],
                        &[&rule.name, rule.body.rule_type(), flag(!policy.is_broken)],
                    ]
                    .concat(),
                )
                .set(1);
            current.insert([name, namespace, &rule.name]);
        }
        // One that would only have audited has no rule that stands in for it.
        for policy in set
            .policies()
            .iter()
            .filter(|policy| policy.is_broken && policy.rules.is_empty())
        {
            self.rules
                .with_label_values(
                    &[&policy_labels(policy)[..], &["", "validate", "false"]].concat(),
                )
                .set(1);
        }
        let names = ["policy_name", "policy_namespace", "rule_name"];
        forget_series(&self.rule_seconds, names, |rule| !current.contains(&rule));
    }

    fn resource_labels<'a>(&self, request: &Request<'a>) -> [&'a str; 2] {
        let kind = request.kind.kind;
        let is_known = self
            .kinds
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .contains(kind)
            || {
                let mut kinds = self.kinds.write().unwrap_or_else(PoisonError::into_inner);
                kinds.len() < MAX_KINDS
                    && kind.len() <= 63
                    && (kinds.insert(kind.into()) || kinds.contains(kind))
            };
        let operation = match request.operation {
            Operation::Connect => "connect",
            Operation::Create => "create",
            Operation::Delete => "delete",
            Operation::Update => "update",
        };
        [if is_known { kind } else { "other" }, operation]
    }
}

/// The histogram counts the results too, which saves each rule a second look-up of twelve labels.
fn results(rule_seconds: &MetricFamily) -> MetricFamily {
    let count = |timed: &Metric| {
        let mut series = Metric::from_label(timed.get_label().into());
        let mut counter = Counter::default();
        counter.set_value(timed.get_histogram().get_sample_count() as f64);
        series.set_counter(counter);
        series
    };
    let mut family = MetricFamily::default();
    family.set_name("kyverno_policy_results_total".into());
    family.set_help("Results of rules.".into());
    family.set_field_type(MetricType::COUNTER);
    family.set_metric(rule_seconds.get_metric().iter().map(count).collect());
    family
}

fn flag(is_set: bool) -> &'static str {
    if is_set { "true" } else { "false" }
}

fn policy_labels(policy: &Policy) -> [&str; 5] {
    let (namespace, scope) = policy
        .key
        .split_once('/')
        .map_or(("-", "cluster"), |(namespace, _)| (namespace, "namespaced"));
    [
        &policy.name,
        namespace,
        scope,
        if policy.enforces() {
            "enforce"
        } else {
            "audit"
        },
        flag(policy.background),
    ]
}

/// Removes each series for whose values of some labels `is_outdated` holds.
pub fn forget_series<B: MetricVecBuilder, const N: usize>(
    metric: &MetricVec<B>,
    names: [&str; N],
    is_outdated: impl Fn([&str; N]) -> bool,
) {
    for series in metric
        .collect()
        .iter()
        .flat_map(|family| family.get_metric())
    {
        let labels: HashMap<_, _> = series
            .get_label()
            .iter()
            .map(|pair| (pair.name(), pair.value()))
            .collect();
        if is_outdated(names.map(|name| labels.get(name).copied().unwrap_or_default())) {
            let _already_gone = metric.remove(&labels);
        }
    }
}
