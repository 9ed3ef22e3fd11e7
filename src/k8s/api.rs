//! One request to the API server, with its time limit, size limit and retries.

use std::time::Duration;

use http::{Method, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use lintel_expr::lookup::MAX_ANSWER;
use lintel_object::{ObjectId, json};
use serde_json::Value;

use super::{Cause, Cluster, Error};

pub const JSON: &str = "application/json";

/// This is longer than the API server lets a request run, so it only ends requests that were lost
/// on the network.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);

/// The delay before each retry of a request that got 429 Too Many Requests.
const THROTTLE_DELAYS: [Duration; 3] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(2),
];

/// The media type and the text of a request body, if there is one.
type Payload<'a> = Option<(&'a str, String)>;

/// A response whose body has not been read yet.
pub struct RawResponse(http::Response<Body>);

impl RawResponse {
    pub fn status(&self) -> StatusCode {
        self.0.status()
    }

    pub fn into_body(self) -> Body {
        self.0.into_body()
    }

    /// Reads the whole body. Stops with an error as soon as it exceeds `max_bytes`.
    pub async fn read_body(self, max_bytes: usize) -> Result<Vec<u8>, Error> {
        let mut body = self.0.into_body();
        // Collecting the frames first would hold the body twice.
        let read = async {
            let mut bytes = Vec::new();
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|cause| Error::Transport(Cause::new(cause)))?;
                let data = frame.data_ref().map_or(&[][..], |data| data);
                if bytes.len() + data.len() > max_bytes {
                    return Err(Error::TooLarge(max_bytes));
                }
                bytes.extend_from_slice(data);
            }
            Ok(bytes)
        };
        with_timeout(read).await?
    }

    /// Reads the error from an unsuccessful response.
    pub async fn into_error(self) -> Error {
        let status = self.status();
        let body = self.read_body(MAX_ANSWER).await.unwrap_or_default();
        Error::from_response(status, &body)
    }
}

async fn with_timeout<T>(future: impl Future<Output = T>) -> Result<T, Error> {
    tokio::time::timeout(REQUEST_TIMEOUT, future)
        .await
        .map_err(|_| Error::Timeout)
}

/// Turns the result of a request for `id` into `None` if the API server says that this object does
/// not exist.
pub fn none_if_not_found<T>(id: &ObjectId, result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(error) if error.is_object_not_found() => Ok(None),
        // A path that is not served is also a 404, but does not prove that the object is gone.
        Err(error) if error.is_not_found() => {
            let kind = format!("{} {}", id.api_version, id.kind);
            Err(Error::UnknownKind(kind))
        }
        Err(error) => Err(error),
    }
}

impl Cluster {
    /// Reads one object. Returns `None` only if the API server says that it does not exist.
    pub async fn get(&self, id: &ObjectId) -> Result<Option<Value>, Error> {
        let path = self.object_path(id).await?;
        none_if_not_found(id, self.get_json(&path, JSON, MAX_ANSWER).await)
    }

    pub(super) async fn get_json(
        &self,
        path: &str,
        accept: &str,
        max_bytes: usize,
    ) -> Result<Value, Error> {
        self.request_json(Method::GET, path, accept, None, max_bytes)
            .await
    }

    /// Sends a request and parses the response. An unsuccessful status is an error.
    pub async fn request_json(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        payload: Payload<'_>,
        max_bytes: usize,
    ) -> Result<Value, Error> {
        let response = self.request(method, path, accept, payload).await?;
        if !response.status().is_success() {
            return Err(response.into_error().await);
        }
        json::parse(&response.read_body(max_bytes).await?).map_err(Error::InvalidJson)
    }

    /// Sends a request and returns the response, whatever its status.
    ///
    /// Only a 429 is retried. That is safe for writes too, because the API server has not carried
    /// out a throttled request.
    pub async fn request(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        payload: Payload<'_>,
    ) -> Result<RawResponse, Error> {
        let (media_type, body) = payload.unwrap_or((JSON, String::new()));
        let mut delays = THROTTLE_DELAYS.into_iter();
        loop {
            self.metrics
                .api_calls
                .with_label_values(&[method.as_str(), "dynamic"])
                .inc();
            let request = http::Request::builder()
                .method(&method)
                .uri(path)
                .header(header::ACCEPT, accept)
                .header(header::CONTENT_TYPE, media_type)
                .body(body.clone().into_bytes().into())
                .map_err(|error| Error::BuildRequest(Cause::new(error)))?;
            let response = with_timeout(self.client.send(request))
                .await?
                .map_err(|error| Error::Transport(Cause::new(error)))?;
            if response.status() != StatusCode::TOO_MANY_REQUESTS {
                return Ok(RawResponse(response));
            }

            self.metrics.throttled_calls.inc();
            let Some(delay) = delays.next() else {
                return Ok(RawResponse(response));
            };
            // Release the connection before waiting.
            drop(response);
            tokio::time::sleep(delay).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;
    use crate::k8s::fake::{FakeApiServer, config_map, config_map_id};

    #[tokio::test]
    async fn a_missing_object_is_none_but_an_unserved_path_is_an_error() {
        let server = FakeApiServer::new();
        let cluster = server.cluster();
        let id = config_map_id("a");
        assert_eq!(cluster.get(&id).await.unwrap(), None);

        // The client still has the kind in its discovery cache.
        server.stop_serving("ConfigMap");
        let error = cluster.get(&id).await.unwrap_err();
        assert!(matches!(error, Error::UnknownKind(kind) if kind == "v1 ConfigMap"));
    }

    #[tokio::test]
    async fn an_error_body_that_is_no_status_keeps_its_http_code() {
        let server = FakeApiServer::new();
        server.respond_once(502, "<html>upstream is down</html>");

        let error = server.cluster().get(&config_map_id("a")).await.unwrap_err();
        assert!(error.has_code(StatusCode::BAD_GATEWAY));
        assert_eq!(error.to_string(), "502 Bad Gateway");
        assert_eq!(server.take_requests().len(), 1, "only a 429 is retried");
    }

    #[tokio::test]
    async fn a_successful_response_must_be_json() {
        let server = FakeApiServer::new();
        server.respond_once(200, "<html>please log in</html>");

        let error = server.cluster().get(&config_map_id("a")).await.unwrap_err();
        assert_eq!(
            error.to_string(),
            "the answer is not usable JSON: expected value at line 1 column 1"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_throttled_request_is_retried_three_times() {
        let server = FakeApiServer::new();
        let cluster = server.cluster();
        for _ in 0..3 {
            server.respond_once(429, "");
        }
        let start = Instant::now();
        cluster.create(&config_map("a")).await.unwrap();
        assert_eq!(start.elapsed(), Duration::from_millis(3250));
        assert_eq!(cluster.metrics.throttled_calls.get(), 3);

        let requests = server.take_requests();
        assert_eq!(requests.len(), 4);
        assert_eq!(requests[3].body(), &config_map("a"));

        for _ in 0..4 {
            server.respond_once(429, "");
        }
        let error = cluster.create(&config_map("b")).await.unwrap_err();
        assert!(error.has_code(StatusCode::TOO_MANY_REQUESTS));
        assert_eq!(server.take_requests().len(), 4);
    }

    #[tokio::test]
    async fn a_response_may_reach_the_size_limit_but_not_exceed_it() {
        let server = FakeApiServer::new();
        let cluster = server.cluster();

        server.respond_once(200, "12345");
        assert_eq!(cluster.get_json("/any", JSON, 5).await.unwrap(), 12345);

        server.respond_once(200, "123456");
        let error = cluster.get_json("/any", JSON, 5).await.unwrap_err();
        assert!(matches!(error, Error::TooLarge(5)), "{error}");
    }
}
