//! How a stream reads, as the gateway tells `send`, which must read a file in the same way.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::reader::Format;
use super::settings::StreamSettings;
use crate::frame::time::{Date, Rules};

#[derive(Serialize, Deserialize)]
pub struct Description {
    /// The keys of its table that say how to read.
    settings: Map<String, Value>,
    earliest_date: Date,
    max_ahead_seconds: u64,
    states_offset: bool,
}

impl Description {
    pub fn of(format: &Format) -> Self {
        let Rules { zone, date_order, earliest, max_ahead } = format.rules;
        let settings = StreamSettings {
            timezone: Some(zone),
            date_order: Some(date_order),
            ..format.mapping.settings.clone()
        };
        let Ok(Value::Object(mut settings)) = serde_json::to_value(settings) else {
            unreachable!("settings are a table")
        };
        settings.retain(|_, value| !value.is_null());
        Self {
            settings,
            earliest_date: earliest,
            max_ahead_seconds: max_ahead.as_secs(),
            states_offset: format.mapping.timing.states_offset,
        }
    }

    pub fn into_format(self) -> Result<Format, String> {
        let settings =
            serde_json::from_value(self.settings.into()).map_err(|error| error.to_string())?;
        let max_ahead = Duration::from_secs(self.max_ahead_seconds);
        let mut format = Format::new(
            &settings,
            Rules { earliest: self.earliest_date, max_ahead, ..Rules::default() },
        )?;
        format.mapping.timing.states_offset = self.states_offset;
        Ok(format)
    }
}
