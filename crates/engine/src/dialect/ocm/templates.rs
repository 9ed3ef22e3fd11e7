//! Compiles a policy's object templates, from `object-templates` or `object-templates-raw`.
//!
//! Raw text with Go templates is a list only after rendering, so it is decoded at each evaluation.

use std::sync::Arc;

use lintel_compare::compliance::Template;
use lintel_expr::gotemplate::{Data, Encryption, Manifest, Trace, describe_yaml_error};
use lintel_expr::secrets::hidden_error;
use lintel_expr::{Error, Runtime};
use lintel_object::decode::decode;
use lintel_object::kinds::KindSelector;
use lintel_object::{FieldError, FieldPath, Fields, yaml};
use serde_json::Value;

use super::spec::{self, TemplateSpec};
use crate::dialect::{classic, refuse_if};
use crate::model::ocm::{MetadataField, ObjectTemplate, Templates};

/// Each template has an entry in the status, and the status must fit in one object.
const MAX_TEMPLATES: usize = 2_500;

/// How the strings in an `objectDefinition` are interpreted.
#[derive(Clone, Copy)]
pub(super) enum DefinitionSyntax<'a> {
    GoTemplate(Option<&'a Encryption>),
    /// Templates are disabled, or the definition comes from raw text, which is rendered as a whole.
    Literal {
        /// Whether rendering the raw text read a Secret or decrypted a value.
        is_sensitive: bool,
    },
}

pub(super) fn compile_list(
    specs: Vec<TemplateSpec>,
    syntax: DefinitionSyntax,
    at: &FieldPath,
) -> Result<Arc<[ObjectTemplate]>, FieldError> {
    if specs.len() > MAX_TEMPLATES {
        let message = format!(
            "it has more than {MAX_TEMPLATES} object templates; split the policy, or use selectors"
        );
        return Err(FieldError::new(at, message));
    }
    let templates = specs
        .into_iter()
        .enumerate()
        .map(|(index, spec)| compile_template(spec, syntax, &at.index(index)));
    Ok(templates.collect())
}

pub(super) fn compile_raw(
    text: &str,
    encryption: Option<&Encryption>,
    at: &FieldPath,
) -> Templates {
    if let Some(manifest) = Manifest::from_raw(text, encryption) {
        return Templates::Raw(manifest);
    }

    // Upstream parses text without Go templates as `kubectl` does, so `on` is a boolean.
    let list = match yaml::first_document(text).parse(yaml::DuplicateKeys::LastWins) {
        Ok(list) => list,
        Err(error) => {
            let cause = describe_yaml_error(text, &error);
            let message = format!("error converting YAML to JSON: {cause}");
            return Templates::Invalid(FieldError::new(at, message));
        }
    };
    let syntax = DefinitionSyntax::Literal {
        is_sensitive: false,
    };
    match decode_raw_list(list, syntax, at) {
        Ok(templates) => Templates::Listed(templates),
        Err(error) => Templates::Invalid(error),
    }
}

/// Returns a policy's object templates. Raw text is rendered and decoded first.
pub(crate) fn render_templates(
    templates: &Templates,
    runtime: &Runtime,
    trace: &mut Trace,
) -> Result<Arc<[ObjectTemplate]>, Error> {
    let manifest = match templates {
        Templates::Listed(templates) => return Ok(templates.clone()),
        Templates::Invalid(error) => {
            let message = format!("Error parsing object-templates-raw YAML: {}", error.message);
            return Err(Error::invalid(message));
        }
        Templates::Raw(manifest) => manifest,
    };

    let list = manifest.render(&Data::record([]), runtime, trace)?;
    let is_sensitive = trace.is_sensitive;
    let syntax = DefinitionSyntax::Literal { is_sensitive };
    decode_raw_list(list, syntax, &FieldPath::ROOT).map_err(|error| {
        let error = if is_sensitive {
            hidden_error()
        } else {
            Error::invalid(error)
        };
        error.during("failed unmarshalling resolved object-templates-raw template")
    })
}

fn decode_raw_list(
    mut list: Value,
    syntax: DefinitionSyntax,
    at: &FieldPath,
) -> Result<Arc<[ObjectTemplate]>, FieldError> {
    spec::normalize_raw_templates(&mut list);
    let specs: Option<Vec<TemplateSpec>> = decode(&list, at)?;
    compile_list(specs.unwrap_or_default(), syntax, at)
}

fn compile_template(
    spec: TemplateSpec,
    syntax: DefinitionSyntax,
    at: &FieldPath,
) -> ObjectTemplate {
    let definition = spec.object_definition;
    let name = metadata_field(definition.name(), syntax);
    let selector = match spec.object_selector {
        Some(selector) if name.as_literal().is_none() => {
            Some(selector.compile(&at.key("objectSelector")))
        }
        _ => None,
    };
    let manifest = match syntax {
        DefinitionSyntax::GoTemplate(encryption) => {
            Manifest::from_definition(&definition, encryption)
        }
        DefinitionSyntax::Literal { .. } => None,
    };

    let compliance = spec.compliance_type;
    ObjectTemplate {
        manifest,
        namespace: metadata_field(definition.namespace(), syntax),
        name,
        selector,
        recreate: spec.recreate_option,
        record_diff: spec.record_diff,
        is_sensitive: matches!(syntax, DefinitionSyntax::Literal { is_sensitive: true }),
        source: Template {
            definition,
            compliance,
            metadata_compliance: spec.metadata_compliance_type.unwrap_or(compliance),
        },
    }
}

fn metadata_field(text: &str, syntax: DefinitionSyntax) -> MetadataField {
    let text = text.trim();
    if text.is_empty() {
        return MetadataField::Unset;
    }
    match syntax {
        DefinitionSyntax::GoTemplate(encryption) if Manifest::needs_rendering(text, encryption) => {
            MetadataField::Templated
        }
        _ => MetadataField::Literal(text.into()),
    }
}

/// Rejects a template that would fail in every cluster.
pub(super) fn validate(template: &ObjectTemplate, at: &FieldPath) -> Result<(), FieldError> {
    let at = at.key("objectDefinition");
    refuse_if(
        template.api_version().is_empty() || template.kind().is_empty(),
        &at,
        "`apiVersion` and `kind` are required",
    )?;
    classic::check_kind(&KindSelector::from_gvk(template.gvk()), &at.key("kind"))?;
    classic::check_labels(&template.source.definition, &at)?;
    match &template.selector {
        Some(Err(error)) => Err(error.clone()),
        _ => Ok(()),
    }
}
