//! Executes a parsed template.

use std::cell::RefCell;

use lintel_object::MAX_DEPTH;

use super::data::Data;
use super::functions::{self, Call, NamedFunction};
use super::tree::{Branch, Node, Operand, Pipeline, Span, Term};
use super::{GoTemplate, Position, Trace};
use crate::{Error, Runtime};

const MAX_OUTPUT_BYTES: usize = 10_000_000;

/// Executes `template` with `dot` as `.` and as `$`, and returns its output.
pub fn run(
    template: &GoTemplate,
    dot: &Data,
    runtime: &Runtime,
    trace: &RefCell<Trace>,
) -> Result<String, Error> {
    let mut executor = Executor {
        template,
        runtime,
        trace,
        variables: vec![dot.clone()],
        depth: 0,
        output: String::new(),
    };
    executor.run_nodes(&template.body, dot)?;
    Ok(executor.output)
}

/// Where execution goes after a node.
#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

/// The unevaluated arguments of a command.
struct Arguments<'t> {
    operands: &'t [Operand],
    /// The result of the previous command in the pipeline, which is passed last.
    piped: Option<Data>,
    span: &'t Span,
}

impl<'t> Arguments<'t> {
    fn none(span: &'t Span) -> Self {
        Self {
            operands: &[],
            piped: None,
            span,
        }
    }

    fn is_empty(&self) -> bool {
        self.operands.is_empty() && self.piped.is_none()
    }

    fn origin(&self) -> Origin {
        let is_constant = |operand: &Operand| matches!(operand.term, Term::Constant(_));
        if self.piped.is_none() && self.operands.iter().all(is_constant) {
            Origin::Constants
        } else {
            Origin::Computed
        }
    }
}

/// Where a function's arguments come from, which decides whether its error could quote a Secret.
enum Origin {
    Constants,
    Computed,
}

struct Executor<'a> {
    template: &'a GoTemplate,
    runtime: &'a Runtime<'a>,
    trace: &'a RefCell<Trace>,
    /// Indexed by the slots that the parser assigned.
    variables: Vec<Data>,
    depth: usize,
    output: String,
}

impl Executor<'_> {
    /// Redacts `error` if necessary, and prefixes it with its location as Go does.
    fn locate(&self, span: &Span, error: Error) -> Error {
        let GoTemplate { name, source, .. } = self.template;
        let Position { line, column } = Position::from_offset(source, span.offset);
        let text = source.get(span.range.clone()).unwrap_or_default();

        let error = self.runtime.secrets.redact_rule_error(error);
        error.during(format_args!(
            "template: {name}:{line}:{column}: executing {name:?} at <{text}>"
        ))
    }

    fn error(&self, span: &Span, message: impl Into<String>) -> Error {
        self.locate(span, Error::Invalid(message.into()))
    }

    fn write(&mut self, text: &str) -> Result<(), Error> {
        if self.output.len() + text.len() > MAX_OUTPUT_BYTES {
            return Err(Error::invalid(format!(
                "its output is over the limit of {MAX_OUTPUT_BYTES} bytes; split it"
            )));
        }
        self.runtime.spend_on_text(text.len())?;
        self.output += text;
        Ok(())
    }

    fn run_nodes(&mut self, nodes: &[Node], dot: &Data) -> Result<Flow, Error> {
        self.depth += 1;
        let mut flow = Flow::Next;
        for node in nodes {
            flow = self.run_node(node, dot)?;
            if flow != Flow::Next {
                break;
            }
        }
        self.depth -= 1;
        Ok(flow)
    }

    fn run_node(&mut self, node: &Node, dot: &Data) -> Result<Flow, Error> {
        self.runtime.spend(1)?;

        match node {
            Node::Text(text) => {
                self.write(text)?;
                Ok(Flow::Next)
            }
            Node::Action(pipeline) => {
                self.run_action(pipeline, dot)?;
                Ok(Flow::Next)
            }
            Node::If(branch) | Node::With(branch) => {
                match self.eval_pipeline(&branch.pipeline, dot)? {
                    // Neither side runs until the lookup has an answer.
                    Data::Pending => Ok(Flow::Next),
                    value if !value.is_true() => self.run_nodes(&branch.otherwise, dot),
                    value if matches!(node, Node::With(_)) => self.run_nodes(&branch.body, &value),
                    _ => self.run_nodes(&branch.body, dot),
                }
            }
            Node::Range(branch) => self.run_range(branch, dot),
            Node::Template {
                name,
                argument,
                span,
            } => self.run_template(name, argument.as_ref(), span, dot),
            Node::Break => Ok(Flow::Break),
            Node::Continue => Ok(Flow::Continue),
        }
    }

    /// Prints the value of a pipeline, unless the pipeline sets a variable.
    fn run_action(&mut self, pipeline: &Pipeline, dot: &Data) -> Result<(), Error> {
        let value = self.eval_pipeline(pipeline, dot)?;
        if !pipeline.slots.is_empty() {
            return Ok(());
        }
        if let Data::Nil = value {
            return self.write("<no value>");
        }

        let text = value
            .to_text(self.runtime)
            .map_err(|error| self.locate(&pipeline.span, error))?;
        self.write(&text)
    }

    /// Runs `{{ template NAME ARGUMENT }}`. The template cannot see the caller's variables.
    fn run_template(
        &mut self,
        name: &str,
        argument: Option<&Pipeline>,
        span: &Span,
        dot: &Data,
    ) -> Result<Flow, Error> {
        let Some(body) = self.template.definitions.get(name) else {
            return Err(self.error(span, format!("template {name:?} not defined")));
        };
        if self.depth > MAX_DEPTH {
            return Err(self.error(
                span,
                format!("exceeded maximum template depth ({MAX_DEPTH})"),
            ));
        }
        let dot = match argument {
            Some(argument) => self.eval_pipeline(argument, dot)?,
            None => Data::Nil,
        };

        let outer_variables = std::mem::replace(&mut self.variables, vec![dot.clone()]);
        let flow = self.run_nodes(body, &dot)?;
        self.variables = outer_variables;
        Ok(flow)
    }

    fn run_range(&mut self, branch: &Branch, dot: &Data) -> Result<Flow, Error> {
        let Branch {
            pipeline,
            body,
            otherwise,
        } = branch;
        let collection = self.eval_pipeline(pipeline, dot)?;
        let elements: Box<dyn Iterator<Item = (Data, Data)>> = match &collection {
            Data::Pending => return Ok(Flow::Next),
            Data::Nil | Data::Int(..=0) => return self.run_nodes(otherwise, dot),
            Data::List(_) | Data::Map(_) if !collection.is_true() => {
                return self.run_nodes(otherwise, dot);
            }
            Data::List(items) => Box::new((0..).map(Data::Int).zip(items.0.iter().cloned())),
            Data::Int(count) => Box::new((0..*count).map(|number| (number.into(), number.into()))),
            Data::Map(map) => {
                // The loop runs over a copy, because its body may change the map.
                let entries = map.snapshot(self.runtime)?;
                Box::new(entries.into_iter().map(|(key, value)| (key.into(), value)))
            }
            other => {
                let message = format!("range can't iterate over {}", other.type_name());
                return Err(self.error(&pipeline.span, message));
            }
        };

        for (key, value) in elements {
            self.runtime.spend(1)?;
            match *pipeline.slots.as_slice() {
                [value_slot] => self.assign(value_slot, &value),
                [key_slot, value_slot] => {
                    self.assign(value_slot, &value);
                    self.assign(key_slot, &key);
                }
                _ => {}
            }
            if self.run_nodes(body, &value)? == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    fn assign(&mut self, slot: usize, value: &Data) {
        if slot >= self.variables.len() {
            self.variables.resize(slot + 1, Data::Nil);
        }
        if let Some(variable) = self.variables.get_mut(slot) {
            *variable = value.clone();
        }
    }

    /// Evaluates the commands in order, and assigns the result to the pipeline's variables.
    fn eval_pipeline(&mut self, pipeline: &Pipeline, dot: &Data) -> Result<Data, Error> {
        let mut piped = None;
        for command in &pipeline.commands {
            let arguments = Arguments {
                operands: &command.arguments,
                piped,
                span: &command.span,
            };
            piped = Some(self.eval_command(&command.head, arguments, dot)?);
        }

        let value = piped.unwrap_or_default();
        for slot in &pipeline.slots {
            self.assign(*slot, &value);
        }
        Ok(value)
    }

    fn eval_operand(&mut self, operand: &Operand, dot: &Data) -> Result<Data, Error> {
        self.eval_command(operand, Arguments::none(&operand.span), dot)
    }

    /// Evaluates `head`. If it has fields, the arguments go to the last, which must be a method.
    fn eval_command(
        &mut self,
        head: &Operand,
        arguments: Arguments,
        dot: &Data,
    ) -> Result<Data, Error> {
        self.runtime.spend(1 + head.fields.len())?;

        let mut value = match &head.term {
            Term::Function(function) if head.fields.is_empty() => {
                return self.call_function(*function, arguments, dot);
            }
            Term::Function(function) => {
                self.call_function(*function, Arguments::none(&head.span), dot)?
            }
            Term::Dot => dot.clone(),
            Term::Constant(constant) => constant.into(),
            Term::Variable(slot) => self.variables.get(*slot).cloned().unwrap_or_default(),
            Term::Pipeline(pipeline) => self.eval_pipeline(pipeline, dot)?,
        };

        for (index, name) in head.fields.iter().enumerate() {
            let is_last = index + 1 == head.fields.len();
            value = match functions::find_method(&value, name) {
                Some(method) if is_last => return self.call_method(method, value, arguments, dot),
                Some(method) => {
                    self.call_method(method, value, Arguments::none(arguments.span), dot)?
                }
                None => self.field(&value, name, &head.span)?,
            };
        }

        if !arguments.is_empty() {
            return Err(self.error(&head.span, "can't give argument to non-function"));
        }
        Ok(value)
    }

    fn field(&self, value: &Data, name: &str, span: &Span) -> Result<Data, Error> {
        let found = match value {
            Data::Nil | Data::Pending => Some(value.clone()),
            Data::Map(map) => Some(map.get(name).unwrap_or_default()),
            Data::Record(fields) => fields
                .iter()
                .find(|(field, _)| *field == name)
                .map(|(_, value)| value.clone()),
            _ => None,
        };
        found.ok_or_else(|| {
            let type_name = value.type_name();
            self.error(
                span,
                format!("can't evaluate field {name} in type {type_name}"),
            )
        })
    }

    fn eval_arguments(&mut self, arguments: Arguments, dot: &Data) -> Result<Vec<Data>, Error> {
        let mut values = Vec::new();
        for operand in arguments.operands {
            values.push(self.eval_operand(operand, dot)?);
        }
        values.extend(arguments.piped);
        Ok(values)
    }

    fn call_function(
        &mut self,
        function: NamedFunction,
        arguments: Arguments,
        dot: &Data,
    ) -> Result<Data, Error> {
        if matches!(function.name, "and" | "or") && !arguments.operands.is_empty() {
            return self.short_circuit(function.name, arguments, dot);
        }

        let span = arguments.span;
        let origin = arguments.origin();
        let values = self.eval_arguments(arguments, dot)?;
        self.invoke(function, values, origin, span)
    }

    /// Evaluates `and` or `or`: returns the first argument that decides the result, or the last.
    fn short_circuit(
        &mut self,
        name: &str,
        arguments: Arguments,
        dot: &Data,
    ) -> Result<Data, Error> {
        let decisive = name == "or";
        let mut value = Data::Nil;
        for operand in arguments.operands {
            value = self.eval_operand(operand, dot)?;
            if matches!(value, Data::Pending) || value.is_true() == decisive {
                return Ok(value);
            }
        }
        Ok(arguments.piped.unwrap_or(value))
    }

    fn call_method(
        &mut self,
        method: NamedFunction,
        receiver: Data,
        arguments: Arguments,
        dot: &Data,
    ) -> Result<Data, Error> {
        let span = arguments.span;
        let mut values = self.eval_arguments(arguments, dot)?;
        values.insert(0, receiver);
        self.invoke(method, values, Origin::Computed, span)
    }

    fn invoke(
        &self,
        callee: NamedFunction,
        arguments: Vec<Data>,
        origin: Origin,
        span: &Span,
    ) -> Result<Data, Error> {
        if arguments.iter().any(|value| matches!(value, Data::Pending)) {
            return Ok(Data::Pending);
        }

        let call = Call {
            name: callee.name,
            arguments,
            runtime: self.runtime,
            trace: self.trace,
        };
        callee
            .function
            .call(&call)
            .map_err(|error| match (error, origin) {
                (Error::Invalid(cause), Origin::Constants) => {
                    self.locate(span, Error::Screened(cause))
                }
                (error, _) => self.locate(span, error),
            })
    }
}
