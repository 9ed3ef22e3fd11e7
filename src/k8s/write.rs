//! Creating, updating, patching and deleting objects.

use std::fmt::Display;

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use lintel_expr::lookup::MAX_ANSWER;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::{Value, json};

use super::api::{JSON, none_if_not_found};
use super::{Cluster, Error};

/// The field manager of lintel's ordinary writes.
pub const FIELD_MANAGER: &str = "lintel";
/// The field manager for the creates and updates of cluster-wide generate and mutate-existing
/// rules, which MutatingPolicies leave alone. A tenant's rules never use it, or a tenant could have
/// lintel write an object past the cluster's mutations.
pub const BACKGROUND_MANAGER: &str = "lintel-background";
/// The field manager for generated objects. It is Kyverno's, so that an apply also removes fields
/// that Kyverno applied and that the rule has since dropped.
pub const GENERATE_MANAGER: &str = "kyverno-generate";
/// The field manager for writes that only remove a label, an annotation or a finalizer. The webhook
/// runs no policy on them, so they change nothing else.
pub(super) const BYPASS_MANAGER: &str = "lintel-tidy";

const APPLY_PATCH: &str = "application/apply-patch+yaml";
const MERGE_PATCH: &str = "application/merge-patch+json";
const BACKGROUND_PROPAGATION: &str = "Background";

/// A way to write a whole object.
#[derive(Clone, Copy, PartialEq)]
pub enum WriteOperation {
    Create,
    /// An update. It fails with 409 unless the object has the stored `resourceVersion`.
    Replace,
    /// A forced server-side apply by this field manager, which takes over the fields that it sets.
    Apply(&'static str),
}

/// What the API server is to do with a written object.
#[derive(Clone, Copy, PartialEq)]
pub enum WriteMode {
    /// Store it, and drop any field that its kind does not have.
    Normal,
    /// Store it, but reject it if it has a field that its kind does not have.
    Strict,
    /// Run admission and validation, but store nothing.
    DryRun,
}

impl WriteMode {
    fn query_suffix(self) -> &'static str {
        match self {
            Self::Normal => "",
            Self::Strict => "&fieldValidation=Strict",
            Self::DryRun => "&dryRun=All",
        }
    }
}

impl Cluster {
    /// Writes a whole object. Returns it as it was stored, or in a dry run as it would be.
    pub async fn write(
        &self,
        operation: WriteOperation,
        id: &ObjectId,
        object: &Value,
        mode: WriteMode,
    ) -> Result<Value, Error> {
        self.write_as(FIELD_MANAGER, operation, id, object, mode)
            .await
    }

    /// Like [`Self::write`], with the field manager for a create or an update. An apply names its
    /// own.
    pub async fn write_as(
        &self,
        manager: &str,
        operation: WriteOperation,
        id: &ObjectId,
        object: &Value,
        mode: WriteMode,
    ) -> Result<Value, Error> {
        let options = mode.query_suffix();
        match operation {
            WriteOperation::Create => {
                let resource = self.resource(Gvk::from_object(object)).await?;
                let path = resource.collection_path(&id.namespace)?;
                let url = format!("{path}?fieldManager={manager}{options}");
                self.send(Method::POST, &url, JSON, object).await
            }
            WriteOperation::Replace => {
                let path = self.object_path(id).await?;
                let url = format!("{path}?fieldManager={manager}{options}");
                self.send(Method::PUT, &url, JSON, object).await
            }
            WriteOperation::Apply(manager) => {
                let path = self.object_path(id).await?;
                let url = format!("{path}?fieldManager={manager}&force=true{options}");
                self.send(Method::PATCH, &url, APPLY_PATCH, object).await
            }
        }
    }

    pub async fn create(&self, object: &Value) -> Result<Value, Error> {
        let id = ObjectId::from_object(object);
        self.write(WriteOperation::Create, &id, object, WriteMode::Normal)
            .await
    }

    /// Updates an object. Fails with 409 unless `object` has the stored `resourceVersion`.
    pub async fn replace(&self, id: &ObjectId, object: &Value) -> Result<Value, Error> {
        self.write(WriteOperation::Replace, id, object, WriteMode::Normal)
            .await
    }

    /// Sends a forced server-side apply as [`FIELD_MANAGER`].
    pub async fn apply(&self, object: &Value) -> Result<Value, Error> {
        let id = ObjectId::from_object(object);
        self.write(
            WriteOperation::Apply(FIELD_MANAGER),
            &id,
            object,
            WriteMode::Normal,
        )
        .await
    }

    /// Sends a JSON merge patch.
    pub async fn merge_patch(&self, id: &ObjectId, patch: &Value) -> Result<Value, Error> {
        self.merge_patch_as(FIELD_MANAGER, id, patch).await
    }

    /// Merges into the status subresource. Fails with 409 unless `object` is the stored version.
    /// `status` is a `Value`, or its JSON text.
    pub async fn merge_patch_status(
        &self,
        object: &Value,
        status: impl Display,
    ) -> Result<Value, Error> {
        let id = ObjectId {
            kind: format!("{}/status", object.kind()),
            ..ObjectId::from_object(object)
        };
        // `json!` would copy the status, which can take many megabytes.
        let metadata = json!({"resourceVersion": object.resource_version()});
        let patch = format!(r#"{{"metadata":{metadata},"status":{status}}}"#);
        self.merge_patch_as(FIELD_MANAGER, &id, patch).await
    }

    /// Merges into an object's metadata. lintel's webhook runs no policy on this write.
    pub async fn patch_bypassing_policies(
        &self,
        id: &ObjectId,
        metadata: Value,
    ) -> Result<Value, Error> {
        let patch = json!({"metadata": metadata});
        self.merge_patch_as(BYPASS_MANAGER, id, &patch).await
    }

    async fn merge_patch_as(
        &self,
        manager: &str,
        id: &ObjectId,
        patch: impl ToString,
    ) -> Result<Value, Error> {
        let url = format!("{}?fieldManager={manager}", self.object_path(id).await?);
        self.send(Method::PATCH, &url, MERGE_PATCH, patch).await
    }

    /// Deletes an object, and its dependents in the background. An object that is already gone is
    /// not an error.
    ///
    /// The UID and `resourceVersion` of `evaluated` are preconditions, so this fails with 409 if
    /// the object was changed or recreated after the caller read it.
    pub async fn delete(&self, id: &ObjectId, evaluated: &Revision) -> Result<(), Error> {
        self.delete_with_propagation(id, evaluated, Some(BACKGROUND_PROPAGATION))
            .await
    }

    /// Like [`Self::delete`], but with a choice of `propagationPolicy`. `None` is the kind's
    /// default.
    pub async fn delete_with_propagation(
        &self,
        id: &ObjectId,
        evaluated: &Revision,
        propagation: Option<&str>,
    ) -> Result<(), Error> {
        let preconditions = Preconditions {
            uid: Some(evaluated.uid.clone()),
            resource_version: Some(evaluated.resource_version.clone()),
        };
        self.send_delete(id, Some(preconditions), propagation).await
    }

    /// Deletes an object without preconditions. Use this only for the objects of lintel's own
    /// installation, never for a user's.
    pub async fn delete_without_preconditions(&self, id: &ObjectId) -> Result<(), Error> {
        self.send_delete(id, None, Some(BACKGROUND_PROPAGATION))
            .await
    }

    async fn send_delete(
        &self,
        id: &ObjectId,
        preconditions: Option<Preconditions>,
        propagation: Option<&str>,
    ) -> Result<(), Error> {
        let options = json!(DeleteOptions {
            api_version: Some("v1".into()),
            kind: Some("DeleteOptions".into()),
            preconditions,
            propagation_policy: propagation.map(str::to_owned),
            ..DeleteOptions::default()
        });
        let path = self.object_path(id).await?;
        none_if_not_found(id, self.send(Method::DELETE, &path, JSON, &options).await)?;
        Ok(())
    }

    async fn send(
        &self,
        method: Method,
        url: &str,
        media_type: &str,
        body: impl ToString,
    ) -> Result<Value, Error> {
        let payload = Some((media_type, body.to_string()));
        self.request_json(method, url, JSON, payload, MAX_ANSWER)
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::fake::{FakeApiServer, config_map, config_map_id};

    /// Asserts that the server got exactly one request since the last call. `url` is relative to
    /// the collection of ConfigMaps.
    #[track_caller]
    fn assert_sent(server: &FakeApiServer, method: &str, url: &str, media: &str, body: &Value) {
        let [request] = &server.take_requests()[..] else {
            panic!("expected one request");
        };
        assert_eq!(request.method(), method);
        assert_eq!(
            request.uri().to_string(),
            format!("/api/v1/namespaces/default/configmaps{url}")
        );
        assert_eq!(request.headers()["content-type"], media);
        assert_eq!(request.body(), body);
    }

    #[tokio::test]
    async fn writes_of_whole_objects_name_their_field_manager_and_mode() {
        let server = FakeApiServer::new();
        let cluster = server.cluster();
        let id = config_map_id("a");
        let object = config_map("a");

        cluster
            .write(WriteOperation::Create, &id, &object, WriteMode::DryRun)
            .await
            .unwrap();
        assert_sent(
            &server,
            "POST",
            "?fieldManager=lintel&dryRun=All",
            JSON,
            &object,
        );

        let stored = cluster.create(&object).await.unwrap();
        assert_sent(&server, "POST", "?fieldManager=lintel", JSON, &object);

        cluster
            .write(WriteOperation::Replace, &id, &stored, WriteMode::Strict)
            .await
            .unwrap();
        let url = "/a?fieldManager=lintel&fieldValidation=Strict";
        assert_sent(&server, "PUT", url, JSON, &stored);

        cluster.apply(&object).await.unwrap();
        let url = "/a?fieldManager=lintel&force=true";
        assert_sent(
            &server,
            "PATCH",
            url,
            "application/apply-patch+yaml",
            &object,
        );
    }

    #[tokio::test]
    async fn merge_patches_send_only_the_changed_fields() {
        let server = FakeApiServer::new();
        let cluster = server.cluster();
        let id = config_map_id("a");
        server.insert(config_map("a"));

        let patch = json!({"data": {"key": "value"}});
        let stored = cluster.merge_patch(&id, &patch).await.unwrap();
        let url = "/a?fieldManager=lintel";
        assert_sent(
            &server,
            "PATCH",
            url,
            "application/merge-patch+json",
            &patch,
        );

        cluster
            .merge_patch_status(&stored, &json!({"ready": true}))
            .await
            .unwrap();
        let patch = json!({
            "metadata": {"resourceVersion": stored.resource_version()},
            "status": {"ready": true},
        });
        assert_sent(
            &server,
            "PATCH",
            "/a/status?fieldManager=lintel",
            MERGE_PATCH,
            &patch,
        );

        cluster
            .patch_bypassing_policies(&id, json!({"finalizers": null}))
            .await
            .unwrap();
        let patch = json!({"metadata": {"finalizers": null}});
        assert_sent(
            &server,
            "PATCH",
            "/a?fieldManager=lintel-tidy",
            MERGE_PATCH,
            &patch,
        );
    }

    #[tokio::test]
    async fn a_delete_sends_the_uid_and_resource_version_as_preconditions() {
        let server = FakeApiServer::new();
        let cluster = server.cluster();
        let id = config_map_id("a");
        let evaluated = Revision::from_object(&server.insert(config_map("a")));
        let mut options = json!({
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "preconditions": {"uid": evaluated.uid, "resourceVersion": evaluated.resource_version},
            "propagationPolicy": "Background",
        });

        cluster.delete(&id, &evaluated).await.unwrap();
        assert_sent(&server, "DELETE", "/a", JSON, &options);
        assert_eq!(server.object(&id), None);

        // The object is already gone, which is not an error.
        cluster
            .delete_with_propagation(&id, &evaluated, None)
            .await
            .unwrap();
        options.remove_at(&[], "propagationPolicy");
        assert_sent(&server, "DELETE", "/a", JSON, &options);
    }

    #[tokio::test]
    async fn a_recreated_object_is_deleted_only_without_preconditions() {
        let server = FakeApiServer::new();
        let cluster = server.cluster();
        let id = config_map_id("a");
        let evaluated = Revision::from_object(&server.insert(config_map("a")));
        server.remove(&id);
        server.insert(config_map("a"));

        let error = cluster.delete(&id, &evaluated).await.unwrap_err();
        assert!(error.is_conflict());
        assert!(server.object(&id).is_some());

        cluster.delete_without_preconditions(&id).await.unwrap();
        assert_eq!(server.object(&id), None);
    }

    #[tokio::test]
    async fn a_terminating_namespace_is_recognized_by_its_cause_and_not_its_message() {
        let server = FakeApiServer::new();
        let cluster = server.cluster();
        for (reason, expected) in [
            ("NamespaceTerminating", true),
            ("FieldValueForbidden", false),
        ] {
            let status = json!({
                "kind": "Status",
                "message": "namespace default is being terminated",
                "details": {"causes": [{"reason": reason, "field": "metadata.namespace"}]},
            });
            server.respond_once(403, status);

            let error = cluster.create(&config_map("a")).await.unwrap_err();
            assert!(error.is_forbidden());
            assert_eq!(error.is_namespace_terminating(), expected, "{reason}");
        }
    }
}
