//! The pieces in which a policy is evaluated.

/// A policy, one of its templates, that template in one namespace, or one object that its selector
/// picks there. In order, the parts within a part come right after it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Part {
    pub(super) template: Option<usize>,
    /// Empty for a cluster-scoped kind, and where only rendering tells the namespace.
    pub(super) namespace: Option<String>,
    pub(super) name: Option<String>,
}

impl Part {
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

    /// A namespace of a template, or an object of a namespace.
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

    /// Whether planning this part plans `other` too.
    pub fn contains(&self, other: &Self) -> bool {
        (self.template.is_none() || self.template == other.template)
            && (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.name.is_none() || self.name == other.name)
    }
}
