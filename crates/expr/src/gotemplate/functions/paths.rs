//! Paths and URLs.

use lintel_object::{Fields, clean_path};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::{Call, Data, Function, Returned, function, made};

pub const ALL: &[Function] = &[
    function("base osBase", "string", |call| {
        let last = call.text(0).rsplit('/').find(|segment| !segment.is_empty());
        made(last.unwrap_or(if call.text(0).is_empty() { "." } else { "/" }))
    }),
    function("dir osDir", "string", |call| {
        made(clean_path(call.text(0).trim_end_matches(|c| c != '/')))
    }),
    function("clean osClean", "string", |call| {
        made(clean_path(call.text(0)))
    }),
    function("ext osExt", "string", |call| {
        let extension = call
            .text(0)
            .rfind(['.', '/'])
            .map(|at| call.text(0).split_at(at).1);
        made(
            extension
                .filter(|it| it.starts_with('.'))
                .unwrap_or_default(),
        )
    }),
    function("isAbs osIsAbs", "string", |call| {
        made(call.text(0).starts_with('/'))
    }),
    function("urlParse", "string", parse_url),
    function("urlJoin", "map", join_url),
];

fn parse_url(call: &Call) -> Returned {
    let (rest, fragment) = call.text(0).split_once('#').unwrap_or((call.text(0), ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let is_scheme = |word: &str| {
        word.starts_with(char::is_alphabetic)
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = rest
        .split_once(':')
        .filter(|(word, _)| is_scheme(word))
        .unwrap_or(("", rest));
    let (opaque, rest) = if scheme.is_empty() || rest.starts_with('/') {
        ("", rest)
    } else {
        (rest, "")
    };
    let (authority, path) = rest.strip_prefix("//").map_or(("", rest), |rest| {
        rest.split_at(rest.find('/').unwrap_or(rest.len()))
    });
    let (userinfo, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let hostname = host
        .rsplit_once(':')
        .filter(|(_, port)| !port.ends_with(']'))
        .map_or(host, |(name, _)| name);
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    Ok(Data::map([
        ("scheme", &*scheme.to_lowercase()),
        ("userinfo", userinfo),
        ("host", host),
        ("hostname", hostname.trim_matches(['[', ']'])),
        ("path", &decoded(path)),
        ("query", query),
        ("opaque", opaque),
        ("fragment", &decoded(fragment)),
    ]))
}

fn join_url(call: &Call) -> Returned {
    const ESCAPED: &AsciiSet = &CONTROLS
        .add(b' ')
        .add(b'"')
        .add(b'#')
        .add(b'%')
        .add(b'<')
        .add(b'>')
        .add(b'?');
    let parts = call.any(0).to_json(call.runtime)?;
    let part = |name| parts.text(&[name]);
    let marked = |before, text: &str, after| {
        if text.is_empty() {
            String::new()
        } else {
            [before, text, after].concat()
        }
    };
    let escaped = |name| utf8_percent_encode(part(name), ESCAPED).to_string();
    let authority = marked(
        "//",
        &(marked("", part("userinfo"), "@") + part("host")),
        "",
    );
    let path = marked(
        if authority.is_empty() || part("path").starts_with('/') {
            ""
        } else {
            "/"
        },
        &escaped("path"),
        "",
    );
    let middle = if part("opaque").is_empty() {
        authority + &path
    } else {
        part("opaque").into()
    };
    let query = marked("?", part("query"), "");
    let fragment = marked("#", &escaped("fragment"), "");
    made([marked("", part("scheme"), ":"), middle, query, fragment].concat())
}
