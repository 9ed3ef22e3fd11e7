//! A Pratt (operator precedence) parser that builds the syntax tree from tokens.

use lintel_object::{MAX_DEPTH, closest};

use super::lexer::{Lexeme, Token};
use super::tree::{Comparator, Node, Slice};
use super::{SyntaxError, functions};

type ParseResult = Result<Node, SyntaxError>;

/// A symbol with a lower binding power than this ends a projection.
const PROJECTION_STOP: u8 = 10;

fn binding_power(symbol: &str) -> u8 {
    match symbol {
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

pub fn parse(mut lexemes: Vec<Lexeme>) -> ParseResult {
    lexemes.reverse();
    let mut parser = Parser {
        remaining: lexemes,
        depth: 0,
        tree_depth: 0,
    };

    let root = parser.expression(0)?;
    if *parser.peek(0) != Token::End {
        return Err(parser.unexpected());
    }
    Ok(root)
}

struct Parser {
    /// The unread tokens, in reverse order. The end token is never removed.
    remaining: Vec<Lexeme>,
    /// The current depth of recursion.
    depth: usize,
    /// The depth of the deepest node in the expression that is being parsed.
    tree_depth: usize,
}

impl Parser {
    fn peek(&self, ahead: usize) -> &Token {
        let lexeme = self.remaining.iter().rev().nth(ahead);
        lexeme.map_or(&Token::End, |lexeme| &lexeme.token)
    }

    /// Returns the next token's symbol, or an empty string if the token is not a symbol.
    fn peek_symbol(&self) -> &'static str {
        match self.peek(0) {
            Token::Symbol(symbol) => symbol,
            _ => "",
        }
    }

    fn advance(&mut self) -> Token {
        self.remaining
            .pop_if(|lexeme| lexeme.token != Token::End)
            .map_or(Token::End, |lexeme| lexeme.token)
    }

    /// Consumes the next token if it is `symbol`.
    fn accept(&mut self, symbol: &str) -> bool {
        let is_next = self.peek_symbol() == symbol;
        if is_next {
            self.advance();
        }
        is_next
    }

    fn accept_number(&mut self) -> Option<i64> {
        let Token::Number(number) = *self.peek(0) else {
            return None;
        };
        self.advance();
        Some(number)
    }

    fn expect(&mut self, symbol: &str) -> Result<(), SyntaxError> {
        if !self.accept(symbol) {
            return Err(self.error(format!("expected `{symbol}`")));
        }
        Ok(())
    }

    /// Builds an error that points at the next token.
    fn error(&self, message: String) -> SyntaxError {
        let column = self.remaining.last().map_or(0, |lexeme| lexeme.column);
        SyntaxError { message, column }
    }

    fn unexpected(&self) -> SyntaxError {
        self.error(match self.peek(0) {
            Token::End => "the expression ends too early".into(),
            Token::Symbol(symbol) => format!("unexpected `{symbol}`"),
            Token::Number(_) => "unexpected number (a literal one goes in backticks; \
                                 a key with `-` in double quotes)"
                .into(),
            _ => "unexpected name or literal".into(),
        })
    }

    /// Parses an expression, up to the first operator that binds no tighter than `min_power`.
    fn expression(&mut self, min_power: u8) -> ParseResult {
        self.depth += 1;
        let outer_tree_depth = std::mem::replace(&mut self.tree_depth, self.depth);
        self.check_depth()?;

        let mut left = self.prefix()?;
        while min_power < binding_power(self.peek_symbol()) {
            left = self.infix(left)?;
            // The operator became the new root, so everything parsed so far is one level deeper.
            self.tree_depth += 1;
            self.check_depth()?;
        }

        self.depth -= 1;
        self.tree_depth = self.tree_depth.max(outer_tree_depth);
        Ok(left)
    }

    /// Parses the right operand of the operator `symbol`.
    fn operand(&mut self, symbol: &str) -> Result<Box<Node>, SyntaxError> {
        self.expression(binding_power(symbol)).map(Box::new)
    }

    fn check_depth(&self) -> Result<(), SyntaxError> {
        if self.tree_depth > MAX_DEPTH {
            return Err(self.error(format!("nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(())
    }

    /// Parses the start of an expression.
    fn prefix(&mut self) -> ParseResult {
        // The error is built first, because it points at the token that is about to be consumed.
        let unexpected = self.unexpected();
        Ok(match self.advance() {
            Token::Name(name) if self.peek_symbol() == "(" => self.call(&name)?,
            Token::Name(name) | Token::QuotedName(name) => Node::Field(name),
            Token::Binding(name) => Node::Binding(name),
            Token::Literal(value) => Node::Literal(value),
            Token::Symbol("@") => Node::Current,
            Token::Symbol("&") => Node::ExpressionReference(self.expression(0)?.into()),
            Token::Symbol("!") => Node::Not(self.operand("!")?),
            Token::Symbol("*") => self.projection(Node::Values(Node::Current.into()), "*")?,
            Token::Symbol("[]") => self.projection(Node::Flatten(Node::Current.into()), "[]")?,
            Token::Symbol("[?") => self.filter(Node::Current)?,
            Token::Symbol("{") => self.multi_select_hash()?,
            Token::Symbol("[") => match (self.peek(0), self.peek(1)) {
                (Token::Number(_) | Token::Symbol(":"), _)
                | (Token::Symbol("*"), Token::Symbol("]")) => self.subscript(Node::Current)?,
                _ => self.multi_select_list()?,
            },
            Token::Symbol("(") => {
                let inner = self.expression(0)?;
                self.expect(")")?;
                inner
            }
            _ => return Err(unexpected),
        })
    }

    /// Parses an operator that follows `left`, and its right side.
    fn infix(&mut self, left: Node) -> ParseResult {
        let symbol = self.peek_symbol();
        let unexpected = self.unexpected();
        self.advance();

        Ok(match symbol {
            "." if self.accept("*") => self.projection(Node::Values(left.into()), ".")?,
            "." => Node::Subexpression(left.into(), self.after_dot(binding_power("."))?.into()),
            "[" => self.subscript(left)?,
            "[?" => self.filter(left)?,
            "[]" => self.projection(Node::Flatten(left.into()), "[]")?,
            "|" => Node::Pipe(left.into(), self.operand(symbol)?),
            "||" => Node::Or(left.into(), self.operand(symbol)?),
            "&&" => Node::And(left.into(), self.operand(symbol)?),
            _ => {
                let comparator = Comparator::from_symbol(symbol).ok_or(unexpected)?;
                Node::Compare(comparator, left.into(), self.operand(symbol)?)
            }
        })
    }

    fn after_dot(&mut self, min_power: u8) -> ParseResult {
        if matches!(
            self.peek(0),
            Token::Name(_) | Token::QuotedName(_) | Token::Symbol("*")
        ) {
            self.expression(min_power)
        } else if self.accept("[") {
            self.multi_select_list()
        } else if self.accept("{") {
            self.multi_select_hash()
        } else {
            Err(self.unexpected())
        }
    }

    fn projection(&mut self, list: Node, symbol: &str) -> ParseResult {
        let each = self.projection_body(symbol)?;
        Ok(Node::Projection(list.into(), each.into()))
    }

    /// Parses the expression that is applied to each item of a projection started by `symbol`.
    fn projection_body(&mut self, symbol: &str) -> ParseResult {
        let next = self.peek_symbol();
        if binding_power(next) < PROJECTION_STOP {
            Ok(Node::Current)
        } else if matches!(next, "[" | "[?") {
            self.expression(binding_power(symbol))
        } else if self.accept(".") {
            self.after_dot(binding_power(symbol))
        } else {
            Err(self.unexpected())
        }
    }

    /// Parses a filter, after its `[?`.
    fn filter(&mut self, list: Node) -> ParseResult {
        let condition = self.expression(0)?.into();
        self.expect("]")?;
        let each = self.projection_body("[?")?.into();
        Ok(Node::Filter {
            list: list.into(),
            condition,
            each,
        })
    }

    /// Parses `[*]`, `[1]` or `[1:2:3]`, after the opening bracket.
    fn subscript(&mut self, left: Node) -> ParseResult {
        if self.accept("*") {
            self.expect("]")?;
            return self.projection(left, "*");
        }

        let start = self.accept_number();
        if let Some(index) = start
            && self.accept("]")
        {
            return Ok(Node::Subexpression(left.into(), Node::Index(index).into()));
        }

        self.expect(":")?;
        let stop = self.accept_number();
        let step = if self.accept(":") {
            self.accept_number()
        } else {
            None
        };
        self.expect("]")?;

        let slice = Node::Slice(Slice { start, stop, step });
        self.projection(Node::Subexpression(left.into(), slice.into()), "*")
    }

    /// Parses `[a, b]`, after the opening bracket.
    fn multi_select_list(&mut self) -> ParseResult {
        let mut items = vec![self.expression(0)?];
        while self.accept(",") {
            items.push(self.expression(0)?);
        }
        self.expect("]")?;
        Ok(Node::MultiSelectList(items))
    }

    /// Parses `{key: value}`, after the opening brace. At least one entry is required.
    fn multi_select_hash(&mut self) -> ParseResult {
        let mut entries = Vec::new();
        while !self.accept("}") || entries.is_empty() {
            let unexpected = self.unexpected();
            let (Token::Name(key) | Token::QuotedName(key)) = self.advance() else {
                return Err(unexpected);
            };
            self.expect(":")?;
            entries.push((key, self.expression(0)?));
            self.accept(",");
        }
        Ok(Node::MultiSelectHash(entries))
    }

    /// Parses a function call, from its opening parenthesis.
    fn call(&mut self, name: &str) -> ParseResult {
        let function = functions::find(name).ok_or_else(|| self.unknown_function(name))?;
        self.advance();

        let mut arguments = Vec::new();
        while !self.accept(")") {
            arguments.push(self.expression(0)?);
            // Commas are optional, as in Kyverno's parser. Existing policies rely on that.
            self.accept(",");
        }
        Ok(Node::Call {
            function,
            arguments,
        })
    }

    fn unknown_function(&self, name: &str) -> SyntaxError {
        let hint = match closest(name, functions::all().map(|function| function.name())) {
            Some(suggestion) => format!(" (did you mean `{suggestion}`?)"),
            None => String::new(),
        };
        self.error(format!("unknown function `{name}`{hint}"))
    }
}
