//! The `match` and `exclude` filters of a rule or an exception.

use std::collections::BTreeMap;

use lintel_object::kinds::KindSelector;
use lintel_object::selector::Selector;
use serde::Deserialize;

/// The operation of an admission request. The variants sort as a webhook configuration lists them.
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

/// A `match` or `exclude` block. With no filters, it matches nothing.
#[derive(Debug, Default)]
pub struct Filters {
    pub filters: Vec<Filter>,
    /// Whether all of the filters must match (`all`), or only one (`any`).
    pub needs_all: bool,
}

/// An entry of `any` or `all`. A request must match each of its fields that is not empty.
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

/// A user or group name, which may contain wildcards. A ServiceAccount is the user
/// `system:serviceaccount:NAMESPACE:NAME`.
#[derive(Debug, PartialEq)]
pub enum Subject {
    User(String),
    Group(String),
}

impl Filter {
    /// Whether it matches by the requester, whom only an admission request has.
    pub fn reads_user(&self) -> bool {
        !(self.subjects.is_empty() && self.roles.is_empty() && self.cluster_roles.is_empty())
    }
}

impl Filters {
    pub fn kinds(&self) -> impl Iterator<Item = &KindSelector> {
        self.filters.iter().flat_map(|filter| &filter.kinds)
    }
}
