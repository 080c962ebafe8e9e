//! Where to go on with each file. `send` recognises a file by its contents, not its name: one that
//! is replaced starts again, and one that is renamed or compressed does not.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::state_file::{Advance, SentFile, StateFile, Waiting};
use super::text_file::TextFile;
use crate::frame::text;

/// Files are looked up by the digest of this many bytes, or of all that was sent if that is less.
const HEAD_BYTES: usize = 4096;

pub struct SendState {
    file: StateFile,
    channel: String,
    manner: String,
    /// The places of this channel's files, by the length and digest of their beginnings.
    by_head: HashMap<(usize, u64), BTreeSet<usize>>,
    head_lengths: BTreeSet<usize>,
    paths: HashSet<PathBuf>,
}

/// The file that is being sent, as the state knows it.
pub struct Resumed {
    pub sent: SentFile,
    /// The lines before `sent.offset` that are to be read again in this run.
    pub waiting: Waiting,
    /// `None` until the state has an entry for this path and text.
    place: Option<usize>,
    original: Option<usize>,
    head: Vec<u8>,
}

impl SendState {
    pub fn open(path: &Path, channel: String, manner: String, read_only: bool) -> Result<Self> {
        let file = StateFile::open(path, read_only)
            .with_context(|| format!("--state {}", path.display()))?;
        let (by_head, head_lengths, paths) = Default::default();
        let mut state = Self { file, channel, manner, by_head, head_lengths, paths };
        (0..state.file.files.len()).for_each(|place| state.index(place));
        Ok(state)
    }

    fn index(&mut self, place: usize) {
        let (file, _) = &self.file.files[place];
        if file.channel == self.channel {
            let len = HEAD_BYTES.min(file.offset as usize);
            self.by_head.entry((len, file.head_digest)).or_default().insert(place);
            self.head_lengths.insert(len);
            self.paths.insert(file.path.clone());
        }
    }

    /// The place of the longest text that was sent and with which `input` begins. It reads `input`.
    fn find(&self, input: &mut TextFile, head: &[u8], path: &Path) -> Result<Option<usize>> {
        let alike = self
            .head_lengths
            .range(..=head.len())
            .filter_map(|&len| self.by_head.get(&(len, xxh3_64(&head[..len]))));
        let mut places: Vec<_> = alike.flatten().copied().collect();
        places.sort_by_key(|&place| {
            let (file, waiting) = &self.file.files[place];
            (file.offset, !waiting.is_empty(), file.path == path)
        });
        let mut found = None;
        for place in places {
            let (file, _) = &self.file.files[place];
            input.skip(file.offset)?;
            if input.digest() == file.digest && (file.offset > 0 || file.path == path) {
                found = Some(place);
            }
        }
        Ok(found)
    }

    /// Opens `file` where it is to be read from. With `read_again`, that is its beginning if some of
    /// its lines are waiting.
    pub fn resume<'a>(
        &mut self,
        file: &Path,
        open: impl Fn() -> Result<TextFile<'a>>,
        read_again: bool,
    ) -> Result<(TextFile<'a>, Resumed)> {
        ensure!(
            file != "-" && file.metadata()?.is_file(),
            "--state needs a file that can be read twice"
        );
        let (path, mut input) = (std::path::absolute(file)?, open()?);
        let head = input.peek()[..input.peek().len().min(HEAD_BYTES)].to_vec();
        let found = self.find(&mut input, &head, &path)?;
        let (sent, waiting) = found.map(|place| self.file.files[place].clone()).unwrap_or_default();
        if input.offset != sent.offset {
            input = open()?;
            input.skip(sent.offset)?;
        }
        let say = |text: &str| eprintln!("{}: {text}", file.display());
        if found.is_none() && self.paths.contains(&path) {
            say("it no longer begins with what was sent; sending all of it");
        } else if found.is_some() && sent.path != path {
            say(&format!("its first {} lines were sent as {}", input.lines, sent.path.display()));
        }
        if input.lines > 0 && sent.manner != self.manner && !sent.nothing_stored {
            say(&format!(
                "{} lines were sent to {}; to send them again, use another --state",
                input.lines, sent.manner
            ));
        }
        if let Some(last) = sent.in_doubt_to {
            say(&format!(
                "an earlier release ended while sending lines {} to {last}, which may be doubled",
                input.lines + 1
            ));
        }
        let rest = text::line(input.peek()).0.len() as u64;
        let end_was_rejected = waiting.last_key_value().is_some_and(|(_, &end)| end == sent.offset);
        if input.unfinished && rest > 0 && !(end_was_rejected && read_again) {
            say(&format!(
                "line {} was sent before it was finished; its end is left out",
                input.lines + 1
            ));
            input.skip(input.offset + rest)?;
        }
        if !waiting.is_empty() && read_again {
            input = open()?;
        } else if !waiting.is_empty() {
            say(
                "some of its lines were rejected under mapping flags, and wait for a run with such flags",
            );
        }
        let place = found.filter(|_| sent.path == path);
        let sent = SentFile {
            channel: self.channel.clone(),
            path,
            nothing_stored: sent.nothing_stored || found.is_none(),
            ..sent
        };
        Ok((
            input,
            Resumed { sent, waiting, place, original: found.filter(|_| place.is_none()), head },
        ))
    }

    /// Describes a piece from `start` to where `input` now is, of which `waiting` was rejected.
    pub fn advance(
        &self,
        resumed: &mut Resumed,
        start: u64,
        input: &TextFile,
        waiting: Vec<(u64, u64)>,
    ) -> Advance {
        let Resumed { sent, place, original, head, .. } = resumed;
        if input.offset > sent.offset {
            (sent.offset, sent.digest) = (input.offset, input.digest());
            sent.head_digest = xxh3_64(&head[..head.len().min(input.offset as usize)]);
        }
        (sent.manner, sent.in_doubt_to) = (self.manner.clone(), None);
        let place = *place.get_or_insert(self.file.files.len());
        Advance {
            place,
            file: sent.clone(),
            takes_over: original.take(),
            read: (start, input.offset),
            body_digest: 0,
            waiting,
        }
    }

    /// The identity and digest of a piece that an earlier run posted without learning the outcome.
    pub fn in_flight(&self) -> Option<((Uuid, u64), u64)> {
        self.file.in_flight()
    }

    pub fn begin(&mut self, advance: Advance, body: &[u8]) -> Result<(Uuid, u64)> {
        self.file.begin(Advance { body_digest: xxh3_64(body), ..advance })
    }

    pub fn finish(&mut self, stored: bool) -> Result<()> {
        let place = self.file.finish(stored)?;
        if stored {
            self.index(place);
        }
        Ok(())
    }

    /// Records a piece that had nothing to post.
    pub fn note(&mut self, advance: Advance) -> Result<()> {
        let place = advance.place;
        self.file.note(advance).map(|()| self.index(place))
    }
}
