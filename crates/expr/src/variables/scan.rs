//! Splits a string into literal text and variables.
//!
//! A regular expression matches the innermost variables, which may contain one level of single
//! braces. Each match is replaced by a numbered marker, and the search repeats on the result.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Surrounds the number of an extracted variable. YAML cannot contain this character unescaped.
const MARKER: char = '\0';
const MAX_NESTING: usize = 16;

/// Captures the backslash that escapes a variable, if there is one, and the text in the braces.
static VARIABLE: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"(\\?)\{\{((?:\{[^{}]*\}|[^{}])*)\}\}"));

/// A part of a scanned string.
#[derive(Clone)]
pub enum Piece {
    Literal(String),
    /// The contents of a `{{ }}`, which may include further variables.
    Variable(Vec<Piece>),
}

pub fn split(source: &str) -> Result<Vec<Piece>, String> {
    if !source.contains("{{") {
        return Ok(vec![Piece::Literal(source.into())]);
    }
    if source.contains(MARKER) {
        return Err("a string with variables cannot hold a NUL character".into());
    }

    let variable = VARIABLE.as_ref().map_err(ToString::to_string)?;
    let mut text = source.to_owned();
    let mut extracted = Vec::new();
    for _ in 0..MAX_NESTING {
        let count_before = extracted.len();
        text = variable
            .replace_all(&text, |captures: &Captures| {
                extract(captures, &mut extracted)
            })
            .into_owned();

        if extracted.len() == count_before {
            // Only escaped variables are left. They become literal text, without the backslash.
            let unescaped = variable.replace_all(&text, "{{$2}}");
            return Ok(expand_markers(&unescaped, &extracted));
        }
    }
    Err(format!(
        "variables are nested more than {MAX_NESTING} levels deep"
    ))
}

/// Moves a matched variable to `extracted`, and returns its marker. An escaped one is unchanged.
fn extract(captures: &Captures, extracted: &mut Vec<String>) -> String {
    let (whole, [backslash, inner]) = captures.extract();
    if !backslash.is_empty() {
        return whole.to_owned();
    }

    // `{{- }}` turns off scanning of the value. Values are never scanned, so the dash is ignored.
    extracted.push(inner.strip_prefix('-').unwrap_or(inner).to_owned());
    format!("{MARKER}{}{MARKER}", extracted.len() - 1)
}

fn expand_markers(text: &str, extracted: &[String]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    // Literal text and variable numbers alternate.
    for (position, part) in text.split(MARKER).enumerate() {
        if position % 2 == 0 {
            if !part.is_empty() {
                pieces.push(Piece::Literal(part.into()));
            }
        } else if let Ok(number) = part.parse::<usize>()
            && let Some(inner) = extracted.get(number)
        {
            pieces.push(Piece::Variable(expand_markers(inner, extracted)));
        }
    }
    pieces
}

/// Joins pieces back into text, with braces around each variable.
pub fn to_source(pieces: &[Piece]) -> String {
    pieces
        .iter()
        .map(|piece| match piece {
            Piece::Literal(text) => text.clone(),
            Piece::Variable(inner) => ["{{", &to_source(inner), "}}"].concat(),
        })
        .collect()
}
