//! What an input writes beside its frames, so that it can tell later that they were kept.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

/// How many request keys a journal remembers, and for how long.
pub const MAX_KEYS: usize = 1 << 20;
pub const KEY_LIFETIME_SECONDS: u32 = 24 * 3600;
/// How many named positions a log keeps. Beyond that, the one that moved longest ago is forgotten.
const MAX_NAMED: usize = 4096;

/// The variants, their fields and their order are a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub enum Position {
    /// A request that is known by a key of its sender's choice.
    Key([u8; 16], KeptRequest),
    /// How far the input of this name has come.
    Named(String, NamedPosition),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NamedPosition {
    /// Only grows. Of two positions of one name, the higher counts.
    pub sequence: u64,
    pub request: KeptRequest,
}

/// What is needed to recognise a request again, and to answer it as the first time.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeptRequest {
    pub body_digest: [u8; 8],
    /// Unix time.
    pub received_seconds: u32,
    pub frames: u32,
    /// The rest of the receipt, if it has more than frames. The journal does not look inside. The
    /// box keeps this to one word, which counts in a table of a million.
    pub details: Option<Box<Vec<u8>>>,
}

impl Position {
    /// One line of base64, because a record must not hold the byte that begins a record.
    pub fn encode(&self) -> Vec<u8> {
        let bytes = postcard::to_stdvec(self).expect("plain data");
        (BASE64_STANDARD_NO_PAD.encode(bytes) + "\n").into()
    }

    pub fn decode(text: &[u8]) -> Option<Self> {
        postcard::from_bytes(&BASE64_STANDARD_NO_PAD.decode(text.trim_ascii_end()).ok()?).ok()
    }
}

/// Moves the position `name` forward to `new`. It never moves back.
pub fn advance(positions: &mut BTreeMap<String, NamedPosition>, name: String, new: NamedPosition) {
    if positions.get(&name).is_none_or(|old| old.sequence < new.sequence) {
        positions.insert(name.clone(), new);
    }
    if positions.len() > MAX_NAMED {
        let others = positions.iter().filter(|(other, _)| **other != name);
        let oldest = others.min_by_key(|(_, position)| position.request.received_seconds);
        positions.remove(&oldest.expect("there are thousands").0.clone());
    }
}
