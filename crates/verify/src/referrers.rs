//! Finds the artifacts that refer to a manifest, and fetches their layers.

use std::sync::Arc;

use futures::{StreamExt, stream};
use lintel_object::image::Image;
use lintel_object::image::oci::{Descriptor, Failure, FetchedManifest, Manifest, Repository};

use crate::rejection::{Rejection, Rejections};
use crate::{Source, limits};

/// The type that cosign 3 lists for a bundle in the index at the fallback tag.
const EMPTY_TYPE: &str = "application/vnd.oci.empty.v1+json";

/// A manifest that signatures or attestations are about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub repository: &'a Repository,
    pub digest: &'a str,
}

impl Subject<'_> {
    /// Returns the repository that an attestor names, or else the subject's own.
    pub fn signature_repository(&self, named: &str) -> Result<Repository, Failure> {
        if named.is_empty() {
            return Ok(self.repository.clone());
        }
        let parsed = Image::parse(named, None).ok_or_else(|| {
            Failure::Refused(format!(
                "the repository {named:?} is not of the form registry/path"
            ))
        })?;
        Ok(parsed.as_pulled().location())
    }

    pub async fn fetch(&self, source: &impl Source) -> Result<Arc<FetchedManifest>, Failure> {
        let found = source.manifest(self.repository, self.digest).await?;
        found.ok_or_else(|| {
            Failure::Refused(format!("the registry has no manifest {}", self.digest))
        })
    }
}

/// Returns the manifests of those `listed` referrers whose type is wanted. Whatever could not be
/// read goes to `rejections`.
pub async fn read(
    source: &impl Source,
    repository: &Repository,
    listed: Vec<Descriptor>,
    is_wanted: impl Fn(&str) -> bool,
    rejections: &mut Rejections,
) -> Vec<Arc<FetchedManifest>> {
    let mut candidates = listed;
    candidates.retain(|referrer| listed_type(referrer).is_none_or(&is_wanted));
    // Those that are known to be wanted must not lose their place to those that only may be.
    candidates.sort_by_key(|referrer| listed_type(referrer).is_none());
    if candidates.len() > limits::REFERRERS {
        rejections.add(limits::exceeded(limits::REFERRERS, "referrers"));
        candidates.truncate(limits::REFERRERS);
    }

    let fetches: Vec<_> = candidates
        .iter()
        .map(|referrer| fetch(source, repository, &referrer.digest))
        .collect();
    let mut results = stream::iter(fetches).buffered(limits::CONCURRENT_MANIFESTS);
    let mut manifests = Vec::new();
    while let Some(result) = results.next().await {
        match result {
            Ok(found) if is_wanted(artifact_type(&found.manifest)) => manifests.push(found),
            Ok(_) => {}
            Err(rejection) => rejections.add(rejection),
        }
    }
    manifests
}

async fn fetch(
    source: &impl Source,
    repository: &Repository,
    digest: &str,
) -> Result<Arc<FetchedManifest>, Rejection> {
    // A tag in this place would name a manifest that nobody hashes.
    let is_digest = digest.split_once(':').is_some_and(|(algorithm, hash)| {
        matches!(algorithm, "sha256" | "sha512") && hex::decode(hash).is_ok()
    });
    if !is_digest {
        return Err(format!("a referrer has the malformed digest {digest:?}").into());
    }
    let found = Subject { repository, digest }.fetch(source).await?;
    let what = "bytes in a referrer's manifest";
    limits::check(found.bytes.len(), limits::REFERRER_MANIFEST_BYTES, what)?;
    Ok(found)
}

fn listed_type(referrer: &Descriptor) -> Option<&str> {
    meaningful(referrer.artifact_type.as_deref())
}

pub fn artifact_type(manifest: &Manifest) -> &str {
    let of_config = manifest.config.as_ref().map(|config| &*config.media_type);
    meaningful(manifest.artifact_type.as_deref())
        .or(of_config)
        .unwrap_or_default()
}

fn meaningful(artifact_type: Option<&str>) -> Option<&str> {
    artifact_type.filter(|name| !name.is_empty() && *name != EMPTY_TYPE)
}

pub fn layers(found: &FetchedManifest) -> &[Descriptor] {
    found.manifest.layers.as_deref().unwrap_or_default()
}

pub fn only_layer(found: &FetchedManifest) -> Result<&Descriptor, String> {
    match layers(found) {
        [layer] => Ok(layer),
        all => Err(format!(
            "a referrer has {} layers, and must have one",
            all.len()
        )),
    }
}

/// Fetches a layer, unless it says that it is too large.
pub async fn payload(
    source: &impl Source,
    repository: &Repository,
    layer: &Descriptor,
) -> Result<Arc<Vec<u8>>, Rejection> {
    let size = usize::try_from(layer.size).unwrap_or(usize::MAX);
    limits::check(size, limits::PAYLOAD_BYTES, "bytes in a payload")?;
    let blob = source.blob(repository, layer).await?;
    if blob.len() > size {
        return Err("a layer is larger than its manifest says".into());
    }
    Ok(blob)
}
