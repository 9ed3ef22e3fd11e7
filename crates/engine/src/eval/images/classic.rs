//! A `verifyImages` rule, in the mutating and in the validating webhook. The messages match
//! Kyverno's.

use std::collections::HashSet;

use lintel_expr::Error;
use lintel_expr::secrets::HIDDEN;
use lintel_object::Fields;

use super::changes::ImageStatus;
use super::entry::{self, CheckedImage, Outcome};
use super::extract::{self, FoundImage};
use super::{Unverified, updates, worst_verdict};
use crate::eval::scope::Scope;
use crate::eval::{Effects, PartialErrors, Passed, RuleResult, Skipped, Verdict};
use crate::model::images::ImageVerification;

/// The mutating webhook's step, which is also all that a background scan does.
pub fn verify_and_pin(
    entries: &[ImageVerification],
    scope: &Scope,
    effects: &mut Effects,
) -> RuleResult {
    let found = extract::find(scope.request.object, scope.rule(), scope.runtime())?;
    let (checked_images, mut unverified) = check_all(entries, &found, scope)?;
    let is_secret = scope.request.object.is_secret();
    let mut passes = Vec::new();
    let mut skips = Vec::new();
    for checked in checked_images {
        let name = if is_secret { HIDDEN } else { &checked.name };
        match &checked.outcome {
            Outcome::Verified => passes.push(pass_message(&checked, name, scope)),
            Outcome::Skipped | Outcome::Unchanged(ImageStatus::Skip) => {
                skips.push(skip_message(name, scope))
            }
            Outcome::NotSigned(why) | Outcome::NotAttested(why) if !why.is_certain => {
                unverified.push(could_not_verify(name, why));
            }
            Outcome::NotSigned(why) => {
                let cause = format!("failed to verify image {name}: {}", why.cause);
                unverified.push(Unverified::certain(cause));
            }
            Outcome::NotAttested(why) => unverified.push(why.clone()),
            Outcome::NotChecked if matches!(checked.pin, Some(Ok(_))) => {
                passes.push("mutated image digest".into());
            }
            Outcome::NotChecked | Outcome::Unchanged(_) => {}
        }

        let status = status(&checked);
        let changes = &mut effects.image_changes;
        let mut final_name = checked.name;
        match checked.pin {
            Some(Ok(pin)) => {
                changes.pin(&checked.found.pointer, pin.text);
                final_name = pin.name;
            }
            // A failed verification has already said why the tag could not be resolved.
            Some(Err(why)) if !matches!(checked.outcome, Outcome::NotSigned(_)) => {
                let cause = format!("failed to update digest: {}", why.cause);
                unverified.push(Unverified::uncertain(cause));
            }
            Some(Err(_)) | None => {}
        }
        // The object of a subresource keeps its annotations, and a Secret's must show no value.
        if let Some(status) = status
            && scope.request.subresource.is_empty()
            && !is_secret
        {
            changes.record(final_name, status);
        }
    }

    effects.warnings.clone_from(&skips);
    passes.dedup();
    Ok(worst_verdict(unverified, scope).or_else(|| {
        if !passes.is_empty() {
            Some(Verdict::Pass(Passed::Verified(passes.join("; "))))
        } else if !skips.is_empty() {
            Some(Verdict::Skip(Skipped::Images(skips.join("; "))))
        } else {
            // The annotations are written again, because the next update depends on them.
            (!effects.image_changes.is_empty()).then_some(Verdict::Pass(Passed::Pinned))
        }
    }))
}

/// The validating webhook's step. It has no verdict if the object has no image that the rule names.
pub fn validate(entries: &[ImageVerification], scope: &Scope) -> RuleResult {
    if updates::only_releases_object(scope) {
        return Ok(None);
    }
    let found = extract::find(scope.request.object, scope.rule(), scope.runtime())?;
    let (checked_images, mut unverified) = check_all(entries, &found, scope)?;
    let is_covered: HashSet<_> = checked_images
        .iter()
        .filter(|checked| !matches!(checked.outcome, Outcome::NotChecked))
        .map(|checked| &checked.name)
        .collect();

    let mut skipped = Vec::new();
    for checked in &checked_images {
        let name = &checked.name;
        // If an outage kept the mutating webhook from pinning the image, the user is not at fault.
        match &checked.pin {
            _ if !checked.lacks_digest => {}
            Some(Err(why)) if !why.is_certain => unverified.push(could_not_verify(name, why)),
            _ => unverified.push(Unverified::certain(format!("missing digest for {name}"))),
        }
        match &checked.outcome {
            Outcome::NotSigned(why) | Outcome::NotAttested(why) if !why.is_certain => {
                unverified.push(could_not_verify(name, why));
            }
            Outcome::NotSigned(why) | Outcome::NotAttested(why) => {
                let cause = format!("unverified image {name}: {}", why.cause);
                unverified.push(Unverified::certain(cause));
            }
            Outcome::NotChecked => {
                let is_required = checked.entry.demands.needs_verification;
                if is_required && !is_covered.contains(name) && !checked.lacks_digest {
                    unverified.push(Unverified::certain(format!("unverified image {name}")));
                }
            }
            Outcome::Skipped | Outcome::Unchanged(ImageStatus::Skip) => {
                let is_secret = scope.request.object.is_secret();
                skipped.push(if is_secret { HIDDEN } else { name });
            }
            Outcome::Verified | Outcome::Unchanged(_) => {}
        }
    }

    if !unverified.is_empty() || checked_images.is_empty() {
        return Ok(worst_verdict(unverified, scope));
    }
    let list = skipped.join(" ");
    Ok(Some(if skipped.is_empty() {
        Verdict::Pass(Passed::WithMessage("image verified"))
    } else if skipped.len() == checked_images.len() {
        let message = format!("image skipped, skipped images: {list}");
        Verdict::Skip(Skipped::Images(message))
    } else {
        let message = format!("image verified, skipped images: {list}");
        Verdict::Pass(Passed::Verified(message))
    }))
}

/// Checks each image against each entry that is for it, with all their lookups in one round. Also
/// returns the errors of the images that could not be checked.
fn check_all<'a>(
    entries: &'a [ImageVerification],
    found_images: &'a [FoundImage],
    scope: &Scope,
) -> Result<(Vec<CheckedImage<'a>>, Vec<Unverified>), Error> {
    let mut errors = PartialErrors::default();
    let mut checked_images = Vec::new();
    let mut unverified = Vec::new();
    for found in found_images {
        let image = match found.parse(scope.cx()) {
            Ok(image) => image,
            Err(error) => {
                unverified.push(Unverified::uncertain(error));
                continue;
            }
        };
        for entry in entries {
            match entry::check(entry, found, &image, scope) {
                Err(error) if error.is_local() => unverified.push(Unverified::uncertain(error)),
                result => checked_images.extend(errors.record(result)?.flatten()),
            }
        }
    }
    errors.finish()?;
    Ok((checked_images, unverified))
}

fn status(checked: &CheckedImage) -> Option<ImageStatus> {
    match checked.outcome {
        _ if !checked.entry.verifies() => None,
        Outcome::NotChecked => None,
        Outcome::Unchanged(status) => Some(status),
        Outcome::Skipped => Some(ImageStatus::Skip),
        Outcome::Verified => Some(ImageStatus::Pass),
        Outcome::NotSigned(_) | Outcome::NotAttested(_) => Some(ImageStatus::Fail),
    }
}

fn could_not_verify(name: &str, why: &Unverified) -> Unverified {
    Unverified::uncertain(format!("could not check image {name}: {}", why.cause))
}

fn pass_message(checked: &CheckedImage, name: &str, scope: &Scope) -> String {
    if checked.entry.validation.is_some() {
        let rule = &scope.rule().name;
        format!("verifyImages validation is passed in {rule} rule")
    } else if checked.entry.attestations.is_empty() {
        format!("verified image signatures for {name}")
    } else {
        format!("verified image attestations for {name}")
    }
}

fn skip_message(name: &str, scope: &Scope) -> String {
    let policy = scope.policy().id.name();
    let rule = &scope.rule().name;
    format!("skipping image reference image {name}, policy {policy} ruleName {rule}")
}
