//! The sum and extremes of values: exact to 28 digits, and approximate for numbers beyond that.

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

#[derive(Default)]
pub struct Stats {
    pub count: u64,
    /// Sum, minimum and maximum.
    exact: Option<[Decimal; 3]>,
    approximate: Option<[f64; 3]>,
}

impl Stats {
    /// Adds `text` if it is a number, and returns whether it was.
    pub fn add(&mut self, text: &str) -> bool {
        let exact = if text.contains(['e', 'E']) {
            Decimal::from_scientific(text)
        } else {
            Decimal::from_str_exact(text)
        };
        let added = exact.ok().and_then(|value| match self.exact {
            None => Some([value; 3]),
            Some([sum, min, max]) => {
                Some([sum.checked_add(value)?, min.min(value), max.max(value)])
            }
        });
        if added.is_some() {
            self.exact = added;
        } else {
            let Ok(value) = text.parse::<f64>() else { return false };
            self.approximate = Some(merge(self.approximate, [value; 3]));
        }
        self.count += 1;
        true
    }

    /// Returns the sum, minimum, maximum and mean as JSON numbers, or `None` where there is no
    /// value.
    pub fn format(&self) -> [Option<String>; 4] {
        match (self.exact, self.approximate) {
            (None, None) => Default::default(),
            (Some([sum, min, max]), None) => {
                let mean = sum / Decimal::from(self.count);
                [sum, min, max, mean.round_dp(sum.scale().max(12))]
                    .map(|number| Some(number.normalize().to_string()))
            }
            (exact, Some(approximate)) => {
                let [sum, min, max] = merge(
                    exact.map(|all| all.map(|one| one.to_f64().unwrap_or(f64::NAN))),
                    approximate,
                );
                [sum, min, max, sum / self.count as f64]
                    .map(|number| number.is_finite().then(|| format!("{number:e}")))
            }
        }
    }
}

fn merge(old: Option<[f64; 3]>, new: [f64; 3]) -> [f64; 3] {
    old.map_or(new, |[sum, min, max]| [sum + new[0], min.min(new[1]), max.max(new[2])])
}
