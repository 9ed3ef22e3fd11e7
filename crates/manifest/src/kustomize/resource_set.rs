//! The objects of a build, in the order in which they were loaded. An object can be found by its
//! current ID or by any ID that it had before it was renamed.

use std::collections::BTreeSet;
use std::sync::Arc;

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, yaml};
use serde_json::{Value, json};

use super::non_empty_or;
use crate::{Error, Item, Origin};

/// The identity of an object in a build. `name` is the first field, so that all IDs with one name
/// are adjacent in the set's index.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub name: String,
    pub kind: String,
    /// Always empty for a cluster-scoped kind. Otherwise it is `default` if the object has none.
    pub namespace: String,
    pub api_version: String,
}

impl Id {
    pub fn from_object(object: &Value) -> Self {
        let namespace = if is_cluster_scoped(Gvk::from_object(object)) {
            ""
        } else {
            non_empty_or(object.namespace(), "default")
        };
        Self {
            name: object.name().into(),
            kind: object.kind().into(),
            namespace: namespace.into(),
            api_version: object.api_version().into(),
        }
    }

    pub fn gvk(&self) -> Gvk<'_> {
        Gvk::new(&self.api_version, &self.kind)
    }
}

/// Whether kustomize considers a kind cluster-scoped. It treats every kind and version that is
/// missing from its bundled schema as namespaced.
fn is_cluster_scoped(gvk: Gvk) -> bool {
    let stable = gvk.version == "v1";
    let beta = gvk.version == "v1beta1";
    let group = gvk.group.strip_suffix(".k8s.io").unwrap_or(gvk.group);
    match (group, gvk.kind) {
        (
            "",
            "ComponentStatus" | "Namespace" | "Node" | "NodeProxyOptions" | "PersistentVolume",
        ) => stable,
        ("flowcontrol.apiserver", "FlowSchema" | "PriorityLevelConfiguration")
        | ("policy", "PodSecurityPolicy") => beta,
        (
            "admissionregistration",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        )
        | ("apiextensions", "CustomResourceDefinition")
        | ("apiregistration", "APIService")
        | ("certificates", "CertificateSigningRequest")
        | ("networking", "IngressClass")
        | ("node", "RuntimeClass")
        | ("rbac.authorization", "ClusterRole" | "ClusterRoleBinding")
        | ("scheduling", "PriorityClass")
        | ("storage", "CSIDriver" | "CSINode" | "StorageClass" | "VolumeAttachment") => {
            stable || beta
        }
        _ => false,
    }
}

/// Formats an object's ID exactly as kustomize's errors do, so that users can search for the text.
pub fn display_id(object: &Value) -> String {
    let gvk = Gvk::from_object(object);
    let version = non_empty_or(gvk.version, "[noVer]");
    let group = non_empty_or(gvk.group, "[noGrp]");
    let namespace = non_empty_or(object.namespace(), "[noNs]");
    format!(
        "{}.{version}.{group}/{}.{namespace}",
        gvk.kind,
        object.name()
    )
}

/// Where an object came from, for the annotations of `buildMetadata`.
#[derive(Clone)]
pub enum Provenance {
    /// The path of a file, relative to the root folder of the build.
    File(Arc<str>),
    /// YAML that identifies a generator.
    Generator(Arc<str>),
}

impl Provenance {
    pub fn annotation(&self) -> String {
        match self {
            Self::File(path) => yaml::write(&json!({"path": **path})),
            Self::Generator(annotation) => annotation.to_string(),
        }
    }
}

/// An object in a build, with the history that later steps need.
pub struct Resource {
    /// Null once a patch has deleted the object.
    pub value: Value,
    pub origin: Origin,
    id: Id,
    /// The ID before each step that could rename the object, oldest first.
    pub former_ids: Vec<Id>,
    /// The name prefixes that have been applied, innermost first.
    pub prefixes: Vec<String>,
    /// The name suffixes that have been applied, innermost first.
    pub suffixes: Vec<String>,
    /// Whether the name gets a hash of the content at the end of the build.
    pub needs_hash_suffix: bool,
    pub provenance: Provenance,
    /// The names of the `vars` that take their values from this object.
    pub var_names: Vec<String>,
    /// JSON Pointers to the scalars that replacements have created. These have no type of their
    /// own, so a later replacement may give them another.
    pub untyped_fields: BTreeSet<String>,
    /// YAML that identifies each transformer that has run on the object.
    pub transformer_annotations: Vec<Arc<str>>,
}

impl Resource {
    pub fn new(item: Item, provenance: Provenance) -> Self {
        Self {
            id: Id::from_object(&item.value),
            value: item.value,
            origin: item.origin,
            former_ids: Vec::new(),
            prefixes: Vec::new(),
            suffixes: Vec::new(),
            needs_hash_suffix: false,
            provenance,
            var_names: Vec::new(),
            untyped_fields: BTreeSet::new(),
            transformer_annotations: Vec::new(),
        }
    }

    pub fn id(&self) -> &Id {
        &self.id
    }

    pub fn original_id(&self) -> &Id {
        self.former_ids.first().unwrap_or(&self.id)
    }

    /// Iterates over the former IDs and the current one.
    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.former_ids.iter().chain([&self.id])
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        self.origin.root_error(message)
    }

    /// Whether kustomize would keep notes in the object's annotations. The map then exists, also
    /// for a field spec without `create`.
    pub fn has_internal_annotations(&self) -> bool {
        !self.former_ids.is_empty() || self.needs_hash_suffix
    }

    fn is_deleted(&self) -> bool {
        self.value.is_null()
    }
}

/// An ordered set of objects. A deleted object leaves a gap, so an object's index never changes.
#[derive(Default)]
pub struct ResourceSet {
    resources: Vec<Resource>,
    /// Every former or current ID, with the index of the object that had it.
    ids: BTreeSet<(Id, usize)>,
}

impl ResourceSet {
    /// kustomize's message for two objects with the same ID.
    pub const DUPLICATE_ID: &str = "may not add resource with an already registered id";

    pub fn append(&mut self, resource: Resource) -> Result<(), Error> {
        let index = self.resources.len();
        for id in resource.ids() {
            self.ids.insert((id.clone(), index));
        }
        self.resources.push(resource);
        self.check_unique(index, Self::DUPLICATE_ID)
    }

    /// Fails if another object has the same current ID as the one at `index`. The error has
    /// `message` and the locations of both objects.
    pub fn check_unique(&self, index: usize, message: &str) -> Result<(), Error> {
        let Some(resource) = self.get(index) else {
            return Ok(());
        };
        for (other_index, other) in self.find_by_any_id(&resource.id) {
            if other_index != index && other.id == resource.id {
                let id = display_id(&resource.value);
                return Err(
                    resource.error(format!("{message}: {id}; the other is at {}", other.origin))
                );
            }
        }
        Ok(())
    }

    pub fn get(&self, index: usize) -> Option<&Resource> {
        self.resources
            .get(index)
            .filter(|resource| !resource.is_deleted())
    }

    /// Iterates over the objects with their indexes.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Resource)> {
        self.resources
            .iter()
            .enumerate()
            .filter(|(_, resource)| !resource.is_deleted())
    }

    pub fn indexes(&self) -> Vec<usize> {
        self.iter().map(|(index, _)| index).collect()
    }

    pub fn indexes_where(&self, predicate: impl Fn(&Resource) -> bool) -> Vec<usize> {
        self.iter()
            .filter(|(_, resource)| predicate(resource))
            .map(|(index, _)| index)
            .collect()
    }

    /// Iterates over the objects mutably. The caller must not change their IDs.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Resource> {
        self.resources
            .iter_mut()
            .filter(|resource| !resource.is_deleted())
    }

    /// Calls `change` on one object, which may change its ID or delete it. Returns the result of
    /// `change`, or `None` if `index` is out of range.
    pub fn edit<T>(&mut self, index: usize, change: impl FnOnce(&mut Resource) -> T) -> Option<T> {
        let resource = self.resources.get_mut(index)?;
        let result = change(resource);
        let old_id = std::mem::replace(&mut resource.id, Id::from_object(&resource.value));
        if !resource.former_ids.contains(&old_id) {
            self.ids.remove(&(old_id, index));
        }
        self.ids.insert((resource.id.clone(), index));
        Some(result)
    }

    /// Like [`Self::edit`], but also records the previous ID, so that references to it are updated
    /// at the end of the build.
    pub fn rename<T>(
        &mut self,
        index: usize,
        change: impl FnOnce(&mut Resource) -> T,
    ) -> Option<T> {
        self.edit(index, |resource| {
            resource.former_ids.push(resource.id.clone());
            change(resource)
        })
    }

    /// Returns the objects that have or once had `id`.
    pub fn find_by_any_id<'a>(&'a self, id: &'a Id) -> impl Iterator<Item = (usize, &'a Resource)> {
        self.scan_ids(id.clone(), move |other| other == id)
    }

    /// Returns the objects that have or once had `name`, in order.
    pub fn find_by_any_name(&self, name: &str) -> Vec<(usize, &Resource)> {
        let first = Id {
            name: name.into(),
            ..Id::default()
        };
        let mut found: Vec<_> = self.scan_ids(first, |id| id.name == name).collect();
        found.sort_by_key(|(index, _)| *index);
        found.dedup_by_key(|(index, _)| *index);
        found
    }

    /// Returns the object for each ID from `first` onwards, for as long as `in_range` is true.
    fn scan_ids(
        &self,
        first: Id,
        in_range: impl Fn(&Id) -> bool,
    ) -> impl Iterator<Item = (usize, &Resource)> {
        self.ids
            .range((first, 0)..)
            .take_while(move |(id, _)| in_range(id))
            .filter_map(|(_, index)| Some((*index, self.get(*index)?)))
    }

    /// Returns the objects that have or once had `name`, or all objects if it is `None`.
    pub fn candidates(&self, name: Option<&str>) -> Vec<(usize, &Resource)> {
        match name {
            Some(name) => self.find_by_any_name(name),
            None => self.iter().collect(),
        }
    }

    pub fn into_resources(self) -> impl Iterator<Item = Resource> {
        self.resources
            .into_iter()
            .filter(|resource| !resource.is_deleted())
    }
}
