//! A `[[stream]]` table. Those of its keys that say how to read are also the flags of `send`.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::frame::time::{DateOrder, Zone};
use crate::layout::{Root, Shape};
use crate::sys::setting;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Native,
    Delimited,
    Json,
    Query,
    Influx,
    Events,
    AccessLog,
}

impl Kind {
    pub fn shape(self) -> Shape {
        match self {
            Self::Events => Shape::Events,
            Self::AccessLog => Shape::AccessLog,
            _ => Shape::Frames,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Mapping (a FIELD is a column's name or number, or a JSON pointer)")]
pub struct StreamSettings {
    #[arg(skip)]
    #[serde(deserialize_with = "setting::name")]
    pub name: String,
    #[arg(skip)]
    pub path: Option<String>,
    #[arg(skip)]
    #[serde(deserialize_with = "setting::some_text")]
    pub root: Option<Root>,
    #[arg(skip)]
    pub template: Option<String>,
    #[arg(skip)]
    pub status: Option<u16>,

    /// [default: delimited, or json if the values are pointers]
    #[arg(long)]
    pub format: Option<Kind>,
    /// Where the source's id is
    #[arg(long, value_name = "FIELD")]
    #[serde(deserialize_with = "field")]
    pub id: Option<String>,
    /// The id, if the data has none
    #[arg(long, value_name = "ID")]
    #[serde(deserialize_with = "field")]
    pub source: Option<String>,
    /// Where the date is, if it is apart from the time
    #[arg(long, value_name = "FIELD")]
    #[serde(deserialize_with = "field")]
    pub date: Option<String>,
    /// Where the time is
    #[arg(long, value_name = "FIELD")]
    #[serde(deserialize_with = "field")]
    pub time: Option<String>,
    /// Use the time of receipt where there is no other
    #[arg(long)]
    pub receipt_time: bool,
    /// Where the values are; of several, each becomes the source ID.NAME
    #[arg(long, visible_alias = "value", value_name = "[NAME=]FIELD", value_delimiter = ',')]
    #[serde(alias = "value", deserialize_with = "fields")]
    pub values: Vec<String>,
    /// Where a quality flag is, to keep as a fourth field; only for a stream
    #[arg(long, value_name = "FIELD")]
    #[serde(deserialize_with = "field")]
    pub flag: Option<String>,
    /// How to read 01/02/2013
    #[arg(long)]
    pub date_order: Option<DateOrder>,
    /// A strftime format for the time, or for date, space and time
    #[arg(long, value_name = "FORMAT")]
    pub time_format: Option<String>,
    /// The zone of Unix times and of numbered hours
    #[arg(long, value_name = "ZONE")]
    #[serde(deserialize_with = "setting::some_text")]
    pub timezone: Option<Zone>,
    /// The time is the number of an hour, from 1; the hour's start is stored
    #[arg(long)]
    pub hour_ending: bool,
    /// One character, "tab" or "space" [default: found by itself]
    #[arg(long)]
    pub separator: Option<String>,
    /// Whether 1,234 is a little more than one [default: unless that is in doubt]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub decimal_comma: Option<bool>,
    /// Leave out records that lack this
    #[arg(long, value_name = "FIELD")]
    #[serde(deserialize_with = "field")]
    pub require: Option<String>,
    /// What include and exclude look at [default: the id]
    #[arg(long, value_name = "FIELD")]
    #[serde(deserialize_with = "field")]
    pub filter: Option<String>,
    /// Keep only the records whose filter field is one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    #[serde(deserialize_with = "fields")]
    pub include: Vec<String>,
    /// Leave out the records whose filter field is one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    #[serde(deserialize_with = "fields")]
    pub exclude: Vec<String>,
}

impl StreamSettings {
    pub fn kind(&self) -> Kind {
        self.format.unwrap_or(match self.values.first() {
            None => Kind::Native,
            Some(value) if value.starts_with('/') || value.contains("=/") => Kind::Json,
            Some(_) => Kind::Delimited,
        })
    }
}

fn word(value: toml::Value) -> Result<String, &'static str> {
    match value {
        toml::Value::String(text) => Ok(text),
        toml::Value::Integer(number) => Ok(number.to_string()),
        _ => Err("expected a name in quotes, or a number"),
    }
}

/// A name or a number.
fn field<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    word(toml::Value::deserialize(input)?).map(Some).map_err(D::Error::custom)
}

/// One of those, or a list.
fn fields<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let list = match toml::Value::deserialize(input)? {
        toml::Value::Array(list) => list,
        one => vec![one],
    };
    list.into_iter().map(word).collect::<Result<_, _>>().map_err(D::Error::custom)
}
