//! Summarises the results of a template's targets as one status condition.

use std::collections::{BTreeMap, BTreeSet};

use super::outcome::{Observation, Outcome, State};
use super::{Part, Report};
use crate::model::ocm::ObjectTemplate;

pub const COMPLIANT: &str = "Compliant";
pub const NON_COMPLIANT: &str = "NonCompliant";

/// A condition in `status.compliancyDetails`.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub is_compliant: bool,
    pub reason: String,
    pub message: String,
}

/// The compliance state as a status spells it.
pub fn compliance_state(is_compliant: bool) -> &'static str {
    if is_compliant {
        COMPLIANT
    } else {
        NON_COMPLIANT
    }
}

impl Report {
    /// Returns a template's condition at each step, oldest first. Targets can have different
    /// numbers of steps, and are aligned so that their last steps coincide.
    pub(super) fn conditions(&self, index: usize, template: &ObjectTemplate) -> Vec<Condition> {
        let resource = self.api_resource(index);
        let plural = resource.map_or("", |resource| &resource.plural);
        let outcomes: Vec<_> = self
            .entries_within(&Part::template(index))
            .filter_map(|(_, entry)| entry.outcome())
            .collect();
        let Some(step_count) = outcomes.iter().map(|outcome| outcome.steps.len()).max() else {
            return vec![self.condition_without_targets(index, template, plural)];
        };

        let mut conditions = Vec::new();
        for steps_from_end in (0..step_count).rev() {
            let results = outcomes.iter().filter_map(|&outcome| {
                let observation = outcome.steps.iter().nth_back(steps_from_end)?;
                Some((outcome, observation))
            });
            conditions.push(summarize(plural, results));
        }
        conditions
    }

    /// The condition of a template that was compared with no object.
    fn condition_without_targets(
        &self,
        index: usize,
        template: &ObjectTemplate,
        plural: &str,
    ) -> Condition {
        let mut not_forbidden_in = BTreeSet::new();
        let mut has_skipped = false;
        let mut has_namespaces = false;
        for (part, entry) in self.entries_within(&Part::template(index)) {
            has_namespaces |= part.namespace.is_some();
            match &entry.state {
                State::NotForbidden(id) => {
                    not_forbidden_in.insert(id.namespace.as_str());
                }
                State::Skipped => has_skipped = true,
                _ => {}
            }
        }

        let kind = template.kind();
        let message = if !not_forbidden_in.is_empty() {
            let namespaces = namespace_clause(&not_forbidden_in);
            format!("{plural} missing as expected{namespaces}")
        } else if has_skipped {
            format!("All objects of kind {kind} were skipped by the `skipObject` template function")
        } else if has_namespaces {
            format!("No objects of kind {kind} were matched from the policy objectSelector")
        } else {
            let name = template.name.as_literal().unwrap_or_default();
            let source = "from the policy namespaceSelector nor the object metadata";
            return Condition {
                is_compliant: false,
                reason: "K8s missing namespace".into(),
                message: missing_namespace_message(name, kind, source),
            };
        };
        Condition {
            is_compliant: true,
            reason: String::new(),
            message,
        }
    }
}

/// For each object name, or each list of an unnamed template's matches, the namespaces it is in.
type NamespacesByName<'a> = BTreeMap<String, BTreeSet<&'a str>>;

/// Combines one observation for each target into a condition. If there are any violations, the
/// compliant targets are not mentioned.
pub fn summarize<'a>(
    plural: &str,
    results: impl Iterator<Item = (&'a Outcome, &'a Observation)> + Clone,
) -> Condition {
    let is_compliant = results
        .clone()
        .all(|(_, observation)| observation.is_compliant());

    let mut groups: BTreeMap<&Observation, NamespacesByName> = BTreeMap::new();
    for (outcome, observation) in results {
        if observation.is_compliant() != is_compliant {
            continue;
        }
        let group = groups.entry(observation).or_default();
        let Some(target) = &outcome.target else {
            continue;
        };
        let names = if outcome.matching_names.is_empty() {
            target.name.clone()
        } else {
            outcome.matching_names.join(", ")
        };
        group.entry(names).or_default().insert(&target.namespace);
    }

    // Duplicates are found by object reason, so a condition reason can appear twice.
    let mut distinct: Vec<&Observation> = groups.keys().copied().collect();
    distinct.dedup_by_key(|observation| observation.object_reason());
    let reasons: Vec<_> = distinct
        .into_iter()
        .map(Observation::condition_reason)
        .collect();
    let clauses: Vec<_> = groups
        .iter()
        .flat_map(|(observation, objects)| clauses(plural, observation, objects))
        .collect();
    Condition {
        is_compliant,
        reason: reasons.join("; "),
        message: clauses.join("; "),
    }
}

/// Describes the objects that share an observation. Names that occur in the same namespaces share a
/// clause, such as `pods [a, b] not found in namespaces: x, y`.
fn clauses(plural: &str, observation: &Observation, objects: &NamespacesByName) -> Vec<String> {
    if let Observation::Other { message, .. } = observation {
        return vec![message.clone()];
    }

    let mut names_by_namespaces: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (name, namespaces) in objects {
        let namespaces = namespace_clause(namespaces);
        names_by_namespaces
            .entry(namespaces)
            .or_default()
            .push(name);
    }

    let phrase = observation.phrase();
    let mut clauses = Vec::new();
    for (namespaces, names) in names_by_namespaces {
        let names = names.join(", ");
        if names.is_empty() {
            clauses.push(format!("{plural} {phrase}{namespaces}"));
        } else {
            clauses.push(format!("{plural} [{names}] {phrase}{namespaces}"));
        }
    }
    clauses
}

/// The end of a clause, with its leading space. It is empty for cluster-scoped objects.
fn namespace_clause(namespaces: &BTreeSet<&str>) -> String {
    let namespaces: Vec<_> = namespaces.iter().copied().collect();
    match namespaces.as_slice() {
        [""] => String::new(),
        [only] => format!(" in namespace {only}"),
        several => format!(" in namespaces: {}", several.join(", ")),
    }
}

/// The message for a namespaced object without a namespace. `source` says where one was expected.
pub fn missing_namespace_message(name: &str, kind: &str, source: &str) -> String {
    let space = if name.is_empty() { "" } else { " " };
    format!("namespaced object {name}{space}of kind {kind} has no namespace specified {source}")
}
