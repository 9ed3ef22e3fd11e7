//! A fault in a user's document, with its place and the way out.

use std::fmt;

use crate::FieldPath;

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

    /// An unknown word, with the likely one, or else all that are allowed.
    pub fn unknown(path: &FieldPath, what: &str, word: &str, known: &[&str]) -> Self {
        Self::new(path, format!("unknown {what} `{word}`")).help(
            match closest(word, known.iter().copied()) {
                Some(likely) => format!("did you mean `{likely}`?"),
                None if known.len() > 20 || known.is_empty() => "check its spelling".into(),
                None => format!("use one of: {}", known.join(", ")),
            },
        )
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_root() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for FieldError {}

/// The known word that `word` is most likely a misspelling of.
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
