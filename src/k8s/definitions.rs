//! Reading CustomResourceDefinitions, and using them to find the kinds that discovery left out.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use lintel_expr::lookup::MAX_ANSWER;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::api::JSON;
use super::path::percent_encode;
use super::{Cluster, Discovery, Error, Resource};

pub(super) const CRDS_PATH: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const AS_TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";
const AS_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

impl Resource {
    /// Returns the name that this resource's CRD has, if there is one.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    pub(super) fn crd_id(&self) -> ObjectId {
        let name = self.crd_name();
        ObjectId::new(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "",
            &name,
        )
    }
}

impl Cluster {
    /// Reads a CRD. Returns null if it does not exist, or if lintel may not read it.
    pub async fn crd(&self, name: &str) -> Result<Value, Error> {
        self.get_crd_as(name, JSON).await
    }

    /// Like [`Self::crd`], but reads only the metadata.
    pub async fn crd_metadata(&self, name: &str) -> Result<Value, Error> {
        self.get_crd_as(name, AS_METADATA).await
    }

    async fn get_crd_as(&self, name: &str, accept: &str) -> Result<Value, Error> {
        let path = format!("{CRDS_PATH}/{}", percent_encode(name));
        match self.get_json(&path, accept, MAX_ANSWER).await {
            Err(error) if error.is_not_found() || error.is_forbidden() => Ok(Value::Null),
            result => result,
        }
    }

    /// Checks that a kind still exists. Returns the metadata of its CRD, or null if it is served
    /// without a CRD.
    ///
    /// Returns `None` if the kind is gone or its CRD is being deleted. Its objects then disappear
    /// with it, which callers must not take for a user deleting them.
    pub async fn definition(&self, gvk: Gvk<'_>) -> Result<Option<Value>, Error> {
        if gvk.is_built_in() {
            return Ok(Some(Value::Null));
        }
        let Some(resource) = self.find_resource(|discovery| discovery.find(gvk)).await? else {
            return Ok(None);
        };

        let path = self.object_path(&resource.crd_id()).await?;
        match self.get_json(&path, AS_METADATA, usize::MAX).await {
            Ok(crd) if crd.at(&["metadata", "deletionTimestamp"]).is_null() => Ok(Some(crd)),
            Ok(_terminating) => Ok(None),
            // An aggregated API has no CRD.
            Err(error) if error.is_not_found() => {
                let plurals = self.plurals_in_group_version(&resource).await?;
                Ok(plurals.contains(&resource.plural).then_some(Value::Null))
            }
            Err(error) => Err(error),
        }
    }

    /// Adds the kinds that `discovery` lacks although they still exist. An API server that is
    /// starting answers discovery before it has loaded its CRDs and aggregated APIs.
    pub(super) async fn restore_omitted_kinds(
        &self,
        discovery: &mut Discovery,
        previous: &Discovery,
    ) -> Result<(), Error> {
        if previous.resources.is_empty() {
            return self.add_kinds_from_crds(discovery).await;
        }

        let mut plurals_by_path = HashMap::new();
        for resource in &previous.resources {
            let found =
                discovery.find_by_plural(&resource.group, &resource.version, &resource.plural);
            if found.is_some() {
                continue;
            }
            let plurals = match plurals_by_path.entry(resource.group_version_path()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(self.plurals_in_group_version(resource).await),
            };
            let may_be_served = match plurals {
                Ok(plurals) => plurals.contains(&resource.plural),
                Err(_) => true,
            };
            if may_be_served || self.may_have_crd(resource).await {
                discovery.resources.push(resource.clone());
            }
        }
        Ok(())
    }

    /// Asks which resources are served in the group and version of `resource`. An API server that
    /// is starting answers this with 503.
    async fn plurals_in_group_version(&self, resource: &Resource) -> Result<Vec<String>, Error> {
        let path = resource.group_version_path();
        let list = match self.get_json(&path, JSON, MAX_ANSWER).await {
            Err(error) if error.is_not_found() => return Ok(Vec::new()),
            result => result?,
        };
        let plurals = list
            .list(&["resources"])
            .iter()
            .map(|resource| resource.text(&["name"]).to_owned())
            .collect();
        Ok(plurals)
    }

    /// Whether a CRD still serves this version. If the request fails, the answer is yes, so that
    /// the kind is kept until the next discovery.
    async fn may_have_crd(&self, resource: &Resource) -> bool {
        let Ok(crd) = self.crd(&resource.crd_name()).await else {
            return true;
        };
        served_resources(&crd)
            .iter()
            .any(|served| served.version == resource.version)
    }

    /// Completes the first discovery. There is no earlier one to compare it with, so it is compared
    /// with the names of all CRDs.
    async fn add_kinds_from_crds(&self, discovery: &mut Discovery) -> Result<(), Error> {
        let path = format!("{CRDS_PATH}?includeObject=None");
        let table = match self.get_json(&path, AS_TABLE, usize::MAX).await {
            // Users of the CLI often lack the permission to list CRDs.
            Err(error) if error.is_forbidden() => return Ok(()),
            result => result?,
        };

        let discovered: BTreeSet<_> = discovery.resources.iter().map(Resource::crd_name).collect();
        for row in table.list(&["rows"]) {
            let Some(name) = row.list(&["cells"]).first().and_then(Value::as_str) else {
                continue;
            };
            if !discovered.contains(name) {
                discovery
                    .resources
                    .extend(served_resources(&self.crd(name).await?));
            }
        }
        Ok(())
    }
}

/// Returns a resource for each served version of an established CRD, the storage version first.
fn served_resources(crd: &Value) -> Vec<Resource> {
    let is_established = crd.list(&["status", "conditions"]).iter().any(|condition| {
        condition.text(&["type"]) == "Established" && condition.text(&["status"]) == "True"
    });
    if !is_established {
        return Vec::new();
    }

    let mut versions: Vec<_> = crd
        .list(&["spec", "versions"])
        .iter()
        .filter(|version| version.at(&["served"]) == true)
        .collect();
    versions.sort_by_key(|version| version.at(&["storage"]) != true);
    versions
        .into_iter()
        .map(|version| crd_resource(crd, version))
        .collect()
}

fn crd_resource(crd: &Value, version: &Value) -> Resource {
    Resource {
        group: crd.text(&["spec", "group"]).into(),
        version: version.text(&["name"]).into(),
        kind: crd.text(&["spec", "names", "kind"]).into(),
        plural: crd.text(&["spec", "names", "plural"]).into(),
        namespaced: crd.text(&["spec", "scope"]) == "Namespaced",
        can_list: true,
        can_watch: true,
        subresources: version
            .entries(&["subresources"])
            .map(|(name, _)| name.clone())
            .collect(),
    }
}
