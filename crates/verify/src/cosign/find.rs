//! Lists the layers in which cosign may have stored something about an image.

use std::sync::Arc;

use futures::future;
use lintel_object::image::attestor::{Cosign, Formats};
use lintel_object::image::oci::{Descriptor, Failure, FetchedManifest, Repository};

use crate::referrers::{self, Subject};
use crate::rejection::Rejections;
use crate::{Source, limits};

const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
const SIGNATURE_TYPE: &str = "application/vnd.dev.cosign.artifact.sig.v1+json";

/// What a layer holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A layer of `.sig`.
    Signature,
    /// A layer of `.att`.
    Attestation,
    /// A Sigstore bundle, which may be either.
    Bundle,
}

pub struct Stored {
    pub repository: Repository,
    pub layer: Descriptor,
    pub kind: Kind,
}

pub struct Found {
    pub stored: Vec<Stored>,
    /// For the places that could not be read.
    pub rejections: Rejections,
}

/// Looks in all the places that the attestor allows at once, so that none hides another.
pub async fn find(
    source: &impl Source,
    image: Subject<'_>,
    attestor: &Cosign,
    kind: Kind,
) -> Result<Found, Failure> {
    let repository = &image.signature_repository(&attestor.repository)?;
    let subject = Subject {
        repository,
        ..image
    };
    let referrer_kind = match attestor.formats {
        Formats::Bundles | Formats::BundlesAndTags => Some(Kind::Bundle),
        Formats::ReferrersThenTags if kind == Kind::Signature => Some(kind),
        Formats::ReferrersThenTags | Formats::Tags => None,
    };
    let mut rejections = Rejections::default();
    let referred = async {
        let Some(kind) = referrer_kind else {
            return Vec::new();
        };
        let manifests = referrers_of(source, subject, kind, &mut rejections).await;
        manifests
            .into_iter()
            .map(|manifest| (manifest, kind))
            .collect()
    };
    let (mut manifests, tagged) =
        future::join(referred, at_tag(source, subject, attestor, kind)).await;
    match tagged {
        Ok(manifest) => manifests.extend(manifest.map(|manifest| (manifest, kind))),
        Err(failure) => rejections.add(failure),
    }

    let mut found = Found {
        stored: Vec::new(),
        rejections,
    };
    for (manifest, kind) in &manifests {
        found.add(repository, referrers::layers(manifest), *kind);
    }
    Ok(found)
}

impl Found {
    /// Adds the layers that fit the limits. cosign appends, so the last ones are the newest, and win.
    fn add(&mut self, repository: &Repository, layers: &[Descriptor], kind: Kind) {
        // A layer that is too large on its own is never fetched.
        let cost = |layer: &Descriptor| match usize::try_from(layer.size) {
            Ok(size) if size <= limits::PAYLOAD_BYTES => size,
            _ => 0,
        };
        let start = self.stored.len();
        let mut bytes: usize = self.stored.iter().map(|stored| cost(&stored.layer)).sum();
        for layer in layers.iter().rev() {
            bytes += cost(layer);
            let fits = limits::check(
                self.stored.len() + 1,
                limits::LAYERS,
                "signatures or attestations",
            )
            .and_then(|()| {
                limits::check(
                    bytes,
                    limits::LAYERS_BYTES,
                    "bytes of signatures or attestations",
                )
            });
            if let Err(rejection) = fits {
                self.rejections.add(rejection);
                return;
            }
            let stored = Stored {
                repository: repository.clone(),
                layer: layer.clone(),
                kind,
            };
            self.stored.insert(start, stored);
        }
    }
}

/// This only improves a message, so a failure counts as no.
pub async fn has_bundle(source: &impl Source, image: Subject<'_>, attestor: &Cosign) -> bool {
    let Ok(repository) = &image.signature_repository(&attestor.repository) else {
        return false;
    };
    let subject = Subject {
        repository,
        ..image
    };
    let bundles = referrers_of(source, subject, Kind::Bundle, &mut Rejections::default()).await;
    !bundles.is_empty()
}

async fn at_tag(
    source: &impl Source,
    subject: Subject<'_>,
    attestor: &Cosign,
    kind: Kind,
) -> Result<Option<Arc<FetchedManifest>>, Failure> {
    if attestor.formats == Formats::Bundles {
        return Ok(None);
    }
    let suffix = if kind == Kind::Attestation {
        "att"
    } else {
        "sig"
    };
    let tag = format!(
        "{}{}.{suffix}",
        attestor.tag_prefix,
        subject.digest.replace(':', "-")
    );
    source.manifest(subject.repository, &tag).await
}

async fn referrers_of(
    source: &impl Source,
    subject: Subject<'_>,
    kind: Kind,
    rejections: &mut Rejections,
) -> Vec<Arc<FetchedManifest>> {
    let is_wanted = |artifact_type: &str| match kind {
        Kind::Bundle => artifact_type.starts_with(BUNDLE_TYPE),
        Kind::Signature | Kind::Attestation => artifact_type == SIGNATURE_TYPE,
    };
    match source.referrers(subject.repository, subject.digest).await {
        Ok(listed) => {
            referrers::read(source, subject.repository, listed, is_wanted, rejections).await
        }
        Err(failure) => {
            rejections.add(failure);
            Vec::new()
        }
    }
}
