//! The settings by which timestamps are read.

use std::time::Duration;

use chrono::NaiveDate as Date;
use serde::Deserialize;

use super::zone::Zone;

/// How to read a date that does not begin with its year.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// Refuse it.
    #[default]
    Ymd,
    Dmy,
    Mdy,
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
