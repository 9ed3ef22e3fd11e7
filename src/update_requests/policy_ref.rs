//! References to policies in stored text: UpdateRequests, the ledger and labels.

use std::fmt;
use std::sync::Arc;

use lintel_engine::model::{Policy, PolicyId, PolicyKind, PolicySet, Scope};
use lintel_object::ObjectId;

/// A policy as stored text names it. The policy may not exist, and its kind may not either.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PolicyRef {
    Known(PolicyId),
    /// A storage key that no policy of this lintel version can have. Another version or a user may
    /// have written it. The text is kept, so that whatever is stored under it is still processed.
    Unknown(String),
}

impl PolicyRef {
    pub fn from_storage_key(key: &str) -> Self {
        match PolicyId::from_storage_key(key) {
            Some(id) => Self::Known(id),
            None => Self::Unknown(key.into()),
        }
    }

    /// Refers to a policy of `policies.kyverno.io`, whose `kind` may be any text. `namespace` is
    /// empty for a cluster-scoped policy.
    pub fn from_cel_kind(kind: &str, namespace: &str, name: &str) -> Self {
        if namespace.is_empty() {
            Self::from_storage_key(&format!("{kind}:{name}"))
        } else {
            Self::from_storage_key(&format!("{namespace}/{kind}:{name}"))
        }
    }

    pub fn storage_key(&self) -> &str {
        match self {
            Self::Known(id) => id.storage_key(),
            Self::Unknown(key) => key,
        }
    }

    /// Returns the policy, if it is loaded.
    pub fn find_in<'a>(&self, set: &'a PolicySet) -> Option<&'a Arc<Policy>> {
        match self {
            Self::Known(id) => set.get(id),
            Self::Unknown(_) => None,
        }
    }

    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Known(id) => id.namespace(),
            Self::Unknown(key) => match key.split_once('/') {
                None | Some(("", _)) => None,
                Some((namespace, _)) => Some(namespace),
            },
        }
    }

    /// Returns where the policy would be stored. An unknown kind is looked for in
    /// `policies.kyverno.io`.
    pub fn object_id(&self) -> ObjectId {
        let key = match self {
            Self::Known(id) => return id.object_id(),
            Self::Unknown(key) => key,
        };
        let (namespace, rest) = key.split_once('/').unwrap_or(("", key));
        match rest.split_once(':') {
            Some((kind, name)) => ObjectId::new(cel_api_version(), kind, namespace, name),
            None => PolicyId::new(PolicyKind::Classic(Scope::Cluster), "", rest).object_id(),
        }
    }

    /// Whether this is a GeneratingPolicy of either scope. An unknown kind counts if its name ends
    /// that way, so that its downstream resources are not deleted while the policy exists.
    pub fn is_generating_policy(&self) -> bool {
        match self {
            Self::Known(id) => matches!(id.kind(), PolicyKind::Generating(_)),
            Self::Unknown(_) => {
                let suffix = PolicyKind::Generating(Scope::Cluster).name();
                self.object_id().kind.ends_with(suffix)
            }
        }
    }
}

/// The `apiVersion` at which lintel reads the policies of `policies.kyverno.io`.
pub(super) fn cel_api_version() -> &'static str {
    PolicyKind::Generating(Scope::Cluster).api_version()
}

impl From<&PolicyId> for PolicyRef {
    fn from(id: &PolicyId) -> Self {
        Self::Known(id.clone())
    }
}

impl PartialEq<PolicyId> for PolicyRef {
    fn eq(&self, other: &PolicyId) -> bool {
        matches!(self, Self::Known(id) if id == other)
    }
}

impl fmt::Display for PolicyRef {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.storage_key())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_keeps_its_text_and_names_an_object() {
        let classic = "kyverno.io/v1";
        let cel = "policies.kyverno.io/v1beta1";
        let cases = [
            ("p", classic, "ClusterPolicy", ""),
            ("shop/p", classic, "Policy", "shop"),
            ("/p", classic, "ClusterPolicy", ""),
            ("GeneratingPolicy:p", cel, "GeneratingPolicy", ""),
            ("FuturePolicy:p", cel, "FuturePolicy", ""),
            ("shop/FuturePolicy:p", cel, "FuturePolicy", "shop"),
        ];
        for (key, api_version, kind, namespace) in cases {
            let policy = PolicyRef::from_storage_key(key);
            assert_eq!(policy.storage_key(), key);
            assert_eq!(policy.namespace().unwrap_or_default(), namespace, "{key}");
            let expected = ObjectId::new(api_version, kind, namespace, "p");
            assert_eq!(policy.object_id(), expected, "{key}");
        }
    }

    #[test]
    fn generating_policies_are_recognized_in_unknown_kinds_too() {
        let cases = [
            ("GeneratingPolicy:p", true),
            ("shop/NamespacedGeneratingPolicy:p", true),
            ("FutureGeneratingPolicy:p", true),
            ("FuturePolicy:p", false),
            ("p", false),
        ];
        for (key, expected) in cases {
            let policy = PolicyRef::from_storage_key(key);
            assert_eq!(policy.is_generating_policy(), expected, "{key}");
        }
    }
}
