//! Compiles the policies and exceptions that are stored in the cluster.

use std::sync::Arc;
use std::time::Duration;

use lintel_engine::dialect;
use lintel_engine::dialect::{crd_defaults, ocm, size};
use lintel_engine::model::{Exception, Policy, PolicyKind, Scope};
use lintel_expr::memory::DEFAULT_LIMIT_BYTES;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::Stored;
use crate::config::settings::{ConfigurationPolicyOptions, Features};
use crate::k8s::Cluster;
use crate::k8s::watch::metadata::numeric_resource_version;

const CRD_RETRY_DELAY: Duration = Duration::from_secs(1);

pub fn is_configuration_policy(kind: &str) -> bool {
    kind == PolicyKind::Configuration(Scope::Namespaced).name()
}

/// Compiles a policy. If that fails, the result holds the error and a placeholder policy.
pub async fn compile_policy(
    object: Arc<Value>,
    watch_version: u64,
    features: &Features,
    cluster: &Cluster,
) -> Stored {
    let is_configuration = is_configuration_policy(object.kind());
    // The watch removes the `resourceVersion` of a ConfigurationPolicy.
    let compiled_at = if is_configuration {
        watch_version
    } else {
        numeric_resource_version(&object)
    };
    let compile = |document: &Value| {
        if is_configuration {
            compile_configuration_policy(document, &features.configuration_policies)
        } else {
            dialect::compile_kyverno_policy(document)
        }
    };

    let (policy, error) = match compile_document(&object, compile, cluster).await {
        Ok(policy) => (policy, None),
        Err(error) => {
            let id = ObjectId::from_object(&object);
            tracing::error!(policy = %id, %error, "a stored policy does not compile");
            let placeholder = if is_configuration {
                ocm::broken(&object, &error)
            } else {
                dialect::broken(&object, &error)
            };
            (placeholder, Some(error))
        }
    };
    Stored {
        object,
        policy: policy.into(),
        compile_error: error,
        compiled_at,
    }
}

fn compile_configuration_policy(
    document: &Value,
    options: &ConfigurationPolicyOptions,
) -> Result<Policy, FieldError> {
    let mut document = document.clone();
    document
        .map_mut(&["metadata", "annotations"])
        .entry(ocm::ADMISSION_ANNOTATION)
        .or_insert(json!(options.default_admission));

    let mut policy = ocm::compile_stored(&document)?;
    // The policy is about another cluster, so it does not apply to this cluster's requests.
    if options.has_remote_target {
        policy.admission = false;
    }
    Ok(policy)
}

/// Returns `None` for an exception that does not compile, which therefore exempts nothing.
pub async fn compile_exception(
    object: &Value,
    features: &Features,
    cluster: &Cluster,
) -> Option<Arc<Exception>> {
    match compile_document(object, dialect::compile_exception, cluster).await {
        Ok(mut exception) => {
            exception.confined_to = features
                .confines_exceptions
                .then(|| object.namespace().into());
            Some(exception.into())
        }
        Err(error) => {
            let id = ObjectId::from_object(object);
            tracing::error!(exception = %id, %error, "a stored exception does not compile");
            None
        }
    }
}

/// Compiles a stored document, ignoring unknown fields that only hold the defaults of its CRD. If
/// the CRD cannot be read, this waits for it instead of treating the document as invalid.
async fn compile_document<T>(
    object: &Value,
    compile: impl Fn(&Value) -> Result<T, FieldError>,
    cluster: &Cluster,
) -> Result<T, FieldError> {
    // Such a document would crash lintel at every start. It can be stored only while lintel is
    // paused, because the quota rejects it otherwise.
    if !object.namespace().is_empty() && size::estimate(object) > DEFAULT_LIMIT_BYTES {
        let at = FieldPath::from_keys(&["spec"]);
        return Err(FieldError::new(&at, "it is too large to compile").help("split it"));
    }

    let unknown_field = match block_in_place(|| compile(object)) {
        Err(error) if crd_defaults::is_unknown_field(&error) => error,
        result => return result,
    };
    loop {
        match cluster.without_unknown_defaults(object).await {
            Ok(None) => return Err(unknown_field),
            Ok(Some(document)) => return block_in_place(|| compile(&document)),
            Err(error) => {
                tracing::warn!(kind = object.kind(), %error, "cannot read the CRD; trying again");
                tokio::time::sleep(CRD_RETRY_DELAY).await;
            }
        }
    }
}
