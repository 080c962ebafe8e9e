//! Daily statistics of a source's frames, including the gaps where readings are missing.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use super::stats::Stats;
use super::{Query, QueryResult};
use crate::frame::time::{Date, Moment};

#[derive(Serialize)]
pub struct Day {
    pub day: Date,
    pub count: u64,
    pub sum: Option<Box<RawValue>>,
    pub min: Option<Box<RawValue>>,
    pub max: Option<Box<RawValue>>,
    pub mean: Option<Box<RawValue>>,
    pub first: String,
    pub last: String,
    pub empty: u64,
    pub repeated: u64,
    /// `gaps` counts the gaps that end on this day, and `missing` the readings that they lack.
    pub gaps: u64,
    pub missing: u64,
    /// The median time between readings, over the query's whole range.
    pub interval_seconds: Option<f64>,
}

impl Day {
    pub const COLUMNS: [&str; 13] = [
        "day",
        "count",
        "sum",
        "min",
        "max",
        "mean",
        "first",
        "last",
        "empty",
        "repeated",
        "gaps",
        "missing",
        "interval_seconds",
    ];

    pub fn cells(&self) -> [String; 13] {
        let number = |value: &Option<Box<RawValue>>| {
            value.as_ref().map_or(String::new(), |raw| raw.get().into())
        };
        let [sum, min, max, mean] = [&self.sum, &self.min, &self.max, &self.mean].map(number);
        let [count, empty, repeated, gaps, missing] =
            [self.count, self.empty, self.repeated, self.gaps, self.missing].map(|n| n.to_string());
        let interval = self.interval_seconds.map_or(String::new(), |seconds| seconds.to_string());
        [
            self.day.to_string(),
            count,
            sum,
            min,
            max,
            mean,
            self.first.clone(),
            self.last.clone(),
            empty,
            repeated,
            gaps,
            missing,
            interval,
        ]
    }

    /// Half an interval of slack keeps a late reading from counting as a gap.
    pub fn is_gap(step: f64, usual: f64) -> bool {
        step > 1.5 * usual
    }
}

#[derive(Default)]
struct DayTally {
    stats: Stats,
    empty: u64,
    repeated: u64,
    first: String,
    last: String,
    /// Counts the day's readings by the milliseconds since the previous reading.
    steps: BTreeMap<u64, u64>,
}

impl Query<'_> {
    /// The days that have frames, in order.
    pub fn days(&self) -> QueryResult<Vec<Day>> {
        let (mut tallies, mut previous) = (BTreeMap::<Date, DayTally>::new(), None::<Moment>);
        self.each(|record| {
            let (tally, (time, value, _)) =
                (tallies.entry(record.day).or_default(), record.frame());
            tally.empty += u64::from(value.is_empty() || !tally.stats.add(value));
            if tally.first.is_empty() {
                tally.first = time.into();
            }
            time.clone_into(&mut tally.last);
            match previous.replace(record.moment) {
                Some(before) if before == record.moment => tally.repeated += 1,
                Some(before) => {
                    // Rounding to whole seconds keeps `steps` small when a meter's clock jitters.
                    let step = record.moment.as_f64() - before.as_f64();
                    let millis = if step >= 1.0 {
                        step.round() * 1000.0
                    } else {
                        (step * 1000.0).round().max(1.0)
                    };
                    *tally.steps.entry(millis as u64).or_default() += 1;
                }
                None => {}
            }
            Ok(())
        })?;
        let usual =
            median(tallies.values().flat_map(|tally| &tally.steps)).map(|millis| millis as f64);
        let finish = |(day, tally): (Date, DayTally)| {
            let [sum, min, max, mean] =
                tally.stats.format().map(|text| RawValue::from_string(text?).ok());
            let (mut gaps, mut missing) = (0, 0);
            for (&step, count) in &tally.steps {
                if let Some(usual) = usual.filter(|&usual| Day::is_gap(step as f64, usual)) {
                    gaps += count;
                    missing += count * ((step as f64 / usual).round() as u64 - 1);
                }
            }
            let DayTally { stats, empty, repeated, first, last, .. } = tally;
            let interval_seconds = usual.map(|millis| millis / 1000.0);
            Day {
                day,
                count: stats.count + empty,
                sum,
                min,
                max,
                mean,
                first,
                last,
                empty,
                repeated,
                gaps,
                missing,
                interval_seconds,
            }
        };
        Ok(tallies.into_iter().map(finish).collect())
    }
}

fn median<'a>(steps: impl Iterator<Item = (&'a u64, &'a u64)>) -> Option<u64> {
    let mut all = BTreeMap::<u64, u64>::new();
    steps.for_each(|(&step, count)| *all.entry(step).or_default() += count);
    let (total, mut below) = (all.values().sum::<u64>(), 0);
    let middle = all.into_iter().find(|(_, count)| {
        below += count;
        2 * below >= total
    });
    middle.map(|(step, _)| step)
}
