//! `lintel recover`: unlock a cluster, whether or not lintel is running in it.

use std::io::{self, Write};

use anyhow::Context;
use lintel_object::Fields;
use serde_json::{Value, json};

use super::release::Release;
use crate::config::installation::new_managed_object;
use crate::config::settings::Pause;
use crate::webhook_config;

#[derive(clap::Args)]
pub struct Arguments {
    /// Have a running lintel go on judging requests, but deny and patch none
    #[arg(long)]
    audit: bool,

    /// Undo a recover
    #[arg(long, conflicts_with = "audit")]
    resume: bool,

    #[command(flatten)]
    release: Release,
}

pub async fn run(
    Arguments {
        audit,
        resume,
        release,
    }: Arguments,
) -> anyhow::Result<()> {
    let (installation, cluster) = release.find().await?;
    if resume {
        cluster
            .delete_without_preconditions(&installation.pause_config_map())
            .await?;
        return Ok(writeln!(
            io::stdout(),
            "lintel is no longer paused. A running replica now registers its webhooks again."
        )?);
    }
    let mode = if audit { Pause::Audit } else { Pause::Off }.name();
    let mut pause = new_managed_object(&installation.pause_config_map(), &Value::Null);
    pause
        .map_mut(&[])
        .insert("data".into(), json!({"mode": mode}));
    // The switch goes first, or a running replica would put the webhooks straight back. They go
    // even if it cannot be set.
    let paused = cluster.apply(&pause).await;
    webhook_config::unregister(&installation, &cluster)
        .await
        .context("cannot remove the webhook configurations")?;
    paused.context("the webhooks are removed, but a running lintel will put them back")?;
    Ok(writeln!(
        io::stdout(),
        "lintel is paused ({mode}) and blocks no request. Undo this with `{}`.",
        release.resume_command(&installation)
    )?)
}
