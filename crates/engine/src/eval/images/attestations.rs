//! The `attestations` of an entry of `verifyImages`, and its `validate`.

use std::collections::BTreeMap;
use std::sync::Arc;

use lintel_expr::Error;
use lintel_expr::lookup::{ImageQuery, PinnedImage};
use lintel_object::Fields;
use lintel_object::image::attestor::{Attestor, Cosign, Keyless, Signer};
use serde_json::Value;

use super::attestors::{self, UnmetSet};
use super::registry::Registry;
use super::{Unverified, Verification};
use crate::eval::errors::{ignore_local_error, is_repeatable};
use crate::eval::scope::{Binding, Scope};
use crate::eval::{PartialErrors, conditions};
use crate::model::images::{Attestation, AttestationValidation, Format, ImageVerification};

/// One image, whose attestations are checked against one entry.
pub struct AttestedImage<'a> {
    pub entry: &'a ImageVerification,
    pub registry: &'a Registry<'a>,
    pub pinned: &'a PinnedImage,
    /// The variable `image`.
    pub variable: Value,
}

/// The predicates that `validate` sees under one name.
type Named<'a> = (&'a str, Vec<&'a Value>);

impl<'a> AttestedImage<'a> {
    pub fn verify(&self) -> Result<Verification, Error> {
        let mut errors = PartialErrors::default();
        let mut unverified = Vec::new();
        let mut named = Vec::new();
        for (index, attestation) in self.entry.attestations.iter().enumerate() {
            match errors.record(self.verify_attestation(attestation, index))? {
                Some(Ok(predicates)) if !attestation.name.is_empty() => {
                    named.push((attestation.name.as_str(), predicates));
                }
                Some(Err(why)) => unverified.push(why),
                Some(Ok(_)) | None => {}
            }
        }
        errors.finish()?;

        if let Some(why) = unverified.into_iter().min_by_key(|why| !why.is_certain) {
            return Ok(Err(why));
        }
        let Some(validation) = &self.entry.validation else {
            return Ok(Ok(()));
        };
        let scope = self.registry.scope;
        let scope = scope.child(Binding::Named("image", &self.variable), &[]);
        let denial = fail_on_error(&scope, || find_denial(validation, &named, &scope))?;
        Ok(denial.map_or(Ok(()), |message| {
            let cause = format!("validation in verifyImages failed: {message}");
            Err(Unverified::certain(cause))
        }))
    }

    /// Returns the predicates that the attestors verified.
    fn verify_attestation(
        &self,
        attestation: &Attestation,
        index: usize,
    ) -> Result<Verification<Vec<&'a Value>>, Error> {
        let scope = self.registry.scope;
        let predicate_type = attestation.predicate_type.render(scope)?;
        let mut predicates = Vec::new();
        let mut verify = |attestor: Option<Arc<Attestor>>| -> Result<Verification, Error> {
            let verified = self.verify_with(attestor, attestation, &predicate_type)?;
            Ok(verified.map(|verified| predicates.extend(verified)))
        };

        let unmet = match &attestation.attestors {
            Some(sets) => {
                let path = format!(".attestations[{index}]");
                let mut verify = |attestor: &Arc<Attestor>| verify(Some(attestor.clone()));
                attestors::first_unmet(sets, &path, scope, &mut verify)?
            }
            None => verify(anyone(self.entry.format))?
                .err()
                .map(|why| UnmetSet {
                    verified: 0,
                    required: 1,
                    why,
                }),
        };
        let Some(UnmetSet {
            verified,
            required,
            why,
        }) = unmet
        else {
            return Ok(Ok(predicates));
        };
        if !why.is_certain {
            return Ok(Err(why));
        }
        Ok(Err(why.reworded(|cause| {
            format!(
                "image attestations verification failed, verifiedCount: {verified}, \
                 requiredCount: {required}, error: {cause}"
            )
        })))
    }

    /// Every statement of the type that the attestor signed must meet the conditions.
    fn verify_with(
        &self,
        attestor: Option<Arc<Attestor>>,
        attestation: &Attestation,
        predicate_type: &str,
    ) -> Result<Verification<Vec<&'a Value>>, Error> {
        let answer = self.registry.ask(ImageQuery::Attestations {
            image: self.pinned.clone(),
            attestor,
            predicate_type: predicate_type.into(),
        })?;
        let statements = match answer {
            Ok(statements) => statements.list(&[]),
            Err(why) => return Ok(Err(why)),
        };

        let mut predicates = Vec::new();
        for statement in statements {
            let predicate = match self.entry.format {
                Format::Cosign(_) => statement.at(&["predicate"]),
                Format::Notary => statement,
            };
            if let Some(message) = self.unmet_conditions(attestation, predicate)? {
                let image = self.variable.text(&["reference"]);
                return Ok(Err(Unverified::certain(format!(
                    "attestation checks failed for {image} and predicate {predicate_type}: \
                     {message}"
                ))));
            }
            predicates.push(predicate);
        }
        Ok(Ok(predicates))
    }

    fn unmet_conditions(
        &self,
        attestation: &Attestation,
        predicate: &Value,
    ) -> Result<Option<String>, Error> {
        let scope = self.registry.scope.child(Binding::Fields(predicate), &[]);
        let scope = scope.child(Binding::Named("image", &self.variable), &[]);
        fail_on_error(&scope, || {
            for block in &attestation.conditions {
                if !conditions::evaluate(block, &scope)? {
                    return conditions::describe_unmet(block, &scope).map(Some);
                }
            }
            Ok(None)
        })
    }
}

/// Makes a failure of an error that the predicate causes, such as a missing field. As an error, it
/// would be admitted under `failurePolicy: Ignore`.
fn fail_on_error(
    scope: &Scope,
    find_failure: impl FnOnce() -> Result<Option<String>, Error>,
) -> Result<Option<String>, Error> {
    let runtime = scope.runtime();
    let failed_lookups = runtime.failed_lookups();
    match find_failure() {
        Err(error) if is_repeatable(&error, failed_lookups, runtime) => {
            Ok(Some(runtime.secrets.redact_rule_error(error).to_string()))
        }
        result => result,
    }
}

/// Returns the message of the first choice of one predicate for each name that is denied.
fn find_denial(
    validation: &AttestationValidation,
    named: &[Named],
    scope: &Scope,
) -> Result<Option<String>, Error> {
    if let Some(((name, predicates), rest)) = named.split_first() {
        for predicate in predicates {
            scope.runtime().spend(1)?;
            let scope = scope.child(Binding::Named(name, predicate), &[]);
            if let Some(message) = find_denial(validation, rest, &scope)? {
                return Ok(Some(message));
            }
        }
        return Ok(None);
    }

    if !conditions::evaluate(&validation.deny, scope)? {
        return Ok(None);
    }
    let own_message = ignore_local_error(validation.message.render_message(scope))?;
    let mut messages = Vec::from_iter(own_message.filter(|message| !message.is_empty()));
    messages.extend(conditions::explain(&validation.deny, scope)?.messages);
    Ok(Some(messages.join("; ")))
}

/// The attestor of an attestation that names none.
fn anyone(format: Format) -> Option<Arc<Attestor>> {
    let Format::Cosign(formats) = format else {
        return None;
    };
    Some(Arc::new(Attestor::Cosign(Box::new(Cosign {
        signer: Signer::Keyless(Keyless::default()),
        formats,
        annotations: BTreeMap::new(),
        repository: String::new(),
        tag_prefix: String::new(),
        transparency: Default::default(),
        trust: Default::default(),
    }))))
}
