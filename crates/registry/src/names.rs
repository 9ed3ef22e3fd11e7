//! Checks the names that go into a URL, since users and registries choose them.

use std::net::IpAddr;

use http::uri::Authority;
use lintel_object::image::oci::{Failure, Repository};
use ring::digest::{self, Algorithm};

use crate::refusal::quote;

const MAX_NAME_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

/// A well-formed digest of an algorithm that lintel can compute.
#[derive(Clone, Copy)]
pub struct Digest<'a> {
    algorithm: &'static Algorithm,
    prefix: &'a str,
    hex: &'a str,
}

impl<'a> Digest<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Failure> {
        let (prefix, hex) = text.split_once(':').unwrap_or_default();
        let algorithm = match prefix {
            "sha256" => &digest::SHA256,
            "sha512" => &digest::SHA512,
            _ => return Err(invalid("sha256 or sha512 digest", text)),
        };
        let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        if hex.len() != 2 * algorithm.output_len() || !hex.bytes().all(is_hex) {
            return Err(invalid("digest", text));
        }
        Ok(Self {
            algorithm,
            prefix,
            hex,
        })
    }

    pub fn check(self, content: &[u8], repository: &Repository) -> Result<(), Failure> {
        let Self { prefix, hex, .. } = self;
        let actual = hex::encode(digest::digest(self.algorithm, content));
        if actual == hex {
            return Ok(());
        }
        Err(Failure::Unavailable(format!(
            "{repository}@{prefix}:{hex}: the registry sent other content, whose digest is \
             {prefix}:{actual}"
        )))
    }

    /// The tag under which a registry without the referrers API lists this digest's referrers.
    pub fn referrers_tag(self) -> String {
        format!("{}-{:.64}", self.prefix, self.hex)
    }
}

pub fn sha256_digest(content: &[u8]) -> String {
    let hash = digest::digest(&digest::SHA256, content);
    format!("sha256:{}", hex::encode(hash))
}

pub fn check_tag(tag: &str) -> Result<(), Failure> {
    let is_valid = (1..=MAX_TAG_BYTES).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(is_name_byte);
    if is_valid {
        Ok(())
    } else {
        Err(invalid("tag", tag))
    }
}

pub fn check_repository(repository: &Repository) -> Result<(), Failure> {
    let Repository { registry, name } = repository;
    let is_host_byte = |byte: u8| is_name_byte(byte) || b":[]".contains(&byte);
    if registry.len() > MAX_NAME_BYTES
        || !registry.bytes().all(is_host_byte)
        || registry.parse::<Authority>().is_err()
    {
        return Err(invalid("registry", registry));
    }

    let is_segment = |segment: &str| {
        segment.starts_with(|first: char| first.is_ascii_alphanumeric())
            && segment.bytes().all(is_name_byte)
    };
    if name.len() > MAX_NAME_BYTES || !name.split('/').all(is_segment) {
        return Err(invalid("repository name", name));
    }
    Ok(())
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(&byte)
}

fn invalid(what: &str, text: &str) -> Failure {
    Failure::Refused(format!("\"{}\" is not a valid {what}", quote(text)))
}

/// Whether a host, with or without a port, is written as a loopback or a private address. Other
/// names do not count, since whoever answers for DNS could otherwise turn TLS off.
pub fn is_local_or_private(authority: &str) -> bool {
    let Ok(authority) = authority.parse::<Authority>() else {
        return false;
    };
    match authority.host().trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_private(),
        Ok(IpAddr::V6(address)) => address.is_loopback() || address.is_unique_local(),
        Err(_) => authority.host() == "localhost" || authority.host().ends_with(".localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_could_change_a_url_is_a_name() {
        let check = |registry: &str, name: &str| {
            check_repository(&Repository {
                registry: registry.into(),
                name: name.into(),
            })
        };
        assert_eq!(check("registry.example:5000", "team/my_app-1.x"), Ok(()));
        assert_eq!(check("[fd00::1]:5000", "app"), Ok(()));
        for name in ["", "a//b", "a/../b", "a?b", "a#b", "a%2fb", "/a", "a b"] {
            assert!(check("registry.example", name).is_err(), "{name}");
        }
        for registry in ["", "me@registry.example", "registry.example/a", "a:1:2"] {
            assert!(check(registry, "app").is_err(), "{registry}");
        }

        assert_eq!(check_tag("sha256-ab.sig"), Ok(()));
        for tag in ["", "..", "a/b", "a?b", &"a".repeat(129)] {
            assert!(check_tag(tag).is_err(), "{tag}");
        }

        assert!(Digest::parse(&sha256_digest(b"")).is_ok());
        let traversal = format!("sha256:../{}", "a".repeat(61));
        let weak = format!("md5:{}", "a".repeat(32));
        for digest in ["", "sha256:", "sha256:abc", &traversal, &weak] {
            assert!(Digest::parse(digest).is_err(), "{digest}");
        }
    }

    #[test]
    fn only_an_address_or_localhost_counts_as_private() {
        for host in ["localhost:5000", "127.0.0.1", "10.1.2.3:80", "[::1]:5000"] {
            assert!(is_local_or_private(host), "{host}");
        }
        for host in ["registry.example", "192.0.2.1", "10.0.0.1.registry.example"] {
            assert!(!is_local_or_private(host), "{host}");
        }
    }
}
