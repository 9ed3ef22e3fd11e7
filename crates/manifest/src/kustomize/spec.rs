//! The schema of `kustomization.yaml`, and its validation.

use std::collections::BTreeMap;

use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::Value;

/// Labels or annotations.
pub type Pairs = BTreeMap<String, String>;

/// The fields of kustomize that lintel does not support, each with the field to use instead, if
/// any.
const UNSUPPORTED: [(&str, Option<&str>); 16] = [
    ("bases", Some("resources")),
    ("patchesStrategicMerge", Some("patches")),
    ("patchesJson6902", Some("patches")),
    ("imageTags", Some("images")),
    ("replicas", Some("patches")),
    ("replacements", None),
    ("vars", None),
    ("helmCharts", None),
    ("helmGlobals", None),
    ("helmChartInflationGenerator", None),
    ("generators", None),
    ("transformers", None),
    ("validators", None),
    ("configurations", None),
    ("crds", None),
    ("openapi", None),
];
/// The same for the items of lists: the list, the unsupported field, and the field to use instead.
const UNSUPPORTED_IN_ITEMS: [(&str, &str, Option<&str>); 4] = [
    ("labels", "fields", Some("patches")),
    ("images", "tagSuffix", Some("newTag")),
    ("configMapGenerator", "env", Some("envs")),
    ("secretGenerator", "env", Some("envs")),
];

/// The content of a kustomization file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    api_version: String,
    pub kind: Kind,
    metadata: Value,
    pub resources: Vec<String>,
    pub components: Vec<String>,
    pub config_map_generator: Vec<Generator>,
    pub secret_generator: Vec<Generator>,
    pub generator_options: GeneratorOptions,
    pub patches: Vec<Patch>,
    pub namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    pub labels: Vec<Labels>,
    pub common_labels: Pairs,
    pub common_annotations: Pairs,
    pub images: Vec<Image>,
    pub build_metadata: Vec<BuildMetadata>,
    pub sort_options: Option<SortOptions>,
}

/// The `kind` of a kustomization file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Kind {
    #[default]
    Kustomization,
    Component,
}

/// An entry of `configMapGenerator` or `secretGenerator`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Generator {
    pub name: String,
    pub namespace: String,
    pub behavior: Behavior,
    pub literals: Vec<String>,
    pub files: Vec<String>,
    pub envs: Vec<String>,
    #[serde(rename = "type")]
    pub secret_type: Option<String>,
    pub options: GeneratorOptions,
}

/// What a generator does about an existing object of the same name.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Behavior {
    #[default]
    Create,
    Merge,
    Replace,
}

/// The `generatorOptions` of a kustomization, or the `options` of one generator.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GeneratorOptions {
    pub labels: Pairs,
    pub annotations: Pairs,
    pub immutable: bool,
    pub disable_name_suffix_hash: bool,
}

/// An entry of `patches`. The patch is either in the file at `path`, or inline in `patch`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Patch {
    pub path: String,
    pub patch: String,
    pub target: Option<Target>,
    pub options: PatchOptions,
}

/// The objects that a patch applies to. The first five fields are regular expressions.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Target {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub label_selector: String,
    pub annotation_selector: String,
}

/// The `options` of a patch.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PatchOptions {
    pub allow_name_change: bool,
    pub allow_kind_change: bool,
}

/// An entry of `labels`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Labels {
    pub pairs: Pairs,
    pub include_selectors: bool,
    pub include_templates: bool,
}

/// An entry of `images`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Image {
    pub name: String,
    pub new_name: String,
    pub new_tag: String,
    pub digest: String,
}

/// An entry of `buildMetadata`, which asks for an annotation or label on every object.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BuildMetadata {
    OriginAnnotations,
    TransformerAnnotations,
    ManagedByLabel,
}

/// The `sortOptions` of a kustomization, which set the order of the output.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SortOptions {
    pub order: Order,
    pub legacy_sort_options: Option<KindOrder>,
}

/// The order of the output: by kind (`legacy`), or as loaded (`fifo`).
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Legacy,
    Fifo,
}

/// The `legacySortOptions`: the kinds that go first and last in the output.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KindOrder {
    pub order_first: Vec<String>,
    pub order_last: Vec<String>,
}

impl Spec {
    pub fn parse(document: &Value) -> Result<Self, FieldError> {
        let is_empty = document
            .entries(&[])
            .all(|(key, value)| value.is_null() || key == "apiVersion" || key == "kind");
        if is_empty {
            let error = FieldError::new(&FieldPath::ROOT, "the kustomization is empty");
            return Err(error.help("list its `resources`"));
        }
        reject_unsupported(document)?;
        validate_api_version(document)?;

        let spec: Self = decode(document, &FieldPath::ROOT)?;
        spec.validate()?;
        Ok(spec)
    }

    fn validate(&self) -> Result<(), FieldError> {
        if let Some(options) = &self.sort_options
            && options.order == Order::Fifo
            && options.legacy_sort_options.is_some()
        {
            let at = FieldPath::from_keys(&["sortOptions", "legacySortOptions"]);
            return Err(FieldError::new(&at, "needs `order: legacy`"));
        }
        for (index, generator) in self.config_map_generator.iter().enumerate() {
            if generator.secret_type.is_some() {
                let at = FieldPath::from_keys(&["configMapGenerator"]).index(index);
                return Err(FieldError::new(&at, "only a Secret has a `type`"));
            }
        }
        Ok(())
    }

    /// Returns the paths of all files and folders that the kustomization names, unresolved.
    pub fn paths(&self) -> Vec<&str> {
        let mut paths = Vec::new();
        paths.extend(self.resources.iter().map(String::as_str));
        paths.extend(self.components.iter().map(String::as_str));
        paths.extend(self.patches.iter().map(|patch| patch.path.as_str()));
        for generator in self
            .config_map_generator
            .iter()
            .chain(&self.secret_generator)
        {
            for file in &generator.files {
                // An entry is `PATH` or `KEY=PATH`.
                paths.push(file.split_once('=').map_or(file, |(_, path)| path));
            }
            paths.extend(generator.envs.iter().map(String::as_str));
        }
        paths.retain(|path| !path.is_empty());
        paths
    }
}

fn validate_api_version(document: &Value) -> Result<(), FieldError> {
    let expected = match document.kind() {
        "Component" => "kustomize.config.k8s.io/v1alpha1",
        _ => "kustomize.config.k8s.io/v1beta1",
    };
    let actual = document.api_version();
    if actual.is_empty() || actual == expected {
        return Ok(());
    }
    let error = FieldError::new(
        &FieldPath::from_keys(&["apiVersion"]),
        format!("found `{actual}`"),
    );
    Err(error.help(format!("use `{expected}`")))
}

fn reject_unsupported(document: &Value) -> Result<(), FieldError> {
    for (field, replacement) in UNSUPPORTED {
        if document.get(field).is_some() {
            return Err(unsupported_error(&FieldPath::ROOT, field, replacement));
        }
    }
    for (list, field, replacement) in UNSUPPORTED_IN_ITEMS {
        let items = document.list(&[list]);
        if let Some(index) = items.iter().position(|item| item.get(field).is_some()) {
            let parent = FieldPath::from_keys(&[list]).index(index);
            return Err(unsupported_error(&parent, field, replacement));
        }
    }
    Ok(())
}

fn unsupported_error(parent: &FieldPath, field: &str, replacement: Option<&str>) -> FieldError {
    let help = match replacement {
        Some(replacement) => format!("use `{replacement}`"),
        None => "give lintel the output of `kustomize build`".into(),
    };
    let message = format!("lintel does not support `{field}`");
    FieldError::new(&parent.key(field), message).help(help)
}
