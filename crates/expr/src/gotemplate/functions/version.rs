//! Semantic versions, with ranges in the syntax of Go's Masterminds/semver: `^1.2`, `~1.2.3`,
//! `>=1.20-0, <2` and `1.2 - 1.4`.

use std::cmp::Ordering;
use std::rc::Rc;

use semver::{BuildMetadata, Prerelease};

use super::{Call, CallResult, Data, Function, fail, function, ok};
use crate::Error;

const INVALID_VERSION: &str = "Invalid Semantic Version";

pub const ALL: &[Function] = &[
    function("semver", "string", |call| {
        Ok(Data::Version(Rc::new(Version::parse(call.text(0))?)))
    }),
    function("semverCompare", "string string", semver_compare),
    function("Version.Major", "version", |call| {
        ok(version_arg(call, 0)?.parsed.major as i64)
    }),
    function("Version.Minor", "version", |call| {
        ok(version_arg(call, 0)?.parsed.minor as i64)
    }),
    function("Version.Patch", "version", |call| {
        ok(version_arg(call, 0)?.parsed.patch as i64)
    }),
    function("Version.Prerelease", "version", |call| {
        ok(version_arg(call, 0)?.parsed.pre.as_str())
    }),
    function("Version.Metadata", "version", |call| {
        ok(version_arg(call, 0)?.parsed.build.as_str())
    }),
    function("Version.Original", "version", |call| {
        ok(version_arg(call, 0)?.original.as_str())
    }),
    function("Version.String", "version", |call| ok(call.to_text(0)?)),
    function("Version.Compare", "version version", |call| {
        ok(compare(call)? as i64)
    }),
    function("Version.LessThan", "version version", |call| {
        ok(compare(call)?.is_lt())
    }),
    function("Version.GreaterThan", "version version", |call| {
        ok(compare(call)?.is_gt())
    }),
    function("Version.Equal", "version version", |call| {
        ok(compare(call)?.is_eq())
    }),
];

/// The result of `semver`: a version, and the text that it was parsed from.
pub struct Version {
    pub parsed: semver::Version,
    original: String,
}

impl Version {
    /// Missing numbers are allowed, but wildcards are not.
    fn parse(text: &str) -> Result<Self, Error> {
        let numbers = text.split(['-', '+']).next().unwrap_or_default();
        let has_wildcard = numbers.contains(['x', 'X', '*']);
        match PartialVersion::parse(text) {
            Some(partial) if !has_wildcard => Ok(Self {
                parsed: partial.lowest,
                original: text.into(),
            }),
            _ => fail(INVALID_VERSION),
        }
    }
}

fn version_arg(call: &Call, index: usize) -> Result<Rc<Version>, Error> {
    match call.value(index) {
        Data::Version(version) => Ok(version),
        _ => fail(INVALID_VERSION),
    }
}

fn compare(call: &Call) -> Result<Ordering, Error> {
    let left = version_arg(call, 0)?;
    let right = version_arg(call, 1)?;
    Ok(left.parsed.cmp_precedence(&right.parsed))
}

/// `semverCompare CONSTRAINT VERSION`.
fn semver_compare(call: &Call) -> CallResult {
    let constraint = call.text(0);
    call.runtime.spend(constraint.len())?;
    let version = Version::parse(call.text(1))?.parsed;

    // Every alternative is parsed, so an invalid one is an error even after a match.
    let mut matches = false;
    for range in constraint.split("||") {
        let Some(is_match) = is_in_range(&version, range) else {
            return fail(format!("improper constraint: {constraint}"));
        };
        matches |= is_match;
    }
    ok(matches)
}

/// A version in which trailing numbers may be missing or wildcards, such as `1.2` or `1.x`.
struct PartialVersion {
    /// The lowest version that it covers.
    lowest: semver::Version,
    /// How many of the major, minor and patch numbers are given.
    given: usize,
}

impl PartialVersion {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (text, build) = text.split_once('+').unwrap_or((text, ""));
        let (text, pre) = text.split_once('-').unwrap_or((text, ""));

        let numbers: Vec<u64> = text
            .split('.')
            .take_while(|part| !matches!(*part, "x" | "X" | "*"))
            .map(|part| part.parse().ok())
            .collect::<Option<_>>()?;
        if numbers.len() > 3 {
            return None;
        }

        let number = |index: usize| numbers.get(index).copied().unwrap_or(0);
        let lowest = semver::Version {
            major: number(0),
            minor: number(1),
            patch: number(2),
            pre: Prerelease::new(pre).ok()?,
            build: BuildMetadata::new(build).ok()?,
        };
        Some(Self {
            lowest,
            given: numbers.len(),
        })
    }

    fn is_complete(&self) -> bool {
        self.given == 3
    }

    /// Whether `version` has the same first `count` numbers, as far as those are given.
    fn shares_prefix(&self, version: &semver::Version, count: usize) -> bool {
        let count = count.min(self.given);
        numbers(version)
            .take(count)
            .eq(numbers(&self.lowest).take(count))
    }
}

fn numbers(version: &semver::Version) -> impl Iterator<Item = u64> {
    [version.major, version.minor, version.patch].into_iter()
}

/// Whether `version` satisfies every comparison in `range`. Returns `None` for invalid syntax.
fn is_in_range(version: &semver::Version, range: &str) -> Option<bool> {
    let mut words = range
        .split([' ', ','])
        .filter(|word| !word.is_empty())
        .peekable();
    // An empty range is invalid.
    words.peek()?;

    let mut satisfies_all = true;
    let mut allows_prereleases = false;
    while let Some(word) = words.next() {
        let operator_len = word.find(|c| !"<>=!~^".contains(c)).unwrap_or(word.len());
        let (mut operator, mut bound) = word.split_at(operator_len);
        // A space may follow the operator.
        if bound.is_empty() {
            bound = words.next()?;
        }
        let bound = PartialVersion::parse(bound)?;

        // `A - B` means `>=A <=B`.
        let is_hyphen_range = words.next_if_eq(&"-").is_some();
        if is_hyphen_range && operator.is_empty() {
            operator = ">=";
        }
        satisfies_all &= satisfies(version, operator, &bound)?;
        if is_hyphen_range {
            let upper = PartialVersion::parse(words.next()?)?;
            satisfies_all &= satisfies(version, "<=", &upper)?;
        }

        allows_prereleases |=
            !bound.lowest.pre.is_empty() || (operator == "!=" && bound.is_complete());
    }
    Some(satisfies_all && (version.pre.is_empty() || allows_prereleases))
}

fn satisfies(version: &semver::Version, operator: &str, bound: &PartialVersion) -> Option<bool> {
    let order = version.cmp_precedence(&bound.lowest);
    let is_equal = if bound.is_complete() {
        order.is_eq()
    } else {
        bound.shares_prefix(version, 3)
    };

    Some(match operator {
        "" | "=" => is_equal,
        "!=" => !is_equal,
        "<" => order.is_lt(),
        "<=" | "=<" => order.is_lt() || is_equal,
        ">" => order.is_gt() && !is_equal,
        ">=" | "=>" => order.is_ge(),
        "~" | "~>" => order.is_ge() && bound.shares_prefix(version, 2),
        "^" => {
            // The numbers must match up to and including the first that is not zero.
            let leading_zeros = numbers(&bound.lowest)
                .take(2)
                .take_while(|number| *number == 0)
                .count();
            order.is_ge() && bound.shares_prefix(version, leading_zeros + 1)
        }
        _ => return None,
    })
}
