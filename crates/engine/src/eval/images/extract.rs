//! Finds the images of an object, and builds the `images` variable from them.

use std::collections::BTreeMap;

use lintel_expr::{Error, EvalContext, Runtime};
use lintel_object::image::Image;
use lintel_object::kinds::{CONTAINER_LISTS, pod_template_path};
use lintel_object::{FieldPath, Fields};
use serde_json::Value;

use crate::model::{ImageExtractor, Rule};

/// The cost of visiting one node on an extractor's path.
const STEPS_PER_NODE: usize = 20;

/// An image field of an object.
pub struct FoundImage {
    /// The name of the extractor that found it.
    group: String,
    /// Its key within that group. Two images may have the same one.
    key: String,
    pub pointer: String,
    pub text: String,
}

impl FoundImage {
    pub fn parse<'a>(&'a self, cx: &'a EvalContext) -> Result<Image<'a>, Error> {
        Image::parse(&self.text, cx.config.default_registry.as_deref())
            .ok_or_else(|| Error::invalid(format!("invalid image at {}", self.pointer)))
    }
}

/// If the rule has `imageExtractors` for the object's kind, they replace the container lists.
pub fn find(object: &Value, rule: &Rule, runtime: &Runtime) -> Result<Vec<FoundImage>, Error> {
    let standard = container_extractors(object.kind());
    let mut extractors: Vec<_> = rule
        .image_extractors
        .iter()
        .filter(|(kind, _)| kind == object.kind())
        .map(|(_, extractor)| extractor)
        .collect();
    if extractors.is_empty() {
        extractors.extend(&standard);
    }

    let mut images = Vec::new();
    for extractor in extractors {
        let mut extraction = Extraction {
            extractor,
            runtime,
            images: &mut images,
        };
        extraction.visit(object, &FieldPath::ROOT, &extractor.path)?;
    }
    Ok(images)
}

/// Returns the object's images, by extractor name and then by key, or `None` if it has none.
pub fn variable(object: &Value, rule: &Rule, runtime: &Runtime) -> Result<Option<Value>, Error> {
    let mut variable = None::<Value>;
    for found in find(object, rule, runtime)? {
        let image = found.parse(runtime.cx)?.to_variable(&found.pointer);
        let group = variable.get_or_insert_default().map_mut(&[&found.group]);
        group.insert(found.key, image);
    }
    Ok(variable)
}

/// The images of each container list. A kind without containers has no lists, so an expression that
/// reads one is an error and not an empty loop.
pub fn by_container_list<'a>(object: &Value, kind: &str) -> BTreeMap<&'a str, Vec<String>> {
    let Some(template_path) = pod_template_path(kind) else {
        return BTreeMap::new();
    };
    let images_of = |list| {
        let containers = object.at(template_path).list(&["spec", list]).iter();
        let images = containers.map(|container| container.text(&["image"]));
        let images = images.filter(|image| !image.trim().is_empty());
        (list, images.map(str::to_owned).collect())
    };
    CONTAINER_LISTS.into_iter().map(images_of).collect()
}

/// One extractor for each container list of a Pod or a Pod controller, and none for other kinds.
fn container_extractors(kind: &str) -> Vec<ImageExtractor> {
    let Some(template_path) = pod_template_path(kind) else {
        return Vec::new();
    };
    let mut extractors = Vec::new();
    for list in CONTAINER_LISTS {
        let path = template_path.iter().copied().chain(["spec", list, "*"]);
        extractors.push(ImageExtractor {
            name: list.into(),
            path: path.map(str::to_owned).collect(),
            key: "name".into(),
            value: "image".into(),
            jmes_path: None,
        });
    }
    extractors
}

/// One extractor's walk over an object.
struct Extraction<'a> {
    extractor: &'a ImageExtractor,
    runtime: &'a Runtime<'a>,
    images: &'a mut Vec<FoundImage>,
}

impl Extraction<'_> {
    /// Follows the `remaining` steps of the extractor's path from `node`, which is at `at`.
    fn visit(&mut self, node: &Value, at: &FieldPath, remaining: &[String]) -> Result<(), Error> {
        self.runtime.spend(STEPS_PER_NODE)?;
        let Some((step, remaining)) = remaining.split_first() else {
            return self.add_image(node, at);
        };

        if step == "*" {
            for (index, item) in node.list(&[]).iter().enumerate() {
                self.visit(item, &at.index(index), remaining)?;
            }
        }
        for (key, value) in node.entries(&[]) {
            if step == "*" || step == key {
                self.visit(value, &at.key(key), remaining)?;
            }
        }
        Ok(())
    }

    /// Adds the image of `container`, the map at the end of the extractor's path.
    fn add_image(&mut self, container: &Value, at: &FieldPath) -> Result<(), Error> {
        let Self {
            extractor, runtime, ..
        } = *self;
        let raw = container.at(&[&extractor.value]);
        if raw.text(&[]).trim().is_empty() {
            return Ok(());
        }

        let transformed = match &extractor.jmes_path {
            Some(query) => Some(query.search(raw, runtime)?.into_owned(runtime)?),
            None => None,
        };
        let pointer = at.key(&extractor.value).pointer();
        let key = if extractor.key.is_empty() {
            &pointer
        } else {
            container.text(&[&extractor.key])
        };
        self.images.push(FoundImage {
            group: extractor.name.clone(),
            key: key.into(),
            text: transformed.as_ref().unwrap_or(raw).text(&[]).into(),
            pointer,
        });
        Ok(())
    }
}
