//! The identity of a policy.

use std::fmt;
use std::sync::Arc;

use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::{PolicyKind, Scope};

/// The kind, namespace and name of a policy. It is cheap to clone, and sorts by its storage key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PolicyId(Arc<Parts>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Parts {
    /// Derived from the other fields. It is kept because every rule evaluation reads it.
    storage_key: String,
    kind: PolicyKind,
    namespace: Option<String>,
    name: String,
}

impl PolicyId {
    /// A cluster-scoped kind ignores `namespace`, and an empty one counts as none.
    pub fn new(kind: PolicyKind, namespace: &str, name: &str) -> Self {
        let has_namespace = kind.scope() == Scope::Namespaced && !namespace.is_empty();
        let mut storage_key = String::new();
        if has_namespace {
            storage_key.push_str(namespace);
            storage_key.push('/');
        }
        if kind.is_in_storage_key() {
            storage_key.push_str(kind.name());
            storage_key.push(':');
        }
        storage_key.push_str(name);

        Self(Arc::new(Parts {
            storage_key,
            kind,
            namespace: has_namespace.then(|| namespace.to_owned()),
            name: name.to_owned(),
        }))
    }

    /// The identity of a policy document. As with `kubectl`, a namespaced policy that names no
    /// namespace is in `default`.
    pub fn from_document(kind: PolicyKind, document: &Value) -> Self {
        let namespace = match document.namespace() {
            "" => "default",
            namespace => namespace,
        };
        Self::new(kind, namespace, document.name())
    }

    /// Reads a [storage key](Self::storage_key). It is `None` for a kind that this version lacks.
    ///
    /// A key without a kind is a ClusterPolicy or a Policy. Cleanup policies have keys of the same
    /// shape, but nothing is stored under those.
    pub fn from_storage_key(key: &str) -> Option<Self> {
        let (namespace, rest) = key.split_once('/').unwrap_or(("", key));
        let (kind, name) = match rest.split_once(':') {
            Some((kind, name)) => (PolicyKind::from_name(kind)?, name),
            None if namespace.is_empty() => (PolicyKind::Classic(Scope::Cluster), rest),
            None => (PolicyKind::Classic(Scope::Namespaced), rest),
        };
        let id = Self::new(kind, namespace, name);
        (id.storage_key() == key).then_some(id)
    }

    /// Reads a [qualified name](Self::qualified_name). The scope of `kind` is ignored: a name with
    /// a namespace belongs to the namespaced form of the kind.
    pub fn from_qualified_name(kind: PolicyKind, qualified_name: &str) -> Self {
        match qualified_name.split_once('/') {
            Some((namespace, name)) => {
                Self::new(kind.with_scope(Scope::Namespaced), namespace, name)
            }
            None => Self::new(kind.with_scope(Scope::Cluster), "", qualified_name),
        }
    }

    pub fn kind(&self) -> PolicyKind {
        self.0.kind
    }

    /// The namespace in which the policy is stored.
    pub fn namespace(&self) -> Option<&str> {
        self.0.namespace.as_deref()
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// `name` or `namespace/name`, as reports and test files name a policy.
    pub fn qualified_name(&self) -> String {
        match self.namespace() {
            Some(namespace) => format!("{namespace}/{}", self.name()),
            None => self.name().to_owned(),
        }
    }

    /// The text that stands for the policy in UpdateRequests, the ledger and logs, so it must never
    /// change: `name` or `namespace/name` for the kinds of `kyverno.io`, and `Kind:name` or
    /// `namespace/Kind:name` for all others.
    pub fn storage_key(&self) -> &str {
        &self.0.storage_key
    }

    /// The policy's object in the cluster.
    pub fn object_id(&self) -> ObjectId {
        let kind = self.kind();
        let namespace = self.namespace().unwrap_or_default();
        ObjectId::new(kind.api_version(), kind.name(), namespace, self.name())
    }
}

impl fmt::Display for PolicyId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.storage_key())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(kind: &str, namespace: &str, name: &str) -> PolicyId {
        PolicyId::new(PolicyKind::from_name(kind).unwrap(), namespace, name)
    }

    #[test]
    fn storage_keys_are_those_that_released_versions_stored() {
        let cases = [
            (id("ClusterPolicy", "", "p"), "p"),
            (id("Policy", "shop", "p"), "shop/p"),
            (id("GeneratingPolicy", "", "p"), "GeneratingPolicy:p"),
            (
                id("NamespacedMutatingPolicy", "shop", "p"),
                "shop/NamespacedMutatingPolicy:p",
            ),
            (
                id("ConfigurationPolicy", "shop", "p"),
                "shop/ConfigurationPolicy:p",
            ),
        ];
        for (id, key) in cases {
            assert_eq!(id.storage_key(), key);
            assert_eq!(PolicyId::from_storage_key(key).as_ref(), Some(&id));
            let qualified_name = id.qualified_name();
            assert_eq!(
                PolicyId::from_qualified_name(id.kind(), &qualified_name),
                id
            );
        }
    }

    #[test]
    fn a_key_that_no_policy_can_have_is_not_read() {
        for key in ["FuturePolicy:p", "shop/GeneratingPolicy:p", "Policy:p"] {
            assert_eq!(PolicyId::from_storage_key(key), None, "{key}");
        }
    }

    #[test]
    fn policies_of_different_kinds_may_share_a_name() {
        assert_ne!(id("Policy", "shop", "p"), id("CleanupPolicy", "shop", "p"));
    }
}
