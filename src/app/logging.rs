//! Where the log goes: to journald, with fields, if that is what standard error leads to.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

pub fn start() {
    // The HDFS client warns for each file, which delivery reports once. The others may log secrets.
    let quiet = "hdfs_native=off,hadoop_native=off,ureq=off,ureq_proto=off,rustls=off";
    let level = std::env::var("METERGATE_LOG").unwrap_or_else(|_| "info".into());
    let journald = stderr_is_journald().then(tracing_journald::layer).and_then(Result::ok);
    // Reporting that the log cannot be written would panic, on a full disk of all times.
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
