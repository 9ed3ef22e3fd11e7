//! Records the metrics whose labels describe a policy, a rule or an admission request.
//!
//! Label values are passed by position, in the order in which `metrics.rs` names the labels.

use std::collections::HashSet;
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use lintel_engine::eval::{Finding, Request};
use lintel_engine::model::{Operation, Phase, Policy, PolicyId, PolicySet};

use super::cel_results::ResultLabels;
use super::{Metrics, forget_series};

/// The `policy_namespace` of a cluster-wide policy.
const NO_NAMESPACE: &str = "-";
const MAX_KIND_LABELS: usize = 512;
const MAX_KIND_BYTES: usize = 63;

/// What happened to a policy.
#[derive(Clone, Copy)]
pub enum PolicyChange {
    Created,
    Updated,
    Deleted,
}

impl PolicyChange {
    fn label(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Updated => "updated",
            Self::Deleted => "deleted",
        }
    }
}

impl Metrics {
    /// Records the result and duration of each rule. `cause` is `admission_request` or
    /// `background_scan`.
    pub fn count_findings(&self, findings: &[Finding], request: &Request, cause: &str) {
        let namespace = request.namespace();
        if findings.is_empty() || !self.settings.load().covers(namespace) {
            return;
        }
        let kind = self.kind_labels.get(request.kind.kind);
        let operation = operation_label(request.operation);
        let dry_run = bool_label(request.is_dry_run());
        self.rule_seconds
            .observe_all(findings.iter().map(|finding| {
                let Finding { policy, rule, .. } = finding;
                let labels = [
                    policy.id.name(),
                    namespace_label(&policy.id),
                    scope_label(&policy.id),
                    mode_label(finding.enforces && rule.phase() == Phase::Validate),
                    bool_label(policy.background),
                    kind,
                    operation,
                    &rule.name,
                    rule.body.rule_type(),
                    finding.status().name(),
                    cause,
                    dry_run,
                ];
                (labels, finding.duration.as_secs_f64())
            }));

        for finding in findings {
            let policy = finding.policy;
            let labels = ResultLabels {
                policy_name: policy.id.name(),
                policy_namespace: namespace_label(&policy.id),
                kind,
                namespace,
                operation,
                cause,
                result: finding.status().name(),
            };
            self.cel_results.count(policy.id.kind(), labels);
        }
    }

    pub fn count_review(
        &self,
        request: &Request,
        phase: Phase,
        is_allowed: bool,
        duration: Duration,
    ) {
        if !self.settings.load().covers(request.namespace()) {
            return;
        }
        let webhook = match phase {
            Phase::Mutate => "MutatingWebhookConfiguration",
            _ => "ValidatingWebhookConfiguration",
        };
        let labels = [
            self.kind_labels.get(request.kind.kind),
            operation_label(request.operation),
            bool_label(is_allowed),
            webhook,
        ];
        self.reviews.with_label_values(&labels).inc();
        let observation = (labels, duration.as_secs_f64());
        self.review_seconds.observe_all([observation].into_iter());
    }

    /// Counts a background run of a policy that failed.
    pub fn count_policy_failure(&self, policy: &PolicyId) {
        let labels = [background_name_label(policy), namespace_label(policy)];
        self.failures.with_label_values(&labels).inc();
    }

    /// Like [`Self::count_policy_failure`], for a FinalizerPolicy, which has no [`PolicyId`].
    pub fn count_finalizer_policy_failure(&self, name: &str) {
        self.failures.with_label_values(&[name, NO_NAMESPACE]).inc();
    }

    /// Counts an object that a policy created, updated or deleted.
    ///
    /// `key` is the policy's storage key, or a ConfigurationPolicy's qualified name. It is text
    /// because the ledger may name a policy of a kind that this version does not know.
    pub fn count_write(&self, key: &str, verb: &str) {
        let (namespace, name) = key.split_once('/').unwrap_or((NO_NAMESPACE, key));
        self.writes
            .with_label_values(&[name, namespace, verb])
            .inc();
    }

    pub fn count_change(&self, policy: &Policy, change: PolicyChange) {
        let mut labels = policy_labels(policy);
        labels.push(change.label());
        self.policy_changes.with_label_values(&labels).inc();
    }

    /// Lists the rules of `set` as the loaded ones, and drops the results of all other rules.
    pub fn set_rules(&self, set: &PolicySet) {
        self.rules.reset();
        let mut loaded = HashSet::new();
        for policy in set.policies() {
            for rule in &policy.rules {
                self.set_rule(policy, &rule.name, rule.body.rule_type());
                loaded.insert([policy.id.name(), namespace_label(&policy.id), &rule.name]);
            }
            // A broken policy that would only have audited has no placeholder rule, but must still
            // show as not ready.
            if policy.is_broken && policy.rules.is_empty() {
                self.set_rule(policy, "", "validate");
            }
        }

        let label_names = ["policy_name", "policy_namespace", "rule_name"];
        self.rule_seconds.remove_series(|series| {
            forget_series(series, label_names, |rule| !loaded.contains(&rule));
        });
        self.cel_results.retain(set);
    }

    fn set_rule(&self, policy: &Policy, rule_name: &str, rule_type: &str) {
        let is_ready = bool_label(!policy.is_broken);
        let mut labels = policy_labels(policy);
        labels.extend([rule_name, rule_type, is_ready]);
        self.rules.with_label_values(&labels).set(1);
    }
}

/// The values that the `resource_kind` label has had. Anyone who can reach the webhook chooses the
/// kind, so their number and length are limited.
#[derive(Default)]
pub struct KindLabels(RwLock<HashSet<String>>);

impl KindLabels {
    /// Returns `kind`, or `other` if it is beyond the limits.
    fn get<'a>(&self, kind: &'a str) -> &'a str {
        if self.contains(kind) {
            return kind;
        }
        let mut kinds = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if kinds.len() >= MAX_KIND_LABELS || kind.len() > MAX_KIND_BYTES {
            return "other";
        }
        kinds.insert(kind.into());
        kind
    }

    fn contains(&self, kind: &str) -> bool {
        let kinds = self.0.read().unwrap_or_else(PoisonError::into_inner);
        kinds.contains(kind)
    }
}

/// Returns the values of the five `policy_*` labels.
fn policy_labels(policy: &Policy) -> Vec<&str> {
    vec![
        policy.id.name(),
        namespace_label(&policy.id),
        scope_label(&policy.id),
        mode_label(policy.enforces()),
        bool_label(policy.background),
    ]
}

/// Returns the `policy_name` of the `lintel_background_*` metrics. It is the storage key without
/// the namespace, so outside `kyverno.io` it is `Kind:name`.
fn background_name_label(policy: &PolicyId) -> &str {
    let key = policy.storage_key();
    match policy.namespace() {
        Some(namespace) => key.get(namespace.len() + "/".len()..).unwrap_or(key),
        None => key,
    }
}

pub(super) fn namespace_label(policy: &PolicyId) -> &str {
    policy.namespace().unwrap_or(NO_NAMESPACE)
}

fn scope_label(policy: &PolicyId) -> &'static str {
    match policy.namespace() {
        Some(_) => "namespaced",
        None => "cluster",
    }
}

fn mode_label(enforces: bool) -> &'static str {
    if enforces { "enforce" } else { "audit" }
}

fn operation_label(operation: Operation) -> &'static str {
    match operation {
        Operation::Connect => "connect",
        Operation::Create => "create",
        Operation::Delete => "delete",
        Operation::Update => "update",
    }
}

fn bool_label(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn background_metrics_split_the_storage_key_into_namespace_and_name() {
        let cases = [
            ("p", r#"policy_name="p",policy_namespace="-""#),
            ("shop/p", r#"policy_name="p",policy_namespace="shop""#),
            (
                "shop/ConfigurationPolicy:p",
                r#"policy_name="ConfigurationPolicy:p",policy_namespace="shop""#,
            ),
        ];
        for (key, labels) in cases {
            let metrics = Metrics::new().unwrap();
            metrics.count_policy_failure(&PolicyId::from_storage_key(key).unwrap());
            assert!(metrics.render().unwrap().contains(labels), "{key}");
        }
    }
}
