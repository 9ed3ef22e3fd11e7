//! `validate.assert`: an assertion tree, as in kyverno-json.

use lintel_compare::Disclosure;
use lintel_expr::Error;
use lintel_expr::assertion::Assertion;
use lintel_expr::lookup::Lookup;
use lintel_object::{Fields, NULL};
use serde_json::{Value, json};

use crate::eval::retained::MAX_DIFFERENCES;
use crate::eval::scope::Scope;
use crate::eval::{Failure, Passed, Verdict, matching};

pub fn evaluate(assertion: &Assertion, scope: &Scope) -> Result<Verdict, Error> {
    let payload = build_payload(assertion, scope)?;
    let disclosure = scope.disclosure();
    let mismatches = assertion.mismatches(&payload, disclosure == Disclosure::All, scope);
    // The reads of an assertion are not analysed, so any Secret that it can reach counts as read.
    let secrets = &scope.runtime().secrets;
    secrets.record_read_if(secrets.is_reachable());

    let mut messages = mismatches?;
    if messages.is_empty() {
        return Ok(Verdict::Pass(Passed::Check));
    }
    messages.truncate(MAX_DIFFERENCES);
    Ok(Verdict::Fail(Failure {
        messages,
        differences: Vec::new(),
        disclosure,
        properties: Vec::new(),
    }))
}

/// The document that the assertion is checked against. Namespace labels and roles are only looked
/// up if the assertion reads them.
fn build_payload(assertion: &Assertion, scope: &Scope) -> Result<Value, Error> {
    let request = &scope.request;
    let runtime = scope.runtime();

    let namespace = request.namespace();
    let is_namespaced = !namespace.is_empty() && !request.is_namespace();
    let namespace_labels = if is_namespaced && assertion.reads(&["namespaceLabels"]) {
        runtime.look_up(Lookup::NamespaceLabels(namespace.into()))?
    } else {
        &NULL
    };

    let mut admission_info = if assertion.reads(&["admissionInfo"]) {
        matching::requester_roles(request, scope.cx())?.clone()
    } else {
        Value::Null
    };
    admission_info
        .map_mut(&[])
        .insert("userInfo".into(), request.user.clone());

    runtime.spend_on(request.object)?;
    runtime.spend_on(request.old_object)?;
    Ok(json!({
        "object": request.object,
        "oldObject": request.old_object,
        "operation": request.operation.name(),
        "admissionInfo": admission_info,
        "namespaceLabels": namespace_labels,
    }))
}
