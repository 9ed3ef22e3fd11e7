//! `validate.manifests`: the object must equal a YAML manifest that the attestors signed.

use std::sync::Arc;

use lintel_compare::Difference;
use lintel_expr::Error;
use lintel_expr::lookup::{ImageQuery, Lookup};
use lintel_object::image::attestor::{Attestor, SignedManifest};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, yaml};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::attestors::{self, UnmetSet};
use super::manifest_diff::Comparison;
use super::registry::{Registry, parse_reference};
use super::{Unverified, Verification};
use crate::eval::scope::Scope;
use crate::eval::validate::fail;
use crate::eval::{Passed, Verdict, context};
use crate::model::images::{Credentials, ManifestVerification};

pub fn evaluate(verification: &ManifestVerification, scope: &Scope) -> Result<Verdict, Error> {
    // lintel's own dry run comes back through this rule.
    if scope.request.is_dry_run() {
        let message = "dry-run request is not verified";
        return Ok(Verdict::Pass(Passed::WithMessage(message)));
    }

    let registry = Registry::new(&Credentials::default(), scope)?;
    let signed = signed_manifest(verification, scope)?;
    let mut differences = Vec::new();
    let unmet = attestors::first_unmet(&verification.attestors, "", scope, &mut |attestor| {
        let attestor = match check_annotations(attestor, scope.request.object) {
            Ok(attestor) => attestor,
            Err(why) => return Ok(Err(why)),
        };
        let signed = signed.clone();
        let query = ImageQuery::Manifest { signed, attestor };
        let result = match registry.ask(query)? {
            Ok(files) => compare(files, verification, scope, &mut differences)?,
            Err(why) => Err(why),
        };
        Ok(result.map_err(|why| {
            if !why.is_certain {
                return why;
            }
            why.reworded(|cause| format!("failed to verify signature. {cause}"))
        }))
    })?;

    let Some(UnmetSet {
        verified,
        required,
        why,
    }) = unmet
    else {
        let message = "verified manifest signatures; the object equals its signed manifest";
        return Ok(Verdict::Pass(Passed::WithMessage(message)));
    };
    let cause = why.cause;
    if !why.is_certain {
        let message = format!("could not check the manifest's signatures: {cause}");
        return Ok(Verdict::Error(message));
    }
    let message = format!(
        "manifest verification failed; verifiedCount {verified}; requiredCount {required}; \
         message {cause}"
    );
    Ok(fail(message, differences, scope))
}

/// An attestor's `annotations` are the object's own here, which its signed YAML has too. Returns
/// the attestor without them.
fn check_annotations(attestor: &Attestor, object: &Value) -> Verification<Arc<Attestor>> {
    let mut attestor = attestor.clone();
    if let Attestor::Cosign(cosign) = &mut attestor {
        for (key, wanted) in std::mem::take(&mut cosign.annotations) {
            if object.text(&["metadata", "annotations", &key]) != wanted {
                return Err(Unverified::certain(format!(
                    "annotation mismatch for {key}"
                )));
            }
        }
    }
    Ok(attestor.into())
}

fn signed_manifest(
    verification: &ManifestVerification,
    scope: &Scope,
) -> Result<SignedManifest, Error> {
    if let Some(image) = &verification.image {
        let text = image.render(scope)?;
        return Ok(SignedManifest::Image(parse_reference(&text)?.as_pulled()));
    }
    let annotations = scope.request.object.entries(&["metadata", "annotations"]);
    let own = annotations.filter_map(|(key, value)| {
        let (domain, name) = key.split_once('/')?;
        (domain == verification.annotation_domain).then(|| (name.into(), value.text(&[]).into()))
    });
    Ok(SignedManifest::Annotations(own.collect()))
}

/// Compares the object with each of its manifests among the signed `files`, until one is equal.
fn compare(
    files: &Value,
    verification: &ManifestVerification,
    scope: &Scope,
    differences: &mut Vec<Difference>,
) -> Result<Verification, Error> {
    let object = scope.request.object;
    let comparison = Comparison::new(verification, object);
    let mut cause = format!("the signed YAML has no {} of this name", object.kind());
    for file in files.list(&[]) {
        let text = file.text(&[]);
        scope.runtime().spend(text.len() / 4)?;
        for document in yaml::split(text) {
            let Ok(manifest) = document.parse(yaml::DuplicateKeys::Reject) else {
                cause = "the signed YAML is not valid".into();
                continue;
            };
            if manifest.kind() != object.kind() || manifest.name() != object.name() {
                continue;
            }
            scope.runtime().walk(object)?;
            *differences = comparison.differences(&manifest);
            if !differences.is_empty()
                && let Some(namespace) = &verification.dry_run_namespace
            {
                *differences = comparison.differences(&dry_run(manifest, namespace, scope)?);
            }
            if differences.is_empty() {
                return Ok(Ok(()));
            }
            let paths: Vec<_> = differences.iter().map(|one| one.path.to_string()).collect();
            cause = format!("diff found; {}", paths.join(", "));
        }
    }
    Ok(Err(Unverified::certain(cause)))
}

/// What the API server would store for the manifest, with its defaults and other webhooks' changes.
fn dry_run(mut manifest: Value, namespace: &str, scope: &Scope) -> Result<Value, Error> {
    let request = &scope.request;
    let namespace = match (request.object.namespace(), namespace) {
        ("", _) => "",
        (own, "") => own,
        (_, configured) => configured,
    };
    scope.check_namespace(namespace, "the dry run")?;

    // On an UPDATE, the real name is taken.
    let name = request.object.name();
    let metadata = manifest.map_mut(&["metadata"]);
    metadata.insert("name".into(), format!("{name}-dryrun").into());
    metadata.remove("namespace");

    let gvk = Gvk::from_object(request.object);
    let root = if gvk.group.is_empty() { "api" } else { "apis" };
    let mut path = format!("/{root}/{}", gvk.api_version());
    if !namespace.is_empty() {
        path += &format!(
            "/namespaces/{}",
            utf8_percent_encode(namespace, NON_ALPHANUMERIC)
        );
    }
    let lookup = Lookup::Api {
        path: format!("{path}/{}?dryRun=All", request.plural()),
        body: Some(manifest.to_string()),
    };
    let stored = context::look_up(lookup, scope)
        .map_err(|error| error.during("failed to dry-run the signed manifest"))?;
    scope.runtime().spend_on(stored)?;
    let mut stored = Value::clone(stored);
    stored
        .map_mut(&["metadata"])
        .insert("name".into(), name.into());
    Ok(stored)
}
