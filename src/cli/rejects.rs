//! `metergate rejects`

use anyhow::{Context, Result, anyhow, ensure};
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
        /// The gateway's own clock was behind: accept times that are no longer too far ahead
        #[arg(long)]
        slow_clock: bool,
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
            Self::Replay { slow_clock, admin, flags } => {
                let config = flags.load()?;
                let done = match maintenance::replay(&config, slow_clock)? {
                    Some(done) => done,
                    None => {
                        eprintln!(
                            "replaying in the running gateway, under the config that it started with"
                        );
                        let path = format!("/api/rejects/replay?slow_clock={slow_clock}");
                        let (status, body) =
                            admin.connect(&config, None)?.exchange("POST", &path)?;
                        serde_json::from_str(&body)
                            .map_err(|_| anyhow!("the gateway answers {status}: {}", body.trim()))?
                    }
                };
                println!(
                    "replayed {} lines as {} frames; {} were replayed before",
                    done.replayed, done.frames, done.already_replayed
                );
                print_counts("Still rejected", done.still_rejected, true)?;
                if done.no_longer_ahead > 0 {
                    println!(
                        "\n{} of those were ahead of the gateway's clock then, and are not now. If it was that \
                         clock which was wrong, and not the senders', replay with --slow-clock.",
                        done.no_longer_ahead
                    );
                }
                ensure!(done.failures.is_empty(), "{}", done.failures.join("\n"));
                Ok(())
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
