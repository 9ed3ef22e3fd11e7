//! The `images` variable: each image of an object, split into its parts.

use lintel_expr::{Error, Runtime};
use lintel_object::image::Image;
use lintel_object::kinds::{CONTAINER_LISTS, pod_template_path};
use lintel_object::{FieldPath, Fields};
use serde_json::{Map, Value};

use crate::model::{ImageExtractor, Rule};

/// `None` if the object has no images.
pub fn of(object: &Value, rule: &Rule, runtime: &Runtime) -> Result<Option<Value>, Error> {
    let custom: Vec<_> = rule
        .image_extractors
        .iter()
        .filter(|(kind, _)| kind == object.kind())
        .map(|(_, it)| it)
        .collect();
    let standard: Vec<_> = pod_template_path(object.kind())
        .into_iter()
        .flat_map(|at| CONTAINER_LISTS.map(|list| containers(at, list)))
        .collect();
    let mut images = Value::Null;
    for extractor in if custom.is_empty() {
        standard.iter().collect()
    } else {
        custom
    } {
        let mut found = Map::new();
        extract(
            extractor,
            object,
            &extractor.path,
            &FieldPath::ROOT,
            runtime,
            &mut found,
        )?;
        if !found.is_empty() {
            images.map_mut(&[&extractor.name]).extend(found);
        }
    }
    Ok(Some(images).filter(|images| !images.is_null()))
}

fn containers(template: &[&str], list: &str) -> ImageExtractor {
    let path = [template, &["spec", list, "*"]]
        .concat()
        .into_iter()
        .map(str::to_owned)
        .collect();
    ImageExtractor {
        name: list.into(),
        path,
        key: "name".into(),
        value: "image".into(),
        then: None,
    }
}

fn extract(
    extractor: &ImageExtractor,
    here: &Value,
    rest: &[String],
    at: &FieldPath,
    runtime: &Runtime,
    found: &mut Map<String, Value>,
) -> Result<(), Error> {
    runtime.spend(20)?;
    if let Some((step, rest)) = rest.split_first() {
        let items = here
            .list(&[])
            .iter()
            .enumerate()
            .filter(|_| step == "*")
            .map(|(index, item)| (at.index(index), item));
        let fields = here
            .entries(&[])
            .filter(|(key, _)| step == "*" || step == *key)
            .map(|(key, value)| (at.key(key), value));
        return items
            .chain(fields)
            .try_for_each(|(at, value)| extract(extractor, value, rest, &at, runtime, found));
    }
    let written = here.at(&[&extractor.value]);
    let pointer = at.key(&extractor.value).pointer();
    if written.text(&[]).trim().is_empty() {
        return Ok(());
    }
    let reference = extractor
        .then
        .as_ref()
        .map(|query| query.search(written, runtime)?.into_owned(runtime))
        .transpose()?;
    let image = Image::parse(
        reference.as_ref().unwrap_or(written).text(&[]),
        runtime.cx.config.default_registry.as_deref(),
    );
    let image = image.ok_or_else(|| Error::invalid(format!("invalid image at {pointer}")))?;
    let key = if extractor.key.is_empty() {
        &pointer
    } else {
        here.text(&[&extractor.key])
    };
    found.insert(key.into(), image.to_variable(&pointer));
    Ok(())
}
