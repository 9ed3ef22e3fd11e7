//! The `images` field, which overrides the names, tags and digests of container images.

use lintel_object::go::regexp;
use lintel_object::go::regexp::Regexp;
use lintel_object::{FieldPath, Fields, Trail};
use serde_json::Value;

use super::field_spec::{Create, FieldSpec, require_scalar, visit_all};
use super::non_empty_or;
use super::resource_set::{Resource, ResourceSet};
use super::setting::Setting;
use super::spec::Image;
use crate::{Error, Origin};

/// Matches the optional tag and digest after an image name.
const VERSION_PATTERN: &str = "(:[a-zA-Z0-9_.{}-]*)?(@sha256:[a-zA-Z0-9_.{}-]*)?";

/// A compiled entry of `images`.
pub struct Override<'a> {
    image: &'a Image,
    matcher: Regexp,
    origin: Origin,
}

impl<'a> Override<'a> {
    pub fn compile(image: &'a Image, at: &Setting) -> Result<Self, Error> {
        // kustomize does not escape the name, and users rely on that to write regular expressions.
        let matcher = regexp::compile(&format!("^{}{VERSION_PATTERN}$", image.name))
            .map_err(|error| at.key("name").error(error))?;
        Ok(Self {
            image,
            matcher,
            origin: at.origin(),
        })
    }
}

/// Applies `overrides` in order to the images of every object: first to those in containers, and
/// then to those at `fields`. As in kustomize, an image that is in both gets a `tagSuffix` twice.
pub fn replace(
    overrides: &[Override],
    fields: &[FieldSpec],
    set: &mut ResourceSet,
) -> Result<(), Error> {
    if overrides.is_empty() {
        return Ok(());
    }
    for resource in set.iter_mut() {
        let paths = image_paths(resource, fields)?;
        for entry in overrides {
            for (path, pointer) in &paths {
                if let Some(Value::String(reference)) = resource.value.pointer_mut(pointer)
                    && entry.matcher.is_match(reference)
                {
                    *reference = override_reference(reference, entry.image);
                    resource
                        .origin
                        .record_edit(path.clone(), entry.origin.clone());
                }
            }
        }
    }
    Ok(())
}

/// Returns the paths at which an object may have an image, each also as a JSON Pointer.
fn image_paths(
    resource: &mut Resource,
    fields: &[FieldSpec],
) -> Result<Vec<(FieldPath, String)>, Error> {
    let mut paths = Vec::new();
    if resource.value.kind() != "CustomResourceDefinition" {
        find_container_images(&resource.value, &Trail::Root, &mut paths);
        paths.extend(visit_all(fields, resource, Create::Nothing, |value| {
            require_scalar(value)
        })?);
    }
    let with_pointer = |path: FieldPath| {
        let pointer = path.pointer();
        (path, pointer)
    };
    Ok(paths.into_iter().map(with_pointer).collect())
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
    let suffixed_tag = format!("{tag}{}", image.tag_suffix);
    if !image.new_tag.is_empty() || !image.digest.is_empty() {
        tag = &image.new_tag;
        digest = &image.digest;
    } else if !image.tag_suffix.is_empty() {
        tag = &suffixed_tag;
        digest = "";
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
