//! What is cached, and what is joined.

use futures::FutureExt;
use futures::future::join_all;
use rcgen::KeyPair;

use super::*;

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn pem(key: &KeyPair) -> KeySource {
    KeySource::Pem(key.public_key_pem())
}

/// Pushes a signed image, and gives its digest and its key.
fn push_signed(setup: &Setup) -> (String, KeyPair) {
    let key = new_key();
    let digest = setup.registry.push("1", json!({}));
    setup.registry.sign(&digest, &key);
    (digest, key)
}

#[tokio::test]
async fn nothing_is_started_before_the_first_lookup() {
    let setup = Setup::new().await;
    assert!(setup.images.service.get().is_none());
    let message = refusal(setup.ask(&setup.digest_of("none")).await);
    assert!(message.starts_with("image tag not found: "), "{message}");
    assert!(setup.images.service.get().is_some());
}

#[tokio::test]
async fn a_tag_is_resolved_each_time_and_a_digest_once() {
    let setup = Setup::new().await;
    for user in ["first", "second"] {
        let digest = setup.registry.push("1", json!({"user": user}));
        assert_eq!(setup.ask(&setup.digest_of("1")).await.unwrap(), digest);

        let metadata = lookup(ImageQuery::Metadata(setup.registry.image(&digest)));
        setup.registry.take_requests();
        for _ in 0..2 {
            assert_eq!(setup.ask(&metadata).await.unwrap()["config"]["user"], user);
        }
        assert_eq!(setup.registry.take_requests().len(), 2);
    }
}

#[tokio::test]
async fn a_pass_outlasts_an_outage_unless_the_lookup_refuses_the_cache() {
    let setup = Setup::new().await;
    let (digest, key) = push_signed(&setup);
    let mut lookup = setup.signed_by(&digest, pem(&key));
    assert_eq!(setup.ask(&lookup).await, Ok(Value::Null));

    setup.registry.state.lock().is_down = true;
    assert_eq!(setup.ask(&lookup).now_or_never(), Some(Ok(Value::Null)));
    lookup.uses_cache = false;
    assert!(error(setup.ask(&lookup).await).contains("503"));
}

#[tokio::test]
async fn a_failure_is_not_cached() {
    let setup = Setup::new().await;
    let key = new_key();
    let digest = setup.registry.push("1", json!({}));
    let lookup = setup.signed_by(&digest, pem(&key));
    refusal(setup.ask(&lookup).await);

    setup.registry.sign(&digest, &key);
    assert_eq!(setup.ask(&lookup).await, Ok(Value::Null));
}

#[tokio::test]
async fn a_cache_that_is_off_keeps_nothing() {
    let setup = Setup::with(None, |settings| settings.cache.max_entries = 0).await;
    let (digest, key) = push_signed(&setup);
    for _ in 0..2 {
        setup
            .ask(&setup.signed_by(&digest, pem(&key)))
            .await
            .unwrap();
    }
    assert_eq!(setup.verifications("pass"), 2);
}

#[tokio::test]
async fn a_pass_ends_when_the_secrets_key_is_replaced() {
    let server = api_server();
    let store =
        |key: &KeyPair| server.insert(secret("lintel", "key", "cosign.pub", &key.public_key_pem()));
    let setup = Setup::with(Some(server.cluster()), |_| {}).await;
    let (digest, key) = push_signed(&setup);
    let lookup = setup.signed_by(&digest, KeySource::Secret(secret_name("", "key")));

    assert_eq!(
        refusal(setup.ask(&lookup).await),
        "Secret lintel/key does not exist"
    );
    store(&key);
    for _ in 0..2 {
        assert_eq!(setup.ask(&lookup).await, Ok(Value::Null));
    }
    assert_eq!(setup.verifications("pass"), 1);

    store(&new_key());
    refusal(setup.ask(&lookup).await);
}

#[tokio::test]
async fn many_requests_for_one_image_cause_one_verification() {
    let setup = Setup::new().await;
    let (digest, key) = push_signed(&setup);
    let lookup = setup.signed_by(&digest, pem(&key));
    let answers = join_all((0..200).map(|_| setup.ask(&lookup))).await;
    assert!(answers.iter().all(Result::is_ok));
    assert_eq!(setup.verifications("pass"), 1);
    assert_eq!(setup.registry.take_requests().len(), 2);
}

#[tokio::test]
async fn a_verification_goes_on_when_its_request_gives_up() {
    let setup = Setup::new().await;
    let (digest, key) = push_signed(&setup);
    let lookup = setup.signed_by(&digest, pem(&key));
    let hold = setup.registry.hold().await;
    assert!(setup.ask(&lookup).now_or_never().is_none());
    drop(hold);

    while ["pass", "fail", "error"].map(|result| setup.verifications(result)) == [0; 3] {
        tokio::task::yield_now().await;
    }
    assert_eq!(setup.ask(&lookup).await, Ok(Value::Null));
    assert_eq!(setup.verifications("pass"), 1);
}
