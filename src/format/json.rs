//! JSON as one object, an array or lines, and the fields at given pointers. A number stays text.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::mapping::Fields;
use crate::frame::{Reason, text};

/// One JSON value, or the rest of a line on which no valid value begins.
pub struct Unit<'a> {
    pub line: u64,
    pub text: &'a [u8],
    pub value: Result<&'a str, Reason>,
    /// Where in the body it ends.
    pub end: usize,
}

pub struct Units<'a> {
    body: &'a [u8],
    at: usize,
    line: u64,
    /// Once a torn value is seen, each later value must end on its own line, and this is that
    /// line's end. Searching the rest of the body every time would be quadratic.
    line_end: Option<usize>,
}

impl<'a> Units<'a> {
    pub fn new(body: &'a [u8]) -> Self {
        Self { body, at: 0, line: 1, line_end: None }
    }

    /// What follows, from the next value on. An array's brackets and commas only separate, so any
    /// piece of one can be read by itself.
    #[inline]
    fn rest(&mut self) -> &'a [u8] {
        let mut rest = text::trim_start(&self.body[self.at..]);
        while let [byte @ (b'\n' | b'\r' | b'[' | b']' | b','), after @ ..] = rest {
            self.line += u64::from(*byte == b'\n');
            rest = text::trim_start(after);
        }
        self.at = self.body.len() - rest.len();
        rest
    }
}

impl<'a> Iterator for Units<'a> {
    type Item = Unit<'a>;

    fn next(&mut self) -> Option<Unit<'a>> {
        let rest = Some(self.rest()).filter(|rest| !rest.is_empty())?;
        let start = self.body.len() - rest.len();
        let reach = match &mut self.line_end {
            None => rest,
            Some(end) => {
                if *end <= start {
                    *end = start + text::line(rest).0.len();
                }
                &self.body[start..*end]
            }
        };
        let mut values = serde_json::Deserializer::from_slice(reach).into_iter::<&RawValue>();
        let (text, value) = match values.next() {
            Some(Ok(value)) if rest[0] == b'{' => {
                let fits = value.get().len() <= text::MAX_LINE_BYTES;
                (value.get().as_bytes(), if fits { Ok(value.get()) } else { Err(Reason::TooLong) })
            }
            // An array's `null` or number.
            Some(Ok(value)) if matches!(rest.get(value.get().len()), Some(b',' | b']')) => {
                (value.get().as_bytes(), Err(Reason::Json))
            }
            _ => {
                let broken = balanced(reach).unwrap_or_else(|| {
                    self.line_end = Some(0);
                    text::line(rest).0
                });
                (broken, Err(Reason::Json))
            }
        };
        let line = self.line;
        self.line += memchr::memchr_iter(b'\n', text).count() as u64;
        self.at = start + text.len();
        Some(Unit { line, text, value, end: self.at })
    }
}

/// Finds the end of an invalid object by its closing brace, so that a `NaN` in it does not cost the
/// objects around it. If a line begins with a brace first, that is another object and this one is
/// torn, so the result is `None`.
fn balanced(text: &[u8]) -> Option<&[u8]> {
    let (mut depth, mut quoted, mut escaped) = (0, false, false);
    text.first().filter(|&&byte| byte == b'{')?;
    for (at, &byte) in text.iter().enumerate().take(text::MAX_LINE_BYTES) {
        match byte {
            b'\n' if quoted || text.get(at + 1) == Some(&b'{') => break,
            _ if std::mem::take(&mut escaped) => {}
            b'\\' => escaped = quoted,
            b'"' => quoted = !quoted,
            b'{' if !quoted => depth += 1,
            b'}' if !quoted && depth == 1 => return Some(&text[..=at]),
            b'}' if !quoted => depth -= 1,
            _ => {}
        }
    }
    None
}

/// A tree of JSON pointers (RFC 6901), so that one pass over a value finds them all.
#[derive(Default)]
pub struct Pointers {
    count: usize,
    root: PointerNode,
}

#[derive(Default)]
struct PointerNode {
    /// The index of the pointer that ends at this node.
    place: Option<usize>,
    children: Vec<(String, PointerNode)>,
}

impl Pointers {
    pub fn new(pointers: &[String]) -> Result<Self, String> {
        let mut root = PointerNode::default();
        for (place, pointer) in pointers.iter().enumerate() {
            let path = pointer.strip_prefix('/').ok_or(format!(
                "{pointer} is no JSON pointer; try /{}",
                pointer.replace('.', "/")
            ))?;
            let mut node = &mut root;
            for key in path.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")) {
                let index =
                    node.children.iter().position(|(known, _)| *known == key).unwrap_or_else(
                        || {
                            node.children.push((key, PointerNode::default()));
                            node.children.len() - 1
                        },
                    );
                node = &mut node.children[index].1;
            }
            node.place = Some(place);
        }
        Ok(Self { count: pointers.len(), root })
    }

    /// A string is unquoted, `null` is empty, and anything else is its own text.
    pub fn pick<'a>(&self, object: &'a str, fields: &mut Fields<'a>) -> Result<(), Reason> {
        fields.clear();
        fields.resize(self.count, None);
        PointerWalk(&self.root, fields).descend(object).map_err(|_| Reason::Json)
    }
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct PointerWalk<'w, 'a>(&'w PointerNode, &'w mut Fields<'a>);

impl<'a> PointerWalk<'_, 'a> {
    fn descend(self, value: &'a str) -> serde_json::Result<()> {
        match !self.0.children.is_empty() && value.starts_with(['{', '[']) {
            true => serde_json::Deserializer::from_str(value).deserialize_any(self),
            false => Ok(()),
        }
    }
}

impl<'a> DeserializeSeed<'a> for PointerWalk<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, input: D) -> Result<(), D::Error> {
        let (value, failed) = (<&RawValue>::deserialize(input)?.get(), serde::de::Error::custom);
        if let Some(place) = self.0.place {
            self.1[place] = Some(match value.as_bytes() {
                b"null" => Cow::default(),
                [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => inner.into(),
                [b'"', ..] => {
                    serde_json::from_str::<String>(value).map_err(failed)?.into_bytes().into()
                }
                other => other.into(),
            });
        }
        self.descend(value).map_err(failed)
    }
}

impl<'a> Visitor<'a> for PointerWalk<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or array")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            match self.0.children.iter().find(|(name, _)| *name == key) {
                Some((_, child)) => map.next_value_seed(PointerWalk(child, self.1))?,
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<(), A::Error> {
        for index in 0usize.. {
            let item = match self.0.children.iter().find(|(name, _)| name.parse() == Ok(index)) {
                Some((_, child)) => items.next_element_seed(PointerWalk(child, self.1))?,
                None => items.next_element::<IgnoredAny>()?.map(drop),
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }
}
