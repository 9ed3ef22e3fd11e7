//! The parts of an object that some rules read.

/// A map of which more fields are read is parsed whole, which bounds the time of a search.
const MAX_FIELDS: usize = 32;

/// Some parts of a value.
#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    Whole,
    Parts(Parts),
}

/// Parts of a map, or of each map in a list.
#[derive(Clone, Debug, PartialEq)]
pub struct Parts {
    /// A list, because a linear search of a few keys is the fastest.
    pub(super) fields: Vec<(String, Selection)>,
    /// Whether the keys of all other fields are read too.
    pub(super) has_all_keys: bool,
    /// What a pattern expects. A value of the other type is needed whole, because a message shows it.
    pub(super) expected: Option<Container>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Map,
    List,
}

impl Selection {
    /// Only whether the value exists, its type, and the length of a list.
    pub const PRESENCE: Self = Self::without_fields(false, None);
    /// As [`Self::PRESENCE`], and the keys of a map.
    pub const KEYS: Self = Self::without_fields(true, None);

    /// As [`Self::PRESENCE`], and all of a value that is not the `expected` one.
    pub const fn expecting(expected: Container) -> Self {
        Self::without_fields(false, Some(expected))
    }

    const fn without_fields(has_all_keys: bool, expected: Option<Container>) -> Self {
        Self::Parts(Parts {
            fields: Vec::new(),
            has_all_keys,
            expected,
        })
    }

    /// Adds `other`, which is about the value at `path`.
    pub fn add(&mut self, path: &[impl AsRef<str>], other: &Self) {
        let Some((key, rest)) = path.split_first() else {
            return self.merge(other);
        };
        let Self::Parts(Parts { fields, .. }) = self else {
            return;
        };
        let key = key.as_ref();
        if let Some((_, field)) = fields.iter_mut().find(|(known, _)| known == key) {
            field.add(rest, other);
        } else if fields.len() < MAX_FIELDS {
            let mut field = Self::PRESENCE;
            field.add(rest, other);
            fields.push((key.into(), field));
        } else {
            *self = Self::Whole;
        }
    }

    /// Adds `other`, which is about the same value.
    pub fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Parts(parts), Self::Parts(more))
                if parts.expected.or(more.expected) == more.expected.or(parts.expected) =>
            {
                parts.has_all_keys |= more.has_all_keys;
                parts.expected = parts.expected.or(more.expected);
                for (key, field) in &more.fields {
                    self.add(&[key], field);
                }
            }
            _ => *self = Self::Whole,
        }
    }
}
