//! Compiles macros: calls that bind a name, or that do not evaluate all of their arguments.

use cel::common::ast::{Expr, IdedExpr};
use lintel_object::FieldError;

use super::Input;
use super::compile::{CompileResult, Compiler};
use super::tree::{Binding, Comprehension, Fold, Node};

/// Returns the fold of a macro that loops, or `None` for any other name.
fn comprehension_fold(name: &str) -> Option<Fold> {
    match name {
        "all" => Some(Fold::All),
        "exists" => Some(Fold::Exists),
        "exists_one" | "existsOne" => Some(Fold::ExistsOne),
        "filter" => Some(Fold::Filter),
        "map" | "transformList" => Some(Fold::List),
        "sortBy" => Some(Fold::SortBy),
        "transformMap" => Some(Fold::Map),
        "transformMapEntry" => Some(Fold::MapEntries),
        _ => None,
    }
}

/// Returns how many leading arguments of a looping macro name its variables, or `None` if the macro
/// does not take that many arguments. The last argument is the body, and one in between is a
/// filter.
fn variable_count(name: &str, argument_count: usize) -> Option<usize> {
    match (name, argument_count) {
        ("all" | "exists" | "exists_one" | "existsOne", 2 | 3) => Some(argument_count - 1),
        ("filter" | "sortBy", 2) | ("map", 2 | 3) => Some(1),
        ("transformList" | "transformMap" | "transformMapEntry", 3 | 4) => Some(2),
        _ => None,
    }
}

impl<'c> Compiler<'c> {
    /// Compiles a call if it is a macro. Returns `None` if it is not.
    pub fn expand_macro(
        &mut self,
        name: &str,
        target: Option<&'c IdedExpr>,
        arguments: &'c [IdedExpr],
    ) -> Result<Option<Node>, FieldError> {
        if let Some(range) = target
            && let Some(fold) = comprehension_fold(name)
        {
            return self.comprehension(name, fold, range, arguments).map(Some);
        }

        let is_cel_library =
            |target: &IdedExpr| matches!(&target.expr, Expr::Ident(name) if name == "cel");
        let node = match (target, name, arguments) {
            (None, "has", [field]) => self.has(field)?,
            (Some(target), "bind", [local, value, body]) if is_cel_library(target) => {
                Node::Bind(self.binding(local, value, body)?)
            }
            (Some(target), "or", [fallback]) => Node::OptionalOr(self.operands(target, fallback)?),
            (Some(target), "orValue", [fallback]) => {
                Node::OptionalOrValue(self.operands(target, fallback)?)
            }
            (Some(target), "optMap", [local, body]) => {
                Node::OptMap(self.binding(local, target, body)?)
            }
            (Some(target), "optFlatMap", [local, body]) => {
                Node::OptFlatMap(self.binding(local, target, body)?)
            }
            (None, "has", _) | (Some(_), "or" | "orValue" | "optMap" | "optFlatMap", _) => {
                return Err(self.wrong_argument_count(name, arguments.len()));
            }
            _ => return Ok(None),
        };
        Ok(Some(node))
    }

    fn wrong_argument_count(&self, name: &str, count: usize) -> FieldError {
        self.error(format!("`{name}` does not take {count} arguments"))
    }

    fn has(&mut self, field: &'c IdedExpr) -> CompileResult {
        let Expr::Select(select) = &field.expr else {
            let error = self.error("`has` takes a field, as in `has(a.b)`");
            return Err(error.help("for a key, use `in`"));
        };

        // An unknown variable is a compile error, so `has(variables.x)` is always true.
        if self.is_variables(&select.operand) {
            self.variable(&select.field)?;
            return Ok(Node::Json(true.into()));
        }

        let operand = self.compile(&select.operand)?;
        if let Node::Input(Input::Object) = operand {
            self.record_object_field(&select.field);
        }
        Ok(Node::Has(operand.into(), select.field.clone()))
    }

    fn binding(
        &mut self,
        local: &'c IdedExpr,
        value: &'c IdedExpr,
        body: &'c IdedExpr,
    ) -> Result<Box<Binding>, FieldError> {
        Ok(Box::new(Binding {
            value: self.compile(value)?,
            body: self.compile_with_locals(std::slice::from_ref(local), body)?,
        }))
    }

    fn comprehension(
        &mut self,
        name: &str,
        fold: Fold,
        range: &'c IdedExpr,
        arguments: &'c [IdedExpr],
    ) -> CompileResult {
        let parts = variable_count(name, arguments.len()).map(|count| arguments.split_at(count));
        let (variables, filter, body) = match parts {
            Some((variables, [body])) => (variables, None, body),
            Some((variables, [filter, body])) => (variables, Some(filter), body),
            _ => return Err(self.wrong_argument_count(name, arguments.len())),
        };

        let range = self.compile(range)?;
        let filter = match filter {
            Some(filter) => Some(self.compile_with_locals(variables, filter)?),
            None => None,
        };
        let body = self.compile_with_locals(variables, body)?;
        Ok(Node::Comprehension(Box::new(Comprehension {
            fold,
            range,
            has_two_variables: variables.len() == 2,
            filter,
            body,
        })))
    }

    fn compile_with_locals(&mut self, names: &'c [IdedExpr], body: &'c IdedExpr) -> CompileResult {
        let outer_count = self.locals.len();
        for name in names {
            let Expr::Ident(name) = &name.expr else {
                return Err(self.error("a macro starts with a plain name, as in `all(item, ...)`"));
            };
            self.locals.push(name);
        }

        let body = self.compile(body);
        self.locals.truncate(outer_count);
        body
    }
}
