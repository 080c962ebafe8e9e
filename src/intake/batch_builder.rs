//! Turns what a format reads into journal entries: records for their files, the rest as rejects.

use std::sync::Arc;

use uuid::Uuid;

use super::receipt::Receipt;
use super::stream::{Origin, Stream};
use crate::access::{KnownSources, Listing};
use crate::format::{Context, Kind, Preamble, Records, Sink, StoredLine, UnitText, Workspace};
use crate::frame::clean::DayPattern;
use crate::frame::reject::{Original, Reject};
use crate::frame::time::{Clock, Rules, Stamp, Zone};
use crate::frame::{Reason, id};
use crate::journal::record::{Batch, Lines, Target};
use crate::layout::{Shape, reserved};
use crate::sys::clock::format_ms;

/// Once a request's rejects pass this count or `MAX_SINGLE_BYTES`, the rest are grouped by reason,
/// so that they take little more space than the body did.
const MAX_SINGLE_REJECTS: u64 = 1000;
const MAX_SINGLE_BYTES: usize = 1 << 20;
const TOGETHER_BYTES: usize = 1 << 20;
const MAX_ERRORS_NAMED: usize = 10;

/// Rejected lines that have the same reason and are stored as one reject.
#[derive(Clone, Default)]
struct RejectGroup {
    first_line: u64,
    lines: u32,
    text: Vec<u8>,
}

/// The state that all rejects of a request share. It is built at the first reject.
struct RequestRejects {
    last_id: u128,
    received: String,
    sender: String,
    allowed: Arc<Listing>,
    path: String,
    bytes: usize,
    /// There is one group for each `Reason`.
    groups: Vec<RejectGroup>,
}

/// Buffers that are reused between requests, so that reading a frame allocates nothing.
#[derive(Default)]
pub struct Scratch {
    workspace: Workspace,
    pub(super) path: Vec<u8>,
    /// The time of the last entry that was read into a batch, if its body had only frames.
    pub(super) last_time: Option<Stamp<'static>>,
}

impl Stream {
    /// The pattern of the native frames whose paths differ only by their ids from that of a frame at `time`.
    #[inline]
    pub(super) fn day_pattern(
        &self,
        time: &Stamp,
        origin: &Origin,
        buffer: &mut Vec<u8>,
    ) -> Option<DayPattern> {
        let clock = self.route.format.clock(origin.now_ms);
        self.route
            .template
            .is_by_source_and_day()
            .then(|| DayPattern::after(time, &clock, buffer))?
    }

    /// Adds the lines of `body` to `batch`, as frames or rejects. It stops early once `batch` is
    /// larger than `limit` bytes.
    pub fn read(
        &self,
        mut body: &[u8],
        origin: &Origin,
        scratch: &mut Scratch,
        batch: &mut Batch,
        limit: usize,
    ) -> Receipt {
        let rules = &self.route.format.rules;
        let slack = origin.replay.map(|replay| Rules {
            max_ahead: rules.max_ahead + replay.clock_slack,
            ..rules.clone()
        });
        let clock = Clock { rules: slack.as_ref().unwrap_or(rules), now_ms: origin.now_ms };
        let (known, format, Scratch { workspace, path, last_time }) =
            (self.known.get(), &self.route.format, scratch);
        let (mut context, mut hours) = (origin.context.clone(), None);
        if let Some(preamble) = Preamble::take(&mut body) {
            (context, hours) = (
                Context {
                    source: context.source,
                    precision: context.precision,
                    ..preamble.context
                },
                preamble.hours,
            );
        }
        loop {
            let savepoint = batch.savepoint();
            workspace.survey.clear();
            match &hours {
                Some(hours) => workspace.hours.clone_from(hours),
                // Rejects are replayed one by one, in the order in which they came.
                None if origin.replay.is_some() => {}
                None => workspace.hours.clear(),
            }
            let (mut builder, mut found) =
                (BatchBuilder::new(self, origin, &known, path, batch, limit), context.clone());
            format.read(body, &clock, &mut found, workspace, &mut builder);
            *last_time = builder.last_time.filter(|_| builder.receipt.lines.rejects == 0);
            let mut receipt = builder.finish(&found);
            let is_first_look = context.findings.is_none() && batch.size() <= limit;
            let Some(findings) = is_first_look
                .then(|| format.second_look(&workspace.survey, receipt.lines.rejects > 0))
                .flatten()
            else {
                if let Some(&(_, reason)) =
                    receipt.errors.last().filter(|_| origin.replay.is_none())
                {
                    receipt.hint = format.explain(body, &found, reason, receipt.lines.frames == 0);
                }
                return receipt;
            };
            batch.roll_back(savepoint);
            context.findings = Some(findings.into());
        }
    }
}

/// Tries the fast path less often while it keeps missing, so that a body of irregular lines does
/// not pay for a failed attempt on every line.
#[derive(Default)]
struct FastPathBackoff {
    misses: u32,
}

impl FastPathBackoff {
    /// After this many misses in a row, the fast path is tried only now and then.
    const EAGER_TRIES: u32 = 5;
    const TRY_EVERY: u32 = 16;

    fn worth_trying(&mut self) -> bool {
        self.misses += 1;
        self.misses < Self::EAGER_TRIES || self.misses.is_multiple_of(Self::TRY_EVERY)
    }
}

struct BatchBuilder<'a> {
    stream: &'a Stream,
    origin: &'a Origin,
    known: &'a KnownSources,
    path: &'a mut Vec<u8>,
    batch: &'a mut Batch,
    limit: usize,
    receipt: Receipt,
    rejects: Option<Box<RequestRejects>>,
    /// The time of the batch's last entry, if that is a frame of this body.
    last_time: Option<Stamp<'static>>,
    backoff: FastPathBackoff,
}

impl Sink for BatchBuilder<'_> {
    #[inline]
    fn unit(
        &mut self,
        UnitText { line, original, .. }: UnitText,
        context: &Context,
        outcome: Result<&Records, Reason>,
    ) -> bool {
        let mut last_time = self.last_time.take();
        match outcome.and_then(|records| self.check(records).map(|()| records)) {
            Ok(records) if records.is_empty() => self.receipt.filtered += 1,
            Ok(records) => {
                for record in records.iter() {
                    self.push(&record, last_time.replace(*record.time));
                }
                self.last_time = last_time;
            }
            Err(reason) => self.reject(line, original, context, reason),
        }
        self.batch.size() <= self.limit
    }

    #[inline]
    fn check(&self, records: &Records) -> Result<(), Reason> {
        let mut last = None;
        for record in
            records.iter().filter(|record| last.replace(record.device) != Some(record.device))
        {
            self.admit(record.device)?;
        }
        self.stream.route.check_names(records)
    }

    fn context_ends(&mut self, context: &Context) {
        if self.rejects.is_some() {
            Reason::ALL.iter().for_each(|&reason| self.keep_group(context, reason));
        }
    }

    #[inline]
    fn take_clean(&mut self, text: &mut &[u8]) -> u64 {
        let is_native = self.stream.route.format.kind == Kind::Native;
        let worth_trying = is_native && !text.is_empty() && self.backoff.worth_trying();
        let Some(time) = self.last_time.filter(|_| worth_trying) else { return 0 };
        let Some(pattern) = self.stream.day_pattern(&time, self.origin, self.path) else {
            return 0;
        };
        let mut taken = 0;
        while let Some(clean) = pattern.take(text)
            && self.admit(&clean.line[..clean.id_len]).is_ok()
            && self.batch.push_sibling(clean.line, clean.id_len)
        {
            (*text, taken) = (clean.rest, taken + 1);
            self.backoff.misses = 0;
        }
        self.receipt.lines.frames += taken;
        taken
    }
}

impl<'a> BatchBuilder<'a> {
    fn new(
        stream: &'a Stream,
        origin: &'a Origin,
        known: &'a KnownSources,
        path: &'a mut Vec<u8>,
        batch: &'a mut Batch,
        limit: usize,
    ) -> Self {
        let (receipt, rejects, last_time, backoff) = Default::default();
        Self { stream, origin, known, path, batch, limit, receipt, rejects, last_time, backoff }
    }

    /// A frame whose path differs from the last entry's only by its id needs no path of its own.
    #[inline]
    fn push(&mut self, record: &StoredLine, last_time: Option<Stamp>) {
        let route = &self.stream.route;
        self.receipt.lines.frames += 1;
        if last_time.is_some_and(|last| last.date() == record.time.date())
            && route.format.kind.shape() == Shape::Frames
            && route.template.is_by_source_and_day()
            && id::is_all_plain(record.source)
            && self.batch.push_sibling(&record.line[..record.line.len() - 2], record.source.len())
        {
            return;
        }
        let key = route.template.write(record.source, record.time, self.path);
        self.batch.push(&Target { path: self.path, key }, Lines::FRAME, record.line);
    }

    #[inline]
    fn admit(&self, id: &[u8]) -> Result<(), Reason> {
        if !self.origin.grant.allows(id) {
            return Err(Reason::Forbidden);
        }
        // Only frames are checked against the known sources, because the source of an event or a
        // log line is an event name or a web user, not a meter.
        let checked = self.stream.route.format.kind.shape() == Shape::Frames;
        (!checked || self.known.contains(id)).then_some(()).ok_or(Reason::Unknown)
    }

    fn rejects(&mut self) -> &mut RequestRejects {
        self.rejects.get_or_insert_with(|| {
            let Origin { sender, offset, grant, now_ms, .. } = self.origin;
            let today =
                Stamp::from_unix((now_ms / 1000) as i64, Zone::UTC).expect("the present").day();
            let path = reserved::rejects(
                &String::from_utf8_lossy(&today),
                self.stream.instance.as_deref(),
            );
            let allowed = grant.listing();
            self.stream.grants.store(&allowed, &path, &self.stream.log, *now_ms);
            Box::new(RequestRejects {
                last_id: Uuid::new_v4().as_u128(),
                received: format_ms(*now_ms),
                sender: offset.map_or(sender.to_string(), |offset| format!("{sender}@{offset}")),
                allowed,
                path,
                bytes: 0,
                groups: vec![RejectGroup::default(); Reason::ALL.len()],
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
        }
        if self.origin.replay.is_some() {
            return;
        }
        if receipt.lines.rejects <= MAX_SINGLE_REJECTS && self.rejects().bytes < MAX_SINGLE_BYTES {
            return self.keep(number, 1, original, context, reason);
        }
        let group = &mut self.rejects().groups[reason as usize];
        match group.lines {
            0 => group.first_line = number,
            _ => group.text.push(b'\n'),
        }
        group.lines += 1;
        // LF separates a group's rejects, so a line break within one becomes CR, which reads the same.
        group.text.extend(original.iter().map(|&byte| if byte == b'\n' { b'\r' } else { byte }));
        if group.text.len() >= TOGETHER_BYTES {
            self.keep_group(context, reason);
        }
    }

    fn keep_group(&mut self, context: &Context, reason: Reason) {
        let group = std::mem::take(&mut self.rejects().groups[reason as usize]);
        if group.lines > 0 {
            self.keep(group.first_line, group.lines, &group.text, context, reason);
        }
    }

    fn keep(&mut self, line: u64, lines: u32, original: &[u8], context: &Context, reason: Reason) {
        self.last_time = None;
        let shared = self.rejects.as_mut().expect("made for the first reject");
        shared.last_id = shared.last_id.wrapping_add(1);
        let named = shared.allowed.name.as_deref();
        let mut json = Vec::with_capacity(512 + original.len());
        Reject {
            id: Uuid::from_u128(shared.last_id),
            received: shared.received.as_str().into(),
            stream: self.stream.route.name.as_str().into(),
            sender: shared.sender.as_str().into(),
            allowed: if named.is_some() { &[] } else { &shared.allowed.patterns[..] }.into(),
            grant: named.map(Into::into),
            line,
            lines,
            code: reason.code().into(),
            reason: reason.message().into(),
            erased: Vec::new(),
            context: std::borrow::Cow::Borrowed(context),
            original: Original::new(original),
        }
        .write(&mut json);
        shared.bytes += json.len();
        let target = Target { path: shared.path.as_bytes(), key: 0..shared.path.len() };
        self.batch.push(&target, Lines { frames: 0, rejects: lines.into() }, &json);
    }

    fn finish(mut self, context: &Context) -> Receipt {
        self.context_ends(context);
        self.receipt
    }
}
