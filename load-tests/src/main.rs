//! Load tests for metergate. docs/benchmarks.md says how to run them and what they showed.

mod audit;
mod ceiling;
mod client;
mod compare;
mod fleet;
mod generator;
mod measure;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, Parser};

use crate::client::Url;
use crate::generator::{Fate, Load};
use crate::measure::{Measured, Process, figures, measure};

/// Simulates a fleet of meters, audits the store, and compares metergate with its peers
#[derive(Parser)]
enum Command {
    /// Send load to a server that is running
    Run(Box<Run>),
    /// Start metergate and its peers in turn, and measure each
    Compare(compare::Options),
    /// Serve HTTP and drop every body
    Ceiling { address: SocketAddr },
}

#[derive(Args)]
struct Run {
    /// Where to POST, such as http://127.0.0.1:8081/raw-data
    url: Url,
    #[command(flatten)]
    load: Load,
    /// The gateway's admin listener; a frame then counts only once it is in its file
    #[arg(long)]
    admin: Option<Url>,
    /// Audit this store afterwards: a directory or hdfs:// URL that no earlier run wrote to
    #[arg(long, requires = "admin")]
    root: Option<String>,
    /// The server's process, for its CPU time and memory
    #[arg(long)]
    pid: Option<u32>,
    /// The PEM certificates to trust, for an https URL
    #[arg(long)]
    ca_file: Option<PathBuf>,
    /// Also write the result to this file
    #[arg(long)]
    json: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    match Command::parse() {
        Command::Run(options) => run(*options).await,
        Command::Compare(options) => compare::run(options).await,
        Command::Ceiling { address } => ceiling::serve(address).await,
    }
}

async fn run(mut options: Run) -> Result<()> {
    match &options.ca_file {
        Some(path) => options.url = options.url.trusting(path)?,
        None => ensure!(!options.url.secure, "an https URL needs --ca-file"),
    }
    let settle = async || match &options.admin {
        Some(admin) => admin.at("/api/flush").call("POST", b"").await.map(drop),
        None => Ok(()),
    };
    let Measured { fleet, ledger, figures: mut all } =
        measure(&options.load, &options.url, options.pid.map(Process), settle).await?;
    let count = |fate| ledger.requests(fate) as f64;
    all.extend(figures([
        ("requests acknowledged", count(Fate::Acknowledged)),
        ("requests refused", count(Fate::Refused)),
        ("requests unanswered", count(Fate::Unanswered) + count(Fate::UnderWay)),
        ("connections failed", count(Fate::Unsent)),
    ]));
    all.iter().for_each(|(name, &value)| println!("{name:<24}{:>14}", compare::spell(value)));
    let findings = match &options.root {
        Some(root) => Some(audit::audit(root, &fleet, &ledger).await?),
        None => None,
    };
    findings.iter().for_each(|findings| println!("{findings:?}"));
    if let Some(path) = &options.json {
        std::fs::write(
            path,
            format!("{:#}\n", serde_json::json!({ "figures": all, "audit": findings })),
        )?;
    }
    ensure!(ledger.acknowledged_frames() > 0, "nothing was acknowledged");
    findings.map_or(Ok(()), |findings| findings.check())
}
