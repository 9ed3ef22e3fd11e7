//! Builds the admission rules of a ConfigurationPolicy: one for each object template, or up to
//! three for raw text.

use std::collections::BTreeSet;
use std::sync::Arc;

use lintel_object::kinds::{Gvk, KindSelector};

use crate::model::ocm::{
    AdmissionRule, ConfigurationPolicy, DriftAction, MetadataField, Templates,
};
use crate::model::{Filter, Filters, Operation, RequestParts, Rule, RuleBody, RuleOrigin};

pub(super) fn rules(policy: &Arc<ConfigurationPolicy>) -> Vec<Rule> {
    match &policy.templates {
        Templates::Raw(manifest) => rules_for_raw_text(policy, manifest.source()),
        Templates::Listed(_) | Templates::Invalid(_) => rules_for_list(policy),
    }
}

fn rules_for_list(policy: &Arc<ConfigurationPolicy>) -> Vec<Rule> {
    let mut rules = Vec::new();
    for (index, template) in policy.templates.listed().iter().enumerate() {
        // A template with neither a name nor a selector requires that some matching object exists.
        // No single request can decide that.
        let has_targets = template.name != MetadataField::Unset || template.selector.is_some();
        if !has_targets || !is_literal(template.gvk()) {
            continue;
        }

        let kinds = vec![KindSelector::from_gvk(template.gvk())];
        let body = AdmissionRule {
            policy: policy.clone(),
            template_index: Some(index),
            action: policy.drift_action(template),
        };
        rules.push(new_rule(format!("object-template-{index}"), kinds, body));
    }
    rules
}

/// The templates are unknown until the text is rendered, so there is one rule for each action that
/// they might need.
fn rules_for_raw_text(policy: &Arc<ConfigurationPolicy>, text: &str) -> Vec<Rule> {
    let kinds = literal_kinds(text);
    if kinds.is_empty() {
        return Vec::new();
    }
    let rule = |name: &str, action| {
        let body = AdmissionRule {
            policy: policy.clone(),
            template_index: None,
            action,
        };
        new_rule(name.into(), kinds.clone(), body)
    };

    let mut rules = vec![rule("object-templates-raw", DriftAction::Warn)];
    if policy.enforces_at_admission {
        let text = text.to_lowercase();
        if text.contains("musthave") {
            rules.push(rule("object-templates-raw-musthave", DriftAction::Repair));
        }
        if text.contains("mustnothave") {
            rules.push(rule("object-templates-raw-mustnothave", DriftAction::Deny));
        }
    }
    rules
}

fn new_rule(name: String, kinds: Vec<KindSelector>, body: AdmissionRule) -> Rule {
    let filter = Filter {
        kinds,
        operations: vec![Operation::Create, Operation::Update],
        ..Filter::default()
    };
    let origin = match body.template_index {
        Some(index) => RuleOrigin::Template { index },
        None => RuleOrigin::Spec,
    };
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
        ..Rule::new(name, origin, RuleBody::Configure(body))
    }
}

/// Whether the version and kind are set, and no part has a Go template or a wildcard.
fn is_literal(gvk: Gvk) -> bool {
    let is_plain = |part: &str| {
        part.chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-')
    };
    !gvk.version.is_empty()
        && !gvk.kind.is_empty()
        && is_plain(gvk.group)
        && is_plain(gvk.version)
        && is_plain(gvk.kind)
}

/// Finds the kinds that raw text names literally, in block style, under an `objectDefinition`.
///
/// Webhooks are registered by kind before anything is rendered, and unrendered text need not be
/// valid YAML. So this scans lines instead of parsing.
fn literal_kinds(text: &str) -> Vec<KindSelector> {
    let mut kinds = BTreeSet::new();
    for definition in text.split("objectDefinition:").skip(1) {
        let fields = top_level_fields(definition);
        let api_versions = field_values(&fields, "apiVersion:");
        for (api_version, kind) in api_versions.zip(field_values(&fields, "kind:")) {
            let gvk = Gvk::new(api_version, kind);
            if is_literal(gvk) {
                kinds.insert(KindSelector::from_gvk(gvk));
            }
        }
    }
    kinds.into_iter().collect()
}

/// Returns the `key: value` lines of the block mapping that starts on the second line of `text`,
/// without their indentation. The lines of nested values are left out.
fn top_level_fields(text: &str) -> Vec<&str> {
    let mut fields = Vec::new();
    let mut first_indent = None;
    for line in text.lines().skip(1) {
        let field = line.trim_start();
        if !field.starts_with(char::is_alphabetic) {
            continue;
        }
        let indent = line.len() - field.len();
        let mapping_indent = *first_indent.get_or_insert(indent);
        if indent < mapping_indent {
            break;
        }
        if indent == mapping_indent {
            fields.push(field);
        }
    }
    fields
}

/// Returns the value of each field that starts with `prefix`, without quotes or a comment.
fn field_values<'a>(fields: &[&'a str], prefix: &str) -> impl Iterator<Item = &'a str> {
    fields.iter().filter_map(move |field| {
        let rest = field.strip_prefix(prefix)?;
        let value = rest.split_once('#').map_or(rest, |(value, _comment)| value);
        Some(value.trim().trim_matches(['"', '\'']))
    })
}
