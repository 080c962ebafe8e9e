//! The settings by which timestamps are read.

use std::time::Duration;

use chrono::NaiveDate as Date;
use serde::{Deserialize, Serialize};

use super::zone::Zone;
use crate::frame::text::{digits, number};

/// How to read a date that does not begin with its year.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// Refuse it.
    #[default]
    Ymd,
    Dmy,
    Mdy,
}

impl DateOrder {
    /// The only order that a date can have, if one of its first two numbers is over twelve.
    pub fn shown_by(date: &[u8]) -> Option<Self> {
        let (first @ ([_] | [_, _]), [b'-' | b'/' | b'.', rest @ ..]) = digits(date) else {
            return None;
        };
        let (second @ ([_] | [_, _]), [b'-' | b'/' | b'.', ..]) = digits(rest) else { return None };
        match (number(first), number(second)) {
            (13..=31, 1..=12) => Some(Self::Dmy),
            (1..=12, 13..=31) => Some(Self::Mdy),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ymd => "ymd",
            Self::Dmy => "dmy",
            Self::Mdy => "mdy",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub zone: Zone,
    pub date_order: DateOrder,
    pub earliest: Date,
    pub max_ahead: Duration,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            zone: Zone::UTC,
            date_order: DateOrder::Ymd,
            earliest: Date::from_ymd_opt(1990, 1, 1).expect("a date"),
            max_ahead: Duration::from_secs(2 * 24 * 3600),
        }
    }
}
