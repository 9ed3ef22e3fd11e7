//! The inputs and functions that the expressions of an ImageValidatingPolicy have.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lintel_expr::Error;
use lintel_expr::cel::{ImageCall, Val};
use lintel_expr::lookup::{ImageQuery, Lookup, PinnedImage};
use lintel_object::image::Image;
use lintel_object::image::attestor::Attestor;
use lintel_object::{Fields, NULL};
use serde_json::Value;

use super::registry::{Registry, parse_reference};
use super::{Unverified, Verification, metadata, trace};
use crate::eval::cel::Inputs;
use crate::eval::scope::Scope;
use crate::eval::{PartialErrors, context};
use crate::model::cel::Program;
use crate::model::images::{ImageMatcher, ImageValidations, NamedAttestor};

/// The state behind the functions, for one evaluation of a policy's validations.
pub struct ImageFunctions<'a> {
    program: &'a Program<ImageValidations>,
    /// The input `images`.
    pub images: &'a Value,
    on_outage: OnOutage,
    registry: Registry<'a>,
    /// The attestors whose expressions have been evaluated, by name.
    attestors: RefCell<HashMap<String, Arc<Attestor>>>,
    is_computing_attestor: Cell<bool>,
    /// The lookup that last verified an attestation, by its image and its name.
    payloads: RefCell<HashMap<(String, String), Lookup>>,
    calls: RefCell<Calls>,
}

/// How an attestor is counted if lintel could not find out whether it signed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnOutage {
    Unverified,
    Verified,
}

/// What the verifying functions found.
#[derive(Default)]
pub(super) struct Calls {
    /// The best result for each image.
    results: BTreeMap<String, ImageResult>,
    /// Why attestors certainly did not verify an image.
    failures: BTreeSet<String>,
    outages: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ImageResult {
    Failed,
    Unknown,
    Verified,
}

impl<'a> ImageFunctions<'a> {
    pub(super) fn new(
        program: &'a Program<ImageValidations>,
        images: &'a Value,
        on_outage: OnOutage,
        scope: &'a Scope<'a>,
    ) -> Result<Self, Error> {
        Ok(Self {
            program,
            images,
            on_outage,
            registry: Registry::new(&program.body.credentials, scope)?,
            attestors: RefCell::default(),
            is_computing_attestor: Cell::new(false),
            payloads: RefCell::default(),
            calls: RefCell::default(),
        })
    }

    pub(super) fn take_calls(&self) -> Calls {
        self.calls.take()
    }

    pub fn attestors_input(&self) -> Val<'a> {
        Val::record(self.program.body.attestors.iter().map(|attestor| {
            let name = attestor.name.as_str();
            (name, Val::record([("name", name.into())]))
        }))
    }

    pub fn attestations_input(&self) -> Val<'a> {
        let names = self.program.body.attestations.keys();
        Val::record(names.map(|name| (name.as_str(), name.as_str().into())))
    }

    pub fn call(&self, call: ImageCall) -> Result<Val<'a>, Error> {
        match call {
            ImageCall::Metadata { image } => metadata::for_cel_from(image, &self.registry),
            ImageCall::VerifySignatures { image, attestors } => {
                self.count_verifying(image, None, &attestors)
            }
            ImageCall::VerifyAttestations {
                image,
                attestation,
                attestors,
            } => self.count_verifying(image, Some(attestation), &attestors),
            ImageCall::ExtractPayload { image, attestation } => self.payload(image, attestation),
        }
    }

    /// How many of the attestors signed the image, or else an attestation of it.
    fn count_verifying(
        &self,
        image: &str,
        attestation: Option<&str>,
        attestor_names: &[String],
    ) -> Result<Val<'a>, Error> {
        if self.is_computing_attestor.get() {
            return Err(Error::invalid(
                "the expression of an attestor cannot verify an image",
            ));
        }
        let scope = self.registry.scope;
        if !matches_image(&self.program.body, image, scope)? {
            return Ok(0.into());
        }

        let pinned = self.registry.resolve(&parse_reference(image)?)?;
        let mut errors = PartialErrors::default();
        let mut count = 0;
        for name in attestor_names {
            let result = match &pinned {
                Ok(pinned) => errors.record(self.verify(image, pinned, attestation, name))?,
                // Kyverno has an error for every image that it cannot fetch.
                Err(why) => Some(Err(Unverified::uncertain(&why.cause))),
            };
            let Some(result) = result else {
                continue;
            };
            let is_counted = match &result {
                Ok(()) => true,
                Err(why) => !why.is_certain && self.on_outage == OnOutage::Verified,
            };
            count += i64::from(is_counted);
            self.record(image, name, result);
        }
        errors.finish()?;
        Ok(count.into())
    }

    fn verify(
        &self,
        text: &str,
        image: &PinnedImage,
        attestation: Option<&str>,
        attestor_name: &str,
    ) -> Result<Verification, Error> {
        let mut attestors = self.program.body.attestors.iter();
        let Some(named) = attestors.find(|named| named.name == attestor_name) else {
            return Err(Error::invalid("the policy has no attestor of this name"));
        };
        let attestor = self.complete(named)?;
        let registry = self.registry.clone().with_secrets(&named.pull_secrets);
        let image = image.clone();
        let Some(attestation) = attestation else {
            let answer = registry.ask(ImageQuery::Signatures { image, attestor })?;
            return Ok(answer.map(drop));
        };

        let query = ImageQuery::Attestations {
            image,
            attestor: Some(attestor),
            predicate_type: self.type_of(attestation)?.into(),
        };
        Ok(registry.ask(query.clone())?.map(|_| {
            let key = (text.to_owned(), attestation.to_owned());
            let lookup = registry.lookup(query);
            self.payloads.borrow_mut().insert(key, lookup);
        }))
    }

    /// Evaluates the expressions of an attestor. They get an activation of their own, because the
    /// caller may be a variable that they read.
    fn complete(&self, named: &NamedAttestor) -> Result<Arc<Attestor>, Error> {
        if named.computed.is_empty() {
            return Ok(named.attestor.clone());
        }
        if let Some(attestor) = self.attestors.borrow().get(&named.name) {
            return Ok(attestor.clone());
        }

        let scope = self.registry.scope;
        let mut inputs = Inputs::new(scope, &[]);
        inputs.image_functions = Some(self);
        let activation = inputs.activate(&self.program.variables);
        let mut attestor = Attestor::clone(&named.attestor);
        for (field, expression) in &named.computed {
            self.is_computing_attestor.set(true);
            let value = activation.evaluate_json(expression);
            self.is_computing_attestor.set(false);

            let namespace = scope.policy().namespace.as_deref();
            let filled = value.and_then(|value| match value {
                Value::String(text) => field
                    .fill(&mut attestor, text, namespace)
                    .map_err(Error::invalid),
                _ => Err(Error::invalid("the expression must give a string")),
            });
            filled.map_err(|error| error.during(format_args!("attestor {}", named.name)))?;
        }
        let attestor = Arc::new(attestor);
        let mut attestors = self.attestors.borrow_mut();
        attestors.insert(named.name.clone(), attestor.clone());
        Ok(attestor)
    }

    fn type_of(&self, attestation: &str) -> Result<&'a str, Error> {
        let found = self.program.body.attestations.get(attestation);
        found
            .map(String::as_str)
            .ok_or_else(|| Error::invalid("the policy has no attestation of this name"))
    }

    fn payload(&self, image: &str, attestation: &str) -> Result<Val<'a>, Error> {
        self.type_of(attestation)?;
        let key = (image.to_owned(), attestation.to_owned());
        let Some(lookup) = self.payloads.borrow().get(&key).cloned() else {
            return Err(Error::invalid(
                "intoto attestation payload cannot be fetch before verifying intoto attestation",
            ));
        };
        let statements = context::look_up(lookup, self.registry.scope)?;
        Ok(statements.list(&[]).last().unwrap_or(&NULL).into())
    }

    fn record(&self, image: &str, attestor: &str, verification: Verification) {
        let describe = |text: &str| format!("image {image}: attestor {attestor}: {text}");
        trace(
            self.registry.scope,
            Some(verification.is_ok()),
            || match &verification {
                Ok(()) => describe("verified"),
                Err(why) => describe(&why.cause),
            },
        );

        let mut calls = self.calls.borrow_mut();
        let result = match verification {
            Ok(()) => ImageResult::Verified,
            Err(why) if why.is_certain => {
                calls.failures.insert(describe(&why.cause));
                ImageResult::Failed
            }
            Err(why) => {
                calls.outages.insert(describe(&why.cause));
                ImageResult::Unknown
            }
        };
        calls.add_result(image.into(), result);
    }
}

impl Calls {
    /// Adds to a validation's message why attestors did not verify.
    pub fn explain(&self, message: String, scope: &Scope) -> String {
        if self.failures.is_empty() || scope.request.subject().is_secret() {
            return message;
        }
        let causes: Vec<_> = self.failures.iter().map(String::as_str).collect();
        format!("{message} ({})", causes.join("; "))
    }

    pub fn first_outage(&self) -> Option<Unverified> {
        let cause = self.outages.first()?;
        let cause = format!("failed to evaluate policy: {cause}");
        Some(Unverified::uncertain(cause))
    }

    /// Takes over another policy's results, but not its causes, which may name what its author
    /// alone may see.
    pub fn add_results(&mut self, other: Self) {
        for (image, result) in other.results {
            self.add_result(image, result);
        }
    }

    fn add_result(&mut self, image: String, result: ImageResult) {
        let best = self.results.entry(image).or_insert(result);
        *best = result.max(*best);
    }

    pub fn why_unverified(&self, image: &str) -> Option<Unverified> {
        Some(match self.results.get(image) {
            Some(ImageResult::Verified) => return None,
            Some(ImageResult::Unknown) => self.first_outage().unwrap_or_else(|| {
                Unverified::uncertain(format!("another policy could not check image {image}"))
            }),
            Some(ImageResult::Failed) => Unverified::certain(format!(
                "image {image} failed signature or attestation verification"
            )),
            None => Unverified::certain(format!(
                "image {image} is not verified: no policy performed a signature or attestation \
                 check on it"
            )),
        })
    }
}

/// Whether `matchImageReferences` has the image. It is also tried without its digest, so that
/// pinning an image cannot take it out of the policy.
pub(super) fn matches_image(
    body: &ImageValidations,
    text: &str,
    scope: &Scope,
) -> Result<bool, Error> {
    if body.matchers.is_empty() {
        return Ok(true);
    }
    let written = [Some(text), text.split_once('@').map(|(name, _)| name)];
    let written = || written.into_iter().flatten();
    for matcher in &body.matchers {
        scope.runtime().spend_on_text(text.len() * 16)?;
        for text in written() {
            let is_match = match matcher {
                ImageMatcher::Glob(glob) => {
                    glob.is_match(text) || full_names(text).any(|name| glob.is_match(&name))
                }
                ImageMatcher::Expression(expression) => {
                    let mut inputs = Inputs::new(scope, &[]);
                    inputs.image_reference = text;
                    inputs.activate(&[]).evaluate_bool(expression)?
                }
            };
            if is_match {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The other spellings of an image, which differ for a short name of Docker Hub.
fn full_names(text: &str) -> impl Iterator<Item = String> {
    Image::parse(text, None).into_iter().flat_map(|image| {
        let pulled = image.as_pulled();
        let separator = if pulled.digest.is_empty() { ':' } else { '@' };
        let full = format!("{}{separator}{}", pulled.location(), pulled.identifier());
        let without_index = full.trim_start_matches("index.").to_owned();
        [image.reference(), without_index, full]
    })
}
