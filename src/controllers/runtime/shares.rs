//! Keeps one namespace's policies from taking all the workers, however slow they are.

use std::collections::{HashMap, VecDeque};

use super::key::WorkItem;
use crate::k8s::Locked;

/// A limit of a quarter of the workers for each namespace.
pub struct Shares {
    workers_per_namespace: usize,
    namespaces: Locked<HashMap<String, Share>>,
}

#[derive(Default)]
struct Share {
    running: usize,
    /// The items that are over the limit. The queue still counts them as running, so it does not
    /// hand them out again while they wait.
    parked: VecDeque<WorkItem>,
}

impl Shares {
    pub fn new(workers: usize) -> Self {
        Self {
            workers_per_namespace: workers.div_ceil(4),
            namespaces: Locked::default(),
        }
    }

    /// Whether the item may run now. If not, it is parked until a [`Self::finish`] returns it.
    pub fn try_start(&self, namespace: &str, item: &WorkItem) -> bool {
        let mut namespaces = self.namespaces.lock();
        let share = namespaces.entry(namespace.into()).or_default();
        let may_run = share.running < self.workers_per_namespace;
        if may_run {
            share.running += 1;
        } else {
            share.parked.push_back(item.clone());
        }
        may_run
    }

    /// Ends one run, and returns the parked items that must be queued again.
    ///
    /// That is normally one item, but the namespace's last run returns them all. A requeued item
    /// may no longer belong to this namespace, and its run would then never release the others.
    pub fn finish(&self, namespace: &str) -> Vec<WorkItem> {
        let mut namespaces = self.namespaces.lock();
        let Some(share) = namespaces.get_mut(namespace) else {
            return Vec::new();
        };
        share.running -= 1;
        if share.running > 0 {
            return share.parked.pop_front().into_iter().collect();
        }
        let parked = std::mem::take(&mut share.parked);
        namespaces.remove(namespace);
        parked.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_gets_a_quarter_of_the_workers_and_none_of_its_keys_is_lost() {
        let shares = Shares::new(8);
        let key = |number: u8| WorkItem::new("generate", number);
        let started: Vec<_> = (0..5)
            .map(|number| shares.try_start("slow", &key(number)))
            .collect();
        assert_eq!(started, [true, true, false, false, false]);
        assert!(shares.try_start("other", &key(9)));

        assert_eq!(shares.finish("slow"), [key(2)]);
        assert_eq!(shares.finish("slow"), [key(3), key(4)]);
        assert_eq!(shares.finish("other"), []);
        assert!(shares.namespaces.lock().is_empty());
    }
}
