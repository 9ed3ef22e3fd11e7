//! `--registry`: answers the lookups about images from real registries.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use lintel_expr::lookup::{Answer, ImageQuery, Lookup, Need};
use tokio::runtime::Runtime;

use crate::images::Standalone;
use crate::k8s::{Cluster, Locked};

const MAX_CONCURRENT_LOOKUPS: usize = 32;

/// A blocking client for registries.
pub struct Registries {
    images: Standalone,
    /// The digests of tags. Each is resolved once for the whole run, so that all objects are pinned
    /// alike.
    digests: Locked<HashMap<Lookup, Answer>>,
    runtime: Runtime,
}

impl Registries {
    /// With a cluster, the Secrets that policies and Pods name are read from it.
    pub fn new(cluster: Option<Arc<Cluster>>) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            images: Standalone::new(cluster)?,
            digests: Locked::default(),
            runtime: crate::cli::new_runtime()?,
        }))
    }

    /// Answers all of the image lookups of one round at the same time.
    pub fn fetch_all(&self, need: &Need) -> Vec<(Lookup, Answer)> {
        let answers = stream::iter(&need.lookups)
            .map(|lookup| async move { Some((lookup.clone(), self.fetch(lookup).await?)) })
            .buffer_unordered(MAX_CONCURRENT_LOOKUPS)
            .filter_map(std::future::ready);
        self.runtime.block_on(answers.collect())
    }

    async fn fetch(&self, lookup: &Lookup) -> Option<Answer> {
        let Lookup::Image(image) = lookup else {
            return None;
        };
        if let Some(answer) = self.digests.lock().get(lookup) {
            return Some(answer.clone());
        }
        let answer = self.images.fetch(image).await;
        if !matches!(image.query, ImageQuery::Digest(_)) {
            return Some(answer);
        }
        let mut digests = self.digests.lock();
        Some(digests.entry(lookup.clone()).or_insert(answer).clone())
    }
}
