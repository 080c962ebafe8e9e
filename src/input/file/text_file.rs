//! Reads a file of any size in pieces that each end with a whole line or JSON value.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish};
use xxhash_rust::xxh3::Xxh3Default;

use crate::format::Format;
use crate::sys::progress_bar;

pub const PIECE_BYTES: usize = 512 << 10;
const MAX_LINE_MIB: usize = 8;
const MAX_DOCUMENT_MIB: usize = 256;
/// A file that has not changed for this long is taken to be complete, even without a final line
/// end.
const SETTLED: Duration = Duration::from_secs(60);

pub struct TextFile<'a> {
    text: Box<dyn Read>,
    buffer: Vec<u8>,
    ended: bool,
    format: &'a Format,
    pub may_grow: bool,
    pub bar: ProgressBar,
    /// `offset`, `lines` and `digest` describe the text that has been sent so far.
    pub offset: u64,
    pub lines: u64,
    digest: Xxh3Default,
    /// Whether the text sent so far ends in the middle of a line.
    pub unfinished: bool,
}

fn count_lines(text: &[u8]) -> u64 {
    let count = |end| memchr::memchr_iter(end, text).count() as u64;
    count(b'\n').max(count(b'\r'))
}

impl<'a> TextFile<'a> {
    pub fn open(
        path: &Path,
        format: &'a Format,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self> {
        let (raw, bar, may_grow): (Box<dyn Read>, _, _) = if path == "-" {
            (Box::new(std::io::stdin()), ProgressBar::no_length(), false)
        } else {
            let (file, metadata) = (File::open(path)?, path.metadata()?);
            let settled = metadata.modified()?.elapsed().is_ok_and(|age| age >= SETTLED);
            (Box::new(file), ProgressBar::new(metadata.len()), !settled)
        };
        let style = progress_bar::style("{prefix} {wide_bar} {bytes}, {bytes_per_sec}");
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        let mut raw = BufReader::new(bar.wrap_read(raw));
        let zipped = raw.fill_buf()?.starts_with(&[0x1F, 0x8B]);
        let plain: Box<dyn Read> =
            if zipped { Box::new(MultiGzDecoder::new(raw)) } else { Box::new(raw) };
        let text = Box::new(
            DecodeReaderBytesBuilder::new()
                .encoding(encoding)
                .bom_override(true)
                .utf8_passthru(true)
                .build(plain),
        );
        let (buffer, ended, offset, lines, digest, unfinished) = Default::default();
        let mut input = Self {
            text,
            buffer,
            ended,
            format,
            may_grow: may_grow && !zipped,
            bar,
            offset,
            lines,
            digest,
            unfinished,
        };
        input.fill(PIECE_BYTES)?;

        Ok(input)
    }

    fn fill(&mut self, len: usize) -> Result<()> {
        let wanted = len.saturating_sub(self.buffer.len());
        self.ended |=
            self.text.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        Ok(())
    }

    /// Returns the buffered text that comes next: at least one piece, unless the file ends sooner.
    pub fn peek(&self) -> &[u8] {
        &self.buffer
    }

    /// Skips to offset `len` as if the text before it had been sent, or to the end of a shorter
    /// file.
    pub fn skip(&mut self, len: u64) -> Result<()> {
        while self.offset < len && !self.buffer.is_empty() {
            let piece: Vec<_> =
                self.buffer.drain(..self.buffer.len().min((len - self.offset) as usize)).collect();
            self.advance(&piece);
            self.fill(PIECE_BYTES)?;
        }
        Ok(())
    }

    /// With `will_return`, a last line that may still be being written is left for the next run.
    pub fn next_piece(&mut self, will_return: bool) -> Result<Option<Vec<u8>>> {
        let mut len = PIECE_BYTES;
        let end = loop {
            self.fill(len)?;
            if self.ended && !(will_return && self.may_grow) {
                break self.buffer.len();
            }
            let whole = self.format.whole_len(&self.buffer);
            if whole > 0 || self.ended {
                break whole;
            }
            let limit = if self.format.kind.is_json() { MAX_DOCUMENT_MIB } else { MAX_LINE_MIB };
            ensure!(len < limit << 20, "line {} is longer than {limit} MiB", self.lines + 1);
            len *= 2;
        };
        if end == 0 && !self.buffer.trim_ascii().is_empty() && !self.format.kind.is_json() {
            let name = self.bar.prefix();
            self.bar.suspend(|| eprintln!("{name}: the last line has no line end, so it waits until it has one or is a minute old"));
        }
        Ok((end > 0).then(|| self.buffer.drain(..end).collect()))
    }

    /// Makes the text end at offset `len`. Nothing has been taken from it yet.
    pub fn ending_at(mut self, len: u64) -> Self {
        self.buffer.truncate(len.try_into().unwrap_or(usize::MAX));
        self.text = Box::new(self.text.take(len - self.buffer.len() as u64));
        self
    }

    /// Of the text before `offset`.
    pub fn digest(&self) -> String {
        format!("{:032x}", self.digest.digest128())
    }

    pub fn advance(&mut self, piece: &[u8]) {
        self.offset += piece.len() as u64;
        self.lines += count_lines(piece);
        self.digest.update(piece);
        self.unfinished =
            !self.format.kind.is_json() && !piece.ends_with(b"\n") && !piece.ends_with(b"\r");
    }
}
