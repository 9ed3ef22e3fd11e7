//! The rights that a policy's lookups and writes use. The author of a namespaced Policy must hold
//! them, as lintel's are not on loan. A rule whose writes lintel may not make is refused, and of
//! its other lacks the author is warned.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use futures::TryFutureExt;
use lintel_engine::dialect::cel::{Parameters, Program, Targets};
use lintel_engine::eval::Request;
use lintel_engine::model::{
    Check, Content, ContextSource, Generation, Output, Outputs, Patch, Phase, Policy,
    Preconditions, Rule, RuleBody, Target,
};
use lintel_expr::variables::Text;
use lintel_object::kinds::{Gvk, plural_of};
use lintel_object::{FieldError, FieldPath, glob};
use serde_json::{Value, json};

use crate::k8s::access_review::matchable_names;
use crate::k8s::{Cluster, Discovery, Error, Locked};

/// What a variable stands for here, as it does in RBAC.
const ANY: &str = "*";

/// A ClusterRole that was applied together with the policy takes a moment to be aggregated.
const AGGREGATION: Duration = Duration::from_millis(300);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub verb: &'static str,
    pub group: String,
    /// With any subresource after a `/`.
    pub resource: String,
    /// Empty for all.
    pub namespace: String,
    /// The only objects that it is used on, so that a grant by `resourceNames` will do. Empty for
    /// any.
    pub names: BTreeSet<String>,
    purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    Write,
    /// A write to a kind that is not served yet. The role that grants it to lintel often comes with
    /// the CRD.
    LaterWrite,
    Lookup,
    /// lintel's own reading of triggers and of what it made, of which the author learns nothing.
    Upkeep,
}

impl Permission {
    pub fn object(&self) -> String {
        let place = if self.namespace.is_empty() {
            String::new()
        } else {
            format!(" in namespace {}", self.namespace)
        };
        [self.resource.as_str(), &self.group]
            .join(".")
            .trim_end_matches('.')
            .to_owned()
            + &place
    }
}

pub async fn check(
    policy: &Policy,
    request: &Request<'_>,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let mut asked = BTreeSet::new();
    let author = Holder::new(Some(request.user), cluster);
    let mut lintel = Holder::new(None, cluster);
    for (index, rule) in policy.rules.iter().enumerate() {
        let at = FieldPath::from_keys(&["spec", "rules"]).index(index);
        let role = if rule.phase() == Phase::Delete {
            "cleanup"
        } else {
            "background"
        };
        let grant = format!(
            "grant it with a ClusterRole labelled rbac.kyverno.io/aggregate-to-{role}-controller=true"
        );
        let failed = |error| FieldError::new(&at, format!("cannot check rights: {error}"));
        let rights: Vec<_> = used_by(policy, rule, &cluster.discovery())
            .into_iter()
            .filter(|it| asked.insert(it.clone()))
            .collect();

        let lent = rights
            .iter()
            .filter(|it| policy.namespace.is_some() && it.purpose != Purpose::Upkeep);
        if let Some(right) = author.lacking(lent).await.map_err(failed)?.first() {
            let message = format!(
                "the rule would {} {}, which {} may not",
                right.verb,
                right.object(),
                request.username()
            );
            return Err(
                FieldError::new(&at, message).help("a Policy can do only what its author can")
            );
        }
        let mut lacks = lintel
            .lacking(rights.iter().filter(|it| it.resource != ANY))
            .await
            .map_err(failed)?;
        if lacks.iter().any(|it| it.purpose == Purpose::Write) {
            tokio::time::sleep(AGGREGATION).await;
            lintel = Holder::new(None, cluster);
            lacks = lintel.lacking(lacks.into_iter()).await.map_err(failed)?;
        }
        let mut verbs = BTreeMap::<_, Vec<_>>::new();
        for it in lacks.iter() {
            verbs
                .entry((it.purpose != Purpose::Write, it.object()))
                .or_default()
                .push(it.verb)
        }
        for ((is_minor, object), mut verbs) in verbs {
            verbs.dedup();
            let message = format!(
                "{} requires permissions {} for resource {object}",
                cluster.username,
                verbs.join(",")
            );
            // Kyverno takes a policy in CEL whatever rights it lacks.
            if !is_minor && !policy.dialect.is_cel() {
                return Err(FieldError::new(&at.key(rule.body.rule_type()), message).help(grant));
            }
            warnings.push(format!("rule {}: {message}; {grant}", rule.name));
        }
    }
    Ok(())
}

/// Someone whose rights are checked.
struct Holder<'a> {
    /// `None` for lintel itself.
    user: Option<&'a Value>,
    cluster: &'a Cluster,
    /// By the question. Many rules ask the same of a resource, each for a name of its own.
    answers: Locked<HashMap<String, bool>>,
}

impl<'a> Holder<'a> {
    fn new(user: Option<&'a Value>, cluster: &'a Cluster) -> Self {
        Self {
            user,
            cluster,
            answers: Locked::default(),
        }
    }

    async fn lacking<'r>(
        &self,
        rights: impl Iterator<Item = &'r Permission>,
    ) -> Result<Vec<&'r Permission>, Error> {
        let questions: Vec<_> = rights
            .map(|right| {
                self.holds(right)
                    .map_ok(move |holds| (!holds).then_some(right))
            })
            .collect();
        Ok(futures::future::try_join_all(questions)
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    async fn holds(&self, right: &Permission) -> Result<bool, Error> {
        if self.holds_on(right, "").await? {
            return Ok(true);
        }
        for name in &right.names {
            if !self.holds_on(right, name).await? {
                return Ok(false);
            }
        }
        Ok(!right.names.is_empty())
    }

    /// An empty name stands for every object.
    async fn holds_on(
        &self,
        Permission {
            verb,
            group,
            resource,
            namespace,
            ..
        }: &Permission,
        name: &str,
    ) -> Result<bool, Error> {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = json!({
            "verb": verb,
            "group": group,
            "resource": resource,
            "subresource": subresource,
            "namespace": namespace,
            "name": name,
        });
        let question = attributes.to_string();
        if let Some(known) = self.answers.lock().get(&question) {
            return Ok(*known);
        }
        let is_allowed = self.cluster.allows(self.user, attributes).await?;
        self.answers.lock().insert(question, is_allowed);
        Ok(is_allowed)
    }
}

/// None if the name has a variable or a wildcard, or is left out.
fn literal(name: &str) -> BTreeSet<String> {
    BTreeSet::from_iter((!name.is_empty() && !glob::has_wildcard(name)).then(|| name.to_owned()))
}

pub fn used_by(policy: &Policy, rule: &Rule, discovery: &Discovery) -> BTreeSet<Permission> {
    let mut survey = PermissionScan {
        discovery,
        home: policy.namespace.clone().unwrap_or_default(),
        names: BTreeSet::new(),
        rights: BTreeSet::new(),
    };
    survey.guard(&rule.guard);
    let mut trigger_verbs: &[_] = &[];
    let survey_home = survey.home.clone();
    match &rule.body {
        RuleBody::Validate(validation) => survey.check(&validation.check),
        RuleBody::Mutate(patch) => survey.patch(patch),
        RuleBody::MutateExisting(mutation) => {
            trigger_verbs = if mutation.runs_on_policy_update {
                &["get", "list"]
            } else {
                &["get"]
            };
            survey.patch(&mutation.patch);
            for Target { address, guard, .. } in &mutation.targets {
                let kind = (address.api_version.sketch(ANY), address.kind.sketch(ANY));
                let namespace = policy.namespace_of(&address.namespace);
                survey
                    .guard(guard)
                    .named(literal(&address.name.sketch(ANY)), |survey| {
                        survey.kind(&["get", "update"], &kind, &namespace, Purpose::Write);
                    });
            }
        }
        RuleBody::Generate(generation) => {
            trigger_verbs = if generation.synchronize || generation.generate_existing {
                &["get", "list"]
            } else {
                &["get"]
            };
            for output in generation.each_output() {
                survey.output(policy, generation, output);
            }
            if let Outputs::Cel(program) = &generation.outputs {
                // Only its evaluation tells what it makes.
                survey
                    .program(program)
                    .add(&["create"], ANY, ANY, &survey_home, Purpose::Write);
            }
            if let Outputs::ForEach(loops) = &generation.outputs {
                loops
                    .iter()
                    .fold(&mut survey, |survey, each| survey.guard(&each.guard));
            }
        }
        RuleBody::Cleanup | RuleBody::Delete(_) => {
            if let RuleBody::Delete(program) = &rule.body {
                survey.program(program);
            }
            for kind in discovery.kinds_matched_by([rule].into_iter()) {
                survey.named(matchable_names(rule, &kind), |survey| {
                    survey.add(
                        &["delete", "list"],
                        &kind.group,
                        &kind.plural,
                        &survey_home,
                        Purpose::Write,
                    );
                });
            }
            if policy.namespace.is_some() {
                survey.later_deletions(rule);
            }
        }
        _ => {}
    }
    for trigger in
        discovery.listable_kinds(rule.matches.kinds().filter(|it| !it.kind.contains(ANY)))
    {
        survey.named(matchable_names(rule, &trigger), |survey| {
            survey.add(
                trigger_verbs,
                &trigger.group,
                &trigger.plural,
                &survey_home,
                Purpose::Upkeep,
            );
        });
    }
    survey.rights
}

struct PermissionScan<'a> {
    discovery: &'a Discovery,
    /// The namespace of a Policy.
    home: String,
    /// Of the objects that the rights being added are for.
    names: BTreeSet<String>,
    rights: BTreeSet<Permission>,
}

impl PermissionScan<'_> {
    fn named(&mut self, names: BTreeSet<String>, add: impl FnOnce(&mut Self)) {
        self.names = names;
        add(self);
        self.names.clear();
    }

    fn add(
        &mut self,
        verbs: &[&'static str],
        group: &str,
        resource: &str,
        namespace: &str,
        purpose: Purpose,
    ) {
        let known = |part: &str| {
            if part.contains(ANY) {
                ANY.into()
            } else {
                part.to_owned()
            }
        };
        let right = |verb: &&'static str| Permission {
            verb,
            group: known(group),
            resource: known(resource),
            namespace: namespace.into(),
            // The other requests go to the collection, and RBAC sees no name in them.
            names: if ["get", "update", "patch", "delete"].contains(verb) {
                self.names.clone()
            } else {
                BTreeSet::new()
            },
            purpose,
        };
        self.rights.extend(verbs.iter().map(right));
    }

    /// A CRD that comes later must not let a policy delete what its author may not.
    fn later_deletions(&mut self, rule: &Rule) {
        let mut resources = BTreeSet::new();
        for constraints in &rule.constraints {
            for [group, version, plural] in constraints
                .resource_rules
                .iter()
                .flat_map(|it| it.each_resource())
            {
                if self
                    .discovery
                    .find_by_plural(group, version, plural)
                    .is_none()
                {
                    resources.insert((group, plural.to_owned()));
                }
            }
        }
        for selector in rule.matches.kinds().filter(|_| rule.constraints.is_empty()) {
            let group = if glob::has_wildcard(&selector.group) {
                ANY
            } else {
                &selector.group
            };
            if glob::has_wildcard(&selector.kind) {
                resources.insert((group, ANY.into()));
            } else if self.discovery.resources_named_by(selector).next().is_none() {
                resources.insert((group, plural_of(&selector.kind)));
            }
        }
        for (group, plural) in resources {
            self.add(
                &["delete", "list"],
                group,
                &plural,
                &self.home.clone(),
                Purpose::LaterWrite,
            );
        }
    }

    fn look_up(&mut self, verb: &'static str, group: &str, resource: &str) {
        self.add(
            &[verb],
            group,
            resource,
            &self.home.clone(),
            Purpose::Lookup,
        );
    }

    fn kind(
        &mut self,
        verbs: &[&'static str],
        (api_version, kind): &(String, String),
        namespace: &str,
        purpose: Purpose,
    ) {
        let (kind, subresource) = kind.split_once('/').unwrap_or((kind, ""));
        match self.discovery.find(Gvk::new(api_version, kind)) {
            Some(found) => {
                let resource = [found.plural.as_str(), subresource].join("/");
                self.add(
                    verbs,
                    &found.group,
                    resource.trim_end_matches('/'),
                    &found.scope(namespace).namespace,
                    purpose,
                )
            }
            None => self.add(verbs, ANY, ANY, namespace, purpose),
        }
    }

    fn output(&mut self, policy: &Policy, generation: &Generation, output: &Output) {
        let mut verbs = vec!["get", "create"];
        verbs.extend(
            ["update", "delete", "list"]
                .into_iter()
                .filter(|_| generation.synchronize),
        );
        verbs.extend(generation.uses_server_side_apply.then_some("patch"));
        let namespace = policy.namespace_of(&output.address.namespace);
        let (names, source_names) = match &output.content {
            Content::Data(_) => (literal(&output.address.name.sketch(ANY)), BTreeSet::new()),
            Content::Clone { name, .. } => (
                literal(&output.address.name.sketch(ANY)),
                literal(&name.sketch(ANY)),
            ),
            Content::CloneList { .. } => Default::default(),
        };
        for (api_version, kind) in output.kinds() {
            let kind = &(
                api_version,
                kind.split('/').next().unwrap_or_default().to_owned(),
            );
            self.named(names.clone(), |survey| {
                survey.kind(&verbs, kind, &namespace, Purpose::Write)
            });
            self.kind(
                generation.synchronize.then_some("watch").as_slice(),
                kind,
                &namespace,
                Purpose::Upkeep,
            );
            if let Some(source) = output.source_namespace() {
                let verb = if matches!(output.content, Content::Clone { .. }) {
                    "get"
                } else {
                    "list"
                };
                self.named(source_names.clone(), |survey| {
                    survey.kind(&[verb], kind, &policy.namespace_of(source), Purpose::Lookup)
                });
            }
        }
    }

    fn guard(&mut self, guard: &Preconditions) -> &mut Self {
        for entry in &guard.context {
            match &entry.source {
                ContextSource::ConfigMap { name, .. } => self
                    .named(literal(&name.sketch(ANY)), |survey| {
                        survey.look_up("get", "", "configmaps")
                    }),
                ContextSource::Api { path, body } => self.path(path, body.is_some()),
                _ => {}
            }
        }
        self
    }

    /// A variable may hold slashes, so what follows one could be any part of the path.
    fn path(&mut self, path: &Text, is_post: bool) {
        let path = path.sketch(ANY);
        let path = percent_encoding::percent_decode_str(
            path.split_once('?').map_or(&path, |(path, _)| path),
        )
        .decode_utf8_lossy();
        let segments: Vec<_> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        let (group, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] if !version.contains(ANY) => ("", rest),
            ["apis", group, version, rest @ ..] if !version.contains(ANY) => (*group, rest),
            _ => (ANY, &[ANY][..]),
        };
        let (verb, resource, name) = match rest {
            ["namespaces", _, resource, rest @ ..] | [resource, rest @ ..] => match rest {
                [] => ("list", (*resource).to_owned(), ""),
                [name] => ("get", (*resource).to_owned(), *name),
                [name, subresource, ..] => ("get", format!("{resource}/{subresource}"), *name),
            },
            [] => return,
        };
        // A variable could turn the path to another object, which the author of a Policy must then
        // be able to read.
        let names = if path.contains(ANY) && !self.home.is_empty() {
            BTreeSet::new()
        } else {
            literal(name)
        };
        self.named(names, |survey| {
            survey.look_up(if is_post { "create" } else { verb }, group, &resource)
        });
    }

    fn program<T>(&mut self, program: &Program<T>) -> &mut Self {
        for call in &program.uses.resources {
            self.look_up(
                call.verb,
                if call.api_version == ANY {
                    ANY
                } else {
                    Gvk::new(&call.api_version, "").group
                },
                &call.plural,
            );
        }
        if let Some(Parameters { kind, .. }) = &program.parameters {
            self.kind(
                &["get", "list"],
                &(kind.api_version.clone(), kind.kind.clone()),
                &self.home.clone(),
                Purpose::Lookup,
            );
        }
        self
    }

    fn check(&mut self, check: &Check) {
        if let Check::Cel(program) = check {
            self.program(program);
        }
        if let Check::ForEach(loops) = check {
            for each in loops.iter() {
                self.guard(&each.guard).check(&each.body);
            }
        }
    }

    fn patch(&mut self, patch: &Patch) {
        if let Patch::Cel(program) = patch {
            let targets = match &program.body.targets {
                Some(Targets::Matching(it)) => it
                    .resource_rules
                    .iter()
                    .flat_map(|rule| rule.each_resource())
                    .collect(),
                targets => targets.iter().map(|_| [ANY; 3]).collect::<Vec<_>>(),
            };
            let home = self.program(program).home.clone();
            for [group, _, plural] in targets.iter() {
                self.add(&["list", "update"], group, plural, &home, Purpose::Write)
            }
        }
        if let Patch::ForEach(loops) = patch {
            for each in loops.iter() {
                self.guard(&each.guard).patch(&each.body);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::policy_set;

    #[test]
    fn a_right_has_a_name_only_where_every_request_has_that_name() {
        let names_of = |rule: &str| {
            let set = policy_set(&format!(
                "{{name: r, match: {{resources: {{kinds: [Pod]}}}}, {rule}}}"
            ));
            let rights = used_by(
                &set.policies()[0],
                &set.policies()[0].rules[0],
                &Discovery::default(),
            );
            let named = rights.iter().flat_map(|right| {
                right
                    .names
                    .iter()
                    .map(|name| format!("{} {name}", right.verb))
            });
            Vec::from_iter(named).join(", ")
        };
        let cloning = |name: &str| {
            format!(
                "generate: {{apiVersion: v1, kind: Secret, namespace: a, name: '{name}', synchronize: true, clone: {{namespace: b, name: source}}}}"
            )
        };
        assert_eq!(
            names_of(&cloning("copy")),
            "delete copy, get copy, get source, update copy"
        );
        assert_eq!(names_of(&cloning("{{ request.name }}")), "get source");
        let lookups = "context: [{name: a, configMap: {namespace: a, name: settings}},
            {name: b, apiCall: {urlPath: /api/v1/namespaces/shop/secrets/token}}], validate: {deny: {}}";
        assert_eq!(names_of(lookups), "get settings, get token");
    }

    #[test]
    fn a_path_asks_for_the_right_that_it_could_use() {
        let cases = [
            (
                "/api/v1/namespaces/{{ request.namespace }}/secrets",
                "list  secrets",
            ),
            (
                "/apis/apps/v1/namespaces/shop/deployments/web/scale?a=b",
                "get apps deployments/scale",
            ),
            ("/api/v1/namespaces/shop/%73ecrets/a", "get  secrets"),
            ("/api/v1/namespaces/shop/{{ request.name }}", "list  *"),
            ("{{ request.name }}", "list * *"),
        ];
        for (path, wanted) in cases {
            let each = format!(
                "list: a, context: [{{name: v, apiCall: {{urlPath: '{path}'}}}}], deny: {{}}"
            );
            let set = policy_set(&format!(
                "{{name: r, match: {{resources: {{kinds: [Pod]}}}}, validate: {{foreach: [{{{each}}}]}}}}"
            ));
            let rights = used_by(
                &set.policies()[0],
                &set.policies()[0].rules[0],
                &Discovery::default(),
            );
            assert_eq!(
                Vec::from_iter(
                    rights
                        .iter()
                        .map(|it| format!("{} {} {}", it.verb, it.group, it.resource))
                ),
                [wanted]
            );
        }
    }
}
