//! A request and its lookups as expressions see them, under the trust rules.

use std::cell::{OnceCell, RefCell};

use lintel_expr::Error;
use lintel_expr::cel::{Activation, Expression, Host, Input, REQUEST_FIELDS, Val, Variable};
use lintel_expr::lookup::Lookup;
use lintel_expr::memory::footprint;
use lintel_expr::secrets::Secrecy;
use lintel_object::{Fields, NULL};
use serde_json::Value;

use super::constraints;
use crate::dialect::cel::Allowance;
use crate::eval::context;
use crate::eval::scope::Scope;
use crate::model::{Dialect, Exception, RuleBody};
use crate::trace::{Site, Topic};

pub struct Inputs<'a> {
    scope: &'a Scope<'a>,
    exceptions: &'a [&'a Exception],
    pub object: &'a Value,
    pub old_object: &'a Value,
    pub parameters: &'a Value,
    request: OnceCell<Val<'a>>,
    /// What `generator.Apply` has been given, each with its namespace.
    pub generated: RefCell<Vec<(String, Value)>>,
}

impl<'a> Inputs<'a> {
    pub fn new(scope: &'a Scope<'a>, exceptions: &'a [&'a Exception]) -> Self {
        Self {
            scope,
            exceptions,
            object: scope.request.object,
            old_object: scope.request.old_object,
            parameters: &NULL,
            request: OnceCell::new(),
            generated: RefCell::default(),
        }
    }

    pub fn activate(&self, variables: &'a [Variable]) -> Activation<'_, 'a> {
        self.scope.run.runtime.secrets.offer(self.parameters);
        let activation = Activation::new(self, &self.scope.run.runtime, variables);
        if self.scope.run.policy.is_for_json_payloads {
            activation.without_cost_limit()
        } else {
            activation
        }
    }

    /// In a ValidatingPolicy or a GeneratingPolicy, an object that is absent is an empty map.
    fn present(&self, object: &'a Value) -> Val<'a> {
        let policy = self.scope.run.policy;
        let rule = self.scope.run.rule;
        let is_filled = policy.dialect == Dialect::Cel
            && matches!(rule.body, RuleBody::Validate(_) | RuleBody::Generate(_));
        if object.is_null() && is_filled {
            Val::record([])
        } else {
            object.into()
        }
    }

    /// Empty fields are absent. What a request that was made up lacks is told from its object.
    fn whole_request(&self) -> Val<'a> {
        let request = &self.scope.request;
        let typed = |field, name| {
            Val::record([
                ("group", request.kind.group.into()),
                ("version", request.kind.version.into()),
                (field, name),
            ])
        };
        let text = |text: &'a str| (!text.is_empty()).then(|| text.into());
        let value = |name: &'static str| {
            let given = self
                .scope
                .run
                .overrides
                .get("request")
                .and_then(|given| given.get(name));
            let written = given
                .or(request.field(name))
                .filter(|value| !value.is_null() && *value != "");
            written.map(Val::from).or_else(|| match name {
                "kind" | "requestKind" => Some(typed("kind", request.kind.kind.into())),
                "resource" | "requestResource" => {
                    Some(typed("resource", request.plural().into_owned().into()))
                }
                "subResource" | "requestSubResource" => text(request.subresource),
                "name" => text(request.name()),
                "namespace" => text(request.namespace()),
                "userInfo" => Some(Val::record([])),
                "dryRun" => Some(false.into()),
                _ => None,
            })
        };
        Val::record(
            REQUEST_FIELDS
                .into_iter()
                .filter_map(|name| Some((name, value(name)?))),
        )
    }

    /// A policy may read its object's Namespace, even if that is all that it may read outside it.
    fn namespace(&self) -> Result<Val<'a>, Error> {
        let request = &self.scope.request;
        let name = self.scope.request.namespace();
        if constraints::is_cluster_scoped(request) {
            return Ok(Val::Null);
        }
        let found = self
            .scope
            .run
            .runtime
            .look_up(Lookup::Namespace(name.into()));
        match &**found.map_err(|error| error.during("failed to read the namespace"))? {
            Value::Null if !self.scope.cx().offline => {
                Err(Error::invalid(format!("Namespace {name} does not exist")))
            }
            Value::Null if self.scope.run.policy.dialect != Dialect::Cel => Ok(Val::record([(
                "metadata",
                Val::record([("name", name.into())]),
            )])),
            found => Ok(found.into()),
        }
    }

    fn allowed(&self, pick: fn(&Allowance) -> &[String]) -> Val<'a> {
        let allowances = self
            .exceptions
            .iter()
            .filter_map(|exception| exception.allowance.as_ref());
        Val::list(allowances.flat_map(pick).map(|text| text.as_str().into()))
    }
}

impl<'a> Host<'a> for Inputs<'a> {
    fn input(&self, input: Input) -> Result<Val<'a>, Error> {
        Ok(match input {
            Input::Object => self.present(self.object),
            Input::OldObject => self.present(self.old_object),
            Input::Request | Input::Authorizer => {
                self.request.get_or_init(|| self.whole_request()).clone()
            }
            Input::Namespace => self.namespace()?,
            Input::Parameters => self.parameters.into(),
            Input::Exceptions => Val::record([
                ("allowedImages", self.allowed(|it| &it.images)),
                ("allowedValues", self.allowed(|it| &it.values)),
            ]),
        })
    }

    fn exposes_secret(&self, expression: &Expression) -> bool {
        let inputs = [
            (Input::Object, self.object),
            (Input::OldObject, self.old_object),
            (Input::Parameters, self.parameters),
        ];
        self.scope.run.runtime.secrets.is_in_reach()
            && expression.reads().iter().any(|read| {
                let Some((name, rest)) = read.path.split_first() else {
                    return false;
                };
                let is_exposed = |value| Secrecy::of(value).is_exposed_by(rest, read.depth);
                inputs
                    .iter()
                    .any(|(input, value)| input.name() == *name && is_exposed(value))
            })
    }

    fn home(&self) -> Option<&'a str> {
        self.scope.run.policy.namespace.as_deref()
    }

    fn look_up(&self, lookup: Lookup, namespace: &str) -> Result<&'a Value, Error> {
        let cx = self.scope.cx();
        match &lookup {
            Lookup::Service(_) if cx.config.policies_may_call => {}
            Lookup::Service(_) => self.scope.confine("", "a service")?,
            Lookup::Image(_) if !cx.offline => {
                return Err(Error::invalid(
                    "lintel does not support `image.GetMetadata`, but for a test's context",
                ));
            }
            _ => self.scope.confine(namespace, "what is looked up")?,
        }
        let found = context::look_up(lookup, self.scope)?;
        self.scope
            .run
            .runtime
            .secrets
            .note_if(Secrecy::of(found) != Secrecy::None);
        Ok(found)
    }

    fn generate(&self, namespace: &str, object: Value) -> Result<(), Error> {
        if [object.api_version(), object.kind(), object.name()].contains(&"") {
            return Err(Error::invalid(
                "generator.Apply: an object needs `apiVersion`, `kind` and `metadata.name`",
            ));
        }
        self.scope.run.runtime.keep(footprint(&object))?;
        self.generated.borrow_mut().push((namespace.into(), object));
        Ok(())
    }

    fn variable_failed(&self, name: &str, error: Error) -> Error {
        match self.scope.run.policy.dialect {
            Dialect::Cel => error,
            _ => error.during(format_args!(
                "composited variable {name:?} fails to evaluate"
            )),
        }
    }

    fn note_variable(&self, name: &str, value: &dyn Fn() -> Result<Value, Error>) {
        if let Some((tracer, value)) = self
            .scope
            .tracer()
            .and_then(|tracer| Some((tracer, value().ok()?)))
        {
            tracer.note(
                Topic::Variable,
                None,
                Site::Rule,
                format!("{name} is {}", tracer.show(&value)),
            );
        }
    }
}
