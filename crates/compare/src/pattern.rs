//! Kyverno's validation patterns. A pattern is a partial object whose keys may have anchors, and
//! whose scalars are tests (see `scalar.rs`).

use lintel_object::partial::{Container, Selection};
use lintel_object::{Anchor, FieldPath, NULL, Trail, glob};
use serde_json::{Map, Value};

use crate::scalar::Scalar;
use crate::{Difference, Expected};

/// Limits the size of the message for an object with very many violations.
const MAX_DIFFERENCES: usize = 100;

/// A compiled validation pattern.
#[derive(Debug)]
pub enum Pattern {
    Scalar(Scalar),
    /// The fields are in the order in which Kyverno evaluates them. The order matters, because the
    /// first field that skips or fails decides the outcome.
    Map(Vec<Field>),
    /// A list in which every item must match the same pattern.
    EveryItem(Box<Pattern>),
    /// A list in which each item must match the pattern at its index. Under `^()`, each pattern
    /// must instead match some item.
    ByPosition(Vec<Pattern>),
}

/// One entry of a map pattern.
#[derive(Debug)]
pub struct Field {
    key: String,
    anchor: Option<Anchor>,
    /// Whether `key` is a wildcard. Only label and annotation keys can be.
    is_glob: bool,
    pattern: Pattern,
}

/// The result of matching a value against a pattern.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Pass,
    Fail,
    /// A conditional anchor did not match, so the pattern does not apply.
    Skip,
}

impl Outcome {
    /// Combines the outcomes of two list items or labels. A failure wins over a pass, and a pass
    /// wins over a skip.
    fn combine(self, other: Self) -> Self {
        match (self, other) {
            (Self::Fail, _) | (_, Self::Fail) => Self::Fail,
            (Self::Pass, _) | (_, Self::Pass) => Self::Pass,
            (Self::Skip, Self::Skip) => Self::Skip,
        }
    }
}

/// The position of a map in the pattern, which decides whether its keys may be wildcards.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Other,
    Metadata,
    LabelsOrAnnotations,
}

impl Pattern {
    pub fn compile(raw: &Value) -> Self {
        Self::compile_at(raw, Position::Other)
    }

    fn compile_at(raw: &Value, position: Position) -> Self {
        match raw {
            Value::Object(map) => Self::Map(compile_fields(map, position)),
            Value::Array(items) => match items.first() {
                Some(first) if !first.is_array() => Self::EveryItem(Box::new(Self::compile(first))),
                _ => Self::ByPosition(items.iter().map(Self::compile).collect()),
            },
            scalar => Self::Scalar(Scalar::compile(scalar)),
        }
    }

    /// Whether the pattern tests the field at `path`, or the whole of a value that contains it.
    pub fn reaches(&self, path: &[&str]) -> bool {
        let (Self::Map(fields), [first, rest @ ..]) = (self, path) else {
            return true;
        };
        fields.iter().any(|field| {
            field.key == *first
                && (field.anchor == Some(Anchor::Negation) || field.pattern.reaches(rest))
        })
    }

    /// The parts of a map that decide the outcome, or that a difference may show.
    pub fn selection(&self) -> Selection {
        match self {
            Self::Map(fields) if !fields.iter().any(|field| field.is_glob) => {
                let mut selection = Selection::PRESENCE;
                for field in fields {
                    selection.add(&[&field.key], &field.selection());
                }
                selection
            }
            _ => Selection::Whole,
        }
    }

    /// Matches `actual` against the pattern. This stops at the first failure and builds no
    /// [`Difference`]s.
    pub fn check(&self, actual: &Value) -> Outcome {
        Matcher::default().match_value(self, Some(actual), &Trail::Root)
    }

    /// Returns the failures. The first is the one at which [`Self::check`] stops.
    pub fn differences(&self, actual: &Value) -> Vec<Difference> {
        let mut matcher = Matcher {
            differences: Some(Vec::new()),
            ..Matcher::default()
        };
        matcher.match_value(self, Some(actual), &Trail::Root);
        matcher.differences.unwrap_or_default()
    }

    /// Returns the conditional anchors that did not match, and so skipped all or part of the
    /// pattern.
    pub fn unmet_anchors(&self, actual: &Value) -> Vec<Difference> {
        let mut matcher = Matcher {
            unmet_anchors: Some(Vec::new()),
            ..Matcher::default()
        };
        matcher.match_value(self, Some(actual), &Trail::Root);
        matcher.unmet_anchors.unwrap_or_default()
    }
}

impl Field {
    fn selection(&self) -> Selection {
        let (expected, inner) = match (self.anchor, &self.pattern) {
            (Some(Anchor::Negation | Anchor::Existence), _) => return Selection::Whole,
            (_, Pattern::EveryItem(item)) => (Container::List, &**item),
            (_, other) => (Container::Map, other),
        };
        let mut selection = inner.selection();
        selection.merge(&Selection::expecting(expected));
        selection
    }
}

/// Returns the path that Kyverno prints after "failed at path" for these differences.
pub fn failure_path(differences: &[Difference]) -> String {
    match differences.first() {
        Some(first) if first.expected == Expected::Present => first.path.parent().to_kyverno_path(),
        Some(first) => first.path.to_kyverno_path(),
        None => FieldPath::ROOT.to_kyverno_path(),
    }
}

/// Compiles the fields of a map in Kyverno's evaluation order:
///
/// 1. fields with `()`, `=()`, `X()` or `^()`;
/// 2. fields with `<()` or with an anchor nested inside, in reverse order;
/// 3. all other fields.
fn compile_fields(map: &Map<String, Value>, position: Position) -> Vec<Field> {
    use Anchor::{Condition, Equality, Existence, Global, Negation};

    let mut anchored = Vec::new();
    let mut global_or_nested = Vec::new();
    let mut plain = Vec::new();
    for (raw_key, value) in map {
        let (anchor, key) = Anchor::split(raw_key);
        let child_position = match key {
            "metadata" => Position::Metadata,
            "labels" | "annotations" if position == Position::Metadata => {
                Position::LabelsOrAnnotations
            }
            _ => Position::Other,
        };
        let pattern = match value {
            Value::Array(entries) if anchor == Some(Existence) => {
                Pattern::ByPosition(entries.iter().map(Pattern::compile).collect())
            }
            _ => Pattern::compile_at(value, child_position),
        };
        let group = match anchor {
            Some(Condition | Equality | Negation | Existence) => &mut anchored,
            Some(Global) => &mut global_or_nested,
            _ if Anchor::any_in(&[Condition, Equality, Negation, Existence, Global], value) => {
                &mut global_or_nested
            }
            _ => &mut plain,
        };
        group.push(Field {
            key: key.into(),
            anchor,
            is_glob: position == Position::LabelsOrAnnotations && glob::has_wildcard(key),
            pattern,
        });
    }
    anchored
        .into_iter()
        .chain(global_or_nested.into_iter().rev())
        .chain(plain)
        .collect()
}

/// Walks a pattern and a value together. Each list is collected only if it starts as `Some`.
#[derive(Default)]
struct Matcher {
    differences: Option<Vec<Difference>>,
    unmet_anchors: Option<Vec<Difference>>,
}

impl Matcher {
    fn fail(
        &mut self,
        at: &Trail,
        actual: Option<&Value>,
        expected: impl FnOnce() -> Expected,
    ) -> Outcome {
        if let Some(differences) = &mut self.differences {
            differences.push(Difference::new(at.path(), expected(), actual));
        }
        Outcome::Fail
    }

    /// Records the first reason why `actual` does not match the `condition` of an anchor.
    fn skip(&mut self, condition: &Pattern, actual: Option<&Value>, at: &Trail) -> Outcome {
        if let Some(unmet) = &mut self.unmet_anchors {
            let mut inner = Self {
                differences: Some(Vec::new()),
                unmet_anchors: Some(Vec::new()),
            };
            inner.match_value(condition, actual, at);
            let failures = inner.differences.unwrap_or_default();
            let skips = inner.unmet_anchors.unwrap_or_default();
            let cause = failures.into_iter().chain(skips).next();
            unmet.push(
                cause.unwrap_or_else(|| Difference::new(at.path(), Expected::Present, actual)),
            );
        }
        Outcome::Skip
    }

    fn stops_at_failure(&self) -> bool {
        self.differences
            .as_ref()
            .is_none_or(|differences| differences.len() >= MAX_DIFFERENCES)
    }

    /// `actual` is `None` if the field is missing.
    fn match_value(&mut self, pattern: &Pattern, actual: Option<&Value>, at: &Trail) -> Outcome {
        match (pattern, actual.unwrap_or(&NULL)) {
            (Pattern::Scalar(scalar), value) => {
                // A scalar pattern applies to each item of a list.
                let items = value
                    .as_array()
                    .map_or(std::slice::from_ref(value), Vec::as_slice);
                match items.iter().find(|item| !scalar.matches(item)) {
                    Some(item) => self.fail(at, actual.and(Some(item)), || {
                        Expected::Value(scalar.raw.clone())
                    }),
                    None => Outcome::Pass,
                }
            }
            (Pattern::Map(fields), Value::Object(map)) => self.match_map(fields, map, at),
            (Pattern::Map(fields), _) => self.fail(at, actual, || describe_map(fields)),
            (Pattern::EveryItem(pattern), Value::Array(items)) => match &**pattern {
                Pattern::Scalar(_) => self.match_value(pattern, actual, at),
                pattern => self.match_items(items.iter().map(|item| (pattern, item)), at),
            },
            (Pattern::ByPosition(patterns), Value::Array(items))
                if (1..=items.len()).contains(&patterns.len()) =>
            {
                self.match_items(patterns.iter().zip(items), at)
            }
            (Pattern::ByPosition(patterns), _) => self.fail(at, actual, || {
                Expected::Described(format!("a list of at least {} lists", patterns.len()))
            }),
            (Pattern::EveryItem(_), _) => {
                self.fail(at, actual, || Expected::Described("a list".into()))
            }
        }
    }

    /// A list fails if any item fails, and is skipped only if every item is. An empty list passes.
    fn match_items<'a>(
        &mut self,
        pairs: impl Iterator<Item = (&'a Pattern, &'a Value)>,
        at: &Trail,
    ) -> Outcome {
        let mut combined: Option<Outcome> = None;
        for (index, (pattern, item)) in pairs.enumerate() {
            let outcome = self.match_value(pattern, Some(item), &at.item(index, item));
            if outcome == Outcome::Fail && self.stops_at_failure() {
                return Outcome::Fail;
            }
            combined = Some(combined.map_or(outcome, |previous| previous.combine(outcome)));
        }
        combined.unwrap_or(Outcome::Pass)
    }

    /// A skip from inside `=()` or `^()` skips the map only if no sibling anchor passes. A skip
    /// from any other field ends the matching at once.
    fn match_map(&mut self, fields: &[Field], map: &Map<String, Value>, at: &Trail) -> Outcome {
        let mut failed = false;
        let mut anchor_passed = false;
        let mut anchor_skipped = false;
        for field in fields {
            let defers_skip = matches!(
                field.anchor,
                Some(Anchor::Equality | Anchor::Negation | Anchor::Existence)
            );
            // These fields are sorted first, so any other field comes after all of them.
            let is_anchored = defers_skip || field.anchor == Some(Anchor::Condition);
            if !is_anchored && anchor_skipped && !anchor_passed {
                break;
            }
            match self.match_field(field, map, at) {
                Outcome::Fail if self.stops_at_failure() => return Outcome::Fail,
                Outcome::Fail => failed = true,
                Outcome::Skip if defers_skip => anchor_skipped = true,
                Outcome::Skip => return if failed { Outcome::Fail } else { Outcome::Skip },
                Outcome::Pass => anchor_passed |= is_anchored,
            }
        }

        if failed {
            Outcome::Fail
        } else if anchor_skipped && !anchor_passed {
            Outcome::Skip
        } else {
            Outcome::Pass
        }
    }

    /// If a wildcard key matches several keys, Kyverno picks one at random. lintel takes the
    /// strictest result instead: every matching key must pass a test, and any one of them satisfies
    /// a condition.
    fn match_field(&mut self, field: &Field, map: &Map<String, Value>, at: &Trail) -> Outcome {
        if !field.is_glob {
            return self.match_entry(field, map.get(&field.key), &at.key(&field.key));
        }
        let combined = map
            .iter()
            .filter(|(key, _)| glob::matches(&field.key, key))
            .map(|(key, value)| self.match_entry(field, Some(value), &at.key(key)))
            .reduce(Outcome::combine);
        combined.unwrap_or_else(|| self.match_entry(field, None, &at.key(&field.key)))
    }

    /// Applies a field's anchor and pattern to one value.
    fn match_entry(&mut self, field: &Field, actual: Option<&Value>, at: &Trail) -> Outcome {
        let pattern = &field.pattern;
        match (field.anchor, actual) {
            (None | Some(Anchor::AddIfAbsent), _) => match pattern {
                // `*` accepts a value of any type except null.
                Pattern::Scalar(scalar) if scalar.raw == "*" => match actual {
                    None | Some(Value::Null) => self.fail(at, actual, || Expected::Present),
                    Some(_) => Outcome::Pass,
                },
                _ => self.match_value(pattern, actual, at),
            },
            (Some(Anchor::Condition), None) => self.skip(pattern, None, at),
            (Some(_), None) => Outcome::Pass,
            (Some(Anchor::Condition | Anchor::Global), Some(value)) => match pattern.check(value) {
                Outcome::Pass => Outcome::Pass,
                _ => self.skip(pattern, actual, at),
            },
            (Some(Anchor::Equality), _) => self.match_value(pattern, actual, at),
            (Some(Anchor::Negation), _) => self.fail(at, actual, || Expected::Absent),
            (Some(Anchor::Existence), Some(value)) if has_matching_items(pattern, value) => {
                Outcome::Pass
            }
            (Some(Anchor::Existence), _) => self.fail(at, actual, || {
                Expected::Described("an item that fits the pattern".into())
            }),
        }
    }
}

/// Evaluates `^()`: each entry of the list pattern must match at least one item.
fn has_matching_items(pattern: &Pattern, actual: &Value) -> bool {
    let (Pattern::ByPosition(entries), Value::Array(items)) = (pattern, actual) else {
        return false;
    };
    entries
        .iter()
        .all(|entry| items.iter().any(|item| entry.check(item) == Outcome::Pass))
}

/// Describes a map pattern by its required keys.
fn describe_map(fields: &[Field]) -> Expected {
    let required: Vec<_> = fields
        .iter()
        .filter(|field| field.anchor.is_none())
        .map(|field| field.key.as_str())
        .collect();
    let keys = required.join(", ");
    if keys.is_empty() {
        Expected::Described("a map".into())
    } else {
        Expected::Described(format!("a map with {keys}"))
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml::parse;
    use proptest::prelude::*;

    use super::Outcome::{Fail, Pass, Skip};
    use super::*;
    use crate::Disclosure;
    use crate::testing::{KEYS, json_map, seeded};

    #[test]
    fn anchors_decide_between_pass_fail_and_skip() {
        let cases = [
            ("{a: '*'}", "{a: ''}", Pass),
            ("{a: '*'}", "{a: null}", Fail),
            ("{a: {=(b): 1}}", "{}", Fail),
            ("{(a): 1, b: 2}", "{b: 3}", Skip),
            ("{(a): 1, b: 2}", "{a: 1, b: 3}", Fail),
            ("{<(a): 1, b: 2}", "{b: 3}", Fail),
            ("{<(a): 1, b: 2}", "{a: 2, b: 3}", Skip),
            ("{=(a): 1}", "{}", Pass),
            ("{=(a): 1}", "{a: null}", Fail),
            ("{X(a): 1}", "{a: null}", Fail),
            (
                "{^(a): [{b: 1}, {b: 2}]}",
                "{a: [{b: 2}, {b: 3}, {b: 1}]}",
                Pass,
            ),
            ("{^(a): [{b: 1}, {b: 2}]}", "{a: [{b: 1}]}", Fail),
            ("{^(a): [{b: 1}]}", "{}", Pass),
            ("{l: [{(a): 1, b: 2}]}", "{l: [{a: 0}, {a: 1, b: 2}]}", Pass),
            ("{l: [{(a): 1, b: 2}]}", "{l: [{a: 0}, {a: 1, b: 3}]}", Fail),
            ("{l: [{(a): 1, b: 2}]}", "{l: [{a: 0}]}", Skip),
            ("{l: [{(a): 1, b: 2}]}", "{l: []}", Pass),
            ("{=(a): {(b): 1}, c: 2}", "{a: {b: 0}}", Skip),
            ("{=(a): {(b): 1}, =(d): 1, c: 2}", "{a: {b: 0}}", Fail),
            ("{a: 1, z: {(b): 1}}", "{a: 0, z: {}}", Skip),
            ("{l: ['a*']}", "{l: [ab, b]}", Fail),
            ("{l: [[1], [2]]}", "{l: [[1, 1], [2], [3]]}", Pass),
            ("{l: []}", "{l: []}", Fail),
            (
                "{metadata: {labels: {=(t/*): ok}}}",
                "{metadata: {labels: {t/a: ok, t/b: bad, t/c: ok}}}",
                Fail,
            ),
            (
                "{metadata: {labels: {(t/*): ok}}, a: 1}",
                "{metadata: {labels: {t/a: bad, t/b: ok}}}",
                Fail,
            ),
            (
                "{metadata: {labels: {t/*: '?*'}}}",
                "{metadata: {labels: {u: a}}}",
                Fail,
            ),
        ];
        for (pattern, object, outcome) in cases {
            assert_eq!(
                Pattern::compile(&parse(pattern).unwrap()).check(&parse(object).unwrap()),
                outcome,
                "{pattern} on {object}"
            );
        }
    }

    #[test]
    fn every_failure_is_reported_by_name() {
        let pattern = r"
containers:
- image: '!*:latest'
  X(stdin): null
  probe: '*'
";
        let object = r"
containers:
- name: a
  image: a:1
- name: b
  image: b:latest
  stdin: true
  probe: 1
";
        let pattern = Pattern::compile(&parse(pattern).unwrap());
        let differences = pattern.differences(&parse(object).unwrap());

        assert_eq!(failure_path(&differences), "/containers/0/");
        let messages: Vec<_> = differences
            .iter()
            .map(|difference| difference.describe(Disclosure::All))
            .collect();
        assert_eq!(
            messages,
            [
                "containers[a].probe: wanted a value, found nothing",
                "containers[b].stdin: wanted nothing, found true",
                r#"containers[b].image: wanted "!*:latest", found "b:latest""#,
            ]
        );
    }

    const ANCHORED_KEYS: &[&str] = &[
        "name", "x", "y", "a/b~", "(x)", "=(x)", "X(x)", "<(x)", "^(x)", "(y)", "=(y)", "X(y)",
        "<(y)", "^(y)",
    ];

    proptest! {
        #![proptest_config(seeded(1_000))]

        #[test]
        fn a_pattern_fails_exactly_when_it_has_differences(
            raw in json_map(ANCHORED_KEYS, 3),
            object in json_map(KEYS, 3),
        ) {
            let pattern = Pattern::compile(&raw);
            let has_differences = !pattern.differences(&object).is_empty();
            prop_assert_eq!(pattern.check(&object) == Fail, has_differences);
        }
    }
}
