//! Appends a large body to the journal in a write of its own, outside group commit. Such a body may
//! not use the last of the journal's space, which is reserved for meters.

use super::batch_builder::Scratch;
use super::receipt::Receipt;
use super::stream::{Origin, Stream};
use crate::journal::record::Batch;
use crate::journal::{Class, Refusal};

/// How many times `max_body` a bulk body may grow to in the journal.
const MAX_GROWTH: usize = 5;
/// The growth limit treats a smaller `max_body` as this size, because even a few rejects take far
/// more space than the lines that caused them.
const MIN_MAX_BODY: usize = 1 << 20;

pub enum BulkError {
    /// Sending it again would not help.
    TooLarge(&'static str),
    Refused(Refusal),
}

impl Stream {
    /// Parses `body`, appends it to the log, and returns the log's position after it. This call
    /// blocks.
    pub fn append_bulk(
        &self,
        body: &[u8],
        origin: &Origin,
        max_body: usize,
    ) -> Result<(Receipt, u64), BulkError> {
        let (mut batch, limit) = (Batch::default(), MAX_GROWTH * max_body.max(MIN_MAX_BODY));
        let receipt = self.read(body, origin, &mut Scratch::default(), &mut batch, limit);
        let too_large = |message| Err(BulkError::TooLarge(message));
        if batch.size() == 0 {
            Ok((receipt, 0))
        } else if batch.size() > limit {
            too_large("the body makes over five times max_body of frames; send it in pieces")
        } else if batch.size() as u64 > self.log.quota().ceiling(Class::Bulk) {
            too_large("the body would not fit into an empty journal; see journal_limit")
        } else {
            let appended = self.log.append(&mut batch, Class::Bulk, origin.now_ms);
            Ok((receipt, appended.map_err(BulkError::Refused)?))
        }
    }
}
