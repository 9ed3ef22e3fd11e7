//! The compiled form of an ImageValidatingPolicy.

use std::collections::BTreeMap;
use std::sync::Arc;

use lintel_expr::cel::Expression;
use lintel_object::image::access::SecretName;
use lintel_object::image::attestor::{Attestor, Cosign, Signer, TrustSource};
use regex::Regex;

use super::{Credentials, Demands, keys};
use crate::model::cel::Validations;

const MAX_TRUSTED_ROOT_BYTES: usize = 1 << 20;

/// The body of a program that validates images.
#[derive(Debug)]
pub struct ImageValidations {
    pub validations: Validations,
    /// An image must match one of them. If there are none, every image does.
    pub matchers: Vec<ImageMatcher>,
    /// The policy's `images`, each a name and an expression that gives a list of references.
    pub extractors: Vec<(String, Expression)>,
    pub demands: Demands,
    pub credentials: Credentials,
    pub attestors: Vec<NamedAttestor>,
    /// The type of each attestation, by its name.
    pub attestations: BTreeMap<String, String>,
}

/// An entry of `matchImageReferences`.
#[derive(Debug)]
pub enum ImageMatcher {
    Glob(Regex),
    Expression(Expression),
}

/// An entry of `attestors`.
#[derive(Debug)]
pub struct NamedAttestor {
    pub name: String,
    /// It is complete once the fields of `computed` are [filled](AttestorField::fill).
    pub attestor: Arc<Attestor>,
    pub computed: Vec<(AttestorField, Expression)>,
    /// The logins for the repository that holds the signatures.
    pub pull_secrets: Vec<SecretName>,
}

/// A field of an attestor that an expression can give.
#[derive(Clone, Copy, Debug)]
pub enum AttestorField {
    Key,
    Certificate,
    CertificateChain,
    TrustedRoot,
    /// The subject of the identity at this index.
    Subject(usize),
    NotaryCertificates,
    NotaryTsaCertificates,
}

impl AttestorField {
    /// Sets the field. `namespace` is that of a namespaced policy.
    pub fn fill(
        self,
        attestor: &mut Attestor,
        text: String,
        namespace: Option<&str>,
    ) -> Result<(), String> {
        // An empty field demands nothing, so it would let more images pass.
        if text.trim().is_empty() {
            return Err("the value is empty".into());
        }
        match (attestor, self) {
            (Attestor::Notary(notary), Self::NotaryCertificates) => notary.certificates = text,
            (Attestor::Notary(notary), Self::NotaryTsaCertificates) => {
                notary.tsa_certificates = text;
            }
            (Attestor::Cosign(cosign), _) => return self.fill_cosign(cosign, text, namespace),
            (Attestor::Notary(_), _) => return Err("Notary has no such field".into()),
        }
        Ok(())
    }

    fn fill_cosign(
        self,
        cosign: &mut Cosign,
        text: String,
        namespace: Option<&str>,
    ) -> Result<(), String> {
        match (&mut cosign.signer, self) {
            (_, Self::TrustedRoot) if text.len() > MAX_TRUSTED_ROOT_BYTES => {
                return Err("a trusted root has at most 1 MiB".into());
            }
            (_, Self::TrustedRoot) => cosign.trust = TrustSource::Inline(text),
            (Signer::Key { key, .. }, Self::Key) => {
                let Ok([only]) = <[_; 1]>::try_from(keys::key_sources(&text, namespace)?) else {
                    return Err("an attestor has one key; write an attestor for each".into());
                };
                *key = only;
            }
            (Signer::Certificate { certificate, .. }, Self::Certificate) => *certificate = text,
            (Signer::Certificate { chain, .. }, Self::CertificateChain) => *chain = text,
            (Signer::Keyless(keyless), Self::Subject(index)) => {
                if let Some(identity) = keyless.identities.get_mut(index) {
                    identity.subject = text;
                }
            }
            _ => return Err("this attestor has no such field".into()),
        }
        Ok(())
    }
}
