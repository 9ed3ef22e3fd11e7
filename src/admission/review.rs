//! AdmissionReviews in and out.

use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::json::ParseError;
use lintel_object::{Fields, MAX_DEPTH, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";
/// Past this in all, the API server cuts every warning to 256 characters.
const WARNING_BUDGET: usize = 4096;
const MAX_WARNING: usize = 1024;
/// In bytes. A denial is also written to the API server's audit log.
const MAX_DENIAL: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum Limit {
    Depth,
    /// With the most bytes that one request may hold.
    Weight(usize),
}

impl Limit {
    /// A label for metrics.
    pub fn reason(self) -> &'static str {
        if matches!(self, Self::Depth) {
            "too_deep"
        } else {
            "too_heavy"
        }
    }
}

pub enum Unreadable {
    Malformed(String),
    /// Legal for the API server, so it gets a denial: an HTTP error would admit it under
    /// `failurePolicy: Ignore`.
    OverLimit {
        uid: String,
        limit: Limit,
    },
}

/// The `request` of a review.
pub fn parse(body: &[u8]) -> Result<Value, Unreadable> {
    let mut review = json::parse(body).map_err(|error| match error {
        ParseError::TooDeep => over(Limit::Depth, body),
        ParseError::Malformed(error) => malformed(&error),
    })?;
    if review.api_version() != API_VERSION || review.kind() != KIND {
        return Err(malformed(&"its `apiVersion` or `kind` is another"));
    }
    let request = review.remove_at(&[], "request").unwrap_or_default();
    let has = |key| request.at(&[key]).is_object();
    match request.text(&["operation"]) {
        _ if request.text(&["uid"]).is_empty() => Err(malformed(&"`request.uid` is missing")),
        "CREATE" | "UPDATE" | "CONNECT" if !has("object") => {
            Err(malformed(&"`request.object` is missing"))
        }
        "DELETE" if !has("oldObject") => Err(malformed(&"`request.oldObject` is missing")),
        _ if [
            request.at(&["kind"]),
            request.at(&["object"]),
            request.at(&["oldObject"]),
        ]
        .iter()
        .all(|it| it.kind().is_empty()) =>
        {
            Err(malformed(&"`request.kind` is missing"))
        }
        "CREATE" | "UPDATE" | "CONNECT" | "DELETE" => Ok(request),
        _ => Err(malformed(
            &"`request.operation` must be CREATE, UPDATE, DELETE or CONNECT",
        )),
    }
}

fn malformed(why: &dyn std::fmt::Display) -> Unreadable {
    Unreadable::Malformed(format!("the body must be an {API_VERSION} {KIND}: {why}"))
}

pub fn over(limit: Limit, body: &[u8]) -> Unreadable {
    uid_of(body).map_or_else(
        |error| malformed(&error),
        |uid| Unreadable::OverLimit { uid, limit },
    )
}

/// serde_json skips the other fields without recursion, however deep they go.
fn uid_of(body: &[u8]) -> serde_json::Result<String> {
    #[derive(Deserialize)]
    struct Review {
        request: Request,
    }
    #[derive(Deserialize)]
    struct Request {
        uid: String,
    }
    serde_json::from_slice::<Review>(body).map(|review| review.request.uid)
}

#[derive(Default)]
pub struct Reply {
    pub denial: Option<String>,
    pub warnings: Vec<String>,
    pub patch: Option<Value>,
}

impl Reply {
    pub fn over(limit: Limit) -> Self {
        let denial = match limit {
            Limit::Depth => {
                format!(
                    "lintel cannot judge an object that is nested more than {MAX_DEPTH} levels deep; flatten it"
                )
            }
            Limit::Weight(bytes) => {
                format!(
                    "lintel cannot judge an object whose many parts would take over {} MiB; split it",
                    bytes >> 20
                )
            }
        };
        Self {
            denial: Some(denial),
            ..Self::default()
        }
    }

    /// The same, but only as a warning.
    pub fn paused(mut self) -> Self {
        let said = self
            .denial
            .take()
            .map(|denial| denial.split_whitespace().collect::<Vec<_>>().join(" "));
        self.warnings.extend(
            said.map(|denial| format!("lintel is paused, or it would have denied this: {denial}")),
        );
        Self {
            patch: None,
            ..self
        }
    }

    pub fn body(&self, uid: &str) -> serde_json::Result<Vec<u8>> {
        let patch = self
            .patch
            .as_ref()
            .filter(|_| self.denial.is_none())
            .map(|patch| BASE64_STANDARD.encode(patch.to_string()));
        let denial = self
            .denial
            .as_deref()
            .and_then(|text| text.get(..text.floor_char_boundary(MAX_DENIAL)));
        let response = Response {
            uid,
            allowed: self.denial.is_none(),
            status: denial.map(|message| Status {
                status: "Failure",
                message,
            }),
            warnings: deliverable(&self.warnings),
            patch_type: patch.is_some().then_some("JSONPatch"),
            patch,
        };
        serde_json::to_vec(&Review {
            api_version: API_VERSION,
            kind: KIND,
            response,
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
}

#[derive(Serialize)]
struct Status<'a> {
    status: &'a str,
    message: &'a str,
}

/// The API server silently drops a warning with a control character in it, and those over its
/// budget.
fn deliverable(warnings: &[String]) -> Vec<String> {
    const KEPT_FOR_THE_COUNT: usize = 40;
    let mut kept = Vec::new();
    let mut room = WARNING_BUDGET - KEPT_FOR_THE_COUNT;
    for warning in warnings {
        let line: String = warning
            .trim()
            .chars()
            .map(|c| if c.is_control() { ' ' } else { c })
            .take(MAX_WARNING)
            .collect();
        let Some(left) = room.checked_sub(line.chars().count()) else {
            kept.push(format!("and {} more warnings", warnings.len() - kept.len()));
            break;
        };
        room = left;
        kept.push(line);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_fit_what_the_api_server_delivers() {
        let kept = deliverable(&vec![format!("two\nlines {}", "x".repeat(90)); 100]);
        assert!(kept[0].starts_with("two lines x"));
        assert_eq!(kept.last().unwrap(), "and 60 more warnings");
        assert!(kept.concat().len() <= WARNING_BUDGET);
    }
}
