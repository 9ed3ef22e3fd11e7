//! The `configMapGenerator` and `secretGenerator` fields, and the hash suffix of the names that
//! they generate.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::{Fields, json};
use ring::digest;
use serde_json::{Map, Value, json};

use super::folder::Folder;
use super::resource_set::{Provenance, Resource, ResourceSet, display_id};
use super::setting::Setting;
use super::spec::{Behavior, Generator, GeneratorOptions};
use super::{non_empty_or, set_metadata, stringify_metadata};
use crate::{Error, Item, read_text};

/// The kind of object that a generator makes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Generated {
    ConfigMap,
    Secret,
}

/// Runs a folder's generators, and adds the results to `set` or merges them into it.
pub fn run(folder: &Folder, set: &mut ResourceSet) -> Result<(), Error> {
    let spec = &folder.spec;
    let lists = [
        (
            Generated::ConfigMap,
            "configMapGenerator",
            &spec.config_map_generator,
        ),
        (Generated::Secret, "secretGenerator", &spec.secret_generator),
    ];
    for (kind, field, generators) in lists {
        for (generator, at) in folder.setting(field).items(generators) {
            let provenance =
                Provenance::Generator(folder.plugin_annotation(&format!("{kind:?}Generator")));
            let resource = generate(kind, generator, &spec.generator_options, provenance, &at)?;
            add_to_set(resource, generator.behavior, set)?;
        }
    }
    Ok(())
}

/// Runs one generator. Its own `options` are applied after the `shared_options`.
pub fn generate(
    kind: Generated,
    generator: &Generator,
    shared_options: &GeneratorOptions,
    provenance: Provenance,
    at: &Setting,
) -> Result<Resource, Error> {
    if generator.name.is_empty() {
        return Err(at.error("`name` is required"));
    }
    let mut object = json!({"apiVersion": "v1", "kind": format!("{kind:?}")});
    set_metadata(&mut object, "name", generator.name.as_str());
    if !generator.namespace.is_empty() {
        set_metadata(&mut object, "namespace", generator.namespace.as_str());
    }
    if kind == Generated::Secret {
        let secret_type = generator.secret_type.as_deref().unwrap_or_default();
        let fields = object.map_mut(&[]);
        fields.insert("type".into(), non_empty_or(secret_type, "Opaque").into());
        fields.insert("data".into(), Map::new().into());
    }
    apply_options(&mut object, shared_options);
    apply_options(&mut object, &generator.options);

    for (key, bytes) in read_data(generator, at)? {
        let (field, text) = match str::from_utf8(&bytes) {
            _ if kind == Generated::Secret => ("data", wrapped_base64(&bytes)),
            Ok(text) => ("data", text.into()),
            Err(_) => ("binaryData", wrapped_base64(&bytes)),
        };
        object.map_mut(&[field]).insert(key, text.into());
    }

    let item = Item {
        value: object,
        origin: at.origin(),
    };
    let mut resource = Resource::new(item, provenance);
    resource.needs_hash_suffix =
        !shared_options.disable_name_suffix_hash && !generator.options.disable_name_suffix_hash;
    Ok(resource)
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
fn read_data(generator: &Generator, at: &Setting) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let mut data = BTreeMap::new();
    let mut add = |key: &str, value: Vec<u8>, at: &Setting| {
        if data.insert(key.to_owned(), value).is_some() {
            return Err(at.error(format!("the key `{key}` is given twice")));
        }
        Ok(())
    };

    let older_env = generator.env.iter().map(|entry| (entry, at.key("env")));
    for (entry, at) in at.key("envs").items(&generator.envs).chain(older_env) {
        let text = read_text(&at.resolve_file(entry)?)?;
        for (key, value) in parse_env_file(&text) {
            add(key, value.into(), &at)?;
        }
    }
    for (entry, at) in at.key("literals").items(&generator.literals) {
        let (key, value) = parse_literal(entry).ok_or_else(|| at.error("write KEY=VALUE"))?;
        add(key, value.into(), &at)?;
    }
    for (entry, at) in at.key("files").items(&generator.files) {
        let (key, path) =
            parse_file_entry(entry).ok_or_else(|| at.error("write PATH or KEY=PATH"))?;
        let file = at.resolve_file(path)?;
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
pub fn add_to_set(
    generated: Resource,
    behavior: Behavior,
    set: &mut ResourceSet,
) -> Result<(), Error> {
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
        existing.provenance = generated.provenance;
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

/// Adds a hash of its content to the name of each generated object that wants one.
pub fn add_hash_suffixes(set: &mut ResourceSet) {
    for index in set.indexes_where(|resource| resource.needs_hash_suffix) {
        set.rename(index, |resource| {
            let object = &mut resource.value;
            let name = format!("{}-{}", object.name(), content_hash(object));
            set_metadata(object, "name", name);
        });
    }
}

/// Returns kustomize's ten-character hash of a ConfigMap's or Secret's content. As part of the
/// name, it makes a change of content roll out the Pods that use the object.
fn content_hash(object: &Value) -> String {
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
