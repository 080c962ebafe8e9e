//! Sets up logging. If standard error is connected to journald, the log goes there with its fields.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

pub fn start() {
    // The HDFS client is silenced because it warns for each file about failures that delivery
    // reports once. The other crates are silenced because they may log secrets.
    let quiet = "hdfs_native=off,hadoop_native=off,ureq=off,ureq_proto=off,rustls=off";
    let level = std::env::var("METERGATE_LOG").unwrap_or_else(|_| "info".into());
    let journald = stderr_is_journald().then(tracing_journald::layer).and_then(Result::ok);
    // Internal errors are not logged, because reporting a failed log write would panic, and would
    // do so just when the disk is full.
    let text = fmt::layer()
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(EnvFilter::new(format!("{quiet},{level}")))
        .with(journald.is_none().then_some(text))
        .with(journald.map(|layer| layer.with_field_prefix(Some("METERGATE".into()))))
        .init();
}

fn stderr_is_journald() -> bool {
    let stream = rustix::fs::fstat(stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}
