//! `lintel uninstall`: removes the webhooks and finalizers that would otherwise wait for lintel
//! forever. It deletes no policies and none of the user's objects.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, bail};
use lintel_engine::dialect::ocm::FINALIZER;
use lintel_engine::model::{PolicyKind, Scope};
use lintel_object::{Fields, ObjectId};
use serde_json::json;

use super::release::{ReleaseFlags, pause_config_map};
use crate::config::settings::UNINSTALL_MODE;
use crate::k8s::{Cluster, Error, Pages};
use crate::webhook_config;

/// The wait between passes, which gives running replicas time to notice the pause.
const PASS_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PASSES: usize = 30;

/// The flags of `lintel uninstall`.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    release: ReleaseFlags,

    /// The namespaces whose ConfigurationPolicies lintel ran, or * for all [default: lintel's own]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    configuration_policy_namespaces: Vec<String>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let (installation, cluster) = arguments.release.find().await?;
    let mut namespaces = arguments.configuration_policy_namespaces;
    if namespaces.is_empty() {
        namespaces.push(installation.namespace.clone());
    }

    // With an owner from the chart, the ConfigMap is deleted with the release, and does not pause
    // the next install.
    let owner = installation.owner_reference(&cluster).await?;
    cluster
        .apply(&pause_config_map(
            &installation,
            UNINSTALL_MODE,
            owner.as_ref(),
        ))
        .await
        .context("cannot tell the running replicas to let go")?;

    for pass in 0..MAX_PASSES {
        webhook_config::unregister(&installation, &cluster)
            .await
            .context("cannot remove the webhook configurations")?;
        let mut finalizers_found = 0;
        for namespace in &namespaces {
            // `*` becomes the empty namespace, which lists all namespaces.
            finalizers_found += remove_finalizers(&cluster, namespace.trim_matches('*'))
                .await
                .context("cannot release the finalizers")?;
        }

        // During the first pass, a replica may not have noticed the pause yet.
        if finalizers_found == 0 && pass > 0 {
            writeln!(
                io::stdout(),
                "lintel holds no finalizer and no webhook. Undo this with `{}`.",
                arguments.release.resume_command(&installation)
            )?;
            return Ok(());
        }
        tokio::time::sleep(PASS_INTERVAL).await;
    }
    bail!("something keeps putting {FINALIZER} back; is another controller running these policies?")
}

/// Removes lintel's finalizer from the ConfigurationPolicies in a namespace, and returns how many
/// had it. A policy that changed in the meantime is left for the next pass.
async fn remove_finalizers(cluster: &Cluster, namespace: &str) -> Result<usize, Error> {
    let discovery = cluster.discovery();
    let Some(resource) = discovery.find(PolicyKind::Configuration(Scope::Namespaced).gvk()) else {
        return Ok(0);
    };

    let mut found = 0;
    let mut pages = Pages::new(resource, namespace).metadata_only();
    while let Some(page) = pages.next(cluster).await? {
        for policy in page {
            let finalizers = policy.list(&["metadata", "finalizers"]);
            let remaining: Vec<_> = finalizers
                .iter()
                .filter(|name| *name != FINALIZER)
                .collect();
            if remaining.len() == finalizers.len() {
                continue;
            }
            found += 1;

            let id = ObjectId::from_object(&policy);
            let metadata = json!({
                "resourceVersion": policy.resource_version(),
                "finalizers": remaining,
            });
            if let Err(error) = cluster.patch_bypassing_policies(&id, metadata).await
                && !error.is_conflict()
                && !error.is_not_found()
            {
                return Err(error);
            }
        }
    }
    Ok(found)
}
