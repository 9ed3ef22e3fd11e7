//! lintel's own CA and serving certificate, in a Secret that the replicas share.
//!
//! The CA is rotated in three steps, so that no request fails meanwhile:
//!
//! 1. The new CA is added to the bundle.
//! 2. Once the webhook configurations have held that bundle for a while, the new CA issues a
//!    serving certificate.
//! 3. The old CA is removed from the bundle when it expires.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use lintel_object::{Fields, json};
use serde_json::{Value, json};

use super::certificate::{self, CertAndKey};
use super::{CA_CRT, DAY, Identity, TLS_CRT, TLS_KEY};
use crate::config::installation::Installation;
use crate::k8s::{Cause, Cluster, Error, object_meta};

const CA_KEY: &str = "ca.key";

const CA_LIFETIME: Duration = DAY.saturating_mul(365);
const SERVING_LIFETIME: Duration = DAY.saturating_mul(150);
/// How long before its expiry a CA or a serving certificate is renewed.
const RENEW_BEFORE: SignedDuration = SignedDuration::from_hours(60 * 24);
/// The time allowed for every API server to load a changed webhook configuration.
const PROPAGATION_DELAY: Duration = Duration::from_secs(5);

/// The contents of the Secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct SecretData {
    pub identity: Identity,
    /// The key of the newest CA, which is the first in the bundle.
    ca_key: String,
}

/// Whether the API servers use the CA bundle that is in the Secret.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bundle {
    Trusted,
    NotTrustedYet,
}

/// The condition of the newest CA.
#[derive(Clone, Copy, Debug)]
enum CaState {
    Good,
    /// It is missing, expires soon, or has no usable key.
    NeedsReplacing,
}

/// The condition of the serving certificate.
#[derive(Clone, Copy, Debug)]
enum ServingState {
    Good,
    /// It works, but expires soon or is from an older CA.
    Due,
    /// It is missing, has expired, is for another host, has no usable key, or is not from a CA in
    /// the bundle.
    Broken,
}

/// What one round of renewal generates.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Nothing,
    NewServing,
    NewCa,
    NewCaAndServing,
}

/// Decides what to generate. A serving certificate that works is replaced only by one from a CA
/// that the API servers trust. A broken one is replaced at once.
fn next_step(ca: CaState, serving: ServingState, bundle: Bundle) -> Step {
    match (ca, serving) {
        (CaState::NeedsReplacing, ServingState::Broken) => Step::NewCaAndServing,
        (CaState::NeedsReplacing, _) => Step::NewCa,
        (CaState::Good, ServingState::Broken) => Step::NewServing,
        (CaState::Good, ServingState::Due) if bundle == Bundle::Trusted => Step::NewServing,
        (CaState::Good, _) => Step::Nothing,
    }
}

/// Returns the time until a certificate expires. That is zero if it cannot be parsed.
fn time_left(pem: &str, now: Timestamp) -> SignedDuration {
    certificate::expiry(pem).map_or(SignedDuration::ZERO, |expiry| expiry.duration_since(now))
}

fn ca_state(ca: &CertAndKey, now: Timestamp) -> CaState {
    if time_left(&ca.certificate, now) > RENEW_BEFORE && ca.is_loadable() {
        CaState::Good
    } else {
        CaState::NeedsReplacing
    }
}

/// `cas` are the unexpired certificates of the bundle, the newest first.
fn serving_state(serving: &CertAndKey, cas: &[&str], host: &str, now: Timestamp) -> ServingState {
    let time_left = time_left(&serving.certificate, now);
    let works = serving.covers(host)
        && time_left.is_positive()
        && serving.is_loadable()
        && cas.iter().any(|ca| serving.is_issued_by(ca));
    if !works {
        return ServingState::Broken;
    }

    let is_from_newest_ca = cas.first().is_some_and(|ca| serving.is_issued_by(ca));
    if time_left < RENEW_BEFORE || !is_from_newest_ca {
        ServingState::Due
    } else {
        ServingState::Good
    }
}

impl SecretData {
    /// Reads a Secret. A value that is missing or is not text reads as empty. Without a `ca.crt`,
    /// the certificate is assumed to be self-signed.
    pub fn from_secret(secret: &Value) -> Self {
        let text = |key| {
            let bytes = BASE64_STANDARD.decode(secret.text(&["data", key]));
            String::from_utf8(bytes.unwrap_or_default()).unwrap_or_default()
        };
        let serving = CertAndKey {
            certificate: text(TLS_CRT),
            key: text(TLS_KEY),
        };
        let mut ca_bundle = text(CA_CRT);
        if ca_bundle.is_empty() {
            ca_bundle = serving.certificate.clone();
        }
        Self {
            identity: Identity { serving, ca_bundle },
            ca_key: text(CA_KEY),
        }
    }

    /// Returns a Secret with this data and no metadata.
    fn to_secret(&self) -> Secret {
        let entry = |key: &str, text: &str| (key.to_owned(), ByteString(text.into()));
        let data = [
            entry(TLS_CRT, &self.identity.serving.certificate),
            entry(TLS_KEY, &self.identity.serving.key),
            entry(CA_CRT, &self.identity.ca_bundle),
            entry(CA_KEY, &self.ca_key),
        ];
        Secret {
            type_: Some("kubernetes.io/tls".into()),
            data: Some(data.into()),
            ..Secret::default()
        }
    }

    /// Returns the data after the next [`Step`], without the CAs that have expired.
    fn renewed(&self, host: &str, now: Timestamp, bundle: Bundle) -> anyhow::Result<Self> {
        let Identity { serving, ca_bundle } = &self.identity;
        let cas: Vec<&str> = ca_bundle
            .split_inclusive("-----END CERTIFICATE-----\n")
            .filter(|pem| time_left(pem, now).is_positive())
            .collect();
        let mut ca = CertAndKey {
            certificate: cas.first().copied().unwrap_or_default().into(),
            key: self.ca_key.clone(),
        };
        let step = next_step(
            ca_state(&ca, now),
            serving_state(serving, &cas, host, now),
            bundle,
        );

        let mut ca_bundle = cas.concat();
        if matches!(step, Step::NewCa | Step::NewCaAndServing) {
            ca = CertAndKey::new_ca(CA_LIFETIME)?;
            ca_bundle.insert_str(0, &ca.certificate);
        }
        let serving = match step {
            Step::NewServing | Step::NewCaAndServing => {
                ca.issue(&[host.into()], SERVING_LIFETIME)?
            }
            Step::Nothing | Step::NewCa => serving.clone(),
        };
        Ok(Self {
            identity: Identity { serving, ca_bundle },
            ca_key: ca.key,
        })
    }
}

/// The CA bundle that the webhook configurations hold.
pub struct RegisteredBundle {
    pub ca_bundle: String,
    pub since: Instant,
}

/// The state that is kept between rounds of renewing the Secret.
#[derive(Default)]
pub struct Renewal {
    /// The data that was last read or written. A deleted Secret is restored from it, because the
    /// replicas still serve that certificate.
    last_stored: SecretData,
}

impl Renewal {
    /// Creates the Secret if it is missing, and updates it if a certificate needs renewing.
    ///
    /// `owner` is the owner reference for a new Secret.
    pub async fn renew(
        &mut self,
        cluster: &Cluster,
        installation: &Installation,
        owner: Option<&OwnerReference>,
        registered: Option<&RegisteredBundle>,
    ) -> Result<(), Error> {
        let id = installation.tls_secret();
        let stored = cluster.get(&id).await?;
        if let Some(secret) = &stored {
            self.last_stored = SecretData::from_secret(secret);
        }

        let bundle = match registered {
            Some(RegisteredBundle { ca_bundle, since })
                if *ca_bundle == self.last_stored.identity.ca_bundle
                    && since.elapsed() > PROPAGATION_DELAY =>
            {
                Bundle::Trusted
            }
            _ => Bundle::NotTrustedYet,
        };
        let renewed = self
            .last_stored
            .renewed(&installation.service_host(), Timestamp::now(), bundle)
            .map_err(|error| Error::IssueCertificate(Cause::new(error)))?;

        match stored {
            Some(_) if renewed == self.last_stored => return Ok(()),
            // The stored Secret stays JSON, so that it keeps its other fields and keys.
            Some(mut secret) => {
                json::overlay(&mut secret, &json!(renewed.to_secret()));
                cluster.replace(&id, &secret).await?;
            }
            None => {
                let secret = Secret {
                    metadata: object_meta::managed_by_lintel(&id, owner),
                    ..renewed.to_secret()
                };
                cluster.create(&json!(secret)).await?;
            }
        }
        tracing::info!(secret = id.name, "renewed the certificates");
        self.last_stored = renewed;
        Ok(())
    }
}

#[cfg(test)]
mod tests {

    use super::Bundle::{NotTrustedYet, Trusted};
    use super::*;
    use crate::k8s::fake::FakeApiServer;

    #[test]
    fn the_next_step_for_every_state() {
        use CaState::NeedsReplacing;
        use ServingState::{Broken, Due};
        use Step::{NewCa, NewCaAndServing, NewServing, Nothing};

        for (ca, serving, if_trusted, if_not_trusted) in [
            (CaState::Good, ServingState::Good, Nothing, Nothing),
            (CaState::Good, Due, NewServing, Nothing),
            (CaState::Good, Broken, NewServing, NewServing),
            (NeedsReplacing, ServingState::Good, NewCa, NewCa),
            (NeedsReplacing, Due, NewCa, NewCa),
            (NeedsReplacing, Broken, NewCaAndServing, NewCaAndServing),
        ] {
            let case = format!("{ca:?} CA, {serving:?} serving certificate");
            assert_eq!(next_step(ca, serving, Trusted), if_trusted, "{case}");
            assert_eq!(
                next_step(ca, serving, NotTrustedYet),
                if_not_trusted,
                "{case}"
            );
        }
    }

    fn renew_on_day(data: &SecretData, day: i64, bundle: Bundle) -> SecretData {
        let now = Timestamp::now() + SignedDuration::from_hours(24 * day);
        data.renewed("a.b.svc", now, bundle).unwrap()
    }

    #[test]
    fn certificates_are_renewed_sixty_days_before_they_expire() {
        let first = renew_on_day(&SecretData::default(), 0, NotTrustedYet);
        assert_eq!(renew_on_day(&first, 89, Trusted), first);

        let renewed = renew_on_day(&first, 91, Trusted);
        assert_ne!(renewed.identity.serving, first.identity.serving);
        assert_eq!(renewed.identity.ca_bundle, first.identity.ca_bundle);

        assert_ne!(renew_on_day(&first, 306, Trusted).ca_key, first.ca_key);
    }

    #[test]
    fn a_new_ca_is_trusted_before_it_is_used() {
        let first = renew_on_day(&SecretData::default(), 0, NotTrustedYet);
        let without_ca_key = SecretData {
            ca_key: String::new(),
            ..first.clone()
        };

        let two_cas = renew_on_day(&without_ca_key, 0, Trusted);
        assert!(
            two_cas
                .identity
                .ca_bundle
                .ends_with(&first.identity.ca_bundle)
        );
        assert_ne!(two_cas.ca_key, first.ca_key);
        assert_eq!(two_cas.identity.serving, first.identity.serving);
        assert_eq!(renew_on_day(&two_cas, 0, NotTrustedYet), two_cas);

        let rotated = renew_on_day(&two_cas, 0, Trusted);
        assert!(
            rotated
                .identity
                .serving
                .is_issued_by(&two_cas.identity.ca_bundle)
        );
        assert_eq!(rotated.identity.ca_bundle, two_cas.identity.ca_bundle);
    }

    #[tokio::test]
    async fn a_deleted_secret_is_restored_and_an_update_keeps_unknown_fields() {
        let server = FakeApiServer::new();
        server.serve_namespaced("v1", "Secret", "secrets");
        let cluster = server.cluster();
        let installation = Installation {
            release: "lintel".into(),
            namespace: "default".into(),
        };
        let id = installation.tls_secret();
        let mut renewal = Renewal::default();
        let mut renew = async || {
            renewal
                .renew(&cluster, &installation, None, None)
                .await
                .unwrap();
            server.object(&id).unwrap()
        };

        let created = renew().await;
        assert_eq!(created["type"], "kubernetes.io/tls");
        let serving = SecretData::from_secret(&created).identity.serving;
        assert!(serving.covers("lintel-svc.default.svc"));
        assert_eq!(
            renew().await,
            created,
            "nothing is written without a change"
        );

        server.remove(&id);
        let mut secret = renew().await;
        assert_eq!(secret["data"], created["data"]);

        secret["data"][TLS_CRT] = "".into();
        secret["data"]["other"] = "a2VwdA==".into();
        secret["futureField"] = "kept".into();
        server.insert(secret);
        let updated = renew().await;
        assert_ne!(updated["data"][TLS_CRT], "");
        assert_eq!(updated["data"]["other"], "a2VwdA==");
        assert_eq!(updated["futureField"], "kept");
        assert_eq!(updated.labels(), created.labels());
    }
}
