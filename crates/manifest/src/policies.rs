//! Documents into a set of policies, with every fault reported at once.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use lintel_engine::dialect;
use lintel_engine::dialect::native::Binding;
use lintel_engine::dialect::{Document, native};
use lintel_engine::model::{Dialect, Exception, Policy, PolicySet};
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::{FieldError, FieldPath, Fields, closest, kinds};

use crate::documents::validate_type_characters;
use crate::{Bundle, Documents, Error, Item, PolicySources};

#[derive(Default)]
pub struct Policies {
    pub policies: Vec<Arc<Policy>>,
    pub exceptions: Vec<Arc<Exception>>,
    pub bindings: Vec<Binding>,
    pub warnings: Vec<Error>,
    pub written: PolicySources,
}

/// For the commands that evaluate requests. A cleanup policy has no part in one, so it is passed
/// over with a warning.
pub fn read_policies(paths: &[impl AsRef<Path>]) -> Result<Policies, Error> {
    let mut bundle = Documents::read(paths)?.into_policy_items()?;
    let is_cleanup = |Item { value, .. }: &mut Item| {
        Gvk::from_object(value).group == "kyverno.io"
            && matches!(value.kind(), "CleanupPolicy" | "ClusterCleanupPolicy")
    };
    for Item { value, origin } in bundle.items.extract_if(.., is_cleanup) {
        let message = format!(
            "passed over {} {}, which runs only in a cluster",
            value.kind(),
            value.name()
        );
        bundle
            .warnings
            .push(origin.error_at_line(&FieldError::new(&FieldPath::ROOT, message)));
    }
    compile(bundle)
}

/// For a server, which must run all that it is given. It refuses a cleanup policy, as it runs only
/// stored ones.
pub fn read_served_policies(paths: &[impl AsRef<Path>]) -> Result<Policies, Error> {
    compile(Documents::read(paths)?.into_policy_items()?)
}

fn compile(bundle: Bundle) -> Result<Policies, Error> {
    let mut policies = Policies {
        warnings: bundle.warnings,
        ..Policies::default()
    };
    policies.add(&bundle.items)?;
    for Item { value, origin } in bundle
        .items
        .iter()
        .filter(|it| it.value.kind().ends_with("AdmissionPolicyBinding"))
    {
        let kind = value.kind().trim_end_matches("Binding");
        let name = value.text(&["spec", "policyName"]);
        if !policies
            .policies
            .iter()
            .any(|policy| policy.kind == kind && policy.name == name)
        {
            let doubt = FieldError::new(
                &FieldPath::from_keys(&["spec", "policyName"]),
                format!("no file holds the {kind} {name}"),
            );
            policies.warnings.push(origin.error_at_line(&doubt));
        }
    }
    Ok(policies)
}

impl Policies {
    /// Documents that are not meant as policies are passed over.
    pub fn add<'a>(&mut self, items: impl IntoIterator<Item = &'a Item>) -> Result<(), Error> {
        let mut errors = Vec::new();
        let mut seen = HashMap::new();
        for Item { value, origin } in items {
            // kustomize gives every custom kind its `namespace`, and an API server drops that from
            // this one.
            let mut value = Cow::Borrowed(value);
            if origin.overlay().is_some() && value.kind() == "ClusterPolicy" {
                value.to_mut().remove_at(&["metadata"], "namespace");
            }
            let value = &*value;
            // A look-alike letter must not turn a policy into some other document.
            let is_ascii = value.api_version().is_ascii() && value.kind().is_ascii();
            let spelling = if is_ascii {
                Ok(())
            } else {
                validate_type_characters(value)
            };
            match spelling.and_then(|()| dialect::compile(value)) {
                Ok(None) => continue,
                Ok(Some(Document::Binding(binding))) => self.bindings.push(binding),
                Ok(Some(Document::Exception(exception))) => {
                    self.written.keep_exception(&exception, value, Some(origin));
                    self.exceptions.push(exception.into());
                }
                Ok(Some(Document::Policy(policy))) => {
                    let mut doubts: Vec<_> = policy
                        .rules
                        .iter()
                        .flat_map(|rule| rule.matches.kinds())
                        .filter_map(doubt)
                        .collect();
                    doubts.dedup();
                    self.warnings
                        .extend(doubts.iter().map(|doubt| origin.error_at_line(doubt)));
                    self.written.keep_policy(&policy, value, Some(origin));
                    self.policies.push(policy.into());
                }
                Err(error) => errors.push(origin.error_at_line(&error)),
            }
            let id = [
                Gvk::from_object(value).group,
                value.kind(),
                value.namespace(),
                value.name(),
            ];
            if let Some(first) = seen.insert(id.map(str::to_owned), origin) {
                let message = format!(
                    "{} {} is also defined at {first}",
                    value.kind(),
                    value.name()
                );
                let help = match first.overlay().zip(origin.overlay()) {
                    Some((one, other)) => {
                        format!("both {one} and {other} render it, so name only one of them")
                    }
                    None => "rename or remove one".into(),
                };
                errors.push(
                    origin.error_at_line(
                        &FieldError::new(&FieldPath::from_keys(&["metadata", "name"]), message)
                            .help(help),
                    ),
                );
            }
        }
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Error::join(&errors))
        }
    }

    pub fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.exceptions.is_empty() && self.bindings.is_empty()
    }

    /// Adds the policies, exceptions and bindings of `other` whose names this lacks.
    pub fn fall_back_on(&mut self, other: &Self) {
        let keys: HashSet<_> = self
            .policies
            .iter()
            .map(|policy| policy.key.clone())
            .collect();
        self.policies.extend(
            other
                .policies
                .iter()
                .filter(|policy| !keys.contains(&policy.key))
                .cloned(),
        );
        let keys: HashSet<_> = self
            .exceptions
            .iter()
            .map(|exception| exception.id())
            .collect();
        self.exceptions.extend(
            other
                .exceptions
                .iter()
                .filter(|exception| !keys.contains(&exception.id()))
                .cloned(),
        );
        let keys: HashSet<_> = self
            .bindings
            .iter()
            .map(|it| (it.policy.clone(), it.name.clone()))
            .collect();
        self.bindings.extend(
            other
                .bindings
                .iter()
                .filter(|it| !keys.contains(&(it.policy.clone(), it.name.clone())))
                .cloned(),
        );
        self.written.fall_back_on(&other.written);
    }

    pub fn into_set(self) -> PolicySet {
        self.into_parts().0
    }

    /// Native policies meet their bindings here, as the two may come from different places.
    pub fn into_parts(mut self) -> (PolicySet, PolicySources) {
        let is_bound = |policy: &Policy| {
            self.bindings
                .iter()
                .any(|binding| binding.policy == policy.id)
        };
        for policy in self
            .policies
            .iter_mut()
            .filter(|it| it.dialect == Dialect::Native && is_bound(it))
        {
            // Each has compiled alone, and nothing in a binding can make its policy fail to.
            if let Ok(bound) = native::compile(
                policy.id.kind(),
                self.written.policy(policy).value,
                &self.bindings,
            ) {
                *policy = bound.into();
            }
        }
        (PolicySet::new(self.policies, self.exceptions), self.written)
    }
}

/// A kind that is one slip away from a built-in one may still be a custom kind, so it is only a
/// warning.
fn doubt(selector: &KindSelector) -> Option<FieldError> {
    let kinds = kinds::built_in()
        .filter(|_| selector.group == "*")
        .map(|known| known.kind);
    let likely = closest(&selector.kind, kinds)
        .filter(|likely| strsim::osa_distance(likely, &selector.kind) == 1)?;
    Some(
        FieldError::new(
            &FieldPath::ROOT,
            format!("`{}` is no built-in kind", selector.kind),
        )
        .help(format!("did you mean `{likely}`?")),
    )
}
