//! The look of the commands' progress bars.

use std::fmt::Write;
use std::time::Duration;

use indicatif::{HumanDuration, ProgressState, ProgressStyle};

/// An indicatif `template`, followed by the time that is left if that can be told.
pub fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(&format!("{template}{{left}}"));
    style.expect("a valid template").with_key(
        "left",
        |state: &ProgressState, out: &mut dyn Write| {
            if let Some(left) = time_left(state.elapsed(), state.pos(), state.len()) {
                _ = write!(out, ", {:#} left", HumanDuration(left));
            }
        },
    )
}

/// It goes by the pace of the whole job, because the recent pace makes hours of a short stall.
fn time_left(elapsed: Duration, done: u64, total: Option<u64>) -> Option<Duration> {
    let to_do = total?.checked_sub(done)?;
    Duration::try_from_secs_f64(elapsed.as_secs_f64() * to_do as f64 / done as f64).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_whole_pace_and_is_not_guessed() {
        let left = |done, total| time_left(Duration::from_secs(10), done, total);
        assert_eq!(left(20, Some(100)), Some(Duration::from_secs(40)));
        assert_eq!([left(0, Some(100)), left(20, None), left(20, Some(10))], [None; 3]);
    }
}
