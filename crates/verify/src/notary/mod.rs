//! Signatures of the Notary Project, and the referrers that they vouch for.
//!
//! ```text
//!             .--jws.rs---.
//! referrer ---+           +--> Envelope --verifier.rs--> a pass, or a Rejection
//!             '--cose.rs--'
//! ```
//!
//! `verifier.rs` checks the signature (`envelope.rs`), its certificates (`chain.rs`), its target
//! and its times. Only then does `revocation/` call the addresses that a certificate names.

mod chain;
mod cose;
mod envelope;
mod jws;
pub mod revocation;
mod verifier;

use std::sync::Arc;

use futures::future;
use lintel_object::image::attestor::Notary;
use lintel_object::image::oci::{Descriptor, Failure, FetchedManifest, Repository};
use serde::de::IgnoredAny;

use self::verifier::Verifier;
use crate::candidates::{self, Attestation};
use crate::referrers::{self, Subject};
use crate::rejection::{Rejection, Rejections};
use crate::{Source, Verified, encoding};

const SIGNATURE_TYPE: &str = "application/vnd.cncf.notary.signature";

pub async fn verify_signatures(
    source: &impl Source,
    image: Subject<'_>,
    attestor: &Notary,
) -> Result<Verified<()>, Failure> {
    let verifier = Verifier::new(source, attestor)?;
    let repository = image.signature_repository(&attestor.repository)?;
    let listing = source.referrers(&repository, image.digest);
    let (target, listed) = future::try_join(image.fetch(source), listing).await?;
    check_signed(&verifier, &repository, &target.descriptor, listed).await
}

pub async fn verify_attestations(
    source: &impl Source,
    image: Subject<'_>,
    attestor: Option<&Notary>,
    artifact_type: &str,
) -> Result<Verified<Vec<Vec<u8>>>, Failure> {
    let verifier = attestor
        .map(|attestor| Verifier::new(source, attestor))
        .transpose()?;
    let repository =
        &image.signature_repository(attestor.map_or("", |attestor| &attestor.repository))?;
    let subject = Subject {
        repository,
        ..image
    };
    let listed = source.referrers(repository, image.digest).await?;
    let mut rejections = Rejections::default();
    let is_wanted = |found: &str| found == artifact_type;
    let found = referrers::read(source, repository, listed, is_wanted, &mut rejections).await;

    let checks = found
        .iter()
        .map(|referrer| check_attestation(source, verifier.as_ref(), subject, referrer));
    let statements = candidates::all_statements(checks.collect(), &mut rejections).await?;
    if !statements.verified.value.is_empty() {
        return Ok(statements.verified);
    }
    if rejections.is_empty() {
        return Err(Failure::Refused(candidates::type_not_found(artifact_type)));
    }
    Err(Failure::Refused(format!(
        "no matching attestations: {}",
        rejections.causes()
    )))
}

/// Passes if one of the `listed` referrers is a good signature of `target`.
async fn check_signed(
    verifier: &Verifier<'_, impl Source>,
    repository: &Repository,
    target: &Descriptor,
    listed: Vec<Descriptor>,
) -> Result<Verified<()>, Failure> {
    let mut rejections = Rejections::default();
    let is_wanted = |found: &str| found == SIGNATURE_TYPE;
    let found = referrers::read(
        verifier.source,
        repository,
        listed,
        is_wanted,
        &mut rejections,
    )
    .await;
    let checks = found
        .iter()
        .map(|signature| check_signature(verifier, repository, target, signature));
    if let Some(verified) = candidates::first_to_pass(checks.collect(), &mut rejections).await {
        return Ok(verified);
    }

    rejections.ensure_definite()?;
    Err(Failure::Refused(if rejections.is_empty() {
        format!(
            "no signature is associated with \"{}\", make sure the artifact was signed successfully",
            target.digest
        )
    } else {
        format!(
            "signature verification failed: {} ({} found)",
            rejections.causes(),
            found.len()
        )
    }))
}

async fn check_signature(
    verifier: &Verifier<'_, impl Source>,
    repository: &Repository,
    target: &Descriptor,
    signature: &FetchedManifest,
) -> Result<Verified<()>, Rejection> {
    let layer = referrers::only_layer(signature)?;
    let blob = referrers::payload(verifier.source, repository, layer).await?;
    let envelope = envelope::Envelope::read(&layer.media_type, &blob)?;
    let valid_until = verifier.verify(&envelope, target).await?;
    Ok(Verified {
        value: (),
        valid_until,
    })
}

async fn check_attestation<S: Source>(
    source: &S,
    verifier: Option<&Verifier<'_, S>>,
    image: Subject<'_>,
    referrer: &FetchedManifest,
) -> Result<Attestation, Rejection> {
    // The list of referrers is not signed, so only this ties the attestation to the image.
    let subject = referrer.manifest.subject.as_ref();
    if subject.is_none_or(|subject| subject.digest != image.digest) {
        return Err("the subject of the attestation is another image".into());
    }
    let layer = referrers::only_layer(referrer)?;
    let valid_until = match verifier {
        Some(verifier) => {
            let target = &referrer.descriptor;
            let listed = source.referrers(image.repository, &target.digest).await?;
            check_signed(verifier, image.repository, target, listed)
                .await?
                .valid_until
        }
        None => None,
    };
    let json = referrers::payload(source, image.repository, layer).await?;
    encoding::large_json::<IgnoredAny>(&json, "attestation")?;
    let value = Arc::unwrap_or_clone(json);
    Ok(Attestation::Wanted(Verified { value, valid_until }))
}
