//! What lintel needs in a cluster that no chart has prepared.

use std::time::Duration;

use lintel_object::{ObjectId, yaml};
use serde_json::json;

use crate::k8s::{Cluster, Error};
use crate::update_requests;

impl Cluster {
    /// Makes the namespace and the UpdateRequest CRD. Ones that exist, Kyverno's included, are left
    /// as they are.
    pub async fn prepare(&self, namespace: &str) -> Result<(), Error> {
        let crd = yaml::parse(include_str!(
            "../../charts/lintel/files/crds/updaterequests.kyverno.io.yaml"
        ))
        .map_err(Error::other)?;
        for object in [
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
            crd,
        ] {
            if self.get(&ObjectId::from_object(&object)).await?.is_none() {
                self.create(&object).await.map(drop).or_else(|error| {
                    if error.is_conflict() {
                        Ok(())
                    } else {
                        Err(error)
                    }
                })?;
            }
        }
        let served = async {
            while let Err(Error::UnknownKind(_)) = self.resource(update_requests::KIND).await {}
        };
        tokio::time::timeout(Duration::from_secs(30), served)
            .await
            .map_err(|_| Error::UnknownKind("kyverno.io/v2 UpdateRequest".into()))
    }
}
