//! The flags of `lintel serve`. Each can also be set by an environment variable.
//!
//! `calls.rs`, `images.rs` and `telemetry.rs` each have a group of them. A flag with an alias also
//! takes Kyverno's spelling.

mod calls;
mod images;
mod switch;
mod telemetry;

use std::net::SocketAddr;
use std::num::{NonZeroU8, NonZeroU32};
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::Uri;
use lintel_object::go::duration;
use lintel_object::quantity::Quantity;

use self::calls::CallArguments;
use self::images::ImageArguments;
use self::switch::GoStyleSwitch;
use self::telemetry::TelemetryArguments;
use super::build::LoadRestrictions;
use crate::config::installation::Installation;
use crate::config::settings::{ConfigurationPolicyOptions, Features, ReportOptions};
use crate::k8s::ClusterAccess;

const MIN_MEMORY_LIMIT_BYTES: usize = 32 << 20;

/// The flags of `lintel serve`.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("cluster").args(["kubeconfig", "in_cluster"]))]
pub struct Arguments {
    /// Policy files or folders, which are reloaded when they change [default: the cluster's
    /// policies, or the embedded ones without a cluster]
    #[arg(
        long,
        env = "LINTEL_POLICIES",
        value_name = "PATH",
        value_delimiter = ','
    )]
    pub policies: Vec<PathBuf>,

    /// Whether a kustomization among --policies may read files outside its own folder
    #[arg(
        long,
        env = "LINTEL_LOAD_RESTRICTOR",
        value_name = "RULE",
        default_value = "LoadRestrictionsRootOnly"
    )]
    pub load_restrictor: LoadRestrictions,

    /// The HTTPS address for admission reviews
    #[arg(
        long,
        env = "LINTEL_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9443"
    )]
    pub listen: SocketAddr,

    /// The address for /metrics and the health probes
    #[arg(
        long,
        env = "LINTEL_METRICS_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:8000"
    )]
    pub metrics_listen: SocketAddr,

    /// The folder with tls.crt, tls.key and ca.crt. They are created if missing, and reloaded when
    /// they change [default: certs, or a Secret that lintel manages when it runs behind the chart's
    /// Service]
    #[arg(long, env = "LINTEL_CERT_DIR", value_name = "DIR")]
    pub cert_dir: Option<PathBuf>,

    /// Serve the certificate in this Secret, which lintel does not renew
    #[arg(
        long,
        env = "LINTEL_CERT_SECRET",
        value_name = "NAME",
        requires = "cluster",
        conflicts_with = "cert_dir"
    )]
    pub cert_secret: Option<String>,

    /// Require a client certificate that is signed by this CA
    #[arg(long, env = "LINTEL_CLIENT_CA", value_name = "FILE")]
    pub client_ca: Option<PathBuf>,

    /// Connect to the cluster in this kubeconfig. By default, lintel connects to no cluster
    #[arg(long, env = "LINTEL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Connect to the cluster that this Pod runs in
    #[arg(long, env = "LINTEL_IN_CLUSTER")]
    in_cluster: bool,

    /// Register the webhooks with this URL, until lintel stops [default: the chart's Service]
    #[arg(
        long,
        env = "LINTEL_WEBHOOK_URL",
        value_name = "URL",
        requires = "cluster",
        value_parser = parse_https_url
    )]
    pub webhook_url: Option<Uri>,

    /// The namespace for lintel's Lease, certificates, settings and UpdateRequests. No policy
    /// applies in it [default: the Pod's namespace, or lintel]
    #[arg(long, env = "LINTEL_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,

    /// The name of the Helm release, after which lintel's objects are named
    #[arg(
        long,
        env = "LINTEL_RELEASE",
        value_name = "NAME",
        default_value = "lintel"
    )]
    release: String,

    /// The port of the chart's Service
    #[arg(
        long,
        env = "LINTEL_SERVICE_PORT",
        value_name = "PORT",
        default_value_t = 443
    )]
    pub service_port: u16,

    /// How long to keep serving after SIGTERM, while the Service stops sending requests
    #[arg(
        long,
        env = "LINTEL_SHUTDOWN_DELAY",
        value_name = "SECONDS",
        default_value_t = 0
    )]
    pub shutdown_delay: u64,

    /// The memory limit of the process, as a Kubernetes quantity. lintel's memory budgets are
    /// fractions of it
    #[arg(
        long,
        env = "LINTEL_MEMORY_LIMIT",
        value_name = "QUANTITY",
        default_value = "512Mi",
        value_parser = parse_memory_limit
    )]
    pub memory_limit: usize,

    /// Honour the PolicyExceptions that are stored in this namespace, or * for all
    #[arg(long, env = "LINTEL_EXCEPTION_NAMESPACE", value_name = "NAME")]
    exception_namespace: Option<String>,

    /// Apply a stored PolicyException only to objects in its own namespace
    #[arg(long, env = "LINTEL_CONFINE_EXCEPTIONS")]
    confine_exceptions: bool,

    /// Treat every policy as failurePolicy: Ignore
    #[arg(long, env = "LINTEL_FORCE_FAILURE_POLICY_IGNORE")]
    force_failure_policy_ignore: bool,

    /// Keep Nodes and CertificateSigningRequests from the webhooks that fail closed, so that nodes
    /// can join while lintel is down
    #[arg(
        long,
        alias = "excludeBootstrapResources",
        env = "LINTEL_EXCLUDE_BOOTSTRAP_RESOURCES",
        go_style_switch()
    )]
    exclude_bootstrap_resources: bool,

    /// Let only lintel update or delete the resources that it generated
    #[arg(long, env = "LINTEL_PROTECT_MANAGED_RESOURCES")]
    protect_managed_resources: bool,

    /// Do not record events with these reasons
    #[arg(
        long,
        env = "LINTEL_OMIT_EVENTS",
        value_name = "REASON",
        value_delimiter = ',',
        default_value = "PolicyApplied,PolicySkipped"
    )]
    omit_events: Vec<String>,

    /// Put Kyverno's label on the webhook configurations, and use Kyverno's denial messages without
    /// lintel's additions
    #[arg(long, env = "LINTEL_IN_KYVERNOS_PLACE")]
    in_kyvernos_place: bool,

    /// Only log and count what lintel would do: allow every request, mutate nothing, and write none
    /// of the objects that Kyverno writes
    #[arg(long, env = "LINTEL_SHADOW", conflicts_with = "in_kyvernos_place")]
    shadow: bool,

    /// Run the ConfigurationPolicies that are stored in these namespaces, or * for all. Anyone who
    /// can write one there acts with lintel's RBAC permissions [default: lintel's own]
    #[arg(
        long,
        env = "LINTEL_CONFIGURATION_POLICY_NAMESPACES",
        value_name = "NAME",
        value_delimiter = ','
    )]
    configuration_policy_namespaces: Vec<String>,

    /// What a stored ConfigurationPolicy does at admission, unless its annotation overrides this
    #[arg(
        long,
        env = "LINTEL_CONFIGURATION_POLICY_ADMISSION",
        value_name = "MODE",
        default_value = "warn",
        value_parser = ["off", "warn", "enforce"]
    )]
    configuration_policy_admission: String,

    /// The kubeconfig of the cluster whose objects ConfigurationPolicies manage [default: the
    /// cluster that stores the policies]
    #[arg(
        long,
        env = "LINTEL_TARGET_KUBECONFIG",
        value_name = "FILE",
        requires = "cluster",
        conflicts_with = "policies"
    )]
    pub target_kubeconfig: Option<PathBuf>,

    /// Whether a namespaceSelector selects terminating namespaces, unless the selector specifies it
    #[arg(
        long,
        env = "LINTEL_DEFAULT_TERMINATING_NAMESPACE_INCLUSION",
        value_name = "MODE",
        default_value = "IfMatch",
        value_parser = ["IfMatch", "Drop"]
    )]
    default_terminating_namespace_inclusion: String,

    /// Functions that Go templates may not call
    #[arg(
        long,
        env = "LINTEL_TEMPLATE_FUNCTION_DENYLIST",
        value_name = "NAME",
        value_delimiter = ','
    )]
    template_function_denylist: Vec<String>,

    /// Do not write policy reports
    #[arg(long, env = "LINTEL_NO_REPORTS")]
    no_reports: bool,

    /// Report only the results of background scans, and not results that need an admission request
    #[arg(long, env = "LINTEL_NO_ADMISSION_REPORTS")]
    no_admission_reports: bool,

    /// Do not scan existing objects
    #[arg(long, env = "LINTEL_NO_BACKGROUND_SCAN")]
    no_background_scan: bool,

    /// How often all objects are scanned again
    #[arg(
        long,
        env = "LINTEL_BACKGROUND_SCAN_INTERVAL",
        value_name = "DURATION",
        default_value = "1h",
        value_parser = parse_interval
    )]
    background_scan_interval: Duration,

    /// Apply resourceFilters to background scans too
    #[arg(long, env = "LINTEL_FILTER_SCAN")]
    filter_scan: bool,

    /// Write openreports.io reports instead of wgpolicyk8s.io reports
    #[arg(long, env = "LINTEL_OPENREPORTS")]
    openreports: bool,

    /// The maximum number of reports that each replica writes per second
    #[arg(
        long,
        env = "LINTEL_REPORT_RATE",
        value_name = "COUNT",
        default_value = "50"
    )]
    report_rate: NonZeroU32,

    /// Ignore the label cleanup.kyverno.io/ttl
    #[arg(long, env = "LINTEL_NO_TTL")]
    no_ttl: bool,

    /// The number of workers for the background controllers
    #[arg(
        long,
        env = "LINTEL_WORKERS",
        value_name = "COUNT",
        default_value = "8"
    )]
    pub workers: NonZeroU8,

    /// The log level: error, warn, info or debug
    #[arg(long, env = "LINTEL_LOG", value_name = "LEVEL", default_value = "info")]
    pub log: String,

    #[command(flatten)]
    pub calls: CallArguments,

    #[command(flatten)]
    pub images: ImageArguments,

    #[command(flatten)]
    pub telemetry: TelemetryArguments,
}

fn parse_memory_limit(text: &str) -> Result<usize, &'static str> {
    Quantity::parse(text)
        .map(|quantity| quantity.to_f64() as usize)
        .filter(|bytes| *bytes >= MIN_MEMORY_LIMIT_BYTES)
        .ok_or("write a quantity of at least 32Mi, such as 512Mi")
}

fn parse_https_url(text: &str) -> Result<Uri, &'static str> {
    match text.parse::<Uri>() {
        Ok(url) if url.scheme_str() == Some("https") && url.query().is_none() => Ok(url),
        _ => Err("the API server calls only a URL like https://HOST:PORT"),
    }
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    match duration::Duration::parse(text) {
        Some(duration::Duration(nanoseconds)) if nanoseconds >= duration::SECOND => {
            Ok(Duration::from_nanos(nanoseconds.unsigned_abs()))
        }
        _ => Err("write a duration of a second or more, such as 1h"),
    }
}

impl Arguments {
    /// How to connect to the cluster, or `None` to run without one.
    pub fn access(&self) -> Option<ClusterAccess<'_>> {
        match &self.kubeconfig {
            Some(file) => Some(ClusterAccess::Kubeconfig {
                file: Some(file),
                context: None,
            }),
            None if self.in_cluster => Some(ClusterAccess::InCluster),
            None => None,
        }
    }

    /// Whether to serve the embedded policies. They are never used with a cluster, which must only
    /// get the policies that its operator chose.
    pub fn uses_default_policies(&self) -> bool {
        self.policies.is_empty() && self.access().is_none()
    }

    pub fn cert_dir(&self) -> &Path {
        self.cert_dir.as_deref().unwrap_or(Path::new("certs"))
    }

    pub fn installation(&self) -> Installation {
        let namespace = self.namespace.clone().or_else(|| self.pod_namespace());
        Installation {
            release: self.release.clone(),
            namespace: namespace.unwrap_or_else(|| "lintel".into()),
        }
    }

    fn pod_namespace(&self) -> Option<String> {
        if !self.in_cluster {
            return None;
        }
        let config = kube::Config::incluster().ok()?;
        Some(config.default_namespace)
    }

    pub fn features(&self) -> Features {
        // A server with policies from files, or in shadow mode, is only a trial. It must not touch
        // the cluster's reports, or delete expired objects.
        let manages_cluster = self.policies.is_empty() && self.access().is_some() && !self.shadow;
        Features {
            honours_ttl: manages_cluster && !self.no_ttl,
            configuration_policies: self.configuration_policy_options(),
            reports: ReportOptions {
                is_enabled: manages_cluster && !self.no_reports,
                includes_admission: !self.no_admission_reports,
                scan_interval: (!self.no_background_scan).then_some(self.background_scan_interval),
                filters_scan: self.filter_scan,
                uses_openreports: self.openreports,
                writes_per_second: self.report_rate.get(),
            },
            replaces_kyverno: self.in_kyvernos_place,
            is_shadow: self.shadow,
            forces_failure_policy_ignore: self.force_failure_policy_ignore,
            excludes_bootstrap_resources: self.exclude_bootstrap_resources,
            protects_generated: self.protect_managed_resources && !self.shadow,
            exception_namespace: self
                .exception_namespace
                .clone()
                .filter(|name| !name.is_empty()),
            confines_exceptions: self.confine_exceptions,
            allows_policy_calls: self.calls.allow_policy_calls,
            omitted_events: self.omit_events.clone(),
        }
    }

    fn configuration_policy_options(&self) -> ConfigurationPolicyOptions {
        let mut namespaces = self.configuration_policy_namespaces.clone();
        if namespaces.is_empty() {
            namespaces.push(self.installation().namespace);
        }
        ConfigurationPolicyOptions {
            namespaces,
            default_admission: self.configuration_policy_admission.clone(),
            has_remote_target: self.target_kubeconfig.is_some(),
            drops_terminating: self.default_terminating_namespace_inclusion == "Drop",
            denied_functions: self.template_function_denylist.clone(),
        }
    }
}
