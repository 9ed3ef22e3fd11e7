//! The policy, and the objects that stand for a cluster.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use lintel_engine::dialect::ocm;
use lintel_engine::dialect::ocm::ConfigurationPolicy;
use lintel_manifest::{Item, STDIN};
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId, json};
use serde_json::{Value, json};

use super::mappings::Kinds;
use crate::cli::terminal::complain;

/// The document and its compiled form, set to inform and to watch nothing.
pub fn policy(file: &Path) -> anyhow::Result<(Value, Arc<ConfigurationPolicy>)> {
    let mut found = Vec::new();
    let bundle = lintel_manifest::Documents::read(&[file])?.into_policy_items()?;
    for warning in bundle.warnings.iter() {
        complain("warning", warning);
    }
    for Item { value, origin } in bundle.items {
        for (index, template) in value.list(&["spec", "policy-templates"]).iter().enumerate() {
            let at = FieldPath::from_keys(&["spec", "policy-templates"])
                .index(index)
                .key("objectDefinition");
            found.push(Item {
                value: template.at(&["objectDefinition"]).clone(),
                origin: origin.at(&at),
            });
        }
        found.push(Item { value, origin });
    }
    let mut policies = found
        .into_iter()
        .filter(|item| item.value.kind() == "ConfigurationPolicy");
    let Item {
        value: mut document,
        origin,
    } = policies
        .next()
        .with_context(|| format!("{} holds no ConfigurationPolicy", file.display()))?;
    policies.try_for_each(|_| {
        writeln!(
            io::stdout(),
            "Ignoring additional ConfigurationPolicy in input policy"
        )
    })?;

    document.get_mut("spec").into_iter().for_each(ocm::respell);
    document.remove_at(&[], "status");
    let interval = json!({"compliant": "10s", "noncompliant": "10s"});
    json::overlay(
        &mut document,
        &json!({"spec": {"remediationAction": "inform", "evaluationInterval": interval}}),
    );
    document
        .map_mut(&["metadata"])
        .entry("namespace")
        .or_insert("default".into());
    let compiled = ocm::compile_stored(&document).map_err(|error| origin.error_at_line(&error))?;
    Ok((
        document,
        compiled
            .configuration
            .context("it is no ConfigurationPolicy")?,
    ))
}

pub fn status(file: &Path) -> anyhow::Result<Value> {
    let first = lintel_manifest::read(&[file], DuplicateKeys::LastWins)?
        .items
        .into_iter()
        .next();
    first
        .map(|item| item.value)
        .filter(Value::is_object)
        .with_context(|| format!("{} holds no status", file.display()))
}

pub fn objects(paths: &[PathBuf], kinds: &Kinds) -> anyhow::Result<BTreeMap<ObjectId, Arc<Value>>> {
    let bundle = lintel_manifest::read_objects(&files(paths)?)?;
    for warning in bundle.warnings.iter() {
        complain("warning", warning);
    }
    let mut objects = BTreeMap::new();
    for Item { mut value, origin } in bundle.items {
        let Some((_, is_namespaced)) =
            kinds.get(&(value.api_version().into(), value.kind().into()))
        else {
            let message = format!(
                "no matches for kind {:?} in version {:?}",
                value.kind(),
                value.api_version()
            );
            let help =
                "if this is a custom resource, give it an entry in the file of --mappings-file";
            bail!(origin.error_at_line(
                &FieldError::new(&FieldPath::from_keys(&["kind"]), message).help(help)
            ));
        };
        let namespace = Some(value.namespace())
            .filter(|it| !it.is_empty())
            .unwrap_or("default")
            .to_owned();
        let metadata = value.map_mut(&["metadata"]);
        metadata.retain(|key, _| {
            ![
                "namespace",
                "resourceVersion",
                "uid",
                "creationTimestamp",
                "selfLink",
            ]
            .contains(&&**key)
        });
        metadata.extend(is_namespaced.then(|| ("namespace".into(), namespace.into())));
        objects
            .entry(ObjectId::from_object(&value))
            .or_insert(value.into());
    }
    let default = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
    objects
        .entry(ObjectId::from_object(&default))
        .or_insert(default.into());
    Ok(objects)
}

/// As upstream, a folder is read one level deep, and a pipe is read even without `-`.
fn files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        for entry in walkdir::WalkDir::new(path).max_depth(1).sort_by_file_name() {
            let file = entry?.into_path();
            let is_manifest = file
                .extension()
                .is_some_and(|it| it == "yaml" || it == "yml" || it == "json");
            files.extend((is_manifest && file.is_file()).then_some(file));
        }
    }
    if !io::stdin().is_terminal() && !files.iter().any(|file| file == STDIN) {
        files.push(STDIN.into());
    }
    Ok(files)
}
