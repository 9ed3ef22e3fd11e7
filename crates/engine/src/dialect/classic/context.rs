//! `context` and `imageExtractors`, which define a rule's variables.

use std::collections::BTreeMap;

use lintel_expr::jmespath::Query;
use lintel_object::{FieldError, FieldPath, NULL};
use serde_json::Value;

use super::compiler::{BUILT_IN_VARIABLES, Compiler};
use super::spec::{ApiCallSpec, ContextSpec, ImageExtractorSpec, Method};
use crate::dialect::{each, refuse_if};
use crate::model::{ContextEntry, ContextSource, ImageExtractor};

/// Entries are loaded lazily and each may read the one before it, so this bounds the recursion.
const MAX_ENTRIES: usize = 256;

/// The one field that a context entry sets, with its `jmesPath` and `default` not yet compiled.
struct EntryBody<'a> {
    at: FieldPath,
    source: ContextSource,
    jmes_path: &'a str,
    default: &'a Value,
}

impl Compiler<'_> {
    pub fn context(
        &self,
        specs: &[ContextSpec],
        at: &FieldPath,
    ) -> Result<Vec<ContextEntry>, FieldError> {
        refuse_if(
            specs.len() > MAX_ENTRIES,
            at,
            &format!("a context has at most {MAX_ENTRIES} entries"),
        )?;
        each(specs, at, |spec, at| self.context_entry(spec, at))
    }

    fn context_entry(
        &self,
        spec: &ContextSpec,
        at: &FieldPath,
    ) -> Result<ContextEntry, FieldError> {
        refuse_if(spec.name.is_empty(), at, "`name` is required")?;
        refuse_if(
            BUILT_IN_VARIABLES.contains(&spec.name.as_str()) && spec.name != "target",
            &at.key("name"),
            "a built-in variable has this name",
        )?;

        let body = self.entry_body(spec, at)?;
        let jmes_path = match body.jmes_path {
            "" => None,
            source => Some(self.expression(source, body.at.key("jmesPath"))?),
        };
        Ok(ContextEntry {
            name: spec.name.clone(),
            source: body.source,
            jmes_path,
            default: self.optional_template(body.default, body.at.key("default"))?,
        })
    }

    fn entry_body<'s>(
        &self,
        spec: &'s ContextSpec,
        at: &FieldPath,
    ) -> Result<EntryBody<'s>, FieldError> {
        let fields = (
            &spec.variable,
            &spec.config_map,
            &spec.api_call,
            &spec.global_reference,
            &spec.image_registry,
        );
        match fields {
            (Some(variable), None, None, None, None) => {
                let at = at.key("variable");
                refuse_if(
                    variable.value.is_null() && variable.jmes_path.is_empty(),
                    &at,
                    "set `value`, `jmesPath` or both",
                )?;
                refuse_if(
                    !variable.default.is_null() && variable.jmes_path.is_empty(),
                    &at.key("default"),
                    "`default` needs a `jmesPath`",
                )?;
                let value = self.optional_template(&variable.value, at.key("value"))?;
                Ok(EntryBody {
                    jmes_path: &variable.jmes_path,
                    default: &variable.default,
                    ..EntryBody::new(ContextSource::Variable(value), at)
                })
            }
            (None, Some(config_map), None, None, None) => {
                let at = at.key("configMap");
                let source = self.config_map(&config_map.namespace, &config_map.name, &at)?;
                Ok(EntryBody::new(source, at))
            }
            (None, None, Some(call), None, None) => {
                let at = at.key("apiCall");
                Ok(EntryBody {
                    jmes_path: &call.jmes_path,
                    default: &call.default,
                    ..EntryBody::new(self.api_call(call, &at)?, at)
                })
            }
            (None, None, None, Some(reference), None) => {
                let at = at.key("globalReference");
                Ok(EntryBody {
                    jmes_path: &reference.jmes_path,
                    ..EntryBody::new(self.global_reference(&reference.name, &at)?, at)
                })
            }
            (None, None, None, None, Some(registry)) => {
                let at = at.key("imageRegistry");
                refuse_if(
                    registry.reference.is_empty(),
                    &at,
                    "`reference` is required",
                )?;
                let credentials = &registry.image_registry_credentials;
                let source = ContextSource::ImageRegistry {
                    reference: self.text(&registry.reference, at.key("reference"))?,
                    credentials: self
                        .credentials(credentials, &at.key("imageRegistryCredentials"))?,
                };
                Ok(EntryBody {
                    jmes_path: &registry.jmes_path,
                    ..EntryBody::new(source, at)
                })
            }
            _ => Err(FieldError::new(
                at,
                "set exactly one of `variable`, `configMap`, `apiCall`, `globalReference` and \
                 `imageRegistry`",
            )),
        }
    }

    fn config_map(
        &self,
        namespace: &str,
        name: &str,
        at: &FieldPath,
    ) -> Result<ContextSource, FieldError> {
        let namespace = match namespace {
            "" => self.namespace.unwrap_or_default(),
            written => written,
        };
        refuse_if(
            name.is_empty() || namespace.is_empty(),
            at,
            "`name` and `namespace` are required",
        )?;
        self.check_confined(namespace, &at.key("namespace"))?;
        Ok(ContextSource::ConfigMap {
            namespace: self.text(namespace, at.key("namespace"))?,
            name: self.text(name, at.key("name"))?,
        })
    }

    fn global_reference(&self, name: &str, at: &FieldPath) -> Result<ContextSource, FieldError> {
        refuse_if(name.is_empty(), at, "`name` is required")?;
        refuse_if(
            self.namespace.is_some(),
            at,
            "a Policy cannot read global context entries; use a ClusterPolicy",
        )?;
        Ok(ContextSource::Global(self.text(name, at.key("name"))?))
    }

    fn api_call(&self, spec: &ApiCallSpec, at: &FieldPath) -> Result<ContextSource, FieldError> {
        let mut body = None;
        if spec.method == Method::Post {
            let data: Value = spec
                .data
                .iter()
                .map(|pair| (pair.key.clone(), pair.value.clone()))
                .collect();
            body = Some(self.template(&data, at.key("data"))?);
        }

        match &spec.service {
            None if !spec.url_path.is_empty() => Ok(ContextSource::Api {
                path: self.text(&spec.url_path, at.key("urlPath"))?,
                body,
            }),
            Some(service) if spec.url_path.is_empty() => {
                let at = at.key("service");
                let url = self.text(&service.url, at.key("url"))?;
                let headers = each(&service.headers, &at.key("headers"), |header, at| {
                    let value = self.text(&header.value, at.key("value"))?;
                    Ok((header.key.clone(), value))
                })?;
                Ok(ContextSource::Service {
                    url,
                    headers,
                    ca_bundle: self.text(&service.ca_bundle, at.key("caBundle"))?,
                    body,
                })
            }
            _ => Err(FieldError::new(
                at,
                "set exactly one of `urlPath` and `service`",
            )),
        }
    }
}

impl EntryBody<'_> {
    fn new(source: ContextSource, at: FieldPath) -> Self {
        Self {
            at,
            source,
            jmes_path: "",
            default: &NULL,
        }
    }
}

/// Returns each extractor with the kind that it is for.
pub fn image_extractors(
    by_kind: &BTreeMap<String, Vec<ImageExtractorSpec>>,
    at: &FieldPath,
) -> Result<Vec<(String, ImageExtractor)>, FieldError> {
    let mut extractors = Vec::new();
    for (kind, specs) in by_kind {
        for extractor in each(specs, &at.key(kind), image_extractor)? {
            extractors.push((kind.clone(), extractor));
        }
    }
    Ok(extractors)
}

fn image_extractor(
    spec: &ImageExtractorSpec,
    at: &FieldPath,
) -> Result<ImageExtractor, FieldError> {
    let mut path: Vec<String> = spec
        .path
        .split('/')
        .map(str::trim)
        .filter(|key| !key.is_empty())
        .map(str::to_owned)
        .collect();
    // Without `value`, the path ends in the field that holds the image.
    let value = match spec.value.as_str() {
        "" => path.pop(),
        value => Some(value.to_owned()),
    };
    let value = value.ok_or_else(|| FieldError::new(at, "`path` is required"))?;

    let jmes_path = match spec.jmes_path.as_str() {
        "" => None,
        source => Some(compile_jmes_path(source, at)?),
    };
    let name = match spec.name.as_str() {
        "" => "custom",
        name => name,
    };
    Ok(ImageExtractor {
        name: name.into(),
        path,
        key: spec.key.clone(),
        value,
        jmes_path,
    })
}

/// Compiles the `jmesPath` field, which has no variables, of the map at `at`.
pub fn compile_jmes_path(source: &str, at: &FieldPath) -> Result<Query, FieldError> {
    Query::compile(source)
        .map_err(|error| FieldError::new(&at.key("jmesPath"), format!("bad JMESPath: {error}")))
}
