//! What all controllers share: one work queue and a pool of workers.

pub mod pool;
pub mod queue;
pub mod repair_backoff;
pub mod shares;
