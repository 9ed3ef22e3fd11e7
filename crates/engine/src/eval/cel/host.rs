//! Connects CEL expressions to the request and to lookups, and keeps a namespaced policy to its own
//! namespace.

use std::cell::{OnceCell, RefCell};

use lintel_expr::Error;
use lintel_expr::cel::{
    Activation, Expression, Host, ImageCall, Input, REQUEST_FIELDS, Val, Variable,
};
use lintel_expr::lookup::Lookup;
use lintel_expr::memory::footprint;
use lintel_expr::reads::Read;
use lintel_expr::secrets::Secrecy;
use lintel_object::NULL;
use serde_json::Value;

use super::{constraints, has_identity};
use crate::eval::images::{ImageFunctions, metadata};
use crate::eval::scope::Scope;
use crate::eval::{Request, context, exceptions};
use crate::model::{CelEvaluator, CelException, Exception};
use crate::trace::{Site, Topic};

/// The inputs of a rule's CEL expressions: `object`, `oldObject`, `request`, `params` and so on.
pub struct Inputs<'a> {
    scope: &'a Scope<'a>,
    exceptions: &'a [&'a Exception],
    pub object: &'a Value,
    pub old_object: &'a Value,
    pub parameters: &'a Value,
    /// For a target of `mutateExisting`, this is the request of its trigger.
    pub request: Request<'a>,
    /// The `request` input, built on first use.
    request_input: OnceCell<Val<'a>>,
    pub generated: RefCell<Vec<Generated>>,
    /// Set in an ImageValidatingPolicy.
    pub image_functions: Option<&'a ImageFunctions<'a>>,
    /// The input `ref`.
    pub image_reference: &'a str,
}

/// An object that an expression passed to `generator.apply`.
pub struct Generated {
    /// The namespace to create it in.
    pub namespace: String,
    pub object: Value,
}

impl<'a> Inputs<'a> {
    /// Inputs with the objects of the scope's request, and null for `params`.
    pub fn new(scope: &'a Scope<'a>, exceptions: &'a [&'a Exception]) -> Self {
        Self {
            scope,
            exceptions,
            object: scope.request.object,
            old_object: scope.request.old_object,
            parameters: &NULL,
            request: scope.request,
            request_input: OnceCell::new(),
            generated: RefCell::default(),
            image_functions: None,
            image_reference: "",
        }
    }

    /// Returns an activation that evaluates expressions with these inputs and `variables`.
    pub fn activate(&self, variables: &'a [Variable]) -> Activation<'_, 'a> {
        let runtime = self.scope.runtime();
        runtime.secrets.register_input(self.parameters);
        let activation = Activation::new(self, runtime, variables);
        if self.scope.policy().is_for_json_payloads {
            activation.without_cost_limit()
        } else {
            activation
        }
    }

    fn evaluator(&self) -> CelEvaluator {
        self.scope.policy().semantics().cel.evaluator
    }

    /// In Kyverno's own kinds, an absent object is an empty map and not null.
    fn object_input(&self, object: &'a Value) -> Val<'a> {
        if object.is_null() && self.evaluator() == CelEvaluator::Kyverno {
            Val::record([])
        } else {
            object.into()
        }
    }

    fn request_input(&self) -> Val<'a> {
        let fields = REQUEST_FIELDS
            .into_iter()
            .filter_map(|name| Some((name, self.request_field(name)?)));
        if self.evaluator() == CelEvaluator::Kubernetes {
            return Val::record(fields);
        }
        let objects = [
            ("object", self.request.object.into()),
            ("oldObject", self.request.old_object.into()),
        ];
        Val::record(fields.chain(objects))
    }

    /// An override wins over the request's own field. A null or empty value counts as absent.
    fn request_field(&self, name: &str) -> Option<Val<'a>> {
        let overrides = self.scope.run.overrides.get("request");
        let overridden = overrides.and_then(|overrides| overrides.get(name));
        match overridden.or(self.request.field(name)) {
            Some(value) if !value.is_null() && value != "" => Some(value.into()),
            _ => self.derived_request_field(name),
        }
    }

    /// A synthetic request lacks most fields, so they are derived from its object.
    fn derived_request_field(&self, name: &str) -> Option<Val<'a>> {
        let request = &self.request;
        let with_group_version = |field, value| {
            Val::record([
                ("group", request.kind.group.into()),
                ("version", request.kind.version.into()),
                (field, value),
            ])
        };
        let non_empty = |text: &'a str| (!text.is_empty()).then(|| text.into());
        match name {
            "kind" | "requestKind" => Some(with_group_version("kind", request.kind.kind.into())),
            "resource" | "requestResource" => Some(with_group_version(
                "resource",
                request.plural().into_owned().into(),
            )),
            "subResource" | "requestSubResource" => non_empty(request.subresource),
            "name" => non_empty(request.name()),
            "namespace" => non_empty(request.namespace()),
            "userInfo" => Some(Val::record([])),
            "dryRun" => Some(false.into()),
            _ => None,
        }
    }

    /// `namespaceObject`. It is the only cluster-scoped object that a namespaced policy may read.
    fn namespace_input(&self) -> Result<Val<'a>, Error> {
        let request = &self.scope.request;
        if constraints::is_cluster_scoped(request) {
            return Ok(Val::Null);
        }

        let name = request.namespace();
        let namespace: &Value = self
            .scope
            .runtime()
            .look_up(Lookup::Namespace(name.into()))
            .map_err(|error| error.during("failed to read the namespace"))?;
        match namespace {
            Value::Null if !self.scope.cx().offline => {
                Err(Error::invalid(format!("Namespace {name} does not exist")))
            }
            Value::Null if self.evaluator() == CelEvaluator::Kubernetes => {
                let metadata = Val::record([("name", name.into())]);
                Ok(Val::record([("metadata", metadata)]))
            }
            _ => Ok(namespace.into()),
        }
    }

    fn image_functions(&self) -> Result<&'a ImageFunctions<'a>, Error> {
        self.image_functions
            .ok_or_else(|| Error::invalid("this expression cannot verify images"))
    }

    /// Joins one list from each of the applicable exceptions.
    fn exception_list(&self, list: fn(&CelException) -> &[String]) -> Val<'a> {
        let items = exceptions::allowances(self.exceptions).flat_map(list);
        Val::list(items.map(|item| item.as_str().into()))
    }

    fn reads_secret(&self, read: &Read) -> bool {
        let request = &self.request;
        let (objects, path): (&[&Value], _) = match read.path.as_slice() {
            ["object", path @ ..] => (&[self.object], path),
            ["oldObject", path @ ..] => (&[self.old_object], path),
            ["images", ..] => (&[self.object], &["data"]),
            ["params", path @ ..] => (&[self.parameters], path),
            ["request", "object", path @ ..] => (&[request.object], path),
            ["request", "oldObject", path @ ..] => (&[request.old_object], path),
            ["request"] if self.evaluator() == CelEvaluator::Kyverno => {
                (&[request.object, request.old_object], &[])
            }
            _ => return false,
        };
        objects
            .iter()
            .any(|object| Secrecy::from_value(object).is_exposed_by(path, read.depth))
    }
}

impl<'a> Host<'a> for Inputs<'a> {
    fn input(&self, input: Input) -> Result<Val<'a>, Error> {
        Ok(match input {
            Input::Object => self.object_input(self.object),
            Input::OldObject => self.object_input(self.old_object),
            Input::Request | Input::Authorizer => self
                .request_input
                .get_or_init(|| self.request_input())
                .clone(),
            Input::Namespace => self.namespace_input()?,
            Input::Parameters => self.parameters.into(),
            Input::Exceptions => {
                let images = self.exception_list(|allowance| &allowance.images);
                let values = self.exception_list(|allowance| &allowance.values);
                Val::record([("allowedImages", images), ("allowedValues", values)])
            }
            Input::Images => self.image_functions()?.images.into(),
            Input::Attestors => self.image_functions()?.attestors_input(),
            Input::Attestations => self.image_functions()?.attestations_input(),
            Input::Reference => self.image_reference.into(),
        })
    }

    fn exposes_secret(&self, expression: &Expression) -> bool {
        self.scope.runtime().secrets.is_reachable()
            && expression
                .reads()
                .iter()
                .any(|read| self.reads_secret(read))
    }

    fn policy_namespace(&self) -> Option<&'a str> {
        self.scope.policy().namespace.as_deref()
    }

    fn look_up(&self, lookup: Lookup, namespace: &str) -> Result<&'a Value, Error> {
        let cx = self.scope.cx();
        match &lookup {
            Lookup::Http(_) if cx.config.policies_may_call => {}
            Lookup::Http(_) => self.scope.check_namespace("", "a service")?,
            _ => self.scope.check_namespace(namespace, "what is looked up")?,
        }

        let answer = context::look_up(lookup, self.scope)?;
        let is_secret = Secrecy::from_value(answer) != Secrecy::None;
        self.scope.runtime().secrets.record_read_if(is_secret);
        Ok(answer)
    }

    fn call_registry(&self, call: ImageCall) -> Result<Val<'a>, Error> {
        match (self.image_functions, call) {
            (None, ImageCall::Metadata { image }) => metadata::for_cel(image, self.scope),
            (_, call) => self.image_functions()?.call(call),
        }
    }

    fn generate(&self, namespace: &str, object: Value) -> Result<(), Error> {
        if !has_identity(&object) {
            return Err(Error::invalid(
                "a generated object needs `apiVersion`, `kind` and `metadata.name`",
            ));
        }
        self.scope.runtime().keep(footprint(&object))?;
        self.generated.borrow_mut().push(Generated {
            namespace: namespace.into(),
            object,
        });
        Ok(())
    }

    fn variable_error(&self, name: &str, error: Error) -> Error {
        match self.evaluator() {
            CelEvaluator::Kyverno => error,
            CelEvaluator::Kubernetes => error.during(format_args!(
                "composited variable {name:?} fails to evaluate"
            )),
        }
    }

    fn trace_variable(&self, name: &str, value: &dyn Fn() -> Result<Value, Error>) {
        if let Some(tracer) = self.scope.tracer()
            && let Ok(value) = value()
        {
            let text = format!("{name} is {}", tracer.format_value(&value));
            tracer.record(Topic::Variable, None, Site::Rule, text);
        }
    }
}
