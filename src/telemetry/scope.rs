//! The admission request that the current task is working on, for log lines and spans.
//!
//! The scope is a task-local value, so it is also there in a lookup and on a lane's thread. Work
//! that moves to another task takes [`RequestScope::current`] along.

use std::sync::{Arc, OnceLock};

use lintel_object::Fields;
use serde_json::Value;
use tokio::task::futures::TaskLocalFuture;

use super::spans::Trace;

/// Anyone who reaches the webhook chooses the text that describes a request, so it is cut here.
const MAX_TEXT_BYTES: usize = 512;

tokio::task_local! {
    static CURRENT: RequestScope;
}

/// What is known of one request. It is empty until the request's body has been read.
#[derive(Clone, Default)]
pub struct RequestScope {
    pub(super) identity: OnceLock<Arc<Identity>>,
    /// Set only if the request is traced.
    pub(super) trace: OnceLock<Arc<Trace>>,
}

/// The UID of a request, and who made it.
pub(super) struct Identity {
    pub uid: String,
    pub user: String,
}

impl RequestScope {
    /// Returns the scope of the current task, which is empty outside a request.
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    /// Runs `work` in this scope.
    pub fn run<F: Future>(self, work: F) -> TaskLocalFuture<Self, F> {
        CURRENT.scope(self, work)
    }

    /// Names the current request by the fields of its AdmissionRequest.
    pub fn identify(request: &Value) {
        let user = request.text(&["userInfo", "username"]);
        Self::identify_as(request.text(&["uid"]), user);
    }

    /// Names the current request, unless it has a name already.
    pub fn identify_as(uid: &str, user: &str) {
        let identity = || {
            Arc::new(Identity {
                uid: shorten(uid).into(),
                user: shorten(user).into(),
            })
        };
        Self::with_current(|scope| {
            scope.identity.get_or_init(identity);
        });
    }

    /// Calls `read` with the current scope. Returns `None` outside a request.
    pub(super) fn with_current<T>(read: impl FnOnce(&Self) -> T) -> Option<T> {
        CURRENT.try_with(read).ok()
    }
}

pub(super) fn shorten(text: &str) -> &str {
    let end = text.floor_char_boundary(MAX_TEXT_BYTES);
    text.get(..end).unwrap_or_default()
}
