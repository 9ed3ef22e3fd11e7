//! The order of a build's output.

use lintel_object::Fields;

use super::non_empty_or;
use super::resource_set::Resource;
use super::spec::{Order, SortOptions};

/// The kinds that come first in kustomize's default (`legacy`) order.
const FIRST_KINDS: &[&str] = &[
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PodSecurityPolicy",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
    "ConfigMap",
    "Secret",
    "Endpoints",
    "Service",
    "LimitRange",
    "PriorityClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
const LAST_KINDS: &[&str] = &[
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

pub fn sort(resources: &mut [Resource], options: Option<&SortOptions>) {
    if options.is_some_and(|options| options.order == Order::Fifo) {
        return;
    }
    match options.and_then(|options| options.legacy_sort_options.as_ref()) {
        Some(kinds) => sort_legacy(resources, &kinds.order_first, &kinds.order_last),
        None => sort_legacy(resources, FIRST_KINDS, LAST_KINDS),
    }
}

/// Puts the `first` kinds first and the `last` kinds last. Ties are broken by group, version and
/// kind, and then by namespace and name.
fn sort_legacy<S: AsRef<str>>(resources: &mut [Resource], first: &[S], last: &[S]) {
    resources.sort_by_cached_key(|resource| {
        let gvk = resource.id().gvk();
        let rank = rank(gvk.kind, first, last);

        // The `~` placeholders sort after any real value. So the core group comes last, except that
        // its Namespace kind comes before that of any other group.
        let core_group = if gvk.kind == "Namespace" { "" } else { "~G" };
        let group = non_empty_or(gvk.group, core_group);
        let version = non_empty_or(gvk.version, "~V");
        let namespace = non_empty_or(resource.value.namespace(), "~X");
        let type_key = format!("{group}_{version}_{}", gvk.kind);
        let name_key = format!("{namespace}|{}", resource.id().name);
        (rank, type_key, name_key)
    });
}

/// Returns the place of a kind in the default order.
pub fn default_rank(kind: &str) -> usize {
    rank(kind, FIRST_KINDS, LAST_KINDS)
}

fn rank<S: AsRef<str>>(kind: &str, first: &[S], last: &[S]) -> usize {
    let position = |kinds: &[S]| kinds.iter().rposition(|other| other.as_ref() == kind);
    match position(last) {
        Some(index) => first.len() + 1 + index,
        None => position(first).unwrap_or(first.len()),
    }
}
