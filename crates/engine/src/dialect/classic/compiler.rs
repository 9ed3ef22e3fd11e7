//! What the parts of one rule have in common while they are compiled: the variables that it may
//! use.

use lintel_expr::jmespath::Query;
use lintel_expr::variables::{Expression, Site, Template, Text};
use lintel_object::{FieldError, FieldPath, Fields, closest};
use serde_json::Value;

use super::spec::{ContextSpec, PolicySpec};
use crate::dialect::refuse_if;
use crate::model::{ForEach, ObjectRef, Preconditions};

pub const BUILT_IN: [&str; 7] = [
    "request",
    "serviceAccountName",
    "serviceAccountNamespace",
    "images",
    "element",
    "elementIndex",
    "target",
];

#[derive(Clone)]
pub struct Compiler<'a> {
    /// The namespace of a namespaced Policy.
    pub namespace: Option<&'a str>,
    /// Every context entry of the rule, at any depth. `None` where the rule is not known.
    entries: Option<Vec<&'a Value>>,
    runs_in_background: bool,
    is_in_loop: bool,
    /// For what a mutate-existing rule evaluates before it has a target.
    lacks_target: bool,
}

impl<'a> Compiler<'a> {
    pub fn for_rule(rule: &'a Value, policy: &PolicySpec, namespace: Option<&'a str>) -> Self {
        let mut entries = Vec::new();
        collect_entries(rule, &mut entries);
        // Mutate-existing is handed the user of its trigger, so it may read that whatever
        // `background` says.
        let mutates_existing = policy
            .rules
            .iter()
            .any(|rule| !rule.list(&["mutate", "targets"]).is_empty());
        Self {
            namespace,
            entries: Some(entries),
            runs_in_background: policy.background != Some(false) && !mutates_existing,
            is_in_loop: false,
            lacks_target: false,
        }
    }

    /// An exception's conditions see the variables of whichever rule it meets.
    pub fn for_exception(runs_in_background: bool) -> Self {
        Self {
            namespace: None,
            entries: None,
            runs_in_background,
            is_in_loop: false,
            lacks_target: false,
        }
    }

    pub fn before_targets(&self, has_targets: bool) -> Self {
        Self {
            lacks_target: has_targets,
            ..self.clone()
        }
    }

    pub fn runs_in_background(&self) -> bool {
        self.runs_in_background
    }

    pub fn is_for_rule(&self) -> bool {
        self.entries.is_some()
    }

    pub fn is_in_loop(&self) -> bool {
        self.is_in_loop
    }

    pub fn has_lookups(&self) -> bool {
        self.entries
            .iter()
            .flatten()
            .any(|entry| entry.at(&["variable"]).is_null())
    }

    /// Runs `compile` at a site where each variable is vetted.
    pub fn at<T>(
        &self,
        field: FieldPath,
        compile: impl FnOnce(Site) -> Result<T, FieldError>,
    ) -> Result<T, FieldError> {
        compile(Site::new(field, &|query, at| self.vet(query, at)))
    }

    pub fn text(&self, written: &str, at: FieldPath) -> Result<Text, FieldError> {
        self.at(at, |site| Text::compile(written, &site))
    }

    pub fn template(&self, written: &Value, at: FieldPath) -> Result<Template, FieldError> {
        self.at(at, |site| Template::compile(written, &site))
    }

    /// `None` for a field that is left out.
    pub fn optional(&self, written: &Value, at: FieldPath) -> Result<Option<Template>, FieldError> {
        (!written.is_null())
            .then(|| self.template(written, at))
            .transpose()
    }

    pub fn expression(&self, written: &str, at: FieldPath) -> Result<Expression, FieldError> {
        self.at(at, |site| Expression::compile(written, &site))
    }

    pub fn address(
        &self,
        [api_version, kind, namespace, name]: [&str; 4],
        at: &FieldPath,
    ) -> Result<ObjectRef, FieldError> {
        self.check_confined(namespace, &at.key("namespace"))?;
        Ok(ObjectRef {
            api_version: self.text(api_version, at.key("apiVersion"))?,
            kind: self.text(kind, at.key("kind"))?,
            namespace: self.text(namespace, at.key("namespace"))?,
            name: self.text(name, at.key("name"))?,
        })
    }

    /// The engine checks again once variables are filled in.
    pub fn check_confined(&self, namespace: &str, at: &FieldPath) -> Result<(), FieldError> {
        let is_outside = self.namespace.is_some_and(|own| {
            !namespace.is_empty() && !namespace.contains("{{") && namespace != own
        });
        refuse_if(
            is_outside,
            at,
            "a Policy reaches only its own namespace; use a ClusterPolicy",
        )
    }

    /// The `context` and `preconditions` of the map at `at`.
    pub fn guard(
        &self,
        context: &[ContextSpec],
        preconditions: &Value,
        at: &FieldPath,
    ) -> Result<Preconditions, FieldError> {
        Ok(Preconditions {
            context: self.context(context, &at.key("context"))?,
            preconditions: self.conditions(preconditions, &at.key("preconditions"))?,
        })
    }

    /// One entry of a `foreach`, in ascending order.
    pub fn each_of<B>(
        &self,
        (list, context, preconditions): (&str, &[ContextSpec], &Value),
        at: &FieldPath,
        body: impl FnOnce(&Self) -> Result<B, FieldError>,
    ) -> Result<ForEach<B>, FieldError> {
        let list_at = at.key("list");
        refuse_if(list.is_empty(), at, "`list` is required")?;
        refuse_if(
            list.contains("{{"),
            &list_at,
            "`list` is bare JMESPath; remove the `{{ }}`",
        )?;
        let list = Query::compile(list).map_err(|error| {
            FieldError::new(&list_at, format!("bad JMESPath `{list}`: {error}"))
        })?;
        let inside = Self {
            is_in_loop: true,
            ..self.clone()
        };
        Ok(ForEach {
            list,
            guard: inside.guard(context, preconditions, at)?,
            body: body(&inside)?,
            element_scope: None,
            is_descending: false,
        })
    }

    fn vet(&self, query: &Query, at: &FieldPath) -> Result<(), FieldError> {
        let user = query.mentions().iter().find_map(|mention| {
            match (mention.name.as_str(), mention.key.as_str()) {
                ("request", key @ ("userInfo" | "roles" | "clusterRoles")) => {
                    Some(format!("request.{key}"))
                }
                (name @ ("serviceAccountName" | "serviceAccountNamespace"), _) => {
                    Some(name.to_owned())
                }
                _ => None,
            }
        });
        if let Some(user) = user.filter(|_| self.runs_in_background) {
            let message = format!(
                "invalid variable used: variable {{{{{user}}}}} is not allowed, as a background scan has no user"
            );
            return Err(FieldError::new(at, message).help("set `spec.background: false`"));
        }
        let (Some(entries), roots) = (&self.entries, query.roots()) else {
            return Ok(());
        };
        let is_defined = entries
            .iter()
            .any(|entry| entry.text(&["name"]) == "target");
        if self.lacks_target && !is_defined && roots.contains(&"target") {
            let error = FieldError::new(at, "invalid variable used: there is no `target` yet");
            return Err(error.help(
                "move this to the `context` or `preconditions` of an entry of `mutate.targets`",
            ));
        }
        let known: Vec<&str> = BUILT_IN
            .into_iter()
            .chain(entries.iter().map(|entry| entry.text(&["name"])))
            .collect();
        let is_element = |root: &str| {
            matches!(
                root.trim_end_matches(|c: char| c.is_ascii_digit()),
                "element" | "elementIndex"
            )
        };
        // A failing element's message is written outside its loop.
        let may_read_element = self.is_in_loop || at.pointer().ends_with("/validate/message");
        refuse_if(
            !may_read_element && roots.iter().any(|root| is_element(root)),
            at,
            "`element` exists only inside `foreach`",
        )?;
        // Kyverno lets these through, and a test's values may define them.
        let is_tolerated = query.source().contains(['(', '@']) || query.source().contains("image.");
        match roots.first() {
            Some(first)
                if !is_tolerated
                    && !roots
                        .iter()
                        .any(|root| is_element(root) || known.contains(root)) =>
            {
                let error = FieldError::new(at, format!("unknown variable `{first}`"));
                Err(error.help(match closest(first, known) {
                    Some(likely) => format!("did you mean `{likely}`?"),
                    None => "define it under `context`, or write `\\{{` for literal braces".into(),
                }))
            }
            _ => Ok(()),
        }
    }
}

fn collect_entries<'a>(node: &'a Value, entries: &mut Vec<&'a Value>) {
    entries.extend(node.list(&["context"]));
    let bodies = ["validate", "mutate", "generate"]
        .into_iter()
        .filter_map(|key| node.get(key));
    for inner in bodies
        .chain(node.list(&["foreach"]))
        .chain(node.list(&["targets"]))
    {
        collect_entries(inner, entries);
    }
}
