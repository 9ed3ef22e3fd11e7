//! `verifyImages`, and the registry credentials that `imageRegistry` has too.

use std::collections::BTreeMap;

use lintel_expr::variables::Text;
use lintel_object::image::attestor::Formats;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::{Value, json};

use super::compiler::Compiler;
use super::spec::{
    AttestationSpec, CredentialsSpec, PolicySpec, RuleSpec, SignatureType, VerifyImagesSpec,
};
use crate::dialect::{each, refuse_if};
use crate::model::images::{
    Attestation, AttestationValidation, AttestorSet, AttestorSets, Credentials, Demands, Format,
    ImageVerification, SetSettings, keys,
};
use crate::model::{Check, FailureAction, Validation};

/// The log that the deprecated `issuer` implies, which has no field for one.
const PUBLIC_REKOR: &str = "https://rekor.sigstore.dev";

/// What an entry of `verifyImages` gives all of its attestors.
pub struct Shared<'a> {
    pub format: Format,
    pub repository: &'a str,
    pub annotations: &'a BTreeMap<String, String>,
}

impl Compiler<'_> {
    pub fn verify_images(
        &self,
        rule: &RuleSpec,
        policy: &PolicySpec,
        at: &FieldPath,
    ) -> Result<Validation, FieldError> {
        let specs = &rule.verify_images;
        let mut actions = specs.iter().filter_map(|spec| spec.failure_action);
        let (action, overrides) = match actions.clone().next() {
            Some(_) if actions.any(|action| action == FailureAction::Enforce) => {
                (FailureAction::Enforce, Vec::new())
            }
            Some(action) => (action, Vec::new()),
            None => (
                policy.validation_failure_action,
                policy.validation_failure_action_overrides.clone(),
            ),
        };

        let mut extractors = rule.image_extractors.values().flatten();
        let transforms_images = extractors.any(|extractor| !extractor.jmes_path.is_empty());
        let verifications = each(specs, at, |spec, at| {
            let verification = self.image_verification(spec, at)?;
            let pins = verification.demands.pins_digest;
            refuse_if(
                pins && spec.failure_action.unwrap_or(action) == FailureAction::Audit,
                at,
                "mutateDigest must be set to false for ‘Audit’ failure action",
            )?;
            refuse_if(
                pins && transforms_images,
                at,
                "set `mutateDigest: false`, because an extractor's `jmesPath` leaves no field to pin",
            )?;
            Ok(verification)
        })?;
        Ok(Validation {
            check: Check::Images(verifications),
            message: Text::default(),
            action,
            overrides,
            allows_existing_violations: false,
        })
    }

    fn image_verification(
        &self,
        spec: &VerifyImagesSpec,
        at: &FieldPath,
    ) -> Result<ImageVerification, FieldError> {
        let shared = Shared {
            format: format(spec, at)?,
            repository: &spec.repository,
            annotations: &spec.annotations,
        };
        // The deprecated fields are one more set, for each attestation if there are any.
        let deprecated = deprecated_set(spec, at)?;
        let mut own_sets = spec.attestors.clone();
        if spec.attestations.is_empty() {
            own_sets.extend(deprecated.clone());
        }
        let attestations = each(
            &spec.attestations,
            &at.key("attestations"),
            |attestation, at| self.attestation(attestation, deprecated.as_ref(), &shared, at),
        )?;

        let credentials_at = at.key("imageRegistryCredentials");
        self.check_credentials(&spec.image_registry_credentials, &credentials_at)?;
        let verification = ImageVerification {
            references: references(spec, at)?,
            skipped: spec.skip_image_references.clone(),
            demands: Demands::new(spec.mutate_digest, spec.verify_digest, spec.required),
            uses_cache: spec.use_cache != Some(false),
            credentials: self.credentials(&spec.image_registry_credentials, &credentials_at)?,
            format: shared.format,
            attestors: self.attestor_sets(&own_sets, &shared, at)?,
            validation: self.attestation_validation(spec, at)?,
            attestations,
        };
        refuse_if(
            !spec.annotations.is_empty() && !verification.verifies(),
            &at.key("annotations"),
            "annotations are part of a signature, so they need an attestor",
        )?;
        Ok(verification)
    }

    /// Returns `None` for an empty list. `at` is the map that has the list.
    pub fn attestor_sets(
        &self,
        raw_sets: &[Value],
        shared: &Shared,
        at: &FieldPath,
    ) -> Result<Option<AttestorSets>, FieldError> {
        if raw_sets.is_empty() {
            return Ok(None);
        }
        let raw = json!({
            "attestors": raw_sets,
            "repository": shared.repository,
            "annotations": shared.annotations,
        });
        let template = self.template(&raw, at.clone())?;
        let settings = SetSettings {
            at: at.clone(),
            format: shared.format,
            namespace: self.namespace.map(str::to_owned),
        };
        let sets = AttestorSet::decode_all(&template.with_placeholders(keys::VARIABLE), &settings)?;
        Ok(Some(match template.as_literal() {
            Some(_) => AttestorSets::Fixed(sets),
            None => AttestorSets::Variable(template, settings),
        }))
    }

    fn attestation(
        &self,
        spec: &AttestationSpec,
        deprecated_set: Option<&Value>,
        shared: &Shared,
        at: &FieldPath,
    ) -> Result<Attestation, FieldError> {
        let predicate_type = match spec.kind.as_str() {
            "" => &spec.predicate_type,
            written => written,
        };
        refuse_if(predicate_type.is_empty(), at, "`type` is required")?;
        let sets: Vec<_> = spec
            .attestors
            .iter()
            .chain(deprecated_set)
            .cloned()
            .collect();
        refuse_if(
            sets.is_empty() && !(shared.repository.is_empty() && shared.annotations.is_empty()),
            at,
            "with the entry's `repository` or `annotations`, an attestation needs `attestors`",
        )?;

        let with_predicate = self.with_any_variables();
        let conditions = each(&spec.conditions, &at.key("conditions"), |raw, at| {
            with_predicate.conditions(raw, at)
        })?;
        Ok(Attestation {
            name: spec.name.clone(),
            predicate_type: self.text(predicate_type, at.key("type"))?,
            attestors: self.attestor_sets(&sets, shared, at)?,
            conditions,
        })
    }

    fn attestation_validation(
        &self,
        spec: &VerifyImagesSpec,
        at: &FieldPath,
    ) -> Result<Option<AttestationValidation>, FieldError> {
        let Some(deny) = &spec.validate.deny else {
            return Ok(None);
        };
        let at = at.key("validate");
        refuse_if(
            spec.attestations.is_empty(),
            &at,
            "`validate` checks attestations, so it needs `attestations`",
        )?;
        let compiler = self.with_any_variables();
        Ok(Some(AttestationValidation {
            message: compiler.text(&spec.validate.message, at.key("message"))?,
            deny: compiler.conditions(&deny.conditions, &at.key("deny").key("conditions"))?,
        }))
    }

    /// A compiler for fields that see a predicate, whose names are not known yet.
    fn with_any_variables(&self) -> Self {
        Self {
            entries: None,
            ..self.clone()
        }
    }

    pub fn credentials(
        &self,
        spec: &CredentialsSpec,
        at: &FieldPath,
    ) -> Result<Credentials, FieldError> {
        Ok(Credentials {
            secrets: each(&spec.secrets, &at.key("secrets"), |name, at| {
                self.text(name, at.clone())
            })?,
            providers: spec.providers.clone(),
            allows_insecure: spec.allow_insecure_registry,
        })
    }

    /// Refuses at load what would give an error for every request.
    fn check_credentials(&self, spec: &CredentialsSpec, at: &FieldPath) -> Result<(), FieldError> {
        refuse_if(
            self.namespace.is_some() && !spec.providers.is_empty(),
            &at.key("providers"),
            keys::NO_PROVIDERS,
        )?;
        each(&spec.secrets, &at.key("secrets"), |name, at| {
            let name = self.text(name, at.clone())?;
            keys::secret_name(&name.with_placeholders(keys::VARIABLE), self.namespace)
                .map_err(|message| FieldError::new(at, message))
        })?;
        Ok(())
    }
}

fn references(spec: &VerifyImagesSpec, at: &FieldPath) -> Result<Vec<String>, FieldError> {
    let mut references = spec.image_references.clone();
    if !spec.image.is_empty() {
        references.push(spec.image.clone());
    }
    refuse_if(
        references.is_empty(),
        at,
        "An image reference is required; set `imageReferences`",
    )?;
    let mut patterns = references.iter().chain(&spec.skip_image_references);
    refuse_if(
        patterns.any(|pattern| pattern.contains("{{")),
        at,
        "variables are not allowed in image reference",
    )?;
    Ok(references)
}

fn format(spec: &VerifyImagesSpec, at: &FieldPath) -> Result<Format, FieldError> {
    refuse_if(
        spec.cosign_oci11 && spec.kind == SignatureType::Notary,
        &at.key("cosignOCI11"),
        "this is not for `type: Notary`",
    )?;
    Ok(match spec.kind {
        SignatureType::Cosign if spec.cosign_oci11 => Format::Cosign(Formats::ReferrersThenTags),
        SignatureType::Cosign => Format::Cosign(Formats::Tags),
        SignatureType::SigstoreBundle => Format::Cosign(Formats::Bundles),
        SignatureType::Notary => Format::Notary,
    })
}

/// The set that `key`, `issuer`, `subject`, `roots` and `additionalExtensions` stand for.
fn deprecated_set(spec: &VerifyImagesSpec, at: &FieldPath) -> Result<Option<Value>, FieldError> {
    let is_keyless = [&spec.issuer, &spec.subject, &spec.roots]
        .iter()
        .any(|field| !field.is_empty())
        || !spec.additional_extensions.is_empty();
    let entry = match (spec.key.as_str(), is_keyless) {
        ("", false) => return Ok(None),
        ("", true) => json!({"keyless": {
            "issuer": spec.issuer,
            "subject": spec.subject,
            "roots": spec.roots,
            "additionalExtensions": spec.additional_extensions,
            "rekor": {"url": PUBLIC_REKOR},
        }}),
        (key, false) => json!({"keys": {"publicKeys": key}}),
        (_, true) => {
            let message = "a key has no issuer, subject, roots or extensions";
            return Err(FieldError::new(&at.key("key"), message).help("use `attestors`"));
        }
    };
    Ok(Some(json!({"entries": [entry]})))
}

/// Warnings about the `verifyImages` of a rule, which may admit more than its author thinks.
pub fn warnings(rule: &Value, at: &FieldPath) -> Vec<FieldError> {
    let mut warnings = Vec::new();
    for (index, entry) in rule.list(&["verifyImages"]).iter().enumerate() {
        let at = at.key("verifyImages").index(index).key("attestations");
        let has_deprecated_set = ["key", "issuer", "subject", "roots"]
            .iter()
            .any(|field| !entry.text(&[field]).is_empty());
        for (index, attestation) in entry.list(&["attestations"]).iter().enumerate() {
            let at = at.index(index);
            if !attestation.text(&["predicateType"]).is_empty() {
                let message = "predicateType has been deprecated; use `type`";
                warnings.push(FieldError::new(&at, message));
            }
            if attestation.list(&["attestors"]).is_empty() && !has_deprecated_set {
                let message = "without `attestors`, anyone's attestation is accepted";
                warnings.push(FieldError::new(&at, message));
            }
        }
    }
    warnings
}
