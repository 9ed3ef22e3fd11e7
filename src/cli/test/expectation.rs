//! An entry of `results` in a test file.

use std::path::PathBuf;

use lintel_engine::eval::Status;
use lintel_engine::model::{Operation, PolicyKind, Scope};
use lintel_object::Fields;
use serde::Deserialize;
use serde_json::Value;

/// The result that one rule must give for some resources.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Expectation {
    pub policy: String,
    #[serde(default)]
    pub rule: String,
    #[serde(default)]
    pub kind: String,
    #[serde(default)]
    resources: Vec<String>,
    #[serde(default)]
    resource_specs: Vec<Value>,
    #[serde(alias = "status")]
    pub result: Status,
    #[serde(alias = "patchedResource")]
    patched_resources: Option<PathBuf>,
    generated_resource: Option<PathBuf>,
    #[serde(default)]
    generated_resources: Vec<PathBuf>,
    /// Whether the expected file must also have an object that the rule did not change.
    #[serde(default)]
    pub fail_on_missing_resources: bool,
    /// The operation of the request, whatever the values say.
    pub operation: Option<Operation>,
    clone_source_resource: Option<PathBuf>,
    /// Older test files name a single `resource`, with its `namespace` in a separate field.
    resource: Option<String>,
    namespace: Option<String>,
    #[serde(default)]
    is_validating_policy: bool,
    #[serde(default)]
    is_image_validating_policy: bool,
    #[serde(default)]
    is_mutating_policy: bool,
    #[serde(default)]
    is_generating_policy: bool,
    #[serde(default)]
    is_deleting_policy: bool,
    #[serde(default)]
    is_validating_admission_policy: bool,
    #[serde(default)]
    is_mutating_admission_policy: bool,
}

impl Expectation {
    /// The cluster-scoped form of the kind that an `is...Policy` field selects.
    pub fn policy_kind(&self) -> Option<PolicyKind> {
        if self.is_validating_policy {
            Some(PolicyKind::Validating(Scope::Cluster))
        } else if self.is_image_validating_policy {
            Some(PolicyKind::ImageValidating(Scope::Cluster))
        } else if self.is_mutating_policy {
            Some(PolicyKind::Mutating(Scope::Cluster))
        } else if self.is_generating_policy {
            Some(PolicyKind::Generating(Scope::Cluster))
        } else if self.is_deleting_policy {
            Some(PolicyKind::Deleting(Scope::Cluster))
        } else if self.is_validating_admission_policy {
            Some(PolicyKind::NativeValidating(Scope::Cluster))
        } else if self.is_mutating_admission_policy {
            Some(PolicyKind::NativeMutating(Scope::Cluster))
        } else {
            None
        }
    }

    /// The resources that it is about, each as `name` or `namespace/name`.
    pub fn resource_names(&self) -> Vec<String> {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let mut names = Vec::new();
        for name in self.resources.iter().chain(&self.resource) {
            names.push(qualify(namespace, name));
        }
        for spec in &self.resource_specs {
            names.push(qualify(spec.text(&["namespace"]), spec.text(&["name"])));
        }
        names
    }

    /// The files with the objects that mutating or generating must produce.
    pub fn expected_object_files(&self) -> Vec<&PathBuf> {
        self.patched_resources
            .iter()
            .chain(&self.generated_resource)
            .chain(&self.generated_resources)
            .filter(|path| !path.as_os_str().is_empty())
            .collect()
    }

    pub fn clone_source_file(&self) -> Option<&PathBuf> {
        self.clone_source_resource
            .as_ref()
            .filter(|path| !path.as_os_str().is_empty())
    }
}

fn qualify(namespace: &str, name: &str) -> String {
    if namespace.is_empty() || name.contains('/') {
        name.into()
    } else {
        format!("{namespace}/{name}")
    }
}
