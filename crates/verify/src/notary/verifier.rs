//! Holds one envelope to every demand of one attestor.

use futures::future;
use jiff::Timestamp;
use lintel_object::image::attestor::Notary;
use lintel_object::image::oci::{Descriptor, Failure};
use serde::Deserialize;

use super::envelope::Envelope;
use super::{chain, revocation};
use crate::pki::{Authority, Certificate, timestamp};
use crate::rejection::Rejection;
use crate::{Source, earlier, encoding};

pub struct Verifier<'a, S> {
    pub source: &'a S,
    attestor: &'a Notary,
    trusted: Vec<Certificate>,
    timestamp_authority: Option<Authority>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    target_artifact: Descriptor,
}

impl<'a, S: Source> Verifier<'a, S> {
    pub fn new(source: &'a S, attestor: &'a Notary) -> Result<Self, Failure> {
        let load = |pem, field| Certificate::all_in_field(pem, field).map_err(Failure::Refused);
        let timestamp_authority = match attestor.tsa_certificates.as_str() {
            "" => None,
            pem => Some(Authority::from_roots(load(pem, "tsaCerts")?)),
        };
        Ok(Self {
            source,
            attestor,
            trusted: load(&attestor.certificates, "the attestor's certificates")?,
            timestamp_authority,
        })
    }

    /// Returns when the pass ends, if it does.
    pub async fn verify(
        &self,
        envelope: &Envelope,
        target: &Descriptor,
    ) -> Result<Option<Timestamp>, Rejection> {
        envelope.check_integrity()?;
        chain::check(&envelope.chain, &self.trusted)?;
        self.check_target(&envelope.payload, target)?;

        let now = self.source.now();
        let mut valid_until = envelope.protected.expiry;
        if let Some(expiry) = valid_until.filter(|&expiry| expiry <= now) {
            return Err(format!("the signature expired at {expiry}").into());
        }
        let stamp = self.stamp(envelope)?;
        for certificate in &envelope.chain {
            certificate.check_valid_at(stamp.as_ref().map_or(now, |stamp| stamp.time))?;
            if stamp.is_none() {
                valid_until = earlier(valid_until, Some(certificate.not_after));
            }
        }

        let stamp_path = stamp.map(|stamp| stamp.path).unwrap_or_default();
        let of_signer = revocation::check(self.source, &envelope.chain);
        let of_stamp = revocation::check(self.source, &stamp_path);
        let (of_signer, of_stamp) = future::join(of_signer, of_stamp).await;
        Ok(earlier(valid_until, earlier(of_signer?, of_stamp?)))
    }

    fn check_target(&self, payload: &[u8], target: &Descriptor) -> Result<(), Rejection> {
        let signed = encoding::json::<Payload>(payload, "signed payload")?.target_artifact;
        if signed.digest != target.digest {
            return Err(format!("the signature is for another digest, {}", signed.digest).into());
        }
        if signed.size != target.size || signed.media_type != target.media_type {
            return Err(
                "the signature names another size or media type than the manifest has".into(),
            );
        }
        let annotations = signed.annotations.unwrap_or_default();
        for (key, expected) in &self.attestor.annotations {
            let found = annotations.get(key);
            if found != Some(expected) {
                return Err(Rejection::annotation(
                    key,
                    expected,
                    found.map(String::as_str),
                ));
            }
        }
        Ok(())
    }

    fn stamp(&self, envelope: &Envelope) -> Result<Option<timestamp::Stamp>, String> {
        let Some(authority) = &self.timestamp_authority else {
            return Ok(None);
        };
        let token = envelope
            .timestamp
            .as_ref()
            .ok_or("the signature has no timestamp, which tsaCerts demands")?;
        timestamp::verify(token, &envelope.signature, std::slice::from_ref(authority)).map(Some)
    }
}
