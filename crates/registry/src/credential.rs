//! What a client logs in with.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderValue;
use lintel_object::image::oci::Failure;

use crate::transport::secret_header;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Credential {
    Password {
        username: String,
        password: String,
    },
    /// Docker's `identitytoken`: an OAuth refresh token, which the token realm trades.
    IdentityToken(String),
    /// Docker's `registrytoken`, which the registry takes as it is.
    RegistryToken(String),
}

impl Credential {
    pub fn password(username: &str, password: &str) -> Self {
        Self::Password {
            username: username.into(),
            password: password.into(),
        }
    }

    /// Decodes the base64 of `USERNAME:PASSWORD`.
    pub(crate) fn from_basic(encoded: &str) -> Option<Self> {
        let unpadded = encoded.trim().trim_end_matches('=');
        let bytes = base64::prelude::BASE64_STANDARD_NO_PAD.decode(unpadded);
        let text = String::from_utf8(bytes.ok()?).ok()?;
        let (username, password) = text.split_once(':')?;
        Some(Self::password(username, password))
    }

    pub(crate) fn secret(&self) -> &str {
        match self {
            Self::Password { password, .. } => password,
            Self::IdentityToken(token) | Self::RegistryToken(token) => token,
        }
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credential(..)")
    }
}

pub(crate) fn basic(username: &str, password: &str) -> Result<HeaderValue, Failure> {
    let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
    secret_header(&format!("Basic {encoded}"))
}

/// The outcome of the search for a repository's credential.
#[derive(Clone, Debug, Default)]
pub struct Login {
    pub credential: Option<Credential>,
    /// Why each source that could not be read was passed over. A refusal repeats them.
    pub passed_over: Vec<Failure>,
}

impl Login {
    /// Whether an outage kept lintel from a credential that the registry might have accepted.
    pub(crate) fn is_incomplete(&self) -> bool {
        let mut reasons = self.passed_over.iter();
        reasons.any(|reason| matches!(reason, Failure::Unavailable(_)))
    }

    /// What to add to a 401 or a 403, so that its reader knows where to look.
    pub(crate) fn advice(&self) -> String {
        const MAX_REASONS: usize = 3;

        let mut advice = match self.credential {
            Some(_) => "the registry did not accept lintel's credentials for this".to_owned(),
            None => "lintel has no credentials for this registry".to_owned(),
        };
        for reason in self.passed_over.iter().take(MAX_REASONS) {
            advice = format!("{advice}; {reason}");
        }
        advice
    }
}
