//! GlobalContextEntry, which defines data that many policies share.

use lintel_object::go::duration::Duration;
use lintel_object::{FieldError, FieldPath};
use serde_json::Value;

use super::context::compile_jmes_path;
use super::spec::GlobalSpec;
use crate::dialect::{refuse_if, spec_of};

/// Only validates the entry. The server reads its fields when a rule looks it up.
pub fn check_global_entry(document: &Value) -> Result<(), FieldError> {
    let spec: GlobalSpec = spec_of(document)?;
    let at = FieldPath::from_keys(&["spec"]);
    match (&spec.kubernetes_resource, &spec.api_call) {
        (Some(resource), None) => refuse_if(
            resource.version.is_empty() || resource.resource.is_empty(),
            &at.key("kubernetesResource"),
            "`version` and `resource` are required",
        )?,
        (None, Some(call)) => {
            let at = at.key("apiCall");
            refuse_if(
                call.url_path.is_empty() == call.service.is_none(),
                &at,
                "set exactly one of `urlPath` and `service`",
            )?;
            if let Some(interval) = &call.refresh_interval {
                refuse_if(
                    Duration::parse(interval).is_none_or(|duration| duration.0 <= 0),
                    &at.key("refreshInterval"),
                    "write a duration such as `10m`",
                )?;
            }
        }
        _ => {
            let message = "set exactly one of `kubernetesResource` and `apiCall`";
            return Err(FieldError::new(&at, message));
        }
    }
    for (index, projection) in spec.projections.iter().enumerate() {
        compile_jmes_path(&projection.jmes_path, &at.key("projections").index(index))?;
    }
    Ok(())
}
