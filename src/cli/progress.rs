//! A progress bar beside work that cannot report to it.

use std::time::Duration;

use indicatif::ProgressBar;

use metergate::sys::progress_bar;

const PROGRESS_EVERY: Duration = Duration::from_millis(200);

/// Runs `work`. On a terminal, `progress` is asked meanwhile for the step, how much is done, and the total.
pub fn with_bar<T>(
    progress: impl Fn() -> (String, u64, u64) + Sync,
    work: impl FnOnce() -> T,
) -> T {
    let style = progress_bar::style("{msg} {wide_bar} {percent}%");
    let (bar, (done, is_done)) =
        (ProgressBar::no_length().with_style(style), crossbeam_channel::bounded::<()>(0));
    let outcome = std::thread::scope(|threads| {
        threads.spawn(|| {
            while !bar.is_hidden()
                && is_done.recv_timeout(PROGRESS_EVERY).is_err_and(|error| error.is_timeout())
            {
                let (step, done, total) = progress();
                bar.set_length(total.max(1));
                bar.set_position(done);
                bar.set_message(step);
            }
        });
        let _ends_the_bar = done;
        work()
    });
    bar.finish_and_clear();
    outcome
}
