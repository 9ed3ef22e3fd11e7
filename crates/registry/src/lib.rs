//! Speaks to OCI registries, cloud logins and key services, over an HTTP client that it is given.
//!
//! ```text
//! docker_config.rs --> Credential <-- cloud/ --> public keys
//!                          |
//! metadata.rs --+          v
//!               +--> client.rs --> session.rs --> redirect.rs --> transport.rs (`Http`)
//! referrers.rs -+      |              |
//!                   names.rs      challenge.rs, token.rs
//! ```
//!
//! Whoever creates a Pod chooses the registry, so nothing that a registry says is trusted. Names
//! are checked before they go into a path, content is hashed, and `refusal.rs` quotes only a little
//! of an error. `cache.rs` bounds all that is remembered.

mod cache;
mod challenge;
mod client;
mod cloud;
mod credential;
mod docker_config;
mod metadata;
mod names;
mod redirect;
mod referrers;
mod refusal;
mod session;
#[cfg(test)]
mod testing;
mod token;
mod transport;

pub use self::cache::{Cache, Fingerprint, Lifetime};
pub use self::client::{Client, MAX_BLOB_BYTES};
pub use self::cloud::{Clouds, Environment, ProcessEnvironment};
pub use self::credential::{Credential, Login};
pub use self::docker_config::DockerConfig;
pub use self::redirect::download;
pub use self::session::Sessions;
pub use self::transport::{Http, HttpError, Reach, Request, Response};
