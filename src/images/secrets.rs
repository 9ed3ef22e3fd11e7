//! Reads pull Secrets and public keys from the cluster. Nothing is cached, so a change counts at
//! once.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lintel_object::image::access::SecretName;
use lintel_object::image::oci::Failure;
use lintel_object::{Fields, ObjectId};
use lintel_registry::DockerConfig;
use serde_json::Value;
use tokio::runtime::Handle;

use super::unavailable;
use crate::k8s::{self, Cluster};

const PUBLIC_KEY: &str = "cosign.pub";

pub struct Secrets {
    cluster: Option<Arc<Cluster>>,
    own_namespace: String,
    /// Requests run here, so that no connection to the API server depends on the image threads.
    runtime: Handle,
}

/// Why a Secret is of no use.
#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("Secret {0} cannot be read without a cluster")]
    NoCluster(String),
    #[error("Secret {0} does not exist")]
    Missing(String),
    #[error("Secret {name} has no valid {field}")]
    Malformed { name: String, field: &'static str },
    #[error("lintel may not read Secret {0}; see the chart's value rbac.readImagePullSecrets")]
    Forbidden(String),
    #[error("cannot read Secret {name}: {cause}")]
    Unavailable { name: String, cause: String },
}

impl Secrets {
    pub fn new(cluster: Option<Arc<Cluster>>, own_namespace: String, runtime: Handle) -> Self {
        Self {
            cluster,
            own_namespace,
            runtime,
        }
    }

    pub async fn docker_config(&self, name: &SecretName) -> Result<DockerConfig, SecretError> {
        const FIELD: &str = ".dockerconfigjson";

        let secret = self.read(name).await?;
        let config = match data(&secret, FIELD) {
            Some(json) => DockerConfig::parse(&json),
            None => data(&secret, ".dockercfg").and_then(|json| DockerConfig::parse_legacy(&json)),
        };
        config.ok_or_else(|| SecretError::Malformed {
            name: self.full_name(name),
            field: FIELD,
        })
    }

    pub async fn public_key(&self, name: &SecretName) -> Result<String, Failure> {
        let pem = self.read(name).await.and_then(|secret| {
            let pem = data(&secret, PUBLIC_KEY).and_then(|bytes| String::from_utf8(bytes).ok());
            pem.ok_or_else(|| SecretError::Malformed {
                name: self.full_name(name),
                field: PUBLIC_KEY,
            })
        });
        pem.map_err(|error| match error {
            SecretError::Missing(_) | SecretError::Malformed { .. } => {
                Failure::Refused(error.to_string())
            }
            _ => unavailable(error),
        })
    }

    async fn read(&self, secret: &SecretName) -> Result<Value, SecretError> {
        let name = self.full_name(secret);
        let Some(cluster) = self.cluster.clone() else {
            return Err(SecretError::NoCluster(name));
        };
        let id = ObjectId::new("v1", "Secret", self.namespace(secret), &secret.name);
        let reading = self.runtime.spawn(async move { cluster.get(&id).await });

        let cause = match reading.await {
            Ok(Ok(Some(secret))) => return Ok(secret),
            Ok(Ok(None) | Err(k8s::Error::InvalidName(_))) => {
                return Err(SecretError::Missing(name));
            }
            Ok(Err(error)) if error.is_bad_request() => return Err(SecretError::Missing(name)),
            Ok(Err(error)) if error.is_forbidden() => return Err(SecretError::Forbidden(name)),
            Ok(Err(error)) => error.to_string(),
            Err(error) => error.to_string(),
        };
        Err(SecretError::Unavailable { name, cause })
    }

    fn namespace<'a>(&'a self, secret: &'a SecretName) -> &'a str {
        if secret.namespace.is_empty() {
            &self.own_namespace
        } else {
            &secret.namespace
        }
    }

    fn full_name(&self, secret: &SecretName) -> String {
        format!("{}/{:.253}", self.namespace(secret), secret.name)
    }
}

fn data(secret: &Value, field: &str) -> Option<Vec<u8>> {
    let encoded = secret.at(&["data", field]).as_str()?;
    BASE64_STANDARD.decode(encoded).ok()
}
