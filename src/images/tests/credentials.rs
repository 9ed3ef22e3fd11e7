//! Where logins come from, and whom they serve.

use lintel_object::image::access::Provider;

use super::registry::LOGIN;
use super::*;

/// A registry that needs a login, and a cluster with Secrets for it.
async fn private_registry(adjust: impl FnOnce(&mut ImageSettings)) -> (Setup, FakeApiServer) {
    let server = api_server();
    let setup = Setup::with(Some(server.cluster()), adjust).await;
    setup.registry.push("1", json!({}));
    setup.registry.state.lock().needs_login = true;

    let right = logins(&setup, LOGIN);
    let secrets = [
        (
            "shop",
            "right",
            ".dockerconfigjson",
            json!({"auths": right}),
        ),
        ("lintel", "legacy", ".dockercfg", right),
        ("shop", "wrong", ".dockercfg", logins(&setup, "bWU6bm8=")),
        (
            "shop",
            "unrelated",
            ".dockercfg",
            json!({"registry.example": {"auth": "bWU6bm8="}}),
        ),
        ("shop", "opaque", "password", json!("pw")),
    ];
    for (namespace, name, field, content) in secrets {
        server.insert(secret(namespace, name, field, &content.to_string()));
    }
    (setup, server)
}

fn logins(setup: &Setup, login: &str) -> Value {
    json!({setup.registry.address.to_string(): {"auth": login}})
}

fn access(secrets: &[&str], pull_secrets: &[&str]) -> RegistryAccess {
    let names = |names: &[&str]| names.iter().map(|name| secret_name("shop", name)).collect();
    RegistryAccess {
        secrets: names(secrets),
        pull_secrets: names(pull_secrets),
        ..RegistryAccess::default()
    }
}

fn defaults() -> RegistryAccess {
    RegistryAccess {
        uses_defaults: true,
        ..RegistryAccess::default()
    }
}

async fn pull(setup: &Setup, access: RegistryAccess) -> Result<Value, Failure> {
    setup.ask(&with_access(&setup.digest_of("1"), access)).await
}

#[tokio::test]
async fn the_first_secret_with_an_entry_for_the_registry_counts() {
    let (setup, _) = private_registry(|_| {}).await;
    let useless = ["missing", "unrelated", "opaque", "../invalid"];
    pull(&setup, access(&useless, &["right", "wrong"]))
        .await
        .unwrap();

    let message = refusal(pull(&setup, access(&["wrong"], &["right"])).await);
    assert!(
        message.contains("UNAUTHORIZED (the registry did not accept"),
        "{message}"
    );
}

#[tokio::test]
async fn the_operators_secrets_serve_only_a_lookup_that_may_use_them() {
    let operators = vec![secret_name("", "legacy")];
    let (setup, _) = private_registry(|settings| settings.pull_secrets = operators).await;
    pull(&setup, defaults()).await.unwrap();
    refusal(pull(&setup, RegistryAccess::default()).await);
}

#[tokio::test]
async fn what_one_login_has_cached_is_not_given_to_another() {
    let (setup, server) = private_registry(|_| {}).await;
    let digest = setup.registry.push("1", json!({}));
    let anonymous = lookup(ImageQuery::Metadata(setup.registry.image(&digest)));
    let logged_in = with_access(&anonymous, access(&[], &["right"]));
    setup.ask(&logged_in).await.unwrap();
    refusal(setup.ask(&anonymous).await);

    server.take_requests();
    setup.ask(&logged_in).await.unwrap();
    assert!(server.take_requests().is_empty());
}

#[tokio::test]
async fn a_refusal_names_the_pull_secrets_that_were_passed_over() {
    let (setup, server) = private_registry(|_| {}).await;
    server.respond_once(403, "{}");
    let message = refusal(pull(&setup, access(&[], &["right", "missing"])).await);
    assert!(
        message.contains("lintel may not read Secret shop/right"),
        "{message}"
    );
    assert!(
        message.contains("Secret shop/missing does not exist"),
        "{message}"
    );
}

#[tokio::test]
async fn a_policys_own_secret_that_is_forbidden_is_an_error() {
    let (setup, server) = private_registry(|_| {}).await;
    server.respond_once(403, "{}");
    let message = error(pull(&setup, access(&["right"], &[])).await);
    assert!(message.contains("rbac.readImagePullSecrets"), "{message}");
}

#[tokio::test]
async fn without_a_cluster_secrets_are_passed_over_and_dockers_file_is_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_owned();
    let setup = Setup::with(None, |settings| settings.docker_config = Some(path)).await;
    setup.registry.push("1", json!({}));
    setup.registry.state.lock().needs_login = true;
    std::fs::write(&file, json!({"auths": logins(&setup, LOGIN)}).to_string()).unwrap();

    let mut access = access(&["right"], &[]);
    assert!(refusal(pull(&setup, access.clone()).await).contains("without a cluster"));
    access.providers.push(Provider::Default);
    pull(&setup, access).await.unwrap();
}
