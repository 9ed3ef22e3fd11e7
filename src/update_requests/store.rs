//! Storing an UpdateRequest, merged with the one that its policy and trigger may already have.

use lintel_object::{Fields, ObjectId, short_hash};
use serde_json::{Value, json};

use super::{Change, UpdateRequest, object_id};
use crate::k8s::{Cluster, Error};

/// The limit on the annotation with the earlier changes. All annotations of an object share
/// 256 KiB.
const MAX_EARLIER_BYTES: usize = 64 << 10;
const MAX_CONFLICTS: usize = 10;

/// The properties of a change that decide which work it causes. Two changes of one class cause the
/// same work, because rules see the live trigger.
#[derive(PartialEq)]
struct ChangeClass<'a> {
    rules: &'a [String],
    operation: &'a str,
    subresource: &'a str,
}

impl<'a> ChangeClass<'a> {
    fn new(change: &'a Change) -> Self {
        Self {
            rules: &change.rules,
            operation: change.request.text(&["operation"]),
            subresource: change.request.text(&["subResource"]),
        }
    }

    /// Returns a hash for use in the names of UpdateRequests.
    fn short_hash(&self) -> String {
        short_hash(&json!([self.rules, self.operation, self.subresource]).to_string())
    }
}

impl UpdateRequest {
    /// Creates or bumps the UpdateRequest of this policy and trigger.
    ///
    /// If the stored changes are too large for a bump, up to two more UpdateRequests are stored for
    /// each class of change. They hold the first and the latest of the changes that follow.
    pub async fn store(&self, cluster: &Cluster, namespace: &str) -> Result<(), Error> {
        let key = self.key();
        let id = object_id(namespace, key.as_str());
        let bump = |stored| self.clone().bump(stored);
        if self.store_as(cluster, &id, bump).await? {
            return Ok(());
        }

        let class = ChangeClass::new(&self.latest).short_hash();
        let first = object_id(namespace, &format!("{key}.{class:.8}-first"));
        if self.store_as(cluster, &first, |_| None).await? {
            return Ok(());
        }

        let latest = object_id(namespace, &format!("{key}.{class:.8}-latest"));
        let supersede = |stored| Some(self.clone().supersede(&stored));
        self.store_as(cluster, &latest, supersede).await?;
        Ok(())
    }

    /// Creates the object `id`, or if it exists, replaces it with the result of `merge`. Returns
    /// false, without writing, if `merge` returns `None`.
    async fn store_as(
        &self,
        cluster: &Cluster,
        id: &ObjectId,
        merge: impl Fn(Self) -> Option<Self>,
    ) -> Result<bool, Error> {
        upsert(cluster, id, |stored| {
            let Some(stored) = stored else {
                return Some(self.to_object(id, None));
            };
            let merged = merge(Self::from_object(stored))?;
            Some(merged.to_object(id, Some(stored.resource_version())))
        })
        .await
    }

    /// Adds the changes of `stored` as earlier changes. Returns `None` if they are too large.
    ///
    /// Only the first change of each class is kept. That is enough, because once any of them is
    /// confirmed, the rules run on the live trigger.
    fn bump(mut self, stored: Self) -> Option<Self> {
        let mut earlier: Vec<Change> = Vec::new();
        for change in stored.earlier.into_iter().chain([stored.latest]) {
            let same_class = earlier
                .iter_mut()
                .find(|kept| ChangeClass::new(kept) == ChangeClass::new(&change));
            match same_class {
                Some(kept) => kept.before.absorb(&change.before),
                None => earlier.push(change),
            }
        }
        if json!(earlier).to_string().len() > MAX_EARLIER_BYTES {
            return None;
        }
        self.earlier.splice(..0, earlier);
        self.has_generate_rule |= stored.has_generate_rule;
        Some(self)
    }

    /// Replaces a stored change of the same class. The effect of either one confirms the result.
    fn supersede(mut self, stored: &Self) -> Self {
        let replaced = stored.earlier.first().unwrap_or(&stored.latest);
        self.latest.before.absorb(&replaced.before);
        self
    }
}

/// Creates the object that `build(None)` returns. After a conflict, it reads the stored object and
/// writes what `build` returns for that. Returns false, without writing, if `build` returns `None`.
pub(super) async fn upsert(
    cluster: &Cluster,
    id: &ObjectId,
    mut build: impl FnMut(Option<&Value>) -> Option<Value>,
) -> Result<bool, Error> {
    let mut stored = None;
    let mut conflicts = 0;
    loop {
        let Some(desired) = build(stored.as_ref()) else {
            return Ok(false);
        };
        let result = match stored {
            Some(_) => cluster.replace(id, &desired).await,
            None => cluster.create(&desired).await,
        };
        let Err(error) = result else {
            return Ok(true);
        };
        let lost_race = error.is_conflict() || error.is_not_found();
        if !lost_race || conflicts >= MAX_CONFLICTS {
            return Err(error);
        }
        conflicts += 1;
        stored = cluster.get(id).await?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::update_requests::tests::update_request_for_secret;

    #[test]
    fn a_bump_keeps_the_first_change_of_each_class_and_the_latest() {
        let id = object_id("lintel", "ur");
        let mut stored = update_request_for_secret("CREATE", "1");
        for version in ["2", "3", "4", "5"] {
            let next = update_request_for_secret("UPDATE", version);
            assert_eq!(next.key(), stored.key());
            stored = UpdateRequest::from_object(&next.bump(stored).unwrap().to_object(&id, None));
        }
        let uids: Vec<_> = stored.changes().map(Change::request_uid).collect();
        assert_eq!(uids, ["1", "2", "5"]);
    }

    #[test]
    fn a_class_is_hashed_as_a_json_array() {
        let request = update_request_for_secret("UPDATE", "1");
        let hash = ChangeClass::new(&request.latest).short_hash();
        assert_eq!(hash, short_hash(r#"[["r"],"UPDATE",""]"#));
    }
}
