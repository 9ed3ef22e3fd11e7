//! What lintel needs in a cluster that no chart has prepared.

use std::time::Duration;

use serde_json::json;

use super::{Cluster, Error, update_request};
use crate::object::{ObjectId, yaml};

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
            if self.get(&ObjectId::of(&object)).await?.is_none() {
                self.create(&object).await.map(drop).or_else(|error| {
                    if error.has_code(409) {
                        Ok(())
                    } else {
                        Err(error)
                    }
                })?;
            }
        }
        let served = async {
            while let Err(Error::UnknownKind(_)) = self.resource(update_request::KIND).await {}
        };
        tokio::time::timeout(Duration::from_secs(30), served)
            .await
            .map_err(|_| Error::UnknownKind("kyverno.io/v2 UpdateRequest".into()))
    }
}
