//! The name that identifies a policy together with one of its triggers.

use std::fmt;

use lintel_object::short_hash;

use super::PolicyRef;

/// A hash of a policy and a trigger, as `ur-HASH`.
///
/// It is the name of the pair's UpdateRequest, and the key under which the generate controller
/// queues the pair. The default is the empty key, which sorts before all others.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TriggerKey(String);

impl TriggerKey {
    /// `trigger` is any text that identifies the trigger, usually its UID.
    pub fn new(policy: &PolicyRef, trigger: &str) -> Self {
        let hash = short_hash(&format!("{policy}\n{trigger}"));
        Self(format!("ur-{hash}"))
    }

    /// Returns the key of a stored UpdateRequest. If a pair has several, the names of the further
    /// ones have a suffix after a dot.
    pub fn from_request_name(name: &str) -> Self {
        let key = name.split_once('.').map_or(name, |(key, _suffix)| key);
        Self(key.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for TriggerKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}
