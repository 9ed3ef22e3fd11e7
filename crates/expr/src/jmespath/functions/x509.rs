//! The `x509_decode` function.

use super::{Call, EvalResult, Function, function, ok};
use crate::stdlib::x509::decode_pem;

pub const ALL: &[Function] = &[function(
    "x509_decode(string) object",
    "The fields of a PEM certificate or signing request.",
    x509_decode,
)];

fn x509_decode<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    match decode_pem(call.text(0)?) {
        Some(fields) => ok(fields),
        None => Err(call.argument_error(0, "a PEM certificate or certificate request")),
    }
}
