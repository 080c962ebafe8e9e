//! The file behind `send --state`. docs/formats.md has its layout.
//!
//! It is a header line and then one line for each event, so that saving costs the same however many
//! files it knows. A piece is noted durably before it is posted, and its outcome after. A run that
//! finds a piece with no outcome asks the gateway before it does anything else.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::sys::disk::{Disk, Modes, OsDisk, optional};

const VERSION: u32 = 2;
/// The file is written anew when it has this many lines more than twice the files that it knows.
const SPARE_LINES: usize = 1000;

/// How much of one file has been sent.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SentFile {
    /// The stream and the source that it was sent to.
    pub channel: String,
    pub path: PathBuf,
    /// The host and the values. A change of these does not make the file new.
    pub manner: String,
    /// The length of the text that has been dealt with, and the XXH3 of all and of the beginning.
    pub offset: u64,
    pub digest: String,
    pub head_digest: u64,
    /// Mapping flags have rejected every line so far.
    #[serde(default)]
    pub nothing_stored: bool,
    /// In version 1, the last line of a request whose outcome is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_doubt_to: Option<u64>,
}

/// The starts and ends of the stretches of a file that mapping flags rejected. They are stored
/// nowhere else, so they wait to be read again.
pub type Waiting = BTreeMap<u64, u64>;

/// A change to what is known of one file.
#[derive(Serialize, Deserialize)]
pub struct Advance {
    /// The file's place in the list. One past the end adds a file.
    pub place: usize,
    pub file: SentFile,
    /// A renamed or copied file takes over the waiting lines of its original.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takes_over: Option<usize>,
    /// The stretch of text that was read, and what of that stretch waits now.
    pub read: (u64, u64),
    pub waiting: Vec<(u64, u64)>,
    /// The XXH3 of the body that is posted for it.
    #[serde(default)]
    pub body_digest: u64,
}

#[derive(Serialize, Deserialize)]
struct StateHeader {
    version: u32,
    /// With `sequence`, it identifies a piece to the gateway.
    #[serde(default = "Uuid::new_v4")]
    sender: Uuid,
    #[serde(default)]
    sequence: u64,
    /// Version 1 had only this line, with every file in it.
    #[serde(default, skip_serializing)]
    files: Vec<SentFile>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StateEvent {
    /// A piece is about to be posted under the next sequence number.
    Sending(Advance),
    /// Whether the gateway has that piece.
    Stored(bool),
    /// A change that needed no request.
    Noted(Advance),
}

pub struct StateFile {
    header: StateHeader,
    pub files: Vec<(SentFile, Waiting)>,
    in_flight: Option<Advance>,
    /// The file and its lock; `None` in a dry run, which saves nothing.
    output: Option<(File, File)>,
}

fn line(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok([serde_json::to_vec(value)?, b"\n".into()].concat())
}

impl StateFile {
    pub fn open(path: &Path, read_only: bool) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let append = |path: &Path| File::options().append(true).create(true).mode(0o600).open(path);
        let lock = (!read_only).then(|| append(&path.with_added_extension("lock"))).transpose()?;
        ensure!(
            lock.as_ref().is_none_or(|lock| lock.try_lock().is_ok()),
            "another `metergate send` is using it"
        );
        let text = optional(fs::read(&path))?
            .filter(|text| !text.is_empty())
            .unwrap_or(br#"{"version":1}"#.into());
        let mut lines = text.split_inclusive(|&byte| byte == b'\n');
        let first = lines.next().expect("not empty");
        let mut header: StateHeader = serde_json::from_slice(first)?;
        ensure!(header.version <= VERSION, "it needs a newer metergate");
        let files = header.files.drain(..).map(|file| (file, Waiting::new())).collect();
        let (mut state, mut whole_bytes, mut count) =
            (Self { header, files, in_flight: None, output: None }, first.len(), 1);
        // A last line with no line end was cut short by a crash, before anything relied on it.
        for line in lines.filter(|line| line.ends_with(b"\n")) {
            (whole_bytes, count) = (whole_bytes + line.len(), count + 1);
            let event = serde_json::from_slice(line).map_err(anyhow::Error::from);
            event
                .and_then(|event| state.apply(event))
                .with_context(|| format!("line {count} is damaged"))?;
        }
        if let Some(lock) = lock {
            let bloated = count > 2 * state.files.len() + SPARE_LINES && state.in_flight.is_none();
            if state.header.version < VERSION || bloated {
                whole_bytes = state.rewrite(&path)?;
            }
            let file = append(&path)?;
            file.set_len(whole_bytes as u64)?;
            state.output = Some((file, lock));
        }
        Ok(state)
    }

    /// Replaces the file with one that has a line for each file, and gives its length.
    fn rewrite(&mut self, path: &Path) -> Result<usize> {
        self.header.version = VERSION;
        let mut text = line(&self.header)?;
        for (place, (file, waiting)) in self.files.iter().enumerate() {
            let waiting = waiting.iter().map(|(&start, &end)| (start, end)).collect();
            text.extend(line(&StateEvent::Noted(Advance {
                place,
                file: file.clone(),
                takes_over: None,
                read: (0, file.offset),
                body_digest: 0,
                waiting,
            }))?);
        }
        let (disk, new) = (OsDisk::new(Modes::PRIVATE), path.with_added_extension("new"));
        disk.write_synced(&new, &text)?;
        disk.rename(&new, path)?;
        disk.sync_dir(path.parent().expect("an absolute path"))?;
        Ok(text.len())
    }

    fn apply(&mut self, event: StateEvent) -> Result<()> {
        let advance = match event {
            StateEvent::Sending(advance) => {
                (self.in_flight, self.header.sequence) = (Some(advance), self.header.sequence + 1);
                None
            }
            StateEvent::Stored(stored) => self.in_flight.take().filter(|_| stored),
            StateEvent::Noted(advance) => Some(advance),
        };
        let Some(Advance { place, file, takes_over, read: (start, end), waiting: still, .. }) =
            advance
        else {
            return Ok(());
        };
        let original = takes_over.and_then(|place| self.files.get_mut(place));
        let inherited = original.map(|(_, waiting)| std::mem::take(waiting));
        if place == self.files.len() {
            self.files.push((SentFile::default(), inherited.unwrap_or_default()));
        }
        let (known, waiting) =
            self.files.get_mut(place).context("it names a file that is not in the list")?;
        *known = file;
        // A stretch that reaches beyond what was read keeps the part outside.
        while let Some((&first, &last)) =
            waiting.range(..end).next_back().filter(|(_, last)| **last > start)
        {
            waiting.remove(&first);
            let outside =
                [(first, start), (end, last)].into_iter().filter(|(first, last)| first < last);
            waiting.extend(outside);
        }
        waiting.extend(still);
        Ok(())
    }

    fn record(&mut self, event: StateEvent) -> Result<()> {
        if let Some((file, _)) = &mut self.output {
            file.write_all(&line(&event)?)?;
            // Any other line can be found out again, from the gateway or from the file itself.
            if matches!(event, StateEvent::Sending(_)) {
                file.sync_data()?;
            }
        }
        self.apply(event)
    }

    /// The identity and digest of the piece whose outcome is unknown, if there is one.
    pub fn in_flight(&self) -> Option<((Uuid, u64), u64)> {
        self.in_flight
            .as_ref()
            .map(|piece| ((self.header.sender, self.header.sequence), piece.body_digest))
    }

    /// Notes a piece that is about to be posted, and gives its identity.
    pub fn begin(&mut self, advance: Advance) -> Result<(Uuid, u64)> {
        self.record(StateEvent::Sending(advance))?;
        Ok((self.header.sender, self.header.sequence))
    }

    /// Notes the outcome of the piece in flight, and gives its file's place.
    pub fn finish(&mut self, stored: bool) -> Result<usize> {
        let place = self.in_flight.as_ref().expect("a piece is in flight").place;
        self.record(StateEvent::Stored(stored)).map(|()| place)
    }

    pub fn note(&mut self, advance: Advance) -> Result<()> {
        self.record(StateEvent::Noted(advance))
    }
}
