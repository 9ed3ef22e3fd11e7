//! What keeps the webhook answering under load.

pub mod body;
pub mod lag;
