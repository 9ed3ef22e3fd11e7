//! Answers lookups on the command line, from files or, with `--cluster`, from a real cluster.

use std::cell::RefCell;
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

use super::global::GlobalEntries;
use super::inputs::Inputs;
use super::plurals::GuessedPlurals;
use super::registries::Registries;
use super::{Responses, Values};
use crate::k8s::Locked;
use crate::lookups::Resolver;

const NEEDS_CLUSTER: LookupError = LookupError::NeedsFlag("--cluster");

/// The data that stands in for a cluster.
#[derive(Default)]
pub struct OfflineCluster {
    /// Labels by namespace name. They take precedence even over a real cluster.
    pub namespace_labels: HashMap<String, Value>,
    /// Namespaces that only describe where objects are. They are never a target or a clone source.
    pub namespaces: Vec<Value>,
    /// The targets of mutate-existing rules, clone sources, parameters, and the objects that
    /// expressions look up.
    pub objects: Vec<Value>,
    /// The objects under evaluation, if lookups find them too.
    pub(super) inputs: Inputs,
    pub global_entries: GlobalEntries,
    /// A test's `apiCallResponses`. Outside a test there are none.
    pub responses: Option<Responses>,
    pub(super) guessed_plurals: GuessedPlurals,
    /// Each object may ask for the same long list, so a list is built only once.
    lists: Locked<HashMap<Lookup, Answer>>,
    /// CustomResourceDefinitions that only describe kinds. They are never a target or a clone
    /// source.
    pub crds: Vec<Value>,
    /// Registry data for images. Each entry names its image in the field `image`.
    pub images: Vec<Value>,
    pub live: Option<LiveLookups>,
    /// Set with `--registry`.
    pub registries: Option<Arc<Registries>>,
}

/// Fetches lookups from a real cluster, for callers that are not async.
pub struct LiveLookups {
    pub resolver: Resolver,
    pub runtime: tokio::runtime::Handle,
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

    /// Whether a real cluster answers the lookups.
    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    fn has_responses(&self) -> bool {
        self.responses
            .as_ref()
            .is_some_and(|responses| !responses.is_empty())
    }

    pub fn eval_context(&self) -> EvalContext {
        let mut cx = EvalContext::at(Timestamp::now());
        cx.budget = Budget::Full;
        cx.offline = !self.is_live();
        cx.has_stand_ins =
            !self.inputs.is_empty() || !self.global_entries.is_empty() || self.has_responses();
        cx
    }

    /// Runs `evaluate` repeatedly, answering its lookups, until it needs no more.
    pub fn resolve<T>(
        &self,
        cx: &mut EvalContext,
        evaluate: impl Fn(&EvalContext) -> Result<T, Need>,
    ) -> T {
        let Some(registries) = &self.registries else {
            return resolve_blocking(cx, |lookup| self.answer(lookup), evaluate);
        };
        // The loop asks for one answer at a time, so the slow ones are fetched together before it.
        let fetched = RefCell::new(HashMap::new());
        let answer = |lookup: &Lookup| {
            let answer = fetched.borrow_mut().remove(lookup);
            answer.unwrap_or_else(|| self.answer(lookup))
        };
        resolve_blocking(cx, answer, |cx| {
            evaluate(cx).inspect_err(|need| fetched.borrow_mut().extend(registries.fetch_all(need)))
        })
    }

    /// Answers a single lookup. The result is null if the lookup fails.
    pub fn lookup_or_null(&self, lookup: &Lookup, cx: &mut EvalContext) -> Arc<Value> {
        self.resolve(cx, |cx| cx.lookups.get(lookup.clone()).cloned())
            .unwrap_or_default()
    }

    /// The plural resource name of a kind. It is empty if a real cluster does not serve the kind.
    pub fn plural(&self, gvk: Gvk, cx: &mut EvalContext) -> String {
        if gvk.is_built_in() {
            return self.offline_plural(gvk);
        }
        if !self.is_live() {
            if self.crd_of(gvk).is_none() {
                self.guessed_plurals.add(gvk);
            }
            return self.offline_plural(gvk);
        }
        let lookup = Lookup::Kind {
            api_version: gvk.api_version(),
            kind: gvk.kind.into(),
        };
        self.lookup_or_null(&lookup, cx).text(&["plural"]).into()
    }

    /// The plural from the kind's CustomResourceDefinition if one was given, and otherwise from the
    /// usual naming rules.
    fn offline_plural(&self, gvk: Gvk) -> String {
        match self.crd_of(gvk) {
            Some(crd) => crd.text(&["spec", "names", "plural"]).into(),
            None => kinds::plural_of(gvk.kind),
        }
    }

    fn crd_of(&self, gvk: Gvk) -> Option<&Value> {
        self.all_crds().find(|crd| {
            crd.text(&["spec", "group"]) == gvk.group
                && crd.text(&["spec", "names", "kind"]) == gvk.kind
        })
    }

    pub(super) fn all_crds(&self) -> impl Iterator<Item = &Value> {
        self.crds
            .iter()
            .chain(&self.objects)
            .filter(|object| object.kind() == "CustomResourceDefinition")
    }

    fn answer(&self, lookup: &Lookup) -> Answer {
        if let Lookup::NamespaceLabels(name) = lookup
            && let Some(labels) = self.namespace_labels.get(name)
        {
            return Ok(Arc::new(labels.clone()));
        }
        if let Some(live) = &self.live {
            return live.runtime.block_on(live.resolver.fetch_unlimited(lookup));
        }
        // An empty list would hide a typing mistake in a test that has only responses.
        let may_simulate =
            !self.has_responses() || !self.objects.is_empty() || !self.inputs.is_empty();
        let responses = self.responses.as_ref();
        let mocked = responses.and_then(|responses| responses.answer(lookup, may_simulate));
        if let Some(answer) = mocked.or_else(|| self.global_entries.answer(lookup)) {
            return answer;
        }

        if let Some(answer) = self.lists.lock().get(lookup) {
            return answer.clone();
        }
        let answer = self.answer_from_files(lookup).map(Arc::new);
        if matches!(lookup, Lookup::List { .. })
            || answer.as_ref().is_ok_and(|found| found.kind() == "List")
        {
            self.lists.lock().insert(lookup.clone(), answer.clone());
        }
        answer
    }

    fn answer_from_files(&self, lookup: &Lookup) -> Result<Value, LookupError> {
        match lookup {
            Lookup::NamespaceLabels(name) => {
                let labels = self.namespace(name).map(Fields::labels);
                Ok(labels.cloned().unwrap_or_default())
            }
            Lookup::Namespace(name) => Ok(self.namespace(name).cloned().unwrap_or_default()),
            Lookup::Object(id) => Ok(self.object(id)),
            Lookup::List {
                api_version,
                kind,
                namespace,
            } => Ok(self.list(api_version, kind, namespace).cloned().collect()),
            Lookup::EncryptionKey(namespace) => {
                Ok(self.object(&ObjectId::new("v1", "Secret", namespace, KEY_SECRET)))
            }
            Lookup::Kind { api_version, kind } => Ok(self.describe_kind(api_version, kind)),
            Lookup::Schema { api_version, kind } => self.schema(api_version, kind),
            Lookup::Api { path, body: None } => self.simulate_get(path).ok_or(NEEDS_CLUSTER),
            Lookup::ObjectAt(path) => self.simulate_get(path).ok_or(NEEDS_CLUSTER),
            Lookup::MockedImage(name) => Ok(self.image(name)),
            Lookup::Image(_) => Err(LookupError::NeedsFlag("--registry")),
            Lookup::Host(host) => resolve_host(host),
            _ => Err(NEEDS_CLUSTER),
        }
    }

    fn namespace(&self, name: &str) -> Option<&Value> {
        self.objects
            .iter()
            .filter(|object| object.kind() == "Namespace")
            .chain(&self.namespaces)
            .find(|namespace| namespace.name() == name)
    }

    /// The object with this id, or null.
    fn object(&self, id: &ObjectId) -> Value {
        let mut candidates = self.list(&id.api_version, &id.kind, &id.namespace);
        let found = candidates.find(|object| object.name() == id.name);
        found.cloned().unwrap_or_default()
    }

    /// An empty `api_version` or `namespace` matches any. A subresource in `kind` is ignored.
    fn list<'a>(
        &'a self,
        api_version: &'a str,
        kind: &'a str,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Value> {
        let kind = kind.split_once('/').map_or(kind, |(parent, _)| parent);
        let wanted = Gvk::new(api_version, kind);
        self.of_type(move |gvk| gvk.kind == kind && (api_version.is_empty() || gvk == wanted))
            .filter(move |object| is_in(object, namespace))
    }

    /// The objects of the resource `plural`. An empty `namespace` matches any.
    pub(super) fn resource(
        &self,
        api_version: &str,
        plural: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &Value> {
        self.of_type(move |gvk| {
            gvk == Gvk::new(api_version, gvk.kind) && self.offline_plural(gvk) == plural
        })
        .filter(move |object| is_in(object, namespace))
    }

    /// The objects that lookups find, among those whose type `is_wanted` accepts.
    fn of_type<F: Fn(Gvk) -> bool + Copy>(
        &self,
        is_wanted: F,
    ) -> impl Iterator<Item = &Value> + use<'_, F> {
        self.objects
            .iter()
            .filter(move |object| is_wanted(Gvk::from_object(object)))
            .chain(self.inputs.of_type(is_wanted))
    }

    /// Stands in for discovery. Every kind counts as served.
    fn describe_kind(&self, api_version: &str, kind: &str) -> Value {
        let gvk = Gvk::new(api_version, kind);
        let built_in =
            kinds::built_in().find(|known| known.group == gvk.group && known.kind == kind);
        if let Some(known) = built_in {
            return json!({"plural": known.plural(), "namespaced": known.namespaced});
        }
        // Objects without a namespace were put in `default`, so only another namespace shows that
        // the kind is namespaced.
        let is_namespaced = self
            .list(api_version, kind, "")
            .any(|object| object.namespace() != "default");
        json!({"plural": self.offline_plural(gvk), "namespaced": is_namespaced})
    }

    fn schema(&self, api_version: &str, kind: &str) -> Result<Value, LookupError> {
        self.all_crds()
            .find_map(|crd| reduce_crd(crd, Gvk::new(api_version, kind)))
            .ok_or_else(|| {
                LookupError::Failed(format!(
                    "the CRD of {kind} was not given; \
                     name its file with --crd-paths, or among a test's resources"
                ))
            })
    }

    /// What a Context file says of an image, or null.
    fn image(&self, name: &str) -> Value {
        let mut images = self.images.iter();
        let found = images.find(|data| data.text(&["image"]) == name);
        found.cloned().unwrap_or_default()
    }

    /// Answers a GET as an API server that stored only these objects would. Returns `None` for a path
    /// that cannot be simulated.
    fn simulate_get(&self, url: &str) -> Option<Value> {
        let (path, labels) = url.split_once("?labelSelector=").unwrap_or((url, ""));
        let path = percent_decode_str(path).decode_utf8_lossy();
        let selector = Selector::parse(&percent_decode_str(labels).decode_utf8_lossy()).ok()?;

        let segments: Vec<_> = path.split('/').skip(1).collect();
        let (api_version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => (version.to_string(), rest),
            ["apis", group] => return Some(self.group_versions(group)),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (namespace, plural, tail) = match rest {
            ["namespaces", namespace, plural, tail @ ..] if *plural != "status" => {
                (*namespace, *plural, tail)
            }
            [plural, tail @ ..] => ("", *plural, tail),
            [] => return None,
        };

        let mut matching = self
            .resource(&api_version, plural, namespace)
            .filter(|object| selector.matches(object.labels()));
        if let [name, subresource @ ..] = tail {
            return match (matching.find(|object| object.name() == *name), subresource) {
                (None, _) => Some(Value::Null),
                (Some(object), ["scale"]) => Some(scale_of(object)),
                (Some(object), _) => Some(object.clone()),
            };
        }
        let items: Vec<_> = matching.collect();
        Some(json!({"apiVersion": api_version, "kind": "List", "items": items}))
    }

    /// Answers `/apis/GROUP` with the versions that occur among the objects.
    fn group_versions(&self, group: &str) -> Value {
        let versions: BTreeSet<_> = self
            .of_type(|gvk| gvk.group == group)
            .map(|object| Gvk::from_object(object).version)
            .collect();
        let versions: Vec<_> = versions
            .into_iter()
            .map(|version| json!({"version": version}))
            .collect();
        json!({"versions": versions})
    }
}

/// The `scale` subresource of a workload, which has one replica unless it says otherwise.
fn scale_of(object: &Value) -> Value {
    json!({
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": {"name": object.name(), "namespace": object.namespace()},
        "spec": {"replicas": object.at(&["spec", "replicas"]).as_i64().unwrap_or(1)},
        "status": {"replicas": object.at(&["status", "replicas"]).as_i64().unwrap_or(0)},
    })
}

fn is_in(object: &Value, namespace: &str) -> bool {
    namespace.is_empty() || object.namespace() == namespace
}

fn resolve_host(host: &str) -> Result<Value, LookupError> {
    let addresses = (host, 0)
        .to_socket_addrs()
        .map_err(|error| LookupError::Failed(format!("cannot resolve {host}: {error}")))?;
    Ok(addresses.map(|address| address.ip().to_string()).collect())
}
