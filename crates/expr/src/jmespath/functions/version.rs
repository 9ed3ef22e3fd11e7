//! Version ranges in the dialect of Go's blang/semver: `>=1.2.0 <2.x || 3.0.0`.

use semver::Version;

use super::{Call, Function, Returned, function, made};

pub const ALL: &[Function] = &[function(
    "semver_compare(string, string) boolean",
    "Whether a version is in a range.",
    compare,
)];

fn compare<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    // As in Kyverno, what is not a version counts as the lowest.
    let version = Version::parse(call.text(0)?).unwrap_or(Version::new(0, 0, 0));
    let alternatives: Option<Vec<bool>> = call
        .text(1)?
        .split("||")
        .map(|range| within(&version, range))
        .collect();
    made(
        alternatives
            .ok_or_else(|| call.wrong(1, "a range such as '>=1.2.0 <2.0.0'"))?
            .contains(&true),
    )
}

fn within(version: &Version, range: &str) -> Option<bool> {
    let mut rest = range.trim();
    let mut holds = true;
    loop {
        let (sign, tail) = rest.split_at(rest.find(|c: char| c.is_ascii_digit())?);
        let (bound, tail) = tail.split_once(' ').unwrap_or((tail, ""));
        holds &= satisfies(version, sign.trim(), bound)?;
        rest = tail.trim_start();
        if rest.is_empty() {
            return Some(holds);
        }
    }
}

fn satisfies(version: &Version, sign: &str, bound: &str) -> Option<bool> {
    let (is_below, is_above) = match span(bound) {
        Some((first, next)) => (*version < first, *version >= next),
        None => {
            let order = version.cmp_precedence(&Version::parse(bound).ok()?);
            (order.is_lt(), order.is_gt())
        }
    };
    match sign {
        "" | "=" | "==" => Some(!is_below && !is_above),
        // Kyverno's library expands this to "below and above", which nothing is.
        "!" | "!=" if span(bound).is_some() => Some(false),
        "!" | "!=" => Some(is_below || is_above),
        "<" => Some(is_below),
        "<=" => Some(!is_above),
        ">" => Some(is_above),
        ">=" => Some(!is_below),
        _ => None,
    }
}

/// The first version that `1.x` or `1.2.x` covers, and the first after it.
fn span(bound: &str) -> Option<(Version, Version)> {
    let fixed = bound.strip_suffix(".x")?.trim_end_matches(".x");
    Some(match fixed.split_once('.') {
        Some((major, minor)) => {
            let major = major.parse().ok()?;
            let minor = minor.parse::<u64>().ok()?;
            (
                Version::new(major, minor, 0),
                Version::new(major, minor.checked_add(1)?, 0),
            )
        }
        None => (
            Version::new(fixed.parse().ok()?, 0, 0),
            Version::new(fixed.parse::<u64>().ok()?.checked_add(1)?, 0, 0),
        ),
    })
}
