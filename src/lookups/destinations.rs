//! Decides which URLs and addresses a policy may call.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use http::Uri;
use http::uri::Authority;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

use super::Error;

/// The feature of a policy that makes a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    /// `apiCall.service`, in a rule or in a GlobalContextEntry.
    ApiCall,
    /// CEL's `http`.
    Http,
}

/// Where calls may go. By default, that is anywhere but this host and the metadata services of
/// cloud providers.
#[derive(Clone, Debug, Default)]
pub struct Destinations {
    /// If this is not empty, it replaces the default: only these networks are allowed.
    pub allowed: Vec<IpNet>,
    /// These are blocked even if they are also allowed.
    pub blocked: Vec<IpNet>,
    /// If this is not empty, CEL's `http` may call only these URLs.
    pub http_allowlist: Vec<UrlPrefix>,
    /// If this is not empty, it replaces the default for CEL's `http`.
    pub http_blocklist: Vec<BlockedHost>,
}

impl Destinations {
    /// Checks a URL before its host is resolved.
    pub(super) fn check_url(&self, url: &Uri, caller: Caller) -> Result<(), Error> {
        if caller == Caller::ApiCall {
            return Ok(());
        }
        let host = host_name(url.host().unwrap_or_default());
        let is_named =
            |entry: &BlockedHost| matches!(entry, BlockedHost::Name(name) if *name == host);
        if self.http_blocklist.iter().any(is_named) {
            return Err(Error::InBlocklist(host));
        }
        let prefixes = &self.http_allowlist;
        if !prefixes.is_empty() && !prefixes.iter().any(|prefix| prefix.covers(url)) {
            return Err(Error::NotInAllowlist(host));
        }
        Ok(())
    }

    /// Checks one of the addresses that a URL's host resolves to.
    pub(super) fn check_address(&self, address: IpAddr, caller: Caller) -> Result<(), Error> {
        let address = address.to_canonical();
        let forms = [address, translated(address)];
        let is_in = |network: &IpNet| forms.iter().any(|form| network.contains(form));

        let blocklist = match caller {
            Caller::ApiCall => &[][..],
            Caller::Http => &self.http_blocklist,
        };
        let is_listed = |entry| matches!(entry, &BlockedHost::Network(network) if is_in(&network));
        if blocklist.iter().any(is_listed) {
            return Err(Error::InBlocklist(address.to_string()));
        }

        let is_allowed = if self.allowed.is_empty() {
            !blocklist.is_empty() || !forms.into_iter().any(is_local_or_metadata)
        } else {
            self.allowed
                .iter()
                .any(|network| network.contains(&address))
        };
        if !is_allowed || self.blocked.iter().any(is_in) {
            return Err(Error::BlockedAddress(address));
        }
        Ok(())
    }

    /// Checks an address that a policy or an image leads to, as for `apiCall.service`.
    pub fn check_registry_address(&self, address: IpAddr) -> Result<(), Error> {
        self.check_address(address, Caller::ApiCall)
    }

    /// Checks an address that the operator chose, which may be a sidecar on loopback and need not
    /// be among the allowed networks.
    pub fn check_operator_address(&self, address: IpAddr) -> Result<(), Error> {
        let address = address.to_canonical();
        let is_blocked = |form: IpAddr| {
            is_metadata(form) || self.blocked.iter().any(|network| network.contains(&form))
        };
        if is_blocked(address) || is_blocked(translated(address)) {
            return Err(Error::BlockedAddress(address));
        }
        Ok(())
    }
}

/// Returns the address at which a connection ends up. A NAT64 gateway passes one on to the IPv4
/// address in its last four bytes, and the kernel takes the unspecified address for loopback.
fn translated(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V6(address) if matches!(address.segments(), [0x64, 0xff9b, 0, 0, 0, 0, ..]) => {
            let [.., a, b, c, d] = address.octets();
            Ipv4Addr::new(a, b, c, d).into()
        }
        _ => address,
    }
}

fn is_local_or_metadata(address: IpAddr) -> bool {
    address.is_loopback() || is_metadata(address)
}

/// Whether an address may be a cloud's metadata service, which serves credentials.
fn is_metadata(address: IpAddr) -> bool {
    const ALIBABA: Ipv4Addr = Ipv4Addr::new(100, 100, 100, 200);
    const AWS: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
    const GOOGLE: Ipv6Addr = Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254);

    match address {
        IpAddr::V4(address) => address.is_link_local() || address == ALIBABA,
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address == AWS || address == GOOGLE
        }
    }
}

/// Returns the one spelling of a host name that is compared.
fn host_name(host: &str) -> String {
    host.trim_end_matches('.').to_ascii_lowercase()
}

/// Returns the port of a URL, which its scheme may imply.
pub(super) fn port(url: &Uri) -> u16 {
    let default = if url.scheme_str() == Some("http") {
        80
    } else {
        443
    };
    url.port_u16().unwrap_or(default)
}

/// An entry of `--http-blocklist`.
#[derive(Clone, Debug)]
pub enum BlockedHost {
    Network(IpNet),
    Name(String),
}

impl FromStr for BlockedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Ok(network) = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        {
            return Ok(Self::Network(network));
        }
        match text.parse::<Authority>() {
            Ok(authority) if authority.host() == text && !text.contains('*') => {
                Ok(Self::Name(host_name(text)))
            }
            _ => Err("write a network such as 10.0.0.0/8, or a whole host name without a port"),
        }
    }
}

/// An entry of `--http-allowlist`: a scheme, a host, a port and the first segments of a path.
#[derive(Clone, Debug)]
pub struct UrlPrefix(Uri);

impl FromStr for UrlPrefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse::<Uri>() {
            Ok(url)
                if matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none() =>
            {
                Ok(Self(url))
            }
            _ => Err("write a URL without a query, such as https://api.example.com/v1"),
        }
    }
}

impl UrlPrefix {
    fn covers(&self, url: &Uri) -> bool {
        let Self(prefix) = self;
        if url.scheme() != prefix.scheme()
            || url.host().map(host_name) != prefix.host().map(host_name)
            || port(url) != port(prefix)
        {
            return false;
        }
        match prefix.path().trim_end_matches('/') {
            "" => true,
            base => url.path().strip_prefix(base).is_some_and(stays_below),
        }
    }
}

/// Whether the rest of a path starts a new segment, and has no `..` in any spelling that a server
/// may understand.
fn stays_below(rest: &str) -> bool {
    let decoded = percent_decode_str(rest).decode_utf8_lossy();
    (rest.is_empty() || rest.starts_with('/'))
        && !decoded
            .split(['/', '\\', ';'])
            .any(|segment| segment == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list<T: FromStr<Err: std::fmt::Debug>>(entries: &[&str]) -> Vec<T> {
        entries.iter().map(|entry| entry.parse().unwrap()).collect()
    }

    /// Returns whether `apiCall.service` and CEL's `http` may reach an address.
    fn permits(destinations: &Destinations, address: &str) -> [bool; 2] {
        let address = address.parse().unwrap();
        [Caller::ApiCall, Caller::Http]
            .map(|caller| destinations.check_address(address, caller).is_ok())
    }

    fn http_may_call(destinations: &Destinations, url: &str) -> bool {
        let url = url.parse().unwrap();
        assert!(destinations.check_url(&url, Caller::ApiCall).is_ok());
        destinations.check_url(&url, Caller::Http).is_ok()
    }

    #[test]
    fn local_and_metadata_addresses_are_blocked_by_default() {
        let destinations = Destinations::default();
        let blocked = [
            "127.0.0.2",
            "::1",
            "0.0.0.0",
            "::",
            "169.254.169.254",
            "::ffff:169.254.169.254",
            "64:ff9b::169.254.169.254",
            "fd00:ec2::254",
        ];
        for address in blocked {
            assert_eq!(permits(&destinations, address), [false; 2], "{address}");
        }
        assert_eq!(permits(&destinations, "10.0.0.1"), [true; 2]);
    }

    #[test]
    fn the_operator_may_choose_loopback_but_not_a_metadata_service() {
        let destinations = Destinations {
            allowed: list(&["10.0.0.0/8"]),
            blocked: list(&["10.0.0.0/24"]),
            ..Destinations::default()
        };
        let cases = [
            ("127.0.0.1", true),
            ("192.0.2.1", true),
            ("10.0.0.1", false),
            ("169.254.169.254", false),
            ("64:ff9b::169.254.169.254", false),
        ];
        for (address, expected) in cases {
            let result = destinations.check_operator_address(address.parse().unwrap());
            assert_eq!(result.is_ok(), expected, "{address}");
        }
    }

    #[test]
    fn allowed_networks_replace_the_default() {
        let destinations = Destinations {
            allowed: list(&["127.0.0.0/8"]),
            ..Destinations::default()
        };
        assert_eq!(permits(&destinations, "127.0.0.1"), [true; 2]);
        assert_eq!(permits(&destinations, "10.0.0.1"), [false; 2]);
    }

    #[test]
    fn a_blocked_network_overrides_every_other_list() {
        let destinations = Destinations {
            allowed: list(&["10.0.0.0/8"]),
            blocked: list(&["10.0.0.0/24"]),
            http_blocklist: list(&["192.0.2.0/24"]),
            ..Destinations::default()
        };
        assert_eq!(permits(&destinations, "10.0.0.1"), [false; 2]);
        assert_eq!(permits(&destinations, "10.0.1.1"), [true; 2]);
        assert_eq!(permits(&destinations, "172.16.0.1"), [false; 2]);
    }

    #[test]
    fn the_http_blocklist_replaces_the_default_only_for_http() {
        let destinations = Destinations {
            http_blocklist: list(&["10.0.0.0/8", " 127.0.0.1", "Vault.Example"]),
            ..Destinations::default()
        };
        assert_eq!(permits(&destinations, "10.0.0.1"), [true, false]);
        assert_eq!(permits(&destinations, "127.0.0.2"), [false, true]);
        assert_eq!(permits(&destinations, "0.0.0.0"), [false, false]);
        assert!(!http_may_call(
            &destinations,
            "https://me@VAULT.example.:8200/v1"
        ));
        assert!(http_may_call(&destinations, "https://other.example"));
    }

    #[test]
    fn the_http_allowlist_compares_whole_parts_of_a_url() {
        let destinations = Destinations {
            http_allowlist: list(&["https://api.example/v1/", "http://open.example:8080"]),
            ..Destinations::default()
        };
        let cases = [
            ("https://api.example/v1", true),
            ("https://API.example.:443/v1/teams?next=../x", true),
            ("http://open.example:8080/any", true),
            ("http://open.example/any", false),
            ("http://api.example:443/v1", false),
            ("https://api.example/v10", false),
            ("https://api.example.other.example/v1", false),
            ("https://api.example@other.example/v1", false),
            ("https://api.example/v1/../admin", false),
            ("https://api.example/v1/%2e%2e%2fadmin", false),
            ("https://api.example/v1/..;/admin", false),
        ];
        for (url, expected) in cases {
            assert_eq!(http_may_call(&destinations, url), expected, "{url}");
        }
    }

    #[test]
    fn an_entry_that_could_match_nothing_is_refused() {
        for entry in [
            "",
            "10.0.0.0/33",
            "vault:8200",
            "*.example",
            "https://vault",
        ] {
            assert!(entry.parse::<BlockedHost>().is_err(), "{entry}");
        }
        for entry in [
            "",
            "api.example",
            "ftp://api.example",
            "https://api.example/?a",
        ] {
            assert!(entry.parse::<UrlPrefix>().is_err(), "{entry}");
        }
    }
}
