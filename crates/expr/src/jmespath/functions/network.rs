//! Functions on URLs and IP addresses.

use std::net::IpAddr;

use lintel_object::Fields;

use super::{Call, EvalResult, Function, function, ok};
use crate::lookup::Lookup;

pub const ALL: &[Function] = &[function(
    "is_external_url(string) boolean",
    "Whether the host has no loopback or private address.",
    is_external_url,
)];

fn is_external_url<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let url: http::Uri = call
        .text(0)?
        .parse()
        .map_err(|_| call.argument_error(0, "a URL"))?;
    let Some(host) = url.host() else {
        return Err(call.argument_error(0, "a URL with a host"));
    };
    let host = host.trim_matches(['[', ']']);
    if let Ok(address) = host.parse() {
        return ok(!is_internal(address));
    }

    let resolved = call.runtime().look_up(Lookup::Host(host.into()))?;
    let mut addresses = resolved
        .list(&[])
        .iter()
        .filter_map(|address| address.as_str()?.parse().ok());
    ok(!addresses.any(is_internal))
}

fn is_internal(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_loopback() || address.is_private(),
        IpAddr::V6(address) => address.is_loopback() || address.is_unique_local(),
    }
}
