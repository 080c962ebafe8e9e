//! A body that goes into the journal as a batch of its own, and not with its thread's group: a
//! large one, or one that its sender may repeat.

use std::cell::Cell;
use std::ops::Range;

use super::batch_builder::Scratch;
use super::receipt::Receipt;
use super::retries::{KeepError, RetryTurn};
use super::stream::{Origin, Stream};
use crate::journal::Class;
use crate::journal::record::Batch;

/// How many times `max_body` a body may grow to in the journal.
const MAX_GROWTH: usize = 5;
/// A small `max_body` counts as this much, since even a few rejects take far more than their lines.
const MIN_MAX_BODY: usize = 1 << 20;

/// A batch of up to this size leaves its memory to its thread's next one.
const SPARE_BYTES: usize = 1 << 20;

thread_local! {
    /// Fresh memory costs a page fault for every few dozen frames.
    static SPARE: Cell<Batch> = Cell::default();
}

/// A body that has been read, and is not yet in the log.
pub struct OwnBatch {
    batch: Batch,
    receipt: Receipt,
    now_ms: u64,
    /// With the body's digest.
    turn: Option<(RetryTurn, [u8; 8])>,
    /// For a repeat, the stretch of the log that its reply must wait for.
    earlier: Option<Range<u64>>,
}

impl Stream {
    /// Reads `body`, unless `turn` shows that it has been kept before.
    pub fn prepare(
        &self,
        body: &[u8],
        origin: &Origin,
        turn: Option<RetryTurn>,
        max_body: usize,
    ) -> Result<OwnBatch, KeepError> {
        let (mut batch, now_ms) = (SPARE.take(), origin.now_ms);
        let limit = MAX_GROWTH * max_body.max(MIN_MAX_BODY);
        let digest = turn.as_ref().map(|turn| turn.body_digest(body, origin));
        let turn = turn.zip(digest);
        let earlier = turn.as_ref().map(|(turn, digest)| turn.earlier(*digest, &self.log, now_ms));
        if let Some((mut receipt, earlier)) = earlier.transpose()?.flatten() {
            // The journal does not keep the hint of the first reply, as it can be long.
            if receipt.lines.rejects > 0 {
                receipt.hint =
                    self.read(body, origin, &mut Scratch::default(), &mut batch, limit).hint;
            }
            return Ok(OwnBatch {
                batch: Batch::default(),
                receipt,
                now_ms,
                turn: None,
                earlier: Some(earlier),
            });
        }
        let receipt = self.read(body, origin, &mut Scratch::default(), &mut batch, limit);
        if batch.size() > limit {
            return Err(KeepError::TooLarge(
                "the body makes over five times max_body of frames; send it in pieces",
            ));
        }
        Ok(OwnBatch { batch, receipt, now_ms, turn, earlier: None })
    }
}

impl OwnBatch {
    /// Whether appending it waits for the disk, and so must not be done on an ingest thread.
    pub fn may_block(&self) -> bool {
        !self.batch.is_one_record()
    }

    /// Gives the receipt, and the stretch of the log that a durable reply must wait for.
    pub fn append(self, stream: &Stream, class: Class) -> Result<(Receipt, Range<u64>), KeepError> {
        let (Self { mut batch, receipt, now_ms, turn, earlier }, log) = (self, &stream.log);
        let end = match turn {
            _ if class == Class::Bulk && batch.size() as u64 > log.quota().largest_bulk() => {
                return Err(KeepError::TooLarge(
                    "the body would not fit into an empty journal; see journal_limit",
                ));
            }
            Some((turn, digest)) => {
                turn.append(log, &mut batch, class, digest, &receipt, now_ms)?
            }
            None if batch.size() == 0 => return Ok((receipt, earlier.unwrap_or_default())),
            None => log.append(&mut batch, class, now_ms)?,
        };
        let written = end - batch.size() as u64..end;
        if batch.size() <= SPARE_BYTES {
            batch.clear();
            SPARE.set(batch);
        }
        Ok((receipt, written))
    }
}
