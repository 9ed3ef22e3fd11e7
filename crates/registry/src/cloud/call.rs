//! Sends requests to a cloud's JSON APIs, and reads the tokens and errors that they answer with.

use std::sync::Arc;

use http::{HeaderName, HeaderValue, StatusCode};
use jiff::Timestamp;
use lintel_object::Fields;
use lintel_object::image::oci::Failure;
use serde_json::Value;

use super::Clouds;
use super::expiring::Expiring;
use crate::refusal::failure;
use crate::{Http, HttpError, Request, Response};

const MAX_CODE_BYTES: usize = 64;
/// For a token that does not say how long it lasts.
const DEFAULT_TOKEN_SECONDS: i64 = 10 * 60;

/// What one login or one read of a key works with.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub clouds: &'a Clouds,
    pub http: &'a Arc<dyn Http>,
    pub now: Timestamp,
}

impl Call<'_> {
    pub fn variable(self, name: &str) -> Option<String> {
        self.clouds.environment.variable(name)
    }

    /// Reads a file each time, because the kubelet replaces a token before it expires.
    pub fn read_text(self, path: &str) -> Result<String, Failure> {
        match self.clouds.environment.read_file(path) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).trim().into()),
            Err(error) => Err(Failure::Refused(format!("cannot read {path}: {error}"))),
        }
    }

    /// Gives the JSON of a successful answer. `service` is the name for messages.
    pub async fn send(self, service: &str, request: Request) -> Result<Value, Failure> {
        read_json(service, &self.http.send(request).await?)
    }

    /// Asks a metadata service for a token. If there is no such service, as in another cloud, the
    /// refusal gives `advice`.
    pub async fn ask_metadata_service(
        self,
        request: Request,
        (name, value): (&'static str, &'static str),
        advice: &str,
    ) -> Result<Expiring<String>, Failure> {
        const SERVICE: &str = "the metadata service";

        let request = request.with_header(
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        );
        let answer = match self.http.send(request).await {
            Err(HttpError::Connect(_)) => Err(Failure::Refused(advice.into())),
            result => read_json(SERVICE, &result?),
        };
        match answer {
            Err(Failure::Refused(_)) => Err(Failure::Refused(advice.into())),
            answer => self.access_token(SERVICE, &answer?),
        }
    }

    /// Reads an OAuth answer. Azure's metadata service writes `expires_in` as a string.
    pub fn access_token(self, service: &str, answer: &Value) -> Result<Expiring<String>, Failure> {
        let token = required(service, answer, &["access_token"])?;
        let seconds = match answer.at(&["expires_in"]) {
            Value::String(text) => text.parse().ok(),
            number => number.as_i64(),
        };
        let seconds = seconds.unwrap_or(DEFAULT_TOKEN_SECONDS);
        Ok(Expiring::token(token.into(), self.now, seconds))
    }
}

pub fn required<'a>(service: &str, answer: &'a Value, keys: &[&str]) -> Result<&'a str, Failure> {
    match answer.text(keys) {
        "" => Err(Failure::Unavailable(format!(
            "the answer of {service} has no {}",
            keys.join(".")
        ))),
        text => Ok(text),
    }
}

fn read_json(service: &str, response: &Response) -> Result<Value, Failure> {
    let status = response.status;
    if status.is_success() {
        return response.json(service);
    }
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let code = error_code(&body);
    let message = match code {
        Some(code) => format!("{service} answered {status}: {code}"),
        None => format!("{service} answered {status}"),
    };
    // OAuth and AWS refuse with 400, with which AWS also throttles.
    let is_throttled = code.is_some_and(|code| code.contains("Throttl"));
    if status == StatusCode::BAD_REQUEST && !is_throttled {
        return Err(Failure::Refused(message));
    }
    Err(failure(status, message))
}

/// Only the code is quoted, because a cloud's message may name accounts or repeat a token.
fn error_code(body: &Value) -> Option<&str> {
    let places: [&[&str]; 4] = [
        &["__type"],
        &["error"],
        &["error", "status"],
        &["error", "code"],
    ];
    let mut codes = places
        .iter()
        .filter_map(|keys| body.text(keys).rsplit('#').next());
    codes.find(|code| code.len() <= MAX_CODE_BYTES && super::is_segment(code))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::reply;

    #[test]
    fn an_error_gives_only_its_code_and_throttling_is_no_refusal() {
        let cases = [
            (
                400,
                r#"{"__type": "aws#AccessDeniedException", "message": "x"}"#,
                "AccessDeniedException",
                true,
            ),
            (
                400,
                r#"{"__type": "ThrottlingException"}"#,
                "ThrottlingException",
                false,
            ),
            (
                400,
                r#"{"error": "invalid_grant", "error_description": "x"}"#,
                "invalid_grant",
                true,
            ),
            (
                403,
                r#"{"error": {"code": 403, "status": "PERMISSION_DENIED"}}"#,
                "PERMISSION_DENIED",
                true,
            ),
            (
                404,
                r#"{"error": {"code": "KeyNotFound"}}"#,
                "KeyNotFound",
                true,
            ),
            (
                503,
                r#"{"error": "a long story"}"#,
                "503 Service Unavailable",
                false,
            ),
        ];
        for (status, body, ending, is_refusal) in cases {
            let error = read_json("KMS", &reply(status, body)).unwrap_err();
            assert!(error.to_string().ends_with(ending), "{error}");
            assert_eq!(matches!(error, Failure::Refused(_)), is_refusal, "{error}");
        }
    }
}
