//! cosign's signatures and attestations, in both of its formats.
//!
//! ```text
//!                     .--layer.rs---.
//! image --find.rs--> -+             +--> Signature --verifier.rs--> a pass, or a Rejection
//!                     '--bundle.rs--'
//! ```
//!
//! Both formats become one `Signature`, so that they meet the same checks, in this order:
//!
//! 1. `signer.rs`: the attestor's key made it, or a certificate that `identity.rs` accepts.
//! 2. `claims.rs`: what is signed names this image, and has the wanted annotations.
//! 3. `rekor/`: a transparency log has this very signature.
//! 4. `verifier.rs`: the certificate chains to a root at the time of signing, and `sct.rs` holds.
//!
//! The first two need no trust, so a stranger's signature costs no request. `trust.rs` loads it for
//! the others, if the attestor's own keys and roots leave a gap.
//!
//! `sigstore-verify` is not used. It reads the system's clock, wants a trusted root and a trusted
//! time for every check, and takes neither a policy's hash nor the log entries of older attestations.

mod bundle;
mod claims;
mod find;
mod identity;
pub mod layer;
pub mod rekor;
mod sct;
pub mod signature;
mod signer;
mod trust;
pub mod verifier;

use futures::future;
use lintel_object::image::attestor::{Cosign, Formats};
use lintel_object::image::oci::Failure;

use self::find::{Found, Kind, Stored};
use self::signature::{Content, Signature};
use self::verifier::Verifier;
use crate::candidates::{self, Attestation};
use crate::referrers::{self, Subject};
use crate::rejection::{Rejection, abridge, clip, distinct};
use crate::{Source, Verified};

const NO_MATCHING_BUNDLE: &str =
    "sigstore bundle verification failed: no matching signatures found";

pub async fn verify_signatures(
    source: &impl Source,
    image: Subject<'_>,
    attestor: &Cosign,
) -> Result<Verified<()>, Failure> {
    let (verifier, found) = prepare(source, image, attestor, Kind::Signature).await?;
    let Found {
        stored,
        mut rejections,
    } = found;
    let checks = stored
        .iter()
        .map(|stored| check_signature(&verifier, image, stored));
    if let Some(verified) = candidates::first_to_pass(checks.collect(), &mut rejections).await {
        return Ok(verified);
    }

    rejections.ensure_definite()?;
    let causes = rejections.causes();
    let count = stored.len();
    let message = match attestor.formats {
        _ if count == 0 && !rejections.is_empty() => return Err(Failure::Refused(causes)),
        Formats::Bundles if count == 0 => format!("{NO_MATCHING_BUNDLE}: the image has no bundle"),
        Formats::Bundles => format!("{NO_MATCHING_BUNDLE}: {causes} ({count} found)"),
        _ if count == 0 => "no signatures found".into(),
        _ if rejections.has_mismatch() => {
            format!("{causes} (no matching signatures, {count} found)")
        }
        _ => format!("no matching signatures: {causes} ({count} found)"),
    };
    Err(refuse(source, image, attestor, message).await)
}

pub async fn verify_attestations(
    source: &impl Source,
    image: Subject<'_>,
    attestor: &Cosign,
    predicate_type: &str,
) -> Result<Verified<Vec<Vec<u8>>>, Failure> {
    let (verifier, found) = prepare(source, image, attestor, Kind::Attestation).await?;
    let Found {
        stored,
        mut rejections,
    } = found;
    let checks = stored
        .iter()
        .map(|stored| check_attestation(&verifier, image, stored, predicate_type));
    let statements = candidates::all_statements(checks.collect(), &mut rejections).await?;
    if !statements.verified.value.is_empty() {
        return Ok(statements.verified);
    }

    let causes = rejections.causes();
    let not_found = candidates::type_not_found(predicate_type);
    let message = if stored.is_empty() && rejections.is_empty() {
        format!("no matching attestations: {not_found}")
    } else if rejections.is_empty() {
        let others = abridge(&distinct(&statements.other_types), ", ");
        format!("{not_found} (found {others})")
    } else if attestor.formats == Formats::Bundles {
        format!("no matching attestations: {NO_MATCHING_BUNDLE}: {causes}")
    } else {
        format!("no matching attestations: {causes}")
    };
    Err(refuse(source, image, attestor, message).await)
}

async fn prepare<'a, S: Source>(
    source: &'a S,
    image: Subject<'_>,
    attestor: &'a Cosign,
    kind: Kind,
) -> Result<(Verifier<'a, S>, Found), Failure> {
    let found = find::find(source, image, attestor, kind);
    future::try_join(Verifier::new(source, attestor), found).await
}

/// Points to the way out if the image has a bundle, which is all that cosign 3 writes by default.
async fn refuse(
    source: &impl Source,
    image: Subject<'_>,
    attestor: &Cosign,
    mut message: String,
) -> Failure {
    let seeks_bundles = matches!(attestor.formats, Formats::Bundles | Formats::BundlesAndTags);
    if !seeks_bundles && find::has_bundle(source, image, attestor).await {
        message.push_str("; the image has a Sigstore bundle, which needs `type: SigstoreBundle`");
    }
    Failure::Refused(message)
}

async fn check_signature(
    verifier: &Verifier<'_, impl Source>,
    image: Subject<'_>,
    stored: &Stored,
) -> Result<Verified<()>, Rejection> {
    let signature = read(verifier.source, image, stored).await?;
    let valid_until = verifier.verify(&signature, image.digest).await?;
    Ok(Verified {
        value: (),
        valid_until,
    })
}

async fn check_attestation(
    verifier: &Verifier<'_, impl Source>,
    image: Subject<'_>,
    stored: &Stored,
    predicate_type: &str,
) -> Result<Attestation, Rejection> {
    let signature = read(verifier.source, image, stored).await?;
    let Content::Envelope(envelope) = &signature.content else {
        return Ok(Attestation::OtherType("a plain signature".into()));
    };
    let claimed_type = claims::predicate_type(envelope.statement())?;
    if claimed_type != predicate_type {
        return Ok(Attestation::OtherType(clip(&claimed_type)));
    }
    let valid_until = verifier.verify(&signature, image.digest).await?;
    let value = envelope.statement().to_vec();
    Ok(Attestation::Wanted(Verified { value, valid_until }))
}

async fn read(
    source: &impl Source,
    image: Subject<'_>,
    stored: &Stored,
) -> Result<Signature, Rejection> {
    let blob = referrers::payload(source, &stored.repository, &stored.layer).await?;
    match stored.kind {
        Kind::Signature => layer::signature(&stored.layer, blob),
        Kind::Attestation => layer::attestation(&stored.layer, blob),
        Kind::Bundle => bundle::read(source, image, &blob).await,
    }
}
