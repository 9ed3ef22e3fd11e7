//! Finds the variables in a string: the innermost first, each with at most one level of single
//! braces.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Stands on both sides of the number of a variable that has been lifted out. YAML cannot hold it
/// unescaped.
const MARK: char = '\0';
const DEEPEST: usize = 16;

#[derive(Clone)]
pub enum Piece {
    Literal(String),
    Variable(Vec<Piece>),
}

pub fn pieces(written: &str) -> Result<Vec<Piece>, String> {
    static BRACES: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"(\\?)\{\{((?:\{[^{}]*\}|[^{}])*)\}\}"));
    if !written.contains("{{") {
        return Ok(vec![Piece::Literal(written.into())]);
    }
    if written.contains(MARK) {
        return Err("a string with variables cannot hold a NUL character".into());
    }
    let braces = BRACES.as_ref().map_err(ToString::to_string)?;
    let mut text = written.to_owned();
    let mut lifted = Vec::new();
    for _ in 0..DEEPEST {
        let count = lifted.len();
        let mut lift = |found: &Captures| match found.extract() {
            (_, ["", inner]) => {
                // `{{- }}` asks that the value be left unscanned, which it always is.
                lifted.push(inner.strip_prefix('-').unwrap_or(inner).to_owned());
                format!("{MARK}{}{MARK}", lifted.len() - 1)
            }
            (escaped, _) => escaped.to_owned(),
        };
        text = braces.replace_all(&text, &mut lift).into_owned();
        if lifted.len() == count {
            return Ok(restore(&braces.replace_all(&text, "{{$2}}"), &lifted));
        }
    }
    Err(format!(
        "variables are nested more than {DEEPEST} levels deep"
    ))
}

fn restore(text: &str, lifted: &[String]) -> Vec<Piece> {
    let piece = |(position, part): (usize, &str)| match position % 2 {
        0 => (!part.is_empty()).then(|| Piece::Literal(part.into())),
        _ => Some(Piece::Variable(restore(
            lifted.get(part.parse::<usize>().ok()?)?,
            lifted,
        ))),
    };
    text.split(MARK).enumerate().filter_map(piece).collect()
}

pub fn written(pieces: &[Piece]) -> String {
    let text = |piece: &Piece| match piece {
        Piece::Literal(text) => text.clone(),
        Piece::Variable(inner) => format!("{{{{{}}}}}", written(inner)),
    };
    pieces.iter().map(text).collect()
}
