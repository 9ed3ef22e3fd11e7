//! Turns the parser's syntax tree into the tree that is evaluated.
//!
//! Names are resolved here, so an unknown name or a wrong number of arguments is rejected when the
//! policy loads, even in a branch that would never run.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, StructExpr};
use lintel_object::go::regexp;
use lintel_object::{FieldError, FieldPath, MAX_DEPTH};
use serde_json::Value;

use super::operators::Operator;
use super::tree::{Conditional, Item, Key, LogicOperator, MapEntry, Node, Operands, Step};
use super::{
    Environment, Expression, Input, Libraries, REQUEST_FIELDS, REQUEST_OBJECTS, functions,
    lookup_calls,
};

/// The names that evaluate to a type, as in `type(x) == int`.
const TYPE_NAMES: [&str; 15] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
    "google.protobuf.Duration",
    "google.protobuf.Timestamp",
    "net.CIDR",
    "net.IP",
];

/// A compiled subexpression, or why it is invalid.
pub type CompileResult = Result<Node, FieldError>;

/// Compiles `parsed`, which is the syntax tree of `source`.
pub fn compile(
    environment: &mut Environment,
    source: &str,
    parsed: &IdedExpr,
    at: &FieldPath,
) -> Result<Expression, FieldError> {
    let mut compiler = Compiler {
        environment,
        at,
        locals: Vec::new(),
        depth: 0,
        max_depth: 0,
    };
    let root = compiler.compile(parsed)?;
    Ok(Expression {
        source: source.into(),
        root,
        depth: compiler.max_depth,
    })
}

/// The state of compiling one expression. Its methods for macros are in `macros.rs`.
pub struct Compiler<'c> {
    environment: &'c mut Environment,
    at: &'c FieldPath,
    /// The names that enclosing macros bind, innermost last.
    pub locals: Vec<&'c str>,
    depth: usize,
    /// The greatest depth so far, including the depth of the variables that are read.
    max_depth: usize,
}

impl<'c> Compiler<'c> {
    pub fn error(&self, message: impl std::fmt::Display) -> FieldError {
        FieldError::new(self.at, message)
    }

    pub fn compile(&mut self, parsed: &'c IdedExpr) -> CompileResult {
        self.depth += 1;
        self.check_depth(0)?;

        let node = match &parsed.expr {
            Expr::Literal(literal) => Ok(literal_node(literal)),
            Expr::Ident(name) => self.identifier(name),
            Expr::Select(select) => match self.qualified_type_name(parsed) {
                Some(name) => Ok(Node::Type(name)),
                None => {
                    let key = Key::Field(select.field.clone());
                    self.select(
                        &select.operand,
                        Step {
                            key,
                            is_optional: false,
                        },
                    )
                }
            },
            Expr::Call(call) => self.call(call),
            Expr::List(list) => self.list(&list.elements, &list.optional_indices),
            Expr::Map(map) => self.map(map.entries.iter().map(|entry| &entry.expr)),
            Expr::Struct(literal) => self.struct_literal(literal),
            Expr::Comprehension(_) | Expr::Unspecified => Err(self.error("bad CEL")),
        };

        self.depth -= 1;
        node
    }

    /// Records that evaluation recurses `extra_levels` below this node, and enforces the limit.
    fn check_depth(&mut self, extra_levels: usize) -> Result<(), FieldError> {
        self.max_depth = self.max_depth.max(self.depth + extra_levels);
        if self.max_depth > MAX_DEPTH {
            return Err(self.error(format!(
                "with its variables, the expression is nested more than {MAX_DEPTH} levels deep"
            )));
        }
        Ok(())
    }

    /// Resolves a name to a macro's local, an input or a type, in that order.
    fn identifier(&mut self, name: &str) -> CompileResult {
        if let Some(index) = self.locals.iter().rev().position(|local| *local == name) {
            return Ok(Node::Local(index));
        }

        // A leading dot bypasses the locals.
        let name = name.trim_start_matches('.');
        let inputs = &self.environment.inputs;
        if let Some(&input) = inputs.iter().find(|input| input.name() == name) {
            let uses = &mut self.environment.uses;
            uses.old_object |= input == Input::OldObject;
            uses.user |= matches!(input, Input::Request | Input::Authorizer);
            return Ok(Node::Input(input));
        }
        if let Some(type_name) = find_type_name(name) {
            return Ok(Node::Type(type_name));
        }
        if name == "variables" {
            return Err(self.error("name one variable, as `variables.NAME`"));
        }

        let mut known: Vec<_> = inputs.iter().map(|input| input.name()).collect();
        known.push("variables");
        known.extend(&self.locals);
        Err(FieldError::unknown(self.at, "variable", name, &known))
    }

    /// Recognizes a type such as `net.IP`, unless a local shadows its first part.
    fn qualified_type_name(&self, parsed: &IdedExpr) -> Option<&'static str> {
        let name = dotted_name(parsed)?;
        let first_part = name.split('.').next()?;
        if self.locals.contains(&first_part) {
            return None;
        }
        find_type_name(&name)
    }

    /// Whether `parsed` is the identifier `variables`, and no local shadows it.
    pub fn is_variables(&self, parsed: &IdedExpr) -> bool {
        matches!(&parsed.expr, Expr::Ident(name) if name == "variables")
            && !self.locals.contains(&"variables")
    }

    /// Resolves `variables.NAME` to the latest definition of that name.
    pub fn variable(&mut self, name: &str) -> CompileResult {
        let variables = &self.environment.variables;
        let found = variables
            .iter()
            .enumerate()
            .rfind(|(_, variable)| variable.name == name);
        if let Some((index, variable)) = found {
            self.check_depth(variable.expression.depth)?;
            return Ok(Node::Variable(index));
        }

        let known: Vec<_> = variables
            .iter()
            .map(|variable| variable.name.as_str())
            .collect();
        let error = FieldError::unknown(self.at, "entry of `variables`", name, &known);
        if known.is_empty() {
            return Err(error.help("no variable is defined before this place"));
        }
        Err(error)
    }

    /// Compiles `operand.field` or `operand[key]`. Consecutive steps are merged into one path.
    fn select(&mut self, operand: &'c IdedExpr, step: Step) -> CompileResult {
        if let Key::Field(name) = &step.key
            && self.is_variables(operand)
        {
            let variable = self.variable(name)?;
            if step.is_optional {
                return self.function("optional.of", vec![variable]);
            }
            return Ok(variable);
        }

        let used_user_before = self.environment.uses.user;
        let start = self.compile(operand)?;
        if let (Node::Input(input), Key::Field(name)) = (&start, &step.key) {
            match input {
                Input::Request => self.record_request_field(name, used_user_before)?,
                Input::Object => self.record_object_field(name),
                Input::Parameters => self.environment.uses.parameter_list |= name == "items",
                Input::Authorizer if name == "requestResource" => {
                    return self.function("._requestResource", vec![start]);
                }
                _ => {}
            }
        }

        let (start, mut steps) = match start {
            Node::Path(start, steps) => (start, steps),
            start => (start.into(), Vec::new()),
        };
        steps.push(step);
        Ok(Node::Path(start, steps))
    }

    /// A bare `request` counts as a use of the user, but its other fields do not.
    fn record_request_field(&mut self, name: &str, used_user: bool) -> Result<(), FieldError> {
        let mut known = REQUEST_FIELDS.to_vec();
        if self.environment.libraries > Libraries::Kubernetes {
            known.extend(REQUEST_OBJECTS);
        }
        if !known.contains(&name) {
            let what = "field of `request`";
            return Err(FieldError::unknown(self.at, what, name, &known));
        }

        let uses = &mut self.environment.uses;
        uses.user = used_user || name == "userInfo";
        uses.request_object |= name == "object";
        uses.old_object |= name == "oldObject";
        Ok(())
    }

    pub fn record_object_field(&mut self, name: &str) {
        self.environment.uses.object_fields.insert(name.into());
    }

    fn item(&mut self, parsed: &'c IdedExpr, is_optional: bool) -> Result<Item, FieldError> {
        let value = self.compile(parsed)?;
        Ok(Item { value, is_optional })
    }

    /// A list of constants is folded into one JSON value.
    fn list(&mut self, elements: &'c [IdedExpr], optional_indices: &[usize]) -> CompileResult {
        let mut items = Vec::new();
        for (index, element) in elements.iter().enumerate() {
            items.push(self.item(element, optional_indices.contains(&index))?);
        }

        let constant: Option<Value> = items.iter().map(constant_item).collect();
        Ok(constant.map_or(Node::List(items), Node::Json))
    }

    /// A map of string keys and constant values is folded into one JSON value.
    fn map(&mut self, parsed: impl Iterator<Item = &'c EntryExpr>) -> CompileResult {
        let mut entries = Vec::new();
        for entry in parsed {
            entries.push(match entry {
                EntryExpr::MapEntry(entry) => MapEntry {
                    key: self.compile(&entry.key)?,
                    item: self.item(&entry.value, entry.optional)?,
                },
                EntryExpr::StructField(field) => MapEntry {
                    key: Node::Json(field.field.as_str().into()),
                    item: self.item(&field.value, field.optional)?,
                },
            });
        }

        let constant: Option<Value> = entries.iter().map(constant_entry).collect();
        Ok(constant.map_or(Node::Map(entries), Node::Json))
    }

    /// Compiles `Object{...}` or `JSONPatch{...}`. Both evaluate to plain maps.
    fn struct_literal(&mut self, literal: &'c StructExpr) -> CompileResult {
        const PATCH_FIELDS: [&str; 4] = ["op", "path", "from", "value"];

        let StructExpr { type_name, entries } = literal;
        if type_name == "JSONPatch" {
            for entry in entries {
                if let EntryExpr::StructField(field) = &entry.expr
                    && !PATCH_FIELDS.contains(&field.field.as_str())
                {
                    return Err(FieldError::unknown(
                        self.at,
                        "field of JSONPatch",
                        &field.field,
                        &PATCH_FIELDS,
                    ));
                }
            }
        } else if type_name.split('.').next() != Some("Object") {
            return Err(FieldError::unknown(
                self.at,
                "type",
                type_name,
                &["Object", "JSONPatch"],
            ));
        }
        self.map(entries.iter().map(|entry| &entry.expr))
    }

    pub fn operands(
        &mut self,
        left: &'c IdedExpr,
        right: &'c IdedExpr,
    ) -> Result<Box<Operands>, FieldError> {
        Ok(Box::new(Operands {
            left: self.compile(left)?,
            right: self.compile(right)?,
        }))
    }

    /// The parser represents macros, operators and indexing as calls too.
    fn call(&mut self, call: &'c CallExpr) -> CompileResult {
        let name = call.func_name.trim_start_matches('.');
        let target = call.target.as_deref();
        if let Some(node) = self.expand_macro(name, target, &call.args)? {
            return Ok(node);
        }
        if let Some(operator) = Operator::from_parser_name(name)
            && let [left, right] = call.args.as_slice()
        {
            return Ok(Node::Binary(operator, self.operands(left, right)?));
        }

        match (name, call.args.as_slice()) {
            ("_&&_", [left, right]) => {
                Ok(Node::Logic(LogicOperator::And, self.operands(left, right)?))
            }
            ("_||_", [left, right]) => {
                Ok(Node::Logic(LogicOperator::Or, self.operands(left, right)?))
            }
            ("_?_:_", [condition, then, otherwise]) => {
                Ok(Node::Conditional(Box::new(Conditional {
                    condition: self.compile(condition)?,
                    then: self.compile(then)?,
                    otherwise: self.compile(otherwise)?,
                })))
            }
            ("_[_]" | "_[?_]" | "_?._", [operand, key]) => {
                let key = match self.compile(key)? {
                    Node::Json(Value::String(field)) => Key::Field(field),
                    key => Key::Computed(key),
                };
                let is_optional = name != "_[_]";
                self.select(operand, Step { key, is_optional })
            }
            _ => self.function_call(name, target, &call.args),
        }
    }

    /// Compiles `name(...)`, `library.name(...)` or `receiver.name(...)`.
    fn function_call(
        &mut self,
        name: &str,
        target: Option<&'c IdedExpr>,
        parsed: &'c [IdedExpr],
    ) -> CompileResult {
        let qualified = target
            .and_then(dotted_name)
            .map(|library| format!("{library}.{name}"));
        let (name, receiver) = match qualified {
            Some(qualified) if self.is_library_call(&qualified) => (qualified, None),
            _ if target.is_some() => (format!(".{name}"), target),
            _ => (name.into(), None),
        };

        let mut arguments = Vec::new();
        for argument in receiver.into_iter().chain(parsed) {
            arguments.push(self.compile(argument)?);
        }
        self.function(&name, arguments)
    }

    /// Whether `a.b(...)` calls the library `a`, rather than a method of the value `a`.
    ///
    /// An unknown function in a known library counts too, so that a typo is reported as an unknown
    /// function. If a local has the library's name, only the functions of this policy count.
    fn is_library_call(&self, qualified: &str) -> bool {
        let library = qualified
            .rsplit_once('.')
            .map_or("", |(library, _)| library);
        if self.locals.contains(&library) {
            return functions::find(qualified)
                .is_some_and(|(required, _)| required <= self.environment.libraries);
        }
        functions::names().any(|name| {
            name.rsplit_once('.')
                .is_some_and(|(prefix, _)| prefix == library)
        })
    }

    /// Resolves a function, and checks that this policy may call it with these arguments.
    fn function(&mut self, name: &str, arguments: Vec<Node>) -> CompileResult {
        let Some((required, function)) = functions::find(name) else {
            let known: Vec<_> = functions::names().collect();
            return Err(FieldError::unknown(self.at, "function", name, &known));
        };

        let lacks_generator = name.starts_with("generator.") && !self.environment.has_generator;
        let lacks_images = functions::is_for_image_policies(name)
            && !self.environment.inputs.contains(&Input::Images);
        if required > self.environment.libraries || lacks_generator || lacks_images {
            return Err(self.error(format!("this kind of policy cannot call `{name}`")));
        }
        function
            .check_argument_count(arguments.len())
            .map_err(|message| self.error(message))?;

        lookup_calls::record(self.environment, function.name, &arguments, self.at);
        let takes_pattern = matches!(name, "matches" | ".matches" | ".find" | ".findAll")
            || name.starts_with("regex.");
        if takes_pattern && let Some(pattern) = string_literal(&arguments, 1) {
            regexp::check(pattern).map_err(|message| self.error(message))?;
        }
        Ok(Node::Call {
            function,
            arguments,
        })
    }
}

pub fn string_literal(arguments: &[Node], index: usize) -> Option<&str> {
    match arguments.get(index) {
        Some(Node::Json(Value::String(text))) => Some(text),
        _ => None,
    }
}

fn find_type_name(name: &str) -> Option<&'static str> {
    TYPE_NAMES.into_iter().find(|type_name| *type_name == name)
}

/// Returns `a.b.c` if the expression consists only of an identifier and field selections.
fn dotted_name(parsed: &IdedExpr) -> Option<String> {
    match &parsed.expr {
        Expr::Ident(name) => Some(name.trim_start_matches('.').into()),
        Expr::Select(select) => Some(format!(
            "{}.{}",
            dotted_name(&select.operand)?,
            select.field
        )),
        _ => None,
    }
}

fn literal_node(literal: &LiteralValue) -> Node {
    match literal {
        LiteralValue::Null => Node::Json(Value::Null),
        LiteralValue::Boolean(value) => Node::Json((*value.inner()).into()),
        LiteralValue::Int(number) => Node::Json((*number.inner()).into()),
        LiteralValue::Double(number) => Node::Json((*number.inner()).into()),
        LiteralValue::String(text) => Node::Json(text.inner().into()),
        LiteralValue::UInt(number) => Node::Uint(*number.inner()),
        LiteralValue::Bytes(bytes) => Node::Bytes(bytes.inner().into()),
    }
}

fn constant_item(item: &Item) -> Option<Value> {
    match &item.value {
        Node::Json(json) if !item.is_optional => Some(json.clone()),
        _ => None,
    }
}

fn constant_entry(entry: &MapEntry) -> Option<(String, Value)> {
    match &entry.key {
        Node::Json(Value::String(key)) => Some((key.clone(), constant_item(&entry.item)?)),
        _ => None,
    }
}
