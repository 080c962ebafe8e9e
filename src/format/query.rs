//! Readings in a URL's parameters. A `+` stays a `+`, as it does in an offset or an exponent.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use super::mapping::{Fields, Mapping};

/// Where a token may be. `p` is where InfluxDB's clients put a password.
pub const SECRET_PARAMETERS: [&str; 2] = ["token", "p"];

fn pairs(query: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    query.split(|&byte| byte == b'&').map(|pair| {
        let at = pair.iter().position(|&byte| byte == b'=').unwrap_or(pair.len());
        (&pair[..at], pair.get(at + 1..).unwrap_or_default())
    })
}

pub fn parameter<'a>(query: &'a [u8], name: &str) -> Option<Cow<'a, [u8]>> {
    pairs(query)
        .find(|(key, _)| key.eq_ignore_ascii_case(name.as_bytes()))
        .map(|(_, value)| percent_decode(value).into())
}

pub fn without_secrets(query: &[u8]) -> Vec<u8> {
    let secret =
        |key: &[u8]| SECRET_PARAMETERS.iter().any(|name| key.eq_ignore_ascii_case(name.as_bytes()));
    let public = query
        .split(|&byte| byte == b'&')
        .filter(|pair| !pair.is_empty() && !pairs(pair).any(|(key, _)| secret(key)));
    public.collect::<Vec<_>>().join(&b'&')
}

pub fn pick<'a>(mapping: &Mapping, query: &'a [u8], fields: &mut Fields<'a>) {
    fields.clear();
    fields.extend(mapping.fields.iter().map(|name| parameter(query, name)));
    // Between date and time, it can only be a form's space.
    if let Some(time) = mapping
        .time
        .and_then(|place| fields[place].as_mut())
        .filter(|time| time.get(10) == Some(&b'+'))
    {
        time.to_mut()[10] = b' ';
    }
}
