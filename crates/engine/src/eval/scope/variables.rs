//! Resolves the variable names of JMESPath expressions in a [`Scope`].

use lintel_expr::jmespath::{Mention, Query, Val, Variables};
use lintel_expr::memory::footprint;
use lintel_expr::reads::Read;
use lintel_expr::secrets::Secrecy;
use lintel_expr::{Error, Runtime};
use lintel_object::{Fields, json};
use serde_json::{Map, Value};

use super::{Binding, Scope};
use crate::eval::{images, matching};

const BUILT_IN_NAMES: [&str; 7] = [
    "request",
    "images",
    "element",
    "elementIndex",
    "target",
    "serviceAccountName",
    "serviceAccountNamespace",
];

impl Variables for Scope<'_> {
    fn prepare(&self, mention: &Mention) -> Result<(), Error> {
        match (mention.name.as_str(), mention.key.as_str()) {
            ("request", "roles" | "clusterRoles") => {
                matching::requester_roles(&self.request, self.cx())
                    .inspect_err(|_| self.runtime().record_failed_lookup())?;
                Ok(())
            }
            ("images", _) if self.run.images.get().is_none() => self.load_images(),
            (name, _) => self.load_entry(name),
        }
    }

    fn get(&self, name: &str) -> Option<Val<'_>> {
        let overridden = || self.run.overrides.get(name).map(Val::Ref);
        let entry = self.loaded_entry(name).map(|entry| Val::Ref(&entry.value));
        match name {
            "request" => Some(Val::Own(self.whole_request())),
            "images" => self.run.images.get()?.as_ref().map(Val::Ref),
            "serviceAccountName" | "serviceAccountNamespace" => {
                overridden().or_else(|| self.service_account_variable(name))
            }
            "target" if self.target().is_some() => self.target().map(Val::Ref),
            _ => self
                .element_variable(name)
                .or_else(|| self.named_variable(name))
                .or(entry)
                .or_else(|| self.predicate_field(name))
                .or_else(overridden),
        }
    }

    fn member(&self, name: &str, key: &str) -> Option<&Value> {
        if name != "request" {
            return None;
        }
        match self.run.overrides.get("request") {
            Some(overrides) if overrides.get(key).is_some() => self
                .run
                .overridden_request
                .get_or_init(|| self.merge_request_overrides(overrides))
                .get(key),
            _ => self.real_request_field(key),
        }
    }

    fn all(&self) -> Value {
        let entry_names = self
            .visible_entries()
            .map(|declared| declared.entry.name.as_str());
        let variables: Map<_, _> = BUILT_IN_NAMES
            .into_iter()
            .chain(entry_names)
            .chain(self.ancestors().flat_map(|scope| scope.binding.names()))
            .filter_map(|name| Some((name.to_owned(), self.get(name)?.json()?.clone())))
            .collect();
        variables.into()
    }

    fn is_deletion(&self) -> bool {
        self.request.is_deletion()
    }

    fn runtime(&self) -> &Runtime<'_> {
        &self.run.runtime
    }

    fn exposes_secret(&self, query: &Query) -> bool {
        self.run.runtime.secrets.is_reachable()
            && query.reads().iter().any(|read| self.reads_secret(read))
    }
}

impl<'a> Scope<'a> {
    fn load_images(&self) -> Result<(), Error> {
        let mut images =
            images::extract::variable(self.request.object, self.rule(), self.runtime())?;
        if let Some(overrides) = self.run.overrides.get("images") {
            json::overlay(images.get_or_insert_default(), overrides);
        }
        self.runtime().keep(images.as_ref().map_or(0, footprint))?;
        self.run.images.get_or_init(|| images);
        Ok(())
    }

    /// A copy of the whole `request` variable. Most expressions read one field, which needs none.
    fn whole_request(&self) -> Value {
        let overrides = self.run.overrides.entries(&["request"]);
        self.request
            .keys()
            .chain(["roles", "clusterRoles"])
            .chain(overrides.map(|(key, _)| key.as_str()))
            .filter_map(|key| Some((key, self.member("request", key)?.clone())))
            .collect()
    }

    /// `request.<key>`, without overrides.
    fn real_request_field(&self, key: &str) -> Option<&'a Value> {
        match key {
            "roles" | "clusterRoles" => {
                let roles = matching::requester_roles(&self.request, self.cx()).ok()?;
                roles.get(key)
            }
            _ => self.request.field(key),
        }
    }

    fn merge_request_overrides(&self, overrides: &Value) -> Value {
        let mut merged = overrides
            .entries(&[])
            .filter_map(|(key, _)| Some((key, self.real_request_field(key)?.clone())))
            .collect();
        json::overlay(&mut merged, overrides);
        merged
    }

    /// `element` and `elementIndex` belong to the innermost loop. With a number, as in `element0`,
    /// they count loops from the outermost.
    fn element_variable(&self, name: &str) -> Option<Val<'a>> {
        let suffix = name.strip_prefix("element")?;
        let (wants_index, level) = match suffix.strip_prefix("Index") {
            Some(level) => (true, level),
            None => (false, suffix),
        };

        let mut elements = self.ancestors().filter_map(|scope| match scope.binding {
            Binding::Element { value, index, .. } => Some((value, index)),
            _ => None,
        });
        let (value, index) = if level.is_empty() {
            elements.next()?
        } else {
            let innermost_first: Vec<_> = elements.collect();
            innermost_first.into_iter().rev().nth(level.parse().ok()?)?
        };

        if wants_index {
            Some(Val::Own(index.into()))
        } else {
            Some(Val::Ref(value))
        }
    }

    fn named_variable(&self, wanted: &str) -> Option<Val<'a>> {
        self.ancestors().find_map(|scope| match scope.binding {
            Binding::Named(name, value) if name == wanted => Some(Val::Ref(value)),
            _ => None,
        })
    }

    /// The policy's own variables come first, so that an attestation cannot replace one.
    fn predicate_field(&self, name: &str) -> Option<Val<'a>> {
        self.ancestors().find_map(|scope| match scope.binding {
            Binding::Fields(predicate) => predicate.get(name).map(Val::Ref),
            _ => None,
        })
    }

    /// `serviceAccountName` or `serviceAccountNamespace`. Both are empty if the requester is not a
    /// service account, and undefined if there is no requester.
    fn service_account_variable(&self, name: &str) -> Option<Val<'a>> {
        if self.request.user.is_null() {
            return None;
        }
        let (namespace, account) = self
            .request
            .username()
            .strip_prefix("system:serviceaccount:")
            .and_then(|rest| rest.split_once(':'))
            .unwrap_or_default();
        let value = if name == "serviceAccountName" {
            account
        } else {
            namespace
        };
        Some(Val::Own(value.into()))
    }

    /// Whether a read reaches a value of a Secret, or a value that is derived from one.
    fn reads_secret(&self, read: &Read) -> bool {
        // An empty path reads all variables.
        let Some((&name, rest)) = read.path.split_first() else {
            return true;
        };
        let exposes = |value: &Value, path: &[&str]| {
            Secrecy::from_value(value).is_exposed_by(path, read.depth)
        };

        let subject = self.request.subject();
        let is_built_in_secret = match (name, rest) {
            ("request", []) => exposes(subject, &[]),
            ("request", ["object" | "oldObject", path @ ..]) => exposes(subject, path),
            ("images", _) => subject.is_secret(),
            ("target", _) => self.target().is_some_and(|target| exposes(target, rest)),
            _ => {
                name.starts_with("element")
                    && !name.starts_with("elementIndex")
                    && self.is_element_secret()
            }
        };
        is_built_in_secret
            || self
                .loaded_entry(name)
                .is_some_and(|entry| entry.is_secret || exposes(&entry.value, rest))
    }
}
