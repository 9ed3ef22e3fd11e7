//! RFC 3161 timestamps. Sigstore's own crate is not used, because it takes neither an authority
//! with an RSA key nor one that is known only by its root, and Notary's are usually both.

use der::asn1::ObjectIdentifier as Oid;
use der::{AnyRef, Decode, Encode, Tag, TagNumber, Tagged};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use lintel_object::image::attestor::HashAlgorithm;

use super::{Authority, Certificate, Purpose, chain, children, fields, hash};
use crate::limits;

const SIGNED_DATA: Oid = Oid::new_unwrap("1.2.840.113549.1.7.2");
const TST_INFO: Oid = Oid::new_unwrap("1.2.840.113549.1.9.16.1.4");
const CONTENT_TYPE: Oid = Oid::new_unwrap("1.2.840.113549.1.9.3");
const MESSAGE_DIGEST: Oid = Oid::new_unwrap("1.2.840.113549.1.9.4");
const SHA256: Oid = Oid::new_unwrap("2.16.840.1.101.3.4.2.1");
const SHA384: Oid = Oid::new_unwrap("2.16.840.1.101.3.4.2.2");
const SHA512: Oid = Oid::new_unwrap("2.16.840.1.101.3.4.2.3");
const CERTIFICATES: Tag = Tag::ContextSpecific {
    constructed: true,
    number: TagNumber::N0,
};

pub struct Stamp {
    pub time: Timestamp,
    /// From the certificate that signed the timestamp to its root.
    pub path: Vec<Certificate>,
}

/// Checks that one of the authorities has stamped `message`. `der` is a response or a bare token.
pub fn verify(der: &[u8], message: &[u8], authorities: &[Authority]) -> Result<Stamp, String> {
    let token = Token::parse(der).ok_or("the timestamp is malformed, or its hash is not SHA-2")?;
    if hash(token.info.hash, message) != token.info.imprint {
        return Err("the timestamp is for another signature".into());
    }
    if hash(token.signer.hash, token.info.der) != token.signer.content_digest {
        return Err("the timestamp was altered after it was signed".into());
    }

    let mut cause = "no trusted timestamp authority signed it".to_owned();
    for authority in authorities {
        let Some(leaf) = token.signer_among(authority) else {
            continue;
        };
        let time = token.info.time;
        let authority = std::slice::from_ref(authority);
        match chain::verify(
            leaf,
            &token.certificates,
            authority,
            chain::TIME_STAMPING,
            time,
        ) {
            Ok(path) => return Ok(Stamp { time, path }),
            Err(error) => cause = error,
        }
    }
    Err(format!("unable to verify the timestamp: {cause}"))
}

struct Token<'a> {
    info: Info<'a>,
    certificates: Vec<Certificate>,
    signer: SignerInfo<'a>,
}

impl<'a> Token<'a> {
    fn parse(der: &'a [u8]) -> Option<Self> {
        if der.len() > limits::DER_BYTES {
            return None;
        }
        let mut content_info = fields(der)?;
        // A response has its status before the token.
        if content_info.first()?.tag() == Tag::Sequence {
            content_info = children(*content_info.get(1)?)?;
        }
        let signed_data = children(typed_content(&content_info, SIGNED_DATA)?)?;
        let [_version, _hashes, content, optional @ .., signers] = signed_data.as_slice() else {
            return None;
        };
        let certificates = match optional.iter().find(|field| field.tag() == CERTIFICATES) {
            Some(list) => children(*list)?,
            None => Vec::new(),
        };
        let certificates = certificates
            .iter()
            .take(limits::INTERMEDIATES + 1)
            .filter_map(|certificate| Certificate::from_der(&certificate.to_der().ok()?).ok());
        Some(Self {
            info: Info::parse(typed_content(&children(*content)?, TST_INFO)?.value())?,
            certificates: certificates.collect(),
            signer: SignerInfo::parse(*children(*signers)?.first()?)?,
        })
    }

    /// An authority that names its signing certificate is held to it. Otherwise the token brings one.
    fn signer_among<'b>(&'b self, authority: &'b Authority) -> Option<&'b Certificate> {
        let can_stamp = |certificate: &&Certificate| {
            !certificate.is_authority && certificate.purposes.contains(&Purpose::TimeStamping)
        };
        let mut leaves: Vec<_> = authority.certificates().filter(can_stamp).collect();
        if leaves.is_empty() {
            leaves.extend(self.certificates.iter().filter(can_stamp));
        }
        leaves.into_iter().find(|leaf| self.signer.is_by(leaf))
    }
}

/// What the authority says: the TSTInfo.
struct Info<'a> {
    der: &'a [u8],
    hash: HashAlgorithm,
    imprint: &'a [u8],
    time: Timestamp,
}

impl<'a> Info<'a> {
    fn parse(der: &'a [u8]) -> Option<Self> {
        let [_version, _policy, imprint, _serial, time] = *fields(der)?.first_chunk()?;
        let [algorithm, imprint] = *children(imprint)?.first_chunk()?;
        let time = str::from_utf8(time.value()).ok()?.strip_suffix('Z')?;
        let whole_seconds = time.split('.').next()?;
        let time = DateTime::strptime("%Y%m%d%H%M%S", whole_seconds).ok()?;
        Some(Self {
            der,
            hash: hash_algorithm(algorithm)?,
            imprint: imprint.value(),
            time: Offset::UTC.to_timestamp(time).ok()?,
        })
    }
}

struct SignerInfo<'a> {
    hash: HashAlgorithm,
    content_digest: &'a [u8],
    /// The attributes as they are signed, with the tag of a set.
    attributes: Vec<u8>,
    algorithm_id: AnyRef<'a>,
    signature: &'a [u8],
}

impl<'a> SignerInfo<'a> {
    fn parse(value: AnyRef<'a>) -> Option<Self> {
        let [_version, _id, hash, attributes, algorithm_id, signature] =
            *children(value)?.first_chunk()?;
        let attribute = |wanted: Oid| {
            let mut all = children(attributes)?.into_iter().filter_map(children);
            all.find_map(|attribute| typed_content(&attribute, wanted))
        };
        if attribute(CONTENT_TYPE)?.decode_as() != Ok(TST_INFO) {
            return None;
        }
        Some(Self {
            hash: hash_algorithm(hash)?,
            content_digest: attribute(MESSAGE_DIGEST)?.value(),
            attributes: AnyRef::new(Tag::Set, attributes.value())
                .ok()?
                .to_der()
                .ok()?,
            algorithm_id,
            signature: signature.value(),
        })
    }

    /// CMS may name only the kind of key as the algorithm, and leave the hash to the digest's field.
    fn is_by(&self, certificate: &Certificate) -> bool {
        certificate.key().is_ok_and(|key| {
            key.verifies(self.hash, &self.attributes, self.signature)
                || key.verifies_as(self.algorithm_id, &self.attributes, self.signature)
        })
    }
}

/// Unwraps the one value that follows an OID, if the OID is the wanted one.
fn typed_content<'a>(pair: &[AnyRef<'a>], wanted: Oid) -> Option<AnyRef<'a>> {
    match pair {
        [oid, wrapper] if oid.decode_as() == Ok(wanted) => AnyRef::from_der(wrapper.value()).ok(),
        _ => None,
    }
}

fn hash_algorithm(identifier: AnyRef<'_>) -> Option<HashAlgorithm> {
    match children(identifier)?.first()?.decode_as().ok()? {
        SHA256 => Some(HashAlgorithm::Sha256),
        SHA384 => Some(HashAlgorithm::Sha384),
        SHA512 => Some(HashAlgorithm::Sha512),
        _ => None,
    }
}
