//! The flags of `lintel serve`. Each is also an environment variable.

use std::net::SocketAddr;
use std::num::{NonZeroU8, NonZeroU32};
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::Uri;
use ipnet::IpNet;
use lintel_object::go::duration;
use lintel_object::quantity::Quantity;

use crate::config::installation::Installation;
use crate::config::settings::{ConfigurationPolicyOptions, Features, ReportOptions};
use crate::k8s::ClusterAccess;
use crate::lookups::Outbound;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("cluster").args(["kubeconfig", "in_cluster"]))]
pub struct Arguments {
    /// Policy files or folders, reloaded when they change [default: the cluster's, or with none the
    /// embedded ones]
    #[arg(
        long,
        env = "LINTEL_POLICIES",
        value_name = "PATH",
        value_delimiter = ','
    )]
    pub policies: Vec<PathBuf>,

    /// Where to answer reviews, over HTTPS
    #[arg(
        long,
        env = "LINTEL_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9443"
    )]
    pub listen: SocketAddr,

    /// Where to serve /metrics and the probes, over HTTP
    #[arg(
        long,
        env = "LINTEL_METRICS_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:8000"
    )]
    pub metrics_listen: SocketAddr,

    /// The folder of tls.crt, tls.key and ca.crt: made if absent, reloaded when they change
    /// [default: certs, or behind the chart's Service a Secret of lintel's own]
    #[arg(long, env = "LINTEL_CERT_DIR", value_name = "DIR")]
    pub cert_dir: Option<PathBuf>,

    /// Serve the certificate of this Secret, which someone else keeps current
    #[arg(
        long,
        env = "LINTEL_CERT_SECRET",
        value_name = "NAME",
        requires = "cluster",
        conflicts_with = "cert_dir"
    )]
    pub cert_secret: Option<String>,

    /// Answer only callers with a certificate from this CA
    #[arg(long, env = "LINTEL_CLIENT_CA", value_name = "FILE")]
    pub client_ca: Option<PathBuf>,

    /// Join the cluster of this kubeconfig. lintel never joins one unasked
    #[arg(long, env = "LINTEL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Join the cluster that this Pod runs in
    #[arg(long, env = "LINTEL_IN_CLUSTER")]
    in_cluster: bool,

    /// Have the API server call this address, until lintel stops [default: the chart's Service]
    #[arg(long, env = "LINTEL_WEBHOOK_URL", value_name = "URL", requires = "cluster", value_parser = https_url)]
    pub webhook_url: Option<Uri>,

    /// Where its Lease, certificates, settings and UpdateRequests live. No policy applies there
    /// [default: the Pod's, else lintel]
    #[arg(long, env = "LINTEL_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,

    /// The Helm release, which its objects are named after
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

    /// How long to go on answering after SIGTERM, while the Service stops sending requests
    #[arg(
        long,
        env = "LINTEL_SHUTDOWN_DELAY",
        value_name = "SECONDS",
        default_value_t = 0
    )]
    pub shutdown_delay: u64,

    /// The memory that the process may take, as a container's limit is written. Its budgets are
    /// shares of this
    #[arg(long, env = "LINTEL_MEMORY_LIMIT", value_name = "QUANTITY", default_value = "512Mi", value_parser = bytes)]
    pub memory_limit: usize,

    /// Honour the stored PolicyExceptions of this namespace, or of all for *
    #[arg(long, env = "LINTEL_EXCEPTION_NAMESPACE", value_name = "NAME")]
    exception_namespace: Option<String>,

    /// Let a stored PolicyException lift rules only in its own namespace
    #[arg(long, env = "LINTEL_CONFINE_EXCEPTIONS")]
    confine_exceptions: bool,

    /// Treat every policy as failurePolicy: Ignore
    #[arg(long, env = "LINTEL_FORCE_FAILURE_POLICY_IGNORE")]
    force_failure_policy_ignore: bool,

    /// Let only lintel change or delete what it generated
    #[arg(long, env = "LINTEL_PROTECT_MANAGED_RESOURCES")]
    protect_managed_resources: bool,

    /// Record no events with these reasons
    #[arg(
        long,
        env = "LINTEL_OMIT_EVENTS",
        value_name = "REASON",
        value_delimiter = ',',
        default_value = "PolicyApplied,PolicySkipped"
    )]
    omit_events: Vec<String>,

    /// Use Kyverno's label on the webhook configurations, and its denials without lintel's
    /// additions
    #[arg(long, env = "LINTEL_IN_KYVERNOS_PLACE")]
    in_kyvernos_place: bool,

    /// Only log and count what lintel would do: allow every request, patch none, and write nothing
    /// that Kyverno does
    #[arg(long, env = "LINTEL_SHADOW", conflicts_with = "in_kyvernos_place")]
    shadow: bool,

    /// Let a namespaced Policy use `apiCall.service`
    #[arg(long, env = "LINTEL_ALLOW_POLICY_CALLS")]
    allow_policy_calls: bool,

    /// Honour the stored ConfigurationPolicies of these namespaces, or of all for *. Whoever can
    /// write there acts with lintel's rights [default: lintel's own]
    #[arg(
        long,
        env = "LINTEL_CONFIGURATION_POLICY_NAMESPACES",
        value_name = "NAME",
        value_delimiter = ','
    )]
    configuration_policy_namespaces: Vec<String>,

    /// What a stored ConfigurationPolicy does at admission, unless its annotation says otherwise
    #[arg(long, env = "LINTEL_CONFIGURATION_POLICY_ADMISSION", value_name = "MODE", default_value = "warn", value_parser = ["off", "warn", "enforce"])]
    configuration_policy_admission: String,

    /// The cluster that holds the objects of ConfigurationPolicies [default: the one that holds the
    /// policies]
    #[arg(
        long,
        env = "LINTEL_TARGET_KUBECONFIG",
        value_name = "FILE",
        requires = "cluster",
        conflicts_with = "policies"
    )]
    pub target_kubeconfig: Option<PathBuf>,

    /// Whether a namespaceSelector that does not say selects terminating namespaces
    #[arg(long, env = "LINTEL_DEFAULT_TERMINATING_NAMESPACE_INCLUSION", value_name = "MODE", default_value = "IfMatch", value_parser = ["IfMatch", "Drop"])]
    default_terminating_namespace_inclusion: String,

    /// Functions that Go templates may not call
    #[arg(
        long,
        env = "LINTEL_TEMPLATE_FUNCTION_DENYLIST",
        value_name = "NAME",
        value_delimiter = ','
    )]
    template_function_denylist: Vec<String>,

    /// Write no policy reports
    #[arg(long, env = "LINTEL_NO_REPORTS")]
    no_reports: bool,

    /// Report only what the scan finds, and not what only a request could tell
    #[arg(long, env = "LINTEL_NO_ADMISSION_REPORTS")]
    no_admission_reports: bool,

    /// Do not scan stored objects
    #[arg(long, env = "LINTEL_NO_BACKGROUND_SCAN")]
    no_background_scan: bool,

    /// How often everything is scanned again
    #[arg(long, env = "LINTEL_BACKGROUND_SCAN_INTERVAL", value_name = "DURATION", default_value = "1h", value_parser = interval)]
    background_scan_interval: Duration,

    /// Have the scan obey resourceFilters
    #[arg(long, env = "LINTEL_FILTER_SCAN")]
    filter_scan: bool,

    /// Write reports of openreports.io, not of wgpolicyk8s.io
    #[arg(long, env = "LINTEL_OPENREPORTS")]
    openreports: bool,

    /// The most reports that each replica writes in a second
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

    /// The size of the worker pool
    #[arg(
        long,
        env = "LINTEL_WORKERS",
        value_name = "COUNT",
        default_value = "8"
    )]
    pub workers: NonZeroU8,

    /// Let `apiCall.service` reach only these networks [default: all but loopback and cloud
    /// metadata]
    #[arg(
        long,
        env = "LINTEL_ALLOW_CALLS_TO",
        value_name = "CIDR",
        value_delimiter = ','
    )]
    allow_calls_to: Vec<IpNet>,

    /// Never let `apiCall.service` reach these networks
    #[arg(
        long,
        env = "LINTEL_BLOCK_CALLS_TO",
        value_name = "CIDR",
        value_delimiter = ','
    )]
    block_calls_to: Vec<IpNet>,

    /// error, warn, info or debug
    #[arg(long, env = "LINTEL_LOG", value_name = "LEVEL", default_value = "info")]
    pub log: String,
}

fn bytes(written: &str) -> Result<usize, String> {
    let bytes = Quantity::parse(written).map(|quantity| quantity.to_f64() as usize);
    bytes
        .filter(|bytes| *bytes >= 32 << 20)
        .ok_or_else(|| "write a quantity of at least 32Mi, such as 512Mi".into())
}

fn https_url(text: &str) -> Result<Uri, &'static str> {
    let url = text
        .parse()
        .ok()
        .filter(|url: &Uri| url.scheme_str() == Some("https") && url.query().is_none());
    url.ok_or("the API server calls only a URL like https://HOST:PORT")
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let nanoseconds = duration::Duration::parse(text)
        .map(|it| it.0)
        .filter(|it| *it >= duration::SECOND);
    nanoseconds
        .map(|it| Duration::from_nanos(it.unsigned_abs()))
        .ok_or("write a duration of a second or more, such as 1h")
}

impl Arguments {
    pub fn access(&self) -> Option<ClusterAccess<'_>> {
        let from_file = self
            .kubeconfig
            .as_deref()
            .map(|file| ClusterAccess::Kubeconfig {
                file: Some(file),
                context: None,
            });
        from_file.or(self.in_cluster.then_some(ClusterAccess::InCluster))
    }

    /// A cluster never gets policies that nobody asked for.
    pub fn uses_default_policies(&self) -> bool {
        self.policies.is_empty() && self.access().is_none()
    }

    pub fn cert_dir(&self) -> &Path {
        self.cert_dir.as_deref().unwrap_or(Path::new("certs"))
    }

    pub fn installation(&self) -> Installation {
        let pods = || {
            kube::Config::incluster()
                .ok()
                .filter(|_| self.in_cluster)
                .map(|config| config.default_namespace)
        };
        Installation {
            release: self.release.clone(),
            namespace: self
                .namespace
                .clone()
                .or_else(pods)
                .unwrap_or_else(|| "lintel".into()),
        }
    }

    pub fn features(&self) -> Features {
        let namespaces =
            Some(self.configuration_policy_namespaces.clone()).filter(|names| !names.is_empty());
        // Policies from files are someone's trial, which must not touch the reports of the
        // cluster's.
        let are_stored = self.policies.is_empty() && self.access().is_some() && !self.shadow;
        Features {
            honours_ttl: are_stored && !self.no_ttl,
            configuration_policies: ConfigurationPolicyOptions {
                namespaces: namespaces.unwrap_or_else(|| vec![self.installation().namespace]),
                default_admission: self.configuration_policy_admission.clone(),
                has_remote_target: self.target_kubeconfig.is_some(),
                drops_terminating: self.default_terminating_namespace_inclusion == "Drop",
                denied_functions: self.template_function_denylist.clone(),
            },
            reports: ReportOptions {
                is_enabled: are_stored && !self.no_reports,
                includes_admission: !self.no_admission_reports,
                scan_interval: (!self.no_background_scan).then_some(self.background_scan_interval),
                filters_scan: self.filter_scan,
                uses_openreports: self.openreports,
                writes_per_second: self.report_rate.get(),
            },
            replaces_kyverno: self.in_kyvernos_place,
            is_shadow: self.shadow,
            forces_failure_policy_ignore: self.force_failure_policy_ignore,
            protects_generated: self.protect_managed_resources && !self.shadow,
            exception_namespace: self
                .exception_namespace
                .clone()
                .filter(|name| !name.is_empty()),
            confines_exceptions: self.confine_exceptions,
            allows_policy_calls: self.allow_policy_calls,
            omitted_events: self.omit_events.clone(),
        }
    }

    pub fn outbound(&self) -> Outbound {
        Outbound {
            allowed: self.allow_calls_to.clone(),
            blocked: self.block_calls_to.clone(),
        }
    }
}
