//! Finds the login for a repository, and the public key that an attestor names.

use std::sync::Arc;

use jiff::Timestamp;
use lintel_object::image::access::{Provider, RegistryAccess, SecretName};
use lintel_object::image::attestor::KeySource;
use lintel_object::image::oci::{Failure, Repository};
use lintel_registry::{Clouds, Credential, Http, Login, ProcessEnvironment};

use super::secrets::{SecretError, Secrets};
use super::{ImageSettings, docker, unavailable};

pub struct Keychain {
    settings: Arc<ImageSettings>,
    secrets: Secrets,
    clouds: Clouds,
}

/// A place where a login may be.
#[derive(Clone, Copy)]
enum Place<'a> {
    /// A Secret that the policy or the operator names, and that lintel must be allowed to read.
    Secret(&'a SecretName),
    PullSecret(&'a SecretName),
    Provider(Provider),
}

impl Keychain {
    pub fn new(settings: Arc<ImageSettings>, secrets: Secrets) -> Self {
        Self {
            settings,
            secrets,
            clouds: Clouds::new(Arc::new(ProcessEnvironment)),
        }
    }

    /// Takes the first place that has an entry for the repository.
    pub async fn login(
        &self,
        access: &RegistryAccess,
        repository: &Repository,
        http: &Arc<dyn Http>,
    ) -> Result<Login, Failure> {
        let mut login = Login::default();
        for place in self.places(access) {
            let found = match place {
                Place::Secret(name) | Place::PullSecret(name) => {
                    let config = self.secrets.docker_config(name).await;
                    match (config, place) {
                        (Ok(config), _) => Ok(config.credential_for(repository)),
                        (Err(error @ SecretError::Unavailable { .. }), _)
                        | (Err(error @ SecretError::Forbidden(_)), Place::Secret(_)) => {
                            return Err(unavailable(error));
                        }
                        (Err(error), _) => Err(Failure::Refused(error.to_string())),
                    }
                }
                Place::Provider(provider) => self.ask_provider(provider, repository, http).await,
            };
            match found {
                Ok(None) => {}
                Ok(credential) => {
                    return Ok(Login {
                        credential,
                        ..login
                    });
                }
                Err(reason) => login.passed_over.push(reason),
            }
        }
        Ok(login)
    }

    fn places<'a>(&'a self, access: &'a RegistryAccess) -> Vec<Place<'a>> {
        let mut places: Vec<_> = access.secrets.iter().map(Place::Secret).collect();
        places.extend(access.pull_secrets.iter().map(Place::PullSecret));
        places.extend(access.providers.iter().copied().map(Place::Provider));
        if access.uses_defaults {
            places.extend(self.settings.pull_secrets.iter().map(Place::Secret));
            places.extend(self.settings.providers.iter().copied().map(Place::Provider));
        }
        places
    }

    async fn ask_provider(
        &self,
        provider: Provider,
        repository: &Repository,
        http: &Arc<dyn Http>,
    ) -> Result<Option<Credential>, Failure> {
        if provider != Provider::Default {
            let registry = &repository.registry;
            let now = Timestamp::now();
            return self.clouds.credential(http, provider, registry, now).await;
        }
        let Some(path) = self.settings.docker_config.clone() else {
            return Ok(None);
        };
        let runs_helpers = self.settings.runs_docker_helpers;
        let repository = repository.clone();
        let find = move || docker::credential(&path, runs_helpers, &repository);
        tokio::task::spawn_blocking(find)
            .await
            .map_err(unavailable)?
    }

    pub async fn public_key(
        &self,
        source: &KeySource,
        http: &Arc<dyn Http>,
    ) -> Result<String, Failure> {
        match source {
            KeySource::Pem(pem) => Ok(pem.clone()),
            KeySource::Secret(name) => self.secrets.public_key(name).await,
            KeySource::Kms(uri) => self.clouds.public_key(http, uri, Timestamp::now()).await,
        }
    }
}
