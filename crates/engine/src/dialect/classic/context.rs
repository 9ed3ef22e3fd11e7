//! `context` and `imageExtractors`: the variables that a rule defines.

use std::collections::BTreeMap;

use lintel_expr::jmespath::Query;
use lintel_object::{FieldError, FieldPath, NULL};
use serde_json::Value;

use super::compiler::{BUILT_IN, Compiler};
use super::spec::{ApiCallSpec, ContextSpec, ImageExtractorSpec, Method, Pair};
use crate::dialect::{each, refuse_if};
use crate::model::{ContextEntry, ContextSource, ImageExtractor};

/// Each entry may load the one before it, so this bounds the depth of that.
const MAX_ENTRIES: usize = 256;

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
        each(specs, at, |spec, at| self.entry(spec, at))
    }

    fn entry(&self, spec: &ContextSpec, at: &FieldPath) -> Result<ContextEntry, FieldError> {
        refuse_if(spec.name.is_empty(), at, "`name` is required")?;
        refuse_if(
            BUILT_IN.contains(&spec.name.as_str()) && spec.name != "target",
            &at.key("name"),
            "a built-in variable has this name",
        )?;
        let entry = |field: &str, source: ContextSource, then: &str, default: &Value| {
            let then = (!then.is_empty())
                .then(|| self.expression(then, at.key(field).key("jmesPath")))
                .transpose()?;
            let default = self.optional(default, at.key(field).key("default"))?;
            Ok(ContextEntry {
                name: spec.name.clone(),
                source,
                then,
                default,
            })
        };
        match (
            &spec.variable,
            &spec.config_map,
            &spec.api_call,
            &spec.global_reference,
            &spec.image_registry,
        ) {
            (Some(it), None, None, None, None) => {
                let at = at.key("variable");
                refuse_if(
                    it.value.is_null() && it.jmes_path.is_empty(),
                    &at,
                    "set `value`, `jmesPath` or both",
                )?;
                refuse_if(
                    !it.default.is_null() && it.jmes_path.is_empty(),
                    &at.key("default"),
                    "`default` needs a `jmesPath`",
                )?;
                entry(
                    "variable",
                    ContextSource::Variable(self.optional(&it.value, at.key("value"))?),
                    &it.jmes_path,
                    &it.default,
                )
            }
            (None, Some(it), None, None, None) => {
                let at = at.key("configMap");
                refuse_if(
                    it.name.is_empty() || it.namespace.is_empty(),
                    &at,
                    "`name` and `namespace` are required",
                )?;
                self.check_confined(&it.namespace, &at.key("namespace"))?;
                let namespace = self.text(&it.namespace, at.key("namespace"))?;
                let name = self.text(&it.name, at.key("name"))?;
                entry(
                    "configMap",
                    ContextSource::ConfigMap { namespace, name },
                    "",
                    &NULL,
                )
            }
            (None, None, Some(it), None, None) => entry(
                "apiCall",
                self.api_call(it, &at.key("apiCall"))?,
                &it.jmes_path,
                &it.default,
            ),
            (None, None, None, Some(it), None) => {
                let at = at.key("globalReference");
                refuse_if(it.name.is_empty(), &at, "`name` is required")?;
                refuse_if(
                    self.namespace.is_some(),
                    &at,
                    "a Policy cannot read global context entries; use a ClusterPolicy",
                )?;
                entry(
                    "globalReference",
                    ContextSource::Global(self.text(&it.name, at.key("name"))?),
                    &it.jmes_path,
                    &NULL,
                )
            }
            (None, None, None, None, Some(it)) => {
                refuse_if(
                    it.reference.is_empty(),
                    &at.key("imageRegistry"),
                    "`reference` is required",
                )?;
                entry(
                    "imageRegistry",
                    ContextSource::ImageRegistry,
                    &it.jmes_path,
                    &NULL,
                )
            }
            _ => Err(FieldError::new(
                at,
                "set exactly one of `variable`, `configMap`, `apiCall`, `globalReference` and `imageRegistry`",
            )),
        }
    }

    fn api_call(&self, spec: &ApiCallSpec, at: &FieldPath) -> Result<ContextSource, FieldError> {
        let data: Value = spec
            .data
            .iter()
            .map(|Pair { key, value }| (key.clone(), value.clone()))
            .collect();
        let body = (spec.method == Method::Post)
            .then(|| self.template(&data, at.key("data")))
            .transpose()?;
        match &spec.service {
            None if !spec.url_path.is_empty() => Ok(ContextSource::Api {
                path: self.text(&spec.url_path, at.key("urlPath"))?,
                body,
            }),
            Some(service) if spec.url_path.is_empty() => {
                let at = at.key("service");
                let header = |it: &Pair<String>, at: &FieldPath| {
                    Ok((it.key.clone(), self.text(&it.value, at.key("value"))?))
                };
                Ok(ContextSource::Service {
                    url: self.text(&service.url, at.key("url"))?,
                    headers: each(&service.headers, &at.key("headers"), header)?,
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

pub fn image_extractors(
    by_kind: &BTreeMap<String, Vec<ImageExtractorSpec>>,
    at: &FieldPath,
) -> Result<Vec<(String, ImageExtractor)>, FieldError> {
    let mut extractors = Vec::new();
    for (kind, specs) in by_kind {
        extractors.extend(each(specs, &at.key(kind), |spec, at| {
            Ok((kind.clone(), image_extractor(spec, at)?))
        })?);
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
    let value = if spec.value.is_empty() {
        path.pop()
    } else {
        Some(spec.value.clone())
    };
    let then = (!spec.jmes_path.is_empty())
        .then(|| Query::compile(&spec.jmes_path))
        .transpose();
    Ok(ImageExtractor {
        name: if spec.name.is_empty() {
            "custom".into()
        } else {
            spec.name.clone()
        },
        value: value.ok_or_else(|| FieldError::new(at, "`path` is required"))?,
        key: spec.key.clone(),
        then: then.map_err(|error| {
            FieldError::new(&at.key("jmesPath"), format!("bad JMESPath: {error}"))
        })?,
        path,
    })
}
