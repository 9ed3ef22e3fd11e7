//! Finds the line of a field. Only errors ask, so parsed values need not carry their positions.

use serde_saphyr::granit_parser::{Event, Parser};

use crate::object::{FieldPath, Step};

/// The start of a node, or the end of a map or list.
enum Token {
    Leaf(String),
    Map,
    List,
    End,
}

pub fn line_of(text: &str, path: &FieldPath) -> usize {
    let mut tokens = Parser::new_from_str(text).map_while(Result::ok).filter_map(|(event, span)| {
        let token = match event {
            Event::Scalar(text, ..) => Token::Leaf(text.into_owned()),
            Event::Alias(_) => Token::Leaf(String::new()),
            Event::MappingStart(..) => Token::Map,
            Event::SequenceStart(..) => Token::List,
            Event::MappingEnd | Event::SequenceEnd => Token::End,
            _ => return None,
        };
        Some((token, span.start.line()))
    });
    let Some((mut node, mut line)) = tokens.next() else { return 1 };
    for step in path.steps() {
        let Some(child) = child(&node, step, &mut tokens) else { break };
        (node, line) = child;
    }
    line.max(1)
}

/// Advances to the child of `node` at `step`. The line of a map's entry is that of its key.
fn child(node: &Token, step: &Step, tokens: &mut impl Iterator<Item = (Token, usize)>) -> Option<(Token, usize)> {
    match (node, step) {
        (Token::Map, Step::Key(wanted)) => loop {
            let (Token::Leaf(key), line) = tokens.next()? else { return None };
            let (value, _) = tokens.next()?;
            if key == *wanted {
                return Some((value, line));
            }
            skip(&value, tokens)?;
        },
        (Token::List, Step::Item { index, .. }) => {
            for _ in 0..*index {
                skip(&tokens.next()?.0, tokens)?;
            }
            tokens.next().filter(|(item, _)| !matches!(item, Token::End))
        }
        _ => None,
    }
}

fn skip(node: &Token, tokens: &mut impl Iterator<Item = (Token, usize)>) -> Option<()> {
    let change = |token: &Token| match token {
        Token::Leaf(_) => 0,
        Token::Map | Token::List => 1,
        Token::End => -1,
    };
    let mut open = change(node);
    while open > 0 {
        open += change(&tokens.next()?.0);
    }
    (open == 0).then_some(())
}
