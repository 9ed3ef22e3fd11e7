//! Random strings that match a regular expression.

use lintel_object::go::regexp;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::{Error, Runtime};

/// The most repetitions that are generated for `*` and `+`.
const MAX_UNBOUNDED_REPEATS: u32 = 64;
/// The most candidates that are taken from a class without printable ASCII characters.
const MAX_CLASS_CANDIDATES: usize = 256;
const STEPS_PER_NODE: usize = 10;

/// Generates a string that matches `pattern`. Returns `None` if the pattern is empty or invalid.
pub fn string_matching(pattern: &str, runtime: &Runtime) -> Result<Option<String>, Error> {
    runtime.spend(16 * pattern.len())?;
    if pattern.is_empty() {
        return Ok(None);
    }
    let Ok(tree) = regexp::parse(pattern) else {
        return Ok(None);
    };

    let mut text = String::new();
    generate(&tree, runtime, &mut text)?;
    Ok(Some(text))
}

fn generate(node: &Hir, runtime: &Runtime, out: &mut String) -> Result<(), Error> {
    runtime.spend(STEPS_PER_NODE)?;

    match node.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => {
            runtime.spend_on_text(literal.0.len())?;
            out.push_str(&String::from_utf8_lossy(&literal.0));
        }
        HirKind::Class(class) => {
            if let Some(character) = choose(&candidates(class), runtime)? {
                out.push(*character);
            }
        }
        HirKind::Repetition(repeat) => {
            let max = repeat.max.unwrap_or(repeat.min.max(MAX_UNBOUNDED_REPEATS));
            let count = repeat.min + runtime.draw((max - repeat.min).saturating_add(1))?;
            for _ in 0..count {
                generate(&repeat.sub, runtime, out)?;
            }
        }
        HirKind::Capture(group) => generate(&group.sub, runtime, out)?,
        HirKind::Concat(parts) => {
            for part in parts {
                generate(part, runtime, out)?;
            }
        }
        HirKind::Alternation(choices) => {
            if let Some(choice) = choose(choices, runtime)? {
                generate(choice, runtime, out)?;
            }
        }
    }
    Ok(())
}

fn choose<'a, T>(choices: &'a [T], runtime: &Runtime) -> Result<Option<&'a T>, Error> {
    let index = runtime.draw(choices.len() as u32)?;
    Ok(choices.get(index as usize))
}

/// The characters to choose from for a class. Printable ASCII is preferred, so that `.` gives a
/// character that a person can type.
fn candidates(class: &Class) -> Vec<char> {
    let ranges: Vec<_> = match class {
        Class::Unicode(class) => class
            .iter()
            .map(|range| range.start()..=range.end())
            .collect(),
        Class::Bytes(class) => class
            .iter()
            .map(|range| char::from(range.start())..=char::from(range.end()))
            .collect(),
    };

    let printable: Vec<_> = (' '..='~')
        .filter(|c| ranges.iter().any(|range| range.contains(c)))
        .collect();
    if printable.is_empty() {
        ranges
            .into_iter()
            .flatten()
            .take(MAX_CLASS_CANDIDATES)
            .collect()
    } else {
        printable
    }
}
