//! The operator's settings for image lookups.

use std::path::PathBuf;
use std::time::Duration;

use lintel_expr::memory::DEFAULT_LIMIT_BYTES;
use lintel_object::image::access::{Provider, SecretName};

use crate::lookups::Destinations;

#[derive(Clone, Debug)]
pub struct ImageSettings {
    /// lintel's own namespace, where a Secret is unless its name says otherwise.
    pub namespace: String,
    /// With `providers`, the credentials for a cluster policy that names none.
    pub pull_secrets: Vec<SecretName>,
    pub providers: Vec<Provider>,
    /// Docker's `config.json`, for the provider `default`.
    pub docker_config: Option<PathBuf>,
    /// Whether the programs that `docker_config` names are run. The server never runs them.
    pub runs_docker_helpers: bool,
    pub allows_insecure: bool,
    pub destinations: Destinations,
    /// Whether an image or a policy may lead to this host, as on the command line.
    pub may_reach_loopback: bool,
    pub cache: CacheSettings,
    pub tuf: TufRepository,
}

impl Default for ImageSettings {
    fn default() -> Self {
        Self {
            namespace: "lintel".into(),
            pull_secrets: Vec::new(),
            providers: Vec::new(),
            docker_config: super::docker::config_path(),
            runs_docker_helpers: false,
            allows_insecure: false,
            destinations: Destinations::default(),
            may_reach_loopback: false,
            cache: CacheSettings::for_process_limit(DEFAULT_LIMIT_BYTES),
            tuf: TufRepository::default(),
        }
    }
}

/// The limits on the cache of what has been verified.
#[derive(Clone, Copy, Debug)]
pub struct CacheSettings {
    /// 0 turns the cache off.
    pub max_entries: usize,
    pub max_bytes: usize,
    pub ttl: Duration,
}

impl CacheSettings {
    pub fn for_process_limit(limit_bytes: usize) -> Self {
        Self {
            max_entries: 1_000,
            max_bytes: limit_bytes / 32,
            ttl: Duration::from_secs(60 * 60),
        }
    }
}

/// Where a trusted root comes from. The default is Sigstore's public repository.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct TufRepository {
    /// Empty for Sigstore's.
    pub mirror: String,
    pub root: TufRoot,
}

/// The `root.json` with which trust in a TUF repository begins.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub enum TufRoot {
    #[default]
    Sigstore,
    Json(String),
    Url(String),
}
