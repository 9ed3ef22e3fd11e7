//! Kubernetes' URL library.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::{Call, EvalResult, Function, Opaque, Val, function, ok};
use crate::Error;

pub const ALL: &[Function] = &[
    function("url", 1..=1, new_url),
    function("isURL", 1..=1, |call| {
        ok(Url::parse(call.text(0)?).is_some())
    }),
    function(".getScheme", 0..=0, |call| ok(url(call)?.scheme.clone())),
    function(".getHost", 0..=0, |call| ok(url(call)?.host.clone())),
    function(".getHostname", 0..=0, get_hostname),
    function(".getPort", 0..=0, get_port),
    function(".getEscapedPath", 0..=0, get_escaped_path),
    function(".getQuery", 0..=0, get_query),
];

const ESCAPED_IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// The parts of a URL that expressions can read.
#[derive(Default, PartialEq)]
pub struct Url {
    scheme: String,
    /// Includes the port.
    host: String,
    path: String,
    query: String,
}

impl Url {
    /// Parses an absolute URL or an absolute path, like Go's `ParseRequestURI`.
    pub fn parse(text: &str) -> Option<Self> {
        let (rest, _fragment) = text.split_once('#').unwrap_or((text, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (scheme, rest) = match rest.split_once(':') {
            Some((scheme, rest)) if is_scheme(scheme) => (scheme, rest),
            _ => ("", rest),
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None if rest.starts_with('/') => ("", rest),
            None if scheme.is_empty() => return None,
            // An opaque URL, such as `mailto:name`.
            None => ("", ""),
        };
        let (_userinfo, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (_, port) = split_host_port(host);

        let is_valid = !text.contains(|c: char| c.is_ascii_control())
            && !authority.contains([' ', '\\', '^', '`', '{', '|', '}'])
            && host.starts_with('[') == host.contains(']')
            && port.chars().all(|c| c.is_ascii_digit())
            && has_valid_escapes(path);
        if !is_valid {
            return None;
        }
        Some(Self {
            scheme: scheme.to_lowercase(),
            host: host.into(),
            path: path.into(),
            query: query.into(),
        })
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

/// Whether every `%` is followed by two hexadecimal digits.
fn has_valid_escapes(path: &str) -> bool {
    path.split('%').skip(1).all(|after_percent| {
        let digits = after_percent.get(..2);
        digits.is_some_and(|digits| digits.chars().all(|c| c.is_ascii_hexdigit()))
    })
}

/// A colon inside the brackets of an IPv6 address does not start a port.
fn split_host_port(host: &str) -> (&str, &str) {
    match host.rsplit_once(':') {
        Some((name, port)) if !port.contains(']') => (name, port),
        _ => (host, ""),
    }
}

fn new_url<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let url = Url::parse(call.text(0)?).map(Opaque::Url);
    call.require(
        url,
        "the string is neither an absolute URL nor an absolute path",
    )
}

/// Returns the receiver as a URL, and charges for one pass over it.
fn url<'c>(call: &Call<'c, '_>) -> Result<&'c Url, Error> {
    let Opaque::Url(url) = call.opaque(0)? else {
        return Err(call.no_overload());
    };
    let bytes = url.scheme.len() + url.host.len() + url.path.len() + url.query.len();
    call.meter().spend_on_text(bytes)?;
    Ok(url)
}

fn get_hostname<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let (name, _) = split_host_port(&url(call)?.host);
    ok(name.trim_matches(['[', ']']).to_owned())
}

fn get_port<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let (_, port) = split_host_port(&url(call)?.host);
    ok(port.to_owned())
}

fn get_escaped_path<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    ok(utf8_percent_encode(&url(call)?.path, ESCAPED_IN_PATH).to_string())
}

/// Returns a map from each query parameter to the list of its values.
fn get_query<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let mut parameters = BTreeMap::<String, Vec<Val>>::new();
    for pair in url(call)?.query.split('&') {
        // Go's parser also skips a pair with a semicolon.
        if pair.is_empty() || pair.contains(';') {
            continue;
        }
        call.meter().spend(1)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let values = parameters.entry(query_unescape(key)).or_default();
        values.push(query_unescape(value).into());
    }

    let entries = parameters
        .into_iter()
        .map(|(key, values)| (key.into(), Val::list(values)));
    Ok(Val::map(entries))
}

fn query_unescape(text: &str) -> String {
    percent_decode_str(&text.replace('+', " "))
        .decode_utf8_lossy()
        .into_owned()
}
