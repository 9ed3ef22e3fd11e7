//! How a policy logs in to registries.

use serde::Deserialize;

/// The credentials that a lookup may use. The first source with an entry for the host counts:
/// `secrets`, `pull_secrets`, then `providers`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RegistryAccess {
    /// The Secrets that the policy names.
    pub secrets: Vec<SecretName>,
    /// The `imagePullSecrets` of the object under review. One that lintel may not read is passed
    /// over.
    pub pull_secrets: Vec<SecretName>,
    pub providers: Vec<Provider>,
    /// Whether the operator's pull Secrets and providers follow. They do if a cluster policy names
    /// no credentials, and never for a namespaced policy.
    pub uses_defaults: bool,
    pub allows_insecure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SecretName {
    /// Empty for lintel's own namespace.
    pub namespace: String,
    pub name: String,
}

/// A source of credentials outside the cluster's Secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    /// Docker's `config.json`.
    Default,
    Amazon,
    Azure,
    Google,
    Github,
}
