//! A query: a stream's files, one source, and a range of time.

use std::time::Instant;

use crate::config::Route;
use crate::frame::time::{Moment, Stamp};
use crate::frame::{Reason, id};
use crate::store::{self, Archive};

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no source {0} in the stream {1}")]
    NoSource(String, String),
    #[error("{0}; ask for a shorter range")]
    TooMuch(&'static str),
    #[error("the store: {0}")]
    Store(#[from] store::StoreError),
    #[error(transparent)]
    Output(#[from] std::io::Error),
}

pub type QueryResult<T> = Result<T, QueryError>;

/// Reads one stream's files, within limits on a query's memory and time.
#[derive(Clone, Copy)]
pub struct StreamReader<'a> {
    pub route: &'a Route,
    pub store: &'a dyn Archive,
    /// The memory limit for records that are waiting to be sorted. About three days of records wait
    /// at a time.
    pub memory_bytes: usize,
    pub deadline: Option<Instant>,
}

pub struct Query<'a> {
    pub reader: StreamReader<'a>,
    pub source: &'a str,
    /// Inclusive.
    pub from: Moment,
    /// Exclusive.
    pub to: Moment,
}

impl<'a> StreamReader<'a> {
    /// A date without a time means midnight. Any bound without an offset is in the stream's zone.
    pub fn query(
        self,
        source: &'a str,
        from: Option<&str>,
        to: Option<&str>,
    ) -> QueryResult<Query<'a>> {
        let rules = &self.route.format.rules;
        let bound = |name, text: Option<&str>, open| {
            let Some(text) = text.map(str::trim).filter(|text| !text.is_empty()) else {
                return Ok(open);
            };
            let stamp = Stamp::parse_day(text.as_bytes(), rules)
                .or_else(|_| Stamp::parse(text.as_bytes(), rules));
            stamp
                .map(|stamp| stamp.moment(rules.zone))
                .map_err(|reason| QueryError::Invalid(format!("{name}: {}", reason.message())))
        };
        let (from, to) = (bound("from", from, Moment::MIN)?, bound("to", to, Moment::MAX)?);
        if from > to {
            return Err(QueryError::Invalid("from is after to".into()));
        }
        let source = id::parse(source.as_bytes())
            .map_err(|_| QueryError::Invalid(Reason::Id.message().into()))?;
        Ok(Query { reader: self, source, from, to })
    }

    pub(super) fn check_time(&self) -> QueryResult<()> {
        match self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            true => Err(QueryError::TooMuch("the query has run out of time")),
            false => Ok(()),
        }
    }
}
