//! Calls that bind a name, or that do not evaluate all of their arguments.

use cel::common::ast::{Expr, IdedExpr};
use lintel_object::FieldError;

use super::compile::{Compiled, Compiler};
use super::tree::{Fold, Loop, Node};

/// Each with its number of arguments, and how many of those are names. One more than names and a
/// body is a filter.
const LOOPS: [(&str, usize, usize, Fold); 18] = [
    ("all", 2, 1, Fold::All),
    ("all", 3, 2, Fold::All),
    ("exists", 2, 1, Fold::Exists),
    ("exists", 3, 2, Fold::Exists),
    ("exists_one", 2, 1, Fold::ExistsOne),
    ("exists_one", 3, 2, Fold::ExistsOne),
    ("existsOne", 2, 1, Fold::ExistsOne),
    ("existsOne", 3, 2, Fold::ExistsOne),
    ("filter", 2, 1, Fold::Filter),
    ("map", 2, 1, Fold::List),
    ("map", 3, 1, Fold::List),
    ("sortBy", 2, 1, Fold::SortBy),
    ("transformList", 3, 2, Fold::List),
    ("transformList", 4, 2, Fold::List),
    ("transformMap", 3, 2, Fold::Map),
    ("transformMap", 4, 2, Fold::Map),
    ("transformMapEntry", 3, 2, Fold::MapEntries),
    ("transformMapEntry", 4, 2, Fold::MapEntries),
];

impl<'c> Compiler<'c> {
    /// `None` for a call that is no macro.
    pub fn expand(
        &mut self,
        name: &str,
        target: Option<&'c IdedExpr>,
        arguments: &'c [IdedExpr],
    ) -> Result<Option<Node>, FieldError> {
        let is_cel = |target: &IdedExpr| matches!(&target.expr, Expr::Ident(name) if name == "cel");
        let is_loop = LOOPS.iter().any(|(known, ..)| *known == name);
        Ok(Some(match (target, name, arguments) {
            (None, "has", [field]) => self.has(field)?,
            (Some(target), "bind", [local, value, body]) if is_cel(target) => Node::Bind(
                [
                    self.node(value)?,
                    self.within(std::slice::from_ref(local), body)?,
                ]
                .into(),
            ),
            (Some(target), "or" | "orValue", [fallback]) => Node::Or {
                unwraps: name == "orValue",
                operands: self.pair(target, fallback)?,
            },
            (Some(target), "optMap" | "optFlatMap", [local, body]) => Node::MapOptional {
                flattens: name == "optFlatMap",
                operands: [
                    self.node(target)?,
                    self.within(std::slice::from_ref(local), body)?,
                ]
                .into(),
            },
            (Some(target), ..) if is_loop => self.each(name, target, arguments)?,
            (None, "has", _) | (Some(_), "or" | "orValue" | "optMap" | "optFlatMap", _) => {
                return Err(self.miscounted(name, arguments));
            }
            _ => return Ok(None),
        }))
    }

    fn miscounted(&self, name: &str, arguments: &[IdedExpr]) -> FieldError {
        FieldError::new(
            self.at,
            format!("`{name}` does not take {} arguments", arguments.len()),
        )
    }

    fn has(&mut self, field: &'c IdedExpr) -> Compiled {
        match &field.expr {
            Expr::Select(select) if self.is_variables(&select.operand) => self
                .variable(&select.field)
                .map(|_| Node::Json(true.into())),
            Expr::Select(select) => {
                let owner = self.node(&select.operand)?;
                self.note_field(&owner, &select.field);
                Ok(Node::Has(owner.into(), select.field.clone()))
            }
            _ => Err(
                FieldError::new(self.at, "`has` takes a field, as in `has(a.b)`")
                    .help("for a key, use `in`"),
            ),
        }
    }

    fn each(&mut self, name: &str, range: &'c IdedExpr, arguments: &'c [IdedExpr]) -> Compiled {
        let form = LOOPS
            .into_iter()
            .find(|(known, count, ..)| *known == name && *count == arguments.len());
        let parts = form.and_then(|(_, _, names, fold)| {
            Some((fold, arguments.split_last()?.1.split_at(names)))
        });
        let Some(((fold, (names, filter)), body)) = parts.zip(arguments.last()) else {
            return Err(self.miscounted(name, arguments));
        };
        Ok(Node::Loop(Box::new(Loop {
            fold,
            range: self.node(range)?,
            binds_two: names.len() == 2,
            filter: filter
                .first()
                .map(|filter| self.within(names, filter))
                .transpose()?,
            body: self.within(names, body)?,
        })))
    }

    fn within(&mut self, names: &'c [IdedExpr], body: &'c IdedExpr) -> Compiled {
        let outer = self.locals.len();
        for name in names {
            let Expr::Ident(name) = &name.expr else {
                return Err(FieldError::new(
                    self.at,
                    "a macro starts with a plain name, as in `all(item, ...)`",
                ));
            };
            self.locals.push(name);
        }
        let body = self.node(body);
        self.locals.truncate(outer);
        body
    }
}
