//! Runs a parsed template.

use std::cell::RefCell;

use lintel_object::MAX_DEPTH;

use super::data::Data;
use super::functions::{self, Call, Function};
use super::tree::{Branch, Command, Node, Operand, Pipeline, Span, Term};
use super::{GoTemplate, Trace, position};
use crate::{Error, Runtime};

const MAX_OUTPUT: usize = 10_000_000;

pub fn run(
    template: &GoTemplate,
    dot: &Data,
    runtime: &Runtime,
    trace: &RefCell<Trace>,
) -> Result<String, Error> {
    let variables = vec![dot.clone()];
    let mut machine = Machine {
        template,
        runtime,
        trace,
        variables,
        depth: 0,
        out: String::new(),
    };
    machine.nodes(&template.body, dot).map(|_| machine.out)
}

#[derive(PartialEq)]
enum Flow {
    Onward,
    Break,
    Continue,
}

struct Machine<'a> {
    template: &'a GoTemplate,
    runtime: &'a Runtime<'a>,
    trace: &'a RefCell<Trace>,
    variables: Vec<Data>,
    depth: usize,
    out: String,
}

impl Machine<'_> {
    fn fault(&self, span: &Span, error: Error) -> Error {
        let GoTemplate { name, source, .. } = self.template;
        let (line, column) = position(source, span.at);
        let text = source.get(span.text.clone()).unwrap_or_default();
        let error = self.runtime.secrets.screen_rule_error(error);
        error.during(format_args!(
            "template: {name}:{line}:{column}: executing {name:?} at <{text}>"
        ))
    }

    fn fail<T>(&self, span: &Span, message: impl Into<String>) -> Result<T, Error> {
        Err(self.fault(span, Error::Invalid(message.into())))
    }

    fn write(&mut self, text: &str) -> Result<Flow, Error> {
        if self.out.len() + text.len() > MAX_OUTPUT {
            return Err(Error::invalid(format!(
                "its output is over the limit of {MAX_OUTPUT} bytes; split it"
            )));
        }
        self.runtime.spend_on_text(text.len())?;
        self.out += text;
        Ok(Flow::Onward)
    }

    fn nodes(&mut self, nodes: &[Node], dot: &Data) -> Result<Flow, Error> {
        self.depth += 1;
        let mut flow = Flow::Onward;
        for node in nodes {
            flow = self.node(node, dot)?;
            if flow != Flow::Onward {
                break;
            }
        }
        self.depth -= 1;
        Ok(flow)
    }

    fn node(&mut self, node: &Node, dot: &Data) -> Result<Flow, Error> {
        self.runtime.spend(1)?;
        match node {
            Node::Text(text) => self.write(text),
            Node::Action(pipeline) => match self.pipeline(pipeline, dot)? {
                _ if !pipeline.slots.is_empty() => Ok(Flow::Onward),
                Data::Nil => self.write("<no value>"),
                data => self.write(
                    &data
                        .printed(self.runtime)
                        .map_err(|error| self.fault(&pipeline.span, error))?,
                ),
            },
            Node::If(branch) | Node::With(branch) => match self.pipeline(&branch.pipeline, dot)? {
                Data::Pending => Ok(Flow::Onward),
                data if !data.is_true() => self.nodes(&branch.otherwise, dot),
                data => self.nodes(
                    &branch.body,
                    if matches!(node, Node::With(_)) {
                        &data
                    } else {
                        dot
                    },
                ),
            },
            Node::Range(branch) => self.range(branch, dot),
            Node::Template {
                name,
                argument,
                span,
            } => {
                let Some(body) = self.template.definitions.get(&**name) else {
                    return self.fail(span, format!("template {name:?} not defined"));
                };
                if self.depth > MAX_DEPTH {
                    return self.fail(
                        span,
                        format!("exceeded maximum template depth ({MAX_DEPTH})"),
                    );
                }
                let dot = argument
                    .as_ref()
                    .map_or(Ok(Data::Nil), |argument| self.pipeline(argument, dot))?;
                let outer = std::mem::replace(&mut self.variables, vec![dot.clone()]);
                self.nodes(body, &dot).inspect(|_| self.variables = outer)
            }
            Node::Break => Ok(Flow::Break),
            Node::Continue => Ok(Flow::Continue),
        }
    }

    fn range(
        &mut self,
        Branch {
            pipeline,
            body,
            otherwise,
        }: &Branch,
        dot: &Data,
    ) -> Result<Flow, Error> {
        let subject = self.pipeline(pipeline, dot)?;
        let rounds: Box<dyn Iterator<Item = (Data, Data)>> = match &subject {
            Data::Pending => return Ok(Flow::Onward),
            Data::Nil | Data::Int(..=0) => return self.nodes(otherwise, dot),
            Data::List(_) | Data::Map(_) if !subject.is_true() => {
                return self.nodes(otherwise, dot);
            }
            Data::List(items) => Box::new((0..).map(Data::Int).zip(items.0.iter().cloned())),
            Data::Int(count) => Box::new((0..*count).map(|number| (number.into(), number.into()))),
            // A copy, as the body may change the map.
            Data::Map(map) => Box::new(
                functions::copy(map, self.runtime)?
                    .into_iter()
                    .map(|(key, value)| (key.into(), value)),
            ),
            other => {
                return self.fail(
                    &pipeline.span,
                    format!("range can't iterate over {}", other.type_name()),
                );
            }
        };
        for (key, value) in rounds {
            self.runtime.spend(1)?;
            for (slot, data) in pipeline.slots.iter().rev().zip([&value, &key]) {
                self.assign(*slot, data);
            }
            if self.nodes(body, &value)? == Flow::Break {
                break;
            }
        }
        Ok(Flow::Onward)
    }

    fn assign(&mut self, slot: usize, data: &Data) {
        self.variables
            .resize(self.variables.len().max(slot + 1), Data::Nil);
        if let Some(variable) = self.variables.get_mut(slot) {
            *variable = data.clone();
        }
    }

    fn pipeline(&mut self, pipeline: &Pipeline, dot: &Data) -> Result<Data, Error> {
        let mut piped = None;
        for Command {
            head,
            arguments,
            span,
        } in &pipeline.commands
        {
            piped = Some(self.apply(
                head,
                Arguments {
                    written: arguments,
                    piped,
                    span,
                },
                dot,
            )?);
        }
        let data = piped.unwrap_or_default();
        for slot in pipeline.slots.iter() {
            self.assign(*slot, &data);
        }
        Ok(data)
    }

    fn operand(&mut self, operand: &Operand, dot: &Data) -> Result<Data, Error> {
        self.apply(operand, Arguments::none(&operand.span), dot)
    }

    /// The arguments are for the last field, if there is one, which must then be a method.
    fn apply(&mut self, head: &Operand, arguments: Arguments, dot: &Data) -> Result<Data, Error> {
        self.runtime.spend(1 + head.fields.len())?;
        let mut data = match &head.term {
            Term::Function(name, function) if head.fields.is_empty() => {
                return self.call(name, function, arguments, dot);
            }
            Term::Function(name, function) => {
                self.call(name, function, Arguments::none(&head.span), dot)?
            }
            Term::Dot => dot.clone(),
            Term::Constant(constant) => constant.into(),
            Term::Variable(slot) => self.variables.get(*slot).cloned().unwrap_or_default(),
            Term::Pipeline(pipeline) => self.pipeline(pipeline, dot)?,
        };
        let has_arguments = !arguments.written.is_empty() || arguments.piped.is_some();
        for (name, left) in head.fields.iter().zip((0..head.fields.len()).rev()) {
            let Some((name, method)) = functions::method(&data, name) else {
                data = self.field(&data, name, &head.span)?;
                continue;
            };
            let (written, piped) = if left == 0 {
                (arguments.written, arguments.piped.clone())
            } else {
                (&[][..], None)
            };
            let mut values = self.values(
                Arguments {
                    written,
                    piped,
                    ..arguments
                },
                dot,
            )?;
            values.insert(0, data);
            data = self.invoke(name, method, (values, Origin::Data), arguments.span)?;
            if left == 0 {
                return Ok(data);
            }
        }
        if has_arguments {
            self.fail(&head.span, "can't give argument to non-function")
        } else {
            Ok(data)
        }
    }

    fn field(&self, data: &Data, name: &str, span: &Span) -> Result<Data, Error> {
        let found = match data {
            Data::Nil | Data::Pending => Some(data.clone()),
            Data::Map(map) => Some(map.0.borrow().get(name).cloned().unwrap_or_default()),
            Data::Record(fields) => fields
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, data)| data.clone()),
            _ => None,
        };
        found.map_or_else(
            || {
                self.fail(
                    span,
                    format!("can't evaluate field {name} in type {}", data.type_name()),
                )
            },
            Ok,
        )
    }

    fn values(&mut self, arguments: Arguments, dot: &Data) -> Result<Vec<Data>, Error> {
        arguments
            .written
            .iter()
            .map(|operand| self.operand(operand, dot))
            .chain(arguments.piped.map(Ok))
            .collect()
    }

    fn call(
        &mut self,
        name: &str,
        function: &Function,
        arguments: Arguments,
        dot: &Data,
    ) -> Result<Data, Error> {
        let span = arguments.span;
        // These two stop at the argument that decides.
        if let ("and" | "or", Some((last, first))) = (name, arguments.written.split_last()) {
            let decides =
                |data: &Data| matches!(data, Data::Pending) || data.is_true() == (name == "or");
            for operand in first {
                let data = self.operand(operand, dot)?;
                if decides(&data) {
                    return Ok(data);
                }
            }
            let data = self.operand(last, dot)?;
            return Ok(arguments.piped.filter(|_| !decides(&data)).unwrap_or(data));
        }
        let is_constant = |operand: &Operand| matches!(operand.term, Term::Constant(_));
        let origin = if arguments.piped.is_none() && arguments.written.iter().all(is_constant) {
            Origin::Template
        } else {
            Origin::Data
        };
        let values = self.values(arguments, dot)?;
        self.invoke(name, function, (values, origin), span)
    }

    fn invoke(
        &self,
        name: &str,
        function: &Function,
        (arguments, origin): (Vec<Data>, Origin),
        span: &Span,
    ) -> Result<Data, Error> {
        if arguments.iter().any(|data| matches!(data, Data::Pending)) {
            return Ok(Data::Pending);
        }
        let call = Call {
            name,
            arguments,
            runtime: self.runtime,
            trace: self.trace,
        };
        function.call(&call).map_err(|error| match (error, origin) {
            (Error::Invalid(cause), Origin::Template) => self.fault(span, Error::Screened(cause)),
            (error, _) => self.fault(span, error),
        })
    }
}

/// Where a function's arguments come from, which tells whether its error could quote a Secret.
enum Origin {
    Template,
    Data,
}

struct Arguments<'t> {
    written: &'t [Operand],
    /// The result of the command before, which comes last.
    piped: Option<Data>,
    span: &'t Span,
}

impl<'t> Arguments<'t> {
    fn none(span: &'t Span) -> Self {
        Self {
            written: &[],
            piped: None,
            span,
        }
    }
}
