//! Tokens into a tree, by operator precedence.

use lintel_object::{MAX_DEPTH, closest};

use super::lexer::{Placed, Token};
use super::tree::Node;
use super::{SyntaxError, functions};

type Parsed = Result<Node, SyntaxError>;

/// A sign that binds less tightly than this ends a projection.
const PROJECTION_END: u8 = 10;

fn power(sign: &str) -> u8 {
    match sign {
        "|" => 1,
        "||" => 2,
        "&&" => 3,
        "==" | "!=" | "<" | "<=" | ">" | ">=" => 5,
        "[]" => 9,
        "*" => 20,
        "[?" => 21,
        "." => 40,
        "!" => 45,
        "{" => 50,
        "[" => 55,
        "(" => 60,
        _ => 0,
    }
}

pub fn parse(mut tokens: Vec<Placed>) -> Parsed {
    tokens.reverse();
    let mut parser = Parser {
        tokens,
        depth: 0,
        deepest: 0,
    };
    let root = parser.expression(0)?;
    if *parser.peek(0) == Token::End {
        Ok(root)
    } else {
        Err(parser.unexpected())
    }
}

struct Parser {
    /// In reverse. The end token is never taken.
    tokens: Vec<Placed>,
    depth: usize,
    /// The greatest depth within the expression being parsed.
    deepest: usize,
}

impl Parser {
    fn peek(&self, ahead: usize) -> &Token {
        self.tokens
            .iter()
            .rev()
            .nth(ahead)
            .map_or(&Token::End, |(token, _)| token)
    }

    fn sign(&self) -> &'static str {
        if let Token::Sign(sign) = self.peek(0) {
            sign
        } else {
            ""
        }
    }

    fn take(&mut self) -> Token {
        self.tokens
            .pop_if(|(token, _)| *token != Token::End)
            .map_or(Token::End, |(token, _)| token)
    }

    fn accept(&mut self, sign: &str) -> bool {
        self.sign() == sign && self.take() != Token::End
    }

    fn expect(&mut self, sign: &str) -> Result<(), SyntaxError> {
        if self.accept(sign) {
            Ok(())
        } else {
            Err(self.error(format!("expected `{sign}`")))
        }
    }

    fn error(&self, message: String) -> SyntaxError {
        SyntaxError {
            message,
            column: self.tokens.last().map_or(0, |(_, column)| *column),
        }
    }

    fn unexpected(&self) -> SyntaxError {
        self.error(match self.peek(0) {
            Token::End => "the expression ends too early".into(),
            Token::Sign(sign) => format!("unexpected `{sign}`"),
            Token::Number(_) => {
                "unexpected number (a literal one goes in backticks; a key with `-` in double quotes)".into()
            }
            _ => "unexpected name or literal".into(),
        })
    }

    fn expression(&mut self, binding: u8) -> Parsed {
        self.depth += 1;
        let outer_deepest = std::mem::replace(&mut self.deepest, self.depth);
        self.check_depth()?;
        let mut left = self.prefix()?;
        while binding < power(self.sign()) {
            left = self.infix(left)?;
            // All that was parsed so far has moved one level down.
            self.deepest += 1;
            self.check_depth()?;
        }
        self.depth -= 1;
        self.deepest = self.deepest.max(outer_deepest);
        Ok(left)
    }

    fn check_depth(&self) -> Result<(), SyntaxError> {
        if self.deepest > MAX_DEPTH {
            Err(self.error(format!("nested more than {MAX_DEPTH} levels deep")))
        } else {
            Ok(())
        }
    }

    fn prefix(&mut self) -> Parsed {
        let unexpected = self.unexpected();
        Ok(match self.take() {
            Token::Name(name) if self.sign() == "(" => self.call(&name)?,
            Token::Name(name) | Token::QuotedName(name) => Node::Field(name),
            Token::Binding(name) => Node::Binding(name),
            Token::Literal(value) => Node::Literal(value),
            Token::Sign("@") => Node::Current,
            Token::Sign("&") => Node::Deferred(self.expression(0)?.into()),
            Token::Sign("!") => Node::Not(self.expression(power("!"))?.into()),
            Token::Sign("*") => self.project(Node::Values(Node::Current.into()), "*")?,
            Token::Sign("[]") => self.project(Node::Flatten(Node::Current.into()), "[]")?,
            Token::Sign("[?") => self.filter(Node::Current)?,
            Token::Sign("{") => self.hash()?,
            Token::Sign("[") => match (self.peek(0), self.peek(1)) {
                (Token::Number(_) | Token::Sign(":"), _) | (Token::Sign("*"), Token::Sign("]")) => {
                    self.brackets(Node::Current)?
                }
                _ => self.list()?,
            },
            Token::Sign("(") => {
                let inner = self.expression(0)?;
                self.expect(")")?;
                inner
            }
            _ => return Err(unexpected),
        })
    }

    fn infix(&mut self, left: Node) -> Parsed {
        let sign = self.sign();
        let unexpected = self.unexpected();
        self.take();
        Ok(match sign {
            "." if self.accept("*") => self.project(Node::Values(left.into()), ".")?,
            "." => Node::Child(left.into(), self.after_dot(power("."))?.into()),
            "[" => self.brackets(left)?,
            "[?" => self.filter(left)?,
            "[]" => self.project(Node::Flatten(left.into()), "[]")?,
            "|" => Node::Pipe(left.into(), self.expression(power(sign))?.into()),
            "||" => Node::Or(left.into(), self.expression(power(sign))?.into()),
            "&&" => Node::And(left.into(), self.expression(power(sign))?.into()),
            "==" | "!=" | "<" | "<=" | ">" | ">=" => {
                Node::Compare(sign, left.into(), self.expression(power(sign))?.into())
            }
            _ => return Err(unexpected),
        })
    }

    fn after_dot(&mut self, binding: u8) -> Parsed {
        let is_name = matches!(
            self.peek(0),
            Token::Name(_) | Token::QuotedName(_) | Token::Sign("*")
        );
        match self.sign() {
            _ if is_name => self.expression(binding),
            _ if self.accept("[") => self.list(),
            _ if self.accept("{") => self.hash(),
            _ => Err(self.unexpected()),
        }
    }

    fn project(&mut self, list: Node, sign: &str) -> Parsed {
        Ok(Node::Project(list.into(), self.projected(sign)?.into()))
    }

    /// What is applied to each item of a projection that `sign` began.
    fn projected(&mut self, sign: &str) -> Parsed {
        match self.sign() {
            next if power(next) < PROJECTION_END => Ok(Node::Current),
            "[" | "[?" => self.expression(power(sign)),
            _ if self.accept(".") => self.after_dot(power(sign)),
            _ => Err(self.unexpected()),
        }
    }

    fn filter(&mut self, list: Node) -> Parsed {
        let test = self.expression(0)?.into();
        self.expect("]")?;
        Ok(Node::Filter {
            list: list.into(),
            test,
            then: self.projected("[?")?.into(),
        })
    }

    /// `[*]`, `[1]` or `[1:2:3]`, after the opening bracket.
    fn brackets(&mut self, left: Node) -> Parsed {
        if self.accept("*") {
            self.expect("]")?;
            return self.project(left, "*");
        }
        let start = self.number();
        if let Some(index) = start.filter(|_| self.accept("]")) {
            return Ok(Node::Child(left.into(), Node::Index(index).into()));
        }
        self.expect(":")?;
        let stop = self.number();
        let step = self.accept(":").then(|| self.number()).flatten();
        self.expect("]")?;
        self.project(
            Node::Child(left.into(), Node::Slice([start, stop, step]).into()),
            "*",
        )
    }

    fn number(&mut self) -> Option<i64> {
        let Token::Number(number) = *self.peek(0) else {
            return None;
        };
        self.take();
        Some(number)
    }

    fn list(&mut self) -> Parsed {
        let mut items = vec![self.expression(0)?];
        while self.accept(",") {
            items.push(self.expression(0)?);
        }
        self.expect("]").map(|()| Node::List(items))
    }

    fn hash(&mut self) -> Parsed {
        let mut entries = Vec::new();
        while !self.accept("}") || entries.is_empty() {
            let unexpected = self.unexpected();
            let (Token::Name(key) | Token::QuotedName(key)) = self.take() else {
                return Err(unexpected);
            };
            self.expect(":")?;
            entries.push((key, self.expression(0)?));
            self.accept(",");
        }
        Ok(Node::Hash(entries))
    }

    fn call(&mut self, name: &str) -> Parsed {
        let function = functions::find(name).ok_or_else(|| {
            let likely = closest(name, functions::all().map(|function| function.name()));
            self.error(format!(
                "unknown function `{name}`{}",
                likely
                    .map(|it| format!(" (did you mean `{it}`?)"))
                    .unwrap_or_default()
            ))
        })?;
        self.take();
        let mut arguments = Vec::new();
        // Kyverno's parser does not insist on the commas, so neither do policies.
        while !self.accept(")") {
            arguments.push(self.expression(0)?);
            self.accept(",");
        }
        Ok(Node::Call {
            function,
            arguments,
        })
    }
}
