//! Compiled checks of images.
//!
//! ```text
//! verifyImages, validate.manifests --> this file --> attestor_sets.rs --+--> keys.rs
//! ImageValidatingPolicy -------------> cel.rs --------------------------'
//! ```
//!
//! Both dialects end in the same [`Attestor`](lintel_object::image::attestor::Attestor), which a
//! lookup carries to the verifier. `secrets.rs` lists the Secrets that they name.

mod attestor_sets;
mod cel;
pub mod keys;
mod secrets;

use lintel_expr::variables::Text;
use lintel_object::image::access::Provider;
use serde::Deserialize;

pub use self::attestor_sets::{AttestorEntry, AttestorSet, AttestorSets, Format, SetSettings};
pub use self::cel::{AttestorField, ImageMatcher, ImageValidations, NamedAttestor};
use super::Conditions;

/// An entry of `verifyImages`.
#[derive(Debug)]
pub struct ImageVerification {
    pub references: Vec<String>,
    pub skipped: Vec<String>,
    pub demands: Demands,
    pub uses_cache: bool,
    pub credentials: Credentials,
    pub format: Format,
    /// `None` if the entry checks no signature of the image itself.
    pub attestors: Option<AttestorSets>,
    pub attestations: Vec<Attestation>,
    pub validation: Option<AttestationValidation>,
}

impl ImageVerification {
    /// Whether it checks a signature or an attestation.
    pub fn verifies(&self) -> bool {
        self.attestors.is_some() || !self.attestations.is_empty()
    }

    pub fn needs_registry(&self) -> bool {
        self.verifies() || self.demands.pins_digest
    }
}

/// What both dialects can demand of an image, besides its signatures.
#[derive(Clone, Copy, Debug)]
pub struct Demands {
    /// `mutateDigest`.
    pub pins_digest: bool,
    /// `verifyDigest`.
    pub needs_digest: bool,
    /// `required`.
    pub needs_verification: bool,
}

impl Demands {
    /// Each is on unless the policy turns it off.
    pub fn new(mutate: Option<bool>, verify: Option<bool>, required: Option<bool>) -> Self {
        Self {
            pins_digest: mutate != Some(false),
            needs_digest: verify != Some(false),
            needs_verification: required != Some(false),
        }
    }
}

/// `imageRegistryCredentials`, or an ImageValidatingPolicy's `credentials`.
#[derive(Debug, Default)]
pub struct Credentials {
    /// Each is `NAME` or `NAMESPACE/NAME`.
    pub secrets: Vec<Text>,
    pub providers: Vec<Provider>,
    pub allows_insecure: bool,
}

/// An entry of `attestations`.
#[derive(Debug)]
pub struct Attestation {
    /// The variable under which the entry's `validate` sees the predicate. It may be empty.
    pub name: String,
    pub predicate_type: Text,
    /// `None` accepts any keyless identity, and for Notary an unsigned referrer.
    pub attestors: Option<AttestorSets>,
    pub conditions: Vec<Conditions>,
}

/// The `validate` of an entry of `verifyImages`.
#[derive(Debug)]
pub struct AttestationValidation {
    pub message: Text,
    pub deny: Conditions,
}

/// `validate.manifests`.
#[derive(Debug)]
pub struct ManifestVerification {
    pub attestors: AttestorSets,
    pub ignored_fields: Vec<IgnoredFields>,
    pub annotation_domain: String,
    /// The image that holds the signed YAML, if the annotations do not.
    pub image: Option<Text>,
    /// The namespace of the dry run, if there is one. Empty for the object's own.
    pub dry_run_namespace: Option<String>,
}

/// An entry of `ignoreFields`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IgnoredFields {
    /// If this is empty, the fields are ignored in every object.
    pub objects: Vec<ObjectPattern>,
    pub fields: Vec<String>,
}

/// Wildcard patterns for an object. An empty one matches anything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ObjectPattern {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}
