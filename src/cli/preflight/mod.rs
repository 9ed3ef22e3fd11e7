//! `lintel preflight`: whether a cluster that runs Kyverno can switch. It writes nothing.

mod installation;
mod policies;
mod rbac;
mod verdicts;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde::Serialize;
use serde_json::{Value, json};

use crate::k8s::{Cluster, ClusterAccess, Error};
use crate::telemetry::Metrics;

/// As for `impact`. Errors exit with 1, and a wrong flag with 2.
const NOT_READY: u8 = 3;
/// Of each topic, as text.
const MAX_SHOWN: usize = 25;
/// The one of Kyverno's accounts that lintel runs as.
const KEPT_ACCOUNT: &str = "background";
const ACCOUNTS: [&str; 4] = ["admission", KEPT_ACCOUNT, "reports", "cleanup"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The namespace that Kyverno is installed in
    #[arg(short, long, value_name = "NAME", default_value = "kyverno")]
    namespace: String,

    /// The name of its Helm release
    #[arg(long, value_name = "NAME", default_value = "kyverno")]
    release: String,

    /// The kubeconfig to use [default: the one that kubectl would]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    output: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Topic {
    Policy,
    Right,
    Verdict,
    Setting,
    Account,
    NativePolicy,
}

#[derive(Serialize)]
struct Finding {
    topic: Topic,
    /// Otherwise it is something to see to on the way.
    blocks: bool,
    subject: String,
    message: String,
}

struct Preflight {
    cluster: Arc<Cluster>,
    namespace: String,
    release: String,
    findings: Vec<Finding>,
}

impl Topic {
    fn heading(self) -> &'static str {
        match self {
            Self::Policy => "Policies that lintel would refuse",
            Self::Right => "Rights that lintel would lack",
            Self::Verdict => "Verdicts that differ from Kyverno's reports",
            Self::Setting => "Settings",
            Self::Account => "What names Kyverno's service accounts",
            Self::NativePolicy => "Native policies that Kyverno generated",
        }
    }
}

impl Preflight {
    fn note(&mut self, topic: Topic, blocks: bool, subject: impl ToString, message: impl ToString) {
        self.findings.push(Finding {
            topic,
            blocks,
            subject: subject.to_string(),
            message: message.to_string(),
        });
    }

    /// None if the kind is not served.
    async fn all(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
    ) -> anyhow::Result<Vec<Value>> {
        let discovery = self.cluster.discovery();
        let mut all = Vec::new();
        if let Some(resource) = discovery.find(Gvk::new(api_version, kind)) {
            let take = |page| {
                all.extend(page);
                Ok::<_, Error>(())
            };
            self.cluster
                .list(resource, namespace, take)
                .await
                .with_context(|| format!("cannot list {}", resource.plural))?;
        }
        Ok(all)
    }

    fn account(&self, controller: &str) -> String {
        format!("{}-{controller}-controller", self.release)
    }

    /// Whether an object goes with Kyverno's chart.
    fn is_of_release(&self, object: &Value) -> bool {
        let owner = |part| {
            object.text(&[
                "metadata",
                "annotations",
                &format!("meta.helm.sh/release-{part}"),
            ])
        };
        [owner("name"), owner("namespace")] == [&self.release, &self.namespace]
    }
}

pub async fn run(
    Arguments {
        namespace,
        release,
        kubeconfig,
        context,
        output,
    }: Arguments,
) -> anyhow::Result<ExitCode> {
    let metrics = Arc::new(Metrics::new()?);
    let cluster = Cluster::connect(
        ClusterAccess::Kubeconfig {
            file: kubeconfig.as_deref(),
            context,
        },
        metrics.clone(),
    )
    .await?;
    let settings = cluster
        .get(&ObjectId::new("v1", "ConfigMap", &namespace, &release))
        .await?;
    let settings = settings.with_context(|| {
        format!(
            "there is no Kyverno release {release} in namespace {namespace}; name it with --namespace and --release"
        )
    })?;
    let mut survey = Preflight {
        cluster: cluster.into(),
        namespace,
        release,
        findings: Vec::new(),
    };
    let settings = survey.settings(&settings).await?;
    let (set, cleanups) = survey.policies(&settings).await?;
    survey
        .rbac(set.policies().iter().map(AsRef::as_ref).chain(&cleanups))
        .await?;
    survey.native_policies().await?;
    let compared = survey.verdicts(&set, settings, metrics).await?;

    let mut findings = survey.findings;
    let policies = set.policies().len() + cleanups.len();
    findings.sort_by_key(|finding| (finding.topic, !finding.blocks));
    let blocking = findings.iter().filter(|finding| finding.blocks).count();
    let mut out = io::stdout().lock();
    if output == "json" {
        let all = json!({"ready": blocking == 0, "policies": policies, "comparedResults": compared, "findings": findings});
        writeln!(out, "{all:#}")?;
    } else {
        findings
            .chunk_by(|left, right| left.topic == right.topic)
            .try_for_each(|findings| print(findings, &mut out))?;
        writeln!(
            out,
            "Policies that lintel can run: {policies}. Results compared with Kyverno's reports: {compared}."
        )?;
        match blocking {
            0 => writeln!(out, "Ready to switch: yes")?,
            _ => writeln!(
                out,
                "Ready to switch: no. Lines marked `blocks`: {blocking}"
            )?,
        }
    }
    Ok(if blocking == 0 {
        ExitCode::SUCCESS
    } else {
        NOT_READY.into()
    })
}

/// The findings of one topic.
fn print(findings: &[Finding], out: &mut impl Write) -> io::Result<()> {
    findings
        .first()
        .map_or(Ok(()), |first| writeln!(out, "{}", first.topic.heading()))?;
    for Finding {
        blocks,
        subject,
        message,
        ..
    } in findings.iter().take(MAX_SHOWN)
    {
        let line = format!("{subject}: {message}").replace(char::is_control, " ");
        writeln!(
            out,
            "  {}  {line}",
            if *blocks { "blocks" } else { "note  " }
        )?;
    }
    if findings.len() > MAX_SHOWN {
        writeln!(
            out,
            "  and {} more, which `-o json` lists",
            findings.len() - MAX_SHOWN
        )?;
    }
    writeln!(out)
}
