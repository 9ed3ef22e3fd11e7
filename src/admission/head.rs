//! Reads the UID, namespace and user of a review, without building its objects.

use std::borrow::Cow;

use serde::Deserialize;

use crate::telemetry::RequestScope;

/// A review over this size takes too long to read on an async thread.
pub const MAX_INLINE_BODY_BYTES: usize = 256 << 10;

/// The fields of an AdmissionRequest that name it and its tenant.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Head<'a> {
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    user_info: User<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User<'a> {
    #[serde(borrow)]
    username: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Review<'a> {
    #[serde(borrow)]
    request: Head<'a>,
}

impl<'a> Head<'a> {
    /// The fields of a malformed body are empty. Its errors are left for the full parse to report.
    pub fn read(body: &'a [u8]) -> Self {
        let read = || serde_json::from_slice::<Review>(body).unwrap_or_default();
        if body.len() > MAX_INLINE_BODY_BYTES {
            tokio::task::block_in_place(read).request
        } else {
            read().request
        }
    }

    pub fn username(&self) -> &str {
        &self.user_info.username
    }

    /// Names the current request in the log, if the review has a UID.
    pub fn identify(&self) {
        if !self.uid.is_empty() {
            RequestScope::identify_as(&self.uid, self.username());
        }
    }
}
