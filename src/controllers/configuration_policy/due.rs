//! Gives a policy's schedule what it needs from the cluster, and keeps the policy's watches.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use lintel_engine::model::PolicyId;
use lintel_engine::model::ocm::{ConfigurationPolicy, Interval};
use lintel_engine::ocm::Part;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};

use super::dependencies::{WatchStatus, dependency_of};
use super::schedule::{self, Now};
use super::{ConfigurationController, Error, PolicyState};
use crate::k8s::{self, Pages};

/// The digest of the selected namespaces if there is no selector, or if they cannot be listed.
const NO_SELECTION: u64 = 0;

fn namespace_list() -> ObjectId {
    ObjectId::collection("v1", "Namespace", "")
}

fn has_namespace_selector(policy: &ConfigurationPolicy) -> bool {
    policy
        .namespaces
        .as_ref()
        .is_ok_and(|selector| !selector.is_empty())
}

impl ConfigurationController {
    /// Returns the parts of a policy to evaluate now.
    pub(super) async fn due_parts(
        &self,
        state: &mut PolicyState,
        policy: &ConfigurationPolicy,
    ) -> Result<Vec<Part>, Error> {
        let PolicyState {
            loaded,
            stored,
            report,
            schedule,
            ..
        } = state;
        let id = &loaded.policy.id;
        let now = Now::read();
        let interval = schedule::interval(stored, policy);
        let changes = self.dependencies.take_changes(id);

        let mut is_all_due = schedule.is_whole_policy_due(policy.digest, interval, stored, now);
        let mut parts = Vec::new();
        if interval == Interval::Watch {
            let has_lost_a_kind = changes.keys().any(|changed| changed.name.is_empty());
            is_all_due |= has_lost_a_kind;
            schedule.add_waiting(
                changes
                    .keys()
                    .flat_map(|changed| report.affected_parts(changed)),
            );
            parts = schedule.take_due_parts(Instant::now());
        } else {
            // Without watches, only a change of the selected namespaces makes a policy due early.
            if !changes.is_empty() || !schedule.knows_selection() {
                schedule.request_selection_check();
            }
            if is_all_due || !schedule.take_due_parts(Instant::now()).is_empty() {
                let selection = match self.selection_digest(id, policy).await {
                    Ok(selection) => selection,
                    Err(error) => {
                        schedule.request_selection_check();
                        if !is_all_due {
                            return Err(Error::ListNamespaces(error));
                        }
                        // The evaluation reports the failure in the policy's status.
                        NO_SELECTION
                    }
                };
                is_all_due |= schedule.replace_selection(selection);
            }
        }

        let failed_parts = report.errors().map(|(part, class, _)| (part, class));
        parts.extend(schedule.due_retries(failed_parts, interval, now.instant));
        if parts.is_empty() {
            schedule.cancel_due_retry(now.instant);
        }
        if is_all_due {
            return Ok(vec![Part::POLICY]);
        }
        Ok(report.plannable_parts(parts, policy))
    }

    /// Lists the namespaces, and returns a digest of the names that the policy selects.
    async fn selection_digest(
        &self,
        id: &PolicyId,
        policy: &ConfigurationPolicy,
    ) -> Result<u64, k8s::Error> {
        let selector = match &policy.namespaces {
            Ok(selector) if !selector.is_empty() => selector,
            _ => return Ok(NO_SELECTION),
        };
        self.dependencies.add(id, &namespace_list()).await;

        let drops_terminating = self.drops_terminating();
        let target = &self.context.target;
        let resource = target.resource(Gvk::new("v1", "Namespace")).await?;
        let mut pages = Pages::new(&resource, "").metadata_only();
        let mut hasher = DefaultHasher::new();
        while let Some(page) = pages.next(target).await? {
            for namespace in page.iter() {
                if selector.selects(namespace, drops_terminating) {
                    namespace.name().hash(&mut hasher);
                }
            }
        }
        Ok(hasher.finish())
    }

    /// Keeps exactly the dependencies that the current results and the current interval need.
    pub(super) async fn update_dependencies(
        &self,
        state: &mut PolicyState,
        policy: &ConfigurationPolicy,
    ) {
        let mut needed = BTreeSet::new();
        let mut needs_polling = false;
        if schedule::interval(&state.stored, policy) == Interval::Watch {
            needed.extend(state.report.watched_lookups().filter_map(dependency_of));
            for dependency in &needed {
                let status = self.dependencies.add(state.id(), dependency).await;
                needs_polling |= status == WatchStatus::NeedsPolling;
            }
            state.schedule.forget_selection();
        } else if has_namespace_selector(policy) {
            needed.insert(namespace_list());
        }

        if needs_polling {
            state.schedule.start_polling(Instant::now());
        } else {
            state.schedule.stop_polling();
        }
        self.dependencies.retain(state.id(), &needed);
    }
}
