//! What a registry says of an image, in the shapes of `imageRegistry` and `image.getMetadata`.

use lintel_expr::Error;
use lintel_expr::cel::Val;
use lintel_expr::lookup::{ImageQuery, Lookup};
use lintel_object::Fields;
use lintel_object::image::Image;
use serde_json::{Value, json};

use super::registry::{Registry, parse_reference};
use crate::eval::context;
use crate::eval::scope::Scope;
use crate::model::images::Credentials;

/// The value of an `imageRegistry` context entry.
pub fn for_context(text: &str, credentials: &Credentials, scope: &Scope) -> Result<Value, Error> {
    let image = parse_reference(text)?;
    let found = fetch(&image, &Registry::new(credentials, scope)?)?;
    scope.runtime().spend_on(found)?;

    let reference = image.as_pulled();
    let identifier = match (image.tag(), image.digest()) {
        (only, "") | ("", only) => only.to_owned(),
        (tag, digest) => format!("{tag}@{digest}"),
    };
    Ok(json!({
        "image": text,
        "resolvedImage": format!("{}@{}", reference.location(), found.text(&["digest"])),
        "registry": reference.registry,
        "repository": reference.repository,
        "identifier": identifier,
        "manifestList": found.at(&["index"]),
        "manifest": found.at(&["manifest"]),
        "configData": found.at(&["config"]),
    }))
}

/// The result of `image.getMetadata` outside an ImageValidatingPolicy.
pub fn for_cel<'a>(text: &str, scope: &'a Scope<'a>) -> Result<Val<'a>, Error> {
    for_cel_from(text, &Registry::new(&Credentials::default(), scope)?)
}

/// What a test's context says of the image wins over the registry.
pub(super) fn for_cel_from<'a>(text: &str, registry: &Registry<'a>) -> Result<Val<'a>, Error> {
    let scope = registry.scope;
    if scope.cx().offline {
        let mocked: &Value = context::look_up(Lookup::MockedImage(text.into()), scope)?;
        if !mocked.is_null() {
            return Ok(mocked.into());
        }
    }

    let image = parse_reference(text)?;
    let found = fetch(&image, registry)?;
    let reference = image.as_pulled();
    let digest = found.text(&["digest"]);
    let resolved = match image.tag() {
        "" => format!("{}@{digest}", reference.location()),
        tag => format!("{}:{tag}@{digest}", reference.location()),
    };
    let texts = [
        ("image", text.to_owned()),
        ("resolvedImage", resolved),
        ("registry", reference.registry),
        ("repository", reference.repository),
        ("tag", image.tag().to_owned()),
        ("digest", digest.to_owned()),
    ];
    let documents = [
        ("imageIndex", found.at(&["index"])),
        ("manifest", found.at(&["manifest"])),
        ("config", found.at(&["config"])),
    ];

    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
    let documents = documents.into_iter().filter(|(_, json)| !json.is_null());
    Ok(Val::record(
        texts
            .map(|(name, text)| (name, text.into()))
            .chain(documents.map(|(name, json)| (name, json.into()))),
    ))
}

fn fetch<'a>(image: &Image, registry: &Registry<'a>) -> Result<&'a Value, Error> {
    let lookup = registry.lookup(ImageQuery::Metadata(image.as_pulled()));
    Ok(context::look_up(lookup, registry.scope)?)
}
