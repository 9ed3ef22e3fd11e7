//! OCSP and CRLs, for Notary.

use der::Encode;
use lintel_object::image::attestor::Notary;
use lintel_object::image::oci::Failure;
use rcgen::{
    CertificateRevocationListParams, CrlDistributionPoint, CrlIssuingDistributionPoint,
    CustomExtension, KeyIdMethod, RevokedCertParams, SigningKey, date_time_ymd,
};

use super::support::notary::{signed_by, trusting};
use super::support::pki::{
    ECDSA_WITH_SHA256, Party, generalized_time, leaf, made_by_openssl, oid, sequence, tlv,
};
use super::support::{SIGNED_AT, World, assert_refused, assert_unavailable, run, time};
use crate::Verified;
use crate::notary::revocation;
use crate::pki::{Certificate, children, fields};

const RESPONDER: &str = "http://ocsp.example";
const LIST: &str = "http://crl.example/root.crl";
const SERIAL: u64 = 7;
const NEXT_MONTH: &str = "2030-07-01T00:00:00Z";
const GOOD: &[u8] = &[0x80, 0];
const UNKNOWN: &[u8] = &[0x82, 0];

/// An image that is signed with a certificate which names these addresses.
struct Case {
    root: Party,
    world: World,
    attestor: Notary,
}

impl Case {
    fn new(
        responder: Option<&str>,
        list: Option<&str>,
        extension: Option<CustomExtension>,
    ) -> Self {
        let root = Party::root("root");
        let mut params = leaf("signer");
        params.serial_number = Some(SERIAL.into());
        params.crl_distribution_points.extend(list.map(point));
        params.custom_extensions.extend(extension);
        params.custom_extensions.extend(responder.map(|url| {
            let access = sequence(&[&oid("1.3.6.1.5.5.7.48.1"), &tlv(0x86, url.as_bytes())]);
            CustomExtension::from_oid_content(&[1, 3, 6, 1, 5, 5, 7, 1, 1], sequence(&[&access]))
        }));
        Self {
            world: signed_by(&[&root.issue(params), &root]),
            attestor: trusting(&root),
            root,
        }
    }

    fn verify(&self) -> Result<Verified<()>, Failure> {
        self.world.verify(&self.attestor)
    }

    fn answering(&mut self, url: &str, answer: Vec<u8>) -> Result<Verified<()>, Failure> {
        self.world.answers.insert(url.into(), answer);
        self.verify()
    }

    /// Answers the request that verification sends. Without a `responder`, the root signs.
    fn responding(
        &mut self,
        status: &[u8],
        until: &str,
        responder: Option<&Party>,
    ) -> Result<Verified<()>, Failure> {
        self.verify().ok();
        let request = self.world.posted.lock().unwrap()[0].clone();
        let mut id = fields(&request).unwrap()[0];
        for _ in 0..3 {
            id = children(id).unwrap()[0];
        }
        let this_update = generalized_time(SIGNED_AT);
        let single = sequence(&[
            &id.to_der().unwrap(),
            status,
            &this_update,
            &tlv(0xa0, &generalized_time(until)),
        ]);
        let data = sequence(&[
            &tlv(0xa2, &tlv(0x04, &[0; 20])),
            &this_update,
            &sequence(&[&single]),
        ]);
        let signer = responder.unwrap_or(&self.root);
        let signature = tlv(0x03, &[vec![0], signer.key.sign(&data).unwrap()].concat());
        let algorithm = sequence(&[&oid(ECDSA_WITH_SHA256)]);
        let basic = sequence(&[
            &data,
            &algorithm,
            &signature,
            &tlv(0xa0, &sequence(&[&signer.der])),
        ]);
        let body = sequence(&[&oid("1.3.6.1.5.5.7.48.1.1"), &tlv(0x04, &basic)]);
        self.answering(RESPONDER, sequence(&[&tlv(0x0a, &[0]), &tlv(0xa0, &body)]))
    }
}

fn point(url: &str) -> CrlDistributionPoint {
    CrlDistributionPoint {
        uris: vec![url.into()],
    }
}

/// A list with one serial number, whose next update is on the first of `month`.
fn list(issuer: &Party, revoked: u64, month: u8, published_at: &str) -> Vec<u8> {
    let params = CertificateRevocationListParams {
        this_update: date_time_ymd(2030, 1, 1),
        next_update: date_time_ymd(2030, month, 1),
        crl_number: 1.into(),
        issuing_distribution_point: Some(CrlIssuingDistributionPoint {
            distribution_point: point(published_at),
            scope: None,
        }),
        revoked_certs: vec![RevokedCertParams {
            serial_number: revoked.into(),
            revocation_time: date_time_ymd(2030, 1, 1),
            reason_code: None,
            invalidity_date: None,
        }],
        key_identifier_method: KeyIdMethod::Sha256,
    };
    params.signed_by(&issuer.issuer()).unwrap().der().to_vec()
}

#[test]
fn ocsp_decides_and_bounds_the_pass() {
    let mut case = Case::new(Some(RESPONDER), None, None);
    assert_unavailable(
        case.verify(),
        "revocation status of the certificate \"CN=signer\" is unknown",
    );
    assert_eq!(
        case.responding(GOOD, NEXT_MONTH, None).unwrap().valid_until,
        Some(time(NEXT_MONTH))
    );
    assert_refused(
        case.responding(&tlv(0xa1, &generalized_time(SIGNED_AT)), NEXT_MONTH, None),
        "is revoked",
    );
    assert_unavailable(case.responding(UNKNOWN, NEXT_MONTH, None), "does not know");
    assert_unavailable(
        case.responding(GOOD, "2030-02-01T00:00:00Z", None),
        "valid only from",
    );
}

#[test]
fn a_certificate_of_the_same_authority_cannot_answer_for_it() {
    let mut case = Case::new(Some(RESPONDER), None, None);
    let sibling = case.root.issue(leaf("sibling"));
    assert_unavailable(
        case.responding(GOOD, NEXT_MONTH, Some(&sibling)),
        "nor its responder signed",
    );
}

#[test]
fn the_request_is_openssls_and_its_delegated_responder_is_believed() {
    let [signer, root, _, request, response] = made_by_openssl();
    let chain = [signer, root].map(|der| Certificate::from_der(&der).unwrap());
    let mut world = World::new();
    world.answers.insert(RESPONDER.into(), response);
    assert!(run(revocation::check(&world, &chain)).unwrap().is_some());
    assert_eq!(*world.posted.lock().unwrap(), [request]);
}

#[test]
fn a_crl_decides_when_ocsp_is_down() {
    let mut case = Case::new(Some(RESPONDER), Some(LIST), None);
    case.world.down.insert(RESPONDER.into());
    let passed = case.answering(LIST, list(&case.root, 1, 7, LIST));
    assert_eq!(passed.unwrap().valid_until, Some(time(NEXT_MONTH)));
    assert_refused(
        case.answering(LIST, list(&case.root, SERIAL, 7, LIST)),
        "is revoked",
    );
    assert_unavailable(
        case.answering(LIST, list(&case.root, 1, 2, LIST)),
        "valid only from",
    );
    assert_unavailable(
        case.answering(LIST, list(&case.root, 1, 7, RESPONDER)),
        "does not cover",
    );
    assert_unavailable(
        case.answering(LIST, list(&Party::root("root"), 1, 7, LIST)),
        "did not sign it",
    );
}

#[test]
fn what_is_not_supported_never_passes() {
    let in_directory = Case::new(None, Some("ldap://directory.example/root"), None);
    assert_unavailable(in_directory.verify(), "only HTTP addresses are supported");

    let freshest = CustomExtension::from_oid_content(&[2, 5, 29, 46], sequence(&[]));
    let mut case = Case::new(None, Some(LIST), Some(freshest));
    assert_unavailable(
        case.answering(LIST, list(&case.root, 1, 7, LIST)),
        "delta CRLs are not supported",
    );
}

#[test]
fn an_untrusted_certificate_causes_no_request() {
    let mut case = Case::new(Some(RESPONDER), None, None);
    case.attestor = trusting(&Party::root("other"));
    assert_refused(case.verify(), "not produced by a trusted signer");
    assert!(case.world.posted.lock().unwrap().is_empty());
}
