//! Compiles documents into policies, exceptions and bindings, and reports all errors together.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use lintel_engine::dialect::native::{self, Binding};
use lintel_engine::dialect::{self, Document};
use lintel_engine::model::{Exception, Policy, PolicyId, PolicyKind, PolicySet, Scope};
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::{FieldError, FieldPath, Fields, closest, kinds};
use serde_json::Value;

use crate::documents::validate_type_characters;
use crate::{Bundle, Documents, Error, Item, Origin, PolicySources};

/// Compiled documents that have not yet been indexed into a [`PolicySet`].
#[derive(Default)]
pub struct Policies {
    pub policies: Vec<Arc<Policy>>,
    pub exceptions: Vec<Arc<Exception>>,
    pub bindings: Vec<Binding>,
    pub warnings: Vec<Error>,
    sources: PolicySources,
}

impl Policies {
    /// Compiles policies for the commands that evaluate objects.
    pub fn compile(documents: Documents) -> Result<Self, Error> {
        Self::from_bundle(documents.into_policy_items()?)
    }

    /// Compiles policies for the server, which must run every policy that it is given. It deletes
    /// only for policies that are stored in a cluster, so a cleanup policy is an error.
    pub fn for_server(documents: Documents) -> Result<Self, Error> {
        let mut bundle = documents.into_policy_items()?;
        let mut errors = Vec::new();
        for item in &bundle.items {
            let problems = match policy_kind(item) {
                Some(PolicyKind::Cleanup(_)) => &mut errors,
                // Folders with a DeletingPolicy have always started a server, and must still do so.
                Some(PolicyKind::Deleting(_)) => &mut bundle.warnings,
                _ => continue,
            };
            let (kind, name) = (item.value.kind(), item.value.name());
            let message = format!("{kind} {name} deletes nothing when it is served from a file");
            let problem = FieldError::new(&FieldPath::from_keys(&["kind"]), message)
                .help("apply it to the cluster, and leave it out of --policies");
            problems.push(item.origin.error_at_line(&problem));
        }
        if !errors.is_empty() {
            return Err(Error::join(&errors));
        }
        Self::from_bundle(bundle)
    }

    /// Like [`Self::compile`], for a run that has JSON payloads. A DeletingPolicy is tried on every
    /// payload, so one that has `matchConstraints` also gets a form without them.
    pub fn for_payloads(documents: Documents) -> Result<Self, Error> {
        let bundle = documents.into_policy_items()?;
        let mut deleting = bundle.items.clone();
        deleting.retain(|item| matches!(policy_kind(item), Some(PolicyKind::Deleting(_))));

        let mut policies = Self::from_bundle(bundle)?;
        for mut item in deleting {
            let constraints = item.value.remove_at(&["spec"], "matchConstraints");
            if constraints
                .is_some_and(|constraints| !constraints.list(&["resourceRules"]).is_empty())
            {
                policies.add([&item])?;
            }
        }
        Ok(policies)
    }

    fn from_bundle(bundle: Bundle) -> Result<Self, Error> {
        let mut policies = Self {
            warnings: bundle.warnings,
            ..Self::default()
        };
        policies.add(&bundle.items)?;
        for item in &bundle.items {
            if let Some(warning) = policies.dangling_binding_warning(&item.value) {
                policies.warnings.push(item.origin.error_at_line(&warning));
            }
        }
        Ok(policies)
    }

    /// Compiles and adds documents. A document that is not meant as a policy is skipped.
    pub fn add<'a>(&mut self, items: impl IntoIterator<Item = &'a Item>) -> Result<(), Error> {
        let mut errors = Vec::new();
        let mut origins = HashMap::new();
        for item in items {
            let origin = &item.origin;
            if let Some(warning) = authorization_policy_warning(item) {
                self.warnings.push(origin.error_at_line(&warning));
                continue;
            }
            let document = without_kustomize_namespace(item);
            match compile_document(&document) {
                Ok(None) => continue,
                Ok(Some(compiled)) => {
                    if let Document::Policy(policy) = &compiled {
                        let misspelled = misspelled_kind_warnings(policy);
                        for warning in policy.warnings.iter().chain(&misspelled) {
                            self.warnings.push(origin.error_at_line(warning));
                        }
                    }
                    self.insert(compiled, &document, Some(origin));
                }
                Err(error) => errors.push(origin.error_at_line(&error)),
            }

            // The version is left out, because all versions of a group name the same object.
            let value = &item.value;
            let namespace = document.namespace().to_owned();
            let identity = (
                Gvk::from_object(value).group,
                value.kind(),
                namespace,
                value.name(),
            );
            if let Some(earlier) = origins.insert(identity, origin) {
                errors.push(duplicate_error(&document, earlier, origin));
            }
        }

        if errors.is_empty() {
            Ok(())
        } else {
            Err(Error::join(&errors))
        }
    }

    /// Adds a compiled document, with its source. A document from a cluster has no origin.
    pub fn insert(&mut self, compiled: Document, source: &Value, origin: Option<&Origin>) {
        match compiled {
            Document::Policy(policy) => {
                self.sources.insert_policy(&policy, source, origin);
                self.policies.push(policy.into());
            }
            Document::Exception(exception) => {
                self.sources.insert_exception(&exception, source, origin);
                self.exceptions.push(exception.into());
            }
            Document::Binding(binding) => self.bindings.push(binding),
        }
    }

    /// Returns a warning if `document` is a binding whose policy was not loaded.
    fn dangling_binding_warning(&self, document: &Value) -> Option<FieldError> {
        let kind = native::bound_kind(document.kind())?;
        let name = document.text(&["spec", "policyName"]);
        let id = PolicyId::new(kind, "", name);
        if self.policies.iter().any(|policy| policy.id == id) {
            return None;
        }
        let at = FieldPath::from_keys(&["spec", "policyName"]);
        Some(FieldError::new(
            &at,
            format!("no file holds the {kind} {name}"),
        ))
    }

    pub fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.exceptions.is_empty() && self.bindings.is_empty()
    }

    /// Adds each policy, exception and binding of `other`, unless there is one of the same name.
    pub fn add_missing_from(&mut self, other: &Self) {
        add_missing(&mut self.policies, &other.policies, |policy| {
            policy.id.clone()
        });
        add_missing(&mut self.exceptions, &other.exceptions, |exception| {
            exception.id()
        });
        add_missing(&mut self.bindings, &other.bindings, |binding| {
            (binding.policy.clone(), binding.name.clone())
        });
        self.sources.add_missing_from(&other.sources);
    }

    pub fn into_set(self) -> PolicySet {
        self.into_parts().0
    }

    /// Builds the set. Native policies are joined with their bindings only at this point, because a
    /// policy and its binding may come from different inputs.
    pub fn into_parts(mut self) -> (PolicySet, PolicySources) {
        for policy in &mut self.policies {
            if !self
                .bindings
                .iter()
                .any(|binding| binding.policy == policy.id)
            {
                continue;
            }
            // This cannot fail: the policy and each binding have already compiled on their own.
            let source = self.sources.policy(policy).value;
            if let Ok(bound) = native::compile(policy.id.kind(), source, &self.bindings) {
                *policy = bound.into();
            }
        }
        (PolicySet::new(self.policies, self.exceptions), self.sources)
    }
}

fn policy_kind(item: &Item) -> Option<PolicyKind> {
    PolicyKind::from_gvk(Gvk::from_object(&item.value))
}

/// Returns a warning for a ValidatingPolicy that belongs to Kyverno's authorization server. Its
/// expressions need that server's libraries, so it is not compiled.
fn authorization_policy_warning(item: &Item) -> Option<FieldError> {
    const MODE: [&str; 3] = ["spec", "evaluation", "mode"];
    let mode = item.value.text(&MODE);
    if !matches!(mode, "Envoy" | "HTTP")
        || !matches!(policy_kind(item), Some(PolicyKind::Validating(_)))
    {
        return None;
    }
    let (kind, name) = (item.value.kind(), item.value.name());
    let message = format!("passed over {kind} {name}: {mode} mode is for an authorization server");
    Some(FieldError::new(&FieldPath::from_keys(&MODE), message))
}

fn add_missing<T: Clone, K: Eq + Hash>(items: &mut Vec<T>, others: &[T], key: impl Fn(&T) -> K) {
    let present: HashSet<K> = items.iter().map(&key).collect();
    let missing = others.iter().filter(|other| !present.contains(&key(other)));
    items.extend(missing.cloned());
}

/// kustomize sets its `namespace` on every custom kind, even on a ClusterPolicy. The API server
/// would drop the field, so it is dropped here too.
fn without_kustomize_namespace(item: &Item) -> Cow<'_, Value> {
    let mut document = Cow::Borrowed(&item.value);
    let is_cluster_policy = matches!(
        policy_kind(item),
        Some(PolicyKind::Classic(Scope::Cluster) | PolicyKind::Cleanup(Scope::Cluster))
    );
    if item.origin.overlay().is_some() && is_cluster_policy {
        document.to_mut().remove_at(&["metadata"], "namespace");
    }
    document
}

fn compile_document(document: &Value) -> Result<Option<Document>, FieldError> {
    // Otherwise a look-alike Unicode letter would get a policy skipped as some other document.
    if !document.api_version().is_ascii() || !document.kind().is_ascii() {
        validate_type_characters(document)?;
    }
    dialect::compile(document)
}

fn duplicate_error(document: &Value, earlier: &Origin, origin: &Origin) -> Error {
    let message = format!(
        "{} {} is also defined at {earlier}",
        document.kind(),
        document.name()
    );
    let help = match (earlier.overlay(), origin.overlay()) {
        (Some(one), Some(other)) => {
            format!("both {one} and {other} render it, so name only one of them")
        }
        _ => "rename or remove one".into(),
    };
    let at = FieldPath::from_keys(&["metadata", "name"]);
    origin.error_at_line(&FieldError::new(&at, message).help(help))
}

fn misspelled_kind_warnings(policy: &Policy) -> Vec<FieldError> {
    let selectors = policy.rules.iter().flat_map(|rule| rule.matches.kinds());
    let mut warnings: Vec<_> = selectors.filter_map(misspelled_kind_warning).collect();
    warnings.dedup();
    warnings
}

/// Returns a warning if a kind without a group is one typo away from a built-in kind. It is not an
/// error, because a custom kind may have that name.
fn misspelled_kind_warning(selector: &KindSelector) -> Option<FieldError> {
    if selector.group != "*" {
        return None;
    }
    let likely = closest(&selector.kind, kinds::built_in().map(|known| known.kind))?;
    if strsim::osa_distance(likely, &selector.kind) != 1 {
        return None;
    }
    let message = format!("`{}` is no built-in kind", selector.kind);
    Some(FieldError::new(&FieldPath::ROOT, message).help(format!("did you mean `{likely}`?")))
}
