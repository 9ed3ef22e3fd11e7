//! Kubernetes' `authorizer` library. Each builder method fills in part of a SubjectAccessReview,
//! and `check` sends it to the API server.

use lintel_object::Fields;
use serde_json::{Value, json};

use super::{Call, EvalResult, Function, Opaque, Val, function, ok};
use crate::Error;
use crate::lookup::Lookup;

const RESOURCE: &str = "resourceAttributes";
const NON_RESOURCE: &str = "nonResourceAttributes";
/// A temporary key in the review's `spec`. It holds the attributes of the admission request for
/// `authorizer.requestResource`, and is removed before the review is sent.
const REQUEST_ATTRIBUTES: &str = "request";

pub const ALL: &[Function] = &[
    function(".path", 1..=1, |call| {
        set_attribute(call, &[NON_RESOURCE], "path")
    }),
    function(".group", 1..=1, |call| {
        set_attribute(call, &[RESOURCE], "group")
    }),
    function(".resource", 1..=1, |call| {
        set_attribute(call, &[RESOURCE], "resource")
    }),
    function(".subresource", 1..=1, |call| {
        set_attribute(call, &[RESOURCE], "subresource")
    }),
    function(".namespace", 1..=1, |call| {
        set_attribute(call, &[RESOURCE], "namespace")
    }),
    function(".name", 1..=1, |call| {
        set_attribute(call, &[RESOURCE], "name")
    }),
    function(".fieldSelector", 1..=1, |call| {
        set_attribute(call, &[RESOURCE, "fieldSelector"], "rawSelector")
    }),
    function(".labelSelector", 1..=1, |call| {
        set_attribute(call, &[RESOURCE, "labelSelector"], "rawSelector")
    }),
    // The compiler turns the field `authorizer.requestResource` into this call.
    function("._requestResource", 0..=0, request_resource),
    function(".serviceAccount", 2..=2, service_account),
    function(".check", 1..=1, check),
    function(".allowed", 0..=0, |call| {
        ok(decision(call)?.at(&["allowed"]) == true)
    }),
    function(".reason", 0..=0, |call| {
        ok(decision(call)?.text(&["reason"]).to_owned())
    }),
    function(".errored", 0..=0, |call| {
        ok(!decision(call)?.text(&["evaluationError"]).is_empty())
    }),
    function(".error", 0..=0, |call| {
        ok(decision(call)?.text(&["evaluationError"]).to_owned())
    }),
];

/// Builds the value of `authorizer`, which checks the permissions of the user of `request`.
pub fn authorizer<'a>(request: &Value) -> Val<'a> {
    let user = request.at(&["userInfo"]);
    let spec = json!({
        "user": user.text(&["username"]),
        "uid": user.text(&["uid"]),
        "groups": user.list(&["groups"]),
        "extra": user.at(&["extra"]),
        REQUEST_ATTRIBUTES: {
            "group": request.text(&["resource", "group"]),
            "resource": request.text(&["resource", "resource"]),
            "subresource": request.text(&["subResource"]),
            "namespace": request.text(&["namespace"]),
            "name": request.text(&["name"]),
        },
    });
    Opaque::Review(spec).into()
}

/// Copies the review `spec` from the receiver, and charges for the copy.
fn copy_review_spec(call: &Call) -> Result<Value, Error> {
    let Opaque::Review(spec) = call.opaque(0)? else {
        return Err(call.no_overload());
    };
    call.runtime().spend_on(spec)?;
    Ok(spec.clone())
}

/// Returns the review `status` from the receiver.
fn decision<'c>(call: &Call<'c, '_>) -> Result<&'c Value, Error> {
    match call.opaque(0)? {
        Opaque::Decision(status) => Ok(status),
        _ => Err(call.no_overload()),
    }
}

/// Returns a copy of the receiver in which `field` under `parent` is the method's argument.
fn set_attribute<'a>(call: &Call<'_, 'a>, parent: &[&str], field: &str) -> EvalResult<'a> {
    let mut spec = copy_review_spec(call)?;
    spec.map_mut(parent)
        .insert(field.into(), call.text(1)?.into());
    ok(Opaque::Review(spec))
}

fn request_resource<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let mut spec = copy_review_spec(call)?;
    let attributes = spec.remove_at(&[], REQUEST_ATTRIBUTES).unwrap_or_default();
    spec.map_mut(&[]).insert(RESOURCE.into(), attributes);
    ok(Opaque::Review(spec))
}

fn service_account<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    // The receiver must be an authorizer, but none of its review is kept.
    copy_review_spec(call)?;
    let namespace = call.text(1)?;
    let name = call.text(2)?;
    ok(Opaque::Review(json!({
        "user": format!("system:serviceaccount:{namespace}:{name}"),
        "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
    })))
}

fn check<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let mut spec = copy_review_spec(call)?;
    spec.remove_at(&[], REQUEST_ATTRIBUTES);
    let is_resource = spec.get(NON_RESOURCE).is_none();
    let attributes = if is_resource { RESOURCE } else { NON_RESOURCE };
    spec.map_mut(&[attributes])
        .insert("verb".into(), call.text(1)?.into());

    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": spec,
    });
    let lookup = Lookup::Api {
        path: "/apis/authorization.k8s.io/v1/subjectaccessreviews".into(),
        body: Some(review.to_string()),
    };
    let namespace = if is_resource {
        spec.text(&[RESOURCE, "namespace"])
    } else {
        ""
    };

    let response = call
        .host()
        .look_up(lookup, namespace)
        .map_err(|error| error.during("authorizer"))?;
    ok(Opaque::Decision(response.at(&["status"]).clone()))
}
