//! Reads the manifests and blobs of one repository, and hashes them.

use http::{StatusCode, header};
use jiff::Timestamp;
use lintel_object::image::oci::{Descriptor, Failure, FetchedManifest, Manifest, Repository};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::credential::{Credential, Login};
use crate::names::{Digest, check_repository, check_tag, sha256_digest};
use crate::redirect::PlainHttp;
use crate::refusal::{failure, quote, registry_error};
use crate::session::{Get, Sessions};
use crate::transport::{Http, Response};

pub const MAX_BLOB_BYTES: usize = 10_000_000;
/// The size that the distribution specification asks every client to accept.
pub(crate) const MAX_MANIFEST_BYTES: usize = 4 << 20;
/// The limit on the layers of a manifest, the entries of an index, and an image's referrers.
pub(crate) const MAX_DESCRIPTORS: usize = 1_000;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json,\
    application/vnd.oci.image.manifest.v1+json,\
    application/vnd.docker.distribution.manifest.list.v2+json,\
    application/vnd.docker.distribution.manifest.v2+json";

/// One repository, as one login sees it. It is cheap to make, since [`Sessions`] has the state.
pub struct Client<'a> {
    pub(crate) http: &'a dyn Http,
    pub(crate) sessions: &'a Sessions,
    pub(crate) repository: &'a Repository,
    pub(crate) login: &'a Login,
    pub(crate) plain: PlainHttp,
    pub(crate) now: Timestamp,
}

impl<'a> Client<'a> {
    pub fn new(
        http: &'a dyn Http,
        sessions: &'a Sessions,
        repository: &'a Repository,
        login: &'a Login,
        now: Timestamp,
    ) -> Result<Self, Failure> {
        check_repository(repository)?;
        Ok(Self {
            http,
            sessions,
            repository,
            login,
            plain: PlainHttp::PrivateOnly,
            now,
        })
    }

    /// Lets any registry be spoken to in plain HTTP. A certificate is still checked.
    pub fn allowing_insecure(self, allows_insecure: bool) -> Self {
        let plain = if allows_insecure {
            PlainHttp::Anywhere
        } else {
            PlainHttp::PrivateOnly
        };
        Self { plain, ..self }
    }

    /// Fetches a manifest by its tag or its digest. Gives `None` if there is no such manifest.
    pub async fn manifest(&self, reference: &str) -> Result<Option<FetchedManifest>, Failure> {
        let response = self.get_manifest(reference).await?;
        if response.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        self.read_manifest(reference, response).map(Some)
    }

    /// Like [`Self::manifest`], for an image that must exist.
    pub async fn image(&self, reference: &str) -> Result<FetchedManifest, Failure> {
        const UNKNOWN: &str = "MANIFEST_UNKNOWN";

        let response = self.get_manifest(reference).await?;
        if response.status != StatusCode::NOT_FOUND {
            return self.read_manifest(reference, response);
        }
        let mut cause = registry_error(&response, self.secret());
        if !cause.starts_with(UNKNOWN) {
            cause = format!("{UNKNOWN}: {cause}");
        }
        let image = self.name(reference);
        Err(Failure::Refused(format!(
            "image tag not found: {image}: {cause}"
        )))
    }

    pub async fn blob(&self, descriptor: &Descriptor) -> Result<Vec<u8>, Failure> {
        let digest = Digest::parse(&descriptor.digest)?;
        let name = self.name(&descriptor.digest);
        if descriptor.size > MAX_BLOB_BYTES as u64 {
            return Err(Failure::Unavailable(format!(
                "{name} is over the limit of {MAX_BLOB_BYTES} bytes"
            )));
        }

        let get = Get {
            path: &self.path("blobs", &descriptor.digest),
            accept: "*/*",
            max_bytes: MAX_BLOB_BYTES,
        };
        let response = self.get(&get).await?;
        if !response.status.is_success() {
            return Err(self.refusal(&name, &response));
        }
        digest.check(&response.body, self.repository)?;
        Ok(response.body)
    }

    async fn get_manifest(&self, reference: &str) -> Result<Response, Failure> {
        if is_digest(reference) {
            Digest::parse(reference)?;
        } else {
            check_tag(reference)?;
        }
        let get = Get {
            path: &self.path("manifests", reference),
            accept: MANIFEST_TYPES,
            max_bytes: MAX_MANIFEST_BYTES,
        };
        self.get(&get).await
    }

    /// The digest comes from the bytes, and never from the registry's `Docker-Content-Digest`.
    fn read_manifest(
        &self,
        reference: &str,
        response: Response,
    ) -> Result<FetchedManifest, Failure> {
        let name = self.name(reference);
        if !response.status.is_success() {
            return Err(self.refusal(&name, &response));
        }
        let digest = if is_digest(reference) {
            Digest::parse(reference)?.check(&response.body, self.repository)?;
            reference.to_owned()
        } else {
            sha256_digest(&response.body)
        };

        let manifest = parse_manifest(&response.body, &name)?;
        let content_type = response.header(header::CONTENT_TYPE).split(';').next();
        let media_type = manifest.media_type.as_deref().or(content_type);
        let descriptor = Descriptor {
            media_type: media_type.unwrap_or_default().trim().into(),
            digest,
            size: response.body.len() as u64,
            ..Descriptor::default()
        };
        Ok(FetchedManifest {
            descriptor,
            manifest,
            bytes: response.body,
        })
    }

    pub(crate) fn path(&self, endpoint: &str, reference: &str) -> String {
        format!("/v2/{}/{endpoint}/{reference}", self.repository.name)
    }

    /// Names a manifest or a blob in a message.
    pub(crate) fn name(&self, reference: &str) -> String {
        let separator = if is_digest(reference) { '@' } else { ':' };
        format!("{}{separator}{reference}", self.repository)
    }

    pub(crate) fn refusal(&self, name: &str, response: &Response) -> Failure {
        let mut message = format!("{name}: {}", registry_error(response, self.secret()));
        if let StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN = response.status {
            message = format!("{message} ({})", self.login.advice());
            if self.login.is_incomplete() {
                return Failure::Unavailable(message);
            }
        }
        failure(response.status, message)
    }

    fn secret(&self) -> Option<&str> {
        self.login.credential.as_ref().map(Credential::secret)
    }
}

fn is_digest(reference: &str) -> bool {
    reference.contains(':')
}

/// The lists of a manifest, read without allocating anything for their items.
#[derive(Deserialize)]
struct Lists {
    layers: Option<Vec<IgnoredAny>>,
    manifests: Option<Vec<IgnoredAny>>,
}

/// Counts the descriptors first, because an empty one takes fifty times its text in memory.
pub(crate) fn parse_manifest(bytes: &[u8], name: &str) -> Result<Manifest, Failure> {
    let malformed = |error: serde_json::Error| {
        let cause = quote(&error.to_string());
        Failure::Unavailable(format!("{name} is not an OCI manifest: {cause}"))
    };
    let Lists { layers, manifests } = serde_json::from_slice(bytes).map_err(malformed)?;
    let count: usize = layers.iter().chain(&manifests).map(Vec::len).sum();
    if count > MAX_DESCRIPTORS {
        return Err(Failure::Unavailable(format!(
            "{name} is over the limit of {MAX_DESCRIPTORS} layers or manifests"
        )));
    }
    serde_json::from_slice(bytes).map_err(malformed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{FakeHttp, Setup, descriptor, finish, reply, with_header};

    fn image(status: u16, body: String, reference: &str) -> Result<FetchedManifest, Failure> {
        let http = FakeHttp::new(move |_| {
            let response = with_header(reply(status, body.clone()), "content-type", "a/b; c=d");
            with_header(response, "docker-content-digest", &sha256_digest(b"other"))
        });
        finish(
            Setup::new("registry.example")
                .client(&http)
                .image(reference),
        )
    }

    fn is_unavailable<T>(result: Result<T, Failure>, cause: &str) -> bool {
        matches!(result, Err(Failure::Unavailable(message)) if message.contains(cause))
    }

    #[test]
    fn a_tag_has_the_digest_of_its_bytes_whatever_the_registry_claims() {
        let found = image(200, "{}".into(), "1").unwrap().descriptor;
        assert_eq!(found.digest, sha256_digest(b"{}"));
        assert_eq!((found.media_type.as_str(), found.size), ("a/b", 2));
    }

    #[test]
    fn content_that_does_not_match_its_digest_is_an_error() {
        assert!(image(200, "{}".into(), &sha256_digest(b"{}")).is_ok());
        let manifest = image(200, "{}".into(), &sha256_digest(b"other"));
        assert!(is_unavailable(manifest, "sent other content"));

        let http = FakeHttp::new(|_| reply(200, "forged"));
        let setup = Setup::new("registry.example");
        let blob = finish(setup.client(&http).blob(&descriptor("real")));
        assert!(is_unavailable(blob, "sent other content"));
    }

    #[test]
    fn only_a_definite_answer_is_a_refusal() {
        let unknown = json!({"errors": [{"code": "MANIFEST_UNKNOWN", "message": "none"}]});
        let expected = "image tag not found: registry.example/team/app:1: MANIFEST_UNKNOWN: none";
        let missing = image(404, unknown.to_string(), "1");
        assert_eq!(missing, Err(Failure::Refused(expected.into())));

        for status in [401, 403] {
            assert!(matches!(
                image(status, "".into(), "1"),
                Err(Failure::Refused(_))
            ));
        }
        for status in [400, 429, 500, 503] {
            assert!(is_unavailable(
                image(status, "".into(), "1"),
                &status.to_string()
            ));
        }
        assert!(is_unavailable(
            image(200, "<html>".into(), "1"),
            "not an OCI manifest"
        ));
    }

    #[test]
    fn a_manifest_with_too_many_layers_is_not_parsed() {
        let manifest = json!({"layers": vec![json!({}); MAX_DESCRIPTORS + 1]});
        assert!(is_unavailable(
            image(200, manifest.to_string(), "1"),
            "over the limit"
        ));
    }

    #[test]
    fn a_bad_name_or_a_huge_blob_is_not_asked_for() {
        let http = FakeHttp::new(|_| reply(200, "{}"));
        let setup = Setup::new("registry.example");
        let client = setup.client(&http);
        let huge = Descriptor {
            size: 1 << 30,
            ..descriptor("a")
        };
        let misnamed = Descriptor {
            digest: "sha256:../../other".into(),
            ..descriptor("a")
        };
        assert!(is_unavailable(finish(client.blob(&huge)), "over the limit"));
        assert!(finish(client.blob(&misnamed)).is_err());
        assert!(finish(client.manifest("../other")).is_err());
        assert!(finish(client.referrers("a?b")).is_err());
        assert!(http.requests().is_empty());
    }
}
