//! The merge keys of Kubernetes' built-in lists in a strategic merge patch. Some of them differ
//! from the keys that server-side apply uses.

use serde_json::Value;

/// Lists that are missing from kustomize's bundled schema. kustomize replaces them instead of
/// merging them.
pub const NEWER_THAN_KUSTOMIZE: [&str; 13] = [
    "allocatedResourcesStatus",
    "driverRegistrations",
    "evictionResponders",
    "hostIPs",
    "matchConditions",
    "nodeAllocatableResourceClaimStatuses",
    "reservedFor",
    "resourceClaimStatuses",
    "resourceClaims",
    "schedulingGates",
    "storageHealth",
    "variables",
    "volumeStatuses",
];

/// The value of an item's first key, and of its second if it has one.
pub type Identity<'a> = (&'a Value, Option<&'a Value>);

/// How a strategic merge identifies the items of a list.
#[derive(Clone, Copy, PartialEq)]
pub enum ListKey {
    /// The items are scalars, identified by their value.
    Set,
    Field(&'static str),
    /// The first field is required. The second, if the patch has it, distinguishes items that share
    /// the first.
    Pair(&'static str, &'static str),
}

impl ListKey {
    /// Returns the key of the list `parent.field`, or `None` if a patch replaces the whole list.
    /// `parent` is empty at the top level.
    pub fn for_list(parent: &str, field: &str) -> Option<Self> {
        Some(match (parent, field) {
            (_, "containers" | "initContainers" | "ephemeralContainers" | "env" | "volumes")
            | ("spec", "imagePullSecrets" | "schedulingGates" | "drivers" | "variables")
            | ("spec", "driverRegistrations" | "evictionResponders")
            | ("spec" | "scheduling", "resourceClaims")
            | ("status", "resourceClaimStatuses" | "storageHealth" | "volumeStatuses")
            | (_, "allocatedResourcesStatus")
            | ("spec" | "webhooks", "matchConditions")
            | ("", "secrets" | "webhooks") => Self::Field("name"),
            (_, "volumeMounts") => Self::Field("mountPath"),
            (_, "volumeDevices") => Self::Field("devicePath"),
            (_, "hostAliases" | "podIPs" | "hostIPs") => Self::Field("ip"),
            (_, "topologySpreadConstraints") => Self::Pair("topologyKey", "whenUnsatisfiable"),
            ("containers" | "initContainers" | "ephemeralContainers", "ports") => {
                Self::Pair("containerPort", "protocol")
            }
            ("spec", "ports") => Self::Pair("port", "protocol"),
            ("status", "conditions" | "addresses") => Self::Field("type"),
            ("status", "nodeAllocatableResourceClaimStatuses") => Self::Field("resourceClaimName"),
            ("metadata", "ownerReferences") | ("status", "reservedFor") => Self::Field("uid"),
            ("metadata", "finalizers") | ("spec", "podCIDRs") => Self::Set,
            _ => return None,
        })
    }

    pub fn missing_key_error(self, field: &str) -> String {
        format!("an entry of `{field}` has no `{}` to merge by", self.name())
    }

    fn name(self) -> &'static str {
        match self {
            Self::Set => "value",
            Self::Field(name) | Self::Pair(name, _) => name,
        }
    }

    /// Returns the values of `item`'s keys, or `None` if it lacks the first.
    pub fn identity(self, item: &Value) -> Option<Identity<'_>> {
        Some(match self {
            Self::Set => (item, None),
            Self::Field(name) => (item.get(name)?, None),
            Self::Pair(first, second) => (item.get(first)?, item.get(second)),
        })
    }

    /// Returns the strings that identify `item`: its first key, and then both keys if it has a
    /// second. The result is empty if the item lacks the first key.
    pub fn identities(self, item: &Value) -> Vec<String> {
        match self.identity(item) {
            None => Vec::new(),
            Some((first, None)) => vec![first.to_string()],
            Some((first, Some(second))) => vec![first.to_string(), format!("{first} {second}")],
        }
    }
}
