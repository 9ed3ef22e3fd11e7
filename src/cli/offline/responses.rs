//! A test's `apiCallResponses`, which answer `apiCall` entries and CEL's `http`.

use std::collections::HashMap;
use std::sync::Arc;

use http::StatusCode;
use lintel_expr::lookup::{Answer, Lookup, LookupError};
use lintel_object::{FieldError, FieldPath};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// An entry of `apiCallResponses`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ApiCallResponse {
    url: String,
    url_path: String,
    method: String,
    response: ResponseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ResponseSpec {
    status_code: u16,
    body: Option<Map<String, Value>>,
}

/// The responses, by the call that each answers.
pub struct Responses(HashMap<Call, Response>);

#[derive(PartialEq, Eq, Hash)]
struct Call {
    /// Without percent escapes, because the engine adds some to the values that it fills in.
    address: String,
    /// `None` stands for both.
    method: Option<Method>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Method {
    Get,
    Post,
}

struct Response {
    status: StatusCode,
    body: Arc<Value>,
}

impl Call {
    fn new(address: &str, method: Option<Method>) -> Self {
        let address = percent_decode_str(address.trim()).decode_utf8_lossy();
        Self {
            address: address.into(),
            method,
        }
    }
}

impl Method {
    fn name(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
        }
    }
}

impl ApiCallResponse {
    fn call(&self, at: &FieldPath) -> Result<Call, FieldError> {
        let address = match (self.url.trim(), self.url_path.trim()) {
            (address, "") | ("", address) if !address.is_empty() => address,
            _ => {
                return Err(FieldError::new(
                    at,
                    "set exactly one of `url` and `urlPath`",
                ));
            }
        };
        let method = match self.method.to_uppercase().as_str() {
            "" => None,
            "GET" => Some(Method::Get),
            "POST" => Some(Method::Post),
            _ => {
                let at = at.key("method");
                let known = ["GET", "POST"];
                return Err(FieldError::unknown(&at, "method", &self.method, &known));
            }
        };
        Ok(Call::new(address, method))
    }

    fn response(&self, at: &FieldPath) -> Result<Response, FieldError> {
        let status = match self.response.status_code {
            0 => Some(StatusCode::OK),
            code @ 100..600 => StatusCode::from_u16(code).ok(),
            _ => None,
        };
        let Some(status) = status else {
            let at = at.key("response").key("statusCode");
            return Err(FieldError::new(&at, "write a status from 100 to 599"));
        };
        let body = self.response.body.clone().map(Value::Object);
        Ok(Response {
            status,
            body: body.unwrap_or_default().into(),
        })
    }
}

impl Responses {
    /// `at` is the path of the list.
    pub fn new(entries: &[ApiCallResponse], at: &FieldPath) -> Result<Self, FieldError> {
        let mut responses = HashMap::new();
        for (index, entry) in entries.iter().enumerate() {
            let at = at.index(index);
            let earlier = responses.insert(entry.call(&at)?, entry.response(&at)?);
            if earlier.is_some() {
                let message = "an earlier entry answers the same address and method";
                return Err(FieldError::new(&at, message).help("remove one"));
            }
        }
        Ok(Self(responses))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A call that has no response is an error, because a test never uses the network. But with
    /// `may_simulate`, a GET of the API server gives `None`, for the test's objects to answer.
    pub fn answer(&self, lookup: &Lookup, may_simulate: bool) -> Option<Answer> {
        let (address, body) = match lookup {
            Lookup::Api { path, body } => (path, body),
            Lookup::Service(call) | Lookup::Http(call) => (&call.url, &call.body),
            _ => return None,
        };
        let method = match body {
            Some(_) => Method::Post,
            None => Method::Get,
        };
        let fail = |cause: &str| {
            let message = format!("{} {address} {cause}", method.name());
            Some(Err(LookupError::Failed(message)))
        };

        let find = |method| self.0.get(&Call::new(address, method));
        let Some(Response { status, body }) = find(Some(method)).or_else(|| find(None)) else {
            if may_simulate && matches!(lookup, Lookup::Api { body: None, .. }) {
                return None;
            }
            return fail("has no response in the test's `apiCallResponses`");
        };
        // Kyverno's tests wrap every body, though a cluster wraps only those that are no object.
        if matches!(lookup, Lookup::Http(_)) {
            let wrapped = json!({"body": **body, "statusCode": status.as_u16()});
            return Some(Ok(wrapped.into()));
        }
        if !status.is_success() {
            return fail(&format!("was answered with {status}"));
        }
        Some(Ok(body.clone()))
    }
}
