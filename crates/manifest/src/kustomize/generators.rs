//! The `configMapGenerator` and `secretGenerator` fields, and the hash suffix of the names that
//! they generate.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::{FieldPath, Fields, json};
use ring::digest;
use serde_json::{Map, Value, json};

use super::folder::Folder;
use super::resource_set::{Resource, ResourceSet, display_id};
use super::spec::{Behavior, Generator, GeneratorOptions};
use super::{non_empty_or, set_metadata, stringify_metadata};
use crate::{Error, Item, read_text};

/// Runs a folder's generators, and adds the results to `set` or merges them into it.
pub fn run(folder: &Folder, set: &mut ResourceSet) -> Result<(), Error> {
    let spec = &folder.spec;
    let lists = [
        (
            "ConfigMap",
            "configMapGenerator",
            &spec.config_map_generator,
        ),
        ("Secret", "secretGenerator", &spec.secret_generator),
    ];
    for (kind, field, generators) in lists {
        for (index, generator) in generators.iter().enumerate() {
            let at = FieldPath::from_keys(&[field]).index(index);
            let item = Item {
                value: generate(folder, kind, generator, &at)?,
                origin: folder.origin.at(&at),
            };
            let annotation = folder.plugin_annotation(&format!("{kind}Generator"));
            let mut resource = Resource::new(item, annotation);
            resource.needs_hash_suffix = !spec.generator_options.disable_name_suffix_hash
                && !generator.options.disable_name_suffix_hash;
            add_to_set(resource, generator.behavior, set)?;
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
        set_metadata(&mut object, "namespace", generator.namespace.as_str());
    }
    if kind == "Secret" {
        let secret_type = generator.secret_type.as_deref().unwrap_or_default();
        let fields = object.map_mut(&[]);
        fields.insert("type".into(), non_empty_or(secret_type, "Opaque").into());
        fields.insert("data".into(), Map::new().into());
    }
    apply_options(&mut object, &folder.spec.generator_options);
    apply_options(&mut object, &generator.options);

    for (key, bytes) in read_data(folder, generator, at)? {
        let (field, text) = match str::from_utf8(&bytes) {
            _ if kind == "Secret" => ("data", wrapped_base64(&bytes)),
            Ok(text) => ("data", text.into()),
            Err(_) => ("binaryData", wrapped_base64(&bytes)),
        };
        object.map_mut(&[field]).insert(key, text.into());
    }
    Ok(object)
}

fn apply_options(object: &mut Value, options: &GeneratorOptions) {
    for (field, pairs) in [
        ("labels", &options.labels),
        ("annotations", &options.annotations),
    ] {
        for (key, text) in pairs {
            object
                .map_mut(&["metadata", field])
                .insert(key.clone(), text.as_str().into());
        }
    }
    if options.immutable {
        object.map_mut(&[]).insert("immutable".into(), true.into());
    }
}

/// Collects a generator's `envs`, `literals` and `files`. Errors never include a value, because it
/// may belong to a Secret.
fn read_data(
    folder: &Folder,
    generator: &Generator,
    at: &FieldPath,
) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let mut data = BTreeMap::new();
    let mut add = |key: &str, value: Vec<u8>, at: &FieldPath| {
        if data.insert(key.to_owned(), value).is_some() {
            return Err(folder.error(at, format!("the key `{key}` is given twice")));
        }
        Ok(())
    };

    for (index, entry) in generator.envs.iter().enumerate() {
        let at = at.key("envs").index(index);
        let text = read_text(&folder.resolve_file(entry, &at)?)?;
        for (key, value) in parse_env_file(&text) {
            add(key, value.into(), &at)?;
        }
    }
    for (index, entry) in generator.literals.iter().enumerate() {
        let at = at.key("literals").index(index);
        let (key, value) =
            parse_literal(entry).ok_or_else(|| folder.error(&at, "write KEY=VALUE"))?;
        add(key, value.into(), &at)?;
    }
    for (index, entry) in generator.files.iter().enumerate() {
        let at = at.key("files").index(index);
        let (key, path) =
            parse_file_entry(entry).ok_or_else(|| folder.error(&at, "write PATH or KEY=PATH"))?;
        let file = folder.resolve_file(path, &at)?;
        let bytes = std::fs::read(&file).map_err(|error| Error::in_file(&file, error))?;
        add(key, bytes, &at)?;
    }
    Ok(data)
}

/// Returns the key and value of each line. A line without `=` has an empty value.
fn parse_env_file(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.trim_start_matches('\u{FEFF}')
        .lines()
        .map(str::trim_start)
        .filter(|line| !line.is_empty() && !line.starts_with(['#', '=']))
        .map(|line| line.split_once('=').unwrap_or((line, "")))
}

/// Parses `KEY=VALUE`, and removes one pair of quotes around the value.
fn parse_literal(entry: &str) -> Option<(&str, &str)> {
    let (key, value) = entry.split_once('=').filter(|(key, _)| !key.is_empty())?;
    let unquoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    Some((key, unquoted.unwrap_or(value)))
}

/// Parses `KEY=PATH`, or a `PATH` whose file name is the key.
fn parse_file_entry(entry: &str) -> Option<(&str, &str)> {
    let file_name = entry.rsplit('/').next().unwrap_or(entry);
    let (key, path) = entry.split_once('=').unwrap_or((file_name, entry));
    let is_valid = !key.is_empty() && !path.is_empty() && !path.contains('=');
    is_valid.then_some((key, path))
}

/// Encodes base64 with kustomize's line breaks, which affect the hash suffix.
fn wrapped_base64(bytes: &[u8]) -> String {
    const LINE_LENGTH: usize = 70;
    let text = BASE64_STANDARD.encode(bytes);
    if text.len() < LINE_LENGTH {
        return text;
    }
    text.as_bytes()
        .chunks(LINE_LENGTH)
        .map(|line| String::from_utf8_lossy(line) + "\n")
        .collect()
}

/// Adds a generated object to the set, or combines it with the object that has or had its ID.
fn add_to_set(generated: Resource, behavior: Behavior, set: &mut ResourceSet) -> Result<(), Error> {
    let id = generated.id().clone();
    let name = display_id(&generated.value);
    let matches: Vec<_> = set.find_by_any_id(&id).collect();
    let message = match (matches.as_slice(), behavior) {
        ([], Behavior::Create) => return set.append(generated),
        (&[(index, _)], Behavior::Merge | Behavior::Replace) => {
            set.edit(index, |existing| overwrite(existing, generated, behavior));
            return Ok(());
        }
        ([], _) => format!("{name} does not exist; cannot merge or replace"),
        ([(_, existing)], Behavior::Create) => {
            format!(
                "{name} exists at {}; behavior must be merge or replace",
                existing.origin
            )
        }
        ([(_, first), (_, second), ..], _) => {
            format!(
                "found multiple objects that were once {name}: at {} and at {}",
                first.origin, second.origin
            )
        }
    };
    Err(generated.error(message))
}

/// Replaces an existing object with a generated one. The object keeps its name and namespace, and
/// any labels and annotations that the generator does not set. A merge also keeps the other data.
fn overwrite(existing: &mut Resource, generated: Resource, behavior: Behavior) {
    let mut object = generated.value;
    for field in ["labels", "annotations"] {
        stringify_metadata(&mut existing.value, field);
        copy_missing_entries(&existing.value, &mut object, &["metadata", field]);
    }

    if behavior == Behavior::Merge {
        // Drop the empty `data` of a Secret whose generator has no entries.
        object
            .map_mut(&[])
            .retain(|_, value| !value.as_object().is_some_and(Map::is_empty));
        copy_missing_entries(&existing.value, &mut object, &["data"]);
        copy_missing_entries(&existing.value, &mut object, &["binaryData"]);
    } else {
        existing.origin = generated.origin;
        existing.origin_annotation = generated.origin_annotation;
    }

    set_metadata(&mut object, "name", existing.value.name());
    object.remove_at(&["metadata"], "namespace");
    if !existing.value.namespace().is_empty() {
        set_metadata(&mut object, "namespace", existing.value.namespace());
    }
    existing.value = object;
    existing.needs_hash_suffix &= generated.needs_hash_suffix;
}

/// Copies the entries of the map at `keys` that `to` does not have, as strings.
fn copy_missing_entries(from: &Value, to: &mut Value, keys: &[&str]) {
    for (key, value) in from.entries(keys) {
        to.map_mut(keys)
            .entry(key)
            .or_insert_with(|| json::text(value).into());
    }
}

/// Returns kustomize's ten-character hash of a ConfigMap's or Secret's content. As part of the
/// name, it makes a change of content roll out the Pods that use the object.
pub fn content_hash(object: &Value) -> String {
    let field_or_empty = |field: &str| object.get(field).cloned().unwrap_or_else(|| "".into());
    let mut content = json!({"data": field_or_empty("data"), "kind": object.kind(), "name": ""});
    let is_secret = object.kind() == "Secret";
    if is_secret {
        content
            .map_mut(&[])
            .insert("type".into(), field_or_empty("type"));
    }
    let extra_field = if is_secret {
        "stringData"
    } else {
        "binaryData"
    };
    if let Some(extra @ Value::Object(_)) = object.get(extra_field) {
        content
            .map_mut(&[])
            .insert(extra_field.into(), extra.clone());
    }

    // Go's JSON encoder also escapes these two line separators.
    let text = json::text(&content)
        .replace('\u{2028}', "\\u2028")
        .replace('\u{2029}', "\\u2029");
    let hash = hex::encode(digest::digest(&digest::SHA256, text.as_bytes()));
    hash.chars().take(10).map(avoid_words).collect()
}

/// Replaces the hex digits that are or look like vowels, so that a hash cannot spell a word.
fn avoid_words(digit: char) -> char {
    match digit {
        '0' => 'g',
        '1' => 'h',
        '3' => 'k',
        'a' => 'm',
        'e' => 't',
        other => other,
    }
}
