//! `--generate-exceptions`: a PolicyException for each failure, with which the object would pass.

use std::collections::HashSet;
use std::ptr;

use lintel_compare::pod_security::{Control, ControlScope};
use lintel_engine::dialect::EXCEPTION_KIND;
use lintel_engine::eval::{Finding, Status, Verdict};
use lintel_engine::model::{Dialect, Phase, RuleOrigin};
use lintel_object::go::duration::Duration;
use lintel_object::image::Image;
use lintel_object::kinds::{
    CONTAINER_LISTS, Gvk, KindSelector, is_cluster_scoped, pod_template_path,
};
use lintel_object::{Fields, glob, ttl};
use serde::Deserialize;
use serde_json::{Value, json};

use super::rows::{ResultRow, resource_path};
use crate::cli::terminal::print_warning;

/// The longest name of an object, less room for the number that tells equal names apart.
const MAX_NAME_CHARS: usize = 240;

/// Returns the exceptions. They expire after `ttl`, unless that is zero.
pub fn build(rows: &[ResultRow], ttl: Duration) -> Vec<Value> {
    let mut failures: Vec<_> = rows
        .iter()
        .filter(|row| row.status == Status::Fail && row.finding.rule.phase() != Phase::Delete)
        .collect();
    failures.dedup_by(|left, right| ptr::eq(left.finding, right.finding));

    let mut names = HashSet::new();
    let mut exceptions = Vec::new();
    for row in failures {
        let violation = Violation {
            finding: row.finding,
            object: row.object(),
        };
        let mut exception = match violation.exception() {
            Ok(exception) => exception,
            Err(cause) => {
                let policy = &row.finding.policy.id;
                let resource = resource_path(row.object());
                print_warning(format_args!(
                    "{resource} gets no exception from {policy}: {cause}"
                ));
                continue;
            }
        };
        let metadata = exception.map_mut(&["metadata"]);
        metadata.insert("name".into(), unique(violation.name(), &mut names).into());
        if ttl.0 > 0 {
            metadata.insert("labels".into(), json!({ttl::LABEL: ttl.to_string()}));
        }
        exceptions.push(exception);
    }
    exceptions
}

fn unique(name: String, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    let mut candidates = std::iter::once(name.clone()).chain(numbered);
    candidates
        .find(|candidate| taken.insert(candidate.clone()))
        .unwrap_or_default()
}

struct Violation<'a> {
    finding: &'a Finding<'a>,
    object: &'a Value,
}

impl Violation<'_> {
    /// Kyverno's name, with only the characters that the name of an object may have.
    fn name(&self) -> String {
        let parts = [
            self.finding.policy.id.name(),
            self.finding.report_rule(),
            self.namespace(),
            self.object.name(),
        ];
        let text = parts.join("-").to_ascii_lowercase();
        let words: Vec<_> = text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        let name: String = words.join("-").chars().take(MAX_NAME_CHARS).collect();
        name.trim_end_matches('-').into()
    }

    /// `apply` puts even a cluster-scoped object in `default`, where a cluster would not find it.
    fn namespace(&self) -> &str {
        if is_cluster_scoped(&KindSelector::from_gvk(Gvk::from_object(self.object))) {
            ""
        } else {
            self.object.namespace()
        }
    }

    /// The kinds that a Pod controller creates, which would fail the same check.
    fn owned_kinds(&self) -> &'static [&'static str] {
        if !matches!(self.finding.rule.origin, RuleOrigin::Autogen { .. }) {
            return &[];
        }
        match self.object.kind() {
            "Deployment" => &["ReplicaSet", "Pod"],
            "CronJob" => &["Job", "Pod"],
            _ => &["Pod"],
        }
    }

    fn exception(&self) -> Result<Value, &'static str> {
        let name = self.object.name();
        if self.object.kind().is_empty() || name.is_empty() || glob::has_wildcard(name) {
            return Err("it has no name that an exception could match exactly");
        }
        let (api_version, spec) = match self.finding.policy.id.kind().dialect() {
            Dialect::Classic => ("kyverno.io/v2", self.classic_spec()),
            Dialect::Cel => ("policies.kyverno.io/v1", self.cel_spec()),
            Dialect::Native | Dialect::Ocm => {
                return Err("exceptions do not apply to this kind of policy");
            }
        };
        Ok(json!({"apiVersion": api_version, "kind": EXCEPTION_KIND, "spec": spec}))
    }

    fn classic_spec(&self) -> Value {
        let Finding { policy, rule, .. } = self.finding;
        let mut rule_names = vec![&rule.name];
        if let RuleOrigin::Autogen { of } = rule.origin {
            let family = [
                RuleOrigin::Authored { index: of },
                RuleOrigin::Autogen { of },
            ];
            let relatives = policy
                .rules
                .iter()
                .filter(|other| family.contains(&other.origin));
            rule_names = relatives.map(|other| &other.name).collect();
        }

        let name = self.object.name();
        let mut filters = vec![self.filter(&[self.object.kind()], name)];
        if !self.owned_kinds().is_empty() {
            filters.push(self.filter(self.owned_kinds(), &format!("{name}-*")));
        }
        let mut spec = json!({
            "exceptions": [{"policyName": policy.id.storage_key(), "ruleNames": rule_names}],
            "match": {"any": filters},
        });
        if let Some(exclusions) = self.pod_security_exclusions() {
            spec.map_mut(&[])
                .insert("podSecurity".into(), exclusions.into());
        }
        spec
    }

    fn filter(&self, kinds: &[&str], name: &str) -> Value {
        let mut resources = json!({"kinds": kinds, "names": [name]});
        if !self.namespace().is_empty() {
            resources
                .map_mut(&[])
                .insert("namespaces".into(), json!([self.namespace()]));
        }
        json!({"resources": resources})
    }

    /// Returns `None` for another type of rule, and if a check that failed belongs to no control.
    fn pod_security_exclusions(&self) -> Option<Vec<Value>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct FailedControl {
            name: Control,
            images: Option<Vec<String>>,
        }

        let Verdict::Fail(failure) = &self.finding.verdict else {
            return None;
        };
        let (_, controls) = failure
            .properties
            .iter()
            .find(|(key, _)| *key == "controlsJSON")?;
        let controls: Vec<FailedControl> = serde_json::from_str(controls).ok()?;

        let mut exclusions = Vec::new();
        for FailedControl { name, images } in controls {
            if name.scope() != ControlScope::Containers {
                exclusions.push(json!({"controlName": name}));
            }
            if name.scope() != ControlScope::Pod
                && let Some(images) = images
            {
                exclusions
                    .push(json!({"controlName": name, "images": self.image_patterns(&images)}));
            }
        }
        exclusions.dedup();
        Some(exclusions)
    }

    /// Returns a pattern for any version of each image in `references`. An exclusion is compared
    /// with the image as the manifest spells it, which may be shorter than its reference.
    fn image_patterns(&self, references: &[String]) -> Vec<String> {
        let pod = self
            .object
            .at(pod_template_path(self.object.kind()).unwrap_or_default());
        let containers = CONTAINER_LISTS
            .iter()
            .flat_map(|list| pod.list(&["spec", list]));
        let mut patterns: Vec<_> = containers
            .map(|container| container.text(&["image"]))
            .filter(|image| {
                let reference = Image::parse(image, None)
                    .map_or(image.to_string(), |parsed| parsed.reference());
                references.contains(&reference)
            })
            .map(any_version)
            .collect();
        patterns.sort();
        patterns.dedup();
        patterns
    }

    fn cel_spec(&self) -> Value {
        let policy = &self.finding.policy.id;
        let name = self.object.name();
        // JSON strings and lists are CEL too.
        let mut identity = format!(
            "object.kind == {} && object.metadata.name == {}",
            json!(self.object.kind()),
            json!(name)
        );
        if !self.owned_kinds().is_empty() {
            let kinds = json!(self.owned_kinds());
            let prefix = json!(format!("{name}-"));
            identity +=
                &format!(" || object.kind in {kinds} && object.metadata.name.startsWith({prefix})");
        }
        let mut expression = format!("object != null && ({identity})");
        if !self.namespace().is_empty() {
            expression += &format!(" && request.namespace == {}", json!(self.namespace()));
        }
        json!({
            "policyRefs": [{"kind": policy.kind().name(), "name": policy.name()}],
            "matchConditions": [{"name": "object", "expression": expression}],
        })
    }
}

/// Replaces the tag or the digest of an image with `*`. A colon before a slash belongs to a port.
fn any_version(image: &str) -> String {
    let last_part = image.rfind('/').unwrap_or(0);
    let mut separators = image.match_indices([':', '@']);
    match separators.find(|(index, _)| *index > last_part) {
        Some((index, separator)) => format!("{}{separator}*", image.split_at(index).0),
        None => image.into(),
    }
}
