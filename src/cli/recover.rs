//! `lintel recover`: unblocks a cluster, whether or not lintel is running in it.

use std::io::{self, Write};

use anyhow::Context;

use super::release::{ReleaseFlags, pause_config_map};
use crate::config::settings::Pause;
use crate::webhook_config;

/// The flags of `lintel recover`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Let a running lintel keep evaluating requests, but never deny or mutate them
    #[arg(long)]
    audit: bool,

    /// End the pause
    #[arg(long, conflicts_with = "audit")]
    resume: bool,

    #[command(flatten)]
    release: ReleaseFlags,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let (installation, cluster) = arguments.release.find().await?;
    if arguments.resume {
        cluster
            .delete_without_preconditions(&installation.pause_config_map())
            .await?;
        writeln!(
            io::stdout(),
            "lintel is no longer paused. A running replica now registers its webhooks again."
        )?;
        return Ok(());
    }

    let pause = if arguments.audit {
        Pause::Audit
    } else {
        Pause::Off
    };
    let mode = pause.name();
    // The pause is stored first, or a running replica would register the webhooks again at once.
    // The webhooks are removed even if storing it fails.
    let config_map = pause_config_map(&installation, mode, None);
    let pause_result = cluster.apply(&config_map).await;
    webhook_config::unregister(&installation, &cluster)
        .await
        .context("cannot remove the webhook configurations")?;
    pause_result.context("the webhooks are removed, but a running lintel will put them back")?;

    writeln!(
        io::stdout(),
        "lintel is paused ({mode}) and blocks no request. Undo this with `{}`.",
        arguments.release.resume_command(&installation)
    )?;
    Ok(())
}
