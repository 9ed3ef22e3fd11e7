//! Checks that every Kyverno policy in the cluster compiles.

use std::collections::HashSet;
use std::sync::Arc;

use lintel_engine::dialect::classic::{check_global_entry, cleanup};
use lintel_engine::dialect::{self, Document, GLOBAL_ENTRY_KIND, KYVERNO_GROUPS};
use lintel_engine::model::{Exception, Policy, PolicyKind, PolicySet};
use lintel_object::{FieldError, Fields, ObjectId};
use serde_json::Value;

use super::{Preflight, Severity, Topic};
use crate::config::settings::Settings;

/// The documents that lintel would run.
#[derive(Default)]
struct Compiled {
    policies: Vec<Arc<Policy>>,
    exceptions: Vec<Arc<Exception>>,
    cleanup_policies: Vec<Policy>,
}

impl Preflight {
    /// Reports the documents that lintel would reject. Returns the policies and exceptions that
    /// would be in force, and separately the cleanup policies and DeletingPolicies.
    pub(super) async fn check_policies(
        &mut self,
        settings: &Settings,
    ) -> anyhow::Result<(PolicySet, Vec<Policy>)> {
        let discovery = self.cluster.discovery();
        let mut compiled = Compiled::default();
        let mut listed_kinds = HashSet::new();
        for resource in &discovery.resources {
            let holds_policy = KYVERNO_GROUPS.contains(&resource.group.as_str())
                && resource.kind != "UpdateRequest";
            // Discovery has an entry for each version of a kind.
            if !holds_policy || !listed_kinds.insert((&resource.group, &resource.kind)) {
                continue;
            }

            let api_version = resource.gvk().api_version();
            for stored in self.list(&api_version, &resource.kind, "").await? {
                let cleaned = self.cluster.without_unknown_defaults(&stored).await?;
                let document = cleaned.unwrap_or(stored);
                let id = ObjectId::from_object(&document);
                if let Err(error) = compiled.add(&document, settings) {
                    self.add_finding(Topic::Policy, Severity::Blocker, &id, error);
                }
                self.check_account_references(&id, &document.at(&["spec"]).to_string());
            }
        }

        let set = PolicySet::new(compiled.policies, compiled.exceptions);
        Ok((set, compiled.cleanup_policies))
    }
}

impl Compiled {
    fn add(&mut self, document: &Value, settings: &Settings) -> Result<(), FieldError> {
        if document.kind() == GLOBAL_ENTRY_KIND {
            return check_global_entry(document);
        }
        let kind = PolicyKind::from_name(document.kind());
        if let Some(PolicyKind::Cleanup(_) | PolicyKind::Deleting(_)) = kind {
            let cleanup = cleanup::compile(document)?;
            self.cleanup_policies.push(cleanup.policy);
            return cleanup.schedule.check_against_kyverno();
        }

        match dialect::compile(document)? {
            Some(Document::Policy(policy)) => self.policies.push(policy.into()),
            Some(Document::Exception(exception)) => {
                let warning = settings.ignored_exception_warning(document.namespace());
                if warning.is_none() {
                    self.exceptions.push(exception.into());
                }
            }
            Some(Document::Binding(_)) | None => {}
        }
        Ok(())
    }
}
