//! From text to a tree. An unknown name or a wrong number of arguments is refused here, and not
//! when its branch runs.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, StructExpr};
use lintel_object::go::regexp;
use lintel_object::{FieldError, FieldPath, MAX_DEPTH};
use serde_json::Value;

use super::operators::Operator;
use super::tree::{Item, Key, Node, Step};
use super::{Expression, Input, REQUEST_FIELDS, ResourceUse, Uses, Variable, functions};

/// In bytes. cel-go has the same limit.
const MAX_SOURCE: usize = 100_000;
/// Of brackets, or of operators in a row. The parser takes much more stack for a level than
/// evaluation does.
const DEEPEST_SYNTAX: u16 = 96;

const TYPES: [&str; 15] = [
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

/// Each has those before it too.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Libraries {
    Kubernetes,
    /// All that Kyverno adds but `globalContext`, which reaches beyond any namespace.
    Kyverno,
    ClusterWide,
}

/// What the expressions of one policy may name, and what they have named so far.
pub struct Environment {
    inputs: &'static [Input],
    libraries: Libraries,
    /// Whether `generator` exists.
    pub generates: bool,
    pub variables: Vec<Variable>,
    pub uses: Uses,
}

impl Environment {
    pub fn new(inputs: &'static [Input], libraries: Libraries) -> Self {
        Self {
            inputs,
            libraries,
            generates: false,
            variables: Vec::new(),
            uses: Uses::default(),
        }
    }

    /// Adds a variable, which only later expressions see.
    pub fn define(&mut self, name: &str, source: &str, at: &FieldPath) -> Result<(), FieldError> {
        let expression = self.compile(source, at)?;
        self.variables.push(Variable {
            name: name.into(),
            expression,
        });
        Ok(())
    }

    pub fn compile(&mut self, source: &str, at: &FieldPath) -> Result<Expression, FieldError> {
        if source.len() > MAX_SOURCE {
            let error = FieldError::new(
                at,
                format!("the expression is over the limit of {MAX_SOURCE} bytes"),
            );
            return Err(error.help("split it into variables"));
        }
        if source.trim().is_empty() {
            return Err(FieldError::new(at, "an expression is required"));
        }
        // This environment has no macros, so they stay the calls that they were written as.
        let parser = cel::Env::default()
            .parser()
            .max_recursion_depth(DEEPEST_SYNTAX)
            .error_recovery_limit(1);
        let parsed = parser.parse(source).map_err(|faults| {
            let told = faults
                .errors
                .first()
                .map(|it| format!(" at {}:{}: {}", it.pos.0, it.pos.1, it.msg));
            FieldError::new(at, format!("bad CEL{}", told.unwrap_or_default()))
        })?;
        let mut compiler = Compiler {
            environment: self,
            at,
            locals: Vec::new(),
            depth: 0,
            deepest: 0,
        };
        let root = compiler.node(&parsed)?;
        let expression = Expression {
            source: source.into(),
            root,
            depth: compiler.deepest,
        };
        for read in expression.reads() {
            for object in [Input::Object, Input::OldObject].map(Input::name) {
                self.uses.managed_fields |= read.touches(&[object, "metadata", "managedFields"]);
                self.uses.status |= read.touches(&[object, "status"]);
            }
        }
        Ok(expression)
    }
}

pub type Compiled = Result<Node, FieldError>;

pub struct Compiler<'c> {
    environment: &'c mut Environment,
    pub at: &'c FieldPath,
    /// The names that macros have bound, innermost last.
    pub locals: Vec<&'c str>,
    depth: usize,
    deepest: usize,
}

impl<'c> Compiler<'c> {
    pub fn node(&mut self, parsed: &'c IdedExpr) -> Compiled {
        self.depth += 1;
        self.descend(0)?;
        let node = match &parsed.expr {
            Expr::Literal(literal) => Ok(literal_node(literal)),
            Expr::Ident(name) => self.name(name),
            Expr::Select(select) => match self.type_named(parsed) {
                Some(name) => Ok(Node::Type(name)),
                None => self.step(&select.operand, Key::Field(select.field.clone()), false),
            },
            Expr::Call(call) => self.call(call),
            Expr::List(list) => {
                let item =
                    |(index, element)| self.item(element, list.optional_indices.contains(&index));
                list.elements
                    .iter()
                    .enumerate()
                    .map(item)
                    .collect::<Result<_, _>>()
                    .map(list_node)
            }
            Expr::Map(map) => map
                .entries
                .iter()
                .map(|it| self.entry(&it.expr))
                .collect::<Result<_, _>>()
                .map(map_node),
            Expr::Struct(literal) => self.structure(literal),
            Expr::Comprehension(_) | Expr::Unspecified => Err(FieldError::new(self.at, "bad CEL")),
        };
        self.depth -= 1;
        node
    }

    fn descend(&mut self, further: usize) -> Result<(), FieldError> {
        self.deepest = self.deepest.max(self.depth + further);
        if self.deepest > MAX_DEPTH {
            let message = format!(
                "with its variables, the expression is nested more than {MAX_DEPTH} levels deep"
            );
            return Err(FieldError::new(self.at, message));
        }
        Ok(())
    }

    fn name(&mut self, name: &str) -> Compiled {
        if let Some(index) = self.locals.iter().rev().position(|local| *local == name) {
            return Ok(Node::Local(index));
        }
        let name = name.trim_start_matches('.');
        let Environment { inputs, uses, .. } = &mut *self.environment;
        if let Some(&input) = inputs.iter().find(|input| input.name() == name) {
            uses.old_object |= input == Input::OldObject;
            uses.user |= matches!(input, Input::Request | Input::Authorizer);
            return Ok(Node::Input(input));
        }
        let known = inputs
            .iter()
            .map(|input| input.name())
            .chain(["variables"])
            .chain(self.locals.iter().copied());
        match TYPES.into_iter().find(|known| *known == name) {
            Some(name) => Ok(Node::Type(name)),
            None if name == "variables" => Err(FieldError::new(
                self.at,
                "name one variable, as `variables.NAME`",
            )),
            None => Err(FieldError::unknown(
                self.at,
                "variable",
                name,
                &Vec::from_iter(known),
            )),
        }
    }

    fn type_named(&self, parsed: &IdedExpr) -> Option<&'static str> {
        let name = dotted(parsed).filter(|name| {
            !self
                .locals
                .iter()
                .any(|it| name.split('.').next() == Some(it))
        })?;
        TYPES.into_iter().find(|known| *known == name)
    }

    pub fn is_variables(&self, parsed: &IdedExpr) -> bool {
        matches!(&parsed.expr, Expr::Ident(name) if name == "variables" && !self.locals.contains(&"variables"))
    }

    pub fn variable(&mut self, name: &str) -> Compiled {
        let variables = &self.environment.variables;
        let Some((index, variable)) = variables
            .iter()
            .enumerate()
            .rfind(|(_, it)| it.name == name)
        else {
            let known: Vec<_> = variables.iter().map(|it| it.name.as_str()).collect();
            let error = FieldError::unknown(self.at, "entry of `variables`", name, &known);
            return Err(if known.is_empty() {
                error.help("no variable is defined before this place")
            } else {
                error
            });
        };
        self.descend(variable.expression.depth)
            .map(|()| Node::Variable(index))
    }

    fn step(&mut self, operand: &'c IdedExpr, key: Key, is_optional: bool) -> Compiled {
        let key = match key {
            Key::Computed(Node::Json(Value::String(name))) => Key::Field(name),
            key => key,
        };
        if let (Key::Field(name), true) = (&key, self.is_variables(operand)) {
            let variable = self.variable(name)?;
            return if is_optional {
                self.function("optional.of", vec![variable])
            } else {
                Ok(variable)
            };
        }
        let read_user = self.environment.uses.user;
        let start = self.node(operand)?;
        match (&start, &key) {
            (Node::Input(Input::Request), Key::Field(name))
                if !REQUEST_FIELDS.contains(&name.as_str()) =>
            {
                return Err(FieldError::unknown(
                    self.at,
                    "field of `request`",
                    name,
                    &REQUEST_FIELDS,
                ));
            }
            (Node::Input(Input::Request), Key::Field(name)) => {
                self.environment.uses.user = read_user || name == "userInfo";
            }
            (Node::Input(Input::Object), Key::Field(name)) => self.note_field(&start, name),
            (Node::Input(Input::Parameters), Key::Field(name)) => {
                self.environment.uses.parameter_list |= name == "items";
            }
            (Node::Input(Input::Authorizer), Key::Field(name)) if name == "requestResource" => {
                return self.function("._requestResource", vec![start]);
            }
            _ => {}
        }
        let (start, mut steps) = match start {
            Node::Path(start, steps) => (start, steps),
            start => (start.into(), Vec::new()),
        };
        steps.push(Step { key, is_optional });
        Ok(Node::Path(start, steps))
    }

    pub fn note_field(&mut self, owner: &Node, name: &str) {
        if let Node::Input(Input::Object) = owner {
            self.environment.uses.object_fields.insert(name.into());
        }
    }

    fn item(&mut self, parsed: &'c IdedExpr, is_optional: bool) -> Result<Item, FieldError> {
        Ok(Item {
            value: self.node(parsed)?,
            is_optional,
        })
    }

    fn entry(&mut self, entry: &'c EntryExpr) -> Result<(Node, Item), FieldError> {
        Ok(match entry {
            EntryExpr::MapEntry(it) => (self.node(&it.key)?, self.item(&it.value, it.optional)?),
            EntryExpr::StructField(it) => (
                Node::Json(it.field.as_str().into()),
                self.item(&it.value, it.optional)?,
            ),
        })
    }

    /// `Object{}` and `JSONPatch{}` are maps with a name.
    fn structure(&mut self, StructExpr { type_name, entries }: &'c StructExpr) -> Compiled {
        const PATCH_FIELDS: [&str; 4] = ["op", "path", "from", "value"];
        if type_name != "JSONPatch" && type_name.split('.').next() != Some("Object") {
            return Err(FieldError::unknown(
                self.at,
                "type",
                type_name,
                &["Object", "JSONPatch"],
            ));
        }
        for entry in entries.iter().filter(|_| type_name == "JSONPatch") {
            if let EntryExpr::StructField(it) = &entry.expr
                && !PATCH_FIELDS.contains(&it.field.as_str())
            {
                return Err(FieldError::unknown(
                    self.at,
                    "field of JSONPatch",
                    &it.field,
                    &PATCH_FIELDS,
                ));
            }
        }
        entries
            .iter()
            .map(|entry| self.entry(&entry.expr))
            .collect::<Result<_, _>>()
            .map(map_node)
    }

    pub fn pair(
        &mut self,
        left: &'c IdedExpr,
        right: &'c IdedExpr,
    ) -> Result<Box<[Node; 2]>, FieldError> {
        Ok([self.node(left)?, self.node(right)?].into())
    }

    fn call(&mut self, call: &'c CallExpr) -> Compiled {
        let name = call.func_name.trim_start_matches('.');
        let target = call.target.as_deref();
        if let Some(node) = self.expand(name, target, &call.args)? {
            return Ok(node);
        }
        match (name, call.args.as_slice(), Operator::named(name)) {
            (_, [left, right], Some(operator)) => {
                Ok(Node::Binary(operator, self.pair(left, right)?))
            }
            ("_&&_" | "_||_", [left, right], _) => Ok(Node::Logic {
                decisive: name == "_||_",
                operands: self.pair(left, right)?,
            }),
            ("_?_:_", [test, then, otherwise], _) => Ok(Node::Choice(
                [self.node(test)?, self.node(then)?, self.node(otherwise)?].into(),
            )),
            ("_[_]" | "_[?_]" | "_?._", [operand, key], _) => {
                let key = Key::Computed(self.node(key)?);
                self.step(operand, key, name != "_[_]")
            }
            _ => {
                let qualified = target
                    .and_then(dotted)
                    .map(|space| format!("{space}.{name}"));
                let (name, receiver) = match qualified.filter(|it| self.is_function(it)) {
                    Some(qualified) => (qualified, None),
                    None if target.is_some() => (format!(".{name}"), target),
                    None => (name.into(), None),
                };
                let arguments = receiver
                    .into_iter()
                    .chain(&call.args)
                    .map(|it| self.node(it));
                let arguments = arguments.collect::<Result<_, _>>()?;
                self.function(&name, arguments)
            }
        }
    }

    /// A slip after the name of a library is a slip in a function's name, unless that name is a
    /// variable's too.
    fn is_function(&self, qualified: &str) -> bool {
        let space = qualified.rsplit_once('.').map_or("", |(space, _)| space);
        let is_in_space = |name: &str| {
            name.rsplit_once('.')
                .is_some_and(|(known, _)| known == space)
        };
        functions::all().any(|(_, it)| {
            it.name == qualified || is_in_space(it.name) && !self.locals.contains(&space)
        })
    }

    fn function(&mut self, name: &str, arguments: Vec<Node>) -> Compiled {
        let Environment {
            libraries,
            generates,
            uses,
            ..
        } = &mut *self.environment;
        let Some((needed, function)) = functions::all().find(|(_, it)| it.name == name) else {
            let known: Vec<_> = functions::all().map(|(_, it)| it.name).collect();
            return Err(FieldError::unknown(self.at, "function", name, &known));
        };
        if needed > *libraries || name.starts_with("generator.") && !*generates {
            return Err(FieldError::new(
                self.at,
                format!("this kind of policy cannot call `{name}`"),
            ));
        }
        function
            .check_count(arguments.len())
            .map_err(|message| FieldError::new(self.at, message))?;
        let literal = |index: usize| match arguments.get(index) {
            Some(Node::Json(Value::String(text))) => Some(text.as_str()),
            _ => None,
        };
        let verbs = [
            ("resource.Get", "get"),
            ("resource.List", "list"),
            ("resource.Post", "create"),
        ];
        for (_, verb) in verbs.into_iter().filter(|(known, _)| *known == name) {
            let [api_version, plural] =
                [0, 1].map(|index| literal(0).and(literal(index)).unwrap_or("*").into());
            uses.resources.push(ResourceUse {
                verb,
                api_version,
                plural,
            });
        }
        uses.lookups |= ["resource.", "http.", "globalContext."]
            .iter()
            .any(|space| name.starts_with(space));
        let pattern =
            literal(1).filter(|_| matches!(name, "matches" | ".matches" | ".find" | ".findAll"));
        pattern
            .map(regexp::check)
            .transpose()
            .map_err(|message| FieldError::new(self.at, message))?;
        Ok(Node::Call {
            function,
            arguments,
        })
    }
}

/// `a.b.c`, if that is all that is written.
fn dotted(parsed: &IdedExpr) -> Option<String> {
    match &parsed.expr {
        Expr::Ident(name) => Some(name.trim_start_matches('.').into()),
        Expr::Select(select) => Some(format!("{}.{}", dotted(&select.operand)?, select.field)),
        _ => None,
    }
}

fn literal_node(literal: &LiteralValue) -> Node {
    Node::Json(match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(truth) => (*truth.inner()).into(),
        LiteralValue::Int(number) => (*number.inner()).into(),
        LiteralValue::Double(number) => (*number.inner()).into(),
        LiteralValue::String(text) => text.inner().into(),
        LiteralValue::UInt(number) => return Node::Uint(*number.inner()),
        LiteralValue::Bytes(bytes) => return Node::Bytes(bytes.inner().into()),
    })
}

fn constant(item: &Item) -> Option<Value> {
    if let Item {
        value: Node::Json(json),
        is_optional: false,
    } = item
    {
        Some(json.clone())
    } else {
        None
    }
}

fn list_node(items: Vec<Item>) -> Node {
    items
        .iter()
        .map(constant)
        .collect::<Option<_>>()
        .map_or(Node::List(items), Node::Json)
}

fn map_node(entries: Vec<(Node, Item)>) -> Node {
    let field = |(key, item): &(Node, Item)| match key {
        Node::Json(Value::String(key)) => Some((key.clone(), constant(item)?)),
        _ => None,
    };
    entries
        .iter()
        .map(field)
        .collect::<Option<_>>()
        .map_or(Node::Map(entries), Node::Json)
}
