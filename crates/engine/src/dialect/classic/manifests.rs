//! `validate.manifests`.

use std::collections::BTreeMap;

use lintel_object::image::attestor::Formats;
use lintel_object::{FieldError, FieldPath};

use super::compiler::Compiler;
use super::images::Shared;
use super::spec::ManifestsSpec;
use crate::model::images::{Format, ManifestVerification};

const DEFAULT_ANNOTATION_DOMAIN: &str = "cosign.sigstore.dev";

impl Compiler<'_> {
    pub fn manifests(
        &self,
        spec: &ManifestsSpec,
        at: &FieldPath,
    ) -> Result<ManifestVerification, FieldError> {
        let shared = Shared {
            format: Format::Cosign(Formats::Tags),
            repository: "",
            annotations: &BTreeMap::new(),
        };
        let Some(attestors) = self.attestor_sets(&spec.attestors, &shared, at)? else {
            return Err(FieldError::new(at, "`attestors` is required"));
        };
        let dry_run = &spec.dry_run;
        self.check_confined(&dry_run.namespace, &at.key("dryRun").key("namespace"))?;

        let annotation_domain = match spec.annotation_domain.as_str() {
            "" => DEFAULT_ANNOTATION_DOMAIN,
            written => written,
        };
        let image = match spec.repository.as_str() {
            "" => None,
            written => Some(self.text(written, at.key("repository"))?),
        };
        Ok(ManifestVerification {
            attestors,
            ignored_fields: spec.ignore_fields.clone(),
            annotation_domain: annotation_domain.into(),
            image,
            dry_run_namespace: dry_run.enable.then(|| dry_run.namespace.clone()),
        })
    }
}
