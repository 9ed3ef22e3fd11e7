//! `configMapGenerator` and `secretGenerator`.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::{FieldPath, Fields, json};
use ring::digest;
use serde_json::{Map, Value, json};

use super::as_texts;
use super::folder::Folder;
use super::spec::{Behavior, Generator};
use crate::kustomize::resource_set::{Resource, ResourceSet, label};
use crate::{Error, Item, text_of};

pub fn run(folder: &Folder, set: &mut ResourceSet) -> Result<(), Error> {
    let lists = [
        (
            "ConfigMap",
            "configMapGenerator",
            &folder.spec.config_map_generator,
        ),
        ("Secret", "secretGenerator", &folder.spec.secret_generator),
    ];
    for (kind, field, generators) in lists {
        for (index, generator) in generators.iter().enumerate() {
            let at = FieldPath::of(&[field]).index(index);
            let item = Item {
                value: generate(folder, kind, generator, &at)?,
                origin: folder.origin.at(&at),
            };
            let mut resource = Resource::new(item, folder.plugin(&format!("{kind}Generator")));
            let options = [&folder.spec.generator_options, &generator.options];
            resource.wants_hash = !options.iter().any(|it| it.disable_name_suffix_hash);
            absorb(resource, generator.behavior, set)?;
        }
    }
    Ok(())
}

fn generate(
    folder: &Folder,
    kind: &str,
    generator: &Generator,
    at: &FieldPath,
) -> Result<Value, Error> {
    if generator.name.is_empty() {
        return Err(folder.error(at, "`name` is required"));
    }
    let mut object =
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": generator.name}});
    if !generator.namespace.is_empty() {
        object
            .map_mut(&["metadata"])
            .insert("namespace".into(), generator.namespace.as_str().into());
    }
    if kind == "Secret" {
        let secret_type = generator
            .secret_type
            .as_deref()
            .filter(|it| !it.is_empty())
            .unwrap_or("Opaque");
        object.map_mut(&[]).extend([
            ("type".into(), secret_type.into()),
            ("data".into(), Map::new().into()),
        ]);
    }
    for options in [&folder.spec.generator_options, &generator.options] {
        for (map, pairs) in [
            ("labels", &options.labels),
            ("annotations", &options.annotations),
        ] {
            for (key, text) in pairs {
                object
                    .map_mut(&["metadata", map])
                    .insert(key.clone(), text.as_str().into());
            }
        }
        object
            .map_mut(&[])
            .extend(options.immutable.then(|| ("immutable".into(), true.into())));
    }
    for (key, bytes) in data(folder, generator, at)? {
        let (map, text) = match str::from_utf8(&bytes) {
            _ if kind == "Secret" => ("data", base64(&bytes)),
            Ok(text) => ("data", text.into()),
            Err(_) => ("binaryData", base64(&bytes)),
        };
        object.map_mut(&[map]).insert(key, text.into());
    }
    Ok(object)
}

/// Errors name keys and never values, which may be a Secret's.
fn data(
    folder: &Folder,
    generator: &Generator,
    at: &FieldPath,
) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let mut data = BTreeMap::new();
    let mut add =
        |key: &str, value: Vec<u8>, at: &FieldPath| match data.insert(key.to_owned(), value) {
            Some(_) => Err(folder.error(at, format!("the key `{key}` is given twice"))),
            None => Ok(()),
        };
    for (index, written) in generator.envs.iter().enumerate() {
        let at = at.key("envs").index(index);
        let text = text_of(&folder.file(written, &at)?)?;
        let lines = text
            .trim_start_matches('\u{FEFF}')
            .lines()
            .map(str::trim_start);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with(['#', '='])) {
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            add(key, value.into(), &at)?;
        }
    }
    for (index, literal) in generator.literals.iter().enumerate() {
        let at = at.key("literals").index(index);
        let pair = literal.split_once('=').filter(|(key, _)| !key.is_empty());
        let (key, value) = pair.ok_or_else(|| folder.error(&at, "write KEY=VALUE"))?;
        let unquoted = ['"', '\'']
            .into_iter()
            .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        add(key, unquoted.unwrap_or(value).into(), &at)?;
    }
    for (index, written) in generator.files.iter().enumerate() {
        let at = at.key("files").index(index);
        let (key, path) = written
            .split_once('=')
            .unwrap_or((written.rsplit('/').next().unwrap_or(written), written));
        if key.is_empty() || path.is_empty() || path.contains('=') {
            return Err(folder.error(&at, "write PATH or KEY=PATH"));
        }
        let file = folder.file(path, &at)?;
        add(
            key,
            std::fs::read(&file).map_err(|error| Error::in_file(&file, error))?,
            &at,
        )?;
    }
    Ok(data)
}

/// The line breaks count towards the hash.
fn base64(bytes: &[u8]) -> String {
    const WIDTH: usize = 70;
    let text = BASE64_STANDARD.encode(bytes);
    if text.len() < WIDTH {
        return text;
    }
    text.as_bytes()
        .chunks(WIDTH)
        .map(|line| String::from_utf8_lossy(line) + "\n")
        .collect()
}

fn absorb(mut new: Resource, behavior: Behavior, set: &mut ResourceSet) -> Result<(), Error> {
    let id = new.id().clone();
    let name = label(&new.value);
    let found: Vec<_> = set
        .with_any_id(&id)
        .map(|(at, old)| (at, old.origin.clone()))
        .collect();
    let at = match (found.as_slice(), behavior) {
        ([], Behavior::Create) => return set.append(new),
        ([], _) => return Err(new.error(format!("{name} does not exist; cannot merge or replace"))),
        ([(_, old)], Behavior::Create) => {
            return Err(new.error(format!(
                "{name} exists at {old}; behavior must be merge or replace"
            )));
        }
        ([(at, _)], _) => *at,
        ([(_, one), (_, other), ..], _) => {
            return Err(new.error(format!(
                "found multiple objects that were once {name}: at {one} and at {other}"
            )));
        }
    };
    set.edit(at, |old| {
        for map in ["labels", "annotations"] {
            as_texts(&mut old.value, map);
        }
        let mut kept = vec![&["metadata", "labels"][..], &["metadata", "annotations"]];
        if behavior == Behavior::Merge {
            kept.extend([&["data"][..], &["binaryData"]]);
            new.value
                .map_mut(&[])
                .retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
        } else {
            (old.origin, old.made_by) = (new.origin.clone(), new.made_by.clone());
        }
        for keys in kept {
            for (key, value) in old.value.entries(keys) {
                new.value
                    .map_mut(keys)
                    .entry(key)
                    .or_insert_with(|| json::text(value).into());
            }
        }
        let metadata = new.value.map_mut(&["metadata"]);
        metadata.remove("namespace");
        metadata.insert("name".into(), old.value.name().into());
        metadata.extend(
            Some(old.value.namespace())
                .filter(|it| !it.is_empty())
                .map(|it| ("namespace".into(), it.into())),
        );
        old.value = new.value.take();
        old.wants_hash &= new.wants_hash;
    });
    Ok(())
}

/// Ten characters that follow from the content, so that a change of it restarts the Pods that use
/// it.
pub fn hash(object: &Value) -> String {
    let (more, is_secret) = if object.kind() == "Secret" {
        ("stringData", true)
    } else {
        ("binaryData", false)
    };
    let or_blank = |field: &str| object.get(field).cloned().unwrap_or_else(|| "".into());
    let mut content = json!({"data": or_blank("data"), "kind": object.kind(), "name": ""});
    content
        .map_mut(&[])
        .extend(is_secret.then(|| ("type".into(), or_blank("type"))));
    content.map_mut(&[]).extend(
        object
            .get(more)
            .filter(|it| it.is_object())
            .map(|it| (more.into(), it.clone())),
    );
    let text = json::text(&content)
        .replace('\u{2028}', "\\u2028")
        .replace('\u{2029}', "\\u2029");
    // Without these five, the digits cannot spell a word.
    let harmless = |digit| {
        "013ae"
            .chars()
            .zip("ghkmt".chars())
            .find(|(from, _)| *from == digit)
            .map_or(digit, |it| it.1)
    };
    hex::encode(digest::digest(&digest::SHA256, text.as_bytes()))
        .chars()
        .take(10)
        .map(harmless)
        .collect()
}
