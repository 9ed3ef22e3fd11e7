//! Hashes of text, in lowercase hexadecimal.

use md5::{Digest, Md5};
use ring::digest;

pub fn md5(text: &str) -> String {
    hex::encode(Md5::digest(text))
}

pub fn sha1(text: &str) -> String {
    hex_digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, text)
}

pub fn sha256(text: &str) -> String {
    hex_digest(&digest::SHA256, text)
}

pub fn sha512(text: &str) -> String {
    hex_digest(&digest::SHA512, text)
}

fn hex_digest(algorithm: &'static digest::Algorithm, text: &str) -> String {
    hex::encode(digest::digest(algorithm, text.as_bytes()))
}
