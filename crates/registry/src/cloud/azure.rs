//! Azure Container Registry and Key Vault, with a token from Microsoft Entra.

use http::header;
use lintel_object::Fields;
use lintel_object::image::oci::Failure;

use super::call::{Call, required};
use super::expiring::Expiring;
use super::{invalid_uri, is_segment, is_subdomain, pem};
use crate::transport::{bearer, form};
use crate::{Credential, Reach, Request};

const REGISTRY_DOMAINS: [&str; 4] = ["azurecr.io", "azurecr.cn", "azurecr.de", "azurecr.us"];
/// A token for this audience opens registries, and nothing else in Azure.
const REGISTRY_RESOURCE: &str = "https://containerregistry.azure.net";
/// The username that marks a password as a registry's refresh token.
const TOKEN_USERNAME: &str = "00000000-0000-0000-0000-000000000000";
/// A refresh token lasts three hours, but the answer does not say so.
const LOGIN_SECONDS: i64 = 60 * 60;

const VAULT_DOMAINS: [&str; 4] = [
    "vault.azure.net",
    "vault.azure.cn",
    "vault.usgovcloudapi.net",
    "managedhsm.azure.net",
];

const DEFAULT_AUTHORITY: &str = "https://login.microsoftonline.com";
const METADATA_URL: &str = "http://169.254.169.254/metadata/identity/oauth2/token";
const NO_IDENTITY: &str = "lintel has no Azure identity; give it a workload identity, or \
    AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET";

pub async fn credential(call: Call<'_>, registry: &str) -> Result<Option<Credential>, Failure> {
    if !REGISTRY_DOMAINS
        .iter()
        .any(|domain| is_subdomain(registry, domain))
    {
        return Ok(None);
    }
    let exchange = async {
        let token = access_token(call, REGISTRY_RESOURCE).await?;
        let fields = [
            ("grant_type", "access_token"),
            ("service", registry),
            ("access_token", &token),
        ];
        let url = format!("https://{registry}/oauth2/exchange");
        let request = Request::get(&url, Reach::Policy)?.with_form(&fields);
        let answer = call.send(registry, request).await?;
        let password = required(registry, &answer, &["refresh_token"])?;
        let credential = Credential::password(TOKEN_USERNAME, password);
        Ok(Expiring::token(credential, call.now, LOGIN_SECONDS))
    };
    let login = call.clouds.logins.get(registry, call.now, exchange);
    login.await.map(Some)
}

/// Reads `VAULT.vault.azure.net/KEY`, which may be followed by `/VERSION`.
pub async fn public_key(call: Call<'_>, location: &str) -> Result<String, Failure> {
    let (host, key) = location.split_once('/').unwrap_or_default();
    let domain = VAULT_DOMAINS
        .iter()
        .find(|domain| is_subdomain(host, domain));
    let is_key = key.splitn(2, '/').all(is_segment);
    let Some(domain) = domain.filter(|_| is_key) else {
        return Err(invalid_uri(
            "azurekms://VAULT.vault.azure.net/KEY[/VERSION]",
        ));
    };

    let token = access_token(call, &format!("https://{domain}")).await?;
    let url = format!("https://{host}/keys/{key}?api-version=7.4");
    let request =
        Request::get(&url, Reach::Policy)?.with_header(header::AUTHORIZATION, bearer(&token)?);
    let answer = call.send("Azure Key Vault", request).await?;
    pem::from_jwk(answer.at(&["key"])).ok_or_else(|| {
        Failure::Refused("the key in Azure Key Vault is not RSA, P-256, P-384 or P-521".into())
    })
}

async fn access_token(call: Call<'_>, resource: &str) -> Result<String, Failure> {
    const SERVICE: &str = "Microsoft Entra";

    let fetch = async {
        match application_request(call, resource)? {
            Some(request) => call.access_token(SERVICE, &call.send(SERVICE, request).await?),
            None => managed_identity_token(call, resource).await,
        }
    };
    call.clouds
        .access_tokens
        .get(resource, call.now, fetch)
        .await
}

/// The request of an application with a client secret or a workload identity, if lintel is one.
fn application_request(call: Call<'_>, resource: &str) -> Result<Option<Request>, Failure> {
    let (Some(tenant), Some(client)) = (
        call.variable("AZURE_TENANT_ID"),
        call.variable("AZURE_CLIENT_ID"),
    ) else {
        return Ok(None);
    };
    let scope = format!("{resource}/.default");
    let mut fields = vec![
        ("grant_type", "client_credentials"),
        ("client_id", &client),
        ("scope", &scope),
    ];

    let (field, proof) = if let Some(secret) = call.variable("AZURE_CLIENT_SECRET") {
        ("client_secret", secret)
    } else if let Some(file) = call.variable("AZURE_FEDERATED_TOKEN_FILE") {
        let jwt_bearer = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
        fields.push(("client_assertion_type", jwt_bearer));
        ("client_assertion", call.read_text(&file)?)
    } else {
        return Ok(None);
    };
    fields.push((field, &proof));

    let authority = call.variable("AZURE_AUTHORITY_HOST");
    let authority = authority.as_deref().unwrap_or(DEFAULT_AUTHORITY);
    let url = format!(
        "{}/{tenant}/oauth2/v2.0/token",
        authority.trim_end_matches('/')
    );
    Ok(Some(
        Request::get(&url, Reach::CredentialChain)?.with_form(&fields),
    ))
}

async fn managed_identity_token(
    call: Call<'_>,
    resource: &str,
) -> Result<Expiring<String>, Failure> {
    let client = call.variable("AZURE_CLIENT_ID");
    let mut fields = vec![("api-version", "2018-02-01"), ("resource", resource)];
    fields.extend(client.as_deref().map(|client| ("client_id", client)));
    let url = format!("{METADATA_URL}?{}", form(&fields));
    let request = Request::get(&url, Reach::CredentialChain)?;
    call.ask_metadata_service(request, ("metadata", "true"), NO_IDENTITY)
        .await
}

#[cfg(test)]
mod tests {
    use lintel_object::image::access::Provider;
    use serde_json::json;

    use super::*;
    use crate::cloud::testing::{Cloud, form_field};
    use crate::testing::{reply, sent_header};

    const APPLICATION: [(&str, &str); 2] =
        [("AZURE_TENANT_ID", "tenant"), ("AZURE_CLIENT_ID", "client")];

    fn azure(variables: &[(&str, &str)]) -> Cloud {
        Cloud::new(variables, |request| {
            let answer = match request.url.path() {
                "/oauth2/exchange" => {
                    json!({"refresh_token": form_field(request, "access_token") + "-traded"})
                }
                "/keys/sign/7" => {
                    json!({"key": {"kty": "EC-HSM", "crv": "P-256", "x": "AQ", "y": "Ag"}})
                }
                "/tenant/oauth2/v2.0/token" => json!({"access_token": "entra", "expires_in": 3599}),
                _ => json!({"access_token": "managed", "expires_in": "86399"}),
            };
            reply(200, answer.to_string())
        })
    }

    fn password(cloud: &Cloud, registry: &str) -> String {
        let credential = cloud.credential(Provider::Azure, registry);
        credential.unwrap().unwrap().secret().into()
    }

    #[test]
    fn a_workload_identity_gets_one_token_and_trades_it_once_at_each_registry() {
        let file = [("AZURE_FEDERATED_TOKEN_FILE", "/token")];
        let cloud = azure(&[&APPLICATION[..], &file].concat()).with_file("/token", "projected\n");
        for registry in ["one.azurecr.io", "one.azurecr.io", "two.azurecr.io"] {
            assert_eq!(password(&cloud, registry), "entra-traded");
        }
        let expected = [
            "https://login.microsoftonline.com/tenant/oauth2/v2.0/token",
            "https://one.azurecr.io/oauth2/exchange",
            "https://two.azurecr.io/oauth2/exchange",
        ];
        assert_eq!(cloud.http.urls(), expected);
        let requests = cloud.http.requests();
        assert_eq!(form_field(&requests[0], "client_assertion"), "projected");
        assert_eq!(requests[1].reach, Reach::Policy);
    }

    #[test]
    fn without_an_application_the_managed_identity_is_asked() {
        let cloud = azure(&[("AZURE_CLIENT_ID", "client")]);
        assert_eq!(password(&cloud, "one.azurecr.io"), "managed-traded");
        let request = &cloud.http.requests()[0];
        assert!(request.url.query().unwrap().ends_with("&client_id=client"));
        assert_eq!(sent_header(request, "metadata"), "true");
    }

    #[test]
    fn a_key_is_read_with_a_token_for_key_vault_alone() {
        let cloud = azure(&[&APPLICATION[..], &[("AZURE_CLIENT_SECRET", "pw")]].concat());
        let pem = cloud
            .public_key("azurekms://keys.vault.azure.net/sign/7")
            .unwrap();
        assert!(pem.starts_with("-----BEGIN PUBLIC KEY-----\nMFkw"));

        let requests = cloud.http.requests();
        assert_eq!(form_field(&requests[0], "client_secret"), "pw");
        assert_eq!(
            form_field(&requests[0], "scope"),
            "https://vault.azure.net/.default"
        );
        assert_eq!(requests[1].host(), "keys.vault.azure.net");
        assert_eq!(sent_header(&requests[1], "authorization"), "Bearer entra");
    }
}
