//! The webhook's serving certificate.
//!
//! ```text
//! files.rs    tls.crt, tls.key and ca.crt in a folder ---+
//!                                                        +--> source.rs --> the HTTPS server, and
//! secret.rs   a Secret that the replicas share ----------+                  the webhooks' caBundle
//! ```
//!
//! `source.rs` picks one of the two, and reloads it when it changes. `certificate.rs` generates and
//! inspects certificates, and turns one into a rustls configuration. `metrics.rs` has the
//! certificate of the metrics port.

mod certificate;
mod files;
pub mod metrics;
pub mod secret;
pub mod source;

use std::time::Duration;

use self::certificate::CertAndKey;

/// The names of the files in a certificate folder, which are also the keys in a Secret.
const TLS_CRT: &str = "tls.crt";
const TLS_KEY: &str = "tls.key";
const CA_CRT: &str = "ca.crt";

const DAY: Duration = Duration::from_secs(24 * 3600);

/// The certificate that the webhook serves, and the CAs that its callers must trust.
#[derive(Clone, Debug, Default, PartialEq)]
struct Identity {
    serving: CertAndKey,
    /// One or more certificates, as PEM.
    ca_bundle: String,
}
