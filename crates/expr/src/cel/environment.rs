//! The entry point for compiling: the names that a policy's expressions may use.

use cel::common::ast::IdedExpr;
use lintel_object::{FieldError, FieldPath};

use super::{Expression, Input, Uses, Variable, compile};
use crate::reads::Read;

/// cel-go has the same limit.
const MAX_SOURCE_BYTES: usize = 100_000;
/// The most nested brackets, or operators in a row. It is lower than the limit for evaluation,
/// because the parser takes much more stack for each level.
const MAX_SYNTAX_DEPTH: u16 = 96;

/// The set of function libraries that a policy may call. Each set includes the ones before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Libraries {
    Kubernetes,
    /// Kyverno's additions, except for `globalContext`.
    Kyverno,
    /// Adds `globalContext`, which is not confined to a namespace.
    ClusterWide,
}

/// The compile-time scope of one policy: the inputs, libraries and variables that its expressions
/// may use, and a record of which they do use.
pub struct Environment {
    pub(super) inputs: Vec<Input>,
    pub(super) libraries: Libraries,
    /// Whether the `generator` library is available.
    pub has_generator: bool,
    pub variables: Vec<Variable>,
    pub uses: Uses,
}

impl Environment {
    pub fn new(inputs: &[Input], libraries: Libraries) -> Self {
        Self {
            inputs: inputs.to_vec(),
            libraries,
            has_generator: false,
            variables: Vec::new(),
            uses: Uses::default(),
        }
    }

    /// Gives the expressions that are compiled afterwards the inputs and functions of an
    /// ImageValidatingPolicy.
    pub fn add_image_verification(&mut self) {
        self.inputs
            .extend([Input::Images, Input::Attestors, Input::Attestations]);
    }

    /// Adds a variable. Only expressions that are compiled afterwards can refer to it.
    pub fn define_variable(
        &mut self,
        name: &str,
        source: &str,
        at: &FieldPath,
    ) -> Result<(), FieldError> {
        let expression = self.compile(source, at)?;
        self.variables.push(Variable {
            name: name.into(),
            expression,
        });
        Ok(())
    }

    /// Compiles an expression, and adds the inputs and lookups that it uses to `uses`.
    pub fn compile(&mut self, source: &str, at: &FieldPath) -> Result<Expression, FieldError> {
        let parsed = parse(source, at)?;
        let expression = compile::compile(self, source, &parsed, at)?;

        for read in expression.reads() {
            for object in [Input::Object.name(), Input::OldObject.name()] {
                let managed_fields = ["request", object, "metadata", "managedFields"];
                let status = ["request", object, "status"];
                self.uses.managed_fields |= self.touches(&read, &managed_fields);
                self.uses.status |= self.touches(&read, &status);
            }
        }
        Ok(expression)
    }

    /// `path` starts with `request` and the name of an object, which is also an input of its own.
    fn touches(&self, read: &Read, path: &[&str]) -> bool {
        let has_request_objects = self.libraries > Libraries::Kubernetes;
        (has_request_objects && read.touches(path)) || read.touches(path.get(1..).unwrap_or(path))
    }
}

fn parse(source: &str, at: &FieldPath) -> Result<IdedExpr, FieldError> {
    if source.len() > MAX_SOURCE_BYTES {
        let message = format!("the expression is over the limit of {MAX_SOURCE_BYTES} bytes");
        return Err(FieldError::new(at, message).help("split it into variables"));
    }
    if source.trim().is_empty() {
        return Err(FieldError::new(at, "an expression is required"));
    }

    // The default `Env` has no macros, so they stay plain calls for `macros.rs` to expand.
    let parser = cel::Env::default()
        .parser()
        .max_recursion_depth(MAX_SYNTAX_DEPTH)
        .error_recovery_limit(1);
    parser
        .parse(source)
        .map_err(|failure| match failure.errors.first() {
            Some(error) => {
                let (line, column) = error.pos;
                FieldError::new(at, format!("bad CEL at {line}:{column}: {}", error.msg))
            }
            None => FieldError::new(at, "bad CEL"),
        })
}
