//! URLs, IP addresses and networks.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::{Call, Evaluated, Function, Opaque, Val, function, made};
use crate::Error;

pub const ALL: &[Function] = &[
    function("url", 1..=1, |call| {
        let url = Url::parse(call.text(0)?);
        made(Opaque::Url(url.ok_or_else(|| {
            call.failed("the string is neither an absolute URL nor an absolute path")
        })?))
    }),
    function("isURL", 1..=1, |call| {
        made(Url::parse(call.text(0)?).is_some())
    }),
    function(".getScheme", 0..=0, |call| made(url(call)?.scheme.clone())),
    function(".getHost", 0..=0, |call| made(url(call)?.host.clone())),
    function(".getHostname", 0..=0, |call| {
        made(
            host_and_port(&url(call)?.host)
                .0
                .trim_matches(['[', ']'])
                .to_owned(),
        )
    }),
    function(".getPort", 0..=0, |call| {
        made(host_and_port(&url(call)?.host).1.to_owned())
    }),
    function(".getEscapedPath", 0..=0, |call| {
        made(utf8_percent_encode(&url(call)?.path, NEVER_BARE).to_string())
    }),
    function(".getQuery", 0..=0, query),
    function("ip", 1..=1, |call| {
        made(Opaque::Ip(written_address(call, 0)?))
    }),
    function("isIP", 1..=1, |call| {
        made(parse_address(call.text(0)?).is_some())
    }),
    function("ip.isCanonical", 1..=1, |call| {
        made(written_address(call, 0)?.to_string() == call.text(0)?)
    }),
    function(".family", 0..=0, |call| {
        made(if address(call, 0)?.is_ipv4() { 4 } else { 6 })
    }),
    function(".isUnspecified", 0..=0, |call| {
        made(address(call, 0)?.is_unspecified())
    }),
    function(".isLoopback", 0..=0, |call| {
        made(address(call, 0)?.is_loopback())
    }),
    function(".isLinkLocalUnicast", 0..=0, |call| {
        made(is_link_local(address(call, 0)?))
    }),
    function(".isLinkLocalMulticast", 0..=0, |call| {
        made(match address(call, 0)? {
            IpAddr::V4(address) => matches!(address.octets(), [224, 0, 0, _]),
            IpAddr::V6(address) => {
                matches!(address.octets(), [0xff, scope, ..] if scope & 0xf == 2)
            }
        })
    }),
    function(".isGlobalUnicast", 0..=0, |call| {
        let it = address(call, 0)?;
        let is_broadcast = it == IpAddr::from([255; 4]);
        made(
            !(it.is_unspecified()
                || it.is_loopback()
                || it.is_multicast()
                || is_link_local(it)
                || is_broadcast),
        )
    }),
    function("cidr", 1..=1, |call| {
        made(Opaque::Cidr(written_network(call, 0)?))
    }),
    function("isCIDR", 1..=1, |call| {
        made(parse_network(call.text(0)?).is_some())
    }),
    function(".containsIP", 1..=1, |call| {
        made(network(call, 0)?.contains(&address(call, 1).or_else(|_| written_address(call, 1))?))
    }),
    function(".containsCIDR", 1..=1, |call| {
        made(network(call, 0)?.contains(&network(call, 1).or_else(|_| written_network(call, 1))?))
    }),
    function(".ip", 0..=0, |call| {
        made(Opaque::Ip(network(call, 0)?.addr()))
    }),
    function(".masked", 0..=0, |call| {
        made(Opaque::Cidr(network(call, 0)?.trunc()))
    }),
    function(".prefixLength", 0..=0, |call| {
        made(i64::from(network(call, 0)?.prefix_len()))
    }),
];

const NEVER_BARE: &AsciiSet = &CONTROLS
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

#[derive(Default, PartialEq)]
pub struct Url {
    scheme: String,
    /// With its port.
    host: String,
    path: String,
    query: String,
}

impl Url {
    /// Accepts what Go's `ParseRequestURI` does.
    pub fn parse(text: &str) -> Option<Self> {
        let bare = text.split_once('#').map_or(text, |(bare, _)| bare);
        let (bare, query) = bare.split_once('?').unwrap_or((bare, ""));
        let is_scheme = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphabetic())
                && word
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let (scheme, rest) = bare
            .split_once(':')
            .filter(|(scheme, _)| is_scheme(scheme))
            .unwrap_or(("", bare));
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None if rest.starts_with('/') => ("", rest),
            None if scheme.is_empty() => return None,
            None => ("", ""),
        };
        let host = authority
            .rsplit_once('@')
            .map_or(authority, |(_, host)| host);
        let is_escape = |after: &str| {
            after
                .get(..2)
                .is_some_and(|it| it.chars().all(|c| c.is_ascii_hexdigit()))
        };
        let is_sound = !text.contains(|c: char| c.is_ascii_control())
            && !authority.contains([' ', '\\', '^', '`', '{', '|', '}'])
            && host.starts_with('[') == host.contains(']')
            && host_and_port(host).1.chars().all(|c| c.is_ascii_digit())
            && path.split('%').skip(1).all(is_escape);
        is_sound.then(|| Self {
            scheme: scheme.to_lowercase(),
            host: host.into(),
            path: path.into(),
            query: query.into(),
        })
    }
}

fn host_and_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .unwrap_or((host, ""))
}

fn url<'c>(call: &Call<'c, '_>) -> Result<&'c Url, Error> {
    let Opaque::Url(url) = call.opaque(0)? else {
        return Err(call.misapplied());
    };
    call.meter()
        .spend_on_text(url.scheme.len() + url.host.len() + url.path.len() + url.query.len())
        .map(|()| url)
}

fn query<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let decoded = |text: &str| {
        percent_decode_str(&text.replace('+', " "))
            .decode_utf8_lossy()
            .into_owned()
    };
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for pair in url(call)?
        .query
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.contains(';'))
    {
        call.meter().spend(1)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        values
            .entry(decoded(key))
            .or_default()
            .push(Val::from(decoded(value)));
    }
    Ok(Val::map(
        values
            .into_iter()
            .map(|(key, values)| (key.into(), Val::list(values))),
    ))
}

/// An IPv4 address in the form of an IPv6 one is refused, as it could slip past a check for either.
fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse()
        .ok()
        .filter(|address: &IpAddr| address.to_canonical() == *address)
}

fn parse_network(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    IpNet::new(
        parse_address(address)?,
        length
            .parse()
            .ok()
            .filter(|it: &u8| it.to_string() == length)?,
    )
    .ok()
}

fn written_address(call: &Call, at: usize) -> Result<IpAddr, Error> {
    parse_address(call.text(at)?).ok_or_else(|| call.failed("the string is not an IP address"))
}

fn written_network(call: &Call, at: usize) -> Result<IpNet, Error> {
    parse_network(call.text(at)?)
        .ok_or_else(|| call.failed("the string is not a network such as 10.0.0.0/8"))
}

fn address(call: &Call, at: usize) -> Result<IpAddr, Error> {
    if let Opaque::Ip(address) = call.opaque(at)? {
        Ok(*address)
    } else {
        Err(call.misapplied())
    }
}

fn network(call: &Call, at: usize) -> Result<IpNet, Error> {
    if let Opaque::Cidr(network) = call.opaque(at)? {
        Ok(*network)
    } else {
        Err(call.misapplied())
    }
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}
