//! Works out whether a rule may read the parts of a request that lintel does not always have. A
//! background scan has no requester, for example, and cached objects have no managed fields.

use lintel_expr::cel::Uses;
use lintel_expr::reads::Read;
use lintel_expr::variables::{Template, Text};

use super::images::{AttestorSets, ImageVerification};
use super::{
    Check, Conditions, Content, ContextSource, ForEach, ObjectRef, Output, Outputs, Patch,
    PatternSource, Preconditions, RuleBody, Target, Validation,
};

const MANAGED_FIELDS: &[&str] = &["metadata", "managedFields"];
const STATUS: &[&str] = &["status"];

/// The optional parts of a request that a rule may read. In doubt, a part counts as read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RequestParts {
    /// The requester, or their roles.
    pub user: bool,
    pub old_object: bool,
    /// The managed fields of the object, of the old object or of a target.
    pub managed_fields: bool,
    pub status: bool,
}

/// What a pattern may be applied to.
#[derive(Clone, Copy, PartialEq)]
enum PatternScope {
    Object,
    Element,
}

impl RequestParts {
    pub fn read_by(guard: &Preconditions, body: &RuleBody, properties: &[(String, Text)]) -> Self {
        let mut parts = Self::default();
        parts.visit_guard(guard);
        parts.visit_texts(properties.iter().map(|(_, text)| text));
        match body {
            RuleBody::Validate(Validation { check, message, .. }) => {
                parts.visit_texts([message]);
                parts.visit_check(check, PatternScope::Object);
            }
            RuleBody::Mutate(patch) => parts.visit_patch(patch),
            RuleBody::MutateExisting(mutation) => {
                parts.visit_patch(&mutation.patch);
                for Target {
                    address,
                    selector,
                    guard,
                } in &mutation.targets
                {
                    parts.visit_address(address);
                    parts.visit_templates(selector);
                    parts.visit_guard(guard);
                }
            }
            RuleBody::Generate(generation) => match &generation.outputs {
                Outputs::One(output) => parts.visit_output(output),
                Outputs::ForEach(loops) => {
                    parts.visit_loops(loops, |parts, entry| parts.visit_output(&entry.body))
                }
                Outputs::Cel(program) => parts.visit_cel(&program.uses),
            },
            RuleBody::Delete(program) => parts.visit_cel(&program.uses),
            RuleBody::Configure(_) | RuleBody::Cleanup | RuleBody::Broken(_) => {}
        }
        parts
    }

    /// Records one path that an expression reads from the rule's variables.
    fn record(&mut self, read: &Read) {
        let user: [&[&str]; 5] = [
            &["request", "userInfo"],
            &["request", "roles"],
            &["request", "clusterRoles"],
            &["serviceAccountName"],
            &["serviceAccountNamespace"],
        ];
        self.user |= user.into_iter().any(|place| read.touches(place));
        self.old_object |= read.touches(&["request", "oldObject"]);
        let objects: [&[&str]; 3] = [
            &["request", "object"],
            &["request", "oldObject"],
            &["target"],
        ];
        for object in objects {
            self.visit_object(|path| read.touches(&[object, path].concat()));
        }
    }

    /// Records reads of an object. `reads` returns whether the field at a path is read.
    fn visit_object(&mut self, reads: impl Fn(&[&str]) -> bool) {
        self.managed_fields |= reads(MANAGED_FIELDS);
        self.status |= reads(STATUS);
    }

    fn visit_cel(&mut self, uses: &Uses) {
        self.user |= uses.user;
        self.old_object |= uses.old_object;
        self.managed_fields |= uses.managed_fields;
        self.status |= uses.status;
    }

    fn visit_texts<'a>(&mut self, texts: impl IntoIterator<Item = &'a Text>) {
        for text in texts {
            text.visit_reads(&mut |read| self.record(read));
        }
    }

    fn visit_templates<'a>(&mut self, templates: impl IntoIterator<Item = &'a Template>) {
        for template in templates {
            template.visit_reads(&mut |read| self.record(read));
        }
    }

    fn visit_address(&mut self, object: &ObjectRef) {
        self.visit_texts([
            &object.api_version,
            &object.kind,
            &object.namespace,
            &object.name,
        ]);
    }

    fn visit_conditions(&mut self, Conditions { any, all }: &Conditions) {
        for condition in any.iter().flatten().chain(all) {
            self.visit_templates([&condition.key, &condition.value]);
            self.visit_texts([&condition.message]);
        }
    }

    fn visit_guard(&mut self, guard: &Preconditions) {
        self.visit_conditions(&guard.preconditions);
        for entry in &guard.context {
            self.visit_templates(&entry.default);
            if let Some(expression) = &entry.jmes_path {
                expression.visit_reads(
                    !matches!(entry.source, ContextSource::Variable(None)),
                    &mut |read| self.record(read),
                );
            }
            match &entry.source {
                ContextSource::Variable(value) => self.visit_templates(value),
                ContextSource::ConfigMap { namespace, name } => self.visit_texts([namespace, name]),
                ContextSource::Api { path, body } => {
                    self.visit_texts([path]);
                    self.visit_templates(body);
                }
                ContextSource::Service {
                    url,
                    body,
                    headers,
                    ca_bundle,
                } => {
                    self.visit_texts(
                        [url, ca_bundle]
                            .into_iter()
                            .chain(headers.iter().map(|(_, value)| value)),
                    );
                    self.visit_templates(body);
                }
                ContextSource::Global(name) => self.visit_texts([name]),
                ContextSource::ImageRegistry {
                    reference,
                    credentials,
                } => self.visit_texts([reference].into_iter().chain(&credentials.secrets)),
            }
        }
    }

    /// The whole list counts as read, so reads of `element` need not be followed.
    fn visit_loops<B>(&mut self, loops: &[ForEach<B>], body: impl Fn(&mut Self, &ForEach<B>)) {
        for entry in loops {
            for read in entry.list.reads().iter() {
                self.record(read);
            }
            self.visit_guard(&entry.guard);
            body(self, entry);
        }
    }

    fn visit_check(&mut self, check: &Check, scope: PatternScope) {
        match check {
            Check::Pattern(source) => self.visit_pattern(source, scope),
            Check::AnyPattern(patterns) => {
                for source in patterns.iter() {
                    self.visit_pattern(source, scope);
                }
            }
            Check::Deny(conditions) => self.visit_conditions(conditions),
            Check::ForEach(loops) => self.visit_loops(loops, |parts, entry| {
                let scope = match entry.element_scope {
                    Some(true) => PatternScope::Element,
                    _ => scope,
                };
                parts.visit_check(&entry.body, scope);
            }),
            Check::Assert(assertion) => {
                self.user |= assertion.reads(&["admissionInfo"]);
                self.old_object |= assertion.reads(&["oldObject"]);
                self.visit_object(|path| assertion.reads(&[&["object"], path].concat()));
            }
            Check::Cel(program) => self.visit_cel(&program.uses),
            Check::ImagesInCel(program) => self.visit_cel(&program.uses),
            Check::Images(entries) => {
                for entry in entries {
                    self.visit_image_verification(entry);
                }
            }
            Check::Manifests(verification) => {
                self.visit_attestors([&verification.attestors]);
                self.visit_texts(&verification.image);
            }
            Check::PodSecurity(_) => {}
        }
    }

    fn visit_image_verification(&mut self, entry: &ImageVerification) {
        self.visit_texts(&entry.credentials.secrets);
        self.visit_attestors(&entry.attestors);
        for attestation in &entry.attestations {
            self.visit_texts([&attestation.predicate_type]);
            self.visit_attestors(&attestation.attestors);
            for conditions in &attestation.conditions {
                self.visit_conditions(conditions);
            }
        }
        if let Some(validation) = &entry.validation {
            self.visit_texts([&validation.message]);
            self.visit_conditions(&validation.deny);
        }
    }

    fn visit_attestors<'a>(&mut self, lists: impl IntoIterator<Item = &'a AttestorSets>) {
        for sets in lists {
            if let AttestorSets::Variable(template, _) = sets {
                self.visit_templates([template]);
            }
        }
    }

    fn visit_pattern(&mut self, source: &PatternSource, scope: PatternScope) {
        match source {
            PatternSource::Fixed(pattern) => {
                self.visit_object(|path| scope == PatternScope::Object && pattern.has_field(path))
            }
            PatternSource::Variable(template) => {
                self.visit_templates([template]);
                self.visit_object(|path| {
                    scope == PatternScope::Object && template.may_have_field(path)
                });
            }
        }
    }

    fn visit_patch(&mut self, patch: &Patch) {
        match patch {
            Patch::Merge(template) => {
                self.visit_templates([template]);
                self.visit_object(|path| template.may_have_field(path));
            }
            Patch::Json(template) => self.visit_templates([template]),
            Patch::ForEach(loops) => {
                self.visit_loops(loops, |parts, entry| parts.visit_patch(&entry.body))
            }
            Patch::Cel(program) => self.visit_cel(&program.uses),
        }
    }

    fn visit_output(&mut self, Output { address, content }: &Output) {
        self.visit_address(address);
        match content {
            Content::Data(data) => self.visit_templates([data]),
            Content::Clone { namespace, name } => self.visit_texts([namespace, name]),
            Content::CloneList {
                namespace,
                kinds,
                selector,
            } => {
                self.visit_texts([namespace].into_iter().chain(kinds));
                self.visit_templates(selector);
            }
        }
    }
}
