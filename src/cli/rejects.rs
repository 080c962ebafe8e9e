//! `metergate rejects`

use std::collections::BTreeMap;

use anyhow::{Error, Result, ensure};
use metergate::app::maintenance;
use metergate::config::Config;
use metergate::http::client::AdminOptions;
use metergate::input::replay::{Dismissed, Replayed};
use metergate::read::rejects::{LineTally, RejectCounts, RejectFilterText, RejectSearch};
use metergate::read::table::OutputFormat;

use super::flags::ConfigFlags;
use super::stores::{OpenStores, print};
use super::table::print_counts;

#[derive(clap::Subcommand)]
pub enum RejectsCommand {
    /// Count the rejected lines that wait, by reason, day, sender and source; or print them
    List {
        #[command(flatten)]
        filter: RejectFilterText,
        /// Print the lines in place of the counts
        #[arg(long)]
        format: Option<OutputFormat>,
        #[command(flatten)]
        flags: ConfigFlags,
    },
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
    /// Give up on this instance's rejected lines: they stay in their file, but are never replayed
    Dismiss {
        #[command(flatten)]
        filter: RejectFilterText,
        /// Dismiss every line that waits
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        admin: AdminOptions,
        #[command(flatten)]
        flags: ConfigFlags,
    },
}

impl RejectsCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List { filter, format, flags } => list(&flags.load()?, &filter, format),
            Self::Replay { slow_clock, admin, flags } => replay(&flags.load()?, slow_clock, admin),
            Self::Dismiss { filter, all, admin, flags } => {
                dismiss(&flags.load()?, &filter, all, admin)
            }
        }
    }
}

fn list(config: &Config, text: &RejectFilterText, format: Option<OutputFormat>) -> Result<()> {
    let (filter, stores) =
        (text.parse(&config.rules()).map_err(Error::msg)?, OpenStores::new(config)?);
    let streams = stores.streams.iter().map(|(route, store)| (route, store.clone()));
    let search = RejectSearch::new(&filter, streams, &stores.limits);
    match format {
        Some(format) => print(|out| search.write_lines(format, out)),
        None => print_all_counts(search.counts()?),
    }
}

fn print_all_counts(counts: RejectCounts) -> Result<()> {
    fn named<K>(tally: LineTally<K>, name: impl Fn(K) -> String) -> BTreeMap<String, u64> {
        let counts = tally.counts.into_iter().map(|(key, lines)| (name(key), lines));
        counts.chain([("(too many to count apart)".into(), tally.others)]).collect()
    }
    println!(
        "{} rejected lines; {} more have been replayed, and {} dismissed",
        counts.waiting, counts.replayed, counts.dismissed
    );
    let reason = |[code, stream, reason]: [String; 3]| format!("{code} in {stream}: {reason}");
    let source = |source: Option<String>| source.unwrap_or("(not known)".into());
    print_counts("By reason", named(counts.by_reason, reason), true)?;
    print_counts("By day of receipt", named(counts.by_day, |day| day), false)?;
    print_counts("By sender", named(counts.by_sender, |sender| sender), true)?;
    print_counts("By source", named(counts.by_source, source), true)
}

fn replay(config: &Config, slow_clock: bool, admin: AdminOptions) -> Result<()> {
    let done: Replayed = match maintenance::replay(config, slow_clock)? {
        Some(done) => done,
        None => {
            eprintln!("replaying in the running gateway, under the config that it last loaded");
            admin
                .connect(config, None)?
                .post(&format!("/api/rejects/replay?slow_clock={slow_clock}"))?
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

fn dismiss(config: &Config, text: &RejectFilterText, all: bool, admin: AdminOptions) -> Result<()> {
    let filter = text.parse_for_dismissal(all, &config.rules()).map_err(Error::msg)?;
    let done: Dismissed = match maintenance::dismiss(config, &filter)? {
        Some(done) => done,
        None => {
            let mut query = form_urlencoded::Serializer::new(String::new());
            query.extend_pairs(text.given().chain(all.then_some(("all", "true"))));
            admin
                .connect(config, None)?
                .post(&format!("/api/rejects/dismiss?{}", query.finish()))?
        }
    };
    println!("dismissed {} lines", done.dismissed);
    for (instance, lines) in done.other_instances {
        let owner = match &instance[..] {
            "" => "the gateway without an instance".into(),
            name => format!("the instance {}", name.escape_debug()),
        };
        println!(
            "{lines} more still wait, which only {owner} can dismiss; run this with its config"
        );
    }
    ensure!(done.failures.is_empty(), "{}", done.failures.join("\n"));
    Ok(())
}
