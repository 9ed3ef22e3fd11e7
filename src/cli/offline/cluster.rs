//! What answers lookups on the command line: files, or a cluster if one is joined.

use std::collections::{BTreeSet, HashMap};
use std::net::ToSocketAddrs;
use std::sync::Arc;

use jiff::Timestamp;
use lintel_compare::merge::reduce_crd;
use lintel_expr::lookup::{Answer, KEY_SECRET, Lookup, LookupError, Need, resolve_blocking};
use lintel_expr::{Budget, EvalContext};
use lintel_object::kinds::Gvk;
use lintel_object::selector::Selector;
use lintel_object::{Fields, ObjectId, kinds};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::Values;
use crate::lookups::Resolver;

const NEEDS_CLUSTER: LookupError = LookupError::NeedsCluster { flag: "--cluster" };

#[derive(Default)]
pub struct OfflineCluster {
    pub namespace_labels: HashMap<String, Value>,
    /// Those that are only around the objects, and are no target or source.
    pub namespaces: Vec<Value>,
    /// The targets of mutate-existing rules, the sources of clones, parameters, and what
    /// expressions look up.
    pub objects: Vec<Value>,
    /// CustomResourceDefinitions that are no target or source.
    pub definitions: Vec<Value>,
    /// What a registry would say, each with its `image`.
    pub images: Vec<Value>,
    pub cluster: Option<(Resolver, tokio::runtime::Handle)>,
}

impl OfflineCluster {
    pub fn new(values: &Values, objects: Vec<Value>) -> Self {
        Self {
            namespace_labels: values.namespace_labels(),
            namespaces: values.namespaces(),
            objects,
            ..Self::default()
        }
    }

    /// The name of a kind's resource. Empty if a cluster does not know it.
    pub fn plural(&self, gvk: Gvk, cx: &mut EvalContext) -> String {
        if gvk.is_built_in() || self.cluster.is_none() {
            return self.defined_plural(gvk);
        }
        let lookup = Lookup::Kind {
            api_version: gvk.api_version(),
            kind: gvk.kind.into(),
        };
        self.resolve(cx, |cx| cx.lookups.get(lookup.clone()).cloned())
            .unwrap_or_default()
            .text(&["plural"])
            .into()
    }

    /// By its CustomResourceDefinition if that is given, and else by the usual rules.
    fn defined_plural(&self, Gvk { group, kind, .. }: Gvk) -> String {
        let defines = |it: &&Value| {
            it.text(&["spec", "group"]) == group && it.text(&["spec", "names", "kind"]) == kind
        };
        let definition = self.all_definitions().find(defines);
        definition.map_or_else(
            || kinds::plural_of(kind),
            |it| it.text(&["spec", "names", "plural"]).into(),
        )
    }

    fn all_definitions(&self) -> impl Iterator<Item = &Value> {
        self.definitions
            .iter()
            .chain(&self.objects)
            .filter(|it| it.kind() == "CustomResourceDefinition")
    }

    fn namespace(&self, name: &str) -> Option<&Value> {
        self.objects
            .iter()
            .filter(|it| it.kind() == "Namespace")
            .chain(&self.namespaces)
            .find(|it| it.name() == name)
    }

    /// What an API server that held only `objects` would answer to a GET.
    fn served(&self, path: &str) -> Option<Value> {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (path, labels) = path.split_once("?labelSelector=").unwrap_or((path, ""));
        let path = decoded(path);
        let selector = Selector::parse(&decoded(labels)).ok()?;
        let segments: Vec<_> = path.split('/').skip(1).collect();
        let (api_version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => (version.to_string(), rest),
            ["apis", group] => {
                let kinds = self
                    .objects
                    .iter()
                    .map(Gvk::from_object)
                    .filter(|it| it.group == *group);
                let versions: BTreeSet<_> = kinds.map(|it| it.version).collect();
                let versions: Vec<_> = versions
                    .into_iter()
                    .map(|version| json!({"version": version}))
                    .collect();
                return Some(json!({"versions": versions}));
            }
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (namespace, plural, name) = match rest {
            ["namespaces", namespace, plural, name @ ..] => (*namespace, *plural, name.first()),
            [plural, name @ ..] => ("", *plural, name.first()),
            [] => return None,
        };
        let mut found = self.objects.iter().filter(|it| {
            it.api_version() == api_version
                && ["", it.namespace()].contains(&namespace)
                && self.defined_plural(Gvk::from_object(it)) == plural
                && selector.matches(it.labels())
        });
        Some(match name {
            Some(name) => found
                .find(|it| it.name() == *name)
                .cloned()
                .unwrap_or_default(),
            None => {
                json!({"apiVersion": api_version, "kind": "List", "items": Vec::from_iter(found)})
            }
        })
    }

    pub fn eval_context(&self) -> EvalContext {
        let mut cx = EvalContext::at(Timestamp::now());
        cx.budget = Budget::Full;
        cx.offline = self.cluster.is_none();
        cx
    }

    /// Runs `evaluate` until it needs nothing more.
    pub fn resolve<T>(
        &self,
        cx: &mut EvalContext,
        evaluate: impl Fn(&EvalContext) -> Result<T, Need>,
    ) -> T {
        resolve_blocking(cx, |lookup| self.answer(lookup), evaluate)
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
                self.namespace_labels
                    .get(name)
                    .or(self.namespace(name).map(Fields::labels))
                    .cloned()
                    .unwrap_or_default()
            }
            (_, Some((resolver, runtime))) => return runtime.block_on(resolver.answer(lookup)),
            (Lookup::Namespace(name), _) => self.namespace(name).cloned().unwrap_or_default(),
            (Lookup::Api { path, body: None }, _) => self.served(path).ok_or(NEEDS_CLUSTER)?,
            (Lookup::Schema { api_version, kind }, _) => self
                .all_definitions()
                .find_map(|definition| reduce_crd(definition, Gvk::new(api_version, kind)))
                .ok_or_else(|| {
                    LookupError::Failed(format!(
                        "the CRD of {kind} was not given; name its file with --crd-path, or among a test's resources"
                    ))
                })?,
            (Lookup::Image(name), _) => {
                let found = self.images.iter().find(|it| it.text(&["image"]) == name);
                found.ok_or_else(|| LookupError::failed("lintel reads no registry, and the image is not in the context"))?.clone()
            }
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
                    // Any other kind counts as served. Those of its objects that were given without
                    // a namespace are in `default`.
                    None => {
                        let is_elsewhere = |it: &Value| is(it, api_version, kind, "") && it.namespace() != "default";
                        let plural = self.defined_plural(Gvk::new(api_version, kind));
                        json!({"plural": plural, "namespaced": self.objects.iter().any(is_elsewhere)})
                    }
                }
            }
            (Lookup::EncryptionKey(namespace), _) => {
                return self.answer(&Lookup::Object(ObjectId::new("v1", "Secret", namespace, KEY_SECRET)));
            }
            (Lookup::Host(host), _) => {
                let addresses =
                    (host.as_str(), 0).to_socket_addrs().map_err(|error| LookupError::Failed(format!("cannot resolve {host}: {error}")))?;
                addresses.map(|address| address.ip().to_string()).collect()
            }
            _ => return Err(NEEDS_CLUSTER),
        };
        Ok(Arc::new(found))
    }
}
