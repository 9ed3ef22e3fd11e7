//! A public key, and the ways in which it can have signed.

use aws_lc_rs::signature::{self as lc, UnparsedPublicKey, VerificationAlgorithm};
use der::asn1::{BitStringRef, ObjectIdentifier, UintRef};
use der::{AnyRef, Decode, Encode};
use lintel_object::image::attestor::HashAlgorithm::{self, Sha256, Sha384, Sha512};
use sigstore_crypto::{KeyAlgorithm, SigningScheme};
use sigstore_types::{DerPublicKey, SignatureBytes};
use x509_cert::spki::{AlgorithmIdentifierRef, SubjectPublicKeyInfoRef};

use super::fields;
use crate::encoding;

const RSA_ENCRYPTION: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");

#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey {
    /// The SubjectPublicKeyInfo.
    der: Vec<u8>,
    algorithm: KeyAlgorithm,
    /// The content of its AlgorithmIdentifier.
    algorithm_id: Vec<u8>,
    /// The key itself.
    bits: Vec<u8>,
}

/// The signature algorithms of JWS and COSE that Notary allows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoseAlgorithm {
    Ps256,
    Ps384,
    Ps512,
    Es256,
    Es384,
    Es512,
}

impl PublicKey {
    pub fn from_pem(text: &str) -> Result<Self, String> {
        match Self::all_from_pem(text)?.as_slice() {
            [key] => Ok(key.clone()),
            _ => Err("it holds several keys: give each an entry of its own".into()),
        }
    }

    pub fn all_from_pem(text: &str) -> Result<Vec<Self>, String> {
        if text.contains("BEGIN PGP") {
            return Err("PGP keys are not supported: sign with a cosign key".into());
        }
        let parse = |block: &pem::Pem| match block.tag() {
            "PUBLIC KEY" | "RSA PUBLIC KEY" => Self::from_der(block.contents()),
            other => Err(format!("expected a PUBLIC KEY, found {other}")),
        };
        encoding::pem_blocks(text.as_bytes())?
            .iter()
            .map(parse)
            .collect()
    }

    /// Reads a SubjectPublicKeyInfo, or an RSA key in PKCS #1.
    pub fn from_der(der: &[u8]) -> Result<Self, String> {
        let der = rsa_key_info(der).unwrap_or_else(|| der.to_vec());
        let algorithm = KeyAlgorithm::from_spki(&DerPublicKey::new(der.clone()))
            .map_err(|error| error.to_string())?;
        let Some([algorithm_id, bits]) = fields(&der)
            .as_deref()
            .and_then(|all| all.first_chunk().copied())
        else {
            return Err("the key is malformed".into());
        };
        let bits = BitStringRef::try_from(bits).map_err(|error| error.to_string())?;
        Ok(Self {
            algorithm,
            algorithm_id: algorithm_id.value().to_vec(),
            bits: bits.raw_bytes().to_vec(),
            der,
        })
    }

    pub fn der(&self) -> &[u8] {
        &self.der
    }

    pub fn bits(&self) -> &[u8] {
        &self.bits
    }

    /// The hash that Sigstore pairs with this kind of key.
    pub fn usual_hash(&self) -> HashAlgorithm {
        match self.algorithm {
            KeyAlgorithm::EcdsaP384 => Sha384,
            KeyAlgorithm::EcdsaP521 => Sha512,
            _ => Sha256,
        }
    }

    /// Checks ECDSA in DER, RSA in PKCS #1 v1.5, or pure Ed25519, which has no choice of hash.
    pub fn verifies(&self, hash: HashAlgorithm, message: &[u8], signature: &[u8]) -> bool {
        let algorithm: &'static dyn VerificationAlgorithm = match (self.algorithm, hash) {
            (KeyAlgorithm::EcdsaP256, Sha256) => &lc::ECDSA_P256_SHA256_ASN1,
            (KeyAlgorithm::EcdsaP256, Sha384) => &lc::ECDSA_P256_SHA384_ASN1,
            (KeyAlgorithm::EcdsaP256, Sha512) => &lc::ECDSA_P256_SHA512_ASN1,
            (KeyAlgorithm::EcdsaP384, Sha256) => &lc::ECDSA_P384_SHA256_ASN1,
            (KeyAlgorithm::EcdsaP384, Sha384) => &lc::ECDSA_P384_SHA384_ASN1,
            (KeyAlgorithm::EcdsaP384, Sha512) => &lc::ECDSA_P384_SHA512_ASN1,
            (KeyAlgorithm::EcdsaP521, Sha256) => &lc::ECDSA_P521_SHA256_ASN1,
            (KeyAlgorithm::EcdsaP521, Sha384) => &lc::ECDSA_P521_SHA384_ASN1,
            (KeyAlgorithm::EcdsaP521, Sha512) => &lc::ECDSA_P521_SHA512_ASN1,
            (KeyAlgorithm::Rsa, Sha256) => &lc::RSA_PKCS1_2048_8192_SHA256,
            (KeyAlgorithm::Rsa, Sha384) => &lc::RSA_PKCS1_2048_8192_SHA384,
            (KeyAlgorithm::Rsa, Sha512) => &lc::RSA_PKCS1_2048_8192_SHA512,
            (KeyAlgorithm::Ed25519, _) => &lc::ED25519,
            _ => return false,
        };
        UnparsedPublicKey::new(algorithm, &self.bits)
            .verify(message, signature)
            .is_ok()
    }

    /// Checks Ed25519ph, which Rekor v2 demands of an Ed25519 key.
    pub fn verifies_ed25519ph(&self, message: &[u8], signature: &[u8]) -> bool {
        let key = DerPublicKey::new(self.der.clone());
        let signature = SignatureBytes::from_bytes(signature);
        sigstore_crypto::verify_signature(&key, message, &signature, SigningScheme::Ed25519Ph)
            .is_ok()
    }

    /// The one algorithm that Notary allows for this key.
    pub fn jose_algorithm(&self) -> Option<JoseAlgorithm> {
        match self.algorithm {
            KeyAlgorithm::EcdsaP256 => Some(JoseAlgorithm::Es256),
            KeyAlgorithm::EcdsaP384 => Some(JoseAlgorithm::Es384),
            KeyAlgorithm::EcdsaP521 => Some(JoseAlgorithm::Es512),
            KeyAlgorithm::Rsa => match rsa_modulus(&self.bits)?.as_bytes().len() * 8 {
                2048 => Some(JoseAlgorithm::Ps256),
                3072 => Some(JoseAlgorithm::Ps384),
                4096 => Some(JoseAlgorithm::Ps512),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn verifies_jose(
        &self,
        algorithm: JoseAlgorithm,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        let algorithm: &'static dyn VerificationAlgorithm = match algorithm {
            JoseAlgorithm::Ps256 => &lc::RSA_PSS_2048_8192_SHA256,
            JoseAlgorithm::Ps384 => &lc::RSA_PSS_2048_8192_SHA384,
            JoseAlgorithm::Ps512 => &lc::RSA_PSS_2048_8192_SHA512,
            JoseAlgorithm::Es256 => &lc::ECDSA_P256_SHA256_FIXED,
            JoseAlgorithm::Es384 => &lc::ECDSA_P384_SHA384_FIXED,
            JoseAlgorithm::Es512 => &lc::ECDSA_P521_SHA512_FIXED,
        };
        UnparsedPublicKey::new(algorithm, &self.bits)
            .verify(message, signature)
            .is_ok()
    }

    /// Checks a signature whose algorithm is named by an X.509 AlgorithmIdentifier.
    pub fn verifies_as(&self, algorithm_id: AnyRef<'_>, message: &[u8], signature: &[u8]) -> bool {
        let fitting = webpki::ALL_VERIFICATION_ALGS.iter().find(|algorithm| {
            *algorithm.public_key_alg_id() == *self.algorithm_id
                && *algorithm.signature_alg_id() == *algorithm_id.value()
        });
        fitting.is_some_and(|algorithm| {
            algorithm
                .verify_signature(&self.bits, message, signature)
                .is_ok()
        })
    }

    /// Whether this key signed a certificate, a CRL or an OCSP response, which all start with the
    /// signed part, the algorithm and the signature.
    pub fn has_signed(&self, der: &[u8]) -> bool {
        let parts = fields(der).unwrap_or_default();
        let [signed, algorithm_id, signature, ..] = parts.as_slice() else {
            return false;
        };
        let signature = BitStringRef::try_from(*signature)
            .ok()
            .and_then(|bits| bits.as_bytes());
        match (signed.to_der(), signature) {
            (Ok(signed), Some(signature)) => self.verifies_as(*algorithm_id, &signed, signature),
            _ => false,
        }
    }
}

fn rsa_modulus(pkcs1: &[u8]) -> Option<UintRef<'_>> {
    match Vec::<UintRef<'_>>::from_der(pkcs1).ok()?.as_slice() {
        [modulus, _exponent] => Some(*modulus),
        _ => None,
    }
}

/// Wraps a key in a SubjectPublicKeyInfo, if it is one in PKCS #1.
fn rsa_key_info(pkcs1: &[u8]) -> Option<Vec<u8>> {
    rsa_modulus(pkcs1)?;
    let info = SubjectPublicKeyInfoRef {
        algorithm: AlgorithmIdentifierRef {
            oid: RSA_ENCRYPTION,
            parameters: Some(AnyRef::NULL),
        },
        subject_public_key: BitStringRef::from_bytes(pkcs1).ok()?,
    };
    info.to_der().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The vector of RFC 8032, section 7.3.
    #[test]
    fn ed25519ph_is_not_taken_for_pure_ed25519() {
        let key = "302a300506032b6570032100\
                   ec172b93ad5e563bf4932c70e1245034c35467ef2efd4d64ebf819683467e2bf";
        let signature = "98a70222f0b8121aa9d30f813d683f809e462b469c7ff87639499bb94e6dae41\
                         31f85042463c2a355a2003d062adf5aaa10b8c61e636062aaad11c2a26083406";
        let key = PublicKey::from_der(&hex::decode(key).unwrap()).unwrap();
        let signature = hex::decode(signature).unwrap();
        assert!(key.verifies_ed25519ph(b"abc", &signature));
        assert!(!key.verifies_ed25519ph(b"abd", &signature));
        assert!(!key.verifies(Sha512, b"abc", &signature));
    }
}
