//! Whether everything that Kyverno has stored compiles.

use lintel_engine::dialect;
use lintel_engine::dialect::Document;
use lintel_engine::dialect::classic::{check_global_entry, cleanup};
use lintel_engine::model::{Policy, PolicySet};
use lintel_object::{Fields, ObjectId};

use super::{Preflight, Topic};
use crate::config::settings::Settings;

impl Preflight {
    /// Gives the policies and exceptions that would be in force, and the cleanup policies.
    pub(super) async fn policies(
        &mut self,
        settings: &Settings,
    ) -> anyhow::Result<(PolicySet, Vec<Policy>)> {
        let discovery = self.cluster.discovery();
        let mut seen = Vec::new();
        let mut policies = Vec::new();
        let mut exceptions = Vec::new();
        let mut cleanups = Vec::new();
        let groups = ["kyverno.io", "policies.kyverno.io"];
        for kind in discovery
            .0
            .iter()
            .filter(|it| groups.contains(&it.group.as_str()) && it.kind != "UpdateRequest")
        {
            if seen.contains(&(&kind.group, &kind.kind)) {
                continue;
            }
            seen.push((&kind.group, &kind.kind));
            for document in self.all(&kind.gvk().api_version(), &kind.kind, "").await? {
                let document = self
                    .cluster
                    .without_unknown_defaults(&document)
                    .await?
                    .unwrap_or(document);
                let compiled = match document.kind() {
                    "GlobalContextEntry" => check_global_entry(&document),
                    kind if kind.ends_with("CleanupPolicy") || kind.ends_with("DeletingPolicy") => {
                        cleanup::compile(&document).and_then(|cleanup| {
                            cleanups.push(cleanup.policy);
                            cleanup.schedule.check_against_kyverno()
                        })
                    }
                    _ => dialect::compile(&document).map(|compiled| match compiled {
                        Some(Document::Policy(policy)) => policies.push(policy.into()),
                        Some(Document::Exception(exception))
                            if settings
                                .ignored_exception_warning(document.namespace())
                                .is_none() =>
                        {
                            exceptions.push(exception.into());
                        }
                        _ => {}
                    }),
                };
                compiled.unwrap_or_else(|fault| {
                    self.note(Topic::Policy, true, ObjectId::from_object(&document), fault)
                });
                self.note_accounts(
                    ObjectId::from_object(&document),
                    &document.at(&["spec"]).to_string(),
                );
            }
        }
        Ok((PolicySet::new(policies, exceptions), cleanups))
    }
}
