//! Decrypts the values that the `protect` function encrypted on the hub cluster. The cipher is AES
//! in CBC mode, with one initialization vector for the whole policy.

use std::sync::LazyLock;

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use aes::{Aes128, Aes192, Aes256};
use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::Fields;
use regex::Regex;

use crate::lookup::Lookup;
use crate::{Error, Runtime};

const PREFIX: &str = "$ocm_encrypted:";
pub const IV_BYTES: usize = 16;

#[expect(
    clippy::unwrap_used,
    reason = "the pattern is a constant, and is tested"
)]
static ENCRYPTED_VALUE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$ocm_encrypted:([a-zA-Z0-9+/=]+)").unwrap());

/// The settings for decrypting the values of one policy.
#[derive(Clone, Debug)]
pub struct Encryption {
    /// The policy's namespace, which holds the Secret with the keys.
    pub namespace: String,
    /// The initialization vector.
    pub iv: Vec<u8>,
}

impl Encryption {
    /// Whether `text` contains an encrypted value.
    pub fn is_used_in(text: &str) -> bool {
        ENCRYPTED_VALUE.is_match(text)
    }

    /// The lookup for the Secret with the keys.
    pub fn key_lookup(&self) -> Lookup {
        Lookup::EncryptionKey(self.namespace.clone())
    }

    /// Returns `text` with every encrypted value replaced by its plaintext.
    pub(super) fn decrypt_all(&self, text: &str, runtime: &Runtime) -> Result<String, Error> {
        let keys = self.load_keys(runtime)?;
        runtime.spend(text.len())?;

        let mut out = String::new();
        let mut copied_up_to = 0;
        for found in ENCRYPTED_VALUE.find_iter(text) {
            let plaintext = self.decrypt_value(found.as_str(), &keys)?;
            out += text.get(copied_up_to..found.start()).unwrap_or_default();
            out += &plaintext.replace('\n', "\\n");
            copied_up_to = found.end();
        }
        Ok(out + text.get(copied_up_to..).unwrap_or_default())
    }

    fn decrypt_value(&self, value: &str, keys: &[Vec<u8>]) -> Result<String, Error> {
        let error = |cause| Error::invalid(format!("decryption of {value} failed: {cause}"));
        let ciphertext = BASE64_STANDARD
            .decode(value.strip_prefix(PREFIX).unwrap_or_default())
            .map_err(|_| error("the encrypted string is invalid base64"))?;

        // A wrong key gives valid padding once in 256 times, but hardly ever valid UTF-8.
        keys.iter()
            .find_map(|key| String::from_utf8(decrypt(key, &self.iv, &ciphertext)?).ok())
            .ok_or_else(|| error("invalid PCKS7 padding"))
    }

    /// Returns the current key, then the previous key if there is one. Also validates the IV.
    fn load_keys(&self, runtime: &Runtime) -> Result<Vec<Vec<u8>>, Error> {
        let secret = runtime.look_up(self.key_lookup())?;
        let decode = |name| {
            BASE64_STANDARD
                .decode(secret.text(&["data", name]))
                .unwrap_or_default()
        };
        let mut keys = vec![decode("key")];
        let previous = decode("previousKey");
        if !previous.is_empty() {
            keys.push(previous);
        }

        if !keys.iter().all(|key| matches!(key.len(), 16 | 24 | 32)) {
            return Err(Error::invalid(
                r#"The "policy-encryption-key" Secret contains an invalid AES key"#,
            ));
        }
        if self.iv.len() != IV_BYTES {
            return Err(Error::invalid(
                "The \"policy.open-cluster-management.io/encryption-iv\" annotation value \
                 is not a valid initialization vector",
            ));
        }
        Ok(keys)
    }
}

/// Decrypts AES-CBC with PKCS #7 padding. The length of the key selects the variant of AES.
pub fn decrypt(key: &[u8], iv: &[u8], ciphertext: &[u8]) -> Option<Vec<u8>> {
    match key.len() {
        16 => decrypt_with::<cbc::Decryptor<Aes128>>(key, iv, ciphertext),
        24 => decrypt_with::<cbc::Decryptor<Aes192>>(key, iv, ciphertext),
        _ => decrypt_with::<cbc::Decryptor<Aes256>>(key, iv, ciphertext),
    }
}

fn decrypt_with<D: KeyIvInit + BlockModeDecrypt>(
    key: &[u8],
    iv: &[u8],
    ciphertext: &[u8],
) -> Option<Vec<u8>> {
    let decryptor = D::new_from_slices(key, iv).ok()?;
    decryptor.decrypt_padded_vec::<Pkcs7>(ciphertext).ok()
}
