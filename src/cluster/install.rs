//! What lintel needs in a cluster that no chart has prepared.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Cluster, Error, update_request};
use crate::object::ObjectId;

impl Cluster {
    /// Makes the namespace and the UpdateRequest CRD. Ones that exist, Kyverno's included, are left as they are.
    pub async fn prepare(&self, namespace: &str) -> Result<(), Error> {
        for object in
            [json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}), update_request_crd()]
        {
            if self.get(&ObjectId::of(&object)).await?.is_none() {
                self.create(&object)
                    .await
                    .map(drop)
                    .or_else(|error| if error.has_code(409) { Ok(()) } else { Err(error) })?;
            }
        }
        let served = async { while let Err(Error::UnknownKind(_)) = self.resource(update_request::KIND).await {} };
        tokio::time::timeout(Duration::from_secs(30), served)
            .await
            .map_err(|_| Error::UnknownKind("kyverno.io/v2 UpdateRequest".into()))
    }
}

fn update_request_crd() -> Value {
    let column = |(name, path): (&str, &str)| json!({"name": name, "jsonPath": path, "type": if name == "Age" { "date" } else { "string" }});
    let columns = [
        ("Policy", ".spec.policy"),
        ("RuleType", ".spec.requestType"),
        ("ResourceKind", ".spec.resource.kind"),
        ("ResourceName", ".spec.resource.name"),
        ("ResourceNamespace", ".spec.resource.namespace"),
        ("status", ".status.state"),
        ("Age", ".metadata.creationTimestamp"),
    ];
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "updaterequests.kyverno.io"},
        "spec": {
            "group": "kyverno.io",
            "scope": "Namespaced",
            "names": {"kind": "UpdateRequest", "plural": "updaterequests", "shortNames": ["ur"], "categories": ["kyverno"]},
            "versions": [{
                "name": "v2",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns.map(column),
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}
