//! Verifies the signatures and attestations of images, without i/o of its own.
