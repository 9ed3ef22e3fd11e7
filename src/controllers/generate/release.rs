//! One pass over what a rule made, when the rule goes or its target changes.

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::Value;

use super::Triggers;
use super::labels::{self, Lineage, PREFIX};
use super::rules::GeneratedKinds;
use crate::k8s::{Error, Pages};

const MAX_CONFLICTS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// What it made from `data` is deleted.
    Deleted,
    /// All that it made loses the rule's labels.
    Released,
}

pub struct Pass {
    policy: String,
    rule: String,
    pub marks: GeneratedKinds,
    pub fate: Fate,
    lists: Vec<Pages>,
    /// An object that fails does not stop the others.
    failure: Option<Error>,
}

impl Pass {
    pub async fn start(
        triggers: &Triggers,
        policy: &str,
        rule: &str,
        marks: GeneratedKinds,
        fate: Fate,
    ) -> Result<Self, Error> {
        let mut selector = labels::selector(policy, rule);
        if fate == Fate::Deleted {
            selector += &format!(",!{PREFIX}source-kind,!{PREFIX}source-uid");
        }
        let mut lists = Vec::new();
        for scope in &marks.scopes {
            let gvk = Gvk::new(&scope.api_version, &scope.kind);
            if let Some(resource) = triggers
                .context
                .cluster
                .find_resource(|discovery| discovery.find(gvk))
                .await?
            {
                lists.push(
                    Pages::new(&resource, &scope.namespace).with_label_selector(selector.clone()),
                );
            }
        }
        Ok(Self {
            policy: policy.into(),
            rule: rule.into(),
            marks,
            fate,
            lists,
            failure: None,
        })
    }

    /// Does one page. `None` once all are done.
    pub async fn step(mut self, triggers: &Triggers) -> Result<Option<Self>, Error> {
        let Some(mut pages) = self.lists.pop() else {
            return self.failure.map_or(Ok(None), Err);
        };
        match pages.next(&triggers.context.cluster).await {
            Ok(None) => {}
            Ok(Some(page)) => {
                self.lists.push(pages);
                for object in page {
                    if let Err(error) = self.clear(triggers, object).await {
                        self.fail(error);
                    }
                }
            }
            // No label could select what a rule with a space in its name made, so it made nothing.
            Err(error) if error.is_bad_request() => {}
            Err(error) => self.fail(error),
        }
        Ok(Some(self))
    }

    fn fail(&mut self, error: Error) {
        // A rule that never synchronized needs no permission to list or update.
        if !error.is_forbidden() || self.marks.synchronized_since.is_some() {
            self.failure = Some(error);
        }
    }

    async fn clear(&self, triggers: &Triggers, mut object: Value) -> Result<(), Error> {
        let id = ObjectId::from_object(&object);
        let mut conflicts = 0;
        while self.is_due(&object) {
            triggers.index.lock().remove(&id);
            match self.write(triggers, &id, object).await {
                Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => conflicts += 1,
                // The new target waits for this pass, and a tenant's Policy must not hold it up for
                // all.
                Err(error) if self.fate == Fate::Released && is_denied_at_admission(&error) => {
                    tracing::warn!(policy = self.policy, object = %id, %error, "an object keeps the labels of its old rule");
                    return Ok(());
                }
                written => return written,
            }
            object = triggers.context.cluster.get(&id).await?.unwrap_or_default();
        }
        Ok(())
    }

    fn is_due(&self, object: &Value) -> bool {
        let is_own = |lineage: Lineage| {
            lineage.is_of(&self.policy, &self.rule)
                && (self.fate == Fate::Released || lineage.source.is_none())
        };
        Lineage::of(object).is_some_and(is_own)
            && object.at(&["metadata", "deletionTimestamp"]).is_null()
    }

    async fn write(
        &self,
        Triggers { context, .. }: &Triggers,
        id: &ObjectId,
        mut object: Value,
    ) -> Result<(), Error> {
        match self.fate {
            Fate::Deleted => {
                context
                    .cluster
                    .delete(id, &Revision::from_object(&object))
                    .await?;
                context.count_write(&self.policy, "delete", id);
            }
            Fate::Released => {
                for label in ["policy-name", "policy-namespace", "rule-name"] {
                    object.remove_at(&["metadata", "labels"], &format!("{PREFIX}{label}"));
                }
                context.cluster.replace(id, &object).await?;
                context.count_write(&self.policy, "update", id);
            }
        }
        Ok(())
    }
}

/// RBAC refuses with one of the same codes, and only its words tell it apart.
fn is_denied_at_admission(error: &Error) -> bool {
    let is_refused = error.is_bad_request() || error.is_forbidden() || error.is_invalid();
    is_refused && !error.to_string().contains("cannot update resource")
}
