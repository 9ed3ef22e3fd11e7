//! The limits on addresses, sizes and memory.

use lintel_expr::memory::{MemoryBudget, Tenant};
use lintel_registry::MAX_BLOB_BYTES;

use super::*;

fn metadata_of(setup: &Setup, tag: &str) -> ImageLookup {
    lookup(ImageQuery::Metadata(setup.registry.image(tag)))
}

#[tokio::test]
async fn the_server_does_not_connect_to_loopback_unless_that_is_allowed() {
    for allowed in [vec![], vec!["127.0.0.0/8".parse().unwrap()]] {
        let is_allowed = !allowed.is_empty();
        let setup = Setup::with(None, |settings| {
            settings.may_reach_loopback = false;
            settings.destinations.allowed = allowed;
        })
        .await;
        setup.registry.push("1", json!({}));
        let result = setup.ask(&setup.digest_of("1")).await;
        assert_eq!(
            setup.registry.take_requests().len(),
            usize::from(is_allowed)
        );
        if !is_allowed {
            assert!(error(result).ends_with("see --allow-calls-to and --block-calls-to"));
        }
    }
}

#[tokio::test]
async fn an_answer_is_cut_off_at_its_limit() {
    let setup = Setup::new().await;
    let digest = setup.registry.push("1", json!({}));
    setup.registry.replace(&digest, vec![b' '; MAX_BLOB_BYTES]);
    let message = error(setup.ask(&setup.digest_of(&digest)).await);
    assert!(
        message.ends_with("it is over the limit of 4194304 bytes"),
        "{message}"
    );
}

#[tokio::test]
async fn content_that_was_swapped_is_an_error() {
    let setup = Setup::new().await;
    let digest = setup.registry.push("1", json!({}));
    setup.registry.replace(&digest, b"{}".into());
    assert!(error(setup.ask(&setup.digest_of(&digest)).await).contains("sent other content"));
}

#[tokio::test]
async fn answers_are_charged_to_the_account_for_as_long_as_they_are_held() {
    let setup = Setup::new().await;
    let budget = MemoryBudget::new(4 << 20);
    let account = budget.account(Tenant::Cluster);
    let fetch = async |tag| {
        setup
            .images
            .fetch(&metadata_of(&setup, tag), Some(&account))
            .await
    };

    // Its text is small, but it takes far more than the budget once it is parsed.
    setup
        .registry
        .push("dense", json!(vec![json!({"a": 1}); 10_000]));
    let message = fetch("dense").await.unwrap_err().to_string();
    assert!(
        message.contains("memory that one request may hold"),
        "{message}"
    );

    setup.registry.push("plain", json!("a".repeat(500_000)));
    let found = fetch("plain").await.unwrap();
    assert!(account.reserve(budget.largest_share() - 500_000).is_err());
    assert!(found.reservation.unwrap().bytes() > 500_000);
}
