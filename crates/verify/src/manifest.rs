//! Signed Kubernetes manifests, for `validate.manifests`. The caller compares the object with the
//! YAML.
//!
//! The object's author writes the annotations. So one that is over a limit is refused, as an error
//! would let the object in under `failurePolicy: Ignore`.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use lintel_object::image::ImageReference;
use lintel_object::image::attestor::{Attestor, Cosign, SignedManifest};
use lintel_object::image::oci::Failure;
use serde_json::Value;

use crate::cosign::layer;
use crate::cosign::rekor::Entry;
use crate::cosign::signature::{Content, Form, Signature};
use crate::cosign::verifier::Verifier;
use crate::pki::Certificate;
use crate::rejection::{Rejection, Rejections};
use crate::{Source, candidates, encoding, limits, referrers};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The signatures of one object, and the layers of one image.
const MAX_PARTS: usize = 16;

type Annotations = BTreeMap<String, String>;

/// Verifies the signature, and returns the YAML files of the signed archive.
pub async fn verify_manifest(
    source: &impl Source,
    signed: &SignedManifest,
    attestor: &Attestor,
) -> Result<Vec<String>, Failure> {
    let files = match (signed, attestor) {
        (SignedManifest::Image(image), _) => of_image(source, image, attestor).await?,
        (SignedManifest::Annotations(annotations), Attestor::Cosign(attestor)) => {
            of_annotations(source, annotations, attestor).await?
        }
        (SignedManifest::Annotations(_), Attestor::Notary(_)) => {
            let cause = "Notary cannot sign a manifest's annotations: use a cosign attestor";
            return Err(Failure::Refused(cause.into()));
        }
    };
    if files.is_empty() {
        return Err(Failure::Refused(
            "the signed archive holds no YAML file".into(),
        ));
    }
    Ok(files)
}

async fn of_image(
    source: &impl Source,
    image: &ImageReference,
    attestor: &Attestor,
) -> Result<Vec<String>, Failure> {
    let repository = image.location();
    let found = source.manifest(&repository, image.identifier()).await?;
    let found = found
        .ok_or_else(|| Failure::Refused(format!("image tag not found: {}", image.identifier())))?;
    crate::verify_signatures(source, &repository, &found.descriptor.digest, attestor).await?;

    let layers = referrers::layers(&found);
    limits::check(layers.len(), MAX_PARTS, "layers of signed manifests")?;
    let mut budget = Budget(limits::PAYLOAD_BYTES);
    let mut files = Vec::new();
    for layer in layers {
        let archive = referrers::payload(source, &repository, layer).await?;
        files.extend(yaml_files(&archive, &mut budget)?);
    }
    Ok(files)
}

async fn of_annotations(
    source: &impl Source,
    annotations: &Annotations,
    attestor: &Cosign,
) -> Result<Vec<String>, Failure> {
    let verifier = Verifier::new(source, attestor).await?;
    let mut budget = Budget(limits::PAYLOAD_BYTES);
    let message = unpacked(annotations, "message", &mut budget)?.map(Arc::new);
    let suffixes: Vec<&str> = annotations
        .keys()
        .filter_map(|name| signature_suffix(name))
        .collect();
    let Some(message) = message.filter(|_| !suffixes.is_empty()) else {
        let cause = "no signatures found: the object needs the annotations message and signature";
        return Err(Failure::Refused(cause.into()));
    };

    if suffixes.len() > MAX_PARTS {
        return Err(Failure::Refused(format!(
            "the object has more than {MAX_PARTS} signatures"
        )));
    }
    let mut rejections = Rejections::default();
    let checks = suffixes
        .iter()
        .map(|suffix| check(&verifier, annotations, suffix, &message));
    if candidates::first_to_pass(checks.collect(), &mut rejections)
        .await
        .is_none()
    {
        rejections.ensure_definite()?;
        return Err(Failure::Refused(format!(
            "no matching signatures: {}",
            rejections.causes()
        )));
    }
    Ok(yaml_files(&message, &mut budget)?)
}

/// Returns the `_1` of `signature_1`, which its certificate and its log entry share.
fn signature_suffix(name: &str) -> Option<&str> {
    let suffix = name.strip_prefix("signature")?;
    let is_numbered = suffix
        .strip_prefix('_')
        .is_some_and(|number| number.parse::<u32>().is_ok());
    (suffix.is_empty() || is_numbered).then_some(suffix)
}

async fn check(
    verifier: &Verifier<'_, impl Source>,
    annotations: &Annotations,
    suffix: &str,
    message: &Arc<Vec<u8>>,
) -> Result<(), Rejection> {
    let value = decoded(annotations, &format!("signature{suffix}"))?;
    let mut budget = Budget(limits::METADATA_BYTES);
    let certificates = unpacked(annotations, &format!("certificate{suffix}"), &mut budget)?;
    let certificates = certificates
        .map(|pem| Certificate::all_from_pem(&pem))
        .transpose();
    let entry = unpacked(annotations, &format!("bundle{suffix}"), &mut budget)?;
    let signature = Signature {
        form: Form::Annotations,
        content: Content::Artifact(message.clone()),
        values: value.into_iter().collect(),
        certificates: certificates
            .map_err(|cause| format!("failed to load the annotation certificate{suffix}: {cause}"))?
            .unwrap_or_default(),
        log_entries: entry.iter().map(|json| log_entry(json)).collect(),
        timestamps: Ok(Vec::new()),
    };
    if signature.certificates.len() > limits::INTERMEDIATES + 1 {
        return Err(
            format!("the annotation certificate{suffix} holds too many certificates").into(),
        );
    }
    // The archive itself is signed, so there is no digest to compare.
    verifier.verify(&signature, "").await.map(drop)
}

/// The entry stands alone, or inside the file that `cosign sign-blob --bundle` writes.
fn log_entry(json: &[u8]) -> Result<Entry, String> {
    let document: Value = encoding::json(json, "log entry")?;
    let entry = document.get("rekorBundle").unwrap_or(&document);
    layer::log_entry(entry.to_string().as_bytes())
}

fn decoded(annotations: &Annotations, name: &str) -> Result<Option<Vec<u8>>, String> {
    let text = annotations.get(name).filter(|text| !text.is_empty());
    let decode = |text: &String| {
        encoding::from_base64(text).ok_or_else(|| format!("the annotation {name} is not base64"))
    };
    text.map(decode).transpose()
}

fn unpacked(
    annotations: &Annotations,
    name: &str,
    budget: &mut Budget,
) -> Result<Option<Vec<u8>>, Rejection> {
    decoded(annotations, name)?
        .map(|packed| budget.unpack(&packed))
        .transpose()
}

/// How many more bytes may be unpacked.
struct Budget(usize);

impl Budget {
    /// Undoes gzip, if there is any.
    fn unpack(&mut self, packed: &[u8]) -> Result<Vec<u8>, Rejection> {
        let mut plain = Vec::new();
        if packed.starts_with(&GZIP_MAGIC) {
            let mut reader = MultiGzDecoder::new(packed).take(self.0 as u64 + 1);
            reader
                .read_to_end(&mut plain)
                .map_err(|error| format!("malformed gzip: {error}"))?;
        } else {
            plain.extend(packed);
        }
        self.0 = self
            .0
            .checked_sub(plain.len())
            .ok_or("the signed manifest is too large when unpacked")?;
        Ok(plain)
    }
}

/// `signed` is a `.tar.gz`, or one file of YAML.
fn yaml_files(signed: &[u8], budget: &mut Budget) -> Result<Vec<String>, Rejection> {
    let plain = budget.unpack(signed)?;
    let files = if plain.contains(&0) {
        untar(&plain).map_err(|error| error.to_string())
    } else {
        String::from_utf8(plain)
            .map(|yaml| vec![yaml])
            .map_err(|error| error.to_string())
    };
    Ok(files.map_err(|cause| format!("malformed signed archive: {cause}"))?)
}

fn untar(archive: &[u8]) -> std::io::Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let path = entry.path_bytes();
        let is_yaml = [".yaml", ".yml", ".json"]
            .iter()
            .any(|ending| path.ends_with(ending.as_bytes()));
        // A sparse file is not a plain one, so nothing grows beyond the archive's own size.
        if is_yaml && entry.header().entry_type().is_file() {
            let mut yaml = String::new();
            entry.read_to_string(&mut yaml)?;
            files.push(yaml);
        }
    }
    Ok(files)
}
