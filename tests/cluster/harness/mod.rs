//! Real Kubernetes control planes for tests. A test starts from one of three:
//!
//! - [`shared_namespace`]: a new namespace in the one installed cluster that tests share.
//! - [`Installed::new`]: a control plane to itself, with the chart and a newly started lintel.
//! - [`ControlPlane::new`]: an empty control plane to itself.
//!
//! ```text
//! shared.rs -> installed.rs -> control_plane.rs -> pool.rs -> etcd.rs (snapshot and restore)
//!                                     |
//!                                     v
//!                                 client.rs -> kubectl (writes), api.rs (reads and polls)
//! ```
//!
//! `relay.rs` and `gate.rs` inject faults and delays. `fixtures.rs` has manifests for many tests.

mod api;
mod client;
mod control_plane;
mod etcd;
pub mod fixtures;
mod gate;
mod installed;
mod pool;
mod relay;
mod shared;

pub use self::client::Client;
pub use self::control_plane::ControlPlane;
pub use self::gate::Gate;
pub use self::installed::{Installed, RESOURCE_WEBHOOKS};
pub use self::relay::{Fault, Relay};
pub use self::shared::shared_namespace;
