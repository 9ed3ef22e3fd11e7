//! Decides which of AWS's API endpoints a registry or a key belongs to.

use lintel_object::image::oci::Failure;

use crate::Reach;
use crate::cloud::call::Call;
use crate::cloud::{invalid_uri, is_segment};
use crate::transport::{authority, parse_url};

#[derive(Hash)]
pub struct Endpoint {
    pub url: String,
    pub reach: Reach,
    /// With `region`, the scope of a signature.
    pub service: &'static str,
    pub region: String,
}

impl Endpoint {
    /// Gives `None` unless the registry is ECR.
    pub fn for_registry(call: Call<'_>, registry: &str) -> Option<Self> {
        let labels: Vec<_> = registry.split('.').collect();
        let (account, api, region) = match labels[..] {
            [account, "dkr", "ecr", region, ..] => (account, "api.ecr", region),
            [account, "dkr", "ecr-fips", region, ..] => (account, "ecr-fips", region),
            _ => return None,
        };
        let is_account = account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit());
        let domain = domain(region)?;
        if !is_account || labels.get(4..)?.join(".") != domain {
            return None;
        }
        let host = format!("{api}.{region}.{domain}");
        Some(Self::new("ecr", region, &host, operators_url(call, "ECR")))
    }

    /// Gives the endpoint and the key of `ENDPOINT/KEY`.
    pub fn for_key<'a>(call: Call<'_>, location: &'a str) -> Result<(Self, &'a str), Failure> {
        let (host, key) = location
            .split_once('/')
            .filter(|(_, key)| !key.is_empty())
            .ok_or_else(|| invalid_uri("awskms://[ENDPOINT]/KEY"))?;

        let operators_url = operators_url(call, "KMS");
        let operators_host = operators_url.as_deref().and_then(|url| parse_url(url).ok());
        let is_operators = operators_host.is_some_and(|url| authority(&url) == host);
        let hosts_region = region_of_kms_host(host);
        if !host.is_empty() && !is_operators && hosts_region.is_none() {
            return Err(Failure::Refused(
                "the key's endpoint is not AWS KMS; to use it, name it in AWS_ENDPOINT_URL_KMS"
                    .into(),
            ));
        }

        let arns_region = key
            .strip_prefix("arn:")
            .and_then(|arn| arn.split(':').nth(2));
        let region = (hosts_region.or(arns_region).map(String::from))
            .or_else(|| call.variable("AWS_REGION"))
            .or_else(|| call.variable("AWS_DEFAULT_REGION"))
            .unwrap_or_default();
        let domain = domain(&region).ok_or_else(|| {
            Failure::Refused("the key has no valid region; write its ARN, or set AWS_REGION".into())
        })?;

        let endpoint = match hosts_region {
            Some(_) => Self::new("kms", &region, host, None),
            None => Self::new(
                "kms",
                &region,
                &format!("kms.{region}.{domain}"),
                operators_url,
            ),
        };
        Ok((endpoint, key))
    }

    fn new(service: &'static str, region: &str, host: &str, operators_url: Option<String>) -> Self {
        let (url, reach) = match operators_url {
            Some(url) => (url, Reach::Operator),
            None => (format!("https://{host}/"), Reach::Policy),
        };
        Self {
            url,
            reach,
            service,
            region: region.into(),
        }
    }
}

fn operators_url(call: Call<'_>, service: &str) -> Option<String> {
    call.variable(&format!("AWS_ENDPOINT_URL_{service}"))
        .or_else(|| call.variable("AWS_ENDPOINT_URL"))
}

/// Gives the domain of a region such as `eu-west-1`. The form is strict, because anyone can own a
/// bucket's host below `s3-eu-west-1.amazonaws.com`.
fn domain(region: &str) -> Option<&'static str> {
    let (words, number) = region.rsplit_once('-')?;
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_number = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
    if !words.contains('-') || !words.split('-').all(is_word) || !is_number {
        return None;
    }
    Some(if region.starts_with("cn-") {
        "amazonaws.com.cn"
    } else {
        "amazonaws.com"
    })
}

/// Gives `None` unless the host is KMS's own, or a VPC endpoint for it.
fn region_of_kms_host(host: &str) -> Option<&str> {
    let labels: Vec<_> = host.split('.').collect();
    let (region, rest) = match labels.as_slice() {
        ["kms" | "kms-fips", region, rest @ ..] => (region, rest),
        [id, "kms" | "kms-fips", region, "vpce", rest @ ..] if is_segment(id) => (region, rest),
        _ => return None,
    };
    (rest.join(".") == domain(region)?).then_some(region)
}
