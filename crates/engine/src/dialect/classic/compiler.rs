//! The state that the parts of one rule share while they are compiled, which is mostly the
//! variables that the rule may use.

use lintel_expr::jmespath::Query;
use lintel_expr::variables::{Expression, Site, Template, Text};
use lintel_object::{FieldError, FieldPath, Fields, closest};
use serde_json::Value;

use super::spec::{ContextSpec, PolicySpec};
use crate::dialect::refuse_if;
use crate::model::{ForEach, ObjectRef, Preconditions};

pub const BUILT_IN_VARIABLES: [&str; 7] = [
    "request",
    "serviceAccountName",
    "serviceAccountNamespace",
    "images",
    "element",
    "elementIndex",
    "target",
];

/// Compiles the fields of one rule or exception, and rejects variables that cannot be defined where
/// they are used.
#[derive(Clone, Default)]
pub struct Compiler<'a> {
    /// The namespace of a namespaced Policy.
    pub namespace: Option<&'a str>,
    /// Whether it is also evaluated in background scans, which have no requester.
    pub runs_in_background: bool,
    /// Every context entry of the rule, at any depth. It is `None` in an exception, whose
    /// conditions see the variables of whichever rule they are evaluated for.
    pub entries: Option<Vec<&'a Value>>,
    pub is_in_loop: bool,
    /// Set for the fields of a mutate-existing rule that are evaluated before a target is known.
    pub lacks_target: bool,
}

/// The fields of a target or of a generated resource that identify it.
pub struct RawObjectRef<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// The fields that the `foreach` entries of all rule types have.
pub struct RawForEach<'a> {
    pub list: &'a str,
    pub context: &'a [ContextSpec],
    pub preconditions: &'a Value,
}

impl<'a> Compiler<'a> {
    pub fn for_rule(rule: &'a Value, policy: &PolicySpec, namespace: Option<&'a str>) -> Self {
        let mut entries = Vec::new();
        collect_context_entries(rule, &mut entries);
        // A mutate-existing rule gets the requester of its trigger. A policy that has one may
        // therefore read the requester, whatever `background` says.
        let mutates_existing = policy
            .rules
            .iter()
            .any(|rule| !rule.list(&["mutate", "targets"]).is_empty());
        Self {
            namespace,
            entries: Some(entries),
            runs_in_background: policy.background != Some(false) && !mutates_existing,
            ..Self::default()
        }
    }

    /// A compiler that rejects the variable `target`.
    pub fn without_target(&self) -> Self {
        Self {
            lacks_target: true,
            ..self.clone()
        }
    }

    /// Whether any context entry of the rule fetches data.
    pub fn has_lookups(&self) -> bool {
        let mut entries = self.entries.iter().flatten();
        entries.any(|entry| entry.at(&["variable"]).is_null())
    }

    /// Calls `compile` with a [`Site`] that validates each variable in the field at `at`.
    pub fn with_site<T>(
        &self,
        at: FieldPath,
        compile: impl FnOnce(Site) -> Result<T, FieldError>,
    ) -> Result<T, FieldError> {
        compile(Site::new(at, &|query, at| {
            self.validate_variable(query, at)
        }))
    }

    pub fn text(&self, source: &str, at: FieldPath) -> Result<Text, FieldError> {
        self.with_site(at, |site| Text::compile(source, &site))
    }

    pub fn template(&self, raw: &Value, at: FieldPath) -> Result<Template, FieldError> {
        self.with_site(at, |site| Template::compile(raw, &site))
    }

    /// Returns `None` for a field that is left out.
    pub fn optional_template(
        &self,
        raw: &Value,
        at: FieldPath,
    ) -> Result<Option<Template>, FieldError> {
        if raw.is_null() {
            return Ok(None);
        }
        self.template(raw, at).map(Some)
    }

    pub fn expression(&self, source: &str, at: FieldPath) -> Result<Expression, FieldError> {
        self.with_site(at, |site| Expression::compile(source, &site))
    }

    pub fn object_ref(&self, raw: RawObjectRef, at: &FieldPath) -> Result<ObjectRef, FieldError> {
        self.check_confined(raw.namespace, &at.key("namespace"))?;
        Ok(ObjectRef {
            api_version: self.text(raw.api_version, at.key("apiVersion"))?,
            kind: self.text(raw.kind, at.key("kind"))?,
            namespace: self.text(raw.namespace, at.key("namespace"))?,
            name: self.text(raw.name, at.key("name"))?,
        })
    }

    /// Rejects a literal namespace other than the Policy's own. A namespace with variables is
    /// checked when the rule is evaluated.
    pub fn check_confined(&self, namespace: &str, at: &FieldPath) -> Result<(), FieldError> {
        let is_literal = !namespace.is_empty() && !namespace.contains("{{");
        refuse_if(
            is_literal && self.namespace.is_some_and(|own| own != namespace),
            at,
            "a Policy reaches only its own namespace; use a ClusterPolicy",
        )
    }

    /// Compiles the `context` and `preconditions` of the map at `at`.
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

    /// Compiles an entry of `foreach`. `compile_body` gets a compiler that allows `element`.
    pub fn foreach_entry<B>(
        &self,
        raw: RawForEach,
        at: &FieldPath,
        compile_body: impl FnOnce(&Self) -> Result<B, FieldError>,
    ) -> Result<ForEach<B>, FieldError> {
        let list_at = at.key("list");
        refuse_if(raw.list.is_empty(), at, "`list` is required")?;
        refuse_if(
            raw.list.contains("{{"),
            &list_at,
            "`list` is bare JMESPath; remove the `{{ }}`",
        )?;
        let list = Query::compile(raw.list).map_err(|error| {
            FieldError::new(&list_at, format!("bad JMESPath `{}`: {error}", raw.list))
        })?;

        let inner = Self {
            is_in_loop: true,
            ..self.clone()
        };
        Ok(ForEach {
            list,
            guard: inner.guard(raw.context, raw.preconditions, at)?,
            body: compile_body(&inner)?,
            element_scope: None,
            is_descending: false,
        })
    }

    fn validate_variable(&self, query: &Query, at: &FieldPath) -> Result<(), FieldError> {
        if self.runs_in_background
            && let Some(variable) = requester_variable(query)
        {
            let message = format!(
                "invalid variable used: variable {{{{{variable}}}}} is not allowed, as a \
                 background scan has no user"
            );
            return Err(FieldError::new(at, message).help("set `spec.background: false`"));
        }

        let Some(entries) = &self.entries else {
            return Ok(());
        };
        let defined: Vec<&str> = entries.iter().map(|entry| entry.text(&["name"])).collect();
        let roots = query.root_names();

        if self.lacks_target && roots.contains(&"target") && !defined.contains(&"target") {
            let error = FieldError::new(at, "invalid variable used: there is no `target` yet");
            return Err(error.help(
                "move this to the `context` or `preconditions` of an entry of `mutate.targets`",
            ));
        }

        // The rule's message is outside `foreach`, but is rendered for the element that failed.
        let may_read_element = self.is_in_loop || at.pointer().ends_with("/validate/message");
        let reads_element = roots.iter().any(|root| is_element_variable(root));
        refuse_if(
            reads_element && !may_read_element,
            at,
            "`element` exists only inside `foreach`",
        )?;

        let known: Vec<&str> = BUILT_IN_VARIABLES.into_iter().chain(defined).collect();
        // Kyverno accepts these expressions too, and a test's Values file may define their names.
        let is_tolerated = query.source().contains(['(', '@']) || query.source().contains("image.");
        if is_tolerated || reads_element || roots.iter().any(|root| known.contains(root)) {
            return Ok(());
        }
        let Some(unknown) = roots.first() else {
            return Ok(());
        };
        let help = match closest(unknown, known) {
            Some(likely) => format!("did you mean `{likely}`?"),
            None => "define it under `context`, or write `\\{{` for literal braces".into(),
        };
        Err(FieldError::new(at, format!("unknown variable `{unknown}`")).help(help))
    }
}

/// The first variable in `query` that describes the requester.
fn requester_variable(query: &Query) -> Option<String> {
    for mention in query.mentions() {
        match (mention.name.as_str(), mention.key.as_str()) {
            ("request", key @ ("userInfo" | "roles" | "clusterRoles")) => {
                return Some(format!("request.{key}"));
            }
            (name @ ("serviceAccountName" | "serviceAccountNamespace"), _) => {
                return Some(name.to_owned());
            }
            _ => {}
        }
    }
    None
}

/// Nested loops also define `element0`, `elementIndex1` and so on.
fn is_element_variable(name: &str) -> bool {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    stem == "element" || stem == "elementIndex"
}

fn collect_context_entries<'a>(node: &'a Value, entries: &mut Vec<&'a Value>) {
    entries.extend(node.list(&["context"]));
    for key in ["validate", "mutate", "generate"] {
        if let Some(body) = node.get(key) {
            collect_context_entries(body, entries);
        }
    }
    for key in ["foreach", "targets"] {
        for item in node.list(&[key]) {
            collect_context_entries(item, entries);
        }
    }
}
