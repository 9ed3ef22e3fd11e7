//! Tests of the public functions. `support/` plays the registry, the authorities and the logs, with
//! fresh keys and a fixed clock.

mod attestations;
mod bundles;
mod keyless;
mod keys;
mod limits;
mod mangled;
mod manifests;
mod notary;
mod revocation;
pub mod support;
mod transparency;
mod tuf;
