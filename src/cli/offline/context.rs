//! The Context and ClusterResource files of Kyverno's CLI, and JSON payloads.

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use lintel_object::{Fields, json};
use serde::Deserialize;
use serde_json::Value;

use super::{OfflineCluster, values};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    spec: Contents,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Contents {
    /// Objects, or the paths of files of them.
    resources: Vec<Value>,
    crds: Vec<PathBuf>,
    images: Vec<Value>,
}

impl OfflineCluster {
    /// Has a Context or ClusterResource file answer lookups.
    pub fn learn(&mut self, file: &Path) -> Result<(), lintel_manifest::Error> {
        let Contents {
            resources,
            crds,
            images,
        } = values::read::<File>(Some(file))?.spec;
        let (named, objects): (Vec<_>, Vec<_>) = resources.into_iter().partition(Value::is_string);
        let paths = named
            .iter()
            .map(|path| PathBuf::from(path.text(&[])))
            .chain(crds);
        let paths: Vec<_> = paths
            .map(|path| file.parent().unwrap_or(file).join(path))
            .collect();
        self.objects.extend(
            objects.into_iter().chain(
                lintel_manifest::read_objects(&paths)?
                    .items
                    .into_iter()
                    .map(|it| it.value),
            ),
        );
        self.images.extend(images);
        Ok(())
    }
}

/// A file of JSON or YAML that need not be a Kubernetes object. As in Kyverno, its numbers are
/// doubles.
pub fn read_payload(file: &Path) -> anyhow::Result<Value> {
    fn widen(value: &mut Value) {
        match value {
            Value::Number(number) => *value = number.as_f64().into(),
            Value::Array(items) => items.iter_mut().for_each(widen),
            Value::Object(map) => map.values_mut().for_each(widen),
            _ => {}
        }
    }
    let text = lintel_manifest::read_text(file)?;
    let parsed = if file
        .extension()
        .is_some_and(|it| it == "yaml" || it == "yml")
    {
        lintel_object::yaml::parse(&text).map_err(|error| anyhow::anyhow!("{error}"))
    } else {
        json::parse(text.as_bytes()).map_err(Into::into)
    };
    let mut payload =
        parsed.with_context(|| format!("cannot read the payload {}", file.display()))?;
    widen(&mut payload);
    Ok(payload)
}
