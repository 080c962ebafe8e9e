//! `metergate send`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use metergate::format::StreamSettings;
use metergate::http::client::Credentials;
use metergate::input::file::ImportOptions;
use metergate::sys::setting;

use super::table::print_counts;

#[derive(clap::Args)]
pub struct SendCommand {
    /// Plain or gzip; - or none is standard input
    files: Vec<PathBuf>,
    /// The gateway, with the stream's path: http://127.0.0.1:8081/raw-data
    #[arg(long, required_unless_present = "dry_run")]
    url: Option<hyper::Uri>,
    /// Remember here how far each file got, and send only what is new
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Send nothing; show the first frames as they would be stored, and their paths
    #[arg(long)]
    dry_run: bool,
    /// The gateway's config, for its streams and its rules on times
    #[arg(long, env = "METERGATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Give up on a gateway that has been down or full for this long
    #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = setting::parse_duration)]
    patience: Duration,
    /// The sheet of an xlsx workbook [default: the only one with cells]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    #[command(flatten)]
    credentials: Credentials,
    #[command(flatten)]
    mapping: StreamSettings,
}

impl SendCommand {
    pub fn run(self) -> Result<()> {
        let Self { files, url, state, dry_run, config, patience, sheet, credentials, mapping } =
            self;
        let summary = ImportOptions {
            files,
            url,
            state,
            dry_run,
            config,
            patience,
            sheet,
            credentials,
            mapping,
        }
        .run()?;
        let (verb, rejected) = (if dry_run { "would send" } else { "sent" }, summary.rejected());
        println!(
            "{verb} {} frames; {rejected} lines rejected, {} left out as headers or by filters",
            summary.frames, summary.filtered
        );
        print_counts("Rejects by reason", summary.rejects, true)?;
        summary.examples.iter().chain(&summary.hints).for_each(|note| eprintln!("{note}"));
        if summary.waiting > 0 && !dry_run {
            eprintln!(
                "{} rejected lines wait for the next run, which reads them again under its flags",
                summary.waiting
            );
        }
        ensure!(summary.failures.is_empty(), "{}", summary.failures.join("\n"));
        ensure!(summary.frames > 0 || rejected == summary.rejected_before, "no line could be read");
        Ok(())
    }
}
