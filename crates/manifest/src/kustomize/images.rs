//! The `images` field, which overrides the names, tags and digests of container images.

use lintel_object::go::regexp;
use lintel_object::go::regexp::Regexp;
use lintel_object::{FieldPath, Fields, Trail};
use serde_json::Value;

use super::folder::Folder;
use super::non_empty_or;
use super::resource_set::{Resource, ResourceSet};
use super::spec::Image;
use crate::Error;

/// Matches the optional tag and digest after an image name.
const VERSION_PATTERN: &str = "(:[a-zA-Z0-9_.{}-]*)?(@sha256:[a-zA-Z0-9_.{}-]*)?";

/// A compiled entry of `images`.
struct Override<'a> {
    image: &'a Image,
    matcher: Regexp,
    /// The path of the entry in the kustomization.
    at: FieldPath,
}

/// Applies a folder's `images` to every object, in the order in which they are listed.
pub fn replace(folder: &Folder, set: &mut ResourceSet) -> Result<(), Error> {
    let overrides = compile_overrides(folder)?;
    if overrides.is_empty() {
        return Ok(());
    }
    for Resource { value, origin, .. } in set.iter_mut() {
        for path in image_paths(value) {
            let Some(Value::String(reference)) = value.pointer_mut(&path.pointer()) else {
                continue;
            };
            for entry in &overrides {
                if entry.matcher.is_match(reference) {
                    *reference = override_reference(reference, entry.image);
                    origin.record_edit(path.clone(), folder.origin.at(&entry.at));
                }
            }
        }
    }
    Ok(())
}

fn compile_overrides(folder: &Folder) -> Result<Vec<Override<'_>>, Error> {
    let mut overrides = Vec::new();
    for (index, image) in folder.spec.images.iter().enumerate() {
        let at = FieldPath::from_keys(&["images"]).index(index);
        // kustomize does not escape the name, and users rely on that to write regular expressions.
        let matcher = regexp::compile(&format!("^{}{VERSION_PATTERN}$", image.name))
            .map_err(|error| folder.error(&at.key("name"), error))?;
        overrides.push(Override { image, matcher, at });
    }
    Ok(overrides)
}

/// Returns the paths at which an object may have an image: in containers and in image volumes.
fn image_paths(object: &Value) -> Vec<FieldPath> {
    const VOLUME_LISTS: [&[&str]; 2] = [
        &["spec", "volumes"],
        &["spec", "template", "spec", "volumes"],
    ];

    let mut paths = Vec::new();
    if object.kind() != "CustomResourceDefinition" {
        find_container_images(object, &Trail::Root, &mut paths);
    }
    for keys in VOLUME_LISTS {
        for (index, volume) in object.list(keys).iter().enumerate() {
            if volume.get("image").is_some() {
                let volume_path = FieldPath::from_keys(keys).item(index, volume);
                paths.push(volume_path.key("image").key("reference"));
            }
        }
    }
    paths
}

/// Searches for `containers` and `initContainers` at any depth, so that custom kinds work too.
fn find_container_images(value: &Value, at: &Trail, paths: &mut Vec<FieldPath>) {
    for (key, child) in value.entries(&[]) {
        find_container_images(child, &at.key(key), paths);
    }
    for (index, item) in value.list(&[]).iter().enumerate() {
        if matches!(at, Trail::Key(_, "containers" | "initContainers")) {
            paths.push(at.item(index, item).key("image").path());
        }
        find_container_images(item, &at.item(index, item), paths);
    }
}

/// Returns `reference` with the overrides of `image`. A new tag or digest replaces both the old tag
/// and the old digest.
fn override_reference(reference: &str, image: &Image) -> String {
    let (name_and_tag, mut digest) = reference.split_once('@').unwrap_or((reference, ""));
    let (name, mut tag) = match name_and_tag.rsplit_once(':') {
        // A colon that comes before a slash belongs to the registry's port.
        Some((name, tag)) if !tag.contains('/') => (name, tag),
        _ => (name_and_tag, ""),
    };
    if !image.new_tag.is_empty() || !image.digest.is_empty() {
        tag = &image.new_tag;
        digest = &image.digest;
    }

    let mut result = non_empty_or(&image.new_name, name).to_owned();
    if !tag.is_empty() {
        result.push(':');
        result.push_str(tag);
    }
    if !digest.is_empty() {
        result.push('@');
        result.push_str(digest);
    }
    result
}
