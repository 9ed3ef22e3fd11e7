//! Elastic Container Registry and AWS KMS.
//!
//! ```text
//! endpoint.rs --> the API's URL and region --+--> a signed call --> a login, or a public key
//! signing.rs  --> lintel's AWS credentials --'
//! ```

mod endpoint;
mod signing;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderName, HeaderValue};
use lintel_object::Fields;
use lintel_object::image::oci::Failure;
use serde_json::{Value, json};

use self::endpoint::Endpoint;
use super::call::{Call, required};
use super::expiring::Expiring;
use super::pem;
use crate::{Credential, Request};

const ECR: &str = "Amazon ECR";
const KMS: &str = "AWS KMS";

pub async fn credential(call: Call<'_>, registry: &str) -> Result<Option<Credential>, Failure> {
    let Some(endpoint) = Endpoint::for_registry(call, registry) else {
        return Ok(None);
    };
    let fetch = async {
        let action = "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken";
        let answer = invoke(call, ECR, &endpoint, action, json!({})).await?;
        let data = answer.list(&["authorizationData"]).first();
        let data = data.unwrap_or(&Value::Null);
        let credential = Credential::from_basic(required(ECR, data, &["authorizationToken"])?)
            .ok_or_else(|| Failure::Unavailable(format!("{ECR} gave a malformed token")))?;
        let expires = data.at(&["expiresAt"]).as_f64().unwrap_or_default() as i64;
        let seconds = expires.saturating_sub(call.now.as_second());
        Ok(Expiring::token(credential, call.now, seconds))
    };
    // One token opens every registry of its region that the role may read.
    let login = call.clouds.logins.get(&endpoint, call.now, fetch);
    login.await.map(Some)
}

/// Reads `ENDPOINT/KEY`, where the endpoint may be empty, and the key is an ID, an alias or an ARN.
pub async fn public_key(call: Call<'_>, location: &str) -> Result<String, Failure> {
    let (endpoint, key) = Endpoint::for_key(call, location)?;
    let action = "TrentService.GetPublicKey";
    let answer = invoke(call, KMS, &endpoint, action, json!({"KeyId": key})).await?;
    let der = BASE64_STANDARD
        .decode(required(KMS, &answer, &["PublicKey"])?)
        .map_err(|_| Failure::Unavailable(format!("{KMS} gave a malformed key")))?;
    Ok(pem::from_der(&der))
}

async fn invoke(
    call: Call<'_>,
    service: &str,
    endpoint: &Endpoint,
    action: &'static str,
    input: Value,
) -> Result<Value, Failure> {
    let request = Request::get(&endpoint.url, endpoint.reach)?
        .with_header(
            HeaderName::from_static("x-amz-target"),
            HeaderValue::from_static(action),
        )
        .with_body("application/x-amz-json-1.1", input.to_string().into());
    let request = signing::sign(call, endpoint, request).await?;
    call.send(service, request).await
}

#[cfg(test)]
mod tests {
    use lintel_object::image::access::Provider;

    use super::*;
    use crate::Reach;
    use crate::cloud::testing::Cloud;
    use crate::testing::{reply, sent_header};

    const REGISTRY: &str = "123456789012.dkr.ecr.eu-west-1.amazonaws.com";
    const KEYS: [(&str, &str); 2] = [
        ("AWS_ACCESS_KEY_ID", "STATIC"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
    ];

    fn temporary(id: &str) -> String {
        let expiration = "2999-01-01T00:00:00Z";
        let credentials = json!({
            "Code": "Success",
            "AccessKeyId": id,
            "SecretAccessKey": "s",
            "Token": "t",
            "Expiration": expiration,
        });
        credentials.to_string()
    }

    fn aws(variables: &[(&str, &str)]) -> Cloud {
        let cloud = Cloud::new(variables, |request| {
            let body = match request.url.path() {
                _ if request.host().starts_with("sts.") => "<AssumeRoleWithWebIdentityResponse>\
                    <AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>ROLE</AccessKeyId>\
                    <SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>\
                    <Expiration>2999-01-01T00:00:00Z</Expiration></Credentials>\
                    </AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
                    .into(),
                "/v1/credentials" => temporary("POD"),
                "/latest/api/token" => "session".into(),
                "/latest/meta-data/iam/security-credentials/" => "node".into(),
                "/latest/meta-data/iam/security-credentials/node" => temporary("NODE"),
                _ => {
                    let data = json!({"authorizationToken": "QVdTOnB3", "expiresAt": 4.32e4});
                    json!({"authorizationData": [data], "PublicKey": "AAEC"}).to_string()
                }
            };
            reply(200, body)
        });
        cloud.with_file("/token", "projected")
    }

    /// The key and the scope with which the last request was signed.
    fn signer(cloud: &Cloud) -> String {
        let authorization = cloud.http.headers("authorization").pop().unwrap();
        let rest = authorization.strip_prefix("AWS4-HMAC-SHA256 Credential=");
        rest.unwrap().split("/aws4_request").next().unwrap().into()
    }

    #[test]
    fn each_kind_of_identity_logs_in_to_the_registrys_region() {
        let role = [
            ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/lintel"),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "/token"),
        ];
        let pod = [
            (
                "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                "http://127.0.0.1/v1/credentials",
            ),
            ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "/token"),
        ];
        for (variables, id) in [
            (&KEYS[..], "STATIC"),
            (&role, "ROLE"),
            (&pod, "POD"),
            (&[], "NODE"),
        ] {
            let cloud = aws(variables);
            let login = Ok(Some(Credential::password("AWS", "pw")));
            assert_eq!(cloud.credential(Provider::Amazon, REGISTRY), login, "{id}");
            assert_eq!(signer(&cloud), format!("{id}/19700101/eu-west-1/ecr"));

            let urls = cloud.http.urls();
            assert_eq!(
                urls.last().unwrap(),
                "https://api.ecr.eu-west-1.amazonaws.com/"
            );
            assert_eq!(cloud.credential(Provider::Amazon, REGISTRY), login);
            assert_eq!(cloud.http.urls(), urls);
        }
    }

    #[test]
    fn a_role_that_is_refused_does_not_fall_back_to_the_nodes() {
        let variables = [
            ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/lintel"),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "/token"),
        ];
        let cloud = Cloud::new(&variables, |_| reply(403, "")).with_file("/token", "projected");
        assert!(cloud.credential(Provider::Amazon, REGISTRY).is_err());
        assert_eq!(cloud.http.requests().len(), 1);
    }

    #[test]
    fn a_key_is_asked_of_its_region_or_of_an_endpoint_that_is_known() {
        let settings = [("AWS_REGION", "us-east-2")];
        let cloud = aws(&[KEYS.as_slice(), &settings].concat());
        let cases = [
            ("", "alias/sign", "kms.us-east-2.amazonaws.com"),
            (
                "",
                "arn:aws-cn:kms:cn-north-1:1:key/a",
                "kms.cn-north-1.amazonaws.com.cn",
            ),
            (
                "kms-fips.us-west-1.amazonaws.com",
                "a",
                "kms-fips.us-west-1.amazonaws.com",
            ),
            (
                "vpce-1.kms.us-west-1.vpce.amazonaws.com",
                "a",
                "vpce-1.kms.us-west-1.vpce.amazonaws.com",
            ),
        ];
        for (endpoint, key, host) in cases {
            let pem = cloud.public_key(&format!("awskms://{endpoint}/{key}"));
            assert_eq!(pem, Ok(pem::from_der(&[0, 1, 2])));
            let request = cloud.http.requests().pop().unwrap();
            assert_eq!((request.host(), request.reach), (host, Reach::Policy));
            assert_eq!(request.body, json!({"KeyId": key}).to_string().as_bytes());
            assert!(host.contains(signer(&cloud).split('/').nth(2).unwrap()));
        }

        let own = [("AWS_ENDPOINT_URL_KMS", "http://kms.example:4566")];
        let cloud = aws(&[KEYS.as_slice(), &settings, &own].concat());
        cloud.public_key("awskms://kms.example:4566/a").unwrap();
        assert_eq!(cloud.http.urls(), ["http://kms.example:4566/"]);
    }

    #[test]
    fn the_signature_is_the_one_that_botocore_computes() {
        let cloud = aws(&KEYS);
        cloud
            .public_key("awskms:///arn:aws:kms:eu-west-1:1:key/a")
            .unwrap();
        let request = cloud.http.requests().pop().unwrap();
        let signature = sent_header(&request, "authorization").rsplit('=').next();
        let expected = "c4bceab3e3f12b14248e3b5981afbb0403c7e18f7ba70bc4822a21f033896a5c";
        assert_eq!(signature, Some(expected));
    }
}
