//! Reads the `urlPath` of an `apiCall` as the API server's authorizer would.

use lintel_expr::variables::Text;
use percent_encoding::percent_decode_str;

use super::ANY;

/// The resource that a path addresses. A variable appears as [`ANY`].
pub struct ApiPath {
    pub group: String,
    /// The plural, followed by any subresource.
    pub resource: String,
    /// `None` for a collection.
    pub name: Option<String>,
    pub has_variables: bool,
}

impl ApiPath {
    /// Returns `None` for the path of an API version, such as `/api/v1`, which has no resource.
    pub fn parse(url_path: &Text) -> Option<Self> {
        let url_path = url_path.with_placeholders(ANY);
        let (path, _query) = url_path.split_once('?').unwrap_or((&url_path, ""));
        let path = percent_decode_str(path).decode_utf8_lossy();
        let segments: Vec<_> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();

        // A variable may contain slashes. If one comes this early, the path could address anything.
        let (group, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] if !version.contains(ANY) => ("", rest),
            ["apis", group, version, rest @ ..] if !version.contains(ANY) => (*group, rest),
            _ => (ANY, [ANY].as_slice()),
        };
        let (plural, rest) = match rest {
            ["namespaces", _, plural, rest @ ..] | [plural, rest @ ..] => (*plural, rest),
            [] => return None,
        };
        let resource = match rest.get(1) {
            Some(subresource) => format!("{plural}/{subresource}"),
            None => plural.to_owned(),
        };
        Some(Self {
            group: group.to_owned(),
            resource,
            name: rest.first().map(|name| (*name).to_owned()),
            has_variables: path.contains(ANY),
        })
    }

    /// Returns the verb that a GET of the path needs.
    pub fn read_verb(&self) -> &'static str {
        match self.name {
            Some(_) => "get",
            None => "list",
        }
    }
}
