//! `semver_compare`, with ranges in the syntax of Go's blang/semver: `>=1.2.0 <2.x || 3.0.0`.

use std::ops::Range;

use semver::Version;

use super::{Call, EvalResult, Function, function, ok};

pub const ALL: &[Function] = &[function(
    "semver_compare(string, string) boolean",
    "Whether a version is in a range.",
    semver_compare,
)];

fn semver_compare<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    // As in Kyverno, an invalid version counts as 0.0.0.
    let version = Version::parse(call.text(0)?).unwrap_or(Version::new(0, 0, 0));

    // Every alternative is parsed, so an invalid one is an error even after a match.
    let mut matches = false;
    for range in call.text(1)?.split("||") {
        matches |= is_in_range(&version, range)
            .ok_or_else(|| call.argument_error(1, "a range such as '>=1.2.0 <2.0.0'"))?;
    }
    ok(matches)
}

/// Whether `version` satisfies all space-separated comparisons. Returns `None` for invalid syntax.
fn is_in_range(version: &Version, range: &str) -> Option<bool> {
    let mut rest = range.trim();
    let mut satisfies_all = true;
    loop {
        let (operator, tail) = rest.split_at(rest.find(|c: char| c.is_ascii_digit())?);
        let (bound, tail) = tail.split_once(' ').unwrap_or((tail, ""));
        satisfies_all &= satisfies(version, operator.trim(), bound)?;

        rest = tail.trim_start();
        if rest.is_empty() {
            return Some(satisfies_all);
        }
    }
}

fn satisfies(version: &Version, operator: &str, bound: &str) -> Option<bool> {
    let wildcard = wildcard_range(bound);
    let (is_below, is_above) = match &wildcard {
        Some(range) => (*version < range.start, *version >= range.end),
        None => {
            let order = version.cmp_precedence(&Version::parse(bound).ok()?);
            (order.is_lt(), order.is_gt())
        }
    };

    match operator {
        "" | "=" | "==" => Some(!is_below && !is_above),
        // Kyverno's library expands this to "below and above", which no version satisfies.
        "!" | "!=" if wildcard.is_some() => Some(false),
        "!" | "!=" => Some(is_below || is_above),
        "<" => Some(is_below),
        "<=" => Some(!is_above),
        ">" => Some(is_above),
        ">=" => Some(!is_below),
        _ => None,
    }
}

/// The versions that `1.x` or `1.2.x` covers. Returns `None` for any other form.
fn wildcard_range(bound: &str) -> Option<Range<Version>> {
    let numbers = bound.strip_suffix(".x")?.trim_end_matches(".x");
    match numbers.split_once('.') {
        Some((major, minor)) => {
            let major: u64 = major.parse().ok()?;
            let minor: u64 = minor.parse().ok()?;
            Some(Version::new(major, minor, 0)..Version::new(major, minor.checked_add(1)?, 0))
        }
        None => {
            let major: u64 = numbers.parse().ok()?;
            Some(Version::new(major, 0, 0)..Version::new(major.checked_add(1)?, 0, 0))
        }
    }
}
