//! Kyverno's libraries that need no lookups: images, users, time and hashes.

use jiff::SignedDuration;
use jiff::civil::date;
use jiff::tz::Offset;
use lintel_object::image::{Image, ImageReference};

use super::{Call, EvalResult, Function, Opaque, Val, function, ok};
use crate::Error;
use crate::cel::operators::checked_timestamp;
use crate::stdlib::hash;
use crate::stdlib::random::string_matching;
use crate::stdlib::time::cron_schedule;

pub const ALL: &[Function] = &[
    function("image", 1..=1, parse_image),
    function("parseImageReference", 1..=1, parse_image),
    function("isImage", 1..=1, |call| {
        ok(Image::parse(call.text(0)?, None).is_some())
    }),
    function(".registry", 0..=0, |call| ok(image(call)?.registry.clone())),
    function(".repository", 0..=0, |call| {
        ok(image(call)?.repository.clone())
    }),
    function(".tag", 0..=0, |call| ok(image(call)?.tag.clone())),
    function(".digest", 0..=0, |call| ok(image(call)?.digest.clone())),
    function(".identifier", 0..=0, image_identifier),
    function(".containsDigest", 0..=0, |call| {
        ok(!image(call)?.digest.is_empty())
    }),
    function("user.parseServiceAccount", 1..=1, parse_service_account),
    function("time.now", 0..=0, now),
    function("time.truncate", 2..=2, truncate),
    function("time.toCron", 1..=1, to_cron),
    function("hash.md5", 1..=1, |call| ok(hash::md5(call.text(0)?))),
    function("hash.sha1", 1..=1, |call| ok(hash::sha1(call.text(0)?))),
    function("hash.sha256", 1..=1, |call| ok(hash::sha256(call.text(0)?))),
    function("random.random", 0..=1, random),
    function("transform.listObjToMap", 4..=4, list_obj_to_map),
];

fn parse_image<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let Some(image) = Image::parse(call.text(0)?, None) else {
        return Err(call.error("the string is not an image reference"));
    };
    ok(Opaque::Image(image.as_pulled()))
}

/// Returns the receiver as an image, and charges for one pass over it.
fn image<'c>(call: &Call<'c, '_>) -> Result<&'c ImageReference, Error> {
    let Opaque::Image(image) = call.opaque(0)? else {
        return Err(call.no_overload());
    };
    let bytes =
        image.registry.len() + image.repository.len() + image.tag.len() + image.digest.len();
    call.meter().spend_on_text(bytes)?;
    Ok(image)
}

fn image_identifier<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let image = image(call)?;
    if image.digest.is_empty() {
        ok(image.tag.clone())
    } else {
        ok(image.digest.clone())
    }
}

/// Both fields are empty for a user that is not a ServiceAccount.
fn parse_service_account<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let (namespace, name) = call
        .text(0)?
        .strip_prefix("system:serviceaccount:")
        .and_then(|rest| rest.split_once(':'))
        .unwrap_or_default();
    Ok(Val::record([
        ("Name", name.to_owned().into()),
        ("Namespace", namespace.to_owned().into()),
    ]))
}

fn now<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let now = call.runtime().cx.now;
    Ok(Val::Timestamp(Offset::UTC.to_datetime(now)))
}

fn truncate<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let [Val::Timestamp(time), Val::Duration(unit)] = *call.values else {
        return Err(call.no_overload());
    };

    // Go counts multiples from its zero time, the start of the year 1.
    let since_zero_time = time.duration_since(date(1, 1, 1).into()).as_nanos();
    let excess = since_zero_time % i128::from(unit.max(1));
    checked_timestamp(
        time.checked_sub(SignedDuration::from_nanos(excess as i64))
            .ok(),
    )
}

fn to_cron<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    match *call.values {
        [Val::Timestamp(time)] => ok(cron_schedule(time)),
        _ => Err(call.no_overload()),
    }
}

fn random<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let pattern = call.optional(0, Call::text)?.unwrap_or("[0-9a-z]{8}");
    let text = string_matching(pattern, call.runtime())?;
    call.require(text, "the string is not a regular expression")
}

/// `listObjToMap(keyObjects, valueObjects, keyField, valueField)` takes each key from an object of
/// the first list, and its value from the object at the same index in the second.
fn list_obj_to_map<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let value_objects = call.list(1)?;
    let key_field = call.text(2)?;
    let value_field = call.text(3)?;
    if call.list(0)?.len() != value_objects.len() {
        return Err(call.error("the lists must be of equal length"));
    }

    let mut entries = Vec::new();
    for (key_object, value_object) in call.list(0)?.iter().zip(value_objects.iter()) {
        let Some(key) = field(&key_object, key_field) else {
            return Err(call.error("an object lacks the field for its key"));
        };
        let value = field(&value_object, value_field).unwrap_or(Val::Null);
        entries.push((key.into_key()?, value));
    }
    Ok(Val::map(entries))
}

fn field<'a>(object: &Val<'a>, name: &str) -> Option<Val<'a>> {
    match object {
        Val::Map(map) => map.field(name),
        _ => None,
    }
}
