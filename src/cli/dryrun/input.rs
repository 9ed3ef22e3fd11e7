//! Reads the policy, the desired status, and the objects that stand in for a cluster.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use lintel_engine::dialect::ocm;
use lintel_engine::model::ocm::ConfigurationPolicy;
use lintel_engine::model::{PolicyKind, Scope};
use lintel_manifest::{Documents, Item, STDIN};
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId, json};
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::mappings::{Mapping, Mappings};
use crate::cli::offline::namespace_or_default;
use crate::cli::terminal::print_warnings;

/// The fields of `metadata` that an API server would set, and that are ignored in a manifest.
const SERVER_SET_METADATA: [&str; 4] = ["resourceVersion", "uid", "creationTimestamp", "selfLink"];

/// The objects that stand in for a cluster.
pub type Objects = BTreeMap<ObjectId, Arc<Value>>;

/// Reads the first ConfigurationPolicy in a file, and returns its document and its compiled form.
/// The policy is changed to only inform, and to poll instead of watching.
pub fn read_policy(file: &Path) -> anyhow::Result<(Value, Arc<ConfigurationPolicy>)> {
    let mut policies = find_configuration_policies(file)?.into_iter();
    let Item {
        value: mut document,
        origin,
    } = policies
        .next()
        .with_context(|| format!("{} holds no ConfigurationPolicy", file.display()))?;
    for _ in policies {
        writeln!(
            io::stdout(),
            "Ignoring additional ConfigurationPolicy in input policy"
        )?;
    }

    if let Some(spec) = document.get_mut("spec") {
        ocm::normalize_field_names(spec);
    }
    document.remove_at(&[], "status");
    let overrides = json!({
        "spec": {
            "remediationAction": "inform",
            "evaluationInterval": {"compliant": "10s", "noncompliant": "10s"},
        },
    });
    json::overlay(&mut document, &overrides);
    document
        .map_mut(&["metadata"])
        .entry("namespace")
        .or_insert("default".into());

    let compiled = ocm::compile_stored(&document).map_err(|error| origin.error_at_line(&error))?;
    let policy = compiled
        .configuration
        .context("it is no ConfigurationPolicy")?;
    Ok((document, policy))
}

/// Also finds the ConfigurationPolicies in the `policy-templates` of a Policy.
fn find_configuration_policies(file: &Path) -> anyhow::Result<Vec<Item>> {
    let bundle = Documents::read(&[file])?.into_policy_items()?;
    print_warnings(&bundle.warnings);

    let templates_path = ["spec", "policy-templates"];
    let mut found = Vec::new();
    for item in bundle.items {
        for (index, template) in item.value.list(&templates_path).iter().enumerate() {
            let at = FieldPath::from_keys(&templates_path)
                .index(index)
                .key("objectDefinition");
            found.push(Item {
                value: template.at(&["objectDefinition"]).clone(),
                origin: item.origin.at(&at),
            });
        }
        found.push(item);
    }
    let kind = PolicyKind::Configuration(Scope::Namespaced);
    found.retain(|item| item.value.kind() == kind.name());
    Ok(found)
}

pub fn read_status(file: &Path) -> anyhow::Result<Value> {
    let items = lintel_manifest::read(&[file], DuplicateKeys::LastWins)?.items;
    match items.into_iter().next() {
        Some(item) if item.value.is_object() => Ok(item.value),
        _ => bail!("{} holds no status", file.display()),
    }
}

/// Reads the objects. The first of two with the same id wins, and the Namespace `default` always
/// exists.
pub fn read_objects(paths: &[PathBuf], mappings: &Mappings) -> anyhow::Result<Objects> {
    let bundle = lintel_manifest::read_objects(&list_files(paths)?)?;
    print_warnings(&bundle.warnings);

    let mut objects = Objects::new();
    let mut add = |object: Value| {
        let id = ObjectId::from_object(&object);
        objects.entry(id).or_insert(object.into());
    };
    for Item { mut value, origin } in bundle.items {
        let Some(mapping) = mappings.get(value.api_version(), value.kind()) else {
            bail!(origin.error_at_line(&unknown_kind_error(&value)));
        };
        normalize_metadata(&mut value, mapping);
        add(value);
    }
    add(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}));
    Ok(objects)
}

fn unknown_kind_error(object: &Value) -> FieldError {
    let message = format!(
        "no matches for kind {:?} in version {:?}",
        object.kind(),
        object.api_version()
    );
    let help = "if this is a custom resource, give it an entry in the file of --mappings-file";
    FieldError::new(&FieldPath::from_keys(&["kind"]), message).help(help)
}

/// Drops the server-set fields, and makes the namespace agree with the scope of the kind.
fn normalize_metadata(object: &mut Value, mapping: &Mapping) {
    let namespace = namespace_or_default(object.namespace()).to_owned();
    let metadata = object.map_mut(&["metadata"]);
    for field in SERVER_SET_METADATA {
        metadata.remove(field);
    }
    if mapping.is_namespaced {
        metadata.insert("namespace".into(), namespace.into());
    } else {
        metadata.remove("namespace");
    }
}

/// As in OCM, a folder is read only one level deep, and piped input is read even without `-`.
fn list_files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        for entry in WalkDir::new(path).max_depth(1).sort_by_file_name() {
            let file = entry?.into_path();
            let extension = file.extension().and_then(|extension| extension.to_str());
            if matches!(extension, Some("yaml" | "yml" | "json")) && file.is_file() {
                files.push(file);
            }
        }
    }
    if !io::stdin().is_terminal() && !files.iter().any(|file| file == STDIN) {
        files.push(STDIN.into());
    }
    Ok(files)
}
