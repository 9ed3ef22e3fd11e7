//! The compiled CEL of a rule, which every kind builds from the same parts.

use lintel_expr::cel::{Environment, Expression, Uses, Variable};
use lintel_object::{FieldError, FieldPath};

use super::constraints::Constraints;
use super::spec::{
    AnnotationSpec, MutationSpec, Named, ParameterKind, ParameterReference, PatchType, Propagation,
    ValidationSpec,
};
use crate::dialect::refuse_if;

#[derive(Debug)]
pub struct Program<T> {
    pub variables: Vec<Variable>,
    /// `matchConditions` or `celPreconditions`. All must hold for the body to run.
    pub conditions: Vec<Predicate>,
    pub parameters: Option<Parameters>,
    pub uses: Uses,
    pub body: T,
}

/// An expression that gives a bool.
#[derive(Debug)]
pub struct Predicate {
    /// Its place in its document.
    pub at: FieldPath,
    pub expression: Expression,
}

/// The objects that `params` stands for, one after the other.
#[derive(Debug)]
pub struct Parameters {
    pub kind: ParameterKind,
    pub reference: ParameterReference,
}

#[derive(Debug)]
pub struct Validations {
    pub validations: Vec<CelValidation>,
    pub annotations: Vec<(String, Expression)>,
}

/// An entry of `validations`.
#[derive(Debug)]
pub struct CelValidation {
    pub predicate: Predicate,
    pub message: String,
    pub message_expression: Option<Expression>,
}

#[derive(Debug)]
pub struct Mutations {
    pub steps: Vec<(PatchType, Expression)>,
    /// It was written for Pods, and is applied to the template of their controller.
    pub is_for_template: bool,
    /// The stored objects that it changes in place of the request's.
    pub targets: Option<Targets>,
}

#[derive(Debug)]
pub enum Targets {
    /// Gives an object, or a list with `items`.
    Expression(Expression),
    Matching(Constraints),
}

/// Its program's conditions decide which objects go.
#[derive(Debug)]
pub struct Deletion {
    /// In cron's notation, as written.
    pub schedule: String,
    pub propagation: Option<Propagation>,
}

/// Compiles the parts of one program, which stand under `at`.
pub struct Builder<'a> {
    pub environment: Environment,
    at: &'a FieldPath,
    conditions: Vec<Predicate>,
    parameters: Option<Parameters>,
}

impl<'a> Builder<'a> {
    pub fn new(environment: Environment, at: &'a FieldPath) -> Self {
        Self {
            environment,
            at,
            conditions: Vec::new(),
            parameters: None,
        }
    }

    pub fn variables(&mut self, specs: &[Named]) -> Result<&mut Self, FieldError> {
        for (index, Named { name, expression }) in specs.iter().enumerate() {
            let at = self.at.key("variables").index(index);
            refuse_if(name.is_empty(), &at, "`name` is required")?;
            self.environment
                .define(name, expression, &at.key("expression"))?;
        }
        Ok(self)
    }

    /// They see the variables that have been added so far.
    pub fn conditions(&mut self, specs: &[Named], at: &FieldPath) -> Result<&mut Self, FieldError> {
        for (index, spec) in specs.iter().enumerate() {
            let test = self.predicate(&spec.expression, at.index(index))?;
            self.conditions.push(test);
        }
        Ok(self)
    }

    pub fn parameters(
        &mut self,
        kind: Option<&ParameterKind>,
        reference: Option<&ParameterReference>,
    ) -> &mut Self {
        let both = kind.cloned().zip(reference.cloned());
        self.parameters = both.map(|(kind, reference)| Parameters { kind, reference });
        self
    }

    pub fn predicate(&mut self, source: &str, at: FieldPath) -> Result<Predicate, FieldError> {
        Ok(Predicate {
            expression: self.environment.compile(source, &at.key("expression"))?,
            at,
        })
    }

    /// `field` is the name of the list of validations.
    pub fn validations(
        &mut self,
        (field, specs): (&str, &[ValidationSpec]),
        annotations: &[AnnotationSpec],
    ) -> Result<Validations, FieldError> {
        let mut checks = Validations {
            validations: Vec::new(),
            annotations: Vec::new(),
        };
        refuse_if(
            specs.is_empty() && annotations.is_empty(),
            self.at,
            &format!("`{field}` is required"),
        )?;
        for (index, spec) in specs.iter().enumerate() {
            let at = self.at.key(field).index(index);
            let source = Some(&spec.message_expression).filter(|source| !source.is_empty());
            checks.validations.push(CelValidation {
                predicate: self.predicate(&spec.expression, at.clone())?,
                message: spec.message.clone(),
                message_expression: source
                    .map(|it| self.environment.compile(it, &at.key("messageExpression")))
                    .transpose()?,
            });
        }
        for (
            index,
            AnnotationSpec {
                key,
                value_expression,
            },
        ) in annotations.iter().enumerate()
        {
            let at = self.at.key("auditAnnotations").index(index);
            refuse_if(key.is_empty(), &at, "`key` is required")?;
            checks.annotations.push((
                key.clone(),
                self.environment
                    .compile(value_expression, &at.key("valueExpression"))?,
            ));
        }
        Ok(checks)
    }

    pub fn mutations(&mut self, specs: &[MutationSpec]) -> Result<Mutations, FieldError> {
        let mut steps = Vec::new();
        refuse_if(specs.is_empty(), self.at, "`mutations` is required")?;
        for (index, spec) in specs.iter().enumerate() {
            let at = self.at.key("mutations").index(index);
            let patch_type = spec
                .patch_type
                .ok_or_else(|| FieldError::new(&at, "`patchType` is required"))?;
            let (field, source) = match patch_type {
                PatchType::ApplyConfiguration => ("applyConfiguration", &spec.apply_configuration),
                PatchType::JsonPatch => ("jsonPatch", &spec.json_patch),
            };
            let source = source
                .as_ref()
                .ok_or_else(|| FieldError::new(&at, format!("this `patchType` needs `{field}`")))?;
            steps.push((
                patch_type,
                self.environment
                    .compile(&source.expression, &at.key(field).key("expression"))?,
            ));
        }
        Ok(Mutations {
            steps,
            is_for_template: false,
            targets: None,
        })
    }

    pub fn finish<T>(self, body: T) -> Box<Program<T>> {
        let Self {
            environment: Environment {
                variables, uses, ..
            },
            conditions,
            parameters,
            ..
        } = self;
        Box::new(Program {
            variables,
            conditions,
            parameters,
            uses,
            body,
        })
    }
}

impl ParameterReference {
    pub fn check(&self, at: &FieldPath) -> Result<(), FieldError> {
        refuse_if(
            self.name.is_empty() == self.selector.is_none(),
            at,
            "set exactly one of `name` and `selector`",
        )?;
        self.selector
            .iter()
            .try_for_each(|selector| selector.validate(&at.key("selector")))
    }
}
