//! The comparison: which groups of cases there are, and how their runs take turns.

mod chart;
mod commands;
mod engine;
mod exports;
mod fleet;
mod flume;
mod formats;
mod hdfs;
mod households;
mod imports;
mod kafka;
mod local;
mod millions;
mod publish;
mod queries;
mod report;
mod sealing;
mod servers;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use self::local::Entry;
pub use self::report::spell;
use self::report::{Results, Row};
use crate::generator::Load;
use crate::measure::Figures;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Group {
    Peers,
    Latency,
    Formats,
    Queries,
    Commands,
    Fleet,
    Sealing,
    Shapes,
    Million,
    Hdfs,
    Flume,
    Kafka,
    Imports,
}

impl Group {
    fn title(self) -> &'static str {
        match self {
            Self::Peers | Self::Latency => "Against the peers",
            Self::Formats => "Formats, 1,000 records a POST",
            Self::Queries => "Queries",
            Self::Commands => "At ten times the usual size",
            Self::Fleet => "The morning report",
            Self::Sealing => "Sealing",
            Self::Shapes => "Other loads",
            Self::Million => "Millions of meters",
            Self::Hdfs | Self::Flume => "On HDFS",
            Self::Kafka | Self::Imports => "Kafka and databases",
        }
    }
}

#[derive(Args)]
pub struct Options {
    /// The groups to run [default: all]
    groups: Vec<Group>,
    /// Only the rows whose case or server contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Runs of each row; the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// The length of a run
    #[arg(long, default_value = "5s", value_parser = humantime::parse_duration)]
    seconds: Duration,
    /// Frames a second to sustain on HDFS [default: 1,100 times the textbook design]
    #[arg(long)]
    hdfs_rate: Option<f64>,
    /// The size of the fleet in the morning report; a multiple of 100
    #[arg(long, default_value_t = 100_000)]
    meters: u64,
    /// For results.json, results.md and chart.svg. Rows that are not run again are kept
    #[arg(long, default_value = "target/compare")]
    out: PathBuf,
    /// Run nothing; copy the tables and chart in --out to docs/, which keeps its other tables
    #[arg(long)]
    publish: bool,
}

pub struct Bench {
    options: Options,
    results: Results,
    group: Group,
}

impl Bench {
    fn load(&self) -> Load {
        Load { duration: self.options.seconds, ..Load::default() }
    }

    fn wants(&self, names: &[&str]) -> bool {
        names.iter().any(|name| name.contains(&self.options.only))
    }

    /// Runs each entry once, then each again, so that a slow spell of the machine hits all alike.
    async fn alternate(&mut self, entries: &[Entry]) -> Result<()> {
        let wanted = |entry: &&Entry| self.wants(&[entry.case, entry.server]);
        let mut runs: Vec<_> =
            entries.iter().filter(wanted).map(|entry| (entry, Vec::new())).collect();
        for turn in 1..=self.options.runs {
            for (entry, samples) in &mut runs {
                let name = format!("{}: {}", entry.case, entry.server);
                // The last run's files must not be written back on this one's time.
                rustix::fs::sync();
                let figures = entry.run().await.context(name.clone())?;
                let spelled: Vec<_> = figures
                    .iter()
                    .map(|(name, &value)| format!("{} {name}", spell(value)))
                    .collect();
                eprintln!("run {turn}, {name}: {}", spelled.join(", "));
                samples.push(figures);
            }
        }
        runs.into_iter()
            .for_each(|(entry, samples)| self.record(entry.case, entry.server, samples));
        Ok(())
    }

    fn record(&mut self, case: &str, server: &str, runs: Vec<Figures>) {
        self.results.put(Row {
            table: self.group.title().into(),
            case: case.into(),
            server: server.into(),
            runs,
        });
    }
}

/// Moves this thread, which generates the load. Gives the cores that it had.
fn pin_to_second_core() -> Result<CpuSet> {
    let (before, mut second) = (sched_getaffinity(None)?, CpuSet::new());
    second.set(1);
    sched_setaffinity(None, &second).context("the comparison needs two cores")?;
    Ok(before)
}

pub async fn run(options: Options) -> Result<()> {
    let results = Results::load(&options.out)?;
    if options.publish {
        return publish::to_docs(&results, &PathBuf::from(REPOSITORY).join("docs"));
    }
    let groups =
        if options.groups.is_empty() { Group::value_variants() } else { &options.groups }.to_vec();
    let all_cores = sched_getaffinity(None)?;
    let mut bench = Bench { options, results, group: Group::Peers };
    for group in groups {
        sched_setaffinity(None, &all_cores)?;
        if matches!(group, Group::Peers | Group::Latency | Group::Formats | Group::Shapes) {
            pin_to_second_core()?;
        }
        bench.group = group;
        let outcome = match group {
            Group::Peers => local::peers(&mut bench).await,
            Group::Latency => local::latency(&mut bench).await,
            Group::Formats => formats::run(&mut bench).await,
            Group::Queries => queries::run(&mut bench).await,
            Group::Commands => commands::run(&mut bench).await,
            Group::Fleet => fleet::run(&mut bench).await,
            Group::Sealing => sealing::run(&mut bench).await,
            Group::Shapes => local::shapes(&mut bench).await,
            Group::Million => millions::run(&mut bench).await,
            Group::Hdfs => hdfs::run(&mut bench).await,
            Group::Flume => flume::run(&mut bench).await,
            Group::Kafka => kafka::run(&mut bench).await,
            Group::Imports => imports::run(&mut bench).await,
        };
        bench.results.save(&bench.options.out)?;
        outcome?;
    }
    print!("{}", bench.results.markdown());
    Ok(())
}
