//! The parts of the OCI image format that a registry's answers hold.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

/// A repository as a client addresses it, such as `library/nginx` at `index.docker.io`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Repository {
    /// The host, with its port if it has one.
    pub registry: String,
    pub name: String,
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.name)
    }
}

/// A pointer to a manifest or a blob. Its fields come from a registry, so none is trusted.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    pub artifact_type: Option<String>,
    pub annotations: Option<BTreeMap<String, String>>,
    pub platform: Option<Platform>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Platform {
    pub os: String,
    pub architecture: String,
}

/// An image manifest, which has `config` and `layers`, or an index, which has `manifests`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub media_type: Option<String>,
    pub artifact_type: Option<String>,
    pub config: Option<Descriptor>,
    pub layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
    pub subject: Option<Descriptor>,
}

/// A manifest as a registry served it.
#[derive(Clone, Debug, PartialEq)]
pub struct FetchedManifest {
    /// Its media type, its size, and the digest that lintel computed from `bytes`.
    pub descriptor: Descriptor,
    pub manifest: Manifest,
    pub bytes: Vec<u8>,
}

/// Why a registry, a log or a key service gave no usable answer, or why an image is not verified.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// A definite no, such as a 401, a 403, a 404 or a bad signature. The rule fails.
    #[error("{0}")]
    Refused(String),
    /// lintel could not find out, as in an outage or past a limit. The rule gives an error, which
    /// follows `failurePolicy`.
    #[error("{0}")]
    Unavailable(String),
}
