//! Which parts of a request a rule may read, of those that lintel does not always have at hand.

use lintel_expr::cel::Uses;
use lintel_expr::reads::Read;
use lintel_expr::variables::{Template, Text};

use super::{
    Check, Conditions, Content, ContextSource, ForEach, ObjectRef, Output, Outputs, Patch,
    PatternSource, Preconditions, RuleBody, Target, Validation,
};

const MANAGED_FIELDS: &[&str] = &["metadata", "managedFields"];
const STATUS: &[&str] = &["status"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RequestParts {
    /// The requester, or their roles.
    pub user: bool,
    pub old_object: bool,
    /// Of the object, of the old one, or of a target.
    pub managed_fields: bool,
    pub status: bool,
}

impl RequestParts {
    pub fn read_by(guard: &Preconditions, body: &RuleBody, properties: &[(String, Text)]) -> Self {
        let mut parts = Self::default();
        parts.guard(guard);
        parts.texts(properties.iter().map(|(_, text)| text));
        match body {
            RuleBody::Validate(Validation { check, message, .. }) => {
                parts.texts([message]);
                parts.check(check, true);
            }
            RuleBody::Mutate(patch) => parts.patch(patch),
            RuleBody::MutateExisting(mutation) => {
                parts.patch(&mutation.patch);
                for Target {
                    address,
                    selector,
                    guard,
                } in &mutation.targets
                {
                    parts.address(address);
                    parts.templates(selector);
                    parts.guard(guard);
                }
            }
            RuleBody::Generate(generation) => match &generation.outputs {
                Outputs::One(output) => parts.output(output),
                Outputs::ForEach(loops) => {
                    parts.loops(loops, |parts, each| parts.output(&each.body))
                }
                Outputs::Cel(program) => parts.cel(&program.uses),
            },
            RuleBody::Delete(program) => parts.cel(&program.uses),
            RuleBody::Configure(_) | RuleBody::Cleanup | RuleBody::Broken(_) => {}
        }
        parts
    }

    /// For a read of the variables.
    fn note(&mut self, read: &Read) {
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
            self.object(|path| read.touches(&[object, path].concat()));
        }
    }

    /// `reads` tells whether a field of an object is read.
    fn object(&mut self, reads: impl Fn(&[&str]) -> bool) {
        self.managed_fields |= reads(MANAGED_FIELDS);
        self.status |= reads(STATUS);
    }

    fn cel(&mut self, uses: &Uses) {
        self.user |= uses.user;
        self.old_object |= uses.old_object;
        self.managed_fields |= uses.managed_fields;
        self.status |= uses.status;
    }

    fn texts<'a>(&mut self, texts: impl IntoIterator<Item = &'a Text>) {
        for text in texts {
            text.each_read(&mut |read| self.note(read));
        }
    }

    fn templates<'a>(&mut self, templates: impl IntoIterator<Item = &'a Template>) {
        for template in templates {
            template.each_read(&mut |read| self.note(read));
        }
    }

    fn address(
        &mut self,
        ObjectRef {
            api_version,
            kind,
            namespace,
            name,
        }: &ObjectRef,
    ) {
        self.texts([api_version, kind, namespace, name]);
    }

    fn conditions(&mut self, Conditions { any, all }: &Conditions) {
        for condition in any.iter().flatten().chain(all) {
            self.templates([&condition.key, &condition.value]);
            self.texts([&condition.message]);
        }
    }

    fn guard(
        &mut self,
        Preconditions {
            context,
            preconditions,
        }: &Preconditions,
    ) {
        self.conditions(preconditions);
        for entry in context {
            self.templates(&entry.default);
            if let Some(expression) = &entry.then {
                expression.each_read(
                    !matches!(entry.source, ContextSource::Variable(None)),
                    &mut |read| self.note(read),
                );
            }
            match &entry.source {
                ContextSource::Variable(value) => self.templates(value),
                ContextSource::ConfigMap { namespace, name } => self.texts([namespace, name]),
                ContextSource::Api { path, body } => {
                    self.texts([path]);
                    self.templates(body);
                }
                ContextSource::Service {
                    url,
                    body,
                    headers,
                    ca_bundle,
                } => {
                    self.texts(
                        [url, ca_bundle]
                            .into_iter()
                            .chain(headers.iter().map(|(_, value)| value)),
                    );
                    self.templates(body);
                }
                ContextSource::Global(name) => self.texts([name]),
                ContextSource::ImageRegistry => {}
            }
        }
    }

    /// All of a list counts as read, so what is read of `element` needs no more thought.
    fn loops<B>(&mut self, loops: &[ForEach<B>], body: impl Fn(&mut Self, &ForEach<B>)) {
        for each in loops {
            for read in each.list.reads().iter() {
                self.note(read);
            }
            self.guard(&each.guard);
            body(self, each);
        }
    }

    /// `is_on_object` says that patterns may apply to the object, and not to an element.
    fn check(&mut self, check: &Check, is_on_object: bool) {
        match check {
            Check::Pattern(shape) => self.shape(shape, is_on_object),
            Check::AnyPattern(shapes) => {
                for shape in shapes.iter() {
                    self.shape(shape, is_on_object);
                }
            }
            Check::Deny(conditions) => self.conditions(conditions),
            Check::ForEach(loops) => self.loops(loops, |parts, each| {
                parts.check(&each.body, is_on_object && each.element_scope != Some(true));
            }),
            Check::Assert(assertion) => {
                self.user |= assertion.reads(&["admissionInfo"]);
                self.old_object |= assertion.reads(&["oldObject"]);
                self.object(|path| assertion.reads(&[&["object"], path].concat()));
            }
            Check::Cel(program) => self.cel(&program.uses),
            Check::PodSecurity(_) | Check::Images(_) => {}
        }
    }

    fn shape(&mut self, shape: &PatternSource, is_on_object: bool) {
        match shape {
            PatternSource::Fixed(pattern) => {
                self.object(|path| is_on_object && pattern.has_field(path))
            }
            PatternSource::Variable(template) => {
                self.templates([template]);
                self.object(|path| is_on_object && template.may_have(path));
            }
        }
    }

    fn patch(&mut self, patch: &Patch) {
        match patch {
            Patch::Merge(template) => {
                self.templates([template]);
                self.object(|path| template.may_have(path));
            }
            Patch::Json(template) => self.templates([template]),
            Patch::ForEach(loops) => self.loops(loops, |parts, each| parts.patch(&each.body)),
            Patch::Cel(program) => self.cel(&program.uses),
        }
    }

    fn output(&mut self, Output { address, content }: &Output) {
        self.address(address);
        match content {
            Content::Data(data) => self.templates([data]),
            Content::Clone { namespace, name } => self.texts([namespace, name]),
            Content::CloneList {
                namespace,
                kinds,
                selector,
            } => {
                self.texts([namespace].into_iter().chain(kinds));
                self.templates(selector);
            }
        }
    }
}
