//! Holds one signature to every demand of one attestor.

use jiff::Timestamp;
use lintel_object::image::attestor::{Cosign, Formats};
use lintel_object::image::oci::Failure;

use super::signature::{Form, Signature};
use super::signer::{Expected, Signed};
use super::trust::Trust;
use super::{claims, rekor, sct};
use crate::Source;
use crate::pki::{Certificate, chain, timestamp};
use crate::rejection::Rejection;

pub struct Verifier<'a, S> {
    pub source: &'a S,
    attestor: &'a Cosign,
    expected: Expected<'a>,
    trust: Trust<'a, S>,
}

impl<'a, S: Source> Verifier<'a, S> {
    pub async fn new(source: &'a S, attestor: &'a Cosign) -> Result<Self, Failure> {
        Ok(Self {
            source,
            attestor,
            expected: Expected::load(source, &attestor.signer).await?,
            trust: Trust::new(source, attestor),
        })
    }

    /// Returns when the pass ends, if it does.
    pub async fn verify(
        &self,
        signature: &Signature,
        digest: &str,
    ) -> Result<Option<Timestamp>, Rejection> {
        let signed = self.expected.check(signature)?;
        claims::check(&signature.content, digest, &self.attestor.annotations)?;
        let logged = self.log_time(signature, &signed).await?;
        let stamped = self.stamped_times(signature, &signed, logged).await?;
        let Some(certificate) = signed.certificate else {
            return Ok(None);
        };
        let times: Vec<_> = logged.into_iter().chain(stamped).collect();
        self.check_certificate(signature, certificate, &times).await
    }

    /// Checks the transparency log, if the attestor wants it. Rekor v2 gives no time.
    async fn log_time(
        &self,
        signature: &Signature,
        signed: &Signed<'_>,
    ) -> Result<Option<Timestamp>, Rejection> {
        let transparency = &self.attestor.transparency;
        if transparency.ignores_tlog {
            return Ok(None);
        }
        let carried = signature.log_entries.as_deref().map_err(Clone::clone)?;
        let looked_up;
        let entries = match signature.form {
            _ if !carried.is_empty() => carried,
            Form::Bundle => carried,
            // Kyverno asks no log about a manifest that was signed with only a key.
            Form::Annotations if signature.certificates.is_empty() => return Ok(None),
            Form::Layer | Form::Annotations => {
                looked_up =
                    rekor::look_up(self.source, &transparency.rekor_url, signature, signed).await?;
                &looked_up
            }
        };
        if entries.is_empty() {
            return Err("signature not found in transparency log".into());
        }
        let logs = self.trust.rekor_logs().await?;
        Ok(rekor::verify(entries, signature, signed, &logs)?)
    }

    /// Returns the times of the timestamps that count.
    async fn stamped_times(
        &self,
        signature: &Signature,
        signed: &Signed<'_>,
        logged: Option<Timestamp>,
    ) -> Result<Vec<Timestamp>, Rejection> {
        let is_demanded = !self.attestor.transparency.tsa_cert_chain.is_empty();
        // The trusted root's authorities count only for a bundle's certificate, and are not worth
        // loading if the log has already given it a time.
        let is_useful = signature.form == Form::Bundle
            && signed.certificate.is_some()
            && (logged.is_none() || self.expected.own_authority().is_none());
        if !is_demanded && !is_useful {
            return Ok(Vec::new());
        }
        let responses = signature.timestamps.as_deref().map_err(Clone::clone)?;
        if responses.is_empty() {
            return Ok(Vec::new());
        }

        let authorities = self.trust.timestamp_authorities().await?;
        let message = signature.content.envelope_json().unwrap_or(signed.value);
        let mut times = Vec::new();
        let mut cause = String::new();
        for response in responses {
            match timestamp::verify(response, message, &authorities) {
                Ok(stamp) => times.push(stamp.time),
                Err(error) => cause = error,
            }
        }
        let is_needed = logged.is_none() && self.needs_trusted_time(signature);
        if times.is_empty() && (is_demanded || is_needed) {
            return Err(cause.into());
        }
        Ok(times)
    }

    fn needs_trusted_time(&self, signature: &Signature) -> bool {
        signature.form == Form::Bundle && matches!(self.expected, Expected::Keyless(..))
    }

    /// The certificate must hold at each of the trusted `times`, or now if there is none.
    async fn check_certificate(
        &self,
        signature: &Signature,
        leaf: &Certificate,
        times: &[Timestamp],
    ) -> Result<Option<Timestamp>, Rejection> {
        const NO_TIME: &str = "neither a log entry nor a trusted timestamp says when it signed";
        let now = [self.source.now()];
        if times.is_empty() {
            if self.needs_trusted_time(signature) {
                return Err(format!("the certificate cannot be checked, as {NO_TIME}").into());
            }
            leaf.check_valid_at(self.source.now())
                .map_err(|cause| format!("{cause}, and {NO_TIME}"))?;
        }

        let authorities = self
            .trust
            .certificate_authorities(self.expected.own_authority())
            .await?;
        let carried = match self.expected {
            Expected::Certificate(..) => &[],
            _ => signature.certificates.get(1..).unwrap_or_default(),
        };
        let mut path = Vec::new();
        for &time in if times.is_empty() { &now } else { times } {
            path = chain::verify(leaf, carried, &authorities, chain::CODE_SIGNING, time)
                .map_err(|cause| self.explain_chain(signature, cause))?;
        }
        if self.wants_sct() {
            let embedded = sct::Embedded::read(leaf, path.get(1).unwrap_or(leaf))?;
            embedded.verify(&self.trust.ct_logs().await?)?;
        }
        let expiry = path.iter().map(|certificate| certificate.not_after).min();
        Ok(expiry.filter(|_| times.is_empty()))
    }

    fn explain_chain(&self, signature: &Signature, cause: String) -> String {
        let has_own_roots = matches!(
            self.expected,
            Expected::IssuedBy(..) | Expected::Keyless(_, Some(_))
        );
        if has_own_roots && signature.form == Form::Bundle && cause == chain::UNKNOWN_AUTHORITY {
            return format!(
                "{cause}: a bundle brings no intermediates, so list them with the roots"
            );
        }
        cause
    }

    /// Policies of `type: SigstoreBundle` set only `ignoreTlog` for GitHub's private
    /// repositories, whose certificates have no SCT either.
    fn wants_sct(&self) -> bool {
        let transparency = &self.attestor.transparency;
        let is_private = transparency.ignores_tlog && self.attestor.formats == Formats::Bundles;
        !transparency.ignores_sct && !is_private
    }
}
