//! The Secrets that a check of images names, for the RBAC that its policy needs. A variable in a
//! name stands as [`keys::VARIABLE`].

use lintel_object::image::access::SecretName;
use lintel_object::image::attestor::{Attestor, KeySource, Signer};

use super::{
    AttestorEntry, AttestorSet, AttestorSets, Credentials, ImageValidations, ImageVerification,
    keys,
};

impl Credentials {
    pub fn secrets(&self, own_namespace: Option<&str>) -> Vec<SecretName> {
        let names = self.secrets.iter();
        names
            .map(|name| name.with_placeholders(keys::VARIABLE))
            .filter_map(|name| keys::secret_name(&name, own_namespace).ok())
            .collect()
    }
}

impl ImageVerification {
    pub fn secrets(&self, own_namespace: Option<&str>) -> Vec<SecretName> {
        let of_attestations = self.attestations.iter().flat_map(|one| &one.attestors);
        let lists = self.attestors.iter().chain(of_attestations);
        let mut secrets = self.credentials.secrets(own_namespace);
        secrets.extend(lists.flat_map(AttestorSets::secrets));
        secrets
    }
}

impl ImageValidations {
    pub fn secrets(&self, own_namespace: Option<&str>) -> Vec<SecretName> {
        let mut secrets = self.credentials.secrets(own_namespace);
        for named in &self.attestors {
            secrets.extend(named.pull_secrets.iter().cloned());
            secrets.extend(key_secret(&named.attestor));
        }
        secrets
    }
}

impl AttestorSets {
    pub fn secrets(&self) -> Vec<SecretName> {
        let of_all = |sets: &[AttestorSet]| sets.iter().flat_map(secrets_of).collect();
        match self {
            Self::Fixed(sets) => of_all(sets),
            Self::Variable(template, settings) => {
                let raw = template.with_placeholders(keys::VARIABLE);
                of_all(&AttestorSet::decode_all(&raw, settings).unwrap_or_default())
            }
        }
    }
}

fn secrets_of(set: &AttestorSet) -> Vec<SecretName> {
    let mut secrets = Vec::new();
    for entry in &set.entries {
        match entry {
            AttestorEntry::Attestor(attestor) => secrets.extend(key_secret(attestor)),
            AttestorEntry::Set(nested) => secrets.extend(secrets_of(nested)),
        }
    }
    secrets
}

fn key_secret(attestor: &Attestor) -> Option<SecretName> {
    if let Attestor::Cosign(cosign) = attestor
        && let Signer::Key {
            key: KeySource::Secret(secret),
            ..
        } = &cosign.signer
    {
        return Some(secret.clone());
    }
    None
}
