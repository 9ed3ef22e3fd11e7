//! Rules for images, against a registry that is a function.
//!
//! In that registry, an image's repository says who signed it: `by-a` has the key `a`, and `by-a-b`
//! has both keys. The host `down.example` never answers, and the tag `absent` does not exist.

mod attestations;
mod cel;
mod load;
mod manifests;
mod metadata;
mod signatures;
mod updates;

use lintel_expr::lookup::{ImageLookup, ImageQuery};
use lintel_object::image::attestor::{Attestor, KeySource, Signer};

use super::*;

/// The digest of every tag.
const DIGEST: &str = "sha256:1111111111111111111111111111111111111111111111111111111111111111";
const OTHER_DIGEST: &str =
    "sha256:2222222222222222222222222222222222222222222222222222222222222222";

/// Parses YAML in which `KEY(a)` is the PEM of the key `a`.
fn with_keys(text: &str) -> Value {
    let mut text = text.to_owned();
    for name in ["a", "b", "c", "down"] {
        text = text.replace(&format!("KEY({name})"), &json!(pem(name)).to_string());
    }
    yaml(&text)
}

fn pem(name: &str) -> String {
    format!("-----BEGIN PUBLIC KEY-----\n{name}\n-----END PUBLIC KEY-----\n")
}

fn key_name(attestor: &Attestor) -> &str {
    match attestor {
        Attestor::Cosign(cosign) => match &cosign.signer {
            Signer::Key {
                key: KeySource::Pem(pem),
                ..
            } => pem.lines().nth(1).unwrap(),
            _ => "other",
        },
        Attestor::Notary(_) => "notary",
    }
}

fn image_lookup(lookup: &Lookup) -> &ImageLookup {
    match lookup {
        Lookup::Image(lookup) => lookup,
        other => panic!("not a lookup of an image: {other:?}"),
    }
}

fn refused(cause: &str) -> Answer {
    Err(LookupError::Refused(cause.into()))
}

fn registry(lookup: &Lookup) -> Answer {
    registry_with(&json!([]))(lookup)
}

/// A registry in which each signer of an image has also signed these statements.
fn registry_with(statements: &Value) -> impl Fn(&Lookup) -> Answer {
    move |lookup| {
        let outage = Err(LookupError::failed("connection refused"));
        let (image, attestor, found) = match &image_lookup(lookup).query {
            ImageQuery::Digest(image) if image.registry == "down.example" => return outage,
            ImageQuery::Digest(image) if image.tag == "absent" => {
                return refused("image tag not found");
            }
            ImageQuery::Digest(_) => return Ok(json!(DIGEST).into()),
            ImageQuery::Signatures { image, attestor } => (image, attestor, Value::Null),
            ImageQuery::Attestations {
                image,
                attestor: Some(attestor),
                predicate_type,
            } => {
                let all = statements.list(&[]).iter();
                let of_type = all.filter(|one| one.text(&["predicateType"]) == predicate_type);
                (image, attestor, of_type.cloned().collect())
            }
            other => panic!("unexpected {other:?}"),
        };
        let key = key_name(attestor);
        if image.repository.registry == "down.example" || key == "down" {
            outage
        } else if image.repository.name.split('-').any(|name| name == key) && found != json!([]) {
            Ok(found.into())
        } else {
            refused("no signatures found")
        }
    }
}

fn pod_of(images: &[&str]) -> Value {
    let containers: Vec<_> = images
        .iter()
        .enumerate()
        .map(|(index, image)| json!({"name": format!("c{index}"), "image": image}))
        .collect();
    pod_with(&json!({"spec": {"containers": containers}}))
}

/// A ClusterPolicy that demands the key `a` of every image, unless `changes` says otherwise.
fn signed_policy(changes: &str) -> Value {
    let entry = with_keys(
        "
        imageReferences: ['*']
        failureAction: Enforce
        attestors:
          - entries:
              - keys:
                  publicKeys: KEY(a)
        ",
    );
    policy_with_rule(&json!({"verifyImages": [overlaid(entry, &with_keys(changes))]}))
}

/// What both webhooks make of a request.
struct Admitted {
    mutating: Vec<String>,
    validating: Vec<String>,
    object: Value,
}

impl Admitted {
    fn images(&self) -> Vec<&str> {
        let containers = self.object.list(&["spec", "containers"]).iter();
        containers.map(|one| one.text(&["image"])).collect()
    }

    /// The status in each webhook, joined by a slash.
    fn statuses(&self) -> String {
        let statuses = |results: &[String]| {
            let names = results.iter().map(|one| one.split(':').next().unwrap());
            names.collect::<Vec<_>>().join(",")
        };
        let Self {
            mutating,
            validating,
            ..
        } = self;
        format!("{}/{}", statuses(mutating), statuses(validating))
    }
}

fn admit_with(set: &PolicySet, request: &Value, answer: impl Fn(&Lookup) -> Answer) -> Admitted {
    let mutated = run_with(set, Phase::VerifyImages, request, &answer);
    let mut request = request.clone();
    if let Some(patched) = &mutated.patched {
        request["object"] = patched.clone();
    }
    Admitted {
        mutating: results(&mutated),
        validating: results(&run_with(set, Phase::Validate, &request, &answer)),
        object: request["object"].take(),
    }
}

fn admit(policies: &[Value], images: &[&str]) -> Admitted {
    admit_with(&compile(policies), &create(pod_of(images)), registry)
}
