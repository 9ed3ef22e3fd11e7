//! What answers lookups on the command line: files, or a cluster if one is joined.

use std::collections::HashMap;
use std::net::ToSocketAddrs;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::lookups::Resolver;
use crate::facts::{Answer, Facts, KEY_SECRET, Lookup, Need};
use crate::object::kinds::{self, Gvk};
use crate::object::{Fields, ObjectId};

#[derive(Default)]
pub struct World {
    pub namespace_labels: HashMap<String, Value>,
    /// The targets of mutate-existing rules, and the sources of clones.
    pub objects: Vec<Value>,
    pub cluster: Option<(Resolver, tokio::runtime::Handle)>,
}

impl World {
    pub fn facts(&self) -> Facts {
        let mut facts = Facts::at(Timestamp::now());
        (facts.patient, facts.offline) = (true, self.cluster.is_none());
        facts
    }

    /// Runs `evaluate` until it needs nothing more.
    pub fn settle<T>(&self, facts: &mut Facts, evaluate: impl Fn(&Facts) -> Result<T, Need>) -> T {
        loop {
            match evaluate(facts) {
                Ok(done) => return done,
                Err(need) => {
                    need.lookups.into_iter().for_each(|lookup| facts.learn(lookup.clone(), self.answer(&lookup)))
                }
            }
        }
    }

    fn answer(&self, lookup: &Lookup) -> Answer {
        let is = |object: &Value, api_version: &str, kind: &str, namespace: &str| {
            let kind = kind.split_once('/').map_or(kind, |(parent, _)| parent);
            object.kind() == kind
                && ["", object.api_version()].contains(&api_version)
                && ["", object.namespace()].contains(&namespace)
        };
        let found = match (lookup, &self.cluster) {
            (Lookup::NamespaceLabels(name), cluster)
                if cluster.is_none() || self.namespace_labels.contains_key(name) =>
            {
                self.namespace_labels.get(name).cloned().unwrap_or_default()
            }
            (_, Some((resolver, runtime))) => return runtime.block_on(resolver.answer(lookup)),
            (Lookup::Object(ObjectId { api_version, kind, namespace, name }), _) => self
                .objects
                .iter()
                .find(|it| it.name() == name && is(it, api_version, kind, namespace))
                .cloned()
                .unwrap_or_default(),
            (Lookup::List { api_version, kind, namespace }, _) => {
                self.objects.iter().filter(|it| is(it, api_version, kind, namespace)).cloned().collect()
            }
            (Lookup::Kind { api_version, kind }, _) => {
                let group = Gvk::new(api_version, kind).group;
                match kinds::built_in().find(|it| it.group == group && it.kind == kind) {
                    Some(known) => json!({"plural": known.plural(), "namespaced": known.namespaced}),
                    // Any other kind counts as served. Those of its objects that were given without a namespace are
                    // in `default`.
                    None => {
                        let is_elsewhere = |it: &Value| is(it, api_version, kind, "") && it.namespace() != "default";
                        json!({"plural": kind.to_lowercase(), "namespaced": self.objects.iter().any(is_elsewhere)})
                    }
                }
            }
            (Lookup::EncryptionKey(namespace), _) => {
                return self.answer(&Lookup::Object(ObjectId::new("v1", "Secret", namespace, KEY_SECRET)));
            }
            (Lookup::Host(host), _) => {
                let addresses =
                    (host.as_str(), 0).to_socket_addrs().map_err(|error| format!("cannot resolve {host}: {error}"))?;
                addresses.map(|address| address.ip().to_string()).collect()
            }
            _ => return Err("this lookup needs --cluster".into()),
        };
        Ok(Arc::new(found))
    }
}
