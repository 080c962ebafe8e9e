//! What receives the results of reading a body.

use super::records::Records;
use crate::frame::Reason;
use crate::frame::context::Context;

/// A unit as it came, and where it is in its body.
#[derive(Clone, Copy)]
pub struct UnitText<'a> {
    pub line: u64,
    /// The offset of its first byte.
    pub start: usize,
    pub original: &'a [u8],
}

/// Takes each unit of a body: a line, or a JSON value. A unit is stored whole or not at all.
pub trait Sink {
    /// Takes one unit. Empty `Records` mean that it was filtered out on purpose. Returning `false`
    /// ends the reading.
    fn unit(
        &mut self,
        text: UnitText,
        context: &Context,
        outcome: Result<&Records, Reason>,
    ) -> bool;

    /// Why [`Self::unit`] would refuse `records`, if it would.
    fn check(&self, _records: &Records) -> Result<(), Reason> {
        Ok(())
    }

    /// Whether the rejected elements of a JSON document's array come one by one. Otherwise those of
    /// one reason come together, in a copy of the document that can be read again.
    fn takes_elements(&self) -> bool {
        false
    }

    /// The units that follow have another context than those so far.
    fn context_ends(&mut self, _context: &Context) {}

    /// May take native lines off the front of `text` by a faster way, and says how many.
    fn take_clean(&mut self, _text: &mut &[u8]) -> u64 {
        0
    }
}

/// Takes nothing, for a reading that is done only for its context and survey.
impl Sink for () {
    fn unit(&mut self, _: UnitText, _: &Context, _: Result<&Records, Reason>) -> bool {
        true
    }

    fn takes_elements(&self) -> bool {
        true
    }
}
