//! Checks one image against one entry of `verifyImages`. Both webhooks do the same here.

use lintel_expr::Error;
use lintel_expr::lookup::{ImageQuery, PinnedImage};
use lintel_object::glob;
use lintel_object::image::Image;

use super::attestations::AttestedImage;
use super::changes::{self, ImageStatus};
use super::extract::FoundImage;
use super::registry::Registry;
use super::{Unverified, Verification, attestors, contain_error, trace, updates};
use crate::eval::PartialErrors;
use crate::eval::scope::Scope;
use crate::model::images::ImageVerification;

/// What one entry says of one image.
pub struct CheckedImage<'a> {
    pub entry: &'a ImageVerification,
    pub found: &'a FoundImage,
    /// The image as patterns and messages have it: with its digest, or else with its tag.
    pub name: String,
    pub outcome: Outcome,
    /// The image as the entry would pin it, if it needs pinning.
    pub pin: Option<Verification<Pin>>,
    pub lacks_digest: bool,
}

pub struct Pin {
    /// The new text of the image's field.
    pub text: String,
    /// The image's name from then on.
    pub name: String,
}

pub enum Outcome {
    /// The entry has no attestors.
    NotChecked,
    /// An UPDATE keeps an image that was admitted with this status.
    Unchanged(ImageStatus),
    Skipped,
    Verified,
    NotSigned(Unverified),
    NotAttested(Unverified),
}

/// Returns `None` if the entry is not for this image.
pub fn check<'a>(
    entry: &'a ImageVerification,
    found: &'a FoundImage,
    image: &Image,
    scope: &Scope,
) -> Result<Option<CheckedImage<'a>>, Error> {
    let name = image.reference();
    if !glob::any_matches(&entry.references, &name) {
        trace(scope, Some(false), || {
            format!("{name} is not among {}", entry.references.join(", "))
        });
        return Ok(None);
    }
    trace(scope, Some(true), || format!("{name} is to be checked"));

    let is_unpinned = image.digest().is_empty();
    let pins = entry.demands.pins_digest && is_unpinned;
    let stays_unpinned = pins && updates::must_stay_unpinned(found, scope);
    let mut checked = CheckedImage {
        entry,
        found,
        name,
        outcome: Outcome::NotChecked,
        pin: None,
        lacks_digest: entry.demands.needs_digest && is_unpinned && !stays_unpinned,
    };
    let pins = pins && !stays_unpinned;

    // A digest that is about to be pinned is new, so it has to be verified.
    if entry.verifies()
        && !pins
        && let Some(status) = changes::status_if_unchanged(found, &checked.name, scope)?
    {
        trace(scope, None, || {
            format!("{} was admitted before", checked.name)
        });
        checked.outcome = Outcome::Unchanged(status);
        return Ok(Some(checked));
    }

    let registry = Registry::new(&entry.credentials, scope)?
        .with_pull_secrets()
        .with_cache(entry.uses_cache);
    let mut errors = PartialErrors::default();
    let outcome = errors.record(verify(&checked, image, &registry))?;
    if pins && let Some(resolved) = errors.record(registry.resolve(image))? {
        checked.pin = Some(resolved.map(|pinned| Pin {
            text: image.pinned_to(&pinned.digest),
            name: format!("{}@{}", image.repository(), pinned.digest),
        }));
    }
    errors.finish()?;
    checked.outcome = outcome.unwrap_or(Outcome::NotChecked);
    Ok(Some(checked))
}

fn verify(checked: &CheckedImage, image: &Image, registry: &Registry) -> Result<Outcome, Error> {
    let entry = checked.entry;
    match is_skipped(checked, image, registry)? {
        Ok(true) => return Ok(Outcome::Skipped),
        Ok(false) if !entry.verifies() => return Ok(Outcome::NotChecked),
        Ok(false) => {}
        Err(why) => return Ok(Outcome::NotSigned(why)),
    }
    let pinned = match registry.resolve(image)? {
        Ok(pinned) => pinned,
        Err(why) => return Ok(Outcome::NotSigned(why)),
    };

    let mut errors = PartialErrors::default();
    let signed = errors.record(contain_error(verify_signatures(entry, &pinned, registry)))?;
    let mut attested = None;
    if !entry.attestations.is_empty() {
        let mut variable = image.to_variable(&checked.found.pointer);
        if let Some(fields) = variable.as_object_mut() {
            fields.insert("digest".into(), pinned.digest.as_str().into());
        }
        let image = AttestedImage {
            entry,
            registry,
            pinned: &pinned,
            variable,
        };
        attested = errors.record(contain_error(image.verify()))?;
    }
    errors.finish()?;

    let failure = |result: Option<Verification>| result.and_then(Result::err);
    Ok(match (failure(signed), failure(attested)) {
        (Some(unsigned), Some(why)) if why.is_certain && !unsigned.is_certain => {
            Outcome::NotAttested(why)
        }
        (Some(why), _) => Outcome::NotSigned(why),
        (None, Some(why)) => Outcome::NotAttested(why),
        (None, None) => Outcome::Verified,
    })
}

/// A pattern with a tag no longer matches an image once it is pinned. The image stays skipped for
/// as long as the tag names its digest, which gives a user nothing that the bare tag would not.
fn is_skipped(
    checked: &CheckedImage,
    image: &Image,
    registry: &Registry,
) -> Result<Verification<bool>, Error> {
    let patterns = &checked.entry.skipped;
    if glob::any_matches(patterns, &checked.name) {
        return Ok(Ok(true));
    }
    let Some(tagged) = image.without_digest() else {
        return Ok(Ok(false));
    };
    if !checked.entry.demands.pins_digest || !glob::any_matches(patterns, &tagged.reference()) {
        return Ok(Ok(false));
    }
    Ok(match registry.resolve(&tagged)? {
        Ok(current) => Ok(current.digest == image.digest()),
        Err(why) if why.is_certain => Ok(false),
        Err(why) => Err(why),
    })
}

fn verify_signatures(
    entry: &ImageVerification,
    image: &PinnedImage,
    registry: &Registry,
) -> Result<Verification, Error> {
    let Some(sets) = &entry.attestors else {
        return Ok(Ok(()));
    };
    let unmet = attestors::first_unmet(sets, "", registry.scope, &mut |attestor| {
        let query = ImageQuery::Signatures {
            image: image.clone(),
            attestor: attestor.clone(),
        };
        Ok(registry.ask(query)?.map(drop))
    })?;
    Ok(unmet.map_or(Ok(()), |set| Err(set.why)))
}
