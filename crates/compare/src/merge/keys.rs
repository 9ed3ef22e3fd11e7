//! The keys by which a strategic merge joins Kubernetes' built-in lists. They are not always those
//! of server-side apply.

use serde_json::Value;

/// Lists that came after the schema which kustomize carries, so that it replaces them.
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

#[derive(Clone, Copy)]
pub enum ListKey {
    /// A list of scalars.
    Set,
    Field(&'static str),
    /// The second field tells apart items that share the first, if a patch gives it.
    Pair(&'static str, &'static str),
}

impl ListKey {
    pub fn of(parent: &str, field: &str) -> Option<Self> {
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

    pub fn missing_in(self, field: &str) -> String {
        format!("an entry of `{field}` has no `{}` to merge by", self.name())
    }

    fn name(self) -> &'static str {
        match self {
            Self::Set => "value",
            Self::Field(name) | Self::Pair(name, _) => name,
        }
    }

    /// What an item answers to, the most exact last. An item without its key answers to nothing.
    pub fn identities(self, item: &Value) -> Vec<String> {
        let first = if matches!(self, Self::Set) {
            Some(item)
        } else {
            item.get(self.name())
        };
        let both = match self {
            Self::Pair(_, second) => first
                .zip(item.get(second))
                .map(|(first, second)| format!("{first} {second}")),
            _ => None,
        };
        first
            .map(Value::to_string)
            .into_iter()
            .chain(both)
            .collect()
    }
}
