//! Artifact Registry and Cloud KMS.
//!
//! ```text
//! token.rs (Application Default Credentials) --> an access token --> a registry's password, or KMS
//! ```

mod token;

use http::header;
use lintel_object::Fields;
use lintel_object::image::oci::Failure;
use serde_json::Value;

use self::token::access_token;
use super::call::{Call, required};
use super::{invalid_uri, is_segment, is_subdomain};
use crate::transport::bearer;
use crate::{Credential, Reach, Request};

const KMS: &str = "Cloud KMS";
const KEY_FORM: &str = "gcpkms://projects/P/locations/L/keyRings/R/cryptoKeys/K[/versions/N]";
const MAX_LIST_BYTES: usize = 1 << 20;

pub async fn credential(call: Call<'_>, registry: &str) -> Result<Option<Credential>, Failure> {
    if registry != "gcr.io"
        && !is_subdomain(registry, "gcr.io")
        && !is_subdomain(registry, "pkg.dev")
    {
        return Ok(None);
    }
    let token = access_token(call).await?;
    Ok(Some(Credential::password("oauth2accesstoken", &token)))
}

/// Without a version, it reads the latest that is enabled.
pub async fn public_key(call: Call<'_>, location: &str) -> Result<String, Failure> {
    let (key, version) = parse_location(location).ok_or_else(|| invalid_uri(KEY_FORM))?;
    let versions = format!("{key}/cryptoKeyVersions");
    let version = match version {
        Some(version) => version,
        None => {
            let list = get(
                call,
                &format!("{versions}?filter=state%3DENABLED&pageSize=1000"),
            )
            .await?;
            latest_version(&list).ok_or_else(|| {
                Failure::Refused("the key in Cloud KMS has no enabled version".into())
            })?
        }
    };
    let answer = get(call, &format!("{versions}/{version}/publicKey")).await?;
    Ok(required(KMS, &answer, &["pem"])?.into())
}

/// Gives the key's resource name, and its version if there is one.
fn parse_location(location: &str) -> Option<(String, Option<u64>)> {
    let segments: Vec<_> = location.split('/').collect();
    let (key, rest) = segments.split_at_checked(8)?;
    let is_key = matches!(
        key,
        [
            "projects",
            _,
            "locations",
            _,
            "keyRings",
            _,
            "cryptoKeys",
            _
        ]
    );
    let version = match rest {
        [] => None,
        ["versions" | "cryptoKeyVersions", version] => Some(version.parse().ok()?),
        _ => return None,
    };
    (is_key && key.iter().copied().all(is_segment)).then(|| (key.join("/"), version))
}

fn latest_version(list: &Value) -> Option<u64> {
    let versions = list.list(&["cryptoKeyVersions"]).iter();
    versions
        .filter_map(|version| version.text(&["name"]).rsplit('/').next()?.parse().ok())
        .max()
}

async fn get(call: Call<'_>, path: &str) -> Result<Value, Failure> {
    let token = access_token(call).await?;
    let request = Request::get(
        &format!("https://cloudkms.googleapis.com/v1/{path}"),
        Reach::Policy,
    )?
    .with_header(header::AUTHORIZATION, bearer(&token)?)
    .with_limit(MAX_LIST_BYTES);
    call.send(KMS, request).await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::cloud::testing::Cloud;
    use crate::testing::reply;

    #[test]
    fn a_key_without_a_version_stands_for_its_latest() {
        let cloud = Cloud::new(&[], |request| {
            let versions =
                ["9", "10"].map(|number| json!({"name": format!("k/cryptoKeyVersions/{number}")}));
            let answer = json!({
                "access_token": "t",
                "cryptoKeyVersions": versions,
                "pem": request.url.path(),
            });
            reply(200, answer.to_string())
        });
        let key = "projects/p/locations/global/keyRings/r/cryptoKeys/k";
        for (suffix, version) in [("", 10), ("/versions/3", 3), ("/cryptoKeyVersions/4", 4)] {
            let expected = format!("/v1/{key}/cryptoKeyVersions/{version}/publicKey");
            assert_eq!(
                cloud.public_key(&format!("gcpkms://{key}{suffix}")),
                Ok(expected)
            );
        }
        assert_eq!(cloud.http.headers("authorization")[1..], ["Bearer t"; 4]);
    }
}
