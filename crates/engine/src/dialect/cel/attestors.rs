//! The `attestors` of an ImageValidatingPolicy.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_expr::cel::Expression;
use lintel_object::decode::decode;
use lintel_object::image::attestor::{
    Attestor, Cosign, Formats, HashAlgorithm, Identity, KeySource, Keyless, Notary, Signer,
    Transparency, TrustSource,
};
use lintel_object::{FieldError, FieldPath};
use serde::Deserialize;
use serde_json::Value;

use super::builder::Builder;
use crate::dialect::{documents, each, refuse_if};
use crate::model::images::{AttestorField, NamedAttestor, keys};

documents! {
    pub struct AttestorSpec {
        name: String,
        cosign: Option<CosignSpec>,
        notary: Option<NotarySpec>,
    }

    pub struct NotarySpec {
        certs: ValueOrExpression,
        tsa_certs: ValueOrExpression,
    }

    pub struct CosignSpec {
        key: Option<KeySpec>,
        certificate: Option<CertificateSpec>,
        keyless: Option<KeylessSpec>,
        annotations: BTreeMap<String, String>,
        source: SourceSpec,
        ctlog: LogsSpec,
        tuf: TufSpec,
        trusted_root: ValueOrExpression,
    }

    pub struct KeySpec {
        data: String,
        kms: String,
        expression: String,
        hash_algorithm: String,
    }

    pub struct CertificateSpec {
        cert: ValueOrExpression,
        cert_chain: ValueOrExpression,
    }

    pub struct KeylessSpec {
        identities: Vec<IdentitySpec>,
        roots: String,
        additional_extensions: BTreeMap<String, String>,
    }

    pub struct IdentitySpec {
        subject: String,
        subject_reg_exp: String,
        subject_expression: String,
        issuer: String,
        issuer_reg_exp: String,
    }

    pub struct SourceSpec {
        repository: String,
        tag_prefix: String,
        #[serde(rename = "PullSecrets")]
        pull_secrets: Vec<SecretSpec>,
    }

    pub struct SecretSpec {
        name: String,
    }

    pub struct LogsSpec {
        url: String,
        rekor_pub_key: String,
        ct_log_pub_key: String,
        tsa_cert_chain: String,
        insecure_ignore_tlog: bool,
        #[serde(rename = "insecureIgnoreSCT")]
        insecure_ignore_sct: bool,
    }

    pub struct TufSpec {
        mirror: String,
        root: TufRootSpec,
    }

    pub struct TufRootSpec {
        data: String,
        path: String,
    }

    pub struct ValueOrExpression {
        value: String,
        expression: String,
    }
}

impl ValueOrExpression {
    fn is_set(&self) -> bool {
        !self.value.is_empty() || !self.expression.is_empty()
    }
}

pub fn compile(
    builder: &mut Builder,
    raw_attestors: &[Value],
    namespace: Option<&str>,
    at: &FieldPath,
) -> Result<Vec<NamedAttestor>, FieldError> {
    let mut attestors: Vec<NamedAttestor> = Vec::new();
    for (index, raw) in raw_attestors.iter().enumerate() {
        let at = at.index(index);
        let spec: AttestorSpec = decode(raw, &at)?;
        refuse_if(spec.name.is_empty(), &at, "`name` is required")?;
        refuse_if(
            attestors.iter().any(|other| other.name == spec.name),
            &at.key("name"),
            "an earlier attestor has this name",
        )?;

        let mut filler = Filler {
            builder,
            namespace,
            computed: Vec::new(),
        };
        let (attestor, secrets) = match (&spec.cosign, &spec.notary) {
            (Some(cosign), None) => (
                filler.cosign(cosign, &at.key("cosign"))?,
                cosign.source.pull_secrets.as_slice(),
            ),
            (None, Some(notary)) => (filler.notary(notary, &at.key("notary"))?, &[][..]),
            _ => {
                let message = "set exactly one of `cosign` and `notary`";
                return Err(FieldError::new(&at, message));
            }
        };
        let secrets_at = at.key("cosign").key("source").key("PullSecrets");
        attestors.push(NamedAttestor {
            attestor: attestor.into(),
            computed: filler.computed,
            pull_secrets: each(secrets, &secrets_at, |secret, at| {
                keys::secret_name(&secret.name, namespace).map_err(invalid(at))
            })?,
            name: spec.name,
        });
    }
    Ok(attestors)
}

fn invalid(at: &FieldPath) -> impl FnOnce(String) -> FieldError {
    move |message| FieldError::new(at, message)
}

/// Fills the literal fields of one attestor, and collects the expressions of the others.
struct Filler<'f, 'b> {
    builder: &'f mut Builder<'b>,
    namespace: Option<&'f str>,
    computed: Vec<(AttestorField, Expression)>,
}

impl Filler<'_, '_> {
    fn fill(
        &mut self,
        attestor: &mut Attestor,
        field: AttestorField,
        spec: &ValueOrExpression,
        at: &FieldPath,
    ) -> Result<(), FieldError> {
        match (spec.value.as_str(), spec.expression.as_str()) {
            ("", "") => Ok(()),
            (value, "") => field
                .fill(attestor, value.into(), self.namespace)
                .map_err(invalid(at)),
            ("", source) => {
                let expression = self.builder.compile(source, &at.key("expression"))?;
                self.computed.push((field, expression));
                Ok(())
            }
            _ => Err(FieldError::new(
                at,
                "set a value or an expression, not both",
            )),
        }
    }

    fn notary(&mut self, spec: &NotarySpec, at: &FieldPath) -> Result<Attestor, FieldError> {
        refuse_if(!spec.certs.is_set(), at, "`certs` is required")?;
        let mut attestor = Attestor::Notary(Notary::default());
        for (field, spec, key) in [
            (AttestorField::NotaryCertificates, &spec.certs, "certs"),
            (
                AttestorField::NotaryTsaCertificates,
                &spec.tsa_certs,
                "tsaCerts",
            ),
        ] {
            self.fill(&mut attestor, field, spec, &at.key(key))?;
        }
        Ok(attestor)
    }

    fn cosign(&mut self, spec: &CosignSpec, at: &FieldPath) -> Result<Attestor, FieldError> {
        let logs = &spec.ctlog;
        keys::check_base_url(&logs.url).map_err(invalid(&at.key("ctlog").key("url")))?;
        let mut attestor = Attestor::Cosign(Box::new(Cosign {
            signer: empty_signer(spec, at)?,
            formats: Formats::BundlesAndTags,
            annotations: spec.annotations.clone(),
            repository: spec.source.repository.clone(),
            tag_prefix: spec.source.tag_prefix.clone(),
            transparency: Transparency {
                ignores_tlog: logs.insecure_ignore_tlog,
                rekor_url: logs.url.clone(),
                rekor_key: logs.rekor_pub_key.clone(),
                ignores_sct: logs.insecure_ignore_sct,
                ctlog_key: logs.ct_log_pub_key.clone(),
                tsa_cert_chain: logs.tsa_cert_chain.clone(),
            },
            trust: tuf(&spec.tuf, &at.key("tuf"))?,
        }));
        let mut fill = |field, spec: &ValueOrExpression, at: FieldPath| {
            self.fill(&mut attestor, field, spec, &at)
        };
        let root_at = at.key("trustedRoot");
        fill(AttestorField::TrustedRoot, &spec.trusted_root, root_at)?;

        if let Some(key) = &spec.key {
            let source = ValueOrExpression {
                value: format!("{}{}", key.data, key.kms),
                expression: key.expression.clone(),
            };
            fill(AttestorField::Key, &source, at.key("key"))?;
        }
        if let Some(CertificateSpec { cert, cert_chain }) = &spec.certificate {
            let at = at.key("certificate");
            fill(AttestorField::Certificate, cert, at.key("cert"))?;
            fill(
                AttestorField::CertificateChain,
                cert_chain,
                at.key("certChain"),
            )?;
        }
        let identities = spec.keyless.iter().flat_map(|keyless| &keyless.identities);
        for (index, identity) in identities.enumerate() {
            let source = ValueOrExpression {
                value: identity.subject.clone(),
                expression: identity.subject_expression.clone(),
            };
            let at = at.key("keyless").key("identities").index(index);
            fill(AttestorField::Subject(index), &source, at)?;
        }
        Ok(attestor)
    }
}

/// The signer, without the fields that an expression can give.
fn empty_signer(spec: &CosignSpec, at: &FieldPath) -> Result<Signer, FieldError> {
    match (&spec.key, &spec.certificate, &spec.keyless) {
        (Some(key), None, None) => {
            let at = at.key("key");
            let sources = [&key.data, &key.kms, &key.expression];
            refuse_if(
                sources.iter().filter(|text| !text.is_empty()).count() != 1,
                &at,
                "set exactly one of `data`, `kms` and `expression`",
            )?;
            Ok(Signer::Key {
                key: KeySource::Pem(String::new()),
                hash: keys::hash_algorithm(&key.hash_algorithm).map_err(invalid(&at))?,
            })
        }
        (None, Some(certificate), None) => {
            refuse_if(
                !certificate.cert.is_set() && !certificate.cert_chain.is_set(),
                &at.key("certificate"),
                "cert or certChain required",
            )?;
            Ok(Signer::Certificate {
                certificate: String::new(),
                chain: String::new(),
                hash: HashAlgorithm::Sha256,
            })
        }
        (None, None, Some(keyless)) => {
            let at = at.key("keyless").key("identities");
            refuse_if(
                keyless.identities.is_empty(),
                &at,
                "an identity is required",
            )?;
            Ok(Signer::Keyless(Keyless {
                identities: each(&keyless.identities, &at, identity)?,
                has_wildcards: false,
                extensions: keyless.additional_extensions.clone(),
                roots: keyless.roots.clone(),
            }))
        }
        _ => Err(FieldError::new(
            at,
            "set exactly one of `key`, `certificate` and `keyless`",
        )),
    }
}

fn identity(spec: &IdentitySpec, at: &FieldPath) -> Result<Identity, FieldError> {
    let identity = Identity {
        subject: String::new(),
        subject_regexp: spec.subject_reg_exp.clone(),
        issuer: spec.issuer.clone(),
        issuer_regexp: spec.issuer_reg_exp.clone(),
    };
    keys::check_identity(&identity).map_err(invalid(at))?;
    Ok(identity)
}

fn tuf(spec: &TufSpec, at: &FieldPath) -> Result<TrustSource, FieldError> {
    keys::check_base_url(&spec.mirror).map_err(invalid(&at.key("mirror")))?;
    let at = at.key("root");
    refuse_if(
        !spec.root.path.is_empty(),
        &at.key("path"),
        "lintel reads no file for a policy; put the root into `data`, in base64",
    )?;
    if spec.mirror.is_empty() && spec.root.data.is_empty() {
        return Ok(TrustSource::Operator);
    }
    // `base64` wraps its output unless it is told not to.
    let encoded: String = spec.root.data.split_whitespace().collect();
    let root = BASE64_STANDARD
        .decode(encoded)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .ok_or_else(|| FieldError::new(&at.key("data"), "this is not the base64 of a root.json"))?;
    Ok(TrustSource::Tuf {
        mirror: spec.mirror.clone(),
        root,
    })
}
