//! How the index reacts to a watch event for a possible downstream resource.

use lintel_object::Fields;

use super::Downstream;
use crate::controllers::generate::labels::Lineage;
use crate::k8s::watch::metadata::{WatchEvent, numeric_resource_version};

/// The effect of a watch event on the index.
#[derive(Debug, PartialEq)]
pub enum Reaction {
    Ignore,
    /// A member was deleted. It is marked as unverified, and its key is queued.
    MemberDeleted,
    /// A member has a newer version. It may have been recreated, so its UID is updated. Its key is
    /// queued.
    MemberChanged,
    /// The index has this version of a member or a newer one. Its key is queued unchanged.
    MemberUnchanged,
    /// An unknown object has a policy's labels. It is added as a candidate for adoption.
    AddCandidate(Box<Lineage>),
}

/// `member` is the index's entry for the object's kind, namespace and name.
pub fn react(event: &WatchEvent, member: Option<&Downstream>) -> Reaction {
    let object = &event.object;
    let Some(member) = member else {
        if !event.is_deleted
            && let Some(lineage) = Lineage::from_labels(object)
        {
            return Reaction::AddCandidate(Box::new(lineage));
        }
        return Reaction::Ignore;
    };

    if event.is_deleted {
        // With another UID, the event is about an earlier object that had the same name.
        return if member.uid == object.uid() {
            Reaction::MemberDeleted
        } else {
            Reaction::Ignore
        };
    }
    if member
        .version
        .is_older_than(numeric_resource_version(object))
    {
        Reaction::MemberChanged
    } else {
        Reaction::MemberUnchanged
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::controllers::generate::index::SyncedVersion::{self, At, Unverified};
    use crate::controllers::generate::testing::{applied, deleted, downstream, labelled};

    fn member(uid: &str, version: SyncedVersion) -> Option<Downstream> {
        Some(Downstream {
            rule: "r".into(),
            uid: uid.into(),
            version,
            source: None,
            was_synced: true,
        })
    }

    fn candidate(object: &Value) -> Reaction {
        Reaction::AddCandidate(Lineage::from_labels(object).unwrap().into())
    }

    #[test]
    fn each_event_has_the_expected_reaction() {
        let object = downstream();
        let uid = object.uid();
        assert_eq!(object.resource_version(), "10");

        let cases = [
            (applied(&object), None, candidate(&object)),
            (applied(&labelled(&[])), None, Reaction::Ignore),
            (deleted(&object), None, Reaction::Ignore),
            (
                deleted(&object),
                member(uid, At(10)),
                Reaction::MemberDeleted,
            ),
            (
                deleted(&object),
                member("recreated", At(11)),
                Reaction::Ignore,
            ),
            (
                applied(&object),
                member(uid, At(9)),
                Reaction::MemberChanged,
            ),
            (
                applied(&object),
                member("old", Unverified),
                Reaction::MemberChanged,
            ),
            (
                applied(&object),
                member(uid, At(10)),
                Reaction::MemberUnchanged,
            ),
            (
                applied(&object),
                member("recreated", At(11)),
                Reaction::MemberUnchanged,
            ),
        ];
        for (number, (event, member, expected)) in cases.into_iter().enumerate() {
            assert_eq!(react(&event, member.as_ref()), expected, "case {number}");
        }
    }
}
