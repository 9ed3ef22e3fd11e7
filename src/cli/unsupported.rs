//! Flags of Kyverno's `apply` and `test` that lintel does not support.

use anyhow::bail;

/// Why the payloads of the Envoy and HTTP modes are refused.
pub const FOR_AUTHORIZATION_SERVER: &str =
    "Envoy and HTTP policies are for an authorization server";

/// Hidden flags that are parsed only so that the error can name them, and not call them typos.
#[derive(clap::Args)]
pub struct UnsupportedFlags {
    #[arg(long, hide = true)]
    envoy_payload: Vec<String>,
    #[arg(long, hide = true)]
    http_payload: Vec<String>,
}

impl UnsupportedFlags {
    /// Fails if any of the flags is set.
    pub fn reject(&self) -> anyhow::Result<()> {
        if !self.envoy_payload.is_empty() || !self.http_payload.is_empty() {
            bail!(
                "lintel does not support --envoy-payload and --http-payload; {FOR_AUTHORIZATION_SERVER}"
            );
        }
        Ok(())
    }
}
