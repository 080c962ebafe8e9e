//! `metergate journal`

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::Subcommand;
use indicatif::ProgressBar;
use metergate::app::maintenance;
use metergate::config::Config;
use metergate::journal::{self, Checkpoint, Survey};
use metergate::sys::clock::{format_ms, now_ms};
use metergate::sys::disk::{Disk, Modes, OsDisk};
use metergate::sys::{progress_bar, setting};

use super::flags::ConfigFlags;
use metergate::layout::Root;

#[derive(Subcommand)]
pub enum JournalCommand {
    /// Say what is pending, how old it is, and what is damaged; safe beside a running gateway
    Inspect(ConfigFlags),
    /// Deliver a stopped gateway's journal
    Drain {
        #[command(flatten)]
        flags: ConfigFlags,
        /// Give up after this long without progress
        #[arg(long, default_value = "2min", value_name = "DURATION", value_parser = setting::parse_duration)]
        patience: Duration,
    },
    /// Make this journal the owner of the root's files: when their gateway is gone for good, after
    /// restoring a backup, or to start anew where the root has vanished
    Adopt(ConfigFlags),
    /// Send what is pending for a root that is gone to the config's root
    Redirect {
        /// The old root, as `inspect` names it
        from: Root,
        #[command(flatten)]
        flags: ConfigFlags,
    },
}

impl JournalCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Inspect(flags) => inspect(&flags.load()?),
            Self::Drain { flags, patience } => drain(&flags.load()?, patience),
            Self::Adopt(flags) => adopt(&flags.load()?),
            Self::Redirect { from, flags } => {
                let config = flags.load()?;
                maintenance::redirect(&config, &from)?;
                println!(
                    "the next start, or `metergate journal drain`, delivers those lines to {}",
                    config.root
                );
                Ok(())
            }
        }
    }
}

fn inspect(config: &Config) -> Result<()> {
    maintenance::require_journal(config)?;
    let disk: Arc<dyn Disk> = Arc::new(OsDisk::new(Modes::PRIVATE));
    let out = &mut std::io::stdout().lock();
    writeln!(out, "journal {}", config.journal_dir.display())?;
    let in_config = |checkpoint: &Checkpoint| {
        config.roots().iter().any(|root| config.destination(root) == checkpoint.destination)
    };
    for files in journal::logs(&disk, &config.journal_dir)? {
        let survey = journal::survey(&files)?;
        match &survey.checkpoint {
            Some(checkpoint) if survey.is_empty() && !in_config(checkpoint) => continue,
            Some(checkpoint) if checkpoint.root() != checkpoint.destination.root => {
                let (to, from) = (checkpoint.root(), &checkpoint.destination.root);
                writeln!(out, "\nfor {to}, redirected from {from}")?
            }
            Some(checkpoint) => writeln!(out, "\nfor {}", checkpoint.root())?,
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
        writeln!(out, "  {label}   {} ({age} ago)", format_ms(time_ms))?;
    }
    for (path, file) in survey.checkpoint.iter().flat_map(|checkpoint| &checkpoint.parked) {
        let lines = file.lines();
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
    let style = progress_bar::style("{wide_bar} {human_pos}/{human_len} lines");
    let bar = ProgressBar::no_length().with_style(style);
    let drained = maintenance::drain(config, patience, |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    })?;
    bar.finish_and_clear();
    println!("delivered {} of {} lines", drained.delivered, drained.found);
    if let Err(error) = drained.outcome {
        drained.stuck.iter().for_each(|stuck| eprintln!("stuck: {}: {}", stuck.path, stuck.cause));
        bail!("{error}; {} lines stay in the journal", drained.pending);
    }
    Ok(())
}

fn adopt(config: &Config) -> Result<()> {
    let dir = std::path::absolute(&config.journal_dir)?;
    maintenance::adopt(config, |root, after_a_copy| {
        println!("the files under {root} now belong to the journal {}", dir.display());
        if after_a_copy {
            println!(
                "another copy of this journal has written there; what it delivered will not be delivered again"
            );
        }
    })
}
