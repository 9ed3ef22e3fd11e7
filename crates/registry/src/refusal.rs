//! Turns an unsuccessful answer into a [`Failure`], and quotes only a little of it.

use http::StatusCode;
use lintel_object::image::oci::Failure;
use serde::Deserialize;

use crate::transport::Response;

const MAX_QUOTED_CHARS: usize = 160;

/// Shortens text that someone else wrote, and keeps it to one line.
pub fn quote(text: &str) -> String {
    let mut quoted: String = text
        .chars()
        .take(MAX_QUOTED_CHARS)
        .map(|char| if char.is_control() { ' ' } else { char })
        .collect();
    if text.chars().nth(MAX_QUOTED_CHARS).is_some() {
        quoted.push('…');
    }
    quoted
}

/// Only 401, 403 and 404 are a definite no.
pub fn failure(status: StatusCode, message: String) -> Failure {
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
            Failure::Refused(message)
        }
        _ => Failure::Unavailable(message),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorList {
    errors: Vec<RegistryError>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RegistryError {
    code: String,
    message: String,
}

/// Gives `CODE: message` from a registry's error, or else words for the status. A message that
/// repeats `secret` is left out.
pub fn registry_error(response: &Response, secret: Option<&str>) -> String {
    let list: ErrorList = serde_json::from_slice(&response.body).unwrap_or_default();
    let RegistryError { code, message } = list.errors.into_iter().next().unwrap_or_default();
    let is_code_byte = |byte: u8| byte.is_ascii_uppercase() || byte == b'_';
    if code.is_empty() || !code.bytes().all(is_code_byte) {
        return match response.status {
            StatusCode::UNAUTHORIZED => "UNAUTHORIZED".into(),
            StatusCode::FORBIDDEN => "DENIED".into(),
            status => format!("the registry answered {status}"),
        };
    }
    if message.is_empty() || secret.is_some_and(|secret| message.contains(secret)) {
        return quote(&code);
    }
    quote(&format!("{code}: {message}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::reply;

    fn describe(status: u16, code: &str, message: &str) -> String {
        let body = json!({"errors": [{"code": code, "message": message}]});
        registry_error(&reply(status, body.to_string()), Some("hunter2"))
    }

    #[test]
    fn an_error_is_quoted_briefly_and_never_with_the_password() {
        assert_eq!(describe(403, "DENIED", "no\naccess"), "DENIED: no access");
        assert_eq!(describe(403, "DENIED", "hunter2 is wrong"), "DENIED");
        assert!(describe(500, "UNKNOWN", &"é".repeat(9_999)).len() < 400);
    }

    #[test]
    fn the_body_of_something_that_is_no_registry_is_not_quoted() {
        let page = |status| registry_error(&reply(status, "<h1>internal</h1>"), None);
        assert_eq!(page(401), "UNAUTHORIZED");
        assert_eq!(page(502), "the registry answered 502 Bad Gateway");
    }
}
