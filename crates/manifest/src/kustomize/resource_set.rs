//! The resource set: objects in load order, each known by every id that it has had.

use std::collections::BTreeSet;
use std::sync::Arc;

use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use crate::{Error, Item, Origin};

/// The fields are in the order of the set's index, so that all ids of one name are neighbours.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub name: String,
    pub kind: String,
    /// `default` if none is written, and empty for a cluster-scoped kind whatever is written.
    pub namespace: String,
    pub api_version: String,
}

impl Id {
    pub fn of(object: &Value) -> Self {
        let namespace = match object.namespace() {
            _ if is_cluster_scoped(Gvk::of(object)) => "",
            "" => "default",
            written => written,
        };
        let [name, kind, namespace, api_version] = [
            object.name(),
            object.kind(),
            namespace,
            object.api_version(),
        ]
        .map(str::to_owned);
        Self {
            name,
            kind,
            namespace,
            api_version,
        }
    }

    pub fn gvk(&self) -> Gvk<'_> {
        Gvk::new(&self.api_version, &self.kind)
    }
}

/// As kustomize has it, which takes every kind and version that is newer than its schema for a
/// namespaced one.
fn is_cluster_scoped(
    Gvk {
        group,
        version,
        kind,
    }: Gvk,
) -> bool {
    let stable = version == "v1";
    let beta = version == "v1beta1";
    match (group.strip_suffix(".k8s.io").unwrap_or(group), kind) {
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

/// An object's id as kustomize's errors write it, which people search for.
pub fn label(object: &Value) -> String {
    let or = |text: &str, blank: &str| {
        if text.is_empty() {
            blank.to_owned()
        } else {
            text.to_owned()
        }
    };
    let Gvk {
        group,
        version,
        kind,
    } = Gvk::of(object);
    let version = or(version, "[noVer]");
    let group = or(group, "[noGrp]");
    let namespace = or(object.namespace(), "[noNs]");
    format!("{kind}.{version}.{group}/{}.{namespace}", object.name())
}

pub struct Resource {
    /// Null once it is deleted.
    pub value: Value,
    pub origin: Origin,
    id: Id,
    /// The first is the original one.
    pub former_ids: Vec<Id>,
    pub prefixes: Vec<String>,
    pub suffixes: Vec<String>,
    pub wants_hash: bool,
    /// The file or the generator that it is from, and the transformers that ran over it, as
    /// annotations name them.
    pub made_by: Arc<str>,
    pub transformed_by: Vec<Arc<str>>,
}

impl Resource {
    pub fn new(Item { value, origin }: Item, made_by: Arc<str>) -> Self {
        let (former_ids, prefixes, suffixes, transformed_by) = Default::default();
        let id = Id::of(&value);
        Self {
            value,
            origin,
            id,
            former_ids,
            prefixes,
            suffixes,
            wants_hash: false,
            made_by,
            transformed_by,
        }
    }

    pub fn id(&self) -> &Id {
        &self.id
    }

    pub fn original_id(&self) -> &Id {
        self.former_ids.first().unwrap_or(&self.id)
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        self.origin
            .explain(&FieldError::new(&FieldPath::ROOT, message))
    }
}

/// A position stays valid for as long as the set does, as a deleted object leaves a gap.
#[derive(Default)]
pub struct ResourceSet {
    resources: Vec<Resource>,
    /// Every id, former or current, with the position of the object that had it.
    index: BTreeSet<(Id, usize)>,
}

impl ResourceSet {
    pub const TAKEN: &str = "may not add resource with an already registered id";

    pub fn append(&mut self, resource: Resource) -> Result<(), Error> {
        let at = self.resources.len();
        self.index.extend(
            resource
                .former_ids
                .iter()
                .chain([&resource.id])
                .map(|id| (id.clone(), at)),
        );
        self.resources.push(resource);
        self.check_unique(at, Self::TAKEN)
    }

    /// Fails with `fault`, and both files, if another object has the current id of the one at `at`.
    pub fn check_unique(&self, at: usize, fault: &str) -> Result<(), Error> {
        let Some(own) = self.get(at) else {
            return Ok(());
        };
        match self
            .with_any_id(&own.id)
            .find(|(other_at, other)| *other_at != at && other.id == own.id)
        {
            Some((_, other)) => Err(own.error(format!(
                "{fault}: {}; the other is at {}",
                label(&own.value),
                other.origin
            ))),
            None => Ok(()),
        }
    }

    pub fn get(&self, at: usize) -> Option<&Resource> {
        self.resources
            .get(at)
            .filter(|resource| !resource.value.is_null())
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Resource)> {
        self.resources
            .iter()
            .enumerate()
            .filter(|(_, resource)| !resource.value.is_null())
    }

    pub fn positions(&self) -> Vec<usize> {
        self.iter().map(|(at, _)| at).collect()
    }

    /// For changes that leave ids alone.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Resource> {
        self.resources
            .iter_mut()
            .filter(|resource| !resource.value.is_null())
    }

    /// Changes one object in any way, and may delete it.
    pub fn edit<T: Default>(&mut self, at: usize, change: impl FnOnce(&mut Resource) -> T) -> T {
        let Some(resource) = self.resources.get_mut(at) else {
            return T::default();
        };
        let result = change(resource);
        resource.id = Id::of(&resource.value);
        self.index.insert((resource.id.clone(), at));
        result
    }

    /// Like [`Self::edit`], and references to the id that it had will follow it.
    pub fn rename<T: Default>(&mut self, at: usize, change: impl FnOnce(&mut Resource) -> T) -> T {
        self.edit(at, |resource| {
            resource.former_ids.push(resource.id.clone());
            change(resource)
        })
    }

    pub fn with_any_id<'a>(&'a self, id: &'a Id) -> impl Iterator<Item = (usize, &'a Resource)> {
        self.from(id.clone(), move |found| found == id)
    }

    /// The objects that have had a name, in order.
    pub fn named(&self, name: &str) -> Vec<(usize, &Resource)> {
        let mut found: Vec<_> = self
            .from(
                Id {
                    name: name.into(),
                    ..Id::default()
                },
                |id| id.name == name,
            )
            .collect();
        found.sort_by_key(|(at, _)| *at);
        found.dedup_by_key(|(at, _)| *at);
        found
    }

    fn from(
        &self,
        first: Id,
        fits: impl Fn(&Id) -> bool,
    ) -> impl Iterator<Item = (usize, &Resource)> {
        let entries = self
            .index
            .range((first, 0)..)
            .take_while(move |(id, _)| fits(id));
        entries.filter_map(|(_, at)| Some((*at, self.get(*at)?)))
    }

    pub fn into_resources(self) -> impl Iterator<Item = Resource> {
        self.resources
            .into_iter()
            .filter(|resource| !resource.value.is_null())
    }
}
