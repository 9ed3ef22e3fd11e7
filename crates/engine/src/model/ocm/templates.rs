//! The object templates of a ConfigurationPolicy, and how one is rendered for a target.

use std::borrow::Cow;
use std::sync::Arc;

use lintel_compare::compliance::Template;
use lintel_expr::gotemplate::{Data, Encryption, Manifest, Trace};
use lintel_expr::{Error, Runtime};
use lintel_object::kinds::Gvk;
use lintel_object::selector::Selector;
use lintel_object::{FieldError, Fields};
use serde::Deserialize;
use serde_json::Value;

/// A policy's `object-templates` or `object-templates-raw`.
#[derive(Debug)]
pub enum Templates {
    /// `object-templates`, or raw text that needs no rendering.
    Listed(Arc<[ObjectTemplate]>),
    /// Raw text that must be rendered before it can be decoded.
    Raw(Manifest),
    /// Raw text that needs no rendering, and is not a valid list of templates.
    Invalid(FieldError),
}

impl Templates {
    /// The templates that are known without rendering.
    pub fn listed(&self) -> &[ObjectTemplate] {
        match self {
            Self::Listed(templates) => templates,
            Self::Raw(_) | Self::Invalid(_) => &[],
        }
    }

    /// The encryption settings, if rendering any of the templates uses them.
    pub fn encryption(&self) -> Option<&Encryption> {
        match self {
            Self::Raw(manifest) => manifest.encryption(),
            Self::Listed(templates) => templates
                .iter()
                .find_map(|template| template.manifest.as_ref()?.encryption()),
            Self::Invalid(_) => None,
        }
    }
}

/// One entry of `object-templates`.
#[derive(Debug)]
pub struct ObjectTemplate {
    /// The `objectDefinition` before rendering, with its compliance types.
    pub source: Template,
    /// The definition as a Go template, if it must be rendered.
    pub manifest: Option<Manifest>,
    pub namespace: MetadataField,
    pub name: MetadataField,
    /// The `objectSelector`. It is `None` if the name is a literal, which takes precedence.
    pub selector: Option<Result<Selector, FieldError>>,
    pub recreate: Recreate,
    pub record_diff: Option<RecordDiff>,
    /// Whether it was rendered from raw text that read a Secret or decrypted a value.
    pub is_sensitive: bool,
}

/// The name or namespace of an `objectDefinition`, before rendering.
#[derive(Debug, PartialEq)]
pub enum MetadataField {
    Unset,
    Literal(String),
    Templated,
}

impl MetadataField {
    pub fn as_literal(&self) -> Option<&str> {
        match self {
            Self::Literal(text) => Some(text),
            Self::Unset | Self::Templated => None,
        }
    }
}

/// The `recreateOption`: when an object is deleted and created again instead of updated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Recreate {
    #[default]
    None,
    /// When the API server rejects the update as invalid.
    IfRequired,
    Always,
}

/// The `recordDiff`: where the diff of a noncompliant object goes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum RecordDiff {
    InStatus,
    Log,
    None,
}

/// A template's `.ObjectName` and `.Object`.
#[derive(Clone, Copy)]
pub struct NamedObject<'a> {
    pub name: &'a str,
    /// Null if the object does not exist, or was not read.
    pub object: &'a Value,
}

impl<'a> NamedObject<'a> {
    pub fn from_object(object: &'a Value) -> Self {
        Self {
            name: object.name(),
            object,
        }
    }
}

impl ObjectTemplate {
    pub fn api_version(&self) -> &str {
        self.source.definition.api_version()
    }

    pub fn kind(&self) -> &str {
        self.source.definition.kind().trim()
    }

    pub fn gvk(&self) -> Gvk<'_> {
        Gvk::new(self.api_version(), self.kind())
    }

    /// Renders the definition for one target, with as much of the target as is known. Returns
    /// `None` if the template calls `skipObject`.
    pub fn render(
        &self,
        namespace: Option<&str>,
        target: Option<NamedObject>,
        runtime: &Runtime,
        trace: &mut Trace,
    ) -> Result<Option<Cow<'_, Template>>, Error> {
        trace.is_sensitive |= self.is_sensitive;
        let Some(manifest) = &self.manifest else {
            return Ok(Some(Cow::Borrowed(&self.source)));
        };

        let mut fields = Vec::new();
        if let Some(NamedObject { object, .. }) = target {
            runtime.spend_on(object)?;
            runtime.secrets.record_read_if(object.is_secret());
            let mut object = Value::Object(object.as_object().cloned().unwrap_or_default());
            object.remove_at(&["metadata"], "managedFields");
            fields.push(("Object", Data::from(&object)));
        }
        if let Some(namespace) = namespace {
            fields.push(("ObjectNamespace", namespace.into()));
        }
        if let Some(target) = target {
            fields.push(("ObjectName", target.name.into()));
        }

        match manifest.render(&Data::record(fields), runtime, trace) {
            Err(need @ Error::Need(_)) => Err(need),
            _ if trace.is_skipped => Ok(None),
            Err(error) => Err(error),
            Ok(definition) => Ok(Some(Cow::Owned(Template {
                definition,
                ..self.source
            }))),
        }
    }
}
