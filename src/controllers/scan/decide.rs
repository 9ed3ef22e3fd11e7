//! Which kinds and objects need a scan, without I/O.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use lintel_engine::model::{Phase, Policy, PolicySet, Rule};
use lintel_object::{Fields, ObjectId, digest};
use serde_json::Value;

use crate::k8s::Discovery;
use crate::reports::can_have_report;

/// A summary of what one set of policies scans and reports on. Comparing two tells which sweeps a
/// change of policies needs.
#[derive(Default)]
pub struct Coverage {
    /// Each scanned kind, with the digest of the policies and exceptions that apply to it.
    kinds: HashMap<ObjectId, u64>,
    /// A digest for each combination of policy, rule and kind that can have results in a report.
    rules: BTreeSet<u64>,
}

impl Coverage {
    pub fn new(set: &PolicySet, discovery: &Discovery, now: Timestamp) -> Self {
        let scanning_rules = reporting_rules(set)
            .filter(|(policy, rule)| policy.scans_rule(rule))
            .map(|(_, rule)| rule);
        let kinds = discovery
            .kinds_matched_by(scanning_rules)
            .iter()
            .filter(|resource| can_have_report(resource.gvk()))
            .map(|resource| {
                (
                    resource.scope(""),
                    policies_digest(set, &resource.kind, now),
                )
            })
            .collect();
        Self {
            kinds,
            ..Self::without_scans(set)
        }
    }

    /// Returns the coverage when scans are turned off, and all results come from requests.
    pub fn without_scans(set: &PolicySet) -> Self {
        let mut rules = BTreeSet::new();
        for (policy, rule) in reporting_rules(set) {
            for kind in rule.matches.kinds() {
                rules.insert(digest((&policy.id, &rule.name, kind.to_string())));
            }
        }
        Self {
            kinds: HashMap::new(),
            rules,
        }
    }

    /// Returns the scanned kinds, as watch scopes.
    pub fn kinds(&self) -> impl Iterator<Item = &ObjectId> {
        self.kinds.keys()
    }

    /// Whether the objects of a kind may get other results than under `previous`.
    pub fn has_changed_for(&self, kind: &ObjectId, previous: &Self) -> bool {
        self.kinds.get(kind) != previous.kinds.get(kind)
    }

    /// Whether reports may have results of rules that only `previous` has.
    pub fn lacks_rules_of(&self, previous: &Self) -> bool {
        !previous.rules.is_subset(&self.rules)
    }
}

fn reporting_rules(set: &PolicySet) -> impl Iterator<Item = (&Policy, &Rule)> {
    set.policies()
        .iter()
        .filter(|policy| !policy.report.is_disabled)
        .flat_map(|policy| policy.rules.iter().map(move |rule| (&**policy, rule)))
}

/// Returns the rules that scan a kind. The rules of one policy and phase are adjacent.
fn rules_scanning<'a>(
    set: &'a PolicySet,
    kind: &'a str,
) -> impl Iterator<Item = (&'a Policy, &'a Rule)> {
    [Phase::Validate, Phase::Mutate]
        .into_iter()
        .flat_map(move |phase| set.candidates(phase, kind))
        .flat_map(|(policy, rules)| rules.map(move |rule| (policy, rule)))
        .filter(|(policy, rule)| policy.scans_rule(rule))
}

/// Returns a digest of the policies that scan a kind, and of the exceptions to their rules. An
/// exception is identified by its address, as it is compiled again whenever it changes.
fn policies_digest(set: &PolicySet, kind: &str, now: Timestamp) -> u64 {
    let rules: Vec<_> = rules_scanning(set, kind).collect();
    let mut digests = Vec::new();
    for rules in rules.chunk_by(|(left, _), (right, _)| std::ptr::eq(*left, *right)) {
        let exceptions: Vec<_> = set
            .exceptions
            .iter()
            .filter(|exception| !exception.has_expired(now))
            .filter(|exception| {
                rules
                    .iter()
                    .any(|(policy, rule)| exception.names(policy, rule))
            })
            .map(Arc::as_ptr)
            .collect();
        let version = rules
            .first()
            .map(|(policy, _)| (&policy.uid, policy.digest));
        digests.push(digest((version, exceptions)));
    }
    digest(digests)
}

/// Whether a scan in `namespace` evaluates policies or exceptions that are stored there.
pub fn has_tenant_rules(set: &PolicySet, kind: &str, namespace: &str) -> bool {
    set.has_confined_exceptions(namespace)
        || rules_scanning(set, kind)
            .any(|(policy, _)| policy.namespace.as_deref() == Some(namespace))
}

/// Returns a digest that changes with every part of an object that the scanning rules can read.
///
/// The generation ignores the status and the managed fields, so it is used where no rule reads
/// them. An object that changes only there is then not scanned again.
pub fn object_digest(object: &Value, set: &PolicySet) -> u64 {
    let reads_beyond_generation = rules_scanning(set, object.kind())
        .any(|(_, rule)| rule.reads.status || rule.reads.managed_fields);
    match object.at(&["metadata", "generation"]).as_u64() {
        Some(generation) if !reads_beyond_generation => digest((
            generation,
            object.labels(),
            object.at(&["metadata", "annotations"]),
        )),
        _ => digest(object.resource_version()),
    }
}

/// Returns a digest of report results without their timestamps.
pub fn results_digest(results: &[Value]) -> u64 {
    let fields: Vec<_> = results
        .iter()
        .flat_map(|result| result.entries(&[]))
        .filter(|(field, _)| *field != "timestamp")
        .collect();
    digest(fields)
}

#[cfg(test)]
mod tests {
    use lintel_engine::dialect;
    use lintel_object::{json, yaml};
    use serde_json::json;

    use super::*;
    use crate::k8s::Resource;
    use crate::k8s::fake::config_maps;

    const POLICY: &str = r"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: p
spec:
  background: true
  rules:
    - name: first
      match:
        resources:
          kinds: [ConfigMap]
      validate:
        pattern:
          data:
            owner: '?*'
";

    /// Returns a set of [`POLICY`] with some text replaced.
    fn set_with(from: &str, to: &str) -> PolicySet {
        let document = yaml::parse(&POLICY.replace(from, to)).unwrap();
        let policy = dialect::compile_kyverno_policy(&document).unwrap();
        PolicySet::new(vec![policy.into()], Vec::new())
    }

    fn original() -> PolicySet {
        set_with("", "")
    }

    #[test]
    fn an_edit_of_a_policy_causes_the_sweeps_that_it_needs() {
        let events = Resource {
            kind: "Event".into(),
            plural: "events".into(),
            ..config_maps()
        };
        let discovery = Discovery {
            resources: vec![config_maps(), events],
        };
        let previous = Coverage::new(&original(), &discovery, Timestamp::UNIX_EPOCH);
        let no_reports = "name: p\n  labels: {reports.kyverno.io/disabled: ''}";
        let cases = [
            // edit, kinds to scan again, whether to prune reports
            (("", ""), vec![], false),
            (("owner", "team"), vec!["ConfigMap"], false),
            (("first", "renamed"), vec!["ConfigMap"], true),
            (("background: true", "background: false"), vec![], false),
            (("[ConfigMap]", "[Event]"), vec![], true),
            (("name: p", no_reports), vec![], true),
        ];
        for ((from, to), expected, prunes) in cases {
            let current = Coverage::new(&set_with(from, to), &discovery, Timestamp::UNIX_EPOCH);
            let changed: Vec<_> = current
                .kinds()
                .filter(|kind| current.has_changed_for(kind, &previous))
                .map(|kind| kind.kind.as_str())
                .collect();
            assert_eq!(changed, expected, "{to}");
            assert_eq!(current.lacks_rules_of(&previous), prunes, "{to}");
        }
        assert_eq!(Coverage::without_scans(&original()).kinds().count(), 0);
    }

    #[test]
    fn an_object_is_scanned_again_only_if_a_rule_can_see_the_change() {
        let reads_status = set_with(" data:", " status:");
        let cases = [
            // set, generation, change to the metadata, whether it is scanned again
            (&original(), json!(1), "resourceVersion: '2'", false),
            (&original(), json!(1), "generation: 2", true),
            (&original(), json!(1), "labels: {a: b}", true),
            (&original(), json!(1), "annotations: {a: b}", true),
            (&original(), Value::Null, "resourceVersion: '2'", true),
            (&reads_status, json!(1), "resourceVersion: '2'", true),
        ];
        for (set, generation, change, expected) in cases {
            let metadata = json!({"generation": generation, "resourceVersion": "1"});
            let before = json!({"kind": "ConfigMap", "metadata": metadata});
            let mut after = before.clone();
            json::overlay(&mut after["metadata"], &yaml::parse(change).unwrap());
            let differs = object_digest(&before, set) != object_digest(&after, set);
            assert_eq!(differs, expected, "{change}");
        }
    }

    #[test]
    fn only_a_policy_in_the_namespace_is_a_tenant_rule() {
        let namespaced = set_with(
            "ClusterPolicy\nmetadata:",
            "Policy\nmetadata:\n  namespace: shop",
        );
        assert!(has_tenant_rules(&namespaced, "ConfigMap", "shop"));
        assert!(!has_tenant_rules(&namespaced, "ConfigMap", "other"));
        assert!(!has_tenant_rules(&namespaced, "Secret", "shop"));
        assert!(!has_tenant_rules(&original(), "ConfigMap", "shop"));
    }

    #[test]
    fn a_new_timestamp_alone_is_no_new_result() {
        let digest_for =
            |result, time| results_digest(&[json!({"result": result, "timestamp": time})]);
        assert_eq!(digest_for("pass", 1), digest_for("pass", 2));
        assert_ne!(digest_for("pass", 1), digest_for("fail", 1));
    }
}
