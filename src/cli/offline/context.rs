//! Reads JSON payloads, and the Context and ClusterResource files of Kyverno's CLI.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use lintel_manifest::{Documents, KustomizeOptions};
use lintel_object::{json, yaml};
use serde::Deserialize;
use serde_json::{Number, Value};

use super::{OfflineCluster, values};

/// A Context or ClusterResource file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    spec: Contents,
}

/// The `spec` of a [`File`]. Paths are relative to the file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Contents {
    /// Each is an object, or the path of a manifest.
    resources: Vec<Value>,
    crds: Vec<PathBuf>,
    images: Vec<Value>,
}

impl OfflineCluster {
    /// Adds the objects and images of a Context or ClusterResource file.
    pub fn load_context_file(
        &mut self,
        file: &Path,
        options: &KustomizeOptions,
    ) -> Result<(), lintel_manifest::Error> {
        let contents = values::read_first_document::<File>(Some(file))?.spec;
        let folder = file.parent().unwrap_or(file);

        let mut paths = Vec::new();
        for resource in contents.resources {
            match resource {
                Value::String(path) => paths.push(folder.join(path)),
                object => self.objects.push(object),
            }
        }
        paths.extend(contents.crds.iter().map(|path| folder.join(path)));

        let documents = Documents::read_with(&paths, options)?;
        for item in documents.map_objects(|objects| objects)?.items {
            self.objects.push(item.value);
        }
        self.images.extend(contents.images);
        Ok(())
    }
}

/// Reads a JSON or YAML file that need not be a Kubernetes object. As in Kyverno, all its numbers
/// become doubles.
pub fn read_payload(file: &Path) -> anyhow::Result<Value> {
    let text = lintel_manifest::read_text(file)?;
    let is_yaml = file
        .extension()
        .is_some_and(|extension| extension == "yaml" || extension == "yml");
    let parsed = if is_yaml {
        yaml::parse(&text).map_err(|error| anyhow!("{error}"))
    } else {
        json::parse(text.as_bytes()).map_err(Into::into)
    };
    let mut payload =
        parsed.with_context(|| format!("cannot read the payload {}", file.display()))?;
    convert_numbers(&mut payload, |number| number.as_f64().into());
    Ok(payload)
}

/// Turns a payload's whole doubles back into integers, so that it is printed as it was written.
pub fn with_whole_numbers(mut payload: Value) -> Value {
    /// Up to here, a double holds every integer.
    const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    convert_numbers(&mut payload, |number| match number.as_f64() {
        Some(double) if double.fract() == 0.0 && double.abs() < MAX_EXACT => (double as i64).into(),
        _ => number.clone().into(),
    });
    payload
}

fn convert_numbers(value: &mut Value, convert: fn(&Number) -> Value) {
    match value {
        Value::Number(number) => *value = convert(number),
        Value::Array(items) => {
            for item in items {
                convert_numbers(item, convert);
            }
        }
        Value::Object(map) => {
            for item in map.values_mut() {
                convert_numbers(item, convert);
            }
        }
        _ => {}
    }
}
