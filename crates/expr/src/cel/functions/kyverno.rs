//! What Kyverno adds that needs nothing from outside: images, users, time, encodings and hashes.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use jiff::SignedDuration;
use jiff::civil::date;
use jiff::tz::Offset;
use lintel_object::image::Image;
use lintel_object::json;
use md5::{Digest, Md5};
use ring::digest;
use serde_json::Value;

use super::{Call, Evaluated, Function, Opaque, Val, function, made};
use crate::Error;
use crate::cel::operators::timestamp;
use crate::jmespath::functions::{encoding, random, time, x509};

pub const ALL: &[Function] = &[
    function("image", 1..=1, parse_image),
    function("parseImageReference", 1..=1, parse_image),
    function("isImage", 1..=1, |call| {
        made(Image::parse(call.text(0)?, None).is_some())
    }),
    function(".registry", 0..=0, |call| {
        part(call, |[registry, ..]| registry)
    }),
    function(".repository", 0..=0, |call| {
        part(call, |[_, repository, ..]| repository)
    }),
    function(".tag", 0..=0, |call| part(call, |[.., tag, _]| tag)),
    function(".digest", 0..=0, |call| part(call, |[.., digest]| digest)),
    function(".identifier", 0..=0, |call| {
        part(
            call,
            |[.., tag, digest]| if digest.is_empty() { tag } else { digest },
        )
    }),
    function(".containsDigest", 0..=0, |call| {
        made(!matches!(image(call)?, [.., digest] if digest.is_empty()))
    }),
    function("parseServiceAccount", 1..=1, |call| {
        let account = call
            .text(0)?
            .strip_prefix("system:serviceaccount:")
            .and_then(|rest| rest.split_once(':'));
        let (namespace, name) = account.unwrap_or_default();
        Ok(Val::record([
            ("Name", name.to_owned().into()),
            ("Namespace", namespace.to_owned().into()),
        ]))
    }),
    function("time.now", 0..=0, |call| {
        Ok(Val::Timestamp(
            Offset::UTC.to_datetime(call.runtime().cx.now),
        ))
    }),
    function("time.truncate", 2..=2, truncate),
    function("time.toCron", 1..=1, |call| match *call.values {
        [Val::Timestamp(moment)] => made(time::schedule_for(moment)),
        _ => Err(call.misapplied()),
    }),
    function("base64.encode", 1..=1, |call| match call.values {
        [Val::Bytes(bytes)] => call
            .meter()
            .spend_on_text(bytes.len())
            .map(|()| BASE64_STANDARD.encode(bytes).into()),
        _ => Err(call.misapplied()),
    }),
    function("base64.decode", 1..=1, |call| {
        let bytes = BASE64_STANDARD_NO_PAD.decode(
            call.text(0)?
                .replace(['\r', '\n'], "")
                .trim_end_matches('='),
        );
        Ok(Val::Bytes(
            bytes
                .map_err(|_| call.failed("the string is not base64"))?
                .into(),
        ))
    }),
    function("json.unmarshal", 1..=1, |call| {
        decoded(
            call,
            &json::parse(call.text(0)?.as_bytes()).map_err(|error| call.failed(error))?,
        )
    }),
    function("yaml.parse", 1..=1, |call| {
        decoded(
            call,
            &encoding::first_document(call.text(0)?, call.runtime())?,
        )
    }),
    function("x509.decode", 1..=1, |call| {
        let fields = x509::fields(call.text(0)?);
        decoded(
            call,
            &fields.ok_or_else(|| call.failed("the string is not a PEM certificate or request"))?,
        )
    }),
    function("md5", 1..=1, |call| {
        made(hex::encode(Md5::digest(call.text(0)?)))
    }),
    function("sha1", 1..=1, |call| {
        hash(call, &digest::SHA1_FOR_LEGACY_USE_ONLY)
    }),
    function("sha256", 1..=1, |call| hash(call, &digest::SHA256)),
    function("random", 0..=1, |call| {
        let text = random::matching(
            call.given(0, Call::text)?.unwrap_or("[0-9a-z]{8}"),
            call.runtime(),
        )?;
        made(text.ok_or_else(|| call.failed("the string is not a regular expression"))?)
    }),
    function("listObjToMap", 4..=4, pair_up),
];

pub fn decoded<'a>(call: &Call, json: &Value) -> Evaluated<'a> {
    call.runtime().spend_on(json).map(|()| Val::decoded(json))
}

fn parse_image<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let image = Image::parse(call.text(0)?, None)
        .ok_or_else(|| call.failed("the string is not an image reference"))?;
    made(Opaque::Image(image.as_pulled()))
}

fn image<'c>(call: &Call<'c, '_>) -> Result<&'c [String; 4], Error> {
    let Opaque::Image(parts) = call.opaque(0)? else {
        return Err(call.misapplied());
    };
    call.meter()
        .spend_on_text(parts.iter().map(String::len).sum())
        .map(|()| parts)
}

fn part<'a>(call: &Call<'_, 'a>, pick: fn(&[String; 4]) -> &String) -> Evaluated<'a> {
    made(pick(image(call)?).clone())
}

/// Go counts multiples from the year 1.
fn truncate<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let [Val::Timestamp(moment), Val::Duration(unit)] = *call.values else {
        return Err(call.misapplied());
    };
    let excess = moment.duration_since(date(1, 1, 1).into()).as_nanos() % i128::from(unit.max(1));
    timestamp(
        moment
            .checked_sub(SignedDuration::from_nanos(excess as i64))
            .ok(),
    )
}

fn hash<'a>(call: &Call<'_, 'a>, algorithm: &'static digest::Algorithm) -> Evaluated<'a> {
    made(hex::encode(digest::digest(
        algorithm,
        call.text(0)?.as_bytes(),
    )))
}

/// Keys come from one list of objects, and values from the same places in another.
fn pair_up<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let values = call.list(1)?;
    let key_field = call.text(2)?;
    let value_field = call.text(3)?;
    if call.list(0)?.len() != values.len() {
        return Err(call.failed("the lists must be of equal length"));
    }
    let field = |object: Val<'a>, name| {
        if let Val::Map(map) = object {
            map.field(name)
        } else {
            None
        }
    };
    let entry = |(index, object)| {
        let key = field(object, key_field)
            .ok_or_else(|| call.failed("an object lacks the field for its key"))?;
        Ok((
            key.into_key()?,
            values
                .get(index)
                .and_then(|it| field(it, value_field))
                .unwrap_or(Val::Null),
        ))
    };
    Ok(Val::map(
        call.list(0)?
            .iter()
            .enumerate()
            .map(entry)
            .collect::<Result<Vec<_>, Error>>()?,
    ))
}
