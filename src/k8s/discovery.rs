//! Which kinds the API server serves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use http::Method;
use lintel_engine::eval::synthetic_request;
use lintel_engine::model::{Operation, Rule};
use lintel_expr::lookup::MAX_ANSWER;
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Cluster, Error};

/// One answer for all groups, in which a group that is down is marked stale and holds up no other.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// How soon a kind that is not known may cause another look.
const MIN_REST: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub can_list: bool,
    pub can_watch: bool,
    pub subresources: Vec<String>,
}

impl Resource {
    pub fn gvk(&self) -> Gvk<'_> {
        Gvk {
            group: &self.group,
            version: &self.version,
            kind: &self.kind,
        }
    }

    /// Its objects in one namespace, or in all if that is empty.
    pub fn scope(&self, namespace: &str) -> ObjectId {
        ObjectId::new(
            &self.gvk().api_version(),
            &self.kind,
            if self.namespaced { namespace } else { "" },
            "",
        )
    }
}

/// Every served version of every kind, the preferred ones first.
#[derive(Debug, Default, PartialEq)]
pub struct Discovery(pub Vec<Resource>);

impl Discovery {
    /// Without a version, or with `*` for it, any will do, and so will any group unless one is
    /// named.
    pub fn find(&self, gvk: Gvk) -> Option<&Resource> {
        let is_loose = |it: &Resource| {
            matches!(gvk.version, "" | "*") && ["", "*", &it.group].contains(&gvk.group)
        };
        self.0
            .iter()
            .find(|it| it.kind == gvk.kind && (it.gvk() == gvk || is_loose(it)))
    }

    pub fn by_plural(&self, group: &str, version: &str, plural: &str) -> Option<&Resource> {
        self.0
            .iter()
            .find(|it| it.plural == plural && it.group == group && it.version == version)
    }

    pub fn selected<'a>(&'a self, selector: &KindSelector) -> impl Iterator<Item = &'a Resource> {
        self.0.iter().filter(|it| selector.names_kind(it.gvk()))
    }

    /// The other forms in which the same objects are served. The API server converts among them for
    /// a webhook.
    pub fn equivalents<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = &'a Resource> {
        let holds_events = |it: &Resource| {
            it.plural == "events" && ["", "events.k8s.io"].contains(&it.group.as_str())
        };
        self.0.iter().filter(move |it| {
            let is_same = it.plural == resource.plural && it.group == resource.group;
            (is_same || holds_events(it) && holds_events(resource)) && it.gvk() != resource.gvk()
        })
    }

    /// Each kind that some selectors name and that can be listed, once, in its preferred version.
    pub fn listable<'a>(&self, selectors: impl Iterator<Item = &'a KindSelector>) -> Vec<Resource> {
        let mut kinds: Vec<Resource> = Vec::new();
        for resource in selectors.flat_map(|selector| {
            self.selected(selector)
                .filter(|it| selector.matches(it.gvk(), ""))
        }) {
            if resource.can_list
                && !kinds
                    .iter()
                    .any(|it| it.group == resource.group && it.kind == resource.kind)
            {
                kinds.push(resource.clone());
            }
        }
        kinds
    }

    /// The same for what some rules match. A rule in CEL names resources, which only this can turn
    /// into kinds.
    pub fn matched_by<'a>(&self, rules: impl Iterator<Item = &'a Rule>) -> Vec<Resource> {
        let mut kinds: Vec<Resource> = Vec::new();
        for rule in rules {
            let is_named = |kind: &Resource| {
                let mut names = rule
                    .constraints
                    .iter()
                    .take(1)
                    .flat_map(|it| &it.resource_rules)
                    .flat_map(|it| &it.resources);
                rule.constraints.is_empty()
                    || names.any(|name| ["*", "*/*", &kind.plural].contains(&name.as_str()))
            };
            for kind in self
                .listable(rule.matches.kinds())
                .into_iter()
                .filter(is_named)
            {
                kinds.extend(
                    (!kinds
                        .iter()
                        .any(|it| it.group == kind.group && it.kind == kind.kind))
                    .then_some(kind),
                );
            }
        }
        kinds
    }

    fn add(&mut self, list: &Value, before: &Self) {
        for (group, version) in list.list(&["items"]).iter().flat_map(|group| {
            group
                .list(&["versions"])
                .iter()
                .map(move |it| (group.name(), it))
        }) {
            let name = version.text(&["version"]);
            // Forgetting the kinds of a group that is down would take their policies out of the
            // webhooks.
            if version.text(&["freshness"]) == "Stale" {
                self.0.extend(
                    before
                        .0
                        .iter()
                        .filter(|it| it.group == group && it.version == name)
                        .cloned(),
                );
                continue;
            }
            self.0
                .extend(version.list(&["resources"]).iter().map(|resource| {
                    Resource {
                        group: group.into(),
                        version: name.into(),
                        kind: resource.text(&["responseKind", "kind"]).into(),
                        plural: resource.text(&["resource"]).into(),
                        namespaced: resource.text(&["scope"]) == "Namespaced",
                        can_list: resource.list(&["verbs"]).iter().any(|verb| verb == "list"),
                        can_watch: resource.list(&["verbs"]).iter().any(|verb| verb == "watch"),
                        subresources: resource
                            .list(&["subresources"])
                            .iter()
                            .map(|it| it.text(&["subresource"]).into())
                            .collect(),
                    }
                }));
        }
    }
}

#[derive(Default)]
pub struct DiscoveryCache {
    discovery: ArcSwap<Discovery>,
    /// When the last look began. The lock lets callers share one.
    looked: Mutex<Option<Instant>>,
}

impl Cluster {
    /// What was last seen.
    pub fn discovery(&self) -> Arc<Discovery> {
        self.discovery.discovery.load_full()
    }

    /// The request by which nobody would have brought about a stored object, with the name of its
    /// resource.
    pub fn synthetic_request(&self, object: &Value, operation: Operation) -> Value {
        let mut request = synthetic_request(object, operation);
        if let Some(Resource {
            group,
            version,
            plural,
            ..
        }) = self.discovery().find(Gvk::of(object))
        {
            request.map_mut(&[]).insert(
                "resource".into(),
                json!({"group": group, "version": version, "resource": plural}),
            );
        }
        request
    }

    /// What is served now.
    pub async fn discover(&self) -> Result<Arc<Discovery>, Error> {
        let asked = Instant::now();
        let mut looked = self.discovery.looked.lock().await;
        if looked.is_none_or(|began| began < asked) {
            tokio::time::sleep(looked.map_or(Duration::ZERO, |began| {
                MIN_REST.saturating_sub(began.elapsed())
            }))
            .await;
            let began = Instant::now();
            let mut discovery = Discovery::default();
            for root in ["/api", "/apis"] {
                let list = self
                    .call(Method::GET, root, AGGREGATED, None, usize::MAX)
                    .await;
                discovery.add(
                    &list.map_err(|error| {
                        Error::Other(format!(
                            "discovery failed (it needs Kubernetes 1.30): {error}"
                        ))
                    })?,
                    &self.discovery(),
                );
            }
            self.restore_omitted(&mut discovery, &self.discovery())
                .await?;
            self.discovery.discovery.store(discovery.into());
            *looked = Some(began);
        }
        Ok(self.discovery())
    }

    pub async fn resource(&self, gvk: Gvk<'_>) -> Result<Resource, Error> {
        self.resource_by(|discovery| discovery.find(gvk))
            .await?
            .ok_or_else(|| Error::UnknownKind(format!("{} {}", gvk.api_version(), gvk.kind)))
    }

    /// The fields at the top of a kind's objects. `None` if its schema does not tell them all.
    pub async fn fields_of(&self, resource: &Resource) -> Result<Option<Vec<String>>, Error> {
        let root = if resource.group.is_empty() {
            "api"
        } else {
            "apis"
        };
        let path = format!("/openapi/v3/{root}/{}", resource.gvk().api_version());
        let document = self
            .call(Method::GET, &path, super::api::JSON, None, MAX_ANSWER)
            .await?;
        let own =
            json!({"group": resource.group, "version": resource.version, "kind": resource.kind});
        let mut schemas = document
            .entries(&["components", "schemas"])
            .map(|(_, schema)| schema);
        let schema =
            schemas.find(|it| it.list(&["x-kubernetes-group-version-kind"]).contains(&own));
        let schema = schema.filter(|it| it.at(&["x-kubernetes-preserve-unknown-fields"]) != true);
        Ok(schema.map(|it| {
            it.entries(&["properties"])
                .map(|(field, _)| field.clone())
                .collect()
        }))
    }

    /// The metadata of the CRD that defines a kind, or null for a kind that is served without one.
    /// `None` if the kind is going or gone: its objects were then not deleted by anyone's choice.
    pub async fn definition(&self, gvk: Gvk<'_>) -> Result<Option<Value>, Error> {
        if gvk.is_built_in() {
            return Ok(Some(Value::Null));
        }
        let Some(resource) = self.resource_by(|discovery| discovery.find(gvk)).await? else {
            return Ok(None);
        };
        let id = ObjectId::new(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "",
            &resource.crd_name(),
        );
        let accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        match self
            .call(
                Method::GET,
                &self.path_of(&id).await?,
                accept,
                None,
                usize::MAX,
            )
            .await
        {
            Err(error) if error.is_not_found() => Ok(self
                .listed_beside(&resource)
                .await?
                .contains(&resource.plural)
                .then_some(Value::Null)),
            found => {
                Ok(Some(found?).filter(|crd| crd.at(&["metadata", "deletionTimestamp"]).is_null()))
            }
        }
    }

    /// Looks again if `find` finds nothing, as the kind may be new.
    pub async fn resource_by(
        &self,
        find: impl for<'c> Fn(&'c Discovery) -> Option<&'c Resource>,
    ) -> Result<Option<Resource>, Error> {
        match find(&self.discovery()) {
            Some(known) => Ok(Some(known.clone())),
            None => Ok(find(&*self.discover().await?).cloned()),
        }
    }
}
