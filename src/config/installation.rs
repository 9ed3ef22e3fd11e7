//! One installation of lintel: what its objects are called, and which of them owns the rest.

use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use crate::k8s::{Cluster, Error};

#[derive(Clone, Debug)]
pub struct Installation {
    /// The Helm release. Objects are named as Kyverno names its own, with this in place of
    /// `kyverno`.
    pub release: String,
    pub namespace: String,
}

impl Installation {
    fn own(&self, api_version: &str, kind: &str, suffix: &str) -> ObjectId {
        ObjectId::new(
            api_version,
            kind,
            &self.namespace,
            &format!("{}{suffix}", self.release),
        )
    }

    pub fn settings(&self) -> ObjectId {
        self.own("v1", "ConfigMap", "")
    }

    /// No chart holds it, so no upgrade or GitOps sync can undo it.
    pub fn pause(&self) -> ObjectId {
        self.own("v1", "ConfigMap", "-pause")
    }

    pub fn ledger(&self) -> ObjectId {
        self.own("v1", "ConfigMap", "-ledger")
    }

    pub fn lease(&self, suffix: &str) -> ObjectId {
        self.own("coordination.k8s.io/v1", "Lease", suffix)
    }

    pub fn certificates(&self) -> ObjectId {
        self.own("v1", "Secret", "-tls")
    }

    pub fn service(&self) -> String {
        format!("{}-svc", self.release)
    }

    pub fn webhooks(&self, purpose: &str, is_mutating: bool) -> ObjectId {
        let kind = if is_mutating {
            "Mutating"
        } else {
            "Validating"
        };
        let name = format!(
            "{}-{purpose}-{}-webhook-cfg",
            self.release,
            kind.to_lowercase()
        );
        ObjectId::new(
            "admissionregistration.k8s.io/v1",
            &format!("{kind}WebhookConfiguration"),
            "",
            &name,
        )
    }

    /// Every webhook configuration that it may have made, in the order in which it makes them.
    pub fn all_webhooks(&self) -> impl Iterator<Item = ObjectId> {
        let mutating = ["resource", "policy", "verify"].map(|purpose| self.webhooks(purpose, true));
        let validating = "exception global-context policy cel-exception cel-policy cleanup ttl finalizer-policy configuration-policy resource";
        mutating.into_iter().chain(
            validating
                .split(' ')
                .map(|purpose| self.webhooks(purpose, false)),
        )
    }

    /// An owner reference to a ClusterRole of the chart, so that what lintel makes goes when the
    /// chart does. `None` once it has gone.
    pub async fn owner(&self, cluster: &Cluster) -> Result<Option<Value>, Error> {
        let id = ObjectId::new(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "",
            &format!("{}:webhook", self.release),
        );
        Ok(cluster
            .get(&id)
            .await?
            .map(|role| json!({"apiVersion": id.api_version, "kind": id.kind, "name": id.name, "uid": role.uid()})))
    }
}

/// An object that holds nothing yet, with `owner` unless that is null.
pub fn blank(id: &ObjectId, owner: &Value) -> Value {
    let mut object =
        json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": {"name": id.name}});
    let metadata = object.map_mut(&["metadata"]);
    metadata.insert(
        "labels".into(),
        json!({"app.kubernetes.io/managed-by": "lintel"}),
    );
    metadata.extend(
        (!id.namespace.is_empty()).then(|| ("namespace".into(), id.namespace.as_str().into())),
    );
    metadata.extend((!owner.is_null()).then(|| ("ownerReferences".into(), json!([owner]))));
    object
}
