//! Reads a file of tokens, and finds the token in a request's header or query string.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use subtle::ConstantTimeEq;

use super::sources::{Grant, Sources, read_lines};
use crate::format::url::{self, Parameter};
use crate::frame::text::trim;

const MIN_BYTES: usize = 16;

/// A token that is compared in constant time. `HashMap` hashes it with a secret key, so the bucket
/// that a lookup visits reveals nothing about the token either.
#[derive(Eq)]
struct Secret<'a>(std::borrow::Cow<'a, [u8]>);

impl PartialEq for Secret<'_> {
    fn eq(&self, other: &Self) -> bool {
        // The fold runs in constant time, and costs far less than an optimisation barrier for each
        // byte.
        let difference = self.0.iter().zip(&*other.0).fold(0, |bits, (a, b)| bits | (a ^ b));
        (difference.ct_eq(&0) & self.0.len().ct_eq(&other.0.len())).into()
    }
}

impl Hash for Secret<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.0);
    }
}

/// The words of a line, up to a comment. Quotes keep the spaces in an id.
fn words(line: &str) -> impl Iterator<Item = &str> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""([^"]*)"|'([^']*)'|([^\s,;]+)"#).expect("a valid pattern"));
    let words = WORD.captures_iter(line).map(|word| word.extract::<1>().1[0].trim());
    words.filter(|word| !word.is_empty()).take_while(|word| !word.starts_with('#'))
}

/// Returns the file's first token, so that a client can use the gateway's own tokens file.
pub fn first_token(path: &Path) -> Result<String, String> {
    Ok(words(&read_lines(path)?[0].1).next().unwrap_or_default().into())
}

pub struct Tokens(HashMap<Secret<'static>, Grant>);

impl Tokens {
    /// Each line is a token, and then the sources that it is limited to, if any.
    pub fn read(path: &Path, may_limit: bool) -> Result<Self, String> {
        let mut tokens = HashMap::new();
        for (number, line) in read_lines(path)? {
            let mut words = words(&line);
            let (token, sources) = (words.next().unwrap_or_default(), words.collect::<Vec<_>>());
            let limited = !sources.is_empty();
            let grant = if limited { Sources::from_iter(sources).into() } else { Grant::default() };
            let fault = if token.len() < MIN_BYTES
                || !token.bytes().all(|byte| byte.is_ascii_graphic())
            {
                "a token has at least 16 ASCII characters, and a comment or heading begins with #"
            } else if limited && !may_limit {
                "these tokens cannot be limited to sources"
            } else if tokens
                .insert(Secret(token.as_bytes().to_vec().into()), grant.held_by(token.as_bytes()))
                .is_some()
            {
                "this token is on an earlier line too; list all its sources on one line"
            } else {
                continue;
            };
            return Err(format!("{}, line {number}: {fault}", path.display()));
        }
        Ok(Self(tokens))
    }

    /// What a request's token allows, given its `Authorization` header and its query string; `None`
    /// if it has no valid token.
    pub fn check(&self, authorization: Option<&[u8]>, query: Option<&str>) -> Option<Grant> {
        authorization.and_then(|value| self.check_header(value)).or_else(|| {
            let mut offered = url::parameters(query?.as_bytes()).filter(Parameter::is_secret);
            offered.find_map(|parameter| self.find(&parameter.value()))
        })
    }

    fn check_header(&self, value: &[u8]) -> Option<Grant> {
        let (scheme, rest) = value.split_at(value.iter().position(|&byte| byte == b' ')?);
        let is = |name: &[u8]| scheme.eq_ignore_ascii_case(name);
        let password =
            |pair: &[u8]| self.find(&pair[pair.iter().position(|&byte| byte == b':')? + 1..]);
        if is(b"bearer") || is(b"token") {
            self.find(trim(rest)).or_else(|| password(trim(rest)))
        } else if is(b"basic") {
            password(&BASE64_STANDARD.decode(trim(rest)).ok()?)
        } else {
            None
        }
    }

    fn find(&self, token: &[u8]) -> Option<Grant> {
        let tokens: &HashMap<Secret, Grant> = &self.0;
        tokens.get(&Secret(token.into())).cloned()
    }
}
