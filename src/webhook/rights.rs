//! The rights that a policy's lookups and writes use. The author of a namespaced Policy must hold them, as
//! lintel's are not on loan. Where lintel lacks one, the author is warned.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::cluster::{Catalog, Cluster, Error};
use crate::engine::Request;
use crate::expr::variables::Text;
use crate::object::kinds::Gvk;
use crate::object::{FieldError, FieldPath, Fields};
use crate::policy::{Address, Body, Check, Content, Guard, Output, Outputs, Patch, Policy, Rule, Source};

/// What a variable stands for here, as it does in RBAC.
const ANY: &str = "*";

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    verb: &'static str,
    group: String,
    /// With any subresource after a `/`.
    resource: String,
}

pub async fn check(
    policy: &Policy,
    request: &Request<'_>,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let (namespace, mut asked) = (policy.namespace.as_deref().unwrap_or_default(), BTreeSet::new());
    for (index, rule) in policy.rules.iter().enumerate() {
        let at = FieldPath::of(&["spec", "rules"]).index(index);
        let failed = |error| FieldError::new(&at, format!("cannot check rights: {error}"));
        for right in used_by(rule, &cluster.catalog()) {
            let what =
                format!("{} {}", right.verb, [right.resource.as_str(), &right.group].join(".").trim_end_matches('.'));
            if !asked.insert(what.clone()) {
                continue;
            }
            if policy.namespace.is_some()
                && !holds(Some(request.user), &right, namespace, cluster).await.map_err(failed)?
            {
                let message =
                    format!("the rule would {what} in namespace {namespace}, which {} may not", request.username());
                return Err(FieldError::new(&at, message).help("a Policy can do only what its author can"));
            }
            if right.resource != ANY && !holds(None, &right, namespace, cluster).await.map_err(failed)? {
                let label = "rbac.kyverno.io/aggregate-to-background-controller";
                warnings.push(format!(
                    "rule {}: lintel may not {what} everywhere; grant it with a ClusterRole labelled {label}=true",
                    rule.name
                ));
            }
        }
    }
    Ok(())
}

/// Without a user, it asks about lintel itself.
async fn holds(
    user: Option<&Value>,
    Right { verb, group, resource }: &Right,
    namespace: &str,
    cluster: &Cluster,
) -> Result<bool, Error> {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let attributes =
        json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace});
    let mut spec = json!({"resourceAttributes": attributes});
    let fields = [("user", "username"), ("groups", "groups"), ("uid", "uid"), ("extra", "extra")];
    spec.map_mut(&[])
        .extend(user.into_iter().flat_map(|user| fields.map(|(field, key)| (field.into(), user.at(&[key]).clone()))));
    let kind = if user.is_some() { "SubjectAccessReview" } else { "SelfSubjectAccessReview" };
    let review = cluster.create(&json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec})).await?;
    Ok(review.at(&["status", "allowed"]) == true)
}

fn used_by(rule: &Rule, catalog: &Catalog) -> BTreeSet<Right> {
    let mut survey = Survey { catalog, rights: BTreeSet::new() };
    survey.guard(&rule.guard);
    match &rule.body {
        Body::Validate(validation) => survey.check(&validation.check),
        Body::Mutate(patch) => survey.patch(patch),
        Body::MutateExisting(mutation) => {
            survey.patch(&mutation.patch);
            for target in &mutation.targets {
                survey.guard(&target.guard);
                survey.address(&["get", "update"], &target.address);
            }
        }
        Body::Generate(generation) => {
            let verbs: &[_] = if generation.synchronizes { &["create", "update"] } else { &["create"] };
            match &generation.outputs {
                Outputs::One(output) => survey.output(verbs, output),
                Outputs::ForEach(loops) => {
                    loops.iter().for_each(|each| survey.guard(&each.guard).output(verbs, &each.body))
                }
            }
        }
        Body::Configure(_) | Body::Broken(_) => {}
    }
    survey.rights
}

struct Survey<'a> {
    catalog: &'a Catalog,
    rights: BTreeSet<Right>,
}

impl Survey<'_> {
    fn add(&mut self, verbs: &[&'static str], group: &str, resource: &str) {
        let known = |part: &str| if part.contains(ANY) { ANY.into() } else { part.to_owned() };
        self.rights.extend(verbs.iter().map(|verb| Right { verb, group: known(group), resource: known(resource) }));
    }

    fn kind(&mut self, verbs: &[&'static str], api_version: &str, kind: &str) {
        let (kind, subresource) = kind.split_once('/').unwrap_or((kind, ""));
        match self.catalog.find(Gvk::new(api_version, kind)) {
            Some(found) => {
                self.add(verbs, &found.group, [found.plural.as_str(), subresource].join("/").trim_end_matches('/'))
            }
            None => self.add(verbs, ANY, ANY),
        }
    }

    fn address(&mut self, verbs: &[&'static str], address: &Address) {
        self.kind(verbs, &address.api_version.sketch(ANY), &address.kind.sketch(ANY));
    }

    fn output(&mut self, verbs: &[&'static str], Output { address, content }: &Output) {
        match content {
            Content::Data(_) => self.address(verbs, address),
            Content::Clone { .. } => self.address(&[verbs, &["get"]].concat(), address),
            Content::CloneList { kinds, .. } => {
                for written in kinds.iter().map(|kind| kind.sketch(ANY)) {
                    let (api_version, kind) = written.rsplit_once('/').unwrap_or(("", &written));
                    self.kind(&[verbs, &["list"]].concat(), api_version, kind);
                }
            }
        }
    }

    fn guard(&mut self, guard: &Guard) -> &mut Self {
        for entry in &guard.context {
            match &entry.source {
                Source::ConfigMap { .. } => self.add(&["get"], "", "configmaps"),
                Source::Api { path, body } => self.path(path, body.is_some()),
                _ => {}
            }
        }
        self
    }

    /// A variable may hold slashes, so what follows one could be any part of the path.
    fn path(&mut self, path: &Text, is_post: bool) {
        let path = path.sketch(ANY);
        let path = percent_encoding::percent_decode_str(path.split_once('?').map_or(&path, |(path, _)| path))
            .decode_utf8_lossy();
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let (group, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] if !version.contains(ANY) => ("", rest),
            ["apis", group, version, rest @ ..] if !version.contains(ANY) => (*group, rest),
            _ => (ANY, &[ANY][..]),
        };
        let (verb, resource) = match rest {
            ["namespaces", _, resource, rest @ ..] | [resource, rest @ ..] => match rest {
                [] => ("list", (*resource).to_owned()),
                [_] => ("get", (*resource).to_owned()),
                [_, subresource, ..] => ("get", format!("{resource}/{subresource}")),
            },
            [] => return,
        };
        self.add(&[if is_post { "create" } else { verb }], group, &resource);
    }

    fn check(&mut self, check: &Check) {
        if let Check::ForEach(loops) = check {
            loops.iter().for_each(|each| self.guard(&each.guard).check(&each.body));
        }
    }

    fn patch(&mut self, patch: &Patch) {
        if let Patch::ForEach(loops) = patch {
            loops.iter().for_each(|each| self.guard(&each.guard).patch(&each.body));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::tests::policy_set;

    #[test]
    fn a_path_asks_for_the_right_that_it_could_use() {
        let cases = [
            ("/api/v1/namespaces/{{ request.namespace }}/secrets", "list  secrets"),
            ("/apis/apps/v1/namespaces/shop/deployments/web/scale?a=b", "get apps deployments/scale"),
            ("/api/v1/namespaces/shop/%73ecrets/a", "get  secrets"),
            ("/api/v1/namespaces/shop/{{ request.name }}", "list  *"),
            ("{{ request.name }}", "list * *"),
        ];
        for (path, wanted) in cases {
            let each = format!("list: a, context: [{{name: v, apiCall: {{urlPath: '{path}'}}}}], deny: {{}}");
            let set = policy_set(&format!(
                "{{name: r, match: {{resources: {{kinds: [Pod]}}}}, validate: {{foreach: [{{{each}}}]}}}}"
            ));
            let rights = used_by(&set.policies()[0].rules[0], &Catalog::default());
            assert_eq!(
                Vec::from_iter(rights.iter().map(|it| format!("{} {} {}", it.verb, it.group, it.resource))),
                [wanted]
            );
        }
    }
}
