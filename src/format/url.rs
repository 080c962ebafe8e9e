//! The one parser of query strings, and what a URL says about a body.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use crate::frame::context::Context;

/// Where a token may be. `p` is where InfluxDB's clients put a password.
pub const SECRET_PARAMETERS: [&str; 2] = ["token", "p"];

/// One `name=value` of a query string or form, still percent-encoded.
#[derive(Clone, Copy)]
pub struct Parameter<'a> {
    whole: &'a [u8],
    name: &'a [u8],
    value: &'a [u8],
}

impl<'a> Parameter<'a> {
    /// Letter case does not matter.
    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.as_bytes())
    }

    pub fn is_secret(&self) -> bool {
        SECRET_PARAMETERS.iter().any(|name| self.is(name))
    }

    /// A `+` stays a `+`, because devices leave it unescaped in offsets, exponents and tokens.
    pub fn value(&self) -> Cow<'a, [u8]> {
        percent_decode(self.value).into()
    }

    /// The name and value as a browser's form means them, where a `+` is a space.
    pub fn of_form(&self) -> (String, String) {
        let decode = |text: &[u8]| decode(&String::from_utf8_lossy(text).replace('+', " "));
        (decode(self.name), decode(self.value))
    }
}

pub fn parameters(query: &[u8]) -> impl Iterator<Item = Parameter<'_>> {
    query.split(|&byte| byte == b'&').filter(|whole| !whole.is_empty()).map(|whole| {
        let at = whole.iter().position(|&byte| byte == b'=').unwrap_or(whole.len());
        Parameter { whole, name: &whole[..at], value: whole.get(at + 1..).unwrap_or_default() }
    })
}

/// The value of the first parameter called `name`.
pub fn parameter<'a>(query: &'a [u8], name: &str) -> Option<Cow<'a, [u8]>> {
    parameters(query).find(|parameter| parameter.is(name)).map(|parameter| parameter.value())
}

pub fn without_secrets(query: &[u8]) -> Vec<u8> {
    let public = parameters(query).filter(|parameter| !parameter.is_secret());
    public.map(|parameter| parameter.whole).collect::<Vec<_>>().join(&b'&')
}

pub fn decode(text: &str) -> String {
    percent_decode(text.as_bytes()).decode_utf8_lossy().into()
}

/// What a URL says about its body. `id_in_path` is what stands in the place of `/{source}`.
pub fn context(id_in_path: Option<&str>, query: Option<&str>) -> Context {
    let given = |name| Some(String::from_utf8_lossy(&parameter(query?.as_bytes(), name)?).into());
    let source = id_in_path.map(decode).or_else(|| given("source"));
    Context { source, precision: given("precision"), ..Context::default() }
}
