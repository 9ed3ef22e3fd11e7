//! Image lookups for the command line, with the user's own Docker logins.

use std::sync::Arc;

use anyhow::Context;
use lintel_expr::lookup::{Answer, ImageLookup};
use lintel_object::image::access::Provider;

use super::{ImageSettings, Images, TufRepository, TufRoot, lookup_error};
use crate::k8s::Cluster;
use crate::telemetry::Metrics;

pub struct Standalone(Images);

impl Standalone {
    /// Without a cluster, the Secrets that hold logins are passed over.
    pub fn new(cluster: Option<Arc<Cluster>>) -> anyhow::Result<Self> {
        let settings = ImageSettings::for_command_line()?;
        Ok(Self(Images::new(cluster, settings, Metrics::new()?.into())))
    }

    /// Gives up after the time limit of one job. The user's logins come last for every policy,
    /// since they stand in for the Secrets that only a cluster has.
    pub async fn fetch(&self, lookup: &ImageLookup) -> Answer {
        let mut lookup = lookup.clone();
        Arc::make_mut(&mut lookup.access).uses_defaults = true;
        let found = self.0.fetch(&lookup, None).await.map_err(lookup_error)?;
        Ok(found.value)
    }
}

impl ImageSettings {
    pub fn for_command_line() -> anyhow::Result<Self> {
        Ok(Self {
            providers: vec![Provider::Default],
            runs_docker_helpers: true,
            may_reach_loopback: true,
            tuf: tuf_from_env()?,
            ..Self::default()
        })
    }
}

/// Reads the two variables with which cosign chooses a TUF repository.
fn tuf_from_env() -> anyhow::Result<TufRepository> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let root = match variable("TUF_ROOT_JSON") {
        Some(path) => TufRoot::Json(
            std::fs::read_to_string(&path)
                .with_context(|| format!("cannot read {path}, which TUF_ROOT_JSON names"))?,
        ),
        None => TufRoot::Sigstore,
    };
    Ok(TufRepository {
        mirror: variable("TUF_MIRROR").unwrap_or_default(),
        root,
    })
}
