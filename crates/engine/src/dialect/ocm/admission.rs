//! A ConfigurationPolicy as rules for admission: one for each object template, or up to three for
//! raw text.

use std::collections::BTreeSet;
use std::sync::Arc;

use lintel_compare::compliance::Compliance;
use lintel_object::Fields;
use lintel_object::kinds::{Gvk, KindSelector};

use super::{ConfigurationPolicy, Given, ObjectTemplate, Templates};
use crate::model::{Filter, Filters, Operation, RequestParts, Rule, RuleBody, RuleOrigin};

#[derive(Debug)]
pub struct Configuration {
    pub policy: Arc<ConfigurationPolicy>,
    /// Of its template. `None` stands for each one of the raw text that has its `response`.
    pub index: Option<usize>,
    pub response: Response,
}

/// What becomes of a request that brings drift.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Response {
    Warn,
    Repair,
    Deny,
}

impl Configuration {
    pub fn repairs(&self) -> bool {
        self.response == Response::Repair
    }

    pub fn denies(&self) -> bool {
        self.response == Response::Deny
    }
}

impl ConfigurationPolicy {
    /// `mustonlyhave` needs the server's defaults, and a patch would show a Secret's values to the
    /// requester.
    pub fn response(&self, template: &ObjectTemplate) -> Response {
        match &template.written {
            written
                if !self.enforces_at_admission
                    || template.is_sensitive
                    || written.definition.is_secret() =>
            {
                Response::Warn
            }
            written if written.is_additive() => Response::Repair,
            written if written.compliance == Compliance::MustNotHave => Response::Deny,
            _ => Response::Warn,
        }
    }
}

pub fn rules(policy: &Arc<ConfigurationPolicy>) -> Vec<Rule> {
    let rule = |name: String, kinds: Vec<_>, index, response| {
        let filter = Filter {
            kinds,
            operations: vec![Operation::Create, Operation::Update],
            ..Filter::default()
        };
        let origin = match index {
            Some(index) => RuleOrigin::Template { index },
            None => RuleOrigin::Spec,
        };
        let body = RuleBody::Configure(Configuration {
            policy: policy.clone(),
            index,
            response,
        });
        Rule {
            matches: Filters {
                filters: vec![filter],
                needs_all: false,
            },
            reads: RequestParts {
                old_object: true,
                status: true,
                ..RequestParts::default()
            },
            skip_background_requests: true,
            ..Rule::new(name, origin, body)
        }
    };
    if let Templates::Raw(manifest) = &policy.templates {
        let kinds = kinds_in(manifest.source());
        let text = manifest.source().to_lowercase();
        let may = |word| policy.enforces_at_admission && text.contains(word);
        let responses = [
            (true, "object-templates-raw", Response::Warn),
            (
                may("musthave"),
                "object-templates-raw-musthave",
                Response::Repair,
            ),
            (
                may("mustnothave"),
                "object-templates-raw-mustnothave",
                Response::Deny,
            ),
        ];
        let wanted = responses
            .into_iter()
            .filter(|(is_wanted, ..)| *is_wanted && !kinds.is_empty());
        return wanted
            .map(|(_, name, response)| rule(name.into(), kinds.clone(), None, response))
            .collect();
    }
    // A template with neither a name nor a selector asks that some object exists, which no single
    // request decides.
    let is_decidable = |it: &ObjectTemplate| it.name != Given::No || it.selector.is_some();
    let templates = policy.templates.known().iter().enumerate();
    templates
        .filter(|(_, template)| is_decidable(template) && is_literal(template.gvk()))
        .map(|(index, template)| {
            let kinds = vec![KindSelector::from_gvk(template.gvk())];
            rule(
                format!("object-template-{index}"),
                kinds,
                Some(index),
                policy.response(template),
            )
        })
        .collect()
}

fn is_literal(
    Gvk {
        group,
        version,
        kind,
    }: Gvk,
) -> bool {
    let is_word = |part: &str| {
        part.chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
    };
    !version.is_empty() && !kind.is_empty() && [group, version, kind].into_iter().all(is_word)
}

/// Webhooks are registered by kind before anything is rendered, so these are the kinds that the
/// text spells out.
fn kinds_in(raw: &str) -> Vec<KindSelector> {
    let mut kinds = BTreeSet::new();
    for definition in raw.split("objectDefinition:").skip(1) {
        let lines = definition
            .lines()
            .skip(1)
            .filter(|line| line.trim_start().starts_with(char::is_alphabetic));
        let indent = |line: &str| line.len() - line.trim_start().len();
        let top = lines.clone().next().map_or(0, indent);
        let fields = lines
            .take_while(|line| indent(line) >= top)
            .filter(|line| indent(line) == top);
        let values = |key| {
            let values = fields
                .clone()
                .filter_map(move |line| line.trim_start().strip_prefix(key));
            values.map(|value: &str| {
                value
                    .split('#')
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .trim_matches(['"', '\''])
            })
        };
        let written = values("apiVersion:")
            .zip(values("kind:"))
            .map(|(version, kind)| Gvk::new(version, kind));
        kinds.extend(
            written
                .filter(|gvk| is_literal(*gvk))
                .map(KindSelector::from_gvk),
        );
    }
    kinds.into_iter().collect()
}
