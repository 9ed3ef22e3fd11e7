//! Kubernetes' IP address and CIDR libraries.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::{Call, EvalResult, Function, Opaque, function, ok};
use crate::Error;

pub const ALL: &[Function] = &[
    function("ip", 1..=1, |call| ok(Opaque::Ip(parse_ip_arg(call, 0)?))),
    function("isIP", 1..=1, |call| ok(parse_ip(call.text(0)?).is_some())),
    function("ip.isCanonical", 1..=1, |call| {
        ok(parse_ip_arg(call, 0)?.to_string() == call.text(0)?)
    }),
    function(".family", 0..=0, |call| {
        ok(if ip_arg(call, 0)?.is_ipv4() { 4 } else { 6 })
    }),
    function(".isUnspecified", 0..=0, |call| {
        ok(ip_arg(call, 0)?.is_unspecified())
    }),
    function(".isLoopback", 0..=0, |call| {
        ok(ip_arg(call, 0)?.is_loopback())
    }),
    function(".isLinkLocalUnicast", 0..=0, |call| {
        ok(is_link_local_unicast(ip_arg(call, 0)?))
    }),
    function(".isLinkLocalMulticast", 0..=0, |call| {
        ok(is_link_local_multicast(ip_arg(call, 0)?))
    }),
    function(".isGlobalUnicast", 0..=0, |call| {
        ok(is_global_unicast(ip_arg(call, 0)?))
    }),
    function("cidr", 1..=1, |call| {
        ok(Opaque::Cidr(parse_cidr_arg(call, 0)?))
    }),
    function("isCIDR", 1..=1, |call| {
        ok(parse_cidr(call.text(0)?).is_some())
    }),
    function(".containsIP", 1..=1, contains_ip),
    function(".containsCIDR", 1..=1, contains_cidr),
    function(".ip", 0..=0, |call| {
        ok(Opaque::Ip(cidr_arg(call, 0)?.addr()))
    }),
    function(".masked", 0..=0, |call| {
        ok(Opaque::Cidr(cidr_arg(call, 0)?.trunc()))
    }),
    function(".prefixLength", 0..=0, |call| {
        ok(i64::from(cidr_arg(call, 0)?.prefix_len()))
    }),
];

/// The argument is an IP or a string.
fn contains_ip<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let network = cidr_arg(call, 0)?;
    let address = ip_arg(call, 1).or_else(|_| parse_ip_arg(call, 1))?;
    ok(network.contains(&address))
}

/// The argument is a CIDR or a string.
fn contains_cidr<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let network = cidr_arg(call, 0)?;
    let subnet = cidr_arg(call, 1).or_else(|_| parse_cidr_arg(call, 1))?;
    ok(network.contains(&subnet))
}

/// Rejects an IPv4-mapped IPv6 address, which could slip past a check for either family.
fn parse_ip(text: &str) -> Option<IpAddr> {
    let address: IpAddr = text.parse().ok()?;
    (address.to_canonical() == address).then_some(address)
}

fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, length_text) = text.split_once('/')?;
    let address = parse_ip(address)?;
    let length: u8 = length_text.parse().ok()?;
    // This rejects a sign and leading zeros.
    if length.to_string() != length_text {
        return None;
    }
    IpNet::new(address, length).ok()
}

fn parse_ip_arg(call: &Call, index: usize) -> Result<IpAddr, Error> {
    parse_ip(call.text(index)?).ok_or_else(|| call.error("the string is not an IP address"))
}

fn parse_cidr_arg(call: &Call, index: usize) -> Result<IpNet, Error> {
    parse_cidr(call.text(index)?)
        .ok_or_else(|| call.error("the string is not a network such as 10.0.0.0/8"))
}

fn ip_arg(call: &Call, index: usize) -> Result<IpAddr, Error> {
    match call.opaque(index)? {
        Opaque::Ip(address) => Ok(*address),
        _ => Err(call.no_overload()),
    }
}

fn cidr_arg(call: &Call, index: usize) -> Result<IpNet, Error> {
    match call.opaque(index)? {
        Opaque::Cidr(network) => Ok(*network),
        _ => Err(call.no_overload()),
    }
}

fn is_link_local_unicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_link_local_multicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(address.octets(), [224, 0, 0, _]),
        IpAddr::V6(address) => matches!(address.octets(), [0xff, scope, ..] if scope & 0xf == 2),
    }
}

fn is_global_unicast(address: IpAddr) -> bool {
    !address.is_unspecified()
        && !address.is_loopback()
        && !address.is_multicast()
        && !is_link_local_unicast(address)
        && address != Ipv4Addr::BROADCAST
}
