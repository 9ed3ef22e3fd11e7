//! The units in which a policy is evaluated.

/// A node in the tree of a policy's targets. The levels are the policy, one of its templates, that
/// template in one namespace, and one object that its `objectSelector` matches there.
///
/// A part's descendants sort directly after it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Part {
    pub(super) template: Option<usize>,
    /// The string is empty for a cluster-scoped kind, and if only rendering gives the namespace.
    pub(super) namespace: Option<String>,
    pub(super) name: Option<String>,
}

impl Part {
    /// The whole policy.
    pub const POLICY: Self = Self {
        template: None,
        namespace: None,
        name: None,
    };

    pub fn template(index: usize) -> Self {
        Self {
            template: Some(index),
            ..Self::POLICY
        }
    }

    /// The part one level down: a template's namespace, or a namespace's object.
    pub(super) fn child(&self, name: &str) -> Self {
        match self.namespace {
            None => Self {
                namespace: Some(name.into()),
                ..self.clone()
            },
            Some(_) => Self {
                name: Some(name.into()),
                ..self.clone()
            },
        }
    }

    /// Whether `other` is this part or one of its descendants.
    pub fn contains(&self, other: &Self) -> bool {
        (self.template.is_none() || self.template == other.template)
            && (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.name.is_none() || self.name == other.name)
    }
}
