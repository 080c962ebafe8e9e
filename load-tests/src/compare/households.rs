//! A fleet's history, with values that vary as those of real households do.
//!
//! Each meter has a level of its own, a daily shape, and noise that carries over from one reading to the
//! next. The constants follow the half hours of the Low Carbon London trial: a median near 0.14 kWh, a
//! 99th percentile near 2 kWh, and about 9 bits of entropy in a value.

use std::ops::Range;

use anyhow::Result;
use chrono::{Days, NaiveDate};

use super::servers::Server;
use crate::fleet::Format;

const FIRST_DAY: NaiveDate = NaiveDate::from_ymd_opt(2011, 1, 1).expect("a date");
const BODY_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct History {
    pub meters: u64,
    pub days: Range<u64>,
    pub readings_a_day: u64,
}

pub fn date(day: u64) -> NaiveDate {
    FIRST_DAY + Days::new(day)
}

pub fn meter_id(meter: u64) -> String {
    format!("MAC{meter:07}")
}

/// A value under 1,000 that is cheap to make, for cases in which its spread does not matter.
pub fn scattered_watt_hours(meter: u64, slot: u64) -> u64 {
    (meter * 7919 + slot * 104_729) % 1000
}

/// Close enough to a standard normal variate.
fn normal(random: &mut fastrand::Rng) -> f32 {
    (random.f32() + random.f32() + random.f32() - 1.5) * 2.0
}

impl History {
    pub fn readings(&self) -> u64 {
        self.meters * (self.days.end - self.days.start) * self.readings_a_day
    }

    /// Sends it as a head-end exports it, meter after meter, and waits until it is stored.
    pub async fn send(&self, server: &Server) -> Result<()> {
        let (url, mut body) = (server.url(Format::Native), Vec::new());
        let minutes = (0..self.readings_a_day).map(|slot| slot * 1440 / self.readings_a_day);
        let shape = |minute| 0.45 * ((minute as f32 / 1440.0 - 0.5) * std::f32::consts::TAU).sin();
        let slots: Vec<_> = minutes
            .map(|minute| (format!("T{:02}:{:02}:00,", minute / 60, minute % 60), shape(minute)))
            .collect();
        let values: Vec<_> =
            (0..10_000).map(|watt_hours| format!("{}\n", f64::from(watt_hours) / 1000.0)).collect();
        for meter in 0..self.meters {
            let level = 4.9 + 0.8 * normal(&mut fastrand::Rng::with_seed(meter));
            for day in self.days.clone() {
                let start = format!("{},{}", meter_id(meter), date(day));
                let mut random = fastrand::Rng::with_seed((day + 1) << 32 | meter);
                let mut noise = 0.0;
                for (time, shape) in &slots {
                    noise = 0.6 * noise + 0.65 * normal(&mut random);
                    let value = &values[((level + shape + noise).exp() as usize).min(9999)];
                    [&start, time, value].iter().for_each(|part| body.extend(part.as_bytes()));
                }
                if body.len() >= BODY_BYTES {
                    url.call("POST", &std::mem::take(&mut body)).await?;
                }
            }
        }
        if !body.is_empty() {
            url.call("POST", &body).await?;
        }
        server.settle().await
    }
}
