//! Logs in to the clouds' registries, and reads public keys from key management services.
//!
//! ```text
//! environment.rs --> amazon/, azure.rs, google/ --> a token --+--> a registry's Credential
//!                    vault.rs                                 '--> a public key (pem.rs)
//! ```
//!
//! lintel's identity comes from the operator's environment, but Pods and policies choose the hosts.
//! Each file therefore checks that a host is its cloud's own before it sends a token there. No
//! redirect is followed (`call.rs`), and `expiring.rs` keeps each answer until it is due.

mod amazon;
mod azure;
mod call;
mod environment;
mod expiring;
mod google;
mod pem;
#[cfg(test)]
mod testing;
mod vault;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lintel_object::image::access::Provider;
use lintel_object::image::attestor::KMS_SCHEMES;
use lintel_object::image::oci::Failure;

use self::call::Call;
pub use self::environment::{Environment, ProcessEnvironment};
use self::expiring::{Expiring, ExpiringCache};
use crate::{Credential, Http};

/// A key that is rotated or disabled is noticed after this time.
const KEY_LIFETIME: Duration = Duration::from_secs(60);

/// The process's cloud identities, and what has been fetched with them.
pub struct Clouds {
    environment: Arc<dyn Environment>,
    aws_credentials: ExpiringCache<reqsign_aws_v4::Credential>,
    access_tokens: ExpiringCache<String>,
    logins: ExpiringCache<Credential>,
    keys: ExpiringCache<String>,
}

impl Clouds {
    pub fn new(environment: Arc<dyn Environment>) -> Self {
        Self {
            environment,
            aws_credentials: ExpiringCache::new(),
            access_tokens: ExpiringCache::new(),
            logins: ExpiringCache::new(),
            keys: ExpiringCache::new(),
        }
    }

    /// Gives `None` if the registry is not one of the provider's own.
    pub async fn credential(
        &self,
        http: &Arc<dyn Http>,
        provider: Provider,
        registry: &str,
        now: Timestamp,
    ) -> Result<Option<Credential>, Failure> {
        let call = Call {
            clouds: self,
            http,
            now,
        };
        match provider {
            Provider::Amazon => amazon::credential(call, registry).await,
            Provider::Azure => azure::credential(call, registry).await,
            Provider::Google => google::credential(call, registry).await,
            Provider::Github if registry == "ghcr.io" => {
                // GitHub ignores the username.
                let token = call.variable("GITHUB_TOKEN");
                Ok(token.map(|token| Credential::password("lintel", &token)))
            }
            Provider::Github | Provider::Default => Ok(None),
        }
    }

    /// Gives the PEM of the public key that a URI such as `awskms:///alias/signing` names.
    pub async fn public_key(
        &self,
        http: &Arc<dyn Http>,
        uri: &str,
        now: Timestamp,
    ) -> Result<String, Failure> {
        let call = Call {
            clouds: self,
            http,
            now,
        };
        let fetch = async {
            let pem = match uri.split_once("://") {
                Some(("awskms", key)) => amazon::public_key(call, key).await?,
                Some(("azurekms", key)) => azure::public_key(call, key).await?,
                Some(("gcpkms", key)) => google::public_key(call, key).await?,
                Some(("hashivault", key)) => vault::public_key(call, key).await?,
                _ => return Err(invalid_uri(&KMS_SCHEMES.join("..., "))),
            };
            Ok(Expiring::after(pem, now, KEY_LIFETIME))
        };
        self.keys.get(uri, now, fetch).await
    }
}

fn invalid_uri(form: &str) -> Failure {
    Failure::Refused(format!("the key's URI is not of the form {form}"))
}

/// Whether text is safe as a segment of a path.
fn is_segment(text: &str) -> bool {
    !text.is_empty() && !text.starts_with('.') && text.bytes().all(crate::names::is_name_byte)
}

/// Whether a host without a port lies below a domain.
fn is_subdomain(host: &str, domain: &str) -> bool {
    let labels = host
        .strip_suffix(domain)
        .and_then(|rest| rest.strip_suffix('.'));
    labels.is_some_and(is_segment)
}

#[cfg(test)]
mod tests {
    use super::testing::Cloud;
    use super::*;
    use crate::testing::reply;

    #[test]
    fn no_provider_acts_for_a_host_that_only_resembles_its_own() {
        let cloud = Cloud::new(&[("GITHUB_TOKEN", "t")], |_| reply(500, ""));
        let hosts = [
            "registry.example",
            "ghcr.io.registry.example",
            "ghcr.io:8443",
            "notgcr.io",
            "gcr.io.registry.example",
            "notpkg.dev",
            "a.azurecr.io.registry.example",
            "notazurecr.io",
            "registry.example/.azurecr.io",
            "123456789012.dkr.ecr.eu-west-1.amazonaws.com.registry.example",
            "123456789012.dkr.ecr.s3-eu-west-1.amazonaws.com",
            "bucket.dkr.ecr.eu-west-1.amazonaws.com",
        ];
        for provider in [
            Provider::Amazon,
            Provider::Azure,
            Provider::Google,
            Provider::Github,
        ] {
            for host in hosts {
                assert_eq!(cloud.credential(provider, host), Ok(None), "{host}");
            }
        }
        assert!(cloud.http.requests().is_empty());

        let github = cloud.credential(Provider::Github, "ghcr.io");
        assert_eq!(github, Ok(Some(Credential::password("lintel", "t"))));
    }

    #[test]
    fn a_key_uri_cannot_lead_a_token_to_another_host_or_path() {
        let variables = [
            ("AWS_REGION", "eu-west-1"),
            ("VAULT_ADDR", "https://vault.example"),
            ("VAULT_TOKEN", "t"),
        ];
        let cloud = Cloud::new(&variables, |_| reply(500, ""));
        let uris = [
            "file:///etc/key",
            "awskms://kms.example/alias/a",
            "awskms://bucket.s3.amazonaws.com/alias/a",
            "awskms://kms.s3-eu-west-1.amazonaws.com/alias/a",
            "awskms:///arn:aws:kms:kms.example#:1:key/a",
            "azurekms://kms.example/key",
            "azurekms://a.vault.azure.net.kms.example/key",
            "azurekms://kms.example?.vault.azure.net/key",
            "azurekms://a.vault.azure.net/../secrets",
            "gcpkms://projects/p/locations/l/keyRings/r/cryptoKeys/..",
            "gcpkms://projects/p/secrets/s",
            "hashivault://../../secret/data/a",
        ];
        for uri in uris {
            assert!(
                matches!(cloud.public_key(uri), Err(Failure::Refused(_))),
                "{uri}"
            );
        }
        assert!(cloud.http.requests().is_empty());
    }
}
