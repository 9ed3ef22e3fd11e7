//! Fetches `trusted_root.json` from a TUF repository.

use std::error::Error;
use std::time::SystemTime;

use futures::channel::{mpsc, oneshot};
use futures::{StreamExt, future};
use jiff::Timestamp;
use lintel_object::image::oci::Failure;
use sigstore_tuf::transport::FetchFuture;
use sigstore_tuf::{Updater, UpdaterConfig};

use super::TrustedRoot;
use crate::rejection::clip;
use crate::{Download, limits};

const PUBLIC_MIRROR: &str = "https://tuf-repo-cdn.sigstore.dev";
/// The `root.json` that Sigstore publishes, unchanged. TUF follows the rotations since then, so an
/// old copy keeps working.
const PUBLIC_ROOT: &str = include_str!("sigstore-root.json");
const TARGET: &str = "trusted_root.json";

/// An empty `mirror` is Sigstore's public one, and an empty `root_json` is that mirror's root.
pub async fn fetch_trusted_root(
    get: &impl Download,
    mirror: &str,
    root_json: &str,
    now: Timestamp,
) -> Result<TrustedRoot, Failure> {
    let mirror = if mirror.is_empty() {
        PUBLIC_MIRROR
    } else {
        mirror
    };
    let mirror = mirror.trim_end_matches('/');
    let root_json = if root_json.is_empty() {
        PUBLIC_ROOT
    } else {
        root_json
    };

    let (sender, mut requests) = mpsc::unbounded::<Request>();
    let serve = async {
        while let Some(request) = requests.next().await {
            let answer = get
                .download(&format!("{mirror}/{}", request.path), request.limit)
                .await;
            // The updater waits for each answer, so this cannot fail.
            request.reply.send(answer).ok();
        }
    };
    let (target, ()) = future::join(update(Mirror(sender), root_json, now), serve).await;
    target
        .and_then(|json| TrustedRoot::parse(&json))
        .map_err(|cause| {
            let cause = clip(&cause);
            Failure::Unavailable(format!(
                "failed to get the trusted root from the TUF mirror {mirror}: {cause}"
            ))
        })
}

async fn update(mirror: Mirror, root_json: &str, now: Timestamp) -> Result<Vec<u8>, String> {
    // The updater has another major version of jiff.
    let now = SystemTime::from(now).try_into().map_err(with_causes)?;
    let mut config = UpdaterConfig::default();
    config.target_max_length = limits::METADATA_BYTES as u64;
    let updater = Updater::new(mirror, root_json.as_bytes()).map_err(with_causes)?;
    let mut updater = updater.with_config(config);
    updater.refresh(now).await.map_err(with_causes)?;
    updater.get_target(TARGET, now).await.map_err(with_causes)
}

fn with_causes(error: impl Error) -> String {
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

/// The updater must own its repository, so it reaches the borrowed [`Download`] through a channel.
struct Mirror(mpsc::UnboundedSender<Request>);

struct Request {
    path: String,
    limit: usize,
    reply: oneshot::Sender<Result<Option<Vec<u8>>, Failure>>,
}

impl Mirror {
    fn fetch(&self, path: String, limit: u64) -> FetchFuture<'_> {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        let (reply, answer) = oneshot::channel();
        // A request that cannot be sent drops its `reply`, which the wait below reports.
        self.0.unbounded_send(Request { path, limit, reply }).ok();
        Box::pin(async move {
            let answer = answer.await.map_err(transport_error)?;
            answer.map_err(transport_error)
        })
    }
}

fn transport_error(cause: impl ToString) -> sigstore_tuf::Error {
    sigstore_tuf::Error::transport(cause.to_string())
}

impl sigstore_tuf::Repository for Mirror {
    fn fetch_metadata<'a>(&'a self, name: &'a str, max_length: u64) -> FetchFuture<'a> {
        self.fetch(name.into(), max_length)
    }

    fn fetch_target<'a>(&'a self, path: &'a str, max_length: u64) -> FetchFuture<'a> {
        self.fetch(format!("targets/{path}"), max_length)
    }
}
