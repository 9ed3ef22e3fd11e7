//! The one table of policy kinds.
//!
//! To add a kind, add a row to [`PolicyKind`] and a folder under `dialect/`. The compiler then
//! names every `match` that lacks it.

use std::fmt;

use lintel_object::kinds::Gvk;

use super::Dialect;

/// Whether the objects of a kind live in a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Cluster,
    Namespaced,
}

/// One row of the table.
struct KindInfo {
    dialect: Dialect,
    /// The `apiVersion` at which lintel reads the kind from a cluster.
    api_version: &'static str,
    forms: Forms,
}

/// The scopes in which a kind exists, with its names in each.
enum Forms {
    Both { cluster: Names, namespaced: Names },
    Only(Scope, Names),
}

/// The names in a kind's CustomResourceDefinition.
struct Names {
    kind: &'static str,
    plural: &'static str,
    short: Option<&'static str>,
}

const fn names(kind: &'static str, plural: &'static str, short: Option<&'static str>) -> Names {
    Names {
        kind,
        plural,
        short,
    }
}

/// Declares the enum and its table together, so that no variant can lack a row.
macro_rules! policy_kinds {
    ($($(#[$doc:meta])* $variant:ident => $info:expr,)*) => {
        /// A kind of policy that compiles into a [`Policy`](super::Policy).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum PolicyKind {
            $($(#[$doc])* $variant(Scope),)*
        }

        impl PolicyKind {
            const VARIANTS: &[fn(Scope) -> Self] = &[$(Self::$variant),*];

            fn info(self) -> &'static KindInfo {
                match self {
                    $(Self::$variant(_) => &const { $info },)*
                }
            }

            pub fn scope(self) -> Scope {
                match self {
                    $(Self::$variant(scope) => scope,)*
                }
            }

            /// The same kind in another scope, such as ClusterPolicy for Policy. A kind that has
            /// only one scope stays as it is.
            pub fn with_scope(self, scope: Scope) -> Self {
                let scope = match self.info().forms {
                    Forms::Both { .. } => scope,
                    Forms::Only(only, _) => only,
                };
                match self {
                    $(Self::$variant(_) => Self::$variant(scope),)*
                }
            }
        }
    };
}

policy_kinds! {
    /// ClusterPolicy and Policy.
    Classic => KindInfo {
        dialect: Dialect::Classic,
        api_version: "kyverno.io/v1",
        forms: Forms::Both {
            cluster: names("ClusterPolicy", "clusterpolicies", Some("cpol")),
            namespaced: names("Policy", "policies", Some("pol")),
        },
    },
    /// ClusterCleanupPolicy and CleanupPolicy.
    Cleanup => KindInfo {
        dialect: Dialect::Classic,
        api_version: "kyverno.io/v2",
        forms: Forms::Both {
            cluster: names("ClusterCleanupPolicy", "clustercleanuppolicies", Some("ccleanpol")),
            namespaced: names("CleanupPolicy", "cleanuppolicies", Some("cleanpol")),
        },
    },
    Validating => KindInfo {
        dialect: Dialect::Cel,
        api_version: "policies.kyverno.io/v1beta1",
        forms: Forms::Both {
            cluster: names("ValidatingPolicy", "validatingpolicies", Some("vpol")),
            namespaced: names(
                "NamespacedValidatingPolicy",
                "namespacedvalidatingpolicies",
                Some("nvpol"),
            ),
        },
    },
    Mutating => KindInfo {
        dialect: Dialect::Cel,
        api_version: "policies.kyverno.io/v1beta1",
        forms: Forms::Both {
            cluster: names("MutatingPolicy", "mutatingpolicies", Some("mpol")),
            namespaced: names(
                "NamespacedMutatingPolicy",
                "namespacedmutatingpolicies",
                Some("nmpol"),
            ),
        },
    },
    Generating => KindInfo {
        dialect: Dialect::Cel,
        api_version: "policies.kyverno.io/v1beta1",
        forms: Forms::Both {
            cluster: names("GeneratingPolicy", "generatingpolicies", Some("gpol")),
            namespaced: names(
                "NamespacedGeneratingPolicy",
                "namespacedgeneratingpolicies",
                Some("ngpol"),
            ),
        },
    },
    Deleting => KindInfo {
        dialect: Dialect::Cel,
        api_version: "policies.kyverno.io/v1beta1",
        forms: Forms::Both {
            cluster: names("DeletingPolicy", "deletingpolicies", Some("dpol")),
            namespaced: names(
                "NamespacedDeletingPolicy",
                "namespaceddeletingpolicies",
                Some("ndpol"),
            ),
        },
    },
    ImageValidating => KindInfo {
        dialect: Dialect::Cel,
        api_version: "policies.kyverno.io/v1beta1",
        forms: Forms::Both {
            cluster: names("ImageValidatingPolicy", "imagevalidatingpolicies", Some("ivpol")),
            namespaced: names(
                "NamespacedImageValidatingPolicy",
                "namespacedimagevalidatingpolicies",
                Some("nivpol"),
            ),
        },
    },
    /// Kubernetes' own ValidatingAdmissionPolicy.
    NativeValidating => KindInfo {
        dialect: Dialect::Native,
        api_version: "admissionregistration.k8s.io/v1",
        forms: Forms::Only(
            Scope::Cluster,
            names("ValidatingAdmissionPolicy", "validatingadmissionpolicies", None),
        ),
    },
    /// Kubernetes' own MutatingAdmissionPolicy.
    NativeMutating => KindInfo {
        dialect: Dialect::Native,
        api_version: "admissionregistration.k8s.io/v1beta1",
        forms: Forms::Only(
            Scope::Cluster,
            names("MutatingAdmissionPolicy", "mutatingadmissionpolicies", None),
        ),
    },
    /// Open Cluster Management's ConfigurationPolicy.
    Configuration => KindInfo {
        dialect: Dialect::Ocm,
        api_version: "policy.open-cluster-management.io/v1",
        forms: Forms::Only(
            Scope::Namespaced,
            names("ConfigurationPolicy", "configurationpolicies", None),
        ),
    },
}

impl PolicyKind {
    /// Every kind: the cluster-scoped ones and then the namespaced ones, each in the table's order.
    pub fn all() -> impl Iterator<Item = Self> {
        let in_scope = |scope| {
            let kinds = Self::VARIANTS.iter().map(move |variant| variant(scope));
            kinds.filter(move |kind| kind.with_scope(scope).scope() == scope)
        };
        in_scope(Scope::Cluster).chain(in_scope(Scope::Namespaced))
    }

    /// The kind with this name, whatever its API group.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name)
    }

    /// The kind with this group and name, in any version.
    pub fn from_gvk(gvk: Gvk) -> Option<Self> {
        Self::from_name(gvk.kind).filter(|kind| kind.group() == gvk.group)
    }

    /// The `kind` of its documents.
    pub fn name(self) -> &'static str {
        self.names().kind
    }

    pub fn plural(self) -> &'static str {
        self.names().plural
    }

    pub fn short_name(self) -> Option<&'static str> {
        self.names().short
    }

    pub fn group(self) -> &'static str {
        self.gvk().group
    }

    /// The `apiVersion` at which lintel reads the kind from a cluster. Files may use others.
    pub fn api_version(self) -> &'static str {
        self.info().api_version
    }

    pub fn gvk(self) -> Gvk<'static> {
        Gvk::new(self.api_version(), self.name())
    }

    pub fn dialect(self) -> Dialect {
        self.info().dialect
    }

    /// Whether a policy's [storage key](super::PolicyId::storage_key) names the kind.
    pub fn is_in_storage_key(self) -> bool {
        self.dialect() != Dialect::Classic
    }

    fn names(self) -> &'static Names {
        match (&self.info().forms, self.scope()) {
            (Forms::Both { cluster, .. }, Scope::Cluster) => cluster,
            (Forms::Both { namespaced, .. }, Scope::Namespaced) => namespaced,
            (Forms::Only(_, names), _) => names,
        }
    }
}

impl fmt::Display for PolicyKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::kinds::plural_of;

    use super::*;

    #[test]
    fn every_kind_is_found_by_its_own_group_and_name() {
        for kind in PolicyKind::all() {
            assert_eq!(PolicyKind::from_gvk(kind.gvk()), Some(kind));
            assert_eq!(kind.plural(), plural_of(kind.name()));
        }
    }

    #[test]
    fn a_policy_of_another_api_group_is_not_ours() {
        let foreign = Gvk::new("policy.open-cluster-management.io/v1", "Policy");
        assert_eq!(PolicyKind::from_gvk(foreign), None);
    }

    #[test]
    fn only_a_kind_with_two_forms_changes_its_scope() {
        let widened = |name| {
            let kind = PolicyKind::from_name(name).unwrap();
            kind.with_scope(Scope::Cluster).name()
        };
        assert_eq!(widened("Policy"), "ClusterPolicy");
        assert_eq!(widened("NamespacedMutatingPolicy"), "MutatingPolicy");
        assert_eq!(widened("ConfigurationPolicy"), "ConfigurationPolicy");
    }
}
