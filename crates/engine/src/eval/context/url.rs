//! Builds the URLs of `apiCall` entries, whose variables the requester may control.

use lintel_expr::Error;
use lintel_expr::variables::Text;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::eval::scope::Scope;

/// The characters that are escaped everywhere, even in the policy's own text.
const ESCAPED_ALWAYS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'`')
    .add(b'\\')
    .add(b'^');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED_ALWAYS.add(b'%').add(b'?').add(b'@');
const ESCAPED_IN_QUERY: &AsciiSet = &ESCAPED_ALWAYS.add(b'%').add(b'&').add(b'+').add(b';');

/// Substitutes the variables in a URL, and escapes each value so that it stays in its part: a value
/// in the path cannot start a query, and a value in the query cannot start another parameter.
///
/// `/` and `=` are kept, as in `apps/v1` and `app=shop`. A variable at the very start may be the
/// whole URL, so it is not confined to a part.
pub fn render(template: &Text, scope: &Scope) -> Result<String, Error> {
    let url = template.render_with(scope, append_escaped)?;
    Ok(utf8_percent_encode(url.trim(), ESCAPED_ALWAYS).to_string())
}

fn append_escaped(url: &mut String, value: &str) {
    if url.is_empty() {
        url.push_str(value);
    } else if ends_in_selector_value(url) {
        // A `,` would start another requirement, and so narrow the list that the rule sees.
        let escaped = value
            .replace('\\', r"\\")
            .replace(',', r"\,")
            .replace('=', r"\=");
        url.extend(utf8_percent_encode(&escaped, ESCAPED_IN_QUERY));
    } else if url.contains('?') {
        url.extend(utf8_percent_encode(value, ESCAPED_IN_QUERY));
    } else {
        url.extend(utf8_percent_encode(value, ESCAPED_IN_PATH));
    }
}

/// Whether the URL ends after the `=` of a requirement in `labelSelector` or `fieldSelector`.
fn ends_in_selector_value(url: &str) -> bool {
    let Some((_, query)) = url.split_once('?') else {
        return false;
    };
    let last_parameter = query.rsplit('&').next().unwrap_or_default();
    let Some((name, selector)) = last_parameter.split_once('=') else {
        return false;
    };
    let selector = percent_decode_str(selector).decode_utf8_lossy();
    let last_requirement = selector.rsplit(',').next().unwrap_or_default();
    name.ends_with("Selector") && last_requirement.contains('=')
}

/// The namespace whose resources an API path reads, or `None` for any other path. A path with `.`
/// or `..` is an error, because it could resolve to anywhere.
pub fn namespace_of_api_path(url: &str) -> Result<Option<String>, Error> {
    let path = url.split_once('?').map_or(url, |(path, _)| path);
    let path = percent_decode_str(path).decode_utf8_lossy();
    let segments: Vec<_> = path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect();
    if segments
        .iter()
        .any(|segment| matches!(*segment, "." | ".."))
    {
        return Err(Error::invalid("an API path cannot hold `.` or `..`"));
    }

    match *segments.as_slice() {
        ["api", _, "namespaces", namespace, _, ..]
        | ["apis", _, _, "namespaces", namespace, _, ..] => Ok(Some(namespace.into())),
        _ => Ok(None),
    }
}
