//! The ledger entries of mutation annotations, and the decisions about their removal, without I/O.

use std::collections::BTreeSet;
use std::time::Duration;

use http::StatusCode;
use lintel_engine::model::{Policy, PolicyKind};
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::{ObjectId, glob};
use serde::{Deserialize, Serialize};

use crate::k8s::{self, Discovery, Resource};
use crate::policies::PolicySource;

/// How long after a policy's deletion new annotations may still appear. Another replica may learn
/// of the deletion later, and a request that it has admitted is stored later still.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
const PAGE_DELAY: Duration = Duration::from_millis(100);
const MIN_BACKOFF: Duration = Duration::from_secs(2);
const MAX_BACKOFF: Duration = Duration::from_secs(300);
/// An entry whose kinds exceed this size names all kinds instead, so that edits of a policy cannot
/// make it grow without limit.
const MAX_KIND_BYTES: usize = 16 << 10;
/// Kubernetes copies the annotations of the first kind to objects of the second, in `apps/v1`.
const INHERITING_KINDS: [(&str, &str); 3] = [
    ("Deployment", "ReplicaSet"),
    ("DaemonSet", "ControllerRevision"),
    ("StatefulSet", "ControllerRevision"),
];

/// The stored record of which objects may carry one policy's annotation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LedgerEntry {
    /// `None` for a policy from a file.
    policy: Option<ObjectId>,
    /// Kind selectors, as in `match`. A kind stays here after the policy stops naming it.
    kinds: BTreeSet<String>,
}

/// A resource whose objects may carry the annotation.
pub struct Target {
    pub resource: Resource,
    /// Whether the policy named the kind itself, and not by a wildcard.
    is_named: bool,
}

impl LedgerEntry {
    pub fn from_policy(policy: &Policy) -> Self {
        let is_stored = !policy.uid.is_empty();
        Self {
            policy: is_stored.then(|| ObjectId {
                api_version: policy.api_version.clone(),
                ..policy.id.object_id()
            }),
            kinds: policy
                .mutated_kinds()
                .iter()
                .map(KindSelector::to_string)
                .collect(),
        }
    }

    /// Returns this entry with the kinds of the stored one added, or `None` if there are no kinds.
    pub fn merged_with(&self, stored: Option<Self>) -> Option<Self> {
        let mut merged = self.clone();
        if let Some(stored) = stored {
            merged.kinds.extend(stored.kinds);
        }
        if merged.kinds.iter().map(String::len).sum::<usize>() > MAX_KIND_BYTES {
            merged.kinds = BTreeSet::from(["*".into()]);
        }
        (!merged.kinds.is_empty()).then_some(merged)
    }

    /// Returns the namespace that the policy was confined to, or `""` if there is none.
    pub fn namespace(&self) -> &str {
        let Some(id) = &self.policy else {
            return "";
        };
        match PolicyKind::from_name(&id.kind) {
            // A ConfigurationPolicy is stored in a namespace, but acts on the whole cluster.
            Some(PolicyKind::Configuration(_)) => "",
            _ => &id.namespace,
        }
    }

    pub fn targets(&self, discovery: &Discovery) -> Vec<Target> {
        let selectors: Vec<_> = self
            .kinds
            .iter()
            .filter_map(|kind| KindSelector::parse(kind))
            .collect();
        let inheriting: Vec<_> = INHERITING_KINDS
            .iter()
            .filter(|(parent, _)| selectors.iter().any(|selector| selector.kind == *parent))
            .map(|(_, child)| KindSelector::from_gvk(Gvk::new("apps/v1", child)))
            .collect();

        let mut targets = Vec::new();
        for resource in discovery.listable_kinds(selectors.iter().chain(&inheriting)) {
            if resource.namespaced || self.namespace().is_empty() {
                let is_named = selectors.iter().any(|selector| {
                    !glob::has_wildcard(&selector.kind) && selector.matches_kind(resource.gvk())
                });
                targets.push(Target { resource, is_named });
            }
        }
        targets
    }
}

impl Target {
    /// Whether an error from a list or a patch makes the pass fail. lintel needs to be able to
    /// patch only the kinds that the policy named.
    pub fn counts_as_failure(&self, error: &k8s::Error) -> bool {
        let is_not_permitted =
            error.is_forbidden() || error.has_code(StatusCode::METHOD_NOT_ALLOWED);
        !error.is_not_found() && (self.is_named || !is_not_permitted)
    }
}

/// How to tell whether the policy of an unused entry was deleted.
#[derive(Debug, PartialEq)]
pub enum DeletionCheck<'a> {
    Deleted,
    /// The policy came from another source than the one that lintel reads, so it may still exist.
    Unknown,
    ReadLive(&'a ObjectId),
}

pub fn deletion_check(entry: &LedgerEntry, source: PolicySource) -> DeletionCheck<'_> {
    match (&entry.policy, source) {
        (None, PolicySource::Files) => DeletionCheck::Deleted,
        (Some(id), PolicySource::Cluster) => DeletionCheck::ReadLive(id),
        (None, PolicySource::Cluster) | (Some(_), PolicySource::Files) => DeletionCheck::Unknown,
    }
}

/// The state of a pass after one page.
pub struct PassProgress {
    pub is_finished: bool,
    pub has_failed: bool,
    pub has_removed_any: bool,
    /// How long after the policy's deletion was noticed the pass started.
    pub started_after: Duration,
    pub time_since_deletion: Duration,
}

/// What follows a page.
#[derive(Debug, PartialEq)]
pub enum Next {
    /// Go on with this pass, or start another if it is finished.
    ContinueAfter(Duration),
    RemoveEntry,
}

/// An entry is removed only after a complete pass that started after the grace period, and that
/// neither failed nor found an annotation.
pub fn next(pass: &PassProgress) -> Next {
    if !pass.is_finished {
        Next::ContinueAfter(PAGE_DELAY)
    } else if pass.has_failed {
        Next::ContinueAfter(pass.time_since_deletion.clamp(MIN_BACKOFF, MAX_BACKOFF))
    } else if pass.has_removed_any || pass.started_after < GRACE_PERIOD {
        Next::ContinueAfter(GRACE_PERIOD)
    } else {
        Next::RemoveEntry
    }
}

#[cfg(test)]
mod tests {
    use kube::core::Status;
    use serde_json::json;

    use super::*;
    use crate::k8s::fake::config_maps;

    fn entry(policy_kind: &str, namespace: &str, kinds: &[&str]) -> LedgerEntry {
        LedgerEntry {
            policy: Some(ObjectId::new("kyverno.io/v1", policy_kind, namespace, "p")),
            kinds: kinds.iter().map(|kind| (*kind).into()).collect(),
        }
    }

    #[test]
    fn the_stored_format_is_stable() {
        let policy = json!({
            "apiVersion": "kyverno.io/v1",
            "kind": "Policy",
            "namespace": "shop",
            "name": "p",
        });
        let expected = json!({"policy": policy, "kinds": ["Pod"]});
        assert_eq!(json!(entry("Policy", "shop", &["Pod"])), expected);
    }

    #[test]
    fn kinds_accumulate_until_they_become_a_wildcard() {
        let with = |kinds: &[&str]| entry("ClusterPolicy", "", kinds);
        let huge = "K".repeat(MAX_KIND_BYTES);
        let cases = [
            // current, stored, expected
            (with(&[]), None, None),
            (with(&["Pod"]), None, Some(with(&["Pod"]))),
            (with(&[]), Some(with(&["Job"])), Some(with(&["Job"]))),
            (
                with(&["Pod"]),
                Some(with(&["Job"])),
                Some(with(&["Job", "Pod"])),
            ),
            (with(&["Pod"]), Some(with(&[&huge])), Some(with(&["*"]))),
        ];
        for (current, stored, expected) in cases {
            assert_eq!(current.merged_with(stored), expected);
        }
    }

    #[test]
    fn targets_include_inheriting_kinds_and_respect_the_namespace() {
        let resource = |group: &str, kind: &str, namespaced| Resource {
            group: group.into(),
            kind: kind.into(),
            namespaced,
            ..config_maps()
        };
        let discovery = Discovery {
            resources: vec![
                resource("", "Node", false),
                resource("apps", "Deployment", true),
                resource("apps", "ReplicaSet", true),
            ],
        };
        let cases = [
            (
                entry("ClusterPolicy", "", &["Deployment"]),
                vec![("Deployment", true), ("ReplicaSet", false)],
            ),
            (entry("ClusterPolicy", "", &["No*"]), vec![("Node", false)]),
            (entry("Policy", "shop", &["Node"]), vec![]),
            (
                entry("ConfigurationPolicy", "shop", &["Node"]),
                vec![("Node", true)],
            ),
        ];
        for (entry, expected) in cases {
            let targets = entry.targets(&discovery);
            let actual: Vec<_> = targets
                .iter()
                .map(|target| (&*target.resource.kind, target.is_named))
                .collect();
            assert_eq!(actual, expected);
        }
    }

    #[test]
    fn a_missing_permission_fails_a_pass_only_for_a_named_kind() {
        // code, fails for a named kind, fails for another kind
        let cases = [
            (404, false, false),
            (403, true, false),
            (405, true, false),
            (500, true, true),
        ];
        for (code, if_named, otherwise) in cases {
            let error = k8s::Error::Api(
                Status {
                    code,
                    ..Status::default()
                }
                .boxed(),
            );
            let target = |is_named| Target {
                resource: config_maps(),
                is_named,
            };
            assert_eq!(target(true).counts_as_failure(&error), if_named, "{code}");
            assert_eq!(target(false).counts_as_failure(&error), otherwise, "{code}");
        }
    }

    #[test]
    fn a_policy_from_another_source_never_counts_as_deleted() {
        let stored = entry("ClusterPolicy", "", &["Pod"]);
        let from_file = LedgerEntry {
            policy: None,
            ..stored.clone()
        };
        let id = stored.policy.as_ref().unwrap();
        assert_eq!(
            deletion_check(&stored, PolicySource::Cluster),
            DeletionCheck::ReadLive(id)
        );
        assert_eq!(
            deletion_check(&stored, PolicySource::Files),
            DeletionCheck::Unknown
        );
        assert_eq!(
            deletion_check(&from_file, PolicySource::Files),
            DeletionCheck::Deleted
        );
        assert_eq!(
            deletion_check(&from_file, PolicySource::Cluster),
            DeletionCheck::Unknown
        );
    }

    #[test]
    fn an_entry_is_removed_only_after_a_late_pass_that_finds_nothing() {
        let clean = |seconds| PassProgress {
            is_finished: true,
            has_failed: false,
            has_removed_any: false,
            started_after: Duration::from_secs(seconds),
            time_since_deletion: Duration::from_secs(seconds),
        };
        let failed = |seconds| PassProgress {
            has_failed: true,
            ..clean(seconds)
        };
        assert_eq!(next(&clean(10)), Next::RemoveEntry);

        let cases = [
            (clean(9), GRACE_PERIOD),
            (
                PassProgress {
                    has_removed_any: true,
                    ..clean(10)
                },
                GRACE_PERIOD,
            ),
            (
                PassProgress {
                    is_finished: false,
                    ..clean(10)
                },
                PAGE_DELAY,
            ),
            (
                PassProgress {
                    is_finished: false,
                    ..failed(10)
                },
                PAGE_DELAY,
            ),
            (failed(0), MIN_BACKOFF),
            (failed(40), Duration::from_secs(40)),
            (failed(9000), MAX_BACKOFF),
        ];
        for (pass, delay) in cases {
            assert_eq!(next(&pass), Next::ContinueAfter(delay));
        }
    }
}
