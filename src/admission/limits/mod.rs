//! The limits that keep the webhook responsive under load.
//!
//! `body.rs` bounds the memory of requests while they are read. `lag.rs` then tells the handler to
//! refuse a request that would time out while it waits for a CPU.

pub mod body;
pub mod lag;
