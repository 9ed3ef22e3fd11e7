//! Versions and ranges in the dialect of Go's Masterminds/semver: `^1.2`, `~1.2.3`, `>=1.20-0, <2`,
//! `1.2 - 1.4`.

use std::cmp::Ordering;
use std::rc::Rc;

use semver::{BuildMetadata, Prerelease};

use super::{Call, Data, Function, Returned, failed, function, made};
use crate::Error;

pub const ALL: &[Function] = &[
    function("semver", "string", |call| {
        Ok(Data::Version(Rc::new(Version::parse(call.text(0))?)))
    }),
    function("semverCompare", "string string", |call| {
        call.runtime.spend(call.text(0).len())?;
        let version = Version::parse(call.text(1))?.parsed;
        match call
            .text(0)
            .split("||")
            .map(|range| within(&version, range))
            .collect::<Option<Vec<_>>>()
        {
            Some(alternatives) => made(alternatives.contains(&true)),
            None => failed(format!("improper constraint: {}", call.text(0))),
        }
    }),
    function("Version.Major", "version", |call| {
        made(version(call, 0)?.parsed.major as i64)
    }),
    function("Version.Minor", "version", |call| {
        made(version(call, 0)?.parsed.minor as i64)
    }),
    function("Version.Patch", "version", |call| {
        made(version(call, 0)?.parsed.patch as i64)
    }),
    function("Version.Prerelease", "version", |call| {
        made(version(call, 0)?.parsed.pre.as_str())
    }),
    function("Version.Metadata", "version", |call| {
        made(version(call, 0)?.parsed.build.as_str())
    }),
    function("Version.Original", "version", |call| {
        made(version(call, 0)?.original.as_str())
    }),
    function("Version.String", "version", |call| made(call.printed(0)?)),
    function("Version.Compare", "version version", |call| {
        compare(call, |order| Data::Int(order as i64))
    }),
    function("Version.LessThan", "version version", |call| {
        compare(call, |order| order.is_lt().into())
    }),
    function("Version.GreaterThan", "version version", |call| {
        compare(call, |order| order.is_gt().into())
    }),
    function("Version.Equal", "version version", |call| {
        compare(call, |order| order.is_eq().into())
    }),
];

pub struct Version {
    pub parsed: semver::Version,
    original: String,
}

impl Version {
    fn parse(text: &str) -> Result<Self, Error> {
        let is_exact = !text
            .split(['-', '+'])
            .take(1)
            .any(|numbers| numbers.contains(['x', 'X', '*']));
        let (parsed, _) = partial(text)
            .filter(|_| is_exact)
            .ok_or_else(|| Error::invalid("Invalid Semantic Version"))?;
        Ok(Self {
            parsed,
            original: text.into(),
        })
    }
}

fn version(call: &Call, index: usize) -> Result<Rc<Version>, Error> {
    if let Data::Version(version) = call.any(index) {
        Ok(version)
    } else {
        failed("Invalid Semantic Version")
    }
}

fn compare(call: &Call, tell: fn(Ordering) -> Data) -> Returned {
    made(tell(
        version(call, 0)?
            .parsed
            .cmp_precedence(&version(call, 1)?.parsed),
    ))
}

/// The lowest version that `text` can mean, and how many of its numbers are given.
fn partial(text: &str) -> Option<(semver::Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, ""));
    let (text, pre) = text.split_once('-').unwrap_or((text, ""));
    let given = text
        .split('.')
        .take_while(|part| !matches!(*part, "x" | "X" | "*"));
    let numbers: Vec<u64> = given.map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let [major, minor, patch] = [0, 1, 2].map(|index| numbers.get(index).copied().unwrap_or(0));
    let pre = Prerelease::new(pre).ok()?;
    let build = BuildMetadata::new(build).ok()?;
    (numbers.len() <= 3).then_some((
        semver::Version {
            major,
            minor,
            patch,
            pre,
            build,
        },
        numbers.len(),
    ))
}

fn within(version: &semver::Version, range: &str) -> Option<bool> {
    let mut words = range
        .split([' ', ','])
        .filter(|word| !word.is_empty())
        .peekable();
    let mut holds = true;
    let mut admits_prereleases = false;
    words.peek()?;
    while let Some(word) = words.next() {
        let (sign, bound) =
            word.split_at(word.find(|c| !"<>=!~^".contains(c)).unwrap_or(word.len()));
        let bound = partial(if bound.is_empty() {
            words.next()?
        } else {
            bound
        })?;
        let sign = match sign {
            "" if words.peek() == Some(&"-") => ">=",
            _ => sign,
        };
        holds &= satisfies(version, sign, &bound)?;
        admits_prereleases |= !bound.0.pre.is_empty() || sign == "!=" && bound.1 == 3;
        if words.next_if_eq(&"-").is_some() {
            holds &= satisfies(version, "<=", &partial(words.next()?)?)?;
        }
    }
    Some(holds && (version.pre.is_empty() || admits_prereleases))
}

fn satisfies(
    version: &semver::Version,
    sign: &str,
    (bound, given): &(semver::Version, usize),
) -> Option<bool> {
    let numbers =
        |of: &semver::Version, count| [of.major, of.minor, of.patch].into_iter().take(count);
    let shares =
        |count: usize| numbers(version, count.min(*given)).eq(numbers(bound, count.min(*given)));
    let order = version.cmp_precedence(bound);
    let is_equal = if *given == 3 {
        order.is_eq()
    } else {
        shares(3)
    };
    Some(match sign {
        "" | "=" => is_equal,
        "!=" => !is_equal,
        "<" => order.is_lt(),
        "<=" | "=<" => order.is_lt() || is_equal,
        ">" => order.is_gt() && !is_equal,
        ">=" | "=>" => order.is_ge(),
        "~" | "~>" => order.is_ge() && shares(2),
        // Up to the first number that is not zero.
        "^" => {
            order.is_ge() && shares(1 + numbers(bound, 2).take_while(|number| *number == 0).count())
        }
        _ => return None,
    })
}
