//! Walks a compiled rule, and collects the permissions of its lookups, writes and triggers.

use std::collections::BTreeSet;

use lintel_engine::model::cel::{Parameters, Program, TargetSource, Targets};
use lintel_engine::model::constraints::{GroupVersionResource, ResourceRule};
use lintel_engine::model::images::keys;
use lintel_engine::model::{
    Check, Content, ContextSource, Generation, MutateExisting, Output, Outputs, Patch, Policy,
    Preconditions, Rule, RuleBody,
};
use lintel_expr::variables::Text;
use lintel_object::glob;
use lintel_object::image::access::SecretName;
use lintel_object::kinds::{Gvk, plural_of};

use super::api_path::ApiPath;
use super::{ANY, Permission, Purpose};
use crate::k8s::Discovery;
use crate::policy_resources::matchable_names;

/// The verbs of requests for one object. The other verbs address a collection, and RBAC sees no
/// name in those requests.
const VERBS_WITH_NAME: [&str; 4] = ["get", "update", "patch", "delete"];

/// The objects that some verbs are used on. The fields are those of [`Permission`].
#[derive(Clone)]
struct Objects {
    group: String,
    resource: String,
    namespace: String,
    names: BTreeSet<String>,
}

impl Objects {
    fn new(group: &str, resource: &str, namespace: &str) -> Self {
        Self {
            group: widen_wildcard(group),
            resource: widen_wildcard(resource),
            namespace: namespace.to_owned(),
            names: BTreeSet::new(),
        }
    }

    /// Limits the objects to these names, unless there are none.
    fn with_names(self, names: BTreeSet<String>) -> Self {
        Self { names, ..self }
    }

    /// Limits the objects to one name, unless it is empty or has a variable or a wildcard.
    fn with_name(mut self, name: &str) -> Self {
        if !name.is_empty() && !glob::has_wildcard(name) {
            self.names.insert(name.to_owned());
        }
        self
    }
}

/// RBAC has no partial wildcards, so a name that contains one becomes [`ANY`].
fn widen_wildcard(name: &str) -> String {
    let name = if name.contains(ANY) { ANY } else { name };
    name.to_owned()
}

/// The permissions found so far in the rules of one policy.
pub struct Collector<'a> {
    policy: &'a Policy,
    discovery: &'a Discovery,
    /// The namespace that the policy is confined to, or empty for all.
    namespace: &'a str,
    permissions: BTreeSet<Permission>,
}

impl<'a> Collector<'a> {
    pub fn new(policy: &'a Policy, discovery: &'a Discovery) -> Self {
        Self {
            policy,
            discovery,
            namespace: policy.namespace.as_deref().unwrap_or_default(),
            permissions: BTreeSet::new(),
        }
    }

    pub fn into_permissions(self) -> BTreeSet<Permission> {
        self.permissions
    }

    pub fn add_rule(&mut self, rule: &Rule) {
        self.add_context(&rule.guard);
        match &rule.body {
            RuleBody::Validate(validation) => self.add_check(&validation.check),
            RuleBody::Mutate(patch) => self.add_patch(patch),
            RuleBody::MutateExisting(mutation) => self.add_mutate_existing(mutation),
            RuleBody::Generate(generation) => self.add_generation(generation),
            RuleBody::Cleanup => self.add_deletions(rule),
            RuleBody::Delete(program) => {
                self.add_program(program);
                self.add_deletions(rule);
            }
            RuleBody::Configure(_) | RuleBody::Broken(_) => {}
        }
        self.add_triggers(rule);
    }

    fn add(&mut self, verbs: &[&'static str], objects: &Objects, purpose: Purpose) {
        for &verb in verbs {
            let names = if VERBS_WITH_NAME.contains(&verb) {
                objects.names.clone()
            } else {
                BTreeSet::new()
            };
            self.permissions.insert(Permission {
                verb,
                group: objects.group.clone(),
                resource: objects.resource.clone(),
                namespace: objects.namespace.clone(),
                names,
                purpose,
            });
        }
    }

    /// Returns the objects of a resource that are within the policy's reach.
    fn objects(&self, group: &str, resource: &str) -> Objects {
        Objects::new(group, resource, self.namespace)
    }

    /// Returns the objects of `Kind` or `Kind/subresource`. An unknown kind could be any resource.
    fn objects_of_kind(&self, api_version: &str, kind: &str, namespace: &str) -> Objects {
        let (kind, subresource) = kind.split_once('/').unwrap_or((kind, ""));
        let Some(served) = self.discovery.find(Gvk::new(api_version, kind)) else {
            return Objects::new(ANY, ANY, namespace);
        };
        let resource = format!("{}/{subresource}", served.plural);
        let namespace = if served.namespaced { namespace } else { "" };
        Objects::new(&served.group, resource.trim_end_matches('/'), namespace)
    }

    fn add_triggers(&mut self, rule: &Rule) {
        let verbs = trigger_verbs(&rule.body);
        let selectors = rule
            .matches
            .kinds()
            .filter(|selector| !selector.kind.contains(ANY));
        for kind in self.discovery.listable_kinds(selectors) {
            let names = matchable_names(rule, &kind);
            let triggers = self.objects(&kind.group, &kind.plural).with_names(names);
            self.add(verbs, &triggers, Purpose::Tracking);
        }
    }

    /// Adds the lookups of the `context` entries.
    fn add_context(&mut self, preconditions: &Preconditions) {
        for entry in &preconditions.context {
            match &entry.source {
                ContextSource::ConfigMap { name, .. } => {
                    let config_map = self
                        .objects("", "configmaps")
                        .with_name(&name.with_placeholders(ANY));
                    self.add(&["get"], &config_map, Purpose::Lookup);
                }
                ContextSource::Api { path, body } => self.add_api_call(path, body.is_some()),
                ContextSource::ImageRegistry { credentials, .. } => {
                    self.add_secrets(credentials.secrets(self.policy.namespace.as_deref()));
                }
                _ => {}
            }
        }
    }

    fn add_api_call(&mut self, url_path: &Text, has_body: bool) {
        let Some(path) = ApiPath::parse(url_path) else {
            return;
        };
        let verb = if has_body { "create" } else { path.read_verb() };

        // A variable could redirect the path to another object, so the author of a namespaced
        // policy must be able to read any object.
        let may_be_redirected = path.has_variables && !self.namespace.is_empty();
        let mut objects = self.objects(&path.group, &path.resource);
        if let Some(name) = &path.name
            && !may_be_redirected
        {
            objects = objects.with_name(name);
        }
        self.add(&[verb], &objects, Purpose::Lookup);
    }

    /// Adds the lookups of CEL expressions, and of their parameters.
    fn add_program<T>(&mut self, program: &Program<T>) {
        for call in &program.uses.resources {
            let group = if call.api_version == ANY {
                ANY
            } else {
                Gvk::new(&call.api_version, "").group
            };
            let objects = self.objects(group, &call.plural);
            self.add(&[call.verb], &objects, Purpose::Lookup);
        }
        if let Some(Parameters { kind, .. }) = &program.parameters {
            let parameters = self.objects_of_kind(&kind.api_version, &kind.kind, self.namespace);
            self.add(&["get", "list"], &parameters, Purpose::Lookup);
        }
    }

    /// lintel may always read the Secrets of its own namespace.
    fn add_secrets(&mut self, secrets: Vec<SecretName>) {
        for SecretName { namespace, name } in secrets {
            let namespace = match namespace.as_str() {
                "" => continue,
                computed if computed.contains(keys::VARIABLE) => self.namespace,
                literal => literal,
            };
            let name = name.replace(keys::VARIABLE, ANY);
            let secret = Objects::new("", "secrets", namespace).with_name(&name);
            self.add(&["get"], &secret, Purpose::Lookup);
        }
    }

    fn add_check(&mut self, check: &Check) {
        let own_namespace = self.policy.namespace.as_deref();
        match check {
            Check::Cel(program) => self.add_program(program),
            Check::ImagesInCel(program) => {
                self.add_program(program);
                self.add_secrets(program.body.secrets(own_namespace));
            }
            Check::Images(entries) => {
                for entry in entries {
                    self.add_secrets(entry.secrets(own_namespace));
                }
            }
            Check::Manifests(verification) => self.add_secrets(verification.attestors.secrets()),
            Check::ForEach(loops) => {
                for foreach in loops.iter() {
                    self.add_context(&foreach.guard);
                    self.add_check(&foreach.body);
                }
            }
            _ => {}
        }
    }

    fn add_patch(&mut self, patch: &Patch) {
        match patch {
            Patch::Cel(program) => {
                self.add_program(program);
                if let Some(targets) = &program.body.targets {
                    self.add_cel_targets(targets);
                }
            }
            Patch::ForEach(loops) => {
                for foreach in loops.iter() {
                    self.add_context(&foreach.guard);
                    self.add_patch(&foreach.body);
                }
            }
            _ => {}
        }
    }

    fn add_cel_targets(&mut self, targets: &Targets) {
        const VERBS: [&str; 2] = ["list", "update"];
        if let TargetSource::Expression(_) = targets.source {
            return self.add(&VERBS, &self.objects(ANY, ANY), Purpose::Write);
        }

        let subresources = targets.subresource_rules.iter();
        let subresources: Vec<_> = subresources.flat_map(ResourceRule::combinations).collect();
        let rules = targets.constraints.resource_rules.iter();
        for GroupVersionResource {
            group, resource, ..
        } in rules.flat_map(ResourceRule::combinations)
        {
            let written = subresources
                .iter()
                .filter(|named| named.group == group)
                .map(|named| named.resource)
                .find(|named| {
                    named
                        .split_once('/')
                        .is_some_and(|(parent, _)| parent == resource)
                })
                .unwrap_or(resource);
            self.add(
                &["get", "list"],
                &self.objects(group, resource),
                Purpose::Write,
            );
            self.add(&["update"], &self.objects(group, written), Purpose::Write);
        }
    }

    fn add_mutate_existing(&mut self, mutation: &MutateExisting) {
        self.add_patch(&mutation.patch);
        for target in &mutation.targets {
            self.add_context(&target.guard);

            let address = &target.address;
            let api_version = address.api_version.with_placeholders(ANY);
            let namespace = self.policy.literal_namespace(&address.namespace);
            let objects = self
                .objects_of_kind(
                    &api_version,
                    &address.kind.with_placeholders(ANY),
                    &namespace,
                )
                .with_name(&address.name.with_placeholders(ANY));
            self.add(&["get", "update"], &objects, Purpose::Write);
        }
    }

    fn add_generation(&mut self, generation: &Generation) {
        for output in generation.static_outputs() {
            for (api_version, kind) in output.kinds() {
                let kind = kind.split('/').next().unwrap_or_default();
                self.add_downstream(generation, output, &api_version, kind);
                self.add_clone_source(output, &api_version, kind);
            }
        }
        match &generation.outputs {
            Outputs::Cel(program) => {
                self.add_program(program);
                // The kinds that it writes are known only when it is evaluated.
                self.add(&["create"], &self.objects(ANY, ANY), Purpose::Write);
            }
            Outputs::ForEach(loops) => {
                for foreach in loops.iter() {
                    self.add_context(&foreach.guard);
                }
            }
            Outputs::One(_) => {}
        }
    }

    fn add_downstream(
        &mut self,
        generation: &Generation,
        output: &Output,
        api_version: &str,
        kind: &str,
    ) {
        let namespace = self.policy.literal_namespace(&output.address.namespace);
        let all = self.objects_of_kind(api_version, kind, &namespace);
        let downstream = match output.content {
            Content::Data(_) | Content::Clone { .. } => all
                .clone()
                .with_name(&output.address.name.with_placeholders(ANY)),
            Content::CloneList { .. } => all.clone(),
        };

        self.add(&["get", "create"], &downstream, Purpose::Write);
        if generation.synchronize {
            self.add(&["update", "delete", "list"], &downstream, Purpose::Write);
            self.add(&["watch"], &all, Purpose::Tracking);
        }
        if generation.uses_server_side_apply {
            self.add(&["patch"], &downstream, Purpose::Write);
        }
    }

    fn add_clone_source(&mut self, output: &Output, api_version: &str, kind: &str) {
        let Some(namespace) = output.source_namespace() else {
            return;
        };
        let namespace = self.policy.literal_namespace(namespace);
        let sources = self.objects_of_kind(api_version, kind, &namespace);
        if let Content::Clone { name, .. } = &output.content {
            let source = sources.with_name(&name.with_placeholders(ANY));
            self.add(&["get"], &source, Purpose::Lookup);
        } else {
            self.add(&["list"], &sources, Purpose::Lookup);
        }
    }

    fn add_deletions(&mut self, rule: &Rule) {
        const VERBS: [&str; 2] = ["delete", "list"];
        for kind in self.discovery.kinds_matched_by([rule].into_iter()) {
            let names = matchable_names(rule, &kind);
            let objects = self.objects(&kind.group, &kind.plural).with_names(names);
            self.add(&VERBS, &objects, Purpose::Write);
        }

        // A CRD that is installed later must not let a policy delete what its author may not.
        if self.policy.namespace.is_some() {
            let unserved = if rule.constraints.is_empty() {
                self.unserved_in_match(rule)
            } else {
                self.unserved_in_constraints(rule)
            };
            for objects in &unserved {
                self.add(&VERBS, objects, Purpose::WriteOnceServed);
            }
        }
    }

    /// Returns the resources that `matchConstraints` could match once they are served.
    fn unserved_in_constraints(&self, rule: &Rule) -> Vec<Objects> {
        let mut unserved = Vec::new();
        for constraints in &rule.constraints {
            for resource_rule in &constraints.resource_rules {
                for GroupVersionResource {
                    group,
                    version,
                    resource: plural,
                } in resource_rule.combinations()
                {
                    if self
                        .discovery
                        .find_by_plural(group, version, plural)
                        .is_none()
                    {
                        unserved.push(self.objects(group, plural));
                    }
                }
            }
        }
        unserved
    }

    /// Returns the resources that the kinds in `match` could match once they are served.
    fn unserved_in_match(&self, rule: &Rule) -> Vec<Objects> {
        let mut unserved = Vec::new();
        for selector in rule.matches.kinds() {
            let group = if glob::has_wildcard(&selector.group) {
                ANY
            } else {
                &selector.group
            };
            if glob::has_wildcard(&selector.kind) {
                unserved.push(self.objects(group, ANY));
            } else if self.discovery.resources_named_by(selector).next().is_none() {
                unserved.push(self.objects(group, &plural_of(&selector.kind)));
            }
        }
        unserved
    }
}

/// Returns the verbs with which lintel reads the triggers of a background rule.
fn trigger_verbs(body: &RuleBody) -> &'static [&'static str] {
    let lists_triggers = match body {
        RuleBody::MutateExisting(mutation) => mutation.runs_on_policy_update,
        RuleBody::Generate(generation) => generation.synchronize || generation.generate_existing,
        _ => return &[],
    };
    if lists_triggers {
        &["get", "list"]
    } else {
        &["get"]
    }
}
