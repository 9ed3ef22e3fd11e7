//! Why one signature did not count, and the message for all of them.

use lintel_object::image::oci::Failure;

const SHOWN_CAUSES: usize = 3;
const CAUSE_CHARACTERS: usize = 500;

#[derive(Clone, Debug, PartialEq)]
pub enum Rejection {
    /// It has another signer or other annotations than the attestor names.
    Mismatch(String),
    /// It is malformed, forged, untrusted or for another image.
    Invalid(String),
    /// It could not be checked, so it may be good.
    Unavailable(String),
}

impl Rejection {
    /// The rejection for a signed annotation that is absent or has another value.
    pub fn annotation(key: &str, expected: &str, found: Option<&str>) -> Self {
        let found = found.unwrap_or("nothing");
        Self::Mismatch(format!(
            "annotations mismatch: expected {expected} for key {key}, received {found}"
        ))
    }
}

impl From<String> for Rejection {
    fn from(cause: String) -> Self {
        Self::Invalid(cause)
    }
}

impl From<&str> for Rejection {
    fn from(cause: &str) -> Self {
        Self::Invalid(cause.into())
    }
}

impl From<Failure> for Rejection {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(cause) => Self::Invalid(cause),
            Failure::Unavailable(cause) => Self::Unavailable(cause),
        }
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Mismatch(cause) | Rejection::Invalid(cause) => Self::Refused(clip(&cause)),
            Rejection::Unavailable(cause) => Self::Unavailable(clip(&cause)),
        }
    }
}

/// The causes for all the signatures that did not count.
#[derive(Debug, Default)]
pub struct Rejections {
    mismatches: Vec<String>,
    others: Vec<String>,
    outage: Option<String>,
}

impl Rejections {
    pub fn add(&mut self, rejection: impl Into<Rejection>) {
        match rejection.into() {
            Rejection::Mismatch(cause) => self.mismatches.push(clip(&cause)),
            Rejection::Invalid(cause) => self.others.push(clip(&cause)),
            Rejection::Unavailable(cause) => {
                self.outage.get_or_insert(clip(&cause));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.mismatches.is_empty() && self.others.is_empty() && self.outage.is_none()
    }

    pub fn has_mismatch(&self) -> bool {
        !self.mismatches.is_empty()
    }

    /// Fails if something could not be checked, because then no verdict is definite.
    pub fn ensure_definite(&self) -> Result<(), Failure> {
        match &self.outage {
            Some(cause) => Err(Failure::Unavailable(cause.clone())),
            None => Ok(()),
        }
    }

    /// Lists the first few causes. Mismatches come first, as they say who did sign.
    pub fn causes(&self) -> String {
        let mut causes = distinct(&self.mismatches);
        causes.extend(distinct(&self.others));
        abridge(&causes, "; ")
    }
}

/// Sorts, so that a message does not depend on the order in which answers arrived.
pub fn distinct(texts: &[String]) -> Vec<&str> {
    let mut sorted: Vec<&str> = texts.iter().map(String::as_str).collect();
    sorted.sort_unstable();
    sorted.dedup();
    sorted
}

/// Joins the first few texts, and counts the rest.
pub fn abridge(texts: &[&str], separator: &str) -> String {
    let mut shown: Vec<String> = texts
        .iter()
        .take(SHOWN_CAUSES)
        .map(|&text| clip(text))
        .collect();
    if texts.len() > SHOWN_CAUSES {
        shown.push(format!("and {} more", texts.len() - SHOWN_CAUSES));
    }
    shown.join(separator)
}

/// Makes one short line of a text that a stranger may have written.
pub fn clip(text: &str) -> String {
    let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = characters.by_ref().take(CAUSE_CHARACTERS).collect();
    if characters.next().is_some() {
        line.push_str("...");
    }
    line
}
