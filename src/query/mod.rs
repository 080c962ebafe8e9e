//! Reads one source back from a store, over every instance's files. It knows nothing of HTTP, and
//! blocks.

mod counts;
mod days;
mod output;
mod records;
mod stats;
mod walk;

use std::time::Instant;

pub use self::days::Day;
pub use self::output::Encoding;
pub use self::records::Record;
use crate::config::Route;
use crate::frame::time::{Moment, Stamp};
use crate::frame::{Reason, id};
use crate::store::{self, Archive};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no source {0} in the stream {1}")]
    NoSource(String, String),
    #[error("{0}; ask for a shorter range")]
    TooMuch(&'static str),
    #[error("the store: {0}")]
    Store(#[from] store::Error),
    #[error(transparent)]
    Output(#[from] std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// One stream's files, and what a query of them may cost.
#[derive(Clone, Copy)]
pub struct Shelf<'a> {
    pub route: &'a Route,
    pub store: &'a dyn Archive,
    /// For the records that wait to be put in order: those of about three days.
    pub memory_bytes: usize,
    pub deadline: Option<Instant>,
}

pub struct Query<'a> {
    pub shelf: Shelf<'a>,
    pub source: &'a str,
    /// Inclusive.
    pub from: Moment,
    /// Exclusive.
    pub to: Moment,
}

impl<'a> Shelf<'a> {
    /// A bare date is its midnight. That, like any time without an offset, is in the stream's zone.
    pub fn query(self, source: &'a str, from: Option<&str>, to: Option<&str>) -> Result<Query<'a>> {
        let rules = &self.route.format.rules;
        let bound = |name, text: Option<&str>, open| {
            let Some(text) = text.map(str::trim).filter(|text| !text.is_empty()) else {
                return Ok(open);
            };
            let stamp = Stamp::parse_day(text.as_bytes(), rules)
                .or_else(|_| Stamp::parse(text.as_bytes(), rules));
            stamp
                .map(|stamp| stamp.moment(rules.zone))
                .map_err(|reason| Error::Invalid(format!("{name}: {}", reason.message())))
        };
        let (from, to) = (bound("from", from, Moment::MIN)?, bound("to", to, Moment::MAX)?);
        if from > to {
            return Err(Error::Invalid("from is after to".into()));
        }
        let source = id::parse(source.as_bytes())
            .map_err(|_| Error::Invalid(Reason::Id.message().into()))?;
        Ok(Query { shelf: self, source, from, to })
    }

    fn check_time(&self) -> Result<()> {
        match self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            true => Err(Error::TooMuch("the query has run out of time")),
            false => Ok(()),
        }
    }
}
