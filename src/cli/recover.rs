//! `lintel recover`: unlock a cluster, whether or not lintel is running in it.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use serde_json::{Value, json};

use crate::cluster::installation::{Installation, blank};
use crate::cluster::settings::Pause;
use crate::cluster::{Access, Cluster};
use crate::object::Fields;
use crate::telemetry::Metrics;
use crate::webhook::registration;

#[derive(clap::Args)]
pub struct Arguments {
    /// Have a running lintel go on judging requests, but deny and patch none
    #[arg(long)]
    audit: bool,

    /// Undo a recover
    #[arg(long, conflicts_with = "audit")]
    resume: bool,

    /// The namespace that lintel is installed in
    #[arg(short, long, value_name = "NAME", default_value = "lintel")]
    namespace: String,

    /// The name of its Helm release [default: that of the namespace]
    #[arg(long, value_name = "NAME")]
    release: Option<String>,

    /// The kubeconfig to use [default: the one that kubectl would]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

pub async fn run(
    Arguments { audit, resume, namespace, release, kubeconfig, context }: Arguments,
) -> anyhow::Result<()> {
    let installation = Installation { release: release.unwrap_or_else(|| namespace.clone()), namespace };
    let cluster =
        Cluster::join(Access::Kubeconfig { file: kubeconfig.as_deref(), context }, Metrics::new()?.into()).await?;
    let mut traces = 0;
    for id in installation.all_webhooks().chain([installation.pause(), installation.settings()]) {
        traces += usize::from(cluster.get(&id).await?.is_some());
    }
    anyhow::ensure!(
        traces > 0,
        "there is no release {} in namespace {}; name it with --namespace and --release",
        installation.release,
        installation.namespace
    );
    if resume {
        cluster.delete(&installation.pause(), Value::Null).await?;
        return Ok(writeln!(
            io::stdout(),
            "lintel is no longer paused. A running replica now registers its webhooks again."
        )?);
    }
    let (mode, mut pause) =
        (if audit { Pause::Audit } else { Pause::Off }.name(), blank(&installation.pause(), &Value::Null));
    pause.map_mut(&[]).insert("data".into(), json!({"mode": mode}));
    // The switch goes first, or a running replica would put the webhooks straight back. They go even if it cannot be set.
    let paused = cluster.apply(&pause).await;
    registration::unregister(&installation, &cluster).await.context("cannot remove the webhook configurations")?;
    paused.context("the webhooks are removed, but a running lintel will put them back")?;
    Ok(writeln!(
        io::stdout(),
        "lintel is paused ({mode}) and blocks no request. Undo this with `lintel recover --resume`."
    )?)
}
