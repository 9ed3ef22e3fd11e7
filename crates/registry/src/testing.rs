//! A fake HTTP client, and the arguments of a [`Client`].

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use lintel_object::image::oci::{Descriptor, Repository};

use crate::names::sha256_digest;
use crate::transport::is_https;
use crate::{Client, Credential, Http, HttpError, Login, Request, Response, Sessions};

/// Answers at once with a function, and records the requests.
#[derive(Clone)]
pub struct FakeHttp {
    answer: Arc<dyn Fn(&Request) -> Response + Send + Sync>,
    requests: Arc<Mutex<Vec<Request>>>,
    tls_error: Option<HttpError>,
}

impl FakeHttp {
    pub fn new(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self {
            answer: Arc::new(answer),
            requests: Arc::default(),
            tls_error: None,
        }
    }

    pub fn failing_tls(self, error: HttpError) -> Self {
        Self {
            tls_error: Some(error),
            ..self
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn urls(&self) -> Vec<String> {
        let requests = self.requests();
        requests.iter().map(|sent| sent.url.to_string()).collect()
    }

    pub fn headers(&self, name: &str) -> Vec<String> {
        let requests = self.requests();
        let values = requests.iter().map(|sent| sent_header(sent, name).into());
        values.collect()
    }
}

impl Http for FakeHttp {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, HttpError>> {
        self.requests.lock().unwrap().push(request.clone());
        let result = match &self.tls_error {
            Some(error) if is_https(&request.url) => Err(error.clone()),
            _ => Ok((self.answer)(&request)),
        };
        std::future::ready(result).boxed()
    }
}

pub fn reply(status: u16, body: impl Into<Vec<u8>>) -> Response {
    Response {
        status: StatusCode::from_u16(status).unwrap(),
        headers: HeaderMap::new(),
        body: body.into(),
    }
}

pub fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers.append(name, value.parse().unwrap());
    response
}

pub fn sent_header<'a>(request: &'a Request, name: &str) -> &'a str {
    let value = request.headers.get(name);
    value.map_or("", |value| value.to_str().unwrap())
}

/// Runs a future that never has to wait, as none does over a [`FakeHttp`].
pub fn finish<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().unwrap()
}

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn descriptor(content: &str) -> Descriptor {
    Descriptor {
        digest: sha256_digest(content.as_bytes()),
        ..Descriptor::default()
    }
}

pub struct Setup {
    sessions: Sessions,
    repository: Repository,
    pub login: Login,
    pub allows_insecure: bool,
    pub now: Timestamp,
}

impl Setup {
    pub fn new(registry: &str) -> Self {
        Self {
            sessions: Sessions::default(),
            repository: Repository {
                registry: registry.into(),
                name: "team/app".into(),
            },
            login: Login::default(),
            allows_insecure: false,
            now: at(0),
        }
    }

    pub fn with_password(mut self) -> Self {
        self.login.credential = Some(Credential::password("reader", "pw"));
        self
    }

    pub fn client<'a>(&'a self, http: &'a FakeHttp) -> Client<'a> {
        Client::new(
            http,
            &self.sessions,
            &self.repository,
            &self.login,
            self.now,
        )
        .unwrap()
        .allowing_insecure(self.allows_insecure)
    }
}
