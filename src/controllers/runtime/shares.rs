//! Keeps one namespace's policies from taking all the workers, however slow they are.

use std::collections::{HashMap, VecDeque};

use super::key::WorkItem;
use crate::k8s::Locked;

pub struct Shares {
    workers_per_namespace: usize,
    namespaces: Locked<HashMap<String, Share>>,
}

#[derive(Default)]
struct Share {
    running: usize,
    /// To the queue these are still running, so they cost nothing while they wait.
    parked: VecDeque<WorkItem>,
}

impl Shares {
    pub fn of(workers: usize) -> Self {
        Self {
            workers_per_namespace: workers.div_ceil(4),
            namespaces: Locked::default(),
        }
    }

    /// Whether the key may run now. If not, a later [`Self::finish`] gives it back.
    pub fn start(&self, namespace: &str, key: &WorkItem) -> bool {
        let mut namespaces = self.namespaces.lock();
        let share = namespaces.entry(namespace.into()).or_default();
        let may_run = share.running < self.workers_per_namespace;
        if may_run {
            share.running += 1;
        } else {
            share.parked.push_back(key.clone());
        }
        may_run
    }

    /// Gives the keys that are to go back into the queue. The last run to finish gives all of them,
    /// as one that goes back may no longer be this namespace's, and would then never pass the turn
    /// on.
    pub fn finish(&self, namespace: &str) -> Vec<WorkItem> {
        let mut namespaces = self.namespaces.lock();
        let Some(share) = namespaces.get_mut(namespace) else {
            return Vec::new();
        };
        share.running -= 1;
        if share.running > 0 {
            return Vec::from_iter(share.parked.pop_front());
        }
        namespaces
            .remove(namespace)
            .map(|share| share.parked.into())
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_gets_a_quarter_of_the_workers_and_none_of_its_keys_is_lost() {
        let shares = Shares::of(8);
        let key = |number: u8| WorkItem::new("generate", number);
        let started: Vec<_> = (0..5)
            .map(|number| shares.start("slow", &key(number)))
            .collect();
        assert_eq!(started, [true, true, false, false, false]);
        assert!(shares.start("other", &key(9)));

        assert_eq!(shares.finish("slow"), [key(2)]);
        assert_eq!(shares.finish("slow"), [key(3), key(4)]);
        assert_eq!(shares.finish("other"), []);
        assert!(shares.namespaces.lock().is_empty());
    }
}
