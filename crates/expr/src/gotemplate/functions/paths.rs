//! Functions on file paths and URLs.

use lintel_object::{Fields, clean_path};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::{Call, CallResult, Data, Function, function, ok};

pub const ALL: &[Function] = &[
    function("base osBase", "string", base),
    function("dir osDir", "string", |call| {
        ok(clean_path(call.text(0).trim_end_matches(|c| c != '/')))
    }),
    function("clean osClean", "string", |call| {
        ok(clean_path(call.text(0)))
    }),
    function("ext osExt", "string", extension),
    function("isAbs osIsAbs", "string", |call| {
        ok(call.text(0).starts_with('/'))
    }),
    function("urlParse", "string", parse_url),
    function("urlJoin", "map", join_url),
];

const ESCAPED_IN_URL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?');

fn base(call: &Call) -> CallResult {
    let path = call.text(0);
    if path.is_empty() {
        return ok(".");
    }
    let last = path.rsplit('/').find(|segment| !segment.is_empty());
    ok(last.unwrap_or("/"))
}

/// Returns the suffix of the last segment, from its last dot on.
fn extension(call: &Call) -> CallResult {
    let path = call.text(0);
    let suffix = path.rfind(['.', '/']).and_then(|start| path.get(start..));
    match suffix {
        Some(suffix) if suffix.starts_with('.') => ok(suffix),
        _ => ok(""),
    }
}

fn parse_url(call: &Call) -> CallResult {
    let url = call.text(0);
    let (rest, fragment) = url.split_once('#').unwrap_or((url, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (scheme, rest) = match rest.split_once(':') {
        Some((scheme, rest)) if is_scheme(scheme) => (scheme, rest),
        _ => ("", rest),
    };

    // In a URL such as `mailto:name`, everything after the scheme is opaque.
    let is_opaque = !scheme.is_empty() && !rest.starts_with('/');
    let (opaque, rest) = if is_opaque { (rest, "") } else { ("", rest) };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    let (userinfo, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let hostname = match host.rsplit_once(':') {
        Some((name, port)) if !port.ends_with(']') => name,
        _ => host,
    };

    let unescape = |text| percent_decode_str(text).decode_utf8_lossy();
    Ok(Data::map([
        ("scheme", &*scheme.to_lowercase()),
        ("userinfo", userinfo),
        ("host", host),
        ("hostname", hostname.trim_matches(['[', ']'])),
        ("path", &unescape(path)),
        ("query", query),
        ("opaque", opaque),
        ("fragment", &unescape(fragment)),
    ]))
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

/// Builds a URL from a map with the keys that `urlParse` returns.
fn join_url(call: &Call) -> CallResult {
    let parts = call.value(0).to_json(call.runtime)?;
    let scheme = parts.text(&["scheme"]);
    let opaque = parts.text(&["opaque"]);
    let userinfo = parts.text(&["userinfo"]);
    let host = parts.text(&["host"]);
    let path = parts.text(&["path"]);
    let query = parts.text(&["query"]);
    let fragment = parts.text(&["fragment"]);

    let mut url = String::new();
    if !scheme.is_empty() {
        url.extend([scheme, ":"]);
    }
    if opaque.is_empty() {
        if !userinfo.is_empty() || !host.is_empty() {
            url += "//";
            if !userinfo.is_empty() {
                url.extend([userinfo, "@"]);
            }
            url += host;
            if !path.is_empty() && !path.starts_with('/') {
                url.push('/');
            }
        }
        url.extend(utf8_percent_encode(path, ESCAPED_IN_URL));
    } else {
        url += opaque;
    }
    if !query.is_empty() {
        url.extend(["?", query]);
    }
    if !fragment.is_empty() {
        url.push('#');
        url.extend(utf8_percent_encode(fragment, ESCAPED_IN_URL));
    }
    ok(url)
}
