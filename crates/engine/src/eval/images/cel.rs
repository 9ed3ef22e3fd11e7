//! An ImageValidatingPolicy, in the mutating and in the validating webhook.

use std::collections::BTreeSet;

use lintel_expr::Error;
use lintel_object::Fields;
use serde_json::Value;

use super::cel_functions::{Calls, ImageFunctions, OnOutage, matches_image};
use super::registry::{Registry, parse_reference};
use super::{Unverified, extract, updates, worst_verdict};
use crate::eval::cel::{self, Inputs};
use crate::eval::errors::ignore_local_error;
use crate::eval::scope::{RuleRun, Scope};
use crate::eval::validate::cel::{Outcome, check_validations};
use crate::eval::validate::fail;
use crate::eval::{Effects, PartialErrors, Passed, RuleResult, Verdict, exceptions, matching};
use crate::model::cel::Program;
use crate::model::images::ImageValidations;
use crate::model::{Check, Phase, PolicySet};

/// What it costs a rule to evaluate another policy, which has a budget of its own.
const STEPS_PER_OTHER_POLICY: usize = 10_000;

type ImageProgram = Program<ImageValidations>;

/// The mutating webhook only pins, and only the images of the container lists.
pub fn pin(program: &ImageProgram, scope: &Scope, effects: &mut Effects) -> RuleResult {
    if !match_conditions_hold(program, scope)? {
        return Ok(None);
    }
    let registry = Registry::new(&program.body.credentials, scope)?;
    let mut errors = PartialErrors::default();
    let mut unresolved = Vec::new();
    for found in extract::find(scope.request.object, scope.rule(), scope.runtime())? {
        // The validating webhook reports an invalid image.
        let Ok(image) = parse_reference(&found.text) else {
            continue;
        };
        if !image.digest().is_empty()
            || updates::must_stay_unpinned(&found, scope)
            || !matches_image(&program.body, &found.text, scope)?
        {
            continue;
        }
        match errors.record(registry.resolve(&image))? {
            Some(Ok(pinned)) => {
                let text = format!("{}@{}", found.text, pinned.digest);
                effects.image_changes.pin(&found.pointer, text);
            }
            Some(Err(why)) => {
                let cause = format!("failed to update digest: {}", why.cause);
                unresolved.push(Unverified::uncertain(cause));
            }
            None => {}
        }
    }
    errors.finish()?;
    Ok(worst_verdict(unresolved, scope).or(Some(Verdict::Pass(Passed::Pinned))))
}

pub fn validate(program: &ImageProgram, set: &PolicySet, scope: &Scope) -> RuleResult {
    if updates::only_releases_object(scope) {
        return Ok(None);
    }
    if !match_conditions_hold(program, scope)? {
        return Ok(Some(cel::unmatched_verdict(scope)));
    }
    let images = matching_images(program, scope)?;
    let references: BTreeSet<_> = images
        .entries(&[])
        .flat_map(|(_, list)| list.list(&[]))
        .filter_map(Value::as_str)
        .collect();
    let mut unverified = check_digests(&program.body, &references, scope)?;
    if unverified.iter().any(|why| why.is_certain) {
        return Ok(worst_verdict(unverified, scope));
    }

    let (outcome, calls) = evaluate_validations(program, &images, scope)?;
    match outcome {
        Ok(Outcome::Failed(message, differences)) => {
            let message = calls.explain(message, scope);
            return Ok(Some(fail(message, differences, scope)));
        }
        Ok(_) if program.body.demands.needs_verification => {
            unverified.extend(check_required(&references, calls, set, scope)?);
        }
        Ok(_) => {}
        Err(why) => unverified.push(why),
    }
    let passed = Verdict::Pass(Passed::WithMessage("success"));
    Ok(worst_verdict(unverified, scope).or(Some(passed)))
}

fn match_conditions_hold(program: &ImageProgram, scope: &Scope) -> Result<bool, Error> {
    let inputs = Inputs::new(scope, &[]);
    cel::match_conditions_hold(&program.conditions, &inputs.activate(&[]), scope)
}

/// The input `images`: lists of the images that the policy is for, as they are written.
fn matching_images(program: &ImageProgram, scope: &Scope) -> Result<Value, Error> {
    let request = &scope.request;
    let mut images = extract::by_container_list(request.object, request.subject().kind());
    let inputs = Inputs::new(scope, &[]);
    for (name, expression) in &program.body.extractors {
        let extracted = inputs.activate(&[]).evaluate_json(expression)?;
        let texts = extracted.as_array().and_then(|items| {
            let texts = items.iter().map(|item| item.as_str().map(str::to_owned));
            texts.collect::<Option<Vec<_>>>()
        });
        let Some(texts) = texts else {
            return Err(Error::invalid(format!(
                "the expression for images.{name} must give a list of strings"
            )));
        };
        images.entry(name).or_default().extend(texts);
    }

    let mut matching = Value::Object(Default::default());
    for (name, texts) in images {
        let mut list = Vec::new();
        for text in texts {
            if matches_image(&program.body, &text, scope)? {
                list.push(Value::from(text));
            }
        }
        matching.map_mut(&[]).insert(name.into(), list.into());
    }
    Ok(matching)
}

/// Fetches each image, and checks that it has a digest if it must.
fn check_digests(
    body: &ImageValidations,
    references: &BTreeSet<&str>,
    scope: &Scope,
) -> Result<Vec<Unverified>, Error> {
    let registry = Registry::new(&body.credentials, scope)?;
    let demands = body.demands;
    let left_unpinned = if demands.pins_digest {
        images_left_unpinned(scope)?
    } else {
        BTreeSet::new()
    };
    let mut errors = PartialErrors::default();
    let mut unverified = Vec::new();
    for text in references {
        let Ok(image) = parse_reference(text) else {
            let cause = format!("failed to evaluate policy: {text:.200} is not a valid image");
            unverified.push(Unverified::uncertain(cause));
            continue;
        };
        let lacks_digest =
            demands.needs_digest && image.digest().is_empty() && !left_unpinned.contains(*text);
        let no_digest = || Unverified::certain(format!("image {text} does not have a digest"));
        if lacks_digest && !demands.pins_digest {
            unverified.push(no_digest());
            continue;
        }
        match errors.record(registry.fetch_digest(image.as_pulled()))? {
            // If the mutating webhook could not pin the image, that is the cause to report.
            Some(Err(why)) => {
                let cause = format!("failed to evaluate policy: image {text}: {}", why.cause);
                unverified.push(Unverified::uncertain(cause));
            }
            Some(Ok(_)) if lacks_digest => unverified.push(no_digest()),
            Some(Ok(_)) | None => {}
        }
    }
    errors.finish()?;
    Ok(unverified)
}

/// The images that the mutating webhook had to leave unpinned in every container that has them.
fn images_left_unpinned(scope: &Scope) -> Result<BTreeSet<String>, Error> {
    let found = extract::find(scope.request.object, scope.rule(), scope.runtime())?;
    let (left, pinnable): (Vec<_>, Vec<_>) = found
        .into_iter()
        .partition(|found| updates::must_stay_unpinned(found, scope));
    let mut images: BTreeSet<_> = left.into_iter().map(|found| found.text).collect();
    for found in pinnable {
        images.remove(&found.text);
    }
    Ok(images)
}

/// If an attestor could not be checked, the validations are evaluated with it as unverified and
/// then as verified. A result on which both agree holds whatever the registry would have said.
fn evaluate_validations(
    program: &ImageProgram,
    images: &Value,
    scope: &Scope,
) -> Result<(Result<Outcome, Unverified>, Calls), Error> {
    let evaluate = |on_outage| {
        let functions = ImageFunctions::new(program, images, on_outage, scope)?;
        let mut inputs = Inputs::new(scope, &[]);
        inputs.image_functions = Some(&functions);
        let activation = inputs.activate(&program.variables);
        let outcome = match check_validations(&program.body.validations, &activation, scope) {
            Err(error) if !error.is_local() => return Err(error),
            outcome => outcome.map_err(Unverified::uncertain),
        };
        Ok((outcome, functions.take_calls()))
    };

    let (outcome, calls) = evaluate(OnOutage::Unverified)?;
    let Some(outage) = calls.first_outage() else {
        return Ok((outcome, calls));
    };
    let annotations = scope.run.audit_annotations.take();
    let (other_outcome, _) = evaluate(OnOutage::Verified)?;
    scope.run.audit_annotations.replace(annotations);
    let outcome = match (outcome, other_outcome) {
        (Ok(passed @ Outcome::Passed), Ok(Outcome::Passed)) => Ok(passed),
        (Ok(failed @ Outcome::Failed(..)), Ok(Outcome::Failed(..))) => Ok(failed),
        _ => Err(outage),
    };
    Ok((outcome, calls))
}

/// `required`: each image must have been verified by this policy or by another.
fn check_required(
    references: &BTreeSet<&str>,
    mut calls: Calls,
    set: &PolicySet,
    scope: &Scope,
) -> Result<Vec<Unverified>, Error> {
    let unverified = |calls: &Calls| -> Vec<_> {
        let causes = references.iter().map(|image| calls.why_unverified(image));
        causes.flatten().collect()
    };
    if unverified(&calls).is_empty() {
        return Ok(Vec::new());
    }

    let own = scope.policy();
    let mut request = scope.request;
    request.tracer = None;
    let mut errors = PartialErrors::default();
    for (policy, rules) in set.candidates(Phase::Validate, request.kind.kind) {
        // A tenant must not be able to vouch for an image to the cluster's policies.
        if policy.id == own.id || (policy.namespace.is_some() && own.namespace.is_none()) {
            continue;
        }
        for rule in rules {
            if let Some(Check::ImagesInCel(program)) = rule.check()
                && matching::rule_selects(policy, rule, &request, scope.cx())?
            {
                scope.runtime().work(STEPS_PER_OTHER_POLICY)?;
                let run = RuleRun::new(policy, rule, scope.cx());
                let other = calls_of(program, set, &Scope::root(&run, request, &[]));
                if let Some(other) = errors.record(ignore_local_error(other))?.flatten() {
                    calls.add_results(other);
                }
            }
        }
    }
    errors.finish()?;
    Ok(unverified(&calls))
}

/// What another policy verifies for this request.
fn calls_of(program: &ImageProgram, set: &PolicySet, scope: &Scope) -> Result<Calls, Error> {
    if !exceptions::find_applicable(&set.exceptions, scope)?.is_empty()
        || !match_conditions_hold(program, scope)?
    {
        return Ok(Calls::default());
    }
    let images = matching_images(program, scope)?;
    let (_, calls) = evaluate_validations(program, &images, scope)?;
    Ok(calls)
}
