//! The state of a rule while it is evaluated, and the variables that its expressions can read.
//!
//! A [`RuleRun`] is one evaluation of one rule. It holds the state that exists once for the whole
//! rule: the step and memory budgets, the record of Secrets that were read, and a few caches.
//!
//! A [`Scope`] is one level of variables, like a block in a programming language. The rule has a
//! root scope. Each `foreach` element and each mutate-existing target gets a child scope, which
//! sees the variables of its parents:
//!
//! ```text
//! RuleRun
//! └─ Scope          request, images, and the rule's `context`
//!    └─ Scope       element, elementIndex, and the `context` of the foreach
//!       └─ Scope    the element of a nested foreach
//! ```
//!
//! Scopes live on the stack and borrow from the request, so creating one copies no JSON. A context
//! entry is loaded when an expression first names it, and dropped with its scope.
//!
//! This file builds scopes and loads their entries. `variables.rs` resolves names for JMESPath.

mod variables;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use lintel_compare::Disclosure;
use lintel_expr::memory::footprint;
use lintel_expr::secrets::Tracked;
use lintel_expr::{Error, EvalContext, Kept, Runtime};
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::{Request, context};
use crate::model::{self, ContextEntry, Policy, PolicyKind, Rule};
use crate::trace::{Site, Topic, Tracer};

/// One evaluation of one rule: the state that all of its scopes share.
pub struct RuleRun<'a> {
    pub policy: &'a Policy,
    pub rule: &'a Rule,
    /// Counts the rule's steps and memory, and tracks which Secrets it has read.
    pub runtime: Runtime<'a>,
    /// Variables that the command line or a test supplies for this rule, by name.
    pub overrides: Value,
    /// The `auditAnnotations` of a rule in CEL, which become properties of its result.
    pub audit_annotations: RefCell<Vec<(String, String)>>,
    /// The ConfigMaps loaded so far, so that context entries that name the same one share a copy.
    pub config_maps: RefCell<HashMap<ObjectId, Arc<Value>>>,
    /// The fields of `request` that have overrides, each merged with its real value.
    overridden_request: OnceCell<Value>,
    /// The `images` variable, which is `None` for an object without images.
    images: OnceCell<Option<Value>>,
}

impl<'a> RuleRun<'a> {
    pub fn new(policy: &'a Policy, rule: &'a Rule, cx: &'a EvalContext) -> Self {
        Self {
            policy,
            rule,
            runtime: Runtime::new(cx, policy.id.storage_key(), &rule.name),
            overrides: cx.overrides.for_rule(&rule.name),
            audit_annotations: RefCell::default(),
            config_maps: RefCell::default(),
            overridden_request: OnceCell::new(),
            images: OnceCell::new(),
        }
    }
}

/// The built-in variable that a scope adds to those of its parent.
#[derive(Clone, Copy)]
pub enum Binding<'a> {
    Nothing,
    /// `element` and `elementIndex`, in a `foreach`.
    Element {
        value: &'a Value,
        index: usize,
        /// Whether the element is derived from a Secret.
        is_secret: bool,
    },
    /// `target`, in a mutate-existing or cleanup rule.
    Target(&'a Value),
    /// `image`, or the predicate of a named attestation, in `verifyImages`.
    Named(&'a str, &'a Value),
    /// One variable for each field of an attestation's predicate.
    Fields(&'a Value),
}

impl<'a> Binding<'a> {
    /// The names that it defines, other than the built-in ones.
    fn names(self) -> Vec<&'a str> {
        match self {
            Self::Named(name, _) => vec![name],
            Self::Fields(map) => map.entries(&[]).map(|(key, _)| key.as_str()).collect(),
            Self::Nothing | Self::Element { .. } | Self::Target(_) => Vec::new(),
        }
    }
}

/// One level of variables: a [`Binding`], some context entries, and a link to the enclosing level.
pub struct Scope<'a> {
    pub run: &'a RuleRun<'a>,
    pub request: Request<'a>,
    parent: Option<&'a Scope<'a>>,
    binding: Binding<'a>,
    entries: &'a [ContextEntry],
    /// One cell for each of `entries`, filled when the entry is loaded. It holds `None` if the
    /// entry stays undefined, as a lookup does without a cluster.
    loaded: Vec<OnceCell<Option<Tracked<Arc<Value>>>>>,
    /// The bytes of the loaded entries. They count against the rule until this scope is dropped.
    kept: Kept<'a>,
    /// How many of `entries` expressions can see. While an entry is loading, only the entries
    /// before it are visible, so no entry can depend on itself.
    visible_count: Cell<usize>,
}

/// A context entry, with its place in the scope that declares it.
struct DeclaredEntry<'s, 'a> {
    scope: &'s Scope<'a>,
    index: usize,
    entry: &'a ContextEntry,
}

impl<'a> Scope<'a> {
    /// The outermost scope of a rule.
    pub fn root(run: &'a RuleRun<'a>, request: Request<'a>, entries: &'a [ContextEntry]) -> Self {
        run.runtime.secrets.register_input(request.subject());
        Self::new(run, request, entries)
    }

    fn new(run: &'a RuleRun<'a>, request: Request<'a>, entries: &'a [ContextEntry]) -> Self {
        Self {
            run,
            request,
            parent: None,
            binding: Binding::Nothing,
            entries,
            loaded: entries.iter().map(|_| OnceCell::new()).collect(),
            kept: Kept::new(&run.runtime),
            visible_count: Cell::new(entries.len()),
        }
    }

    pub fn child(&'a self, binding: Binding<'a>, entries: &'a [ContextEntry]) -> Self {
        if let Binding::Target(target) = binding {
            self.runtime().secrets.register_input(target);
        }
        Self {
            parent: Some(self),
            binding,
            ..Self::new(self.run, self.request, entries)
        }
    }

    /// A child scope in which `request.object` is `object`.
    pub fn with_object(&'a self, object: &'a Value) -> Self {
        Self {
            request: self.request.with_object(object),
            ..self.child(Binding::Nothing, &[])
        }
    }

    pub fn policy(&self) -> &'a Policy {
        self.run.policy
    }

    pub fn rule(&self) -> &'a Rule {
        self.run.rule
    }

    pub fn runtime(&self) -> &'a Runtime<'a> {
        &self.run.runtime
    }

    pub fn cx(&self) -> &'a EvalContext {
        self.run.runtime.cx
    }

    /// The request's tracer. If `target` is a Secret, this also marks the trace as confidential.
    pub fn tracer(&self) -> Option<&'a Tracer> {
        let tracer = self.request.tracer?;
        if self.target().is_some_and(Fields::is_secret) {
            tracer.mark_confidential();
        }
        Some(tracer)
    }

    /// Which values a failure may show. The requester must not see the values of a Secret, or
    /// expected values that lintel may have looked up with its own permissions.
    pub fn disclosure(&self) -> Disclosure {
        if self.request.subject().is_secret() || self.is_element_secret() {
            Disclosure::Nothing
        } else if self.rule().has_lookups {
            Disclosure::ActualOnly
        } else {
            Disclosure::All
        }
    }

    /// Whether the element of any enclosing `foreach` is derived from a Secret.
    pub fn is_element_secret(&self) -> bool {
        self.ancestors().any(|scope| match scope.binding {
            Binding::Element { is_secret, .. } => is_secret,
            _ => false,
        })
    }

    /// Fails if the policy is namespaced and `namespace` is not its own. An empty `namespace` means
    /// cluster-wide. `subject` names the thing that is accessed, for the error message.
    ///
    /// Variables can produce any namespace, so this cannot be checked when the policy is compiled.
    pub fn check_namespace(&self, namespace: &str, subject: &str) -> Result<(), Error> {
        let Some(own) = &self.policy().namespace else {
            return Ok(());
        };
        if own == namespace {
            return Ok(());
        }

        let kind = self.policy().id.kind();
        let cluster_kind = match kind {
            PolicyKind::Cleanup(_) => PolicyKind::Classic(model::Scope::Cluster),
            _ => kind.with_scope(model::Scope::Cluster),
        };
        Err(Error::invalid(format!(
            "{subject} is outside the {kind}'s namespace {own}; use a {cluster_kind}"
        )))
    }

    /// This scope and its parents, innermost first.
    fn ancestors(&self) -> impl Iterator<Item = &Scope<'a>> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }

    fn target(&self) -> Option<&'a Value> {
        self.ancestors().find_map(|scope| match scope.binding {
            Binding::Target(target) => Some(target),
            _ => None,
        })
    }

    /// The visible context entries, in order of precedence: the innermost scope first, and within a
    /// scope the last entry first.
    fn visible_entries(&self) -> impl Iterator<Item = DeclaredEntry<'_, 'a>> {
        self.ancestors().flat_map(|scope| {
            let entries = scope.entries.iter().enumerate();
            entries
                .take(scope.visible_count.get())
                .rev()
                .map(move |(index, entry)| DeclaredEntry {
                    scope,
                    index,
                    entry,
                })
        })
    }

    /// The value of the context entry `name`, if it has been loaded and is defined.
    fn loaded_entry(&self, name: &str) -> Option<&Tracked<Arc<Value>>> {
        self.visible_entries()
            .filter(|declared| declared.entry.name == name)
            .find_map(|declared| declared.scope.loaded.get(declared.index)?.get()?.as_ref())
    }

    /// Loads the context entry `name`. If it stays undefined, the entry that it shadows is next.
    fn load_entry(&self, name: &str) -> Result<(), Error> {
        for DeclaredEntry {
            scope,
            index,
            entry,
        } in self.visible_entries()
        {
            if entry.name == name && scope.load_once(index, entry)? {
                break;
            }
        }
        Ok(())
    }

    /// Loads one of this scope's own entries, unless it is loaded. Returns whether it is defined.
    fn load_once(&self, index: usize, entry: &ContextEntry) -> Result<bool, Error> {
        let Some(cell) = self.loaded.get(index) else {
            return Ok(false);
        };
        if let Some(loaded) = cell.get() {
            return Ok(loaded.is_some());
        }

        let runtime = self.runtime();
        let visible_count = self.visible_count.replace(index);
        let Tracked { value, is_secret } = runtime
            .secrets
            .track(|| runtime.transient(|| context::load(entry, self)));
        self.visible_count.set(visible_count);
        let value = value?;

        // A shared value has already been charged by its other owner.
        if let Some(value) = &value
            && Arc::strong_count(value) == 1
        {
            self.kept.add(footprint(value), runtime)?;
        }
        if let Some(tracer) = self.tracer() {
            self.trace_entry(tracer, &entry.name, value.as_deref());
        }
        let loaded = cell.get_or_init(|| value.map(|value| Tracked { value, is_secret }));
        Ok(loaded.is_some())
    }

    fn trace_entry(&self, tracer: &Tracer, name: &str, value: Option<&Value>) {
        let shown = match value.or(self.run.overrides.get(name)) {
            Some(value) => tracer.format_value(value),
            None => "unknown; give it with --set or --values-file, or use --cluster".into(),
        };
        tracer.record(
            Topic::Variable,
            None,
            Site::Rule,
            format!("{name} is {shown}"),
        );
    }
}
