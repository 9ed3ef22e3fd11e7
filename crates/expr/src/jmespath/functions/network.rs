//! Addresses.

use std::net::IpAddr;

use lintel_object::Fields;

use super::{Call, Function, Returned, function, made};
use crate::lookup::Lookup;

pub const ALL: &[Function] = &[function(
    "is_external_url(string) boolean",
    "Whether the host has no loopback or private address.",
    is_external_url,
)];

fn is_external_url<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    let url: http::Uri = call.text(0)?.parse().map_err(|_| call.wrong(0, "a URL"))?;
    let host = url
        .host()
        .ok_or_else(|| call.wrong(0, "a URL with a host"))?
        .trim_matches(['[', ']']);
    let addresses: Vec<IpAddr> = match host.parse() {
        Ok(address) => vec![address],
        Err(_) => {
            let resolved = call.runtime().look_up(Lookup::Host(host.into()))?;
            resolved
                .list(&[])
                .iter()
                .filter_map(|address| address.as_str()?.parse().ok())
                .collect()
        }
    };
    made(
        !addresses
            .iter()
            .any(|address| match address.to_canonical() {
                IpAddr::V4(address) => address.is_loopback() || address.is_private(),
                IpAddr::V6(address) => address.is_loopback() || address.is_unique_local(),
            }),
    )
}
