//! `lintel uninstall`: leave nothing behind that would wait for lintel. It deletes no policy and no
//! object.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Context;
use lintel_engine::dialect::ocm::{API_VERSION, FINALIZER};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use super::release::Release;
use crate::config::installation::new_managed_object;
use crate::config::settings::UNINSTALL_MODE;
use crate::k8s::{Cluster, Error, Pages};
use crate::webhook_config;

/// How long a running replica may take to see the switch.
const SETTLING: Duration = Duration::from_secs(1);
const MAX_PASSES: usize = 30;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    release: Release,

    /// The namespaces whose ConfigurationPolicies it ran, or * [default: lintel's own]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    configuration_policy_namespaces: Vec<String>,
}

pub async fn run(
    Arguments {
        release,
        configuration_policy_namespaces: mut namespaces,
    }: Arguments,
) -> anyhow::Result<()> {
    let (installation, cluster) = release.find().await?;
    namespaces.extend(
        namespaces
            .is_empty()
            .then(|| installation.namespace.clone()),
    );
    // The chart owns this switch, so it does not pause the next install.
    let mut switch = new_managed_object(
        &installation.pause_config_map(),
        &installation
            .owner_reference(&cluster)
            .await?
            .unwrap_or_default(),
    );
    switch
        .map_mut(&[])
        .insert("data".into(), json!({"mode": UNINSTALL_MODE}));
    cluster
        .apply(&switch)
        .await
        .context("cannot tell the running replicas to let go")?;
    for pass in 0..MAX_PASSES {
        webhook_config::unregister(&installation, &cluster)
            .await
            .context("cannot remove the webhook configurations")?;
        let mut held = 0;
        for namespace in &namespaces {
            held += let_go(&cluster, namespace.trim_matches('*'))
                .await
                .context("cannot release the finalizers")?;
        }
        if held == 0 && pass > 0 {
            return Ok(writeln!(
                io::stdout(),
                "lintel holds no finalizer and no webhook. Undo this with `{}`.",
                release.resume_command(&installation)
            )?);
        }
        tokio::time::sleep(SETTLING).await;
    }
    anyhow::bail!(
        "something keeps putting {FINALIZER} back; is another controller running these policies?"
    )
}

/// Gives how many policies had the finalizer.
async fn let_go(cluster: &Cluster, namespace: &str) -> Result<usize, Error> {
    let discovery = cluster.discovery();
    let Some(resource) = discovery.find(Gvk::new(API_VERSION, "ConfigurationPolicy")) else {
        return Ok(0);
    };
    let mut pages = Pages::new(resource, namespace).metadata_only();
    let mut held = 0;
    while let Some(page) = pages.next(cluster).await? {
        for policy in page {
            let (own, others): (Vec<&Value>, Vec<_>) = policy
                .list(&["metadata", "finalizers"])
                .iter()
                .partition(|it| *it == FINALIZER);
            if own.is_empty() {
                continue;
            }
            held += 1;
            let metadata =
                json!({"resourceVersion": policy.resource_version(), "finalizers": others});
            match cluster
                .patch_bypassing_policies(&ObjectId::from_object(&policy), metadata)
                .await
            {
                Err(error) if !error.is_conflict() && !error.is_not_found() => return Err(error),
                _ => {}
            }
        }
    }
    Ok(held)
}
