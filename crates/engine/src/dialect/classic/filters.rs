//! `match` and `exclude`.

use lintel_object::kinds::KindSelector;
use lintel_object::{Anchor, FieldError, FieldPath, Fields, kinds};
use serde_json::Value;

use super::compiler::Compiler;
use super::spec::{FilterSpec, MatchSpec, RuleSpec, SubjectSpec};
use crate::dialect::{each, refuse_if};
use crate::model::{Filter, Filters, Operation, Subject};

/// Whether each filter must have `resources.kinds`.
#[derive(Clone, Copy, PartialEq)]
pub enum Kinds {
    Required,
    Optional,
}

impl Compiler<'_> {
    /// Compiles a rule's `match` and `exclude`. A `match` filter that lists no operations gets
    /// `default_operations`.
    pub fn match_and_exclude(
        &self,
        rule: &RuleSpec,
        default_operations: &[Operation],
        at: &FieldPath,
    ) -> Result<(Filters, Filters), FieldError> {
        let mut matches = self.filters(&rule.matches, &at.key("match"), Kinds::Required)?;
        let excludes = self.filters(&rule.exclude, &at.key("exclude"), Kinds::Optional)?;

        let is_excluded = |filter| excludes.filters.contains(filter);
        refuse_if(
            !matches.needs_all && !excludes.needs_all && matches.filters.iter().all(is_excluded),
            &at.key("exclude"),
            "this excludes all that `match` selects",
        )?;
        matches.set_default_operations(default_operations);
        Ok((matches, excludes))
    }

    pub fn filters(
        &self,
        spec: &MatchSpec,
        at: &FieldPath,
        kinds: Kinds,
    ) -> Result<Filters, FieldError> {
        let needs_all = !spec.all.is_empty();
        refuse_if(
            needs_all && !spec.any.is_empty(),
            at,
            "use `any` or `all`, not both",
        )?;
        let (listed, list_at) = if needs_all {
            (&spec.all, at.key("all"))
        } else {
            (&spec.any, at.key("any"))
        };

        // In the deprecated form, the fields of one filter are directly under `match`.
        let inline = FilterSpec {
            resources: spec.resources.clone(),
            subjects: spec.subjects.clone(),
            roles: spec.roles.clone(),
            cluster_roles: spec.cluster_roles.clone(),
        };
        let mut filters;
        if listed.is_empty() {
            filters = vec![self.filter(&inline, at, kinds)?];
        } else {
            let inline = self.filter(&inline, at, Kinds::Optional)?;
            filters = each(listed, &list_at, |spec, at| self.filter(spec, at, kinds))?;
            if inline != Filter::default() {
                let error = FieldError::new(at, "filters beside `any` or `all` would be ignored");
                return Err(error.help("move them into the list"));
            }
        }

        // An empty filter matches nothing, so neither does an `all` that contains one.
        if needs_all && filters.contains(&Filter::default()) {
            filters.clear();
        }
        filters.retain(|filter| *filter != Filter::default());
        Ok(Filters { filters, needs_all })
    }

    fn filter(
        &self,
        spec: &FilterSpec,
        at: &FieldPath,
        kinds: Kinds,
    ) -> Result<Filter, FieldError> {
        let resources = &spec.resources;
        let resources_at = at.key("resources");
        refuse_if(
            kinds == Kinds::Required && resources.kinds.is_empty(),
            at,
            "`resources.kinds` is required",
        )?;
        self.validate_resources(spec, &resources_at)?;

        let names = resources.names.iter().chain([&resources.name]);
        let filter = Filter {
            kinds: each(&resources.kinds, &resources_at.key("kinds"), |kind, at| {
                self.kind_selector(kind, at)
            })?,
            operations: resources.operations.clone(),
            names: names.filter(|name| !name.is_empty()).cloned().collect(),
            namespaces: resources.namespaces.clone(),
            annotations: resources.annotations.clone(),
            selector: resources.selector.clone(),
            namespace_selector: resources.namespace_selector.clone(),
            subjects: each(&spec.subjects, &at.key("subjects"), subject)?,
            roles: spec.roles.clone(),
            cluster_roles: spec.cluster_roles.clone(),
        };

        refuse_if(
            has_variables(&filter),
            &resources_at,
            "a filter cannot hold variables; use `preconditions`",
        )?;
        if filter.reads_user() && self.runs_in_background {
            let message = "invalid variable used: a background scan has no user, so it cannot \
                           tell subjects or roles";
            return Err(FieldError::new(at, message).help("set `spec.background: false`"));
        }
        for (index, role) in spec.roles.iter().enumerate() {
            let at = at.key("roles").index(index);
            refuse_if(!role.contains(':'), &at, "write a role as `namespace:name`")?;
        }
        Ok(filter)
    }

    fn validate_resources(&self, spec: &FilterSpec, at: &FieldPath) -> Result<(), FieldError> {
        let resources = &spec.resources;
        refuse_if(
            !resources.name.is_empty() && !resources.names.is_empty(),
            at,
            "use `name` or `names`, not both",
        )?;
        refuse_if(
            self.namespace.is_some() && !resources.namespaces.is_empty(),
            &at.key("namespaces"),
            "a Policy sees only its own namespace",
        )?;
        if let Some(selector) = &resources.selector {
            let at = at.key("selector");
            refuse_if(selector.is_empty(), &at, "the selector is empty")?;
            selector.validate(&at)?;
        }
        if let Some(selector) = &resources.namespace_selector {
            selector.validate(&at.key("namespaceSelector"))?;
        }
        Ok(())
    }

    fn kind_selector(&self, source: &str, at: &FieldPath) -> Result<KindSelector, FieldError> {
        let selector = match KindSelector::parse(source) {
            Some(selector) if !source.contains("{{") => selector,
            _ => {
                let error = FieldError::new(at, format!("`{source}` is not a kind"));
                return Err(error.help("write Kind, group/version/Kind or Kind/subresource"));
            }
        };
        // A misspelled kind in an exception exempts nothing, which is safe, so it is accepted.
        let is_in_rule = self.entries.is_some();
        if is_in_rule {
            check_kind(&selector, at)?;
        }
        Ok(selector)
    }
}

impl Filters {
    /// Gives `operations` to each filter that lists none.
    pub(super) fn set_default_operations(&mut self, operations: &[Operation]) {
        for filter in &mut self.filters {
            if filter.operations.is_empty() {
                filter.operations = operations.to_vec();
            }
        }
    }
}

fn has_variables(filter: &Filter) -> bool {
    let selectors = filter.selector.iter().chain(&filter.namespace_selector);
    filter
        .names
        .iter()
        .chain(&filter.namespaces)
        .chain(filter.annotations.values())
        .chain(selectors.flat_map(|selector| selector.match_labels.values()))
        .any(|text| text.contains("{{"))
}

/// Rejects a built-in kind in the wrong case or in the plural, which would match nothing.
pub fn check_kind(selector: &KindSelector, at: &FieldPath) -> Result<(), FieldError> {
    let is_built_in_group =
        selector.group == "*" || kinds::built_in().any(|known| known.group == selector.group);
    if is_built_in_group && let Some(likely) = kinds::suggest_kind(&selector.kind) {
        let error = FieldError::new(at, format!("unknown kind `{}`", selector.kind));
        return Err(error.help(format!("did you mean `{likely}`?")));
    }
    Ok(())
}

fn subject(spec: &SubjectSpec, at: &FieldPath) -> Result<Subject, FieldError> {
    refuse_if(spec.name.is_empty(), at, "`name` is required")?;
    match spec.kind.as_str() {
        "User" => Ok(Subject::User(spec.name.clone())),
        "Group" => Ok(Subject::Group(spec.name.clone())),
        "ServiceAccount" => {
            let message = "a ServiceAccount needs its `namespace`";
            refuse_if(spec.namespace.is_empty(), at, message)?;
            let username = format!("system:serviceaccount:{}:{}", spec.namespace, spec.name);
            Ok(Subject::User(username))
        }
        other => Err(FieldError::unknown(
            &at.key("kind"),
            "kind of subject",
            other,
            &["User", "Group", "ServiceAccount"],
        )),
    }
}

/// Applies Kyverno's restrictions on a rule for kind `*`. Such a rule can rely only on `metadata`,
/// which every kind has.
pub fn check_wildcard(
    matches: &Filters,
    rule: &Value,
    compiler: &Compiler,
    at: &FieldPath,
) -> Result<(), FieldError> {
    let is_wildcard = |selector: &KindSelector| selector.to_string() == "*";
    if !matches.kinds().any(is_wildcard) {
        return Ok(());
    }
    let at = &at.key("match");
    refuse_if(
        compiler.runs_in_background,
        at,
        "a background scan cannot cover kind `*`; set `spec.background: false`",
    )?;
    for filter in &matches.filters {
        refuse_if(
            filter.kinds.len() > 1 && filter.kinds.iter().any(is_wildcard),
            at,
            "kind `*` cannot be listed with other kinds",
        )?;
    }
    refuse_if(
        !rule.at(&["generate"]).is_null() || !rule.list(&["validate", "foreach"]).is_empty(),
        at,
        "kind `*` cannot be used with `generate` or `validate.foreach`",
    )?;

    let mut patterns = vec![
        rule.at(&["validate", "pattern"]),
        rule.at(&["mutate", "patchStrategicMerge"]),
    ];
    patterns.extend(rule.list(&["validate", "anyPattern"]));
    let mut fields = patterns.iter().flat_map(|pattern| pattern.entries(&[]));
    refuse_if(
        fields.any(|(key, _)| Anchor::split(key).1 != "metadata"),
        at,
        "with kind `*`, a pattern or patch can only hold `metadata`",
    )
}
