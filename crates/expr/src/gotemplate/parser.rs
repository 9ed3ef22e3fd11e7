//! Tokens into a tree, with Go's words for what is wrong.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use lintel_object::MAX_DEPTH;

use super::lexer::{Token, Tokens};
use super::tree::{Branch, Command, Constant, Node, Operand, Pipeline, Span, SyntaxError, Term};
use super::{Dialect, functions};

/// In scope at one time.
const MAX_VARIABLES: usize = 4_096;

type Parsed<T> = Result<T, SyntaxError>;
type Definitions = HashMap<String, Vec<Node>>;

pub fn parse<'a>(
    source: &'a str,
    tokens: Tokens<'a>,
    dialect: Dialect,
) -> Parsed<(Vec<Node>, Definitions)> {
    let definitions = Definitions::new();
    let mut parser = Parser {
        source,
        tokens,
        next: 0,
        dialect,
        variables: vec!["$"],
        depth: 0,
        is_in_loop: false,
        definitions,
    };
    match parser.nodes()? {
        (body, None) => Ok((body, parser.definitions)),
        (_, Some(word)) => parser.fail(format!("unexpected {{{{{word}}}}}")),
    }
}

struct Parser<'a> {
    source: &'a str,
    tokens: Tokens<'a>,
    next: usize,
    dialect: Dialect,
    /// A variable's place here is its slot.
    variables: Vec<&'a str>,
    depth: usize,
    is_in_loop: bool,
    definitions: Definitions,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Option<&Token<'a>> {
        self.tokens.get(self.next + ahead).map(|(token, _)| token)
    }

    fn advance(&mut self) -> Option<Token<'a>> {
        let token = self.peek(0).cloned();
        self.next += 1;
        token
    }

    fn takes(&mut self, token: Token) -> bool {
        let is_next = self.peek(0) == Some(&token);
        self.next += usize::from(is_next);
        is_next
    }

    /// Where the next token starts.
    fn start(&self) -> usize {
        self.tokens
            .get(self.next)
            .map_or(self.source.len(), |(_, range)| range.start)
    }

    /// Where the last token ended.
    fn end(&self) -> usize {
        self.tokens
            .get(self.next.saturating_sub(1))
            .map_or(self.source.len(), |(_, range)| range.end)
    }

    fn fail<T>(&self, message: impl Into<String>) -> Parsed<T> {
        Err(SyntaxError {
            at: self.start(),
            message: message.into(),
        })
    }

    fn unexpected<T>(&self, context: &str) -> Parsed<T> {
        let written = self
            .tokens
            .get(self.next)
            .and_then(|(_, range)| self.source.get(range.clone()));
        self.fail(format!(
            "unexpected {:?} in {context}",
            written.unwrap_or_default().trim()
        ))
    }

    fn close(&mut self, context: &str) -> Parsed<()> {
        if self.takes(Token::Sign("}}")) {
            Ok(())
        } else {
            self.unexpected(context)
        }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return self.fail(format!("it is nested more than {MAX_DEPTH} levels deep"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Reads to the end of the text, or through the word `end` or `else`, which it gives.
    fn nodes(&mut self) -> Parsed<(Vec<Node>, Option<&'a str>)> {
        let mut nodes = Vec::new();
        while let Some(token) = self.advance() {
            match (token, self.peek(0)) {
                (Token::Text(""), _) => {}
                (Token::Text(text), _) => nodes.push(Node::Text(text.into())),
                (_, Some(&Token::Word(word @ ("end" | "else")))) => {
                    self.next += 1;
                    return Ok((nodes, Some(word)));
                }
                _ => nodes.extend(self.action()?),
            }
        }
        Ok((nodes, None))
    }

    fn nodes_to_end(&mut self) -> Parsed<Vec<Node>> {
        match self.nodes()? {
            (nodes, Some("end")) => self.close("end").map(|()| nodes),
            (_, Some(_)) => self.fail("expected end; found {{else}}"),
            (_, None) => self.fail("unexpected EOF"),
        }
    }

    fn action(&mut self) -> Parsed<Option<Node>> {
        Ok(Some(match self.advance() {
            Some(Token::Word(word @ ("if" | "with" | "range"))) => {
                self.nested(|parser| parser.branch(word))?
            }
            Some(Token::Word(word @ ("break" | "continue"))) if !self.is_in_loop => {
                return self.fail(format!("{{{{{word}}}}} outside {{{{range}}}}"));
            }
            Some(Token::Word("break")) => self.close("{{break}}").map(|()| Node::Break)?,
            Some(Token::Word("continue")) => self.close("{{continue}}").map(|()| Node::Continue)?,
            Some(Token::Word("define")) => {
                let name = self.template_name("define clause")?;
                self.close("define clause")?;
                return self.define(&name).map(|()| None);
            }
            Some(Token::Word(word @ ("template" | "block"))) => {
                let start = self.start();
                let name = self.template_name("template clause")?;
                let span = Span::from(start..self.end());
                let argument = if self.takes(Token::Sign("}}")) {
                    None
                } else {
                    Some(self.pipeline(word, "}}")?)
                };
                if word == "block" {
                    self.define(&name)?;
                }
                Node::Template {
                    name,
                    argument,
                    span,
                }
            }
            _ => {
                self.next -= 1;
                Node::Action(self.pipeline("command", "}}")?)
            }
        }))
    }

    fn template_name(&mut self, context: &str) -> Parsed<Arc<str>> {
        let Some(Token::Constant(Constant::Text(name))) = self.peek(0).cloned() else {
            return self.unexpected(context);
        };
        self.next += 1;
        Ok(name)
    }

    fn define(&mut self, name: &str) -> Parsed<()> {
        let outer = (
            mem::replace(&mut self.variables, vec!["$"]),
            mem::take(&mut self.is_in_loop),
        );
        let body = self.nested(Self::nodes_to_end)?;
        (self.variables, self.is_in_loop) = outer;
        self.definitions.insert(name.into(), body);
        Ok(())
    }

    fn branch(&mut self, word: &str) -> Parsed<Node> {
        let in_scope = self.variables.len();
        let was_in_loop = self.is_in_loop;
        let pipeline = self.pipeline(word, "}}")?;
        self.is_in_loop |= word == "range";
        let (body, ending) = self.nodes()?;
        self.is_in_loop = was_in_loop;
        let otherwise = match ending {
            None => return self.fail("unexpected EOF"),
            Some("end") => self.close("end").map(|()| Vec::new())?,
            // `else if` and `else with` share the `end` of the first.
            _ if word != "range" && self.takes(Token::Word(word)) => {
                vec![self.nested(|parser| parser.branch(word))?]
            }
            _ => self.close("else").and_then(|()| self.nodes_to_end())?,
        };
        self.variables.truncate(in_scope);
        let branch = Branch {
            pipeline,
            body,
            otherwise,
        };
        Ok(match word {
            "if" => Node::If(branch),
            "with" => Node::With(branch),
            _ => Node::Range(branch),
        })
    }

    fn pipeline(&mut self, context: &str, closing: &str) -> Parsed<Pipeline> {
        let (names, sign) = match [0, 1, 2, 3].map(|ahead| self.peek(ahead)) {
            [
                Some(&Token::Variable(name)),
                Some(&Token::Sign(sign @ (":=" | "="))),
                ..,
            ] => (vec![name], sign),
            [
                Some(&Token::Variable(key)),
                Some(Token::Sign(",")),
                Some(&Token::Variable(value)),
                Some(&Token::Sign(sign @ (":=" | "="))),
            ] if context == "range" => (vec![key, value], sign),
            _ => (Vec::new(), ""),
        };
        self.next += 2 * names.len();
        let start = self.start();
        let mut commands = Vec::new();
        while !self.takes(Token::Sign(closing)) {
            if self.peek(0) == Some(&Token::Sign("}}")) {
                return self.fail("unclosed left paren");
            }
            if !commands.is_empty() && !self.takes(Token::Sign("|")) {
                return self.unexpected("operand");
            }
            commands.push(self.command()?);
        }
        let Some(last) = commands.last() else {
            return self.fail(format!("missing value for {context}"));
        };
        let span = Span::from(start..last.span.text.end);
        // Only now, so that `$a := $a` reads the outer one.
        if sign == ":=" {
            self.variables.extend(&names);
        }
        if self.variables.len() > MAX_VARIABLES {
            return self.fail(format!(
                "it has more than {MAX_VARIABLES} variables in scope"
            ));
        }
        Ok(Pipeline {
            slots: names
                .iter()
                .map(|name| self.slot(name))
                .collect::<Parsed<_>>()?,
            commands,
            span,
        })
    }

    fn slot(&self, name: &str) -> Parsed<usize> {
        let slot = self.variables.iter().rposition(|known| *known == name);
        slot.map_or_else(|| self.fail(format!("undefined variable {name:?}")), Ok)
    }

    fn command(&mut self) -> Parsed<Command> {
        let start = self.start();
        let head = self.operand()?;
        let mut arguments = Vec::new();
        while !matches!(self.peek(0), Some(Token::Sign("|" | ")" | "}}"))) {
            if self.start() == self.end() {
                return self.unexpected("operand");
            }
            arguments.push(self.operand()?);
        }
        Ok(Command {
            head,
            arguments,
            span: Span::from(start..self.end()),
        })
    }

    fn operand(&mut self) -> Parsed<Operand> {
        let start = self.start();
        let mut fields = Vec::new();
        let term = match self.advance() {
            Some(Token::Sign(".")) => Term::Dot,
            Some(Token::Field(name)) => {
                fields.push(name.into());
                Term::Dot
            }
            Some(Token::Constant(constant)) => Term::Constant(constant),
            Some(Token::Variable(name)) => Term::Variable(self.slot(name)?),
            Some(Token::Sign("(")) => Term::Pipeline(
                self.nested(|parser| parser.pipeline("parenthesized pipeline", ")"))?
                    .into(),
            ),
            Some(Token::Word(word)) => match functions::find(word, self.dialect) {
                Some((name, function)) => Term::Function(name, function),
                None => {
                    return Err(SyntaxError {
                        at: start,
                        message: format!("function {word:?} not defined"),
                    });
                }
            },
            _ => {
                self.next -= 1;
                return self.unexpected("command");
            }
        };
        let after_term = self.end();
        let own_fields = fields.len();
        while let Some(&Token::Field(name)) = self.peek(0).filter(|_| self.start() == self.end()) {
            fields.push(name.into());
            self.next += 1;
        }
        // Go points at the first field after the term.
        let at = if fields.len() > own_fields {
            after_term
        } else {
            start
        };
        Ok(Operand {
            term,
            fields,
            span: Span {
                text: start..self.end(),
                at,
            },
        })
    }
}
