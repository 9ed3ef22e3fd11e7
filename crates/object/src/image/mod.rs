//! Container images: their references, parsed as Kyverno parses them, and the plain descriptions
//! that the engine, the registry client and the verifier share.
//!
//! ```text
//! policy --> attestor.rs  who must have signed an image
//!        --> access.rs    how to log in to its registry
//! registry --> oci.rs     manifests and descriptors
//! ```

pub mod access;
pub mod attestor;
pub mod oci;

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use self::oci::Repository;

/// The registry that container runtimes use for an image that names none.
const DEFAULT_REGISTRY: &str = "docker.io";

/// Matches a reference without its registry, and captures the path, tag and digest.
static REFERENCE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let segment = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    let tag = r"[\w][\w.-]{0,127}";
    let digest = "[A-Za-z][A-Za-z0-9_+.-]*:[0-9a-fA-F]{32,}";
    let pattern = format!("(?-u)^({segment}(?:/{segment})*)(?::({tag}))?(?:@({digest}))?$");
    Regex::new(&pattern).ok()
});

/// A parsed image reference, `registry/path:tag@digest`. An absent part is empty.
#[derive(Debug, PartialEq)]
pub struct Image<'a> {
    registry: &'a str,
    path: &'a str,
    tag: &'a str,
    digest: &'a str,
}

/// The parts of an image reference, as a client would pull it. An absent part is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageReference {
    pub registry: String,
    pub repository: String,
    pub tag: String,
    pub digest: String,
}

impl ImageReference {
    pub fn location(&self) -> Repository {
        Repository {
            registry: self.registry.clone(),
            name: self.repository.clone(),
        }
    }

    /// The digest if there is one, and otherwise the tag.
    pub fn identifier(&self) -> &str {
        if self.digest.is_empty() {
            &self.tag
        } else {
            &self.digest
        }
    }
}

impl<'a> Image<'a> {
    /// Returns `None` for an invalid reference. Without a tag or a digest, the tag is `latest`.
    pub fn parse(text: &'a str, default_registry: Option<&'a str>) -> Option<Self> {
        let (registry, rest) = match text.split_once('/') {
            Some((first, rest)) if looks_like_host(first) => (first, rest),
            _ => (default_registry.unwrap_or(DEFAULT_REGISTRY), text),
        };
        let is_host_char = |c: char| c.is_ascii_alphanumeric() || ".-:[]".contains(c);
        if !registry.chars().all(is_host_char) {
            return None;
        }

        let captures = REFERENCE.as_ref()?.captures(rest)?;
        let group = |index| captures.get(index).map_or("", |found| found.as_str());
        let mut image = Self {
            registry,
            path: group(1),
            tag: group(2),
            digest: group(3),
        };
        if image.tag.is_empty() && image.digest.is_empty() {
            image.tag = "latest";
        }
        Some(image)
    }

    pub fn tag(&self) -> &'a str {
        self.tag
    }

    pub fn digest(&self) -> &'a str {
        self.digest
    }

    /// Returns `registry/path:tag@digest` with this digest, and without a tag if there is none.
    pub fn pinned_to(&self, digest: &str) -> String {
        let repository = self.repository();
        match self.tag {
            "" => format!("{repository}@{digest}"),
            tag => format!("{repository}:{tag}@{digest}"),
        }
    }

    /// Returns the image by its tag, if it has both a tag and a digest.
    pub fn without_digest(&self) -> Option<Self> {
        let has_both = !self.tag.is_empty() && !self.digest.is_empty();
        has_both.then_some(Self {
            digest: "",
            ..*self
        })
    }

    /// Returns `registry/path`.
    pub fn repository(&self) -> String {
        [self.registry, self.path]
            .join("/")
            .trim_start_matches('/')
            .into()
    }

    /// Returns the full reference, with the digest if there is one, and otherwise with the tag.
    pub fn reference(&self) -> String {
        let repository = self.repository();
        let Self { tag, digest, .. } = self;
        if digest.is_empty() {
            format!("{repository}:{tag}")
        } else {
            format!("{repository}@{digest}")
        }
    }

    /// Returns the registry, repository, tag and digest that a client would pull. Docker Hub's
    /// short names are expanded, and the tag is empty if there is a digest.
    pub fn as_pulled(&self) -> ImageReference {
        let Self {
            registry,
            path,
            tag,
            digest,
        } = *self;
        let registry = match registry.strip_prefix("index.") {
            Some(DEFAULT_REGISTRY) => DEFAULT_REGISTRY,
            _ if registry.is_empty() => DEFAULT_REGISTRY,
            _ => registry,
        };
        let (host_prefix, path_prefix) = match registry {
            DEFAULT_REGISTRY if path.contains('/') => ("index.", ""),
            DEFAULT_REGISTRY => ("index.", "library/"),
            _ => ("", ""),
        };
        let tag = if digest.is_empty() { tag } else { "" };
        ImageReference {
            registry: format!("{host_prefix}{registry}"),
            repository: format!("{path_prefix}{path}"),
            tag: tag.into(),
            digest: digest.into(),
        }
    }

    /// Builds this image's entry in Kyverno's `images` variable. `pointer` is the JSON Pointer of
    /// the image field. Empty fields are left out.
    pub fn to_variable(&self, pointer: &str) -> Value {
        let Self {
            registry,
            path,
            tag,
            digest,
        } = self;
        let mut fields = json!({
            "registry": registry,
            "path": path,
            "name": path.rsplit('/').next(),
            "tag": tag,
            "digest": digest,
            "reference": self.reference(),
            "referenceWithTag": format!("{}:{tag}", self.repository()),
            "jsonPointer": pointer,
        });
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| value != "");
        }
        fields
    }
}

fn looks_like_host(segment: &str) -> bool {
    segment == "localhost" || segment.contains(|c: char| ".:".contains(c) || c.is_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_segment_is_a_registry_only_if_it_looks_like_a_host() {
        let reference = |text: &str| Image::parse(text, None).map(|image| image.reference());
        let digest = format!("sha256:{}", "a".repeat(64));
        assert_eq!(
            reference("team/app"),
            Some(format!("{DEFAULT_REGISTRY}/team/app:latest"))
        );
        assert_eq!(reference("localhost/app:1"), Some("localhost/app:1".into()));
        assert_eq!(
            reference(&format!("r.example:5000/app:1@{digest}")),
            Some(format!("r.example:5000/app@{digest}"))
        );
        for bad in ["", "App", "app:", "app@sha256:short", "a b/c"] {
            assert_eq!(reference(bad), None, "{bad}");
        }
    }
}
