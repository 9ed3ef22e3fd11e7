//! What all controllers share: one work queue and a pool of workers.

pub mod controller;
pub mod key;
pub mod pool;
pub mod queue;
pub mod repair_backoff;
pub mod shares;
