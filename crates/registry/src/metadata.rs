//! Gathers what policies may read about an image: its index, its manifest and its configuration.

use lintel_object::image::oci::{Descriptor, Failure, FetchedManifest};
use lintel_object::json;
use serde_json::{Map, Value};

use crate::client::Client;
use crate::names::Digest;

impl Client<'_> {
    /// Gives `{digest, index, manifest, config}`. `index` is null for an image of one platform.
    pub async fn metadata(&self, reference: &str) -> Result<Value, Failure> {
        let name = self.name(reference);
        let parse = |bytes: &[u8], part: &str| {
            json::parse(bytes)
                .map_err(|_| Failure::Unavailable(format!("the {part} of {name} is not JSON")))
        };

        let top = self.image(reference).await?;
        let digest = top.descriptor.digest.clone();
        let (index, image) = match &top.manifest.manifests {
            Some(entries) => {
                let image = self.platform_image(entries, &name).await?;
                (parse(&top.bytes, "index")?, image)
            }
            None => (Value::Null, top),
        };
        let Some(config) = &image.manifest.config else {
            return Err(Failure::Refused(format!(
                "{name} has no configuration, so it is not a container image"
            )));
        };
        let config = parse(&self.blob(config).await?, "configuration")?;

        let fields = [
            ("digest", digest.into()),
            ("index", index),
            ("manifest", parse(&image.bytes, "manifest")?),
            ("config", config),
        ];
        let fields = fields.map(|(key, value)| (key.to_owned(), value));
        Ok(Map::from_iter(fields).into())
    }

    async fn platform_image(
        &self,
        entries: &[Descriptor],
        name: &str,
    ) -> Result<FetchedManifest, Failure> {
        let entry = choose_platform(entries)
            .ok_or_else(|| Failure::Refused(format!("the index {name} lists no image")))?;
        // A tag in its place would escape the hash.
        Digest::parse(&entry.digest)?;
        self.image(&entry.digest).await
    }
}

/// Takes `linux/amd64`, or else the first entry that is not an attestation, whose platform BuildKit
/// gives as `unknown`.
fn choose_platform(entries: &[Descriptor]) -> Option<&Descriptor> {
    fn platform(entry: &Descriptor) -> Option<(&str, &str)> {
        let platform = entry.platform.as_ref()?;
        Some((&platform.os, &platform.architecture))
    }
    let find = |is_wanted: fn(Option<(&str, &str)>) -> bool| {
        entries.iter().find(|entry| is_wanted(platform(entry)))
    };
    find(|platform| platform == Some(("linux", "amd64")))
        .or_else(|| find(|platform| platform.is_some_and(|(os, _)| os != "unknown")))
        .or_else(|| find(|platform| platform.is_none()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::names::sha256_digest;
    use crate::testing::{FakeHttp, Setup, finish, reply};

    /// Reads an index of these platforms, each of whose configurations names its platform.
    fn metadata(platforms: &[(&str, &str)]) -> Result<Value, Failure> {
        let mut contents = Vec::new();
        let mut store = |value: Value| {
            contents.push(value.to_string());
            sha256_digest(value.to_string().as_bytes())
        };
        let mut entries = Vec::new();
        for (os, architecture) in platforms {
            let platform = json!({"os": os, "architecture": architecture});
            let config = store(platform.clone());
            let manifest = store(json!({"config": {"digest": config}}));
            entries.push(json!({"digest": manifest, "platform": platform}));
        }
        let index = store(json!({"manifests": entries}));

        let http = FakeHttp::new(move |request| {
            let is_asked = |text: &&String| {
                request
                    .url
                    .path()
                    .ends_with(&sha256_digest(text.as_bytes()))
            };
            reply(200, contents.iter().find(is_asked).unwrap().clone())
        });
        let found = finish(
            Setup::new("registry.example")
                .client(&http)
                .metadata(&index),
        )?;
        assert_eq!(found["digest"], index);
        assert_eq!(found["index"]["manifests"], json!(entries));
        Ok(found["config"]["architecture"].clone())
    }

    #[test]
    fn an_index_stands_for_linux_amd64_or_else_its_first_real_platform() {
        let attestation = ("unknown", "unknown");
        let arm = ("linux", "arm64");
        assert_eq!(metadata(&[arm, ("linux", "amd64")]), Ok(json!("amd64")));
        assert_eq!(metadata(&[attestation, arm]), Ok(json!("arm64")));
        assert!(matches!(metadata(&[attestation]), Err(Failure::Refused(_))));
    }

    #[test]
    fn an_image_of_one_platform_has_no_index() {
        let manifest = json!({"config": {"digest": sha256_digest(b"{}")}});
        let text = manifest.to_string();
        let digest = sha256_digest(text.as_bytes());
        let http = FakeHttp::new(move |request| {
            let is_blob = request.url.path().contains("/blobs/");
            reply(200, if is_blob { "{}" } else { &text })
        });
        let found = finish(Setup::new("registry.example").client(&http).metadata("1"));
        let expected = json!({"digest": digest, "index": null, "manifest": manifest, "config": {}});
        assert_eq!(found, Ok(expected));
    }
}
