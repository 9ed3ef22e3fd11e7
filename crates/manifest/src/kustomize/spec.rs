//! What a `kustomization.yaml` may say.

use std::collections::BTreeMap;

use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::Value;

pub type Pairs = BTreeMap<String, String>;

/// Fields of kustomize's that lintel lacks, with what to use in their place.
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
/// The same for the items of lists.
const UNSUPPORTED_IN_ITEMS: [(&str, &str, Option<&str>); 4] = [
    ("labels", "fields", Some("patches")),
    ("images", "tagSuffix", Some("newTag")),
    ("configMapGenerator", "env", Some("envs")),
    ("secretGenerator", "env", Some("envs")),
];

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Kind {
    #[default]
    Kustomization,
    Component,
}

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

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Behavior {
    #[default]
    Create,
    Merge,
    Replace,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GeneratorOptions {
    pub labels: Pairs,
    pub annotations: Pairs,
    pub immutable: bool,
    pub disable_name_suffix_hash: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Patch {
    pub path: String,
    pub patch: String,
    pub target: Option<Target>,
    pub options: PatchOptions,
}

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

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PatchOptions {
    pub allow_name_change: bool,
    pub allow_kind_change: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Labels {
    pub pairs: Pairs,
    pub include_selectors: bool,
    pub include_templates: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Image {
    pub name: String,
    pub new_name: String,
    pub new_tag: String,
    pub digest: String,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BuildMetadata {
    OriginAnnotations,
    TransformerAnnotations,
    ManagedByLabel,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SortOptions {
    pub order: Order,
    pub legacy_sort_options: Option<KindOrder>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Legacy,
    Fifo,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KindOrder {
    pub order_first: Vec<String>,
    pub order_last: Vec<String>,
}

impl Spec {
    pub fn read(document: &Value) -> Result<Self, FieldError> {
        if document
            .entries(&[])
            .all(|(key, value)| value.is_null() || key == "apiVersion" || key == "kind")
        {
            return Err(
                FieldError::new(&FieldPath::ROOT, "the kustomization is empty")
                    .help("list its `resources`"),
            );
        }
        refuse_unsupported(document)?;
        let wanted = match document.kind() {
            "Component" => "kustomize.config.k8s.io/v1alpha1",
            _ => "kustomize.config.k8s.io/v1beta1",
        };
        if !["", wanted].contains(&document.api_version()) {
            let message = format!("found `{}`", document.api_version());
            return Err(FieldError::new(&FieldPath::of(&["apiVersion"]), message)
                .help(format!("use `{wanted}`")));
        }
        let spec: Self = decode(document, &FieldPath::ROOT)?;
        if spec
            .sort_options
            .as_ref()
            .is_some_and(|it| it.order == Order::Fifo && it.legacy_sort_options.is_some())
        {
            return Err(FieldError::new(
                &FieldPath::of(&["sortOptions", "legacySortOptions"]),
                "needs `order: legacy`",
            ));
        }
        match spec
            .config_map_generator
            .iter()
            .position(|generator| generator.secret_type.is_some())
        {
            Some(at) => Err(FieldError::new(
                &FieldPath::of(&["configMapGenerator"]).index(at),
                "only a Secret has a `type`",
            )),
            None => Ok(spec),
        }
    }

    /// The files and folders that it names, as written.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let generators = self
            .config_map_generator
            .iter()
            .chain(&self.secret_generator);
        let data = generators.flat_map(|it| {
            let files = it
                .files
                .iter()
                .map(|file| file.split_once('=').map_or(file.as_str(), |(_, path)| path));
            files.chain(it.envs.iter().map(String::as_str))
        });
        let named = self
            .resources
            .iter()
            .chain(&self.components)
            .chain(self.patches.iter().map(|patch| &patch.path));
        named
            .map(String::as_str)
            .chain(data)
            .filter(|path| !path.is_empty())
    }
}

fn refuse_unsupported(document: &Value) -> Result<(), FieldError> {
    let at_top = UNSUPPORTED.map(|(field, other)| (FieldPath::ROOT, document, field, other));
    let in_items = UNSUPPORTED_IN_ITEMS
        .into_iter()
        .flat_map(|(list, field, other)| {
            let items = document.list(&[list]).iter().enumerate();
            items
                .map(move |(index, item)| (FieldPath::of(&[list]).index(index), item, field, other))
        });
    let Some((at, _, field, other)) = at_top
        .into_iter()
        .chain(in_items)
        .find(|(_, map, it, _)| map.get(it).is_some())
    else {
        return Ok(());
    };
    Err(
        FieldError::new(&at.key(field), format!("lintel does not support `{field}`")).help(
            match other {
                Some(other) => format!("use `{other}`"),
                None => "give lintel the output of `kustomize build`".into(),
            },
        ),
    )
}
