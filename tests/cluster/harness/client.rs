//! Changes a cluster with kubectl, as a user would, and reads or polls the result.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::api::Api;
use crate::support::{Output, elements, repo_path, run, tool, wait_until};

/// Without the flag, an update has the API server build its whole OpenAPI v2 document.
const APPLY: &str = "apply --openapi-patch=false -f -";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// An administrator's access to a cluster, with a default namespace.
///
/// Arguments for kubectl are split at spaces. The reading methods take a query in the form of
/// `kubectl get`: `RESOURCE [NAME] [-n NAMESPACE | -A]`, as in `secret pull -n shop`.
#[derive(Clone)]
pub struct Client {
    /// The control plane's folder, which holds `kubeconfig`.
    folder: PathBuf,
    namespace: String,
    pub(super) api: Arc<Api>,
}

impl Client {
    pub(super) fn connect(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            namespace: "default".to_owned(),
            api: Arc::new(Api::connect(&folder.join("kubeconfig"))),
        }
    }

    /// Returns a client with another default namespace.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            ..self.clone()
        }
    }

    pub fn kubeconfig(&self) -> String {
        self.folder.join("kubeconfig").display().to_string()
    }

    pub fn try_kubectl_with_stdin(&self, arguments: &str, stdin: &str) -> Output {
        let mut kubectl = tool("kubectl");
        kubectl
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.folder.join("cache"))
            .current_dir(repo_path("."))
            .args(arguments.split_whitespace());
        // With the flag, kubectl refuses manifests for other namespaces.
        if self.namespace != "default" {
            kubectl.args(["--namespace", &self.namespace]);
        }
        run(&mut kubectl, stdin)
    }

    pub fn try_kubectl(&self, arguments: &str) -> Output {
        self.try_kubectl_with_stdin(arguments, "")
    }

    /// Runs a command that must succeed, and returns its standard output.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.try_kubectl(arguments).success()
    }

    /// Runs a command that must fail, and returns its standard error.
    #[track_caller]
    pub fn kubectl_error(&self, arguments: &str) -> String {
        self.try_kubectl(arguments).failure()
    }

    pub fn try_apply(&self, manifests: &str) -> Output {
        self.try_kubectl_with_stdin(APPLY, manifests)
    }

    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        self.try_apply(manifests).success();
    }

    /// Unlike `apply`, this adds no annotation to the objects.
    #[track_caller]
    pub fn create(&self, manifests: &str) {
        self.try_kubectl_with_stdin("create -f -", manifests)
            .success();
    }

    /// Sends manifests through admission without storing them.
    pub fn dry_run(&self, manifests: &str) -> Output {
        self.try_kubectl_with_stdin("create --dry-run=server -f -", manifests)
    }

    /// Applies policies, and waits until lintel reports that each is in force.
    #[track_caller]
    pub fn apply_and_wait_ready(&self, policies: &str) {
        let printed = self.try_kubectl_with_stdin(&format!("{APPLY} -o json"), policies);
        let applied: Value = serde_json::from_str(&printed.success()).unwrap();
        let policies = match applied["items"].as_array() {
            Some(items) => items.as_slice(),
            None => std::slice::from_ref(&applied),
        };
        for policy in policies {
            let kind = policy["kind"].as_str().unwrap().to_lowercase();
            let name = policy["metadata"]["name"].as_str().unwrap();
            let namespace = policy["metadata"]["namespace"].as_str();
            let namespace = namespace.unwrap_or(&self.namespace);
            self.wait_until_ready(&format!("{kind} {name} -n {namespace}"));
        }
    }

    /// Waits until the status of a policy says that its current generation is in force.
    #[track_caller]
    pub fn wait_until_ready(&self, policy: &str) {
        wait_until(&format!("{policy} to be ready"), || {
            is_ready(&self.get(policy))
        });
    }

    /// Applies CRDs, and waits until they are served.
    #[track_caller]
    pub fn install_crds(&self, crds: &str) {
        self.apply(crds);
        self.wait_for_crds();
    }

    /// Waits until every CRD is in discovery, which happens once it is established.
    #[track_caller]
    pub fn wait_for_crds(&self) {
        let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        let crds = self.api.get_text(path, METADATA_ONLY).unwrap();
        let crds: Value = serde_json::from_str(&crds).unwrap();
        self.api.discover();
        for crd in elements(&crds["items"]) {
            self.api.resource(crd["metadata"]["name"].as_str().unwrap());
        }
    }

    #[track_caller]
    pub fn try_get(&self, query: &str) -> Option<Value> {
        let words: Vec<_> = query.split(' ').collect();
        let (words, namespace) = match words.as_slice() {
            [rest @ .., "-A"] => (rest, None),
            [rest @ .., "-n", namespace] => (rest, Some(*namespace)),
            all => (all, Some(self.namespace.as_str())),
        };
        let collection = self.api.resource(words[0]).path(namespace);
        match words {
            [_] => self.api.get(&collection),
            [_, name] => self.api.get(&format!("{collection}/{name}")),
            _ => panic!("not a query: {query}"),
        }
    }

    #[track_caller]
    pub fn get(&self, query: &str) -> Value {
        let Some(object) = self.try_get(query) else {
            panic!("{query} does not exist");
        };
        object
    }

    #[track_caller]
    pub fn exists(&self, query: &str) -> bool {
        self.try_get(query).is_some()
    }

    #[track_caller]
    pub fn uid(&self, query: &str) -> String {
        let object = self.get(query);
        object["metadata"]["uid"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn list(&self, query: &str) -> Vec<Value> {
        elements(&self.get(query)["items"]).to_vec()
    }

    #[track_caller]
    pub fn names(&self, query: &str) -> Vec<String> {
        self.list(query)
            .iter()
            .map(|object| object["metadata"]["name"].as_str().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    pub fn assert_none(&self, query: &str) {
        let names = self.names(query);
        assert!(names.is_empty(), "there are {query}: {names:?}");
    }

    #[track_caller]
    pub fn wait_until_none(&self, query: &str) {
        wait_until(&format!("all {query} to be deleted"), || {
            self.list(query).is_empty()
        });
    }

    #[track_caller]
    pub fn wait_until_deleted(&self, query: &str) {
        wait_until(&format!("{query} to be deleted"), || !self.exists(query));
    }

    /// Waits until an object exists and has a value at a JSON pointer. An absent field is null.
    #[track_caller]
    pub fn wait_for_field(&self, query: &str, pointer: &str, expected: impl Into<Value>) {
        let expected = expected.into();
        wait_until(&format!("{query} to have {expected} at {pointer}"), || {
            self.try_get(query)
                .is_some_and(|object| *object.pointer(pointer).unwrap_or(&Value::Null) == expected)
        });
    }

    /// Repeats a kubectl command until it succeeds.
    #[track_caller]
    pub fn wait_until_allowed(&self, arguments: &str) {
        wait_until(&format!("`{arguments}` to succeed"), || {
            self.try_kubectl(arguments).is_success()
        });
    }

    /// Repeats a kubectl command until it fails with an error that contains `message`.
    #[track_caller]
    pub fn wait_until_denied(&self, arguments: &str, message: &str) {
        wait_until(&format!("`{arguments}` to fail with {message:?}"), || {
            let output = self.try_kubectl(arguments);
            !output.is_success() && output.stderr.contains(message)
        });
    }

    /// Returns the events of all namespaces, each as `REASON kind/name MESSAGE`.
    pub fn events(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for event in self.list("events -A") {
            let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or("");
            lines.push(format!(
                "{} {}/{} {}",
                text("/reason"),
                text("/involvedObject/kind").to_lowercase(),
                text("/involvedObject/name"),
                text("/message"),
            ));
        }
        lines
    }

    /// Waits for an event that contains all of `parts`.
    #[track_caller]
    pub fn wait_for_event(&self, parts: &[&str]) {
        let matches = |event: &String| parts.iter().all(|part| event.contains(part));
        wait_until(&format!("an event with {parts:?}"), || {
            self.events().iter().any(matches)
        });
    }

    pub fn delete_webhook_configurations(&self) {
        self.kubectl("delete validatingwebhookconfigurations,mutatingwebhookconfigurations --all");
    }

    pub fn webhook_configuration_names(&self) -> Vec<String> {
        let mut names = self.names("validatingwebhookconfigurations");
        names.extend(self.names("mutatingwebhookconfigurations"));
        names
    }

    /// Switches lintel to audit mode, in which it denies nothing and writes nothing.
    pub fn pause_lintel(&self) {
        self.kubectl("create configmap lintel-pause -n lintel --from-literal=mode=audit");
    }

    pub fn resume_lintel(&self) {
        self.kubectl("delete configmap lintel-pause -n lintel");
    }
}

/// The CEL kinds report readiness in `conditionStatus`, and the others in a condition.
fn is_ready(policy: &Value) -> bool {
    policy["status"]["conditionStatus"]["ready"] == true || has_condition(policy, "Ready")
}

/// Like `kubectl wait`, this ignores a condition that describes an older generation.
fn has_condition(object: &Value, name: &str) -> bool {
    let generation = &object["metadata"]["generation"];
    elements(&object["status"]["conditions"])
        .iter()
        .filter(|condition| condition["type"] == name && condition["status"] == "True")
        .map(|condition| &condition["observedGeneration"])
        .any(|observed| observed.is_null() || observed == generation)
}
