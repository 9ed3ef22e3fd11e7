//! Certificate authorities and timestamp authorities.

use der::asn1::ObjectIdentifier;
use der::{AnyRef, Encode, Tag};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData, SigningKey, date_time_ymd,
};

use super::time;
use crate::encoding::to_pem;
use crate::pki::sha256;

pub const ECDSA_WITH_SHA256: &str = "1.2.840.10045.4.3.2";

pub fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

pub fn public_pem(key: &KeyPair) -> String {
    to_pem("PUBLIC KEY", &key.subject_public_key_info())
}

/// A certificate and its key.
pub struct Party {
    pub key: KeyPair,
    pub params: CertificateParams,
    pub der: Vec<u8>,
}

/// A leaf for code signing, valid from 2029 to 2035.
pub fn leaf(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = date_time_ymd(2029, 1, 1);
    params.not_after = date_time_ymd(2035, 1, 1);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
    params
}

/// A leaf that is valid only on the day of signing.
pub fn short_lived(name: &str) -> CertificateParams {
    let mut params = leaf(name);
    params.not_before = date_time_ymd(2030, 1, 1);
    params.not_after = date_time_ymd(2030, 1, 2);
    params
}

pub fn authority(name: &str) -> CertificateParams {
    let mut params = leaf(name);
    params.not_after = date_time_ymd(2040, 1, 1);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params.extended_key_usages.clear();
    params
}

impl Party {
    pub fn root(name: &str) -> Self {
        Self::self_signed(authority(name))
    }

    pub fn self_signed(params: CertificateParams) -> Self {
        let key = new_key();
        let der = params.self_signed(&key).unwrap().der().to_vec();
        Self { key, params, der }
    }

    pub fn issue(&self, params: CertificateParams) -> Self {
        self.certify(params, new_key())
    }

    pub fn certify(&self, params: CertificateParams, key: KeyPair) -> Self {
        let der = params
            .signed_by(&key, &self.issuer())
            .unwrap()
            .der()
            .to_vec();
        Self { key, params, der }
    }

    pub fn issuer(&self) -> Issuer<'_, &KeyPair> {
        Issuer::from_params(&self.params, &self.key)
    }

    pub fn pem(&self) -> String {
        to_pem("CERTIFICATE", &self.der)
    }
}

pub struct TimestampAuthority {
    pub root: Party,
    pub leaf: Party,
}

impl TimestampAuthority {
    pub fn new() -> Self {
        let root = Party::root("timestamp root");
        let mut params = leaf("stamper");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::TimeStamping];
        let leaf = root.issue(params);
        Self { root, leaf }
    }

    /// Returns an RFC 3161 response.
    pub fn stamp(&self, message: &[u8], at: &str) -> Vec<u8> {
        let one = tlv(0x02, &[1]);
        let sha256_id = sequence(&[&oid("2.16.840.1.101.3.4.2.1")]);
        let tst_info = oid("1.2.840.113549.1.9.16.1.4");
        let imprint = sequence(&[&sha256_id, &tlv(0x04, &sha256(message))]);
        let info = sequence(&[&one, &oid("1.2.3.4"), &imprint, &one, &generalized_time(at)]);
        let attributes = [
            sequence(&[&oid("1.2.840.113549.1.9.3"), &tlv(0x31, &tst_info)]),
            sequence(&[
                &oid("1.2.840.113549.1.9.4"),
                &tlv(0x31, &tlv(0x04, &sha256(&info))),
            ]),
        ]
        .concat();
        let signer = sequence(&[
            &one,
            &tlv(0x80, &[1]),
            &sha256_id,
            &tlv(0xa0, &attributes),
            &sequence(&[&oid(ECDSA_WITH_SHA256)]),
            &tlv(0x04, &self.leaf.key.sign(&tlv(0x31, &attributes)).unwrap()),
        ]);
        let signed_data = sequence(&[
            &tlv(0x02, &[3]),
            &tlv(0x31, &sha256_id),
            &sequence(&[&tst_info, &tlv(0xa0, &tlv(0x04, &info))]),
            &tlv(0xa0, &self.leaf.der),
            &tlv(0x31, &signer),
        ]);
        let token = sequence(&[&oid("1.2.840.113549.1.7.2"), &tlv(0xa0, &signed_data)]);
        sequence(&[&sequence(&[&tlv(0x02, &[0])]), &token])
    }
}

/// One DER value.
pub fn tlv(tag: u8, content: &[u8]) -> Vec<u8> {
    AnyRef::new(Tag::try_from(tag).unwrap(), content)
        .unwrap()
        .to_der()
        .unwrap()
}

pub fn sequence(fields: &[&[u8]]) -> Vec<u8> {
    tlv(0x30, &fields.concat())
}

pub fn oid(dotted: &str) -> Vec<u8> {
    ObjectIdentifier::new_unwrap(dotted).to_der().unwrap()
}

pub fn generalized_time(at: &str) -> Vec<u8> {
    tlv(
        0x18,
        time(at).strftime("%Y%m%d%H%M%SZ").to_string().as_bytes(),
    )
}

/// The blocks of `fixtures/openssl.pem`, which says what they are.
pub fn made_by_openssl() -> [Vec<u8>; 5] {
    let blocks = pem::parse_many(include_str!("../fixtures/openssl.pem")).unwrap();
    let blocks: Vec<_> = blocks.into_iter().map(pem::Pem::into_contents).collect();
    blocks.try_into().unwrap()
}
