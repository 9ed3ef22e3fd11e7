//! `validate.podSecurity`: the Pod Security Standards.

use lintel_compare::pod_security;
use lintel_expr::Error;
use lintel_object::Fields;
use lintel_object::kinds::pod_template_path;

use crate::eval::retained::MAX_DIFFERENCES;
use crate::eval::scope::Scope;
use crate::eval::{Failure, Passed, Verdict, exceptions};
use crate::model::{Exception, PodSecurity};

pub fn evaluate(
    standard: &PodSecurity,
    exceptions: &[&Exception],
    scope: &Scope,
) -> Result<Verdict, Error> {
    let object = scope.request.object;
    let kind = object.kind();
    let Some(template_path) = pod_template_path(kind) else {
        return Err(Error::invalid(format!(
            "`podSecurity` is for Pods and their controllers, not {kind}"
        )));
    };
    let pod = object.at(template_path);
    scope.runtime().walk(pod.at(&["spec"]))?;

    let mut failed_checks =
        pod_security::failed_checks(pod, standard.level, standard.minor_version);
    pod_security::apply_exclusions(&mut failed_checks, &standard.exclusions);
    if failed_checks.is_empty() {
        return Ok(Verdict::Pass(Passed::PodSecurity));
    }
    for exception in exceptions {
        pod_security::apply_exclusions(&mut failed_checks, &exception.pod_security);
    }
    if failed_checks.is_empty() {
        return Ok(exceptions::verdict(exceptions, scope.rule()));
    }

    let rule = &scope.rule().name;
    let label = &standard.label;
    let details: String = failed_checks
        .iter()
        .map(|check| check.message(template_path))
        .collect();
    let message =
        format!("Validation rule '{rule}' failed. It violates PodSecurity {label:?}: {details}");
    let differences = failed_checks
        .iter()
        .flat_map(|check| check.differences(pod, template_path))
        .take(MAX_DIFFERENCES)
        .collect();
    let default_registry = scope.cx().config.default_registry.as_deref();
    Ok(Verdict::Fail(Failure {
        differences,
        properties: pod_security::report_properties(&failed_checks, label, default_registry),
        ..Failure::new(message, scope.disclosure())
    }))
}
