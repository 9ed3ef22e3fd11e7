//! A policy's object templates, from its list or from raw text.

use std::borrow::Cow;
use std::sync::Arc;

use lintel_compare::compliance::Template;
use lintel_expr::gotemplate::{Data, Encryption, Manifest, Trace, yaml_fault};
use lintel_expr::secrets::hidden_error;
use lintel_expr::{Error, Runtime};
use lintel_object::decode::decode;
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::selector::Selector;
use lintel_object::{FieldError, FieldPath, Fields, yaml};
use serde_json::Value;

use super::spec::{self, RecordDiff, Recreate, TemplateSpec};
use crate::dialect::{classic, refuse_if};

/// Each has an entry in the status, which must fit in one object.
const MAX_TEMPLATES: usize = 2_500;

#[derive(Debug)]
pub enum Templates {
    Listed(Arc<[ObjectTemplate]>),
    /// Text that is a list only once it is rendered.
    Raw(Manifest),
    /// Raw text that needs no rendering and is no list.
    Unreadable(FieldError),
}

#[derive(Debug)]
pub struct ObjectTemplate {
    pub written: Template,
    /// If the definition has to be rendered.
    pub manifest: Option<Manifest>,
    pub namespace: Given,
    pub name: Given,
    /// `None` beside a literal name, which wins.
    pub selector: Option<Result<Selector, FieldError>>,
    pub recreate: Recreate,
    pub record_diff: Option<RecordDiff>,
    /// It comes from raw text that read a Secret or decrypted a value.
    pub is_sensitive: bool,
}

/// What a definition says of its name or namespace before it is rendered.
#[derive(Debug, PartialEq)]
pub enum Given {
    No,
    Literal(String),
    Templated,
}

impl Given {
    pub fn literal(&self) -> Option<&str> {
        if let Self::Literal(text) = self {
            Some(text)
        } else {
            None
        }
    }
}

/// How the definitions of a list are read.
#[derive(Clone, Copy)]
pub enum Reading<'a> {
    Templated(Option<&'a Encryption>),
    Literal { is_sensitive: bool },
}

impl Templates {
    pub(super) fn listed(
        specs: Vec<TemplateSpec>,
        reading: Reading,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        list(specs, reading, at).map(Self::Listed)
    }

    pub(super) fn raw(text: &str, encryption: Option<&Encryption>, at: &FieldPath) -> Self {
        if let Some(manifest) = Manifest::of_raw(text, encryption) {
            return Self::Raw(manifest);
        }
        // Upstream reads text without templates as `kubectl` would, where `on` is true.
        let parsed = yaml::first_document(text)
            .parse(yaml::DuplicateKeys::LastWins)
            .map_err(|error| {
                FieldError::new(
                    at,
                    format!(
                        "error converting YAML to JSON: {}",
                        yaml_fault(text, &error)
                    ),
                )
            });
        parsed
            .and_then(|value| decode_list(value, false, at))
            .map_or_else(Self::Unreadable, Self::Listed)
    }

    pub fn render(
        &self,
        runtime: &Runtime,
        trace: &mut Trace,
    ) -> Result<Arc<[ObjectTemplate]>, Error> {
        match self {
            Self::Listed(templates) => Ok(templates.clone()),
            Self::Raw(manifest) => {
                let value = manifest.render(&Data::record([]), runtime, trace)?;
                decode_list(value, trace.is_sensitive, &FieldPath::ROOT).map_err(|error| {
                    let error = if trace.is_sensitive {
                        hidden_error()
                    } else {
                        Error::invalid(error)
                    };
                    error.during("failed unmarshalling resolved object-templates-raw template")
                })
            }
            Self::Unreadable(error) => Err(Error::invalid(format!(
                "Error parsing object-templates-raw YAML: {}",
                error.message
            ))),
        }
    }

    /// Those that are known without rendering.
    pub fn known(&self) -> &[ObjectTemplate] {
        if let Self::Listed(templates) = self {
            templates
        } else {
            &[]
        }
    }

    pub fn encryption(&self) -> Option<&Encryption> {
        match self {
            Self::Raw(manifest) => manifest.encryption(),
            _ => self
                .known()
                .iter()
                .find_map(|template| template.manifest.as_ref()?.encryption()),
        }
    }
}

fn decode_list(
    mut value: Value,
    is_sensitive: bool,
    at: &FieldPath,
) -> Result<Arc<[ObjectTemplate]>, FieldError> {
    spec::forgive(&mut value);
    list(
        decode::<Option<_>>(&value, at)?.unwrap_or_default(),
        Reading::Literal { is_sensitive },
        at,
    )
}

fn list(
    specs: Vec<TemplateSpec>,
    reading: Reading,
    at: &FieldPath,
) -> Result<Arc<[ObjectTemplate]>, FieldError> {
    let message = format!(
        "it has more than {MAX_TEMPLATES} object templates; split the policy, or use selectors"
    );
    refuse_if(specs.len() > MAX_TEMPLATES, at, &message)?;
    Ok(specs
        .into_iter()
        .enumerate()
        .map(|(index, spec)| ObjectTemplate::new(spec, reading, &at.index(index)))
        .collect())
}

impl ObjectTemplate {
    fn new(spec: TemplateSpec, reading: Reading, at: &FieldPath) -> Self {
        let definition = spec.object_definition;
        let given = |text: &str| match (text.trim(), reading) {
            ("", _) => Given::No,
            (text, Reading::Templated(encryption)) if Manifest::is_needed_for(text, encryption) => {
                Given::Templated
            }
            (text, _) => Given::Literal(text.into()),
        };
        let name = given(definition.name());
        let selector = spec.object_selector.filter(|_| name.literal().is_none());
        Self {
            manifest: match reading {
                Reading::Templated(encryption) => Manifest::of_definition(&definition, encryption),
                Reading::Literal { .. } => None,
            },
            namespace: given(definition.namespace()),
            name,
            selector: selector.map(|selector| selector.compile(&at.key("objectSelector"))),
            recreate: spec.recreate_option,
            record_diff: spec.record_diff,
            is_sensitive: matches!(reading, Reading::Literal { is_sensitive: true }),
            written: Template {
                definition,
                compliance: spec.compliance_type,
                metadata_compliance: spec
                    .metadata_compliance_type
                    .unwrap_or(spec.compliance_type),
            },
        }
    }

    pub fn api_version(&self) -> &str {
        self.written.definition.api_version()
    }

    pub fn kind(&self) -> &str {
        self.written.definition.kind().trim()
    }

    pub fn gvk(&self) -> Gvk<'_> {
        Gvk::new(self.api_version(), self.kind())
    }

    /// The template for one target, of which the namespace and the object may be known. `None` if
    /// it skips that.
    pub fn render(
        &self,
        namespace: Option<&str>,
        object: Option<(&str, &Value)>,
        runtime: &Runtime,
        trace: &mut Trace,
    ) -> Result<Option<Cow<'_, Template>>, Error> {
        trace.is_sensitive |= self.is_sensitive;
        let Some(manifest) = &self.manifest else {
            return Ok(Some(Cow::Borrowed(&self.written)));
        };
        let mut fields = Vec::new();
        if let Some((_, object)) = object {
            runtime.spend_on(object)?;
            runtime.secrets.note_if(object.is_secret());
            let mut object = Value::Object(object.as_object().cloned().unwrap_or_default());
            object.remove_at(&["metadata"], "managedFields");
            fields.push(("Object", Data::from(&object)));
        }
        fields.extend(namespace.map(|namespace| ("ObjectNamespace", namespace.into())));
        fields.extend(object.map(|(name, _)| ("ObjectName", name.into())));
        match manifest.render(&Data::record(fields), runtime, trace) {
            Err(need @ Error::Need(_)) => Err(need),
            _ if trace.is_skipped => Ok(None),
            rendered => Ok(Some(Cow::Owned(Template {
                definition: rendered?,
                ..self.written
            }))),
        }
    }

    /// What is sure to fail in any cluster.
    pub(super) fn check(&self, at: &FieldPath) -> Result<(), FieldError> {
        let here = at.key("objectDefinition");
        refuse_if(
            self.api_version().is_empty() || self.kind().is_empty(),
            &here,
            "`apiVersion` and `kind` are required",
        )?;
        classic::check_kind(&KindSelector::from_gvk(self.gvk()), &here.key("kind"))?;
        classic::check_labels(&self.written.definition, &here)?;
        self.selector
            .iter()
            .try_for_each(|selector| selector.as_ref().map(drop).map_err(Clone::clone))
    }
}
