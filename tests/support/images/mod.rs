//! Real images and signatures, made while a test runs and kept on loopback.
//!
//! ```text
//! signer.rs (cosign) -> registry.rs (crane) <- front.rs (TLS, logins, faults) <- lintel
//! ```

mod front;
mod registry;
mod signer;

pub use self::front::{Behaviour, Front};
pub use self::registry::{Image, Registry};
pub use self::signer::{Format, Signer};

/// Returns a Pod with one container for each image, named `c0`, `c1` and so on.
pub fn pod(name: &str, images: &[&str]) -> String {
    let mut spec = "containers:\n".to_owned();
    for (index, image) in images.iter().enumerate() {
        spec += &format!("  - name: c{index}\n    image: {image}\n");
    }
    super::manifest("v1", "Pod", name, &spec)
}
