//! The settings that come from the flags of `lintel serve`, and so never change while it runs.

use std::time::Duration;

/// The features that the flags of `lintel serve` turn on or off.
#[derive(Clone, Debug, Default)]
pub struct Features {
    /// Whether lintel replaces Kyverno. It then uses Kyverno's label on the webhook configurations,
    /// and the exact text of Kyverno's denials.
    pub replaces_kyverno: bool,
    /// Whether lintel runs beside another engine. It then evaluates requests only to log and count
    /// the results: it allows every request, patches none, and does no background work.
    pub is_shadow: bool,
    /// Whether every policy is treated as having `failurePolicy: Ignore`.
    pub forces_failure_policy_ignore: bool,
    /// Whether the webhooks that fail closed leave out Nodes and CertificateSigningRequests.
    pub excludes_bootstrap_resources: bool,
    /// Whether only lintel may change or delete the objects that it generated.
    pub protects_generated: bool,
    /// The namespace whose PolicyExceptions are honoured, or `*` for all. `None` honours none that
    /// are stored in the cluster.
    pub exception_namespace: Option<String>,
    /// Whether a stored PolicyException applies only in its own namespace.
    pub confines_exceptions: bool,
    /// Whether a namespaced policy may use `apiCall.service` and CEL's `http`.
    pub allows_policy_calls: bool,
    /// The reasons of the events that are not recorded.
    pub omitted_events: Vec<String>,
    /// Whether objects are deleted when their `cleanup.kyverno.io/ttl` label expires.
    pub honours_ttl: bool,
    pub configuration_policies: ConfigurationPolicyOptions,
    pub reports: ReportOptions,
}

/// The flags for ConfigurationPolicies.
#[derive(Clone, Debug, Default)]
pub struct ConfigurationPolicyOptions {
    /// The namespaces whose ConfigurationPolicies are honoured. `*` stands for all.
    pub namespaces: Vec<String>,
    /// The default of the `lintel.dev/admission` annotation, for a policy stored in the cluster.
    pub default_admission: String,
    /// Whether the policies manage objects in another cluster. They then take no part in this
    /// cluster's admission.
    pub has_remote_target: bool,
    /// Whether a `namespaceSelector` leaves out terminating namespaces by default.
    pub drops_terminating: bool,
    /// The functions that Go templates may not call.
    pub denied_functions: Vec<String>,
}

/// The flags for policy reports and the background scan.
#[derive(Clone, Debug, Default)]
pub struct ReportOptions {
    /// Whether any reports are written.
    pub is_enabled: bool,
    /// Whether reports include the results that only an admission request can produce.
    pub includes_admission: bool,
    /// `None` turns the background scan off.
    pub scan_interval: Option<Duration>,
    /// Whether the background scan obeys `resourceFilters`.
    pub filters_scan: bool,
    /// Whether reports use the API group `openreports.io` instead of `wgpolicyk8s.io`.
    pub uses_openreports: bool,
    pub writes_per_second: u32,
}
