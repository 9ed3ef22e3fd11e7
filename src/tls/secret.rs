//! lintel's own certificates, in a Secret that the replicas share.
//!
//! A new CA joins the bundle first. The serving certificate moves to it only when the webhook
//! configurations have held that bundle for a while, and the old CA stays until it runs out, so no
//! request fails on the way.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use lintel_object::{Fields, json};
use serde_json::{Value, json};

use crate::config::installation::{Installation, blank};
use crate::k8s::{Cluster, Error};
use crate::tls;
use crate::tls::{DAY, Identity, Pair};

const CA_LIFETIME: Duration = DAY.saturating_mul(365);
const SERVING_LIFETIME: Duration = DAY.saturating_mul(150);
/// Either is renewed when it has less than this left.
const EARLY: SignedDuration = SignedDuration::from_hours(60 * 24);
/// Time for every API server to take up a changed webhook configuration.
const SETTLING: Duration = Duration::from_secs(5);

/// What the Secret holds. The newest CA is the first of the bundle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Material {
    pub identity: Identity,
    ca_key: String,
}

impl Material {
    /// Without a `ca.crt`, the certificate is taken to vouch for itself.
    pub fn of(secret: &Value) -> Self {
        let text = |key| {
            BASE64_STANDARD
                .decode(secret.text(&["data", key]))
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .unwrap_or_default()
        };
        let serving = Pair {
            certificate: text("tls.crt"),
            key: text("tls.key"),
        };
        let ca_bundle = Some(text("ca.crt"))
            .filter(|bundle| !bundle.is_empty())
            .unwrap_or_else(|| serving.certificate.clone());
        Self {
            identity: Identity { serving, ca_bundle },
            ca_key: text("ca.key"),
        }
    }

    fn data(&self) -> Value {
        let Identity { serving, ca_bundle } = &self.identity;
        let texts = [
            ("tls.crt", &serving.certificate),
            ("tls.key", &serving.key),
            ("ca.crt", ca_bundle),
            ("ca.key", &self.ca_key),
        ];
        texts
            .into_iter()
            .map(|(key, text)| (key, BASE64_STANDARD.encode(text)))
            .collect()
    }

    /// The next step. `is_trusted` says that the API server has taken up the present bundle.
    fn renewed(&self, host: &str, now: Timestamp, is_trusted: bool) -> anyhow::Result<Self> {
        let left = |pem: &str| {
            tls::expiry(pem).map_or(SignedDuration::ZERO, |expiry| expiry.duration_since(now))
        };
        let Identity { serving, ca_bundle } = &self.identity;
        let mut authorities: Vec<_> = ca_bundle
            .split_inclusive("-----END CERTIFICATE-----\n")
            .filter(|pem| left(pem).is_positive())
            .collect();
        let current = Pair {
            certificate: authorities.first().copied().unwrap_or_default().into(),
            key: self.ca_key.clone(),
        };
        let is_kept = left(&current.certificate) > EARLY && current.server_config(None).is_ok();
        let authority = if is_kept {
            current
        } else {
            Pair::new_authority(CA_LIFETIME)?
        };
        let works = serving.covers(host)
            && left(&serving.certificate).is_positive()
            && serving.server_config(None).is_ok()
            && authorities.iter().any(|pem| serving.is_issued_by(pem));
        let is_due =
            left(&serving.certificate) < EARLY || !serving.is_issued_by(&authority.certificate);
        let serving = if !works || is_due && is_kept && is_trusted {
            authority.issue(&[host.into()], SERVING_LIFETIME)?
        } else {
            serving.clone()
        };
        authorities.splice(..0, (!is_kept).then_some(authority.certificate.as_str()));
        Ok(Self {
            identity: Identity {
                serving,
                ca_bundle: authorities.concat(),
            },
            ca_key: authority.key.clone(),
        })
    }
}

#[derive(Default)]
pub struct Renewal {
    /// What was last stored. A deleted Secret is put back from it, as the replicas still serve
    /// that.
    last: Material,
}

impl Renewal {
    /// `trusted` is the bundle that the webhook configurations hold, and since when.
    pub async fn renew(
        &mut self,
        cluster: &Cluster,
        installation: &Installation,
        owner: &Value,
        trusted: Option<&(String, Instant)>,
    ) -> Result<(), Error> {
        let id = installation.certificates();
        let host = format!("{}.{}.svc", installation.service(), installation.namespace);
        let stored = cluster.get(&id).await?;
        self.last = stored
            .as_ref()
            .map_or_else(|| self.last.clone(), Material::of);
        let is_trusted = trusted.is_some_and(|(bundle, since)| {
            *bundle == self.last.identity.ca_bundle && since.elapsed() > SETTLING
        });
        let next = self
            .last
            .renewed(&host, Timestamp::now(), is_trusted)
            .map_err(Error::other)?;
        let mut secret = stored.clone().unwrap_or_else(|| blank(&id, owner));
        json::overlay(
            &mut secret,
            &json!({"type": "kubernetes.io/tls", "data": next.data()}),
        );
        match stored {
            Some(_) if next == self.last => return Ok(()),
            Some(_) => cluster.replace(&id, &secret).await?,
            None => cluster.create(&secret).await?,
        };
        tracing::info!(secret = id.name, "renewed the certificates");
        self.last = next;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renewal_comes_early_and_the_new_ca_is_trusted_before_it_is_used() {
        let step = |material: &Material, days: i64, is_trusted| {
            material
                .renewed(
                    "a.b.svc",
                    Timestamp::now() + SignedDuration::from_hours(24 * days),
                    is_trusted,
                )
                .unwrap()
        };
        let first = step(&Material::default(), 0, false);
        assert_eq!(step(&first, 89, true), first);
        let renewed = step(&first, 91, true);
        assert!(
            renewed.identity.serving != first.identity.serving
                && renewed.identity.ca_bundle == first.identity.ca_bundle
        );
        assert_ne!(step(&first, 306, true).ca_key, first.ca_key);

        let widened = step(
            &Material {
                ca_key: String::new(),
                ..first.clone()
            },
            0,
            true,
        );
        assert!(
            widened
                .identity
                .ca_bundle
                .ends_with(&first.identity.ca_bundle)
                && widened.ca_key != first.ca_key
        );
        assert_eq!(widened.identity.serving, first.identity.serving);
        assert_eq!(step(&widened, 0, false), widened);
        let moved = step(&widened, 0, true);
        assert!(
            moved
                .identity
                .serving
                .is_issued_by(&widened.identity.ca_bundle)
                && moved.identity.ca_bundle == widened.identity.ca_bundle
        );
    }
}
