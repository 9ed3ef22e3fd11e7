//! Documents into a set of policies, with every fault reported at once.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::{Error, Item};
use crate::object::kinds::{self, KindSelector};
use crate::object::yaml::Repeats;
use crate::object::{FieldError, FieldPath, Fields, closest};
use crate::policy::{self, Document, Exception, Policy, PolicySet};

#[derive(Default)]
pub struct Policies {
    pub policies: Vec<Arc<Policy>>,
    pub exceptions: Vec<Arc<Exception>>,
    pub warnings: Vec<Error>,
}

pub fn read_policies(paths: &[impl AsRef<Path>]) -> Result<Policies, Error> {
    let bundle = super::read(paths, Repeats::Refused)?;
    let mut policies = Policies { warnings: bundle.warnings, ..Policies::default() };
    policies.add(&bundle.items).map(|()| policies)
}

impl Policies {
    /// Documents that are not meant as policies are passed over.
    pub fn add<'a>(&mut self, items: impl IntoIterator<Item = &'a Item>) -> Result<(), Error> {
        let (mut errors, mut seen) = (Vec::new(), HashMap::new());
        for Item { value, origin } in items {
            match policy::compile(value) {
                Ok(None) => continue,
                Ok(Some(Document::Exception(exception))) => self.exceptions.push(exception.into()),
                Ok(Some(Document::Policy(policy))) => {
                    let mut doubts: Vec<_> =
                        policy.rules.iter().flat_map(|rule| rule.matches.kinds()).filter_map(doubt).collect();
                    doubts.dedup();
                    self.warnings.extend(doubts.iter().map(|doubt| origin.explain(doubt)));
                    self.policies.push(policy.into());
                }
                Err(error) => errors.push(origin.explain(&error)),
            }
            if let Some(first) = seen.insert((value.kind(), value.namespace(), value.name()), origin) {
                let message = format!("{} {} is also defined at {first}", value.kind(), value.name());
                errors.push(origin.explain(
                    &FieldError::new(&FieldPath::of(&["metadata", "name"]), message).help("rename or remove one"),
                ));
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(Error::all(&errors)) }
    }

    pub fn into_set(self) -> PolicySet {
        PolicySet::new(self.policies, self.exceptions)
    }
}

/// A kind that is one slip away from a built-in one may still be a custom kind, so it is only a warning.
fn doubt(selector: &KindSelector) -> Option<FieldError> {
    let kinds = kinds::built_in().filter(|_| selector.group == "*").map(|known| known.kind);
    let likely = closest(&selector.kind, kinds).filter(|likely| strsim::osa_distance(likely, &selector.kind) == 1)?;
    Some(
        FieldError::new(&FieldPath::ROOT, format!("`{}` is no built-in kind", selector.kind))
            .help(format!("did you mean `{likely}`?")),
    )
}
