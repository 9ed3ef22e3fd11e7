//! What CustomResourceDefinitions tell that discovery does not: which kinds it left out, and the
//! defaults of a schema.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use http::Method;
use lintel_engine::dialect::crd_defaults;
use lintel_engine::dialect::crd_defaults::Defaults;
use lintel_expr::lookup::MAX_ANSWER;
use lintel_object::Fields;
use lintel_object::kinds::Gvk;
use serde_json::Value;

use super::api::{JSON, escaped};
use super::{Cluster, Discovery, Error, Locked, Resource};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

/// Defaults, with the `resourceVersion` of their CRD.
type Versioned = (String, Arc<Defaults>);

/// The defaults last read for each `apiVersion` and kind.
#[derive(Default)]
pub struct KnownDefaults(Locked<HashMap<(String, String), Versioned>>);

impl Cluster {
    /// Adds to `found` the kinds that discovery left out although they were not removed. An API
    /// server that is starting answers discovery before it has loaded its CRDs and aggregated APIs.
    pub(super) async fn restore_omitted(
        &self,
        found: &mut Discovery,
        before: &Discovery,
    ) -> Result<(), Error> {
        if before.0.is_empty() {
            return self.add_from_crds(found).await;
        }
        let mut listings = HashMap::new();
        for resource in &before.0 {
            if found
                .by_plural(&resource.group, &resource.version, &resource.plural)
                .is_some()
            {
                continue;
            }
            let listed = match listings.entry(resource.version_path()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => unknown.insert(self.listed_beside(resource).await),
            };
            let is_unlisted = listed
                .as_ref()
                .is_ok_and(|plurals| !plurals.contains(&resource.plural));
            if !is_unlisted || self.is_still_defined(resource).await {
                found.0.push(resource.clone());
            }
        }
        Ok(())
    }

    /// The resources that are served now in the same group and version. A starting API server
    /// answers this with 503.
    pub(super) async fn listed_beside(&self, resource: &Resource) -> Result<Vec<String>, Error> {
        match self
            .call(
                Method::GET,
                &resource.version_path(),
                JSON,
                None,
                MAX_ANSWER,
            )
            .await
        {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            list => Ok(list?
                .list(&["resources"])
                .iter()
                .map(|it| it.text(&["name"]).to_owned())
                .collect()),
        }
    }

    /// If the API server gives no answer, the kind is kept until the next discovery.
    async fn is_still_defined(&self, resource: &Resource) -> bool {
        let Ok(crd) = self.crd(&resource.crd_name()).await else {
            return true;
        };
        served_by(&crd)
            .iter()
            .any(|served| served.version == resource.version)
    }

    /// The first discovery has no earlier one to compare with, so it is compared with the names of
    /// all CRDs.
    async fn add_from_crds(&self, found: &mut Discovery) -> Result<(), Error> {
        let table = match self
            .call(
                Method::GET,
                &format!("{CRDS}?includeObject=None"),
                TABLE,
                None,
                usize::MAX,
            )
            .await
        {
            // A person at the command line often lacks this right.
            Err(error) if error.is_forbidden() => return Ok(()),
            table => table?,
        };
        let discovered: BTreeSet<_> = found.0.iter().map(Resource::crd_name).collect();
        for row in table.list(&["rows"]) {
            let Some(name) = row.list(&["cells"]).first().and_then(Value::as_str) else {
                continue;
            };
            if !discovered.contains(name) {
                found.0.extend(served_by(&self.crd(name).await?));
            }
        }
        Ok(())
    }

    /// Null if it does not exist, or if lintel may not read it.
    async fn crd(&self, name: &str) -> Result<Value, Error> {
        self.crd_as(name, JSON).await
    }

    async fn crd_as(&self, name: &str, accept: &str) -> Result<Value, Error> {
        match self
            .call(
                Method::GET,
                &format!("{CRDS}/{}", escaped(name)),
                accept,
                None,
                MAX_ANSWER,
            )
            .await
        {
            Err(error) if error.is_not_found() || error.is_forbidden() => Ok(Value::Null),
            crd => crd,
        }
    }

    /// A policy or exception from the cluster, without the fields that lintel does not know and
    /// that hold the default of its CRD. `None` if it has no such field.
    pub async fn without_unknown_defaults(&self, document: &Value) -> Result<Option<Value>, Error> {
        let Some(unknown) = crd_defaults::unknown_field(document) else {
            return Ok(None);
        };
        Ok(self
            .defaults_of(Gvk::of(document))
            .await?
            .remove_unknown(document, unknown))
    }

    /// They are always those of the CRD as it is now, as an upgrade changes how stored objects are
    /// read at once.
    async fn defaults_of(&self, gvk: Gvk<'_>) -> Result<Arc<Defaults>, Error> {
        const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        let Some(resource) = self.resource_by(|discovery| discovery.find(gvk)).await? else {
            return Ok(Arc::default());
        };
        let key = (gvk.api_version(), gvk.kind.to_owned());
        let metadata = self.crd_as(&resource.crd_name(), METADATA).await?;
        if let Some((version, known)) = self.defaults.0.lock().get(&key)
            && version == metadata.resource_version()
        {
            return Ok(known.clone());
        }
        let crd = self.crd(&resource.crd_name()).await?;
        let version = crd
            .list(&["spec", "versions"])
            .iter()
            .find(|it| it.text(&["name"]) == gvk.version);
        let defaults = Arc::new(
            version
                .map(|it| Defaults::of(it.at(&["schema", "openAPIV3Schema"])))
                .unwrap_or_default(),
        );
        self.defaults
            .0
            .lock()
            .insert(key, (crd.resource_version().into(), defaults.clone()));
        Ok(defaults)
    }
}

impl Resource {
    pub(super) fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    fn version_path(&self) -> String {
        format!(
            "/{}/{}",
            if self.group.is_empty() { "api" } else { "apis" },
            self.gvk().api_version()
        )
    }
}

/// The versions that a CRD has the API server serve, the stored one first.
fn served_by(crd: &Value) -> Vec<Resource> {
    let is_established =
        |it: &Value| it.text(&["type"]) == "Established" && it.text(&["status"]) == "True";
    if !crd
        .list(&["status", "conditions"])
        .iter()
        .any(is_established)
    {
        return Vec::new();
    }
    let mut versions: Vec<_> = crd
        .list(&["spec", "versions"])
        .iter()
        .filter(|it| it.at(&["served"]) == true)
        .collect();
    versions.sort_by_key(|version| version.at(&["storage"]) != true);
    let resource = |version: &Value| Resource {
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
    };
    versions.into_iter().map(resource).collect()
}
