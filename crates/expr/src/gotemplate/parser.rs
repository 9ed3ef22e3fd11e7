//! A recursive descent parser that builds the syntax tree. Its errors are worded as in Go.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use lintel_object::MAX_DEPTH;

use super::lexer::{self, Lexeme, Token};
use super::tree::{Branch, Command, Constant, Node, Operand, Pipeline, Span, SyntaxError, Term};
use super::{Dialect, functions};

const MAX_VARIABLES_IN_SCOPE: usize = 4_096;

type ParseResult<T> = Result<T, SyntaxError>;

/// The syntax trees of a template, and of the templates that it defines.
pub struct Parsed {
    pub body: Vec<Node>,
    pub definitions: HashMap<String, Vec<Node>>,
}

pub fn parse(source: &str, dialect: Dialect) -> ParseResult<Parsed> {
    let mut parser = Parser {
        source,
        lexemes: lexer::tokenize(source)?,
        next: 0,
        dialect,
        variables: vec!["$"],
        depth: 0,
        is_in_loop: false,
        definitions: HashMap::new(),
    };
    match parser.nodes()? {
        (body, Terminator::Eof) => Ok(Parsed {
            body,
            definitions: parser.definitions,
        }),
        (_, Terminator::End) => Err(parser.error("unexpected {{end}}")),
        (_, Terminator::Else) => Err(parser.error("unexpected {{else}}")),
    }
}

/// What ended a list of nodes.
enum Terminator {
    Eof,
    End,
    Else,
}

/// The `$x :=` or `$x =` at the start of a pipeline.
#[derive(Default)]
struct Assignment<'a> {
    names: Vec<&'a str>,
    is_declaration: bool,
}

struct Parser<'a> {
    source: &'a str,
    lexemes: Vec<Lexeme<'a>>,
    /// The index of the next token.
    next: usize,
    dialect: Dialect,
    /// The variables in scope. A variable's index here is its slot during execution.
    variables: Vec<&'a str>,
    depth: usize,
    is_in_loop: bool,
    definitions: HashMap<String, Vec<Node>>,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Option<&Token<'a>> {
        self.lexemes
            .get(self.next + ahead)
            .map(|lexeme| &lexeme.token)
    }

    fn advance(&mut self) -> Option<Token<'a>> {
        let token = self.peek(0).cloned();
        self.next += 1;
        token
    }

    /// Undoes `advance`.
    fn back_up(&mut self) {
        self.next -= 1;
    }

    /// Consumes the next token if it is `token`.
    fn accept(&mut self, token: Token) -> bool {
        let is_next = self.peek(0) == Some(&token);
        if is_next {
            self.next += 1;
        }
        is_next
    }

    /// The offset at which the next token starts.
    fn next_start(&self) -> usize {
        self.lexemes
            .get(self.next)
            .map_or(self.source.len(), |lexeme| lexeme.range.start)
    }

    /// The offset at which the previous token ended.
    fn previous_end(&self) -> usize {
        self.lexemes
            .get(self.next.saturating_sub(1))
            .map_or(self.source.len(), |lexeme| lexeme.range.end)
    }

    /// Whether no whitespace separates the next token from the previous one.
    fn is_next_adjacent(&self) -> bool {
        self.next_start() == self.previous_end()
    }

    /// Builds an error that points at the next token.
    fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError {
            offset: self.next_start(),
            message: message.into(),
        }
    }

    fn unexpected(&self, context: &str) -> SyntaxError {
        let lexeme = self.lexemes.get(self.next);
        let text = lexeme.and_then(|lexeme| self.source.get(lexeme.range.clone()));
        let text = text.unwrap_or_default().trim();
        self.error(format!("unexpected {text:?} in {context}"))
    }

    /// Consumes the `}}` that ends an action.
    fn expect_close(&mut self, context: &str) -> ParseResult<()> {
        if !self.accept(Token::Symbol("}}")) {
            return Err(self.unexpected(context));
        }
        Ok(())
    }

    /// Runs `parse` one level deeper, and enforces the depth limit.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> ParseResult<T>) -> ParseResult<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.error(format!("it is nested more than {MAX_DEPTH} levels deep")));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Parses nodes up to the end of the source, or up to and including `{{end` or `{{else`.
    fn nodes(&mut self) -> ParseResult<(Vec<Node>, Terminator)> {
        let mut nodes = Vec::new();
        while let Some(token) = self.advance() {
            if let Token::Text(text) = token {
                if !text.is_empty() {
                    nodes.push(Node::Text(text.into()));
                }
            } else if self.accept(Token::Word("end")) {
                return Ok((nodes, Terminator::End));
            } else if self.accept(Token::Word("else")) {
                return Ok((nodes, Terminator::Else));
            } else if let Some(node) = self.action()? {
                nodes.push(node);
            }
        }
        Ok((nodes, Terminator::Eof))
    }

    /// Parses nodes up to and including `{{end}}`.
    fn nodes_to_end(&mut self) -> ParseResult<Vec<Node>> {
        let (nodes, terminator) = self.nodes()?;
        match terminator {
            Terminator::End => self.expect_close("end")?,
            Terminator::Else => return Err(self.error("expected end; found {{else}}")),
            Terminator::Eof => return Err(self.error("unexpected EOF")),
        }
        Ok(nodes)
    }

    /// Parses an action, after its `{{`. Returns `None` for `define`, which produces no node.
    fn action(&mut self) -> ParseResult<Option<Node>> {
        let node = match self.advance() {
            Some(Token::Word(keyword @ ("if" | "with" | "range"))) => {
                self.nested(|parser| parser.branch(keyword))?
            }
            Some(Token::Word("break")) => self.loop_control("{{break}}", Node::Break)?,
            Some(Token::Word("continue")) => self.loop_control("{{continue}}", Node::Continue)?,
            Some(Token::Word("define")) => {
                let name = self.template_name("define clause")?;
                self.expect_close("define clause")?;
                self.definition_body(&name)?;
                return Ok(None);
            }
            Some(Token::Word(keyword @ ("template" | "block"))) => self.template_call(keyword)?,
            _ => {
                self.back_up();
                Node::Action(self.pipeline("command", "}}")?)
            }
        };
        Ok(Some(node))
    }

    fn loop_control(&mut self, action: &str, node: Node) -> ParseResult<Node> {
        if !self.is_in_loop {
            return Err(self.error(action.to_owned() + " outside {{range}}"));
        }
        self.expect_close(action)?;
        Ok(node)
    }

    /// Parses `template`, or `block`, which also defines the template that it calls.
    fn template_call(&mut self, keyword: &str) -> ParseResult<Node> {
        let start = self.next_start();
        let name = self.template_name("template clause")?;
        let span = Span::from(start..self.previous_end());
        let argument = if self.accept(Token::Symbol("}}")) {
            None
        } else {
            Some(self.pipeline(keyword, "}}")?)
        };

        if keyword == "block" {
            self.definition_body(&name)?;
        }
        Ok(Node::Template {
            name,
            argument,
            span,
        })
    }

    fn template_name(&mut self, context: &str) -> ParseResult<Arc<str>> {
        let Some(Token::Constant(Constant::Text(name))) = self.peek(0).cloned() else {
            return Err(self.unexpected(context));
        };
        self.next += 1;
        Ok(name)
    }

    /// Parses the body of a named template, which is outside all enclosing scopes and loops.
    fn definition_body(&mut self, name: &str) -> ParseResult<()> {
        let outer_variables = mem::replace(&mut self.variables, vec!["$"]);
        let was_in_loop = mem::replace(&mut self.is_in_loop, false);
        let body = self.nested(Self::nodes_to_end)?;
        self.variables = outer_variables;
        self.is_in_loop = was_in_loop;

        self.definitions.insert(name.into(), body);
        Ok(())
    }

    /// Parses `if`, `with` or `range`, from after the keyword to its `{{end}}`.
    fn branch(&mut self, keyword: &str) -> ParseResult<Node> {
        let outer_variable_count = self.variables.len();
        let pipeline = self.pipeline(keyword, "}}")?;

        let was_in_loop = self.is_in_loop;
        self.is_in_loop |= keyword == "range";
        let (body, terminator) = self.nodes()?;
        self.is_in_loop = was_in_loop;

        let otherwise = match terminator {
            Terminator::Eof => return Err(self.error("unexpected EOF")),
            Terminator::End => {
                self.expect_close("end")?;
                Vec::new()
            }
            // `else if` and `else with` share the `end` of the first branch.
            Terminator::Else if keyword != "range" && self.accept(Token::Word(keyword)) => {
                vec![self.nested(|parser| parser.branch(keyword))?]
            }
            Terminator::Else => {
                self.expect_close("else")?;
                self.nodes_to_end()?
            }
        };
        self.variables.truncate(outer_variable_count);

        let branch = Branch {
            pipeline,
            body,
            otherwise,
        };
        Ok(match keyword {
            "if" => Node::If(branch),
            "with" => Node::With(branch),
            _ => Node::Range(branch),
        })
    }

    /// Parses a pipeline, up to and including the symbol `closing`.
    fn pipeline(&mut self, context: &str, closing: &str) -> ParseResult<Pipeline> {
        let assignment = self.assignment(context);

        let start = self.next_start();
        let mut commands = Vec::new();
        while !self.accept(Token::Symbol(closing)) {
            if self.peek(0) == Some(&Token::Symbol("}}")) {
                return Err(self.error("unclosed left paren"));
            }
            if !commands.is_empty() && !self.accept(Token::Symbol("|")) {
                return Err(self.unexpected("operand"));
            }
            commands.push(self.command()?);
        }
        let Some(last) = commands.last() else {
            return Err(self.error(format!("missing value for {context}")));
        };
        let span = Span::from(start..last.span.range.end);

        // Variables are declared after the commands are parsed, so `$a := $a` reads the outer `$a`.
        if assignment.is_declaration {
            self.variables.extend(&assignment.names);
        }
        if self.variables.len() > MAX_VARIABLES_IN_SCOPE {
            return Err(self.error(format!(
                "it has more than {MAX_VARIABLES_IN_SCOPE} variables in scope"
            )));
        }
        let slots = assignment
            .names
            .iter()
            .map(|name| self.slot(name))
            .collect::<ParseResult<_>>()?;
        Ok(Pipeline {
            slots,
            commands,
            span,
        })
    }

    /// Consumes `$x :=` or `$x =` if it is next. Only `range` takes two variables.
    fn assignment(&mut self, context: &str) -> Assignment<'a> {
        let Some(&Token::Variable(first)) = self.peek(0) else {
            return Assignment::default();
        };
        let names = match (self.peek(1), self.peek(2)) {
            (Some(Token::Symbol(",")), Some(&Token::Variable(second))) if context == "range" => {
                vec![first, second]
            }
            _ => vec![first],
        };

        // Each name is followed by one token: a comma, or the operator.
        let token_count = 2 * names.len();
        let Some(&Token::Symbol(operator @ (":=" | "="))) = self.peek(token_count - 1) else {
            return Assignment::default();
        };
        self.next += token_count;
        Assignment {
            names,
            is_declaration: operator == ":=",
        }
    }

    /// Returns the slot of the innermost variable called `name`.
    fn slot(&self, name: &str) -> ParseResult<usize> {
        self.variables
            .iter()
            .rposition(|variable| *variable == name)
            .ok_or_else(|| self.error(format!("undefined variable {name:?}")))
    }

    fn command(&mut self) -> ParseResult<Command> {
        let start = self.next_start();
        let head = self.operand()?;

        let mut arguments = Vec::new();
        while !matches!(self.peek(0), Some(Token::Symbol("|" | ")" | "}}"))) {
            if self.is_next_adjacent() {
                return Err(self.unexpected("operand"));
            }
            arguments.push(self.operand()?);
        }
        let span = Span::from(start..self.previous_end());
        Ok(Command {
            head,
            arguments,
            span,
        })
    }

    fn operand(&mut self) -> ParseResult<Operand> {
        let start = self.next_start();
        let mut fields = Vec::new();
        let term = match self.advance() {
            Some(Token::Symbol(".")) => Term::Dot,
            Some(Token::Field(name)) => {
                fields.push(name.into());
                Term::Dot
            }
            Some(Token::Constant(constant)) => Term::Constant(constant),
            Some(Token::Variable(name)) => Term::Variable(self.slot(name)?),
            Some(Token::Symbol("(")) => {
                let pipeline =
                    self.nested(|parser| parser.pipeline("parenthesized pipeline", ")"))?;
                Term::Pipeline(pipeline.into())
            }
            Some(Token::Word(name)) => {
                let Some(function) = functions::find(name, self.dialect) else {
                    let message = format!("function {name:?} not defined");
                    return Err(SyntaxError {
                        offset: start,
                        message,
                    });
                };
                Term::Function(function)
            }
            _ => {
                self.back_up();
                return Err(self.unexpected("command"));
            }
        };

        let term_end = self.previous_end();
        let mut offset = start;
        while self.is_next_adjacent()
            && let Some(&Token::Field(name)) = self.peek(0)
        {
            fields.push(name.into());
            self.next += 1;
            // Go's errors point at the first field that follows the term.
            offset = term_end;
        }

        let range = start..self.previous_end();
        Ok(Operand {
            term,
            fields,
            span: Span { range, offset },
        })
    }
}
