//! Turns a body into journal entries: frames for their files, and all other lines for the rejects.

use std::net::IpAddr;
use std::sync::Arc;

use uuid::Uuid;

use crate::access::{Grant, Known, Watched};
use crate::frame::clean::Pattern;
use crate::frame::reject::{Original, Reject};
use crate::frame::time::{self, Clock, Rules, Stamp, Zone};
use crate::frame::{Frame, Reason, id, native, text};
use crate::journal::Log;
use crate::journal::record::{Batch, Lines, Target};

/// Past this many, a request's rejects are kept together, so that they cost no more than its body.
const MAX_SINGLE_REJECTS: u64 = 1000;
const TOGETHER_BYTES: usize = 1 << 20;
const MAX_ERRORS_NAMED: usize = 10;

pub struct Stream {
    name: String,
    rules: Rules,
    known: Arc<Watched<Known>>,
    pub log: Arc<Log>,
    frames_file: String,
    rejects_file: String,
}

/// Who sent a body, and when.
#[derive(Clone)]
pub struct Origin {
    pub sender: IpAddr,
    pub grant: Grant,
    pub now_ms: u64,
}

#[derive(Default)]
pub struct Receipt {
    pub lines: Lines,
    /// The first few rejects, by line number.
    pub errors: Vec<(u64, Reason)>,
    /// Empty, or a count for each reason.
    pub by_reason: Vec<u64>,
}

/// Buffers that outlive a request, so that a frame allocates nothing.
#[derive(Default)]
pub struct Scratch {
    path: Vec<u8>,
    line: Vec<u8>,
}

/// Rejects of one reason that are kept together.
#[derive(Clone, Default)]
struct Heap {
    first_line: u64,
    lines: u32,
    text: Vec<u8>,
}

impl Stream {
    pub fn new(
        rules: Rules,
        instance: Option<&str>,
        known: Arc<Watched<Known>>,
        log: Arc<Log>,
    ) -> Self {
        let infix = instance.map_or(String::new(), |name| format!(".{name}"));
        let (frames_file, rejects_file) =
            (format!("/raw{infix}.dat"), format!("/rejected{infix}.jsonl"));
        Self { name: "raw".into(), rules, known, log, frames_file, rejects_file }
    }

    pub fn read(
        &self,
        body: &[u8],
        origin: &Origin,
        scratch: &mut Scratch,
        batch: &mut Batch,
    ) -> Receipt {
        let clock = Clock { rules: &self.rules, now_ms: origin.now_ms };
        let mut filer = Filer {
            stream: self,
            origin,
            scratch,
            batch,
            receipt: Receipt::default(),
            heaps: Vec::new(),
        };
        let known = self.known.get();
        let admit = |id: &[u8]| match origin.grant.allows(id) {
            true => known.contains(id).then_some(()).ok_or(Reason::Unknown),
            false => Err(Reason::Forbidden),
        };
        let body = text::utf8(body);
        let (mut rest, mut number) = (&body[..], 0);
        // Holds while the batch's last entry is a frame of that date.
        let mut pattern: Option<Pattern> = None;
        // Lines in a row that the fast path did not take. After a few, it is tried only now and then.
        let mut misses = 0u32;
        while !rest.is_empty() {
            number += 1;
            if let Some(clean) = pattern.as_ref().and_then(|pattern| pattern.take(rest))
                && admit(&clean.line[..clean.id_len]).is_ok()
                && filer.batch.push_sibling(clean.line, clean.id_len)
            {
                filer.receipt.lines.frames += 1;
                (rest, misses) = (clean.rest, 0);
                continue;
            }
            let line;
            (line, rest) = text::line(rest);
            (pattern, misses) = (None, misses + 1);
            match native::parse(line, &clock)
                .and_then(|frame| admit(frame.id.as_bytes()).map(|()| frame))
            {
                Ok(frame) => {
                    filer.frame(&frame);
                    if !rest.is_empty() && (misses < 4 || misses.is_multiple_of(16)) {
                        pattern = Pattern::after(&frame.time, &clock, &mut filer.scratch.line);
                    }
                }
                Err(_) if text::is_blank(line) => {}
                Err(reason) => filer.reject(number, line, reason),
            }
        }
        filer.finish()
    }
}

struct Filer<'a> {
    stream: &'a Stream,
    origin: &'a Origin,
    scratch: &'a mut Scratch,
    batch: &'a mut Batch,
    receipt: Receipt,
    /// Empty, or one for each reason.
    heaps: Vec<Heap>,
}

impl Filer<'_> {
    fn frame(&mut self, frame: &Frame) {
        let Scratch { path, line } = self.scratch;
        path.clear();
        id::write_directory(frame.id, path);
        let key = 0..path.len();
        path.push(b'/');
        path.extend_from_slice(&frame.time.day());
        path.extend_from_slice(self.stream.frames_file.as_bytes());
        line.clear();
        frame.write(line);
        self.batch.push(&Target { path, key }, Lines::FRAME, line);
        self.receipt.lines.frames += 1;
    }

    fn reject(&mut self, number: u64, line: &[u8], reason: Reason) {
        let receipt = &mut self.receipt;
        receipt.lines.rejects += 1;
        receipt.by_reason.resize(Reason::ALL.len(), 0);
        receipt.by_reason[reason as usize] += 1;
        if receipt.errors.len() < MAX_ERRORS_NAMED {
            receipt.errors.push((number, reason));
        }
        if receipt.lines.rejects <= MAX_SINGLE_REJECTS {
            return self.keep(number, 1, line, reason);
        }
        self.heaps.resize(Reason::ALL.len(), Heap::default());
        let heap = &mut self.heaps[reason as usize];
        match heap.lines {
            0 => heap.first_line = number,
            _ => heap.text.push(b'\n'),
        }
        heap.lines += 1;
        heap.text.extend_from_slice(line);
        if heap.text.len() >= TOGETHER_BYTES {
            self.keep_heap(reason);
        }
    }

    fn keep_heap(&mut self, reason: Reason) {
        let heap = std::mem::take(&mut self.heaps[reason as usize]);
        if heap.lines > 0 {
            self.keep(heap.first_line, heap.lines, &heap.text, reason);
        }
    }

    fn keep(&mut self, line: u64, lines: u32, original: &[u8], reason: Reason) {
        let Origin { sender, ref grant, now_ms } = *self.origin;
        let mut json = Vec::new();
        Reject {
            id: Uuid::new_v4().to_string().into(),
            received: time::spell_ms(now_ms).into(),
            stream: self.stream.name.as_str().into(),
            sender: sender.to_string().into(),
            allowed: grant.patterns().into(),
            line,
            lines,
            code: reason.code().into(),
            reason: reason.message().into(),
            original: Original::new(original),
        }
        .write(&mut json);
        let today = Stamp::from_unix((now_ms / 1000) as i64, Zone::UTC).expect("the present").day();
        let path = [b"_rejected/", &today[..], self.stream.rejects_file.as_bytes()].concat();
        let lines = Lines { frames: 0, rejects: lines.into() };
        self.batch.push(&Target { path: &path, key: 0..path.len() }, lines, &json);
    }

    fn finish(mut self) -> Receipt {
        Reason::ALL[..self.heaps.len()].iter().for_each(|&reason| self.keep_heap(reason));
        self.receipt
    }
}
