//! Arguments and commands.

mod check;
mod client;
mod journal;
mod logging;
mod read;
mod rejects;
mod send;
mod serve;
mod sql;
mod status;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};
use metergate::config::{Config, values};
use metergate::store::Root;

/// An HTTP gateway that files smart-meter readings on local disk or HDFS, exactly once
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve(Settings),
    /// Validate the config and try the store; safe beside a running gateway
    Check(Settings),
    /// Show how a running gateway is doing
    Status(status::Command),
    /// Send files to a gateway
    Send(Box<send::Command>),
    /// Print one source's records from the store; no gateway need run
    Read(read::Command),
    /// Print table definitions for Spark, Hive or DuckDB
    Sql(sql::Command),
    /// Count the rejects, or read them again
    #[command(subcommand)]
    Rejects(rejects::Command),
    /// Look into the journal, or deliver it without serving
    #[command(subcommand)]
    Journal(journal::Command),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    Man { dir: PathBuf },
}

#[derive(Args)]
struct Settings {
    /// A TOML file of settings
    #[arg(long, env = "METERGATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where meters POST [default: 127.0.0.1:8081]
    #[arg(long, env = "METERGATE_LISTEN", value_name = "ADDR", value_parser = values::parse_address)]
    listen: Option<SocketAddr>,
    /// Health, status and flush [default: 127.0.0.1:8082]
    #[arg(long, env = "METERGATE_ADMIN_LISTEN", value_name = "ADDR", value_parser = values::parse_address)]
    admin_listen: Option<SocketAddr>,
    /// Where the files go: a directory or hdfs://NAMENODE/PATH [default: data/raw]
    #[arg(long, env = "METERGATE_ROOT", value_name = "PATH")]
    root: Option<Root>,
    /// Where acknowledged frames wait for delivery [default: data/journal]
    #[arg(long, env = "METERGATE_JOURNAL_DIR", value_name = "DIR")]
    journal_dir: Option<PathBuf>,
    /// Writer threads [default: 4]
    #[arg(long, env = "METERGATE_SHARDS", value_name = "N", value_parser = values::parse_threads)]
    shards: Option<usize>,
    /// How long frames gather before delivery [default: 1s local, 10s HDFS]
    #[arg(long, env = "METERGATE_FLUSH_INTERVAL", value_name = "DURATION", value_parser = values::parse_positive_duration)]
    flush_interval: Option<Duration>,
    /// This gateway's name, where several share a root
    #[arg(long, env = "METERGATE_INSTANCE", value_name = "NAME", value_parser = values::parse_name)]
    instance: Option<String>,
    /// The tokens that meters must present, one a line
    #[arg(long, env = "METERGATE_TOKENS_FILE", value_name = "FILE", value_parser = values::parse_secret_path)]
    tokens_file: Option<PathBuf>,
    /// The tokens for the admin listener
    #[arg(long, env = "METERGATE_ADMIN_TOKENS_FILE", value_name = "FILE", value_parser = values::parse_secret_path)]
    admin_tokens_file: Option<PathBuf>,
}

impl Settings {
    fn load(self) -> Result<Config> {
        let file = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        let config = Config {
            listen: self.listen.unwrap_or(file.listen),
            admin_listen: self.admin_listen.unwrap_or(file.admin_listen),
            root: self.root.unwrap_or(file.root),
            journal_dir: self.journal_dir.unwrap_or(file.journal_dir),
            shards: self.shards.unwrap_or(file.shards),
            flush_interval: self.flush_interval.or(file.flush_interval),
            instance: self.instance.or(file.instance),
            tokens_file: self.tokens_file.or(file.tokens_file),
            admin_tokens_file: self.admin_tokens_file.or(file.admin_tokens_file),
            ..file
        };
        config.routes()?;
        Ok(config)
    }
}

impl Cli {
    pub fn run(self) -> Result<()> {
        let inherited = metergate::service::inherited().context("the sockets from systemd")?;
        logging::start();
        if !matches!(self.command, Command::Man { .. }) {
            // Every file and directory is created with a stated mode, which must not be cut down.
            rustix::process::umask(rustix::fs::Mode::empty());
        }
        metergate::descriptors::raise_limit();
        metergate::memory::keep_lean();
        match self.command {
            Command::Serve(settings) => serve::run(&settings.load()?, inherited),
            Command::Check(settings) => {
                check::run(settings.config.clone().as_deref(), &settings.load()?)
            }
            Command::Send(command) => command.run(),
            Command::Read(command) => command.run(),
            Command::Sql(command) => command.run(),
            Command::Rejects(command) => command.run(),
            Command::Status(command) => command.run(),
            Command::Completions { shell } => {
                clap_complete::generate(
                    shell,
                    &mut Self::command(),
                    "metergate",
                    &mut std::io::stdout(),
                );
                Ok(())
            }
            Command::Man { dir } => Ok(clap_mangen::generate_to(Self::command(), dir)?),
            Command::Journal(command) => command.run(),
        }
    }
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}
