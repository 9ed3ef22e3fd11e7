//! Compiles the parts of a [`Program`].

use lintel_compare::merge::Atomics;
use lintel_expr::cel::{Environment, Expression};
use lintel_object::{FieldError, FieldPath};

use super::spec::{AnnotationSpec, MutationSpec, Named, ValidationSpec};
use crate::dialect::refuse_if;
use crate::model::cel::{
    AuditAnnotation, CelValidation, Mutations, ParameterKind, ParameterReference, Parameters,
    PatchType, Predicate, Program, Validations,
};

/// A program that is being compiled.
///
/// The order of the calls matters: an expression can use only the variables added before it.
pub struct Builder<'a> {
    pub environment: Environment,
    /// The place in the document under which the program's fields are.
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

    pub fn add_variables(&mut self, specs: &[Named]) -> Result<(), FieldError> {
        for (index, spec) in specs.iter().enumerate() {
            let at = self.at.key("variables").index(index);
            refuse_if(spec.name.is_empty(), &at, "`name` is required")?;
            self.environment.define_variable(
                &spec.name,
                &spec.expression,
                &at.key("expression"),
            )?;
        }
        Ok(())
    }

    pub fn add_conditions(&mut self, specs: &[Named], at: &FieldPath) -> Result<(), FieldError> {
        for (index, spec) in specs.iter().enumerate() {
            let condition = self.compile_predicate(&spec.expression, at.index(index))?;
            self.conditions.push(condition);
        }
        Ok(())
    }

    /// The program has parameters only if both their kind and a reference are given.
    pub fn set_parameters(
        &mut self,
        kind: Option<&ParameterKind>,
        reference: Option<&ParameterReference>,
    ) {
        if let (Some(kind), Some(reference)) = (kind, reference) {
            self.parameters = Some(Parameters {
                kind: kind.clone(),
                reference: reference.clone(),
            });
        }
    }

    /// Compiles the `expression` field of the entry at `at`.
    pub fn compile_predicate(
        &mut self,
        source: &str,
        at: FieldPath,
    ) -> Result<Predicate, FieldError> {
        let expression = self.environment.compile(source, &at.key("expression"))?;
        Ok(Predicate { at, expression })
    }

    /// `field` is the name of the list that holds `specs`, which differs between kinds.
    pub fn compile_validations(
        &mut self,
        field: &str,
        specs: &[ValidationSpec],
        annotation_specs: &[AnnotationSpec],
    ) -> Result<Validations, FieldError> {
        refuse_if(
            specs.is_empty() && annotation_specs.is_empty(),
            self.at,
            &format!("`{field}` is required"),
        )?;

        let mut validations = Vec::new();
        for (index, spec) in specs.iter().enumerate() {
            let at = self.at.key(field).index(index);
            let predicate = self.compile_predicate(&spec.expression, at.clone())?;
            let message_expression = match spec.message_expression.as_str() {
                "" => None,
                source => Some(self.compile(source, &at.key("messageExpression"))?),
            };
            validations.push(CelValidation {
                predicate,
                message: spec.message.clone(),
                message_expression,
            });
        }

        Ok(Validations {
            validations,
            annotations: self.compile_annotations(annotation_specs)?,
        })
    }

    pub fn compile_annotations(
        &mut self,
        specs: &[AnnotationSpec],
    ) -> Result<Vec<AuditAnnotation>, FieldError> {
        let mut annotations = Vec::new();
        for (index, spec) in specs.iter().enumerate() {
            let at = self.at.key("auditAnnotations").index(index);
            refuse_if(spec.key.is_empty(), &at, "`key` is required")?;
            let value = self.compile(&spec.value_expression, &at.key("valueExpression"))?;
            annotations.push(AuditAnnotation {
                key: spec.key.clone(),
                value,
            });
        }
        Ok(annotations)
    }

    pub fn compile_mutations(&mut self, specs: &[MutationSpec]) -> Result<Mutations, FieldError> {
        refuse_if(specs.is_empty(), self.at, "`mutations` is required")?;
        let mut steps = Vec::new();
        for (index, spec) in specs.iter().enumerate() {
            let at = self.at.key("mutations").index(index);
            let Some(patch_type) = spec.patch_type else {
                return Err(FieldError::new(&at, "`patchType` is required"));
            };
            let (field, source) = match patch_type {
                PatchType::ApplyConfiguration => ("applyConfiguration", &spec.apply_configuration),
                PatchType::JsonPatch => ("jsonPatch", &spec.json_patch),
            };
            let Some(source) = source else {
                let message = format!("this `patchType` needs `{field}`");
                return Err(FieldError::new(&at, message));
            };
            let expression = self.compile(&source.expression, &at.key(field).key("expression"))?;
            steps.push((patch_type, expression));
        }
        Ok(Mutations {
            steps,
            annotations: Vec::new(),
            atomics: Atomics::Refuse,
            is_for_template: false,
            targets: None,
        })
    }

    pub fn compile(&mut self, source: &str, at: &FieldPath) -> Result<Expression, FieldError> {
        self.environment.compile(source, at)
    }

    pub fn finish<T>(self, body: T) -> Box<Program<T>> {
        Box::new(Program {
            variables: self.environment.variables,
            conditions: self.conditions,
            parameters: self.parameters,
            uses: self.environment.uses,
            body,
        })
    }
}
