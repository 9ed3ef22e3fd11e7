//! Warns when a policy matches nothing because the plural of a custom kind had to be guessed.

use std::collections::{BTreeMap, BTreeSet};

use lintel_engine::model::{Policy, PolicySet};
use lintel_object::Fields;
use lintel_object::kinds::{self, Gvk};

use super::OfflineCluster;
use crate::k8s::Locked;

/// By API group, the kinds that were evaluated without their CustomResourceDefinition.
#[derive(Default)]
pub struct GuessedPlurals(Locked<BTreeMap<String, BTreeSet<String>>>);

impl GuessedPlurals {
    pub fn add(&self, gvk: Gvk) {
        let mut by_group = self.0.lock();
        let kinds = by_group.entry(gvk.group.into()).or_default();
        kinds.insert(gvk.kind.into());
    }
}

impl OfflineCluster {
    /// A warning for each kind whose guessed plural no policy names, if a policy names a resource
    /// of its group that no known kind has. That resource may well be this kind.
    pub fn unknown_plurals(&self, set: &PolicySet) -> Vec<String> {
        let mut warnings = Vec::new();
        for (group, guessed) in self.guessed_plurals.0.lock().iter() {
            let mut named = BTreeMap::new();
            for policy in set.policies() {
                for plural in plurals_named_by(policy, group) {
                    named.entry(plural).or_insert(&policy.id);
                }
            }
            let guesses: BTreeSet<_> = guessed.iter().map(|kind| kinds::plural_of(kind)).collect();
            let unexplained: Vec<_> = named
                .iter()
                .filter(|(plural, _)| !guesses.contains(**plural) && !self.knows(group, plural))
                .map(|(plural, policy)| format!("{policy} names `{plural}`"))
                .collect();

            for kind in guessed {
                let guess = kinds::plural_of(kind);
                if unexplained.is_empty() || named.contains_key(guess.as_str()) {
                    continue;
                }
                warnings.push(format!(
                    "the plural of {kind} in {group} is unknown, and was taken to be `{guess}`, \
                     but {}; give its CRD with --crd-paths, or among a test's resources",
                    unexplained.join(" and ")
                ));
            }
        }
        warnings
    }

    fn knows(&self, group: &str, plural: &str) -> bool {
        kinds::by_plural(group, plural).is_some()
            || self.all_crds().any(|crd| {
                crd.text(&["spec", "group"]) == group
                    && crd.text(&["spec", "names", "plural"]) == plural
            })
    }
}

/// The resources of `group` that the policy's `matchConstraints` name, other than by a wildcard.
fn plurals_named_by<'p>(policy: &'p Policy, group: &str) -> impl Iterator<Item = &'p str> {
    policy
        .rules
        .iter()
        .flat_map(|rule| &rule.constraints)
        .flat_map(|constraints| &constraints.resource_rules)
        .filter(move |rule| rule.api_groups.iter().any(|named| named == group))
        .flat_map(|rule| &rule.resources)
        .filter_map(|resource| resource.split('/').next())
        .filter(|plural| *plural != "*")
}
