//! `metergate rejects`

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result};
use metergate::access::Known;
use metergate::config::Config;
use metergate::gateway::{self, Gateway};
use metergate::ingest::Stream;
use metergate::rejects::{self, Replayed};

use super::Settings;
use super::client::AdminOptions;

/// Senders past this many are counted together.
const MAX_SENDERS: usize = 100_000;
const SHOWN: usize = 30;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Count the rejects that are not replayed, by reason, day and sender
    List(Settings),
    /// Put the rejects through today's config, in the running gateway if there is one
    Replay {
        #[command(flatten)]
        admin: AdminOptions,
        #[command(flatten)]
        settings: Settings,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List(settings) => list(&settings.load()?),
            Self::Replay { admin, settings } => {
                let config = super::journal::existing(settings)?;
                let done = match Gateway::start(&config, &config.roots()) {
                    Err(gateway::Error::Journal(_, error))
                        if error.kind() == std::io::ErrorKind::WouldBlock =>
                    {
                        eprintln!(
                            "replaying in the running gateway, under the config that it started with"
                        );
                        serde_json::from_str(
                            &admin.connect(&config, None)?.call("POST", "/api/rejects/replay")?,
                        )?
                    }
                    gateway => replay_here(&config, &gateway?)?,
                };
                println!(
                    "replayed {} lines as {} frames; {} were replayed before",
                    done.replayed, done.frames, done.already_replayed
                );
                table("Still rejected", done.still_rejected, true)
            }
        }
    }
}

fn replay_here(config: &Config, gateway: &Gateway) -> Result<Replayed> {
    let streams = Stream::all(config, gateway, &Known::watch(config)?)?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build()?;
    Ok(rejects::replay(gateway, &streams, runtime.handle())?)
}

fn list(config: &Config) -> Result<()> {
    let [mut reasons, mut days, mut senders] = [(); 3].map(|()| BTreeMap::<String, u64>::new());
    let (mut waiting, mut replayed) = (0, 0);
    for root in config.roots() {
        let store = config.open_store(&root);
        for day in rejects::days(&*store).with_context(|| format!("root {root}"))? {
            for path in rejects::files(&*store, &day)? {
                rejects::scan(&*store, &path, |reject, done| {
                    let lines = u64::from(reject.lines).saturating_sub(done.len() as u64);
                    (waiting, replayed) = (waiting + lines, replayed + done.len());
                    let listed =
                        senders.len() < MAX_SENDERS || senders.contains_key(&*reject.sender);
                    *senders
                        .entry(if listed { reject.sender.into() } else { "others".into() })
                        .or_default() += lines;
                    *reasons
                        .entry(format!("{} in {}: {}", reject.code, reject.stream, reject.reason))
                        .or_default() += lines;
                    *days
                        .entry(format!("{}-{}-{}", &day[..4], &day[4..6], &day[6..]))
                        .or_default() += lines;
                    anyhow::Ok(())
                })?;
            }
        }
    }
    println!("{waiting} rejected lines; {replayed} more have been replayed");
    table("By reason", reasons, true)?;
    table("By day of receipt", days, false)?;
    table("By sender", senders, true)
}

/// The largest counts, or else the last keys.
pub fn table(title: &str, counts: BTreeMap<String, u64>, by_count: bool) -> Result<()> {
    let mut rows: Vec<_> = counts.into_iter().rev().filter(|(_, count)| *count > 0).collect();
    rows.sort_by_key(|(_, count)| std::cmp::Reverse(if by_count { *count } else { 0 }));
    let out = &mut std::io::stdout();
    if !rows.is_empty() {
        writeln!(out, "\n{title}")?;
    }
    for (name, count) in rows.iter().take(SHOWN) {
        writeln!(out, "{count:>10}  {}", name.replace(char::is_control, " "))?;
    }
    if rows.len() > SHOWN {
        writeln!(
            out,
            "{:>10}  in {} more",
            rows[SHOWN..].iter().map(|(_, count)| count).sum::<u64>(),
            rows.len() - SHOWN
        )?;
    }
    Ok(())
}
