//! The schema of `kustomization.yaml`, and its validation.

use std::collections::BTreeMap;

use lintel_object::decode::{Strictness, decode_with};
use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::Value;

use super::field_spec::FieldSpec;
use super::is_empty;
use super::replacements::Replacement;
use super::setting::is_inline;
use super::vars::Var;

/// Labels or annotations.
pub type Pairs = BTreeMap<String, String>;

/// How to render a tree that lintel refuses.
pub const RUN_KUSTOMIZE: &str = "add --run-kustomize to render the tree with your kustomize";
pub const RUN_HELM: &str = "add --enable-helm to render the tree with your kustomize and helm";
pub const RUN_PLUGIN: &str =
    "add --kustomize-arg=--enable-alpha-plugins to render the tree with your kustomize";

/// The content of a kustomization file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    api_version: String,
    pub kind: Kind,
    metadata: Value,
    pub resources: Vec<String>,
    pub bases: Vec<String>,
    pub components: Vec<String>,
    pub configurations: Vec<String>,
    pub generators: Vec<String>,
    pub transformers: Vec<String>,
    pub config_map_generator: Vec<Generator>,
    pub secret_generator: Vec<Generator>,
    pub generator_options: GeneratorOptions,
    pub patches: Vec<Patch>,
    pub patches_strategic_merge: Vec<String>,
    pub patches_json6902: Vec<Patch>,
    pub namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    pub labels: Vec<Labels>,
    pub common_labels: Pairs,
    pub common_annotations: Pairs,
    pub images: Vec<Image>,
    pub image_tags: Vec<Image>,
    pub replicas: Vec<Replicas>,
    pub replacements: Vec<Replacement>,
    pub vars: Vec<Var>,
    pub build_metadata: Vec<BuildMetadata>,
    pub sort_options: Option<SortOptions>,
    validators: Value,
    crds: Value,
    openapi: Value,
    helm_charts: Value,
    helm_chart_inflation_generator: Value,
    /// It has no effect without a chart.
    helm_globals: Value,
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
    /// The older way to name one of the `envs`.
    pub env: Option<String>,
    #[serde(rename = "type")]
    pub secret_type: Option<String>,
    pub options: GeneratorOptions,
}

/// What a generator does about an existing object of the same name.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Behavior {
    Merge,
    Replace,
    #[default]
    #[serde(other)]
    Create,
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

/// The objects that a patch or a replacement applies to. The first five fields are regular expressions.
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
    pub fields: Vec<FieldSpec>,
}

/// An entry of `images`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Image {
    pub name: String,
    pub new_name: String,
    pub new_tag: String,
    pub tag_suffix: String,
    pub digest: String,
}

/// An entry of `replicas`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Replicas {
    pub name: String,
    pub count: i64,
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
        let has_no_fields = document
            .entries(&[])
            .all(|(key, value)| value.is_null() || key == "apiVersion" || key == "kind");
        if has_no_fields {
            let error = FieldError::new(&FieldPath::ROOT, "the kustomization is empty");
            return Err(error.help("list its `resources`"));
        }
        validate_api_version(document)?;

        let spec: Self = decode_with(document, &FieldPath::ROOT, Strictness::AnyCase)?;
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

    /// Fails if a field that only kustomize can render is in use.
    pub fn reject_unsupported(&self) -> Result<(), FieldError> {
        let fields = [
            ("helmCharts", &self.helm_charts, RUN_HELM),
            (
                "helmChartInflationGenerator",
                &self.helm_chart_inflation_generator,
                RUN_HELM,
            ),
            ("validators", &self.validators, RUN_PLUGIN),
            ("crds", &self.crds, RUN_KUSTOMIZE),
            ("openapi", &self.openapi, RUN_KUSTOMIZE),
        ];
        for (field, value, help) in fields {
            if !is_empty(value) {
                let message = format!("lintel does not support `{field}`");
                return Err(FieldError::new(&FieldPath::from_keys(&[field]), message).help(help));
            }
        }
        Ok(())
    }

    /// Returns the paths of all files and folders that the kustomization names, unresolved.
    pub fn paths(&self) -> Vec<&str> {
        let lists = [
            &self.resources,
            &self.bases,
            &self.components,
            &self.configurations,
            &self.generators,
            &self.transformers,
            &self.patches_strategic_merge,
        ];
        let mut paths: Vec<_> = lists.into_iter().flatten().map(String::as_str).collect();
        for patch in self.patches.iter().chain(&self.patches_json6902) {
            paths.push(&patch.path);
        }
        for replacement in &self.replacements {
            paths.push(&replacement.path);
        }
        for generator in self
            .config_map_generator
            .iter()
            .chain(&self.secret_generator)
        {
            paths.extend(generator.paths());
        }
        paths.retain(|path| !path.is_empty() && !is_inline(path));
        paths
    }
}

impl Generator {
    /// Iterates over the paths of the files that the generator reads, unresolved.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        // An entry of `files` is `PATH` or `KEY=PATH`.
        let files = self
            .files
            .iter()
            .map(|file| file.split_once('=').map_or(file.as_str(), |(_, path)| path));
        files.chain(self.envs.iter().chain(&self.env).map(String::as_str))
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
