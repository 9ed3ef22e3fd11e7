//! Deleting or releasing all downstream resources of a rule, a page at a time.

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::Value;

use super::decide::{self, AfterError, Cleanup};
use crate::controllers::generate::labels::{self, PREFIX};
use crate::controllers::generate::ledger::{RuleId, RuleRecord};
use crate::controllers::generate::state::SharedState;
use crate::k8s::{Cluster, Error, Pages};

/// The labels that tie a downstream resource to its rule, without Kyverno's prefix.
const OWNER_LABELS: [&str; 3] = ["policy-name", "policy-namespace", "rule-name"];

/// One pass over the scopes in a rule's record.
pub struct CleanupPass {
    rule: RuleId,
    record: RuleRecord,
    cleanup: Cleanup,
    /// One list for each scope that is not finished. The last is read next.
    lists: Vec<Pages>,
    /// The latest failure. It is returned at the end, so that one object does not block the others.
    failure: Option<Error>,
}

impl CleanupPass {
    pub async fn start(
        cluster: &Cluster,
        rule: &RuleId,
        record: RuleRecord,
        cleanup: Cleanup,
    ) -> Result<Self, Error> {
        let mut selector = labels::selector(&rule.policy, &rule.name);
        if cleanup == Cleanup::Delete {
            selector += &format!(",!{PREFIX}source-kind,!{PREFIX}source-uid");
        }
        let mut lists = Vec::new();
        for scope in &record.scopes {
            let gvk = Gvk::new(&scope.api_version, &scope.kind);
            if let Some(resource) = cluster
                .find_resource(|discovery| discovery.find(gvk))
                .await?
            {
                let pages = Pages::new(&resource, &scope.namespace);
                lists.push(pages.with_label_selector(selector.clone()));
            }
        }
        Ok(Self {
            rule: rule.clone(),
            record,
            cleanup,
            lists,
            failure: None,
        })
    }

    /// Whether this pass was started with these arguments, and so can be continued.
    pub fn is_for(&self, record: &RuleRecord, cleanup: Cleanup) -> bool {
        self.cleanup == cleanup && self.record == *record
    }

    /// Processes one page. Returns the rest of the pass, or `None` if it has ended successfully.
    pub async fn step(mut self, state: &SharedState) -> Result<Option<Self>, Error> {
        let Some(mut pages) = self.lists.pop() else {
            return self.failure.map_or(Ok(None), Err);
        };
        match pages.next(&state.context.cluster).await {
            Ok(None) => {}
            Ok(Some(page)) => {
                self.lists.push(pages);
                for object in page {
                    if let Err(error) = self.clean_up(state, object).await {
                        self.record_failure(error);
                    }
                }
            }
            // The selector is invalid, as it is for a rule with a space in its name. Such a name is
            // not a valid label value either, so the rule has generated nothing.
            Err(error) if error.is_bad_request() => {}
            Err(error) => self.record_failure(error),
        }
        Ok(Some(self))
    }

    fn record_failure(&mut self, error: Error) {
        if decide::fails_cleanup(&error, &self.record) {
            self.failure = Some(error);
        }
    }

    /// Deletes or releases one object. After a conflict, the object is read and checked again.
    async fn clean_up(&self, state: &SharedState, mut object: Value) -> Result<(), Error> {
        let id = ObjectId::from_object(&object);
        let mut conflicts = 0;
        while decide::needs_cleanup(self.cleanup, &self.rule, &object) {
            // The index forgets the object first, so that the synchronizer does not restore it.
            state.index.lock().remove(&id);
            let Err(error) = self.write(state, &id, object).await else {
                break;
            };
            match decide::after_write_error(self.cleanup, &error, conflicts) {
                AfterError::Retry => conflicts += 1,
                AfterError::Skip => {
                    tracing::warn!(
                        policy = self.rule.policy.storage_key(),
                        object = %id,
                        %error,
                        "an object keeps the labels of its old rule"
                    );
                    break;
                }
                AfterError::Fail => return Err(error),
            }
            let Some(live) = state.context.cluster.get(&id).await? else {
                break;
            };
            object = live;
        }
        Ok(())
    }

    /// Both writes fail with a conflict if the object has changed since it was read.
    async fn write(
        &self,
        state: &SharedState,
        id: &ObjectId,
        mut object: Value,
    ) -> Result<(), Error> {
        let cluster = &state.context.cluster;
        let verb = match self.cleanup {
            Cleanup::Delete | Cleanup::DeleteWithClones => {
                cluster.delete(id, &Revision::from_object(&object)).await?;
                "delete"
            }
            Cleanup::Release => {
                for label in OWNER_LABELS {
                    object.remove_at(&["metadata", "labels"], &format!("{PREFIX}{label}"));
                }
                cluster.replace(id, &object).await?;
                "update"
            }
        };
        state
            .context
            .count_write(self.rule.policy.storage_key(), verb, id);
        Ok(())
    }
}
