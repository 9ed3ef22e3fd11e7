//! Asks a registry with the credentials that a policy may use.

use std::sync::Arc;

use lintel_expr::Error;
use lintel_expr::lookup::{ImageLookup, ImageQuery, Lookup, LookupError, PinnedImage};
use lintel_object::Fields;
use lintel_object::image::access::{RegistryAccess, SecretName};
use lintel_object::image::{Image, ImageReference};
use lintel_object::kinds::pod_template_path;
use serde_json::Value;

use super::{Unverified, Verification, trace};
use crate::eval::scope::Scope;
use crate::model::images::{Credentials, keys};

/// Each may cost a request to the API server, and whoever writes the object chooses how many there
/// are.
const MAX_PULL_SECRETS: usize = 32;
/// The cost of building and hashing a lookup.
const STEPS_PER_LOOKUP: usize = 50;

/// The registries, as one part of a rule sees them.
#[derive(Clone)]
pub struct Registry<'a> {
    pub scope: &'a Scope<'a>,
    access: Arc<RegistryAccess>,
    uses_cache: bool,
}

impl<'a> Registry<'a> {
    pub fn new(credentials: &Credentials, scope: &'a Scope<'a>) -> Result<Self, Error> {
        let namespace = scope.policy().namespace.as_deref();
        if namespace.is_some() && !credentials.providers.is_empty() {
            return Err(Error::invalid(keys::NO_PROVIDERS));
        }
        let mut secrets = Vec::new();
        for name in &credentials.secrets {
            let secret = keys::secret_name(&name.render(scope)?, namespace);
            secrets.push(secret.map_err(Error::invalid)?);
        }

        let names_none = secrets.is_empty() && credentials.providers.is_empty();
        let access = RegistryAccess {
            secrets,
            pull_secrets: Vec::new(),
            providers: credentials.providers.clone(),
            uses_defaults: names_none && namespace.is_none(),
            allows_insecure: credentials.allows_insecure,
        };
        Ok(Self {
            scope,
            access: access.into(),
            uses_cache: true,
        })
    }

    /// Adds the `imagePullSecrets` of the request's Pod or Pod template.
    pub fn with_pull_secrets(mut self) -> Self {
        let request = &self.scope.request;
        let Some(template_path) = pod_template_path(request.object.kind()) else {
            return self;
        };
        let template = request.object.at(template_path);
        let entries = template.list(&["spec", "imagePullSecrets"]).iter();
        let secrets = entries.take(MAX_PULL_SECRETS).map(|entry| SecretName {
            namespace: request.namespace().into(),
            name: entry.text(&["name"]).into(),
        });
        // An empty namespace would mean lintel's own.
        let secrets = secrets.filter(|secret| !secret.namespace.is_empty());
        Arc::make_mut(&mut self.access).pull_secrets = secrets.collect();
        self
    }

    /// Tries these Secrets before the others.
    pub fn with_secrets(mut self, secrets: &[SecretName]) -> Self {
        if !secrets.is_empty() {
            let access = Arc::make_mut(&mut self.access);
            access.secrets.splice(..0, secrets.iter().cloned());
        }
        self
    }

    pub fn with_cache(self, uses_cache: bool) -> Self {
        Self { uses_cache, ..self }
    }

    pub fn lookup(&self, query: ImageQuery) -> Lookup {
        Lookup::Image(Box::new(ImageLookup {
            query,
            access: self.access.clone(),
            uses_cache: self.uses_cache,
        }))
    }

    pub(super) fn ask(&self, query: ImageQuery) -> Result<Verification<&'a Value>, Error> {
        let runtime = self.scope.runtime();
        runtime.spend(STEPS_PER_LOOKUP)?;
        Ok(match runtime.answer(self.lookup(query))? {
            Ok(value) => Ok(value),
            Err(LookupError::Refused(cause)) => Err(Unverified::certain(cause)),
            Err(error) => Err(Unverified::uncertain(error)),
        })
    }

    /// Asks which digest a tag names, or whether a digest exists.
    pub(super) fn fetch_digest(
        &self,
        reference: ImageReference,
    ) -> Result<Verification<PinnedImage>, Error> {
        let repository = reference.location();
        let tag = reference.tag.clone();
        let answer = self.ask(ImageQuery::Digest(reference))?;
        Ok(answer.map(|digest| {
            let digest = digest.text(&[]).to_owned();
            if !tag.is_empty() {
                trace(self.scope, None, || {
                    format!("{repository}:{tag} is {digest}")
                });
            }
            PinnedImage { repository, digest }
        }))
    }

    /// Like [`Self::fetch_digest`], but asks nothing about an image that has a digest.
    pub(super) fn resolve(&self, image: &Image) -> Result<Verification<PinnedImage>, Error> {
        let reference = image.as_pulled();
        if reference.digest.is_empty() {
            return self.fetch_digest(reference);
        }
        Ok(Ok(PinnedImage {
            repository: reference.location(),
            digest: reference.digest,
        }))
    }
}

/// Parses an image that an expression names, as a container runtime would.
pub fn parse_reference(text: &str) -> Result<Image<'_>, Error> {
    Image::parse(text, None).ok_or_else(|| Error::invalid("this is not a valid image reference"))
}
