//! Records how far each file has been sent. `send` recognises a file by the contents already sent,
//! not by its name, so a replaced file is sent from the start, and a renamed or compressed one is
//! not sent again.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::frame::text;
use crate::sys::disk::{Disk, Modes, OsDisk, optional};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::text_file::TextFile;

const VERSION: u32 = 1;
const HEAD_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
struct StateFile {
    version: u32,
    files: Vec<SentFile>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct SentFile {
    /// The stream and the source that it was sent to.
    channel: String,
    path: PathBuf,
    /// The gateway's host and the mapping's `values`. A change in these does not make `send` start
    /// the file again.
    manner: String,
    /// `offset` is the length of the text that was sent. `digest` is the XXH3 of all of that text,
    /// and `head_digest` of its first `HEAD_BYTES`.
    offset: u64,
    digest: String,
    head_digest: u64,
    header: Option<String>,
    /// The last line of the request that was about to be sent. If a later run finds this set, the
    /// lines up to it may already be stored.
    in_doubt_to: Option<u64>,
}

pub struct SendState {
    path: PathBuf,
    channel: String,
    manner: String,
    read_only: bool,
    stored: StateFile,
    /// The index in `stored.files` of the file being sent, and that file's first bytes.
    current: (usize, Vec<u8>),
    _lock: Option<File>,
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    path.with_added_extension(suffix)
}

impl SendState {
    pub fn open(path: &Path, channel: String, manner: String, read_only: bool) -> Result<Self> {
        let open = || {
            let path = std::path::absolute(path)?;
            let lock = (!read_only)
                .then(|| {
                    File::options()
                        .append(true)
                        .create(true)
                        .mode(0o600)
                        .open(beside(&path, "lock"))
                })
                .transpose()?;
            ensure!(
                lock.as_ref().is_none_or(|lock| lock.try_lock().is_ok()),
                "another `metergate send` is using it"
            );
            let stored = optional(fs::read(&path))?
                .filter(|bytes| !bytes.is_empty())
                .map(|bytes| serde_json::from_slice(&bytes));
            let stored =
                stored.transpose()?.unwrap_or(StateFile { version: VERSION, files: Vec::new() });
            ensure!(stored.version == VERSION, "it needs a newer metergate");
            Ok(Self {
                path,
                channel,
                manner,
                read_only,
                stored,
                current: Default::default(),
                _lock: lock,
            })
        };
        open().with_context(|| format!("--state {}", path.display()))
    }

    /// Opens `file` and skips the part that has already been sent.
    pub fn resume(&mut self, file: &Path, header: &mut Option<String>) -> Result<TextFile> {
        ensure!(
            file != "-" && file.metadata()?.is_file(),
            "--state needs a file that can be read twice"
        );
        let (path, mut input) = (std::path::absolute(file)?, TextFile::open(file)?);
        let head = input.peek()[..input.peek().len().min(HEAD_BYTES)].to_vec();
        let files = &mut self.stored.files;
        let begins_alike = |entry: &SentFile| {
            let sent = head.get(..HEAD_BYTES.min(entry.offset as usize));
            entry.channel == self.channel
                && sent.map(xxh3_64) == Some(entry.head_digest)
                && (entry.offset > 0 || entry.path == path)
        };
        let mut candidates: Vec<_> =
            (0..files.len()).filter(|&index| begins_alike(&files[index])).collect();
        candidates.sort_by_key(|&index| {
            std::cmp::Reverse((files[index].offset, files[index].path == path))
        });
        let mut found = None;
        for index in candidates {
            input.skip(files[index].offset)?;
            if digest(&input) == files[index].digest {
                found = Some(index);
                break;
            }
            input = TextFile::open(file)?;
        }
        let say = |text: &str| eprintln!("{}: {text}", file.display());
        let entry = found.map(|index| files[index].clone()).unwrap_or_default();
        if found.is_none()
            && files.iter().any(|old| old.path == path && old.channel == self.channel)
        {
            say("it no longer begins with what was sent; sending all of it");
        } else if found.is_some() && entry.path != path {
            say(&format!("its first {} lines were sent as {}", input.lines, entry.path.display()));
        }
        if input.lines > 0 && entry.manner != self.manner {
            say(&format!(
                "{} lines were sent to {}; to send them again, use another --state",
                input.lines, entry.manner
            ));
        }
        if let Some(last) = entry.in_doubt_to {
            say(&format!(
                "an earlier run ended while sending lines {} to {last}, which may be doubled",
                input.lines + 1
            ));
        }
        let rest = text::line(input.peek()).0.len() as u64;
        if input.unfinished && rest > 0 {
            say(&format!(
                "line {} was sent before it was finished; its end is left out",
                input.lines + 1
            ));
            input.skip(input.offset + rest)?;
        }
        header.clone_from(&entry.header);
        let index = found.filter(|_| entry.path == path).unwrap_or_else(|| {
            files.push(SentFile { channel: self.channel.clone(), path, ..entry });
            files.len() - 1
        });
        self.current = (index, head);
        Ok(input)
    }

    pub fn save(
        &mut self,
        input: &TextFile,
        header: &Option<String>,
        in_doubt_to: Option<u64>,
    ) -> Result<()> {
        let (index, head) = &self.current;
        let entry = &mut self.stored.files[*index];
        let (offset, digest, header) = (input.offset, digest(input), header.clone());
        if self.read_only
            || (offset, &digest, in_doubt_to) == (entry.offset, &entry.digest, entry.in_doubt_to)
        {
            return Ok(());
        }
        let head_digest = xxh3_64(&head[..head.len().min(offset as usize)]);
        *entry = SentFile {
            offset,
            digest,
            head_digest,
            header,
            in_doubt_to,
            manner: self.manner.clone(),
            ..entry.clone()
        };
        let (disk, new) = (OsDisk::new(Modes::PRIVATE), beside(&self.path, "new"));
        disk.write_synced(&new, &serde_json::to_vec(&self.stored)?)?;
        disk.rename(&new, &self.path)?;
        Ok(disk.sync_dir(self.path.parent().expect("an absolute path"))?)
    }
}

fn digest(input: &TextFile) -> String {
    format!("{:032x}", input.digest.digest128())
}
