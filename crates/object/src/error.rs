//! Errors that point at a field of a user's document.

use std::fmt;

use crate::FieldPath;

/// An error lists the allowed words only if there are at most this many.
const MAX_LISTED_WORDS: usize = 20;

/// An error in a user's document, with the path of the field and an optional hint on how to fix it.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldError {
    pub path: FieldPath,
    pub message: String,
    pub help: Option<String>,
}

impl FieldError {
    pub fn new(path: &FieldPath, message: impl fmt::Display) -> Self {
        Self {
            path: path.clone(),
            message: message.to_string(),
            help: None,
        }
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Builds the error for an unknown `word`, where `what` is a noun such as "field". The hint
    /// suggests the closest known word, or else lists the known words.
    pub fn unknown(path: &FieldPath, what: &str, word: &str, known: &[&str]) -> Self {
        let help = match closest(word, known.iter().copied()) {
            Some(suggestion) => format!("did you mean `{suggestion}`?"),
            None if known.len() > MAX_LISTED_WORDS || known.is_empty() => {
                "check its spelling".into()
            }
            None => format!("use one of: {}", known.join(", ")),
        };
        Self::new(path, format!("unknown {what} `{word}`")).help(help)
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_root() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)?;
        if let Some(help) = &self.help {
            write!(f, "; {help}")?;
        }
        Ok(())
    }
}

impl std::error::Error for FieldError {}

/// Returns the known word that is closest to `word`, if it is close enough for `word` to be a typo.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    known
        .into_iter()
        .map(|candidate| {
            (
                strsim::osa_distance(&word, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(distance, candidate)| *distance <= (candidate.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
