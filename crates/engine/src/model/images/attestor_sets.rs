//! The `attestors` of a classic rule. They are decoded here, and not by the dialect, because
//! variables may put that off until a request comes.

use std::collections::BTreeMap;
use std::sync::Arc;

use lintel_expr::variables::Template;
use lintel_object::decode::decode;
use lintel_object::image::attestor::{
    Attestor, Cosign, Formats, HashAlgorithm, Identity, KeySource, Keyless, Notary, Signer,
    Transparency, TrustSource,
};
use lintel_object::{FieldError, FieldPath};
use serde::Deserialize;
use serde_json::Value;

use super::keys;
use crate::dialect::{documents, refuse_if};

/// A list of sets, all of which must hold.
#[derive(Debug)]
pub enum AttestorSets {
    /// It has no variables, so it was decoded with the policy.
    Fixed(Vec<AttestorSet>),
    /// It renders to what [`AttestorSet::decode_all`] takes.
    Variable(Template, SetSettings),
}

/// Holds if `count` of its entries do.
#[derive(Clone, Debug)]
pub struct AttestorSet {
    pub count: usize,
    pub entries: Vec<AttestorEntry>,
}

#[derive(Clone, Debug)]
pub enum AttestorEntry {
    Attestor(Arc<Attestor>),
    Set(AttestorSet),
}

/// What the place of a list in its policy means for its attestors.
#[derive(Debug)]
pub struct SetSettings {
    /// The map that has the field `attestors`.
    pub at: FieldPath,
    pub format: Format,
    /// The namespace of a namespaced policy.
    pub namespace: Option<String>,
}

/// The `type` of an entry of `verifyImages`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Cosign(Formats),
    Notary,
}

documents! {
    /// The sets, with the defaults that their entry of `verifyImages` gives them.
    pub struct SetsSpec {
        attestors: Vec<SetSpec>,
        repository: String,
        annotations: BTreeMap<String, String>,
    }

    pub struct SetSpec {
        count: usize,
        entries: Vec<EntrySpec>,
    }

    pub struct EntrySpec {
        keys: Option<KeysSpec>,
        certificates: Option<CertificatesSpec>,
        keyless: Option<KeylessSpec>,
        attestor: Option<SetSpec>,
        annotations: BTreeMap<String, String>,
        repository: String,
        signature_algorithm: String,
    }

    pub struct KeysSpec {
        public_keys: String,
        secret: Option<SecretSpec>,
        kms: String,
        signature_algorithm: String,
        rekor: Option<RekorSpec>,
        ctlog: CtlogSpec,
    }

    pub struct SecretSpec {
        namespace: String,
        name: String,
    }

    pub struct CertificatesSpec {
        cert: String,
        cert_chain: String,
        rekor: Option<RekorSpec>,
        ctlog: CtlogSpec,
    }

    pub struct KeylessSpec {
        subject: String,
        subject_reg_exp: String,
        issuer: String,
        issuer_reg_exp: String,
        additional_extensions: BTreeMap<String, String>,
        roots: String,
        rekor: Option<RekorSpec>,
        ctlog: CtlogSpec,
    }

    #[derive(Clone)]
    pub struct RekorSpec {
        url: String,
        pubkey: String,
        ignore_tlog: bool,
    }

    pub struct CtlogSpec {
        pubkey: String,
        #[serde(rename = "ignoreSCT")]
        ignore_sct: bool,
        tsa_cert_chain: String,
    }
}

/// What an attestor takes from the sets around it, unless it has its own.
#[derive(Clone, Copy)]
struct Inherited<'a> {
    repository: &'a str,
    annotations: &'a BTreeMap<String, String>,
}

impl AttestorSet {
    /// Decodes `{attestors, repository, annotations}`.
    pub fn decode_all(raw: &Value, settings: &SetSettings) -> Result<Vec<Self>, FieldError> {
        let spec: SetsSpec = decode(raw, &settings.at)?;
        let inherited = Inherited {
            repository: &spec.repository,
            annotations: &spec.annotations,
        };
        let at = settings.at.key("attestors");
        let mut sets = Vec::new();
        for (index, set) in spec.attestors.iter().enumerate() {
            sets.push(settings.set(set, inherited, &at.index(index))?);
        }
        Ok(sets)
    }
}

impl SetSettings {
    fn set(
        &self,
        spec: &SetSpec,
        inherited: Inherited,
        at: &FieldPath,
    ) -> Result<AttestorSet, FieldError> {
        refuse_if(spec.entries.is_empty(), at, "An entry is required")?;
        let mut entries = Vec::new();
        for (index, entry) in spec.entries.iter().enumerate() {
            entries.extend(self.entries(entry, inherited, &at.key("entries").index(index))?);
        }

        // A variable may still turn into several keys.
        let mut key_lists = spec.entries.iter().filter_map(|entry| entry.keys.as_ref());
        let may_grow = key_lists.any(|keys| keys.public_keys.contains(keys::VARIABLE));
        refuse_if(
            spec.count > entries.len() && !may_grow,
            &at.key("count"),
            "Count cannot exceed length of entries",
        )?;
        let count = match spec.count {
            0 => entries.len(),
            count => count,
        };
        Ok(AttestorSet { count, entries })
    }

    /// A list of keys gives one entry for each.
    fn entries(
        &self,
        spec: &EntrySpec,
        inherited: Inherited,
        at: &FieldPath,
    ) -> Result<Vec<AttestorEntry>, FieldError> {
        let inherited = inherited.overridden_by(spec);
        let invalid = |field: &str, message: String| FieldError::new(&at.key(field), message);
        let hash = keys::hash_algorithm(&spec.signature_algorithm)
            .map_err(|message| invalid("signatureAlgorithm", message))?;

        let choices = (
            &spec.keys,
            &spec.certificates,
            &spec.keyless,
            &spec.attestor,
        );
        let attestors = match (choices, self.format) {
            ((None, None, None, Some(nested)), _) => {
                let set = self.set(nested, inherited, &at.key("attestor"))?;
                return Ok(vec![AttestorEntry::Set(set)]);
            }
            ((Some(_), None, None, None), Format::Notary) => {
                Err(invalid("keys", not_for_notary("Keys")))?
            }
            ((None, None, Some(_), None), Format::Notary) => {
                Err(invalid("keyless", not_for_notary("Keyless")))?
            }
            ((None, Some(certificates), None, None), Format::Notary) => {
                let notary = notary(certificates, inherited);
                vec![notary.map_err(|message| invalid("certificates", message))?]
            }
            ((Some(keys), None, None, None), Format::Cosign(formats)) => {
                let signers = self.key_signers(keys, hash);
                let signers = signers.map_err(|message| invalid("keys", message))?;
                let logs = transparency(&keys.rekor, &keys.ctlog);
                let logs = logs.map_err(|message| invalid("keys", message))?;
                let attestor = |signer| inherited.cosign(signer, formats, logs.clone());
                signers.into_iter().map(attestor).collect()
            }
            ((None, Some(certificates), None, None), Format::Cosign(formats)) => {
                check_certificates(certificates)
                    .map_err(|message| invalid("certificates", message))?;
                let signer = Signer::Certificate {
                    certificate: certificates.cert.clone(),
                    chain: certificates.cert_chain.clone(),
                    hash,
                };
                let logs = transparency(&certificates.rekor, &certificates.ctlog);
                let logs = logs.map_err(|message| invalid("certificates", message))?;
                vec![inherited.cosign(signer, formats, logs)]
            }
            ((None, None, Some(keyless), None), Format::Cosign(formats)) => {
                let signer = keyless_signer(keyless, formats);
                let signer = signer.map_err(|message| invalid("keyless", message))?;
                let logs = transparency(&keyless.rekor, &keyless.ctlog);
                let logs = logs.map_err(|message| invalid("keyless", message))?;
                vec![inherited.cosign(signer, formats, logs)]
            }
            _ => {
                let message = "keys, certificates, keyless, or a nested attestor is required";
                return Err(FieldError::new(at, message).help("set exactly one of them"));
            }
        };
        let entry = |attestor| AttestorEntry::Attestor(Arc::new(attestor));
        Ok(attestors.into_iter().map(entry).collect())
    }

    fn key_signers(
        &self,
        spec: &KeysSpec,
        entry_hash: HashAlgorithm,
    ) -> Result<Vec<Signer>, String> {
        // Kyverno's CRD fills in `sha256` in both places, so that value is no choice.
        let hash = match keys::hash_algorithm(&spec.signature_algorithm)? {
            HashAlgorithm::Sha256 => entry_hash,
            chosen => chosen,
        };
        let own_namespace = self.namespace.as_deref();
        let sources = if !spec.public_keys.is_empty() {
            keys::key_sources(&spec.public_keys, own_namespace)?
        } else if let Some(SecretSpec { namespace, name }) = &spec.secret {
            let secret = keys::secret_name(&format!("{namespace}/{name}"), own_namespace)?;
            vec![KeySource::Secret(secret)]
        } else if !spec.kms.is_empty() {
            keys::key_sources(&spec.kms, own_namespace)?
        } else {
            return Err("A public key, kms key or secret is required".into());
        };
        let signers = sources.into_iter().map(|key| Signer::Key { key, hash });
        Ok(signers.collect())
    }
}

impl<'a> Inherited<'a> {
    fn overridden_by(mut self, entry: &'a EntrySpec) -> Self {
        if !entry.repository.is_empty() {
            self.repository = &entry.repository;
        }
        if !entry.annotations.is_empty() {
            self.annotations = &entry.annotations;
        }
        self
    }

    fn cosign(self, signer: Signer, formats: Formats, transparency: Transparency) -> Attestor {
        Attestor::Cosign(Box::new(Cosign {
            signer,
            formats,
            annotations: self.annotations.clone(),
            repository: self.repository.into(),
            tag_prefix: String::new(),
            transparency,
            trust: TrustSource::Operator,
        }))
    }
}

fn not_for_notary(field: &str) -> String {
    format!("{field} field is not allowed for type notary; use `certificates`")
}

fn check_certificates(spec: &CertificatesSpec) -> Result<(), String> {
    if spec.cert.is_empty() && spec.cert_chain.is_empty() {
        return Err("cert or certChain required".into());
    }
    Ok(())
}

fn notary(spec: &CertificatesSpec, inherited: Inherited) -> Result<Attestor, String> {
    check_certificates(spec)?;
    let rekor = spec.rekor.as_ref();
    if rekor.is_some_and(|rekor| !rekor.ignore_tlog) || !spec.ctlog.pubkey.is_empty() {
        return Err("Notary has no transparency logs; remove `rekor` and `ctlog.pubkey`".into());
    }
    Ok(Attestor::Notary(Notary {
        certificates: format!("{}\n{}", spec.cert, spec.cert_chain),
        tsa_certificates: spec.ctlog.tsa_cert_chain.clone(),
        repository: inherited.repository.into(),
        annotations: inherited.annotations.clone(),
    }))
}

fn keyless_signer(spec: &KeylessSpec, formats: Formats) -> Result<Signer, String> {
    match &spec.rekor {
        None if spec.roots.is_empty() => Err("Either Rekor URL or roots are required")?,
        Some(rekor) if rekor.url.is_empty() => Err("An URL is required in `rekor`")?,
        _ => {}
    }
    let identity = Identity {
        subject: spec.subject.clone(),
        subject_regexp: spec.subject_reg_exp.clone(),
        issuer: spec.issuer.clone(),
        issuer_regexp: spec.issuer_reg_exp.clone(),
    };
    keys::check_identity(&identity)?;
    Ok(Signer::Keyless(Keyless {
        identities: vec![identity],
        has_wildcards: formats != Formats::Bundles,
        extensions: spec.additional_extensions.clone(),
        roots: spec.roots.clone(),
    }))
}

fn transparency(rekor: &Option<RekorSpec>, ctlog: &CtlogSpec) -> Result<Transparency, String> {
    let rekor = rekor.clone().unwrap_or_default();
    keys::check_base_url(&rekor.url)?;
    Ok(Transparency {
        ignores_tlog: rekor.ignore_tlog,
        rekor_url: rekor.url,
        rekor_key: rekor.pubkey,
        ignores_sct: ctlog.ignore_sct,
        ctlog_key: ctlog.pubkey.clone(),
        tsa_cert_chain: ctlog.tsa_cert_chain.clone(),
    })
}
