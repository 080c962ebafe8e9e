//! What reading keeps from one unit to the next, and how `send` hands that to the gateway.

use serde::{Deserialize, Serialize};

use super::records::Records;
use super::repeated_hour::RepeatedHours;
use super::survey::BodySurvey;
use crate::frame::context::Context;
use crate::frame::text;

const PREAMBLE: &[u8] = b"#metergate ";

/// Its buffers are reused, so that reading a frame allocates nothing.
#[derive(Default)]
pub struct Workspace {
    pub records: Records,
    pub survey: BodySurvey,
    pub hours: RepeatedHours,
}

impl Workspace {
    #[inline]
    pub(super) fn begin_unit(&mut self) {
        self.records.clear();
        self.survey.units += 1;
    }
}

/// The first line of a piece of a file, which says what the rest of the file showed.
#[derive(Default, Serialize, Deserialize)]
pub struct Preamble {
    pub context: Context,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hours: Option<RepeatedHours>,
}

impl Preamble {
    /// For the piece that `workspace` has just read, and before which the context was `context`.
    pub fn new(context: Context, workspace: &mut Workspace) -> Self {
        Self {
            context: Context { source: None, precision: None, ..context },
            hours: workspace.hours.take_used(),
        }
    }

    /// It is empty if there is nothing to say.
    pub fn line(&self) -> Vec<u8> {
        if self.context == Context::default() && self.hours.is_none() {
            return Vec::new();
        }
        [PREAMBLE, &serde_json::to_vec(self).expect("plain data"), b"\n"].concat()
    }

    /// Takes it off the front of `body`, if it is there.
    #[inline]
    pub fn take(body: &mut &[u8]) -> Option<Self> {
        let (line, rest) = text::line(body.strip_prefix(PREAMBLE)?);
        let preamble = serde_json::from_slice(line).ok()?;
        *body = rest;
        Some(preamble)
    }
}
