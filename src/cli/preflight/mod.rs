//! `lintel preflight`: checks whether a cluster that runs Kyverno can switch to lintel. It only
//! reads from the cluster.
//!
//! ```text
//! installation.rs --settings--> policies.rs --policies--> rbac.rs, verdicts.rs
//! ```
//!
//! Each step adds to one list of findings, which `output.rs` prints.

mod installation;
mod output;
mod policies;
mod rbac;
mod verdicts;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use lintel_object::ObjectId;
use lintel_object::kinds::Gvk;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;

use self::output::Report;
use crate::k8s::{Cluster, ClusterAccess, Error};
use crate::lookups::{Outbound, Resolver};
use crate::telemetry::Metrics;

/// The same code as `impact` uses. Errors exit with 1, and usage errors with 2.
const EXIT_NOT_READY: u8 = 3;

/// The Kyverno controller whose ServiceAccount lintel takes over.
const BACKGROUND_CONTROLLER: &str = "background";
/// Kyverno's controllers. Each has its own ServiceAccount.
const CONTROLLERS: [&str; 4] = ["admission", BACKGROUND_CONTROLLER, "reports", "cleanup"];

/// The flags of `lintel preflight`.
#[derive(clap::Args)]
pub struct Arguments {
    /// The namespace that Kyverno is installed in
    #[arg(short, long, value_name = "NAME", default_value = "kyverno")]
    namespace: String,

    /// The name of Kyverno's Helm release
    #[arg(long, value_name = "NAME", default_value = "kyverno")]
    release: String,

    /// The kubeconfig to use [default: the same as kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Read images and their signatures from registries, to compare the results that need them
    #[arg(long)]
    registry: bool,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: PreflightFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PreflightFormat {
    Text,
    Json,
}

/// The sections of the output, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Topic {
    Policy,
    #[serde(rename = "right")]
    Permission,
    Verdict,
    Setting,
    Account,
    NativePolicy,
}

#[derive(Clone, Copy, PartialEq)]
enum Severity {
    /// The cluster cannot switch until this is fixed.
    Blocker,
    /// The operator should deal with this during the switch.
    Note,
}

#[derive(Serialize)]
struct Finding {
    topic: Topic,
    /// Whether the severity is [`Severity::Blocker`].
    blocks: bool,
    subject: String,
    message: String,
}

/// The Kyverno release that is being checked, and the findings so far.
struct Preflight {
    cluster: Arc<Cluster>,
    namespace: String,
    release: String,
    findings: Vec<Finding>,
}

impl Preflight {
    fn add_finding(
        &mut self,
        topic: Topic,
        severity: Severity,
        subject: impl ToString,
        message: impl ToString,
    ) {
        self.findings.push(Finding {
            topic,
            blocks: severity == Severity::Blocker,
            subject: subject.to_string(),
            message: message.to_string(),
        });
    }

    /// Lists the objects of a kind. The list is empty if the cluster does not serve the kind.
    async fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
    ) -> anyhow::Result<Vec<Value>> {
        let discovery = self.cluster.discovery();
        let Some(resource) = discovery.find(Gvk::new(api_version, kind)) else {
            return Ok(Vec::new());
        };
        let mut objects = Vec::new();
        let add_page = |page| {
            objects.extend(page);
            Ok::<_, Error>(())
        };
        self.cluster
            .list(resource, namespace, add_page)
            .await
            .with_context(|| format!("cannot list {}", resource.plural))?;
        Ok(objects)
    }

    /// The name of the ServiceAccount of one of Kyverno's controllers.
    fn service_account(&self, controller: &str) -> String {
        format!("{}-{controller}-controller", self.release)
    }
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let namespace = arguments.namespace;
    let release = arguments.release;
    let metrics = Arc::new(Metrics::new()?);
    let access = ClusterAccess::Kubeconfig {
        file: arguments.kubeconfig.as_deref(),
        context: arguments.context,
    };
    let cluster = Cluster::connect(access, metrics.clone()).await?;
    let config_map_id = ObjectId::new("v1", "ConfigMap", &namespace, &release);
    let config_map = cluster.get(&config_map_id).await?.with_context(|| {
        format!(
            "there is no Kyverno release {release} in namespace {namespace}; \
             name it with --namespace and --release"
        )
    })?;

    let mut preflight = Preflight {
        cluster: cluster.into(),
        namespace,
        release,
        findings: Vec::new(),
    };
    let settings = preflight.check_settings(&config_map).await?;
    let (set, cleanup_policies) = preflight.check_policies(&settings).await?;
    let policies = set.policies().iter().map(AsRef::as_ref);
    preflight
        .check_permissions(policies.chain(&cleanup_policies))
        .await?;
    preflight.check_generated_native_policies().await?;
    let (_, settings) = watch::channel(settings.into());
    let cluster = Some(preflight.cluster.clone());
    let mut resolver = Resolver::new(cluster, Outbound::default(), settings, metrics);
    if arguments.registry {
        resolver = resolver.with_image_settings(preflight.image_settings().await?);
    }
    let compared_results = preflight.compare_reports(&set, &resolver).await?;

    let mut findings = preflight.findings;
    findings.sort_by_key(|finding| (finding.topic, !finding.blocks));
    let report = Report {
        policies: set.policies().len() + cleanup_policies.len(),
        compared_results,
        findings,
    };
    let mut stdout = io::stdout().lock();
    match arguments.output {
        PreflightFormat::Text => report.write_text(&mut stdout)?,
        PreflightFormat::Json => report.write_json(&mut stdout)?,
    }

    if report.blockers() == 0 {
        Ok(ExitCode::SUCCESS)
    } else {
        Ok(EXIT_NOT_READY.into())
    }
}
