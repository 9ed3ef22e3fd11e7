//! What has been fetched for one image. Its attestors share it, and it ends with their jobs.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use lintel_object::image::ImageReference;
use lintel_object::image::access::RegistryAccess;
use lintel_object::image::oci::{Descriptor, Failure, FetchedManifest, Repository};
use lintel_registry::{Client, Fingerprint, Http, Login};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::answer::Sources;
use crate::k8s::Locked;

pub struct Fetches {
    pub http: Arc<dyn Http>,
    sources: Arc<Sources>,
    access: Arc<RegistryAccess>,
    logins: Once<Login>,
    manifests: Once<Option<Arc<FetchedManifest>>>,
    blobs: Once<Arc<Vec<u8>>>,
    referrers: Once<Vec<Descriptor>>,
}

impl Fetches {
    pub fn new(sources: Arc<Sources>, access: Arc<RegistryAccess>, http: Arc<dyn Http>) -> Self {
        Self {
            http,
            sources,
            access,
            logins: Once::new(),
            manifests: Once::new(),
            blobs: Once::new(),
            referrers: Once::new(),
        }
    }

    pub async fn digest(&self, image: &ImageReference) -> Result<String, Failure> {
        let repository = image.location();
        let login = self.login(&repository).await?;
        let client = self.client(&repository, &login)?;
        Ok(client.image(image.identifier()).await?.descriptor.digest)
    }

    pub async fn metadata(&self, image: &ImageReference) -> Result<Value, Failure> {
        let repository = image.location();
        let login = self.login(&repository).await?;
        let client = self.client(&repository, &login)?;
        client.metadata(image.identifier()).await
    }

    pub async fn manifest(
        &self,
        repository: &Repository,
        reference: &str,
    ) -> Result<Option<Arc<FetchedManifest>>, Failure> {
        let fetch = async {
            let login = self.login(repository).await?;
            let manifest = self.client(repository, &login)?.manifest(reference).await?;
            Ok(manifest.map(Arc::new))
        };
        self.manifests.get(repository, reference, fetch).await
    }

    pub async fn blob(
        &self,
        repository: &Repository,
        descriptor: &Descriptor,
    ) -> Result<Arc<Vec<u8>>, Failure> {
        let fetch = async {
            let login = self.login(repository).await?;
            let blob = self.client(repository, &login)?.blob(descriptor).await?;
            Ok(Arc::new(blob))
        };
        // With the size in the key, a descriptor that lies about it spoils no honest one.
        let name = format!("{} {}", descriptor.digest, descriptor.size);
        self.blobs.get(repository, &name, fetch).await
    }

    pub async fn referrers(
        &self,
        repository: &Repository,
        digest: &str,
    ) -> Result<Vec<Descriptor>, Failure> {
        let fetch = async {
            let login = self.login(repository).await?;
            self.client(repository, &login)?.referrers(digest).await
        };
        self.referrers.get(repository, digest, fetch).await
    }

    async fn login(&self, repository: &Repository) -> Result<Login, Failure> {
        let keychain = &self.sources.keychain;
        let http = self.sources.common_http();
        let find = keychain.login(&self.access, repository, &http);
        self.logins.get(repository, "", find).await
    }

    fn client<'a>(
        &'a self,
        repository: &'a Repository,
        login: &'a Login,
    ) -> Result<Client<'a>, Failure> {
        let sessions = &self.sources.sessions;
        let client = Client::new(&*self.http, sessions, repository, login, Timestamp::now())?;
        Ok(client.allowing_insecure(self.sources.allows_insecure || self.access.allows_insecure))
    }
}

type Cell<T> = Arc<OnceCell<Result<T, Failure>>>;

/// Fetches each thing once, however many ask for it.
struct Once<T>(Locked<HashMap<Fingerprint, Cell<T>>>);

impl<T: Clone> Once<T> {
    fn new() -> Self {
        Self(Locked::default())
    }

    async fn get(
        &self,
        repository: &Repository,
        name: &str,
        fetch: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let key = Fingerprint::of((repository, name));
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_init(|| Box::pin(fetch)).await.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;
    use std::pin::pin;

    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_second_attestor_waits_for_the_fetch_that_the_first_began() {
        let repository = Repository {
            registry: "registry.example".into(),
            name: "app".into(),
        };
        let once = Once::new();
        let (sender, receiver) = oneshot::channel();
        let mut first = pin!(once.get(&repository, "a", receiver.map(Result::unwrap)));
        let mut second = pin!(once.get(&repository, "a", ready(Ok("second"))));
        assert!(first.as_mut().now_or_never().is_none());
        assert!(second.as_mut().now_or_never().is_none());
        let other = once.get(&repository, "b", ready(Ok("other")));
        assert_eq!(other.await, Ok("other"));

        sender.send(Ok("first")).unwrap();
        assert_eq!([first.await, second.await], [Ok("first"), Ok("first")]);
    }
}
