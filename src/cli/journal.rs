//! `metergate journal`

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use clap::Subcommand;
use indicatif::{ProgressBar, ProgressStyle};
use metergate::config::{Config, values};
use metergate::delivery::Owner;
use metergate::disk::{Disk, Modes, OsDisk};
use metergate::frame::time::{now_ms, spell_ms};
use metergate::gateway::{Gateway, open_journal};
use metergate::journal::{self, Survey};

use super::Settings;

#[derive(Subcommand)]
pub enum Command {
    /// Say what is pending, how old it is, and what is damaged; safe beside a running gateway
    Inspect(Settings),
    /// Deliver a stopped gateway's journal
    Drain {
        #[command(flatten)]
        settings: Settings,
        /// Give up after this long without progress
        #[arg(long, default_value = "2min", value_name = "DURATION", value_parser = values::parse_duration)]
        patience: Duration,
    },
    /// Make this journal the owner of the root's files, when their gateway is gone for good
    Adopt(Settings),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Inspect(settings) => inspect(&existing(settings)?),
            Self::Drain { settings, patience } => drain(&existing(settings)?, patience),
            Self::Adopt(settings) => adopt(&settings.load()?),
        }
    }
}

/// A mistyped directory must not look like an empty journal.
pub fn existing(settings: Settings) -> Result<Config> {
    let config = settings.load()?;
    let dir = &config.journal_dir;
    let found = journal::exists(dir).with_context(|| format!("journal_dir {}", dir.display()))?;
    ensure!(found, "journal_dir {}: no journal is here", dir.display());
    Ok(config)
}

fn inspect(config: &Config) -> Result<()> {
    let disk: Arc<dyn Disk> = Arc::new(OsDisk::new(Modes::PRIVATE));
    let out = &mut std::io::stdout().lock();
    writeln!(out, "journal {}", config.journal_dir.display())?;
    for files in journal::logs(&disk, &config.journal_dir)? {
        let survey = journal::survey(&files)?;
        match &survey.checkpoint {
            Some(checkpoint) => writeln!(out, "\nfor {}", checkpoint.destination.root)?,
            None => writeln!(out, "\nin {}, for an unknown root", files.dir.display())?,
        }
        describe(out, &survey)?;
    }
    let aside = config.journal_dir.join(journal::DAMAGED);
    for name in disk.list(&aside).unwrap_or_default() {
        writeln!(out, "set aside as damaged: {}", aside.join(name).display())?;
    }
    Ok(())
}

fn describe(out: &mut impl Write, survey: &Survey) -> Result<()> {
    let lines = survey.pending;
    writeln!(
        out,
        "  pending  {} frames and {} rejects, in {}",
        lines.frames,
        lines.rejects,
        ByteSize(survey.bytes)
    )?;
    for (label, time_ms) in [("oldest", survey.oldest_ms), ("newest", survey.newest_ms)] {
        let Some(time_ms) = time_ms else { continue };
        let age = humantime::format_duration(Duration::from_secs(
            now_ms().saturating_sub(time_ms) / 1000,
        ));
        writeln!(out, "  {label}   {} ({age} ago)", spell_ms(time_ms))?;
    }
    for (path, file) in survey.checkpoint.iter().flat_map(|checkpoint| &checkpoint.parked) {
        let lines: u64 = file.pieces.iter().map(|piece| piece.lines.total()).sum();
        writeln!(out, "  stuck    {path}, {lines} lines: {}", file.cause)?;
    }
    for (path, range) in &survey.damage {
        writeln!(out, "  damaged  {}, bytes {} to {}", path.display(), range.start, range.end)?;
    }
    for path in &survey.damaged_copies {
        writeln!(out, "  damaged  {}, a copy of the checkpoint", path.display())?;
    }
    if survey.torn_records > 0 {
        writeln!(out, "  torn     {} records were cut short, as by a crash", survey.torn_records)?;
    }
    if survey.damage.is_empty() && survey.damaged_copies.is_empty() {
        writeln!(out, "  damage   none")?;
    }
    Ok(())
}

fn drain(config: &Config, patience: Duration) -> Result<()> {
    let gateway = Gateway::start(config, &[])?;
    let total: u64 = gateway.lanes.iter().map(|lane| lane.standing().recovered).sum();
    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} lines, {eta} left")?;
    let bar = ProgressBar::new(total).with_style(style);
    let show = async {
        loop {
            bar.set_position(total - gateway.pending());
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let outcome = super::runtime()?.block_on(async {
        tokio::select! { outcome = gateway.flush(patience) => outcome, never = show => never }
    });
    bar.finish_and_clear();
    let reports: Vec<_> = gateway.lanes.iter().map(|lane| lane.standing().report).collect();
    println!(
        "delivered {} of {total} lines",
        reports.iter().map(|report| report.stored.total()).sum::<u64>()
    );
    if let Err(error) = outcome {
        for stuck in reports.iter().flat_map(|report| &report.stuck) {
            eprintln!("stuck: {}: {}", stuck.path, stuck.cause);
        }
        bail!("{error}; {} lines stay in the journal", gateway.pending());
    }
    Ok(())
}

fn adopt(config: &Config) -> Result<()> {
    let journal = open_journal(config)?;
    for root in config.roots() {
        let owner = Owner::new(journal.id, journal.dir.clone(), config.destination(&root));
        owner.adopt(&*config.open_store(&root)).with_context(|| format!("root {root}"))?;
        println!("the files under {root} now belong to the journal {}", journal.dir.display());
    }
    Ok(())
}
