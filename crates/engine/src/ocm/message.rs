//! The results of one template, folded into its one condition.

use std::collections::{BTreeMap, BTreeSet};

use super::evaluate::without_namespace;
use super::outcome::{Note, Outcome, State};
use super::{Part, Report};
use crate::dialect::ocm::ObjectTemplate;

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub is_compliant: bool,
    pub reason: String,
    pub message: String,
}

pub fn state(is_compliant: bool) -> &'static str {
    if is_compliant {
        "Compliant"
    } else {
        "NonCompliant"
    }
}

impl Report {
    /// A template's condition at each step. The targets' steps are aligned at their ends.
    pub(super) fn conditions(&self, index: usize, template: &ObjectTemplate) -> Vec<Condition> {
        let plural = self.served(index).map_or("", |served| &served.plural);
        let outcomes: Vec<_> = self
            .within(&Part::template(index))
            .filter_map(|(_, entry)| entry.outcome())
            .collect();
        let Some(steps) = outcomes.iter().map(|outcome| outcome.steps.len()).max() else {
            return vec![self.without_targets(index, template, plural)];
        };
        let before_last = |back| {
            fold(
                plural,
                outcomes
                    .iter()
                    .filter_map(|it| Some((*it, it.steps.iter().nth_back(back)?))),
            )
        };
        (0..steps).rev().map(before_last).collect()
    }

    fn without_targets(&self, index: usize, template: &ObjectTemplate, plural: &str) -> Condition {
        let states = self
            .within(&Part::template(index))
            .map(|(_, entry)| &entry.state);
        let kind = template.kind();
        let spared = states.clone().filter_map(|it| {
            if let State::Spared(id) = it {
                Some(&*id.namespace)
            } else {
                None
            }
        });
        let spared: BTreeSet<_> = spared.collect();
        let message = if !spared.is_empty() {
            format!("{plural} missing as expected{}", place(&spared))
        } else if states.clone().any(|state| matches!(state, State::Skipped)) {
            format!("All objects of kind {kind} were skipped by the `skipObject` template function")
        } else if states.count() > 1 {
            format!("No objects of kind {kind} were matched from the policy objectSelector")
        } else {
            let source = "from the policy namespaceSelector nor the object metadata";
            let message =
                without_namespace(template.name.literal().unwrap_or_default(), kind, source);
            return Condition {
                is_compliant: false,
                reason: "K8s missing namespace".into(),
                message,
            };
        };
        Condition {
            is_compliant: true,
            reason: String::new(),
            message,
        }
    }
}

/// If there are violations, only they are told.
pub fn fold<'a>(
    plural: &str,
    results: impl Iterator<Item = (&'a Outcome, &'a Note)> + Clone,
) -> Condition {
    let is_compliant = results.clone().all(|(_, note)| note.is_compliant());
    let mut groups = BTreeMap::<&Note, BTreeMap<String, BTreeSet<&str>>>::new();
    for (outcome, note) in results.filter(|(_, note)| note.is_compliant() == is_compliant) {
        let names = if outcome.matches.is_empty() {
            outcome.id.name.clone()
        } else {
            outcome.matches.join(", ")
        };
        groups
            .entry(note)
            .or_default()
            .entry(names)
            .or_default()
            .insert(&outcome.id.namespace);
    }
    let mut reasons: Vec<_> = groups.keys().map(|note| note.words()).collect();
    reasons.dedup_by_key(|(own, ..)| *own);
    let mut clauses = Vec::new();
    for (note, namespaces_by_names) in &groups {
        let phrase = note.words().2;
        if let Note::Other { .. } = note {
            clauses.push(phrase.to_owned());
            continue;
        }
        let mut names_by_place = BTreeMap::<_, Vec<&str>>::new();
        for (names, namespaces) in namespaces_by_names {
            names_by_place
                .entry(place(namespaces))
                .or_default()
                .push(names);
        }
        clauses.extend(names_by_place.into_iter().map(|(place, names)| {
            match names.join(", ").as_str() {
                "" => format!("{plural} {phrase}{place}"),
                names => format!("{plural} [{names}] {phrase}{place}"),
            }
        }));
    }
    let reasons: Vec<_> = reasons.into_iter().map(|(_, reason, _)| reason).collect();
    Condition {
        is_compliant,
        reason: reasons.join("; "),
        message: clauses.join("; "),
    }
}

fn place(namespaces: &BTreeSet<&str>) -> String {
    match namespaces.iter().copied().collect::<Vec<_>>().as_slice() {
        [""] => String::new(),
        [only] => format!(" in namespace {only}"),
        several => format!(" in namespaces: {}", several.join(", ")),
    }
}
