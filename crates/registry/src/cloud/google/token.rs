//! Gets an access token from Google's Application Default Credentials: a file, or else the
//! metadata server.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use http::header;
use jiff::Timestamp;
use lintel_object::Fields;
use lintel_object::image::oci::Failure;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::{Value, json};

use crate::cloud::call::{Call, required};
use crate::cloud::expiring::Expiring;
use crate::refusal::quote;
use crate::transport::bearer;
use crate::{Reach, Request};

const SERVICE: &str = "Google's token service";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const ASSERTION_SECONDS: i64 = 60 * 60;
const NO_IDENTITY: &str =
    "lintel has no Google identity; give it a workload identity, or GOOGLE_APPLICATION_CREDENTIALS";

type Token = Result<Expiring<String>, Failure>;

pub async fn access_token(call: Call<'_>) -> Result<String, Failure> {
    let fetch = async {
        match credentials_file(call)? {
            Some(file) => from_file(call, &file).await,
            None => from_metadata_server(call).await,
        }
    };
    call.clouds.access_tokens.get(SCOPE, call.now, fetch).await
}

fn credentials_file(call: Call<'_>) -> Result<Option<Value>, Failure> {
    let text = match call.variable("GOOGLE_APPLICATION_CREDENTIALS") {
        Some(path) => Some(call.read_text(&path)?),
        None => call.variable("HOME").and_then(|home| {
            let path = format!("{home}/.config/gcloud/application_default_credentials.json");
            call.read_text(&path).ok()
        }),
    };
    let file = text.map(|text| serde_json::from_str(&text)).transpose();
    file.map_err(|_| unusable("is not JSON"))
}

fn unusable(cause: &str) -> Failure {
    Failure::Refused(format!("the file of Google credentials {cause}"))
}

async fn from_metadata_server(call: Call<'_>) -> Token {
    let host = call.variable("GCE_METADATA_HOST");
    let host = host.as_deref().unwrap_or("169.254.169.254");
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
    let request = Request::get(&url, Reach::CredentialChain)?;
    call.ask_metadata_service(request, ("metadata-flavor", "Google"), NO_IDENTITY)
        .await
}

async fn from_file(call: Call<'_>, file: &Value) -> Token {
    let url = file.at(&["token_uri"]).as_str().unwrap_or(TOKEN_URL);
    match file.text(&["type"]) {
        "service_account" => {
            let assertion = signed_assertion(file, url, call.now)
                .ok_or_else(|| unusable("has no usable RSA private_key"))?;
            let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
            post(call, url, &[grant, ("assertion", &assertion)]).await
        }
        "authorized_user" => {
            let copied = |name| (name, file.text(&[name]));
            let fields = [
                ("grant_type", "refresh_token"),
                copied("client_id"),
                copied("client_secret"),
                copied("refresh_token"),
            ];
            post(call, url, &fields).await
        }
        "external_account" => federate(call, file).await,
        other => Err(unusable(&format!(
            "has the type \"{}\", but lintel takes service_account, external_account and \
             authorized_user",
            quote(other)
        ))),
    }
}

async fn post(call: Call<'_>, url: &str, fields: &[(&str, &str)]) -> Token {
    call.access_token(SERVICE, &exchange(call, url, fields).await?)
}

async fn exchange(call: Call<'_>, url: &str, fields: &[(&str, &str)]) -> Result<Value, Failure> {
    let request = Request::get(url, Reach::CredentialChain)?.with_form(fields);
    call.send(SERVICE, request).await
}

/// Makes the JWT with which a service account proves that it has its key.
fn signed_assertion(file: &Value, audience: &str, now: Timestamp) -> Option<String> {
    let lines = file.text(&["private_key"]).lines();
    let encoded: String = lines.filter(|line| !line.starts_with("-----")).collect();
    let key = RsaKeyPair::from_pkcs8(&BASE64_STANDARD.decode(encoded).ok()?).ok()?;

    let header = json!({"alg": "RS256", "typ": "JWT", "kid": file.text(&["private_key_id"])});
    let claims = json!({
        "iss": file.text(&["client_email"]),
        "scope": SCOPE,
        "aud": audience,
        "iat": now.as_second(),
        "exp": now.as_second() + ASSERTION_SECONDS,
    });
    let parts = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let message = parts.join(".");

    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(
        &RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        message.as_bytes(),
        &mut signature,
    )
    .ok()?;
    Some(format!(
        "{message}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(signature)
    ))
}

/// Workload Identity Federation: trades a token from a file, such as a ServiceAccount's.
async fn federate(call: Call<'_>, file: &Value) -> Token {
    let subject_token = subject_token(call, file.at(&["credential_source"]))?;
    let copied = |name| (name, file.text(&[name]));
    let fields = [
        (
            "grant_type",
            "urn:ietf:params:oauth:grant-type:token-exchange",
        ),
        (
            "requested_token_type",
            "urn:ietf:params:oauth:token-type:access_token",
        ),
        ("scope", SCOPE),
        ("subject_token", &subject_token),
        copied("subject_token_type"),
        copied("audience"),
    ];
    let answer = exchange(call, file.text(&["token_url"]), &fields).await?;
    match file.text(&["service_account_impersonation_url"]) {
        "" => call.access_token(SERVICE, &answer),
        url => impersonate(call, url, required(SERVICE, &answer, &["access_token"])?).await,
    }
}

fn subject_token(call: Call<'_>, source: &Value) -> Result<String, Failure> {
    let text = match source.text(&["file"]) {
        "" => return Err(unusable("has a credential_source that is not a file")),
        path => call.read_text(path)?,
    };
    match source.text(&["format", "subject_token_field_name"]) {
        "" => Ok(text),
        field => {
            let document: Value = serde_json::from_str(&text).unwrap_or_default();
            Ok(document.text(&[field]).into())
        }
    }
}

async fn impersonate(call: Call<'_>, url: &str, token: &str) -> Token {
    let request = Request::get(url, Reach::CredentialChain)?
        .with_header(header::AUTHORIZATION, bearer(token)?)
        .with_body(
            "application/json",
            json!({"scope": [SCOPE]}).to_string().into(),
        );
    let answer = call.send(SERVICE, request).await?;
    let token = required(SERVICE, &answer, &["accessToken"])?;
    let expires: Timestamp = answer.text(&["expireTime"]).parse().unwrap_or(call.now);
    let seconds = expires.as_second() - call.now.as_second();
    Ok(Expiring::token(token.into(), call.now, seconds))
}

#[cfg(test)]
mod tests {
    use lintel_object::image::access::Provider;
    use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};

    use super::*;
    use crate::cloud::testing::{Cloud, form_field};
    use crate::testing::{reply, sent_header};

    fn google(file: Option<Value>) -> Cloud {
        let variable = file
            .as_ref()
            .map(|_| ("GOOGLE_APPLICATION_CREDENTIALS", "/file"));
        let cloud = Cloud::new(variable.as_slice(), |request| {
            let answer = match request.host() {
                "iam.example" => {
                    json!({"accessToken": "acting", "expireTime": "1970-01-01T01:00:00Z"})
                }
                _ => json!({"access_token": "granted", "expires_in": 3599}),
            };
            reply(200, answer.to_string())
        });
        cloud.with_file("/file", &file.unwrap_or_default().to_string())
    }

    fn password(cloud: &Cloud) -> Result<String, Failure> {
        let credential = cloud.credential(Provider::Google, "europe-docker.pkg.dev")?;
        Ok(credential.unwrap().secret().into())
    }

    #[test]
    fn without_a_file_the_metadata_server_is_asked_once() {
        let cloud = google(None);
        assert_eq!(password(&cloud).unwrap(), "granted");
        assert_eq!(password(&cloud).unwrap(), "granted");
        assert_eq!(cloud.http.headers("metadata-flavor"), ["Google"]);
    }

    #[test]
    fn another_clouds_metadata_service_means_that_there_is_no_identity() {
        let cloud = Cloud::new(&[], |_| reply(404, ""));
        assert_eq!(password(&cloud), Err(Failure::Refused(NO_IDENTITY.into())));
    }

    #[test]
    fn a_service_account_signs_an_assertion_with_its_key() {
        let keys: Value = serde_json::from_str(include_str!("../testdata/keys.json")).unwrap();
        let pkcs8 = keys[0]["pkcs8"].as_str().unwrap();
        let file =
            json!({"type": "service_account", "client_email": "a@b.example", "private_key": pkcs8});
        let cloud = google(Some(file));
        assert_eq!(password(&cloud).unwrap(), "granted");

        let assertion = form_field(&cloud.http.requests()[0], "assertion");
        let (message, signature) = assertion.rsplit_once('.').unwrap();
        let decode = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).unwrap();
        let [n, e] = ["n", "e"].map(|field| decode(keys[0].text(&[field])));
        RsaPublicKeyComponents { n, e }
            .verify(
                &RSA_PKCS1_2048_8192_SHA256,
                message.as_bytes(),
                &decode(signature),
            )
            .unwrap();
        let claims = decode(message.split_once('.').unwrap().1);
        let expected =
            json!({"iss": "a@b.example", "scope": SCOPE, "aud": TOKEN_URL, "iat": 0, "exp": 3600});
        assert_eq!(serde_json::from_slice::<Value>(&claims).unwrap(), expected);
    }

    #[test]
    fn a_federated_token_is_traded_and_then_acts_as_a_service_account() {
        let file = json!({
            "type": "external_account",
            "audience": "pool",
            "token_url": "https://sts.example/v1/token",
            "service_account_impersonation_url": "https://iam.example/a:generateAccessToken",
            "credential_source": {"file": "/token"},
        });
        let cloud = google(Some(file)).with_file("/token", "projected");
        assert_eq!(password(&cloud).unwrap(), "acting");
        assert_eq!(password(&cloud).unwrap(), "acting");

        let [exchange, impersonation] = &cloud.http.requests()[..] else {
            panic!("{:?}", cloud.http.urls());
        };
        assert_eq!(form_field(exchange, "subject_token"), "projected");
        assert_eq!(form_field(exchange, "audience"), "pool");
        assert_eq!(
            sent_header(impersonation, "authorization"),
            "Bearer granted"
        );
    }

    #[test]
    fn a_user_sends_its_refresh_token_and_other_types_are_refused_by_name() {
        let cloud = google(Some(
            json!({"type": "authorized_user", "refresh_token": "r"}),
        ));
        assert_eq!(password(&cloud).unwrap(), "granted");
        assert_eq!(form_field(&cloud.http.requests()[0], "refresh_token"), "r");

        let error = password(&google(Some(json!({"type": "gdch_service_account"})))).unwrap_err();
        assert!(
            error
                .to_string()
                .contains("the type \"gdch_service_account\"")
        );
    }
}
