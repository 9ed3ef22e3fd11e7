//! `images`: other names, tags and digests.

use lintel_object::go::regexp;
use lintel_object::go::regexp::Regexp;
use lintel_object::{FieldPath, Fields, Trail};
use serde_json::Value;

use super::folder::Folder;
use super::spec::Image;
use crate::Error;
use crate::kustomize::resource_set::{Resource, ResourceSet};

pub fn replace(folder: &Folder, set: &mut ResourceSet) -> Result<(), Error> {
    let compile = |(index, image): (usize, &Image)| {
        // kustomize does not escape the name, and people have come to write expressions there.
        let source = format!(
            "^{}(:[a-zA-Z0-9_.{{}}-]*)?(@sha256:[a-zA-Z0-9_.{{}}-]*)?$",
            image.name
        );
        let at = FieldPath::of(&["images"]).index(index);
        Ok((
            regexp::compile(&source).map_err(|error| folder.error(&at.key("name"), error))?,
            at,
        ))
    };
    let names: Vec<(Regexp, _)> = folder
        .spec
        .images
        .iter()
        .enumerate()
        .map(compile)
        .collect::<Result<_, Error>>()?;
    for Resource { value, origin, .. } in set.iter_mut().filter(|_| !names.is_empty()) {
        for path in places(value) {
            let Some(Value::String(text)) = value.pointer_mut(&path.pointer()) else {
                continue;
            };
            for (image, (name, at)) in folder.spec.images.iter().zip(&names) {
                if name.is_match(text) {
                    *text = replaced(text, image);
                    origin.edit(path.clone(), folder.origin.at(at));
                }
            }
        }
    }
    Ok(())
}

fn places(object: &Value) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    if object.kind() != "CustomResourceDefinition" {
        find_containers(object, &Trail::Root, &mut paths);
    }
    for volumes in [
        &["spec", "volumes"][..],
        &["spec", "template", "spec", "volumes"],
    ] {
        let mounted = object
            .list(volumes)
            .iter()
            .enumerate()
            .filter(|(_, volume)| volume.get("image").is_some());
        paths.extend(mounted.map(|(index, it)| {
            FieldPath::of(volumes)
                .item(index, it)
                .key("image")
                .key("reference")
        }));
    }
    paths
}

fn find_containers(here: &Value, at: &Trail, paths: &mut Vec<FieldPath>) {
    for (key, value) in here.entries(&[]) {
        find_containers(value, &at.key(key), paths);
    }
    for (index, item) in here.list(&[]).iter().enumerate() {
        if matches!(at, Trail::Key(_, "containers" | "initContainers")) {
            paths.push(at.item(index, item).key("image").path());
        }
        find_containers(item, &at.item(index, item), paths);
    }
}

fn replaced(written: &str, image: &Image) -> String {
    let (tagged, digest) = written.split_once('@').unwrap_or((written, ""));
    // A colon before a slash is that of a registry's port.
    let (name, tag) = tagged
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((tagged, ""));
    let name = if image.new_name.is_empty() {
        name
    } else {
        &image.new_name
    };
    let keeps_version = image.new_tag.is_empty() && image.digest.is_empty();
    let (tag, digest) = if keeps_version {
        (tag, digest)
    } else {
        (image.new_tag.as_str(), image.digest.as_str())
    };
    let part = |sign: char, text: &str| {
        if text.is_empty() {
            String::new()
        } else {
            format!("{sign}{text}")
        }
    };
    format!("{name}{}{}", part(':', tag), part('@', digest))
}
