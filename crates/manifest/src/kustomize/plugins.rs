//! The built-in plugins that `generators` and `transformers` list. Each is an object with
//! `apiVersion: builtin`, and runs the same code as the corresponding field of a kustomization.

use std::sync::Arc;

use lintel_object::FieldPath;
use lintel_object::Fields;
use lintel_object::decode::{Strictness, decode_with};
use serde::Deserialize;
use serde_json::{Value, json};

use super::budget::Budget;
use super::field_spec::FieldSpec;
use super::folder::{Folder, plugin_annotation};
use super::generators::{self, Generated};
use super::images::{self, Override};
use super::names::{self, Affix, Move};
use super::replacements::{self, Replacement};
use super::resource_set::{Provenance, Resource, ResourceSet};
use super::setting::{Setting, is_inline};
use super::spec::{
    Generator, GeneratorOptions, Image, Pairs, Patch, RUN_HELM, RUN_PLUGIN, Replicas,
};
use super::{labels, non_empty_or, parse_objects, patches, set_metadata, transformers, value_add};
use crate::{Error, Item};

/// The fields of the built-in transformers. Each kind reads a few of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Transformer {
    field_specs: Option<Vec<FieldSpec>>,
    annotations: Pairs,
    labels: Pairs,
    image_tag: Image,
    prefix: String,
    suffix: String,
    replica: Replicas,
    replacements: Vec<Replacement>,
    json_op: String,
    paths: Vec<String>,
    patches: String,
}

/// Runs a generator, and adds its object to `set`.
pub fn generate(folder: &Folder, plugin: &Resource, set: &mut ResourceSet) -> Result<(), Error> {
    let at = Setting::root(folder, &plugin.origin);
    let config = &plugin.value;
    let provenance = Provenance::Generator(annotation(plugin));
    let kind = match builtin_kind(config, &at)? {
        "ConfigMapGenerator" => Generated::ConfigMap,
        "SecretGenerator" => Generated::Secret,
        "IAMPolicyGenerator" => {
            let item = Item {
                value: workload_identity(config, &at)?,
                origin: at.origin(),
            };
            return set.append(Resource::new(item, provenance));
        }
        "HelmChartInflationGenerator" => {
            return Err(at
                .key("kind")
                .needs_kustomize("lintel does not render Helm charts", RUN_HELM));
        }
        other => {
            return Err(at
                .key("kind")
                .error(format!("there is no built-in generator {other}")));
        }
    };

    let mut generator: Generator = at.decode(config, Strictness::Loose)?;
    generator.name = non_empty_or(&generator.name, config.name()).into();
    generator.namespace = non_empty_or(&generator.namespace, config.namespace()).into();
    // Only a kustomization may use the older field.
    generator.env = None;
    let resource = generators::generate(
        kind,
        &generator,
        &GeneratorOptions::default(),
        provenance,
        &at,
    )?;
    generators::add_to_set(resource, generator.behavior, set)
}

/// Returns the ServiceAccount that an IAMPolicyGenerator ties to one of Google Cloud.
fn workload_identity(config: &Value, at: &Setting) -> Result<Value, Error> {
    if config.text(&["cloud"]) != "gke" {
        return Err(at.key("cloud").error("the only cloud is `gke`"));
    }
    let account = format!(
        "{}@{}.iam.gserviceaccount.com",
        config.text(&["serviceAccount", "name"]),
        config.text(&["serviceAccount", "projectId"])
    );
    let mut object = json!({"apiVersion": "v1", "kind": "ServiceAccount"});
    set_metadata(
        &mut object,
        "annotations",
        json!({"iam.gke.io/gcp-service-account": account}),
    );
    for field in ["name", "namespace"] {
        let text = config.text(&["kubernetesService", field]);
        if !text.is_empty() {
            set_metadata(&mut object, field, text);
        }
    }
    Ok(object)
}

/// Runs a transformer on `set`.
pub fn transform(
    folder: &Folder,
    plugin: &Resource,
    set: &mut ResourceSet,
    budget: &mut Budget,
) -> Result<(), Error> {
    let at = Setting::root(folder, &plugin.origin);
    let config = &plugin.value;
    let kind = builtin_kind(config, &at)?;
    let transformer: Transformer = at.decode(config, Strictness::Loose)?;
    let fields = transformer.field_specs.as_deref().unwrap_or_default();

    match kind {
        "AnnotationsTransformer" => labels::add_pairs(
            &transformer.annotations,
            fields,
            &at.key("annotations"),
            set,
        ),
        "LabelTransformer" => {
            labels::add_pairs(&transformer.labels, fields, &at.key("labels"), set)
        }
        "HashTransformer" => {
            generators::add_hash_suffixes(set);
            Ok(())
        }
        "ImageTagTransformer" => {
            let image = Override::compile(&transformer.image_tag, &at.key("imageTag"))?;
            images::replace(&[image], fields, set)
        }
        "NamespaceTransformer" => {
            let to_namespace = Move {
                namespace: config.namespace(),
                fields,
                options: at.decode(config, Strictness::Loose)?,
                origin: at.key("metadata").key("namespace").origin(),
            };
            to_namespace.apply_to_all(set)
        }
        "PrefixTransformer" => transformer.add_affixes(&[Affix::Prefix], &at, set),
        "SuffixTransformer" => transformer.add_affixes(&[Affix::Suffix], &at, set),
        "PrefixSuffixTransformer" => {
            transformer.add_affixes(&[Affix::Prefix, Affix::Suffix], &at, set)
        }
        "PatchTransformer" => patches::apply(&at.decode(config, Strictness::Loose)?, &at, set),
        "PatchJson6902Transformer" => {
            let patch = Patch {
                patch: transformer.json_op,
                ..at.decode(config, Strictness::Loose)?
            };
            patches::apply_json_6902(&patch, "jsonOp", &at, set)
        }
        "PatchStrategicMergeTransformer" => {
            let mut all = patches::read_strategic_merges(&transformer.paths, &at.key("paths"))?;
            all.extend(parse_objects(
                &at.key("patches").inline_documents(&transformer.patches),
            )?);
            patches::apply_strategic_merges(all, &at, set)
        }
        "ReplacementTransformer" => replacements::apply_all(
            &transformer.replacements,
            &at.key("replacements"),
            set,
            budget,
        ),
        "ReplicaCountTransformer" => {
            transformers::set_replicas(&transformer.replica, fields, &at.key("replica"), set)
        }
        "ValueAddTransformer" => value_add::apply(&at.decode(config, Strictness::Loose)?, &at, set),
        other => Err(at
            .key("kind")
            .error(format!("there is no built-in transformer {other}"))),
    }
}

impl Transformer {
    fn add_affixes(
        &self,
        affixes: &[Affix],
        at: &Setting,
        set: &mut ResourceSet,
    ) -> Result<(), Error> {
        let Some(fields) = &self.field_specs else {
            return Err(at.error("`fieldSpecs` is required; for names, list `path: metadata/name`"));
        };
        for &affix in affixes {
            let text = match affix {
                Affix::Prefix => &self.prefix,
                Affix::Suffix => &self.suffix,
            };
            names::add_affix(affix, text, fields, set)?;
        }
        Ok(())
    }
}

/// Returns the kind of a plugin. Any that is not built in is a program, which only kustomize runs.
fn builtin_kind<'a>(config: &'a Value, at: &Setting) -> Result<&'a str, Error> {
    if config.api_version() != "builtin" {
        let message = format!(
            "lintel does not run the plugin {} of {}",
            config.kind(),
            config.api_version()
        );
        return Err(at.key("apiVersion").needs_kustomize(message, RUN_PLUGIN));
    }
    Ok(config.kind())
}

/// Returns the YAML that identifies a plugin in a `buildMetadata` annotation.
pub fn annotation(plugin: &Resource) -> Arc<str> {
    match &plugin.provenance {
        Provenance::File(file) => plugin_annotation(file, &plugin.value),
        Provenance::Generator(annotation) => annotation.clone(),
    }
}

/// Returns the paths of the files that a plugin of any kind may read, unresolved.
pub fn paths(config: &Value) -> Vec<String> {
    let generator: Generator =
        decode_with(config, &FieldPath::ROOT, Strictness::Loose).unwrap_or_default();
    let mut paths: Vec<_> = generator.paths().collect();
    paths.extend([config.text(&["path"]), config.text(&["targetFilePath"])]);
    paths.extend(config.list(&["paths"]).iter().filter_map(Value::as_str));
    paths.extend(
        config
            .list(&["replacements"])
            .iter()
            .map(|entry| entry.text(&["path"])),
    );
    paths.retain(|path| !path.is_empty() && !is_inline(path));
    paths.into_iter().map(str::to_owned).collect()
}
