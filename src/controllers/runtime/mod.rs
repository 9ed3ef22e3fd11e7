//! The work queue and the pool of workers that all controllers share.
//!
//! A [`controller::Controller`] adds keys to the queue (`queue.rs`), which holds them with their
//! types erased (`key.rs`). The workers in `pool.rs` take the keys that are due and reconcile them,
//! within each namespace's limit (`shares.rs`). `repair_backoff.rs` is a helper for controllers.

pub mod controller;
pub mod key;
pub mod pool;
pub mod queue;
pub mod repair_backoff;
pub mod shares;
