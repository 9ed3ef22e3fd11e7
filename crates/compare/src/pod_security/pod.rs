//! A view of a Pod that knows where each part is, so that checks can report violations.

use std::rc::Rc;

use lintel_object::kinds::CONTAINER_LISTS;
use lintel_object::{FieldPath, Fields};
use serde_json::Value;

use super::{Actual, Violation};

/// A Pod or Pod template, with the version of the standards that it is checked against.
pub struct Pod<'a> {
    pub root: Section<'a>,
    pub spec: Section<'a>,
    /// Init, regular and ephemeral containers, in that order.
    pub containers: Vec<Section<'a>>,
    /// The `x` in Kubernetes `1.x`.
    pub minor_version: u32,
}

/// A map inside a Pod, such as a container or a volume.
#[derive(Clone)]
pub struct Section<'a> {
    pub value: &'a Value,
    place: Place<'a>,
    /// The image of the container that this section belongs to, if any.
    image: Option<&'a str>,
}

/// Where a section is. Its path is only built for a violation.
#[derive(Clone)]
enum Place<'a> {
    Keys(&'static [&'static str]),
    /// The item at `index` of the list at `keys` in `parent`.
    Item {
        parent: Rc<Section<'a>>,
        keys: &'static [&'static str],
        index: usize,
    },
}

impl<'a> Pod<'a> {
    pub fn new(object: &'a Value, minor_version: u32) -> Self {
        let root = Section {
            value: object,
            place: Place::Keys(&[]),
            image: None,
        };
        let spec = Section {
            value: object.at(&["spec"]),
            place: Place::Keys(&["spec"]),
            image: None,
        };
        let containers = CONTAINER_LISTS
            .as_slice()
            .chunks(1)
            .flat_map(|list| spec.items(list))
            .map(|container| Section {
                image: Some(container.value.text(&["image"])),
                ..container
            })
            .collect();
        Self {
            root,
            spec,
            containers,
            minor_version,
        }
    }

    /// Returns the sections that can have a `securityContext`.
    pub fn spec_and_containers(&self) -> impl Iterator<Item = &Section<'a>> {
        std::iter::once(&self.spec).chain(&self.containers)
    }

    /// Returns the containers that the Linux-only checks apply to.
    pub fn linux_containers(&self) -> &[Section<'a>] {
        if self.is_windows() {
            &[]
        } else {
            &self.containers
        }
    }

    /// The standards exempt Windows Pods from the Linux-only checks since 1.25.
    pub fn is_windows(&self) -> bool {
        self.minor_version >= 25 && self.spec.value.text(&["os", "name"]) == "windows"
    }

    /// Root in a user namespace is not root on the node, so the standards relax some checks for
    /// such Pods since 1.35.
    pub fn has_user_namespace(&self) -> bool {
        self.minor_version >= 35 && self.spec.value.at(&["hostUsers"]) == false
    }

    /// Returns a violation wherever the Pod or a container sets the field at `keys` to a value that
    /// is not allowed.
    pub fn disallowed_values(
        &self,
        keys: &[&str],
        expected: &'static str,
        is_allowed: fn(&Value) -> bool,
    ) -> Vec<Violation<'a>> {
        self.spec_and_containers()
            .filter_map(|section| section.forbid(keys, expected, |value| !is_allowed(value)))
            .collect()
    }

    /// Returns a violation for each container that neither sets the field at `keys` nor inherits an
    /// allowed value from the Pod.
    pub fn missing_values(
        &self,
        keys: &[&str],
        expected: &'static str,
        is_allowed: fn(&Value) -> bool,
    ) -> Vec<Violation<'a>> {
        if is_allowed(self.spec.value.at(keys)) {
            return Vec::new();
        }
        self.containers
            .iter()
            .filter(|container| container.value.at(keys).is_null())
            .map(|container| container.violation(keys, expected, Actual::Missing))
            .collect()
    }
}

impl<'a> Section<'a> {
    /// Returns a section for each item of the list at `keys`.
    pub fn items(&self, keys: &'static [&'static str]) -> Vec<Self> {
        let parent = Rc::new(self.clone());
        let to_section = |(index, value)| Self {
            value,
            place: Place::Item {
                parent: parent.clone(),
                keys,
                index,
            },
            image: self.image,
        };
        self.value
            .list(keys)
            .iter()
            .enumerate()
            .map(to_section)
            .collect()
    }

    fn path(&self) -> FieldPath {
        match &self.place {
            Place::Keys(keys) => FieldPath::from_keys(keys),
            Place::Item {
                parent,
                keys,
                index,
            } => {
                let list = parent.path().join(&FieldPath::from_keys(keys));
                list.item(*index, self.value)
            }
        }
    }

    pub fn violation(
        &self,
        keys: &[&str],
        expected: &'static str,
        actual: Actual,
    ) -> Violation<'a> {
        Violation {
            path: self.path().join(&FieldPath::from_keys(keys)),
            expected,
            actual,
            image: self.image,
        }
    }

    /// Returns a violation if the field at `keys` is set to a forbidden value.
    pub fn forbid(
        &self,
        keys: &[&str],
        expected: &'static str,
        is_forbidden: impl Fn(&Value) -> bool,
    ) -> Option<Violation<'a>> {
        let value = self.value.at(keys);
        if value.is_null() || !is_forbidden(value) {
            return None;
        }
        Some(self.violation(keys, expected, Actual::Value(value.clone())))
    }

    pub fn forbid_true(&self, keys: &[&str]) -> Option<Violation<'a>> {
        self.forbid(keys, "false or nothing", |value| value == true)
    }
}
