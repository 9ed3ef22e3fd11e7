//! The flags for the calls that policies make to services.

use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use lintel_object::go::duration;

use super::switch::GoStyleSwitch;
use crate::lookups::{BlockedHost, Destinations, Outbound, UrlPrefix};

#[derive(clap::Args)]
#[command(next_help_heading = "Calls to services")]
pub struct CallArguments {
    /// Let a namespaced policy use `apiCall.service` and CEL's `http`
    #[arg(
        long,
        alias = "allowHTTPInNamespacedPolicies",
        env = "LINTEL_ALLOW_POLICY_CALLS",
        go_style_switch()
    )]
    pub allow_policy_calls: bool,

    /// Let calls reach only these networks [default: all except loopback and cloud metadata
    /// addresses]
    #[arg(
        long,
        env = "LINTEL_ALLOW_CALLS_TO",
        value_name = "CIDR",
        value_delimiter = ','
    )]
    allow_calls_to: Vec<IpNet>,

    /// Never let calls reach these networks
    #[arg(
        long,
        env = "LINTEL_BLOCK_CALLS_TO",
        value_name = "CIDR",
        value_delimiter = ','
    )]
    block_calls_to: Vec<IpNet>,

    /// Let CEL's `http` call only the URLs that start with one of these
    #[arg(
        long,
        alias = "httpAllowlist",
        env = "LINTEL_HTTP_ALLOWLIST",
        value_name = "URL",
        value_delimiter = ','
    )]
    http_allowlist: Vec<UrlPrefix>,

    /// Keep CEL's `http` from these networks and hosts, instead of from loopback and cloud metadata
    /// addresses
    #[arg(
        long,
        alias = "httpBlocklist",
        env = "LINTEL_HTTP_BLOCKLIST",
        value_name = "CIDR|HOST",
        value_delimiter = ','
    )]
    http_blocklist: Vec<BlockedHost>,

    /// How long a call may take, or 0 for as long as its request allows
    #[arg(
        long,
        alias = "apiCallTimeout",
        env = "LINTEL_API_CALL_TIMEOUT",
        value_name = "DURATION",
        default_value = "30s",
        value_parser = parse_duration
    )]
    api_call_timeout: Duration,

    /// A file with the bearer token for an `apiCall.service` that has no Authorization header. It
    /// must be for an audience that the API server rejects
    #[arg(long, env = "LINTEL_API_CALL_TOKEN", value_name = "FILE")]
    api_call_token: Option<PathBuf>,
}

impl CallArguments {
    pub fn outbound(&self) -> Outbound {
        Outbound {
            destinations: Destinations {
                allowed: self.allow_calls_to.clone(),
                blocked: self.block_calls_to.clone(),
                http_allowlist: self.http_allowlist.clone(),
                http_blocklist: self.http_blocklist.clone(),
            },
            timeout: Some(self.api_call_timeout).filter(|timeout| !timeout.is_zero()),
            token_file: self.api_call_token.clone(),
        }
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    duration::Duration::parse(text)
        .and_then(|duration| u64::try_from(duration.0).ok())
        .map(Duration::from_nanos)
        .ok_or("write a duration such as 30s, or 0")
}
