//! The HTTP client that this crate is given.

use futures::future::BoxFuture;
use http::header::{self, HeaderName};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use lintel_object::image::oci::Failure;
use serde::de::DeserializeOwned;

/// The limit on an answer that holds no more than a token or a key.
const MAX_SMALL_ANSWER_BYTES: usize = 64 << 10;

/// Sends single requests. It follows no redirect, and adds no credentials.
pub trait Http: Send + Sync {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, HttpError>>;
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum HttpError {
    /// No connection was made, or the host does not speak TLS, so nothing was sent.
    #[error("{0}")]
    Connect(String),
    /// The host's certificate is not trusted, so nothing was sent.
    #[error("{0}")]
    Certificate(String),
    #[error("{0}")]
    Exchange(String),
}

impl From<HttpError> for Failure {
    fn from(error: HttpError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// Who chose a URL, which decides the addresses that it may lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// A policy, an object or a remote answer chose it.
    Policy,
    /// The operator chose it. It may be on loopback, but not a metadata service.
    Operator,
    /// It is part of a cloud's own credential chain, and may be a metadata service.
    CredentialChain,
}

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Uri,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// A successful answer that is longer is an error. The body of any other may be cut short.
    pub max_bytes: usize,
    pub reach: Reach,
}

impl Request {
    /// Fails unless `url` is an absolute http or https URL.
    pub fn get(url: &str, reach: Reach) -> Result<Self, Failure> {
        Ok(Self {
            method: Method::GET,
            url: parse_url(url)?,
            headers: HeaderMap::new(),
            body: Vec::new(),
            max_bytes: MAX_SMALL_ANSWER_BYTES,
            reach,
        })
    }

    pub fn with_limit(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// Turns the request into a POST.
    pub fn with_body(mut self, content_type: &'static str, body: Vec<u8>) -> Self {
        self.method = Method::POST;
        self.body = body;
        self.with_header(header::CONTENT_TYPE, HeaderValue::from_static(content_type))
    }

    pub(crate) fn with_form(self, fields: &[(&str, &str)]) -> Self {
        self.with_body("application/x-www-form-urlencoded", form(fields).into())
    }

    /// The host and port, which is all of a URL that a message may show. A query may be a secret.
    pub fn host(&self) -> &str {
        authority(&self.url)
    }
}

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Response {
    /// Gives `""` for a header that is absent or not text.
    pub(crate) fn header(&self, name: HeaderName) -> &str {
        let value = self.headers.get(name);
        value.and_then(|value| value.to_str().ok()).unwrap_or("")
    }

    /// Decodes the body. The parser's message is left out, because it may quote a token.
    pub(crate) fn json<T: DeserializeOwned>(&self, sender: &str) -> Result<T, Failure> {
        serde_json::from_slice(&self.body).map_err(|_| {
            Failure::Unavailable(format!("the answer of {sender} is not the expected JSON"))
        })
    }
}

pub(crate) fn parse_url(text: &str) -> Result<Uri, Failure> {
    match text.parse::<Uri>() {
        Ok(url)
            if matches!(url.scheme_str(), Some("http" | "https"))
                && !authority(&url).contains('@') =>
        {
            Ok(url)
        }
        _ => Err(Failure::Unavailable(
            "a URL is not of the form https://HOST/PATH".into(),
        )),
    }
}

pub(crate) fn authority(url: &Uri) -> &str {
    url.authority().map_or("", |authority| authority.as_str())
}

pub(crate) fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

/// Encodes a query, or the body of a form.
pub(crate) fn form(fields: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(fields)
        .finish()
}

/// Makes a header value that is never printed, and never follows a redirect to another host.
pub(crate) fn secret_header(text: &str) -> Result<HeaderValue, Failure> {
    let mut value = HeaderValue::from_str(text).map_err(|_| {
        Failure::Unavailable("a token has characters that a header cannot hold".into())
    })?;
    value.set_sensitive(true);
    Ok(value)
}

pub(crate) fn bearer(token: &str) -> Result<HeaderValue, Failure> {
    secret_header(&format!("Bearer {token}"))
}
