//! A cloud whose environment and HTTP are both fake, so that no test opens a socket.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use lintel_object::image::access::Provider;
use lintel_object::image::oci::Failure;

use super::{Clouds, Environment};
use crate::testing::{FakeHttp, at, finish};
use crate::{Credential, Http, Request, Response};

struct FakeEnvironment {
    variables: HashMap<String, String>,
    files: Mutex<HashMap<String, Vec<u8>>>,
}

impl Environment for FakeEnvironment {
    fn variables(&self) -> HashMap<String, String> {
        self.variables.clone()
    }

    fn read_file(&self, path: &str) -> io::Result<Vec<u8>> {
        let content = self.files.lock().unwrap().get(path).cloned();
        content.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

pub struct Cloud {
    clouds: Clouds,
    environment: Arc<FakeEnvironment>,
    pub http: FakeHttp,
    pub now: Timestamp,
}

impl Cloud {
    pub fn new(
        variables: &[(&str, &str)],
        answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let variables = variables
            .iter()
            .map(|&(name, value)| (name.into(), value.into()));
        let environment = Arc::new(FakeEnvironment {
            variables: variables.collect(),
            files: Mutex::default(),
        });
        Self {
            clouds: Clouds::new(environment.clone()),
            environment,
            http: FakeHttp::new(answer),
            now: at(0),
        }
    }

    pub fn with_file(self, path: &str, content: &str) -> Self {
        let files = &self.environment.files;
        files.lock().unwrap().insert(path.into(), content.into());
        self
    }

    pub fn credential(
        &self,
        provider: Provider,
        registry: &str,
    ) -> Result<Option<Credential>, Failure> {
        finish(
            self.clouds
                .credential(&self.shared_http(), provider, registry, self.now),
        )
    }

    pub fn public_key(&self, uri: &str) -> Result<String, Failure> {
        finish(self.clouds.public_key(&self.shared_http(), uri, self.now))
    }

    fn shared_http(&self) -> Arc<dyn Http> {
        Arc::new(self.http.clone())
    }
}

pub fn form_field(request: &Request, name: &str) -> String {
    let mut fields = form_urlencoded::parse(&request.body);
    let field = fields.find(|(key, _)| key == name);
    field.map(|(_, value)| value.into()).unwrap_or_default()
}
