//! Kyverno's validation patterns: a partial object whose keys may be anchored and whose leaves are
//! tests.

use lintel_object::{Anchor, FieldPath, NULL, Trail, glob};
use serde_json::{Map, Value};

use crate::scalar::Scalar;
use crate::{Difference, Wanted};

/// Bounds the message for an object with a great many faults.
const MAX_DIFFERENCES: usize = 100;

#[derive(Debug)]
pub enum Pattern {
    Scalar(Scalar),
    /// Fields in the order in which Kyverno visits them, which decides between a skip and a
    /// failure.
    Map(Vec<Field>),
    EveryItem(Box<Pattern>),
    ByPosition(Vec<Pattern>),
}

#[derive(Debug)]
pub struct Field {
    key: String,
    anchor: Option<Anchor>,
    /// Label and annotation keys may be wildcards.
    is_glob: bool,
    pattern: Pattern,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Pass,
    Fail,
    /// A conditional anchor did not hold, so the pattern does not apply.
    Skip,
}

/// How far down the way to `metadata.labels` or `metadata.annotations` a map is.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Elsewhere,
    Metadata,
    Labels,
}

impl Pattern {
    pub fn compile(written: &Value) -> Self {
        Self::compile_in(written, Place::Elsewhere)
    }

    fn compile_in(written: &Value, place: Place) -> Self {
        match written {
            Value::Object(map) => Self::Map(compile_fields(map, place)),
            Value::Array(items) => match items.first() {
                Some(first) if !first.is_array() => Self::EveryItem(Box::new(Self::compile(first))),
                _ => Self::ByPosition(items.iter().map(Self::compile).collect()),
            },
            scalar => Self::Scalar(Scalar::compile(scalar)),
        }
    }

    /// Whether it says anything of the field at `path`.
    pub fn has(&self, path: &[&str]) -> bool {
        match (self, path) {
            (_, []) => true,
            (Self::Map(fields), [first, rest @ ..]) => fields
                .iter()
                .any(|it| it.key == *first && it.pattern.has(rest)),
            _ => false,
        }
    }

    /// Stops at the first failure and allocates nothing.
    pub fn check(&self, found: &Value) -> Outcome {
        Walk::default().value(self, Some(found), &Trail::Root)
    }

    /// Every failure, the one that [`Self::check`] stopped at first.
    pub fn differences(&self, found: &Value) -> Vec<Difference> {
        let mut walk = Walk {
            differences: Some(Vec::new()),
            ..Walk::default()
        };
        walk.value(self, Some(found), &Trail::Root);
        walk.differences.unwrap_or_default()
    }

    /// The conditional anchors that keep the pattern, or a part of it, from applying.
    pub fn unmet_anchors(&self, found: &Value) -> Vec<Difference> {
        let mut walk = Walk {
            unmet_anchors: Some(Vec::new()),
            ..Walk::default()
        };
        walk.value(self, Some(found), &Trail::Root);
        walk.unmet_anchors.unwrap_or_default()
    }
}

/// The path that Kyverno's message gives for a pattern with these differences.
pub fn failed_at(differences: &[Difference]) -> String {
    match differences.first() {
        Some(Difference {
            path,
            wanted: Wanted::Present,
            ..
        }) => path.parent().slashed(),
        Some(Difference { path, .. }) => path.slashed(),
        None => FieldPath::ROOT.slashed(),
    }
}

fn compile_fields(map: &Map<String, Value>, place: Place) -> Vec<Field> {
    use Anchor::{Condition, Equality, Existence, Global, Negation};
    let mut anchored = Vec::new();
    let mut above_anchors = Vec::new();
    let mut plain = Vec::new();
    for (written, value) in map {
        let (anchor, key) = Anchor::split(written);
        let below = match key {
            "metadata" => Place::Metadata,
            "labels" | "annotations" if place == Place::Metadata => Place::Labels,
            _ => Place::Elsewhere,
        };
        let pattern = match value {
            Value::Array(entries) if anchor == Some(Existence) => {
                Pattern::ByPosition(entries.iter().map(Pattern::compile).collect())
            }
            _ => Pattern::compile_in(value, below),
        };
        let group = match anchor {
            Some(Condition | Equality | Negation | Existence) => &mut anchored,
            Some(Global) => &mut above_anchors,
            _ if Anchor::occurs(&[Condition, Equality, Negation, Existence, Global], value) => {
                &mut above_anchors
            }
            _ => &mut plain,
        };
        group.push(Field {
            key: key.into(),
            anchor,
            is_glob: place == Place::Labels && glob::has_wildcard(key),
            pattern,
        });
    }
    anchored
        .into_iter()
        .chain(above_anchors.into_iter().rev())
        .chain(plain)
        .collect()
}

/// Each list is `None` unless it is asked for.
#[derive(Default)]
struct Walk {
    differences: Option<Vec<Difference>>,
    unmet_anchors: Option<Vec<Difference>>,
}

impl Walk {
    fn fail(
        &mut self,
        at: &Trail,
        found: Option<&Value>,
        wanted: impl FnOnce() -> Wanted,
    ) -> Outcome {
        if let Some(differences) = &mut self.differences {
            differences.push(Difference::new(at.path(), wanted(), found));
        }
        Outcome::Fail
    }

    /// `condition` is what a conditional anchor asks of `found`.
    fn skip(&mut self, condition: &Pattern, found: Option<&Value>, at: &Trail) -> Outcome {
        if let Some(unmet) = &mut self.unmet_anchors {
            let mut inner = Self {
                differences: Some(Vec::new()),
                unmet_anchors: Some(Vec::new()),
            };
            inner.value(condition, found, at);
            let mut causes = inner
                .differences
                .into_iter()
                .chain(inner.unmet_anchors)
                .flatten();
            unmet.push(
                causes
                    .next()
                    .unwrap_or_else(|| Difference::new(at.path(), Wanted::Present, found)),
            );
        }
        Outcome::Skip
    }

    fn wants_more(&self) -> bool {
        self.differences
            .as_ref()
            .is_some_and(|differences| differences.len() < MAX_DIFFERENCES)
    }

    fn value(&mut self, pattern: &Pattern, found: Option<&Value>, at: &Trail) -> Outcome {
        match (pattern, found.unwrap_or(&NULL)) {
            (Pattern::Scalar(scalar), value) => {
                let items = value
                    .as_array()
                    .map_or(std::slice::from_ref(value), Vec::as_slice);
                match items.iter().find(|item| !scalar.accepts(item)) {
                    Some(item) => self.fail(at, found.and(Some(item)), || {
                        Wanted::Value(scalar.written.clone())
                    }),
                    None => Outcome::Pass,
                }
            }
            (Pattern::Map(fields), Value::Object(map)) => self.map(fields, map, at),
            (Pattern::Map(fields), _) => self.missing_map(fields, found, at),
            (Pattern::EveryItem(pattern), Value::Array(items)) => match &**pattern {
                Pattern::Scalar(_) => self.value(pattern, found, at),
                _ => self.items(items.iter().map(|item| (&**pattern, item)), at),
            },
            (Pattern::ByPosition(patterns), Value::Array(items))
                if (1..=items.len()).contains(&patterns.len()) =>
            {
                self.items(patterns.iter().zip(items), at)
            }
            (Pattern::ByPosition(patterns), _) => self.fail(at, found, || {
                Wanted::Described(format!("a list of at least {} lists", patterns.len()))
            }),
            (Pattern::EveryItem(_), _) => {
                self.fail(at, found, || Wanted::Described("a list".into()))
            }
        }
    }

    fn missing_map(&mut self, fields: &[Field], found: Option<&Value>, at: &Trail) -> Outcome {
        self.fail(at, found, || {
            let required = fields
                .iter()
                .filter(|field| field.anchor.is_none())
                .map(|field| field.key.as_str());
            match required.collect::<Vec<_>>().join(", ") {
                keys if keys.is_empty() => Wanted::Described("a map".into()),
                keys => Wanted::Described(format!("a map with {keys}")),
            }
        })
    }

    /// One failing item fails the list. It is skipped only if all its items are.
    fn items<'a>(
        &mut self,
        pairs: impl Iterator<Item = (&'a Pattern, &'a Value)>,
        at: &Trail,
    ) -> Outcome {
        let mut outcome = None;
        for (index, (pattern, item)) in pairs.enumerate() {
            outcome = match (
                outcome,
                self.value(pattern, Some(item), &at.item(index, item)),
            ) {
                (_, Outcome::Fail) if !self.wants_more() => return Outcome::Fail,
                (Some(Outcome::Fail), _) | (Some(_), Outcome::Skip) => outcome,
                (_, next) => Some(next),
            };
        }
        outcome.unwrap_or(Outcome::Pass)
    }

    fn map(&mut self, fields: &[Field], map: &Map<String, Value>, at: &Trail) -> Outcome {
        // A skip from inside `=()` or `^()` counts only if no anchor beside it passes.
        let mut failed = false;
        let mut anchor_passed = false;
        let mut anchor_skipped = false;
        for field in fields {
            let is_test = matches!(
                field.anchor,
                Some(Anchor::Equality | Anchor::Negation | Anchor::Existence)
            );
            let is_leading = is_test || field.anchor == Some(Anchor::Condition);
            if !is_leading && anchor_skipped && !anchor_passed {
                break;
            }
            match self.field(field, map, at) {
                Outcome::Fail if !self.wants_more() => return Outcome::Fail,
                Outcome::Fail => failed = true,
                Outcome::Skip if is_test => anchor_skipped = true,
                Outcome::Skip => return if failed { Outcome::Fail } else { Outcome::Skip },
                Outcome::Pass => anchor_passed |= is_leading,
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

    /// Where a wildcard fits several keys Kyverno picks one at random. Here each must pass a test,
    /// and one is enough for a condition, so the choice never lets an object through.
    fn field(&mut self, field: &Field, map: &Map<String, Value>, at: &Trail) -> Outcome {
        if !field.is_glob {
            return self.entry(field, map.get(&field.key), &at.key(&field.key));
        }
        let fitting = map.iter().filter(|(key, _)| glob::matches(&field.key, key));
        let outcomes = fitting.map(|(key, value)| self.entry(field, Some(value), &at.key(key)));
        let worst = outcomes.reduce(|worst, next| {
            if worst == Outcome::Fail || next == Outcome::Skip {
                worst
            } else {
                next
            }
        });
        worst.unwrap_or_else(|| self.entry(field, None, &at.key(&field.key)))
    }

    fn entry(
        &mut self,
        Field {
            anchor, pattern, ..
        }: &Field,
        found: Option<&Value>,
        at: &Trail,
    ) -> Outcome {
        match (anchor, found) {
            (None | Some(Anchor::AddIfAbsent), _) => match pattern {
                Pattern::Scalar(scalar) if scalar.written == "*" => match found {
                    None | Some(Value::Null) => self.fail(at, found, || Wanted::Present),
                    Some(_) => Outcome::Pass,
                },
                _ => self.value(pattern, found, at),
            },
            (Some(Anchor::Condition), None) => self.skip(pattern, None, at),
            (Some(_), None) => Outcome::Pass,
            (Some(Anchor::Condition | Anchor::Global), Some(value)) => match pattern.check(value) {
                Outcome::Pass => Outcome::Pass,
                _ => self.skip(pattern, found, at),
            },
            (Some(Anchor::Equality), _) => self.value(pattern, found, at),
            (Some(Anchor::Negation), _) => self.fail(at, found, || Wanted::Absent),
            (Some(Anchor::Existence), Some(value)) => {
                let exists = |entry: &Pattern, items: &[Value]| {
                    items.iter().any(|item| entry.check(item) == Outcome::Pass)
                };
                match (pattern, value) {
                    (Pattern::ByPosition(entries), Value::Array(items))
                        if entries.iter().all(|e| exists(e, items)) =>
                    {
                        Outcome::Pass
                    }
                    _ => self.fail(at, found, || {
                        Wanted::Described("an item that fits the pattern".into())
                    }),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml::parse;

    use super::Outcome::{Fail, Pass, Skip};
    use super::*;
    use crate::{Disclosure, samples};

    #[test]
    fn every_anchor() {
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
        for (pattern, found, outcome) in cases {
            assert_eq!(
                Pattern::compile(&parse(pattern).unwrap()).check(&parse(found).unwrap()),
                outcome,
                "{pattern} on {found}"
            );
        }
    }

    #[test]
    fn every_failure_is_reported_by_name() {
        let pattern = Pattern::compile(
            &parse("{containers: [{image: '!*:latest', X(stdin): null, probe: '*'}]}").unwrap(),
        );
        let found = parse(
            "{containers: [{name: a, image: 'a:1'}, {name: b, image: 'b:latest', stdin: true, probe: 1}]}",
        );
        let differences = pattern.differences(&found.unwrap());
        assert_eq!(failed_at(&differences), "/containers/0/");
        assert_eq!(
            differences
                .iter()
                .map(|difference| difference.describe(Disclosure::All))
                .collect::<Vec<_>>(),
            [
                "containers[a].probe: wanted a value, found nothing",
                "containers[b].stdin: wanted nothing, found true",
                r#"containers[b].image: wanted "!*:latest", found "b:latest""#,
            ]
        );
    }

    #[test]
    fn a_pattern_fails_exactly_when_it_has_differences() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..5_000 {
            let mut written = samples::map(&mut random, 3).to_string();
            for key in ["x", "y"] {
                let sign = random.choice(["", "=", "X", "<", "^"]).unwrap();
                written = written.replacen(
                    &format!("\"{key}\""),
                    &format!("\"{sign}({key})\""),
                    random.usize(..3),
                );
            }
            let pattern = Pattern::compile(&parse(&written).unwrap());
            let found = samples::map(&mut random, 3);
            assert_eq!(
                pattern.check(&found) == Fail,
                !pattern.differences(&found).is_empty(),
                "{written} on {found}"
            );
        }
    }
}
