//! The lookups that a registry answers.

use std::sync::Arc;

use lintel_object::image::ImageReference;
use lintel_object::image::access::RegistryAccess;
use lintel_object::image::attestor::{Attestor, SignedManifest};
use lintel_object::image::oci::Repository;

/// A question for a registry, and the credentials with which to ask it. A definite no is a
/// [`LookupError::Refused`](super::LookupError::Refused).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageLookup {
    pub query: ImageQuery,
    pub access: Arc<RegistryAccess>,
    /// Whether an earlier request's answer will do. False under `useCache: false`.
    pub uses_cache: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ImageQuery {
    /// The digest of an image, as a string. A tag is resolved for each request.
    Digest(ImageReference),
    /// `{digest, index, manifest, config}`. `index` is null for an image of one platform, and the
    /// last two are otherwise those of `linux/amd64` or of the first platform.
    Metadata(ImageReference),
    /// Null, if the attestor has signed the image.
    Signatures {
        image: PinnedImage,
        attestor: Arc<Attestor>,
    },
    /// The list of in-toto statements of this type that the attestor has signed, which is never
    /// empty. For Notary, it holds the JSON of each signed referrer. Without an attestor, no
    /// signature of a referrer is checked.
    Attestations {
        image: PinnedImage,
        attestor: Option<Arc<Attestor>>,
        predicate_type: String,
    },
    /// The list of the YAML files, as strings, that the attestor has signed.
    Manifest {
        signed: SignedManifest,
        attestor: Arc<Attestor>,
    },
}

/// An image by its digest alone, so that what is verified cannot differ from what is pinned.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PinnedImage {
    pub repository: Repository,
    pub digest: String,
}

impl ImageLookup {
    /// A generous size for the names and for an attestor's keys and certificates.
    const USUAL_BYTES: usize = 4 << 10;

    pub(super) fn text_len(&self) -> usize {
        let annotations = match &self.query {
            ImageQuery::Manifest {
                signed: SignedManifest::Annotations(annotations),
                ..
            } => annotations.values().map(String::len).sum(),
            _ => 0,
        };
        Self::USUAL_BYTES + annotations
    }
}
