//! Docker's `config.json`, which pull Secrets hold too, and the kubelet's way of matching it.

use std::collections::BTreeMap;

use lintel_object::glob;
use lintel_object::image::oci::Repository;
use serde::Deserialize;

use crate::credential::Credential;

const DOCKER_HUB: &str = "index.docker.io";
/// The name under which `docker login` stores Docker Hub.
const DOCKER_HUB_SERVER: &str = "https://index.docker.io/v1/";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DockerConfig {
    auths: BTreeMap<String, Entry>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
    registrytoken: Option<String>,
}

impl DockerConfig {
    /// Parses `config.json` or a Secret's `.dockerconfigjson`. There is no message for a malformed
    /// one, because the parser's could quote a password.
    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok()
    }

    /// Parses a Secret's `.dockercfg`, which has only what the newer format keeps under `auths`.
    pub fn parse_legacy(json: &[u8]) -> Option<Self> {
        Some(Self {
            auths: serde_json::from_slice(json).ok()?,
            ..Self::default()
        })
    }

    /// Gives the credential of the most specific entry that covers the repository.
    pub fn credential_for(&self, repository: &Repository) -> Option<Credential> {
        self.auths
            .iter()
            .map(|(key, entry)| (Scope::parse(key), entry))
            .filter(|(scope, _)| scope.covers(repository))
            .filter_map(|(scope, entry)| Some((scope, entry.credential()?)))
            // In this order a longer path wins over a shorter one, and a name over a `*`.
            .max_by_key(|(scope, _)| (scope.host, scope.path))
            .map(|(_, credential)| credential)
    }

    /// Gives the NAME of the program `docker-credential-NAME` that has a registry's login, and the
    /// server to ask it for.
    pub fn helper_for<'a>(&'a self, registry: &'a str) -> Option<(&'a str, &'a str)> {
        let server = match registry {
            DOCKER_HUB => DOCKER_HUB_SERVER,
            _ => registry,
        };
        let helper = self
            .cred_helpers
            .get(server)
            .or(self.creds_store.as_ref())?;
        (!helper.is_empty()).then_some((helper, server))
    }
}

impl Entry {
    fn credential(&self) -> Option<Credential> {
        let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
        if let Some(token) = given(&self.registrytoken) {
            return Some(Credential::RegistryToken(token));
        }
        if let Some(token) = given(&self.identitytoken) {
            return Some(Credential::IdentityToken(token));
        }
        if let Some(encoded) = given(&self.auth) {
            return Credential::from_basic(&encoded);
        }
        Some(Credential::Password {
            username: self.username.clone().unwrap_or_default(),
            password: given(&self.password)?,
        })
    }
}

/// The repositories that a key of `auths` stands for.
struct Scope<'a> {
    /// With its port. Each label may have wildcards.
    host: &'a str,
    path: &'a str,
}

impl<'a> Scope<'a> {
    fn parse(key: &'a str) -> Self {
        let key = key.split_once("://").map_or(key, |(_, rest)| rest);
        let (host, path) = key.split_once('/').unwrap_or((key, ""));
        // The version of the API is not part of a repository's name.
        let path = match path.split_once('/') {
            Some(("v1" | "v2", rest)) => rest,
            _ => path,
        };
        let host = match host {
            "docker.io" | "registry-1.docker.io" => DOCKER_HUB,
            _ => host,
        };
        Self { host, path }
    }

    fn covers(&self, repository: &Repository) -> bool {
        let (patterns, port) = labels_and_port(self.host);
        let (labels, registry_port) = labels_and_port(&repository.registry);
        let mut pairs = patterns.iter().zip(&labels);
        port == registry_port
            && patterns.len() == labels.len()
            && pairs.all(|(pattern, label)| glob::matches(pattern, label))
            && repository.name.starts_with(self.path)
    }
}

fn labels_and_port(authority: &str) -> (Vec<&str>, &str) {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port),
        _ => (authority, ""),
    };
    (host.split('.').collect(), port)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn find(config: &Value, image: &str) -> Option<Credential> {
        let (registry, name) = image.split_once('/').unwrap();
        let config = DockerConfig::parse(config.to_string().as_bytes()).unwrap();
        config.credential_for(&Repository {
            registry: registry.into(),
            name: name.into(),
        })
    }

    #[test]
    fn the_most_specific_entry_that_covers_the_repository_counts() {
        let keys = [
            "registry.example",
            "https://registry.example/v2/team",
            "registry.example:5000",
            "*.registry.example",
            "eu.registry.example",
            "https://index.docker.io/v1/",
        ];
        let auths = BTreeMap::from(keys.map(|key| (key, json!({"password": key}))));
        let config = json!({"auths": auths});
        let cases = [
            ("registry.example/app", Some(keys[0])),
            ("registry.example/team/app", Some(keys[1])),
            ("registry.example:5000/team/app", Some(keys[2])),
            ("us.registry.example/app", Some(keys[3])),
            ("eu.registry.example/app", Some(keys[4])),
            ("index.docker.io/library/app", Some(keys[5])),
            ("a.b.registry.example/app", None),
            ("registry.example:5001/app", None),
            ("registry.example.other.example/app", None),
        ];
        for (image, key) in cases {
            let found = find(&config, image);
            assert_eq!(found.as_ref().map(Credential::secret), key, "{image}");
        }
    }

    #[test]
    fn an_entry_may_have_any_of_dockers_forms() {
        let cases = [
            (
                json!({"auth": "bWU6YTpi", "password": "no"}),
                Some(Credential::password("me", "a:b")),
            ),
            (
                json!({"auth": "bWU6YQ=="}),
                Some(Credential::password("me", "a")),
            ),
            (
                json!({"username": "me", "password": "a", "auth": null}),
                Some(Credential::password("me", "a")),
            ),
            (
                json!({"auth": "bWU6", "identitytoken": "t"}),
                Some(Credential::IdentityToken("t".into())),
            ),
            (
                json!({"registrytoken": "t"}),
                Some(Credential::RegistryToken("t".into())),
            ),
            (json!({"auth": "?"}), None),
            (json!({}), None),
        ];
        for (entry, expected) in cases {
            let config = json!({"auths": {"registry.example": entry}});
            assert_eq!(find(&config, "registry.example/app"), expected, "{entry}");
        }
    }

    #[test]
    fn a_registrys_own_helper_wins_over_the_store() {
        let json = br#"{"credsStore": "desktop", "credHelpers": {"registry.example": "own"}}"#;
        let config = DockerConfig::parse(json).unwrap();
        assert_eq!(
            config.helper_for("registry.example"),
            Some(("own", "registry.example"))
        );
        assert_eq!(
            config.helper_for(DOCKER_HUB),
            Some(("desktop", DOCKER_HUB_SERVER))
        );
    }
}
