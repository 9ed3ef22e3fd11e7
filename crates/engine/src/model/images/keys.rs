//! Reads the texts in which a policy names a key, a Secret or an algorithm.
//!
//! A text may come from a variable, so these checks run both at load and for each request. An error
//! never quotes a key, because a variable may have taken it from a Secret.

use lintel_object::go::regexp;
use lintel_object::image::access::SecretName;
use lintel_object::image::attestor::{HashAlgorithm, Identity, KMS_SCHEMES, KeySource};

const PEM_START: &str = "-----BEGIN ";
const SECRET_SCHEME: &str = "k8s://";

pub const NO_PROVIDERS: &str =
    "a namespaced policy cannot use lintel's own logins; name a Secret of its namespace";

/// What stands for each variable while a policy loads. A text that holds it is checked later.
pub const VARIABLE: &str = "\u{0}";

/// Reads one or more PEM keys, or one URI. `own_namespace` is that of a namespaced policy.
pub fn key_sources(text: &str, own_namespace: Option<&str>) -> Result<Vec<KeySource>, String> {
    let text = text.trim();
    if let Some(secret) = text.strip_prefix(SECRET_SCHEME) {
        if !secret.contains('/') && !secret.contains(VARIABLE) {
            return Err(format!("write {SECRET_SCHEME}NAMESPACE/NAME"));
        }
        return Ok(vec![KeySource::Secret(secret_name(secret, own_namespace)?)]);
    }
    if KMS_SCHEMES.iter().any(|scheme| text.starts_with(scheme)) {
        if own_namespace.is_some() {
            return Err("a namespaced policy cannot use a KMS; put the public key in it".into());
        }
        return Ok(vec![KeySource::Kms(text.into())]);
    }

    if text.contains(VARIABLE) {
        return Ok(vec![KeySource::Pem(text.into())]);
    }

    let mut keys = Vec::new();
    for block in text.split(PEM_START).skip(1) {
        if block.starts_with("PGP") {
            return Err("lintel does not support PGP keys; sign with a cosign key".into());
        }
        if !block.starts_with("PUBLIC KEY") && !block.starts_with("RSA PUBLIC KEY") {
            return Err("this PEM block is not a PUBLIC KEY; use the file cosign.pub".into());
        }
        // A key that was pasted into a quoted or nested string often keeps some indentation.
        let lines: Vec<_> = block.trim().lines().map(str::trim).collect();
        keys.push(KeySource::Pem(format!("{PEM_START}{}\n", lines.join("\n"))));
    }
    if keys.is_empty() {
        let schemes = KMS_SCHEMES.join(", ");
        return Err(format!(
            "write a PEM public key, or a URI that starts with {SECRET_SCHEME}, {schemes}; \
             lintel reads no key from a file, a URL or a variable of its process"
        ));
    }
    Ok(keys)
}

/// Reads `NAME` or `NAMESPACE/NAME`. A namespaced policy reaches only its own namespace, which is
/// also its default.
pub fn secret_name(text: &str, own_namespace: Option<&str>) -> Result<SecretName, String> {
    let (namespace, name) = text.split_once('/').unwrap_or(("", text));
    let namespace = match namespace {
        "" => own_namespace.unwrap_or_default(),
        written => written,
    };
    if name.is_empty() || name.contains('/') {
        return Err("write a Secret as NAME or NAMESPACE/NAME".into());
    }
    if let Some(own) = own_namespace
        && own != namespace
        && !namespace.contains(VARIABLE)
    {
        return Err(format!(
            "a namespaced policy reads only the Secrets of its own namespace, {own}"
        ));
    }
    Ok(SecretName {
        namespace: namespace.into(),
        name: name.into(),
    })
}

pub fn hash_algorithm(name: &str) -> Result<HashAlgorithm, String> {
    match name.to_ascii_lowercase().as_str() {
        "" | "sha256" | VARIABLE => Ok(HashAlgorithm::Sha256),
        "sha384" => Ok(HashAlgorithm::Sha384),
        "sha512" => Ok(HashAlgorithm::Sha512),
        "sha224" => Err("lintel does not support sha224; sign with sha256".into()),
        _ => Err("Invalid signature algorithm provided; use sha256, sha384 or sha512".into()),
    }
}

pub fn check_identity(identity: &Identity) -> Result<(), String> {
    for source in [&identity.subject_regexp, &identity.issuer_regexp] {
        if !source.contains(VARIABLE) {
            regexp::check(source).map_err(|cause| format!("bad regular expression: {cause}"))?;
        }
    }
    Ok(())
}

/// Checks the URL of a Rekor or of a TUF mirror, to which lintel appends its own paths. With a query
/// it would let a policy send requests to any path of any service.
pub fn check_base_url(url: &str) -> Result<(), String> {
    if url.contains(['?', '#']) {
        return Err("write the URL without a query or a fragment".into());
    }
    Ok(())
}
