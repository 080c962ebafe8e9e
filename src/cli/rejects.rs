//! `metergate rejects`

use anyhow::{Context, Result};
use metergate::app::maintenance;
use metergate::config::Config;
use metergate::http::client::AdminOptions;
use metergate::read::rejects::RejectCounts;

use super::flags::ConfigFlags;
use super::table::print_counts;

#[derive(clap::Subcommand)]
pub enum RejectsCommand {
    /// Count the rejects that are not replayed, by reason, day and sender
    List(ConfigFlags),
    /// Put the rejects through today's config, in the running gateway if there is one
    Replay {
        #[command(flatten)]
        admin: AdminOptions,
        #[command(flatten)]
        flags: ConfigFlags,
    },
}

impl RejectsCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List(flags) => list(&flags.load()?),
            Self::Replay { admin, flags } => {
                let config = flags.load()?;
                let done = match maintenance::replay(&config)? {
                    Some(done) => done,
                    None => {
                        eprintln!(
                            "replaying in the running gateway, under the config that it started with"
                        );
                        serde_json::from_str(
                            &admin.connect(&config, None)?.call("POST", "/api/rejects/replay")?,
                        )?
                    }
                };
                println!(
                    "replayed {} lines as {} frames; {} were replayed before",
                    done.replayed, done.frames, done.already_replayed
                );
                print_counts("Still rejected", done.still_rejected, true)
            }
        }
    }
}

fn list(config: &Config) -> Result<()> {
    let mut counts = RejectCounts::default();
    for root in config.roots() {
        counts.add(&*config.open_store(&root)).with_context(|| format!("root {root}"))?;
    }
    println!("{} rejected lines; {} more have been replayed", counts.waiting, counts.replayed);
    print_counts("By reason", counts.by_reason, true)?;
    print_counts("By day of receipt", counts.by_day, false)?;
    print_counts("By sender", counts.by_sender, true)
}
