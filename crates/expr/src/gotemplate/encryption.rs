//! Values that a hub's `protect` encrypted: AES in CBC mode, with one initialization vector for a
//! whole policy.

use std::sync::LazyLock;

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use aes::{Aes128, Aes192, Aes256};
use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::Fields;
use regex::Regex;

use crate::lookup::Lookup;
use crate::{Error, Runtime};

#[expect(clippy::unwrap_used, reason = "the expression is fixed, and tested")]
static ENCRYPTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$ocm_encrypted:([a-zA-Z0-9+/=]+)").unwrap());

#[derive(Clone, Debug)]
pub struct Encryption {
    /// The policy's, where the keys are.
    pub namespace: String,
    pub iv: Vec<u8>,
}

impl Encryption {
    pub fn is_used_in(text: &str) -> bool {
        ENCRYPTED.is_match(text)
    }

    pub fn lookup(&self) -> Lookup {
        Lookup::EncryptionKey(self.namespace.clone())
    }

    /// `text` with each value decrypted.
    pub(super) fn reveal(&self, text: &str, runtime: &Runtime) -> Result<String, Error> {
        let keys = self.keys(runtime)?;
        let mut revealed = String::new();
        let mut done = 0;
        runtime.spend(text.len())?;
        for found in ENCRYPTED.find_iter(text) {
            let failed =
                |cause| Error::invalid(format!("decryption of {} failed: {cause}", found.as_str()));
            let encoded = found.as_str().split_once(':').unwrap_or_default().1;
            let bytes = BASE64_STANDARD
                .decode(encoded)
                .map_err(|_| failed("the encrypted string is invalid base64"))?;
            // A wrong key gives valid padding once in 256 times, but hardly ever valid text.
            let plain = keys
                .iter()
                .find_map(|key| String::from_utf8(decrypt(key, &self.iv, &bytes)?).ok());
            let plain = plain
                .ok_or_else(|| failed("invalid PCKS7 padding"))?
                .replace('\n', "\\n");
            revealed.extend([text.get(done..found.start()).unwrap_or_default(), &plain]);
            done = found.end();
        }
        Ok(revealed + text.get(done..).unwrap_or_default())
    }

    /// The current key, then the previous one if there is one.
    fn keys(&self, runtime: &Runtime) -> Result<Vec<Vec<u8>>, Error> {
        let secret = runtime.look_up(self.lookup())?;
        let decoded = |name| {
            BASE64_STANDARD
                .decode(secret.text(&["data", name]))
                .unwrap_or_default()
        };
        let previous = Some(decoded("previousKey")).filter(|key| !key.is_empty());
        let keys: Vec<_> = [decoded("key")].into_iter().chain(previous).collect();
        if !keys.iter().all(|key| matches!(key.len(), 16 | 24 | 32)) {
            return Err(Error::invalid(
                r#"The "policy-encryption-key" Secret contains an invalid AES key"#,
            ));
        }
        if self.iv.len() != 16 {
            return Err(Error::invalid(
                "The \"policy.open-cluster-management.io/encryption-iv\" annotation value is not a valid \
                 initialization vector",
            ));
        }
        Ok(keys)
    }
}

pub fn decrypt(key: &[u8], iv: &[u8], bytes: &[u8]) -> Option<Vec<u8>> {
    match key.len() {
        16 => cbc::Decryptor::<Aes128>::new_from_slices(key, iv)
            .ok()?
            .decrypt_padded_vec::<Pkcs7>(bytes)
            .ok(),
        24 => cbc::Decryptor::<Aes192>::new_from_slices(key, iv)
            .ok()?
            .decrypt_padded_vec::<Pkcs7>(bytes)
            .ok(),
        _ => cbc::Decryptor::<Aes256>::new_from_slices(key, iv)
            .ok()?
            .decrypt_padded_vec::<Pkcs7>(bytes)
            .ok(),
    }
}
