//! Reads a public key from the transit engine of HashiCorp Vault. Only the operator's environment
//! says where Vault is.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderName;
use lintel_object::Fields;
use lintel_object::image::oci::Failure;

use super::call::{Call, required};
use super::{invalid_uri, is_segment, pem};
use crate::transport::secret_header;
use crate::{Reach, Request};

const SERVICE: &str = "Vault";

pub async fn public_key(call: Call<'_>, name: &str) -> Result<String, Failure> {
    if !is_segment(name) {
        return Err(invalid_uri("hashivault://KEY"));
    }
    let token = call.variable("VAULT_TOKEN").or_else(|| {
        let home = call.variable("HOME")?;
        call.read_text(&format!("{home}/.vault-token")).ok()
    });
    let (Some(address), Some(token)) = (call.variable("VAULT_ADDR"), token) else {
        return Err(Failure::Refused(
            "a hashivault:// key needs VAULT_ADDR and VAULT_TOKEN in lintel's environment".into(),
        ));
    };

    let engine = call.variable("TRANSIT_SECRET_ENGINE_PATH");
    let engine = engine.as_deref().unwrap_or("transit").trim_matches('/');
    let url = format!("{}/v1/{engine}/keys/{name}", address.trim_end_matches('/'));
    let mut request = Request::get(&url, Reach::Operator)?.with_header(
        HeaderName::from_static("x-vault-token"),
        secret_header(&token)?,
    );
    if let Some(namespace) = call.variable("VAULT_NAMESPACE") {
        let name = HeaderName::from_static("x-vault-namespace");
        request = request.with_header(name, secret_header(&namespace)?);
    }

    let answer = call.send(SERVICE, request).await?;
    let version = answer.at(&["data", "latest_version"]).as_u64().unwrap_or(1);
    let key = required(
        SERVICE,
        &answer,
        &["data", "keys", &version.to_string(), "public_key"],
    )?;
    // An Ed25519 key is the base64 of its bare bytes, and any other is PEM.
    Ok(match BASE64_STANDARD.decode(key) {
        Ok(bytes) => pem::from_ed25519(&bytes),
        Err(_) => key.into(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cloud::testing::Cloud;
    use crate::testing::{at, reply};

    fn vault(key: &'static str) -> Cloud {
        let variables = [
            ("VAULT_ADDR", "https://vault.example/"),
            ("VAULT_TOKEN", "t"),
        ];
        Cloud::new(&variables, move |_| {
            let keys = json!({"1": {"public_key": "old"}, "2": {"public_key": key}});
            reply(
                200,
                json!({"data": {"latest_version": 2, "keys": keys}}).to_string(),
            )
        })
    }

    #[test]
    fn the_latest_version_is_read_and_kept_for_a_minute() {
        let mut cloud = vault("-----BEGIN");
        for second in [0, 59, 60] {
            cloud.now = at(second);
            assert_eq!(cloud.public_key("hashivault://sign").unwrap(), "-----BEGIN");
        }
        assert_eq!(
            cloud.http.urls(),
            ["https://vault.example/v1/transit/keys/sign"; 2]
        );
        assert_eq!(cloud.http.headers("x-vault-token"), ["t"; 2]);
    }

    #[test]
    fn a_bare_ed25519_key_becomes_the_pem_of_rfc_8410() {
        let cloud = vault("Gb9ECWmEzf6FQbrBZ9w7lshQhqowtrbLDFw4rXAxZuE=");
        let pem = cloud.public_key("hashivault://sign").unwrap();
        let expected = "MCowBQYDK2VwAyEAGb9ECWmEzf6FQbrBZ9w7lshQhqowtrbLDFw4rXAxZuE=";
        assert_eq!(pem.lines().nth(1), Some(expected));
    }

    #[test]
    fn without_an_address_the_message_names_the_variables() {
        let error = Cloud::new(&[], |_| reply(500, "")).public_key("hashivault://sign");
        assert!(matches!(error, Err(Failure::Refused(text)) if text.contains("VAULT_ADDR")));
    }
}
