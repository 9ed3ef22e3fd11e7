//! `authorizer`: each method fills in a SubjectAccessReview, and `check` sends it.

use lintel_object::Fields;
use serde_json::{Value, json};

use super::{Call, Evaluated, Function, Opaque, Val, function, made};
use crate::Error;
use crate::lookup::Lookup;

const RESOURCE: &str = "resourceAttributes";
const PATH: &str = "nonResourceAttributes";
/// Holds the attributes of the request itself, until they are asked for.
const OWN: &str = "request";

pub const ALL: &[Function] = &[
    function(".path", 1..=1, |call| with(call, &[PATH], "path")),
    function(".group", 1..=1, |call| with(call, &[RESOURCE], "group")),
    function(".resource", 1..=1, |call| {
        with(call, &[RESOURCE], "resource")
    }),
    function(".subresource", 1..=1, |call| {
        with(call, &[RESOURCE], "subresource")
    }),
    function(".namespace", 1..=1, |call| {
        with(call, &[RESOURCE], "namespace")
    }),
    function(".name", 1..=1, |call| with(call, &[RESOURCE], "name")),
    function(".fieldSelector", 1..=1, |call| {
        with(call, &[RESOURCE, "fieldSelector"], "rawSelector")
    }),
    function(".labelSelector", 1..=1, |call| {
        with(call, &[RESOURCE, "labelSelector"], "rawSelector")
    }),
    function("._requestResource", 0..=0, |call| {
        let mut spec = review(call)?;
        let own = spec.remove_at(&[], OWN).unwrap_or_default();
        spec.map_mut(&[]).insert(RESOURCE.into(), own);
        made(Opaque::Review(spec))
    }),
    function(".serviceAccount", 2..=2, |call| {
        let _ = review(call)?;
        let namespace = call.text(1)?;
        let name = call.text(2)?;
        made(Opaque::Review(json!({
            "user": format!("system:serviceaccount:{namespace}:{name}"),
            "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
        })))
    }),
    function(".check", 1..=1, check),
    function(".allowed", 0..=0, |call| {
        made(decision(call)?.at(&["allowed"]) == true)
    }),
    function(".reason", 0..=0, |call| {
        made(decision(call)?.text(&["reason"]).to_owned())
    }),
    function(".errored", 0..=0, |call| {
        made(!decision(call)?.text(&["evaluationError"]).is_empty())
    }),
    function(".error", 0..=0, |call| {
        made(decision(call)?.text(&["evaluationError"]).to_owned())
    }),
];

/// Asks on behalf of the user of `request`.
pub fn authorizer<'a>(request: &Value) -> Val<'a> {
    let user = request.at(&["userInfo"]);
    let spec = json!({
        "user": user.text(&["username"]),
        "uid": user.text(&["uid"]),
        "groups": user.list(&["groups"]),
        "extra": user.at(&["extra"]),
        OWN: {
            "group": request.text(&["resource", "group"]),
            "resource": request.text(&["resource", "resource"]),
            "subresource": request.text(&["subResource"]),
            "namespace": request.text(&["namespace"]),
            "name": request.text(&["name"]),
        },
    });
    Opaque::Review(spec).into()
}

fn review(call: &Call) -> Result<Value, Error> {
    let Opaque::Review(spec) = call.opaque(0)? else {
        return Err(call.misapplied());
    };
    call.runtime().spend_on(spec).map(|()| spec.clone())
}

fn decision<'c>(call: &Call<'c, '_>) -> Result<&'c Value, Error> {
    if let Opaque::Decision(status) = call.opaque(0)? {
        Ok(status)
    } else {
        Err(call.misapplied())
    }
}

fn with<'a>(call: &Call<'_, 'a>, keys: &[&str], field: &str) -> Evaluated<'a> {
    let mut spec = review(call)?;
    spec.map_mut(keys)
        .insert(field.into(), call.text(1)?.into());
    made(Opaque::Review(spec))
}

fn check<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let mut spec = review(call)?;
    spec.remove_at(&[], OWN);
    let attributes = if spec.get(PATH).is_some() {
        PATH
    } else {
        RESOURCE
    };
    spec.map_mut(&[attributes])
        .insert("verb".into(), call.text(1)?.into());
    let body = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews".into();
    let namespace = if attributes == PATH {
        ""
    } else {
        spec.text(&[RESOURCE, "namespace"])
    };
    let answer = call.host().look_up(
        Lookup::Api {
            path,
            body: Some(body.to_string()),
        },
        namespace,
    );
    made(Opaque::Decision(
        answer
            .map_err(|error| error.during("authorizer"))?
            .at(&["status"])
            .clone(),
    ))
}
