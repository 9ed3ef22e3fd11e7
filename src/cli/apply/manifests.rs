//! The objects that come out: mutated ones, patched targets and generated ones.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use lintel_engine::eval::{Finding, WriteKind};
use lintel_object::{Fields, yaml};
use serde_json::Value;

use super::text::resource_path;
use crate::cli::offline::ObjectResult;

fn document(object: &Value) -> String {
    format!("{}---\n", yaml::write(object))
}

fn writes<'a>(judgement: &'a ObjectResult) -> impl Iterator<Item = (&'a Finding<'a>, &'a Value)> {
    let changed = |finding: &'a Finding| {
        finding
            .writes
            .iter()
            .filter(|it| it.change != WriteKind::None)
            .map(move |it| (finding, &it.object))
    };
    judgement.findings.iter().flat_map(changed)
}

/// Every object in its final form, changed or not, so that the output can be applied in place of
/// the input.
pub fn write_all(out: &mut impl Write, judgements: &[ObjectResult]) -> io::Result<()> {
    let mut objects = judgements.iter().flat_map(|judgement| {
        [judgement.patched()]
            .into_iter()
            .chain(writes(judgement).map(|(_, object)| object))
    });
    objects.try_for_each(|object| out.write_all(document(object).as_bytes()))
}

pub fn show_changes(out: &mut impl Write, judgements: &[ObjectResult]) -> io::Result<()> {
    for judgement in judgements {
        let mut before = &judgement.object;
        let changing = judgement
            .stages
            .iter()
            .filter(|(_, after)| std::mem::replace(&mut before, after) != after);
        let names: Vec<_> = changing.map(|(policy, _)| policy.name.as_str()).collect();
        let mutated = (!names.is_empty()).then(|| (names.join(", "), judgement.patched()));
        for (policies, object) in mutated
            .into_iter()
            .chain(writes(judgement).map(|(finding, object)| (finding.policy.name.clone(), object)))
        {
            write!(
                out,
                "\npolicy {policies} applied to {}:\n{}",
                resource_path(&judgement.object),
                document(object)
            )?;
        }
    }
    Ok(())
}

/// Into one file, or into a folder under Kyverno's file names.
pub fn save(path: &Path, judgements: &[ObjectResult]) -> anyhow::Result<()> {
    let failed = || format!("cannot write {}", path.display());
    if path
        .extension()
        .is_some_and(|extension| extension == "yaml" || extension == "yml")
    {
        let mut text = Vec::new();
        write_all(&mut text, judgements)?;
        return path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(path, text))
            .with_context(failed);
    }
    let mut files = BTreeMap::<String, String>::new();
    let mut add = |stem: &str, suffix: &str, object| {
        // A name from a manifest must not choose the folder.
        *files
            .entry(format!(
                "{}-{suffix}.yaml",
                stem.replace(['/', '\\', '\0'], "_")
            ))
            .or_default() += &document(object);
    };
    for judgement in judgements {
        add(judgement.object.name(), "mutated", judgement.patched());
        for (finding, object) in writes(judgement) {
            match finding.rule.body.rule_type() {
                "generate" => add(&finding.policy.name, "generated", object),
                _ => add(judgement.object.name(), "mutated", object),
            }
        }
    }
    fs::create_dir_all(path)
        .and_then(|()| {
            files
                .iter()
                .try_for_each(|(name, text)| fs::write(path.join(name), text))
        })
        .with_context(failed)
}
