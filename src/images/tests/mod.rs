//! Image lookups from end to end, against a registry on loopback.
//!
//! ```text
//! cache.rs, credentials.rs, limits.rs --> Setup (Images) --> registry.rs
//! ```

mod cache;
mod credentials;
mod limits;
mod registry;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lintel_expr::lookup::{ImageQuery, PinnedImage};
use lintel_object::image::access::{RegistryAccess, SecretName};
use lintel_object::image::attestor::{
    Attestor, Cosign, Formats, HashAlgorithm, KeySource, Signer, Transparency, TrustSource,
};
use serde_json::{Value, json};

use self::registry::Registry;
use super::*;
use crate::k8s::fake::FakeApiServer;

struct Setup {
    registry: Registry,
    images: Images,
    metrics: Arc<Metrics>,
}

impl Setup {
    async fn new() -> Self {
        Self::with(None, |_| {}).await
    }

    async fn with(cluster: Option<Cluster>, adjust: impl FnOnce(&mut ImageSettings)) -> Self {
        let mut settings = ImageSettings {
            may_reach_loopback: true,
            docker_config: None,
            ..ImageSettings::default()
        };
        adjust(&mut settings);
        let metrics = Arc::new(Metrics::new().unwrap());
        Self {
            registry: Registry::start().await,
            images: Images::new(cluster.map(Arc::new), settings, metrics.clone()),
            metrics,
        }
    }

    async fn ask(&self, lookup: &ImageLookup) -> Result<Value, Failure> {
        let found = self.images.fetch(lookup, None).await?;
        Ok(Arc::unwrap_or_clone(found.value))
    }

    fn digest_of(&self, reference: &str) -> ImageLookup {
        lookup(ImageQuery::Digest(self.registry.image(reference)))
    }

    fn signed_by(&self, digest: &str, key: KeySource) -> ImageLookup {
        let attestor = Cosign {
            signer: Signer::Key {
                key,
                hash: HashAlgorithm::Sha256,
            },
            formats: Formats::Tags,
            annotations: Default::default(),
            repository: String::new(),
            tag_prefix: String::new(),
            transparency: Transparency {
                ignores_tlog: true,
                ..Transparency::default()
            },
            trust: TrustSource::Operator,
        };
        lookup(ImageQuery::Signatures {
            image: PinnedImage {
                repository: self.registry.image(digest).location(),
                digest: digest.into(),
            },
            attestor: Attestor::Cosign(attestor.into()).into(),
        })
    }

    fn verifications(&self, result: &str) -> u64 {
        let counter = &self.metrics.image_verifications;
        counter.with_label_values(&[result]).get()
    }
}

fn lookup(query: ImageQuery) -> ImageLookup {
    ImageLookup {
        query,
        access: Arc::default(),
        uses_cache: true,
    }
}

fn with_access(lookup: &ImageLookup, access: RegistryAccess) -> ImageLookup {
    ImageLookup {
        access: access.into(),
        ..lookup.clone()
    }
}

fn api_server() -> FakeApiServer {
    let server = FakeApiServer::new();
    server.serve_namespaced("v1", "Secret", "secrets");
    server
}

fn secret(namespace: &str, name: &str, field: &str, content: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": namespace, "name": name},
        "data": {field: BASE64_STANDARD.encode(content)},
    })
}

fn secret_name(namespace: &str, name: &str) -> SecretName {
    SecretName {
        namespace: namespace.into(),
        name: name.into(),
    }
}

fn refusal(result: Result<Value, Failure>) -> String {
    match result {
        Err(Failure::Refused(message)) => message,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

fn error(result: Result<Value, Failure>) -> String {
    match result {
        Err(Failure::Unavailable(message)) => message,
        other => panic!("expected an error, got {other:?}"),
    }
}
