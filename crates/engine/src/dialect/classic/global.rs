//! GlobalContextEntry: data that many policies share.

use lintel_expr::jmespath::Query;
use lintel_object::decode::decode;
use lintel_object::go::duration::Duration;
use lintel_object::{FieldError, FieldPath};
use serde_json::Value;

use super::spec::GlobalSpec;
use crate::dialect::{Envelope, each, refuse_if};

pub fn check_global_entry(document: &Value) -> Result<(), FieldError> {
    let Envelope::<GlobalSpec> { spec, .. } = decode(document, &FieldPath::ROOT)?;
    let at = FieldPath::from_keys(&["spec"]);
    match (&spec.kubernetes_resource, &spec.api_call) {
        (Some(it), None) => {
            refuse_if(
                it.version.is_empty() || it.resource.is_empty(),
                &at.key("kubernetesResource"),
                "`version` and `resource` are required",
            )?;
        }
        (None, Some(call)) => {
            let at = at.key("apiCall");
            refuse_if(
                call.url_path.is_empty() == call.service.is_none(),
                &at,
                "set exactly one of `urlPath` and `service`",
            )?;
            let is_bad = call
                .refresh_interval
                .as_deref()
                .is_some_and(|text| Duration::parse(text).is_none_or(|it| it.0 <= 0));
            refuse_if(
                is_bad,
                &at.key("refreshInterval"),
                "write a duration such as `10m`",
            )?;
        }
        _ => {
            return Err(FieldError::new(
                &at,
                "set exactly one of `kubernetesResource` and `apiCall`",
            ));
        }
    }
    let check = each(&spec.projections, &at.key("projections"), |it, at| {
        Query::compile(&it.jmes_path)
            .map_err(|error| FieldError::new(&at.key("jmesPath"), format!("bad JMESPath: {error}")))
    });
    check.map(drop)
}
