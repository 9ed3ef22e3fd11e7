//! Container image references, split as Kyverno splits them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

/// Where an image without a registry comes from, by the convention of container runtimes.
const DEFAULT_REGISTRY: &str = "docker.io";

#[derive(Debug, PartialEq)]
pub struct Image<'a> {
    registry: &'a str,
    path: &'a str,
    tag: &'a str,
    digest: &'a str,
}

impl<'a> Image<'a> {
    pub fn parse(text: &'a str, default_registry: Option<&'a str>) -> Option<Self> {
        static GRAMMAR: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let part = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
            let tag = r"[\w][\w.-]{0,127}";
            let digest = "[A-Za-z][A-Za-z0-9_+.-]*:[0-9a-fA-F]{32,}";
            Regex::new(&format!(
                "(?-u)^({part}(?:/{part})*)(?::({tag}))?(?:@({digest}))?$"
            ))
            .ok()
        });
        let is_host = |first: &str| {
            first == "localhost" || first.contains(|c: char| ".:".contains(c) || c.is_uppercase())
        };
        let (registry, rest) = text
            .split_once('/')
            .filter(|(first, _)| is_host(first))
            .unwrap_or((default_registry.unwrap_or(DEFAULT_REGISTRY), text));
        if !registry
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c))
        {
            return None;
        }
        let parts = GRAMMAR.as_ref()?.captures(rest)?;
        let [path, tag, digest] =
            [1, 2, 3].map(|group| parts.get(group).map_or("", |part| part.as_str()));
        Some(Self {
            registry,
            path,
            tag: if tag.is_empty() && digest.is_empty() {
                "latest"
            } else {
                tag
            },
            digest,
        })
    }

    fn repository(&self) -> String {
        [self.registry, self.path]
            .join("/")
            .trim_start_matches('/')
            .into()
    }

    pub fn reference(&self) -> String {
        let repository = self.repository();
        let Self { tag, digest, .. } = self;
        if digest.is_empty() {
            format!("{repository}:{tag}")
        } else {
            format!("{repository}@{digest}")
        }
    }

    /// The registry, repository, tag and digest that a client would ask for. A digest wins over a
    /// tag.
    pub fn as_pulled(&self) -> [String; 4] {
        let Self {
            registry,
            path,
            tag,
            digest,
        } = *self;
        let registry = registry
            .strip_prefix("index.")
            .filter(|it| *it == DEFAULT_REGISTRY)
            .unwrap_or(registry);
        let (host, folder) = match registry {
            DEFAULT_REGISTRY if path.contains('/') => ("index.", ""),
            DEFAULT_REGISTRY => ("index.", "library/"),
            _ => ("", ""),
        };
        let tag = if digest.is_empty() { tag } else { "" };
        [
            format!("{host}{registry}"),
            format!("{folder}{path}"),
            tag.into(),
            digest.into(),
        ]
    }

    /// The fields of one entry of the `images` variable.
    pub fn describe(&self, pointer: &str) -> Value {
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
