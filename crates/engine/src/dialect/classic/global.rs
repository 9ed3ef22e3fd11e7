//! GlobalContextEntry, which defines data that many policies share.

use lintel_object::go::duration::Duration;
use lintel_object::{FieldError, FieldPath};
use serde_json::Value;

use super::context::compile_jmes_path;
use super::spec::{GlobalSpec, Method, PollSpec, WatchSpec};
use crate::dialect::{refuse_if, spec_of};

/// Only validates the entry. The server reads its fields when a rule looks it up.
pub fn check_global_entry(document: &Value) -> Result<(), FieldError> {
    let spec: GlobalSpec = spec_of(document)?;
    let at = FieldPath::from_keys(&["spec"]);
    match (&spec.kubernetes_resource, &spec.api_call) {
        (Some(resource), None) => check_resource(resource, &at.key("kubernetesResource"))?,
        (None, Some(call)) => check_call(call, &at.key("apiCall"))?,
        _ => {
            let message = "set exactly one of `kubernetesResource` and `apiCall`";
            return Err(FieldError::new(&at, message));
        }
    }
    for (index, projection) in spec.projections.iter().enumerate() {
        let at = at.key("projections").index(index);
        refuse_if(projection.name.is_empty(), &at, "`name` is required")?;
        compile_jmes_path(&projection.jmes_path, &at)?;
    }
    Ok(())
}

fn check_resource(resource: &WatchSpec, at: &FieldPath) -> Result<(), FieldError> {
    refuse_if(
        resource.version.is_empty() || resource.resource.is_empty(),
        at,
        "`version` and `resource` are required",
    )?;
    refuse_if(
        resource.group.is_empty() && resource.version != "v1",
        at,
        "`group` is required, unless `version` is the core group's `v1`",
    )
}

fn check_call(call: &PollSpec, at: &FieldPath) -> Result<(), FieldError> {
    refuse_if(
        call.url_path.is_empty() == call.service.is_none(),
        at,
        "set exactly one of `urlPath` and `service`",
    )?;
    refuse_if(
        !call.data.is_empty() && call.method != Method::Post,
        &at.key("method"),
        "a call with `data` needs `method: POST`",
    )?;
    refuse_if(
        call.retry_limit.is_some_and(|limit| limit < 1),
        &at.key("retryLimit"),
        "write 1 or more",
    )?;
    let is_invalid = |text: &String| Duration::parse(text).is_none_or(|duration| duration.0 <= 0);
    refuse_if(
        call.refresh_interval.as_ref().is_some_and(is_invalid),
        &at.key("refreshInterval"),
        "write a duration such as `10m`",
    )
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_incomplete_entry_is_rejected_with_its_path() {
        let check = |spec| {
            check_global_entry(&json!({
                "apiVersion": "kyverno.io/v2",
                "kind": "GlobalContextEntry",
                "metadata": {"name": "g"},
                "spec": yaml::parse(spec).unwrap(),
            }))
        };
        check("{kubernetesResource: {version: v1, resource: pods}}").unwrap();

        for (spec, path) in [
            ("{}", "spec:"),
            (
                "{kubernetesResource: {version: v2, resource: a}}",
                "spec.kubernetesResource:",
            ),
            (
                "{apiCall: {urlPath: /a, data: [{key: a, value: b}]}}",
                "spec.apiCall.method:",
            ),
            (
                "{apiCall: {urlPath: /a, retryLimit: 0}}",
                "spec.apiCall.retryLimit:",
            ),
            (
                "{apiCall: {urlPath: /a}, projections: [{jmesPath: a}]}",
                "spec.projections[0]:",
            ),
        ] {
            let error = check(spec).unwrap_err().to_string();
            assert!(error.starts_with(path), "{error}");
        }
    }
}
