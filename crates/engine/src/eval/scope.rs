//! The variables of a rule: a chain of scopes that borrow from the request and load entries when
//! first used.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use lintel_compare::Disclosure;
use lintel_expr::jmespath::{Mention, Query, Val, Variables};
use lintel_expr::memory::footprint;
use lintel_expr::reads::Read;
use lintel_expr::secrets::{Secrecy, Tracked};
use lintel_expr::{Error, EvalContext, Kept, Runtime};
use lintel_object::{Fields, ObjectId, json};
use serde_json::{Map, Value};

use super::{Request, context, images, matching};
use crate::model::{ContextEntry, Operation, Policy, Rule};
use crate::trace::{Site, Topic, Tracer};

/// What all the scopes of one evaluation of a rule share.
pub struct RuleRun<'a> {
    pub policy: &'a Policy,
    pub rule: &'a Rule,
    pub runtime: Runtime<'a>,
    pub overrides: Value,
    /// The audit annotations of a validation that has failed.
    pub annotations: RefCell<Vec<(String, String)>>,
    /// The value of each ConfigMap that context entries name, so that they share one copy.
    pub config_maps: RefCell<HashMap<ObjectId, Arc<Value>>>,
    /// What stands in for fields of `request`, laid over the real ones.
    request_stand_ins: OnceCell<Value>,
    images: OnceCell<Option<Value>>,
}

impl<'a> RuleRun<'a> {
    pub fn new(policy: &'a Policy, rule: &'a Rule, cx: &'a EvalContext) -> Self {
        Self {
            policy,
            rule,
            runtime: Runtime::new(cx, [&policy.key, &rule.name]),
            overrides: cx.overrides.for_rule(&rule.name),
            request_stand_ins: OnceCell::new(),
            annotations: RefCell::default(),
            config_maps: RefCell::default(),
            images: OnceCell::new(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Binding<'a> {
    Nothing,
    Element {
        value: &'a Value,
        index: usize,
        is_secret: bool,
    },
    Target(&'a Value),
}

pub struct Scope<'a> {
    pub run: &'a RuleRun<'a>,
    pub request: Request<'a>,
    parent: Option<&'a Scope<'a>>,
    binding: Binding<'a>,
    entries: &'a [ContextEntry],
    /// `None` for an entry that stays undefined, as lookups do offline.
    loaded: Vec<OnceCell<Option<Tracked<Arc<Value>>>>>,
    /// The bytes of the entries that are loaded, which count against the rule until this scope
    /// ends.
    kept: Kept<'a>,
    /// How many entries can be seen. One that is being loaded sees only those before it.
    visible: Cell<usize>,
}

impl<'a> Scope<'a> {
    pub fn root(run: &'a RuleRun<'a>, request: Request<'a>, entries: &'a [ContextEntry]) -> Self {
        run.runtime.secrets.offer(request.subject());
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
            visible: Cell::new(entries.len()),
        }
    }

    pub fn child(&'a self, binding: Binding<'a>, entries: &'a [ContextEntry]) -> Self {
        if let Binding::Target(target) = binding {
            self.run.runtime.secrets.offer(target);
        }
        Self {
            parent: Some(self),
            binding,
            ..Self::new(self.run, self.request, entries)
        }
    }

    /// The same variables, with `request.object` as it is now.
    pub fn with_object(&'a self, object: &'a Value) -> Self {
        Self {
            request: self.request.with_object(object),
            ..self.child(Binding::Nothing, &[])
        }
    }

    pub fn cx(&self) -> &'a EvalContext {
        self.run.runtime.cx
    }

    pub fn tracer(&self) -> Option<&'a Tracer> {
        self.request.tracer.inspect(|tracer| {
            if self.target().is_some_and(Fields::is_secret) {
                tracer.note_secret();
            }
        })
    }

    pub fn disclosure(&self) -> Disclosure {
        if self.request.subject().is_secret() || self.is_element_secret() {
            Disclosure::Nothing
        } else if self.run.rule.has_lookups {
            Disclosure::ActualOnly
        } else {
            Disclosure::All
        }
    }

    /// Whether the element of a loop around this scope is derived from a Secret.
    pub fn is_element_secret(&self) -> bool {
        self.chain().any(|scope| {
            matches!(
                scope.binding,
                Binding::Element {
                    is_secret: true,
                    ..
                }
            )
        })
    }

    /// A namespaced Policy reaches only its own namespace, whatever its variables come to.
    pub fn confine(&self, namespace: &str, what: &str) -> Result<(), Error> {
        match &self.run.policy.namespace {
            Some(own) if own != namespace => {
                let kind = &self.run.policy.kind;
                let wider = kind.strip_prefix("Namespaced").unwrap_or("ClusterPolicy");
                Err(Error::invalid(format!(
                    "{what} is outside the {kind}'s namespace {own}; use a {wider}"
                )))
            }
            _ => Ok(()),
        }
    }

    fn chain(&self) -> impl Iterator<Item = &Scope<'a>> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }

    /// The entries in sight, innermost and latest first.
    fn entries(&self) -> impl Iterator<Item = (&Scope<'a>, usize, &'a ContextEntry)> {
        self.chain().flat_map(|scope| {
            scope
                .entries
                .iter()
                .enumerate()
                .take(scope.visible.get())
                .rev()
                .map(move |(at, entry)| (scope, at, entry))
        })
    }

    fn load(&self, at: usize, entry: &ContextEntry) -> Result<bool, Error> {
        let Some(cell) = self.loaded.get(at) else {
            return Ok(false);
        };
        if cell.get().is_none() {
            let visible = self.visible.replace(at);
            let runtime = &self.run.runtime;
            let Tracked { value, is_secret } = runtime
                .secrets
                .track(|| runtime.transient(|| context::load(entry, self)));
            self.visible.set(visible);
            let value = value?;
            // What is shared has been counted by its other holder.
            if let Some(own) = value.as_ref().filter(|value| Arc::strong_count(value) == 1) {
                self.kept.add(footprint(own), runtime)?;
            }
            if let Some(tracer) = self.tracer() {
                let shown = value
                    .as_deref()
                    .or(self.run.overrides.get(&entry.name))
                    .map(|it| tracer.show(it));
                let shown = shown.unwrap_or_else(|| {
                    "unknown; give it with --set or --values-file, or use --cluster".into()
                });
                tracer.note(
                    Topic::Variable,
                    None,
                    Site::Rule,
                    format!("{} is {shown}", entry.name),
                );
            }
            cell.get_or_init(|| value.map(|value| Tracked { value, is_secret }));
        }
        Ok(cell.get().is_some_and(Option::is_some))
    }

    /// `element` and `elementIndex` are the innermost. With a number, they count from the
    /// outermost.
    fn element(&self, name: &str) -> Option<Val<'a>> {
        let suffix = name.strip_prefix("element")?;
        let (wants_index, level) = suffix
            .strip_prefix("Index")
            .map_or((false, suffix), |level| (true, level));
        let mut elements = self.chain().filter_map(|scope| match scope.binding {
            Binding::Element { value, index, .. } => Some((value, index)),
            _ => None,
        });
        let (value, index) = match level {
            "" => elements.next()?,
            _ => elements
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
                .nth(level.parse().ok()?)?,
        };
        Some(if wants_index {
            Val::Own(index.into())
        } else {
            Val::Ref(value)
        })
    }

    fn target(&self) -> Option<&'a Value> {
        self.chain().find_map(|scope| {
            if let Binding::Target(target) = scope.binding {
                Some(target)
            } else {
                None
            }
        })
    }

    fn entry(&self, name: &str) -> Option<&Tracked<Arc<Value>>> {
        let mut entries = self.entries().filter(|(.., entry)| entry.name == name);
        entries.find_map(|(scope, at, _)| scope.loaded.get(at)?.get()?.as_ref())
    }

    fn is_secret(&self, Read { path, depth }: &Read) -> bool {
        let within = |value: &Value, rest: &[&str]| Secrecy::of(value).is_exposed_by(rest, *depth);
        let subject = self.request.subject();
        let Some((&name, rest)) = path.split_first() else {
            return true;
        };
        let is_built_in_secret = match (name, rest) {
            ("request", []) => within(subject, &[]),
            ("request", ["object" | "oldObject", rest @ ..]) => within(subject, rest),
            ("images", _) => subject.is_secret(),
            ("target", _) => self.target().is_some_and(|target| within(target, rest)),
            _ => {
                name.starts_with("element")
                    && !name.starts_with("elementIndex")
                    && self.is_element_secret()
            }
        };
        is_built_in_secret
            || self
                .entry(name)
                .is_some_and(|entry| entry.is_secret || within(&entry.value, rest))
    }

    fn service_account(&self, name: &str) -> Option<Val<'a>> {
        let account = self
            .request
            .username()
            .strip_prefix("system:serviceaccount:")
            .and_then(|rest| rest.split_once(':'));
        let (namespace, account) = account.unwrap_or_default();
        (!self.request.user.is_null()).then(|| {
            Val::Own(
                if name == "serviceAccountName" {
                    account
                } else {
                    namespace
                }
                .into(),
            )
        })
    }

    fn whole_request(&self) -> Value {
        let keys = self.request.keys().chain(["roles", "clusterRoles"]).chain(
            self.run
                .overrides
                .entries(&["request"])
                .map(|(key, _)| key.as_str()),
        );
        keys.filter_map(|key| Some((key, self.member("request", key)?.clone())))
            .collect()
    }
}

impl Variables for Scope<'_> {
    fn prepare(&self, Mention { name, key }: &Mention) -> Result<(), Error> {
        match (name.as_str(), key.as_str()) {
            ("request", "roles" | "clusterRoles") => {
                matching::roles(&self.request, self.cx())?;
            }
            ("images", _) if self.run.images.get().is_none() => {
                let mut found = images::of(self.request.object, self.run.rule, &self.run.runtime)?;
                if let Some(given) = self.run.overrides.get("images") {
                    json::overlay(found.get_or_insert_default(), given);
                }
                self.run.runtime.keep(found.as_ref().map_or(0, footprint))?;
                self.run.images.get_or_init(|| found);
            }
            _ => {
                for (scope, at, entry) in self.entries().filter(|(.., entry)| entry.name == *name) {
                    if scope.load(at, entry)? {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Option<Val<'_>> {
        let given = || self.run.overrides.get(name).map(Val::Ref);
        let entry = self.entry(name).map(|entry| Val::Ref(&entry.value));
        match name {
            "request" => Some(Val::Own(self.whole_request())),
            "images" => self.run.images.get()?.as_ref().map(Val::Ref),
            "serviceAccountName" | "serviceAccountNamespace" => {
                given().or_else(|| self.service_account(name))
            }
            "target" => self.target().map(Val::Ref).or(entry).or_else(given),
            _ => self.element(name).or(entry).or_else(given),
        }
    }

    fn member(&self, name: &str, key: &str) -> Option<&Value> {
        if name != "request" {
            return None;
        }
        let real = |key: &str| match key {
            "roles" | "clusterRoles" => matching::roles(&self.request, self.cx()).ok()?.get(key),
            _ => self.request.field(key),
        };
        let Some(given) = self
            .run
            .overrides
            .get("request")
            .filter(|given| given.get(key).is_some())
        else {
            return real(key);
        };
        let merged = self.run.request_stand_ins.get_or_init(|| {
            let mut merged = given
                .entries(&[])
                .filter_map(|(key, _)| Some((key, real(key)?.clone())))
                .collect();
            json::overlay(&mut merged, given);
            merged
        });
        merged.get(key)
    }

    fn all(&self) -> Value {
        let names = [
            "request",
            "images",
            "element",
            "elementIndex",
            "target",
            "serviceAccountName",
            "serviceAccountNamespace",
        ];
        let names = names
            .into_iter()
            .chain(self.entries().map(|(.., entry)| entry.name.as_str()));
        let values =
            names.filter_map(|name| Some((name.to_owned(), self.get(name)?.json()?.clone())));
        values.collect::<Map<_, _>>().into()
    }

    fn is_deletion(&self) -> bool {
        self.request.operation == Operation::Delete
    }

    fn runtime(&self) -> &Runtime<'_> {
        &self.run.runtime
    }

    fn exposes_secret(&self, query: &Query) -> bool {
        self.run.runtime.secrets.is_in_reach()
            && query.reads().iter().any(|read| self.is_secret(read))
    }
}
