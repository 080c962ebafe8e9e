//! Tells a believable timestamp from a sender's clock fault.

use super::rules::Rules;
use super::stamp::Stamp;
use super::zone::MAX_OFFSET_SECONDS;
use crate::frame::Reason;

/// The rules, at the moment a request arrived.
pub struct Clock<'a> {
    pub rules: &'a Rules,
    pub now_ms: u64,
}

impl Clock<'_> {
    /// The time of receipt. Its digits go in `buffer`.
    pub fn now<'a>(&self, buffer: &'a mut Vec<u8>) -> Stamp<'a> {
        *buffer = self.now_ms.to_string().into();
        Stamp::from_count(buffer, 3, self.rules.zone).expect("the present")
    }

    pub fn check(&self, time: &Stamp) -> Result<(), Reason> {
        let latest = (self.now_ms / 1000).saturating_add(self.rules.max_ahead.as_secs());
        let latest = i64::try_from(latest).unwrap_or(i64::MAX);
        // The zone lookup is skipped unless the time is near enough to the limit for it to matter.
        let near = time.local.and_utc().timestamp() + MAX_OFFSET_SECONDS > latest;
        if time.local.date() < self.rules.earliest {
            Err(Reason::TooOld)
        } else if near && time.unix_seconds(self.rules.zone) > latest {
            Err(Reason::TooNew)
        } else {
            Ok(())
        }
    }
}
