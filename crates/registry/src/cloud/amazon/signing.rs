//! Finds lintel's AWS credentials and signs with them, both through reqsign.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use lintel_object::image::oci::Failure;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, PayloadHash, RequestSigner,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, Error, ErrorKind, ProvideCredential, SignRequest};
use ring::{digest, hmac};

use super::endpoint::Endpoint;
use crate::cloud::Environment;
use crate::cloud::call::Call;
use crate::cloud::expiring::Expiring;
use crate::refusal::quote;
use crate::{Http, Reach, Request};

/// Credentials that never expire are read again after this time, in case their file has changed.
const STATIC_CREDENTIAL_SECONDS: i64 = 15 * 60;
const NO_IDENTITY: &str =
    "lintel has no AWS identity; give its ServiceAccount an IAM role, or set AWS_ACCESS_KEY_ID";

pub async fn sign(
    call: Call<'_>,
    endpoint: &Endpoint,
    request: Request,
) -> Result<Request, Failure> {
    let host = Host {
        http: call.http.clone(),
        environment: call.clouds.environment.clone(),
    };
    let context = Context::new()
        .with_http_send(host.clone())
        .with_env(host.clone())
        .with_file_read(host)
        .with_crypto(Ring);
    let find = find_credential(call, &context);
    let credential = call.clouds.aws_credentials.get((), call.now, find).await?;

    let (mut head, ()) = http::Request::new(()).into_parts();
    head.method = request.method.clone();
    head.uri = request.url.clone();
    head.headers = request.headers.clone();
    let body_hash = hex::encode(digest::digest(&digest::SHA256, &request.body));
    head.extensions
        .insert(PayloadHash::new(body_hash).map_err(failure)?);

    let now = Timestamp::from_second(call.now.as_second()).map_err(failure)?;
    let signer = RequestSigner::new(endpoint.service, &endpoint.region).with_time(now);
    let signing = signer.sign_request(&context, &mut head, Some(&credential), None);
    signing.await.map_err(failure)?;
    Ok(Request {
        headers: head.headers,
        ..request
    })
}

/// A Pod's own role is asked directly. The default chain would hide its error, and go on to the
/// node's role.
async fn find_credential(
    call: Call<'_>,
    context: &Context,
) -> Result<Expiring<Credential>, Failure> {
    let is_set = |name| call.variable(name).is_some();
    let has_keys = is_set("AWS_ACCESS_KEY_ID");
    let has_agent = is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI")
        || is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");

    let found = if !has_keys && is_set("AWS_WEB_IDENTITY_TOKEN_FILE") {
        let provider = AssumeRoleWithWebIdentityCredentialProvider::new();
        provider.provide_credential(context).await
    } else if !has_keys && has_agent {
        ECSCredentialProvider::new()
            .provide_credential(context)
            .await
    } else {
        DefaultCredentialProvider::new()
            .provide_credential(context)
            .await
    };
    let credential = found.map_err(failure)?;
    let credential = credential.ok_or_else(|| Failure::Refused(NO_IDENTITY.into()))?;
    let seconds = match credential.expires_in {
        Some(expires) => expires.as_second() - call.now.as_second(),
        None => STATIC_CREDENTIAL_SECONDS,
    };
    Ok(Expiring::token(credential, call.now, seconds))
}

fn failure(error: Error) -> Failure {
    let message = format!("cannot log in to AWS: {}", quote(&error.to_string()));
    match error.kind() {
        ErrorKind::RateLimited | ErrorKind::Unexpected => Failure::Unavailable(message),
        _ => Failure::Refused(message),
    }
}

/// Gives reqsign lintel's HTTP client and environment. It gets no way to run a program.
#[derive(Clone)]
struct Host {
    http: Arc<dyn Http>,
    environment: Arc<dyn Environment>,
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Host")
    }
}

impl reqsign_core::HttpSend for Host {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> Result<http::Response<Bytes>, Error> {
        let (head, body) = request.into_parts();
        let template = Request::get(&head.uri.to_string(), Reach::CredentialChain)
            .map_err(|error| Error::config_invalid(error.to_string()))?;
        let request = Request {
            method: head.method,
            headers: head.headers,
            body: body.into(),
            ..template
        };
        let answer = self.http.send(request).await;
        let answer = answer.map_err(|error| Error::unexpected(error.to_string()))?;

        let mut response = http::Response::new(answer.body.into());
        *response.status_mut() = answer.status;
        *response.headers_mut() = answer.headers;
        Ok(response)
    }
}

impl reqsign_core::Env for Host {
    fn var(&self, name: &str) -> Option<String> {
        self.environment.variable(name)
    }

    fn vars(&self) -> HashMap<String, String> {
        self.environment.variables()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        self.environment.variable("HOME").map(PathBuf::from)
    }
}

impl reqsign_core::FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>, Error> {
        Ok(self.environment.read_file(path)?)
    }
}

#[derive(Debug)]
struct Ring;

impl CryptoProvider for Ring {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20], Error> {
        to_array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32], Error> {
        to_array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20], Error> {
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key);
        to_array(hmac::sign(&key, input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32], Error> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

fn to_array<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N], Error> {
    let array = hash.as_ref().try_into();
    array.map_err(|_| Error::unexpected("a hash has the wrong length"))
}
