//! Turns what a format reads into journal entries: records for their files, and the rest as rejects.

use uuid::Uuid;

use super::counters::RecentReject;
use super::stream::{Origin, Stream};
use crate::access::Known;
use crate::format::{Context, Kind, Patience, Records, Sink};
use crate::frame::clean::Pattern;
use crate::frame::reject::{Original, Reject};
use crate::frame::time::{self, Clock, Stamp, Zone};
use crate::frame::{Reason, text};
use crate::journal::record::{Batch, Lines, Target};

/// Past either of these, a request's rejects are kept together, and cost little more than its body.
const MAX_SINGLE_REJECTS: u64 = 1000;
const MAX_SINGLE_BYTES: usize = 1 << 20;
const TOGETHER_BYTES: usize = 1 << 20;
const MAX_ERRORS_NAMED: usize = 10;

#[derive(Default)]
pub struct Receipt {
    pub lines: Lines,
    /// Left out on purpose: headers, comments, and what a filter drops.
    pub filtered: u64,
    /// The first few rejects, by line number.
    pub errors: Vec<(u64, Reason)>,
    /// Empty, or a count for each reason.
    pub by_reason: Vec<u64>,
    pub header: Option<String>,
    /// The last reject among `errors`, for people to look at.
    pub sample: Option<Box<RecentReject>>,
}

/// Rejects of one reason that are kept together.
#[derive(Clone, Default)]
struct Heap {
    first_line: u64,
    lines: u32,
    text: Vec<u8>,
}

/// What a request's rejects have in common, worked out at the first.
struct Rejects {
    last_id: u128,
    received: String,
    sender: String,
    allowed: Vec<String>,
    path: Vec<u8>,
    bytes: usize,
    /// One for each reason.
    heaps: Vec<Heap>,
}

pub struct Filer<'a> {
    stream: &'a Stream,
    origin: &'a Origin,
    known: &'a Known,
    path: &'a mut Vec<u8>,
    batch: &'a mut Batch,
    limit: usize,
    receipt: Receipt,
    rejects: Option<Box<Rejects>>,
    /// The time of the batch's last entry, if that is a frame of this body.
    last_time: Option<Stamp<'static>>,
    patience: Patience,
}

impl Sink for Filer<'_> {
    #[inline]
    fn unit(
        &mut self,
        line: u64,
        original: &[u8],
        context: &Context,
        outcome: Result<&Records, Reason>,
    ) -> bool {
        self.last_time = None;
        match outcome.and_then(|records| {
            records.device().map(|id| self.admit(id).map(|()| records)).transpose()
        }) {
            Ok(None) => self.receipt.filtered += 1,
            Ok(Some(records)) => {
                for record in records.iter() {
                    let key =
                        self.stream.route.template.write(record.source, record.time, self.path);
                    self.batch.push(&Target { path: self.path, key }, Lines::FRAME, record.line);
                    self.receipt.lines.frames += 1;
                    self.last_time = Some(*record.time);
                }
            }
            Err(reason) => self.reject(line, original, context, reason),
        }
        self.batch.size() <= self.limit
    }

    fn context_ends(&mut self, context: &Context) {
        if self.rejects.is_some() {
            Reason::ALL.iter().for_each(|&reason| self.keep_heap(context, reason));
        }
    }

    #[inline]
    fn take_sibling(&mut self, frame: &[u8], id_len: usize, source_len: usize) -> bool {
        let taken = self.last_time.is_some()
            && self.stream.route.template.is_by_source_and_day()
            && self.admit(&frame[..id_len]).is_ok()
            && self.batch.push_sibling(frame, source_len);
        self.receipt.lines.frames += u64::from(taken);
        taken
    }

    #[inline]
    fn take_clean(&mut self, text: &mut &[u8]) -> u64 {
        let route = &self.stream.route;
        let worth_trying =
            route.format.kind == Kind::Native && !text.is_empty() && self.patience.worth_trying();
        let Some(time) =
            self.last_time.filter(|_| worth_trying && route.template.is_by_source_and_day())
        else {
            return 0;
        };
        let clock = Clock { rules: &route.format.rules, now_ms: self.origin.now_ms };
        let Some(pattern) = Pattern::after(&time, &clock, self.path) else { return 0 };
        let mut taken = 0;
        while let Some(clean) = pattern.take(text)
            && self.admit(&clean.line[..clean.id_len]).is_ok()
            && self.batch.push_sibling(clean.line, clean.id_len)
        {
            (*text, taken) = (clean.rest, taken + 1);
            self.patience.reward();
        }
        self.receipt.lines.frames += taken;
        taken
    }
}

impl<'a> Filer<'a> {
    pub fn new(
        stream: &'a Stream,
        origin: &'a Origin,
        known: &'a Known,
        path: &'a mut Vec<u8>,
        batch: &'a mut Batch,
        limit: usize,
    ) -> Self {
        let (receipt, rejects, last_time, patience) = Default::default();
        Self { stream, origin, known, path, batch, limit, receipt, rejects, last_time, patience }
    }

    #[inline]
    fn admit(&self, id: &[u8]) -> Result<(), Reason> {
        if !self.origin.grant.allows(id) {
            return Err(Reason::Forbidden);
        }
        // An event's name or a web user is no meter.
        let checked = self.stream.route.format.kind.shape() == Kind::Native.shape();
        (!checked || self.known.contains(id)).then_some(()).ok_or(Reason::Unknown)
    }

    fn rejects(&mut self) -> &mut Rejects {
        self.rejects.get_or_insert_with(|| {
            let Origin { sender, grant, now_ms, .. } = self.origin;
            let today =
                Stamp::from_unix((now_ms / 1000) as i64, Zone::UTC).expect("the present").day();
            let today = String::from_utf8_lossy(&today);
            Box::new(Rejects {
                last_id: Uuid::new_v4().as_u128(),
                received: time::spell_ms(*now_ms),
                sender: sender.to_string(),
                allowed: grant.patterns(),
                path: format!("{}/{today}/{}", crate::rejects::DIRECTORY, self.stream.rejects_file)
                    .into(),
                bytes: 0,
                heaps: vec![Heap::default(); Reason::ALL.len()],
            })
        })
    }

    #[cold]
    fn reject(&mut self, number: u64, original: &[u8], context: &Context, reason: Reason) {
        let receipt = &mut self.receipt;
        receipt.lines.rejects += 1;
        receipt.by_reason.resize(Reason::ALL.len(), 0);
        receipt.by_reason[reason as usize] += 1;
        if receipt.errors.len() < MAX_ERRORS_NAMED {
            receipt.errors.push((number, reason));
            let excerpt = String::from_utf8_lossy(&original[..original.len().min(120)]).into();
            let Origin { sender, now_ms: received_ms, .. } = *self.origin;
            receipt.sample = Some(Box::new(RecentReject { received_ms, sender, reason, excerpt }));
        }
        if receipt.lines.rejects <= MAX_SINGLE_REJECTS && self.rejects().bytes < MAX_SINGLE_BYTES {
            return self.keep(number, 1, original, context, reason);
        }
        let heap = &mut self.rejects().heaps[reason as usize];
        match heap.lines {
            0 => heap.first_line = number,
            _ => heap.text.push(b'\n'),
        }
        heap.lines += 1;
        text::flatten(original, &mut heap.text);
        if heap.text.len() >= TOGETHER_BYTES {
            self.keep_heap(context, reason);
        }
    }

    fn keep_heap(&mut self, context: &Context, reason: Reason) {
        let heap = std::mem::take(&mut self.rejects().heaps[reason as usize]);
        if heap.lines > 0 {
            self.keep(heap.first_line, heap.lines, &heap.text, context, reason);
        }
    }

    fn keep(&mut self, line: u64, lines: u32, original: &[u8], context: &Context, reason: Reason) {
        let shared = self.rejects.as_mut().expect("made for the first reject");
        shared.last_id = shared.last_id.wrapping_add(1);
        let mut json = Vec::with_capacity(512 + original.len());
        Reject {
            id: Uuid::from_u128(shared.last_id),
            received: shared.received.as_str().into(),
            stream: self.stream.route.name.as_str().into(),
            sender: shared.sender.as_str().into(),
            allowed: shared.allowed.as_slice().into(),
            line,
            lines,
            code: reason.code().into(),
            reason: reason.message().into(),
            context: std::borrow::Cow::Borrowed(context),
            original: Original::new(original),
        }
        .write(&mut json);
        shared.bytes += json.len();
        let target = Target { path: &shared.path, key: 0..shared.path.len() };
        self.batch.push(&target, Lines { frames: 0, rejects: lines.into() }, &json);
    }

    pub fn finish(mut self, context: Context) -> Receipt {
        self.context_ends(&context);
        Receipt { header: context.header, ..self.receipt }
    }
}
