//! What systemd expects of a service: notifications, and signs of life for its watchdog.

use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;

use crate::admin::Admin;
use crate::sys::watchdog;

const STATUS_EVERY: Duration = Duration::from_secs(5);

/// Does nothing outside systemd.
pub fn notify(state: NotifyState) {
    // Errors are ignored: the next message replaces a lost one, or else systemd's watchdog acts.
    let _ = sd_notify::notify(&[state]);
}

/// Keeps the status line current, and feeds the watchdog for as long as no thread is stalled.
pub async fn report(admin: &Arc<Admin>) -> ! {
    let period =
        sd_notify::watchdog_enabled().map_or(STATUS_EVERY, |time| STATUS_EVERY.min(time / 3));
    let mut healthy = true;
    loop {
        let stalled = watchdog::stalled();
        if let Some(thread) = stalled.as_ref().filter(|_| healthy) {
            tracing::error!(
                thread,
                "the thread {thread} is stalled; /healthz fails and the watchdog goes unfed"
            );
        }
        healthy = stalled.is_none();
        if healthy && std::env::var_os("NOTIFY_SOCKET").is_some() {
            notify(NotifyState::Watchdog);
            let headline = admin.status().await.headline();
            notify(NotifyState::Status(&headline));
        }
        tokio::time::sleep(period).await;
    }
}
