//! Random strings that match a regular expression.

use lintel_object::go::regexp;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::{Call, Function, Returned, function, made};
use crate::{Error, Runtime};

pub const ALL: &[Function] = &[function(
    "random(string) string",
    "A random string that matches the expression.",
    random,
)];

/// How often `*` and `+` repeat at the most.
const MAX_OPEN_REPEAT: u32 = 64;

fn random<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    made(
        matching(call.text(0)?, call.runtime())?
            .ok_or_else(|| call.wrong(0, "a regular expression"))?,
    )
}

/// `None` if `source` is no regular expression.
pub fn matching(source: &str, runtime: &Runtime) -> Result<Option<String>, Error> {
    runtime.spend(16 * source.len())?;
    let tree = regexp::parse(source).ok().filter(|_| !source.is_empty());
    let mut text = String::new();
    tree.map(|tree| generate(&tree, runtime, &mut text).map(|()| text))
        .transpose()
}

fn generate(node: &Hir, runtime: &Runtime, out: &mut String) -> Result<(), Error> {
    runtime.spend(10)?;
    match node.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => {
            runtime.spend_on_text(literal.0.len())?;
            out.push_str(&String::from_utf8_lossy(&literal.0));
        }
        HirKind::Class(class) => {
            let members = members(class);
            out.extend(members.get(runtime.draw(members.len() as u32)? as usize));
        }
        HirKind::Repetition(repeat) => {
            let most = repeat.max.unwrap_or(repeat.min.max(MAX_OPEN_REPEAT));
            let count = repeat.min + runtime.draw((most - repeat.min).saturating_add(1))?;
            (0..count).try_for_each(|_| generate(&repeat.sub, runtime, out))?;
        }
        HirKind::Capture(group) => generate(&group.sub, runtime, out)?,
        HirKind::Concat(parts) => parts
            .iter()
            .try_for_each(|part| generate(part, runtime, out))?,
        HirKind::Alternation(choices) => {
            let choice = choices.get(runtime.draw(choices.len() as u32)? as usize);
            choice
                .into_iter()
                .try_for_each(|choice| generate(choice, runtime, out))?;
        }
    }
    Ok(())
}

/// The printable ASCII members, if there are any, so that `.` gives something a person can type.
fn members(class: &Class) -> Vec<char> {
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
        ranges.into_iter().flatten().take(256).collect()
    } else {
        printable
    }
}
