//! What a policy report says of a finding, which differs by the kind of its policy.

use std::collections::BTreeMap;

use crate::eval::{Finding, Passed, Skipped, Verdict};
use crate::model::{Dialect, RuleBody};

impl Finding<'_> {
    pub fn report_source(&self) -> String {
        match self.policy.dialect {
            Dialect::Classic | Dialect::Ocm => "kyverno".into(),
            Dialect::Cel => format!(
                "Kyverno{}",
                self.policy.kind.trim_start_matches("Namespaced")
            ),
            Dialect::Native => self.policy.kind.clone(),
        }
    }

    /// A policy in CEL has no rules in its author's eyes, so this is mostly empty for one.
    pub fn report_rule(&self) -> &str {
        match (self.policy.dialect, &self.rule.body) {
            (Dialect::Classic | Dialect::Ocm, _) => &self.rule.name,
            _ if !self.exceptions().is_empty() => "exception",
            (Dialect::Native, _) | (_, RuleBody::Generate(_)) => &self.policy.name,
            _ if matches!(self.verdict, Verdict::Error(_)) => "evaluation",
            _ => "",
        }
    }

    /// The keys of the exceptions that lifted the rule.
    pub fn exceptions(&self) -> &[String] {
        match &self.verdict {
            Verdict::Skip(Skipped::Exceptions(keys)) | Verdict::Pass(Passed::Excepted(keys)) => {
                keys
            }
            _ => &[],
        }
    }

    pub fn report_properties(&self) -> BTreeMap<String, String> {
        let exceptions: Vec<_> = self
            .exceptions()
            .iter()
            .filter_map(|key| key.rsplit('/').next())
            .collect();
        let binding = if matches!(self.rule.body, RuleBody::Mutate(_)) {
            "mapBinding"
        } else {
            "binding"
        };
        let added = [
            (
                "process",
                if self.policy.background {
                    "background scan"
                } else {
                    "admission review"
                }
                .into(),
            ),
            ("exceptions", exceptions.join(",")),
            (binding, self.rule.binding().unwrap_or_default().into()),
        ];
        let added = added
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| (key.into(), text));
        self.properties.iter().cloned().chain(added).collect()
    }
}
