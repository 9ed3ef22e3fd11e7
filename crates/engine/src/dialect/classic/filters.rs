//! `match` and `exclude`.

use lintel_object::kinds::KindSelector;
use lintel_object::{Anchor, FieldError, FieldPath, Fields, kinds};
use serde_json::Value;

use super::compiler::Compiler;
use super::spec::{FilterSpec, MatchSpec, RuleSpec, SubjectSpec};
use crate::dialect::{each, refuse_if};
use crate::model::{Filter, Filters, Operation, Subject};

impl Compiler<'_> {
    /// The rule's `match`, with `operations` where it names none, and its `exclude`.
    pub fn selection(
        &self,
        rule: &RuleSpec,
        operations: &[Operation],
        at: &FieldPath,
    ) -> Result<(Filters, Filters), FieldError> {
        let mut matches = self.filters(&rule.matches, &at.key("match"), true)?;
        let excludes = self.filters(&rule.exclude, &at.key("exclude"), false)?;
        let is_void = !matches.needs_all
            && !excludes.needs_all
            && matches
                .filters
                .iter()
                .all(|it| excludes.filters.contains(it));
        refuse_if(
            is_void,
            &at.key("exclude"),
            "this excludes all that `match` selects",
        )?;
        for it in matches
            .filters
            .iter_mut()
            .filter(|it| it.operations.is_empty())
        {
            it.operations = operations.to_vec();
        }
        Ok((matches, excludes))
    }

    pub fn filters(
        &self,
        spec: &MatchSpec,
        at: &FieldPath,
        needs_kinds: bool,
    ) -> Result<Filters, FieldError> {
        let bare = FilterSpec {
            resources: spec.resources.clone(),
            subjects: spec.subjects.clone(),
            roles: spec.roles.clone(),
            cluster_roles: spec.cluster_roles.clone(),
        };
        let needs_all = !spec.all.is_empty();
        let (listed, list_at) = if needs_all {
            (&spec.all, at.key("all"))
        } else {
            (&spec.any, at.key("any"))
        };
        refuse_if(
            needs_all && !spec.any.is_empty(),
            at,
            "use `any` or `all`, not both",
        )?;
        let bare = self.filter(&bare, at, needs_kinds && listed.is_empty())?;
        let mut filters = each(listed, &list_at, |spec, at| {
            self.filter(spec, at, needs_kinds)
        })?;
        if filters.is_empty() {
            filters.push(bare);
        } else if bare != Filter::default() {
            return Err(
                FieldError::new(at, "filters beside `any` or `all` would be ignored")
                    .help("move them into the list"),
            );
        }
        // An empty filter holds for nothing.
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
        needs_kinds: bool,
    ) -> Result<Filter, FieldError> {
        let (resources, here) = (&spec.resources, at.key("resources"));
        refuse_if(
            needs_kinds && resources.kinds.is_empty(),
            at,
            "`resources.kinds` is required",
        )?;
        refuse_if(
            !resources.name.is_empty() && !resources.names.is_empty(),
            &here,
            "use `name` or `names`, not both",
        )?;
        refuse_if(
            self.namespace.is_some() && !resources.namespaces.is_empty(),
            &here.key("namespaces"),
            "a Policy sees only its own namespace",
        )?;
        refuse_if(
            resources.selector.as_ref().is_some_and(|it| it.is_empty()),
            &here.key("selector"),
            "the selector is empty",
        )?;
        resources
            .selector
            .iter()
            .try_for_each(|selector| selector.validate(&here.key("selector")))?;
        resources
            .namespace_selector
            .iter()
            .try_for_each(|selector| selector.validate(&here.key("namespaceSelector")))?;
        let filter = Filter {
            kinds: each(&resources.kinds, &here.key("kinds"), |kind, at| {
                kind_selector(kind, self.is_for_rule(), at)
            })?,
            operations: resources.operations.clone(),
            names: resources
                .names
                .iter()
                .chain([&resources.name])
                .filter(|name| !name.is_empty())
                .cloned()
                .collect(),
            namespaces: resources.namespaces.clone(),
            annotations: resources.annotations.clone(),
            selector: resources.selector.clone(),
            namespace_selector: resources.namespace_selector.clone(),
            subjects: each(&spec.subjects, &at.key("subjects"), subject)?,
            roles: spec.roles.clone(),
            cluster_roles: spec.cluster_roles.clone(),
        };
        let labels = [&filter.selector, &filter.namespace_selector]
            .into_iter()
            .flatten()
            .flat_map(|it| it.match_labels.values());
        let texts: Vec<_> = filter
            .names
            .iter()
            .chain(&filter.namespaces)
            .chain(filter.annotations.values())
            .chain(labels)
            .collect();
        refuse_if(
            texts.iter().any(|text| text.contains("{{")),
            &here,
            "a filter cannot hold variables; use `preconditions`",
        )?;
        if filter.reads_user() && self.runs_in_background() {
            let error = FieldError::new(
                at,
                "invalid variable used: a background scan has no user, so it cannot tell subjects or roles",
            );
            return Err(error.help("set `spec.background: false`"));
        }
        each(&spec.roles, &at.key("roles"), |role, at| {
            refuse_if(!role.contains(':'), at, "write a role as `namespace:name`")
        })?;
        Ok(filter)
    }
}

/// A slip in an exception lets nothing through, so it is not held to known spellings.
fn kind_selector(
    written: &str,
    is_strict: bool,
    at: &FieldPath,
) -> Result<KindSelector, FieldError> {
    let selector = KindSelector::parse(written)
        .filter(|_| !written.contains("{{"))
        .ok_or_else(|| {
            FieldError::new(at, format!("`{written}` is not a kind"))
                .help("write Kind, group/version/Kind or Kind/subresource")
        })?;
    if is_strict {
        check_kind(&selector, at).map(|()| selector)
    } else {
        Ok(selector)
    }
}

/// Refuses a built-in kind in the wrong case or in the plural, which would match nothing.
pub fn check_kind(selector: &KindSelector, at: &FieldPath) -> Result<(), FieldError> {
    let is_built_in_group =
        selector.group == "*" || kinds::built_in().any(|known| known.group == selector.group);
    match kinds::suggest_kind(&selector.kind).filter(|_| is_built_in_group) {
        Some(meant) => Err(
            FieldError::new(at, format!("unknown kind `{}`", selector.kind))
                .help(format!("did you mean `{meant}`?")),
        ),
        None => Ok(()),
    }
}

fn subject(spec: &SubjectSpec, at: &FieldPath) -> Result<Subject, FieldError> {
    refuse_if(spec.name.is_empty(), at, "`name` is required")?;
    match spec.kind.as_str() {
        "User" => Ok(Subject::User(spec.name.clone())),
        "Group" => Ok(Subject::Group(spec.name.clone())),
        "ServiceAccount" if spec.namespace.is_empty() => Err(FieldError::new(
            at,
            "a ServiceAccount needs its `namespace`",
        )),
        "ServiceAccount" => Ok(Subject::User(format!(
            "system:serviceaccount:{}:{}",
            spec.namespace, spec.name
        ))),
        other => Err(FieldError::unknown(
            &at.key("kind"),
            "kind of subject",
            other,
            &["User", "Group", "ServiceAccount"],
        )),
    }
}

/// A rule for every kind can rely only on what every kind has.
pub fn check_wildcard(
    matches: &Filters,
    rule: &Value,
    runs_in_background: bool,
    at: &FieldPath,
) -> Result<(), FieldError> {
    let is_everything = |selector: &KindSelector| selector.to_string() == "*";
    if !matches.kinds().any(is_everything) {
        return Ok(());
    }
    let at = &at.key("match");
    refuse_if(
        runs_in_background,
        at,
        "a background scan cannot cover kind `*`; set `spec.background: false`",
    )?;
    let is_mixed = matches
        .filters
        .iter()
        .any(|filter| filter.kinds.len() > 1 && filter.kinds.iter().any(is_everything));
    refuse_if(is_mixed, at, "kind `*` cannot be listed with other kinds")?;
    let needs_kind =
        !rule.at(&["generate"]).is_null() || !rule.list(&["validate", "foreach"]).is_empty();
    refuse_if(
        needs_kind,
        at,
        "kind `*` cannot be used with `generate` or `validate.foreach`",
    )?;
    let mut shapes = [
        rule.at(&["validate", "pattern"]),
        rule.at(&["mutate", "patchStrategicMerge"]),
    ]
    .into_iter()
    .chain(rule.list(&["validate", "anyPattern"]));
    let reaches_further = shapes.any(|shape| {
        shape
            .entries(&[])
            .any(|(key, _)| Anchor::split(key).1 != "metadata")
    });
    refuse_if(
        reaches_further,
        at,
        "with kind `*`, a pattern or patch can only hold `metadata`",
    )
}
