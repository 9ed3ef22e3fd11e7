//! Which requests a rule or an exception is about.

use std::collections::BTreeMap;

use lintel_object::kinds::KindSelector;
use lintel_object::selector::Selector;
use serde::Deserialize;

/// In the order in which a webhook configuration lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Connect,
    Create,
    Delete,
    Update,
}

impl Operation {
    pub const ALL: [Self; 4] = [Self::Connect, Self::Create, Self::Delete, Self::Update];

    pub fn name(self) -> &'static str {
        match self {
            Self::Connect => "CONNECT",
            Self::Create => "CREATE",
            Self::Delete => "DELETE",
            Self::Update => "UPDATE",
        }
    }
}

/// With no filters, nothing is selected.
#[derive(Debug, Default)]
pub struct Filters {
    pub filters: Vec<Filter>,
    /// Whether all must hold, or one.
    pub needs_all: bool,
}

/// Every part that is given must hold.
#[derive(Debug, Default, PartialEq)]
pub struct Filter {
    pub kinds: Vec<KindSelector>,
    pub operations: Vec<Operation>,
    pub names: Vec<String>,
    pub namespaces: Vec<String>,
    pub annotations: BTreeMap<String, String>,
    pub selector: Option<Selector>,
    pub namespace_selector: Option<Selector>,
    pub subjects: Vec<Subject>,
    pub roles: Vec<String>,
    pub cluster_roles: Vec<String>,
}

/// A wildcard. A service account is the user `system:serviceaccount:NAMESPACE:NAME`.
#[derive(Debug, PartialEq)]
pub enum Subject {
    User(String),
    Group(String),
}

impl Filter {
    pub fn reads_user(&self) -> bool {
        !(self.subjects.is_empty() && self.roles.is_empty() && self.cluster_roles.is_empty())
    }
}

impl Filters {
    pub fn kinds(&self) -> impl Iterator<Item = &KindSelector> {
        self.filters.iter().flat_map(|filter| &filter.kinds)
    }
}
