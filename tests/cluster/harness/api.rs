//! Reads from the API server over one connection. A kubectl process for each poll would cost more
//! CPU than the work that the tests wait for.

use std::path::Path;
use std::sync::{LazyLock, Mutex};

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::support::{elements, wait_for};

const AGGREGATED_DISCOVERY: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A blocking, read-only client with the administrator's permissions.
pub struct Api {
    client: kube::Client,
    /// The last discovery result. It is refreshed when a name is not in it.
    resources: Mutex<Vec<Resource>>,
}

/// A resource type that the API server serves.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    group: String,
    version: String,
    plural: String,
    singular: String,
    is_namespaced: bool,
}

impl Resource {
    /// Returns the path of the collection in one namespace, or in all.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let Self {
            group,
            version,
            plural,
            ..
        } = self;
        let prefix = match group.as_str() {
            "" => format!("/api/{version}"),
            _ => format!("/apis/{group}/{version}"),
        };
        match namespace {
            Some(name) if self.is_namespaced => format!("{prefix}/namespaces/{name}/{plural}"),
            _ => format!("{prefix}/{plural}"),
        }
    }

    /// Accepts the singular or the plural, each with or without `.GROUP`.
    fn is_named(&self, name: &str) -> bool {
        let (name, group) = name.split_once('.').unwrap_or((name, &self.group));
        (name == self.singular || name == self.plural) && group == self.group
    }
}

impl Api {
    pub fn connect(kubeconfig: &Path) -> Self {
        let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
        let client = RUNTIME.block_on(async {
            let options = KubeConfigOptions::default();
            let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
            let mut config = config.unwrap();
            config.proxy_url = None;
            kube::Client::try_from(config).unwrap()
        });
        Self {
            client,
            resources: Mutex::default(),
        }
    }

    /// Returns the body at a path, or `None` for a 404.
    pub fn get_text(&self, path: &str, accept: &str) -> Option<String> {
        wait_for(&format!("an answer to GET {path}"), || {
            let request = http::Request::get(path).header("accept", accept);
            let response = self.client.request_text(request.body(Vec::new()).unwrap());
            match RUNTIME.block_on(response) {
                Ok(body) => Some(Some(body)),
                Err(kube::Error::Api(status)) if status.code == 404 => Some(None),
                // The API server answers 429 while it initializes the storage of a new CRD.
                Err(error) => {
                    eprintln!("GET {path}: {error}");
                    None
                }
            }
        })
    }

    /// Returns the object at a path, or `None` for a 404.
    pub fn get(&self, path: &str) -> Option<Value> {
        let body = self.get_text(path, "application/json")?;
        Some(serde_json::from_str(&body).unwrap())
    }

    /// Finds a resource type by name, as kubectl does. It waits for a new CRD to be discovered.
    #[track_caller]
    pub fn resource(&self, name: &str) -> Resource {
        let find = |resources: &[Resource]| {
            let mut named = resources.iter().filter(|resource| resource.is_named(name));
            named.next().cloned()
        };
        let known = find(&self.resources.lock().unwrap());
        match known {
            Some(resource) => resource,
            None => wait_for(&format!("{name} to be served"), || find(&self.discover())),
        }
    }

    /// Returns every resource type that is served now, with the core group first.
    pub fn discover(&self) -> Vec<Resource> {
        let mut resources = Vec::new();
        for path in ["/api", "/apis"] {
            let body = self.get_text(path, AGGREGATED_DISCOVERY).unwrap();
            let groups: Value = serde_json::from_str(&body).unwrap();
            for group in elements(&groups["items"]) {
                for version in elements(&group["versions"]) {
                    for resource in elements(&version["resources"]) {
                        resources.push(Resource {
                            group: text(&group["metadata"]["name"]),
                            version: text(&version["version"]),
                            plural: text(&resource["resource"]),
                            singular: text(&resource["singularResource"]),
                            is_namespaced: resource["scope"] == "Namespaced",
                        });
                    }
                }
            }
        }
        self.resources.lock().unwrap().clone_from(&resources);
        resources
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
