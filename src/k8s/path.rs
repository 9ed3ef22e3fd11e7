//! The URL paths of collections and objects.

use std::fmt::Display;

use lintel_object::ObjectId;
use lintel_object::kinds::Gvk;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Cluster, Error, Resource};

/// Percent-encodes text for use as one path segment or one query value.
pub(super) fn percent_encode(text: &str) -> impl Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, ESCAPED)
}

/// Encodes a name as one path segment. The API server decodes a path before it splits it, so names
/// such as `..` and `a/b` could reach another path even when encoded. They are rejected.
fn path_segment(name: &str) -> Result<String, Error> {
    if matches!(name, "" | "." | "..") || name.contains('/') {
        return Err(Error::InvalidName(name.into()));
    }
    Ok(percent_encode(name).to_string())
}

impl Resource {
    /// Returns a path such as `/api/v1` or `/apis/apps/v1`.
    pub(super) fn group_version_path(&self) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        format!("/{root}/{}", self.gvk().api_version())
    }

    /// Returns the path of the objects in `namespace`, or in all namespaces if it is empty.
    pub(super) fn collection_path(&self, namespace: &str) -> Result<String, Error> {
        let prefix = self.group_version_path();
        if self.namespaced && !namespace.is_empty() {
            let namespace = path_segment(namespace)?;
            Ok(format!("{prefix}/namespaces/{namespace}/{}", self.plural))
        } else {
            Ok(format!("{prefix}/{}", self.plural))
        }
    }
}

impl Cluster {
    /// Returns the path of one object. Its kind may name a subresource, as in `Node/status`.
    pub async fn object_path(&self, id: &ObjectId) -> Result<String, Error> {
        let (kind, subresource) = id.kind.split_once('/').unwrap_or((&id.kind, ""));
        let resource = self.resource(Gvk::new(&id.api_version, kind)).await?;
        if resource.namespaced && id.namespace.is_empty() {
            return Err(Error::MissingNamespace(Box::new(id.clone())));
        }

        let suffix = if subresource.is_empty() {
            String::new()
        } else {
            format!("/{}", path_segment(subresource)?)
        };
        let collection = resource.collection_path(&id.namespace)?;
        let name = path_segment(&id.name)?;
        Ok(format!("{collection}/{name}{suffix}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::fake::FakeApiServer;

    #[test]
    fn a_name_stays_one_segment() {
        assert_eq!(
            path_segment("system:a b?watch=1").unwrap(),
            "system%3Aa%20b%3Fwatch%3D1"
        );
        for name in ["", "..", "a/../../secrets/b"] {
            assert!(path_segment(name).is_err(), "{name}");
        }
    }

    #[tokio::test]
    async fn an_object_path_needs_a_namespace_and_a_valid_name() {
        let cluster = FakeApiServer::new().cluster();
        let path = async |kind, namespace, name| {
            let id = ObjectId::new("v1", kind, namespace, name);
            let path = cluster.object_path(&id).await;
            path.unwrap_or_else(|error| error.to_string())
        };

        assert_eq!(
            path("ConfigMap/status", "shop", "a").await,
            "/api/v1/namespaces/shop/configmaps/a/status"
        );
        assert_eq!(
            path("ConfigMap", "", "a").await,
            "ConfigMap a needs a namespace"
        );
        assert_eq!(
            path("ConfigMap", "shop", "..").await,
            r#"".." cannot be the name of an object"#
        );
    }
}
