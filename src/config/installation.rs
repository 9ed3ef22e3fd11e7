//! One installation of lintel: the names of its objects, and the ClusterRole that owns them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use crate::k8s::{Cluster, Error, object_meta};

/// The purposes in the names of the MutatingWebhookConfigurations that lintel may have created.
const MUTATING_PURPOSES: [&str; 3] = ["resource", "policy", "verify"];
/// The same for ValidatingWebhookConfigurations.
const VALIDATING_PURPOSES: [&str; 10] = [
    "exception",
    "global-context",
    "policy",
    "cel-exception",
    "cel-policy",
    "cleanup",
    "ttl",
    "finalizer-policy",
    "configuration-policy",
    "resource",
];

/// A Helm release of lintel, and its namespace.
#[derive(Clone, Debug)]
pub struct Installation {
    /// The name of the release. Objects are named as Kyverno names its own, with this in place of
    /// `kyverno`.
    pub release: String,
    pub namespace: String,
}

impl Installation {
    /// Returns the ID of an object in lintel's namespace, named after the release.
    fn object_id(&self, api_version: &str, kind: &str, suffix: &str) -> ObjectId {
        let name = format!("{}{suffix}", self.release);
        ObjectId::new(api_version, kind, &self.namespace, &name)
    }

    /// Returns the ID of the settings ConfigMap.
    pub fn settings_config_map(&self) -> ObjectId {
        self.object_id("v1", "ConfigMap", "")
    }

    /// Returns the ID of the ConfigMap that pauses lintel. It is not part of the chart, so an
    /// upgrade or a GitOps sync cannot undo a pause.
    pub fn pause_config_map(&self) -> ObjectId {
        self.object_id("v1", "ConfigMap", "-pause")
    }

    /// Returns the ID of the ConfigMap with the settings for metrics.
    pub fn metrics_config_map(&self) -> ObjectId {
        self.object_id("v1", "ConfigMap", "-metrics")
    }

    /// Returns the ID of a Secret that the operator has put in lintel's namespace.
    pub fn secret(&self, name: &str) -> ObjectId {
        ObjectId::new("v1", "Secret", &self.namespace, name)
    }

    /// Returns the ID of the ledger's first ConfigMap.
    pub fn ledger_config_map(&self) -> ObjectId {
        self.object_id("v1", "ConfigMap", "-ledger")
    }

    /// Returns the ID of a Lease. The one for leader election has an empty suffix.
    pub fn lease(&self, suffix: &str) -> ObjectId {
        self.object_id("coordination.k8s.io/v1", "Lease", suffix)
    }

    /// Returns the ID of the Secret with lintel's own certificates.
    pub fn tls_secret(&self) -> ObjectId {
        self.object_id("v1", "Secret", "-tls")
    }

    /// Returns the name of the chart's Service.
    pub fn service_name(&self) -> String {
        format!("{}-svc", self.release)
    }

    /// Returns the DNS name by which the API server calls the chart's Service.
    pub fn service_host(&self) -> String {
        format!("{}.{}.svc", self.service_name(), self.namespace)
    }

    /// Returns the ID of the MutatingWebhookConfiguration for a purpose such as `resource`.
    pub fn mutating_webhook_config(&self, purpose: &str) -> ObjectId {
        let name = format!("{}-{purpose}-mutating-webhook-cfg", self.release);
        webhook_config_id("MutatingWebhookConfiguration", &name)
    }

    /// Returns the ID of the ValidatingWebhookConfiguration for a purpose such as `resource`.
    pub fn validating_webhook_config(&self, purpose: &str) -> ObjectId {
        let name = format!("{}-{purpose}-validating-webhook-cfg", self.release);
        webhook_config_id("ValidatingWebhookConfiguration", &name)
    }

    /// Returns every webhook configuration that lintel may have created, in the order in which it
    /// creates them.
    pub fn all_webhook_configs(&self) -> impl Iterator<Item = ObjectId> {
        let mutating = MUTATING_PURPOSES.map(|purpose| self.mutating_webhook_config(purpose));
        let validating = VALIDATING_PURPOSES.map(|purpose| self.validating_webhook_config(purpose));
        mutating.into_iter().chain(validating)
    }

    /// Returns an owner reference to a ClusterRole of the chart, so that the objects that lintel
    /// creates are garbage-collected with the chart. Returns `None` if the chart is not installed.
    pub async fn owner_reference(
        &self,
        cluster: &Cluster,
    ) -> Result<Option<OwnerReference>, Error> {
        let name = format!("{}:webhook", self.release);
        let id = ObjectId::new("rbac.authorization.k8s.io/v1", "ClusterRole", "", &name);
        let Some(role) = cluster.get(&id).await? else {
            return Ok(None);
        };
        let reference = OwnerReference {
            api_version: id.api_version,
            kind: id.kind,
            name: id.name,
            uid: role.uid().into(),
            ..OwnerReference::default()
        };
        Ok(Some(reference))
    }
}

fn webhook_config_id(kind: &str, name: &str) -> ObjectId {
    ObjectId::new("admissionregistration.k8s.io/v1", kind, "", name)
}

/// Returns a new object that has only its type and metadata.
pub fn new_managed_object(id: &ObjectId, owner: Option<&OwnerReference>) -> Value {
    json!({
        "apiVersion": id.api_version,
        "kind": id.kind,
        "metadata": object_meta::managed_by_lintel(id, owner),
    })
}
