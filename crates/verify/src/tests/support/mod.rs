//! A `Source` in memory, and assertions on verdicts.

pub mod cosign;
pub mod notary;
pub mod pki;
pub mod sigstore;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use futures::executor::block_on;
use jiff::Timestamp;
use lintel_object::image::attestor::{Attestor, KeySource, TrustSource};
use lintel_object::image::oci::{Descriptor, Failure, FetchedManifest, Manifest, Repository};
use serde_json::{Value, json};

use crate::pki::sha256;
use crate::{Source, TrustedRoot, Verified};

/// Everything is signed at noon on this day, and verified on [`NOW`].
pub const SIGNED_AT: &str = "2030-01-01T12:00:00Z";
pub const NOW: &str = "2030-06-01T00:00:00Z";
pub const IMAGE_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

pub fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(sha256(bytes)))
}

/// A registry with one image, and the services around it.
#[derive(Default)]
pub struct World {
    pub image: Descriptor,
    /// By digest, or by `repository:tag`.
    pub manifests: BTreeMap<String, Vec<u8>>,
    pub blobs: BTreeMap<String, Vec<u8>>,
    pub referrers: BTreeMap<String, Vec<Descriptor>>,
    pub stored_key: Option<String>,
    pub trusted_root: Option<Value>,
    pub answers: BTreeMap<String, Vec<u8>>,
    /// Digests, URLs and the word `referrers`, for which the answer is an outage.
    pub down: BTreeSet<String>,
    pub posted: Mutex<Vec<Vec<u8>>>,
    pub trust_loads: Mutex<usize>,
}

impl World {
    pub fn new() -> Self {
        let mut world = Self::default();
        world.image = world.put_manifest(json!({"layers": []}));
        world
    }

    pub fn put_blob(&mut self, media_type: &str, bytes: &[u8]) -> Value {
        self.blobs.insert(digest_of(bytes), bytes.to_vec());
        json!({"mediaType": media_type, "digest": digest_of(bytes), "size": bytes.len()})
    }

    pub fn put_manifest(&mut self, manifest: Value) -> Descriptor {
        let bytes = manifest.to_string().into_bytes();
        let descriptor = describe(&bytes);
        self.manifests.insert(descriptor.digest.clone(), bytes);
        descriptor
    }

    /// Appends a layer to the manifest at `repository:tag`.
    pub fn append(&mut self, name: &str, layer: Value) {
        let bytes = self
            .manifests
            .entry(name.into())
            .or_insert(br#"{"layers":[]}"#.to_vec());
        let mut manifest: Value = serde_json::from_slice(bytes).unwrap();
        manifest["layers"].as_array_mut().unwrap().push(layer);
        *bytes = manifest.to_string().into_bytes();
    }

    pub fn refer(&mut self, subject: &str, artifact_type: &str, layer: Value) -> Descriptor {
        let manifest = json!({"artifactType": artifact_type, "layers": [layer], "subject": {"digest": subject}});
        let mut descriptor = self.put_manifest(manifest);
        descriptor.artifact_type = Some(artifact_type.into());
        self.referrers
            .entry(subject.into())
            .or_default()
            .push(descriptor.clone());
        descriptor
    }

    pub fn digest(&self) -> String {
        self.image.digest.clone()
    }

    pub fn verify(
        &self,
        attestor: &(impl Clone + Into<AnyAttestor>),
    ) -> Result<Verified<()>, Failure> {
        let attestor = attestor.clone().into().0;
        run(crate::verify_signatures(
            self,
            &repository(),
            &self.image.digest,
            &attestor,
        ))
    }

    pub fn statements(
        &self,
        attestor: &(impl Clone + Into<AnyAttestor>),
        kind: &str,
    ) -> Result<Vec<Value>, Failure> {
        self.statements_of(Some(&attestor.clone().into().0), kind)
    }

    pub fn statements_of(
        &self,
        attestor: Option<&Attestor>,
        kind: &str,
    ) -> Result<Vec<Value>, Failure> {
        let found = run(crate::verify_attestations(
            self,
            &repository(),
            &self.image.digest,
            attestor,
            kind,
        ))?;
        Ok(found
            .value
            .iter()
            .map(|json| serde_json::from_slice(json).unwrap())
            .collect())
    }

    pub fn trust_loads(&self) -> usize {
        *self.trust_loads.lock().unwrap()
    }

    fn reach(&self, what: &str) -> Result<(), Failure> {
        if self.down.contains(what) {
            return Err(Failure::Unavailable("503 Service Unavailable".into()));
        }
        Ok(())
    }
}

/// Lets a test pass either kind of attestor as it is.
pub struct AnyAttestor(pub Attestor);

/// Also proves that the future can move between threads.
pub fn run<T>(future: impl Future<Output = T> + Send) -> T {
    block_on(future)
}

fn repository() -> Repository {
    Repository {
        registry: "registry.example".into(),
        name: "app".into(),
    }
}

fn describe(manifest: &[u8]) -> Descriptor {
    Descriptor {
        media_type: IMAGE_TYPE.into(),
        digest: digest_of(manifest),
        size: manifest.len() as u64,
        ..Descriptor::default()
    }
}

impl Source for World {
    async fn manifest(
        &self,
        repository: &Repository,
        reference: &str,
    ) -> Result<Option<Arc<FetchedManifest>>, Failure> {
        self.reach(reference)?;
        let tagged = self
            .manifests
            .get(&format!("{}:{reference}", repository.name));
        Ok(tagged.or(self.manifests.get(reference)).map(|bytes| {
            Arc::new(FetchedManifest {
                descriptor: describe(bytes),
                manifest: serde_json::from_slice::<Manifest>(bytes).unwrap(),
                bytes: bytes.clone(),
            })
        }))
    }

    async fn blob(&self, _: &Repository, descriptor: &Descriptor) -> Result<Arc<Vec<u8>>, Failure> {
        self.reach(&descriptor.digest)?;
        let blob = self.blobs.get(&descriptor.digest).cloned();
        blob.map(Arc::new)
            .ok_or(Failure::Refused("BLOB_UNKNOWN".into()))
    }

    async fn referrers(&self, _: &Repository, digest: &str) -> Result<Vec<Descriptor>, Failure> {
        self.reach("referrers")?;
        Ok(self.referrers.get(digest).cloned().unwrap_or_default())
    }

    async fn public_key(&self, _: &KeySource) -> Result<String, Failure> {
        self.stored_key
            .clone()
            .ok_or(Failure::Unavailable("the KMS is down".into()))
    }

    async fn trusted_root(&self, _: &TrustSource) -> Result<Arc<TrustedRoot>, Failure> {
        *self.trust_loads.lock().unwrap() += 1;
        let json = self
            .trusted_root
            .as_ref()
            .ok_or(Failure::Unavailable("the mirror is down".into()))?;
        TrustedRoot::from_json(json.to_string().as_bytes()).map(Arc::new)
    }

    async fn call(
        &self,
        url: &str,
        body: Option<(&'static str, Vec<u8>)>,
    ) -> Result<Option<Vec<u8>>, Failure> {
        self.reach(url)?;
        self.posted
            .lock()
            .unwrap()
            .extend(body.map(|(_, bytes)| bytes));
        Ok(self.answers.get(url).cloned())
    }

    fn now(&self) -> Timestamp {
        time(NOW)
    }
}

#[track_caller]
pub fn assert_refused(result: Result<impl Debug, Failure>, cause: &str) {
    let is_expected = matches!(&result, Err(Failure::Refused(message)) if message.contains(cause));
    assert!(
        is_expected,
        "expected a refusal with {cause:?}, got {result:?}"
    );
}

#[track_caller]
pub fn assert_unavailable(result: Result<impl Debug, Failure>, cause: &str) {
    let is_expected =
        matches!(&result, Err(Failure::Unavailable(message)) if message.contains(cause));
    assert!(
        is_expected,
        "expected an outage with {cause:?}, got {result:?}"
    );
}
