//! Writes the resulting objects: mutated inputs, mutated targets and generated objects.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use lintel_engine::eval::WriteKind;
use lintel_engine::model::RuleBody;
use lintel_object::{Fields, yaml};
use serde_json::Value;

use super::evaluate::EvaluatedObject;
use super::rows::resource_path;
use crate::cli::offline::ObjectResult;

/// Writes every object in its final form, changed or not, so that the output can be applied in
/// place of the input.
pub fn write_all(out: &mut impl Write, objects: &[EvaluatedObject]) -> io::Result<()> {
    for EvaluatedObject { result, .. } in objects {
        out.write_all(to_document(result.patched()).as_bytes())?;
        for (_, write) in result.effective_writes() {
            out.write_all(to_document(&write.object).as_bytes())?;
        }
    }
    Ok(())
}

/// Writes only the objects that were changed or generated, each under a line that names the
/// policies responsible.
pub fn write_changed(out: &mut impl Write, objects: &[EvaluatedObject]) -> io::Result<()> {
    for EvaluatedObject { result, .. } in objects {
        let mut write_object = |policies: &str, object: &Value| {
            let input = resource_path(&result.object);
            let document = to_document(object);
            write!(out, "\npolicy {policies} applied to {input}:\n{document}")
        };
        let policies = mutating_policies(result);
        if !policies.is_empty() {
            write_object(&policies.join(", "), result.patched())?;
        }
        for (finding, write) in result.effective_writes() {
            write_object(finding.policy.id.name(), &write.object)?;
        }
        // Scripts that were written for Kyverno look for this line.
        if result
            .effective_writes()
            .any(|(_, write)| write.kind == WriteKind::Generate)
        {
            writeln!(out, "\nGenerate:\nGeneration completed successfully.")?;
        }
    }
    Ok(())
}

/// The names of the policies that actually changed the object.
fn mutating_policies<'a>(result: &ObjectResult<'a>) -> Vec<&'a str> {
    let mut names = Vec::new();
    let mut before = result.original();
    for stage in &result.stages {
        if stage.object != *before {
            names.push(stage.policy.id.name());
        }
        before = &stage.object;
    }
    names
}

/// Saves the objects for `--output`. A path that ends in `.yaml` or `.yml` is a file, and any other
/// path is a folder.
pub fn save(path: &Path, objects: &[EvaluatedObject]) -> anyhow::Result<()> {
    let is_file = path
        .extension()
        .is_some_and(|extension| extension == "yaml" || extension == "yml");
    let saved = if is_file {
        save_to_file(path, objects)
    } else {
        save_to_folder(path, objects)
    };
    saved.with_context(|| format!("cannot write {}", path.display()))
}

fn save_to_file(file: &Path, objects: &[EvaluatedObject]) -> io::Result<()> {
    let mut text = Vec::new();
    write_all(&mut text, objects)?;
    if let Some(folder) = file.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(file, text)
}

/// Uses Kyverno's file names: `OBJECT-mutated.yaml` and `POLICY-generated.yaml`.
fn save_to_folder(folder: &Path, objects: &[EvaluatedObject]) -> io::Result<()> {
    let mut files = BTreeMap::<String, String>::new();
    let mut append = |name: &str, suffix: &str, object: &Value| {
        // A name from a manifest must not be able to escape the folder.
        let name = name.replace(['/', '\\', '\0'], "_");
        let text = files.entry(format!("{name}-{suffix}.yaml")).or_default();
        text.push_str(&to_document(object));
    };
    for EvaluatedObject { result, .. } in objects {
        append(result.object.name(), "mutated", result.patched());
        for (finding, write) in result.effective_writes() {
            if matches!(finding.rule.body, RuleBody::Generate(_)) {
                append(finding.policy.id.name(), "generated", &write.object);
            } else {
                append(result.object.name(), "mutated", &write.object);
            }
        }
    }

    fs::create_dir_all(folder)?;
    for (name, text) in files {
        fs::write(folder.join(name), text)?;
    }
    Ok(())
}

fn to_document(object: &Value) -> String {
    format!("{}---\n", yaml::write(object))
}
