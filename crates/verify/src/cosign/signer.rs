//! Decides whether the attestor made a signature, before anything is asked about trust.

use lintel_object::image::attestor::{HashAlgorithm, KeySource, Keyless, Signer};

use super::identity::Holder;
use super::signature::{Form, Signature};
use crate::pki::{Authority, Certificate, Period, PublicKey};
use crate::rejection::Rejection;
use crate::{Source, limits};

/// An attestor's [`Signer`], with its keys and certificates loaded.
pub enum Expected<'a> {
    Key(PublicKey, HashAlgorithm),
    /// The policy's certificate, which must chain to the authority.
    Certificate(Box<Certificate>, Authority, HashAlgorithm),
    /// Any certificate that the authority issued.
    IssuedBy(Authority, HashAlgorithm),
    /// Without an authority of its own, it takes those of the trusted root.
    Keyless(&'a Keyless, Option<Authority>),
}

/// The signature that verified, and who made it.
pub struct Signed<'a> {
    pub value: &'a [u8],
    pub key: PublicKey,
    pub hash: HashAlgorithm,
    /// The certificate that must be trusted. A plain key has none.
    pub certificate: Option<&'a Certificate>,
    /// Whether the certificate came with the signature. A log entry must then hold it too, since
    /// that is how its owner can notice misuse.
    pub is_certificate_carried: bool,
}

impl<'a> Expected<'a> {
    pub async fn load(source: &impl Source, signer: &'a Signer) -> Result<Self, Rejection> {
        match signer {
            Signer::Key { key, hash } => {
                let pem = match key {
                    KeySource::Pem(pem) => pem.clone(),
                    KeySource::Secret(_) | KeySource::Kms(_) => source.public_key(key).await?,
                };
                let key = PublicKey::from_pem(&pem)
                    .map_err(|cause| format!("failed to load the public key: {cause}"))?;
                Ok(Self::Key(key, *hash))
            }
            Signer::Certificate {
                certificate,
                chain,
                hash,
            } => Ok(Self::from_certificates(certificate, chain, *hash)?),
            Signer::Keyless(keyless) if keyless.roots.is_empty() => {
                Ok(Self::Keyless(keyless, None))
            }
            Signer::Keyless(keyless) => {
                let roots = Certificate::all_in_field(&keyless.roots, "roots")?;
                Ok(Self::Keyless(keyless, Some(Authority::from_roots(roots))))
            }
        }
    }

    fn from_certificates(
        certificate: &str,
        chain: &str,
        hash: HashAlgorithm,
    ) -> Result<Self, String> {
        let load_chain = || Certificate::all_in_field(chain, "certChain");
        if certificate.is_empty() {
            return Ok(Self::IssuedBy(Authority::from_roots(load_chain()?), hash));
        }
        let leaf = Certificate::all_in_field(certificate, "cert")?
            .into_iter()
            .next();
        let leaf = leaf.ok_or("cert holds no certificate")?;
        if chain.is_empty() {
            return Ok(Self::Key(leaf.key()?, hash));
        }
        let authority = Authority::from_chain(load_chain()?, Period::default());
        Ok(Self::Certificate(Box::new(leaf), authority, hash))
    }

    /// The authority that replaces those of the trusted root.
    pub fn own_authority(&self) -> Option<&Authority> {
        match self {
            Self::Key(..) => None,
            Self::Certificate(_, authority, _) | Self::IssuedBy(authority, _) => Some(authority),
            Self::Keyless(_, authority) => authority.as_ref(),
        }
    }

    pub fn check<'b>(&'b self, signature: &'b Signature) -> Result<Signed<'b>, Rejection> {
        let (key, certificate, hash) = match self {
            Self::Key(key, hash) => (key.clone(), None, *hash),
            Self::Certificate(leaf, _, hash) => (leaf.key()?, Some(&**leaf), *hash),
            Self::IssuedBy(_, hash) => {
                let leaf = carried_leaf(signature)?;
                (leaf.key()?, Some(leaf), *hash)
            }
            Self::Keyless(keyless, _) => {
                let leaf = carried_leaf(signature)?;
                Holder::of(leaf)?.check(keyless, signature.form)?;
                (leaf.key()?, Some(leaf), HashAlgorithm::default())
            }
        };

        // In a bundle, and for a keyless signer, the key decides the hash unless the policy does.
        let key_decides = signature.form == Form::Bundle || matches!(self, Self::Keyless(..));
        let mut hashes = vec![hash];
        if key_decides && hash == HashAlgorithm::default() && key.usual_hash() != hash {
            hashes.push(key.usual_hash());
        }
        let message = signature.content.signed_bytes();
        for value in &signature.values {
            let verified = hashes.iter().find(|&&hash| {
                key.verifies(hash, message, value)
                    || (signature.form == Form::Bundle && key.verifies_ed25519ph(message, value))
            });
            if let Some(&hash) = verified {
                return Ok(Signed {
                    value,
                    key,
                    hash,
                    certificate,
                    is_certificate_carried: matches!(self, Self::IssuedBy(..) | Self::Keyless(..)),
                });
            }
        }
        Err(invalid_signature(signature, &key, &hashes).into())
    }
}

fn carried_leaf(signature: &Signature) -> Result<&Certificate, Rejection> {
    let Some((leaf, chain)) = signature.certificates.split_first() else {
        return Err("no certificate found on the signature, which was made with a key".into());
    };
    limits::check(
        chain.len(),
        limits::INTERMEDIATES,
        "intermediate certificates",
    )?;
    Ok(leaf)
}

/// Says what is known about the signature that the key did not verify.
fn invalid_signature(signature: &Signature, key: &PublicKey, tried: &[HashAlgorithm]) -> String {
    let message = signature.content.signed_bytes();
    let hash = key.usual_hash();
    if !tried.contains(&hash)
        && signature
            .values
            .iter()
            .any(|value| key.verifies(hash, message, value))
    {
        let name = super::rekor::hash_name(hash);
        return format!(
            "invalid signature: it was made with {name}, so set signatureAlgorithm to that"
        );
    }
    let other = signature
        .certificates
        .first()
        .filter(|leaf| leaf.key_info != key.der());
    match other.and_then(|leaf| Holder::of(leaf).ok()) {
        Some(holder) => format!(
            "invalid signature for this key: it claims to be by {}",
            holder.names()
        ),
        None => "invalid signature for this key".into(),
    }
}
