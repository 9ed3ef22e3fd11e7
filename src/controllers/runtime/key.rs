//! The keys of all controllers, in a form that one queue can hold.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// What a controller reconciles. `Display` is for logs.
pub trait Key: Eq + Hash + fmt::Display + Send + Sync + 'static {}

impl<K: Eq + Hash + fmt::Display + Send + Sync + 'static> Key for K {}

/// A controller's name with one of its keys, whatever that key's type.
#[derive(Clone)]
pub struct WorkItem {
    pub controller: &'static str,
    key: Arc<dyn AnyKey>,
}

impl WorkItem {
    pub fn new(controller: &'static str, key: impl Key) -> Self {
        Self {
            controller,
            key: Arc::new(key),
        }
    }

    /// The key, if it is a `K`.
    pub fn key<K: Key>(&self) -> Option<&K> {
        let key: &dyn Any = &*self.key;
        key.downcast_ref()
    }

    pub fn display_key(&self) -> &dyn fmt::Display {
        &*self.key
    }
}

/// The part of [`Key`] that a trait object can have.
trait AnyKey: Any + fmt::Display + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
    fn hash_into(&self, hasher: &mut dyn Hasher);
}

impl<K: Key> AnyKey for K {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn hash_into(&self, mut hasher: &mut dyn Hasher) {
        self.hash(&mut hasher);
    }
}

impl PartialEq for WorkItem {
    fn eq(&self, other: &Self) -> bool {
        self.controller == other.controller && self.key.equals(&*other.key)
    }
}

impl Eq for WorkItem {}

impl Hash for WorkItem {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.controller.hash(hasher);
        self.key.hash_into(hasher);
    }
}

impl fmt::Debug for WorkItem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.controller, self.key)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn items_are_equal_if_controller_type_and_key_are() {
        let items = HashSet::from([
            WorkItem::new("scan", 1_u8),
            WorkItem::new("scan", 1_u8),
            WorkItem::new("scan", 2_u8),
            WorkItem::new("scan", "1"),
            WorkItem::new("ttl", 1_u8),
        ]);
        assert_eq!(items.len(), 4);
        assert_eq!(WorkItem::new("scan", 1_u8).key(), Some(&1_u8));
    }
}
