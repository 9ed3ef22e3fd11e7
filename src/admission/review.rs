//! Decodes the request of an AdmissionReview, and encodes the response.

use std::fmt::Display;

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::Patch;
use lintel_object::json::ParseError;
use lintel_object::partial::{self, ChooseDetail};
use lintel_object::{Fields, MAX_DEPTH};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";
/// If all warnings together are longer than this, the API server cuts each to 256 characters.
const MAX_TOTAL_WARNING_CHARS: usize = 4096;
const MAX_WARNING_CHARS: usize = 1024;
/// The space that is kept for the last warning, "and N more warnings".
const SUMMARY_WARNING_CHARS: usize = 40;
/// A denial is also written to the API server's audit log, so its size is limited.
const MAX_DENIAL_BYTES: usize = 256 << 10;
/// Room for a reply without its denial, patch and warnings.
const ENVELOPE_BYTES: usize = 256;

/// A limit of lintel's that a valid review can exceed.
#[derive(Clone, Copy)]
pub enum Limit {
    Depth,
    /// The memory that one parsed request may take.
    Memory {
        max_bytes: usize,
    },
}

impl Limit {
    /// Returns the `reason` label of the metric for refused requests.
    pub fn metric_reason(self) -> &'static str {
        match self {
            Self::Depth => "too_deep",
            Self::Memory { .. } => "too_heavy",
        }
    }
}

/// Why a body could not be decoded.
pub enum DecodeError {
    Malformed(String),
    /// The review is valid, but exceeds a limit. It must get a denial, because an HTTP error would
    /// admit the object under `failurePolicy: Ignore`.
    OverLimit {
        uid: String,
        limit: Limit,
    },
}

impl DecodeError {
    fn malformed(cause: impl Display) -> Self {
        Self::Malformed(format!("the body must be an {API_VERSION} {KIND}: {cause}"))
    }

    /// The error for a body that exceeds a limit. A body with no readable UID is malformed.
    pub fn over_limit(limit: Limit, body: &[u8]) -> Self {
        match read_uid(body) {
            Ok(uid) => Self::OverLimit { uid, limit },
            Err(error) => Self::malformed(error),
        }
    }
}

/// Parses an AdmissionReview, and returns its `request`. `choose` says how much of its objects is
/// needed.
pub fn decode(body: &[u8], choose: ChooseDetail) -> Result<Value, DecodeError> {
    let mut review = partial::parse_review(body, choose).map_err(|error| match error {
        ParseError::TooDeep => DecodeError::over_limit(Limit::Depth, body),
        ParseError::Malformed(error) => DecodeError::malformed(error),
    })?;
    if review.api_version() != API_VERSION || review.kind() != KIND {
        return Err(DecodeError::malformed(
            "its `apiVersion` or `kind` is another",
        ));
    }
    let request = review.remove_at(&[], "request").unwrap_or_default();
    check_required_fields(&request).map_err(DecodeError::malformed)?;
    Ok(request)
}

fn check_required_fields(request: &Value) -> Result<(), &'static str> {
    if request.text(&["uid"]).is_empty() {
        return Err("`request.uid` is missing");
    }

    let operation = request.text(&["operation"]);
    let object = request.at(&["object"]);
    let old_object = request.at(&["oldObject"]);
    let needs_object = matches!(operation, "CREATE" | "UPDATE" | "CONNECT");
    let is_delete = operation == "DELETE";
    if needs_object && !object.is_object() {
        return Err("`request.object` is missing");
    }
    if is_delete && !old_object.is_object() {
        return Err("`request.oldObject` is missing");
    }
    if request.at(&["kind"]).kind().is_empty()
        && object.kind().is_empty()
        && old_object.kind().is_empty()
    {
        return Err("`request.kind` is missing");
    }
    if !needs_object && !is_delete {
        return Err("`request.operation` must be CREATE, UPDATE, DELETE or CONNECT");
    }
    Ok(())
}

/// Reads only `request.uid`. serde_json skips the other fields without recursion, at any depth.
fn read_uid(body: &[u8]) -> serde_json::Result<String> {
    #[derive(Deserialize)]
    struct Review {
        request: Request,
    }
    #[derive(Deserialize)]
    struct Request {
        uid: String,
    }

    let review: Review = serde_json::from_slice(body)?;
    Ok(review.request.uid)
}

/// The decision on a request. The default allows it unchanged.
#[derive(Default)]
pub struct Reply {
    /// The reason for denying the request, or `None` to allow it.
    pub denial: Option<String>,
    pub warnings: Vec<String>,
    /// Ignored if the request is denied.
    pub patch: Option<Patch>,
}

impl Reply {
    pub fn deny(message: String) -> Self {
        Self {
            denial: Some(message),
            ..Self::default()
        }
    }

    pub fn deny_over_limit(limit: Limit) -> Self {
        Self::deny(match limit {
            Limit::Depth => format!(
                "lintel cannot judge an object that is nested more than {MAX_DEPTH} levels deep; \
                 flatten it"
            ),
            Limit::Memory { max_bytes } => format!(
                "lintel cannot judge an object whose many parts would take over {} MiB; split it",
                max_bytes >> 20
            ),
        })
    }

    /// Returns the reply to send while lintel is paused: no patch, and any denial as a warning.
    pub fn into_paused(self) -> Self {
        let mut warnings = self.warnings;
        if let Some(denial) = self.denial {
            let denial = denial.split_whitespace().collect::<Vec<_>>().join(" ");
            warnings.push(format!(
                "lintel is paused, or it would have denied this: {denial}"
            ));
        }
        Self {
            warnings,
            ..Self::default()
        }
    }

    /// Encodes the reply as the AdmissionReview for the request with this UID.
    pub fn encode(&self, uid: &str) -> serde_json::Result<Vec<u8>> {
        let allowed = self.denial.is_none();
        let patch = match &self.patch {
            Some(patch) if allowed => Some(BASE64_STANDARD.encode(serde_json::to_vec(patch)?)),
            _ => None,
        };
        let status = self.denial.as_deref().map(|denial| Status {
            status: "Failure",
            message: truncate(denial, MAX_DENIAL_BYTES),
        });
        let text_bytes = status
            .as_ref()
            .map(|status| status.message)
            .or(patch.as_deref())
            .map_or(0, str::len);
        let review = Review {
            api_version: API_VERSION,
            kind: KIND,
            response: Response {
                uid,
                allowed,
                status,
                warnings: fit_warnings(&self.warnings),
                patch_type: patch.is_some().then_some("JSONPatch"),
                patch,
            },
        };
        // The eighth is for escapes.
        let mut encoded = Vec::with_capacity(ENVELOPE_BYTES + text_bytes + text_bytes / 8);
        serde_json::to_writer(&mut encoded, &review)?;
        Ok(encoded)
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

fn truncate(text: &str, max_bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(max_bytes))
        .unwrap_or(text)
}

/// Rewrites warnings so that the API server delivers them. It silently drops a warning that has a
/// control character, and the warnings beyond its total limit.
fn fit_warnings(warnings: &[String]) -> Vec<String> {
    let mut fitted = Vec::new();
    let mut chars_left = MAX_TOTAL_WARNING_CHARS - SUMMARY_WARNING_CHARS;
    for warning in warnings {
        let line: String = warning
            .trim()
            .chars()
            .map(|c| if c.is_control() { ' ' } else { c })
            .take(MAX_WARNING_CHARS)
            .collect();
        let chars = line.chars().count();
        if chars > chars_left {
            fitted.push(format!(
                "and {} more warnings",
                warnings.len() - fitted.len()
            ));
            break;
        }
        chars_left -= chars;
        fitted.push(line);
    }
    fitted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_fit_the_api_servers_limits() {
        let warning = format!("two\nlines {}", "x".repeat(90));
        let fitted = fit_warnings(&vec![warning; 100]);
        assert!(fitted[0].starts_with("two lines x"));
        assert_eq!(fitted.last().unwrap(), "and 60 more warnings");
        assert!(fitted.concat().len() <= MAX_TOTAL_WARNING_CHARS);
    }
}
