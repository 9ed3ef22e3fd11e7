//! The state that the generate controllers share.

use std::sync::Arc;

use super::index::Index;
use super::ledger::RuleLedger;
use super::origins::OriginFinder;
use super::provenance::RecentlyGenerated;
use crate::controllers::Context;
use crate::controllers::runtime::queue::QueueHandle;
use crate::k8s::Locked;
use crate::k8s::watch::metadata::MetadataWatches;
use crate::update_requests::TriggerKey;

/// The caches and stores of one term as leader. Only the ledger outlives the term.
pub struct SharedState {
    pub context: Context,
    /// The queue of the trigger controller.
    pub trigger_queue: QueueHandle<TriggerKey>,
    pub ledger: RuleLedger,
    /// The watches on the triggers, sources and downstream resources of synchronized rules.
    pub watches: Arc<MetadataWatches>,
    pub index: Locked<Index>,
    pub origins: OriginFinder,
    pub generated: RecentlyGenerated,
}

impl SharedState {
    pub async fn open(
        context: &Context,
        trigger_queue: QueueHandle<TriggerKey>,
        watches: MetadataWatches,
    ) -> Self {
        let watches = Arc::new(watches);
        let ledger_id = context.installation.ledger_config_map();
        Self {
            context: context.clone(),
            trigger_queue,
            ledger: RuleLedger::open(context.cluster.clone(), ledger_id).await,
            index: Locked::default(),
            origins: OriginFinder::new(context.cluster.clone(), watches.clone()),
            generated: RecentlyGenerated::default(),
            watches,
        }
    }

    /// Returns the latest `resourceVersion` that a watch has reported for an object.
    pub fn watched_version(&self, uid: &str) -> Option<u64> {
        self.watches.last_seen(uid).map(|seen| seen.version)
    }
}
